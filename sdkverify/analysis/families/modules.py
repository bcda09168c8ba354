"""Finds the libraries that Windows and Linux modules and import libraries need."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sdkverify.analysis.families.comgr import comgr_need
from sdkverify.analysis.families.family import Family, paths_of
from sdkverify.analysis.families.named import Named
from sdkverify.analysis.loaders import Plugin, Search
from sdkverify.analysis.loaders.linux import LinuxLoader
from sdkverify.analysis.loaders.windows import WindowsLoader, path_folders
from sdkverify.analysis.need import IfMissing, Need
from sdkverify.model import File, Import, Inventory, Module
from sdkverify.policy.rules import Rules


class Modules(Family):
    """The needs of modules and import libraries, as the loader resolves them.

    The libraries among the targets of `data_needs` are plugins, which join their owner's process.
    """

    def __init__(
        self, tree: Inventory, rules: Rules, data_needs: Iterable[Need], named: Named
    ) -> None:
        super().__init__(tree, rules)

        def by_name(file: File, module: Module, search: Search) -> list[Need]:
            return [*comgr_need(file, module, search), *named.libraries_of(file, module, search)]

        plugins = defaultdict[str, list[Plugin]](list)
        for need in data_needs:
            files = filter(None, map(tree.find, need.targets))
            libraries = (file for file in files if file.module and not file.is_exe)
            plugins[need.source] += (Plugin(file, not need.loads_plainly) for file in libraries)
        self._windows = WindowsLoader(tree, rules.dlls, by_name, plugins)
        self.linux = LinuxLoader(tree, rules.dlls, by_name, plugins)
        self._loaders = (self._windows, self.linux)
        self.processes = [process for loader in self._loaders for process in loader.processes()]

    def if_missing(self, need: Need) -> IfMissing:
        """Return what the importer's own loader says of a library that it did not find."""
        platform = self.tree.at(need.source).platform
        loader = next(each for each in self._loaders if each.platform is platform)
        return loader.if_missing(need)

    def needs(self) -> Iterator[Need]:
        """Yield each need. A module in several processes has one for each different outcome."""
        outcomes: dict[object, Need] = {}
        for process in self.processes:
            for need in (*process.needs, *process.named):
                outcomes.setdefault(
                    (need.source, need.how, need.name, need.kind, need.targets), need
                )
        yield from outcomes.values()
        for file in self.tree.files:
            for wanted in file.import_library:
                yield self._for_library(file, wanted)

    def _for_library(self, library: File, wanted: Import) -> Need:
        """Return an import library's need for its DLL.

        A DLL in any folder meets it, since the programs that link it have their own search path.
        """
        search = path_folders(self.rules.dlls)

        def misfit(copy: File) -> tuple[bool, bool]:
            other_machine = copy.module is not None and copy.module.machine != wanted.machine
            return other_machine, copy.folder.lower() not in search

        best = paths_of(sorted(self._windows.tree.named(wanted.name), key=misfit)[:1])
        outside = None if best else self._windows.search_for(library).outside(wanted.name)
        kind = "shipped" if best else outside or "missing"
        return Need(library.path, "import-library", wanted.name, kind, best, (), wanted.symbols)
