"""Where a result goes: stdout or a file, GitHub's files, and progress."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import click
from msgspec.structs import replace

from sdkverify.base import disk
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.report import github, render
from sdkverify.report.document import inert, visible
from sdkverify.results import ExplainResult, Finding, InitResult, PackResult, Result

PASSED, FAILED, CANNOT_RUN = 0, 1, 2
_QUIET_SECONDS = 30


def complain(message: str) -> int:
    """Print an error on stderr, and return the exit code for a command that could not run."""
    click.echo(inert(f"sdkverify: error: {visible(message)}"), err=True)
    return CANNOT_RUN


def emit(
    result: Result | Sequence[Result], format: str, output: str | None, list_all: bool
) -> None:
    """Print one result, or those of several sources."""
    several = [result] if isinstance(result, Result) else result
    if output is None:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        colour = colour and os.environ.get("TERM") != "dumb"
        text = render(result, format, list_all=list_all, encoding=_encoding(), colour=colour)
    else:
        text = ""
        _write(output, render(result, format, list_all=list_all).encode())
    if format == "text" and os.environ.get("GITHUB_ACTIONS") == "true":
        # Before the report, so that its last line stays the verdict.
        text = "".join(f"{line}\n" for line in github.annotations(_findings(several))) + text
    _append_github_files(several)
    _print(text)


def _findings(results: Sequence[Result]) -> list[Finding]:
    """Return all findings. With several results, each path is prefixed with its source."""
    if len(results) == 1:
        return list(results[0].findings)
    return [replace(f, path=f"{each.source}: {f.path}") for each in results for f in each.findings]


def _encoding() -> str:
    return sys.stdout.encoding or "utf-8"


def _print(text: str) -> None:
    """Write to stdout, escaping what its encoding lacks."""
    try:
        click.echo(text.encode(_encoding(), "backslashreplace").decode(_encoding()), nl=False)
    except OSError as error:
        # A reader that has seen enough, such as `head`, does not change the verdict.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise OSError(error.errno, error.strerror, "cannot write to stdout") from None


def _write(output: str, data: bytes) -> None:
    """Write a report to a stream as it comes, or to a file all at once."""
    with disk.failing_as(f"cannot write {output}"):
        if disk.is_stream(output):
            with open(output, "wb") as file:
                file.write(data)
        else:
            disk.write_atomically(disk.real_path(output), [data])


def _append_github_files(results: Sequence[Result]) -> None:
    """Add to the step's outputs and summary, where GitHub Actions asks for them."""
    first = results[0]
    if isinstance(first, PackResult) and first.archive:
        _append("GITHUB_OUTPUT", github.outputs(first.archives))
    if os.environ.get("GITHUB_STEP_SUMMARY") and not isinstance(first, InitResult | ExplainResult):
        _append("GITHUB_STEP_SUMMARY", render(results, "markdown") + "\n")


def _append(variable: str, text: str) -> None:
    """Append to the file that an environment variable names, unless a summary would overflow."""
    if path := os.environ.get(variable):
        with disk.failing_as(f"cannot write {path} ({variable})"), open(path, "ab") as file:
            if variable == "GITHUB_OUTPUT" or file.tell() + len(text) <= github.SUMMARY_LIMIT:
                file.write(text.encode())


def _stage_lines() -> Progress:
    """Return a callback that prints a line for each stage, once the run has lasted a while."""
    start, told = time.monotonic(), set()

    def tell(stage: str, done: int, total: int) -> None:
        seconds = time.monotonic() - start
        if seconds >= _QUIET_SECONDS and stage not in told:
            told.add(stage)
            _print(f"{stage}... ({seconds:.0f} s so far)\n")

    return tell


@contextlib.contextmanager
def showing_progress(may_print: bool) -> Iterator[Progress]:
    """Yield a callback that draws bars on stderr if that is a terminal, or else prints lines.

    Those go to stdout, since Windows PowerShell aborts on output to a redirected stderr.
    """
    if not sys.stderr.isatty():
        yield _stage_lines() if may_print else no_progress
        return
    with contextlib.ExitStack() as stack:
        bar: Any = None
        counter = ""

        def show(stage: str, done: int, total: int) -> None:
            """Advance the stage's bar, or a count of megabytes where the total is unknown."""
            nonlocal bar, counter
            if not total:
                latest = f"\r{stage} {done // 10**6} MB "
                if latest != counter:
                    counter = latest
                    click.echo(counter, nl=False, err=True)
                return
            if bar is None or bar.label != stage:
                stack.close()
                bar = stack.enter_context(
                    click.progressbar(length=total, label=stage, file=sys.stderr)
                )
            bar.update(done - bar.pos)

        try:
            yield show
        finally:
            click.echo("" if bar else f"\r{' ' * 24}\r", nl=False, err=True)
