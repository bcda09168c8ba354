"""How a function becomes a check."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from sdkverify.base.names import common_path
from sdkverify.results import CheckInfo, Severity

# Waivers can take entries off a problem's lists, so a message names them only through these.
CHAIN = "\0chain"  # the files that load each other, down to one of `needed_by`
ARCHS = "\0archs"

# What a check's function is given:
Subject = Literal[
    "tree",  # an Analysis
    "module list",  # the same, by the command that lists modules
    "bundle list",  # the same, by the command that lists bundles
    "plan",  # a Plan, once it is staged
    "archive",  # a WrittenArchive
    "release",  # a Release, as a set
    "runs",  # the answers to --run
    "comparison",  # the Comparison of a diff
]


class Problem(NamedTuple):
    """What a check yields: the fields of a Finding. `fix` and `symptom` default to the check's.

    causes: the symbols, types or the like that tell it from another problem of the same check,
        files and archs. Problems are compared by these parts, and never by their words.
    brief: for a loss, what is gone in a few words.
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
    check: str = ""


def grouped(
    faults: Mapping[str, list[str]], fix: str = "", severity: Severity = "error"
) -> Iterator[Problem]:
    """Yield one problem for each message, about all the paths that it is true of."""
    for message, paths in faults.items():
        if paths:
            yield Problem(common_path(paths), message, fix, severity, paths)


CheckFunction = Callable[[Any], Iterable[Problem]]


class Check(Struct, eq=False):
    """A check's documentation, and its function for each subject that it looks at."""

    info: CheckInfo
    functions: dict[Subject, CheckFunction] = {}

    @property
    def id(self) -> str:
        return self.info.check

    def also_of(self, subject: Subject) -> Callable[[CheckFunction], CheckFunction]:
        """Return a decorator that makes a function this check's for a further subject."""
        return lambda function: self.functions.setdefault(subject, function)


CHECKS: dict[str, Check] = {}


def check(name: str, text: str, of: Subject = "tree") -> Callable[[CheckFunction], Check]:
    """Return a decorator that registers a function as the check of a subject.

    `text` is its documentation: a summary, any further paragraphs, one that starts with
    "Users see:" and one that starts with "Fix:". It is no docstring, which `python -OO` drops.
    """

    def register(function: CheckFunction) -> Check:
        rest, _, fix = text.strip().partition("Fix:")
        rest, _, symptom = rest.partition("Users see:")
        summary, _, details = rest.partition("\n\n")
        parts = (" ".join(part.split()) for part in (summary, details, symptom, fix))
        CHECKS[name] = Check(CheckInfo(name, *parts), {of: function})
        return CHECKS[name]

    return register


def find_problems(
    subject: Subject, value: object, only: Iterable[Check] | None = None
) -> list[Problem]:
    """Run every check of a subject, or `only` some."""
    return [
        problem._replace(check=each.id)
        for each in (CHECKS.values() if only is None else only)
        if subject in each.functions
        for problem in each.functions[subject](value)
    ]
