"""The code that a Linux library embeds, stored again; and the layouts that are left alone."""

import contextlib
import random
import struct
import tarfile

import lief
import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.base.parallel import thread_pool
from sdkverify.errors import FormatError
from sdkverify.formats import elf_tables, elf_writer
from sdkverify.rewrites.code import StoreCode
from sdkverify.scan.store import Spool
from tests.support.rewriting import entries, rewritten
from tests.support.tree import LINUX_APP, Tree

ZSTD = StoreCode((), True)
with tarfile.open(LINUX_APP) as archive:
    USUAL = archive.extractfile("linux-app/lib/libbackend.so").read()
TABLES = elf_tables.read_tables(USUAL)
CODE, WRAPPERS = TABLES.section(".hip_fatbin"), TABLES.section(".hipFatBinSegment")
LOAD, STACK, NOTE = 1, 0x6474E551, 4


def shrunk(content, rewrite=ZSTD):
    return rewritten(rewrite, content, "libbackend.so")


def poked(at, layout, *values, module=USUAL):
    return module[:at] + struct.pack(layout, *values) + module[at + struct.calcsize(layout) :]


def start_of(name):
    return TABLES.section(name).offset


def header_of(name):
    return TABLES.header.sections_at + 64 * TABLES.sections.index(TABLES.section(name))


def segment(kind):
    return 64 + 56 * [each.type for each in TABLES.segments].index(kind)


def with_symbol(name, value):
    """Return the library with its last dynamic symbol renamed, and put in the code's section."""
    row = TABLES.section(".dynsym").stored.stop - 24
    names = TABLES.section(".dynstr")
    name_at = USUAL.index(b"__hipPopCallConfiguration", names.offset)
    module = poked(name_at, "16s", name)
    fields = (name_at - names.offset, 0x11, TABLES.sections.index(CODE), value, CODE.size)
    module = poked(row, "<IBxHQQ", *fields, module=module)
    relocations = TABLES.section(".rela.dyn")
    for at in relocations.stored[::24]:  # nothing may still use the symbol that it was
        if struct.unpack_from("<I", module, at + 12) == (TABLES.section(".dynsym").size // 24 - 1,):
            module = poked(at + 8, "<Q", 0, module=module)
    return module


def wrapped_entries(module):
    """Return the entries of the bundle that the wrapper leads to, as lief maps the file."""
    binary = lief.ELF.parse(module)
    (address,) = (r.addend for r in binary.relocations if r.address == WRAPPERS.address + 8)
    return entries(module[binary.virtual_address_to_offset(address) :])


OTHER = start_of(".rela.dyn")  # a relocation that is not the wrapper's
WRAPPERS_OWN = USUAL.index(struct.pack("<QQ", WRAPPERS.address + 8, 8))
LEA = b"\x48\x8d\x3d", CODE.address - TABLES.section(".text").address - 7


def test_the_wrapper_leads_to_the_same_code_in_a_shorter_file():
    result = shrunk(USUAL)
    assert result.skipped == ()
    assert len(result.content) <= len(USUAL) - 4 * 4096
    assert wrapped_entries(result.content) == wrapped_entries(USUAL)
    assert result.after.module == result.before.module


def test_a_shrunk_file_can_lose_an_arch_later():
    arch = shrunk(USUAL).before.bundles[0].entries[0].arch
    result = shrunk(shrunk(USUAL).content, StoreCode((arch,), True))
    assert [entry.arch for entry in result.after.bundles[0].entries] == [arch]


def test_a_second_run_changes_nothing():
    once = shrunk(USUAL).content
    assert shrunk(once).content == once


REWRITTEN = {
    "padding at the end": USUAL + bytes(99),
    "pointer just before": poked(OTHER + 16, "<Q", CODE.address - 1),
    "pointer just after": poked(OTHER + 16, "<Q", CODE.mapped.stop),
    "other address taken": poked(start_of(".text"), "<3si", LEA[0], LEA[1] - 1),
    "HIP's own symbol": with_symbol(b"__hip_fatbin_1", CODE.address),
}


@pytest.mark.parametrize("name", REWRITTEN)
def test_a_look_alike_is_rewritten(name):
    assert len(shrunk(REWRITTEN[name]).content) < len(REWRITTEN[name])


def test_a_bundles_symbol_gets_its_new_size():
    result = shrunk(REWRITTEN["HIP's own symbol"])
    binary = lief.ELF.parse(result.content)
    assert list(binary.dynamic_symbols)[-1].size == result.after.bundles[0].size


@pytest.mark.parametrize(("alignment", "cut"), [(0x4000, 0x4000), (0x10000, 0)])
def test_what_is_cut_is_a_multiple_of_the_segments_alignment(alignment, cut):
    module = poked(segment(LOAD) + 48, "<Q", alignment)
    folder = Tree({"libbackend.so": module}).directory()
    sdkverify.trim(folder, in_place=True, shrink=True, assume_zstd=True)
    content = (folder / "libbackend.so").read_bytes()
    assert (len(module) - len(content), content[CODE.offset :][:4]) == (cut, b"CCOB")


def with_headers_last(module):
    table = module[64 : TABLES.header.segment_table.stop]
    return poked(32, "<Q", len(module), module=module) + table


ZEROED = {
    "no note": (poked(segment(NOTE), "<I", 0), "no program header to spare"),
    "another note": (poked(start_of(".note.gnu.build-id") + 8, "<I", 5), "no program header to"),
    "program": (with_headers_last(poked(16, "<H", 2)), "must stay where they are"),
}


@pytest.mark.parametrize("name", ZEROED)
def test_what_cannot_be_cut_becomes_zeros(name):
    module, reason = ZEROED[name]
    result = shrunk(module)
    assert reason in "".join(result.skipped)
    assert len(result.content) == len(module)
    assert not any(result.content[CODE.offset + result.after.bundles[0].size : CODE.stored.stop])
    assert wrapped_entries(result.content) == wrapped_entries(USUAL)


LEFT_ALONE = [
    ("not an x64 module", poked(18, "<H", 183)),
    ("not a program, a library", poked(16, "<H", 1)),
    ("is cut short", poked(segment(STACK) + 32, "<Q", len(USUAL) + 1)),
    ("--emit-relocs", poked(header_of(".comment") + 4, "<I", 4)),
    ("0 sections named .hipFatBinSegment", poked(header_of(".hipFatBinSegment"), "<I", 0)),
    ("2 sections named .hip_fatbin", poked(header_of(".rodata"), "<I", CODE.name_at)),
    ("not plain data", poked(header_of(".hip_fatbin") + 8, "<Q", 3)),
    ("not mapped as its header says", poked(header_of(".hip_fatbin") + 16, "<Q", 8)),
    ("headers point into", poked(24, "<Q", CODE.address)),
    ("headers point into", poked(header_of(".comment") + 24, "<Q", CODE.offset)),
    ("headers point into", poked(segment(NOTE) + 8, "<Q", CODE.offset)),
    ("headers point into", poked(segment(NOTE) + 16, "<Q", CODE.address)),
    ("unusual alignment", poked(segment(LOAD) + 48, "<Q", 3 * 4096)),
    ("appended data", USUAL + b"payload"),
    ("exports something", with_symbol(b"kernels", CODE.address)),
    ("not a wrapped bundle's", with_symbol(b"__hip_fatbin_1", CODE.address + 8)),
    ("other than wrappers", poked(WRAPPERS.offset, "<I", 1)),
    ("tables is damaged", poked(header_of(".dynsym") + 32, "<Q", 25)),
    ("unusual form", poked(start_of(".dynamic"), "<Q", 17)),
    ("unusual type 99", poked(OTHER + 8, "<I", 99)),
    ("relocation inside", poked(OTHER, "<Q", CODE.address + 8)),
    ("that is not a wrapper's", poked(OTHER + 16, "<Q", CODE.address + 8)),
    ("has an unusual relocation", poked(WRAPPERS_OWN + 8, "<I", 37)),
    ("has an unusual relocation", poked(OTHER, "<Q", WRAPPERS.address + 8)),
    ("has no relocation", poked(WRAPPERS_OWN, "24x")),
    ("exactly its bundles", poked(WRAPPERS_OWN + 16, "<Q", CODE.address + 4096)),
    ("without a wrapper", poked(start_of(".text"), "<3si", *LEA)),
]


@pytest.mark.parametrize(("reason", "module"), LEFT_ALONE, ids=[case[0] for case in LEFT_ALONE])
def test_any_other_layout_is_left_alone(reason, module):
    result = shrunk(module)
    assert result.content == module
    assert reason in "".join(result.skipped)


def test_a_faulty_writer_is_caught(monkeypatch):
    write = elf_writer.write
    monkeypatch.setattr(elf_writer, "write", lambda *given: [b"".join(write(*given))[:-1], b"x"])
    with pytest.raises(SdkVerifyError, match="would not be kept"):
        shrunk(USUAL)


@pytest.mark.parametrize(
    ("table", "row", "change", "error"),
    [
        ("_sections", -2, {"offset": 64}, "file offsets would be wrong"),
        ("_segments", 2, {"flags": 7}, "not be mapped as it was"),
        ("_segments", -1, {"flags": 7}, "not be mapped as it was"),
    ],
)
def test_a_faulty_header_is_caught(monkeypatch, table, row, change, error):
    right = getattr(elf_writer, table)

    def wrong(*given):
        rows = list(right(*given))
        rows[row] = rows[row]._replace(**change)
        return rows

    monkeypatch.setattr(elf_writer, table, wrong)
    with pytest.raises(SdkVerifyError, match=error):
        shrunk(USUAL)


def test_damage_never_raises_another_exception():
    """The facts are those of the whole file, so the scan does not stop the damage first."""
    facts, chance, rewrites = shrunk(USUAL).before, random.Random(1), 0
    places = [*range(start_of(".rodata")), *range(start_of(".dynamic"), len(USUAL))]
    with contextlib.closing(Spool()) as spool, thread_pool(1) as pool:
        for _ in range(200):
            module = poked(chance.choice(places), "B", chance.choice([0, 1, 128, 255]))
            with contextlib.suppress(FormatError):
                rewrites += ZSTD.apply(facts, module, spool, pool).new is not None
    assert 0 < rewrites < 200
