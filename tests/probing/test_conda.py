"""A real Linux SDK: conda-forge's HIP and clang, with HIP's headers."""

import os
import shutil
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail, failures, statuses
from tests.support import real
from tests.support.build import ccob, plain
from tests.support.judges import judge
from tests.support.tree import rules, summary

pytestmark = pytest.mark.judge

COMPILER = [
    "bin/{clang-19,lld}",
    "include/{hip/**,omp.h}",
    "lib/{clang,amdgcn}/**",
    "lib/lib{LLVM,clang-cpp,stdc++,gcc_s,z,zstd,xml2,iconv,lzma,icu*}.so*",
]
RUNTIME = ["lib/lib{amdhip64,amd_comgr,hiprtc*,hsa-runtime64,numa,drm*,pciaccess,elf,bz2}.so*"]
MIXED = """
[[waive]]
check = "version-mismatch"
path = "include/hip/hip_version.h"
reason = "the headers are of HIP 7.1, and the runtime of 6.3"
"""


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


@pytest.fixture
def sdk():
    """The SDK in a folder of its own. Only its headers may be edited: the rest is shared."""
    folder = Path("my trée 火").absolute()
    for part in ("bin", "lib"):
        source = real.linux_rocm() / part
        shutil.copytree(source, folder / part, symlinks=True, copy_function=link_or_copy)
    shutil.copytree(real.hip_headers(), folder / "include/hip")
    (folder / "lib/clang/19/include/omp.h").unlink()  # a link to a package that is not there
    return folder


def keep(patterns):
    return rules(f'[[keep]]\nwithin = "**"\nonly = {patterns}\n{MIXED}')


def pack(sdk, patterns):
    return sdkverify.pack(
        sdk, out="dist", rules=keep(patterns), name="sdk", archive="tar.zst", level=1, run=True
    )


def trimmed(sdk, patterns):
    assert sdkverify.trim(sdk, out="trimmed", rules=keep(patterns)).ok
    return Path("trimmed")


def test_compiler_and_runtime_pass_and_are_packed(sdk, monkeypatch):
    monkeypatch.setenv("HIPRTC_COMPILE_OPTIONS_APPEND", "--no-such-option")
    monkeypatch.setenv("HIP_DEVICE_LIB_PATH", "/absent")
    result = pack(sdk, COMPILER + RUNTIME)
    assert summary(result, "error") == set()
    assert {run.probe for run in result.runs if run.status == "passed"} == {
        "load",
        "compile",
        "build",
    }
    assert list(Path("dist").glob("*.tar.zst"))


def test_nothing_is_written_with_a_damaged_header(sdk):
    with (sdk / "include/hip/amd_detail/amd_hip_runtime.h").open("a") as header:
        header.write("\nno C++ at all;\n")
    (finding,) = failures(pack(sdk, COMPILER + RUNTIME))
    assert "gfx1100: include/hip/amd_detail/amd_hip_runtime.h:" in finding.message
    assert not list(Path().glob("dist/*"))


def test_nothing_is_written_without_the_linker(sdk, monkeypatch):
    monkeypatch.setenv("PATH", f"{sdk / 'bin'}{os.pathsep}{os.environ['PATH']}")
    (finding,) = failures(pack(sdk, ["bin/clang-19", *COMPILER[1:], *RUNTIME]))
    assert "lld is not beside it" in finding.message
    assert not list(Path().glob("dist/*"))


def embedding(bundle, path, *options, slip=0):
    """Link a module that registers one bundle, as clang's host code does."""
    Path("bundle").write_bytes(bundle)
    text = (
        '.section .hip_fatbin,"a"\n.p2align 12\nfat: .incbin "bundle"\n'
        f'.section .hipFatBinSegment,"aw"\n.ascii "FPIH"\n.long 1\n.quad fat+{slip}, 0\n'
        '.section .note.GNU-stack,"",@progbits\n.text\n.globl main\nmain: ret\n'
    )
    judge("gcc")("-xassembler", "-", *options, "-o", path, input=text)


def test_comgr_unbundles_what_a_module_registers(sdk):
    tree = trimmed(sdk, [COMPILER[-1], "lib/libamd_comgr.so*"])
    bundle = plain("gfx1100")
    embedding(bundle, tree / "libplain.so", "-shared")
    embedding(ccob(bundle, version=2), tree / "libsmall.so", "-shared")
    embedding(bundle, tree / "librelr.so", "-shared", "-Wl,-z,pack-relative-relocs")
    embedding(bundle, tree / "fixed", "-no-pie")
    embedding(bundle, tree / "libslipped.so", "-shared", slip=8)
    result = sdkverify.verify(tree, run=True)
    found = {name: status for (name, _), status in statuses(result, "unbundle").items()}
    assert found == {
        **dict.fromkeys(["libplain.so", "libsmall.so", "librelr.so", "fixed"], "passed"),
        "libslipped.so": "failed",
    }
    assert "no bundle" in detail(result, "unbundle", "libslipped.so")
