"""Which files --shrink and --gemm change, and which they leave."""

import os
import stat

import pytest

import sdkverify
from tests.support import build, modules
from tests.support.build import ccob, code, plain
from tests.support.tree import ARCHS, COMGR, LIBRARY, SHARD, Tree, fresh, part, rules, summary


def shrunk(tree, **options):
    result = sdkverify.trim(tree.tar(), shrink=True, out=(out := fresh()), **options)
    assert result.ok, result.findings
    new = Tree.read(out)
    assert sum(result.saved.values()) == sum(map(len, tree.values())) - sum(map(len, new.values()))
    assert {file.path for file in result.rewritten} == {p for p in new if new[p] != tree[p]}
    return result, new


def skipped(result):
    notes = (finding for finding in result.findings if finding.check == "shrink-skipped")
    return {path: note.message for note in notes for path in note.paths}


def test_a_zlib_tree_passes_after_one_pack(sdk):
    source = build.zlib_twin(sdk).put(f"{SHARD}.co", code("gfx1151")).tar()
    assert "--shrink" in sdkverify.bundles(source, require="zstd").findings[0].fix
    archive = sdkverify.pack(source, rules="hip-ep", shrink=True, strict=True).archive
    assert sdkverify.bundles(archive.path, require="zstd", deep=True).ok


def test_other_archs_go_and_a_second_run_changes_nothing(app, sdk):
    tree = Tree(sdk | {f"bin/{path}": content for path, content in app.items()})
    result, once = shrunk(tree, archs="gfx1151")
    assert result.saved.keys() == {"archs", "entries", "compression"}
    assert list(sdkverify.bundles(once.tar()).archs) == ["gfx1151"]
    assert shrunk(once, archs="gfx1151")[1] == once
    assert shrunk(tree)[1].keys() == tree.keys()


@pytest.mark.parametrize(
    ("comgr", "reason"),
    [
        (build.comgr(build.READS_V3, build.ZLIB, build.NO_ZSTD), "built without zstd"),
        (build.comgr(build.READS_V3, build.ZLIB), "is unknown"),
    ],
)
def test_a_comgr_without_zstd_keeps_its_zlib(comgr, reason):
    tree = Tree({"k.co": ccob(plain(*ARCHS), "zlib"), "amd_comgr.dll": comgr})
    result, new = shrunk(tree, archs="gfx1151", assume_zstd=True)
    (bundle,) = sdkverify.bundles(new.tar()).bundles
    assert (bundle.compression, len(bundle.entries)) == ("zlib", 1)
    assert reason in skipped(result)["k.co"]
    assert "--shrink" not in sdkverify.bundles(tree.tar(), require="zstd").findings[0].fix


def test_with_no_comgr_only_on_the_users_word(app, sdk):
    result, new = shrunk(app)
    assert (new, "--assume-zstd" in skipped(result)["backend.dll"]) == (app, True)
    runtime = Tree({path: sdk[path] for path in (COMGR, "bin/amdhip64_7.dll")})
    for options in ({"assume_zstd": True}, {"with_": runtime.tar()}):
        assert len(shrunk(app, **options)[1]["backend.dll"]) < len(app["backend.dll"]) / 4


def test_what_is_left_alone(sdk):
    noted = {
        "bin/signed.dll": modules.signed(modules.hip_module(plain(*ARCHS))),
        "lib/fat.so": part("libfat.so") + b"appended data",
        "bin/other.co": plain("gfx942"),
        "bin/k.fatbin": plain(*ARCHS),
    }
    silent = {
        f"{LIBRARY}/hipblasltTransform.hsaco": plain(*ARCHS),
        f"{LIBRARY}/gfx1151/extop_gfx1151.co": plain("gfx1151"),
        "bin/raw.co": code("gfx1151"),
    }
    result, new = shrunk(Tree(sdk | noted | silent), archs="gfx1151")
    assert {path: new[path] for path in noted | silent} == noted | silent
    assert skipped(result).keys() == noted.keys()


def test_in_place_gives_the_same_files_and_keeps_the_mode(app):
    folder = app.directory()
    (folder / "backend.dll").chmod(0o755)
    mode = os.stat(folder / "backend.dll").st_mode
    assert sdkverify.trim(folder, shrink=True, assume_zstd=True, in_place=True).ok
    assert Tree.read(folder) == shrunk(app, assume_zstd=True)[1]
    assert stat.S_IMODE(os.stat(folder / "backend.dll").st_mode) == stat.S_IMODE(mode)


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"gemm": "half"},
        lambda: {"rules": rules('keep_tensile = [{library = "hipblaslt", types = "f16"}]')},
    ],
)
def test_gemm_keeps_an_input_type(sdk, options):
    sdk.put(f"{LIBRARY}/gfx1151/TensileLibrary_Type_B6S_gfx1151.dat", build.shard_index(0))
    result = sdkverify.trim(sdk.tar(), out="out", **options())
    assert Tree.read("out").keys() == Tree(sdk).remove("*_BB_*").keys()
    assert list(result.saved) == ["gemm"]
    assert sdkverify.verify("out", strict=True).ok
    assert list(sdkverify.inspect("out").gemm["hipblaslt"]) == ["f16"]


def test_gemm_cuts_rocblas_with_its_shared_fallback(sdk):
    sdkverify.trim(build.rocblas(sdk, *ARCHS).tar(), gemm="f16,bf16", out="out")
    assert Tree.read("out").keys() == sdk.remove("*Type_SS*", "*Type_DD*").keys()


def test_a_type_that_would_leave_nothing_is_refused(sdk):
    result = sdkverify.trim(sdk.tar(), gemm="f64")
    assert (result.ok, ("rule-unused", "f64") in summary(result)) == (False, True)
