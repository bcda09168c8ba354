"""How ld.so finds a library.

Needs are met breadth first. A name that is already loaded, as a file name or a SONAME, is reused.
Any other is looked up in this order: the DT_RPATH of the importer and of each module that led to
it, unless the importer has a DT_RUNPATH; LD_LIBRARY_PATH, which `dlls.search` stands for; the
importer's own DT_RUNPATH; then the system's folders. A module's own folder is never searched.
"""

import dataclasses
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from sdkverify.analysis.loaders import Loader, Process, comes_with_torch, search_folders
from sdkverify.analysis.need import How, IfMissing, Need
from sdkverify.base import names
from sdkverify.model import File, Import, Inventory
from sdkverify.policy.rules import Dlls
from sdkverify.results import NeedKind
from sdkverify.rocm import linux
from sdkverify.rocm.layout import in_site_packages
from sdkverify.rocm.libraries import is_rocm_library
from sdkverify.rocm.platforms import LINUX

ORIGIN = re.compile(r"\$ORIGIN(?!\w)|\$\{ORIGIN\}")


@dataclass(frozen=True)
class LinuxSearch:
    """The search order of one module. Its folders are the tree's; any others are left out.

    origin: the folder of the path by which the module was found, which $ORIGIN stands for.
    rpaths: the folders of the DT_RPATHs that count, which the libraries that it loads inherit.
    runpath: those of its own DT_RUNPATH, or None if it has none.
    """

    loader: "LinuxLoader"
    root: File
    origin: str = ""
    rpaths: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None

    @property
    def tree(self) -> Inventory:
        return self.loader.tree

    @property
    def rules(self) -> Dlls:
        return self.loader.rules

    @property
    def folders(self) -> tuple[str, ...]:
        """All that are searched, in order."""
        loader = self.loader
        if self.runpath is None:
            return (*self.rpaths, *loader.library_path, *loader.system_folders)
        return (*loader.library_path, *self.runpath, *loader.system_folders)

    def of_module(self, file: File, origin: str) -> "LinuxSearch":
        """Return the order of a module that this one loads from the folder `origin`."""
        if not file.module or file.module.runpath is None:
            own = self.loader.folders_of(file.module.rpath if file.module else (), origin)
            return LinuxSearch(self.loader, self.root, origin, (*own, *self.rpaths))
        runpath = self.loader.folders_of(file.module.runpath, origin)
        return dataclasses.replace(self, origin=origin, runpath=runpath)

    def of_runtime(self, runtime: File) -> "LinuxSearch":
        return self

    def find(self, importer: File, how: How, name: str, copies: list[File] | None = None) -> Need:
        need = Need(importer.path, how, name, "shipped", anchor=self.root.path)
        if "/" in name:  # a path, which is not searched for
            paths = list(self.loader.folders_of([name], self.origin))
        else:
            wanted = [name] if copies is None else [copy.name for copy in copies]
            paths = [f"{folder}/{each}".lstrip("/") for folder in self.folders for each in wanted]
        found = [(path, file) for path in paths if (file := self.tree.find(path))]
        # A library of another machine is passed over, so it is a fault only if no other is found.
        machine = importer.module.machine if importer.module else None
        fitting = [(path, f) for path, f in found if not f.module or f.module.machine == machine]
        elsewhere = self.tree.named(names.name_of(name)) if copies is None else copies
        outside = self._outside(name, ships=bool(elsewhere))
        if chosen := fitting or ([] if outside else found):
            path, file = chosen[0]
            return need._replace(targets=(file.path,), found_as=path)
        if outside:
            return need._replace(kind=outside)
        return need._replace(kind="missing", elsewhere=tuple(copy.path for copy in elsewhere))

    def _outside(self, name: str, ships: bool) -> NeedKind | None:
        """Return who supplies a library that the search did not find in the tree."""
        if linux.is_system(names.name_of(name)):
            return "system"
        if self.rules.external.matches(name):
            return "external"
        if comes_with_torch(name) and self.loader.relies_on_torch(self.root):
            return "torch"
        if linux.is_packaged(name):
            return "machine"
        leaves_rocm_to_users = not ships and not self.tree.ships_runtime
        return "machine" if is_rocm_library(name) and leaves_rocm_to_users else None

    def imports_of(self, file: File) -> list[Need]:
        imports = file.module.imports if file.module else ()
        return [self.find(file, wanted.how, wanted.name) for wanted in imports]


class LinuxLoader(Loader):
    """Loads each program as the kernel starts it, and each other module as a plugin of theirs."""

    platform = LINUX

    @cached_property
    def library_path(self) -> list[str]:
        return search_folders(self.rules)

    @cached_property
    def system_folders(self) -> list[str]:
        """The tree's folders that will be the system's: those of a tree that is installed over /,
        and that of the ROCm which --with says users have."""
        multiarch = filter(linux.is_multiarch_folder, sorted(self.tree.folders))
        return [*multiarch, *self.tree.installed_folders]

    @cached_property
    def _programs(self) -> list[Process]:
        return [self._load(file, []) for file in self.modules if file.is_exe]

    @cached_property
    def _installed(self) -> dict[str, str]:
        """A wheel's folders that pip moves, by where they will be."""
        moved = ((in_site_packages(f"{folder}/")[:-1], folder) for folder in self.tree.folders)
        return {there: here for there, here in moved if there != here}

    def folders_of(self, entries: Iterable[str], origin: str) -> tuple[str, ...]:
        """Return the tree's folders that the entries of a run path name."""
        return tuple(folder for entry in entries for folder in self._folders_of(entry, origin))

    def _folders_of(self, entry: str, origin: str) -> Iterator[str]:
        if start := ORIGIN.match(entry):
            rest = entry[start.end() :]
            if (folder := self.tree.resolve(f"{origin}{rest}")) is not None:
                yield folder
            installed = names.join(f"./{in_site_packages(f'{origin}/')}{rest}")
            if installed != folder and not names.is_outside(installed):
                yield installed
            if installed in self._installed:
                yield self._installed[installed]
        elif entry.startswith("/usr/") and any(map(linux.is_multiarch_folder, self.system_folders)):
            yield from filter(self.tree.has_folder, (entry[1:], entry.removeprefix("/usr/")))

    def load(self, root: File) -> Process:
        if root.is_exe:
            return next(process for process in self._programs if process.root is root)
        return self._load(root, self._programs)

    def library_path_of(self, file: File, process: Process) -> list[str]:
        """Return the LD_LIBRARY_PATH with which a module finds alone what it does in a process.

        That is `dlls.search`, the folders from which other modules lend it a library, and those
        that will be the system's.
        """
        found = {need.name: need for need in process.needs if need.targets}
        wanted = [need for need in self._load(file, []).needs if not need.targets]
        lent: dict[str, str] = {}
        for need in wanted:  # it grows by the needs of what is lent
            if need.name in found and need.name not in lent:
                lent[need.name] = names.folder_of(found[need.name].found_as)
                library = self.tree.at(found[need.name].targets[0])
                wanted += (each for each in self._load(library, []).needs if not each.targets)
        return [*self.library_path, *lent.values(), *self.system_folders]

    def _load(self, root: File, hosts: list[Process]) -> Process:
        """Load a module with all that it needs, and then what those open by name or by path.

        Which program opens a plugin is not known, so it may use what any has loaded or passes on.
        """
        blank = LinuxSearch(self, root)
        of_hosts = (blank.of_module(host.root, host.root.folder).rpaths for host in hosts)
        inherited = tuple(dict.fromkeys(folder for folders in of_hosts for folder in folders))
        start = LinuxSearch(self, root, rpaths=inherited).of_module(root, root.folder)
        process = Process(root, [host.root for host in hosts] if not root.is_exe else [root], start)
        loaded = {
            n.name: n for host in hosts for n in host.needs if n.targets and n.how == "import"
        }
        at_once, later = deque[tuple[File, LinuxSearch]](), deque[tuple[File, LinuxSearch]]()

        def enter(file: File, search: LinuxSearch, need: Need) -> None:
            if file.path not in process.modules:
                process.modules[file.path] = file
                at_once.append((file, search))
                if file.module and file.module.soname:
                    loaded.setdefault(file.module.soname, need)

        def meet(need: Need, search: LinuxSearch) -> None:
            if first := loaded.get(need.name):
                need = first._replace(source=need.source, how=need.how, name=need.name)
            elif need.kind != "missing":
                loaded[need.name] = need
            process.needs.append(need._replace(anchor=root.path))
            for file in map(self.tree.at, need.targets):
                enter(file, search.of_module(file, names.folder_of(need.found_as)), need)

        enter(root, start, _opened(root))
        while at_once or later:
            if at_once:
                file, search = at_once.popleft()
                later.append((file, search))
                for need in search.imports_of(file):
                    meet(need, search)
                continue
            file, search = later.popleft()
            for need in self.by_name(file, file.module, search) if file.module else ():
                meet(need, search)
            for plugin, _ in self.plugins.get(file.path, ()):
                enter(plugin, search.of_module(plugin, plugin.folder), _opened(plugin))
        process.needs = [self._with_symbols(need, process) for need in process.needs]
        return process

    def _with_symbols(self, need: Need, process: Process) -> Need:
        """Return a need with the versions and the symbols that its library itself must define.

        Symbols have one namespace, so one that the library lacks may come from another module.
        """
        importer = process.modules[need.source].module
        imports = importer.imports if importer and need.how == "import" else ()
        wanted = next((each for each in imports if each.name == need.name), Import("", "import"))
        library = self.tree.module(need.targets[0]) if need.targets else None
        if not library:
            return need._replace(symbols=wanted.symbols)
        lacking = set(wanted.symbols) - self._exports(need.targets[0])
        others = (self._exports(path) for path in process.modules) if lacking else ()
        elsewhere = {symbol for exports in others for symbol in lacking & exports}
        # Of a library that has no versions at all, ld.so only warns.
        versions = wanted.versions if library.symbol_versions else ()
        symbols = (symbol for symbol in wanted.symbols if symbol not in elsewhere)
        return need._replace(symbols=(*versions, *symbols))

    @cached_property
    def _known_exports(self) -> dict[str, frozenset[str]]:
        return {}

    def _exports(self, path: str) -> frozenset[str]:
        if path not in self._known_exports:
            module = self.tree.module(path)
            self._known_exports[path] = frozenset(module.exports if module else ())
        return self._known_exports[path]

    def if_missing(self, need: Need) -> IfMissing:
        importer = names.name_of(need.source)
        if need.elsewhere:
            way = names.relative(names.folder_of(need.elsewhere[0]), names.folder_of(need.source))
            entry = "/".join(filter(None, ["$ORIGIN", way]))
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
        requirements = (text for file in self.tree.named("METADATA") for text in file.requires)
        return any(not re.search(r";.*\bextra\b", text) for text in requirements)


def _opened(file: File) -> Need:
    """Return the need that a module meets by being opened by its path."""
    return Need(file.path, "loaded", file.name, "shipped", (file.path,), found_as=file.path)
