"""Reviews the archives of a release, and joins the findings of several archives into one list."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.release import Release, Released, parts_with
from sdkverify.checks import CHECKS, Review, in_report_order, lies_in_companions
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.registry import Check, Problem
from sdkverify.checks.rules import rule_unused
from sdkverify.checks.served import arch_missing
from sdkverify.checks.sets import OF_DEVICE_DATA, OF_THE_ARCHIVE, OF_THE_WHOLE
from sdkverify.model import Inventory, Standing
from sdkverify.results import Finding

T = TypeVar("T", bound=Hashable)

_NOT_ASKED: dict[Standing, tuple[Check, ...]] = {
    "whole": (),
    "base": OF_THE_WHOLE,
    "host": (*OF_THE_WHOLE, *OF_DEVICE_DATA),
    "python": (*OF_THE_WHOLE, *OF_DEVICE_DATA),
}


def checks_for(standing: Standing) -> list[Check]:
    """Return the checks that apply to an archive of this standing among its parts."""
    return [check for check in CHECKS.values() if check not in _NOT_ASKED[standing]]


def is_left_to_parts(problem: Problem, served: Collection[str]) -> bool:
    """Say whether a base archive's problem is only that all code for these archs is in other
    parts. Those are judged over it, so they show whether the code is there."""
    is_of_no_file = problem.check == arch_missing.id and problem.path == "."
    return is_of_no_file and set(problem.archs) <= set(served)


def review_archive(archive: Released, release: Release) -> Review:
    """Check one archive of a release as `pack` did."""
    checks: Collection[Check] = checks_for(archive.standing)
    info = archive.analysis.tree.release
    if archive.lacks:  # most findings would only repeat that
        checks = OF_THE_ARCHIVE
    elif parts_with(archive.analysis.tree) and not release.is_folder:  # another part may use a rule
        checks = [check for check in checks if check is not rule_unused]
    review = Review(archive.analysis, checks)
    review.check("tree", archive.analysis)
    if archive.standing == "base" and info:
        review.problems = [p for p in review.problems if not is_left_to_parts(p, info.archs)]
    leave_to_wheels(review, archive.wheels)
    return review


def leave_to_wheels(
    review: Review, wheels: tuple[Inventory, ...], before: Analysis | None = None
) -> None:
    """Drop the problems of the release's other wheels, which are reviewed themselves.

    Those stay that a plan has caused since `before`, as by dropping what another wheel needs.
    """
    if not wheels:
        return
    with_wheels = Analysis(review.analysis.tree, review.analysis.rules, wheels)
    known = KnownProblems(before) if before else None
    review.problems = [
        problem
        for problem in review.problems
        if not lies_in_companions(problem, with_wheels) or (known and known.is_new(problem))
    ]


def merge_findings(
    reviews: Sequence[Review], archives: Sequence[str], of_the_set: Iterable[Finding] = ()
) -> tuple[Finding, ...]:
    """Return the findings of all archives, each once. One that concerns only some has their names,
    and a rule that any of them uses is not unused."""
    findings = [review.findings for review in reviews]
    of_wholes = [found for r, found in zip(reviews, findings, strict=True) if r.runs(rule_unused)]
    merged = list(of_the_set)
    for finding, holders in by_archive(findings, archives).items():
        if finding.check != rule_unused.id:
            merged.append(replace(finding, archives=holders))
        elif all(finding in found for found in of_wholes):
            merged.append(finding)
    with_fewest = min((review.analysis for review in reviews), key=lambda a: len(a.companions))
    return in_report_order(merged, with_fewest)


def by_archive(rows: Sequence[Iterable[T]], archives: Sequence[str]) -> dict[T, tuple[str, ...]]:
    """Return each row of several archives once, with those that have it, or () if all do."""
    holders = defaultdict[T, list[int]](list)
    for number, of_archive in enumerate(rows):
        for row in dict.fromkeys(of_archive):
            holders[row].append(number)
    return {
        row: () if len(numbers) == len(rows) else tuple(archives[number] for number in numbers)
        for row, numbers in holders.items()
    }
