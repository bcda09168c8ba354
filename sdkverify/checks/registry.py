"""How a function becomes a check."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from sdkverify.base.names import common_path
from sdkverify.policy.rules import Rules
from sdkverify.results import CheckInfo, Severity
from sdkverify.sdk import Sdk

# Waivers can take entries off a problem's lists, so a message names them only through these.
CHAIN = "\0chain"  # the files that load each other, down to one of `needed_by`
ARCHS = "\0archs"


class Problem(NamedTuple):
    """What a check yields: the fields of a Finding. `fix` and `symptom` default to the check's."""

    path: str
    message: str
    fix: str = ""
    severity: Severity = "error"
    paths: Iterable[str] = ()
    needed_by: Iterable[str] = ()
    archs: Iterable[str] = ()
    symptom: str = ""


def grouped(faults: Mapping[str, list[str]], fix: str = "") -> Iterator[Problem]:
    """One problem for each message, about all the paths that it is true of."""
    for message, paths in faults.items():
        if paths:
            yield Problem(common_path(paths), message, fix, paths=paths)


CheckFunction = Callable[[Sdk, Rules], Iterable[Problem]]


class Check(NamedTuple):
    run: CheckFunction
    info: CheckInfo


CHECKS: dict[str, Check] = {}


def check(name: str) -> Callable[[CheckFunction], CheckFunction]:
    """Register a check. Its docstring is its documentation: a summary, any further paragraphs,
    one that starts with "Users see:" and one that starts with "Fix:"."""

    def register(function: CheckFunction) -> CheckFunction:
        text = inspect.cleandoc(function.__doc__ or "")
        text, _, fix = text.partition("Fix:")
        text, _, symptom = text.partition("Users see:")
        summary, _, details = text.partition("\n\n")
        parts = (" ".join(part.split()) for part in (summary, details, symptom, fix))
        CHECKS[name] = Check(function, CheckInfo(name, *parts))
        return function

    return register
