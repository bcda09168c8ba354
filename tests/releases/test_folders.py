"""Releases that hold more than `pack` wrote, or lack its manifests."""

import os

import pytest

import sdkverify
from sdkverify.errors import SdkVerifyError
from tests.releases.support import BLAS, found, packed
from tests.releases.test_wheels import wheel
from tests.support.build import pe, user
from tests.support.tree import ARCHS, SDK, Tree, fresh, rules, summary


@pytest.mark.parametrize(
    ("other", "folder"),
    [("setup.exe", ""), ("app.msi", ""), ("install.sh", ""), ("installer/setup.exe", "windows")],
)
def test_archives_beside_an_installer_are_judged(other, folder):
    content = pe(imports={"KERNEL32.dll": ["Sleep"]}) if other.endswith(".exe") else b"x"
    dist = Tree({other: content}).directory()
    (archive,) = packed(SDK, out=dist / folder)
    result = sdkverify.verify(dist, strict=True)
    assert (result.ok, [each.name for each in result.archives]) == (True, [archive.name])
    assert summary(result, "note") == {("nothing-examined", other)}
    os.truncate(archive, 1000)
    with pytest.raises(SdkVerifyError, match=archive.name):
        sdkverify.verify(dist)


@pytest.mark.parametrize("folder", ["", "dist"])
@pytest.mark.parametrize("path", ["app.exe", "bin/app.exe", "plugin.dll"])
def test_an_application_that_holds_a_release_is_a_tree(path, folder):
    tree = Tree({path: user("gone.dll")}).directory()
    packed(SDK, out=tree / folder)
    result = sdkverify.verify(tree)
    assert (result.archives, summary(result, "error")) == ((), {("dll-missing", "gone.dll")})


@pytest.mark.parametrize("line", ["{}  gone.zip", "{} *./gone.zip\r", "SHA256 (gone.zip) = {}"])
def test_an_archive_that_only_sha256sums_names(line):
    (archive,) = packed(SDK)
    own, sums = archive.with_name(f"{archive.name}.sha256").read_text(), "SHA256SUMS"
    archive.with_name(sums).write_text(own)
    assert found(archive.parent) == set()
    archive.with_name(sums).write_text(own + line.format("0" * 64) + "\n")
    assert found(archive.parent) == {("release-incomplete", "gone.zip")}
    assert found(archive) == set()


def test_an_installer_does_not_hide_that_every_archive_is_absent():
    dist = Tree({"setup.exe": pe(), "SHA256SUMS": b"0" * 64 + b"  gone.zip\n"}).directory()
    with pytest.raises(SdkVerifyError, match=r"holds no archive: gone\.zip is in SHA256SUMS"):
        sdkverify.verify(dist)


def test_an_sdist_needs_no_binaries_only_beside_a_wheel_that_has_them(cli):
    dist = wheel("meta", files={"meta.py": b""}, tag="py3-none-any").parent
    sdist = Tree({"PKG-INFO": b"Name: p\n"}).tar("p-1/").rename(dist / "p-1.tar.gz")
    assert cli("verify", dist / "*")[0] == 1
    wheel("p")
    assert cli("verify", dist / "*")[0] == 0
    assert cli("verify", sdist)[0] == 1


@pytest.mark.parametrize("name", [None, "sdk-{archs}-{variant}.zip"])
@pytest.mark.parametrize("split", ["device", "runtime", "component", "family", "family,runtime"])
def test_a_split_with_no_sidecars(split, name, cli):
    policy = rules(f'extends = "hip-ep"\n{BLAS}' if split == "component" else 'extends = "hip-ep"')
    dist = packed(SDK, rules=policy, split=split, name=name, sidecars=False)[0].parent
    assert found(dist, rules=policy) == set()
    assert cli("verify", dist / "*", "--rules", policy, "--strict")[0] == 0


@pytest.mark.parametrize("split", ["device", "family"])
def test_an_absent_part_still_fails_with_no_sidecars(split, cli):
    *_, last = packed(SDK, split=split, sidecars=False)
    last.unlink()
    assert "arch-missing" in dict(found(last.parent, archs=ARCHS))
    assert cli("verify", last.parent / "*", "--archs", ",".join(ARCHS))[0] == 1


@pytest.mark.parametrize(
    ("other", "root", "passes"),
    [("a-1.0-dev", "a/", True), ("a-2.0-dev", "a/", False), ("a-1.0-dev", "b/", False)],
)
def test_only_parts_of_one_build_and_folder_go_together(other, root, passes):
    dist = Tree().directory(fresh())
    Tree({"lib.dll": user()}).zip("a/").rename(dist / "a-1.0-runtime.zip")
    Tree({"tool.exe": user("lib.dll")}).zip(root).rename(dist / f"{other}.zip")
    assert found(dist) == (set() if passes else {("dll-missing", "lib.dll")})
