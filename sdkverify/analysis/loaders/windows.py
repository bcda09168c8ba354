"""How Windows finds a DLL.

A process starts at an exe, or at a module that is loaded by path, as plugins and Python's
extensions are. A name is looked up in this order: API sets and KnownDLLs; what is already loaded;
the first module's folder, and for a plugin those of its host; System32; then PATH, which
`dlls.search` stands for. A plugin's folder counts only while the plugin is being loaded, so a later
plain LoadLibrary, such as a delay import makes, does not look there.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.analysis.loaders import (
    ByName,
    Loader,
    Plugin,
    Process,
    comes_with_torch,
    search_folders,
)
from sdkverify.analysis.need import How, IfMissing, Need
from sdkverify.base import names
from sdkverify.model import File, Import, Inventory
from sdkverify.policy.rules import Dlls
from sdkverify.results import NeedKind
from sdkverify.rocm import windows
from sdkverify.rocm.layout import (
    as_installed,
    is_preloaded_folder,
    is_wheel_dll_folder,
    wheel_metadata,
)
from sdkverify.rocm.platforms import WINDOWS

_EXTENSION = (".pyd", ".lib")  # what Python loads, and what is linked to make that
_PACKAGE_MODULE = re.compile(r"__init__(\.[\w-]+)?\.pyd", re.IGNORECASE)
# The places that DependentLoadFlags can name (LOAD_LIBRARY_SEARCH_*).
_OWN_FOLDER, _PROGRAM_FOLDER, _ADDED_FOLDERS, _SYSTEM32 = 0x100, 0x200, 0x400, 0x800
_DEFAULT_FOLDERS = 0x1000


class WindowsSearch(Struct, frozen=True):
    """One search order. Its folders are in lower case.

    anchor: the module beside which a missing DLL belongs; `program` is that for a plain search.
    folders: those that come before System32; `program_folders` are the exe's among them.
    path: those that come after System32.
    with_torch: whether torch is the user's to supply, and will have loaded its DLLs first.
    limit: why this order leaves out a folder that the usual one has, in the words of a finding.
    """

    tree: Inventory
    rules: Dlls
    anchor: str
    program: str
    folders: tuple[str, ...]
    program_folders: tuple[str, ...]
    path: tuple[str, ...]
    in_python: bool
    with_torch: bool = False
    limit: str = ""

    def outside(self, name: str) -> NeedKind | None:
        """Return who supplies a DLL that does not ship."""
        if windows.is_system(name):
            return "system"
        if windows.comes_with_machine(name) or (self.in_python and windows.is_python(name)):
            return "machine"
        if self.rules.external.matches(name):
            return "external"
        return "torch" if self.with_torch and comes_with_torch(name) else None

    def find(self, importer: File, how: How, name: str, copies: list[File] | None = None) -> Need:
        """Look for `name`, or for any of `copies`."""
        need = Need(importer.path, how, name, "system", anchor=self.anchor)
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
        return need._replace(kind=outside or "missing", elsewhere=elsewhere, limit=self.limit)

    def imports_of(self, file: File) -> list[Need]:
        """Look for each DLL that a module imports or forwards to, each in its own order."""
        if not file.module:
            return []
        under_flags, needs = self._under_flags(file, file.module.load_flags), []
        for wanted in file.module.imports:
            order = self.plain() if wanted.how == "delay" else under_flags
            need = order.find(file, wanted.how, _file_name(wanted))
            needs.append(need._replace(symbols=wanted.symbols))
        return needs

    def first_in(self, folder: str) -> "WindowsSearch":
        """Return the order that tries one more folder first."""
        return replace(self, folders=(folder.lower(), *self.folders))

    def plain(self) -> "WindowsSearch":
        """Return the order of a LoadLibrary with no flags, made once the process has started."""
        if self.folders == self.program_folders:
            return self
        return replace(
            self,
            anchor=self.program,
            folders=self.program_folders,
            limit="such a late load searches only the exe's folder, System32 and PATH",
        )

    def _under_flags(self, file: File, flags: int) -> "WindowsSearch":
        """Return the order that a module's DependentLoadFlags set for its own imports."""
        if flags & _DEFAULT_FOLDERS:
            flags |= _PROGRAM_FOLDER | _ADDED_FOLDERS | _SYSTEM32
        if not flags & (_OWN_FOLDER | _PROGRAM_FOLDER | _ADDED_FOLDERS | _SYSTEM32):
            return self
        own = file.folder.lower()
        added = [folder for folder in self.folders if folder not in (own, *self.program_folders)]
        places = {_OWN_FOLDER: [own], _PROGRAM_FOLDER: self.program_folders, _ADDED_FOLDERS: added}
        folders = tuple(folder for flag, each in places.items() if flags & flag for folder in each)
        limit = f"{file.name} was linked with /DEPENDENTLOADFLAG, which leaves its folder out"
        return replace(self, folders=folders, path=(), limit=limit)


def path_folders(rules: Dlls) -> tuple[str, ...]:
    """Return the tree's folders that are on PATH, in lower case."""
    return tuple(map(str.lower, search_folders(rules, windows.USUAL_PATH)))


def place_beside(module: str) -> str:
    """Return where a DLL belongs, in the words of a fix."""
    folder = names.folder_of(module)
    return f"in {folder}/" if folder else f"beside {module}"


def _file_name(wanted: Import) -> str:
    """Return the file that an import names. Windows adds .dll to a name with no extension."""
    return wanted.name if "." in wanted.name else f"{wanted.name}.dll"


def _within(files: list[File], folders: Iterable[str]) -> list[File]:
    """Return the files that lie in these folders, in the folders' order."""
    if not files:
        return []
    return [file for folder in folders for file in files if file.folder.lower() == folder]


class WindowsLoader(Loader):
    """Loads each exe, and each other module by its path, as a plugin or an extension is loaded."""

    platform = WINDOWS

    def __init__(
        self, tree: Inventory, rules: Dlls, by_name: ByName, plugins: Mapping[str, list[Plugin]]
    ) -> None:
        super().__init__(tree, rules, by_name, plugins)
        self._exes = defaultdict(list)
        self._imported = defaultdict[str, set[str]](set)
        self._package_modules = {}
        for file in self.modules:
            if file.is_exe:
                self._exes[file.folder.lower()].append(file)
            if _PACKAGE_MODULE.fullmatch(file.name):
                self._package_modules[file.folder.lower()] = file
            if file.module:
                for wanted in file.module.imports:
                    self._imported[_file_name(wanted).lower()].update(wanted.symbols)
        self._dll_folders = sorted({file.folder.lower() for file in self.modules})
        self._is_wheel = wheel_metadata(file.path for file in tree.files) is not None
        inits = [*self.tree.named("__init__.py"), *self._package_modules.values()]
        self._packages = {names.folder_of(as_installed(file.path)) for file in inits}
        adding = (self._package_of(file) for file in tree.files if file.adds_dll_folders)
        self._adding = {package for package in adding if package is not None}
        self._needs: dict[object, list[Need]] = {}
        self._processes: dict[str, Process] = {}

    def can_start_at(self, file: File) -> bool:
        return not windows.is_never_shipped(file.name)

    def if_missing(self, need: Need) -> IfMissing:
        place = place_beside(need.anchor)
        if not need.elsewhere:
            fix = (
                f"ship it {place}; if users supply it, pass --external {need.name} "
                "(dlls.external in a rules file)"
            )
            if need.name.lower().startswith("libomp140"):
                fix = "only Visual Studio has it; ship an OpenMP runtime, or build without OpenMP"
            return IfMissing("", "error", WINDOWS.not_found, fix=fix)
        fix = f"move it so that it lies {place}"
        folders = [names.folder_of(path).lower() for path in need.elsewhere]
        if names.folder_of(need.anchor).lower() in folders:
            fix = "make it an ordinary import with no such limit, or load it by path first"
        # A host program may add a folder to the search, but a DLL on PATH cannot count on that.
        is_on_path = names.folder_of(need.source).lower() in path_folders(self.rules)
        return IfMissing(
            need.limit or "Windows does not look in its folder",
            "error" if is_on_path else "warning",
            WINDOWS.not_found,
            fix=f"{fix}; if users put its folder on PATH, add that to dlls.search in a rules file",
        )

    def search_for(self, root: File) -> WindowsSearch:
        """Return the search order of the process that starts at a module."""
        hosts = self._hosts(root)
        package = None if root.is_exe else self._package_of(root)
        in_python = package is not None or root.path.lower().endswith(_EXTENSION)
        of_program = [host.folder.lower() for host in hosts]
        if not (hosts or in_python or self._is_wheel or "plugin" in root.folder.lower()):
            of_program = [root.folder.lower()]  # loose DLLs, which users put beside some exe
        homes = [root.folder.lower(), *of_program]
        assemblies = [folder for folder in self._dll_folders if self._is_assembly(folder, homes)]
        added, path = [], path_folders(self.rules)
        if in_python:
            adds = package in self._adding
            added = [each for each in self._dll_folders if _is_added(each, root, package, adds)]
            # Python does not look on PATH for an extension's DLLs; a user's own list stands.
            is_extension = package is not None and root.path.lower().endswith(".pyd")
            if is_extension and not adds and self.rules.search is None:
                path = ()
        preloaded = filter(is_preloaded_folder, added)
        return WindowsSearch(
            self.tree,
            self.rules,
            anchor=root.path,
            program=(hosts or [root])[0].path,
            folders=tuple(dict.fromkeys([*homes, *assemblies, *added])),
            program_folders=tuple(dict.fromkeys([*of_program, *assemblies, *preloaded])),
            path=path,
            in_python=in_python,
            with_torch=self.relies_on_torch(root),
        )

    def _package_of(self, file: File) -> str | None:
        """Return the outermost Python package that holds a file, as pip installs it."""
        above = [*names.parents(as_installed(file.path)), ""]
        return next((folder for folder in reversed(above) if folder in self._packages), None)

    def _is_assembly(self, folder: str, homes: list[str]) -> bool:
        """Say whether a folder is a private side-by-side assembly, such as blender.shared, of an
        exe in one of `homes`."""
        manifest = f"{folder}/{names.name_of(folder)}.manifest"
        return names.folder_of(folder) in homes and self.tree.find(manifest) is not None

    def _hosts(self, root: File) -> list[File]:
        """Return an exe itself, or else one from the module's folder and from each one above.

        A wheel's extension has none, since the user's Python loads it.
        """
        if root.is_exe:
            return [root]
        if self._is_wheel and root.path.lower().endswith(".pyd"):
            return []
        folders = (*names.parents(root.path.lower()), "")
        return [self._exes[folder][0] for folder in folders if folder in self._exes]

    def _loaded_before(self, root: File) -> dict[str, Need]:
        """Return the DLLs that a module finds loaded, by their names: Python imports a package's
        `__init__.pyd` before anything below it."""
        if root.is_exe:
            return {}
        loaded: dict[str, Need] = {}
        for folder in names.parents(root.path.lower()):
            package = self._package_modules.get(folder)
            if package and package is not root:
                at_once = (n for n in self.load(package).needs if n.targets and n.how == "import")
                loaded |= {need.name.lower(): need for need in at_once}
        return loaded

    def load(self, root: File) -> Process:
        """Load a module with all that it imports, and then its delay imports and plugins."""
        if root.path in self._processes:
            return self._processes[root.path]
        start = self.search_for(root)
        process = Process(root, self._hosts(root), start, start.in_python)
        self._processes[root.path] = process
        loaded = self._loaded_before(root)
        # Each step is a module to load or a need to meet, with the order that it is searched in.
        at_once = deque[tuple[Need | File, WindowsSearch]]([(root, start)])
        later = deque[tuple[Need | File, WindowsSearch]]()
        while at_once or later:
            step, search = (at_once or later).popleft()
            if isinstance(step, Need):
                need = _anchored(_as_loaded(step, loaded), search)
                process.needs.append(need)
                at_once += ((dll, search) for dll in map(self.tree.at, need.targets))
            elif step.path not in process.modules:
                process.modules[step.path] = step
                for need in self._needs_of(step, search):
                    if need.how == "named":
                        process.named.append(need)
                    elif need.how == "delay":
                        later.append((need, search.plain()))
                    else:
                        at_once.append((need, search))
                for file, own_folder in self.plugins.get(step.path, ()):
                    order = search.first_in(file.folder) if own_folder else search.plain()
                    later.append((file, order))
        return process

    def _needs_of(self, file: File, search: WindowsSearch) -> list[Need]:
        """Return a module's needs under one order. Many processes share theirs, so it is kept."""
        order = search.folders, search.program_folders, search.path, search.in_python
        key = file.path, order, search.with_torch
        if key not in self._needs and file.module:
            imports = zip(search.imports_of(file), file.module.imports, strict=True)
            needs = [self._in_use(need, wanted, file) for need, wanted in imports]
            # What loads a library by name, as the HIP runtime does, tries its own folder first.
            by_name = self.by_name(file, file.module, search.first_in(file.folder))
            self._needs[key] = [*needs, *by_name]
        return self._needs.get(key, [])

    def _in_use(self, need: Need, wanted: Import, file: File) -> Need:
        """Return a need without the forwarded exports that nothing imports. Real DLLs, such as
        python3.dll, have dead ones."""
        if not wanted.exported_as:
            return need
        used = self._imported.get(file.name.lower(), set())
        pairs = zip(wanted.exported_as, wanted.symbols, strict=False)
        return need._replace(symbols=tuple(symbol for name, symbol in pairs if name in used))


def _as_loaded(need: Need, loaded: dict[str, Need]) -> Need:
    """Return a need as met by a loaded DLL of its name. If there is none, add it to `loaded`."""
    first = loaded.get(need.name.lower())
    if first and first.targets != need.targets:
        return need._replace(
            kind=first.kind, targets=first.targets, on_path=first.on_path, elsewhere=()
        )
    if need.targets:
        loaded[need.name.lower()] = need
    return need


def _anchored(need: Need, search: WindowsSearch) -> Need:
    """Return a need with the place where this process should have its DLL.

    Processes share their needs, so the anchor may be another's. Where the DLL is already in its
    place no one asks for the anchor, and the need stays shared.
    """
    if need.how == "loaded" or (need.targets and not need.on_path):
        return need
    anchor = search.program if need.how == "delay" else search.anchor
    return need if need.anchor == anchor else need._replace(anchor=anchor)


def _is_added(folder: str, root: File, package: str | None, adds: bool) -> bool:
    """Say whether Python searches a folder for a module's DLLs.

    `adds` says that the module's package adds folders to the search. The scan does not read which,
    so every folder of that package counts.
    """
    installed = as_installed(f"{folder}/")
    is_beside = names.folder_of(installed) == names.folder_of(as_installed(root.path))
    is_own = adds and installed.startswith(f"{package}/".lstrip("/"))
    return is_beside or is_own or is_wheel_dll_folder(folder)
