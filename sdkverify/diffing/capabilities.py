"""Finds what one side of a diff has and the other lacks."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sdkverify.analysis import Analysis
from sdkverify.diffing import Comparison
from sdkverify.diffing.pairing import Pair
from sdkverify.model import File
from sdkverify.rocm.archs import runs_on
from sdkverify.rocm.gemm import input_type
from sdkverify.rocm.gpus import folded
from sdkverify.rocm.platforms import LINUX
from sdkverify.rocm.tensile import stem_of

DEVICE_CODE = "device code"


class Capability(NamedTuple):
    """What a library has for some archs."""

    library: str
    what: str
    archs: list[str]


def gains(sides: Comparison) -> Iterator[str]:
    """Yield what only the new side has, in a few words each."""
    for library, what, archs in capabilities_only_in(sides.new, sides.old):
        yield f"{library}: {what} for {folded(archs)}"
    yield from libraries_only_in_first([(after, before) for before, after in sides.pairs])


def newly_needed(sides: Comparison) -> list[str]:
    """Return the libraries that only the new side needs from the user's machine."""
    return sorted(set(sides.new.graph.from_machine()) - set(sides.old.graph.from_machine()))


def capabilities_only_in(first: Analysis, second: Analysis) -> Iterator[Capability]:
    """Yield the archs that only `first` serves, and then the GEMM types that only it has.

    Types are compared only for the archs that both sides have data for.
    """
    tensile = {entry.library for entry in first.graph.tensile.files}
    with_data = {}
    for library, row in first.coverage.matrix.items():
        other = second.coverage.matrix.get(library, {})
        code = [arch for arch, cell in other.items() if cell.code]
        data = with_data[library] = [arch for arch, cell in other.items() if cell.data]
        if archs := [a for a, cell in row.items() if cell.code and not runs_on(code, a)]:
            yield Capability(library, DEVICE_CODE, archs)
        if archs := [a for a, cell in row.items() if cell.data and not runs_on(data, a)]:
            yield Capability(library, "Tensile data" if library in tensile else "data", archs)
    for library, types in first.coverage.gemm.items():
        by_archs = defaultdict(list)
        for kind, sizes in types.items():
            held = second.coverage.gemm.get(library, {}).get(kind, {})
            shared = (arch for arch in sizes if runs_on(with_data.get(library, ()), arch))
            if archs := [arch for arch in shared if not runs_on(held, arch)]:
                by_archs[tuple(archs)].append(kind)
        for same, kinds in by_archs.items():
            yield Capability(library, f"{', '.join(kinds)} GEMM kernels", list(same))


def thinned_archs(sides: Comparison) -> dict[str, list[str]]:
    """Return, by library, the archs that still have Tensile shards, but under half as many.

    The shards of a GEMM type that an arch lost altogether are not counted: that is its own loss.
    """
    old_shards, new_shards = _shards(sides.old), _shards(sides.new)
    thinned = defaultdict(list)
    for (library, arch), shards in sorted(new_shards.items()):
        kept_types = {None, *map(input_type, shards)}
        before = [s for s in old_shards.get((library, arch), ()) if input_type(s) in kept_types]
        if len(shards) < len(before) / 2:
            thinned[library].append(arch)
    return thinned


def _shards(analysis: Analysis) -> dict[tuple[str, str], set[str]]:
    """Return the names of the Tensile shards by library and arch.

    A master that holds the solutions itself has no shards to count, and is left out.
    """
    shards = defaultdict[tuple[str, str], set[str]](set)
    for found in analysis.graph.tensile.sets:
        if not (found.index and found.index.has_solutions):
            stems = (stem_of(entry.shard) for entry in found.files if entry.shard)
            shards[found.library, found.arch].update(stems)
    return shards


def libraries_only_in_first(pairs: list[Pair]) -> list[str]:
    """Return the libraries that are first in a pair, and whose second is absent or unreadable.

    A library that only moved to another folder is left out.
    """
    arrived = {_known_as(other) for one, other in pairs if other and other.module and not one}
    paths = []
    for one, other in pairs:
        if not one or not is_library(one):
            continue
        is_readable = other is not None and other.module is not None
        has_moved = other is None and _known_as(one) in arrived
        if not is_readable and not has_moved:
            paths.append(one.path)
    return sorted(paths)


def _known_as(library: File) -> str:
    return (library.module and library.module.soname) or library.name.lower()


def is_library(file: File) -> bool:
    """Say whether a file is a module that others load, as opposed to a program."""
    if not file.module or file.is_exe:
        return False
    return file.platform is LINUX or file.path.lower().endswith((".dll", ".pyd"))
