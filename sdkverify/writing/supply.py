"""The SDKs that an application is deployed from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.keep_sets import DataCut
from sdkverify.analysis.loader import search_folders
from sdkverify.analysis.selection import Selection
from sdkverify.model import File, Inventory, Mismatch
from sdkverify.policy import Rules
from sdkverify.policy.rules import Archs, Package, Trim
from sdkverify.rocm.layout import is_licence, licence_folders
from sdkverify.rocm.libraries import library_of

_COMPONENT = re.compile(r"(?:.*/)?(?:share/doc|share|licenses)/([^/]+)/(.+)", re.I | re.DOTALL)


class Supply:
    """`sdk` is all of them as one tree, in which the first that has a path counts."""

    def __init__(self, trees: Sequence[Inventory], rules: Rules) -> None:
        self._trees, self._search = trees, search_folders(rules.dlls)
        own_rules = Rules(dlls=replace(Rules().dlls, search=rules.dlls.search))
        self._licences = [_by_component(tree) for tree in trees]
        self.sdk = Analysis(trees[0].over(trees[1:]), own_rules)

    def dll(self, name: str, machine: str, near: str | None = None) -> File | None:
        """From the first SDK that has it; of several, the one in `near`, else one on PATH."""
        for tree in self._trees:
            copies = [f for f in tree.named(name) if not f.module or f.module.machine == machine]
            copies.sort(key=lambda f: (f.folder != near, f.folder.lower() not in self._search))
            if copies:
                return self.sdk.tree.find(copies[0].path)
        return None

    def counterpart(self, file: File) -> File | None:
        """The SDK's build of a DLL that the application already has."""
        return self.dll(file.name, file.module.machine) if file.module else None

    def only_for(self, archs: tuple[str, ...]) -> Selection:
        """What to leave out, and which indexes to cut, to keep only these archs' data."""
        rules = Rules(package=Package(archs=Archs(archs)), trim=Trim(drop_other_archs=bool(archs)))
        cut = DataCut(self.sdk.graph, rules)
        return Selection(cut.dropped, cuts=cut.cuts)

    def as_scanned(self, file: File) -> tuple[File, int]:
        """A file as it was before any cut, and the number of its SDK."""
        if file.index:
            file = self.sdk.tree.at(file.path)
        return file, next(n for n, tree in enumerate(self._trees) if _holds(tree, file))

    def licences(self, dll: File) -> dict[str, File]:
        """The licence and notice files of a DLL's component, by their paths in `licenses/`.

        They come from the DLL's own SDK if it has any. One that keeps none by component may have
        some for all, at its root or beside the DLL.
        """
        folders = licence_folders(library_of(dll.path))
        own = self.as_scanned(dll)[1]
        for number in (own, *range(len(self._trees))):
            tree, by_component = self._trees[number], self._licences[number]
            found = {
                p: f for name in folders for p, f in by_component.get(_plain(name), {}).items()
            }
            if not by_component and number == own:
                loose = (
                    f for f in tree.files if f.folder in ("", dll.folder) and is_licence(f.path)
                )
                found = {f"{folders[0]}/{file.name}": file for file in loose}
            if found:
                return found
        return {}

    def mismatches(self, taken: Iterable[File]) -> tuple[Mismatch, ...]:
        """Those of a whole archive, or of a file that was taken."""
        paths = {tree.name for tree in self._trees} | {file.path for file in taken}
        return tuple(found for found in self.sdk.tree.mismatches if found.path in paths)


def _by_component(tree: Inventory) -> dict[str, dict[str, File]]:
    """An SDK's licences, each under its path in `licenses/`."""
    found = defaultdict[str, dict[str, File]](dict)
    for file in tree.files:
        if is_licence(file.path) and (place := _COMPONENT.fullmatch(file.path)):
            found[_plain(place[1])].setdefault(f"{place[1]}/{place[2]}", file)
    return found


def _plain(component: str) -> str:
    """rocm_kpack.dll has its licence under rocm-kpack, or under kpack."""
    return re.sub(r"^(rocm|amd)(?=[-_])|[-_]", "", component.lower())


def _holds(tree: Inventory, file: File) -> bool:
    """By identity: a quick scan gives two different texts of one size equal facts."""
    return any(file is other for other in tree.named(file.name))
