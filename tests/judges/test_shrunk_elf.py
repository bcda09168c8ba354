"""Shrinks what real compilers and linkers make, for ld.so, strip, patchelf and comgr to judge."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import lief
import pytest

import sdkverify
from sdkverify.rewrites.code import StoreCode
from sdkverify.rewrites.run_path import SetRunPath
from sdkverify.scan.store import Spool
from tests.support import amd_child, build, real
from tests.support.judges import judge
from tests.support.rewriting import rewritten

pytestmark = [pytest.mark.judge, pytest.mark.skipif(sys.platform != "linux", reason="needs ld.so")]

ARCHS = ("gfx1030", "gfx1100")
ZSTD = StoreCode((), True)
LONG_RUN_PATH = SetRunPath(("$ORIGIN/" + "long/" * 40,))

# Stands in for HIP: it saves the bundle of each wrapper that a module registers.
RUNTIME = r"""
#include <stdio.h>
#include <string.h>
static int count;
void *__hipRegisterFatBinary(const char **wrapper) {
    const char *bundle = wrapper[1], *row = bundle + 32;
    unsigned long size = 0, fields[3];
    if (!memcmp(bundle, "CCOB", 4)) memcpy(&size, bundle + 8, 4);
    else for (int left = bundle[24]; left--; row += 24 + fields[2]) {
        memcpy(fields, row, 24);
        if (fields[0] + fields[1] > size) size = fields[0] + fields[1];
    }
    char name[32];
    sprintf(name, "registered%d", count++);
    FILE *file = fopen(name, "wb");
    fwrite(bundle, 1, size, file);
    fclose(file);
    return &count;
}
void __hipRegisterFunction(void) {}
void __hipRegisterFatBinaryEnd(void) {}
void __hipUnregisterFatBinary(void) {}
void __hipRegisterVar(void) {}
void __hipRegisterManagedVar(void) {}
void __hipRegisterSurface(void) {}
void __hipRegisterTexture(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}
"""
KERNEL = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
__attribute__((global)) void NAME(int *out) { *out = sizeof(__func__); }
"""
CATCHER = """
static void fail(int number) { throw number; }
extern "C" int run() { try { fail(42); } catch (int number) { return number; } return 1; }
"""
MAIN = 'extern "C" int run(); int main() { return run() != 42; }'
# A bundle with a symbol, as -fgpu-rdc exports one, and its wrapper.
WRAPPED_BUNDLE = """
.section .hip_fatbin, "a"
.balign 4096
.globl {name}
{name}: .incbin "{file}"
.size {name}, . - {name}
.section .hipFatBinSegment, "aw"
.balign 8
.long 0x48495046, 1
.quad {name}, 0
.section .note.GNU-stack, ""
"""

DRIVERS = {
    "old": ["--no-offload-new-driver"],
    "new": ["--offload-new-driver"],
    "old-rdc": ["--no-offload-new-driver", "-fgpu-rdc"],
    "new-rdc": ["--offload-new-driver", "-fgpu-rdc"],
}
KINDS = {"library": ["-shared"], "pie": ["-pie", "main.o"], "fixed": ["-no-pie", "main.o"]}
RELR = "-Wl,-z,pack-relative-relocs"
HIP = ["-nogpulib", *(f"--offload-arch={arch}" for arch in ARCHS)]


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    """A folder with the stand-in runtime, and two kernels as each offload driver compiles them."""
    folder = tmp_path_factory.mktemp("hip")
    sources = {"hip.c": RUNTIME, "catcher.cpp": CATCHER, "main.cpp": MAIN}
    sources |= {f"{name}.hip": KERNEL.replace("NAME", name) for name in ("one", "three")}
    for name, text in sources.items():
        (folder / name).write_text(text)
    judge("gcc")("-shared", "-fPIC", "hip.c", "-o", "libamdhip64.so", cwd=folder)
    judge("g++")("-c", "-fPIC", "catcher.cpp", "main.cpp", cwd=folder)
    for driver, options in DRIVERS.items():
        for name in ("one", "three"):
            files = ["-c", f"{name}.hip", "-o", f"{name}-{driver}.o"]
            judge("clang++-22")(*HIP, *options, "-nogpuinc", "-fPIC", "-O1", *files, cwd=folder)
    return folder


def linked(workshop, kind, linker, driver, *options):
    """Link a module of two bundles in the current folder, and return its bytes."""
    objects = [f"one-{driver.removesuffix('-rdc')}.o", f"three-{driver}.o", "catcher.o"]
    if "rdc" in driver:
        options += ("--hip-link", "-no-hip-rt", *HIP, *DRIVERS[driver])
    options += (f"-fuse-ld={linker}", "-L.", "-lamdhip64", "-o", Path("module").absolute())
    judge("clang++-22")(*KINDS[kind], *objects, "-Wl,--build-id", *options, cwd=workshop)
    return Path("module").read_bytes()


def saved(content):
    Path("module").unlink()
    Path("module").write_bytes(content)
    Path("module").chmod(0o755)


def registered(workshop, kind):
    """Load the module, have it catch an exception, and return the bundles that it registers."""
    load = "import ctypes, sys; sys.exit(ctypes.CDLL('./module').run() != 42)"
    command = [sys.executable, "-Sc", load] if kind == "library" else ["./module"]
    subprocess.run(command, env={**os.environ, "LD_LIBRARY_PATH": str(workshop)}, check=True)
    paths = sorted(Path().glob("registered*"))
    bundles = [path.read_bytes() for path in paths]
    for path in paths:
        path.unlink()
    return bundles


def code_in(bundles):
    """Return, for each bundle, the digest of the code that AMD's comgr gives for each arch."""
    requests = []
    for number, bundle in enumerate(bundles):
        Path(f"bundle{number}").write_bytes(bundle)
        requests.append(f"bundle{number}={','.join(ARCHS)}")
    comgr = real.linux_rocm() / "lib/libamd_comgr.so"
    answers = json.loads(judge(sys.executable)(amd_child.__file__, "unbundled", comgr, *requests))
    assert all(digest for (answer,) in answers for digest in answer.values())
    return answers


def set_run_path_with_lief():
    binary = lief.ELF.parse("module")
    binary.add(lief.ELF.DynamicEntryRunPath("$ORIGIN/" + "long/" * 40))
    binary.write("module")


def set_run_path():
    with contextlib.closing(Spool()) as spool:
        saved(LONG_RUN_PATH.apply(None, Path("module").read_bytes(), spool, None).new[:])


def set_run_path_and_strip():
    set_run_path()
    judge("strip")("module")


EDITS = {
    "run path": set_run_path_and_strip,
    "strip": lambda: judge("strip")("module"),
    "llvm-strip": lambda: judge("llvm-strip-22")("module"),
    "patchelf": lambda: judge("patchelf")("--set-rpath", "$ORIGIN/" + "long/" * 40, "module"),
}
MODULES = [
    *((kind, linker, "old") for kind in KINDS for linker in ("bfd", "lld")),
    ("library", "bfd", "new", RELR),
    ("library", "lld", "new", RELR),
    ("pie", "bfd", "old", RELR),
    ("pie", "lld", "new"),
    ("fixed", "bfd", "new"),
    ("library", "bfd", "old-rdc"),
    ("library", "lld", "old-rdc", RELR),
    ("library", "lld", "new-rdc"),
    ("library", "bfd", "old", "-Wl,-z,noseparate-code"),
]


@pytest.mark.parametrize("recipe", MODULES, ids=" ".join)
def test_a_shrunk_module_works_as_it_did_also_after_other_tools(workshop, recipe):
    old = linked(workshop, *recipe)
    before = registered(workshop, recipe[0])
    result = rewritten(ZSTD, old, "module")
    assert result.skipped == ()
    assert len(result.content) < len(old)
    saved(result.content)
    after = registered(workshop, recipe[0])
    assert {bundle[:4] for bundle in after} == {b"CCOB"}
    digests = code_in(before + after)
    assert digests[: len(before)] == digests[len(before) :]
    for name, edit in EDITS.items():
        saved(result.content)
        edit()
        assert registered(workshop, recipe[0]) == after, name


@pytest.mark.parametrize(
    ("kind", "linker", "edit"),
    [
        *itertools.product(KINDS, ["bfd", "lld"], [EDITS["patchelf"], set_run_path]),
        *itertools.product(["library", "pie"], ["bfd", "lld"], [set_run_path_with_lief]),
    ],
)
def test_a_module_is_shrunk_after_its_run_path_was_set(workshop, kind, linker, edit):
    saved(rewritten(ZSTD, old := linked(workshop, kind, linker, "old"), "module").content)
    expected = registered(workshop, kind)
    saved(old)
    edit()
    result = rewritten(ZSTD, Path("module").read_bytes(), "module")
    assert result.after.size < result.before.size, result.skipped
    saved(result.content)
    assert registered(workshop, kind) == expected


def test_with_no_header_to_spare_the_freed_bytes_are_zeros(workshop):
    old = linked(workshop, "library", "bfd", "old", "-Wl,--build-id=none")
    before = registered(workshop, "library")
    result = rewritten(ZSTD, old, "module")
    assert len(result.content) == len(old)
    saved(result.content)
    EDITS["strip"]()
    after = registered(workshop, "library")
    assert after != before
    assert code_in(after) == code_in(before)


def test_segments_stay_in_step_with_large_pages(workshop):
    old = linked(workshop, "library", "lld", "old", "-Wl,-z,max-page-size=16384")
    result = rewritten(ZSTD, old, "module")
    assert len(old) - len(result.content) == 16384
    saved(result.content)
    assert len(registered(workshop, "library")) == 2


def test_each_of_several_bundles_symbols_gets_its_own_new_size():
    lines = []
    for number, archs in enumerate([ARCHS, ARCHS[:1]]):
        Path(f"bundle{number}").write_bytes(build.plain(*archs))
        lines.append(WRAPPED_BUNDLE.format(name=f"__hip_fatbin_{number}", file=f"bundle{number}"))
    Path("tree").mkdir()
    options = ["-shared", "-Wl,--build-id", "-xassembler", "-", "-o", "tree/liba.so"]
    judge("gcc")(*options, input="".join(lines))
    sdkverify.trim("tree", in_place=True, shrink=True, assume_zstd=True)

    binary = lief.ELF.parse("tree/liba.so")
    code = binary.get_section(".hip_fatbin")
    first, second = (binary.get_dynamic_symbol(f"__hip_fatbin_{number}") for number in (0, 1))
    last = bytes(code.content)[second.value - code.virtual_address :]
    assert last.startswith(b"CCOB")
    assert first.size == second.value - first.value
    assert second.size == int.from_bytes(last[8:12], "little")


@pytest.mark.parametrize("use", [".data; .quad {}", ".text; mov ${}, %edi"], ids=["data", "code"])
def test_a_fixed_program_that_holds_a_bundles_address_is_left_alone(workshop, use):
    linked(workshop, "fixed", "lld", "old")
    address = lief.ELF.parse("module").get_section(".hip_fatbin").virtual_address
    Path("use.s").write_text(use.format(address) + "\n")
    module = linked(workshop, "fixed", "lld", "old", Path("use.s").absolute())
    assert rewritten(ZSTD, module, "module").skipped == (
        "it takes the address of a bundle without a wrapper",
    )


def test_a_real_library_shrinks_and_loads_over_the_real_runtime():
    rocm = real.linux_rocm()
    with zipfile.ZipFile(real.wheel("cyllama")) as wheel:
        wheel.extractall("app", [name for name in wheel.namelist() if "libggml" in name])
    (library,) = Path("app").rglob("libggml-hip*")
    old_size = library.stat().st_size
    Path("hip").mkdir()
    result = rewritten(ZSTD, library.read_bytes(), library.name)
    assert result.after.size <= 0.23 * old_size
    library.write_bytes(result.content)
    for name in ("libhipblas.so.2", "librocblas.so.4"):
        judge("gcc")("-shared", "-xc", os.devnull, "-o", f"hip/{name}")
    lazily = f"ctypes.CDLL(None).dlopen({bytes(library)}, {os.RTLD_LAZY})"
    folders = {"LD_LIBRARY_PATH": f"{rocm / 'lib'}:hip"}
    judge(sys.executable)("-c", f"import ctypes; assert {lazily}", env={**os.environ, **folders})
