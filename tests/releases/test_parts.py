"""The parts of a split are judged as `pack` judged them, together and alone."""

import json
import sys
import tarfile
import zipfile

import pytest

import sdkverify
from sdkverify.commands import reading
from sdkverify.rocm.series import series_of
from tests.releases.support import BLAS, copy, files_of, found, packed, remove
from tests.support.build import pe, zlib_twin
from tests.support.tree import (
    APP,
    COMGR,
    LINUX_SDK,
    ROOT,
    SDK,
    SHARD,
    Tree,
    fresh,
    member,
    rules,
    summary,
)

SPLITS = [
    (SDK, "family", "zip"),
    (SDK, "runtime", "tar.gz"),
    (SDK, "device", "tar.zst"),
    (SDK, "family,component", "zip"),
    (LINUX_SDK, "arch", "tar.gz"),
    (LINUX_SDK, "runtime", "zip"),
    (LINUX_SDK, "device,arch", "tar.gz"),
    (LINUX_SDK, "component", "tar.gz"),
    (LINUX_SDK, "family,runtime", "tar.gz"),
    (LINUX_SDK, "device,component,runtime", "zip"),
]


@pytest.mark.parametrize(
    ("source", "split", "archive"), SPLITS, ids=lambda value: getattr(value, "name", value)
)
def test_each_kind_of_split(source, split, archive):
    policy = rules(f'extends = "{"hip-ep" if source == SDK else "app"}"\n{BLAS}')
    parts = packed(source, rules=policy, split=split, archive=archive, strict=True)
    dist, last = parts[0].parent, parts[-1]
    assert found(dist, rules=policy) == set()
    assert [found(part, rules=policy) for part in parts] == [set()] * len(parts)
    remove(last)
    assert ("release-incomplete", last.name) in found(dist, rules=policy)


def members(archive):
    """Return each file's bytes and each symlink's target."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as opened:
            return {name: opened.read(name) for name in opened.namelist() if name[-1] != "/"}
    with tarfile.open(archive) as tar:
        return {
            info.name: info.linkname if info.issym() else tar.extractfile(info).read()
            for info in tar
            if not info.isdir()
        }


def linux_sdk_with(links):
    path = fresh(".tar")
    with tarfile.open(LINUX_SDK) as old, tarfile.open(path, "w") as new:
        for info in old:
            new.addfile(info, old.extractfile(info) if info.isreg() else None)
        for link, target in links.items():
            new.addfile(member(f"linux-sdk/{link}", tarfile.SYMTYPE, target))
    return path


@pytest.mark.parametrize(
    ("split", "archive"),
    [("runtime", "tar.gz"), ("device,component", "tar.gz"), ("device,component,runtime", "zip")],
)
def test_the_parts_are_the_whole_where_links_cross_them(split, archive):
    source = linux_sdk_with(
        {
            "lib/libgemm.so": "libhipblaslt.so",
            "lib/hipblaslt/NOTICE": "../../share/doc/hip/LICENSE.md",
            "lib/headers": "../include",
            "all": "share",
        }
    )
    options = {"archive": archive, "rules": rules(BLAS)}
    (whole,), parts = packed(source, **options), packed(source, split=split, **options)
    assert {k: v for part in parts for k, v in members(part).items()} == members(whole)
    assert found(parts[0].parent) == set()


def test_the_windows_parts_are_the_whole_and_share_no_file():
    parts = packed(SDK, split="device,component,runtime", rules=rules(BLAS))
    together = sorted(item for part in parts for item in members(part).items())
    assert together == sorted(members(*packed(SDK)).items())


def test_the_base_must_stand_alone():
    policy = rules('[[component]]\nname = "comgr"\npaths = ["*amd_comgr*"]')
    result = sdkverify.pack(SDK, split="component", rules=policy)
    assert "dll-missing" in {check for check, _ in summary(result, "error")}


def test_the_sdk_is_not_blamed_for_what_the_split_took():
    policy = rules('[[component]]\nname = "hip"\npaths = ["*amdhip64*"]')
    result = sdkverify.pack(APP, from_=SDK, split="component", rules=policy)
    (message,) = (each.message for each in result.findings if each.check == "dll-missing")
    assert message.endswith("; the split puts it in another part")


def test_a_component_of_no_file_is_refused():
    policy = rules('[[component]]\nname = "fft"\npaths = ["*fft*"]')
    with pytest.raises(sdkverify.SdkVerifyError, match="component fft would be empty"):
        sdkverify.pack(LINUX_SDK, split="component", rules=policy)


@pytest.fixture
def parts():
    """A host archive, and the device archives of gfx115x and gfx1201."""
    return packed(split="device")


def test_a_part_of_another_version(parts):
    remove(parts[2])
    older = copy(packed(split="device", version="nightly")[2], parts[0].parent)
    (finding,) = sdkverify.verify(older.parent).findings
    assert (finding.check, finding.path) == ("version-mismatch", older.name)
    assert finding.message.startswith("is of nightly, but ")


@pytest.mark.parametrize("has_sidecars", [True, False])
def test_a_part_of_another_build(parts, has_sidecars):
    host = copy(packed(split="device", level=9)[0], parts[0].parent)
    for sidecar in () if has_sidecars else files_of(host)[1:]:
        sidecar.unlink()
    mismatched = {path for check, path in found(host.parent) if check == "version-mismatch"}
    assert mismatched == {host.name}
    (finding,) = sdkverify.verify(parts[1]).findings
    assert finding.message == f"was not packed together with {parts[1].name}"


def test_each_split_of_a_folder_shows_its_own_stray_part(parts):
    dist = parts[0].parent
    packed(split="device,arch", what="other", out=dist)
    strays = [
        copy(packed(split="device", level=9)[1], dist),
        copy(packed(split="device,arch", what="other", level=9)[1], dist),
    ]
    assert found(dist) == {("version-mismatch", stray.name) for stray in strays}


def test_two_whole_versions_may_share_a_folder(parts):
    packed(split="device", version="7.15.0", out=parts[0].parent)
    assert found(parts[0].parent) == set()


def test_a_part_alone_needs_only_what_it_is_unpacked_with(parts):
    host, device, other = parts
    remove(other)
    assert found(device) == set()
    remove(host)
    assert found(device) == {("release-incomplete", host.name)}


def test_an_absent_part_is_reported_once_though_its_manifest_stays(parts):
    parts[2].unlink()
    findings = sdkverify.verify(parts[0].parent).findings
    assert [(f.check, f.path) for f in findings] == [("release-incomplete", parts[2].name)]


def test_a_part_without_its_manifest_is_named(parts):
    files_of(parts[0])[2].unlink()
    assert ("release-incomplete", parts[0].name) in found(parts[0].parent)


def test_parts_of_one_name_belong_with_those_beside_them():
    dist = fresh()
    ones = packed(split="device", out=dist / "one")
    packed(split="device", out=dist / "two", level=9)
    assert found(dist) == set()
    copy(dist / "two" / ones[1].name, dist / "one")
    assert found(dist) == {("version-mismatch", f"one/{ones[1].name}")}


def test_a_part_is_not_borrowed_from_another_set(parts):
    dist = fresh()
    dist.mkdir()
    for part in parts:
        copy(part, dist / "one")
        copy(part, dist / "two")
    (dist / "two" / parts[0].name).unlink()
    assert found(dist) == {("release-incomplete", parts[0].name)}


def test_an_absent_part_is_reported_once_though_its_checksum_stays(parts):
    for path in files_of(parts[2])[::2]:
        path.unlink()
    assert found(parts[0].parent) == {("release-incomplete", parts[2].name)}


def test_parts_may_lie_in_subfolders(parts):
    dist = fresh()
    dist.mkdir()
    for number, part in enumerate(parts):
        copy(part, dist / f"job{number}")
    assert found(dist) == set()


@pytest.mark.parametrize("split", ["device", "family", "component"])
def test_no_part_talks_a_missing_arch_away(split):
    first, *_ = packed(SDK, split=split, rules=rules(BLAS))
    for source in (first, first.parent):
        assert "arch-missing" in {check for check, _ in found(source, archs="gfx1100")}
    assert sdkverify.verify(first.parent, archs="gfx1151;gfx1170").ok


def test_a_host_alone_leaves_its_archs_to_the_device_parts(parts):
    assert found(parts[0], archs="gfx1201") == set()


def test_a_part_alone_keeps_its_share_of_the_promise():
    first, _ = packed(split="family")
    assert found(first, archs="gfx1150;gfx1151;gfx1201") == set()


def test_a_rule_is_unused_only_if_no_archive_uses_it():
    first, _ = packed(split="family")
    keep = '[[keep]]\nwithin = "**/{0}/*"\nonly = ["**/{0}/*"]'.format
    used, unused = rules(keep("gfx1201")), rules(keep("absent"))
    assert found(first, rules=used) == found(first.parent, rules=used) == set()
    assert {check for check, _ in found(first.parent, rules=unused)} == {"rule-unused"}


def test_mere_data_is_for_the_platform_of_its_companion():
    data = Tree({"share/notes.txt": b"text"}).zip()
    assert sdkverify.verify(data, with_=LINUX_SDK).platform == "linux"


def test_each_platform_must_serve_the_promise():
    dist = packed(split="family")[0].parent
    packed(SDK, split="family", out=dist)
    assert found(dist, archs="gfx1151") == set()
    (finding,) = sdkverify.verify(dist, archs="gfx1201").findings
    assert finding.message == "no Windows archive here was packed for gfx1201"


def test_a_finding_that_all_share_is_given_once():
    policy = rules('[require]\nfiles = ["absent.txt"]')
    dist = packed(split="family")[0].parent
    assert [(f.check, f.archives) for f in sdkverify.verify(dist, rules=policy).findings] == [
        ("required-file", ())
    ]


def test_run_unpacks_a_part_over_the_others():
    pids = Tree().directory()
    runner = f'"{sys.executable}" -S "{ROOT / "tests/support/fake_runner.py"}" "{pids}"'
    tree = Tree({"base.dll": pe(exports=["f"]), "blas.dll": pe(imports={"base.dll": ["f"]})})
    options = {"split": "component", "name": "app-{variant}.zip", "rules": rules(BLAS)}
    base, blas = packed(tree.directory(), **options)
    whole = sdkverify.verify(tree.directory(), run=True, runner=runner).runs
    assert [run.status for run in whole if run.probe == "load"] == ["passed"] * 2
    for source in (blas, base.parent):
        assert set(sdkverify.verify(source, run=True, runner=runner).runs) == set(whole)
    remove(base)
    assert sdkverify.verify(blas, run=True, runner=runner).runs == ()


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("sdk-gfx115x-7.15.0.zip", "job/SDK-gfx115x-7.16.0rc1.zip", True),
        ("app-b4567-win.zip", "app-v1.2-20260102-g1a2b3c4d-win.zip", True),
        ("sdk-gfx1150-7.16.0.zip", "sdk-gfx1151-7.16.0.zip", False),
        ("sdk-7.16.0-host.zip", "sdk-7.16.0-dev.zip", False),
        (
            "p-1-py3-none-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
            "p-2-1-py3-none-manylinux2014_x86_64.whl",
            True,
        ),
        ("p-1-py3-none-win_amd64.whl", "p-1-py3-none-win_arm64.whl", False),
        ("p-1-cp311-cp311-win_amd64.whl", "p-1-cp312-cp312-win_amd64.whl", False),
        ("p.whl", "q.whl", False),
    ],
)
def test_series(one, other, is_same):
    assert (series_of(one) == series_of(other)) == is_same


def test_a_stated_version_need_not_look_like_one():
    assert series_of("sdk-Nightly.zip", "Nightly") == series_of("sdk-7.16.0.zip")


def test_bundles_takes_a_release(cli):
    dist = packed(SDK, split="device")[0].parent
    whole, result = sdkverify.bundles(SDK), sdkverify.bundles(dist, require="zstd")
    assert (result.ok, result.archs, result.examined) == (True, whole.archs, whole.examined)
    assert {row.path for row in result.bundles} == {row.path for row in whole.bundles}

    zlib = packed(zlib_twin(Tree.sdk()).directory(), split="device")
    findings = sdkverify.bundles(zlib[0].parent, require="zstd").findings
    assert {(f.check, f.archives) for f in findings} == {
        ("bundle-compression", (part.name,)) for part in zlib[1:]
    }
    assert cli("bundles", zlib[0].parent / "*", "--require", "zstd")[0] == 1


def test_dlls_sees_a_part_as_verify_does():
    runtime, dev = packed(SDK, split="runtime")
    for source in (dev, dev.parent):
        result = sdkverify.dlls(source)
        assert (result.modules, result.findings) == (sdkverify.dlls(SDK).modules, ())
        assert result.examined == sdkverify.verify(source).examined
    remove(runtime)
    assert summary(sdkverify.dlls(dev)) == {("release-incomplete", runtime.name)}


def test_a_row_names_the_archives_that_have_it():
    dist = Tree().directory()
    Tree({"a.dll": pe(), "b.dll": pe()}).zip().rename(dist / "one-1.0.zip")
    Tree({"a.dll": pe()}).zip().rename(dist / "two-1.0.zip")
    rows = sdkverify.dlls(dist).modules
    assert [(row.path, row.archives) for row in rows] == [
        ("a.dll", ()),
        ("b.dll", ("one-1.0.zip",)),
    ]


def test_a_finding_names_the_parts_that_hold_its_files():
    tree = Tree.sdk().put("bin/opt.exe", pe(imports={"gone.dll": ["f"]})).remove(f"{SHARD}.co")
    host, gfx115x, _, dev = packed(tree.directory(), split="device,runtime", verify=False)
    named = {f.check: f.archives for f in sdkverify.verify(host.parent).findings}
    assert named == {"dll-missing": (dev.name,), "tensile-index": (gfx115x.name,)}


def test_each_of_several_named_parts_is_read_once_and_has_its_own_verdict(cli, monkeypatch):
    parts = packed(Tree.sdk().remove(f"{SHARD}.co").directory(), split="device", verify=False)
    read, scan = [], reading.scan
    monkeypatch.setattr(
        reading, "scan", lambda path, *a, **k: read.append(path) or scan(path, *a, **k)
    )
    results = json.loads(cli("verify", *parts, "--format", "json")[1])
    assert [result["ok"] for result in results] == [True, False, True]
    assert read == list(map(str, parts))
    assert sum(result["examined"]["files"] for result in results) == len(Tree.sdk()) - 1


@pytest.mark.parametrize("fault", ["release-incomplete", "version-mismatch"])
def test_a_fault_of_a_split_does_not_fail_an_archive_beside_it(cli, fault):
    host, device, _ = packed(SDK, split="device")
    remove(host)
    if fault == "version-mismatch":
        other_host, *_ = packed(Tree.sdk().put("new.txt", "x").directory(), split="device")
        copy(other_host, host.parent)
    bystander = host.with_name(LINUX_SDK.name)
    bystander.write_bytes(LINUX_SDK.read_bytes())
    results = json.loads(cli("verify", device, bystander, "--format", "json")[1])
    assert [[each["check"] for each in r["findings"]] for r in results] == [[fault], []]


def test_one_archive_under_two_spellings(cli):
    (archive,) = packed(SDK)
    code, out, _ = cli("verify", archive, f"{archive.parent}//{archive.name}", "--format", "json")
    assert (code, [result["ok"] for result in json.loads(out)]) == (0, [True, True])


@pytest.mark.parametrize("split", ["family", "arch", "device", "runtime"])
def test_only_pack_heeds_the_split_in_the_rules(split):
    policy = rules(f'[package]\nsplit = ["{split}"]')
    trimmed = sdkverify.trim(SDK, rules=policy, archs="gfx1151,gfx1170")
    assert (trimmed.ok, trimmed.dropped) == (True, ())
    deployed = sdkverify.deploy(APP, from_=SDK, rules=policy)
    assert (deployed.ok, deployed.added) == (True, sdkverify.deploy(APP, from_=SDK).added)


def test_the_base_must_have_its_own_gpu_data():
    policy = rules('[[component]]\nname = "kernels"\npaths = ["*.co"]')
    result = sdkverify.pack(SDK, split="component", rules=policy)
    assert {check for check, _ in summary(result, "error")} == {"tensile-index"}


def test_each_part_is_packed_with_the_companions(sdk):
    comgr = Tree({COMGR: sdk.pop(COMGR)}).zip()
    assert ("dll-missing", "amd_comgr0716.dll") in summary(
        sdkverify.pack(sdk.tar(), split="device")
    )
    assert summary(sdkverify.pack(sdk.tar(), split="device", with_=comgr)) == set()


def test_a_release_lists_each_bundle_with_the_part_that_holds_it():
    host, _, gfx1170 = packed(SDK, split="device")
    rows = sdkverify.bundles(host.parent).bundles
    assert {row.archives for row in rows if "gfx1170" in row.path} == {(gfx1170.name,)}
    assert {row.archives for row in rows if row.path.endswith(".dll")} == {(host.name,)}


def test_bundles_and_dlls_leave_the_layout_to_verify(sdk):
    archive = sdk.tar(root="")
    assert found(archive) == {("archive-layout", archive.name)}
    assert summary(sdkverify.bundles(archive)) == summary(sdkverify.dlls(archive)) == set()


def test_a_failed_run_names_its_archive(monkeypatch):
    monkeypatch.setenv("FAKE_BUILD", '{"failed": "error: no luck"}')
    runner = (
        f'"{sys.executable}" -S "{ROOT / "tests/support/fake_runner.py"}" "{Tree().directory()}"'
    )
    hip = {"include/hip/hip_runtime.h": b"//", "lib/amdgcn/bitcode/ocml.bc": b"BC\xc0\xde"}
    dist = Tree().directory()
    Tree({**hip, "bin/clang.exe": pe(), "bin/a.dll": pe()}).zip().rename(dist / "sdk-1.0.zip")
    Tree({"bin/clang.exe": pe()}).zip().rename(dist / "tools-1.0.zip")
    findings = sdkverify.verify(dist, run=True, runner=runner).findings
    assert [f.archives for f in findings if "no luck" in f.message] == [("sdk-1.0.zip",)]


@pytest.mark.parametrize("name", ["text", "markdown"])
@pytest.mark.parametrize("command", [["dlls"], ["bundles", "--list"]])
def test_a_report_says_which_archive_a_row_is_from(cli, command, name):
    dist = Tree().directory()
    sdk = Tree.sdk().zip().rename(dist / "sdk-1.0.zip")
    Tree({"a.dll": pe()}).zip().rename(dist / "app-1.0.zip")
    out = cli(*command, dist, "--format", name)[1]
    assert out.partition("hipblaslt.dll")[0].rpartition(", only in ")[2].startswith(sdk.name)
    assert "only in" not in cli(*command, sdk, "--format", name)[1]
