"""The command line: options, printing and exit codes."""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

import sdkverify
from sdkverify.cli.commands import cli
from sdkverify.cli.output import CANNOT_RUN, complain
from sdkverify.errors import SdkVerifyError, cause_of


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 0 passed, 1 failed, 2 could not run."""
    try:
        code = cli.main(arguments, "sdkverify", standalone_mode=False, windows_expand_args=False)
        return int(code or 0)
    except click.ClickException as error:
        error.show()
        return CANNOT_RUN
    except (click.Abort, KeyboardInterrupt):
        message = "interrupted"
    except SdkVerifyError as error:
        message = str(error)
    except OSError as error:
        message = ": ".join(filter(None, [error.filename and str(error.filename), cause_of(error)]))
    except MemoryError:
        message = "out of memory"
    except Exception as error:
        if os.environ.get("SDKVERIFY_DEBUG"):
            raise
        message = f"internal error, {error!r}; please report it, run with SDKVERIFY_DEBUG=1"
    return complain(message)


def _import_command(arguments: Sequence[str]) -> None:
    """Import the code of the command that the arguments name, if they name one.

    What was imported stays, so it need not be searched for garbage, now or at exit.
    """
    gc.disable()
    if arguments and arguments[0] in cli.commands:
        getattr(sdkverify, arguments[0])
    gc.freeze()
    gc.enable()


def main() -> NoReturn:
    """Run the command line as a process, and exit with its code."""
    _import_command(sys.argv[1:])
    # A cancelled CI job or a closed terminal cleans up as after Ctrl-C. nohup's choice stands.
    for name in ("SIGTERM", "SIGBREAK", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    code = run()
    try:
        sys.stdout.flush()
    except OSError:  # already reported; Python would complain again on exit and change the code
        with contextlib.suppress(OSError):
            sys.stdout.close()
    sys.exit(code)
