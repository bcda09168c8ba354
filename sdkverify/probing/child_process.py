"""Starts one child process, asks it questions with a time limit, and ends it."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources

import msgspec

from sdkverify.base import disk
from sdkverify.errors import SdkVerifyError, cause_of
from sdkverify.rocm.platforms import PlatformName

_MARK = b"@sdkverify "
_START_SECONDS = 120  # Wine's first start makes its prefix
_POLL_SECONDS = 0.05


class Answer(msgspec.Struct, frozen=True):
    """What a child said. After a `fatal` answer it is of no more use. `modules` has the paths of
    those in its process that are not the tree's. The rest depends on the question."""

    failed: str = ""
    skipped: str = ""
    fatal: bool = False
    modules: tuple[str, ...] = ()
    platform: PlatformName = "windows"
    machine: str = ""
    python: str = ""
    size: int = 0
    digests: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Give a temporary folder that holds the child's program, and whatever the libraries write."""
    with disk.temporary_folder() as folder:
        for script in (resources.files("sdkverify.probing") / "child").iterdir():
            if script.name.endswith(".pyw"):
                name = script.name.removesuffix("w")
                disk.write_new(os.path.join(folder, name), [script.read_bytes()])
        yield folder


def _environment(library_path: Sequence[str] | None, own: Sequence[str]) -> dict[str, str]:
    """Return the variables that count as a process starts. The child itself clears the rest.

    They are ld.so's, or those that keep Wine quiet and its debugger from waiting on a crash.
    The host's LD_PRELOAD never counts, or what it names would pass for one of Python's `own`.
    """
    if library_path is not None:
        kept = {name: text for name, text in os.environ.items() if not name.startswith("LD_")}
        folders = [*library_path, *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))]
        hidden = [
            path
            for path in own
            if any(os.path.exists(os.path.join(f, os.path.basename(path))) for f in folders)
        ]
        return {**kept, "LD_LIBRARY_PATH": ":".join(library_path), "LD_PRELOAD": ":".join(hidden)}
    overrides = filter(None, [os.environ.get("WINEDLLOVERRIDES"), "winedbg.exe=d"])
    kept = {name: text for name, text in os.environ.items() if name != "LD_PRELOAD"}
    return {"WINEDEBUG": "-all", **kept, "WINEDLLOVERRIDES": ";".join(overrides)}


def _death(code: int) -> str:
    """Return how a process ended, given its exit code or the negative number of its signal."""
    if code < 0:
        return f"it crashed ({signal.strsignal(-code)})"
    return f"the process died with exit code {f'0x{code:X}' if code > 255 else code}"


class Child:
    """A running child process.

    Whoever makes one must `close` it. Setting `stop` ends any wait for an answer.
    `library_path` is for a Linux Python, and replaces all that the host has set for ld.so. That
    Python still gets its `own` libraries, even where the path has others of the same names, or
    where only the host's path led to them.
    """

    def __init__(
        self,
        command: Sequence[str],
        scratch: str,
        stop: threading.Event,
        library_path: Sequence[str] | None = None,
        own: Sequence[str] = (),
    ) -> None:
        self._name, self._stop = " ".join(command), stop
        self._answers = queue.SimpleQueue[bytes]()
        self._printed = deque[bytes](maxlen=3)
        try:
            self._process = subprocess.Popen(
                [*command, "-I", "-S", "-B", scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=_environment(library_path, own),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise self._unusable(cause_of(error)) from None
        threading.Thread(target=self._read, daemon=True).start()

    def _unusable(self, cause: str) -> SdkVerifyError:
        return SdkVerifyError(f"cannot use the runner '{self._name}': {cause}")

    def _read(self) -> None:
        """Sort the child's output into answers and other lines, on a thread of its own.

        Wine's server inherits the pipe, so its end says nothing about the child's.
        """
        assert self._process.stdout
        with self._process.stdout as stream:
            while line := stream.readline(16 << 20):
                if line.startswith(_MARK):
                    self._answers.put(line.removeprefix(_MARK))
                elif line.strip():
                    self._printed.append(line.strip()[:200])

    def start(self, setup: Mapping[str, object] | None = None) -> Answer:
        """Wait for the greeting, and tell the child its tree. A failure here is the runner's."""
        greeting = answer = self._wait(_START_SECONDS)
        if setup and not greeting.failed:
            answer = self.ask(setup, _START_SECONDS)
        if answer.failed:
            raise self._unusable(answer.failed)
        return greeting

    def ask(self, request: Mapping[str, object], seconds: float) -> Answer:
        """Send a request, and return the answer. No answer within `seconds` is a fatal failure."""
        assert self._process.stdin
        self._printed.clear()
        with contextlib.suppress(OSError):  # if it has died, the wait says how
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        return self._wait(seconds)

    def _wait(self, seconds: float) -> Answer:
        """Return the next answer, or a fatal failure if the child dies or takes too long."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._stop.is_set():
            code = self._process.poll()
            try:  # its last words may still be in the pipe
                line = self._answers.get(timeout=_POLL_SECONDS if code is None else 0.25)
                return msgspec.json.decode(line, type=Answer)
            except msgspec.DecodeError:
                return self._lost("its answer was garbled")
            except queue.Empty:
                if code is not None:
                    return self._lost(_death(code))
        return self._lost(f"it gave no answer in {seconds:g} s, and was stopped")

    def _lost(self, how: str) -> Answer:
        """Return the fatal answer for a child that is lost, with the last lines that it printed."""
        printed = b" ".join(self._printed.copy()).decode(errors="replace")
        return Answer(failed=f"{how}; it printed: {printed}" if printed else how, fatal=True)

    def close(self) -> None:
        """End the child and all that it started.

        The child ends itself and its descendants when its input ends, however many
        launchers stand in between. Whatever is left after that is killed.
        """
        assert self._process.stdin
        try:
            with contextlib.suppress(OSError):
                self._process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
        finally:
            if hasattr(os, "killpg"):
                with contextlib.suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()
