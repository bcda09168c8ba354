"""The main jobs on public wheels that carry AMD's own DLLs, judged by those DLLs."""

import hashlib
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import sdkverify
from tests.support import amd, build, modules, real
from tests.support.tree import Tree, summary

pytestmark = pytest.mark.judge

RUNTIME = ("amdhip64_7.dll", "amd_comgr.dll", "rocm_kpack.dll")


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    """AMD's 7.14 DLLs in an SDK's layout."""
    root = tmp_path_factory.mktemp("rocm")
    real.folder_of(root / "bin", "7.14", *RUNTIME, "hiprtc*.dll", "*fft.dll")
    components = ("hip", "amd_comgr", "rocm-kpack", "rocfft")
    return Tree({f"share/doc/{name}/LICENSE.txt": b"MIT" for name in components}).directory(root)


@pytest.mark.parametrize(
    ("name", "hip", "findings"),
    [
        ("7.14", "7.14", {("warning", "kpack-missing")}),
        ("7.1", "7.1", {("note", "dll-missing")}),
        ("no-comgr", "7.14", {("error", "dll-missing")}),
    ],
)
def test_wheel(name, hip, findings):
    result = sdkverify.verify(real.wheel(name), deep=True)
    assert {(finding.severity, finding.check) for finding in result.findings} == findings
    assert sdkverify.inspect(real.file(name, "hiprtc0*.dll")).versions.hip == hip


def test_a_mix_of_releases():
    real.folder_of("mix", "7.14", *RUNTIME)
    assert summary(sdkverify.verify(real.folder_of("mix", "7.1", "hiprtc0701.dll"))) == {
        ("dll-missing", "amd_comgr0701.dll"),
        ("version-mismatch", "hiprtc0701.dll"),
    }


@pytest.mark.parametrize("name", ["7.14", "7.1"])
def test_every_half_zeroed_dll_is_caught(name):
    folder = real.folder_of("zeroed", name, "*.dll")
    for path in folder.iterdir():
        size = path.stat().st_size
        with open(path, "r+b") as file:
            file.truncate(size // 2)
            file.truncate(size)
    damaged = [f for f in sdkverify.verify(folder).findings if f.check == "unreadable-file"]
    assert {p for f in damaged for p in f.paths} == {path.name for path in folder.iterdir()}


def test_the_packed_hiprtc_compiles(rocm):
    archive = sdkverify.pack(rocm, archs="gfx1170", level=1).archive
    assert archive.name == "rocm-dist-windows-gfx1170-7.14.tar.gz"
    with tarfile.open(archive.path) as tar:
        tar.extractall(filter="data")
    assert amd.ask("compiles", Path("rocm/bin/hiprtc0714.dll").absolute(), "gfx1170")


def test_a_deployed_and_shrunk_plugin_loads_and_passes_the_probes(rocm):
    app = real.folder_of("app", "bm3d", "bm3dhip.dll")
    result = sdkverify.deploy(app, from_=rocm, out="out", shrink=True, archs="gfx115x")
    licences = {f"licenses/{name}/LICENSE.txt" for name in ("hip", "amd_comgr", "rocm-kpack")}
    assert {file.path for file in result.added} == {*RUNTIME, *licences}
    (rewritten,) = result.rewritten
    assert rewritten.new_size <= 0.055 * rewritten.old_size
    assert amd.ask("loads", Path("out/bm3dhip.dll").absolute())
    probed = sdkverify.verify("out", archs="gfx115x", run=True, runner=real.runner(), strict=True)
    assert probed.ok, probed.findings
    assert {run.probe for run in probed.runs if run.status == "passed"} == {"load", "unbundle"}


def test_the_wheel_without_comgr_comes_out_whole(rocm):
    options = {"archive": "wheel", "level": 1, "run": True, "runner": real.runner()}
    result = sdkverify.pack(real.wheel("no-comgr"), from_=rocm, **options)
    assert [run.status for run in result.runs if run.probe == "compile"] == ["passed"]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--target=site"]
    wanted = ["--platform=win_amd64", "--only-binary=:all:", "--ignore-requires-python"]
    subprocess.run([*pip, *wanted, result.archive.path], check=True, capture_output=True)
    (hiprtc,) = Path("site").absolute().rglob("hiprtc0714.dll")
    assert amd.ask("compiles", hiprtc, "gfx1151")


def test_kpack_finds_the_pack_of_a_dll_deployed_flat():
    split = modules.split_module("rand", "../.kpack/rand_@GFXARCH@.kpack")
    pack = modules.kpack("gfx1151", "rand")
    sdk = Tree({"bin/rocrand.dll": split, ".kpack/rand_gfx1151.kpack": pack})
    app = Tree({"a.exe": build.pe()})
    assert sdkverify.deploy(app.zip(), from_=sdk.zip(), add="rocrand.dll", out="out").ok
    loader, dll = real.file("7.14", "rocm_kpack.dll"), Path("out/rocrand.dll").absolute()
    digest = hashlib.sha256(build.code("gfx1151")).hexdigest()
    assert amd.ask("kpack_code", loader, "gfx1151", dll) == [digest]
