import random
from pathlib import Path

import pytest
from msgspec.structs import replace

import sdkverify
from sdkverify import SdkVerifyError
from tests.support import build
from tests.support.build import ccob, code, plain
from tests.support.tree import ARCHS, SHARD, Tree, summary


def diff(new, **options):
    return sdkverify.diff(Tree.sdk().tar(), new.tar(), **options)


def test_same_tree(sdk):
    result = sdkverify.diff(sdk.directory(), sdk.zip())
    assert (result.ok, result.files, result.findings) == (True, (), ())
    assert {row.cause for row in result.archs.values()} == {"none"}
    assert (result.download.old, result.download.new > 0) == (None, True)


def test_fallback_to_zlib_is_named_in_one_line(sdk, cli):
    old, new = sdk.tar(), build.zlib_twin(sdk).tar()
    rows = sdkverify.diff(old, new).archs
    assert {arch: row.cause for arch, row in rows.items()} == dict.fromkeys(ARCHS, "compression")
    shared = rows["gfx1151"].shared
    assert (shared.stems, shared.old_uncompressed) == (4, shared.new_uncompressed)
    (line,) = (line for line in cli("diff", old, new)[1].splitlines() if "zstd to zlib" in line)
    assert "4 shared stems" in line
    assert "uncompressed +0.0%" in line


def test_content_and_files_as_causes(sdk):
    noise = random.Random(0).randbytes(9000)
    sdk.put(f"{SHARD}.co", ccob(plain(gfx1151=code("gfx1151") + noise)))
    sdk.put("bin/hipblaslt/library/gfx1150/extra_gfx1150.co", ccob(plain("gfx1150")))
    causes = {arch: row.cause for arch, row in diff(sdk).archs.items()}
    assert causes == dict.fromkeys(ARCHS, "none") | {"gfx1151": "content", "gfx1150": "files"}


@pytest.mark.parametrize(("noisy", "cause"), [(11_000, "content"), (16_000, "compression")])
def test_a_stored_size_that_moves_by_over_a_quarter_alone_is_compression(sdk, noisy, cause):
    def with_noise(size):
        filler = random.Random(0).randbytes(size).ljust(20_000, b"\0")
        return sdk.put(f"{SHARD}.co", ccob(plain(gfx1151=code("gfx1151") + filler))).tar()

    assert sdkverify.diff(with_noise(10_000), with_noise(noisy)).archs["gfx1151"].cause == cause


def test_what_moved_is_paired_and_is_no_loss(sdk):
    old, library = sdk.tar(), sdk["lib/amd_comgr.lib"]
    build.zipped_indexes(build.flat_tensile(build.nested(sdk))).put(
        "lib/libamd_comgr.dll.a", library
    )
    sdk.move("clang/22", "clang/23").move("hiprtc0716", "hiprtc0717")
    sdk.move("bin/hipblaslt.dll", "bin/libhipblaslt.dll").add(
        "lib/llvm/lib/clang/23/include/stddef.h", "x"
    )
    result = sdkverify.diff(old, sdk.tar())
    assert result.findings == ()
    assert {file.status for file in result.files} == {"renamed", "changed"}
    moves = {file.old_path: file.path for file in result.files}
    assert moves["bin/hiprtc0716.dll"] == "bin/hiprtc0717.dll"
    assert moves["lib/clang/22/include/stddef.h"] == "lib/llvm/lib/clang/23/include/stddef.h"
    assert {row.shared.stems for row in result.archs.values()} == {4}


def test_losses_are_warnings(sdk):
    build.renumbered(sdk, "16", "17").remove("*gfx1170*", "bin/LTO.dll")
    sections = build.fat(plain("gfx11-generic"))
    sdk.put(
        "bin/hipblaslt.dll",
        build.pe(["hipblasLtCreate"], {"vulkan-1.dll": ["f"]}, sections=sections),
    )
    result = diff(sdk)
    assert {(f.check, f.severity) for f in result.findings} == {("capability-lost", "warning")}
    assert {(f.path, f.message) for f in result.findings} == {
        ("hipblaslt", "no longer has device code for gfx1170"),
        ("hipblaslt", "no longer has Tensile data for gfx1170"),
        ("bin/LTO.dll", "no longer ships LTO.dll"),
        ("bin/hipblaslt.dll", "no longer exports hipblasLtMatmul"),
        ("vulkan-1.dll", "is now needed from the user's machine"),
    }
    assert (result.ok, diff(sdk, strict=True).ok) == (True, False)
    assert "bin/LTO.dll" in sdkverify.diff(sdk.tar(), Tree.sdk().tar()).gained


def test_max_growth(sdk, cli):
    old, new = sdk.directory(), sdk.put("share/zeros", bytes(20_000)).directory()
    for limit, code_ in (
        ("20000", 0),
        ("19999", 1),
        ("20 KiB", 0),
        ("20%", 0),
        ("5%", 1),
        ("x", 2),
    ):
        assert cli("diff", old, new, "--max-growth", limit)[0] == code_
    assert (
        cli("diff", old, new, "--max-growth", "0", "--format", "markdown", "--output", "r/d.md")[0]
        == 1
    )
    assert "size-budget" in Path("r/d.md").read_text()


def test_download_is_gated_when_both_sides_have_one(sdk):
    old = sdk.put("share/data", bytes(50_000)).tar()
    new = sdk.put("share/data", random.Random(0).randbytes(50_000))
    (finding,) = sdkverify.diff(old, new.tar(), max_growth="5%").findings
    assert "download" in finding.message
    assert sdkverify.diff(old, new.directory(), max_growth="5%").ok


def test_folded_rows_add_up(sdk, cli):
    old = sdk.tar()
    sdk.update({f"share/d{n}/f": bytes(n) for n in range(1, 41)})
    out = cli("diff", old, sdk.tar())[1]
    rows = out[out.index("Files that differ") :].splitlines()
    assert sum(int(row.split("+")[1].split()[0]) for row in rows if "+" in row) == sum(range(41))
    assert "(25 more files)" in out


def test_manifest_gives_the_same_answer_as_its_archive(sdk):
    build.with_kpacks(build.rocblas(sdk, *ARCHS), *ARCHS)
    archive = sdkverify.pack(sdk.tar()).archive.path
    manifest = archive.replace(".tar.gz", ".manifest.json")
    new = build.zlib_twin(sdk).remove("*gfx1170*", "bin/LTO.dll").tar()
    assert summary(sdkverify.diff(manifest, new))
    assert replace(sdkverify.diff(manifest, new), baseline=archive) == sdkverify.diff(archive, new)
    unsampled = {"source": archive, "groups": (), "advice": ()}  # a manifest has no downloads
    described = [sdkverify.inspect(source) for source in (manifest, archive)]
    assert replace(described[0], **unsampled) == replace(described[1], **unsampled)
    assert len({tuple((g.path, g.size, g.files) for g in each.groups) for each in described}) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"schema": 2}', "schema 2"),
        ('{"schema": 1}', "missing required field"),
        ('{"schema": 1, "arch', "truncated"),
        ("[]", "Expected `object`"),
    ],
)
def test_bad_manifest(text, cause):
    Path("m.json").write_text(text)
    with pytest.raises(SdkVerifyError, match=rf"m\.json: .*{cause}"):
        sdkverify.inspect("m.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.remove("*gfx1151.co"), "now fails tensile-index"),
        (lambda t: t.put("bin/clang.exe", ""), "now fails unreadable-file"),
        (lambda t: t.move("bin/amdhip64_7", "lib/amdhip64_7"), "now fails dll-unreachable"),
        (lambda t: t.remove("bin/LTO.dll"), "no longer ships LTO.dll"),
    ],
)
def test_what_ships_but_no_longer_works_is_a_loss(sdk, change, message):
    old = sdk.put("share/LTO.dll", sdk["bin/LTO.dll"]).remove("*HH*Ailk*gfx1150.co").tar()
    new = change(sdk).tar()
    (finding,) = sdkverify.diff(old, new).findings
    assert (finding.check, finding.message[: len(message)]) == ("capability-lost", message)
    assert sdkverify.diff(new, new).findings == ()


def test_a_fact_that_an_old_manifest_lacks_is_no_change(sdk):
    sdk.remove("bin/.hipVersion", "*/hip_version.h").update(
        build.hip_runtime("bin/", release="7.14")
    )
    archive = sdkverify.pack(sdk.tar(), verify=False).archive.path
    manifest = Path(archive.replace(".tar.gz", ".manifest.json"))
    manifest.write_text(manifest.read_text().replace(',"version":"7.14"', ""))
    result = sdkverify.diff(manifest, archive, fail_on_new=True, strict=True)
    assert (result.findings, result.versions.old.hip) == ((), "7.14")
