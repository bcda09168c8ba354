import struct

import pytest

from sdkverify.base.buffers import CHUNK
from sdkverify.errors import FormatError
from sdkverify.formats import clues
from sdkverify.formats.import_library import read_import_library
from sdkverify.formats.pe import read_pe
from sdkverify.formats.strings import named_in
from sdkverify.model import Import
from tests.support.build import pe
from tests.support.tree import part


def test_every_kind_of_import_and_export():
    module, _ = read_pe(part("varied.dll"))
    assert set(module.imports) == {
        Import("KERNEL32.dll", "import", ("GetLastError",)),
        Import("numbered.dll", "import", ("#3",)),
        Import("late.dll", "delay", ("later",)),
        Import("other.dll", "loaded", ("target",), exported_as=("forwarded",)),
    }
    assert (module.machine, module.exports) == ("x64", ("forwarded", "named"))
    assert 7 in module.ordinals
    assert read_pe(part("x86.dll"))[0].machine == "x86"


def test_import_libraries():
    (varied,) = read_import_library(part("varied.lib"))
    assert (varied.name, set(varied.symbols)) == ("varied.dll", {"named", "#7", "forwarded"})
    assert read_import_library(part("x86.lib")) == (Import("x86.dll", "import", ("named",), "x86"),)
    assert read_import_library(part("static.lib")) == ()


def test_import_library_cut_between_members():
    data = part("varied.lib")
    with pytest.raises(FormatError, match="cut short"):
        read_import_library(data[: data.rindex(b"varied.dll/")])


def test_section_too_large_to_slice():
    module, layout = read_pe(pe(["f"], {"a.dll": ["g"]}, strings=["x" * (5 << 20)]))
    assert (module.exports, module.exports_complete, len(module.imports)) == (("f",), True, 1)
    assert len(layout.sections[".rdata"]) > 5 << 20


def test_damaged_import_table_is_not_taken_for_an_empty_one():
    data = bytearray(pe([], {"a.dll": ["g"]}))
    struct.pack_into("<I", data, 64 + 24 + 112 + 8, 0x7000_0000)
    with pytest.raises(FormatError, match="import table"):
        read_pe(bytes(data))


def test_export_that_pefile_rejects_makes_the_table_incomplete():
    assert not read_pe(pe(["a", "b\x01", "c"]))[0].exports_complete


def test_a_string_that_a_window_cuts_is_not_taken_for_a_shorter_one():
    data = bytes(CHUNK + 256 - 27) + b"TensileLiteLibrary_lazy_Mapping"
    assert clues.hipblaslt_clues(data) == {"shared-mapping"}


@pytest.mark.parametrize("offset", range(CHUNK - 20, CHUNK + 2, 3))
def test_strings_across_a_chunk_boundary(offset):
    for text, names in ((b"", ("amd_comgr0716.dll",)), (b"no ", ())):
        data = bytes(offset) + text + b"amd_comgr0716.dll\0"
        assert named_in(data, [range(len(data))], "", is_elf=False) == (names, ())
    assert clues.comgr_clues(bytes(offset) + b"Unknown frame descriptor") == {"zstd"}
    assert clues.hipblaslt_clues(bytes(offset - 9) + b"TensileLiteLibrary_lazy_Mapping") == {
        "shared-mapping"
    }
