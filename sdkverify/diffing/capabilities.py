"""What one side of a diff can do that the other cannot."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base import names
from sdkverify.base.text import count, short_list
from sdkverify.checks import Problem
from sdkverify.checks.registry import ARCHS
from sdkverify.checks.sets import OF_BREAKAGE
from sdkverify.diffing.abilities import gemm_sizes
from sdkverify.diffing.breakage import new_errors
from sdkverify.diffing.pairing import Pair
from sdkverify.results import Finding
from sdkverify.rocm.archs import runs_on
from sdkverify.rocm.gpus import folded
from sdkverify.rocm.libraries import library_of, major_minor


class Loss(NamedTuple):
    """`brief` is the same in a few words, if something is gone that the old side had."""

    problem: Problem
    brief: str = ""


class _Coverage(NamedTuple):
    """What a library has for some archs."""

    library: str
    what: str
    archs: list[str]


_CODE = "device code"


def losses(
    old: Analysis, new: Analysis, pairs: list[Pair], reported: list[Finding]
) -> Iterator[Loss]:
    """What matters most to users comes first. The errors in `reported` are not repeated."""
    for lost in _coverage_only_in(old, new):
        message = f"no longer has {lost.what} for {ARCHS}"
        if lost.what == _CODE and lost.library in map(library_of, new.compilers):
            message += "; it can still compile kernels with hiprtc"
        problem = _lost(lost.library, message)._replace(archs=lost.archs)
        yield Loss(problem, f"{lost.library}'s {lost.what} for {folded(lost.archs)}")
    if gone := _dlls_only_in_first(pairs):
        listing = short_list([names.name_of(path) for path in gone])
        problem = _lost(names.common_path(gone), f"no longer ships {listing}")
        yield Loss(problem._replace(paths=gone), listing)
    imported, unimported = _lost_exports(new, pairs)
    yield from imported
    told = {(loss.problem.path, tuple(loss.problem.needed_by)) for loss in imported}
    for error in new_errors(old, new, pairs, OF_BREAKAGE):
        if error not in reported and (error.path, error.needed_by) not in told:
            problem = _lost(error.path, f"now fails {error.check}: {error.message}", error.fix)
            yield Loss(
                problem._replace(paths=error.paths, needed_by=error.needed_by),
                f"{names.name_of(error.path)} (now fails {error.check})",
            )
    yield from (Loss(_now_needed(new, name)) for name in newly_needed(old, new))
    if old.versions.hip and major_minor(old.versions.hip) != major_minor(new.versions.hip):
        change = f"{old.versions.hip} to {new.versions.hip or 'none stated'}"
        problem = _lost(
            ".", f"the HIP version changed from {change}", "say so in the release notes"
        )
        yield Loss(problem._replace(symptom="what they built with the old one may need a rebuild"))
    if unimported:
        yield _folded_exports(unimported)


def gains(old: Analysis, new: Analysis, pairs: list[Pair]) -> Iterator[str]:
    for library, what, archs in _coverage_only_in(new, old):
        yield f"{library}: {what} for {folded(archs)}"
    yield from _dlls_only_in_first([(after, before) for before, after in pairs])


def newly_needed(old: Analysis, new: Analysis) -> list[str]:
    return sorted(set(new.graph.from_machine()) - set(old.graph.from_machine()))


def _lost(path: str, message: str, fix: str = "") -> Problem:
    return Problem(path, message, fix, "warning")


def _now_needed(analysis: Analysis, name: str) -> Problem:
    needs = [need for need in analysis.graph.needs if need.name.lower() == name]
    fix = "ship it, or tell users where to get it"
    if any(need.kind == "machine" for need in needs):
        fix = "name the VC++ redistributable or the driver that has it among the requirements"
    return _lost(name, "is now needed from the user's machine", fix)._replace(
        needed_by=[need.source for need in needs], symptom="a failure to load, where it is absent"
    )


def _coverage_only_in(first: Analysis, second: Analysis) -> Iterator[_Coverage]:
    """Whole archs, and then GEMM types of archs that both sides have data for."""
    tensile = {entry.library for entry in first.graph.tensile.files}
    with_data = {}
    for library, row in first.coverage.matrix.items():
        other = second.coverage.matrix.get(library, {})
        code = [arch for arch, cell in other.items() if cell.code]
        data = with_data[library] = [arch for arch, cell in other.items() if cell.data]
        if archs := [a for a, cell in row.items() if cell.code and not runs_on(code, a)]:
            yield _Coverage(library, _CODE, archs)
        if archs := [a for a, cell in row.items() if cell.data and not runs_on(data, a)]:
            yield _Coverage(library, "Tensile data" if library in tensile else "data", archs)
    others = gemm_sizes(second)
    for library, types in gemm_sizes(first).items():
        by_archs = defaultdict(list)
        for kind, sizes in types.items():
            held = others.get(library, {}).get(kind, {})
            shared = (arch for arch in sizes if runs_on(with_data.get(library, ()), arch))
            if archs := [arch for arch in shared if not runs_on(held, arch)]:
                by_archs[tuple(archs)].append(kind)
        for same, kinds in by_archs.items():
            yield _Coverage(library, f"{', '.join(kinds)} GEMM kernels", list(same))


def _dlls_only_in_first(pairs: list[Pair]) -> list[str]:
    """DLLs with no readable counterpart. One that only changed folder has one."""
    arrived = {other.name.lower() for one, other in pairs if other and other.module and not one}
    return sorted(
        one.path
        for one, other in pairs
        if one and one.module and one.path.lower().endswith((".dll", ".pyd"))
        if not (other.module if other else one.name.lower() in arrived)
    )


def _lost_exports(new: Analysis, pairs: list[Pair]) -> tuple[list[Loss], dict[str, list[str]]]:
    """A loss for each module whose lost exports a shipped one imports; and the others by module."""
    imported, unimported = [], {}
    for before, after in pairs:
        if not (before and after and before.module and after.module):
            continue
        gone = set(before.module.exports).difference(after.module.exports)
        if not gone or not after.module.exports_complete:
            continue
        needs = [need for need in new.graph.by(*DLL_HOWS) if after.path in need.targets]
        if used := sorted(gone.intersection(name for need in needs for name in need.symbols)):
            users = sorted({need.source for need in needs if gone.intersection(need.symbols)})
            problem = _lost(after.path, f"no longer exports {short_list(used)}")._replace(
                needed_by=users
            )
            imported.append(Loss(problem, f"{after.name}'s {short_list(used, 2)}"))
        if unused := sorted(gone.difference(used)):
            unimported[after.path] = unused
    return imported, unimported


def _folded_exports(by_module: dict[str, list[str]]) -> Loss:
    """The modules that lost the fewest come first, so that a run of debug flags hides no API."""
    ranked = sorted(by_module.values(), key=len)
    exports = list(dict.fromkeys(name for gone in ranked for name in gone))
    problem = _lost(
        names.common_path(by_module), f"no longer exports {short_list(exports, 3)}"
    )._replace(
        paths=list(by_module),
        symptom="a failure only in other programs that use these; none here imports them",
    )
    return Loss(problem, count(len(exports), "export"))
