"""Every container gives the same answer, and no damaged one passes."""

import gzip
import io
import lzma
import struct
import tarfile
import zipfile

import pytest
import zstandard

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.base import limits
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from tests.support import build
from tests.support.tree import SHARD, Tree, fresh, member, part, summary

COMPRESSORS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "two gzip members": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": zstandard.ZstdCompressor(write_checksum=True).compress,
    "two zstd frames": lambda data: zstandard.compress(data[:999]) + zstandard.compress(data[999:]),
}


def saved(data, suffix=".bin"):
    path = fresh(suffix)
    path.write_bytes(data)
    return path


@pytest.fixture
def small():
    return Tree({"bin/a.dll": part("x86.dll"), "lib/k.co": part("v3.co"), "lib/z.txt": b"z" * 700})


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_tarballs_are_told_by_content(sdk, compress):
    archive = saved(compress(sdk.tar(mode="w").read_bytes()))
    assert (
        scan(archive, reader=Reader(digests=True)).files
        == scan(sdk.directory(), reader=Reader(digests=True)).files
    )


def test_zip_from_powershell_with_backslashes(sdk):
    path = fresh(".zip")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {"bin/": b"", **sdk}.items():
            info = zipfile.ZipInfo()
            info.filename = f"rocm/{name}".replace("/", "\\")
            archive.writestr(info, content)
    assert scan(path).files == scan(sdk.directory()).files


def test_artifact_zip_around_a_tarball(sdk):
    tarball = sdk.tar().read_bytes()
    inventory = scan(Tree({"a.tar.gz": tarball, "a.tar.gz.sha256": b"0", "log.txt": b""}).zip(""))
    assert (inventory.files, inventory.download_size) == (scan(sdk.tar()).files, len(tarball))
    with pytest.raises(SdkVerifyError, match="cut short"):
        scan(Tree({"a.tar.gz": tarball[:-3]}).zip(""))


def test_one_file(sdk):
    result = sdkverify.verify(sdk.directory() / f"{SHARD}.co")
    assert (result.ok, result.examined.files, result.examined.bundles) == (True, 1, 1)


def test_member_too_large_for_memory_goes_through_a_temporary_file():
    tree = Tree({"bin/a.dll": build.pe([], {"b.dll": ["f"]}, strings=["x" * (5 << 20)])})
    for source in (tree.tar(), tree.zip(), tree.directory()):
        assert summary(sdkverify.verify(source)) == {("dll-missing", "b.dll")}


@pytest.mark.parametrize("name", ["gzip", "xz", "zstd"])
def test_every_cut_of_a_compressed_tarball_is_refused(small, name):
    data = COMPRESSORS[name](small.tar(mode="w").read_bytes())
    for length in {*range(0, len(data), 211), *range(len(data) - 14, len(data))}:
        with pytest.raises(SdkVerifyError, match=r"t\d+\.tgz"):
            sdkverify.verify(saved(data[:length], ".tgz"))


def test_tar_cut_between_members_or_in_its_closing_blocks_is_refused(small):
    data = small.tar(mode="w").read_bytes()
    end = len(data.rstrip(b"\0")) // 512 * 512 + 512 + 1024
    assert sdkverify.verify(saved(data[:end])).ok
    for length in [*range(512, end, 512), end - 1]:
        with pytest.raises(SdkVerifyError, match=r"cut short|end of data"):
            sdkverify.verify(saved(gzip.compress(data[:length])))


def test_damaged_header_is_not_the_end_of_the_archive(small):
    data = small.tar(mode="w").read_bytes()
    at = data.index(b"rocm/lib/k.co")
    for damage, cause in ((b"X", "header at byte"), (bytes(512), "closing blocks")):
        with pytest.raises(SdkVerifyError, match=cause):
            sdkverify.verify(saved(data[:at] + damage + data[at + len(damage) :]))
    with pytest.raises(SdkVerifyError, match="after tar's closing blocks"):
        sdkverify.verify(saved(data + data))


@pytest.mark.parametrize("at", [-1, -5, 200])
def test_flipped_bit_in_gzip_data_or_trailer(small, at):
    data = bytearray(small.tar().read_bytes())
    data[at] ^= 1
    with pytest.raises(SdkVerifyError):
        sdkverify.verify(saved(data))


def test_damaged_zip(small):
    path = fresh(".zip")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in small.put("lib/z.txt", "z" * (2 << 20) + "end").items():
            archive.writestr(name, content)
    data = path.read_bytes()
    for damaged in (data.replace(b"zzend", b"zzEnd"), data[:-30], data[: len(data) // 2]):
        with pytest.raises(SdkVerifyError, match="cannot read this archive"):
            sdkverify.verify(saved(damaged))


@pytest.mark.parametrize(
    ("data", "suffix", "cause"),
    [
        (b"", ".tar.gz", "it is empty"),
        (b"<!DOCTYPE html><title>404", ".zip", "HTML"),
        (b"7z\xbc\xaf\x27\x1c", ".7z", "7-Zip"),
        (b"BZh91AY", ".bin", "bzip2"),
        (b'{"message": "Not Found"}', ".tar.gz", "Not Found"),
        (gzip.compress(b"just text"), ".gz", "tar archive"),
        (b'{"schema": 1}', ".json", "only diff and inspect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_no_archive_exits_2(cli, data, suffix, cause):
    code, out, err = cli("verify", path := saved(data, suffix))
    assert (code, out) == (2, "")
    assert path.name in err
    assert cause in err


def test_huge_claims_are_refused_before_any_data_is_read():
    for kind, cause in ((tarfile.REGTYPE, "size of a file"), (tarfile.XHDTYPE, "a header")):
        info = member("rocm/big", kind)
        info.size = 9 << 30
        with pytest.raises(SdkVerifyError, match=f"{cause} is over the limit"):
            sdkverify.verify(saved(info.tobuf(tarfile.GNU_FORMAT) + bytes(2048)))
    with pytest.raises(SdkVerifyError, match="length of a name"):
        sdkverify.verify(Tree({"x" * 5000: b""}).tar())


@pytest.mark.parametrize("limit", ["ENTRIES", "TREE_BYTES", "ALL_NAMES_LENGTH"])
def test_limits_on_the_whole_tree(sdk, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 50)
    for source in (sdk.tar(), sdk.zip(), sdk.directory()):
        with pytest.raises(SdkVerifyError, match="limit of 50"):
            sdkverify.verify(source)


def test_links_cannot_multiply_a_tree_without_bound():
    links = [
        member(f"rocm/d{level}/{name}", tarfile.SYMTYPE, f"../d{level + 1}")
        for level in range(8)
        for name in "abcdefghij"
    ]
    tree = Tree({f"d8/{number}": b"" for number in range(1000)})
    with pytest.raises(SdkVerifyError, match="links stand for more"):
        sdkverify.verify(tree.tar(extra=links))


def test_sparse_member():
    info = member("rocm/GNUSparseFile.0/a.txt")
    info.pax_headers = {
        "GNU.sparse.major": "1",
        "GNU.sparse.minor": "0",
        "GNU.sparse.name": "rocm/a.txt",
        "GNU.sparse.realsize": "9000",
    }
    content = b"1\n8997\n3\n".ljust(512, b"\0") + b"end"
    info.size = len(content)
    with tarfile.open(path := fresh(".tar"), "w") as tar:
        tar.addfile(info, io.BytesIO(content))
    expected = Tree({"a.txt": bytes(8997) + b"end"}).directory()
    assert (
        scan(path, reader=Reader(digests=True)).files
        == scan(expected, reader=Reader(digests=True)).files
    )


@pytest.mark.parametrize(("size", "cause"), [(8 << 30, "end of data"), ((8 << 30) + 1, "limit")])
def test_a_file_may_be_as_large_as_the_manual_says_and_no_larger(size, cause):
    info = member("rocm/big")
    info.size = size
    with pytest.raises(SdkVerifyError, match=cause):
        sdkverify.verify(saved(info.tobuf(tarfile.GNU_FORMAT) + bytes(2048)))


def test_zip_with_too_many_entries_is_refused_from_its_trailer():
    trailer = struct.pack("<4s28xQQ8x4s16x4s18x", b"PK\6\6", 10**7, 10**9, b"PK\6\7", b"PK\5\6")
    with pytest.raises(SdkVerifyError, match="more entries than the limit"):
        sdkverify.verify(saved(b"PK\3\4" + trailer))
