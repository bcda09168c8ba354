"""Tells the problems that a trim or a new release brought from those that were there before."""

import itertools
from collections.abc import Collection, Iterator, Mapping

from sdkverify.analysis import Analysis
from sdkverify.base.names import name_of
from sdkverify.checks.registry import Command, Problem, Subject, find_problems
from sdkverify.checks.waivers import Waivers
from sdkverify.diffing import Comparison


class KnownProblems:
    """The problems of an earlier tree, which tell whether a problem of a later tree is new.

    With `renamed`, which maps earlier paths to later ones, files are matched by name alone, since
    folders move between releases. Without it, as in a trim, they are matched by path.
    """

    def __init__(
        self,
        before: Analysis,
        subjects: Collection[Subject],
        command: Command = "verify",
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self._renamed = renamed
        self._files = {self._old_key(file.path) for file in before.files}
        self._known: set[tuple[str, ...]] = set()
        for problem in find_problems(subjects, before, command):
            paths = [self._old_key(path) for path in problem.paths or [problem.path]]
            self._known.update(_parts(problem, paths, ["", *map(self._old_key, problem.needed_by)]))

    def _old_key(self, path: str) -> str:
        """Return the key of a file of the earlier tree, as it is called in the later one."""
        return self._key((self._renamed or {}).get(path, path))

    def _key(self, path: str) -> str:
        return path if self._renamed is None else name_of(path)

    def is_new(self, problem: Problem) -> bool:
        """Say whether a problem has a file, an arch or a cause that it did not have before.

        An old fault does not become new because a newly added file also suffers from it.
        """
        paths = [self._key(path) for path in problem.paths or [problem.path]]
        users = self._files.intersection(map(self._key, problem.needed_by))
        return not self._known.issuperset(_parts(problem, paths, ["", *users]))


def new_errors(
    sides: Comparison, subjects: Collection[Subject], command: Command = "verify"
) -> list[Problem]:
    """Return the errors that the new side of a diff has, and that are neither old nor waived."""
    problems, _ = Waivers(sides.new.rules.waive).apply(find_problems(subjects, sides.new, command))
    errors = [problem for problem in problems if problem.severity == "error"]
    if not errors:  # then the old side need not be checked
        return []
    return list(filter(KnownProblems(sides.old, subjects, command, sides.renamed).is_new, errors))


def _parts(problem: Problem, paths: list[str], users: list[str]) -> Iterator[tuple[str, ...]]:
    """Yield each combination of a problem's file, user, arch and cause.

    Problems are compared by these, so that one which only lost some files is not taken for new.
    """
    kind = f"{problem.check} {problem.severity}"
    return itertools.product([kind], paths, users, problem.archs or [""], problem.causes or [""])
