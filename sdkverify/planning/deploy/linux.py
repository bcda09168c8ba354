"""Decides which libraries a Linux application takes from the SDKs, and where they go.

All go to one folder, the home, which stands for the SDK's lib/. They keep their places relative to
it, so that their own run paths still hold.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sdkverify.analysis.loaders import Process
from sdkverify.analysis.loaders.linux_search import LinuxSearch
from sdkverify.analysis.need import DLL_HOWS, How, Need
from sdkverify.base import names
from sdkverify.model import File, Inventory, Module
from sdkverify.planning.deploy.additions import Additions
from sdkverify.planning.deploy.run_paths import set_run_paths
from sdkverify.rocm import linux
from sdkverify.rocm.layout import in_site_packages
from sdkverify.rocm.libraries import HIP, comes_with_rocm, is_dll_of, is_rocm_library, release_in
from sdkverify.rocm.platforms import LINUX


class _Wanted(NamedTuple):
    """A file of the SDK, and the path there by which it is asked for, which may be a link's."""

    file: File
    path: str
    is_only_named: bool = False


def supply(additions: Additions) -> None:
    """Add the libraries that the application lacks and the files of --add, and set run paths."""
    supplier = _Supplier(additions)
    supplier.add_libraries()
    supplier.add_asked_files()
    supplier.add_opened_libraries()
    set_run_paths(additions, supplier.home)


class _Supplier:
    """Takes each library once, with all that it finds in the SDK."""

    def __init__(self, additions: Additions) -> None:
        self._additions, self._app, self._sdks = additions, additions.app, additions.sdks
        self._sdk = self._sdks.merged
        self._sdk_home = _library_folder(self._sdk.tree)
        self._processes = [
            process
            for process in self._app.analysis.graph.processes
            if process.root.platform is LINUX and process.root.path in self._app.items
        ]
        loaded = (need.targets[0] for p in self._processes for need in p.needs if need.targets)
        self._unloaded = self._app.items.keys() - loaded
        self.home = self._choose_home()
        # The libraries that have come, now or earlier, by their paths in the SDK.
        at_home = (file for file, _ in self._app.tree.modules if file.folder == self.home)
        self._taken = {twin.path: file for file in at_home if (twin := self._sdks.same_build(file))}

    def add_libraries(self) -> None:
        """Add what each process lacks, and what the SDK's libraries that it has already lack."""
        for process in self._processes:
            wanted: list[tuple[_Wanted, str | None]]
            wanted = [(each, importer.path) for importer, each in self._lacking(process)]
            for file in process.modules.values():
                if file.path in self._app.items and (twin := self._sdks.same_build(file)):
                    wanted += [(each, file.path) for each in self._found_by(twin)]
            self._take_all(wanted, [process])

    def add_asked_files(self) -> None:
        """Add the files of --add. A library that it matches by several names comes under one."""
        paths = defaultdict(list)
        for path, file in self._additions.asked_files().items():
            paths[file.path].append(path)
        for real_path, matched in paths.items():
            file = self._sdk.tree.at(real_path)
            if not file.module:
                for path in matched:
                    self._additions.take(file, self._place_for_data(path))
                continue
            by_soname = names.join(file.folder, file.module.soname or file.name)
            is_linked = self._sdk.tree.find(by_soname) == file
            if is_linked and (by_soname in matched or real_path in matched):
                matched = [by_soname]
            self._take_all([(_Wanted(file, matched[0]), None)], [])

    def add_opened_libraries(self) -> None:
        """Add the libraries that modules only name, and those that their plugins import.

        These come last, so that a library which is imported too gets its file under that name.
        """
        for process in self._processes:
            named = (
                (self._offer(need, process.modules[need.source]), need) for need in process.named
            )
            self._take_all([(each, need.source) for each, need in named if each], [process])
        done = set[str]()
        while added := [path for path in self._additions.counterparts if path not in done]:
            done.update(added)
            for path in added:
                twin = self._additions.counterparts[path]
                found = self._found_by(twin, (*DLL_HOWS, "named"))
                self._take_all([(each, path) for each in found], self._processes)

    def _lacking(self, process: Process) -> Iterator[tuple[File, _Wanted]]:
        """Yield each library of the SDK that a module lacks, with that module."""
        for need in process.needs:
            importer = process.modules[need.source]
            if wanted := self._offer(need, importer):
                yield importer, wanted

    def _offer(self, need: Need, importer: File) -> _Wanted | None:
        """Return the SDK's library for a need that nothing meets, or only an installed ROCm."""
        if need.kind != "missing" and not (need.kind == "machine" and comes_with_rocm(need.name)):
            return None
        machine = importer.module.machine if importer.module else ""
        file = self._sdks.dll(need.name, machine, self._sdk_home)
        return (
            _Wanted(file, names.join(file.folder, need.name), need.how == "named") if file else None
        )

    def _found_by(self, library: File, hows: tuple[How, ...] = DLL_HOWS) -> Iterator[_Wanted]:
        """Yield the libraries that one of the SDK's finds there."""
        for need in self._sdk.graph.of(library.path):
            is_named = need.how == "named"
            is_best_the_machines = linux.is_packaged if is_named else linux.is_glibc
            if need.how not in hows or is_best_the_machines(need.name):
                continue
            if need.targets:
                folder = self._sdk.tree.resolve(names.folder_of(need.found_as)) or ""
                path = names.join(folder, names.name_of(need.name))
                yield _Wanted(self._sdk.tree.at(need.targets[0]), path, is_named)
            elif wanted := self._offer(need, library):
                yield wanted

    def _take_all(self, first: list[tuple[_Wanted, str | None]], processes: list[Process]) -> None:
        """Add libraries, each for its user, and then all that they find in the SDK."""
        queue, seen = list(first), set[str]()
        for wanted, user in queue:
            name = names.name_of(wanted.path)
            if name in seen or self._is_supplied(wanted, processes):
                continue
            seen.add(name)
            if placed := self._take(wanted, user):
                queue += ((each, placed.path) for each in self._found_by(wanted.file))

    def _is_supplied(self, wanted: _Wanted, processes: list[Process]) -> bool:
        """Say whether the application, a companion or torch has a library of this name.

        For one that the machine has too, a copy that nothing loads does not count: it would not be
        missed, and the machine's would be loaded, which may be too old.
        """
        name, inventory = names.name_of(wanted.path), self._app.analysis.inventory
        own = inventory.named(name)
        if linux.is_system(name) or linux.is_packaged(name):
            at_home = inventory.find(names.join(self.home, name))
            own = [file for file in own if file is at_home or file.path not in self._unloaded]
        if any(_fits(file.module, wanted.file.module) for file in own):
            return True
        return any(p.search.find(p.root, "import", name).kind == "torch" for p in processes)

    def _take(self, wanted: _Wanted, user: str | None) -> File | None:
        """Add a library, or a link if it has come under another name. Return it as placed."""
        name, first = names.name_of(wanted.path), self._taken.get(wanted.file.path)
        if first and first.name == name:
            return first
        path = self._place_for_module(wanted.path)
        if first and not self._app.only_adds:
            self._additions.link(path, first)
            return first
        if first and wanted.is_only_named:  # a copy would be loaded a second time
            return first
        placed = self._additions.take(wanted.file, path, user)
        if placed:
            self._taken.setdefault(wanted.file.path, placed)
            if is_dll_of(name, HIP) and release_in(wanted.file.path) and not self._app.only_adds:
                self._additions.link(names.join(placed.folder, wanted.file.name), placed)
        return placed

    def _place_as_in_sdk(self, path: str) -> str | None:
        """Return where an SDK's path is as seen from the home, unless that is out of bounds.

        The home also stands for a distribution's library folder, as a second SDK may have one.
        """
        folders = filter(linux.is_multiarch_folder, names.parents(path))
        inner = names.way_to(path, next(folders, self._sdk_home))
        place = names.join(self.home, inner)
        is_strewn = self._additions.wheel_metadata and names.is_outside(inner)
        return None if is_strewn or names.is_outside(place) else place

    def _place_for_module(self, path: str) -> str:
        return self._place_as_in_sdk(path) or names.join(self.home, names.name_of(path))

    def _place_for_data(self, path: str) -> str:
        return self._place_as_in_sdk(path) or names.join(self.home, path)

    def _choose_home(self) -> str:
        """Return the folder of the application's HIP runtime, else the one that most importers
        search, else the usual one for its kind of tree."""
        tree = self._app.tree
        if tree.ships_runtime:
            return _library_folder(tree)
        own = [
            (process, file)
            for process in self._processes
            for file in process.modules.values()
            if file.path in self._app.items and not self._sdks.same_build(file)
        ]
        lacking = {file.path for process in self._processes for file, _ in self._lacking(process)}
        importers = [(process, file) for process, file in own if file.path in lacking] or own
        votes = Counter(folder for pair in importers for folder in self._searched(*pair))
        if votes:
            return votes.most_common(1)[0][0]
        if metadata := self._additions.wheel_metadata:
            return f"{metadata.partition('-')[0]}.libs"
        if not importers:
            return "lib"
        process, importer = importers[0]
        if process.root.is_exe and names.name_of(process.root.folder) == "bin":
            return names.join(names.folder_of(process.root.folder), "lib")
        return importer.folder

    def _searched(self, process: Process, importer: File) -> list[str]:
        """Return the application's folders in which a module looks for libraries."""
        assert isinstance(process.search, LinuxSearch)
        folders = process.search.of_module(importer, importer.folder).folders
        others = self._app.analysis.inventory.installed_folders
        return [each for each in dict.fromkeys(folders) if each not in others and self._owns(each)]

    def _owns(self, folder: str) -> bool:
        """Say no for a folder that a wheel shares with others, or that belongs to another."""
        if not self._additions.wheel_metadata:
            return True
        top = in_site_packages(f"{folder}/").partition("/")[0]
        is_package = self._app.tree.has_folder(folder.partition("/")[0])
        return bool(top) and not top.endswith(".data") and (is_package or top.endswith(".libs"))


def _fits(own: Module | None, offered: Module | None) -> bool:
    """Say whether two libraries may be for one processor."""
    return not own or not offered or own.machine == offered.machine


def _library_folder(tree: Inventory) -> str:
    """Return the folder of the HIP runtime, else of ROCm's libraries, else of any library."""

    def rank(file: File) -> tuple[bool, bool, bool, int]:
        path = file.path
        return not is_dll_of(path, HIP), not is_rocm_library(path), file.is_exe, path.count("/")

    first = min((file for file, _ in tree.modules), key=rank, default=None)
    return first.folder if first else "lib"
