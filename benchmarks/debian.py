"""Measure sdkverify on a real stack: Debian unstable's whole ROCm, and its llama.cpp.

    python benchmarks/debian.py DIR [--runs 3] [--mirror URL] [--list]

DIR/root is the ROCm and DIR/app the application. If they are not there yet, they are fetched with
apt: 1.6 GB to download and 11 GB unpacked. Nothing is installed. Exits 1 if a row misses its bound.
Needs pigz, and about 4 GB of temporary space.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from run import PIGZ, Bench, megabytes
from tabulate import tabulate

LIBRARIES = "amdhip64 hipblas hipblaslt hipfft miopen rocblas rocfft rocrand rocsolver rocsparse"
PACKAGES = ["hipcc", "rocminfo", "llama.cpp-tools", "libggml0-backend-hip"]
PACKAGES += [f"lib{name}-dev" for name in LIBRARIES.split()]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Each folder of the application, with the patterns of its files below root/usr.
APPLICATION = {
    "bin": [
        *(f"bin/llama-{name}" for name in ("bench", "cli", "server")),
        *(f"lib/*/ggml/*/libggml-{name}.so" for name in ("cpu-x64", "hip")),
    ],
    "lib": [
        *(
            f"lib/*/lib{name}.so.*"
            for name in ("ggml", "ggml-base", "llama", "llama-common", "mtmd")
        ),
        *(f"lib/*/llama/libllama-{name}-impl.so" for name in ("bench", "cli", "server")),
    ],
}
ARCH = "gfx1030"
MOST_MEMORY = 600  # MB, for pack and deploy


def configured_mirror():
    """Return the mirror from which this machine's apt takes Debian."""
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirrors = subprocess.check_output(command, text=True).split()
    found = (mirror for mirror in mirrors if mirror.rstrip("/").endswith("/debian"))
    return next(found, None) or sys.exit("apt has no Debian mirror here; pass --mirror")


def download(state, mirror, *flags):
    """Download the packages and all that they need to `state`, which stands in for apt's own."""
    for folder in ("lists/partial", "archives/partial", "parts"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    source = f"deb [arch=amd64 signed-by={KEYRING}] {mirror or configured_mirror()} unstable main\n"
    (state / "sources.list").write_text(source)
    state.chmod(0o755)  # run by root, apt downloads as another user
    settings = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "parts",
        "APT::Install-Recommends": "false",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    subprocess.run([*apt, "install", "--download-only", *flags, *PACKAGES], check=True)


def unpack(packages, folder):
    """Unpack the packages as root/, and make app/ of hard links to llama.cpp's files there."""
    root, app = folder / "root", folder / "app.partial"
    for package in packages:
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    for name in ("bin", "lib", "lib64", "sbin"):
        if not os.path.lexists(root / name):
            (root / name).symlink_to(f"usr/{name}")
    shutil.rmtree(app, ignore_errors=True)
    for name, patterns in APPLICATION.items():
        (app / name).mkdir(parents=True)
        for pattern in patterns:
            for file in list(root.glob(f"usr/{pattern}")) or sys.exit(
                f"no {pattern} in {root}/usr"
            ):
                os.link(file, app / name / file.name, follow_symlinks=False)
    shutil.copy(root / "usr/share/doc/llama.cpp-tools/copyright", app / "LICENSE")
    app.rename(folder / "app")


def megabytes_below(folder):
    files = (path for path in Path(folder).rglob("*") if not path.is_symlink() and path.is_file())
    return sum(file.stat().st_size for file in files) / 1e6


def measure(bench, root, app):
    """Add the ratios to `bench`, and return a row of time, memory and size for each command."""
    from_root = [app, "--from", root, "--archs", ARCH, "--out"]
    deploy, pack = "`deploy`", "`pack --from --shrink`"
    verify, deep = "`verify`", "`verify --deep`"
    commands = {
        deploy: ["deploy", *from_root, "deployed"],
        PIGZ: "tar cf - deployed | pigz > pigz.tar.gz",
        pack: ["pack", *from_root, "dist", "--shrink", "--name", "app.tar.gz"],
        verify: ["verify", root],
        deep: ["verify", root, "--deep"],
    }
    runs = {name: [] for name in commands}
    for _ in range(bench.runs):
        shutil.rmtree("deployed", ignore_errors=True)
        for name, command in commands.items():  # Debian's own tree has true faults
            runs[name].append(bench.timed(command, may_find_faults=name in (verify, deep)))
    seconds = {name: statistics.median(time for time, _ in each) for name, each in runs.items()}
    peaks = {name: max(peak for _, peak in each) for name, each in runs.items()}
    sizes = {deploy: megabytes_below("deployed"), PIGZ: megabytes("pigz.tar.gz")}
    sizes |= {pack: megabytes("dist"), **dict.fromkeys((verify, deep), megabytes_below(root))}

    bench.speed(f"{pack} against {PIGZ} of the deployed tree", seconds[pack], seconds[PIGZ], 2)
    bench.size("Its size", sizes[pack], sizes[PIGZ], 0.25)
    bench.own(f"{deep} against {verify}", seconds[deep], seconds[verify], "s", 4)
    bench.missed += (
        f"the memory of {name}" for name in (deploy, pack) if peaks[name] > MOST_MEMORY
    )
    return [[n, f"{seconds[n]:.1f} s", f"{peaks[n]:.0f} MB", f"{sizes[n]:,.0f} MB"] for n in runs]


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--mirror", help="a Debian mirror, in place of the one that apt has")
    parser.add_argument("--list", action="store_true", help="only list what would be downloaded")
    options = parser.parse_args()
    folder, bench = options.folder.resolve(), Bench(options.runs)
    if options.list or not (folder / "app").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as state:
            if options.list:
                return download(Path(state), options.mirror, "--print-uris")
            download(Path(state), options.mirror)
            unpack(sorted(Path(state).glob("archives/*.deb")), folder)
    with bench.scratch_folder():
        rows = measure(bench, folder / "root", folder / "app")
    print(tabulate(rows, ["Command", "Time", "Peak memory", "Size"], "github"), end="\n\n")
    return bench.report()


if __name__ == "__main__":
    sys.exit(main())
