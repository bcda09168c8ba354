"""How a function becomes a check."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from sdkverify.base.names import common_path
from sdkverify.model import Standing
from sdkverify.results import CheckInfo, Severity

# Placeholders for a message. They are filled in after waivers have taken entries off its lists.
CHAIN = "\0chain"  # the files that load each other, down to one of `needed_by`
ARCHS = "\0archs"
# A placeholder for a path: the one file in `paths`, or the folder that holds them all.
COMMON = "\0common"

# What a check's function is given. The first four are all the Analysis of an install. They differ
# in how much of the install must be there for the check to run; see SUBJECTS_OF.
Subject = Literal[
    "files",  # runs even if parts are absent
    "tree",  # also runs on a host or base part by itself
    "gpu data",  # does not run on a host part without a device part
    "install",  # runs only on all that a user needs
    "archive",  # the Analysis of one archive without its other parts
    "release",  # a Release
    "module list",  # a Release, only in `dlls`
    "bundle list",  # a Release, only in `bundles`
    "plan",  # a Plan, once it is staged
    "written",  # the WrittenArchives of a `pack`
    "runs",  # the answers to --run
    "comparison",  # the Comparison of two installs
    "base comparison",  # that of two base parts, which are also compared with their other parts
    "archive comparison",  # that of two archives without their other parts
]
SUBJECTS_OF: dict[Standing, tuple[Subject, ...]] = {
    "incomplete": ("files",),
    "python": ("files", "tree"),
    "host": ("files", "tree"),
    "base": ("files", "tree", "gpu data"),
    "whole": ("files", "tree", "gpu data", "install"),
}

# `verify`, `pack` and `deploy` run every check. What it means to name another in `also_in`:
Command = Literal[
    "verify",
    "bundles",  # these three run only the checks that name them
    "dlls",
    "inspect",
    "diff",  # reports a new error of the check as a loss
    "trim",  # fails on the check even if the source did too
    "no-verify",  # so do `pack --no-verify`, and a `trim` that copies the files
]


class Problem(NamedTuple):
    """What a check yields: the fields of a Finding. `fix` and `symptom` default to the check's.

    causes: the symbols, types or the like that tell it from another problem of the same check,
        files and archs. Problems are compared by these parts, and never by their words.
    brief: for a loss, what is gone in a few words.
    archive: the archive that it is about, if its files do not tell.
    check: its check's ID, which `find_problems` fills in.
    """

    path: str
    message: str
    fix: str = ""
    severity: Severity = "error"
    paths: Collection[str] = ()
    needed_by: Collection[str] = ()
    archs: Collection[str] = ()
    symptom: str = ""
    causes: Collection[str] = ()
    brief: str = ""
    archive: str = ""
    check: str = ""


CheckFunction = Callable[[Any], Iterable[Problem]]


class Check(Struct, eq=False):
    """A check's documentation, and its function for each subject that it looks at."""

    info: CheckInfo
    functions: dict[Subject, CheckFunction]
    commands: Collection[Command]

    @property
    def id(self) -> str:
        return self.info.check

    def is_run_by(self, command: Command) -> bool:
        return command == "verify" or command in self.commands

    def also_of(self, subject: Subject) -> Callable[[CheckFunction], CheckFunction]:
        """Return a decorator that makes a function this check's for a further subject."""
        return lambda function: self.functions.setdefault(subject, function)


CHECKS: dict[str, Check] = {}


def check(
    name: str, text: str, of: Subject = "tree", also_in: Collection[Command] = ()
) -> Callable[[CheckFunction], Check]:
    """Return a decorator that registers a function as the check of a subject.

    `also_in` names the commands that run it besides `verify`, `pack` and `deploy`.
    `text` is its documentation: a summary, any further paragraphs, one that starts with
    "Users see:" and one that starts with "Fix:". It is no docstring, which `python -OO` drops.
    """

    def register(function: CheckFunction) -> Check:
        rest, _, fix = text.strip().partition("Fix:")
        rest, _, symptom = rest.partition("Users see:")
        summary, _, details = rest.partition("\n\n")
        parts = (" ".join(part.split()) for part in (summary, details, symptom, fix))
        CHECKS[name] = Check(CheckInfo(name, *parts), {of: function}, also_in)
        return CHECKS[name]

    return register


def find_problems(
    subjects: Collection[Subject], value: object, command: Command = "verify"
) -> list[Problem]:
    """Run a command's checks of these subjects on one value, and return the problems.

    Only `diff` has comparisons, so a check of one runs without naming that command.
    """
    return [
        problem._replace(check=each.id)
        for each in CHECKS.values()
        for subject, function in each.functions.items()
        if subject in subjects and (each.is_run_by(command) or subject.endswith("comparison"))
        for problem in _joined(function(value))
    ]


def _joined(problems: Iterable[Problem]) -> Iterator[Problem]:
    """Make one problem of those that differ only in `paths` and `needed_by`.

    So a check may yield a fault once for each file that has it. A COMMON problem with no paths is
    left out, since no file has it.
    """
    paths, users = defaultdict[Problem, list[str]](list), defaultdict[Problem, list[str]](list)
    for problem in problems:
        archs, causes = frozenset(problem.archs), frozenset(problem.causes)
        fault = problem._replace(paths=(), needed_by=(), archs=archs, causes=causes)
        paths[fault] += problem.paths
        users[fault] += problem.needed_by
    for fault, its_paths in paths.items():
        if its_paths or fault.path != COMMON:
            path = common_path(its_paths) if fault.path == COMMON else fault.path
            yield fault._replace(path=path, paths=its_paths, needed_by=users[fault])
