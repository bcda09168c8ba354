"""Finds the Python in which the probes run."""

import contextlib
import math
import os
import shlex
import sys
import threading
from typing import NamedTuple

from sdkverify.errors import SdkVerifyError
from sdkverify.probing.child_process import Child, scratch_folder
from sdkverify.rocm.platforms import LINUX, WINDOWS, Platform, PlatformName

_DEFAULT_SECONDS = 120


class Runner(NamedTuple):
    """A command that is known to work.

    python: the name of a Windows Python's DLL, such as python311.dll.
    seconds: the time limit of one probe.
    modules: the paths of the libraries that a Linux Python loads for itself.
    """

    command: tuple[str, ...]
    platform: PlatformName
    machine: str
    python: str
    seconds: float
    modules: tuple[str, ...] = ()


class Runners:
    """Chooses the runner for a tree, whose platform is known only after the scan.

    What is wrong for any tree, such as a `named` command that does not start, is refused at once.
    """

    def __init__(self, named: str | None) -> None:
        self._seconds = _time_limit()
        self._started: dict[tuple[str, ...], Runner] = {}
        self._named = None if named is None else self._start(split_command(named))
        if os.name == "nt" and named is None:  # no other tree can be run here
            self.of(WINDOWS)

    def of(self, platform: Platform) -> Runner:
        """Return the named runner if it suits a platform, else SDKVERIFY_RUNNER or this Python.

        That variable is only for Windows trees.
        """
        if self._named and self._named.platform == platform.name:
            return self._named
        if platform is LINUX:
            if sys.platform != "linux":
                raise SdkVerifyError("--run needs a Linux host for a Linux tree")
            return self._start((sys.executable,))
        runner = self._named or self._start(_windows_command())
        if runner.platform != platform.name:
            raise SdkVerifyError(
                f"cannot use the runner '{' '.join(runner.command)}': "
                f"it is Python for {runner.platform}, not for Windows"
            )
        return runner

    def _start(self, command: tuple[str, ...]) -> Runner:
        """Return the runner that a command is. It is started once, to ask."""
        if command not in self._started:
            with (
                scratch_folder() as scratch,
                contextlib.closing(Child(command, scratch, threading.Event())) as child,
            ):
                said = child.start()
            self._started[command] = Runner(
                command, said.platform, said.machine, said.python, self._seconds, said.modules
            )
        return self._started[command]


def _windows_command() -> tuple[str, ...]:
    """Return the command in SDKVERIFY_RUNNER, or else this Python if it is for Windows."""
    if text := os.environ.get("SDKVERIFY_RUNNER"):
        return split_command(text)
    if os.name != "nt":
        raise SdkVerifyError(
            "--run needs a Windows Python for a Windows tree: name one with --runner or "
            "SDKVERIFY_RUNNER, such as 'wine python.exe'"
        )
    return (sys.executable,)


def split_command(text: str) -> tuple[str, ...]:
    """Split a command into words, which either kind of quote can group.

    A backslash is part of a path, not an escape.
    """
    if os.path.isfile(text):
        return (os.path.abspath(text),)
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        words = tuple(map(os.path.expanduser, lexer))
    except ValueError:
        raise SdkVerifyError(f"the runner has a quote that is not closed: {text}") from None
    if not words:
        raise SdkVerifyError("the runner is empty; is a variable unset?")
    return words


def _time_limit() -> float:
    """Return the seconds that one probe may take."""
    text = os.environ.get("SDKVERIFY_RUN_TIMEOUT") or str(_DEFAULT_SECONDS)
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise SdkVerifyError(f"SDKVERIFY_RUN_TIMEOUT must be a number of seconds, not '{text}'")
