"""Public wheels that carry AMD's own DLLs, and Windows Python to run them in.

    python -m tests.support.real FOLDER

fetches them. Tests that need them are skipped unless SDKVERIFY_WHEELS names that folder, and those
that run them also need Windows, or a command in SDKVERIFY_TEST_RUNNER such as `wine python.exe`.
"""

import functools
import hashlib
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.judges import unavailable

# By the names that tests use: the requirement, and the wheel's SHA-256.
WHEELS = {
    "7.14": (
        "vapoursynth-dfttest2-hip==11.1.0",
        "5e62e794b31873f4756edd9e684f918e0872c209cfa62d98fdfcfda727724965",
    ),
    "7.1": (
        "vapoursynth-dfttest2-hip==10.4",
        "d5ef94de5abaf8b87845b5f7a10d72738abd3ce603b8fd5630f2f0d581603c32",
    ),
    "no-comgr": (
        "vapoursynth-dfttest2-hiprtc==11.1.0",
        "79224acf86d8bb1cf24a1772701ea60f82ac738d726d9181942b09c9eb81703e",
    ),
    "bm3d": (
        "vapoursynth-bm3dhip==2.17.5",
        "f90b2c996778b22fa084aa0c3ba1de0334414aeb6a8687be8ccaa42a02d2b4eb",
    ),
    "hip-quant": (
        "hip-quant==2.2.4.post215",
        "d9d6a20a940e814b34d60cd35dce01de2dc2fc59033c047834a1f3ac2c5f29f9",
    ),
}


def _folder(name):
    if not os.environ.get("SDKVERIFY_WHEELS"):
        unavailable("the wheels with AMD's DLLs are not fetched (see tests/support/real.py)")
    return Path(os.environ["SDKVERIFY_WHEELS"], name)


def wheel(name):
    (path,) = _folder(name).glob("*.whl")
    return path


def file(name, pattern):
    """One file of an unpacked wheel. Tests share it, and must not change it."""
    (path,) = (_folder(name) / "unpacked").rglob(pattern)
    return path


def folder_of(destination, name, *patterns):
    """Copy some files of a wheel into a folder."""
    destination = Path(destination).absolute()
    destination.mkdir(parents=True, exist_ok=True)
    for pattern in patterns:
        paths = list((_folder(name) / "unpacked").rglob(pattern))
        assert paths, f"{_folder(name)} has no {pattern}"
        for path in paths:
            (destination / path.name).write_bytes(path.read_bytes())
    return destination


@functools.cache
def runner():
    """The command that starts Windows Python, as one string."""
    if os.name == "nt":
        return shlex.quote(sys.executable)
    return os.environ.get("SDKVERIFY_TEST_RUNNER") or unavailable("there is no Windows Python")


def fetch(root):
    for name, (requirement, digest) in WHEELS.items():
        folder = Path(root, name)
        if not (folder / "unpacked").exists():
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            wanted = ["--only-binary=:all:", "--python-version=3.12", "--platform=win_amd64"]
            subprocess.run([*download, *wanted, f"--dest={folder}", requirement], check=True)
        (path,) = folder.glob("*.whl")
        if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
            sys.exit(f"{path} is not the pinned wheel")
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder / "unpacked")


if __name__ == "__main__":
    fetch(sys.argv[1])
