"""Linux programs and libraries: their facts, their damage, and what only looks like damage."""

import re
import struct
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest
from msgspec.structs import replace

from sdkverify.base import limits
from sdkverify.formats import elf as elf_format
from sdkverify.formats.elf import PT_DYNAMIC, PT_GNU_STACK, PT_LOAD, PT_PHDR
from sdkverify.formats.elf_dynamic import Tag
from sdkverify.model import Import
from sdkverify.scan.facts import Reader
from tests.support import build
from tests.support.elf import elf
from tests.support.judges import judge
from tests.support.tree import LINUX_APP, LINUX_SDK, Tree

NEEDS = {"libz.so.1": ["inflate"], "libc.so.6": ["puts@GLIBC_2.2.5", "dlopen@GLIBC_2.34"]}
WRITTEN = elf(["b@V1", "a", "c@V2"], NEEDS, soname="liba.so.1", runpath="$ORIGIN:")
SDK, APP = Tree.unpack(LINUX_SDK), Tree.unpack(LINUX_APP)
HIP = SDK["lib/libamdhip64.so.7"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's tools")


def read(data, path="liba.so.1"):
    return Reader().read(path, data)


def patched(data, at, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, at, *values)
    return bytes(data)


def section(data, name):
    return elf_format.sections(data, elf_format.read_header(data))[name]


def in_section(data, name, at, layout, *values):
    return patched(data, section(data, name).start + at, layout, *values)


def in_segment(data, kind, at, layout, *values):
    """Change a field of the last program header of a kind."""
    header = elf_format.read_header(data)
    rows = range(header.segments_at, header.segments_at + 56 * header.segments, 56)
    last = [row for row in rows if struct.unpack_from("<I", data, row) == (kind,)][-1]
    return patched(data, last + at, layout, *values)


def with_tag(data, tag, value=0, new_tag=None):
    rows = section(data, ".dynamic")[::16]
    at = next(row for row in rows if struct.unpack_from("<Q", data, row) == (tag,))
    return patched(data, at, "<QQ", new_tag or tag, value)


def without_tag(data, tag):
    return with_tag(data, tag, new_tag=21)  # DT_DEBUG


def without_sections(data):
    return patched(patched(data, 40, "<Q", 0), 58, "<HHH", 0, 0, 0)


def zeroed(data, name):
    return in_section(data, name, 0, f"{len(section(data, name))}x")


def test_needs_in_order_with_their_versioned_symbols():
    symbols, versions = ("dlopen", "puts"), ("GLIBC_2.2.5", "GLIBC_2.34")
    assert read(WRITTEN).module.imports == (
        Import("libz.so.1", "import"),
        Import("libc.so.6", "import", symbols, versions=versions, by_version=ANY),
    )


@pytest.mark.parametrize(
    ("data", "field", "value"),
    [
        (WRITTEN, "platform", "linux"),
        (WRITTEN, "exports", ("a", "b", "c")),
        (WRITTEN, "symbol_versions", ("V1", "V2")),
        (WRITTEN, "soname", "liba.so.1"),
        (WRITTEN, "runpath", ("$ORIGIN", "")),
        (WRITTEN, "rpath", ()),
        (elf(rpath="a:b"), "rpath", ("a", "b")),
        (elf(rpath="a:b"), "runpath", None),
        (elf(runpath=""), "runpath", ()),
        (elf(machine="arm64"), "machine", "arm64"),
        (WRITTEN, "exec_stack", False),
        (elf(exec_stack=True), "exec_stack", True),
        (in_segment(WRITTEN, PT_GNU_STACK, 0, "<I", 0), "exec_stack", True),
        (elf(), "is_program", False),
        (patched(elf(), 16, "<H", 2), "is_program", True),
        (elf(program=True, soname="a"), "is_program", True),
        (without_tag(elf(program=True), Tag.FLAGS_1), "is_program", True),
        (without_tag(elf(program=True, soname="libc.so.6"), Tag.FLAGS_1), "is_program", False),
        (elf(sections={".debug_info": bytes(70), ".data": bytes(9)}), "debug_bytes", 70),
        (HIP, "symbol_versions", ("hip_4.2",)),
        (HIP, "exports", tuple(sorted(build.HIP_API))),
    ],
    ids=lambda value: "elf" if isinstance(value, bytes) else None,
)
def test_fact(data, field, value):
    assert getattr(read(data).module, field) == value


def test_weak_symbol_is_not_needed():
    data = in_section(elf(needs={"libc.so.6": ["f@V1"]}), ".dynsym", 28, "B", 0x22)
    assert read(data).module.imports == (Import("libc.so.6", "import", versions=("V1",)),)


def test_weak_version_is_not_needed():
    data = in_section(elf(needs={"libc.so.6": ["f@V1"]}), ".gnu.version_r", 20, "<H", 2)
    assert read(data).module.imports[0].versions == ()


@pytest.mark.parametrize("data", [WRITTEN, HIP], ids=["DT_HASH", "DT_GNU_HASH"])
def test_section_table_is_not_needed(data):
    assert read(without_sections(data)).module == replace(read(data).module, named_libraries=())


DAMAGE = {
    "cut": (HIP[:-1], "cut short"),
    "cut in the header": (HIP[:40], "header is damaged"),
    "no such class": (patched(HIP, 4, "B", 9), "header is damaged"),
    "cut, no sections": (without_sections(WRITTEN)[:600], "past the end"),
    "zeroed tail": (HIP[:-200] + bytes(200), "zeros"),
    "zeroed dynamic section": (zeroed(HIP, ".dynamic"), "dynamic section is zeros"),
    "zeroed names": (zeroed(HIP, ".dynstr"), "has no name"),
    "zeroed versions": (zeroed(HIP, ".gnu.version_r"), "version table is damaged"),
    "segment past the end": (in_segment(WRITTEN, PT_LOAD, 8, "<Q", 1 << 20), "past the end"),
    "segment out of step": (in_segment(WRITTEN, PT_LOAD, 8, "<Q", 8), "out of step"),
    "nothing to load": (in_segment(WRITTEN, PT_LOAD, 0, "<I", 0), "no segment"),
    "headers not loaded": (in_segment(HIP, PT_PHDR, 16, "<Q", 1 << 30), "PT_PHDR"),
    "header size": (patched(HIP, 54, "<H", 8), "program headers are damaged"),
    "no dynamic section": (in_segment(HIP, PT_DYNAMIC, 0, "<I", 0), "no dynamic section"),
    "no symbols": (without_tag(HIP, Tag.SYMTAB), "lacks the table"),
    "bad string offset": (with_tag(HIP, Tag.NEEDED, (1 << 64) - 1), "outside its table"),
    "bad address": (with_tag(HIP, Tag.STRTAB, 1 << 40), "lies outside"),
    "long table": (with_tag(HIP, Tag.STRSZ, 1 << 20), "ends outside"),
    "huge table": (with_tag(HIP, Tag.STRSZ, 1 << 40), "limit"),
    "huge count": (in_section(WRITTEN, ".hash", 4, "<I", 1 << 31), "limit"),
    "huge hash table": (in_section(HIP, ".gnu.hash", 0, "<I", 1 << 31), "limit"),
    "bad hash table": (in_section(HIP, ".gnu.hash", 4, "<I", 1000), "hash table is damaged"),
    "chain steps back": (in_section(WRITTEN, ".gnu.version_r", 44, "<i", -16), "version table"),
    "empty": (b"", "empty"),
    "zeros": (bytes(5000), "zeros"),
    "web page": (b"\n<!DOCTYPE html>", "web page"),
    "LFS pointer": (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    "link as text": (b"../lib/liba.so.1.0\n", "was a symlink"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage(name):
    data, cause = DAMAGE[name]
    assert cause in read(data).error


@pytest.mark.parametrize(
    "limit", ["ELF_SEGMENTS", "ELF_DYNAMIC_ENTRIES", "ELF_VERSIONS", "ELF_NAME_BYTES", "SYMBOLS"]
)
def test_limit(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    assert "than the limit of" in read(HIP).error


def test_names_that_overlap_count_each_time(monkeypatch):
    data = elf(needs={"libc.so.6": [f"{'f' * 500}{n}@V" for n in range(9)]})
    monkeypatch.setattr(limits, "ELF_NAME_BYTES", 1000)
    assert "bytes of names" in read(data).error


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("libc.so", b"/* GNU ld script */\nGROUP ( libc.so.6 )\n"),
        ("liba.so", b"INPUT(liba.so.1)"),
        ("liba.so.1.hmac", b""),
        ("a.o", patched(elf(), 16, "<H", 1)),
        ("kernel.cubin", patched(elf(), 16, "<HH", 2, 190)),
        ("crt1.o", patched(patched(elf(), 4, "B", 1), 16, "<H", 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_neither_a_module_nor_damaged(path, data):
    file = read(data, path)
    assert (file.module, file.error, file.unread) == (None, None, None)


@pytest.mark.parametrize(
    ("identity", "file_type", "kind"),
    [(b"\1\1", b"\3\0", "32-bit"), (b"\2\2", b"\0\3", "big-endian")],
)
def test_other_kinds_are_unread(identity, file_type, kind):
    file = read(patched(patched(HIP, 4, "2s", identity), 16, "2s", file_type))
    assert (file.error, file.unread) == (None, f"is a {kind} ELF file, which was not read")


@pytest.mark.parametrize(
    "name", ["libamdhip64.so.6.3.42134-9a63ab0", "libamdhip64-1a2b3c4d.so.6.3", "libhiprtc.so"]
)
def test_runtime_names_its_comgr(name):
    data = elf(strings=["libamd_comgr.so.2", "Failed to load libamd_comgr.so.9"])
    assert read(data, name).module.comgr_names == ("libamd_comgr.so.2",)


@pytest.mark.parametrize(
    ("name", "clues"),
    [
        ("libamd_comgr.so.3.0", ("zstd",)),
        ("libLLVM.so.22.0git", ("zstd",)),
        ("libhipblaslt.so.1", ("extop",)),
        ("libother.so", ()),
    ],
)
def test_clues_go_by_name(name, clues):
    assert read(elf(strings=[*build.ZSTD, "hipblasltExtOpLibrary"]), name).module.clues == clues


@pytest.mark.parametrize(
    ("library", "clues"),
    [("libz.so.1", ("zlib",)), ("librocm_sysdeps_zstd.so.1", ("zstd",)), ("libz3.so.4", ())],
)
def test_comgr_may_link_its_codecs(library, clues):
    assert read(elf(needs={library: []}), "libamd_comgr.so.3").module.clues == clues


def assert_agrees_with_readelf(data):
    Path("judged").write_bytes(data)
    text = judge("readelf")("--wide", "--dynamic", "--dyn-syms", "--version-info", "judged")
    rows = re.findall(r"^ *\d+: \w+ +\w+ \w+ +(GLOBAL|WEAK) +\w+ +(\w+) (\S+)", text, re.M)
    module = read(data).module
    assert [i.name for i in module.imports] == re.findall(r"Shared library: \[(.*)\]", text)
    assert {symbol for i in module.imports for symbol in i.symbols} == {
        name.partition("@")[0]
        for binding, place, name in rows
        if (binding, place) == ("GLOBAL", "UND") and "@" in name
    }
    needed_versions = set(re.findall(r"Name: (\S+)  Flags: none", text))
    assert {version for i in module.imports for version in i.versions} == needed_versions
    assert list(module.symbol_versions) == re.findall(r"none  Index: .* Name: (\S+)", text)
    defined = {name.partition("@")[0] for _, place, name in rows if place != "UND"}
    assert set(module.exports) == defined - set(module.symbol_versions)
    assert ":".join(module.runpath or ()) == "".join(re.findall(r"runpath: \[(.*)\]", text))
    assert (module.soname or "") == "".join(re.findall(r"soname: \[(.*)\]", text))


@pytest.mark.judge
@pytest.mark.parametrize(
    "data",
    [WRITTEN, elf(needs=NEEDS, program=True), HIP, APP["bin/app"], APP["lib/libbackend.so"]],
    ids=["written", "written program", "hip", "app", "backend"],
)
def test_readelf_agrees(data):
    assert_agrees_with_readelf(data)


def linked_by_gcc(*options):
    Path("m.c").write_text('int puts(const char *); int main(void) { return puts("a"); }')
    Path("v.map").write_text("V1 { global: main; local: *; };")
    judge("gcc")("-fPIC", "-g", "m.c", *options, "-o", "out")
    return Path("out").read_bytes()


@pytest.mark.judge
@on_linux
@pytest.mark.parametrize(
    "options",
    [
        "-no-pie",
        "-static",
        "-static-pie",
        "-shared -Wl,--version-script=v.map",
        "-shared -Wl,--hash-style=sysv",
        "-shared -fvisibility=hidden -Wl,--hash-style=gnu",  # its hash table is empty
    ],
)
def test_readelf_agrees_on_gnu_ld(options):
    assert_agrees_with_readelf(linked_by_gcc(*options.split()))


@pytest.mark.judge
@on_linux
@pytest.mark.parametrize("option", ["-shared", "-pie", "-static"])
def test_separate_debug_file_is_no_module(option):
    linked_by_gcc(option)
    judge("objcopy")("--only-keep-debug", "out", "out.debug")
    file = read(Path("out.debug").read_bytes(), "out.debug")
    assert (file.module, file.error) == (None, None)
