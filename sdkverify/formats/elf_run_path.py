"""Works out the few bytes that give an ELF file a new run path.

One that fits takes the old one's place. For a longer one, the table of names moves to a new segment
at the end of the file, and so does the dynamic section if it is full. The program headers grow
where they are, since GNU strip ruins a file in which they have moved. The tables in their way go
to the new segment too. No code or data moves.
"""

import struct
from typing import NamedTuple

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import elf
from sdkverify.formats.code_section import overlap
from sdkverify.formats.elf import PT_DYNAMIC, PT_LOAD, PT_PHDR, Header, ProgramHeader, Section
from sdkverify.formats.elf_dynamic import Tag, dynamic_entries, run_path_room
from sdkverify.formats.elf_segments import Image
from sdkverify.formats.patches import Patches, patched

_ENTRY = struct.Struct("<QQ")
_SHT_STRTAB, _SHT_DYNAMIC, _SHT_NOTE = 3, 6, 7
_PF_W, _PF_R = 2, 4
_PAGE, _TABLE_ALIGNMENT = 4096, 8
_SECTIONS_FIELD_AT, _SEGMENT_COUNT_AT = 40, 56  # in the file's header
# The entries that have the address of a table which nothing else refers to.
_TABLE_TAGS = Tag.STRTAB, Tag.SYMTAB, Tag.HASH, Tag.GNU_HASH, Tag.VERSYM, Tag.VERDEF, Tag.VERNEED


class Edit(NamedTuple):
    """The fields that change, and the bytes that are added at `end`, before any appended data."""

    patches: Patches
    end: int
    added: bytes = b""


def edit_for(old: Buffer, header: Header, run_path: bytes) -> Edit:
    """Return the edit that sets a run path, or raise FormatError with the reason why none can."""
    room = run_path_room(old, header)
    if len(run_path) <= len(room):
        return Edit({room.start: run_path.ljust(len(room), b"\0")}, len(old))

    segments, sections = elf.read_segments(old, header), elf.read_sections(old, header)
    entries = dynamic_entries(Image(old, header))
    tags = dict(entries)
    names = _section_at(sections, _SHT_STRTAB, [tags.get(Tag.STRTAB, 0)])
    dynamic_at = [segment.address for segment in segments if segment.type == PT_DYNAMIC]
    dynamic = _section_at(sections, _SHT_DYNAMIC, dynamic_at)
    entries = [entry for entry in entries if entry[0] not in (Tag.RPATH, Tag.RUNPATH)]
    entries += [(Tag.RUNPATH if Tag.RUNPATH in tags else Tag.RPATH, names.size), (Tag.NULL, 0)]

    # Choose what the new segment holds.
    tables = {dynamic.address, *(tags[tag] for tag in _TABLE_TAGS if tag in tags)}
    contents = {s: _content(old, s) for s in _in_the_way(header, segments, sections, tables)}
    without_old = patched(old, names.stored, {room.start: bytes(len(room))})
    contents[names] = b"".join(without_old) + run_path + b"\0"
    if dynamic in contents or len(entries) * _ENTRY.size > dynamic.size:
        contents[dynamic] = bytes(len(entries) * _ENTRY.size)
    end = max(header.tables_end, *(s.stored.stop for s in sections if s.stored))
    end = max(end, *(s.stored.stop for s in segments if s.stored))
    load, moved = _lay_out(contents, segments, end, _PF_R | _PF_W * (dynamic in contents))

    patches = {header.segments_at: _program_headers(segments, moved, load)}
    if dynamic in contents:
        contents[dynamic] = _dynamic_section(entries, moved, names)
    else:
        patches[dynamic.offset] = _dynamic_section(entries, moved, names)
    # The old names are wiped, since the old run path may name a private folder.
    table = _grown_table(header)
    stale = range(table.stop if names.offset in table else names.offset, names.stored.stop)
    patches[stale.start] = bytes(len(stale))

    # The sections' names come last, since patchelf needs some section to follow those it edits.
    titles = sections[header.names_section]
    contents[titles], moved[titles] = (
        _content(old, titles),
        titles._replace(offset=load.stored.stop),
    )
    added = b""
    for was, now in moved.items():
        added = added.ljust(now.offset - end, b"\0") + contents[was]
    added += bytes(-(end + len(added)) % _TABLE_ALIGNMENT)
    patches[_SECTIONS_FIELD_AT] = struct.pack("<Q", end + len(added))
    patches[_SEGMENT_COUNT_AT] = struct.pack("<H", len(segments) + 1)
    added += b"".join(elf.SECTION_HEADER.pack(*moved.get(s, s)[1:]) for s in sections)
    return Edit(patches, end, added)


def _section_at(sections: tuple[Section, ...], kind: int, addresses: list[int]) -> Section:
    """Return the section of a table that ld.so finds by its address."""
    for section in sections:
        if section.type == kind and section.size and section.address in addresses:
            return section
    raise FormatError("its section table is missing or damaged")


def _content(old: Buffer, section: Section) -> bytes:
    return old[section.offset : section.stored.stop]


def _grown_table(header: Header) -> range:
    """Return where the program headers lie once there is one more."""
    return range(header.segments_at, header.segment_table.stop + elf.PROGRAM_HEADER.size)


def _in_the_way(
    header: Header,
    segments: tuple[ProgramHeader, ...],
    sections: tuple[Section, ...],
    tables: set[int],
) -> list[Section]:
    """Return the sections that one more program header displaces. Notes in one segment all go."""
    span = _grown_table(header)
    is_loaded = any(
        s.type == PT_LOAD and span.start in s.stored and span[-1] in s.stored for s in segments
    )
    others = (s.stored for s in segments if s.type != PT_LOAD)
    spans = [span, *(other for other in others if overlap(other, span))]
    found = [s for s in sections if s.stored and any(overlap(s.stored, each) for each in spans)]
    can_move = (s.type == _SHT_NOTE or s.name == ".interp" or s.address in tables for s in found)
    if not is_loaded or not all(can_move):
        raise FormatError("there is no room after its program headers")
    return found


def _lay_out(
    contents: dict[Section, bytes], segments: tuple[ProgramHeader, ...], end: int, flags: int
) -> tuple[ProgramHeader, dict[Section, Section]]:
    """Return a segment that follows all others, and the header that each section has in it."""
    loads = [segment for segment in segments if segment.type == PT_LOAD]
    page = max(_PAGE, *(load.alignment for load in loads))
    top = max(load.mapped.stop for load in loads)
    shift = top + -top % page - (end - end % page)  # from an offset to its address
    moved, at = {}, end
    for section in sorted(contents, key=lambda section: section.offset):
        at += (section.offset - at) % _TABLE_ALIGNMENT  # so that neighbours stay neighbours
        moved[section] = section._replace(
            offset=at, address=at + shift, size=len(contents[section])
        )
        at += len(contents[section])
    if max(at + shift, page) >= 1 << 63:
        raise FormatError("its segments leave no address free")
    start = min(section.offset for section in moved.values())
    address, size = start + shift, at - start
    return ProgramHeader(PT_LOAD, flags, start, address, address, size, size, page), moved


def _dynamic_section(
    entries: list[tuple[int, int]], moved: dict[Section, Section], names: Section
) -> bytes:
    """Return the entries as they are stored, with the tables' new addresses."""
    addresses = {was.address: now.address for was, now in moved.items()}
    rows = []
    for tag, value in entries:
        new_value = addresses.get(value, value) if tag in _TABLE_TAGS else value
        rows.append(_ENTRY.pack(tag, moved[names].size if tag == Tag.STRSZ else new_value))
    return b"".join(rows)


def _program_headers(
    segments: tuple[ProgramHeader, ...], moved: dict[Section, Section], load: ProgramHeader
) -> bytes:
    """Return the new table. A segment that pointed out a section follows it to its new place."""
    places = {was.offset: now for was, now in moved.items()}
    rows = []
    for segment in segments:
        row, size = segment, None
        if segment.type == PT_PHDR:
            size = (len(segments) + 1) * elf.PROGRAM_HEADER.size
        elif segment.type != PT_LOAD and (now := places.get(segment.offset)):
            row = row._replace(offset=now.offset, address=now.address, physical_address=now.address)
            size = now.size if segment.type == PT_DYNAMIC else None
        rows.append(row._replace(file_size=size, memory_size=size) if size else row)
    last_load = max(number for number, row in enumerate(rows) if row.type == PT_LOAD)
    rows.insert(last_load + 1, load)
    return b"".join(elf.PROGRAM_HEADER.pack(*row) for row in rows)
