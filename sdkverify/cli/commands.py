"""The commands and their options. Each passes its options on to the function of the same name."""

from collections.abc import Callable
from typing import Any

import click

import sdkverify
from sdkverify.cli.output import emit, progress_bars, refuse_to_overwrite
from sdkverify.results import Result

Decorator = Callable[[Any], Any]

_REPORTS = ("text", "json", "markdown", "html")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(sdkverify.__version__, message="sdkverify %(version)s")
def cli() -> None:
    """Verify, trim, pack and size-diff Windows ROCm/HIP SDKs.

    SOURCE is a directory, one file, or a tar (plain, gz, zst, xz), zip or wheel, read in place.
    Exit codes: 0 passed, 1 the artifact failed, 2 could not run.
    """


def _command(
    function: Callable[..., Result],
    summary: str,
    *parameters: Decorator,
    formats: tuple[str, ...] = (*_REPORTS, "junit"),
) -> None:
    def callback(format: str, output: str | None, list_all: bool = False, **options: Any) -> int:
        if output is not None:
            refuse_to_overwrite(output, options)
        with progress_bars() as progress:
            if function is not sdkverify.explain:
                options["progress"] = progress
            result = function(**options)
        emit(result, format, output, list_all)
        return 0 if result.ok else 1

    common = (
        click.option("--format", type=click.Choice(formats), default="text", help="Default: text."),
        click.option("--output", metavar="FILE", help="Write the report there, not to stdout."),
    )
    for parameter in reversed((*parameters, *common)):
        parameter(callback)
    cli.command(function.__name__, help=summary, short_help=summary)(callback)


def _flag(name: str, help: str) -> Decorator:
    return click.option(name, is_flag=True, help=help)


def _off(name: str, help: str, default: bool | None) -> Decorator:
    """`--no-x`, which passes x=False."""
    return click.option(
        f"--no-{name}", name, is_flag=True, help=help,
        callback=lambda context, option, given: False if given else default,
    )  # fmt: skip


_RULES_HELP = "A rules file, or a preset: hip-ep, therock, runtime."
source = click.argument("source")
source_or_here = click.argument("source", default=".")
rules = click.option("--rules", metavar="R", help=_RULES_HELP)
archs = click.option(
    "--archs",
    metavar="A",
    multiple=True,
    callback=lambda context, option, given: given or None,
    help="The archs that must be served, such as 'gfx115X-all;gfx1170'.",
)
with_ = click.option(
    "--with", "with_", metavar="SOURCE", multiple=True, help="A companion unpacked over SOURCE."
)
external = click.option(
    "--external", metavar="GLOB", multiple=True, help="DLLs that the user supplies."
)
deep = _flag("--deep", "Decompress every bundle; check sizes, hashes and ELF headers.")
strict = _flag("--strict", "Fail on warnings too.")

_command(
    sdkverify.verify,
    "Run every check.",
    *(source_or_here, rules, archs, with_, external, deep, strict),
)
_command(
    sdkverify.bundles,
    "Show each arch's .co files, sizes and compression.",
    source_or_here,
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
    sdkverify.dlls,
    "Show the DLLs that each PE file needs, and where they resolve.",
    *(source_or_here, rules, with_, external),
)
_command(
    sdkverify.inspect,
    "Show versions, archs and sizes of a source or a manifest.",
    source_or_here,
    formats=_REPORTS,
)
_command(
    sdkverify.trim,
    "Drop files by the rules. Without --out or --in-place, only show the plan.",
    source,
    click.option("--rules", metavar="R", required=True, help=_RULES_HELP),
    archs,
    click.option("--out", metavar="DIR", help="Write the result into this new folder."),
    _flag("--in-place", "Delete from SOURCE."),
    click.option("--why", metavar="PATH", help="Show a file's rule, and what needs it."),
)
_command(
    sdkverify.pack,
    "Trim, verify, write the release tarball and read it back.",
    source,
    rules,
    click.option("--out", metavar="DIR", default="dist", help="Default: dist."),
    click.option("--what", metavar="W", help="The name's first part. Default: rocm."),
    archs,
    click.option("--arch-tag", metavar="T", help="The name's arch part, verbatim."),
    click.option("--version", metavar="V", help="The name's version. Default: the tree's."),
    click.option("--version-file", metavar="F", help="Take the version from HIP's VERSION file."),
    click.option("--variant", metavar="X", help="The name's last part."),
    click.option("--level", type=click.IntRange(1, 9), default=6, help="gzip level. Default: 6."),
    _off("links", "Store identical files twice, not as hard links.", None),
    _off("verify", "Skip the checks.", True),
    *(with_, external, deep, strict),
)
_command(
    sdkverify.diff,
    "Compare two sources or manifests: what was lost, what grew, and why.",
    click.argument("old"),
    click.argument("new"),
    rules,
    click.option("--max-growth", metavar="5%|1MiB", help="Fail if a size grew by more."),
    _flag("--fail-on-new", "Check both sides, and fail on an error that only NEW has."),
    strict,
)
_command(
    sdkverify.init,
    "Print a rules file that a known-good source passes.",
    source,
    formats=("text", "json"),
)
_command(
    sdkverify.explain,
    "Describe a check, or list them all.",
    click.argument("check", required=False),
    formats=_REPORTS,
)
