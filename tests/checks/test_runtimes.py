"""Code is judged, and compressed, for the runtime that will load it."""

import pytest

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.analysis.runtimes import unserved_by_generic
from sdkverify.policy.rules import Rules
from sdkverify.report import render
from sdkverify.scan import scan
from tests.support import build as b
from tests.support.build import ccob, code, hip_runtime, pe, plain
from tests.support.modules import hip_module
from tests.support.tree import Tree, fresh, rules

NATIVE, GENERIC, GFX906 = plain("gfx1100"), plain("gfx11-generic"), plain("gfx906", "gfx1100")
SPIRV = plain(amdgcnspirv=b"\x03\x02\x23\x07" * 20)
MIXED = plain("gfx1100", amdgcnspirv=b"\x03\x02\x23\x07" * 20)
NO_ZSTD = b.comgr(b.READS_V3, b.ZLIB, b.NO_ZSTD)
SHARD = "rocblas/library/TensileLibrary_Type_HH_gfx1100.co"


def hip(release, folder=""):
    return hip_runtime(folder, int(release[0]), release)


def importer(name, bundle=None):
    return pe(["f"], {name: ["hipMalloc"]}, sections=bundle and b.fat(bundle))


def stock_runtime(comgr):
    """A runtime that does not spell out its comgr's name, beside the comgr of its release."""
    version = b.version_resource(product="amdhip64 7.1 AMD-APP (3581.0)")
    return {"amdhip64_7.dll": b.runtime(version=version), "amd_comgr0701.dll": comgr}


def shrink(files, **options):
    """Return the result of a shrink, and how each bundle is then compressed."""
    out = fresh()
    result = sdkverify.trim(Tree(files).directory(), shrink=True, out=out, **options)
    assert result.ok, result.findings
    return result, [bundle.compression for file in scan(out).files for bundle in file.bundles]


def stored(files, **options):
    return shrink(files, **options)[1]


def severities(files, **options):
    """Return those of the bundle-runtime findings."""
    findings = sdkverify.verify(Tree(files).directory(), **options).findings
    return {finding.severity for finding in findings if finding.check == "bundle-runtime"}


@pytest.mark.parametrize(
    ("bundle", "release", "compression"),
    [
        (SPIRV, "7.1", "none"),
        (MIXED, "7.1", "none"),
        (SPIRV, "7.2", "zstd"),
        (GENERIC, "6.4", "none"),
        (GENERIC, "7.0", "zstd"),
        (GFX906, "7.14", "none"),
        (plain("gfx9-generic"), "7.14", "none"),
        (NATIVE.replace(b"hipv4-amdgcn-amd-amdhsa--gfx1100", b"hcc-amdgcn-amd-amdhsa--gfx1100\0\0")
         .replace(b"\x20\0\0\0\0\0\0\0hcc", b"\x1e\0\0\0\0\0\0\0hcc"), "7.14", "none"),
    ],
    ids=["spirv", "mixed", "new spirv", "generic", "new generic", "gfx906", "gfx9", "hcc"],
)  # fmt: skip
def test_only_what_the_runtime_reads_is_compressed(bundle, release, compression):
    assert stored({**hip(release), "k.co": bundle}, assume_zstd=True) == [compression]


@pytest.mark.parametrize(
    ("name", "bundle", "compression"),
    [
        ("amdhip64.dll", NATIVE, "none"),
        ("amdhip64_6.dll", NATIVE, "none"),
        ("amdhip64_7.dll", GENERIC, "zstd"),
        ("AMDHIP64_7.DLL", SPIRV, "none"),
    ],
    ids=["5", "6", "7", "7 with spirv"],
)
def test_an_external_runtime_is_the_oldest_of_its_name(name, bundle, compression):
    assert stored({"app.dll": importer(name), "k.co": bundle}, assume_zstd=True) == [compression]


@pytest.mark.parametrize(("bundle", "compression"), [(NATIVE, "zstd"), (GENERIC, "none")], ids="ab")
def test_a_runtime_that_nothing_names_is_the_first_to_read_zstd(bundle, compression):
    assert stored({"k.co": bundle}, assume_zstd=True) == [compression]


@pytest.mark.parametrize(("release", "compression"), [("7.1", "none"), ("7.2", "zstd")])
def test_a_runtime_that_comes_with_the_tree_counts(release, compression):
    files = {"app.dll": importer("amdhip64_7.dll"), "k.co": SPIRV}
    assert stored(files, with_=[Tree(hip(release)).directory()]) == [compression]


def test_a_newer_version_file_does_not_date_an_older_runtime():
    files = {
        "amdhip64.dll": b.runtime(),
        ".hipVersion": b"HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=2",
    }
    assert stored({**files, "k.co": NATIVE}, assume_zstd=True) == ["none"]


def test_a_runtime_does_not_take_the_version_of_another():
    files = {**hip("7.14", "a/"), **hip_runtime("b/"), "k.co": SPIRV}
    assert stored(files) == ["none"]


def test_each_bundle_is_decided_alone():
    files = {**hip("7.1"), "k.dll": hip_module(NATIVE, SPIRV, NATIVE)}
    assert stored(files) == ["zstd", "none", "zstd"]


@pytest.mark.parametrize(
    ("bundle", "arch"), [(GFX906, "gfx1100"), (plain("gfx9-generic"), "gfx900")], ids="ab"
)
def test_only_the_kept_archs_count(bundle, arch):
    assert stored({**hip("7.14"), "k.co": bundle}, archs=arch) == ["zstd"]


@pytest.mark.parametrize(("major", "compression"), [(6, "none"), (7, "zstd")])
def test_a_shard_is_for_the_runtime_of_its_library(major, compression):
    files = {**hip("6.1"), **hip("7.2"), "rocblas.dll": importer(f"amdhip64_{major}.dll")}
    files |= {SHARD: code("gfx1100"), "rocblas/library/TensileLibrary_lazy_gfx1100.dat": b.master()}
    assert stored(files) == [compression]


def test_a_loose_file_is_for_every_runtime():
    assert stored({**hip("6.1"), **hip("7.2"), "k.co": NATIVE}) == ["none"]


def test_the_comgr_of_hiprtc_does_not_vouch_for_the_runtime():
    files = {"hiprtc0701.dll": pe(["hiprtcCompileProgram"]), "k.co": NATIVE}
    assert stored({**files, "amd_comgr0701.dll": b.comgr(b.READS_V3, b.ZSTD)}) == ["none"]


def test_a_comgr_that_the_runtime_does_not_load_is_no_obstacle():
    assert stored({**hip("7.2"), "amd_comgr0604.dll": NO_ZSTD, "k.co": NATIVE}) == ["zstd"]


@pytest.mark.parametrize(("assume_zstd", "compression"), [(False, "none"), (True, "zstd")])
def test_a_runtime_that_may_load_the_drivers_comgr_needs_the_flag(assume_zstd, compression):
    files = {**stock_runtime(b.comgr(b.READS_V3, b.ZSTD)), "k.co": NATIVE}
    assert stored(files, assume_zstd=assume_zstd) == [compression]


def test_a_skipped_bundle_is_reported_with_the_way_out():
    result, _ = shrink({"app.dll": importer("amdhip64_7.dll"), "k.co": SPIRV}, assume_zstd=True)
    (message,) = [f.message for f in result.findings if f.check == "shrink-skipped"]
    assert "from 7.2 on" in message
    assert "--with" in message


def test_an_exact_entry_stays_beside_a_generic_one():
    out, files = fresh(), {**hip("7.1"), "k.co": plain("gfx11-generic", "gfx1152", "gfx1200")}
    sdkverify.trim(Tree(files).directory(), shrink=True, archs="gfx1152", out=out)
    (bundle,) = scan(out).at("k.co").bundles
    assert [entry.arch for entry in bundle.entries] == ["gfx11-generic", "gfx1152"]


@pytest.mark.parametrize(
    ("bundle", "needed"), [(GENERIC, "7.0"), (SPIRV, "7.2"), (GFX906, None)], ids="abc"
)
def test_the_result_says_which_runtime_it_needs(bundle, needed):
    assert shrink({**hip("7.14"), "k.co": bundle})[0].hip_needed == needed


def test_the_report_says_so_too():
    assert "needs HIP 7.2 or later" in render(shrink({**hip("7.2"), "k.co": SPIRV})[0])


def test_an_archive_passes_without_the_file_that_stated_the_version():
    files = {**hip_runtime(), ".hipVersion": b"HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=2"}
    source = Tree({**files, "k.co": SPIRV, "LICENSE.txt": b"MIT"}).directory()
    options = {"rules": rules('[[drop]]\npaths = [".hipVersion"]'), "strict": True}
    packed = sdkverify.pack(source, shrink=True, name="a.tar.gz", out=fresh(), **options)
    assert packed.hip_needed == "7.2"
    assert sdkverify.verify(packed.archive.path, strict=True).ok


@pytest.mark.parametrize(
    ("bundle", "release", "archs", "expected"),
    [
        (SPIRV, "7.1", None, {"error"}),
        (SPIRV, "7.2", None, set()),
        (MIXED, "7.1", None, {"warning"}),
        (MIXED, "7.1", "gfx1100", {"warning"}),
        (MIXED, "7.1", "gfx1200", {"error"}),
        (GENERIC, "6.3", None, {"error"}),
        (GENERIC, "6.4", None, {"warning"}),
        (GENERIC, "7.0", None, set()),
        (GFX906, "7.14", None, {"note"}),
        (GFX906, "7.14", "gfx1100", set()),
    ],
    ids=range(10),
)
def test_compressed_code_is_held_against_its_runtime(bundle, release, archs, expected):
    files = {**hip(release), "k.dll": importer(f"amdhip64_{release[0]}.dll", ccob(bundle))}
    assert severities(files, archs=archs) == expected


def test_plain_code_is_not():
    assert not severities({**hip("7.1"), "a.co": SPIRV, "b.co": GFX906})


@pytest.mark.parametrize(
    ("name", "expected"), [("amdhip64.dll", {"error", "note"}), ("amdhip64_7.dll", {"note"})]
)
def test_an_external_runtime_fails_only_if_its_whole_major_version_does(name, expected):
    assert severities({"k.dll": importer(name, ccob(SPIRV))}, external=[name]) == expected


def test_a_loose_file_that_one_runtime_reads_is_a_note():
    assert severities({**hip("6.1"), **hip("7.2"), "k.co": ccob(NATIVE)}) == {"note"}


@pytest.mark.parametrize(("major", "expected"), [(6, {"error"}), (7, set())])
def test_only_the_comgr_of_the_codes_own_runtime_is_judged(major, expected):
    files = {**hip("6.4"), **hip("7.2"), "amd_comgr0602.dll": NO_ZSTD}
    files["k.dll"] = importer(f"amdhip64_{major}.dll", ccob(NATIVE))
    assert severities(files) == expected


def test_a_comgr_that_the_runtime_only_may_load_is_a_warning():
    assert severities({**stock_runtime(NO_ZSTD), "k.co": ccob(NATIVE)}) == {"warning"}


@pytest.mark.parametrize(
    ("release", "arch", "expected"),
    [
        ("7.1", "gfx1151", None),
        ("7.1", "gfx1152", "HIP 7.1"),
        ("7.14", "gfx1152", None),
        ("7.14", "gfx1154", "HIP 7.14"),
        (None, "gfx1152", None),
        (None, "gfx1154", "HIP 7.14"),
    ],
)
def test_which_gpus_generic_code_serves_depends_on_the_runtime(release, arch, expected):
    files = {**(hip(release) if release else {}), "k.dll": importer("amdhip64_7.dll", GENERIC)}
    analysis = Analysis(scan(Tree(files).directory()), Rules())
    assert unserved_by_generic(analysis, analysis.inventory.at("k.dll"), arch) == expected
