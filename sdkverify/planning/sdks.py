"""The SDKs that an application is deployed from."""

import copy
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.keep_sets import DataCut
from sdkverify.analysis.loaders.windows import path_folders
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory, Mismatch
from sdkverify.planning.plan import Origin
from sdkverify.policy.rules import Archs, Package, Rules, Trim
from sdkverify.rocm.layout import is_licence, licence_folders, package_names
from sdkverify.rocm.libraries import is_dll_of, library_of
from sdkverify.rocm.platforms import LINUX

_COMPONENT = re.compile(r"(?:.*/)?(?:share/doc|share|licenses)/([^/]+)/(.+)", re.I | re.DOTALL)


class SourceSdks:
    """The trees of --from. `merged` is all of them as one, where the first with a path counts."""

    def __init__(self, trees: Sequence[Inventory], rules: Rules) -> None:
        # An SDK of data alone says nothing of its system.
        platform = next((tree.platform for tree in trees if tree.modules), trees[0].platform)
        trees = [tree if tree.modules else tree.as_seen_by(platform) for tree in trees]
        self._trees, self._search = trees, path_folders(rules.dlls)
        self._licences = [_Licences(tree) for tree in trees]
        own_rules = Rules(dlls=replace(Rules().dlls, search=rules.dlls.search), needs=rules.needs)
        self.merged = Analysis(trees[0].over(trees[1:]), own_rules)

    def for_application(self, app: Inventory) -> "SourceSdks":
        """Return the SDKs with the [[needs]] in force that this application's imports call for."""
        sdks = copy.copy(self)
        sdks.merged = dataclasses.replace(self.merged, importers=app)
        return sdks

    def require_platform(self, app: Inventory) -> None:
        """Refuse an SDK whose programs and libraries are all for another system than the app's."""
        for tree in self._trees:
            systems = {module.platform for _, module in tree.modules}
            if systems and app.platform.name not in systems:
                raise SdkVerifyError(
                    f"--from {tree.name} is for {tree.platform.title}, and {app.name} is for "
                    f"{app.platform.title}; pass an SDK for {app.platform.title}"
                )

    def origin(self, path: str) -> Origin:
        """Return a file of the merged tree, with the number of the SDK that it is from."""
        number = next(n for n, tree in enumerate(self._trees) if tree.find(path))
        return Origin(self.merged.tree.at(path), number)

    def dll(self, name: str, machine: str, near: str | None = None) -> File | None:
        """Return a DLL from the first SDK that has it: of several, the one in the folder `near`,
        or else one on PATH."""
        for tree in self._trees:
            copies = [f for f in tree.named(name) if not f.module or f.module.machine == machine]
            copies.sort(key=lambda f: (f.folder != near, f.folder.lower() not in self._search))
            if copies:
                return self.merged.tree.find(copies[0].path)
        return None

    def near_misses(self, name: str) -> list[str]:
        """Return the SDKs' other builds of a DLL that none has: those with another prefix or
        suffix, and those for another processor."""
        library, tree = library_of(name.replace("*", "")), self.merged.tree
        return [
            f"{file.path} for {module.machine}" if file in tree.named(name) else file.path
            for file, module in tree.modules
            if is_dll_of(file.path, library)
        ]

    def counterpart(self, file: File) -> File | None:
        """Return the SDK's build of a DLL that the application already has."""
        return self.dll(file.name, file.module.machine) if file.module else None

    def same_build(self, file: File) -> File | None:
        """Return the SDK's library of which the application's is a copy.

        An earlier deploy may have set its run path, and so have changed its size.
        """
        twin = self.counterpart(file)
        if not twin or not twin.module or not file.module:
            return None
        is_edited = twin.module.run_path != file.module.run_path
        ours, theirs = (replace(m, rpath=(), runpath=None) for m in (file.module, twin.module))
        return twin if ours == theirs and (is_edited or twin.size == file.size) else None

    def other_archs(self, archs: tuple[str, ...]) -> DataCut:
        """Return what to leave out, and which indexes to cut, to keep only these archs' data."""
        rules = Rules(package=Package(archs=Archs(archs)), trim=Trim(drop_other_archs=bool(archs)))
        return DataCut(self.merged.graph, rules)

    def licences(self, dll: File) -> dict[str, Origin]:
        """Return the licence and notice files of a DLL's component, by their paths in `licenses/`.

        They come from the DLL's own SDK if it has any. One that keeps none by component may have
        some for all, at its root or beside the DLL.
        """
        components = licence_folders(library_of(dll.path))
        own = self.origin(dll.path).sdk or 0
        for number in (own, *range(len(self._trees))):
            licences = self._licences[number]
            found = licences.of_components(components) or licences.of_package(dll)
            if number == own and not licences.by_component:
                found = {f"{components[0]}/{f.name}": f for f in licences.loose_for(dll)}
            if found:
                return {path: Origin(file, number) for path, file in found.items()}
        return {}

    def mismatches(self, taken: Iterable[File]) -> tuple[Mismatch, ...]:
        """Return the wrong checksums of a whole archive, or of a file that was taken."""
        paths = {tree.name for tree in self._trees} | {file.path for file in taken}
        return tuple(found for found in self.merged.tree.mismatches if found.path in paths)


class _Licences:
    """The licence and notice files of one SDK."""

    def __init__(self, tree: Inventory) -> None:
        self._files = tree.files
        self.by_component = defaultdict[str, dict[str, File]](dict)
        # One package's folder may be a link to another's, as libstdc++6's is on Debian.
        for path, file in tree.by_any_path.items():
            if is_licence(path) and (place := _COMPONENT.fullmatch(path)):
                self.by_component[place[1]].setdefault(f"{place[1]}/{place[2]}", file)

    def of_components(self, components: Iterable[str]) -> dict[str, File]:
        wanted = set(map(_bare, components))
        return self._in_folders(name for name in self.by_component if _bare(name) in wanted)

    def of_package(self, library: File) -> dict[str, File]:
        """Return those of a Linux library's package."""
        if library.platform is not LINUX:
            return {}
        package = package_names((library.module and library.module.soname) or library.name)
        return self._in_folders(filter(package.fullmatch, self.by_component))

    def _in_folders(self, folders: Iterable[str]) -> dict[str, File]:
        return {path: file for name in folders for path, file in self.by_component[name].items()}

    def loose_for(self, dll: File) -> list[File]:
        return [f for f in self._files if f.folder in ("", dll.folder) and is_licence(f.path)]


def _bare(component: str) -> str:
    """Return a component's name as it is compared: rocm_kpack, rocm-kpack and kpack are one."""
    return re.sub(r"^(rocm|amd)(?=[-_])|[-_]", "", component.lower())
