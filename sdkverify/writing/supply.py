"""The SDKs that an application is deployed from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from sdkverify.model import File, Inventory, Mismatch
from sdkverify.policy import Rules
from sdkverify.policy.rules import Archs, Package, Trim
from sdkverify.rocm.dlls import library_of
from sdkverify.rocm.layout import is_licence, licence_folders
from sdkverify.sdk import Sdk
from sdkverify.sdk.keep_sets import DataCut
from sdkverify.sdk.loader import search_folders
from sdkverify.sdk.selection import Selection

_COMPONENT = re.compile(r"(?:.*/)?(?:share/doc|share|licenses)/([^/]+)/(.+)", re.I | re.DOTALL)


class Supply:
    """`sdk` is all of them as one tree, in which the first that has a path counts."""

    def __init__(self, trees: Sequence[Inventory], rules: Rules) -> None:
        self._trees, self._search = trees, search_folders(rules.dlls)
        own_rules = Rules(dlls=replace(Rules().dlls, search=rules.dlls.search))
        self.sdk = Sdk(trees[0].over(trees[1:]), own_rules)

    def dll(self, name: str, machine: str, near: str | None = None) -> File | None:
        """From the first SDK that has it; of several, the one in `near`, else one on PATH."""
        for tree in self._trees:
            copies = [f for f in tree.named(name) if not f.module or f.module.machine == machine]
            copies.sort(key=lambda f: (f.folder != near, f.folder.lower() not in self._search))
            if copies:
                return self.sdk.own.find(copies[0].path)
        return None

    def counterpart(self, file: File) -> File | None:
        """The SDK's build of a DLL that the application already has."""
        return self.dll(file.name, file.module.machine) if file.module else None

    def only_for(self, archs: tuple[str, ...]) -> Selection:
        """What to leave out, and which indexes to cut, to keep only these archs' data."""
        rules = Rules(package=Package(archs=Archs(archs)), trim=Trim(drop_other_archs=bool(archs)))
        cut = DataCut(self.sdk.graph, rules)
        return Selection(cut.dropped, cuts=cut.cuts)

    @cached_property
    def _licences(self) -> dict[str, dict[str, File]]:
        """By component, each under its path in `licenses/`."""
        found = defaultdict[str, dict[str, File]](dict)
        for file in self.sdk.files:
            if is_licence(file.path) and (place := _COMPONENT.fullmatch(file.path)):
                found[_plain(place[1])].setdefault(f"{place[1]}/{place[2]}", file)
        return found

    def licences(self, dll: File) -> dict[str, File]:
        """The licence and notice files of a DLL's component, by their paths in `licenses/`."""
        found: dict[str, File] = {}
        for folder in licence_folders(library_of(dll.path)):
            found |= self._licences.get(_plain(folder), {})
        return found

    def common_licences(self, dlls: Iterable[File]) -> dict[str, File]:
        """For an SDK that keeps none by component: those at its root or beside the DLLs."""
        folders = {"", *(dll.folder for dll in dlls)}
        files = (file for file in self.sdk.files if file.folder in folders)
        return {f"rocm/{file.name}": file for file in files if is_licence(file.path)}

    def mismatches(self, taken: Iterable[File]) -> tuple[Mismatch, ...]:
        """Those of a whole archive, or of a file that was taken."""
        paths = {tree.name for tree in self._trees} | {file.path for file in taken}
        return tuple(found for found in self.sdk.own.mismatches if found.path in paths)


def _plain(component: str) -> str:
    """rocm_kpack.dll has its licence under rocm-kpack, or under kpack."""
    return re.sub(r"^(rocm|amd)(?=[-_])|[-_]", "", component.lower())
