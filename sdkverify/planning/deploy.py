"""Adds to a plan all that an application needs, where the loader and each library will look."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.loaders import Process
from sdkverify.analysis.need import DATA_HOWS, DLL_HOWS, Need
from sdkverify.base import names
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.planning.plan import Deployment, Item, Origin, Plan, Reason, copied
from sdkverify.planning.sdks import SourceSdks
from sdkverify.planning.trim import cut_index
from sdkverify.results import Versions
from sdkverify.rewrites.marker import Repoint
from sdkverify.rocm import windows
from sdkverify.rocm.archs import SPIRV, arch_in, is_named
from sdkverify.rocm.gemm import input_type
from sdkverify.rocm.layout import as_installed, wheel_metadata
from sdkverify.rocm.libraries import ANY_COMGR, HIP, is_dll_of, is_runtime, major_minor
from sdkverify.rocm.platforms import LINUX
from sdkverify.rocm.tensile import classify, master_name, part_of, stem_of


def deploy(app: Plan, sdks: SourceSdks) -> Plan:
    """Return the plan with the DLLs, data and licences that the application needs from the SDKs."""
    if app.tree.platform == LINUX:
        raise SdkVerifyError(
            f"{app.tree.name} is a Linux application; only one for Windows can be deployed"
        )
    deployer = _Deployer(app, sdks)
    deployer.complete_own_dlls()
    deployer.supply_dlls()
    if app.rules.deploy.add:
        deployer.add_asked_files()
        deployer.supply_dlls()
    deployer.add_licences()
    return deployer.finish()


def _own_archs(app: Analysis, sdk: Inventory) -> tuple[str, ...]:
    """Return the archs of the application's own code, or () for all, as SPIR-V runs on any GPU."""
    files = (file for file in app.tree.files if not sdk.named(file.name))
    archs = {entry.arch for file in files for bundle in file.bundles for entry in bundle.entries}
    for path, held in app.coverage.kernels.items():  # that of split DLLs too
        if not sdk.named(names.name_of(path)):
            archs |= held
    return () if SPIRV in archs else tuple(sorted(filter(is_named, archs)))


def _home(tree: Inventory) -> str:
    """Return the folder for a DLL that is loaded by name: the runtime's, else the first exe's."""

    def rank(file: File) -> tuple[bool, bool, int]:
        return not is_dll_of(file.path, HIP), not file.is_exe, file.path.count("/")

    first = min((file for file, _ in tree.modules), key=rank, default=None)
    return first.folder if first else ""


class _Deployer:
    """Collects the items to add. The application's own file of any path is kept."""

    def __init__(self, app: Plan, sdks: SourceSdks) -> None:
        self._app, self._sdks, self._sdk = app, sdks, sdks.merged
        self._archs = app.rules.package.archs or _own_archs(app.analysis, self._sdk.tree)
        self._other_archs = sdks.other_archs(self._archs)
        self._items = dict(app.items)
        self._paths = {path.lower() for path in app.items}
        self._folders = {folder.lower(): folder for folder in app.tree.folders}
        self._metadata = wheel_metadata(app.items)
        self._counterparts: dict[str, File] = {}  # for each DLL that the SDK serves, the SDK's own
        self._users = defaultdict[str, set[str]](set)
        self._stranded: set[str] = set()

    def _plan(self) -> Plan:
        taken = (item.origin.file for item in self._items.values() if item.is_deployed)
        mismatches = (*self._app.tree.mismatches, *self._sdks.mismatches(taken))
        hip = self._versions().hip or self._app.tree.hip_version
        tree = dataclasses.replace(self._app.tree, mismatches=mismatches, hip_version=hip)
        return self._app.with_items(self._items.values(), tree)

    def _versions(self) -> Versions:
        """Return the SDK's versions if its runtime came along and the application agrees."""
        own, supplied = self._app.versions, self._sdk.versions
        agrees = major_minor(own.hip) in (None, major_minor(supplied.hip))
        if agrees and any(map(is_runtime, self._counterparts)):
            return Versions(own.rocm or supplied.rocm, supplied.hip or own.hip)
        return own

    def finish(self) -> Plan:
        """Return the plan, in which each added file says who needs it."""
        plan = self._plan()
        for need in plan.analysis.graph.by(*DLL_HOWS):
            for path in need.targets:
                self._users[path].add(need.source)
        items = (
            item._replace(why=Reason(frozenset(self._users[path]))) if item.is_deployed else item
            for path, item in plan.items.items()
        )
        return dataclasses.replace(
            plan.with_items(items),
            untrimmed=plan.analysis,
            versions=self._versions(),
            deployment=Deployment(self._sdks, self._archs, frozenset(self._stranded)),
        )

    def supply_dlls(self) -> None:
        """Load the application as Windows would, supply what fails, and load it again.

        Programs go first, since what lies beside an exe also serves its plugins.
        """
        while True:
            processes = self._plan().analysis.graph.processes
            programs = [process for process in processes if process.root.is_exe]
            plugins = [process for process in processes if not process.root.is_exe]
            if not self._supply(programs) and not self._supply(plugins):
                return

    def _supply(self, processes: list[Process]) -> bool:
        """Add the DLLs that these processes lack, and say whether there were any."""
        count = len(self._items)
        for process in processes:
            loaded = {need.name.lower() for need in process.needs}
            queue = [(need, process.modules[need.source]) for need in process.needs]
            for need, importer in queue:
                if not self._is_wanting(need, process):
                    continue
                for dll in self._offers(need, importer):
                    added = self._take(dll, names.join(names.folder_of(need.anchor), dll.name))
                    # Following its imports at once spares a graph for each link of a chain.
                    for further in process.search.imports_of(added) if added else ():
                        if added and further.name.lower() not in loaded:
                            loaded.add(further.name.lower())
                            queue.append((further, added))
        return len(self._items) > count

    def _is_wanting(self, need: Need, process: Process) -> bool:
        if windows.is_debug_crt(need.name):
            return False
        if not need.targets:
            return need.kind in ("missing", "unknown")
        # Our own copy for another exe is no use from PATH, where System32 outranks it.
        target = self._items.get(need.targets[0])
        return need.on_path and bool(process.hosts) and target is not None and target.is_deployed

    def _offers(self, need: Need, importer: File) -> Iterator[File]:
        """Yield the SDK's DLLs that meet a need. There are several if its name is not certain."""
        twin = self._counterparts.get(importer.path) or self._sdks.counterpart(importer)
        machine = importer.module.machine if importer.module else ""
        if dll := self._sdks.dll(need.name, machine, twin.folder if twin else None):
            yield dll
        elif twin and (need.name == ANY_COMGR or need.kind == "unknown"):
            for theirs in self._sdk.graph.of(twin.path):
                if theirs.kind == "unknown":
                    yield from map(self._sdk.tree.at, theirs.targets)

    def complete_own_dlls(self) -> None:
        """Add the data of DLLs that were copied by hand, or by an interrupted run.

        Another build of a DLL gets none of the SDK's data, unless it has none at all.
        """
        lacking = {
            need.source
            for need in self._app.analysis.graph.missing(*DATA_HOWS)
            if not need.if_missing or need.if_missing.severity != "note"
        }
        for file, module in self._app.tree.modules:
            if twin := self._sdks.counterpart(file):
                is_same_build = (twin.size, twin.module) == (file.size, module)
                if is_same_build or file.path in lacking:
                    self._take_data(twin, file)

    def add_asked_files(self) -> None:
        """Add the files of --add, each at its place relative to the SDK's bin/ if that is inside
        the application."""
        globs = self._app.rules.deploy.add
        used = globs.matched_by(file.path for file in self._sdk.files)
        for glob in globs:
            if glob not in used:
                raise SdkVerifyError(f"--add {glob} (deploy.add) matches no file of any --from")
        home, sdk_home = _home(self._plan().tree), _home(self._sdk.tree)
        for file in self._sdk.files:
            if globs.matches(file.path) and file.path not in self._other_archs.dropped:
                inner = names.relative(file.path, sdk_home)
                if file.module and names.is_outside(inner):
                    inner = file.name
                path = names.join(home, inner)
                self._take(file, names.join(home, file.path) if names.is_outside(path) else path)

    def add_licences(self) -> None:
        """Add each DLL's licences. A wheel has them in its metadata, so pip does not strew them."""
        folder = names.join(self._metadata or "", "licenses")
        for dll, twin in list(self._counterparts.items()):
            for path, origin in self._sdks.licences(twin).items():
                self._add(origin, names.join(folder, path), dll)

    def _take(self, file: File, path: str, user: str | None = None) -> File | None:
        """Add a file of the SDK with its data. Return it as placed, unless it was not added."""
        item = self._add(self._sdks.origin(file.path), path, user)
        if item and file.path in self._other_archs.cuts:
            shards = self._other_archs.cuts[file.path]
            self._items[item.file.path] = cut_index(item, shards, self._app.rules)
        if item and file.module:
            self._counterparts[item.file.path] = file
            self._take_data(file, item.file)
        return item.file if item else None

    def _add(self, origin: Origin, path: str, user: str | None) -> Item | None:
        path = self._as_spelt(path)
        if user:
            self._users[path].add(user)
        if own := self._app.analysis.inventory.find(path):
            self._require_enough(own, origin.file)
            return None
        is_external = self._app.rules.dlls.external.matches(origin.file.name)
        if path.lower() in self._paths or is_external or not self._is_indexed(path):
            return None
        self._require_room(path)
        self._paths.add(path.lower())
        self._items[path] = copied(origin, path)
        return self._items[path]

    def _as_spelt(self, path: str) -> str:
        """Return a path with each folder in the letter case that it already has."""
        folder, _, name = path.rpartition("/")
        if folder and folder.lower() not in self._folders:
            self._folders[folder.lower()] = self._as_spelt(folder)
        return f"{self._folders[folder.lower()]}/{name}" if folder else name

    def _require_room(self, path: str) -> None:
        blocked = [folder for folder in names.parents(path) if folder.lower() in self._paths]
        if blocked or self._app.tree.has_folder(path):
            what = f"file {blocked[0]}" if blocked else f"folder {path}"
            raise SdkVerifyError(f"cannot add {path}: the application's {what} is in the way")

    def _require_enough(self, own: File, offered: File) -> None:
        """Refuse to keep a Tensile index that was cut to fewer GEMM types or archs than are asked
        for now. The shards could be added, but nothing would lead to them."""
        if not own.index or not offered.index or part_of(own.name) not in ("master", "mapping"):
            return
        shards = self._other_archs.cuts.get(offered.path, offered.index.shards)
        types = set(map(input_type, shards)) - set(map(input_type, own.index.shards))
        archs = set(map(arch_in, shards)) - set(map(arch_in, own.index.shards))
        asked = [*self._app.rules.trim.gemm, *self._app.rules.package.archs]
        if lacking := [each for each in asked if each in types | archs]:
            raise SdkVerifyError(
                f"the application's {own.path} has nothing for {', '.join(lacking)}, and deploy "
                f"replaces no file; remove {own.folder or own.path}, and deploy again"
            )

    def _is_indexed(self, path: str) -> bool:
        """Say no for a Tensile shard that the application's own master would never lead to."""
        _, shard = classify(names.name_of(path)) or ("other", "")
        arch = arch_in(shard)
        master = arch and self._app.tree.find(names.join(names.folder_of(path), master_name(arch)))
        if not master or not master.index:
            return True
        return stem_of(shard) in map(stem_of, master.index.shards)

    def _take_data(self, twin: File, dll: File) -> None:
        """Add the files that the SDK's `twin` of a DLL finds, where `dll` will look for them."""
        count = len(self._items)
        for need in self._sdk.graph.of(twin.path):
            wanted = (path for path in need.targets if path not in self._other_archs.dropped)
            files = list(map(self._sdk.tree.at, wanted)) if need.how in DATA_HOWS else []
            paths = [names.relative(_where_asked(need, file), twin.folder) for file in files]
            if files and need.how == "kpack":
                paths = self._places_for_packs(dll, twin, paths)
            for file, path in zip(files, paths, strict=False):
                placed = names.join(dll.folder, path)
                if not names.is_outside(placed):
                    self._take(file, placed, dll.path)
        if len(self._items) > count:
            self._counterparts[dll.path] = twin

    def _places_for_packs(self, dll: File, twin: File, packs: list[str]) -> list[str]:
        """Return where a split DLL's packs go, as seen from it; nothing if they can go nowhere.

        Its marker is repointed if they would leave the tree, or in a wheel, the DLL's package.
        """
        if not dll.marker or not dll.module or not twin.marker:
            return []
        inside = tuple(map(_without_ups, twin.marker.search_paths))
        if dll.marker.search_paths == inside:
            return list(map(_without_ups, packs))
        home = as_installed(dll.path) if self._metadata else dll.path
        places = [names.join(names.folder_of(home), path) for path in packs]
        leave_tree = any(map(names.is_outside, places))
        leave_package = self._metadata and names.common_path([home, *places]) == "."
        item = self._items[dll.path]
        if (leave_tree or leave_package) and not dll.module.signed and self._app.may_change(item):
            repointed = replace(dll, marker=replace(dll.marker, search_paths=inside))
            self._items[dll.path] = item._replace(file=repointed, rewrites=(Repoint(inside),))
            return list(map(_without_ups, packs))
        if leave_tree:
            self._stranded.add(dll.path)
            return []
        return packs


def _where_asked(need: Need, file: File) -> str:
    """Return a file's path, had it been in the folder that every release of its library tries."""
    if need.found_in is None:
        return file.path
    return names.join(need.name, names.relative(file.path, need.found_in))


def _without_ups(path: str) -> str:
    """Return a path without its `..` steps: ../.kpack/a.kpack becomes .kpack/a.kpack."""
    return "/".join(part for part in path.replace("\\", "/").split("/") if part != "..")
