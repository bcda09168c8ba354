"""A probe that is still to be run."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sdkverify.probing.child_process import Answer
from sdkverify.probing.libraries import Library
from sdkverify.results import Probe, Run

# How a detail begins when the file is at fault, whatever comgr knows.
DAMAGED = "the bundle is damaged"


class Wrong(Exception):
    """A DLL answered, and the answer is not the right one."""


class Job(NamedTuple):
    """A `request` about the file at `path`, for the child that has loaded `library`.

    judge: the detail of a pass; it raises Wrong otherwise.
    after: the DLLs whose own `load` probe must not have failed.
    comgr: the one whose list of archs may explain a failure.
    """

    probe: Probe
    path: str
    arch: str | None
    library: Library
    request: Mapping[str, object]
    judge: Callable[[Answer], str]
    after: frozenset[str]
    comgr: str | None = None


def skipped(probe: Probe, path: str, arch: str | None, reason: str) -> Run:
    return Run(probe, path, arch, "skipped", reason)
