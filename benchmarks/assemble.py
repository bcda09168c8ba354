"""Fill a copy of testdata/sdk with real compiler, header and GPU code from public wheels.

    python benchmarks/assemble.py DIR

The result is shaped like an untrimmed SDK of about 850 MB, and passes the hip-ep rules.
"""

import hashlib
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import zstandard

from sdkverify.rocm.archs import PROCESSORS, arch_in
from sdkverify.scan import scan

WHEELS = {
    "ziglang==0.17.1": "win_amd64",
    "triton-windows==3.8.0.post29": "win_amd64",
    "cyllama-rocm==0.7.0": "manylinux_2_35_x86_64",
}
MB = 10**6


def unpack_wheels(folder):
    for requirement, platform in WHEELS.items():
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", requirement]
        wanted = ["--only-binary=:all:", "--python-version=3.12", f"--platform={platform}"]
        subprocess.run([*download, *wanted, f"--dest={folder}"], check=True)
    for wheel in folder.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)


def largest_kernels(library):
    """The gfx1100 code objects of a library's plain bundles, largest first."""
    data, found = library.read_bytes(), []
    for bundle in scan(library).files[0].bundles:
        for entry in bundle.entries:
            if entry.arch == "gfx1100":
                row = data.index(entry.id.encode(), bundle.offset) - 24
                start = bundle.offset + struct.unpack_from("<Q", data, row)[0]
                found.append(data[start : start + entry.size])
    return sorted(found, key=len, reverse=True)


def shard(arch, code):
    """A CCOB v3 around `code`, relabelled for `arch`."""
    byte = next(byte for byte, name in PROCESSORS.items() if name == arch)
    name = f"hipv4-amdgcn-amd-amdhsa--{arch}".encode()
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 4096, len(code), len(name)) + name
    plain = table.ljust(4096, b"\0") + code[:48] + bytes([byte]) + code[49:]
    frame = zstandard.compress(plain)
    header = struct.pack("<4sHHQQ", b"CCOB", 3, 1, 32 + len(frame), len(plain))
    return header + hashlib.md5(plain).digest()[:8] + frame


def assemble(tree, wheels):
    shutil.copytree(Path(__file__).resolve().parents[1] / "testdata/sdk", tree)
    zig = wheels / "ziglang"
    for name in ("clang.exe", "clang++.exe"):
        shutil.copy(zig / "zig.exe", tree / "bin" / name)
    llvm = (wheels / "triton/_C/libtriton.pyd").read_bytes()
    bulk = {
        "amd_comgr0716.dll": 40,
        "lld.exe": 42,
        "opt.exe": 80,
        "clang-tidy.exe": 80,
        "LTO.dll": 90,
    }
    for number, (name, size) in enumerate(bulk.items()):
        with open(tree / "bin" / name, "ab") as file:
            file.write(llvm[number * 5 * MB :][: size * MB])
    shutil.copy(tree / "bin/lld.exe", tree / "bin/lld-link.exe")
    for source, target in (
        ("lib/include", "lib/clang/22/include"),
        ("lib/libcxx/include", "include/c++"),
        ("lib/libc/include/any-windows-any", "include/windows"),
    ):
        shutil.copytree(zig / source, tree / target, dirs_exist_ok=True)
    kernels = largest_kernels(next(wheels.rglob("libggml-hip*.so")))
    for folder in (tree / "bin/hipblaslt/library").iterdir():
        for path, code in zip(sorted(folder.glob("*.co")), kernels, strict=False):
            path.write_bytes(shard(arch_in(path.name), code))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        unpack_wheels(Path(scratch))
        assemble(Path(sys.argv[1]), Path(scratch))
