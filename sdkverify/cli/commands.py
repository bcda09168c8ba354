"""The commands and their options. Each passes its options on to the function of the same name."""

import functools
from collections.abc import Callable
from typing import Any, get_args

import click

import sdkverify
from sdkverify.cli.calling import run_command
from sdkverify.cli.help import GroupedCommand
from sdkverify.policy.rules import ArchiveFormat

Decorator = Callable[[Any], Any]

_REPORTS = ("text", "json", "markdown", "html")


def flag(name: str, help: str) -> Decorator:
    """Return an option that takes no value, and passes True if it is given."""
    return click.option(name, is_flag=True, help=help)


def off(name: str, help: str, default: bool | None) -> Decorator:
    """Return the option `--no-NAME`, which passes NAME=False."""
    return click.option(
        f"--no-{name}", name, is_flag=True, help=help,
        callback=lambda context, option, given: False if given else default,
    )  # fmt: skip


def list_option(name: str, metavar: str, help: str) -> Decorator:
    """Return an option for a list, given at once or by repeating it. Its default is None."""
    return click.option(
        name, metavar=metavar, multiple=True, help=help,
        callback=lambda context, option, given: given or None,
    )  # fmt: skip


def from_(required: bool) -> Decorator:
    """Return the option `--from`."""
    help = "An SDK to take what the application needs from. The first that has a file wins."
    return click.option(
        "--from", "from_", metavar="SDK", multiple=True, required=required, help=help
    )


source = click.argument("source")
sources = click.argument("source", nargs=-1)
rules = list_option(
    "--rules",
    "R",
    "A rules file, or a preset: app, hip-ep, runtime, therock. Each is laid over the one before.",
)
archs = list_option("--archs", "A", "The GPUs that must be served, such as gfx115X-all,gfx1170.")
with_ = click.option(
    "--with",
    "with_",
    metavar="SOURCE",
    multiple=True,
    help="Another archive or folder that users unpack over this one.",
)
external = click.option(
    "--external", metavar="GLOB", multiple=True, help="DLLs or .so files that users supply."
)
add = click.option(
    "--add",
    metavar="GLOB",
    multiple=True,
    help="More files of the SDK, which the app loads by name.",
)
deep = flag("--deep", "Also read the name of every kernel.")
strict = flag("--strict", "Fail on warnings too.")
out = click.option("--out", metavar="DIR", help="Write the result into this new folder.")
why = click.option("--why", metavar="PATH", help="Show what decides a file, and what needs it.")
shrinking = (
    flag("--shrink", "Drop the GPU code of other archs than --archs, and store the rest as zstd."),
    flag(
        "--assume-zstd", "Let --shrink write zstd although the release has no HIP runtime to check."
    ),
    list_option(
        "--gemm", "TYPES", "Keep only the GEMM kernels of these input types, such as f16,bf16."
    ),
)
running = (
    flag("--run", "Try the libraries and clang. This executes them: use it on your own builds."),
    click.option(
        "--runner", metavar="COMMAND", help="The Python for --run, such as 'wine python.exe'."
    ),
)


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


def _command(
    name: str,
    summary: str,
    *parameters: Decorator,
    formats: tuple[str, ...] = (*_REPORTS, "junit"),
) -> None:
    """Add a command with these parameters, and with those that all have."""
    callback = functools.partial(run_command, name)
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
