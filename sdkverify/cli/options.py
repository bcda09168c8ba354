"""The options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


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
