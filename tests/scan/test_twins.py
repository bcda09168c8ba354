"""Large files of a folder that are equal are read once, and no others share their facts."""

import hashlib
import os
import time

import pytest

from sdkverify.scan import Reader, members, scan
from sdkverify.scan.roles import APPLE_DOUBLE_MAGIC
from tests.support.elf import elf
from tests.support.tree import Tree

LARGE = b"x" * (3 << 20)


@pytest.fixture
def read(monkeypatch):
    """The paths of the files that are read, in order."""
    paths, real = [], Reader.read

    def noting(self, path, *arguments):
        paths.append(path)
        return real(self, path, *arguments)

    monkeypatch.setattr(Reader, "read", noting)
    return paths


def digests(tree):
    return {file.path: file.sha256 for file in scan(tree.directory(), digests=True).files}


def true_digests(tree):
    return {path: hashlib.sha256(data).hexdigest() for path, data in tree.items()}


def test_twins_are_read_once(read):
    tree = Tree({"a.bin": LARGE, "b/b.bin": LARGE, "c.bin": LARGE})
    assert digests(tree) == true_digests(tree)
    assert len(read) == 1


@pytest.mark.parametrize("at", [0, len(LARGE) // 2, len(LARGE) - 1])
def test_one_other_byte_makes_no_twin(at):
    tree = Tree({"a.bin": LARGE, "b.bin": LARGE[:at] + b"y" + LARGE[at + 1 :]})
    assert digests(tree) == true_digests(tree)


def test_a_file_that_has_grown_since_it_was_listed_is_no_twin():
    folder = Tree({"a.bin": LARGE, "b.bin": LARGE + b"x"}).directory()
    assert not members._have_same_bytes(folder / "a.bin", folder / "b.bin")


def test_a_file_that_cannot_be_read_is_no_twin():
    folder = Tree({"a.bin": LARGE}).directory()
    assert not members._have_same_bytes(folder / "a.bin", folder / "gone.bin")


def test_twins_are_judged_by_their_own_names():
    tree = scan(Tree({"a.bin": LARGE, "b.dll": LARGE}).directory(), digests=True)
    assert [file.error for file in tree.files] == [None, "it is not a PE file"]


def test_a_twin_of_macos_attributes_is_judged_as_a_file():
    attributes = APPLE_DOUBLE_MAGIC + LARGE
    tree = scan(Tree({"._a.dll": attributes, "b/a.dll": attributes}).directory(), digests=True)
    assert [file.error for file in tree.files] == [None, "it is not a PE file"]


def test_an_edit_of_one_twin_is_not_taken_for_the_other(monkeypatch):
    folder, real, edited = Tree({"a.bin": LARGE, "b.bin": LARGE}).directory(), Reader.read, []

    def after_an_edit(self, path, *arguments):
        if not edited:
            edited.append(path)
            time.sleep(0.2)  # in which a comparison that did not wait would be made
            with open(folder / path, "r+b") as file:
                file.write(b"y")
        return real(self, path, *arguments)

    monkeypatch.setattr(Reader, "read", after_an_edit)
    found = {file.path: file.sha256 for file in scan(folder, digests=True).files}
    assert found == true_digests({path: (folder / path).read_bytes() for path in found})


def test_a_file_that_could_not_be_read_lends_its_twin_nothing(monkeypatch):
    real, failed = Reader.read, []

    def failing_once(self, path, *arguments):
        if not failed:
            failed.append(path)
            raise OSError("it is locked")
        return real(self, path, *arguments)

    monkeypatch.setattr(Reader, "read", failing_once)
    tree = scan(Tree({"a.bin": LARGE, "b.bin": LARGE}).directory(), digests=True)
    assert [file.path for file in tree.files if file.error] == failed


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_twins_keep_their_own_modes():
    program = elf(program=True, sections={".data": LARGE})
    folder = Tree({"a": program, "b": program}).directory()
    (folder / "a").chmod(0o755)
    (folder / "b").chmod(0o644)
    assert [file.lacks_exec_bit for file in scan(folder, digests=True).files] == [False, True]


def test_files_are_not_compared_where_none_is_hashed(monkeypatch):
    monkeypatch.setattr(members, "_have_same_bytes", None)
    folder = Tree({"a.bin": LARGE, "b.bin": LARGE}).directory()
    assert len(scan(folder).files) == 2
    assert len(scan(folder, Reader(digests=True, skim=lambda path: True)).files) == 2
