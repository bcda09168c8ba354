"""How Windows finds a DLL. The host is never consulted.

A process starts at an exe, or at a module that is loaded by path, as plugins and Python's
extensions are. Every name in it is looked up in one order: API sets and KnownDLLs; what is
already loaded; the first module's folder, and for a plugin those of its host; System32; then
PATH, which `dlls.search` stands for.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from sdkverify.analysis.need import How, Need
from sdkverify.base import names
from sdkverify.model import File, Import, Inventory, Module
from sdkverify.policy.rules import Dlls
from sdkverify.results import NeedKind
from sdkverify.rocm import windows
from sdkverify.rocm.layout import as_installed, is_wheel_dll_folder
from sdkverify.rocm.libraries import is_comgr

_EXTENSION = (".pyd", ".lib")  # what Python loads, and what is linked to make that


@dataclass
class Process:
    """What loading `root` brings into one process. `hosts` are the exes that may do so."""

    root: File
    hosts: list[File]
    search: "Search"
    modules: dict[str, File] = field(default_factory=dict)
    needs: list[Need] = field(default_factory=list)


@dataclass(frozen=True)
class Search:
    """The search order of one process. `folders`, in lower case, come before System32, and those
    of `path` after it."""

    tree: Inventory
    rules: Dlls
    root: File
    folders: tuple[str, ...]
    path: tuple[str, ...]
    in_python: bool

    def outside(self, name: str) -> NeedKind | None:
        """Who supplies a DLL that does not ship."""
        if windows.is_system(name):
            return "system"
        if windows.comes_with_machine(name) or (self.in_python and windows.is_python(name)):
            return "machine"
        return "external" if self.rules.external.matches(name) else None

    def find(self, importer: File, how: How, name: str, copies: list[File] | None = None) -> Need:
        """Look for `name`, or for any of `copies`."""
        need = Need(importer.path, how, name, "system", anchor=self.root.path)
        if windows.is_never_shipped(name):
            return need
        copies = self.tree.named(name) if copies is None else copies
        outside = self.outside(name)
        near = _within(copies, self.folders)
        far = [] if outside == "system" else _within(copies, self.path)
        # The loader passes over a DLL of another machine, but one in its own folders is a fault.
        machine = importer.module.machine if importer.module else None
        fitting = [c for c in (*near, *far) if not c.module or c.module.machine == machine]
        if chosen := fitting or (near if outside else near + far):
            on_path = chosen[0] not in near
            return need._replace(kind="shipped", targets=(chosen[0].path,), on_path=on_path)
        elsewhere = () if outside else tuple(copy.path for copy in copies)
        return need._replace(kind=outside or "missing", elsewhere=elsewhere)

    def imports_of(self, file: File) -> list[Need]:
        """Look for each DLL that a module imports or forwards to."""
        imports = file.module.imports if file.module else ()
        return [self.find(file, wanted.how, _file_name(wanted)) for wanted in imports]

    def first_in(self, folder: str) -> "Search":
        return dataclasses.replace(self, folders=(folder.lower(), *self.folders))


ByName = Callable[[File, Module, Search], Iterable[Need]]


def search_folders(rules: Dlls) -> list[str]:
    return [names.join(folder.replace("\\", "/").strip("/")).lower() for folder in rules.search]


def _within(files: list[File], folders: Iterable[str]) -> list[File]:
    if not files:
        return []
    return [file for folder in folders for file in files if file.folder.lower() == folder]


class Loader:
    """`by_name` gives the DLLs that a module loads by name, and `plugins` the modules that each
    loads by path."""

    def __init__(
        self, tree: Inventory, rules: Dlls, by_name: ByName, plugins: Mapping[str, list[File]]
    ) -> None:
        self._tree, self._rules, self._by_name, self._plugins = tree, rules, by_name, plugins
        self._exes = defaultdict(list)
        self._imported = defaultdict[str, set[str]](set)
        for file, module in tree.modules:
            if file.is_exe:
                self._exes[file.folder.lower()].append(file)
            for wanted in module.imports:
                self._imported[wanted.name.lower()].update(wanted.symbols)
        self._dll_folders = sorted({file.folder.lower() for file, _ in tree.modules})
        inits = tree.named("__init__.py")
        self._packages = {names.folder_of(as_installed(file.path)) for file in inits}
        self._adding = {self._package_of(file) for file in tree.files if file.adds_dll_folders} - {
            None
        }
        self._needs: dict[object, list[Need]] = {}

    def processes(self) -> Iterator[Process]:
        """One for each exe, then one for each module that no earlier process loads."""
        plugins = {file.path for files in self._plugins.values() for file in files}

        def rank(file: File) -> tuple[bool, bool]:
            is_loaded = file.name.lower() in self._imported or file.path in plugins
            return not file.is_exe, is_loaded or is_comgr(file.path)

        reached = set[str]()
        for file in sorted((file for file, _ in self._tree.modules), key=rank):
            if (file.is_exe or file.path not in reached) and not windows.is_never_shipped(
                file.name
            ):
                process = self._load(file)
                reached.update(process.modules)
                yield process

    def search_for(self, root: File) -> Search:
        homes = [root.folder.lower()]
        if not root.is_exe:
            homes += (host.folder.lower() for host in self._hosts(root))
        homes += [folder for folder in self._dll_folders if self._is_assembly(folder, homes)]
        package = None if root.is_exe else self._package_of(root)
        in_python = package is not None or root.path.lower().endswith(_EXTENSION)
        path = tuple(search_folders(self._rules))
        if in_python:
            adds = package in self._adding
            homes += (
                folder for folder in self._dll_folders if _is_added(folder, root, package, adds)
            )
            # Python does not look on PATH for an extension's DLLs; a user's own list stands.
            is_extension = package is not None and root.path.lower().endswith(".pyd")
            if is_extension and not adds and self._rules.search == Dlls().search:
                path = ()
        return Search(self._tree, self._rules, root, tuple(dict.fromkeys(homes)), path, in_python)

    def _package_of(self, file: File) -> str | None:
        """The outermost Python package that holds a file, as pip installs it."""
        above = [*names.parents(as_installed(file.path)), ""]
        return next((folder for folder in reversed(above) if folder in self._packages), None)

    def _is_assembly(self, folder: str, homes: list[str]) -> bool:
        """A private side-by-side assembly, such as blender.shared, is searched with its exe."""
        manifest = f"{folder}/{names.name_of(folder)}.manifest"
        return names.folder_of(folder) in homes and self._tree.find(manifest) is not None

    def _hosts(self, module: File) -> list[File]:
        """An exe from the module's folder, and from each folder above it."""
        folders = (*names.parents(module.path.lower()), "")
        return [self._exes[folder][0] for folder in folders if folder in self._exes]

    def _load(self, root: File) -> Process:
        start, hosts = self.search_for(root), [root] if root.is_exe else self._hosts(root)
        process = Process(root, hosts, start, {root.path: root})
        loaded: dict[str, Need] = {}
        queue = [(root, start)]
        for file, search in queue:
            for need in self._needs_of(file, search):
                first = loaded.get(need.name.lower())
                if first and first.targets != need.targets:
                    need = first._replace(source=need.source, how=need.how, symbols=need.symbols)
                elif need.targets:
                    loaded[need.name.lower()] = need
                process.needs.append(need if need.how == "loaded" else _for(root, need))
                for dll in filter(None, map(self._tree.find, need.targets)):
                    if dll.path not in process.modules:
                        process.modules[dll.path] = dll
                        queue.append((dll, search))
            for plugin in self._plugins.get(file.path, ()):
                if plugin.path not in process.modules:
                    process.modules[plugin.path] = plugin
                    queue.append((plugin, search.first_in(plugin.folder)))
        return process

    def _needs_of(self, file: File, search: Search) -> list[Need]:
        """Processes with the same folders find the same files, so each lookup is made once."""
        key = file.path, search.folders, search.path, search.in_python
        if key not in self._needs and file.module:
            imports = [self._import(file, wanted, search) for wanted in file.module.imports]
            self._needs[key] = [*imports, *self._by_name(file, file.module, search)]
        return self._needs.get(key, [])

    def _import(self, file: File, wanted: Import, search: Search) -> Need:
        symbols = wanted.symbols
        if wanted.exported_as:  # real DLLs, such as python3.dll, have unused dead forwards
            used = self._imported.get(file.name.lower(), set())
            pairs = zip(wanted.exported_as, symbols, strict=False)
            symbols = tuple(symbol for name, symbol in pairs if name in used)
        return search.find(file, wanted.how, _file_name(wanted))._replace(symbols=symbols)


def _file_name(wanted: Import) -> str:
    return wanted.name if "." in wanted.name else f"{wanted.name}.dll"


def _is_added(folder: str, root: File, package: str | None, adds: bool) -> bool:
    """Whether Python searches a folder for a module's DLLs. Which folders a package `adds` is not
    read, so any of its own will do."""
    installed = as_installed(f"{folder}/")
    is_beside = names.folder_of(installed) == names.folder_of(as_installed(root.path))
    is_own = adds and installed.startswith(f"{package}/".lstrip("/"))
    return is_beside or is_own or is_wheel_dll_folder(folder)


def _for(root: File, need: Need) -> Need:
    return need if need.anchor == root.path else need._replace(anchor=root.path)
