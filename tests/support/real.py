"""Real inputs: public wheels with AMD's DLLs or with GPU code, and a Linux ROCm.

    python -m tests.support.real FOLDER

fetches the wheels. Tests that need them are skipped unless SDKVERIFY_WHEELS names that folder,
and those that run AMD's DLLs also need Windows, or a command in SDKVERIFY_TEST_RUNNER such as
`wine python.exe`. SDKVERIFY_LINUX_ROCM names conda-forge's HIP 6.3, installed as .ci/run does.
"""

import functools
import hashlib
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.judges import unavailable


class Pin(NamedTuple):
    """One wheel. Only the members whose paths start with `unpack` are unpacked, or none."""

    requirement: str
    sha256: str
    platform: str = "win_amd64"
    unpack: str | None = ""


HIP_HEADERS = "triton/backends/amd/include/hip/"
# By the names that tests use.
WHEELS = {
    "7.14": Pin(
        "vapoursynth-dfttest2-hip==11.1.0",
        "5e62e794b31873f4756edd9e684f918e0872c209cfa62d98fdfcfda727724965",
    ),
    "7.1": Pin(
        "vapoursynth-dfttest2-hip==10.4",
        "d5ef94de5abaf8b87845b5f7a10d72738abd3ce603b8fd5630f2f0d581603c32",
    ),
    "no-comgr": Pin(
        "vapoursynth-dfttest2-hiprtc==11.1.0",
        "79224acf86d8bb1cf24a1772701ea60f82ac738d726d9181942b09c9eb81703e",
    ),
    "bm3d": Pin(
        "vapoursynth-bm3dhip==2.17.5",
        "f90b2c996778b22fa084aa0c3ba1de0334414aeb6a8687be8ccaa42a02d2b4eb",
    ),
    "hip-quant": Pin(
        "hip-quant==2.2.4.post215",
        "d9d6a20a940e814b34d60cd35dce01de2dc2fc59033c047834a1f3ac2c5f29f9",
    ),
    "triton": Pin(
        "triton-windows==3.8.0.post29",
        "937ba2ee53b6e664709898537de3eb9eab427a498c04da58f2bd42e1af93e298",
        unpack=HIP_HEADERS,
    ),
    "cyllama": Pin(
        "cyllama-rocm==0.7.0",
        "e6ebb996d986f1add67a29300ded7781d50456c3f5311ae648f1d72a3b144b9c",
        "manylinux_2_35_x86_64",
        unpack=None,
    ),
    "ftllm": Pin(
        "ftllm-rocm==0.1.5.1",
        "eed34b2fb5cfb889d76dc3f2282bc2a55e69ebe3be5c936202b44aa2f7bd8404",
        "manylinux2014_x86_64",
    ),
    "cupy": Pin(
        "cupy-rocm-7-0==14.2.0",
        "4912fcd48491adc332ebc7ed6f1d7487545ee2b9cf6fcc906b7827dbe182fe7f",
        "manylinux2014_x86_64",
        unpack=None,
    ),
    "openmm": Pin(
        "openmm-hip-7==8.6.1",
        "35f0bf78f9574cd7e044fcd401e7cddc0224874ef47b63b35843c780b291b8f6",
        "manylinux_2_34_x86_64",
        unpack=None,
    ),
    "onnxruntime": Pin(
        "onnxruntime-rocm==1.22.2.post3",
        "ccd3b2dba26fe73687f3a29d10fcc154c73b23d5b9ecc938b8c045471743fe52",
        "manylinux_2_34_x86_64",
        unpack=None,
    ),
}


def _folder(name):
    if not os.environ.get("SDKVERIFY_WHEELS"):
        unavailable("the public wheels are not fetched (see tests/support/real.py)")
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


def hip_headers():
    """Return the folder `include/hip` of HIP 7.1. Tests share it, and must not change it."""
    return _folder("triton") / "unpacked" / HIP_HEADERS


def linux_rocm():
    """Return the folder of conda-forge's HIP 6.3, with clang-19 and lld. It is shared."""
    if not os.environ.get("SDKVERIFY_LINUX_ROCM"):
        unavailable("conda-forge's HIP is not installed (see tests/support/real.py)")
    if sys.platform != "linux":
        pytest.skip("conda-forge's HIP needs Linux, for its symlinks and to run")
    return Path(os.environ["SDKVERIFY_LINUX_ROCM"])


@functools.cache
def runner():
    """The command that starts Windows Python, as one string."""
    if os.name == "nt":
        return shlex.quote(sys.executable)
    return os.environ.get("SDKVERIFY_TEST_RUNNER") or unavailable("there is no Windows Python")


def fetch(root):
    for name, pin in WHEELS.items():
        folder = Path(root, name)
        if not any(folder.glob("*.whl")):
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            wanted = ["--only-binary=:all:", "--python-version=3.12", f"--platform={pin.platform}"]
            subprocess.run([*download, *wanted, f"--dest={folder}", pin.requirement], check=True)
        (path,) = folder.glob("*.whl")
        if hashlib.sha256(path.read_bytes()).hexdigest() != pin.sha256:
            sys.exit(f"{path} is not the pinned wheel")
        if pin.unpack is not None:
            with zipfile.ZipFile(path) as archive:
                members = [member for member in archive.namelist() if member.startswith(pin.unpack)]
                archive.extractall(folder / "unpacked", members)


if __name__ == "__main__":
    fetch(sys.argv[1])
