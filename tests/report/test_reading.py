"""What inspect, bundles and dlls say, and that it can be read at a glance."""

import random
import re

import pytest

import sdkverify
from sdkverify.diffing.groups import group_files
from sdkverify.report import render
from sdkverify.rocm.archs import KNOWN
from sdkverify.rocm.gpus import PRODUCTS, folded
from tests.support import build, real
from tests.support.build import ccob, plain
from tests.support.tree import ARCHS, Tree


def app(*bundles, imports=None):
    return Tree({"app.dll": build.pe(["f"], imports, sections=build.fat(*bundles))})


def test_only_whole_families_fold():
    assert folded(["gfx1201", "gfx1200", "gfx906", "gfx1100"]) == "gfx906, gfx1100, gfx120x"
    assert folded(["gfx11-generic", "gfx1200", "gfx942"]) == "gfx942, gfx1200, gfx11-generic"


def test_each_product_has_one_known_arch():
    products = [product for each in PRODUCTS.values() for product in each]
    assert len(products) == len(set(products))
    assert PRODUCTS.keys() <= KNOWN


def test_gpus_of_generic_and_nameless_archs():
    gpus = sdkverify.inspect(app(plain("gfx12-generic", "gfx1170")).tar()).gpus
    assert list(gpus) == ["gfx1170", "gfx1200", "gfx1201"]
    assert (gpus["gfx1170"], gpus["gfx1201"][0]) == ((), "Radeon RX 9070 XT")


def test_a_gpu_that_one_library_lacks_is_marked(sdk):
    assert "not served by" not in render(sdkverify.inspect(sdk.tar()))
    sdk.put("bin/app.dll", app(plain(*ARCHS[1:]))["app.dll"])
    text = render(sdkverify.inspect(sdk.tar()))
    assert re.search(r"\ngfx1150 +app +Strix Point iGPU\ngfx1151 +Strix Halo", text)


@pytest.mark.parametrize(("dll", "compiles"), [("hiprtc0714.dll", True), ("hipfft.dll", False)])
def test_compiles_at_run_time(dll, compiles):
    result = sdkverify.inspect(Tree({"app.dll": build.pe([], {dll: ["f"]})}).tar())
    assert result.compiles_at_run_time == ("at run time" in render(result)) == compiles


def test_gemm_types_by_arch(sdk):
    result = sdkverify.inspect(sdk.remove("*Type_BB*gfx1170*").tar())
    types = result.gemm["hipblaslt"]
    assert (list(types["f16"]), list(types["bf16"])) == (ARCHS, ARCHS[:4])
    shards = [data for path, data in sdk.items() if re.search("Type_HH.*gfx1170", path)]
    assert types["f16"]["gfx1170"] == sum(map(len, shards))
    assert re.search(r"\ngfx1170 +[\d.]+ kB +-\n", render(result))


def test_shrink_is_offered_only_where_it_has_work():
    noise = random.Random(0).randbytes(50_000)  # too far apart for deflate to see it repeat
    bundle = plain(**{arch: build.code(arch) + noise for arch in ARCHS})
    result = sdkverify.inspect(app(bundle).tar())
    assert result.uncompressed_code == len(bundle)
    assert "if your users' ROCm reads zstd:\n--shrink --assume-zstd\n" in render(result)
    left_alone = Tree({"k.hsaco": build.code("gfx1151")})
    large = app(bundle).put("big", random.Random(1).randbytes(30 * 10**6))
    for tree in (app(ccob(bundle)), left_alone, large):
        assert "--shrink" not in render(sdkverify.inspect(tree.directory()))


def test_embedded_code_is_shared_out_bundle_by_bundle():
    first, second = plain("gfx1150", "gfx1151"), ccob(plain("gfx1170"))
    result = sdkverify.bundles(app(first, second).put("k.co", second).tar())
    embedded = {arch: sizes.embedded_bytes for arch, sizes in result.archs.items()}
    assert (embedded["gfx1170"], sum(embedded.values())) == (len(second), len(first + second))
    assert result.archs["gfx1170"].co_bytes == len(second)
    assert " 0 B" not in render(result)


def test_groups_descend_only_to_where_the_bytes_are():
    sizes = {"a/b/c/d/1": 30, "a/b/c/e/f/2": 30, "a/b/3": 1, "x/y/z/4": 39, "5": 0}
    assert list(group_files(sizes).values()) == ["a/b/c/d", "a/b/c/e", "a/b", "x/y", "."]
    assert group_files({"1": 5, "/odd": 5}) == {"1": ".", "/odd": "."}
    assert group_files({}) == {}


def test_windows_dlls_share_a_row():
    imports = {name: ["f"] for name in ("KERNEL32.dll", "api-ms-win-a.dll", "gone.dll")}
    text = render(sdkverify.dlls(Tree({"app.dll": build.pe([], imports)}).tar()))
    assert re.search(r"\n  gone.dll +import +MISSING\n  2 system DLLs +import +Windows\n", text)


@pytest.mark.judge
def test_twenty_archs_fit_one_screen():
    result = sdkverify.inspect(real.wheel("bm3d"))
    text = render(result)
    assert (len(result.gpus), text.count("\nlibrary ")) == (20, 1)
    assert len(text.splitlines()) <= 60
    assert [name for names in result.gpus.values() for name in names if name not in text] == []
    assert "11.4 MB (34%) is uncompressed GPU code" in text


@pytest.mark.judge
def test_amds_dlls_fit_one_screen():
    text = render(sdkverify.dlls(real.wheel("7.14")))
    assert len(text.splitlines()) <= 60
    assert "api-ms-" not in text


@pytest.mark.judge
def test_an_upgrade_is_told_in_five_lines():
    result = sdkverify.diff(real.wheel("7.1"), real.wheel("7.14"))
    head = " ".join(" ".join(render(result).splitlines()[:5]).split())
    assert head.startswith("HIP 7.1 to 7.14; ")
    for fact in ("unpacked +19.6 MB", "Lost: rocfft's device code", "vcruntime140_1.dll"):
        assert fact in head
    assert not [file for file in result.files if file.status == "removed"]
