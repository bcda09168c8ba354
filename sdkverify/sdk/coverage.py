"""The one matrix of which library has device code and Tensile data for which arch."""

from collections import Counter, defaultdict
from typing import NamedTuple

from sdkverify.base import names
from sdkverify.model import Bundle, File, Inventory
from sdkverify.results import Cell
from sdkverify.rocm.archs import arch_in, is_concrete
from sdkverify.rocm.dlls import library_of
from sdkverify.rocm.tensile import root_of
from sdkverify.sdk.families.kpack import packed_code
from sdkverify.sdk.graph import Graph


class Carrier(NamedTuple):
    """A file that must serve every arch by itself, since it is named for none. `units` has, for
    each of its bundles, the bytes of code by arch."""

    file: File
    units: list[dict[str, int]]

    @property
    def archs(self) -> set[str]:
        return {arch for unit in self.units for arch in unit}


def code_by_arch(*bundles: Bundle) -> dict[str, int]:
    sizes = Counter[str]()
    for bundle in bundles:
        for entry in bundle.entries:
            sizes[entry.arch] += entry.size
    return sizes


def shares(file: File, total: int) -> dict[str, int]:
    """`total` split between a file's archs in proportion to their code, adding up exactly."""
    code = code_by_arch(*file.bundles)
    whole = sum(code.values()) or 1
    split = {arch: total * size // whole for arch, size in code.items()}
    if split:
        split[min(split)] += total - sum(split.values())
    return split


class Coverage:
    def __init__(self, inventory: Inventory, graph: Graph) -> None:
        self._tensile = {entry.file.path: entry for entry in graph.tensile_files}
        self.carriers: list[Carrier] = []
        code: dict[str, Counter[str]] = defaultdict(Counter)
        data: dict[str, Counter[str]] = defaultdict(Counter)

        packs = {need.source: need.targets for need in graph.by("kpack")}
        for file in inventory.files:
            units = list(filter(None, map(code_by_arch, file.bundles)))
            if file.marker:
                found = list(filter(None, map(inventory.find, packs[file.path])))
                units = list(packed_code(file.marker, found).values())
            if not units:
                continue
            tensile = self._tensile.get(file.path)
            exempt = tensile.arch if tensile else file.is_code_object or arch_in(file.name)
            if not exempt:
                self.carriers.append(Carrier(file, units))
            if not tensile:
                for unit in units:
                    code[self.library_of(file)].update(unit)
        for found_set in graph.tensile_sets:
            size = sum(entry.file.size for entry in found_set.files)
            data[found_set.library][found_set.arch] += size

        self.matrix = {
            library: {
                arch: Cell(code[library][arch], data[library][arch])
                for arch in sorted(code[library].keys() | data[library].keys())
            }
            for library in sorted(code.keys() | data.keys())
        }

    def library_of(self, file: File) -> str:
        """A binary counts under its own name, and a loose code object under its folder's."""
        if tensile := self._tensile.get(file.path):
            return tensile.library
        if not file.is_code_object:
            return library_of(file.path)
        folder = names.name_of(root_of(names.folder_of(file.path))).lower()
        return "kernels" if not folder or arch_in(folder) else folder

    @property
    def archs(self) -> list[str]:
        """Every arch and generic target that anything is built for."""
        return sorted({arch for row in self.matrix.values() for arch in row})

    @property
    def concrete_archs(self) -> list[str]:
        return list(filter(is_concrete, self.archs))
