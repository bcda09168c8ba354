"""The check of device code that kpack moved out of its binary."""

from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.coverage import has_kernels
from sdkverify.analysis.families.kpack import packed_code
from sdkverify.analysis.need import Need
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks.registry import CHAIN, Problem, check
from sdkverify.model import File, KpackMarker
from sdkverify.rocm.platforms import LINUX

_LOADS = "loads its device code from there, and"


@check(
    "kpack-missing",
    """A binary's device code was moved to kpacks that do not ship, or that do not hold it.

    The runtime puts the GPU's name or its generic target for `@GFXARCH@`, never a family's. It is a
    warning for a library that registers no kernel, such as rocFFT, whose packs hold only variables.

    Users see: hipErrorInvalidImage at the first kernel launch

    Fix: ship the .kpack folder of the same build (globs often skip it), or pass it with --with
    """,
    of="gpu data",
    also_in=["bundles", "diff"],
)
def kpack_missing(analysis: Analysis) -> Iterator[Problem]:
    for need in analysis.graph.by("kpack"):
        file = analysis.inventory.at(need.source)
        if file.marker and (problem := _fault(analysis, need, file, file.marker)):
            problem = problem._replace(needed_by=[file.path])
            yield problem if has_kernels(file) else _softened(problem)


def _fault(analysis: Analysis, need: Need, file: File, marker: KpackMarker) -> Problem | None:
    """Return why a split binary will not find its device code, if it will not."""
    if need.kind == "missing" and names.is_outside(need.name):
        return Problem(need.name, f"{CHAIN} {_LOADS} that is outside the tree", _outside_fix(file))
    if need.kind == "missing" and need.elsewhere:
        message = f"{CHAIN} {_LOADS} the runtime never spells it {short_list(need.elsewhere, 3)}"
        return Problem(need.name, message, "name each pack for one arch or generic target")
    if need.kind == "missing":
        return Problem(need.name, f"{CHAIN} {_LOADS} no such pack ships")
    packs = list(filter(None, map(analysis.inventory.find, need.targets)))
    code = packed_code(marker, packs)
    lacking = [index for index in marker.indexes if index not in code]
    if all(pack.kpack for pack in packs) and (lacking or not code):
        keys = short_list([f"{marker.kernel_name}#{index}" for index in lacking or [0]], 3)
        message = f"{CHAIN} looks for {keys}, which no pack holds"
        return Problem(names.common_path(need.targets), message, paths=need.targets)
    return None


def _outside_fix(file: File) -> str:
    """Return the advice for a library whose packs would lie outside the tree."""
    if file.module and file.module.signed:
        return "a signed DLL is never edited to look elsewhere; an app in bin/ avoids this"
    if file.platform is LINUX:
        return "put the library in lib/ and .kpack/ beside that"
    return "put the DLL in bin/ and .kpack/ beside that, or let deploy --out repoint it"


def _softened(problem: Problem) -> Problem:
    """Return the problem as a warning, for a binary whose packs hold no kernel."""
    return problem._replace(
        message=f"{problem.message}; it has no kernel there, only variables",
        severity="warning",
        symptom="features that need those variables fail, such as rocFFT's callbacks",
    )
