"""AMD's own DLLs."""

import random
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail, failures, statuses
from tests.support import real
from tests.support.build import ccob, code, pack, plain
from tests.support.runnable import dll, kpack, registering
from tests.support.tree import Tree, summary

pytestmark = pytest.mark.judge

ROCFFT = "math-libs/rocFFT/stage/bin/rocfft.dll#0"


def verify(release, patterns, files, **options):
    folder = Tree(files).directory(Path("my trée 火").absolute())
    real.folder_of(folder / "bin", release, *patterns)
    before = sorted(folder.rglob("*"))
    result = sdkverify.verify(folder, run=True, runner=real.runner(), **options)
    assert sorted(folder.rglob("*")) == before
    return result


def test_7_14_passes_all_four_probes(monkeypatch):
    monkeypatch.setenv("ROCM_KPACK_DISABLE", "1")
    monkeypatch.setenv("HIPRTC_COMPILE_OPTIONS_APPEND", "--no-such-option")
    both = plain("gfx11-generic", "gfx1170")
    files = {
        ".kpack/fft_lib_gfx1170.kpack": kpack(ROCFFT, "gfx1170", code("gfx1170")),
        ".kpack/fft_lib_gfx11-generic.kpack": kpack(ROCFFT, "gfx11-generic", code("gfx11-generic")),
        "bin/plain.dll": registering(both),
        "bin/small.dll": registering(ccob(both)),
    }
    result = verify("7.14", ["*.dll"], files, archs="gfx1151 gfx1170")
    assert [run for run in result.runs if run.status != "passed" and run.probe != "build"] == []
    counts = [len(statuses(result, probe)) for probe in ("load", "unbundle", "kpack", "compile")]
    assert (counts, result.ok) == ([10, 4, 2, 2], True)


def test_7_1_cannot_compile_for_gfx1170():
    result = verify("7.1", ["hiprtc0*", "amd_comgr*"], {}, archs="gfx1151 gfx1170")
    hiprtc = "hiprtc0701.dll"
    expected = {(hiprtc, "gfx1151"): "passed", (hiprtc, "gfx1170"): "failed"}
    assert statuses(result, "compile") == expected
    (finding,) = failures(result)
    assert (finding.path, finding.archs) == (f"bin/{hiprtc}", ("gfx1170",))
    assert "amd_comgr0701.dll does not know gfx1170" in finding.message


def test_an_unknown_arch_that_is_not_promised_is_skipped():
    result = verify("7.1", ["hiprtc0*", "amd_comgr*"], {"bin/a.co": plain("gfx1170")})
    assert statuses(result, "compile") == {("hiprtc0701.dll", "gfx1170"): "skipped"}
    assert not failures(result)


def test_a_missing_comgr_is_reported_once():
    result = verify("no-comgr", ["hiprtc0*"], {})
    assert "amd_comgr.dll, which is missing" in detail(result, "compile", "hiprtc0714.dll")
    assert not failures(result)


def variant(arch, mark):
    return code(arch)[:-1] + bytes([mark])


@pytest.mark.parametrize("release", ["7.1", "7.14"])
def test_comgr_agrees_on_good_bundles_and_damage_is_caught(release):
    features = {"gfx90a:xnack-": variant("gfx90a", 1), "gfx90a:xnack+": variant("gfx90a", 2)}
    good = {
        "features": plain(**features, **{"gfx942:sramecc+:xnack-": code("gfx942")}),
        "generic": plain("gfx11-generic", "gfx1151", "gfx12-generic", "gfx11-7-generic"),
        "with-features": plain("gfx906", "gfx1010", "gfx9-generic", "gfx9-4-generic"),
        "unknown": plain("gfx1310", "gfx1170", **{"gfx940:xnack-": code("gfx940")}),
    }
    files = {f"{name}.co": bundle for name, bundle in good.items()}
    files |= {f"{name}-zstd.co": ccob(bundle) for name, bundle in good.items()}
    files["zlib.co"] = ccob(plain("gfx1151"), "zlib", 2)
    files["bin/no-extension"] = registering(plain("gfx1151"))
    files["raw.co"] = code("gfx1151")
    files["spirv.co"] = plain(amdgcnspirv=b"\x03\x02\x23\x07" * 20)
    noise = ccob(plain(gfx1170=code("gfx1170") + random.Random(0).randbytes(400_000)))
    files["zeroed.co"] = noise[:-2000] + bytes(2000)
    files["bin/slipped.dll"] = registering(plain("gfx1151"), slip=4096 + 64)
    result = verify(release, ["amd_comgr*"], files)
    others = {
        k[0]: status for k, status in statuses(result, "unbundle").items() if status != "passed"
    }
    if release == "7.1":  # it mixes up the archs that it does not know, and none is promised
        assert others.pop("unknown-zstd.co") == "skipped"
    assert others == {
        **dict.fromkeys(["raw.co", "spirv.co", "zeroed.co"], "skipped"),
        "slipped.dll": "failed",
    }
    assert ("unreadable-file", "zeroed.co") in summary(result, "error")  # the scan saw it first


def test_kpack_finds_variants_and_a_damaged_pack_is_caught():
    marker = pack({"kernel_name": "lib", "kpack_search_paths": ["../.kpack/lib_@GFXARCH@.kpack"]})
    wrapper = b"HIPK\1".ljust(24, b"\0")
    files = {
        "bin/split.dll": dll(sections={".hipFatB": wrapper, ".kpackrf": marker}),
        ".kpack/lib_gfx90a.kpack": kpack("lib#0", "gfx90a:xnack-", code("gfx90a")),
        ".kpack/lib_gfx1100.kpack": kpack("lib#0", "gfx1100", code("gfx1100"), damage=True),
    }
    result = verify("7.14", ["rocm_kpack.dll"], files, archs="gfx90a gfx1100 gfx1200")
    found = {arch: status for (_, arch), status in statuses(result, "kpack").items()}
    assert found == {"gfx90a": "passed", "gfx1100": "skipped", "gfx1200": "skipped"}
    assert ("unreadable-file", ".kpack/lib_gfx1100.kpack") in summary(result, "error")
