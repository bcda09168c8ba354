"""What AMD's comgr, the Windows loader and LLVM make of rewritten files."""

import hashlib
import struct
from pathlib import Path

import pytest

from sdkverify.rewrites.code import StoreCode
from sdkverify.rocm.archs import parse_archs
from tests.support import amd, build, modules, real
from tests.support.judges import judge
from tests.support.rewriting import rewritten

pytestmark = pytest.mark.judge

ZSTD = StoreCode((), True)
TWO = build.plain("gfx1100", "gfx1151")

# The wheel, the module, a family, and the most that may remain with all archs and with the family.
MODULES = [
    ("bm3d", "bm3dhip.dll", "gfx115x", 0.12, 0.055),
    ("hip-quant", "_C.*.pyd", "gfx110x", 0.095, 0.055),
    ("hip-quant", "hip_quantize.dll", "gfx120x", 0.14, 0.07),
    ("hip-quant", "hip_quantize_rocm721.dll", "gfx120x", 0.14, 0.07),
]


def saved(name, content):
    Path(name).write_bytes(content)
    return Path(name).absolute()


@pytest.mark.parametrize(("wheel", "pattern", "family", "whole", "narrow"), MODULES)
def test_comgr_gives_the_same_code_from_a_real_module(wheel, pattern, family, whole, narrow):
    path, archs = real.file(wheel, pattern), parse_archs(family)
    old = path.read_bytes()
    every, some = rewritten(ZSTD, old), rewritten(StoreCode(archs, True), old)
    assert len(every.content) <= whole * len(old)
    assert len(some.content) <= narrow * len(old)

    ids = {entry.id for bundle in every.before.bundles for entry in bundle.entries}
    targets = ",".join(sorted(name.partition("--")[2] for name in ids))
    paths = [path, saved("every.dll", every.content), saved("some.dll", some.content)]
    comgr = real.file("7.14", "amd_comgr.dll")
    before, after, narrowed = amd.ask("unbundled", comgr, *(f"{p}={targets}" for p in paths))
    assert len(before) == len(every.before.bundles)
    assert all(digest for bundle in before for digest in bundle.values())
    assert after == before
    assert narrowed == [{t: b[t] if t in archs else None for t in b} for b in before]


def test_a_real_module_still_loads():
    folder = real.folder_of("app", "bm3d", "*.dll")
    new = rewritten(StoreCode(("gfx1151",), True), (folder / "bm3dhip.dll").read_bytes()).content
    assert amd.ask("loads", saved(folder / "bm3dhip.dll", new))


@pytest.mark.parametrize("wheel", ["7.1", "7.14"])
def test_comgr_reads_every_form(wheel):
    code = build.code("gfx1151")
    featured = code[:48] + struct.pack("<I", 0xE3F) + code[52:]
    extras = {"debug": "section", "tail": modules.SYMBOLS + b"overlay", "symbols": 1}
    module = modules.with_checksum(modules.hip_module(build.plain("gfx942"), TWO, **extras))
    drop = StoreCode(("gfx1151",), False)
    cases = [(ZSTD, code), (ZSTD, build.ccob(TWO, "zlib")), (ZSTD, module), (drop, module)]
    cases += [(drop, build.ccob(TWO, "zlib", 2)), (drop, build.ccob(TWO)), (drop, TWO)]
    paths = [saved(f"{n}.bin", rewritten(*case).content) for n, case in enumerate(cases)]
    right, wrong = "gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack+"
    requests = [f"{path}=gfx1151" for path in paths]
    path = saved("featured.co", rewritten(ZSTD, featured).content)
    requests += [f"{path}={right}", f"{path}={wrong}"]
    *answers, matching, other = amd.ask("unbundled", real.file(wheel, "amd_comgr*"), *requests)
    assert [bundles[-1]["gfx1151"] for bundles in answers] == [hashlib.sha256(code).hexdigest()] * 7
    assert matching == [{right: hashlib.sha256(featured).hexdigest()}]
    assert other == [{wrong: None}]


@pytest.mark.parametrize("version", [19, 22])
def test_the_bundler_reads_new_bundles(version):
    bundler, target = judge(f"clang-offload-bundler-{version}"), "hipv4-amdgcn-amd-amdhsa--gfx1151"
    for zstd, old in [(True, TWO), (True, build.code("gfx1151")), (False, TWO)]:
        saved("in", rewritten(StoreCode(("gfx1151",), zstd), old).content)
        listed = bundler("--list", "--type=o", "--input=in").split()
        assert sorted(listed) == [target, "host-x86_64-unknown-linux-gnu-"]
        bundler("--unbundle", "--type=o", "--input=in", f"--targets={target}", "--output=out")
        assert Path("out").read_bytes() == build.code("gfx1151")


def test_readobj_sees_only_sizes_and_offsets_change():
    readobj = judge("llvm-readobj-22")
    old = modules.hip_module(TWO, TWO, debug="section", tail=modules.SYMBOLS, symbols=1)
    options = ["--headers", "--symbols", "--coff-debug-directory", "--coff-basereloc"]
    before, after = (
        readobj(*options, saved("m.dll", content)).splitlines()
        for content in (old, rewritten(ZSTD, old).content)
    )
    changed = {a.split(":")[0].strip() for a, b in zip(before, after, strict=True) if a != b}
    moved = {"PointerToRawData", "PointerToSymbolTable"}
    assert changed == {"RawDataSize", "SizeOfInitializedData", *moved}
    assert "kernels.pdb" in "".join(after)
    assert "a_long_named_item" in "".join(after)
