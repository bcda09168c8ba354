"""The script of action.yml: one command, then a diff with the baseline. No shell reads an input."""

import glob
import os
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

from sdkverify import SdkVerifyError
from sdkverify.cli import CANNOT_RUN
from sdkverify.report.document import inert, visible


def run(arguments):
    """-P, so that a folder named sdkverify in the workspace is not taken for the package."""
    return subprocess.call([sys.executable, "-P", "-m", "sdkverify", *arguments])


def given(name):
    return os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()


def words(name):
    """Quotes group words. A backslash is part of a Windows path, and # of a name."""
    lexer = shlex.shlex(given(name), posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise SdkVerifyError(f"the input '{name}' has a quote that is not closed") from None


def expand(pattern):
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)) or [pattern]


def only(paths, name):
    if len(paths) != 1:
        raise SdkVerifyError(f"a diff takes one path a side, not {len(paths)}; set '{name}' to one")
    return paths[0]


def archives_written():
    """As `pack` has told this step's outputs."""
    lines = Path(os.environ["GITHUB_OUTPUT"]).read_text(encoding="utf-8").splitlines()
    if "paths<<END" in lines:
        return lines[lines.index("paths<<END") + 1 : lines.index("END")]
    return [line.removeprefix("path=") for line in lines if line.startswith("path=")]


def main():
    command, *rest = words("command") or ["verify"]
    diff_options = words("diff-options")
    patterns = list(takewhile(lambda word: not word.startswith("-"), rest))
    sources = [path for pattern in patterns for path in expand(pattern)]
    code = run([command, *sources, *rest[len(patterns) :]])
    if not given("baseline") or code == CANNOT_RUN or (command == "pack" and code):
        return code
    if given("compare"):
        sources = expand(given("compare"))
    elif command == "pack":
        sources = archives_written()
    elif not rest:
        sources = ["."]
    old, new = only(expand(given("baseline")), "baseline"), only(sources, "compare")
    return run(["diff", *diff_options, "--", old, new]) or code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SdkVerifyError as error:
        print(inert(f"sdkverify: error: {visible(str(error))}"), file=sys.stderr)
        sys.exit(CANNOT_RUN)
