"""Reads ELF files: the header, the program headers and the section headers.

The tables are read here because lief loads a whole file to list them.
"""

import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, chunks
from sdkverify.errors import FormatError
from sdkverify.rocm.archs import PROCESSORS

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
# The 64-bit processors that Linux runs on. ELF files for others hold firmware or GPU code.
HOST_MACHINES = {
    62: "x64", 183: "arm64", 21: "ppc64", 243: "riscv64", 258: "loongarch64", 8: "mips64",
}  # fmt: skip

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR, PT_GNU_STACK = 1, 2, 3, 4, 6, 0x6474E551
SHT_NOBITS = 8
PROGRAM_HEADER = struct.Struct("<II6Q")
SECTION_HEADER = struct.Struct("<II4QIIQQ")

_HEADER = struct.Struct("<8xB7xHH4xQQQI2xHHHHH")
_AMDGPU, _EXECUTABLE, _SHARED = 224, 2, 3
_SHT_SYMTAB, _SHT_DYNSYM = 2, 11
_SYMBOL_NAME = struct.Struct("<I20x")
_LONGEST_NAME = 32  # of those that we look for
_ROWS_AT_ONCE = 4096
_PAGE = 4096


class Header(NamedTuple):
    """The fields of an ELF header that we use. Those that end in `_at` are file offsets."""

    abi_version: int
    type: int
    machine: int
    entry_point: int
    segments_at: int
    sections_at: int
    flags: int
    segment_size: int
    segments: int
    section_size: int
    sections: int
    names_section: int

    @property
    def is_device_code(self) -> bool:
        """Return whether the file is code for an AMD GPU."""
        return self.machine == _AMDGPU

    @property
    def is_linked(self) -> bool:
        """Return whether the file is a program or a shared library, and not an object file."""
        return self.type in (_EXECUTABLE, _SHARED)

    @property
    def is_shared(self) -> bool:
        """Return whether the file is a shared library or a position-independent program."""
        return self.type == _SHARED

    @property
    def arch(self) -> str:
        """Return the processor, or `unknown-0x..` for one that this release has not heard of."""
        return PROCESSORS.get(self.flags & 0xFF, f"unknown-{self.flags & 0xFF:#04x}")

    @property
    def code_version(self) -> int:
        """Return the version of AMD's code object format."""
        return self.abi_version + 2

    @property
    def segment_table(self) -> range:
        """Return where the program headers lie."""
        return range(self.segments_at, self.segments_at + self.segments * self.segment_size)

    @property
    def section_table(self) -> range:
        """Return where the section headers lie."""
        return range(self.sections_at, self.sections_at + self.sections * self.section_size)

    @property
    def tables_end(self) -> int:
        """Return where the last table ends. Linkers put it last, so a shorter file has been cut."""
        return max(HEADER_SIZE, self.section_table.stop, self.segment_table.stop)


class ProgramHeader(NamedTuple):
    """One program header, exactly as the file has it."""

    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int

    @property
    def stored(self) -> range:
        """Return the segment's file offsets."""
        return range(self.offset, self.offset + self.file_size)

    @property
    def mapped(self) -> range:
        """Return the segment's addresses."""
        return range(self.address, self.address + self.memory_size)


class Section(NamedTuple):
    """One section's name, and then its header, exactly as the file has it."""

    name: str
    name_at: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def stored(self) -> range:
        """Return the section's file offsets."""
        return range(self.offset, self.offset + (0 if self.type == SHT_NOBITS else self.size))

    @property
    def mapped(self) -> range:
        """Return the addresses of a section that is loaded."""
        return range(self.address, self.address + self.size)


def read_header(head: bytes) -> Header | None:
    """Return the header of a 64-bit little-endian ELF file, or None. ROCm uses no other kind."""
    if not head.startswith(MAGIC + b"\x02\x01") or len(head) < HEADER_SIZE:
        return None
    return Header._make(_HEADER.unpack_from(head))


def other_kind(head: bytes) -> str | None:
    """Return what kind of linked ELF file this is, for one that `read_header` does not take.

    The result is None for an object file. Raises FormatError if the header is damaged.
    """
    kinds = {b"\1\1": "32-bit", b"\1\2": "32-bit big-endian", b"\2\2": "big-endian"}
    if len(head) < HEADER_SIZE or head[4:6] not in kinds:
        raise FormatError("its ELF header is damaged or cut short")
    file_type = int.from_bytes(head[16:18], "little" if head[5] == 1 else "big")
    return kinds[head[4:6]] if file_type in (_EXECUTABLE, _SHARED) else None


def is_program(buffer: Buffer) -> bool:
    """Return whether an ELF file of any kind is an executable, position-independent or not."""
    order = "<" if buffer[5:6] == b"\1" else ">"
    # e_type, e_phoff, e_phentsize and e_phnum, as they lie in a 32-bit and in a 64-bit header.
    fields = "16xH10xI10xHH" if buffer[4:5] == b"\1" else "16xH14xQ14xHH"
    file_type, table_at, size, count = struct.unpack_from(order + fields, buffer[:HEADER_SIZE])
    types = (buffer[at : at + 4] for at in (table_at + i * size for i in range(count)))
    return file_type == _EXECUTABLE or struct.pack(f"{order}I", PT_INTERP) in types


def require_whole(header: Header, size: int) -> None:
    """Raise FormatError if a file of this size is too short for its tables."""
    if header.tables_end > size:
        raise FormatError(
            f"it is cut short: {size:,} bytes of an ELF file of {header.tables_end:,}"
        )


def require_section_table(buffer: Buffer, header: Header, start: int = 0) -> None:
    """Raise FormatError if the section table of the ELF file at `start` ends in zeros.

    The last section's header ends the file, so an interrupted copy leaves zeros there.
    """
    last = start + header.sections_at + (header.sections - 1) * header.section_size
    if header.sections > 1 and not any(buffer[last : last + SECTION_HEADER.size]):
        raise FormatError("its ELF section table is zeros, as after an interrupted copy")


def require_code(buffer: Buffer, sections: dict[str, range]) -> None:
    """Raise FormatError if a module's machine code starts with a page of zeros."""
    code = sections.get(".text", range(0))[:_PAGE]
    if buffer[code.start : code.stop] == bytes(_PAGE):
        raise FormatError("its code starts with zeros, as after an interrupted copy")


def rows(buffer: Buffer, span: range, row: struct.Struct) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of a table, with only a few of them in memory at once."""
    if span.stop > len(buffer) or len(span) % row.size:
        raise FormatError("one of its tables is damaged or cut short")
    for piece in chunks(buffer, span.start, span.stop, _ROWS_AT_ONCE * row.size):
        yield from row.iter_unpack(piece)


def name_at(buffer: Buffer, at: int) -> bytes:
    """Return the start of the name of a section or a symbol."""
    return buffer[at : at + _LONGEST_NAME].partition(b"\0")[0]


def read_segments(buffer: Buffer, header: Header) -> tuple[ProgramHeader, ...]:
    """Return the program headers that a file holds in full, or none if their size is unusual."""
    if header.segment_size != PROGRAM_HEADER.size:
        return ()
    table = buffer[header.segments_at : header.segment_table.stop]
    whole = table[: len(table) - len(table) % PROGRAM_HEADER.size]
    return tuple(map(ProgramHeader._make, PROGRAM_HEADER.iter_unpack(whole)))


def read_sections(buffer: Buffer, header: Header) -> tuple[Section, ...]:
    """Return every section, or none if the file has no table of the usual form."""
    if header.section_size != SECTION_HEADER.size or header.names_section >= header.sections:
        return ()
    table = list(rows(buffer, header.section_table, SECTION_HEADER))
    names = Section("", *table[header.names_section]).offset
    return tuple(Section(name_at(buffer, names + row[0]).decode("latin-1"), *row) for row in table)


def sections(buffer: Buffer, header: Header) -> dict[str, range]:
    """Return where each section with content lies in the file, by name."""
    require_whole(header, len(buffer))
    require_section_table(buffer, header)
    found = {}
    for section in read_sections(buffer, header):
        if span := section.stored:
            if span.stop > len(buffer):
                raise FormatError("it is cut short: a section ends past the end of the file")
            found[section.name] = span
    return found


def debug_bytes(sections: dict[str, range]) -> int:
    """Return the size of the sections that `strip` would remove."""
    prefixes = (".debug", ".zdebug", ".symtab", ".strtab")
    return sum(len(span) for name, span in sections.items() if name.startswith(prefixes))


def is_debug_file(sections: dict[str, range]) -> bool:
    """Return whether a file only holds another's debug information or symbols.

    Such a file keeps the other's program headers, but none of the content that they describe.
    """
    return debug_bytes(sections) > 0 and not sections.keys() & {".text", ".dynamic", ".dynsym"}


def symbol_table(section_table: bytes) -> tuple[range, range]:
    """Return where the symbols that a loader sees lie, and their names. Both may be empty.

    Those are the dynamic symbols, if there are any. A code object's others can be 50 times as many.
    """
    table = rows(section_table, range(len(section_table)), SECTION_HEADER)
    found = [Section("", *row) for row in table]
    for kind in (_SHT_DYNSYM, _SHT_SYMTAB):
        for section in found:
            if section.type == kind and section.link < len(found):
                return section.stored, found[section.link].stored
    return range(0), range(0)


def kernel_names(code_object: bytes, symbols: range, names: range) -> tuple[str, ...]:
    """Return a code object's kernels, found by their descriptors (`name.kd`)."""
    text, kernels = code_object[names.start : names.stop], set()
    room = limits.ELF_NAME_BYTES  # names may overlap, so their table does not bound them
    for (start,) in rows(code_object, symbols, _SYMBOL_NAME):
        end = text.find(b"\0", start)
        room -= (end if end >= 0 else len(text)) - min(start, len(text))
        if room < 0:
            raise FormatError("the names of a code object's symbols are over the limit")
        if end > start and text.endswith(b".kd", start, end):
            kernels.add(sys.intern(text[start : end - 3].decode(errors="replace")))
    return tuple(sorted(kernels))
