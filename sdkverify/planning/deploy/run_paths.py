"""Decides which modules of a deployed Linux application get a new run path, and what it is."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from sdkverify.analysis.loaders import Process
from sdkverify.analysis.loaders.linux import calls_dlopen, is_loadable
from sdkverify.analysis.loaders.run_path_folders import ORIGIN
from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.analysis.run_paths import run_path_faults
from sdkverify.base import names
from sdkverify.model import File, Module
from sdkverify.planning.deploy.additions import Additions
from sdkverify.rewrites.run_path import SetRunPath
from sdkverify.rocm import linux
from sdkverify.rocm.layout import in_site_packages
from sdkverify.rocm.libraries import is_rocm_library
from sdkverify.rocm.platforms import LINUX


def set_run_paths(additions: Additions, home: str) -> None:
    """Load the application as ld.so would, mend the first run path that fails, and load it again.

    One edit often serves the modules that load later, so that those stay as they are.
    """
    while _Round(additions, home).mend():
        pass


def _may_fail(need: Need) -> bool:
    """Say whether the tree does not meet a need, or perhaps only once it is installed over /."""
    return not need.targets or linux.is_multiarch_folder(names.folder_of(need.found_as))


class _Round:
    """One look at the application as it is planned so far."""

    def __init__(self, additions: Additions, home: str) -> None:
        self._additions, self._home = additions, home
        plan = additions.plan()
        self._analysis, self._tree = plan.analysis, plan.tree
        self._needs = self._analysis.graph.by(*DLL_HOWS, "named")
        self._deployed = {path for path, item in additions.items.items() if item.is_deployed}
        self._sdks_needs = {need.name for need in self._needs if need.source in self._deployed}
        self._uses_installed = any(
            is_rocm_library(need.name) and need.kind in ("external", "machine")
            for need in self._analysis.graph.by(*DLL_HOWS)
        )
        self._paths = defaultdict[str, list[str]](list)
        for path in (*(file.path for file, _ in self._tree.modules), *self._tree.aliases):
            self._paths[names.name_of(path)].append(path)
        self._links_to = defaultdict[str, list[str]](list)  # of the application's own libraries
        for path, file in additions.app.tree.aliases.items():
            if is_loadable(file):
                self._links_to[file.path].append(path)

    def mend(self) -> bool:
        """Edit the modules whose turn it is, and say whether there were any."""
        graph, own = self._analysis.graph, self._additions.app.items
        processes = [each for each in graph.processes if each.root.platform is LINUX]
        programs = [each for each in processes if each.root.is_exe]
        plugins = [each for each in processes if not each.root.is_exe and each.root.path in own]
        for group in (programs, plugins, processes):
            edited = [any(map(self._edit, self._failing(process))) for process in group]
            if any(edited):
                return True
        edited = [any(map(self._edit, self._failing_alone(file))) for file in self._opened(plugins)]
        if any(edited):
            return True
        edited = [self._edit(file) for file, _ in run_path_faults(self._analysis)]
        return any(edited)

    def _failing(self, process: Process) -> Iterator[File]:
        """Yield the modules that do not find a library of the tree, in the order of loading.

        Where the SDK's libraries load, its libstdc++ and the like must be found too, since the
        machine's may be too old for them and only the first of a name is loaded.
        """
        loads_sdk = process.root.path in self._roots_that_load_the_sdk
        for need in filter(_may_fail, process.needs):
            path = self._path_for(need)
            is_wanted = path in self._deployed or need.targets or need.name in self._sdks_needs
            if path and (need.kind == "missing" or (loads_sdk and is_wanted)):
                yield process.modules[need.source]
        for need in filter(_may_fail, process.named):
            if (path := self._path_for(need)) and self._tree.resolve(path) in self._deployed:
                yield process.modules[need.source]

    def _opened(self, plugins: list[Process]) -> list[File]:
        """Return the application's libraries that any host may open: its plugins, or in a wheel
        all, since Python's ctypes opens any."""
        if self._additions.wheel_metadata is None:
            return [process.root for process in plugins]
        libraries = (file for file, _ in self._tree.modules if is_loadable(file))
        return [file for file in libraries if file.path in self._additions.app.items]

    def _failing_alone(self, file: File) -> Iterator[File]:
        """Yield the modules that miss an added library if a host without it opens this one."""
        for path in self._ways_to(file).values():
            process = self._analysis.graph.linux_loader.load_alone(file, path, self._meant_rpaths)
            for need in process.needs:
                if need.kind == "missing" and self._path_for(need) in self._deployed:
                    yield process.modules[need.source]

    @cached_property
    def _meant_rpaths(self) -> tuple[str, ...]:
        """The folders that the application's programs were linked to pass on to their plugins."""
        loader, app = self._analysis.graph.linux_loader, self._additions.app.tree
        if self._additions.wheel_metadata is not None:
            return ()
        hosts = ((f, m) for f, m in app.modules if f.is_exe and m.runpath is None)
        return sum((loader.run_paths.folders_of(m.rpath, f.folder) for f, m in hosts), ())

    def _ways_to(self, file: File) -> dict[str, str]:
        """Return a path that leads to a module for each folder that has one, be it a link's."""
        paths = (file.path, *self._links_to[file.path])
        return {self._tree.resolve(names.folder_of(path)) or "": path for path in paths}

    @cached_property
    def _roots_that_load_the_sdk(self) -> set[str]:
        """The programs and plugins that load a deployed library. If a plugin does, so may any of
        the tree's programs that calls dlopen."""
        processes = self._analysis.graph.processes
        direct = [each for each in processes if not self._deployed.isdisjoint(each.modules)]
        hosts = {host.path for process in direct for host in process.hosts}
        by_plugin = [each for each in processes if each.root.path in hosts and calls_dlopen(each)]
        return {process.root.path for process in (*direct, *by_plugin)}

    def _path_for(self, need: Need) -> str | None:
        """Return the path in the tree by which a need is met, or could be without a doubt."""
        if need.targets:
            return need.found_as if need.targets[0] in self._additions.items else None
        if need.kind in ("external", "torch"):
            return None
        importer = self._tree.module(need.source)
        paths = [
            path
            for path in self._paths[need.name]
            if importer and (found := self._tree.module(path)) and found.machine == importer.machine
        ]
        at_home = names.join(self._home, need.name)
        if at_home in paths:
            return at_home
        is_one_file = len({self._tree.resolve(path) for path in paths}) == 1
        return paths[0] if is_one_file else None

    def _edit(self, file: File) -> bool:
        """Plan a module's new run path. Say no if it may not change, or would not."""
        item = self._additions.items.get(file.path)
        if not item or not file.module or not self._additions.app.may_change(item):
            return False
        if self._moves_apart(file):
            return False
        rewrite = SetRunPath(self._entries(file, file.module))
        if rewrite.entries == file.module.run_path or rewrite in item.rewrites:
            return False
        others = (each for each in item.rewrites if not isinstance(each, SetRunPath))
        self._additions.items[file.path] = item._replace(
            file=replace(item.file, module=rewrite.module_after(file.module)),
            rewrites=(*others, rewrite),
        )
        return True

    def _moves_apart(self, file: File) -> bool:
        """Say whether pip installs a file outside site-packages, at a distance that varies."""
        top = in_site_packages(file.path).partition("/")[0]
        return self._additions.wheel_metadata is not None and top.endswith(".data")

    def _entries(self, file: File, module: Module) -> tuple[str, ...]:
        """Return a module's sound entries, with one more for each folder that it needs.

        Those from $ORIGIN come first. An installed ROCm stays only if some library is left to it,
        and another vendor's folder only if the module needs a library that users supply.
        """
        entries = [entry for entry in module.run_path if ORIGIN.match(entry)]
        needs = self._analysis.graph.of(file.path)
        paths = filter(None, map(self._path_for, needs))
        folders = dict.fromkeys([*map(names.folder_of, paths), *self._plugin_folders(module)])
        for origin in self._origins(file):
            for folder in folders:
                way = names.way_to(in_site_packages(f"{folder}/"), in_site_packages(f"{origin}/"))
                if way not in (names.join(ORIGIN.sub(".", entry)) for entry in entries):
                    entries.append(f"$ORIGIN/{way}" if way else "$ORIGIN")
        uses_external = any(n.kind == "external" and not is_rocm_library(n.name) for n in needs)
        absolute = [
            entry
            for entry in module.run_path
            if linux.is_system_folder(entry)
            or (self._uses_installed and linux.is_rocm_folder(entry))
            or (uses_external and linux.is_vendor_folder(entry))
        ]
        return (*entries, *absolute) or ("$ORIGIN",)

    def _plugin_folders(self, module: Module) -> list[str]:
        """Return the application's folders in which a module looks for what it passes to dlopen,
        if its run path names them by the prefix that it was installed to."""
        entries = [entry.rstrip("/") for entry in module.run_path if entry.startswith("/")]
        if not entries or "dlopen" not in module.imported_symbols:
            return []
        libraries = (file for file, _ in self._additions.app.tree.modules if is_loadable(file))
        own = {file.folder for file in libraries if not self._additions.sdks.same_build(file)}
        return [f for entry in entries for f in sorted(own) if entry.endswith(f"/{f}")]

    def _origins(self, file: File) -> list[str]:
        """Return what $ORIGIN stands for in a module: each folder where it is found or opened."""
        found = (need.found_as for need in self._needs if file.path in need.targets)
        folders = {self._tree.resolve(names.folder_of(path)) or "" for path in found}
        is_opened = not folders or self._additions.wheel_metadata is not None
        folders.update(self._ways_to(file) if is_opened else ())
        # The way from a deeper one may lead out of the tree from the others, so it comes later.
        return sorted(folders, key=lambda folder: (folder.count("/"), folder))
