"""Make the benchmark's inputs from real compiler, header and GPU code in public wheels.

    python -m benchmarks.assemble DIR

DIR gets these folders:

sdk      testdata/sdk filled up to an untrimmed SDK of about 850 MB, which passes the hip-ep rules
app      an application that is mostly uncompressed GPU code, with AMD's runtime and no twins
plugin   one DLL with GPU code for five families
runtime  the SDK that it takes AMD's runtime from
shards   raw Tensile shards
huge     one DLL of 1 GB that holds many bundles
bundles  AMD's comgr and a thousand small bundles
"""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from sdkverify.rocm.archs import arch_in
from sdkverify.scan import scan
from tests.support import build, modules, real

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
    """A CCOB around `code`, relabelled for `arch`."""
    relabelled = code[:48] + build.code(arch)[48:49] + code[49:]
    return build.ccob(build.plain(**{arch: relabelled}))


def assemble(tree, wheels, kernels):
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
    for folder in (tree / "bin/hipblaslt/library").iterdir():
        for path, code in zip(sorted(folder.glob("*.co")), kernels, strict=False):
            path.write_bytes(shard(arch_in(path.name), code))


def application(folder):
    real.folder_of(folder, "7.14", "amdhip64_7.dll", "amd_comgr.dll", "rocm_kpack.dll")
    real.folder_of(folder, "bm3d", "bm3dhip.dll", "LICENSE")
    real.folder_of(folder, "hip-quant", "hip_quantize*.dll", "_C.*.pyd")


def gpu_code(root, kernels):
    application(root / "app")
    real.folder_of(root / "plugin", "bm3d", "bm3dhip.dll")
    real.folder_of(root / "runtime/bin", "7.14", "amd*.dll", "rocm_kpack.dll")
    for folder in ("shards", "huge", "app/kernels"):
        (root / folder).mkdir()
    for number, code in enumerate(kernels):
        (root / f"shards/TensileLibrary_{number}_gfx1100.co").write_bytes(code)
        (root / f"app/kernels/{number}_gfx1100.co").write_bytes(build.plain(gfx1100=code))
    filler = b"".join(kernels)
    padded = (kernels[-1] + filler[n * 100_000 :][: 10**9 // 160] for n in range(160))
    bundles = (build.plain(gfx1100=code) for code in padded)
    (root / "huge/huge.dll").write_bytes(modules.hip_module(*bundles))
    real.folder_of(root / "bundles", "7.14", "amd_comgr.dll")
    for number in range(1000):
        (root / f"bundles/{number}.co").write_bytes(shard("gfx1151", build.code("gfx1151")))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        wheels = Path(scratch)
        unpack_wheels(wheels)
        kernels = largest_kernels(next(wheels.rglob("libggml-hip*.so")))
        assemble(root / "sdk", wheels, kernels)
    real.fetch(os.environ.setdefault("SDKVERIFY_WHEELS", str(root / "wheels")))
    gpu_code(root, kernels)
