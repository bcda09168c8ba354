"""The closure of an application's needs, placed where Windows and each library will look."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.loader import Process
from sdkverify.analysis.need import DATA_HOWS, DLL_HOWS, Need
from sdkverify.base import names
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File
from sdkverify.rocm import windows
from sdkverify.rocm.archs import SPIRV, arch_in, is_named
from sdkverify.rocm.layout import as_installed, wheel_metadata
from sdkverify.rocm.libraries import ANY_COMGR, HIP, is_dll_of, is_runtime
from sdkverify.rocm.tensile import classify, master_name, stem_of
from sdkverify.writing.rewrites.marker import Repoint
from sdkverify.writing.supply import Supply


@dataclass
class Taken:
    """`file` is as it is in the SDK, and `sdk` that one's place in the list of --from."""

    file: File
    sdk: int
    needed_by: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Deployment:
    """`sdk` is the application with what was `taken`, and `archs` those whose data came along."""

    sdk: Analysis
    taken: Mapping[str, Taken] = field(default_factory=dict)
    archs: tuple[str, ...] = ()
    repointed: Mapping[str, Repoint] = field(default_factory=dict)


def plan_deploy(app: Analysis, supply: Supply, only_add: bool) -> Deployment:
    closure = _Closure(app, supply, only_add)
    closure.complete_own_dlls()
    sdk = closure.close()
    if app.rules.deploy.add:
        closure.add_roots(_home(sdk))
        closure.close()
    closure.take_licences()
    sdk = closure.result()
    for need in sdk.graph.by(*DLL_HOWS):
        for path in closure.taken.keys() & need.targets:
            closure.taken[path].needed_by.add(need.source)
    return Deployment(sdk, closure.taken, closure.archs, closure.repointed)


def _own_archs(app: Analysis, supply: Supply) -> tuple[str, ...]:
    """Of the application's own code, not of copies of the SDK's. SPIR-V runs on any GPU."""
    files = (file for file in app.tree.files if not supply.sdk.tree.named(file.name))
    archs = {entry.arch for file in files for bundle in file.bundles for entry in bundle.entries}
    for path, held in app.coverage.kernels.items():  # that of split DLLs too
        if not supply.sdk.tree.named(names.name_of(path)):
            archs |= held
    return () if SPIRV in archs else tuple(sorted(a for a in archs if is_named(a)))


def _home(sdk: Analysis) -> str:
    """Where a DLL that is loaded by name belongs: with the runtime, else with the first exe."""

    def rank(file: File) -> tuple[bool, bool, int]:
        return not is_dll_of(file.path, HIP), not file.is_exe, file.path.count("/")

    first = min((file for file, _ in sdk.tree.modules), key=rank, default=None)
    return first.folder if first else ""


class _Closure:
    def __init__(self, app: Analysis, supply: Supply, only_add: bool) -> None:
        self._app, self._supply, self._only_add = app, supply, only_add
        self.archs = app.rules.package.archs or _own_archs(app, supply)
        self._offer = supply.only_for(self.archs).apply(supply.sdk.tree)
        self._files = {file.path.lower(): file for file in app.tree.files}
        self._folders = {folder.lower(): folder for folder in app.tree.folders}
        self._metadata = wheel_metadata(file.path for file in app.tree.files)
        self._origins: dict[str, File] = {}  # for each DLL whose needs the SDK meets, the SDK's
        self._stranded: set[str] = set()
        self.taken: dict[str, Taken] = {}
        self.repointed: dict[str, Repoint] = {}

    def result(self) -> Analysis:
        mismatches = self._supply.mismatches(taken.file for taken in self.taken.values())
        tree = self._app.tree.with_files(self._files.values())
        tree = dataclasses.replace(tree, mismatches=(*tree.mismatches, *mismatches))
        sdk = dataclasses.replace(self._app, tree=tree, deployed=True, stranded=self._stranded)
        if any(map(is_runtime, self._origins)):
            sdk.supplied = self._supply.sdk.versions
        return sdk

    def close(self) -> Analysis:
        """Load the application as Windows would, supply what fails, and load it again.

        Programs go first, since what lies beside an exe also serves its plugins.
        """
        while True:
            sdk, count = self.result(), len(self.taken)
            for of_exes in (True, False):
                if len(self.taken) == count:
                    for process in sdk.graph.processes:
                        if process.root.is_exe == of_exes:
                            self._supply_dlls(process)
            if len(self.taken) == count:
                return sdk

    def _supply_dlls(self, process: Process) -> None:
        for need in process.needs:
            # Our own copy for another exe is no use from PATH, where System32 outranks it.
            is_outranked = need.on_path and bool(process.hosts) and need.targets[0] in self.taken
            is_unmet = need.kind in ("missing", "unknown") and not need.targets
            if (is_unmet or is_outranked) and not windows.is_debug_crt(need.name):
                for dll in self._offers(need, process.modules[need.source]):
                    self._take(dll, names.join(names.folder_of(need.anchor), dll.name))

    def _offers(self, need: Need, importer: File) -> Iterator[File]:
        origin = self._origins.get(importer.path) or self._supply.counterpart(importer)
        machine = importer.module.machine if importer.module else ""
        if dll := self._supply.dll(need.name, machine, origin.folder if origin else None):
            yield dll
        elif origin and (need.name == ANY_COMGR or need.kind == "unknown"):
            theirs = (n for n in self._supply.sdk.graph.of(origin.path) if n.kind == "unknown")
            yield from (self._offer.at(path) for each in theirs for path in each.targets)

    def complete_own_dlls(self) -> None:
        """A DLL that was copied by hand, or by an interrupted run, still needs its data. Another
        build of it gets none of the SDK's, unless it has none at all."""
        lacking = {need.source for need in self._app.graph.missing(*DATA_HOWS)}
        for file, module in self._app.tree.modules:
            origin = self._supply.counterpart(file)
            if origin and (
                file.path in lacking or (origin.size, origin.module) == (file.size, module)
            ):
                self._take_data(origin, file)

    def add_roots(self, home: str) -> None:
        """Each keeps its place relative to the SDK's bin/, if that is inside the application."""
        globs = self._app.rules.deploy.add
        used = globs.matched_by(file.path for file in self._supply.sdk.files)
        for glob in globs:
            if glob not in used:
                raise SdkVerifyError(f"--add {glob} (deploy.add) matches no file of any --from")
        sdk_home = _home(self._supply.sdk)
        for file in self._offer.files:
            if globs.matches(file.path):
                inner = names.relative(file.path, sdk_home)
                if file.module and names.is_outside(inner):
                    inner = file.name
                path = names.join(home, inner)
                self._take(file, names.join(home, file.path) if names.is_outside(path) else path)

    def _take(self, origin: File, path: str, user: str | None = None) -> None:
        """The application's own file of that path is kept."""
        path = self._as_spelt(path)
        is_there = path.lower() in self._files or self._app.inventory.find(path)
        is_external = self._app.rules.dlls.external.matches(origin.name)
        if not is_there and not is_external and self._is_indexed(path):
            self._require_room(path)
            placed = self._files[path.lower()] = replace(origin, path=path, link=None, origin=None)
            self.taken[path] = Taken(*self._supply.as_scanned(origin))
            if origin.module:
                self._origins[path] = origin
                self._take_data(origin, placed)
        if user and path in self.taken:
            self.taken[path].needed_by.add(user)

    def _as_spelt(self, path: str) -> str:
        """With each folder in the letter case that it already has: Windows knows no other."""
        folder, _, name = path.rpartition("/")
        if folder and folder.lower() not in self._folders:
            self._folders[folder.lower()] = self._as_spelt(folder)
        return f"{self._folders[folder.lower()]}/{name}" if folder else name

    def _require_room(self, path: str) -> None:
        blocked = [folder for folder in names.parents(path) if folder.lower() in self._files]
        if blocked or self._app.tree.has_folder(path):
            what = f"file {blocked[0]}" if blocked else f"folder {path}"
            raise SdkVerifyError(f"cannot add {path}: the application's {what} is in the way")

    def _is_indexed(self, path: str) -> bool:
        """False for a Tensile shard that the application's own master would never lead to."""
        _, shard = classify(names.name_of(path)) or ("other", "")
        arch = arch_in(shard)
        master = arch and self._app.tree.find(names.join(names.folder_of(path), master_name(arch)))
        if not master or not master.index:
            return True
        return stem_of(shard) in map(stem_of, master.index.shards)

    def _take_data(self, origin: File, dll: File) -> None:
        """Each file goes where `dll` looks for what `origin` found."""
        count = len(self.taken)
        for need in self._supply.sdk.graph.of(origin.path):
            files = list(filter(None, map(self._offer.find, need.targets)))
            if need.how not in DATA_HOWS or not files:
                continue
            paths = [names.relative(_where_asked(need, file), origin.folder) for file in files]
            if need.how == "kpack":
                paths = self._for_marker(dll, origin, paths)
            for file, path in zip(files, paths, strict=False):
                placed = names.join(dll.folder, path)
                if not names.is_outside(placed):
                    self._take(file, placed, dll.path)
        if len(self.taken) > count:
            self._origins[dll.path] = origin

    def _for_marker(self, dll: File, origin: File, packs: list[str]) -> list[str]:
        """Where the packs go, as seen from the DLL. Its marker is repointed if they would leave
        the tree, or in a wheel, the DLL's package."""
        if not dll.marker or not dll.module or not origin.marker:
            return []
        inside = tuple(map(_beside, origin.marker.search_paths))
        if dll.marker.search_paths == inside:
            return list(map(_beside, packs))
        home = as_installed(dll.path) if self._metadata else dll.path
        places = [names.join(names.folder_of(home), path) for path in packs]
        leave = any(map(names.is_outside, places))
        stray = self._metadata and names.common_path([home, *places]) == "."
        can_edit = not dll.module.signed and (dll.path in self.taken or not self._only_add)
        if (leave or stray) and can_edit:
            self.repointed[dll.path] = Repoint(inside)
            marker = replace(dll.marker, search_paths=inside)
            self._files[dll.path.lower()] = replace(dll, marker=marker)
            return list(map(_beside, packs))
        if leave:
            self._stranded.add(dll.path)
            return []
        return packs

    def take_licences(self) -> None:
        """A wheel keeps its licences in its metadata, so that pip does not strew them about."""
        folder = names.join(self._metadata or "", "licenses")
        for dll, origin in list(self._origins.items()):
            for path, file in self._supply.licences(origin).items():
                self._take(file, names.join(folder, path), dll)


def _where_asked(need: Need, file: File) -> str:
    """A file's path, had it been in the folder that every release of its library tries."""
    if need.found_in is None:
        return file.path
    return names.join(need.name, names.relative(file.path, need.found_in))


def _beside(path: str) -> str:
    """../.kpack/a.kpack becomes .kpack/a.kpack."""
    return "/".join(part for part in path.replace("\\", "/").split("/") if part != "..")
