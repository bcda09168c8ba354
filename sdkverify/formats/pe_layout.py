"""Finds all in a PE file that depends on where its bundles are, or on their section's size.

Each function raises FormatError, with a reason for the user, on whatever it cannot account for.
"""

import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sdkverify.base.buffers import Buffer, chunks, find_all
from sdkverify.errors import FormatError
from sdkverify.formats import pe_headers
from sdkverify.formats.code_section import addresses_taken, overlap, wrapper_fields
from sdkverify.formats.pe_headers import Headers, Section, fields, u32
from sdkverify.formats.pe_overlay import PAYLOADS
from sdkverify.rocm.device_code import PE

_PAGE = 4096
_DEBUG_ENTRY = struct.Struct("<16xIII")  # its data's size, RVA and file offset
_DEBUG_OFFSET_FIELD = 24
_EXPORT_TABLE = struct.Struct("<20xI4xI")  # the count and RVA of the addresses
_RELOCATION_BLOCK = struct.Struct("<II")
_PADDING, _POINTER = 0, 10  # kinds of relocation
_SYMBOL_SIZE = 18

_OVERLAY_ENDS = 128 << 10  # how much of each end is searched; a zip's comment can be 64 KiB


class CodeLayout(NamedTuple):
    """A PE file's device-code section, and the fields that must change when that shrinks.

    `pointers` has the bundle's file offset for each wrapper's address field, and `offsets` the
    value of each field that holds a file offset. Both are keyed by where the field lies.
    """

    headers: Headers
    code: Section
    pointers: dict[int, int]
    offsets: dict[int, int]

    @property
    def content(self) -> range:
        """Return where the section's content lies in the file."""
        return self.code.content

    @property
    def why_not_cut(self) -> None:
        """Return None, since a section may always take less of the file than of memory."""


def read_layout(buffer: Buffer) -> CodeLayout:
    """Return the layout of a file whose device-code section can be made shorter."""
    headers = pe_headers.read_headers(buffer)
    code = headers.section(PE.code)
    _check_sections(headers, code)
    pointers = dict(_wrappers(buffer, headers, code)) if headers.named(PE.wrappers) else {}
    stored = [section for section in headers.sections if section.stored]
    offsets = {section.offset_at: section.offset for section in stored}
    known_end = max(section.stored.stop for section in stored)
    for field_at, data in _data_by_offset(buffer, headers):
        if data.stop > len(buffer) or overlap(data, code.stored):
            raise FormatError(f"its debug data or symbols are cut short or lie in {PE.code}")
        offsets[field_at] = data.start
        known_end = max(known_end, data.stop)
    _check_overlay(buffer, headers, known_end)
    return CodeLayout(headers, code, pointers, offsets)


def _check_sections(headers: Headers, code: Section) -> None:
    """Refuse sections that are not laid out as a linker would, or whose code cannot be moved."""
    in_file, in_memory = headers.file_alignment, headers.section_alignment
    are_powers = in_file.bit_count() == in_memory.bit_count() == 1
    if not are_powers or not 512 <= in_file <= in_memory or in_memory < _PAGE:
        raise FormatError("its sections have an unusual alignment")
    for section in headers.sections:
        if section.offset % in_file or section.stored_size % in_file or section.rva % in_memory:
            raise FormatError("its sections are not aligned as its header says")
        if section.tables or not section.virtual_size:
            raise FormatError("a section has no size, or has an object file's tables")
    for first, second in itertools.pairwise(headers.sections):
        if first.rva + first.virtual_size > second.rva:
            raise FormatError("its sections overlap in memory")
    stored = [section.stored for section in headers.sections if section.stored]
    if any(first.stop != second.start for first, second in itertools.pairwise(stored)):
        raise FormatError("its sections do not follow one another in the file")
    if not code.stored or code.executes or code.offset < headers.size:
        raise FormatError(f"its {PE.code} section is not plain data")
    if headers.directories[pe_headers.DOTNET]:
        raise FormatError("it is a .NET assembly")


def _wrappers(buffer: Buffer, headers: Headers, code: Section) -> Iterator[tuple[int, int]]:
    """Yield where each wrapper's address field lies, and the file offset that it points at."""
    for at, address in wrapper_fields(buffer, headers.section(PE.wrappers).content, PE.wrappers):
        yield at, address - headers.image_base - code.rva + code.offset


def _data_by_offset(buffer: Buffer, headers: Headers) -> Iterator[tuple[int, range]]:
    """Yield the debug records and the symbol table, each after the place of its offset field."""
    directory = headers.in_file(headers.directories[pe_headers.DEBUG])
    if len(directory) % _DEBUG_ENTRY.size:
        raise FormatError("its debug directory is damaged")
    for at in directory[:: _DEBUG_ENTRY.size]:
        size, _, offset = fields(_DEBUG_ENTRY, buffer, at)
        if offset:
            yield at + _DEBUG_OFFSET_FIELD, range(offset, offset + size)
    if headers.symbols_at:
        names_at = headers.symbols_at + headers.symbols * _SYMBOL_SIZE
        names_size = int.from_bytes(buffer[names_at : names_at + 4], "little")
        yield headers.symbols_field_at, range(headers.symbols_at, names_at + names_size)


def _check_overlay(buffer: Buffer, headers: Headers, start: int) -> None:
    """Refuse appended data if there is a sign that something finds it by offset, since it moves."""
    if not any(piece.strip(b"\0") for piece in chunks(buffer, start)):
        return
    if not headers.is_dll:
        raise FormatError("it is a program with appended data, which it may find by file offset")
    ends = buffer[start : start + _OVERLAY_ENDS] + buffer[max(start, len(buffer) - _OVERLAY_ENDS) :]
    if find_all(ends, [*PAYLOADS, u32(start)]):
        raise FormatError("the data appended to it is an archive or holds file offsets")


def check_references(buffer: Buffer, code_layout: CodeLayout, bundles_at: Sequence[int]) -> None:
    """Make sure that wrappers lead to all bundles or none, and that nothing else leads to any."""
    headers, code = code_layout.headers, code_layout.code
    if code_layout.pointers and set(code_layout.pointers.values()) != set(bundles_at):
        raise FormatError("its wrappers do not point at exactly its bundles")
    size = code.virtual_size + -code.virtual_size % headers.section_alignment
    section = range(code.rva, code.rva + size)
    if headers.entry_point in section or any(overlap(d, section) for d in headers.directories):
        raise FormatError(f"its headers point into {PE.code}")
    if any(rva in section for rva in _exports(buffer, headers)):
        raise FormatError(f"it exports something in {PE.code}")
    relocated = set()
    for at, target in _relocated_pointers(buffer, headers):
        if at in code.stored:
            raise FormatError(f"it has a relocation inside {PE.code}")
        if target in section:
            relocated.add(at)
    if relocated - code_layout.pointers.keys():
        raise FormatError(f"it has a pointer into {PE.code} that is not a wrapper's")
    if code_layout.pointers.keys() - relocated:
        raise FormatError("a wrapper's pointer has no relocation")
    starts = {at - code.offset + code.rva for at in bundles_at}
    taken = (addresses_taken(buffer, s.content, s.rva) for s in headers.sections if s.executes)
    if not all(map(starts.isdisjoint, taken)):
        raise FormatError("its code takes the address of a bundle without a wrapper")


def _exports(buffer: Buffer, headers: Headers) -> Iterator[int]:
    """Yield the RVA of each export."""
    if directory := headers.in_file(headers.directories[pe_headers.EXPORTS]):
        count, rva = fields(_EXPORT_TABLE, buffer, directory.start)
        table = headers.in_file(range(rva, rva + 4 * count))
        for piece in chunks(buffer, table.start, table.stop):
            yield from struct.unpack(f"<{len(piece) // 4}I", piece)


def _relocated_pointers(buffer: Buffer, headers: Headers) -> Iterator[tuple[int, int]]:
    """Yield where each absolute pointer lies in the file, and the RVA that it holds."""
    table = headers.in_file(headers.directories[pe_headers.RELOCATIONS])
    while table:
        page, size = fields(_RELOCATION_BLOCK, buffer, table.start)
        if size % 2 or not _RELOCATION_BLOCK.size <= size <= min(len(table), 4 * _PAGE):
            raise FormatError("its relocations are damaged")
        entries = buffer[table.start + _RELOCATION_BLOCK.size : table.start + size]
        for (entry,) in struct.iter_unpack("<H", entries):
            kind, rva = entry >> 12, page + (entry & 0xFFF)
            if kind == _POINTER:
                at = headers.in_file(range(rva, rva + 8)).start
                yield at, int.from_bytes(buffer[at : at + 8], "little") - headers.image_base
            elif kind != _PADDING:
                raise FormatError(f"it has a relocation of the unusual type {kind}")
        table = table[size:]
