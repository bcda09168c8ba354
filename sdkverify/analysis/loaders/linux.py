"""How ld.so fills a process.

Needs are met breadth first. A name that is already loaded, as a file name or a SONAME, is reused.
Any other is looked up by the importer's `LinuxSearch`. A module that dlopen loads inherits the
program's DT_RPATH, but not that of its opener.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from sdkverify.analysis.loaders import (
    ByName,
    Loader,
    Plugin,
    Process,
    search_folders,
)
from sdkverify.analysis.loaders.linux_search import LinuxSearch
from sdkverify.analysis.loaders.run_path_folders import WHEEL_SCRIPTS, RunPaths
from sdkverify.analysis.need import How, IfMissing, Need
from sdkverify.analysis.wheels import own_metadata
from sdkverify.base import names
from sdkverify.model import File, Import, Inventory, Module
from sdkverify.policy.rules import Dlls
from sdkverify.rocm.libraries import is_rocm_library
from sdkverify.rocm.platforms import LINUX


def is_loadable(file: File) -> bool:
    """Say whether a file can meet a need: a library, or a program that is met by its SONAME."""
    module = file.module
    if module is None or file.platform is not LINUX:
        return False
    return not module.is_program or module.soname is not None


def _is_python_extension(file: File) -> bool:
    """Say whether a module has the function with which Python imports a file of its name."""
    entry = f"PyInit_{file.name.partition('.')[0]}"
    return file.module is not None and entry in file.module.exports


def _is_or_embeds_python(module: Module) -> bool:
    links_it = any(library.name.startswith("libpython3") for library in module.imports)
    return links_it or "Py_Initialize" in module.exports


def calls_dlopen(process: Process) -> bool:
    """Say whether any module of a process can open a plugin."""
    modules = (file.module for file in process.modules.values() if file.module)
    return any({"dlopen", "dlmopen"}.intersection(module.imported_symbols) for module in modules)


def _may_open_plugins(process: Process) -> bool:
    """Say whether a program calls dlopen, or may leave that to a library of the user's, like Qt."""
    unseen = (need.name for need in process.needs if need.kind in ("external", "machine"))
    is_python = bool(process.root.module and _is_or_embeds_python(process.root.module))
    return calls_dlopen(process) or is_python or not all(map(is_rocm_library, unseen))


class _Hosts(Struct):
    """Holds the tree's programs, and all that they have loaded or pass on to a plugin.

    Which program opens a plugin is not known, so it may use what any that can open one offers.
    """

    programs: list[File] = []
    processes: dict[str, Process] = {}
    rpaths: tuple[str, ...] = ()
    by_name: dict[str, Need] = {}
    modules: set[str] = set()


class _Linking:
    """Fills one process as ld.so does: the root with all that it imports, then what those open.

    `_by_name` has, for each name and SONAME that is loaded, the need that brought its library in.
    `at_start` is what it held before the first dlopen.
    """

    def __init__(self, loader: "LinuxLoader", root: File, hosts: _Hosts, path: str = "") -> None:
        """`path` is that by which the root is opened, if it is a link's."""
        self._loader, self._hosts = loader, hosts
        inherited = LinuxSearch(loader, root, rpaths=hosts.rpaths)
        search = inherited.of_module(root, root.folder)
        self.program_rpaths = search.rpaths if root.is_exe else hosts.rpaths
        self.process = Process(root, [root] if root.is_exe else hosts.programs, search)
        self._by_name: dict[str, Need] = {}
        self._in_order: list[tuple[File, LinuxSearch]] = []

        self._load(_opened(root)._replace(found_as=path or root.path), inherited)
        self.at_start = dict(self._by_name)
        for file, search in self._in_order:  # the list grows as we go
            self._open_libraries_of(file, search)

    def _open_libraries_of(self, file: File, search: LinuxSearch) -> None:
        """Load what a module passes to dlopen: libraries by name, and plugins by path."""
        inherited = LinuxSearch(self._loader, self.process.root, rpaths=self.program_rpaths)
        if file.module:
            for need in self._loader.by_name(file, file.module, search):
                need = self._reused(file, need.how, need.name) or need
                if need.how == "named":
                    self.process.named.append(need)
                    continue
                self._remember(need)
                self.process.needs.append(need)
                self._load(need, inherited)
        for plugin, _ in self._loader.plugins.get(file.path, ()):
            self._load(_opened(plugin), inherited)

    def _load(self, first: Need, inherited: LinuxSearch) -> None:
        """Load a need's library and all that it imports, breadth first, then bind their symbols."""
        queue, imports = self._enter(first, inherited), []
        for file, search in queue:  # the list grows as we go
            if not file.module:
                continue
            for wanted in file.module.imports:
                need = self._reused(file, wanted.how, wanted.name)
                need = need or search.find(file, wanted.how, wanted.name)
                self._remember(need)
                imports.append((need, wanted))
                queue += self._enter(need, search)
        for need, wanted in imports:
            need = need._replace(symbols=self._must_define(need, wanted))
            self.process.needs.append(self._loader.known_needs.setdefault(need, need))

    def _reused(self, importer: File, how: How, name: str) -> Need | None:
        """Return a need as met by a library that is loaded already, if one has that name."""
        first = self._hosts.by_name.get(name) or self._by_name.get(name)
        return first and first._replace(source=importer.path, how=how, name=name)

    def _remember(self, need: Need) -> None:
        """Note the name under which a library was loaded. A path's meaning varies with $ORIGIN."""
        if need.kind != "missing" and "/" not in need.name:
            self._by_name.setdefault(need.name, need)

    def _enter(self, need: Need, inherited: LinuxSearch) -> list[tuple[File, LinuxSearch]]:
        """Add a need's library to the process. Return it with its search order, if it is new."""
        entered = []
        for file in map(self._loader.tree.at, need.targets):
            if file.path not in self.process.modules:
                self.process.modules[file.path] = file
                entered.append((file, inherited.of_module(file, names.folder_of(need.found_as))))
                if file.module and file.module.soname:
                    self._by_name.setdefault(file.module.soname, need)
        self._in_order += entered
        return entered

    def _must_define(self, need: Need, wanted: Import) -> tuple[str, ...]:
        """Return the versions and the symbols of an import that its library itself must define.

        Symbols have one namespace, so one that the library lacks may come from another module.
        One that it has only in another of its versions is spelt `name@version`.
        """
        library = self._loader.tree.module(need.targets[0]) if need.targets else None
        if not library:
            return wanted.symbols
        # Of a library that defines no versions, ld.so only warns. But if it needs none either, it
        # has no version table, and the first look-up in it fails an assertion (as in glibc 2.36).
        only_warns = not library.symbol_versions and any(each.versions for each in library.imports)
        path, symbols = need.targets[0], set()
        for version, listed in wanted.by_version:
            for name in listed:
                if self._loader.defines(path, name, version):
                    symbols.add(name)
                elif not self._is_loaded(name, version):
                    has_other = path in self._loader.exporters.get(name, ())
                    is_misplaced = has_other and version in library.symbol_versions
                    symbols.add(f"{name}@{version}" if is_misplaced else name)
        return (*(() if only_warns else wanted.versions), *sorted(symbols))

    def _is_loaded(self, symbol: str, version: str) -> bool:
        """Say whether any module that is loaded by now defines a symbol for this version."""
        paths = self._loader.exporters.get(symbol, ())
        loaded = (
            path for path in paths if path in self.process.modules or path in self._hosts.modules
        )
        return any(self._loader.defines(path, symbol, version) for path in loaded)


class LinuxLoader(Loader):
    """Loads each program as the kernel starts it, and each other module as a plugin of theirs.

    A Python extension gets nothing from them, unless the tree has a Python to load it.
    """

    platform = LINUX

    def __init__(
        self, tree: Inventory, rules: Dlls, by_name: ByName, plugins: Mapping[str, list[Plugin]]
    ) -> None:
        super().__init__(tree, rules, by_name, plugins)
        self.run_paths = RunPaths(self.tree)
        self.library_path = search_folders(rules)  # they stand for LD_LIBRARY_PATH
        # These will be the system's: the folders of a tree that is installed over /, and that of
        # the ROCm which --with says users have.
        self.system_folders = [*self.run_paths.multiarch_folders, *tree.installed_folders]
        # All processes with the same need share one copy of it, to save memory.
        self.known_needs: dict[Need, Need] = {}
        self._known_exports: dict[str, dict[str, frozenset[str]]] = {}

    def load(self, root: File) -> Process:
        if root.is_exe:
            return self._hosts.processes[root.path]
        if _is_python_extension(root) and not self._ships_python:
            return self.load_alone(root)
        return _Linking(self, root, self._hosts).process

    def load_alone(self, file: File, path: str = "", rpaths: tuple[str, ...] = ()) -> Process:
        """Return the process of a module that is opened by a path. Its host lends it no library,
        only the folders of a DT_RPATH."""
        return _Linking(self, file, _Hosts(rpaths=rpaths), path).process

    def library_path_of(self, file: File, process: Process) -> list[str]:
        """Return the LD_LIBRARY_PATH with which a module loads alone as it does in a process.

        That is `dlls.search`, the folders of the libraries that it gets only because another module
        has loaded them, and the folders that will be the system's.
        """
        found = {need.name: need for need in process.needs if need.targets}
        wanted = self._unmet_alone(file)
        lent: dict[str, str] = {}
        for need in wanted:  # it grows by the needs of what is lent
            if need.name in found and need.name not in lent:
                lent[need.name] = names.folder_of(found[need.name].found_as)
                library = self.tree.at(found[need.name].targets[0])
                wanted += self._unmet_alone(library)
        return [*self.library_path, *lent.values(), *self.system_folders]

    def _unmet_alone(self, file: File) -> list[Need]:
        """Return the needs that the tree does not meet when a module is loaded with no host."""
        return [need for need in self.load_alone(file).needs if not need.targets]

    @cached_property
    def _hosts(self) -> _Hosts:
        hosts = _Hosts(programs=[file for file in self.modules if file.is_exe])
        rpaths: list[str] = []
        for file in hosts.programs:
            program = _Linking(self, file, _Hosts())
            hosts.processes[file.path] = program.process
            if not _may_open_plugins(program.process):
                continue
            hosts.modules.update(program.process.modules)
            hosts.by_name |= {name: need for name, need in program.at_start.items() if need.targets}
            rpaths += program.program_rpaths
        hosts.rpaths = tuple(dict.fromkeys(rpaths))
        return hosts

    @cached_property
    def _ships_python(self) -> bool:
        return any(_is_or_embeds_python(file.module) for file in self.modules if file.module)

    def defines(self, path: str, symbol: str, version: str) -> bool:
        """Say whether a module exports a symbol in this version, or in none, which serves any."""
        if path not in self._known_exports:
            module = self.tree.module(path)
            groups = (module.exports_by_version or [("", module.exports)]) if module else ()
            self._known_exports[path] = {each: frozenset(listed) for each, listed in groups}
        exports = self._known_exports[path]
        return symbol in exports.get(version, ()) or symbol in exports.get("", ())

    @cached_property
    def exporters(self) -> dict[str, list[str]]:
        """The modules that export each symbol which some module imports with a version."""
        modules = [(file.path, file.module) for file in self.modules if file.module]
        imported = {
            name for _, module in modules for each in module.imports for name in each.symbols
        }
        found = defaultdict(list)
        for path, module in modules:
            for symbol in imported.intersection(module.exports):
                found[symbol].append(path)
        return found

    def if_missing(self, need: Need) -> IfMissing:
        importer = names.name_of(need.source)
        if "/" in need.name:
            fix = f"give the library a SONAME, and link {importer} again"
            return IfMissing(
                "it is named by a path, so no run path counts", "error", LINUX.not_found, fix=fix
            )
        if need.elsewhere:
            way = names.way_to(names.folder_of(need.elsewhere[0]), names.folder_of(need.source))
            entry = "/".join(filter(None, ["$ORIGIN", way]))
            if WHEEL_SCRIPTS.match(need.source):
                entry = "the library's folder, as seen from bin/ where pip puts scripts,"
            return IfMissing(
                "no run path leads ld.so to its folder",
                # Whatever opens a plugin may have loaded the library by its path first.
                "error" if self.tree.at(need.anchor).is_exe else "warning",
                LINUX.not_found,
                fix=f"add {entry} to the run path of {importer}; if users put its folder on "
                "LD_LIBRARY_PATH, add that to dlls.search in a rules file",
            )
        fix = (
            f"ship it where the run path of {importer} leads; if users supply it, pass "
            f"--external {need.name} (dlls.external in a rules file)"
        )
        if self._requires_wheels and not is_rocm_library(need.name):
            remark = "a wheel that this one requires may supply it"
            return IfMissing(remark, "warning", LINUX.not_found, fix=fix)
        return IfMissing("", "error", LINUX.not_found, fix=fix)

    @cached_property
    def _requires_wheels(self) -> bool:
        """Whether the tree is a wheel with which pip installs others, unasked."""
        requirements = (text for file in own_metadata(self.tree) for text in file.requires)
        return any(not re.search(r";.*\bextra\b", text) for text in requirements)


def _opened(file: File) -> Need:
    """Return the need that a module meets by being opened by its path."""
    return Need(file.path, "loaded", file.name, "shipped", (file.path,), found_as=file.path)
