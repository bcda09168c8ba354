"""Applies the waivers. A problem that one covers is still reported, as waived."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sdkverify.base.globs import Glob, Globs
from sdkverify.checks.registry import Problem
from sdkverify.policy.rules import Waive


class Waivers:
    """Waivers that are filed by their paths, so that a problem meets only those that concern it."""

    def __init__(self, waivers: Sequence[Waive]) -> None:
        self._by_path: dict[Glob | None, list[tuple[int, Waive]]] = defaultdict(list)
        for position, waiver in enumerate(waivers):
            self._by_path[waiver.path].append((position, waiver))
        self._globs = Globs(filter(None, self._by_path))

    def apply(self, problems: Iterable[Problem]) -> tuple[list[Problem], set[Waive]]:
        """Return the problems after waiving, and the waivers that covered something."""
        result, used = [], set()
        for problem in problems:
            matches = self._matches(problem)
            rest: Problem | None = problem
            for _, waiver in sorted(each for glob in matches for each in self._by_path[glob]):
                if rest and waiver.check == rest.check:
                    covered, rest = _split(rest, waiver, matches[waiver.path])
                    if covered:
                        used.add(waiver)
                        fix = f"Waived: {waiver.reason}"
                        result.append(covered._replace(severity="waived", fix=fix))
            if rest:
                result.append(rest)
        return result, used

    def _matches(self, problem: Problem) -> dict[Glob | None, set[str]]:
        """Return a problem's paths by the waivers' patterns that match them.

        The key None stands for the waivers that name no path, and has the problem's own path.
        """
        matches: dict[Glob | None, set[str]] = {None: {problem.path}}
        for path in (problem.path, *problem.paths, *problem.needed_by):
            for glob in self._globs.matching(path):
                matches.setdefault(glob, set()).add(path)
        return matches


def _split(
    problem: Problem, waiver: Waive, paths: set[str]
) -> tuple[Problem | None, Problem | None]:
    """Return the part of a problem that a waiver covers, and the rest.

    A waiver with archs takes those off the problem's. One whose path is not the problem's own takes
    the files that it matches off the problem's lists. One with `needed_by` takes those files off
    a problem whose path and archs it has. `paths` are those that the waiver's path matches.
    """
    if problem.path not in paths:
        keys = () if waiver.archs or waiver.needed_by else ("paths", "needed_by")
        matched = {key: sorted(paths.intersection(getattr(problem, key))) for key in keys}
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
