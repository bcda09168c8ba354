"""Finds the symbols with no version that a Linux module needs and cannot get.

Such a symbol names no library: any module of the process may define it, and so may the host of a
plugin. So it is a fault only if no file of the tree defines it, and nothing outside can.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from sdkverify.analysis.graph import Graph
from sdkverify.analysis.loaders import Process
from sdkverify.model import File, Inventory, Module
from sdkverify.rocm import linux
from sdkverify.rocm.libraries import is_rocm_library, is_torch_library, library_of

_NAMESPACE = re.compile(r"_Z(?:T[VIS])?N[KRO]*(\d{1,3})(?![_\d])")
# Other names with a leading underscore are the toolchain's, whichever library exports some.
_PREFIX = re.compile(r"(?:__(?=hip[A-Z]))?([a-z][a-z\d]*)[A-Z_]")
# These give each of their symbols a version, so they cannot be what a program wanted.
_ALL_VERSIONED = ("libstdc++.so.6", "libgcc_s.so.1")


class Undefined(NamedTuple):
    """A symbol that `source` needs in vain. `owner` is the shipped library that should have it."""

    source: str
    symbol: str
    owner: str | None


def unexported(modules: Sequence[Module]) -> set[str]:
    """Return the symbols with no version that some of these modules need, and none exports."""
    symbols = {symbol for module in modules for symbol in module.unversioned}
    for module in modules if symbols else ():
        symbols.difference_update(module.exports)
    return symbols


def undefined_symbols(tree: Inventory, graph: Graph) -> Iterator[Undefined]:
    """Yield each symbol with no version that is certain to be undefined."""
    undefined = unexported([module for _, module in tree.modules])
    users = {f.path: m for f, m in tree.modules if not undefined.isdisjoint(m.unversioned)}
    roots = {process.root.path: process for process in graph.processes}
    around = defaultdict[str, dict[str, Process]](dict)
    for process in graph.processes:
        for path in users.keys() & process.modules.keys():
            for root in (process.root, *process.hosts):
                around[path][root.path] = roots[root.path]
    for path, processes in around.items():
        company = _Company(tree, list(processes.values()))
        for symbol in sorted(undefined.intersection(users[path].unversioned)):
            if company.lacks(symbol, users[path]):
                yield Undefined(path, symbol, company.owner_of(_family_of(symbol)))


class _Company:
    """Holds all that may be loaded together with one module."""

    def __init__(self, tree: Inventory, processes: list[Process]) -> None:
        self._tree = tree
        self._files = {path for process in processes for path in process.modules}
        needs = (need for process in processes for need in process.needs)
        self._unseen = {n.name for n in needs if not (n.targets and tree.module(n.targets[0]))}

    def lacks(self, symbol: str, user: Module) -> bool:
        """Say whether nothing outside the tree can define a symbol."""
        if "__device_stub__" in symbol:  # the host side of a kernel that was never compiled
            return True
        if user.is_program and _is_linked_to_glibc(user) and self._sees_all_without_versions:
            return True
        family = _family_of(symbol)
        if not family or any(_may_define(name, family) for name in self._unseen):
            return False
        unknown = [n for n in self._unseen if not (linux.is_system(n) or linux.is_packaged(n))]
        if self.owner_of(family):
            return all(map(is_rocm_library, unknown))
        return not unknown and (family == "hip" or is_rocm_library(f"lib{family}.so"))

    @cached_property
    def _sees_all_without_versions(self) -> bool:
        return all(linux.is_glibc(name) or name in _ALL_VERSIONED for name in self._unseen)

    def owner_of(self, family: str) -> str | None:
        """Return the library of ROCm or torch that exports the most symbols of a family, if any."""
        counts = {path: exported[family] for path, exported in self._families.items()}
        return max(sorted(filter(counts.get, counts)), key=counts.__getitem__, default=None)

    @cached_property
    def _families(self) -> dict[str, Counter[str]]:
        files = map(self._tree.at, self._files)
        return {
            file.path: Counter(filter(None, map(_family_of, file.module.exports)))
            for file in files
            if file.module and _has_known_interface(file)
        }


def _may_define(name: str, family: str) -> bool:
    """Say whether a library is named for a family. libatomic is not named for torch's `at`."""
    library = library_of(name)
    return family == library if linux.is_system(name) else family in library


def _has_known_interface(file: File) -> bool:
    """Say whether this is a library whose functions no host program defines in its place."""
    return is_rocm_library(file.path) or is_torch_library(file.path)


def _is_linked_to_glibc(module: Module) -> bool:
    return any(linux.is_glibc(each.name) and each.versions for each in module.imports)


def _family_of(symbol: str) -> str:
    """Return a symbol's C++ namespace or its C prefix, such as `c10` or `rocblas`, or else ""."""
    if found := _NAMESPACE.match(symbol):
        return symbol[found.end() :][: int(found[1])]
    found = _PREFIX.match(symbol)
    return found[1] if found else ""
