"""Applies the waivers. A problem that one covers is still reported, as waived."""

from collections.abc import Iterable, Sequence
from typing import Any

from sdkverify.checks.registry import Problem
from sdkverify.policy.rules import Waive


def apply_waivers(
    problems: Iterable[Problem], waivers: Sequence[Waive]
) -> tuple[list[Problem], set[Waive]]:
    """Return the problems after waiving, and the waivers that covered something."""
    result, used = [], set()
    for problem in problems:
        rest: Problem | None = problem
        for waiver in waivers:
            if rest and waiver.check == rest.check:
                covered, rest = _split(rest, waiver)
                if covered:
                    used.add(waiver)
                    fix = f"Waived: {waiver.reason}"
                    result.append(covered._replace(severity="waived", fix=fix))
        if rest:
            result.append(rest)
    return result, used


def _split(problem: Problem, waiver: Waive) -> tuple[Problem | None, Problem | None]:
    """Return the part of a problem that a waiver covers, and the rest.

    A waiver with archs takes those off the problem's. One whose path is not the problem's own takes
    the files that it matches off the problem's lists. One with `needed_by` takes those files off
    a problem whose path and archs it has.
    """
    glob = waiver.path
    if glob and not glob.matches(problem.path):
        keys = () if waiver.archs or waiver.needed_by else ("paths", "needed_by")
        matched = {key: list(filter(glob.matches, getattr(problem, key))) for key in keys}
    elif waiver.needed_by:
        if waiver.archs and not (problem.archs and set(problem.archs) <= set(waiver.archs)):
            return None, problem
        matched = {"needed_by": list(filter(waiver.needed_by.matches, problem.needed_by))}
    elif waiver.archs:
        matched = {"archs": [arch for arch in problem.archs if arch in waiver.archs]}
    else:
        return problem, None
    taken: dict[str, Any] = {key: items for key, items in matched.items() if items}
    if not taken:
        return None, problem
    left: dict[str, Any] = {key: set(getattr(problem, key)) - {*taken[key]} for key in taken}
    if not all(left.values()):
        return problem, None
    return problem._replace(**taken), problem._replace(**left)
