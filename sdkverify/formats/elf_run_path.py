"""Works out the few bytes that give an ELF file a new run path.

One that fits takes the old one's place. For a longer one, the table of names moves to the end of
the last segment, and so does the dynamic section if it is full. That segment's zeros (.bss) are
then stored. A new segment would avoid this, but it takes a program header: many files have no room
for one, and GNU strip ruins a file whose headers have moved. No code or data changes its address.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from sdkverify.base.buffers import Buffer
from sdkverify.base.limits import MIB
from sdkverify.errors import FormatError
from sdkverify.formats import elf
from sdkverify.formats.elf import PT_DYNAMIC, PT_LOAD, Header, ProgramHeader, Section
from sdkverify.formats.elf_dynamic import Tag, dynamic_entries, run_path_room
from sdkverify.formats.elf_segments import Image
from sdkverify.formats.elf_tables import SHF_ALLOC
from sdkverify.formats.patches import Patches, patched

_ENTRY = struct.Struct("<QQ")
_SHT_STRTAB, _SHT_DYNAMIC, _PF_W = 3, 6, 2
_SECTIONS_FIELD_AT = 40  # where the file's header has the section table's offset
_ALIGNMENT = 16
_MOST_ZEROS = 64 * MIB


class Edit(NamedTuple):
    """The fields that change, and the bytes that are inserted at the offset `at`."""

    patches: Patches
    at: int = 0
    added: bytes = b""


def edit_for(old: Buffer, header: Header, run_path: bytes) -> Edit:
    """Return the edit that sets a run path, or raise FormatError with the reason why none can."""
    room = run_path_room(old, header)
    if len(run_path) <= len(room):
        return Edit({room.start: run_path.ljust(len(room), b"\0")})

    segments, sections = elf.read_segments(old, header), elf.read_sections(old, header)
    entries = dynamic_entries(Image(old, header))
    last = _last_segment(header, segments)
    names = _section_at(sections, _SHT_STRTAB, [at for tag, at in entries if tag == Tag.STRTAB])
    dynamic_at = [segment.address for segment in segments if segment.type == PT_DYNAMIC]
    dynamic = _section_at(sections, _SHT_DYNAMIC, dynamic_at)

    # The old run path may name a private folder, so it is wiped from both tables of names.
    patches = {names.offset: bytes(names.size)}
    text = b"".join(patched(old, names.stored, {room.start: bytes(len(room))})) + run_path + b"\0"
    moved = {names: _placed(names, last, last.mapped.stop, len(text))}
    added = bytes(moved[names].offset - last.stored.stop) + text
    table, flags = _dynamic_section(entries, moved[names], names.size), last.flags
    if len(table) <= dynamic.size:
        patches[dynamic.offset] = table
    else:
        moved[dynamic] = _placed(dynamic, last, moved[names].mapped.stop, len(table))
        added = added.ljust(moved[dynamic].offset - last.stored.stop, b"\0") + table
        flags |= _PF_W  # ld.so writes to the dynamic section

    size = last.file_size + len(added)
    added += bytes(-len(added) % _ALIGNMENT)
    rows = []
    for segment in segments:
        if segment is last:
            rows.append(last._replace(flags=flags, file_size=size, memory_size=size))
        elif segment.type == PT_DYNAMIC and dynamic in moved:
            rows.append(_around(segment, moved[dynamic]))
        else:
            rows.append(segment)
    patches[header.segments_at] = b"".join(elf.PROGRAM_HEADER.pack(*row) for row in rows)
    patches |= _section_table(header, sections, moved, last.stored.stop, len(added))
    return Edit(patches, last.stored.stop, added)


def _last_segment(header: Header, segments: Sequence[ProgramHeader]) -> ProgramHeader:
    """Return the segment that is to grow. No other may follow it, in memory or in the file."""
    last = max((s for s in segments if s.type == PT_LOAD), key=lambda load: load.mapped.stop)
    spans = header.segment_table, *(segment.stored for segment in segments)
    is_followed = any(span and span.stop > last.stored.stop for span in spans)
    if is_followed or last.file_size > last.memory_size or last.mapped.stop >= 1 << 63:
        raise FormatError("its segments are laid out in an unusual way")
    if last.memory_size - last.file_size > _MOST_ZEROS:
        raise FormatError(f"it would have to store over {_MOST_ZEROS // MIB} MiB of zeros (.bss)")
    return last


def _section_at(sections: Sequence[Section], kind: int, addresses: list[int]) -> Section:
    """Return the section of a table that ld.so finds by its address."""
    for section in sections:
        if section.type == kind and section.address in addresses:
            return section
    raise FormatError("its section table is missing or damaged")


def _placed(section: Section, load: ProgramHeader, after: int, size: int) -> Section:
    """Return a section's header once it follows the address `after` in a segment."""
    address = after + -after % _ALIGNMENT
    return section._replace(address=address, offset=load.offset + address - load.address, size=size)


def _around(segment: ProgramHeader, section: Section) -> ProgramHeader:
    """Return a program header that points out exactly one section."""
    return segment._replace(
        offset=section.offset,
        address=section.address,
        physical_address=section.address,
        file_size=section.size,
        memory_size=section.size,
    )


def _dynamic_section(entries: list[tuple[int, int]], names: Section, run_path_at: int) -> bytes:
    """Return the entries as they are stored, with a new table of names and a new run path."""
    kind = Tag.RUNPATH if Tag.RUNPATH in dict(entries) else Tag.RPATH
    values: dict[int, int] = {Tag.STRTAB: names.address, Tag.STRSZ: names.size}
    kept = [(t, values.get(t, value)) for t, value in entries if t not in (Tag.RPATH, Tag.RUNPATH)]
    return b"".join(_ENTRY.pack(*entry) for entry in (*kept, (kind, run_path_at), (Tag.NULL, 0)))


def _section_table(
    header: Header, sections: Sequence[Section], moved: dict[Section, Section], at: int, size: int
) -> Patches:
    """Return the section table and its offset, once `size` bytes are inserted at `at`."""
    rows = []
    for section in sections:
        row = moved.get(section, section)
        if section.offset >= at and not section.flags & SHF_ALLOC:
            row = section._replace(offset=(section.offset + size) % (1 << 64))
        rows.append(elf.SECTION_HEADER.pack(*row[1:]))
    table_at = header.sections_at + (size if header.sections_at >= at else 0)
    return {header.sections_at: b"".join(rows), _SECTIONS_FIELD_AT: struct.pack("<Q", table_at)}
