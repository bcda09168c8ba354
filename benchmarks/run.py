"""Measure sdkverify against tar, pigz and clang-offload-bundler, in one run on the same cores.

    python benchmarks/run.py [TREE] [--rules hip-ep] [--runs 3]

Without TREE, one is assembled from public wheels (see assemble.py). Prints the tables of
docs/performance.md, and exits 1 if a row misses its bound. Needs a Unix with tar, pigz and
clang-offload-bundler on PATH, and about 5 GB of temporary space.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

HERE = Path(__file__).resolve().parent
SDKVERIFY = [sys.executable, "-m", "sdkverify"]
BUNDLE_FILES = 220


class Bench:
    def __init__(self, runs):
        self.runs, self.peaks, self.rows = runs, {}, []

    def once(self, command):
        """Seconds and peak megabytes. A string is a shell command; a list, one of sdkverify's.

        A child's peak starts at its parent's size, so this process holds no data.
        """
        line = ["sh", "-ec", command] if isinstance(command, str) else [*SDKVERIFY, *command]
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, line)), stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds, peak = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
        if status:
            sys.exit(f"failed: {command}")
        if not isinstance(command, str):
            name = command[0] + " --deep" * ("--deep" in command)
            self.peaks[name] = max(self.peaks.get(name, 0), peak)
        return seconds, peak

    def race(self, *commands):
        """Median seconds of each command. They take turns, so that noise hits all alike."""
        rounds = [[self.once(command)[0] for command in commands] for _ in range(self.runs)]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]

    def row(self, what, ours, peer, unit, bound, faster=False):
        ratio = peer / ours if faster else ours / peer
        holds = ratio >= bound if faster else ratio <= bound
        suffix, digits = (" faster", 1) if faster else ("", 3 if unit == "MB" else 2)
        sizes = (f"{value:.2f} {unit}" for value in (ours, peer))
        cells = [what, *sizes, f"{ratio:.{digits}f}x{suffix}", f"{bound}x{suffix}"]
        self.rows.append([*cells, "yes" if holds else "NO"])


def megabytes(path):
    return (next(path.glob("*.tar.gz")) if path.is_dir() else path).stat().st_size / 1e6


def against_peers(bench, tree, rules):
    bench.once(["trim", tree, "--rules", rules, "--out", "rocm"])
    pack = ["pack", tree, "--rules", rules, "--out"]
    ours, pigz = bench.race([*pack, "dist"], "tar cf - rocm | pigz > pigz.tar.gz")
    bench.row("`pack` against `tar cf - \\| pigz`", ours, pigz, "s", 1.8, faster=True)

    bench.once("tar czf gzip.tar.gz rocm")
    gzip = megabytes(Path("gzip.tar.gz"))
    bench.row("Archive size against `tar czf`", megabytes(Path("dist")), gzip, "MB", 0.62)
    for flags, bound in (("--no-links", 1.035), ("--no-links --level 9", 1.0)):
        bench.once([*pack, "other", *flags.split()])
        bench.row(f"The same with `{flags}`", megabytes(Path("other")), gzip, "MB", bound)

    ours, tar = bench.race(["verify", "gzip.tar.gz"], "tar tzf gzip.tar.gz")
    bench.row("`verify` of that archive against `tar tzf`", ours, tar, "s", 1.0)

    shards = sorted(Path("rocm").rglob("*.co"))
    os.mkdir("shards")
    for number in range(BUNDLE_FILES):
        shutil.copy(shards[number % len(shards)], f"shards/{number}.co")
    loop = f'for f in shards/*; do {shlex.quote(bundler())} --list --type=o --input="$f"; done'
    ours, peer = bench.race(["bundles", "shards", "--require", "zstd"], loop)
    what = f"`bundles --require zstd` on {BUNDLE_FILES} files against a `--list` loop"
    bench.row(what, ours, peer, "s", 10, faster=True)

    for command in (
        ["verify", tree, "--deep"],
        ["dlls", tree],
        ["inspect", tree],
        ["init", tree],
        ["diff", "gzip.tar.gz", tree],
        ["pack", "gzip.tar.gz", "--rules", rules, "--out", "other"],
    ):
        bench.once(command)


def against_itself(bench, rules):
    """Ten times the files, and one file of ten times the size."""
    for name, copies, size in (
        ("few", 10_000, 0),
        ("many", 100_000, 0),
        ("small", 0, 100),
        ("large", 0, 1000),
    ):
        shutil.copytree(HERE.parent / "testdata/sdk", name)
        for number in range(copies):
            folder = Path(name, "include", str(number // 100))
            folder.mkdir(exist_ok=True)
            (folder / f"{number}.h").write_text(f"#define N {number}\n" * 20)
        with open(f"{name}/bin/amd_comgr0716.dll", "ab") as file:
            file.writelines(os.urandom(1000) * 1000 for _ in range(size))

    def commands(name):
        yield ["pack", name, "--rules", rules, "--out", f"{name}-dist", "--version", "7.16.0"]
        yield ["verify", *Path(f"{name}-dist").glob("*.tar.gz")]

    for many, few in zip(commands("many"), commands("few"), strict=True):
        times = Bench(bench.runs).race(many, few)
        bench.row(f"`{many[0]}` time, 100,000 files against 10,000", *times, "s", 12)
    for large, small in zip(commands("large"), commands("small"), strict=True):
        peaks = [bench.once(command)[1] for command in (large, small)]
        bench.row(f"`{large[0]}` memory, a 1 GB DLL against 100 MB", *peaks, "MB", 1.25)


def bundler():
    names = ["clang-offload-bundler", *(f"clang-offload-bundler-{n}" for n in range(30, 20, -1))]
    return next(filter(shutil.which, names), None) or sys.exit(
        "no clang-offload-bundler 21+ on PATH"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("tree", nargs="?", type=Path)
    parser.add_argument("--rules", default="hip-ep")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    rules = os.path.abspath(options.rules) if os.path.isfile(options.rules) else options.rules
    tree, bench = options.tree and options.tree.resolve(), Bench(options.runs)
    bundler()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if not tree:
            subprocess.run([sys.executable, HERE / "assemble.py", tree := "tree"], check=True)
        against_peers(bench, tree, rules)
        against_itself(bench, "hip-ep")
        os.chdir(HERE)

    headers = ["Measure", "sdkverify", "Peer", "Ratio", "Bound", "Holds"]
    print(tabulate(bench.rows, headers, "github", disable_numparse=True), end="\n\n")
    peaks = [[f"`{name}`", f"{peak:.0f} MB"] for name, peak in sorted(bench.peaks.items())]
    print(tabulate(peaks, ["Command", "Peak memory (bound: 200 MB)"], "github"))
    return any(row[-1] == "NO" for row in bench.rows) or max(bench.peaks.values()) > 200


if __name__ == "__main__":
    sys.exit(main())
