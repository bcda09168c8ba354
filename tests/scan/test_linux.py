"""What a scan keeps of a Linux release: links, execute bits, and a wheel's metadata."""

import hashlib
import io
import os
import platform
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

import sdkverify
from sdkverify.model import Link
from sdkverify.scan import members, scan
from sdkverify.scan.facts import Reader
from tests.support.elf import elf
from tests.support.tree import LINUX_APP, LINUX_SDK, Tree, member, symlink

PROGRAM = elf(program=True)
on_posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")


@pytest.mark.parametrize("sample", [LINUX_SDK, LINUX_APP], ids=["sdk", "app"])
def test_samples_are_sound(sample):
    files = scan(sample).files
    assert [file.path for file in files if file.error or file.unread or file.lacks_exec_bit] == []


def test_sample_backend_embeds_device_code():
    (bundle,) = scan(LINUX_APP).at("lib/libbackend.so").bundles
    assert [entry.arch for entry in bundle.entries] == ["gfx1150", "gfx1151", "gfx1201"]


@pytest.mark.judge
def test_sample_application_starts_over_the_sdk():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("it needs x86-64 Linux")
    app = Tree(Tree.unpack(LINUX_SDK) | Tree.unpack(LINUX_APP)).directory() / "bin/app"
    app.chmod(0o755)
    assert subprocess.run([app], env={"LD_BIND_NOW": "1"}).returncode == 0


def test_tarball_keeps_its_chain_of_links():
    assert [link for link in scan(LINUX_SDK).links if "amdhip64" in link.path] == [
        Link("lib/libamdhip64.so", "libamdhip64.so.7"),
        Link("lib/libamdhip64.so.7", "libamdhip64.so.7.16.0"),
    ]


def test_folder_keeps_its_links():
    root = Tree({"lib/libx.so.1.0": elf()}).directory()
    symlink(root / "lib/libx.so.1", "libx.so.1.0")
    symlink(root / "lib/libx.so", "libx.so.1")
    symlink(root / "lib/absolute.so", root / "lib/libx.so")
    symlink(root / "lib/around.so", Path("../..", root.name, "lib/libx.so"))
    symlink(root / "broken.so", "gone")
    symlink(root / "lib64", "lib")
    assert scan(root).links == (
        Link("lib/absolute.so", "libx.so"),
        Link("lib/around.so", "../lib/libx.so.1.0"),
        Link("lib/libx.so", "libx.so.1"),
        Link("lib/libx.so.1", "libx.so.1.0"),
        Link("lib64", "lib"),
    )


@pytest.mark.parametrize(("alias", "reads"), [("libx.so", 1), ("x", 1), ("libhiprtc.so", 2)])
def test_alias_is_read_only_for_other_facts(alias, reads, monkeypatch):
    paths, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *args: paths.append(args[1]) or read(*args))
    link = member(f"rocm/{alias}", tarfile.SYMTYPE, "libx.so.1")
    scan(Tree({"libx.so.1": elf()}).tar(extra=[link]))
    assert len(paths) == reads


def in_tar(content, mode):
    info = member("app")
    info.size, info.mode = len(content), mode
    with tarfile.open("a.tar", "w") as archive:
        archive.addfile(info, io.BytesIO(content))
    return "a.tar"


def in_zip(content, mode, system=3):
    info = zipfile.ZipInfo("app")
    info.create_system, info.external_attr = system, mode << 16 | 0x20
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr(info, content)
    return "a.zip"


def in_folder(content, mode):
    root = Tree({"app": content}).directory()
    (root / "app").chmod(mode)
    return root


@pytest.mark.parametrize("source", [in_tar, in_zip, pytest.param(in_folder, marks=on_posix)])
@pytest.mark.parametrize(
    ("content", "mode", "lacks"),
    [(PROGRAM, 0o644, True), (PROGRAM, 0o744, False), (elf(), 0o644, False)],
    ids=["program", "executable", "library"],
)
def test_exec_bit(source, content, mode, lacks):
    assert scan(source(content, mode)).at("app").lacks_exec_bit is lacks


@pytest.mark.parametrize(("mode", "system"), [(0o644, 0), (0, 3)])
def test_zip_without_modes(mode, system):
    assert not scan(in_zip(PROGRAM, mode, system)).at("app").lacks_exec_bit


def test_pack_gives_a_program_its_exec_bit():
    archive = sdkverify.pack(in_tar(PROGRAM, 0o644), name="a").archive
    assert not scan(archive.path).at("app").lacks_exec_bit


@pytest.mark.parametrize(
    ("file_type", "segment", "is_program"), [(2, 1, True), (3, 3, True), (3, 1, False)]
)
@pytest.mark.parametrize(
    ("identity", "layout"), [(b"\1\1", "<16sH10xI10xHH18xI"), (b"\2\2", ">16sH14xQ14xHH6xI")]
)
def test_a_program_that_is_not_read_keeps_it(identity, layout, file_type, segment, is_program):
    content = struct.pack(layout, b"\x7fELF" + identity, file_type, 64, 32, 1, segment)
    assert scan(in_tar(content, 0o755)).at("app").is_program == is_program


@pytest.mark.parametrize("target", ["bad", "nowhere"])
def test_a_link_to_a_folder_is_not_blamed_for_a_broken_link_in_it(target):
    links = {"rocm/lib/bad": target, "rocm/lib64": "lib"}
    extra = [member(path, tarfile.SYMTYPE, to) for path, to in links.items()]
    tree = scan(Tree({"lib/liba.so": elf()}).tar(extra=extra))
    assert [hazard.path for hazard in tree.hazards] == ["lib/bad"]
    assert tree.find("lib64/liba.so")


def test_diff_lists_the_links_that_differ():
    def with_links(**links):
        extra = [member(f"rocm/{path}", tarfile.SYMTYPE, to) for path, to in links.items()]
        return Tree({"a.so": elf(), "b.so": elf()}).tar(extra=extra)

    old = with_links(same="a.so", changed="a.so", removed="a.so")
    new = with_links(same="a.so", changed="b.so", added="a.so")
    files = sdkverify.diff(old, new).files
    assert [(f.path, f.status) for f in files] == [(s, s) for s in ("added", "changed", "removed")]


def test_a_link_that_became_a_file_is_one_change():
    old = Tree({"a.so": elf()}).tar(extra=[member("rocm/b.so", tarfile.SYMTYPE, "a.so")])
    files = sdkverify.diff(old, Tree({"a.so": elf(), "b.so": elf()}).tar()).files
    assert [(file.path, file.status) for file in files] == [("b.so", "changed")]


def test_wheel_requires():
    text = (
        'Name: a\r\nRequires-Dist: b>=1\r\nRequires-Dist: c; extra == "d"\r\n\r\nRequires-Dist: e'
    )
    tree = scan(Tree().put("a-1.dist-info/METADATA", "\ufeff" + text).directory())
    assert tree.files[0].requires == ("b>=1", 'c; extra == "d"')


@pytest.mark.parametrize(("folder", "tags"), [("a-1.dist-info", ("a-b-c", "a-b-d")), ("a", ())])
def test_wheel_tags(folder, tags):
    tree = scan(Tree().put(f"{folder}/WHEEL", "Tag: a-b-c\nTag: a-b-d\n").directory())
    assert tree.files[0].tags == tags


LARGE = elf(sections={".data": b"x" * (5 << 20)})


def test_very_large_member_is_hashed_as_it_passes(monkeypatch):
    monkeypatch.setattr(members, "_WORTH_A_PIPELINE", 0)
    (file,) = scan(Tree({"liba.so": LARGE}).zip(), reader=Reader(digests=True)).files
    assert file.sha256 == hashlib.sha256(LARGE).hexdigest()


def test_a_failure_to_hash_a_very_large_member_is_raised(monkeypatch):
    class Failing:
        sha256 = classmethod(lambda cls: cls())

        def update(self, piece):
            raise MemoryError

    monkeypatch.setattr(members, "_WORTH_A_PIPELINE", 0)
    monkeypatch.setattr(members, "hashlib", Failing)
    with pytest.raises(MemoryError):
        scan(Tree({"liba.so": LARGE}).zip(), Reader(digests=True))


def test_damage_to_a_very_large_member_shows(monkeypatch):
    monkeypatch.setattr(members, "_WORTH_A_PIPELINE", 0)
    archive = Path(in_zip(LARGE, 0o644))
    archive.write_bytes(archive.read_bytes().replace(b"x" * 100, b"y" * 100, 1))
    with pytest.raises(sdkverify.SdkVerifyError, match="CRC"):
        scan(archive, reader=Reader(digests=True))
