"""Works out which library has device code and data for which arch."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from sdkverify.analysis.families.kpack import packed_code
from sdkverify.analysis.families.tensile import extra_symptom
from sdkverify.analysis.graph import Graph
from sdkverify.base import names
from sdkverify.model import Bundle, File, Inventory
from sdkverify.results import Cell
from sdkverify.rocm.archs import arch_in, is_concrete
from sdkverify.rocm.gemm import TYPES, input_type
from sdkverify.rocm.libraries import library_of, registers_only_variables
from sdkverify.rocm.tensile import WITHOUT_HIPBLASLT, root_of


class Carrier(NamedTuple):
    """Holds a file that must have code for every arch, since it is not picked by the GPU's name.

    `units` has, for each of its bundles, the bytes of code by arch.
    """

    file: File
    units: list[dict[str, int]]

    @property
    def archs(self) -> set[str]:
        return {arch for unit in self.units for arch in unit}


def has_kernels(file: File) -> bool:
    """Say whether a file's device code may hold kernels, and not only variables."""
    imports = file.module.imports if file.module else ()
    return not registers_only_variables(symbol for dll in imports for symbol in dll.symbols)


def code_by_arch(*bundles: Bundle) -> dict[str, int]:
    """Return the bytes of code in these bundles, by arch."""
    sizes: dict[str, int] = {}
    for bundle in bundles:
        for entry in bundle.entries:
            sizes[entry.arch] = sizes.get(entry.arch, 0) + entry.size
    return sizes


def shares(file: File, total: int) -> dict[str, int]:
    """Split `total` between a file's archs in proportion to their code, adding up exactly."""
    code = code_by_arch(*file.bundles)
    whole = sum(code.values()) or 1
    split = {arch: total * size // whole for arch, size in code.items()}
    if split:
        split[min(split)] += total - sum(split.values())
    return split


class Coverage:
    """Counts the device code and data of each library for each arch.

    `archs` has every arch and generic target that the tree has code or Tensile data for, and
    `kernels` those that each module registers.
    """

    def __init__(self, inventory: Inventory, graph: Graph) -> None:
        self._tensile = {entry.file.path: entry for entry in graph.tensile.files}
        self.carriers: list[Carrier] = []
        self.kernels: dict[str, set[str]] = {}
        code: dict[str, Counter[str]] = defaultdict(Counter)
        data: dict[str, Counter[str]] = defaultdict(Counter)

        per_arch = {arch_file.file.path for arch_file in graph.arch_files}
        packs = {need.source: need.targets for need in graph.by("kpack")}
        for file in (file for file in inventory.files if file.bundles or file.marker):
            units = list(filter(None, map(code_by_arch, file.bundles)))
            if file.marker:
                found = list(filter(None, map(inventory.find, packs[file.path])))
                units = list(packed_code(file.marker, found).values())
            if not units:
                continue
            if file.module and has_kernels(file):
                self.kernels[file.path] = {arch for unit in units for arch in unit}
            tensile = self._tensile.get(file.path)
            is_picked_by_name = not tensile and (file.is_code_object or arch_in(file.name))
            if file.path not in per_arch and not is_picked_by_name:
                self.carriers.append(Carrier(file, units))
            if not tensile:
                for unit in units:
                    code[self.library_of(file)].update(unit)
        for file in (file for file in inventory.files if file.code_in_data):
            code[self.library_of(file)].update(code_by_arch(*file.code_in_data))
        for arch_file in graph.arch_files:
            if arch_file.library:
                data[arch_file.library].update(dict.fromkeys(arch_file.archs, arch_file.file.size))

        # Optional data, such as a tuning database, does not make a tree serve an arch.
        served = {arch for row in code.values() for arch in row}
        self.archs = sorted(served.union(found.arch for found in graph.tensile.sets))

        self.matrix = {
            library: {
                arch: Cell(code[library][arch], data[library][arch])
                for arch in sorted(code[library].keys() | data[library].keys())
            }
            for library in sorted(code.keys() | data.keys())
        }

    def library_of(self, file: File) -> str:
        """Return the matrix row of a file: its library, or a loose code object's folder."""
        if extra_symptom(file):
            return "hipblaslt"
        if tensile := self._tensile.get(file.path):
            return tensile.library
        if not file.is_code_object:
            return library_of(file.path)
        folder = names.name_of(root_of(file.folder)).lower()
        return "kernels" if not folder or arch_in(folder) else folder

    def does_without(self, library: str, arch: str) -> bool:
        """Say whether a library may lack an arch: rocBLAS serves those that hipBLASLt skips."""
        cell = self.matrix.get("rocblas", {}).get(arch)
        return library == "hipblaslt" and arch in WITHOUT_HIPBLASLT and bool(cell and cell.data)

    def is_placeholder(self, library: str, wanted: Collection[str]) -> bool:
        """Say whether a library may lack all archs, and ships only so that rocBLAS loads."""
        archs = wanted or [a for a, cell in self.matrix.get("rocblas", {}).items() if cell.data]
        return bool(archs) and all(self.does_without(library, arch) for arch in archs)

    @property
    def concrete_archs(self) -> list[str]:
        return list(filter(is_concrete, self.archs))

    @cached_property
    def gemm(self) -> dict[str, dict[str, dict[str, int]]]:
        """The bytes of Tensile shards by library, input type and arch, as their names state."""
        sizes: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for entry in self._tensile.values():
            kind = input_type(entry.shard)
            if kind and entry.arch:
                sizes[entry.library][kind][entry.arch] += entry.file.size
        return {
            library: {kind: dict(sorted(types[kind].items())) for kind in TYPES if kind in types}
            for library, types in sorted(sizes.items())
        }
