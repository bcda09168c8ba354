"""Finds all in an ELF file that depends on where its bundles are, or on their section's size.

Each function raises FormatError, with a reason for the user, on whatever it cannot account for.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sdkverify.base.buffers import CHUNK, Buffer, chunks
from sdkverify.errors import FormatError
from sdkverify.formats import elf, elf_tables
from sdkverify.formats.code_section import addresses_taken, overlap, wrapper_fields
from sdkverify.formats.elf import PT_LOAD, PT_NOTE, ProgramHeader, Section
from sdkverify.formats.elf_tables import Symbol, Tables
from sdkverify.rocm.device_code import ELF

_NOTE = struct.Struct("<III4s")  # the sizes of its owner and content, its type, its owner
_ABI_TAG, _BUILD_ID = 1, 3  # the notes that nothing needs in order to load the file
_LONGEST_NOTES = 256
_BUNDLE_SYMBOL = b"__hip_fatbin"  # how the names start that -fgpu-rdc exports
_MOV = re.compile(rb"(?:[\xb8-\xbf]|[\x48\x49]\xc7[\xc0-\xc7])(?=(.{4}))", re.DOTALL)


class CodeLayout(NamedTuple):
    """An ELF file's device-code section, and the fields that must change when that shrinks.

    `pointers` has the bundle's file offset for each field that holds a bundle's address, and
    `sizes` for each that holds its size. Both are keyed by where the field lies. `load` is the
    segment with the section, and `spare` a program header that the file can do without.
    """

    tables: Tables
    code: Section
    load: ProgramHeader
    spare: ProgramHeader | None
    pointers: dict[int, int]
    sizes: dict[int, int]

    @property
    def content(self) -> range:
        """Return where the section lies in the file."""
        return self.code.stored

    @property
    def ends_its_segment(self) -> bool:
        """Return whether the section can get shorter with no need to split its segment."""
        return self.code.stored.stop == self.load.stored.stop

    @property
    def why_not_cut(self) -> str | None:
        """Return why the file must keep its length, or None if freed bytes can be cut out."""
        header = self.tables.header
        if self.tables.is_program and header.segments_at > self.code.offset:
            # Linux before 5.18 takes the table's file offset for its address.
            return "its program headers follow its code, and must stay where they are"
        if not self.ends_its_segment and not self.spare:
            return "it has no program header to spare; link it with --build-id"
        return None


def read_layout(buffer: Buffer) -> CodeLayout:
    """Return the layout of a file whose device-code section can be given new content."""
    tables = elf_tables.read_tables(buffer)
    code = tables.section(ELF.code)
    load = _segment_of(tables, code)
    _check_neighbours(buffer, tables, code, load)
    symbols = list(_bundle_symbols(buffer, tables, code))
    addresses = dict(_wrappers(buffer, tables, code, symbols))
    wrapped = set(addresses.values())
    if any(symbol.value not in wrapped for symbol in symbols):
        raise FormatError(f"it has a symbol in {ELF.code} that is not a wrapped bundle's")
    addresses.update((symbol.value_at, symbol.value) for symbol in symbols)
    shift = code.offset - code.address
    pointers = {at: address + shift for at, address in addresses.items()}
    sizes = {symbol.size_at: symbol.value + shift for symbol in symbols if symbol.size}
    spare = next((each for each in tables.segments if _is_spare(buffer, each)), None)
    return CodeLayout(tables, code, load, spare, pointers, sizes)


def _segment_of(tables: Tables, code: Section) -> ProgramHeader:
    """Return the segment that maps the section, which must be constant data."""
    if code.type != elf_tables.SHT_PROGBITS or code.flags != elf_tables.SHF_ALLOC:
        raise FormatError(f"its {ELF.code} section is not plain data")
    for load in tables.segments:
        holds_it = load.offset <= code.offset and code.stored.stop <= load.stored.stop
        is_in_step = load.address - load.offset == code.address - code.offset
        if load.type == PT_LOAD and holds_it and is_in_step and load.file_size == load.memory_size:
            return load
    raise FormatError(f"its {ELF.code} section is not mapped as its header says")


def _check_neighbours(buffer: Buffer, tables: Tables, code: Section, load: ProgramHeader) -> None:
    """Refuse a file in which anything else shares the section's bytes or follows the tables."""
    sections = [section for section in tables.sections if section is not code]
    segments = [segment for segment in tables.segments if segment is not load]
    headers = range(elf.HEADER_SIZE), tables.header.segment_table, tables.header.section_table
    stored = [*headers, *(s.stored for s in sections), *(s.stored for s in segments)]
    if (
        any(span and overlap(span, code.stored) for span in stored)
        or any(s.mapped and overlap(s.mapped, code.mapped) for s in segments)
        or tables.header.entry_point in code.mapped
    ):
        raise FormatError(f"its headers point into {ELF.code}")
    if any(s.type == PT_LOAD and s.alignment.bit_count() > 1 for s in tables.segments):
        raise FormatError("its segments have an unusual alignment")
    known_end = max(span.stop for span in (*stored, load.stored) if span)
    if any(piece.strip(b"\0") for piece in chunks(buffer, known_end)):
        raise FormatError("it has appended data, which it may find by file offset")


def _is_spare(buffer: Buffer, segment: ProgramHeader) -> bool:
    """Say whether a program header only points out notes that loading does not depend on."""
    if segment.type != PT_NOTE or segment.file_size > _LONGEST_NOTES:
        return False
    notes = buffer[segment.offset : segment.stored.stop]
    while len(notes) >= _NOTE.size:
        owner_size, size, kind, owner = _NOTE.unpack_from(notes)
        if (owner_size, owner) != (4, b"GNU\0") or kind not in (_ABI_TAG, _BUILD_ID):
            return False
        notes = notes[_NOTE.size + size + -size % 4 :]
    return not notes


def _bundle_symbols(buffer: Buffer, tables: Tables, code: Section) -> Iterator[Symbol]:
    """Yield the symbols in the section. Other modules may use those that are exported."""
    number = tables.sections.index(code)
    for table in tables.sections:
        if table.type not in (elf_tables.SHT_SYMTAB, elf_tables.SHT_DYNSYM):
            continue
        for symbol in elf_tables.symbols(buffer, table):
            if symbol.section != number or symbol.names_its_section:
                continue
            is_hips = tables.name_of(buffer, table, symbol).startswith(_BUNDLE_SYMBOL)
            if table.type == elf_tables.SHT_DYNSYM and not is_hips:
                raise FormatError(f"it exports something in {ELF.code}")
            yield symbol


def _wrappers(
    buffer: Buffer, tables: Tables, code: Section, symbols: Sequence[Symbol]
) -> Iterator[tuple[int, int]]:
    """Yield each field from which a wrapper gets its bundle's address, and that address.

    It is a relocation's addend, a symbol's value or the wrapper's own field. GNU ld fills in the
    last even where a relocation overwrites it.
    """
    section = tables.section(ELF.wrappers)
    fields = dict(wrapper_fields(buffer, section.stored, ELF.wrappers))
    known_symbols = {symbol.value_at for symbol in symbols}
    relocated = {}
    for pointer in elf_tables.relocated_pointers(buffer, tables):
        at = pointer.address - section.address + section.offset
        if pointer.address in code.mapped:
            raise FormatError(f"it has a relocation inside {ELF.code}")
        if at in fields:
            is_known = pointer.field_at and (
                not pointer.by_symbol or pointer.field_at in known_symbols
            )
            if not is_known or at in relocated:
                raise FormatError("a wrapper's pointer has an unusual relocation")
            relocated[at] = pointer
        elif pointer.target in code.mapped:
            raise FormatError(f"it has a pointer into {ELF.code} that is not a wrapper's")
    for at, address in fields.items():
        if at in relocated:
            yield relocated[at].field_at, relocated[at].target
            if address:
                yield at, relocated[at].target
        elif tables.header.is_shared:
            raise FormatError("a wrapper's pointer has no relocation")
        else:
            yield at, address


def check_references(buffer: Buffer, code_layout: CodeLayout, bundles_at: Sequence[int]) -> None:
    """Make sure that wrappers lead to all bundles, and that nothing else leads to any."""
    tables, code = code_layout.tables, code_layout.code
    if set(code_layout.pointers.values()) != set(bundles_at):
        raise FormatError("its wrappers do not point at exactly its bundles")
    starts = {at - code.offset + code.address for at in bundles_at}
    for section in tables.sections:
        is_loaded = section.type == elf_tables.SHT_PROGBITS and section.flags & elf_tables.SHF_ALLOC
        if not is_loaded or section.name in (ELF.code, ELF.wrappers):
            continue
        if not starts.isdisjoint(_unrelocated_addresses(buffer, tables.header, section)):
            raise FormatError("it takes the address of a bundle without a wrapper")


def _unrelocated_addresses(buffer: Buffer, header: elf.Header, section: Section) -> Iterator[int]:
    """Yield what may be addresses that a section holds with no relocation.

    Any code can have relative ones. A program with a fixed address also has absolute ones.
    """
    span = section.stored
    executes = section.flags & elf_tables.SHF_EXECINSTR
    if executes:
        yield from addresses_taken(buffer, span, section.address)
    if header.is_shared:
        return
    if executes:
        for start in span[::CHUNK]:
            window = buffer[start : min(start + CHUNK + 6, span.stop)]
            yield from (int.from_bytes(match[1], "little") for match in _MOV.finditer(window))
    else:
        for piece in chunks(buffer, span.start + -section.address % 8, span.stop):
            yield from struct.unpack_from(f"<{len(piece) // 8}Q", piece)
