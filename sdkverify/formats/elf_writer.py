"""Gives an ELF file's device-code section new, shorter content.

No address changes but those of the bundles. Whole pages are cut from the section's end, and all
that follows moves up in the file. If more of its segment follows, that becomes a segment of its
own, in the place of a spare program header. The table of those never grows: it would have to move,
and GNU strip ruins such a file. Where nothing can be cut, the freed bytes become zeros.
"""

import itertools
from collections.abc import Iterator, Sequence

from sdkverify.base.buffers import CHUNK, Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import elf
from sdkverify.formats.code_section import NewCode
from sdkverify.formats.elf import PT_LOAD, ProgramHeader, Section
from sdkverify.formats.elf_layout import CodeLayout, check_references, read_layout
from sdkverify.formats.patches import Patches, patched, require_same

_PAGE = 4096
_SEGMENTS_FIELD_AT, _SECTIONS_FIELD_AT = 32, 40  # where the file's header has its tables' offsets


def examine(old: Buffer, bundles_at: Sequence[int]) -> CodeLayout:
    """Return the layout of a file that may be rewritten, or raise FormatError with the reason."""
    code_layout = read_layout(old)
    check_references(old, code_layout, bundles_at)
    return code_layout


def changed_fields(old: Buffer, code_layout: CodeLayout, new: NewCode) -> Patches:
    """Return the new value of every field that the new content changes."""
    header, code = code_layout.tables.header, code_layout.code
    patches = {}
    for at, offset in code_layout.pointers.items():
        patches[at] = _u64(code.address + new.moved[offset])
    ends = dict(itertools.pairwise([*sorted(new.moved.values()), new.size]))
    for at, offset in code_layout.sizes.items():
        patches[at] = _u64(ends[new.moved[offset]] - new.moved[offset])
    if lost := _lost(code_layout, new):
        segments, sections = _segments(code_layout, lost), _sections(code_layout, lost)
        patches[header.segments_at] = b"".join(elf.PROGRAM_HEADER.pack(*s) for s in segments)
        patches[header.sections_at] = b"".join(elf.SECTION_HEADER.pack(*s[1:]) for s in sections)
        patches[_SEGMENTS_FIELD_AT] = _u64(_moved(header.segments_at, code, lost))
        patches[_SECTIONS_FIELD_AT] = _u64(_moved(header.sections_at, code, lost))
    return patches


def _u64(number: int) -> bytes:
    return number.to_bytes(8, "little")


def _lost(code_layout: CodeLayout, new: NewCode) -> int:
    """Return how many bytes are cut. Each segment's offset must stay in step with its address."""
    if code_layout.why_not_cut:
        return 0
    step = max(_PAGE, *(s.alignment for s in code_layout.tables.segments if s.type == PT_LOAD))
    freed = code_layout.code.size - new.size
    return freed - freed % step


def _moved(offset: int, code: Section, lost: int) -> int:
    """Return what a file offset becomes. That of an empty section may lie in what is cut."""
    end = code.stored.stop
    return offset - lost if offset >= end else min(offset, end - lost)


def _sections(code_layout: CodeLayout, lost: int) -> Iterator[Section]:
    """Yield the new section headers."""
    code = code_layout.code
    for section in code_layout.tables.sections:
        if section is code:
            yield code._replace(size=code.size - lost)
        else:
            yield section._replace(offset=_moved(section.offset, code, lost))


def _segments(code_layout: CodeLayout, lost: int) -> Iterator[ProgramHeader]:
    """Yield the new program headers, with the loaded segments still in the order of addresses."""
    code, load = code_layout.code, code_layout.load
    head = code.stored.stop - load.offset
    for segment in code_layout.tables.segments:
        if segment is load:
            yield load._replace(file_size=head - lost, memory_size=head - lost)
            if not code_layout.ends_its_segment:
                yield load._replace(
                    offset=load.offset + head - lost,
                    address=load.address + head,
                    physical_address=(load.physical_address + head) % (1 << 64),
                    file_size=load.file_size - head,
                    memory_size=load.memory_size - head,
                )
        elif segment is not code_layout.spare or code_layout.ends_its_segment:
            yield segment._replace(offset=_moved(segment.offset, code, lost))


def write(old: Buffer, code_layout: CodeLayout, new: NewCode, patches: Patches) -> Iterator[bytes]:
    """Yield the new file: the old one with its fields patched and its section replaced."""
    code = code_layout.code
    yield from patched(old, range(code.offset), patches)
    yield from new.pieces()
    zeros = code.size - _lost(code_layout, new) - new.size
    for done in range(0, zeros, CHUNK):
        yield bytes(min(CHUNK, zeros - done))
    yield from patched(old, range(code.stored.stop, len(old)), patches)


def prove(old: Buffer, before: CodeLayout, new: Buffer, patches: Patches) -> CodeLayout:
    """Parse the new file, and prove that all but the section and the patched fields is the same."""
    after = read_layout(new)
    old_end, new_end = before.content.stop, after.content.stop
    require_same(old, range(before.code.offset), new, 0, patches)
    require_same(old, range(old_end, len(old)), new, new_end, patches)
    if old_end - new_end != len(old) - len(new) or _in_file(before) != _in_file(after):
        raise FormatError("its file offsets would be wrong")
    is_split = after.ends_its_segment and not before.ends_its_segment
    kept = _others(before, but=before.spare if is_split else None)
    if _in_memory(before) != _in_memory(after) or kept != _others(after):
        raise FormatError("it would not be mapped as it was")
    return after


def _place(offset: int, code_layout: CodeLayout) -> int:
    """Return a file offset as it would be if the section were empty, which no rewrite changes."""
    return offset - code_layout.code.size if offset >= code_layout.content.stop else offset


def _in_file(code_layout: CodeLayout) -> list[Section]:
    """Return the headers of the other sections with content, with their `_place` for an offset."""
    others = (s for s in code_layout.tables.sections if s.stored and s is not code_layout.code)
    return [section._replace(offset=_place(section.offset, code_layout)) for section in others]


def _in_memory(code_layout: CodeLayout) -> list[tuple[int, ...]]:
    """Return what is mapped apart from the section: from where, to where, how much, and how."""
    code, found = code_layout.code, list[tuple[int, ...]]()
    for load in (s for s in code_layout.tables.segments if s.type == PT_LOAD):
        parts = [(load.offset, load.address, load.file_size, load.memory_size)]
        if load is code_layout.load:
            head, tail = code.offset - load.offset, load.stored.stop - code.stored.stop
            parts = [
                (load.offset, load.address, head, head),
                (code.stored.stop, code.mapped.stop, tail, tail),
            ]
        for offset, address, stored, mapped in parts:
            if mapped:
                place = _place(offset, code_layout) if stored else 0
                found.append((place, address, stored, mapped, load.flags, load.alignment))
    return found


def _others(code_layout: CodeLayout, but: ProgramHeader | None = None) -> list[ProgramHeader]:
    """Return the program headers that load nothing, with their `_place` for an offset."""
    return [
        segment._replace(offset=_place(segment.offset, code_layout) if segment.file_size else 0)
        for segment in code_layout.tables.segments
        if segment.type != PT_LOAD and segment is not but
    ]
