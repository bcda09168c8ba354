"""ld.so and conda-forge's HIP judge what deploy makes of real programs."""

import hashlib
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import sdkverify
from sdkverify.rocm.linux import is_glibc
from tests.support import real
from tests.support.judges import judge
from tests.support.tree import LINUX_SDK

pytestmark = [pytest.mark.judge, pytest.mark.skipif(sys.platform != "linux", reason="it runs ELF")]

# It declares what it calls, and so needs no headers.
PROGRAM = r"""
#include <dlfcn.h>
#include <stdio.h>
extern "C" int hipRuntimeGetVersion(int*);
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
__attribute__((global)) void twice(int* x) { *x *= 2; }
#define CALL(name) ((int (*)(...))dlsym(hiprtc, name))
int main() {
  int version = 0;
  hipRuntimeGetVersion(&version);
  printf("HIP %d\n", version / 100000);
  if (void* hiprtc = dlopen("libhiprtc.so.6", RTLD_NOW)) {
    void* program;
    size_t size = 0;
    const char* options[] = {"--offload-arch=gfx1100"};
    const char* source = "__global__ void k(int* x) { *x = threadIdx.x; }";
    CALL("hiprtcCreateProgram")(&program, source, "k.cu", 0, nullptr, nullptr);
    int status = CALL("hiprtcCompileProgram")(program, 1, options);
    CALL("hiprtcGetCodeSize")(program, &size);
    printf("compiled %d\n", status == 0 && size > 0);
  }
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int c; (c = fgetc(maps)) != EOF;) putchar(c);
}
"""


@pytest.fixture(scope="module")
def main_object(tmp_path_factory):
    """A compiled HIP program with one kernel."""
    clang, folder = judge(real.linux_rocm() / "bin/clang-19"), tmp_path_factory.mktemp("hip")
    (folder / "main.hip").write_text(PROGRAM)
    options = ["--offload-arch=gfx1100", "-nogpuinc", "-nogpulib", "-fPIC", "-fno-exceptions"]
    options += ["-x", "hip", "-isystem", "/usr/include", "-c", "main.hip"]
    # This clang comes with no bundler.
    clang(*options, "--cuda-device-only", "--no-gpu-bundle-output", "-o", "code", cwd=folder)
    code, name = (folder / "code").read_bytes(), b"hipv4-amdgcn-amd-amdhsa--gfx1100"
    head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 4096, len(code), len(name)) + name
    (folder / "bundle").write_bytes(head.ljust(4096, b"\0") + code)
    embed = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", "bundle"]
    clang(*options, "--cuda-host-only", *embed, cwd=folder)
    return folder / "main.o"


def link(main_object, *options):
    lib = real.linux_rocm() / "lib"
    Path("app/bin").mkdir(parents=True)
    libraries = [f"-L{lib}", f"-Wl,-rpath-link,{lib}", "-lamdhip64", "-ldl"]
    judge("gcc")(main_object, "-o", "app/bin/app", *libraries, *options)


def run_alone(root):
    """Run a deployed program, check where its libraries are from, and return what it printed."""
    root = Path(root).resolve()
    printed = judge(root / "bin/app")(env={}, cwd="/")
    mapped = {Path(line.split()[-1]) for line in printed.splitlines() if ".so" in line}
    shipped = {path for path in (root / "lib").iterdir() if not path.is_symlink()}
    assert {path for path in mapped if not is_glibc(path.name)} == shipped
    assert len({hashlib.sha256(path.read_bytes()).digest() for path in shipped}) == len(shipped)
    assert str(real.linux_rocm()) not in judge("ldd")(root / "bin/app", env={})
    return printed


def test_a_program_with_the_builders_run_path_is_packed(main_object):
    link(main_object, f"-Wl,-rpath,{real.linux_rocm()}/lib")
    result = sdkverify.pack("app", from_=real.linux_rocm(), name="app.tar.zst", level=1, flat=True)
    assert [file.path for file in result.rewritten] == ["bin/app"]
    Path("elsewhere").mkdir()
    judge("tar")("-xf", result.archive.path, "-C", "elsewhere")
    assert "HIP 603\n" in run_alone("elsewhere")


def test_a_program_with_no_run_path_compiles_a_kernel(main_object):
    link(main_object)
    result = sdkverify.deploy("app", from_=real.linux_rocm(), add="libhiprtc.so*", out="out")
    assert [file.path for file in result.rewritten] == ["bin/app"]
    shutil.move("out", "elsewhere")
    assert "compiled 1\n" in run_alone("elsewhere")
    assert sdkverify.verify("elsewhere", strict=True).ok


LINKS = [
    *(f"-fuse-ld={ld} {kind}" for ld in ("bfd", "gold", "lld") for kind in ("-pie", "-no-pie")),
    "-Wl,-z,pack-relative-relocs",
    "-Wl,-rpath,/b -s",
    "-Wl,--build-id=none,--hash-style=sysv,-z,noseparate-code,-z,max-page-size=0x200000",
]
TOOLS = {
    "strip": ["strip"],
    "llvm-strip": ["llvm-strip-22"],
    "patchelf": ["patchelf", "--add-rpath", "$ORIGIN/../more"],
}


@pytest.mark.parametrize("options", LINKS)
def test_a_longer_run_path_loads_also_after_strip_and_patchelf(options):
    zeros = "static volatile char zeros[1 << 20];"  # the new names must lie beyond them
    Path("lib.cpp").write_text(zeros + "int f(int x) { zeros[999999] = x; throw x; }")
    Path("main.cpp").write_text(
        'int f(int); extern "C" int puts(const char*); const char* words[] = {"no", "caught"};'
        + zeros
        + "int main() { try { f(1 + zeros[999999]); } catch (int x) { puts(words[x]); } }"
    )
    for folder in ("app/bin", "app/own"):
        Path(folder).mkdir(parents=True)
    compiler, flags = judge("clang++-22"), options.split()
    compiler("-shared", "-fPIC", "lib.cpp", "-o", "app/own/libf.so", "-Wl,-rpath,/b", flags[0])
    compiler("main.cpp", "-o", "app/bin/app", "-Lapp/own", "-lf", *flags)
    assert len(sdkverify.deploy("app", from_=LINUX_SDK, out="out").rewritten) == 2
    for file in ("bin/app", "own/libf.so"):
        assert judge("readelf")("-n", f"out/{file}") == judge("readelf")("-n", f"app/{file}")
        assert subprocess.run(["readelf", "-a", f"out/{file}"], capture_output=True).stderr == b""
    compiler("main.cpp", "-o", "linked", "-Lout/own", "-lf", flags[0])
    for name, (tool, *arguments) in TOOLS.items():
        shutil.copytree("out", name)
        judge(tool)(*arguments, f"{name}/bin/app", f"{name}/own/libf.so")
    judge("patchelf")("--add-rpath", "$ORIGIN/../more", "strip/bin/app", "strip/own/libf.so")
    for folder in ("out", *TOOLS):
        assert judge(Path(folder, "bin/app").absolute())(env={}) == "caught\n", folder
        assert sdkverify.verify(folder).ok
