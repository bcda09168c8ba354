"""What a manifest says of its release, and how far that is believed."""

import hashlib
import json
import shutil
import tarfile

import pytest

import sdkverify
from tests.releases.support import copy, edit_manifest, files_of, found, manifest_of, packed
from tests.support.build import pe
from tests.support.tree import APP, LINUX_SDK, ROOT, SDK, Tree, fresh, rules


def test_release_table():
    policy = rules('[package.meta]\nllvm = "old"\nci = "7"')
    host, *others = packed(split="device", variant="lite", rules=policy, meta=["llvm=a=b"])
    assert manifest_of(host)["release"] == {
        "what": "rocm",
        "version": "7.16.0",
        "platform": "linux",
        "archs": ["gfx1150", "gfx1151", "gfx1201"],
        "variant": "lite-host",
        "parts": [part.name for part in (host, *others)],
        "verified": True,
        "waived": [],
        "tool": f"sdkverify {sdkverify.__version__}",
        "meta": {"ci": "7", "llvm": "a=b"},
    }


def test_it_records_what_was_not_checked():
    policy = rules(
        '[require]\nfiles = ["absent"]\n[[waive]]\ncheck = "required-file"\nreason = "later"'
    )
    assert manifest_of(*packed(rules=policy))["release"]["waived"] == ["required-file"]
    assert manifest_of(*packed(verify=False))["release"]["verified"] is False


@pytest.mark.parametrize("word", ["llvm", "llvm=", "=abc"])
def test_meta_needs_a_key_and_a_value(word):
    with pytest.raises(sdkverify.SdkVerifyError, match="KEY=VALUE"):
        sdkverify.pack(LINUX_SDK, meta=[word])


def test_family_in_names_and_roots():
    policy = rules('[package]\nroot = "{what}-{family}-{version}"')
    parts = packed(SDK, split="family", name="{family}.tar.gz", rules=policy)
    assert [part.name for part in parts] == ["gfx115X-all.tar.gz", "gfx1170.tar.gz"]
    with tarfile.open(parts[0]) as tar:
        assert {name.split("/")[0] for name in tar.getnames()} == {"rocm-gfx115X-all-7.16.0"}
    assert found(parts[0].parent, rules=policy) == set()


@pytest.mark.parametrize("split", ["device", "runtime"])
def test_parts_that_are_unpacked_together_share_their_root(split):
    policy = rules('[package]\nroot = "{what}-{archs}-{variant}"\nvariant = "full"')
    roots = set()
    for archive in (*packed(split=split, rules=policy), *packed(rules=policy)):
        with tarfile.open(archive) as tar:
            roots.update(name.split("/")[0] for name in tar.getnames())
    assert len(roots) == 1


def test_root_may_be_a_dot():
    parts = packed(split="device", rules=rules('[package]\nroot = "."'))
    with tarfile.open(parts[1]) as tar:
        assert {name.split("/")[0] for name in tar.getnames()} == {"."}
    assert found(parts[0].parent) == set()


def test_archives_are_listed_with_their_own_digests():
    parts = sorted(packed(split="family", sidecars=False))
    rows = sdkverify.verify(parts[0].parent).archives
    assert [(row.name, row.size, row.sha256) for row in rows] == [
        (p.name, p.stat().st_size, hashlib.sha256(p.read_bytes()).hexdigest()) for p in parts
    ]


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_earlier_releases_are_releases(version):
    dist = shutil.copytree(
        ROOT / "tests/stored" / version, "dist", ignore=shutil.ignore_patterns("*.toml")
    )
    result = sdkverify.verify(dist)
    assert not {"release-incomplete", "checksum-mismatch"} & {f.check for f in result.findings}
    assert len(result.archives) == {"0.1": 1, "0.2": 4}[version]


def test_a_folder_with_no_manifests_is_judged_archive_by_archive(app):
    good, bad = app.zip().read_bytes(), app.cut("backend.dll", 600).zip().read_bytes()
    dist = Tree({"good.zip": good, "bad.zip": bad, "NOTES.md": b""}).directory()
    findings = sdkverify.verify(dist, external="amd*").findings
    assert ("unreadable-file", ("bad.zip",)) in {(f.check, f.archives) for f in findings}


@pytest.mark.parametrize(
    ("folder", "sidecars", "archives"), [("", True, 1), ("", False, 0), ("old", True, 0)]
)
def test_what_lies_beside_an_installer_is_judged_or_noted(folder, sidecars, archives):
    dist = Tree({"setup.exe": pe()}).directory()
    packed(SDK, out=dist / folder, sidecars=sidecars)
    result = sdkverify.verify(dist)
    assert [(f.check, f.severity) for f in result.findings] == [("nothing-examined", "note")]
    assert len(result.archives) == archives


@pytest.mark.parametrize(("other", "archives"), [("setup.exe", 1), ("plugin.dll", 0)])
def test_diff_compares_packed_archives_or_warns_that_it_did_not(other, archives):
    dist = Tree({other: pe()}).directory()
    packed(SDK, out=dist)
    result = sdkverify.diff(dist, dist, strict=True)
    assert (len(result.archives), result.ok) == (archives, bool(archives))
    assert [finding.check for finding in result.findings] == ["nothing-examined"]


@pytest.mark.parametrize("name", [".gitkeep", "Thumbs.db", "Desktop.ini"])
def test_what_tools_leave_in_a_folder_is_no_other_file(name):
    (archive,) = packed()
    archive.with_name(name).write_bytes(b"")
    assert len(sdkverify.verify(archive.parent).archives) == 1


def test_a_checksum_without_its_archive():
    (archive,) = packed()
    (lost,) = packed(what="other", out=archive.parent)
    lost.unlink()
    _, checksum, manifest = files_of(lost)
    assert found(archive.parent) == {("release-incomplete", manifest.name)}
    manifest.unlink()
    assert found(archive.parent) == {("release-incomplete", checksum.name)}
    assert sdkverify.diff(archive.parent, archive.parent).ok


def test_any_other_file_makes_it_an_ordinary_folder(app):
    assert sdkverify.verify(app.put("data.zip", app.zip().read_bytes()).directory()).archives == ()


def test_an_artifact_that_wraps_an_archive_lacks_nothing():
    (archive,) = packed()
    wrapper = Tree.read(archive.parent).zip(root="")
    assert found(Tree({"artifact.zip": wrapper.read_bytes()}).directory()) == set()


def test_a_foreign_manifest():
    host, device, _ = packed(split="device")
    shutil.copy(files_of(device)[2], files_of(host)[2])
    assert ("checksum-mismatch", host.name) in found(host.parent)


def test_an_unreadable_manifest():
    (archive,) = packed()
    manifest = files_of(archive)[2]
    manifest.write_bytes(manifest.read_bytes()[:900])
    assert found(archive.parent) == {("checksum-mismatch", archive.name)}


def test_the_manifest_of_another_build_is_not_believed():
    host = packed(split="device")[0]
    edit_manifest(host, "archive", sha256="0" * 64)
    assert {check for check, _ in found(host)} == {"checksum-mismatch", "tensile-data"}


@pytest.mark.parametrize("change", [{"path": "other"}, {"size": 1}])
def test_a_manifest_that_lists_other_files(change):
    (archive,) = packed()
    manifest = manifest_of(archive)
    manifest["files"][0] |= change
    files_of(archive)[2].write_text(json.dumps(manifest), encoding="utf-8")
    assert found(archive) == {("checksum-mismatch", archive.name)}


def test_an_archive_packed_alone_cannot_claim_to_be_a_host():
    (archive,) = packed()
    edit_manifest(archive, "packing", standing="host")
    policy = rules('[require]\nfiles = ["absent"]')
    assert {check for check, _ in found(archive, rules=policy)} == {"required-file"}


def test_the_users_promise_stands_for_an_archive_packed_alone():
    (archive,) = packed(archs="gfx1151")
    assert sdkverify.verify(archive.parent, archs="gfx1201").ok
    assert not sdkverify.verify(archive, archs="gfx1151;gfx1100").ok


def test_the_manifests_promise_is_held_against_the_bytes():
    (archive,) = packed()
    edit_manifest(archive, "packing", promised=["gfx1100"])
    assert "arch-missing" in {check for check, _ in found(archive)}


def test_a_manifest_names_no_part_outside_its_folder():
    host, device, _ = packed(split="device")
    moved = copy(device, fresh())
    edit_manifest(moved, "packing", over=[f"../{host.parent.name}/{host.name}"])
    assert ("checksum-mismatch", moved.name) in found(moved)


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_manifest_without_its_archive(is_readable):
    dist = packed()[0].parent
    lost, _, manifest = files_of(*packed(APP, name="app.zip", out=dist, verify=False))
    lost.unlink()
    if not is_readable:
        manifest.write_bytes(b"{")
    assert found(dist) == {("release-incomplete", manifest.name)}


def test_manifests_alone_cannot_be_verified():
    (archive,) = packed()
    archive.unlink()
    with pytest.raises(sdkverify.SdkVerifyError, match="holds no archive"):
        sdkverify.verify(archive.parent)
