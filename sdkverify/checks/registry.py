"""How a function becomes a check."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from sdkverify.analysis import Analysis
from sdkverify.base.names import common_path
from sdkverify.results import CheckInfo, Severity

# Waivers can take entries off a problem's lists, so a message names them only through these.
CHAIN = "\0chain"  # the files that load each other, down to one of `needed_by`
ARCHS = "\0archs"


class Problem(NamedTuple):
    """What a check yields: the fields of a Finding. `fix` and `symptom` default to the check's.

    `cause` tells it from another problem of the same check and files, where the words of the
    message would also change with the rest of the tree.
    """

    path: str
    message: str
    fix: str = ""
    severity: Severity = "error"
    paths: Iterable[str] = ()
    needed_by: Iterable[str] = ()
    archs: Iterable[str] = ()
    symptom: str = ""
    cause: str = ""


def grouped(
    faults: Mapping[str, list[str]], fix: str = "", severity: Severity = "error"
) -> Iterator[Problem]:
    """One problem for each message, about all the paths that it is true of."""
    for message, paths in faults.items():
        if paths:
            yield Problem(common_path(paths), message, fix, severity, paths)


CheckFunction = Callable[[Analysis], Iterable[Problem]]


class Check(NamedTuple):
    run: CheckFunction
    info: CheckInfo


CHECKS: dict[str, Check] = {}


def check(name: str, text: str = "") -> Callable[[CheckFunction], Check]:
    """Register a check. `text` is its documentation: a summary, any further paragraphs, one that
    starts with "Users see:" and one that starts with "Fix:". The function's docstring stands in
    for it, but is gone under `python -OO`."""

    def register(function: CheckFunction) -> Check:
        rest, _, fix = inspect.cleandoc(text or function.__doc__ or "").partition("Fix:")
        rest, _, symptom = rest.partition("Users see:")
        summary, _, details = rest.partition("\n\n")
        parts = (" ".join(part.split()) for part in (summary, details, symptom, fix))
        CHECKS[name] = Check(function, CheckInfo(name, *parts))
        return CHECKS[name]

    return register
