"""Tells the problems that a trim or a new release brought from those that were there before."""

import itertools
from collections.abc import Collection, Iterator, Mapping

from sdkverify.analysis import Analysis
from sdkverify.base.names import name_of
from sdkverify.checks.registry import Command, Problem, Subject, find_problems
from sdkverify.checks.waivers import Waivers
from sdkverify.diffing import Comparison


class KnownProblems:
    """The problems of an earlier tree.

    Between releases folders move and suffixes change. For those, `renamed` gives each file's path
    in the later tree, and a file is known by its name alone.
    """

    def __init__(
        self,
        before: Analysis,
        subjects: Collection[Subject],
        command: Command = "verify",
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self._renamed = renamed
        self._files = {self._then(file.path) for file in before.files}
        self._known: set[tuple[str, ...]] = set()
        for problem in find_problems(subjects, before, command):
            paths = [self._then(path) for path in problem.paths or [problem.path]]
            self._known.update(_parts(problem, paths, ["", *map(self._then, problem.needed_by)]))

    def _then(self, path: str) -> str:
        return self._now((self._renamed or {}).get(path, path))

    def _now(self, path: str) -> str:
        return path if self._renamed is None else name_of(path)

    def is_new(self, problem: Problem) -> bool:
        """Say whether a problem touches a file or an arch that it did not.

        That a file which is new suffers from an old fault does not make the fault new.
        """
        paths = [self._now(path) for path in problem.paths or [problem.path]]
        users = self._files.intersection(map(self._now, problem.needed_by))
        return not self._known.issuperset(_parts(problem, paths, ["", *users]))


def new_errors(
    sides: Comparison, subjects: Collection[Subject], command: Command = "verify"
) -> list[Problem]:
    """Return the errors that the new side of a diff has, and that are neither old nor waived."""
    problems, _ = Waivers(sides.new.rules.waive).apply(find_problems(subjects, sides.new, command))
    if errors := [problem for problem in problems if problem.severity == "error"]:
        return list(
            filter(KnownProblems(sides.old, subjects, command, sides.renamed).is_new, errors)
        )
    return []


def _parts(problem: Problem, paths: list[str], users: list[str]) -> Iterator[tuple[str, ...]]:
    """Take a problem apart, so that a group which only shrank is not taken for a new one."""
    kind = f"{problem.check} {problem.severity}"
    return itertools.product([kind], paths, users, problem.archs or [""], problem.causes or [""])
