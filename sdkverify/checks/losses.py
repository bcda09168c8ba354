"""The check of what a new release has lost against an old one."""

from collections.abc import Collection, Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base import names
from sdkverify.base.text import count, short_list
from sdkverify.checks import (
    archs,
    bundles,
    data,
    examined,
    files,
    imports,
    kpack,
    processes,
    runtime,
    tensile,
)
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.registry import ARCHS, CHECKS, Check, Problem, check, find_problems
from sdkverify.checks.waivers import apply_waivers
from sdkverify.diffing import Comparison
from sdkverify.diffing.capabilities import (
    DEVICE_CODE,
    capabilities_only_in,
    libraries_only_in_first,
    newly_needed,
)
from sdkverify.rocm.gpus import folded
from sdkverify.rocm.libraries import library_of, major_minor

# The checks of what still ships, but would not work.
_BREAKAGE = (
    files.unreadable_file, imports.dll_unreachable, imports.dll_symbol, imports.dll_machine,
    processes.runtime_mixed, runtime.bundle_runtime, bundles.bundle_entry, archs.arch_mismatch,
    tensile.tensile_index, tensile.tensile_data, kpack.kpack_missing, data.library_data,
    data.toolchain_incomplete, examined.nothing_examined,
)  # fmt: skip


@check(
    "capability-lost",
    """`diff` found that the new side can do less, or asks for more, than the old (a warning).

    It compares archs, GEMM types, DLLs, exports, the DLLs needed from the user's machine, and HIP's
    major and minor version, and reports what still ships but newly fails to load. Only `diff`
    reports this, and takes waivers for it from `--rules`.

    Users see: what worked with the last release stops working

    Fix: restore it, or say so in the release notes
    """,
    of="comparison",
)
def capability_lost(sides: Comparison) -> Iterator[Problem]:
    """Yield the losses, those that matter most to users first."""
    imported, unimported = _lost_exports(sides)
    losses = [
        *_lost_gpus(sides),
        *_lost_libraries(sides),
        *imported,
        *_newly_broken(sides, imported),
        *(_now_needed(sides.new, name) for name in newly_needed(sides)),
        *_other_version(sides),
        *_unused_exports(unimported),
    ]
    return (loss._replace(severity="warning") for loss in losses)


def new_errors(sides: Comparison, only: Collection[Check] | None = None) -> list[Problem]:
    """Return the errors that the new side has and the old side lacked."""
    known = KnownProblems(sides.old, only, sides.renamed)
    problems, _ = apply_waivers(find_problems("tree", sides.new, only), sides.new.rules.waive)
    return [p for p in problems if p.severity == "error" and known.is_new(p)]


def _lost_gpus(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss for each library's archs and GEMM types that are gone."""
    for lost in capabilities_only_in(sides.old, sides.new):
        message = f"no longer has {lost.what} for {ARCHS}"
        if lost.what == DEVICE_CODE and lost.library in map(library_of, sides.new.compilers):
            message += "; it can still compile kernels with hiprtc"
        brief = f"{lost.library}'s {lost.what} for {folded(lost.archs)}"
        yield Problem(lost.library, message, archs=lost.archs, brief=brief)


def _lost_libraries(sides: Comparison) -> Iterator[Problem]:
    """Yield one loss for all the libraries that are gone."""
    if gone := libraries_only_in_first(sides.pairs):
        listing = short_list([names.name_of(path) for path in gone])
        yield Problem(
            names.common_path(gone), f"no longer ships {listing}", paths=gone, brief=listing
        )


def _newly_broken(sides: Comparison, told: list[Problem]) -> Iterator[Problem]:
    """Yield a loss for each new error, unless it is reported as an error or was `told` already."""
    if sides.fail_on_new:
        return
    subjects = [(loss.path, set(loss.needed_by)) for loss in told]
    for error in new_errors(sides, _BREAKAGE):
        if (error.path, set(error.needed_by)) not in subjects:
            yield error._replace(
                message=f"now fails {error.check}: {error.message}",
                fix=error.fix or CHECKS[error.check].info.fix,
                symptom="",
                brief=f"{names.name_of(error.path)} (now fails {error.check})",
            )


def _now_needed(analysis: Analysis, name: str) -> Problem:
    """Return the loss for a library that the user's machine must now supply."""
    needs = [need for need in analysis.graph.needs if need.name.lower() == name]
    fix = "ship it, or tell users where to get it"
    if any(need.kind == "machine" for need in needs):
        fix = "name the VC++ redistributable or the driver that has it among the requirements"
    return Problem(
        name,
        "is now needed from the user's machine",
        fix,
        needed_by=[need.source for need in needs],
        symptom="a failure to load, where it is absent",
    )


def _other_version(sides: Comparison) -> Iterator[Problem]:
    old, new = sides.old.versions.hip, sides.new.versions.hip
    if old and major_minor(old) != major_minor(new):
        yield Problem(
            ".",
            f"the HIP version changed from {old} to {new or 'none stated'}",
            "say so in the release notes",
            symptom="what they built with the old one may need a rebuild",
        )


def _lost_exports(sides: Comparison) -> tuple[list[Problem], dict[str, list[str]]]:
    """Return the lost exports: as losses where a shipped module imports them, else by module."""
    imported, unimported = [], {}
    for before, after in sides.pairs:
        if not (before and after and before.module and after.module):
            continue
        gone = set(before.module.exports).difference(after.module.exports)
        if not gone or not after.module.exports_complete:
            continue
        needs = [need for need in sides.new.graph.by(*DLL_HOWS) if after.path in need.targets]
        if used := sorted(gone.intersection(name for need in needs for name in need.symbols)):
            users = {need.source for need in needs if gone.intersection(need.symbols)}
            message = f"no longer exports {short_list(used)}"
            brief = f"{after.name}'s {short_list(used, 2)}"
            imported.append(Problem(after.path, message, needed_by=users, brief=brief))
        if unused := sorted(gone.difference(used)):
            unimported[after.path] = unused
    return imported, unimported


def _unused_exports(by_module: dict[str, list[str]]) -> Iterator[Problem]:
    """Yield one loss for all the exports that nothing here imports.

    The modules that lost the fewest come first, so that a run of debug flags hides no API.
    """
    ranked = sorted(by_module.values(), key=len)
    if exports := list(dict.fromkeys(name for gone in ranked for name in gone)):
        yield Problem(
            names.common_path(by_module),
            f"no longer exports {short_list(exports, 3)}",
            paths=list(by_module),
            symptom="a failure only in other programs that use these; none here imports them",
            brief=count(len(exports), "export"),
        )
