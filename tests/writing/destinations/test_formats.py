"""What each format holds, and that nothing else passes its read-back."""

import base64
import csv
import hashlib
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest
import zstandard

from sdkverify import SdkVerifyError
from sdkverify.base.parallel import no_progress
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.writing.destinations import FORMATS, compressors, tar, zip_records
from sdkverify.writing.destinations import zip as zip_destination
from tests.support.tree import Tree, fresh
from tests.writing.destinations.support import DIST_INFO, files_of, sample, scanned, written

every_format = pytest.mark.parametrize("kind", FORMATS)


@pytest.mark.parametrize("root", ["top", ""])
@pytest.mark.parametrize("kind", ["tar.gz", "tar.zst", "zip"])
def test_round_trip(kind, root):
    archive = written(sample(), kind, root)
    found, expected = (
        scan(path, reader=Reader(digests=True)) for path in (archive.path, sample().tar())
    )
    assert (found.files, found.empty_folders) == (expected.files, ("demo/none",))
    data = Path(archive.path).read_bytes()
    assert (archive.size, archive.sha256) == (len(data), hashlib.sha256(data).hexdigest())


def test_flat_tarball_has_no_leading_component():
    with tarfile.open(written(sample(), "tar.gz", "").path) as archive:
        assert archive.getnames()[0] == "demo-1.0.dist-info"
        assert archive.getmember("demo/b.bin").size == len(sample()["demo/b.bin"])


@every_format
def test_same_bytes_on_any_number_of_cores(kind, monkeypatch):
    monkeypatch.setattr(compressors, "_ZSTD_JOB", 1 << 20)
    digests = set()
    for cores in (1, 7):
        for module in (tar, zip_destination):
            monkeypatch.setattr(module, "cores", lambda cores=cores: cores)
        digests.add(written(sample(), kind).sha256)
    assert len(digests) == 1


@every_format
def test_levels(kind):
    levels, tree = FORMATS[kind].levels, Tree.sdk() | sample().remove("*.bin")
    fast, small = (written(Tree(tree), kind, level=levels[at]).size for at in (0, -1))
    assert small < fast
    with pytest.raises(SdkVerifyError, match=f"the level is 0, not 1 to {levels[-1]}"):
        FORMATS[kind]("", 0)


def test_zstd_finds_distant_repeats_and_has_a_checksum():
    noise = random.Random(2).randbytes(5 << 20)
    archive = written(Tree({"a/1": noise, "b/2": b"x" + noise}), "tar.zst")
    assert archive.size < len(noise) * 1.01
    frame = zstandard.get_frame_parameters(Path(archive.path).read_bytes())
    assert (frame.window_size, frame.has_checksum) == (128 << 20, True)


def test_zip_entries(monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "946684800")
    path = written(sample(), "zip").path
    with zipfile.ZipFile(path) as archive:
        modes = {info.filename: info.external_attr >> 16 for info in archive.infolist()}
        assert {info.date_time for info in archive.infolist()} == {(2000, 1, 1, 0, 0, 0)}
        exact = b"UT\5\0\1" + (946684800).to_bytes(4, "little")
        assert {info.extra for info in archive.infolist()[:-1]} == {exact}  # the last has the seal
        assert {info.extract_version for info in archive.infolist()} == {20}
        assert archive.testzip() is None
    assert modes["top/"] == modes["top/demo/none/"] == 0o040755
    assert (modes["top/demo/tool.exe"], modes["top/zé 日/a,b.txt"]) == (0o100755, 0o100644)
    assert b"PK\6\6" not in Path(path).read_bytes()[-200:]


@pytest.mark.parametrize(
    ("epoch", "time"),
    [
        ("0", (1980, 1, 1, 0, 0, 0)),
        ("1700000001", (2023, 11, 14, 22, 13, 20)),
        ("99999999999", (2107, 12, 31, 23, 59, 58)),
    ],
)
def test_zip_time(monkeypatch, epoch, time):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    with zipfile.ZipFile(written(Tree({"a": b"a"}), "zip").path) as archive:
        assert archive.getinfo("top/a").date_time == time


@pytest.mark.parametrize(("limit", "value"), [("ZIP64_BYTES", 9000), ("ZIP64_ENTRIES", 5)])
def test_zip64(monkeypatch, limit, value):
    monkeypatch.setattr(zip_records, limit, value)
    path = written(sample(), "zip", "").path
    assert b"PK\6\6" in Path(path).read_bytes()[-200:]
    with zipfile.ZipFile(path) as archive:
        assert files_of({name: archive.read(name) for name in archive.namelist()}) == files_of(
            sample()
        )


def test_wheel_has_a_true_record_and_its_metadata_last():
    tree = sample().put(f"{DIST_INFO}/RECORD", "gone.py,,").put(f"{DIST_INFO}/RECORD.jws", "old")
    with zipfile.ZipFile(written(tree, "wheel").path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    record = f"{DIST_INFO}/RECORD"
    assert list(content)[-3:] == [f"{DIST_INFO}/METADATA", f"{DIST_INFO}/WHEEL", record]
    *rows, last = csv.reader(content.pop(record).decode().splitlines())
    assert (content, last) == (files_of(sample()), [record, "", ""])
    assert [path for path, _, _ in rows] == sorted(content)
    for path, digest, size in rows:
        raw = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
        assert (raw, int(size)) == (hashlib.sha256(content[path]).digest(), len(content[path]))


def test_wheel_needs_exactly_one_dist_info_at_the_top():
    with pytest.raises(SdkVerifyError, match="is not a wheel"):
        written(sample().move(DIST_INFO, f"vendor/{DIST_INFO}"), "wheel")
    with pytest.raises(SdkVerifyError, match="no single"):
        written(sample().put("other-2.dist-info/WHEEL", ""), "wheel")
    assert written(sample().put("demo/other-2.dist-info/WHEEL", ""), "wheel").size


@every_format
def test_a_tree_of_one_archive_is_read_back_as_itself(kind):
    inner = Tree({"a": b""}).zip().read_bytes()
    assert written(sample().remove("demo/*", "z*").put("b/inner.zip", inner), kind).size


@every_format
def test_bytes_that_changed_since_the_scan_are_refused(kind):
    with scanned(sample()) as (tree, store):
        store.places["demo/tool.exe"] = b"TOOL"
        with pytest.raises(SdkVerifyError, match=r"demo/tool\.exe changed"):
            FORMATS[kind]("top").write(str(fresh()), tree, store, no_progress)


@pytest.mark.parametrize("kind", ["tar.gz", "tar.zst"])
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-2] + b"??"])
def test_damaged_tarball_fails_its_read_back(kind, damage, monkeypatch):
    compress = FORMATS[kind].compress

    def damaged(self, stream):
        yield damage(b"".join(compress(self, stream)))

    monkeypatch.setattr(FORMATS[kind], "compress", damaged)
    with pytest.raises(SdkVerifyError, match="just written: cannot read"):
        written(sample(), kind)


def test_damaged_zip_fails_its_read_back(monkeypatch):
    def damage(descriptor):
        os.lseek(descriptor, 2000, 0)
        os.write(descriptor, b"??")

    monkeypatch.setattr(os, "fsync", damage)
    with pytest.raises(SdkVerifyError, match=r"just written: cannot read.*demo/a\.bin"):
        written(sample(), "zip")


def test_missing_and_extra_members_are_refused():
    with scanned(Tree({"a": b"", "b/": b""})) as (tree, _):
        destination, digests = FORMATS["zip"](""), {"a": tree.files[0].sha256}
        destination.compare(tree, digests | {"b/": None})
        with pytest.raises(SdkVerifyError, match="without b/"):
            destination.compare(tree, digests)
        with pytest.raises(SdkVerifyError, match="extra member, c"):
            destination.compare(tree, digests | {"b/": None, "c": ""})


def test_a_damaged_header_of_a_folder_fails_a_zips_read_back(monkeypatch):
    def damage(descriptor):
        os.lseek(descriptor, 0, 0)
        os.write(descriptor, b"??")

    monkeypatch.setattr(os, "fsync", damage)
    with pytest.raises(SdkVerifyError, match="the header of top/ is damaged"):
        written(sample(), "zip")
