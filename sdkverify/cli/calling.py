"""Calls a command's function once for each source, and prints the results."""

import glob
import os
from collections.abc import Sequence
from typing import Any

import sdkverify
from sdkverify.base.text import short_list
from sdkverify.cli.output import CANNOT_RUN, FAILED, PASSED, complain, emit, showing_progress
from sdkverify.errors import SdkVerifyError
from sdkverify.results import Result

_INPUTS = ("source", "old", "new", "rules", "version_file", "with_", "from_")


def run_command(
    name: str, /, format: str, output: str | None, list_all: bool = False, **options: Any
) -> int:
    """Run a command with its parsed options, and return its exit code."""
    _expand_patterns(name, options)
    if output is not None:
        _reserve(output, name, options)
    # The text of `init` is a rules file, which a stray line would spoil.
    with showing_progress(format == "text" and name != "init") as progress:
        outcomes = _call(name, options if name == "explain" else options | {"progress": progress})

    # A source that cannot be read does not keep the others from being reported.
    results, errors = list[Result](), 0
    for path, outcome in outcomes:
        if isinstance(outcome, SdkVerifyError):
            from sdkverify.commands.verify import not_verified  # others need none of its code

            complain(str(outcome))
            errors += 1
            results += [not_verified(path, outcome)] if name == "verify" else []
        else:
            results.append(outcome)
    if errors < len(outcomes):
        emit(results if len(outcomes) > 1 else results[0], format, output, list_all)
    if errors:
        return CANNOT_RUN
    return PASSED if all(result.ok for result in results) else FAILED


def _expand(sources: Sequence[str]) -> list[str]:
    """Return the paths that patterns stand for: PowerShell and cmd pass `*.whl` on as it is."""
    found = []
    for pattern in sources:
        matches = [] if os.path.lexists(pattern) else sorted(glob.glob(pattern))
        found += matches or [pattern]
    return found


def _expand_patterns(command: str, options: dict[str, Any]) -> None:
    """Expand the patterns among the sources. Where one source is wanted, one must match."""
    from sdkverify.scan.release import releases_named, without_paperwork  # slow to import

    for key in options.keys() & {"source", "old", "new", "with_", "from_"}:
        given = options[key]
        if isinstance(given, tuple):
            paths = _expand(given or (["."] if key == "source" else []))
            options[key] = without_paperwork(paths)
            if (command, key) == ("verify", "source"):
                options["releases"] = releases_named(paths)
            continue
        options[key], *more = without_paperwork(_expand([given]))
        if more:
            raise SdkVerifyError(
                f"{given} matches {short_list([options[key], *more], 3)}; name one source"
            )


def _reserve(output: str, command: str, options: dict[str, Any]) -> None:
    """Make sure that the report can be written, and that the command will not take its path."""
    from sdkverify.commands.inputs import listed  # their imports would slow every start
    from sdkverify.writing.guard import Guard

    inputs = [path for key in _INPUTS for path in listed(options.get(key) or ())]
    Guard(inputs).require_report_writable(output)
    if command in ("trim", "deploy"):
        options["reserved"] = output


def _call(command: str, options: dict[str, Any]) -> list[tuple[str, Result | SdkVerifyError]]:
    """Call a command's function, and return each source with its result or its error."""
    function, sources = getattr(sdkverify, command), options.get("source")
    if not isinstance(sources, list) or command == "pack":  # that publishes all or none
        return [("", function(**options))]
    del options["source"]
    if command == "verify":
        from sdkverify.commands.verify import verify_each  # others need none of its code

        return list(zip(sources, verify_each(sources, **options), strict=True))
    outcomes: list[tuple[str, Result | SdkVerifyError]] = []
    for path in sources:
        try:
            outcomes.append((path, function(path, **options)))
        except SdkVerifyError as error:
            outcomes.append((path, error))
    return outcomes
