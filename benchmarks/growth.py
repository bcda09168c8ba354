"""Measure how the CPU time of each command grows with ten times the input.

    python -m benchmarks.growth

Prints the table of docs/performance.md, and exits 1 if a row misses its bound. Commands run in this
process, so that the start of Python hides nothing.
"""

import contextlib
import io
import os
import sys
import tempfile
import time

from tabulate import tabulate

from sdkverify.cli import run
from tests.support.build import pe
from tests.support.elf import elf
from tests.support.tree import Tree, rules

SIZES = 20, 200
LINEAR, PRODUCT = 12, 120


def parts(count):
    """Yield the commands for a release of this many components, with 20 files each."""
    tree = Tree({"bin/core.dll": pe(["f"])})
    for part in range(count):
        tree.put(f"bin/part{part}.dll", pe(imports={"core.dll": ["f"]}))
        tree.update({f"share/part{part}/file{n}.txt": b"text\n" for n in range(19)})
    table = '[[component]]\nname = "p{0}"\npaths = ["part{0}.dll", "share/part{0}/**"]\n'
    policy = rules("".join(map(table.format, range(count))))
    name = ["--name", "app-{variant}.tar.gz", "--rules", policy]
    yield "`pack --split component`", ["pack", tree.directory(), "--split", "component", *name]
    yield "`verify dist`", ["verify", "dist"]
    yield "`verify dist/*`", ["verify", "dist/*"]
    yield "`diff --fail-on-new`", ["diff", "dist", "dist", "--fail-on-new"]


def programs(count):
    """Yield the command for a tree of five times this many programs."""
    files = {f"bin/tool{n}": elf(program=True) for n in range(5 * count)}
    yield "`init`", ["init", _executable(files)]


def programs_and_libraries(count):
    """Yield the command for this many programs, each of which loads as many libraries."""
    libraries = [f"libpart{n}.so" for n in range(count)]
    program = elf(needs=dict.fromkeys(libraries, ()), program=True, runpath="$ORIGIN/../lib")
    files = {f"bin/tool{n}": program for n in range(count)}
    files |= {f"lib/{name}": elf(soname=name) for name in libraries}
    yield "`verify`", ["verify", _executable(files)]


def _executable(files):
    folder = Tree(files).directory()
    for path in files:
        os.chmod(folder / path, 0o755)
    return folder


def cpu_seconds(command):
    """Return the least of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
            if run(list(map(str, command))):
                sys.exit(f"failed: {command}")
        times.append(time.process_time() - start)
    return min(times)


def main():
    rows = []
    for case, bound in ((parts, LINEAR), (programs, LINEAR), (programs_and_libraries, PRODUCT)):
        times = []
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                times.append({title: cpu_seconds(command) for title, command in case(size)})
        grown = case.__name__.replace("_", " ").capitalize()
        rows += (
            (grown, title, times[1][title] / small, bound) for title, small in times[0].items()
        )
    print(tabulate(rows, ["Ten times the", "Command", "CPU time", "Bound"], "github", ".1f"))
    sys.exit(any(ratio > bound for *_, ratio, bound in rows))


if __name__ == "__main__":
    main()
