"""A Linux tree keeps its symlinks in tarballs and folders, and a trim never strands one."""

import contextlib
import itertools
import os
import tarfile
from pathlib import Path

import pytest

import sdkverify
from sdkverify.base import disk
from tests.support.elf import elf
from tests.support.tree import LINUX_SDK, Tree, fresh, member, rules, summary, symlink

FILES = Tree(
    {
        "bin/app": elf(needs={"libz9.so.1": []}, runpath="$ORIGIN/../lib", program=True),
        "lib/libz9.so.1.2": elf(soname="libz9.so.1"),
        "lib/libx.so.3.0": elf(soname="libx.so.3"),
        "lib/llvm/share/a.txt": b"a",
    }
)
LINKS = {
    "lib/libz9.so": "libz9.so.1",
    "lib/libz9.so.1": "libz9.so.1.2",
    "lib/libx.so.3": "libx.so.3.0",
    "lib/llvm/share/b.txt": "a.txt",
    "llvm": "lib/llvm",
}


def source():
    links = [member(f"top/{path}", tarfile.SYMTYPE, target) for path, target in LINKS.items()]
    return FILES.tar("top/", links)


def links_in(archive):
    with tarfile.open(archive) as tar:
        return {info.name.partition("/")[2]: info.linkname for info in tar if info.issym()}


def packed(text=None, **options):
    return sdkverify.pack(source(), rules=text and rules(text), name="a", out=fresh(), **options)


def test_a_tarball_keeps_every_link_and_its_manifest_knows_them():
    archive = packed().archive.path
    assert links_in(archive) == LINKS
    assert sdkverify.verify(archive, strict=True).ok
    assert sdkverify.diff(Path(archive).with_name("a.manifest.json"), archive).findings == ()


def test_the_default_name_says_linux():
    assert sdkverify.pack(LINUX_SDK).archive.name.startswith("rocm-dist-linux-gfx1150-")


@pytest.mark.parametrize("options", [{"archive": "zip", "flat": True}, {"links": False}])
def test_a_zip_and_no_links_get_copies(options):
    archive = packed(**options).archive.path
    files = Tree.unzip(archive) if "archive" in options else Tree.unpack(archive)
    assert files["lib/libz9.so"] == files["lib/libz9.so.1"] == FILES["lib/libz9.so.1.2"]
    assert files["llvm/share/a.txt"] == files["llvm/share/b.txt"] == b"a"
    assert sdkverify.verify(archive, strict=True).ok


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ('drop = [{ paths = "libx.so.3.0" }]', {"lib/libx.so.3"}),
        ('drop = [{ paths = "lib/llvm/**" }]', {"llvm", "lib/llvm/share/b.txt"}),
        ('drop = [{ paths = "*.so" }]', {"lib/libz9.so"}),
        ('keep = [{ within = "lib/*", only = "libz9.so" }]', {"lib/libx.so.3"}),
        (
            'trim.follow_dependencies = true\nkeep = [{ within = "lib/*", only = [] }]',
            {"lib/libx.so.3", "lib/libz9.so"},
        ),
    ],
    ids=["its file", "its folder", "itself", "a listed link keeps its file", "a need keeps both"],
)
def test_a_link_goes_or_stays_with_its_target(text, gone):
    archive = packed(text).archive.path
    assert links_in(archive).keys() == LINKS.keys() - gone
    assert sdkverify.verify(archive).ok


def test_dropping_the_link_that_a_program_needs_is_refused():
    result = sdkverify.trim(source(), rules=rules('drop = [{ paths = "libz9.so.1" }]'))
    assert ("dll-missing", "libz9.so.1") in summary(result, "error")


def test_each_part_of_a_split_has_only_links_that_lead_somewhere():
    archives = sdkverify.pack(LINUX_SDK, split="runtime").archives
    assert {k: v for each in archives for k, v in links_in(each.path).items()} == links_in(
        LINUX_SDK
    )
    for archive in archives:
        assert "unsafe-member" not in {
            check for check, _ in summary(sdkverify.verify(archive.path))
        }


def test_folders_keep_links_and_a_trim_in_place_strands_none():
    symlink("probe", ".")
    for _ in range(2):  # the second time, the folder already holds this result
        assert sdkverify.trim(source(), out="out").ok
    assert {path: Path(os.readlink(f"out/{path}")).as_posix() for path in LINKS} == LINKS
    only_z = rules('keep = [{ within = "lib/**", only = "libz9.so.1" }]')
    assert sdkverify.pack("out", rules=only_z, name="a").ok
    assert sdkverify.trim("out", rules=only_z, in_place=True).ok
    left = {path.relative_to("out").as_posix() for path in Path("out").rglob("*")}
    assert left == {"bin", "bin/app", "lib", "lib/libz9.so.1", "lib/libz9.so.1.2"}


@pytest.mark.parametrize("steps", range(8))
def test_a_trim_in_place_that_is_cut_short_strands_no_link(monkeypatch, steps):
    def stopping(remove):
        def counted(path):
            if next(removals) == steps:
                raise KeyboardInterrupt
            remove(path)

        return counted

    folder, removals = FILES.directory(), itertools.count()
    for path, target in {**LINKS, "lib/z.so": "libx.so.3"}.items():
        symlink(folder / path, target)
    only_z = rules('keep = [{ within = "lib/**", only = "libz9.so.1" }]')
    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(disk, "remove", stopping(disk.remove))
        patch.setattr(disk, "remove_at_once", stopping(disk.remove_at_once))
        sdkverify.trim(folder, rules=only_z, in_place=True)
    assert [path for path in folder.rglob("*") if not path.exists()] == []
    assert sdkverify.trim(folder, rules=only_z, in_place=True).ok
    left = {path.relative_to(folder).as_posix() for path in folder.rglob("*")}
    assert left == {"bin", "bin/app", "lib", "lib/libz9.so.1", "lib/libz9.so.1.2"}
