"""Reads a PE file's headers with the place of each field, and works out its checksum.

This serves the writers. pefile mends what it reads, such as a misaligned offset, and a writer must
see what is really there. pefile's checksum is far too slow for a large DLL.
"""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from sdkverify.base.buffers import Buffer, chunks
from sdkverify.errors import FormatError

EXPORTS, CERTIFICATES, RELOCATIONS, DEBUG, DOTNET = 0, 4, 5, 6, 14

_X64, _PE32_PLUS, _IS_DLL, _EXECUTES = 0x8664, 0x20B, 0x2000, 0x20000000
_COFF = struct.Struct("<4sHH4xIIHH")
_OPTIONAL = struct.Struct("<H6xI4xI4xQII20xII40xI")
_SECTION = struct.Struct("<8s4IQ4xI")

_CHECKSUM_SIZE = 4


class Section(NamedTuple):
    """One section's header, exactly as the file has it.

    `at` is where its header lies. `tables` is zero unless it has an object file's tables.
    """

    at: int
    name: bytes
    virtual_size: int
    rva: int
    stored_size: int
    offset: int
    tables: int
    flags: int

    @property
    def stored_size_at(self) -> int:
        """Return where the field that holds `stored_size` lies."""
        return self.at + 16

    @property
    def offset_at(self) -> int:
        """Return where the field that holds `offset` lies."""
        return self.at + 20

    @property
    def stored(self) -> range:
        """Return where the section lies in the file."""
        return range(self.offset, self.offset + self.stored_size)

    @property
    def content(self) -> range:
        """Return where the section lies in the file, less its padding."""
        return self.stored[: self.virtual_size or None]

    @property
    def executes(self) -> bool:
        """Return whether the section is mapped as code."""
        return bool(self.flags & _EXECUTES)


class Headers(NamedTuple):
    """A PE file's headers, exactly as the file has them.

    `at` is where the PE signature lies. Directories are RVAs, but for the certificates.
    """

    at: int
    is_dll: bool
    symbols_at: int
    symbols: int
    data_size: int
    entry_point: int
    image_base: int
    section_alignment: int
    file_alignment: int
    size: int
    checksum: int
    directories: tuple[range, ...]
    sections: tuple[Section, ...]

    @property
    def symbols_field_at(self) -> int:
        """Return where the field that holds `symbols_at` lies."""
        return self.at + 12

    @property
    def data_size_at(self) -> int:
        """Return where the field that holds `data_size` lies."""
        return self.at + 32

    @property
    def checksum_at(self) -> int:
        """Return where the field that holds `checksum` lies."""
        return self.at + 88

    def named(self, name: str) -> list[Section]:
        """Return the sections that have this name."""
        return [s for s in self.sections if s.name.rstrip(b"\0") == name.encode()]

    def section(self, name: str) -> Section:
        """Return the section that has this name. Raises FormatError unless there is just one."""
        found = self.named(name)
        if len(found) != 1:
            raise FormatError(f"it has {len(found)} sections named {name}, not one")
        return found[0]

    def in_file(self, rvas: range) -> range:
        """Return where these addresses are stored in the file."""
        if not rvas:
            return range(0)
        for section in self.sections:
            if section.rva <= rvas.start and rvas.stop <= section.rva + section.stored_size:
                return section.stored[rvas.start - section.rva : rvas.stop - section.rva]
        raise FormatError(f"it refers to address {rvas.start:#x}, which no section stores")


def fields(field_format: struct.Struct, buffer: Buffer, at: int) -> tuple[int, ...]:
    """Unpack the numbers at an offset. Raises FormatError if the file ends first."""
    return field_format.unpack(_exactly(buffer, at, field_format.size))


def _exactly(buffer: Buffer, at: int, size: int) -> bytes:
    if at + size > len(buffer):
        raise FormatError("it is cut short")
    return buffer[at : at + size]


def u32(number: int) -> bytes:
    """Return a number as a 32-bit field."""
    return number.to_bytes(4, "little")


def read_headers(buffer: Buffer) -> Headers:
    """Return the headers of a file that may be edited, and refuse any other.

    That is an unsigned x64 module. HIP has no other machine.
    """
    at = int.from_bytes(buffer[60:64], "little")
    coff = _COFF.unpack(_exactly(buffer, at, _COFF.size))
    signature, machine, count, symbols_at, symbols, optional_size, flags = coff
    optional_at = at + _COFF.size
    magic, *optional, listed = _OPTIONAL.unpack(_exactly(buffer, optional_at, _OPTIONAL.size))
    if (signature, machine, magic) != (b"PE\0\0", _X64, _PE32_PLUS):
        raise FormatError("it is not an x64 module")
    if listed != 16 or optional_size != _OPTIONAL.size + 8 * listed:
        raise FormatError("its optional header has an unusual size")
    pairs = struct.iter_unpack("<II", _exactly(buffer, optional_at + _OPTIONAL.size, 8 * listed))
    directories = tuple(range(start, start + size) for start, size in pairs)
    if directories[CERTIFICATES].stop:
        raise FormatError("it is signed, and any change would break the signature")
    sections = []
    for number in range(count):
        row_at = optional_at + optional_size + number * _SECTION.size
        section = Section(row_at, *_SECTION.unpack(_exactly(buffer, row_at, _SECTION.size)))
        if section.stored and section.stored.stop > len(buffer):
            raise FormatError("it is cut short")
        if section.stored and section.offset < optional_at + optional_size + count * _SECTION.size:
            raise FormatError("a section overlaps its headers")
        sections.append(section)
    is_dll = bool(flags & _IS_DLL)
    return Headers._make([at, is_dll, symbols_at, symbols, *optional, directories, tuple(sections)])


def has_true_checksum(buffer: Buffer, headers: Headers) -> bool:
    """Return whether a file has a checksum, and it is right. Linkers write none by default."""
    if not headers.checksum:
        return False
    return headers.checksum == checksum(chunks(buffer), headers.checksum_at)


def checksum(pieces: Iterable[bytes], field_at: int) -> int:
    """Return the checksum of a whole file, whose own checksum field lies at `field_at`.

    It is the file's length plus its 16-bit words added with end-around carry. That sum is the file,
    read as one number, modulo 0xFFFF.
    """
    total = size = 0
    for piece in pieces:
        value, start = int.from_bytes(piece, "little"), max(field_at - size, 0)
        if field := piece[start : max(field_at + _CHECKSUM_SIZE - size, 0)]:
            value -= int.from_bytes(field, "little") << 8 * (start % 2)
        total += value << 8 if size % 2 else value  # adding costs far less than dividing each
        size += len(piece)
    return ((total % 0xFFFF or 0xFFFF) + size) & 0xFFFFFFFF
