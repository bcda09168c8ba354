"""Checks of the needs that say for themselves what their absence means."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import How
from sdkverify.base.text import short_list
from sdkverify.checks.registry import ARCHS, CHAIN, Problem, check

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan


def _unmet(analysis: Analysis, how: How) -> Iterator[Problem]:
    """Yield a problem for each absent file or folder. An error for one hides a warning for it."""
    unmet = [(need, need.if_missing) for need in analysis.graph.missing(how) if need.if_missing]
    errors = {need.name for need, if_missing in unmet if if_missing.severity == "error"}
    for need, if_missing in unmet:
        if if_missing.severity != "error" and need.name in errors:
            continue
        absent = f"there is none for {ARCHS}" if if_missing.archs else "it does not ship"
        if need.elsewhere:
            absent = f"they are in {short_list(need.elsewhere)} instead"
        yield Problem(
            need.name or ".",
            f"{CHAIN} {if_missing.message}, and {absent}",
            fix=if_missing.fix,
            severity=if_missing.severity,
            needed_by=[need.source] if analysis.inventory.find(need.source) else [],
            archs=if_missing.archs,
            symptom=if_missing.symptom,
        )


@check(
    "library-data",
    """A library ships without files that it reads at run time.

    A `[[needs]]` rule says which files those are, and how grave it is to lack them. `explain rocm`
    prints the rules for ROCm's own libraries. The transform and extop files that hipBLASLt names
    are warnings, and so are files that `deploy` cannot put where their library looks.

    Users see: the library loads, and fails when that part of it is first used

    Fix: ship the files from the same build, as sdkverify deploy does
    """,
    of="gpu data",
    also_in=["diff"],
)
def library_data(analysis: Analysis) -> Iterator[Problem]:
    return _unmet(analysis, "data")


@library_data.also_of("plan")
def _outside_the_tree(plan: "Plan") -> Iterator[Problem]:
    for library, folder in plan.deployment.unplaced if plan.deployment else ():
        message = f"{CHAIN} reads it from there, which is outside the tree, so it is left out"
        fix = "put the application's libraries in a folder such as lib/"
        yield Problem(folder, message, fix, "warning", needed_by=[library])


@check(
    "toolchain-incomplete",
    """A device library, clang's own headers, or a header that HIP's headers include is gone.

    Only a tree with some `oclc_*.bc` is judged. Each promised arch needs its ISA file. A header
    that `hip_runtime.h` does not lead to is a warning, if another in `include/hip/` leads to it.

    Users see: their HIP code does not compile

    Fix: ship the whole folder from the same build
    """,
    also_in=["diff"],
)
def toolchain_incomplete(analysis: Analysis) -> Iterator[Problem]:
    return _unmet(analysis, "toolchain")
