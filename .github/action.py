"""Runs action.yml's command, then a diff with the baseline. No shell reads an input."""

import glob
import os
import shlex
import subprocess
import sys
from pathlib import Path

import click

from sdkverify import SdkVerifyError
from sdkverify.cli import CANNOT_RUN
from sdkverify.cli.commands import cli
from sdkverify.report.document import inert, visible
from sdkverify.scan.manifest import products_of, read_listing

WRITERS = ("deploy", "trim", "pack")


def run(arguments):
    """Run sdkverify and return its exit code."""
    # -P, so that a folder named sdkverify in the workspace is not taken for the package.
    return subprocess.call([sys.executable, "-P", "-m", "sdkverify", *arguments])


def given(name):
    """Return the text of one of the action's inputs."""
    return os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()


def words(name):
    """Split an input into words. Quotes group them; a backslash and # are ordinary characters."""
    lexer = shlex.shlex(given(name), posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise SdkVerifyError(f"the input '{name}' has a quote that is not closed") from None


def expand(pattern):
    """Return the paths that a pattern matches, or else the pattern itself."""
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)) or [pattern]


def only(paths, name):
    """Return the one path of a diff's side, which the input `name` can set."""
    if len(paths) != 1:
        raise SdkVerifyError(f"a diff takes one path a side, not {len(paths)}; set '{name}' to one")
    return paths[0]


def archives_written():
    """Return the archives that `pack` has listed in this step's outputs."""
    lines = Path(os.environ["GITHUB_OUTPUT"]).read_text(encoding="utf-8").splitlines()
    if "paths<<END" in lines:
        return lines[lines.index("paths<<END") + 1 : lines.index("END")]
    return [line.removeprefix("path=") for line in lines if line.startswith("path=")]


def parse(name, arguments):
    """Return a command's options, and its positional words, as its own parser reads them.

    Mistakes are left for the command to report.
    """
    command = cli.commands.get(name)
    if command is None:
        return {}, []
    options = command.make_context(name, list(arguments), resilient_parsing=True).params
    positional = []
    for parameter in command.params:
        value = options.get(parameter.name)
        if isinstance(parameter, click.Argument) and isinstance(value, str | tuple):
            positional += [value] if isinstance(value, str) else value
    return options, positional


def result_of(command, arguments):
    """Return the paths that a command wrote, or those that it read if it never writes."""
    options, sources = parse(command, arguments)
    if command == "pack":
        return archives_written()
    if command in WRITERS and not options["in_place"]:
        if not options["out"]:
            raise SdkVerifyError(
                f"{command} only showed its plan, so there is no result to diff with the baseline; "
                "give it --out or --in-place"
            )
        return [options["out"]]
    return sources or ["."]


def add_outputs(has_sidecars):
    """Add `files` and `version` to the outputs that `pack` has written."""
    archives = archives_written()
    files = [file for path in archives for file in products_of(path)] if has_sidecars else archives
    lines = ["files<<END", *files, "END"]
    if has_sidecars:
        manifest = read_listing(Path(products_of(archives[0])[2]).read_bytes())
        lines.append(f"version={visible(manifest.release.version or '')}")
    with open(os.environ["GITHUB_OUTPUT"], "ab") as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def main():
    """Run the command and the diff, and return the step's exit code."""
    command, *written = words("command") or ["verify"]
    diff_options = words("diff-options")
    options, patterns = parse(command, written)
    arguments = []
    for word in written:
        arguments += expand(word) if word in patterns else [word]
    code = run([command, *arguments])
    if command == "pack" and code == 0 and archives_written():  # --help writes none
        add_outputs(options["sidecars"])
    wrote_nothing = command in WRITERS and code != 0
    if not given("baseline") or code == CANNOT_RUN or wrote_nothing:
        return code
    results = expand(given("compare")) if given("compare") else result_of(command, arguments)
    old, new = only(expand(given("baseline")), "baseline"), only(results, "compare")
    return run(["diff", *diff_options, "--", old, new]) or code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SdkVerifyError as error:
        print(inert(f"sdkverify: error: {visible(str(error))}"), file=sys.stderr)
        sys.exit(CANNOT_RUN)
