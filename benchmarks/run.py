"""Measure sdkverify against tar, pigz, clang-offload-bundler and auditwheel, on the same cores.

    python benchmarks/run.py [TREE] [--rules hip-ep] [--runs 3] [--runner "wine python.exe"]

The inputs are assembled from public wheels (see assemble.py); TREE replaces the SDK among them.
Prints the tables of docs/performance.md, and exits 1 if a row misses its bound. Needs a Unix with
those four and zstd on PATH, and about 8 GB of temporary space. Without a runner, --run is not
measured.
"""

import argparse
import compileall
import contextlib
import math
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
PIGZ = "`tar cf - \\| pigz`"
ZSTD = "`tar cf - \\| zstd -T0 --long`"
PYTORCH = ["--external", "{c10*,torch_*}.dll"]  # which one module of the application imports
FOUR_ARCHS = ["gfx1100", "gfx1151", "gfx1170", "gfx1201"]
LINUX_WHEELS = ["cyllama", "ftllm", "cupy", "openmm", "onnxruntime"]
LINUX_WHEEL_MEMORY = 100  # MB
# The flags that get their own row for memory, with its bound in MB. Any other command has 200.
MEMORY = {"--deep": 200, "--shrink": 400, "--archive=tar.zst": 600, "--archive=zip": 200}


class Bench:
    def __init__(self, runs):
        self.runs, self.peaks, self.missed = runs, {}, []
        self.peer_rows, self.own_rows = [], []

    @contextlib.contextmanager
    def scratch_folder(self):
        """Get ready to measure, and work in a temporary folder."""
        # pip does this on install. Python may be set not to, and would then compile at every start.
        compileall.compile_dir(HERE.parent / "sdkverify", quiet=1)
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            yield scratch
            os.chdir(HERE)

    def timed(self, command, may_find_faults=False):
        """Seconds and peak megabytes. A string is a shell command; a list, one of sdkverify's.

        A child's peak starts at its parent's size, so this process holds no data.
        """
        line = ["sh", "-ec", command] if isinstance(command, str) else [*SDKVERIFY, *command]
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, line)), stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds, peak = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6
        if os.waitstatus_to_exitcode(status) not in (0, int(may_find_faults)):
            sys.exit(f"failed: {command}")
        return seconds, peak

    def once(self, command, may_find_faults=False):
        """Time a command, and hold one of sdkverify's to its bound on memory."""
        seconds, peak = self.timed(command, may_find_faults)
        if not isinstance(command, str) and "--run" not in command:  # that would count the DLLs'
            flag = next((flag for flag in MEMORY if flag in command), "")
            name = f"{command[0]} {flag}".strip()
            self.peaks[name] = max(self.peaks.get(name, 0), peak)
            if peak > MEMORY.get(flag, 200):
                self.missed.append(f"the memory of {name}")
        return seconds, peak

    def race(self, *commands):
        """Median seconds of each command. They take turns, so that noise hits all alike."""
        rounds = [[self.once(command)[0] for command in commands] for _ in range(self.runs)]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]

    def speed(self, what, ours, peer, least=0):
        """Add a row of seconds against a peer's. sdkverify must be `least` times as fast."""
        if peer / ours < least:
            self.missed.append(f"{what}, whose bound is {least}")
        self.peer_rows.append(
            [what, f"{ours:.2f} s", f"{peer:.2f} s", f"{peer / ours:.1f}x as fast"]
        )

    def size(self, what, ours, peer, most=math.inf):
        """Add a row of megabytes against a peer's. sdkverify may take `most` times as many."""
        if ours / peer > most:
            self.missed.append(f"{what} (after {self.peer_rows[-1][0]}), whose bound is {most}")
        ratio = f"{ours / peer:.3f}x as large"
        self.peer_rows.append([what, f"{ours:.2f} MB", f"{peer:.2f} MB", ratio])

    def own(self, what, first, second, unit, most):
        """Add a row that compares sdkverify with itself."""
        if first / second > most:
            self.missed.append(f"{what}, whose bound is {most}")
        values = (f"{value:.2f} {unit}" if unit else f"{value:,}" for value in (first, second))
        self.own_rows.append([what, *values, f"{first / second:.3g}x"])

    def report(self):
        """Print the tables, and return the bounds that were missed, as an exit status."""
        for rows, sides in (
            (self.peer_rows, ["sdkverify", "Peer"]),
            (self.own_rows, ["First", "Second"]),
        ):
            headers = ["Measure", *sides, "Ratio"]
            print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n")
        if self.peaks:
            peaks = [[f"`{name}`", f"{peak:.0f} MB"] for name, peak in sorted(self.peaks.items())]
            print(tabulate(peaks, ["Command", "Peak memory"], "github"))
        return "\n".join(f"Missed: {what}" for what in dict.fromkeys(self.missed)) or 0


def megabytes(path, pattern="*.tar.gz"):
    files = Path(path).glob(pattern) if os.path.isdir(path) else [Path(path)]
    return sum(file.stat().st_size for file in files) / 1e6


def against_peers(bench, tree, rules):
    bench.once(["trim", tree, "--rules", rules, "--out", "rocm"])
    pack = ["pack", tree, "--rules", rules, "--out"]
    formats = {"tar.gz": (1.8, 0.62), "tar.zst": (2.4, 0.55), "zip": (1.5, 1.05)}
    commands = [[*pack, "dist", f"--archive={kind}"] for kind in formats]
    *times, pigz, zstd = bench.race(
        *commands,
        "tar cf - rocm | pigz > pigz.tar.gz",
        "tar cf - rocm | zstd -T0 --long > long.tar.zst",
    )
    for (kind, (speed, size)), ours in zip(formats.items(), times, strict=True):
        bench.speed(f"SDK: `pack` as {kind} against {PIGZ}", ours, pigz, speed)
        bench.size("Its size", megabytes("dist", f"*.{kind}"), megabytes("pigz.tar.gz"), size)
        if kind == "tar.zst":  # the time has no bound, since the peer checks nothing
            bench.speed(f"The same against {ZSTD}", ours, zstd)
            bench.size("Its size", megabytes("dist", "*.zst"), megabytes("long.tar.zst"), 1.0)

    bench.once("tar czf gzip.tar.gz rocm")
    gzip = megabytes("gzip.tar.gz")
    bench.size("The tar.gz's size against `tar czf`", megabytes("dist"), gzip, 0.62)
    for flags, bound in (("--no-links", 1.035), ("--no-links --level 9", 1.0)):
        bench.once([*pack, "other", *flags.split()])
        bench.size(f"The same with `{flags}`", megabytes("other"), gzip, bound)

    ours, tar = bench.race(["verify", "gzip.tar.gz"], "tar tzf gzip.tar.gz")
    bench.speed("`verify` of that archive against `tar tzf`", ours, tar, 1.0)

    shards = sorted(Path("rocm").rglob("*.co"))
    os.mkdir("shards")
    for number in range(BUNDLE_FILES):
        shutil.copy(shards[number % len(shards)], f"shards/{number}.co")
    loop = f'for f in shards/*; do {shlex.quote(bundler())} --list --type=o --input="$f"; done'
    ours, peer = bench.race(["bundles", "shards", "--require", "zstd"], loop)
    what = f"`bundles --require zstd` on {BUNDLE_FILES} files against a `--list` loop"
    bench.speed(what, ours, peer, 5)

    for command in (
        ["verify", tree, "--deep"],
        ["dlls", tree],
        ["inspect", tree],
        ["init", tree],
        ["deploy", HERE.parent / "testdata/app", "--from", "gzip.tar.gz"],
        ["diff", "gzip.tar.gz", tree],
        ["pack", "gzip.tar.gz", "--rules", rules, "--out", "other"],
    ):
        bench.once(command, may_find_faults=True)  # only its memory is wanted


def gpu_code(bench, inputs):
    pack = ["pack", inputs / "app", *PYTORCH, "--arch-tag=all", "--out"]
    peer = f"tar cf - -C {shlex.quote(str(inputs))} app | pigz > app.tar.gz"
    plain, shrunk, pigz = bench.race([*pack, "plain"], [*pack, "shrunk", "--shrink"], peer)
    for what, ours, out, size in (("", plain, "plain", 1.05), (" --shrink", shrunk, "shrunk", 0.9)):
        bench.speed(f"Application: `pack{what}` against {PIGZ}", ours, pigz, 0.8)
        bench.size("Its size", megabytes(out), megabytes("app.tar.gz"), size)

    shrink = ["trim", "--shrink", "--assume-zstd"]
    targets = "host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx1100"
    loop = (
        f"mkdir -p bundled; for f in {shlex.quote(str(inputs))}/shards/*; do {bundler()} --type=o "
        f'--compress --bundle-align=4096 --targets={targets} --input=/dev/null --input="$f" '
        '--output="bundled/${f##*/}"; done'
    )
    rounds = []
    for _ in range(bench.runs):
        shutil.rmtree("zstd", ignore_errors=True)
        ours = bench.once([*shrink, inputs / "shards", "--out", "zstd"])[0]
        rounds.append((ours, bench.once(loop)[0]))
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    bench.speed("`trim --shrink` of raw shards against a bundler loop", ours, peer, 2)
    bench.size("Their size", megabytes("zstd", "*"), megabytes("bundled", "*"), 1.0)
    bench.once([*shrink, inputs / "huge", "--out", "huge"])


def compressed_once(bench, inputs):
    """Zips that share their runtime, and a wheel whose members are copied."""
    pack = ["pack", inputs / "plugin", "--from", inputs / "runtime", "--shrink", "--archive=zip"]
    pack += ["--name", "bm3d-{archs}.zip", "--out"]
    commands = [*pack, "five", "--split=family"], [*pack, "one", "--arch-tag=all"]
    bench.own("`pack` of five family zips against one", *bench.race(*commands), "s", 1.8)
    bench.own("Its memory", *(bench.once(command)[1] for command in commands), "MB", 1.25)

    (wheel,) = Path(os.environ["SDKVERIFY_WHEELS"], "7.14").glob("*.whl")
    pack = ["pack", wheel, "--archive=wheel", "--out"]
    times = bench.race([*pack, "copied"], [*pack, "deflated", "--level=6"])
    bench.own("`pack` of a wheel against the same with `--level 6`", *times, "s", 0.6)
    bench.own(
        "Its size against the source", megabytes("copied", "*.whl"), megabytes(wheel), "MB", 1.001
    )


def linux_wheels(bench):
    """Race `verify` against auditwheel. Most of these wheels have true faults."""
    medians = []
    for name in LINUX_WHEELS:
        (wheel,) = Path(os.environ["SDKVERIFY_WHEELS"], name).glob("*.whl")
        ours, peer = [], []
        for _ in range(bench.runs):
            ours.append(bench.once(["verify", wheel], may_find_faults=True))
            peer.append(bench.once(f"auditwheel show {shlex.quote(str(wheel))} 2>&1"))
        medians.append([statistics.median(seconds for seconds, _ in runs) for runs in (ours, peer)])
        what = f"`verify` of {name}'s Linux wheel"
        bench.speed(f"{what} against `auditwheel show`", *medians[-1])
        our_peak, peer_peak = (max(peak for _, peak in runs) for runs in (ours, peer))
        bench.size("Its memory", our_peak, peer_peak)
        if our_peak >= LINUX_WHEEL_MEMORY:
            bench.missed.append(f"the memory of {what}")
    bench.speed("The five wheels together", *map(sum, zip(*medians, strict=True)), 2.5)


def probes(bench, inputs, runner):
    wheel = next(Path(os.environ["SDKVERIFY_WHEELS"], "7.14").glob("*.whl"))
    hiprtc = next(wheel.parent.rglob("hiprtc0714.dll"))
    alone = f"{runner} {HERE.parent}/tests/support/amd_child.py compiles {shlex.quote(str(hiprtc))}"
    ours, peer = bench.race(
        ["verify", wheel, "--archs", ",".join(FOUR_ARCHS), "--run", "--runner", runner],
        "; ".join(f"{alone} {arch} </dev/null 2>&1 | grep true" for arch in FOUR_ARCHS),
    )
    bench.speed("`verify --run` for four archs against the four compiles", ours, peer, 1 / 3)
    counting = f"""sh -c 'echo >> {os.path.abspath("children")}; exec {runner} "$@"' sh"""
    bench.once(["verify", inputs / "bundles", "--run", "--runner", counting])
    children = os.path.getsize("children")
    bench.own("Child processes of `--run` against the bundles probed", children, 1000, "", 0.02)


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
        bench.own(f"`{many[0]}` time, 100,000 files against 10,000", *times, "s", 12)
    for count in (1, 500):
        Path(f"{count}.toml").write_text(
            f"drop = [{{paths = {[f'{n}.txt' for n in range(count)]}}}]"
        )
    times = bench.race(*(["trim", "few", "--rules", f"{count}.toml"] for count in (500, 1)))
    bench.own("`trim` time, 500 names in a rule against one", *times, "s", 2)
    for large, small in zip(commands("large"), commands("small"), strict=True):
        peaks = [bench.once(command)[1] for command in (large, small)]
        bench.own(f"`{large[0]}` memory, a 1 GB DLL against 100 MB", *peaks, "MB", 1.25)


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
    parser.add_argument("--runner", help="a command that starts Windows Python")
    options = parser.parse_args()
    rules = os.path.abspath(options.rules) if os.path.isfile(options.rules) else options.rules
    tree, bench = options.tree and options.tree.resolve(), Bench(options.runs)
    bundler()
    for tool in ("auditwheel", "zstd"):
        if not shutil.which(tool):
            sys.exit(f"no {tool} on PATH")
    with bench.scratch_folder() as scratch:
        inputs = Path(scratch, "inputs")
        os.environ.setdefault("SDKVERIFY_WHEELS", str(inputs / "wheels"))
        assemble = [sys.executable, "-m", "benchmarks.assemble", inputs]
        subprocess.run(assemble, check=True, cwd=HERE.parent)
        against_peers(bench, tree or inputs / "sdk", rules)
        gpu_code(bench, inputs)
        compressed_once(bench, inputs)
        linux_wheels(bench)
        if options.runner:
            probes(bench, inputs, options.runner)
        against_itself(bench, "hip-ep")
    return bench.report()


if __name__ == "__main__":
    sys.exit(main())
