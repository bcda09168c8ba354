"""Holds the graph of "file A needs file B", which every check, trim and deploy reads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from sdkverify.analysis.families.cmake import CMakePackages
from sdkverify.analysis.families.family import ArchFile
from sdkverify.analysis.families.kernels import OwnKernels
from sdkverify.analysis.families.kpack import Kpacks
from sdkverify.analysis.families.modules import Modules
from sdkverify.analysis.families.named import Named
from sdkverify.analysis.families.taught import Taught
from sdkverify.analysis.families.tensile import Tensile
from sdkverify.analysis.families.toolchain import Toolchain
from sdkverify.analysis.need import DLL_HOWS, NAMED_HOWS, How, Need
from sdkverify.base.names import name_of
from sdkverify.base.walk import reachable
from sdkverify.model import Inventory
from sdkverify.policy.rules import Rules
from sdkverify.rocm.archs import serves_any

_NOT_IN_CHAINS = ("import-library", "cmake", "toolchain", "tensile-data", *NAMED_HOWS)


class Graph:
    """All needs of a tree, from every family, and the processes that its modules make."""

    def __init__(self, tree: Inventory, rules: Rules, importers: Inventory | None = None) -> None:
        """`importers` is the application, if the tree is an SDK that it is deployed from."""
        self.tree, self.rules = tree, rules
        self.tensile, self.cmake = Tensile(tree, rules), CMakePackages(tree, rules)
        self.taught = Taught(tree, rules, importers or tree)
        named = Named(tree, rules, self.taught, {each.file.path for each in self.tensile.files})
        # Where two families know a file's archs, the earlier one counts.
        self._families = [self.tensile, Kpacks(tree, rules), self.taught, named]
        self._families += (self.cmake, Toolchain(tree, rules))
        others = [need for family in self._families for need in family.needs()]
        dlls = Modules(tree, rules, (need for need in others if need.how == "data"), named)
        self.processes, self.if_missing = dlls.processes, dlls.if_missing
        self.linux_loader = dlls.linux
        self._fold = tree.platform.fold
        self.needs = [*dlls.needs(), *others]

    @cached_property
    def arch_files(self) -> list[ArchFile]:
        """The files that are of use only on some archs."""
        return [*self._libraries_arch_files.values(), *self.own_kernels.arch_files()]

    @cached_property
    def _libraries_arch_files(self) -> dict[str, ArchFile]:
        by_path: dict[str, ArchFile] = {}
        for family in self._families:
            for arch_file in family.arch_files():
                by_path.setdefault(arch_file.file.path, arch_file)
        return by_path

    @cached_property
    def own_kernels(self) -> OwnKernels:
        """The device code that belongs to the application, and not to a ROCm library."""
        return OwnKernels(self.tree, self.rules, self._libraries_arch_files)

    def surplus(self, archs: Collection[str]) -> list[ArchFile]:
        """Return the files that serve none of these archs."""
        return [
            arch_file for arch_file in self.arch_files if not serves_any(arch_file.archs, archs)
        ]

    @cached_property
    def _by_source(self) -> dict[str, list[Need]]:
        needs = defaultdict(list)
        for need in self.needs:
            needs[need.source].append(need)
        return needs

    def of(self, source: str) -> list[Need]:
        """Return the needs of one file."""
        return self._by_source.get(source, [])

    def reach(self, start: str, follow: Callable[[Need], bool] = lambda need: True) -> list[str]:
        """Return the libraries that a module loads, directly or not, by the needs to `follow`."""

        def loaded_by(path: str) -> Iterator[str]:
            needs = (need for need in self.of(path) if need.how in DLL_HOWS and follow(need))
            return (target for need in needs for target in need.targets)

        return reachable([start], loaded_by)[1:]

    def by(self, *hows: How) -> list[Need]:
        """Return the needs of these kinds."""
        return [need for need in self.needs if need.how in hows]

    def missing(self, *hows: How) -> list[Need]:
        """Return the needs of these kinds that nothing meets."""
        return [need for need in self.by(*hows) if need.kind == "missing"]

    @cached_property
    def binding(self) -> list[Need]:
        """The needs that a trim must keep met: all but those of unlisted CMake packages."""
        return [n for n in self.needs if n.how != "cmake" or self.cmake.is_listed(n.source)]

    @cached_property
    def _loaders(self) -> dict[str, list[str]]:
        loaders = defaultdict(list)
        for need in self.needs:
            if need.how not in _NOT_IN_CHAINS:
                for target in need.targets:
                    loaders[target].append(need.source)
        return loaders

    def chain(self, path: str) -> list[str]:
        """Return a chain of files that load each other at run time, down to `path`."""
        chain = [path]
        while above := [file for file in self._loaders.get(chain[0], ()) if file not in chain]:
            chain.insert(0, min(above, key=lambda file: (file not in self._loaders, file)))
            if len(chain) > 8:
                break
        return chain

    def second_names(self) -> dict[Need, str]:
        """Return the needs by which a Linux module names a library that its process has loaded
        under another name, each with the loaded file. ld.so would load a copy a second time."""
        found = {}
        for process in (each for each in self.processes if each.named):
            modules = process.modules.values()
            loaded = {file.module.soname: file.path for file in modules if file.module}
            imported = {need.name for need in process.needs}
            for need in (need for need in process.named if need.targets):
                library = self.tree.module(need.targets[0])
                soname = library.soname if library else None
                if soname and soname in loaded and need.name not in {soname, *imported}:
                    found[need] = loaded[soname]
        return found

    def from_machine(self) -> list[str]:
        """Return the libraries beyond the system's own that users must have."""
        outside = (n for n in self.by(*DLL_HOWS) if n.kind != "system" and not n.targets)
        return sorted({self._fold(name_of(need.name)) for need in outside if not need.elsewhere})

    def from_torch(self) -> list[str]:
        """Return those of `from_machine` that only torch extensions need, and torch supplies."""
        others = {self._fold(need.name) for need in self.by(*DLL_HOWS) if need.kind != "torch"}
        return [name for name in self.from_machine() if name not in others]
