"""What could go: each kind of advice, what it saves, and that the result is sound."""

import random
import zlib

import pytest

import sdkverify
from tests.support.build import NO_ZSTD, ccob, code, comgr, hip_runtime, pe, plain, user
from tests.support.elf import elf
from tests.support.modules import hip_module
from tests.support.tree import SDK, Tree, fresh, rules

HIP = "amdhip64_7.dll"


def noise(size, seed=0):
    """Bytes that deflate to about half."""
    return bytes(random.Random(seed).choices(range(16), k=size))


def heavy(seed, size=200_000, **options):
    return pe(["f"], sections={".data": noise(size, seed)}, **options)


def packed(tree, **options):
    result = sdkverify.pack(tree, out=fresh(), name="a.tar.gz", **options)
    assert result.ok, result.findings
    return result.archive


def advice(result):
    return {each.kind: each for each in result.advice}


def test_unused_llvm_goes_with_what_describes_it(sdk):
    source = sdk.put("bin/opt.exe", heavy(1)).put("bin/extra.dll", heavy(2)).directory()
    result = sdkverify.inspect(source)
    unused = advice(result)["unused"]
    assert {"bin/opt.exe", "bin/extra.dll", "bin/LTO.dll", "lib/LTO.lib"} <= set(unused.paths)
    assert not [path for path in unused.paths if "hip" in path or "comgr" in path]
    before, after = packed(source), packed(source, rules=rules(unused.how), strict=True)
    assert result.download == pytest.approx(before.size, rel=0.15)
    assert unused.download == pytest.approx(before.size - after.size, rel=0.15)
    trimmed = sdkverify.trim(source, rules=rules(unused.how))
    assert (trimmed.dropped_download, trimmed.advice) == (unused.download, ())
    assert trimmed.download == result.download - unused.download


@pytest.mark.parametrize(
    ("files", "policy"),
    [
        ({"bin/extra.dll": heavy(1), "bin/tool.exe": user("extra.dll")}, ""),
        ({"bin/extra.dll": heavy(1), "bin/tool.exe": user(strings=["extra.dll"])}, ""),
        ({"bin/extra.dll": heavy(1, imports={HIP: ["hipMalloc"]})}, ""),
        ({"bin/extra.dll": heavy(1)}, '[require]\nfiles = ["extra.dll"]'),
        ({"plugins/extra.dll": heavy(1)}, ""),
    ],
)
def test_what_is_needed_or_may_be_is_not_unused(sdk, files, policy):
    result = sdkverify.trim(Tree(sdk | files).directory(), rules=rules(policy))
    assert not [path for each in result.advice for path in each.paths if "extra" in path]


@pytest.mark.parametrize(("needs", "unused"), [({"libLLVM.so.21": []}, False), ({}, True)])
def test_a_library_that_no_run_path_leads_to_is_still_needed(needs, unused):
    llvm = elf(sections={".data": noise(200_000)})
    tree = Tree({"libamdhip64.so.7": elf(needs=needs), "libLLVM.so.21": llvm})
    assert ("unused" in advice(sdkverify.inspect(tree.tar()))) == unused


def test_an_applications_plugin_is_not_unused():
    app = Tree({"a.exe": user(HIP), "cpu-avx2.dll": heavy(1), "LTO.dll": heavy(2), **hip_runtime()})
    (unused,) = sdkverify.inspect(app.zip()).advice
    assert (unused.paths, unused.how) == (("LTO.dll",), '[[drop]]\npaths = [\n  "./LTO.dll"\n]')


@pytest.mark.parametrize(
    "files",
    [
        {"opt.exe": heavy(1, imports={HIP: ["hipMalloc"]})},
        {"mlir_runner_utils.dll": heavy(1)},
        {"llvm.pyd": pe(["PyInit_llvm"], sections={".data": noise(200_000)})},
    ],
)
def test_an_applications_own_module_may_have_a_name_of_llvms(files):
    assert sdkverify.inspect(Tree(files | hip_runtime()).zip()).advice == ()


@pytest.mark.parametrize(
    ("name", "calls", "paths"),
    [("extra", "other", ["lib/libextra.so"]), ("extra", "f", []), ("rdc", "other", [])],
)
def test_a_library_that_is_called_without_being_linked_is_used(name, calls, paths):
    tree = {
        "bin/clang": elf(program=True),
        "lib/libamdhip64.so.7": elf(["hipMalloc"], needs={"libc.so.6": [calls]}),
        f"lib/lib{name}.so": elf(["f"], sections={".data": noise(50_000)}),
    }
    assert [each.paths[0] for each in sdkverify.inspect(Tree(tree).tar()).advice] == paths


def test_what_one_archive_of_a_release_needs_is_not_unused(sdk):
    out, sdk = fresh(), sdk.put("bin/extra.dll", heavy(1)).put("bin/opt.exe", heavy(2))
    sdkverify.pack(sdk.directory(), out=out, name="a.tar.gz")
    sdkverify.pack(sdk.put("bin/tool.exe", user("extra.dll")).directory(), out=out, name="b.tar.gz")
    paths = advice(sdkverify.inspect(out))["unused"].paths
    assert ("bin/opt.exe" in paths, "bin/extra.dll" in paths) == (True, False)


def test_a_stripped_wheel_is_packed_again():
    library = elf(["f"], sections={".debug_info": noise(100_000)})
    (debug,) = sdkverify.inspect(Tree({"a.so": library, "a-1.dist-info/RECORD": b""}).zip()).advice
    assert debug.how.endswith("-- a.so && mkdir ../stripped && wheel pack -d ../stripped .")


def test_damage_that_only_a_sample_meets_is_left_to_verify():
    content = plain("gfx1100", gfx1201=code("gfx1201") + noise(300_000))
    bundle = ccob(content, "zlib", payload=zlib.compress(content)[:-4] + b"oops")
    result = sdkverify.inspect(Tree({"a.co": bundle}).tar())
    assert result.findings == ()
    assert result.groups[0].download == pytest.approx(len(bundle), rel=0.15)


def test_a_twin_adds_nothing():
    clang = heavy(1, size=1_100_000)
    tree = Tree({"clang.exe": clang, "clang++.exe": clang, "a.dll": heavy(2, size=1_100_000)})
    result = sdkverify.trim(tree.tar(), rules=rules('[[drop]]\npaths = ["clang++.exe"]'))
    assert (result.dropped_bytes, result.dropped_download) == (len(clang), 0)
    assert result.download == pytest.approx(packed(tree.tar()).size, rel=0.15)


@pytest.mark.parametrize("name", ["a[1].pdb", "a{x,y}.pdb"])
def test_debug_information(name):
    library = elf(["f"], sections={".debug_info": noise(100_000)})
    tree = Tree({"a.so": library, name: b"\0" + noise(50_000), "protein.pdb": b"ATOM\n" * 99})
    sections, files = sdkverify.inspect(tree.tar()).advice
    assert (sections.kind, sections.paths, sections.size) == ("debug", ("a.so",), 100_000)
    assert sections.download == pytest.approx(57_000, rel=0.1)
    dropped = sdkverify.trim(tree.tar(), rules=rules(files.how)).dropped
    assert (files.kind, [file.path for file in dropped]) == ("debug", [name])


def with_code(**others):
    """A DLL whose two archs have nearly the same code, which only zstd can see."""
    archs = {arch: code(arch) + noise(100_000) for arch in ("gfx1100", "gfx1201")}
    return Tree({"a.dll": hip_module(plain(**archs)), **hip_runtime(), **others}).directory()


def test_shrink():
    source = with_code()
    (shrink,) = sdkverify.inspect(source).advice
    assert (shrink.kind, shrink.how) == ("shrink", "--shrink")
    saved = packed(source).size - packed(source, shrink=True).size
    assert shrink.download == pytest.approx(saved, rel=0.15)
    assert sdkverify.trim(source, shrink=True).advice == ()


def test_no_shrink_where_comgr_lacks_zstd():
    assert sdkverify.inspect(with_code(**{"amd_comgr0702.dll": comgr(NO_ZSTD)})).advice == ()


def test_other_archs():
    source = with_code(**{"kernel_gfx1201.hsaco": code("gfx1201") + noise(50_000, 1)})
    archs = advice(sdkverify.trim(source, archs="gfx1100"))["archs"]
    assert archs.paths == ("a.dll", "kernel_gfx1201.hsaco")
    assert archs.how == "--shrink --archs gfx1100"
    saved = packed(source).size - packed(source, shrink=True, archs="gfx1100").size
    assert archs.download == pytest.approx(saved, rel=0.15)
    assert "archs" not in advice(sdkverify.trim(source))


def test_a_manifest_gives_advice_with_no_download(sdk):
    archive = packed(sdk.put("bin/opt.exe", heavy(1)).directory())
    result = sdkverify.inspect(archive.path.removesuffix(".tar.gz") + ".manifest.json")
    unused = advice(result)["unused"]
    assert (unused.paths[0], unused.download, result.download) == (
        "bin/opt.exe",
        None,
        archive.size,
    )


def test_what_saves_under_a_hundredth_is_not_shown():
    assert "unused" in advice(sdkverify.inspect(SDK))
    large = Tree.sdk().put("share/data.bin", random.Random(0).randbytes(2_000_000))
    assert sdkverify.inspect(large.directory()).advice == ()
