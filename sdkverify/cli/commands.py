"""The commands and their options. Each passes its options on to the function of the same name."""

import glob
import os
from collections.abc import Sequence
from typing import Any, get_args

import click

import sdkverify
from sdkverify.base.text import short_list
from sdkverify.cli.help import GroupedCommand
from sdkverify.cli.options import (
    Decorator,
    add,
    archs,
    deep,
    external,
    flag,
    from_,
    list_option,
    off,
    out,
    rules,
    running,
    shrinking,
    source,
    sources,
    strict,
    why,
    with_,
)
from sdkverify.cli.output import CANNOT_RUN, FAILED, PASSED, complain, emit, showing_progress
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.rules import ArchiveFormat
from sdkverify.results import Result

_INPUTS = ("source", "old", "new", "rules", "version_file", "with_", "from_")
_REPORTS = ("text", "json", "markdown", "html")


@click.group(
    help="""Verify, deploy, trim, pack and size-diff ROCm/HIP releases for Windows and Linux.

    SOURCE is a directory, one file, or a tar (plain, gz, zst, xz), zip or wheel, read in place.
    A release for either platform can be handled on either.

    Exit codes: 0 passed, 1 the release failed, 2 could not run.
    """,
    epilog="Start with 'sdkverify verify SOURCE'. 'sdkverify COMMAND --help' has examples.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(sdkverify.__version__, message="sdkverify %(version)s")
def cli() -> None:
    """Do nothing: click needs a function to hang the commands on."""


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


def _command(
    name: str,
    summary: str,
    *parameters: Decorator,
    formats: tuple[str, ...] = (*_REPORTS, "junit"),
) -> None:
    """Add a command that calls its function once for each source, and prints the results."""

    def callback(format: str, output: str | None, list_all: bool = False, **options: Any) -> int:
        """Run the command with the parsed options, and return its exit code."""
        _expand_patterns(name, options)
        if output is not None:
            _reserve(output, name, options)
        # The text of `init` is a rules file, which a stray line would spoil.
        with showing_progress(format == "text" and name != "init") as progress:
            outcomes = _call(
                name, options if name == "explain" else options | {"progress": progress}
            )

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

    common = (
        click.option(
            "--format",
            type=click.Choice(formats),
            default="text",
            metavar="KIND",
            help=f"One of {', '.join(formats)}. Default: text.",
        ),
        click.option("--output", metavar="FILE", help="Write the report there, not to stdout."),
    )
    for parameter in reversed((*parameters, *common)):
        parameter(callback)
    cli.command(name, cls=GroupedCommand, help=summary, short_help=summary)(callback)


_command(
    "verify",
    "Run every check, on one source or several.",
    *(sources, rules, archs, with_, external, deep, strict, *running),
)
_command(
    "bundles",
    "Show the size and compression of each arch's GPU code.",
    sources,
    click.option(
        "--require",
        type=click.Choice(["zstd", "zlib"], case_sensitive=False),
        help="Fail on any other compression.",
    ),
    archs,
    click.option(
        "--max-per-arch",
        type=click.IntRange(0),
        metavar="N",
        help="The most .co files for one library and arch.",
    ),
    click.option("--list", "list_all", is_flag=True, help="List every bundle."),
    deep,
)
_command(
    "dlls",
    "Show the DLLs or .so files that each binary needs, and where they are found.",
    *(sources, rules, with_, external),
)
_command(
    "libs",
    "The same as dlls: show the DLLs or .so files that each binary needs.",
    *(sources, rules, with_, external),
)
_command(
    "inspect",
    "Show versions, archs and sizes of a source or a manifest.",
    sources,
    formats=_REPORTS,
)
_command(
    "deploy",
    "Add the ROCm parts that an app needs. Without --out or --in-place, only show the plan.",
    click.argument("source", metavar="APP"),
    from_(required=True),
    out,
    flag("--in-place", "Add to APP, and change none of its files."),
    *(archs, add, rules, external, why, *shrinking, with_, strict),
)
_command(
    "trim",
    "Drop files and shrink GPU code. Without --out or --in-place, only show the plan.",
    *(source, rules, archs, out),
    flag("--in-place", "Change SOURCE itself."),
    *(why, *shrinking, with_),
)
_command(
    "pack",
    "Deploy, trim, verify, write the release archives and read them back.",
    click.argument("source", nargs=-1, required=True),
    rules,
    click.option(
        "--out", metavar="DIR", default="dist", help="The archives' folder. Default: dist."
    ),
    click.option(
        "--archive",
        type=click.Choice(get_args(ArchiveFormat), case_sensitive=False),
        metavar="KIND",
        help=f"One of {', '.join(get_args(ArchiveFormat))}. Default: the name's, or tar.gz.",
    ),
    click.option(
        "--name",
        metavar="TEMPLATE",
        help="The file name, with {what} {platform} {archs} {family} {version} {variant}.",
    ),
    click.option(
        "--flat", is_flag=True, default=None, help="Put the files at the top of the archive."
    ),
    list_option(
        "--split",
        "HOW",
        "Write several archives: by family or arch; by device, component or runtime.",
    ),
    click.option("--what", metavar="W", help="The name's first part. Default: rocm."),
    archs,
    click.option("--arch-tag", metavar="T", help="Text to stand for the archs in the name."),
    click.option("--version", metavar="V", help="The name's version. Default: the tree's."),
    click.option("--version-file", metavar="F", help="Take the version from HIP's VERSION file."),
    click.option("--variant", metavar="X", help="The name's last part."),
    click.option(
        "--level",
        type=int,
        metavar="N",
        help="The compression level, from 1 to 9 (default 6), or for tar.zst to 19 (default 3).",
    ),
    off("links", "Store copies, not hard links or symlinks.", None),
    click.option(
        "--meta", metavar="KEY=VALUE", multiple=True, help="A fact to record in the manifest."
    ),
    off("sidecars", "Write no checksum and no manifest, as for twine.", True),
    off("verify", "Skip the checks.", True),
    *(from_(required=False), add, *shrinking, with_, external, deep, strict, *running, why),
)
_command(
    "diff",
    "Compare two sources, manifests or releases: what was lost, what grew, and why.",
    click.argument("old"),
    click.argument("new"),
    rules,
    click.option("--max-growth", metavar="5%|1MiB", help="Fail if a size grew by more."),
    flag("--fail-on-new", "Check both sides, and fail on an error that only NEW has."),
    flag("--fail-on-change", "Fail if any file differs."),
    strict,
)
_command(
    "init",
    "Print a rules file that a known-good source passes.",
    source,
    formats=("text", "json"),
)
_command(
    "explain",
    "Describe a check or print a preset. Without a name, list them all.",
    click.argument("check", metavar="[CHECK|PRESET]", required=False),
    formats=_REPORTS,
)
