"""Wrapped archives, zips of other kinds, and what is refused before it is read."""

import struct
import sys
import tarfile
import zipfile
import zlib

import pytest
import zstandard

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.base import limits
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.scan.sources import open_source
from tests.scan.test_archives import saved
from tests.support.tree import Tree, fresh, member

SMALL = Tree({"bin/a.txt": b"a" * 700, "lib/b.txt": b"b"})
PAPERWORK = ["SHA256SUMS", "a.MD5", "a.zip.asc", "logs/Build.LOG", "ReadMe", "LICENSE-MIT", "r/"]


def test_a_folders_large_files_come_first():
    tree = Tree({"a": b"a", "b/c/d": bytes(2 * limits.MIB), "b/e": bytes(limits.MIB)})
    assert [each.name for each in open_source(tree.directory()).members()] == ["b/c/d", "b/e", "a"]


def digests(path):
    return scan(path, reader=Reader(digests=True)).files


@pytest.mark.parametrize("outer", [Tree.zip, Tree.tar])
@pytest.mark.parametrize("name", ["out/a.tar.gz", "A.ZIP", "a.whl"])
def test_lone_inner_archive_is_opened(outer, name):
    inner = SMALL.tar() if "tar" in name else SMALL.zip()
    wrapper = outer(Tree({name: inner.read_bytes(), **dict.fromkeys(PAPERWORK, b"")}), "")
    source, plain = open_source(wrapper), open_source(inner)
    assert (source.inner, source.download_size) == ((name,), inner.stat().st_size)
    assert (source.kind, source.names, plain.inner) == (plain.kind, plain.names, ())
    assert digests(wrapper) == digests(inner)
    assert [m.name for m in source.members()] == [m.name for m in source.members()]


@pytest.mark.parametrize("outer", [Tree.zip, Tree.tar])
@pytest.mark.parametrize("beside", ["tool.exe", "license.dll", "b.zip", "../a.txt", "x/WHEEL"])
def test_archive_that_is_not_alone_stays_shut(outer, beside):
    wrapper = outer(Tree({"a.zip": SMALL.zip().read_bytes(), beside: b""}), "")
    assert open_source(wrapper).inner == ()


def test_archive_beside_a_link_stays_shut():
    link = member("readme", tarfile.SYMTYPE, "/etc")
    assert open_source(Tree({"a.zip": SMALL.zip().read_bytes()}).tar("", [link])).inner == ()


def test_wrappers_are_opened_three_deep():
    path = SMALL.tar()
    for name in ("1.tgz", "2.zip", "3.zip"):
        path = Tree({name: path.read_bytes()}).zip("")
    assert open_source(path).inner == ("3.zip", "2.zip", "1.tgz")
    assert digests(path) == digests(SMALL.tar())
    assert [f.path for f in scan(Tree({"4.zip": path.read_bytes()}).zip("")).files] == ["1.tgz"]


@pytest.mark.parametrize("data", [b"", b"<html>", b"PK\3\4 cut"])
def test_broken_inner_archive_is_named(data):
    with pytest.raises(SdkVerifyError, match=r"t\d+\.zip: inner\.zip"):
        scan(Tree({"inner.zip": data}).zip(""))


def test_wrapped_archive_may_be_larger_than_a_file(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    assert len(digests(Tree({"a.tar": SMALL.tar(mode="w").read_bytes()}).zip(""))) == 2


def zip_of(packed, content, method):
    """A zip of one member whose compressed bytes are given."""
    with zipfile.ZipFile(path := fresh(".zip"), "w") as archive:
        archive.writestr("a.txt", packed)
        info = archive.getinfo("a.txt")
        info.compress_type, info.file_size, info.CRC = method, len(content), zlib.crc32(content)
    return path


def test_deflate64_without_its_library_is_a_clear_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "inflate64", None)
    with pytest.raises(SdkVerifyError, match=r"in a\.txt, .*needs the package inflate64"):
        scan(zip_of(b"x", b"x", 9))


def test_deflate64():
    inflate64 = pytest.importorskip("inflate64")
    content, deflater = Tree.sdk()["bin/hipblaslt.dll"] + bytes(3 << 20), inflate64.Deflater()
    packed = deflater.deflate(content) + deflater.flush()
    assert digests(zip_of(packed, content, 9)) == digests(Tree({"a.txt": content}).directory())
    for damaged, claimed, cause in (
        (packed[:-9], content, "cut short"),
        (b"\xff" + packed, content, "Deflate64 data is damaged"),
        (packed, content[:9], "longer than the directory says"),
        (packed, content + b"x", "cut short"),
        (packed, content[::-1], "CRC"),
    ):
        with pytest.raises(SdkVerifyError, match=rf"in a\.txt, .*{cause}"):
            scan(zip_of(damaged, claimed, 9))


@pytest.mark.parametrize(("method", "name"), [(12, "bzip2"), (14, "LZMA"), (77, "method 77")])
def test_other_zip_methods_are_named(method, name):
    with pytest.raises(SdkVerifyError, match=f"compressed with {name}; make the zip with deflate"):
        scan(zip_of(b"x", b"x", method))


def test_member_with_two_names():
    data = SMALL.zip().read_bytes().replace(b"bin/a.txt", b"bin/x.txt", 1)
    with pytest.raises(SdkVerifyError, match="another name in its own header"):
        scan(saved(data))


def test_damaged_length_in_the_directory_cannot_hide_members():
    data = bytearray(SMALL.zip().read_bytes())
    data[data.index(b"PK\1\2") + 32] = 255  # the length of the first entry's comment
    with pytest.raises(SdkVerifyError, match="lists 1 of 2 files"):
        scan(saved(data))


def test_members_that_share_their_bytes():
    with zipfile.ZipFile(path := fresh(".zip"), "w") as archive:
        archive.writestr("a", bytes(1000))
        archive.filelist *= 3
    with pytest.raises(SdkVerifyError, match="overlap"):
        scan(path)


def test_link_in_a_zip():
    def linked(target):
        with zipfile.ZipFile(path := SMALL.zip(""), "a") as archive:
            info = zipfile.ZipInfo("bin/link")
            info.external_attr = 0o120777 << 16
            archive.writestr(info, target)
        return scan(path)

    assert linked("a.txt").find("bin/link").size == 700
    with pytest.raises(SdkVerifyError, match="length of a link"):
        linked("a" * 5000)


def test_parts_of_a_split_zip():
    last = b"data" + struct.pack("<4s2H14x", b"PK\5\6", 2, 2)
    for data, suffix in ((b"PK\7\x08PK\3\4", ".bin"), (b"data", ".z02"), (last, ".zip")):
        with pytest.raises(SdkVerifyError, match="one part of a split zip"):
            scan(saved(data, suffix))
    assert len(scan(Tree(SMALL).put("c.bin", last).tar(mode="w")).files) == 3


def test_zstd_window_over_the_limit_is_not_called_damage():
    def tarball(window_log):
        stream = zstandard.ZstdCompressor().compressobj()
        data = stream.compress(SMALL.tar(mode="w").read_bytes()) + stream.flush()
        return saved(data[:5] + bytes([(window_log - 10) << 3]) + data[6:])

    assert len(digests(tarball(28))) == 2
    with pytest.raises(SdkVerifyError, match=r"window of 2,048 MiB .* zstd -d --long=31"):
        scan(tarball(31))


@pytest.mark.parametrize("container", [Tree.directory, Tree.zip])
def test_listed_source_over_a_limit_is_refused_before_it_is_read(sdk, monkeypatch, container):
    source, stages = container(sdk), []
    assert len(open_source(source).names) == len(sdk)
    monkeypatch.setattr(limits, "TREE_BYTES", sum(map(len, sdk.values())) - 1)
    with pytest.raises(SdkVerifyError, match="unpacked size is over the limit"):
        sdkverify.pack(source, progress=lambda *stage: stages.append(stage))
    assert stages == []
