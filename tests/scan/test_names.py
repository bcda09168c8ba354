"""Members keep their names, whichever archiver wrote them, and macOS's extra files do no harm."""

import struct
import zipfile
import zlib

import pytest

import sdkverify
from sdkverify.scan import scan
from sdkverify.scan.paths import layout_fault
from sdkverify.scan.sources import open_source
from tests.scan.test_archives import saved
from tests.support import build
from tests.support.tree import Tree, fresh, summary

APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(200)


def zip_with_name(raw, extra=b""):
    """Return a zip of one file, whose name is these bytes and has no UTF-8 flag."""
    info, path = zipfile.ZipInfo("Q" * len(raw)), fresh(".zip")
    info.extra = extra
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(info, b"text")
    return saved(path.read_bytes().replace(b"Q" * len(raw), raw), ".zip")


def unicode_path(name, of):
    field = struct.pack("<BI", 1, zlib.crc32(of)) + name.encode()
    timestamp = struct.pack("<HHBI", 0x5455, 5, 1, 0)
    return timestamp + struct.pack("<HH", 0x7075, len(field)) + field


def paths(source):
    return [file.path for file in scan(source).files]


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_zip_name_without_the_flag(encoding):
    assert paths(zip_with_name("Über.txt".encode(encoding))) == ["Über.txt"]


def test_zip_name_in_the_unicode_path_field():
    raw = "Файл.txt".encode("cp866")
    assert paths(zip_with_name(raw, unicode_path("Файл.txt", of=raw))) == ["Файл.txt"]


def test_unicode_path_of_a_renamed_member_is_ignored():
    assert paths(zip_with_name(b"new.txt", unicode_path("Файл.txt", of=b"old.txt"))) == ["new.txt"]


@pytest.mark.parametrize(("raw", "name"), [(b"../a.txt", "a.txt"), (b"a.txt", "../a.txt")])
def test_either_name_of_a_member_can_be_unsafe(raw, name):
    (hazard,) = scan(zip_with_name(raw, unicode_path(name, of=raw))).hazards
    assert hazard.path == "../a.txt"


def apple_doubles(tree, prefix=""):
    parts = (path.rpartition("/") for path in tree)
    return {f"{prefix}{folder}{slash}._{name}": APPLE_DOUBLE for folder, slash, name in parts}


def findings(source):
    return summary(sdkverify.verify(source), "error", "warning", "note")


@pytest.mark.parametrize("container", [Tree.zip, Tree.tar, Tree.directory])
@pytest.mark.parametrize("prefix", ["", "__MACOSX/"])
@pytest.mark.parametrize("layout", [Tree, build.flat_tensile, build.nested])
def test_apple_double_files_change_no_finding(sdk, container, prefix, layout):
    sdk = layout(sdk)
    assert findings(container(Tree(sdk | apple_doubles(sdk, prefix)))) == findings(container(sdk))


@pytest.mark.parametrize("container", [Tree.zip, Tree.tar, Tree.directory])
def test_apple_double_file_is_kept_with_no_facts(container):
    tree = Tree({"._a.dll": APPLE_DOUBLE, "._b.zip": APPLE_DOUBLE, "c.bin": b""})
    files = scan(container(tree)).files
    assert [file.path for file in files] == list(tree)
    assert not any(file.error or file.is_archive for file in files)


@pytest.mark.parametrize(("name", "content"), [("._a.dll", bytes(200)), ("a.dll", APPLE_DOUBLE)])
def test_apple_double_needs_both_its_name_and_its_magic(name, content):
    (file,) = scan(Tree({name: content}).zip()).files
    assert file.error == "it is not a PE file"


@pytest.mark.parametrize("container", [Tree.zip, Tree.tar])
def test_leading_directory_is_found_beside_apple_double_files(sdk, container):
    tree = Tree({f"rocm/{path}": content for path, content in sdk.items()})
    tree |= {"__MACOSX/": b"", "._rocm": APPLE_DOUBLE, **apple_doubles(tree, "__MACOSX/")}
    inventory = scan(container(tree, ""))
    assert [file.path for file in inventory.files] == sorted(sdk)
    assert inventory.layout_fault is None


def test_other_file_under_macosx_is_not_lost():
    tree = Tree({"__MACOSX/._b.txt": b"the user's", "app/a.txt": b"a"})
    assert paths(tree.zip("")) == list(tree)


def test_lone_archive_is_found_beside_apple_double_files(sdk):
    wrapper = Tree({"a.zip": sdk.zip().read_bytes(), "__MACOSX/._a.zip": APPLE_DOUBLE})
    assert open_source(wrapper.zip("")).inner == ("a.zip",)


@pytest.mark.parametrize(
    ("root", "is_sound"),
    [("rocm/", True), ("./", True), ("", False), ("./rocm/", False), ("a/rocm/", False)],
)
def test_layout_fault_is_what_a_scan_finds(sdk, root, is_sound):
    fault = layout_fault(root + path for path in sdk)
    assert fault == scan(sdk.tar(root)).layout_fault
    assert (fault is None) == is_sound
