"""Our parsers, and the tests' own writers, against LLVM."""

import re
import sys
from pathlib import Path

import pytest

import sdkverify
from sdkverify.scan import scan
from tests.support import build
from tests.support.judges import judge
from tests.support.tree import PARTS, ROOT, SDK, Tree


def test_bundles_agree_with_the_bundler(sdk):
    bundler = judge("clang-offload-bundler-22")
    tree = sdk.remove("*gfx115[023]*", "*gfx1170*", "bin/hipblaslt.dll")
    tree.update(Tree.read(PARTS).remove("no-processor.co"))
    for version in (1, 2, 3):
        tree.put(f"own{version}.co", build.ccob(build.plain("gfx942", "gfx1151"), version=version))
    rows = [row for row in sdkverify.bundles(tree.tar()).bundles if row.container != "elf"]
    assert len(rows) == 14
    for row in rows:
        Path("in").write_bytes(tree[row.path][row.offset : row.offset + row.size])
        listed = bundler("--list", "--type=o", "--input=in").split()
        assert {e.id for e in row.entries} == {i for i in listed if not i.startswith("host")}
        last = row.entries[-1]
        bundler("--unbundle", "--type=o", "--input=in", f"--targets={last.id}", "--output=out")
        assert Path("out").stat().st_size == last.size


def test_modules_agree_with_readobj(sdk):
    readobj = judge("llvm-readobj-22")
    sdk.update(Tree.read(PARTS))
    for machine in ("x64", "x86", "arm64"):
        sdk.put(f"{machine}/own.dll", build.pe(["b", "a"], {"x.dll": ["f", "g"]}, machine=machine))
    folder = sdk.directory()
    modules = [pair for pair in scan(folder).modules if pair[1].platform == "windows"]
    assert len(modules) == 21
    for file, module in modules:
        text = readobj("--coff-imports", "--coff-exports", folder / file.path)
        imports = {
            (dll, "delay" if delayed else "import", tuple(n or f"#{o}" for n, o in symbols))
            for delayed, dll, body in re.findall(
                r"(?ms)^(Delay)?Import \{\n  Name: (\S+)(.*?)^\}", text
            )
            for symbols in [re.findall(r"Symbol: (\S*) \((\d+)\)", body)]
        }
        assert {(i.name, i.how, i.symbols) for i in module.imports if i.how != "loaded"} == imports
        assert set(module.exports) == set(re.findall(r"Ordinal: \d+\n  Name: (\S+)", text))


def test_make_py_remakes_a_sound_sdk():
    for name in ("clang-22", "lld-link-22", "clang-offload-bundler-19", "cmake"):
        judge(name)
    Path("make.py").write_bytes((ROOT / "testdata/make.py").read_bytes())
    judge(sys.executable)("make.py")
    assert Tree.read("sdk").keys() == Tree.read(SDK).keys()
    assert Tree.read("parts").keys() == Tree.read(PARTS).keys()
    for sample in ("linux-sdk.tar.gz", "linux-app.tar.gz", "zlib-sdk.tar.gz"):
        assert Tree.unpack(sample).keys() == Tree.unpack(ROOT / "testdata" / sample).keys()
    assert sdkverify.pack("sdk", rules="hip-ep", deep=True, strict=True).ok
    assert sum(map(len, Tree.read(ROOT / "testdata").values())) < 10**6


pytestmark = pytest.mark.judge
