"""The one graph of "file A needs file B". Nothing else resolves a name."""

from collections import defaultdict
from functools import cached_property

from sdkverify.base.names import folder_of, name_of
from sdkverify.model import Inventory
from sdkverify.policy.rules import Rules
from sdkverify.sdk.families.cmake import cmake_needs, cmake_packages, listed_folders
from sdkverify.sdk.families.dlls import dll_needs
from sdkverify.sdk.families.kpack import kpack_needs
from sdkverify.sdk.families.tensile import tensile_needs, tensile_owners
from sdkverify.sdk.need import DLL_HOWS, How, Need
from sdkverify.sdk.tensile_sets import tensile_files, tensile_sets

__all__ = ["DLL_HOWS", "Graph", "How", "Need"]


class Graph:
    def __init__(self, inventory: Inventory, rules: Rules) -> None:
        self.tensile_files = tensile_files(inventory)
        self.tensile_sets = tensile_sets(self.tensile_files)
        self.tensile_owners = tensile_owners(inventory, self.tensile_sets)
        self.packages = cmake_packages(inventory)
        self._listed = listed_folders(self.packages, rules.cmake.packages)
        self.needs = [
            *dll_needs(inventory, rules.dlls),
            *tensile_needs(inventory, self.tensile_files, self.tensile_sets, self.tensile_owners),
            *kpack_needs(inventory),
            *cmake_needs(inventory, self.packages),
        ]

    def by(self, *hows: How) -> list[Need]:
        return [need for need in self.needs if need.how in hows]

    def missing(self, *hows: How) -> list[Need]:
        return [need for need in self.by(*hows) if need.kind == "missing"]

    def is_listed(self, cmake_file: str) -> bool:
        """Whether this file belongs to one of `cmake.packages`, or to a package that one needs."""
        return folder_of(cmake_file) in self._listed

    @cached_property
    def binding(self) -> list[Need]:
        """The needs that a trim must respect: all but those of unlisted CMake packages."""
        return [n for n in self.needs if n.how != "cmake" or self.is_listed(n.source)]

    @cached_property
    def _loaders(self) -> dict[str, list[str]]:
        loaders = defaultdict(list)
        for need in self.needs:
            if need.how not in ("import-library", "cmake", "tensile-data"):
                for target in need.targets:
                    loaders[target].append(need.source)
        return loaders

    def chain(self, path: str) -> list[str]:
        """A chain of files that load each other at run time, from the outermost to `path`."""
        chain = [path]
        while above := [file for file in self._loaders.get(chain[0], ()) if file not in chain]:
            chain.insert(0, min(above, key=lambda file: (file not in self._loaders, file)))
            if len(chain) > 8:
                break
        return chain

    def from_machine(self) -> list[str]:
        """The DLLs beyond Windows' own that a user's machine must have, in lower case."""
        outside = (n for n in self.by(*DLL_HOWS) if n.kind != "system" and not n.targets)
        return sorted({name_of(need.name).lower() for need in outside if not need.elsewhere})
