"""The code that a PE file embeds, stored again; and the layouts that are left alone."""

import contextlib
import io
import random
import struct
import zipfile

import pefile
import pytest

from sdkverify import SdkVerifyError
from sdkverify.base.parallel import thread_pool
from sdkverify.errors import FormatError
from sdkverify.formats import pe_writer
from sdkverify.rewrites.code import StoreCode
from sdkverify.scan.store import Spool
from tests.support import build, modules
from tests.support.modules import CODE_RVA, TEXT_RVA, hip_module, signed, with_checksum
from tests.support.rewriting import rewritten, wrapped_entries
from tests.support.tree import SDK

ZSTD, GFX1151 = StoreCode((), True), StoreCode(("gfx1151",), True)
TWO = build.plain("gfx1100", "gfx1151"), build.plain("gfx1151", "gfx1201")
USUAL = hip_module(*TWO)


def lea(rva):
    return b"\x48\x8d\x0d" + struct.pack("<i", rva - TEXT_RVA - 7)


def poked(at, layout, value, module=USUAL):
    return module[:at] + struct.pack(layout, value) + module[at + struct.calcsize(layout) :]


def a_zip():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("main.py"), "pass")
    return stream.getvalue()


def other_sections(module):
    sections = pefile.PE(data=module, fast_load=True).sections
    return {s.Name: s.get_data() for s in sections if not s.Name.startswith(b".hip")}


REWRITTEN = {
    "usual": USUAL,
    "wrappers out of order and repeated": hip_module(*TWO, wrapped=[1, 0, 1]),
    "CCOBs already": hip_module(build.ccob(TWO[0]), TWO[1], build.ccob(TWO[0], "zlib")),
    "wide alignment": hip_module(*TWO, alignment=4096),
    "program": hip_module(*TWO, dll=False),
    "program with padding": hip_module(*TWO, dll=False, tail=bytes(99)),
    "pointer just before": hip_module(*TWO, pointer=CODE_RVA - 1),
    "other address taken": hip_module(*TWO, text=lea(CODE_RVA - 4096)),
}


@pytest.mark.parametrize("name", REWRITTEN)
def test_a_module_shrinks_and_keeps_all_else(name):
    old = REWRITTEN[name]
    result = rewritten(ZSTD, old)
    assert result.skipped == ()
    assert len(result.content) < len(old)
    assert {bundle.compression for bundle in result.after.bundles} == {"zstd"}
    assert wrapped_entries(result.content) == wrapped_entries(old)
    assert other_sections(result.content) == other_sections(old)
    assert pefile.PE(data=result.content).OPTIONAL_HEADER.CheckSum == 0


def test_a_zstd_bundle_keeps_its_bytes_beside_one_that_changes():
    assert build.ccob(TWO[0]) in rewritten(ZSTD, hip_module(TWO[1], build.ccob(TWO[0]))).content


def test_a_bundle_without_the_arch_stays_whole_among_the_others():
    result = rewritten(GFX1151, hip_module(TWO[0], build.plain("gfx942")))
    assert result.skipped == ("1 of its 2 bundles would have no code left for gfx1151",)
    assert [len(bundle.entries) for bundle in result.after.bundles] == [1, 1]
    assert build.plain("gfx942") in result.content


def test_a_linked_module_can_be_narrowed_twice():
    old = (SDK / "bin/hipblaslt.dll").read_bytes()
    family = rewritten(StoreCode(("gfx1150", "gfx1151"), True), old).content
    assert rewritten(GFX1151, family).content == rewritten(GFX1151, old).content != old


def test_bundles_without_wrappers_keep_their_addresses():
    result = rewritten(ZSTD, build.pe(sections=build.fat(*TWO)))
    assert [b.offset for b in result.after.bundles] == [b.offset for b in result.before.bundles]
    assert [bundle.compression for bundle in result.after.bundles] == ["zstd", "zstd"]


@pytest.mark.parametrize("place", ["section", "tail"])
def test_debug_records_are_still_found(place):
    new = rewritten(ZSTD, hip_module(*TWO, debug=place, dll=False)).content
    assert len(new) < len(USUAL)
    (record,) = pefile.PE(data=new).DIRECTORY_ENTRY_DEBUG
    assert new[record.struct.PointerToRawData :].startswith(modules.DEBUG_RECORD)


@pytest.mark.parametrize("overlay", [b"", b"licensed to someone"])
def test_symbols_and_an_overlay_move_up_and_the_checksum_stays_true(overlay):
    old = with_checksum(hip_module(*TWO, tail=modules.SYMBOLS + overlay, symbols=1))
    new = rewritten(ZSTD, old).content
    assert len(new) < len(old)
    assert new[pefile.PE(data=new).FILE_HEADER.PointerToSymbolTable :] == modules.SYMBOLS + overlay
    assert new == with_checksum(new)


CODE_ROW, WRAPPERS_AT, RELOCATIONS_AT = 408, 1536, len(USUAL) - 512
COIN_TOSSES = bytes(random.Random(1).choices(b"\0\1", k=20_000))
SMALLER_IN_ZLIB = build.ccob(build.plain(amdgcnspirv=COIN_TOSSES), "zlib")
LEFT_ALONE = [
    ("it is signed", signed(USUAL)),
    ("not a wrapper's", hip_module(*TWO, pointer=CODE_RVA)),
    ("not a wrapper's", hip_module(*TWO, pointer=CODE_RVA + 5000)),
    ("it exports something", hip_module(*TWO, export=CODE_RVA)),
    ("takes the address", hip_module(*TWO, text=lea(CODE_RVA))),
    ("its headers point into", hip_module(*TWO, directories={2: (CODE_RVA, 16)})),
    ("its headers point into", poked(104, "<I", CODE_RVA)),
    (".NET", hip_module(*TWO, directories={14: (TEXT_RVA, 1)})),
    ("exactly its bundles", hip_module(*TWO, wrapped=[1])),
    ("exactly its bundles", poked(WRAPPERS_AT + 8, "<B", 8)),
    ("other than wrappers", poked(WRAPPERS_AT + 4, "<I", 2)),
    ("has no relocation", hip_module(*TWO, directories={5: (0, 0)})),
    ("a relocation inside", poked(RELOCATIONS_AT, "<I", CODE_RVA)),
    ("relocations are damaged", poked(RELOCATIONS_AT + 4, "<I", 0)),
    ("unusual type 3", poked(RELOCATIONS_AT + 8, "<H", 0x3008)),
    ("debug directory is damaged", hip_module(*TWO, directories={6: (TEXT_RVA, 5)})),
    ("symbols are cut short or lie in", poked(76, "<I", 4096)),
    ("is an archive", hip_module(*TWO, tail=a_zip())),
    ("is an archive", hip_module(*TWO, tail=b"data MEI\x0c\x0b\x0a\x0b\x0e")),
    ("holds file offsets", hip_module(*TWO, tail=b"data" + struct.pack("<Q", len(USUAL)))),
    ("program with appended data", hip_module(*TWO, tail=b"data", dll=False)),
    ("not an x64 module", build.pe(sections=build.fat(*TWO), machine="x86")),
    ("unusual alignment", poked(120, "<I", 512)),
    ("not aligned", poked(124, "<I", 4096)),
    ("do not follow one another", poked(CODE_ROW - 60, "<I", 1536)),
    ("not plain data", poked(CODE_ROW + 36, "<I", 0x60000020)),
    ("its checksum is wrong", poked(152, "<I", 1)),
    ("raw code object", hip_module(build.code("gfx1151"))),
    ("more room", hip_module(SMALLER_IN_ZLIB)),
]


@pytest.mark.parametrize(("reason", "module"), LEFT_ALONE, ids=[case[0] for case in LEFT_ALONE])
def test_any_other_layout_is_left_alone(reason, module):
    result = rewritten(ZSTD, module)
    assert result.content == module
    assert len(result.skipped) == 1
    assert reason in result.skipped[0]


def test_a_faulty_writer_is_caught(monkeypatch):
    write = pe_writer.write
    monkeypatch.setattr(pe_writer, "write", lambda *given: [b"".join(write(*given))[:-1], b"x"])
    with pytest.raises(SdkVerifyError, match="would not be kept"):
        rewritten(ZSTD, USUAL)


def test_damage_never_raises_another_exception():
    """The facts are those of the whole file, so the scan does not stop the damage first."""
    whole = hip_module(*TWO, debug="section", tail=modules.SYMBOLS, symbols=1)
    facts, chance, outcomes = rewritten(ZSTD, whole).before, random.Random(1), set()
    data_at = len(USUAL) - 1024
    places = [*range(60, 528), *range(WRAPPERS_AT, WRAPPERS_AT + 48), *range(2048, 2250)]
    places += [*range(data_at, data_at + 180), *range(RELOCATIONS_AT, RELOCATIONS_AT + 24)]
    with contextlib.closing(Spool()) as spool, thread_pool(1) as pool:
        for _ in range(600):
            damaged = poked(chance.choice(places), "<B", chance.choice([0, 1, 16, 255]), whole)
            if chance.random() < 0.1:
                damaged = damaged[: chance.randrange(len(damaged))]
            try:
                outcome = ZSTD.apply(facts, damaged, spool, pool)
            except FormatError:
                outcomes.add("refused")
                continue
            outcomes.add("skipped" if outcome.skipped else "rewritten")
            assert (outcome.new is None) == bool(outcome.skipped)
    assert outcomes == {"refused", "skipped", "rewritten"}
