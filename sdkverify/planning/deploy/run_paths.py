"""Decides which modules of a deployed Linux application get a new run path, and what it is."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from sdkverify.analysis.loaders import Process
from sdkverify.analysis.loaders.linux import calls_dlopen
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
        self._paths = defaultdict[str, list[str]](list)
        for path in (*(file.path for file, _ in self._tree.modules), *self._tree.aliases):
            self._paths[names.name_of(path)].append(path)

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
            if path and (need.kind == "missing" or (loads_sdk and path in self._deployed)):
                yield process.modules[need.source]
        for need in filter(_may_fail, process.named):
            if (path := self._path_for(need)) and self._tree.resolve(path) in self._deployed:
                yield process.modules[need.source]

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

        Those from $ORIGIN come first. An installed ROCm stays only if some library is left to it.
        """
        entries = [entry for entry in module.run_path if ORIGIN.match(entry)]
        paths = filter(None, map(self._path_for, self._analysis.graph.of(file.path)))
        folders = dict.fromkeys(names.folder_of(path) for path in paths)
        for origin in self._origins(file):
            for folder in folders:
                way = names.way_to(in_site_packages(f"{folder}/"), in_site_packages(f"{origin}/"))
                if way not in (names.join(ORIGIN.sub(".", entry)) for entry in entries):
                    entries.append(f"$ORIGIN/{way}" if way else "$ORIGIN")
        uses_installed = any(
            is_rocm_library(need.name) and need.kind in ("external", "machine")
            for need in self._analysis.graph.by(*DLL_HOWS)
        )
        absolute = [
            entry
            for entry in module.run_path
            if linux.is_system_folder(entry) or (uses_installed and linux.is_rocm_folder(entry))
        ]
        return (*entries, *absolute) or ("$ORIGIN",)

    def _origins(self, file: File) -> list[str]:
        """Return what $ORIGIN stands for in a module: the folders in which it is found."""
        found = (need.found_as for need in self._needs if file.path in need.targets)
        folders = {self._tree.resolve(names.folder_of(path)) or "" for path in found}
        return sorted(folders) or [file.folder]
