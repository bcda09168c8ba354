"""A file is deflated once: zips take it from their source or from each other, and prove it."""

import contextlib
import os
import zipfile
from pathlib import Path

import pytest

from sdkverify import SdkVerifyError
from sdkverify.base.parallel import no_progress
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.scan.sources.zip import data_start
from sdkverify.scan.store import Store
from sdkverify.writing.destinations import compressors, zip_records
from sdkverify.writing.destinations import zip as zip_destination
from sdkverify.writing.destinations.wheel import Wheel
from sdkverify.writing.destinations.zip import Zip
from tests.support.tree import fresh
from tests.writing.destinations.support import files_of, sample

TEXT = b"".join(b"line %d\n" % (number * number) for number in range(3000))
FILES = {"a.txt": TEXT, "b.txt": TEXT[::-1], "empty": b"", "twin.txt": TEXT}


@pytest.fixture(autouse=True)
def _one_date(monkeypatch):
    """These tests compare the bytes of zips whose sources were made at different times."""
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")


def their_zip(files=FILES, method=zipfile.ZIP_DEFLATED):
    """Another tool's zip, with the date and the modes that ours have."""
    path = fresh()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name, (2000, 1, 1, 0, 0, 0))
            info.external_attr = 0o100644 << 16
            archive.writestr(info, content, method, 1)
    return path


def folder():
    path = fresh()
    path.mkdir()
    for name, content in FILES.items():
        (path / name).write_bytes(content)
    return path


@contextlib.contextmanager
def packer(source):
    """Give a function that writes one more archive of a source, as the archives of a split are."""
    with contextlib.closing(Store()) as store:
        tree = scan(source, store=store, reader=Reader(digests=True))

        def write(destination):
            path = fresh()
            destination.write(str(path), destination.prepare(tree, store), store, no_progress)
            return path

        yield write


def packed(source, destination):
    with packer(source) as write:
        return write(destination)


def streams(path):
    """Return the method and the stored bytes of each member that has content."""
    data = Path(path).read_bytes()
    with zipfile.ZipFile(path) as archive:
        return {
            info.filename: (
                info.compress_type,
                data[data_start(data, info) :][: info.compress_size],
            )
            for info in archive.infolist()
            if info.file_size
        }


def overwrite(path, at):
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(b"??")


@pytest.fixture
def deflated(monkeypatch):
    blocks, deflate = [], compressors._deflate

    def counting(block, history, level):
        blocks.append(block)
        return deflate(block, history, level)

    monkeypatch.setattr(compressors, "_deflate", counting)
    return blocks


def test_a_second_zip_deflates_nothing_and_is_as_if_packed_alone(deflated):
    with packer(folder()) as write:
        write(Zip("one"))
        second = write(Zip("other"))
    assert len(deflated) == 2
    assert second.read_bytes() == packed(folder(), Zip("other")).read_bytes()


def test_zips_of_different_levels_share_nothing():
    with packer(folder()) as write:
        write(Zip("", 1))
        assert write(Zip("", 9)).read_bytes() == packed(folder(), Zip("", 9)).read_bytes()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_members_of_a_zip_are_copied_as_they_are_stored(method):
    source = their_zip(method=method)
    ours = packed(source, Zip(""))
    assert streams(ours) == streams(source)
    with zipfile.ZipFile(ours) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == FILES


def test_members_of_a_wrapped_zip_are_copied():
    inner = their_zip()
    assert streams(packed(their_zip({"a.zip": inner.read_bytes()}), Zip(""))) == streams(inner)


def test_a_wheel_keeps_its_streams_and_gets_a_record():
    source = their_zip(files_of(sample()))
    assert streams(packed(source, Wheel(""))).items() > streams(source).items()


def test_a_given_level_deflates_again():
    assert packed(their_zip(), Zip("", 6)).read_bytes() == packed(folder(), Zip("")).read_bytes()


def test_repacking_our_own_zip_changes_nothing():
    for source in (folder(), their_zip()):
        ours = packed(source, Zip(""))
        assert packed(ours, Zip("")).read_bytes() == ours.read_bytes()


def test_bytes_after_the_end_of_a_stream_are_not_copied(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zip_destination, "LAST_BLOCK", compressors.LAST_BLOCK + b"hidden")
        source = packed(folder(), Zip(""))
    assert b"hidden" in source.read_bytes()
    assert b"hidden" not in packed(source, Zip("")).read_bytes()


@pytest.mark.parametrize("change", [lambda path: overwrite(path, 500), lambda p: os.truncate(p, 9)])
def test_a_source_zip_that_changes_is_refused(change):
    source = their_zip({"a.txt": TEXT})
    with packer(source) as write:
        change(source)
        with pytest.raises(SdkVerifyError, match=r"a\.txt changed after it was checked"):
            write(Zip(""))


def test_a_file_that_changes_between_two_zips_is_refused():
    source = folder()
    with packer(source) as write:
        write(Zip(""))
        overwrite(source / "b.txt", 0)
        with pytest.raises(SdkVerifyError, match=r"b\.txt changed after it was checked"):
            write(Zip(""))


def test_a_damaged_copy_fails_its_read_back(monkeypatch):
    def damage(descriptor):
        os.lseek(descriptor, 500, 0)
        os.write(descriptor, b"??")

    source = their_zip()
    monkeypatch.setattr(os, "fsync", damage)
    with pytest.raises(SdkVerifyError, match=r"just written: cannot read.*a\.txt"):
        packed(source, Zip(""))


@pytest.mark.parametrize("field", ["crc", "method", "size"])
def test_a_copy_with_a_wrong_directory_fails_its_read_back(monkeypatch, field):
    header = zip_records.ZipMember.central_header

    def wrong(entry, extra):
        setattr(entry, field, getattr(entry, field) ^ 8)
        return header(entry, extra)

    monkeypatch.setattr(zip_records.ZipMember, "central_header", wrong)
    with pytest.raises(SdkVerifyError, match=r"just written: cannot read.*a\.txt"):
        packed(their_zip({"a.txt": TEXT}), Zip(""))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_of_copies_is_known_as_ours_and_its_source_is_not(method):
    source = their_zip(method=method)
    assert Zip.wrote(packed(source, Zip("")).read_bytes())
    assert not Zip.wrote(source.read_bytes())


def test_a_seal_that_another_tool_carried_along_does_not_count():
    edited = fresh()
    with zipfile.ZipFile(packed(their_zip(), Zip(""))) as ours, zipfile.ZipFile(edited, "w") as out:
        for info in ours.infolist():
            out.writestr(info, ours.read(info) + b"edited")
        assert out.infolist()[-1].extra
    assert not Zip.wrote(edited.read_bytes())
