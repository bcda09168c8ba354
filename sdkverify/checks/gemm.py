"""The part of `arch-missing` that holds Tensile's data to the GEMM types that are needed."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.tensile_sets import TensileSet
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks.registry import ARCHS, Problem
from sdkverify.rocm.archs import arch_in, serves_any
from sdkverify.rocm.gemm import input_type, is_rocblas_shard, type_of_function
from sdkverify.rocm.libraries import is_rocm_library

_FIX = "ship the shards of that type, or take it out of require.gemm"
_SYMPTOM = "no GEMM solution for that type on that GPU"


def missing_types(analysis: Analysis) -> Iterator[Problem]:
    """Yield a problem for each type in `require.gemm` that a library lacks for a promised arch.

    If no archs are promised, every arch that the library has data for counts.
    """
    required, wanted = analysis.rules.require.gemm, analysis.rules.package.archs
    if not required:
        return
    if not analysis.graph.tensile.sets:
        message = f"no Tensile data ships, and require.gemm asks for {', '.join(required)}"
        yield Problem(".", message, _FIX, archs=wanted, symptom=_SYMPTOM, causes=required)
    archs_lacking = defaultdict(list)
    for found in _in_use(analysis):
        held = _types_of(analysis, found)
        for kind in required:
            if kind not in held:
                archs_lacking[found.root, found.library, kind, None in held].append(found.arch)
    for (root, library, kind, is_unknown), archs in archs_lacking.items():
        if is_unknown:
            message = f"whether {library} has {kind} kernels for {ARCHS} is unknown: no name says"
            yield Problem(root or ".", message, _FIX, "note", archs=archs, causes=[kind])
        else:
            message = f"{library} has no {kind} kernels for {ARCHS}, which require.gemm asks for"
            yield Problem(root or ".", message, _FIX, archs=archs, symptom=_SYMPTOM, causes=[kind])


def missing_called_types(analysis: Analysis) -> Iterator[Problem]:
    """Yield a problem for each type that rocBLAS lacks, though a module imports a function of it.

    ROCm's own libraries do not count, since each wraps all functions of the next. Data that is not
    named as rocBLAS names its own is not judged, since what such a build needs is unknown.
    """
    held = defaultdict[str, set[str | None]](set)  # by arch, in any of the tree's rocBLASes
    for found in (found for found in _in_use(analysis) if found.library == "rocblas"):
        shards = found.index.shards if found.index else ()
        is_known = all(map(is_rocblas_shard, shards))
        held[found.arch] |= _types_of(analysis, found) if is_known else {None}
    for file, module in analysis.inventory.modules if held else ():
        called = defaultdict(list)
        for symbol in () if is_rocm_library(file.path) else module.imported_symbols:
            if kind := type_of_function(symbol):
                called[kind].append(symbol)
        for kind, symbols in called.items():
            if archs := [arch for arch, types in held.items() if types.isdisjoint([kind, None])]:
                lack = f"rocblas has no {kind} kernels for {ARCHS}"
                message = f"imports {short_list(sorted(symbols))}, but {lack}"
                fix = f"add {kind} to --gemm or the keep-set, or waive this if it is never called"
                yield Problem(file.path, message, fix, archs=archs, symptom=_SYMPTOM, causes=[kind])


def _in_use(analysis: Analysis) -> Iterator[TensileSet]:
    """Yield the sets that a library reads on a promised arch, or on any if none is promised."""
    tensile, wanted = analysis.graph.tensile, analysis.rules.package.archs
    unread = tensile.unread_roots()
    for found in tensile.sets:
        if found.root in unread or analysis.coverage.is_placeholder(found.library, wanted):
            continue
        if found.master and (not wanted or serves_any([found.arch], wanted)):
            yield found


def _types_of(analysis: Analysis, found: TensileSet) -> set[str | None]:
    """Return the input types of the shards that a master leads to and that have solutions.

    The set holds None if some kernels may be of any type, because their names state none.
    """
    if not found.index:
        return {None}
    code = (need for need in analysis.graph.of(found.master_path) if need.how == "tensile-code")
    shards = [names.name_of(need.name) for need in code]
    own = [shard for shard in shards if arch_in(shard) in (found.arch, None)]
    # A type that this release does not know is still not one of those that it knows.
    return {input_type(s) for s in own if input_type(s) or "_type_" not in s.lower()}
