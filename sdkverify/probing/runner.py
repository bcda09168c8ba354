"""Finds the Windows Python in which the probes run."""

import contextlib
import math
import os
import shlex
import sys
import threading
from typing import NamedTuple

from sdkverify.errors import SdkVerifyError
from sdkverify.probing.child_process import Child, scratch_folder

_DEFAULT_SECONDS = 120


class Runner(NamedTuple):
    """A command that is known to work. `python` is the name of its DLL, such as python311.dll,
    and `seconds` the time limit of one probe."""

    command: tuple[str, ...]
    machine: str
    python: str
    seconds: float


def find_runner(runner: str | None) -> Runner:
    """Return the given command, else SDKVERIFY_RUNNER's, else this Python if it is for Windows.

    It is started once, so that a wrong one is refused before any work is done.
    """
    text = runner
    if text is None:
        text = os.environ.get("SDKVERIFY_RUNNER") or None
    if text is None and os.name != "nt":
        raise SdkVerifyError(
            "--run needs a Windows Python: name one with --runner or SDKVERIFY_RUNNER, "
            "such as 'wine python.exe'"
        )
    command = (sys.executable,) if text is None else split_command(text)
    seconds = _time_limit()
    with (
        scratch_folder() as scratch,
        contextlib.closing(Child(command, scratch, threading.Event())) as child,
    ):
        greeting = child.start()
    return Runner(command, greeting.machine, greeting.python, seconds)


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
