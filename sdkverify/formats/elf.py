"""Reads ELF files: the header of an AMDGPU code object, and the sections of a host binary.

The section table is read here because lief loads a whole file to list it. lief reads symbols.
"""

import struct
import sys
import threading
from typing import NamedTuple

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.rocm.archs import PROCESSORS

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
# The 64-bit processors that Linux runs on. ELF files for others hold firmware or GPU code.
HOST_MACHINES = {
    62: "x64", 183: "arm64", 21: "ppc64", 243: "riscv64", 258: "loongarch64", 8: "mips64",
}  # fmt: skip

_HEADER = struct.Struct("<8xB7xHH12xQQI2xHHHHH")
_SECTION = struct.Struct("<II16xQQ24x")
_AMDGPU, _EXECUTABLE, _SHARED, _INTERPRETER, _NO_BITS = 224, 2, 3, 3, 8
one_at_a_time = threading.Lock()


class Header(NamedTuple):
    """The fields of an ELF header that we use. Those that end in `_at` are file offsets."""

    abi_version: int
    type: int
    machine: int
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
    def tables_end(self) -> int:
        """Return where the last table ends. Linkers put it last, so a shorter file has been cut."""
        return max(
            HEADER_SIZE,
            self.sections_at + self.sections * self.section_size,
            self.segments_at + self.segments * self.segment_size,
        )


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


def is_other_program(buffer: Buffer) -> bool:
    """Return whether an ELF file of an `other_kind` is an executable, as `is_program` does."""
    order = "<" if buffer[5:6] == b"\1" else ">"
    # e_type, e_phoff, e_phentsize and e_phnum, as they lie in a 32-bit and in a 64-bit header.
    fields = "16xH10xI10xHH" if buffer[4:5] == b"\1" else "16xH14xQ14xHH"
    file_type, table_at, size, count = struct.unpack_from(order + fields, buffer[:HEADER_SIZE])
    types = (buffer[at : at + 4] for at in (table_at + i * size for i in range(count)))
    return file_type == _EXECUTABLE or struct.pack(f"{order}I", _INTERPRETER) in types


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
    if header.sections > 1 and not any(buffer[last : last + _SECTION.size]):
        raise FormatError("its ELF section table is zeros, as after an interrupted copy")


def is_program(buffer: Buffer, header: Header) -> bool:
    """Return whether a host ELF file is an executable, position-independent ones included."""
    offsets = (header.segments_at + i * header.segment_size for i in range(header.segments))
    types = (int.from_bytes(buffer[at : at + 4], "little") for at in offsets)
    return header.type == _EXECUTABLE or (header.type == _SHARED and _INTERPRETER in types)


def sections(buffer: Buffer, header: Header) -> dict[str, range]:
    """Return where each section with content lies in the file, by name."""
    require_whole(header, len(buffer))
    require_section_table(buffer, header)
    if header.section_size != _SECTION.size or header.names_section >= header.sections:
        return {}
    table = buffer[header.sections_at : header.sections_at + header.sections * _SECTION.size]
    rows = list(_SECTION.iter_unpack(table))
    names_at = rows[header.names_section][2]
    found = {}
    for name_at, kind, offset, size in rows:
        if kind != _NO_BITS and size:
            if offset + size > len(buffer):
                raise FormatError("it is cut short: a section ends past the end of the file")
            name = buffer[names_at + name_at : names_at + name_at + 32].partition(b"\0")[0]
            found[name.decode("latin-1")] = range(offset, offset + size)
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


def kernel_names(code_object: bytes) -> tuple[str, ...]:
    """Return a code object's kernels, found by their descriptors (`name.kd`)."""
    with one_at_a_time:  # lief holds a copy of the file, so threads would multiply memory
        import lief

        lief.logging.disable()
        config = lief.ELF.ParserConfig()
        config.parse_notes = config.parse_relocations = config.parse_symbol_versions = False
        binary = lief.ELF.parse(code_object, config)
        if binary is None:
            raise FormatError("a code object is not a readable ELF file")
        names = {symbol.name for symbol in binary.symbols if isinstance(symbol.name, str)}
    return tuple(sorted(sys.intern(name[:-3]) for name in names if name.endswith(".kd")))
