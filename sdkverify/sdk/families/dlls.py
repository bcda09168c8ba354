"""What PE files and import libraries need, resolved as on a clean Windows."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.model import File, Import, Inventory, Module
from sdkverify.policy.rules import Dlls
from sdkverify.results import NeedKind
from sdkverify.rocm import windows
from sdkverify.rocm.dlls import is_comgr, is_runtime, split_suffix
from sdkverify.sdk.need import How, Need

ANY_COMGR = "amd_comgr*.dll"


def dll_needs(inventory: Inventory, rules: Dlls) -> Iterator[Need]:
    resolver = _Resolver(inventory, rules)
    imported = defaultdict[str, set[str]](set)
    for _, module in inventory.modules:
        for wanted in module.imports:
            imported[wanted.name.lower()].update(() if wanted.exported_as else wanted.symbols)
    for file in inventory.files:
        for wanted in file.module.imports if file.module else ():
            symbols = wanted.symbols
            if wanted.exported_as:  # real DLLs, such as python3.dll, have unused dead forwards
                pairs = zip(wanted.exported_as, symbols, strict=False)
                symbols = tuple(s for name, s in pairs if name in imported[file.name.lower()])
            yield resolver.resolve(file, wanted.how, wanted.name)._replace(symbols=symbols)
        if file.module and is_runtime(file.path):
            yield from resolver.comgr(file, file.module)
        for wanted in file.import_library:
            yield resolver.for_library(file, wanted)


def search_folders(rules: Dlls) -> list[str]:
    return [names.join(folder.replace("\\", "/").strip("/")).lower() for folder in rules.search]


class _Resolver:
    def __init__(self, inventory: Inventory, rules: Dlls) -> None:
        self._inventory, self._rules = inventory, rules
        self._search = search_folders(rules)

    def _outside(self, name: str, importer: File) -> NeedKind | None:
        if windows.is_system(name):
            return "system"
        if windows.comes_with_machine(name, importer.path):
            return "machine"
        return "external" if self._rules.external.matches(name) else None

    def resolve(self, importer: File, how: How, name: str) -> Need:
        name = name if "." in name else f"{name}.dll"
        return self._choose(importer, how, name, self._inventory.named(name))

    def _choose(self, importer: File, how: How, name: str, copies: list[File]) -> Need:
        home = names.folder_of(importer.path).lower()
        reachable = [
            copy
            for folder in (home, *self._search)
            for copy in copies
            if names.folder_of(copy.path).lower() == folder
        ]
        machine = importer.module.machine if importer.module else None
        fitting = [c for c in reachable if not c.module or c.module.machine == machine]
        outside = self._outside(name, importer)
        # The loader passes over a DLL of another machine, but one beside its importer is a fault.
        beside = [copy for copy in reachable if names.folder_of(copy.path).lower() == home]
        if chosen := fitting or (beside if outside else reachable):
            return Need(importer.path, how, name, "shipped", (chosen[0].path,))
        elsewhere = () if outside else tuple(copy.path for copy in copies)
        return Need(importer.path, how, name, outside or "missing", elsewhere=elsewhere)

    def comgr(self, runtime: File, module: Module) -> Iterator[Need]:
        """The comgr that amdhip64 or hiprtc loads by name."""
        if "ccob" in module.clues or any(is_comgr(dll.name) for dll in module.imports):
            return  # comgr is linked in, or is an ordinary import
        literals = [n for n in module.comgr_names if module.machine == "x86" or n[9:12] != "32."]
        needs = [self.resolve(runtime, "loaded", name) for name in literals]
        met = [need for need in needs if need.kind != "missing"]
        # Up to HIP 6.1 the literal amd_comgr.dll is there although a suffixed name is loaded.
        suffix = split_suffix(runtime.path)[1]
        misleading = suffix.startswith(("05", "06", "_6")) and literals == ["amd_comgr.dll"]
        if met or (needs and not misleading):
            yield (met or needs)[0]
            return
        comgrs = [file for file in self._inventory.files if is_comgr(file.path)]
        comgrs.sort(key=lambda file: split_suffix(file.path)[1] != suffix)
        need = self._choose(runtime, "loaded", ANY_COMGR, comgrs)
        if need.kind == "shipped":
            near = names.folder_of(need.targets[0])
            could_be = tuple(file.path for file in comgrs if names.folder_of(file.path) == near)
            need = need._replace(kind="unknown", targets=could_be)
        elif need.kind == "external" or any("amd_comgr" in g.lower() for g in self._rules.external):
            need = need._replace(kind="unknown", elsewhere=())
        yield need

    def for_library(self, library: File, wanted: Import) -> Need:
        """Programs that link a library bring their own search path, so any folder will do."""

        def misfit(copy: File) -> tuple[bool, bool]:
            other_machine = copy.module is not None and copy.module.machine != wanted.machine
            return other_machine, names.folder_of(copy.path).lower() not in self._search

        best = tuple(
            copy.path for copy in sorted(self._inventory.named(wanted.name), key=misfit)[:1]
        )
        kind = "shipped" if best else self._outside(wanted.name, library) or "missing"
        return Need(library.path, "import-library", wanted.name, kind, best, (), wanted.symbols)
