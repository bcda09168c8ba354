"""Reads the symbols and relocations of an ELF file that is to be edited, and where each lies.

Each function raises FormatError, with a reason for the user, on whatever it cannot account for.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import elf
from sdkverify.formats.elf import PT_INTERP, ProgramHeader, Section
from sdkverify.formats.elf_dynamic import Tag, dynamic_entries
from sdkverify.formats.elf_segments import Image

SHT_PROGBITS, SHT_SYMTAB, SHT_DYNSYM = 1, 2, 11
SHF_ALLOC, SHF_EXECINSTR = 2, 4

_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIq")  # address, type, symbol, addend
_WORD = struct.Struct("<Q")
_SHT_RELA, _STT_SECTION = 4, 3
_DT_REL, _DT_RELRSZ, _DT_RELR = 17, 35, 36
# x86-64's kinds of dynamic relocation
_ABSOLUTE, _RELATIVE, _INDIRECT = 1, 8, 37
_BY_SYMBOL = (_ABSOLUTE, 2, 5, 6, 7, 10)
_NO_ADDRESS = (0, 16, 17, 18, 36)  # none, and those for thread-local data


class Symbol(NamedTuple):
    """One symbol. `at` is where its row lies in the file."""

    at: int
    name_at: int
    info: int
    section: int
    value: int
    size: int

    @property
    def value_at(self) -> int:
        return self.at + 8

    @property
    def size_at(self) -> int:
        return self.at + 16

    @property
    def names_its_section(self) -> bool:
        return self.info & 0xF == _STT_SECTION


class Pointer(NamedTuple):
    """A place that ld.so fills in: its address, and the address in this file that it gets, or 0.

    `field_at` is where the file has that target, or 0 if no one field holds it. `by_symbol` says
    that the field is a symbol's value.
    """

    address: int
    target: int
    field_at: int = 0
    by_symbol: bool = False


class Tables(NamedTuple):
    """A file's header, program headers and section headers."""

    header: elf.Header
    segments: tuple[ProgramHeader, ...]
    sections: tuple[Section, ...]

    @property
    def is_program(self) -> bool:
        """Return whether the kernel may be the one that loads the file."""
        return not self.header.is_shared or any(s.type == PT_INTERP for s in self.segments)

    def section(self, name: str) -> Section:
        """Return the one section of this name."""
        found = [section for section in self.sections if section.name == name]
        if len(found) != 1:
            raise FormatError(f"it has {len(found)} sections named {name}")
        return found[0]

    def name_of(self, buffer: Buffer, table: Section, symbol: Symbol) -> bytes:
        """Return the start of the name of a symbol in `table`."""
        if table.link >= len(self.sections):
            raise FormatError("its symbol table is damaged")
        return elf.name_at(buffer, self.sections[table.link].offset + symbol.name_at)


def read_tables(buffer: Buffer) -> Tables:
    """Return the tables of a file that may be edited, and refuse any other.

    That is a linked x64 file with a section table. HIP has no other machine.
    """
    header = elf.read_header(buffer[: elf.HEADER_SIZE])
    if not header or not header.is_linked or elf.HOST_MACHINES.get(header.machine) != "x64":
        raise FormatError("it is not an x64 module")
    sections, segments = elf.read_sections(buffer, header), elf.read_segments(buffer, header)
    if not sections or len(segments) != header.segments:
        raise FormatError("its headers have an unusual size")
    stored = [*(s.stored for s in sections), *(s.stored for s in segments)]
    if any(span and span.stop > len(buffer) for span in stored):
        raise FormatError("it is cut short")
    if any(s.type == _SHT_RELA and not s.flags & SHF_ALLOC for s in sections):
        raise FormatError("it has an object file's relocations, as after --emit-relocs")
    return Tables(header, segments, sections)


def symbols(buffer: Buffer, table: Section) -> Iterator[Symbol]:
    """Yield the symbols of a symbol table."""
    for number, row in enumerate(elf.rows(buffer, table.stored, _SYMBOL)):
        yield Symbol(table.offset + number * _SYMBOL.size, *row)


def relocated_pointers(buffer: Buffer, tables: Tables) -> Iterator[Pointer]:
    """Yield each place that ld.so fills in. Like ld.so, this goes by the dynamic section."""
    image = Image(buffer, tables.header)
    tags = dict(dynamic_entries(image))
    if _DT_REL in tags:
        raise FormatError("it has relocations of an unusual form")
    for table, size in ((Tag.RELA, Tag.RELASZ), (Tag.JMPREL, Tag.PLTRELSZ)):
        span = image.span(tags.get(table, 0), tags.get(size, 0), "relocation table")
        for number, row in enumerate(elf.rows(buffer, span, _RELOCATION)):
            addend_at = span.start + number * _RELOCATION.size + 16
            yield _pointer(buffer, image, tags[Tag.SYMTAB], addend_at, *row)
    span = image.span(tags.get(_DT_RELR, 0), tags.get(_DT_RELRSZ, 0), "relocation table")
    for address in _packed_addresses(buffer, span):
        field = image.span(address, _WORD.size, "relocated data")
        (target,) = _WORD.unpack(buffer[field.start : field.stop])
        yield Pointer(address, target, field.start)


def _pointer(
    buffer: Buffer, image: Image, symbols_address: int, addend_at: int, *row: int
) -> Pointer:
    """Return what one row of a relocation table fills in."""
    address, kind, number, addend = row
    if kind in (_RELATIVE, _INDIRECT):
        return Pointer(address, addend, addend_at if kind == _RELATIVE else 0)
    if kind in _NO_ADDRESS:
        return Pointer(address, 0)
    if kind not in _BY_SYMBOL:
        raise FormatError(f"it has a relocation of the unusual type {kind}")
    span = image.span(symbols_address + number * _SYMBOL.size, _SYMBOL.size, "symbol table")
    symbol = Symbol(span.start, *_SYMBOL.unpack(buffer[span.start : span.stop]))
    if not symbol.section:
        return Pointer(address, 0)
    is_its_value = kind == _ABSOLUTE and not addend
    return Pointer(address, symbol.value + addend, symbol.value_at if is_its_value else 0, True)


def _packed_addresses(buffer: Buffer, span: range) -> Iterator[int]:
    """Yield the places in `.relr.dyn`. An even word is one; an odd one has bits for the next 63."""
    following = 0
    for (word,) in elf.rows(buffer, span, _WORD):
        if word & 1:
            yield from (following + 8 * bit for bit in range(63) if word >> bit + 1 & 1)
            following += 8 * 63
        else:
            yield word
            following = word + 8
