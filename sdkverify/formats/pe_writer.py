"""Gives a PE file's device-code section new, shorter content.

The section keeps its size in memory, so no address changes but those in the wrappers. It takes less
of the file, and all that follows it moves up.
"""

from collections.abc import Iterator, Sequence

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats.code_section import NewCode
from sdkverify.formats.patches import Patches, patched, require_same
from sdkverify.formats.pe_headers import checksum, has_true_checksum, u32
from sdkverify.formats.pe_layout import CodeLayout, check_references, read_layout


def examine(old: Buffer, bundles_at: Sequence[int]) -> CodeLayout:
    """Return the layout of a file that may be rewritten, or raise FormatError with the reason."""
    code_layout = read_layout(old)
    check_references(old, code_layout, bundles_at)
    if code_layout.headers.checksum and not has_true_checksum(old, code_layout.headers):
        raise FormatError("its checksum is wrong, and a new one would hide that")
    return code_layout


def changed_fields(old: Buffer, code_layout: CodeLayout, new: NewCode) -> Patches:
    """Return the new value of every field that the new content changes, the checksum included."""
    headers, code = code_layout.headers, code_layout.code
    lost = code.stored_size - _stored_size(code_layout, new)
    patches = {code.stored_size_at: u32(code.stored_size - lost)}
    if headers.data_size >= lost:
        patches[headers.data_size_at] = u32(headers.data_size - lost)
    for at, offset in code_layout.offsets.items():
        if offset >= code.stored.stop:
            patches[at] = u32(offset - lost)
    for at, offset in code_layout.pointers.items():
        patches[at] = (headers.image_base + code.rva + new.moved[offset]).to_bytes(8, "little")
    if headers.checksum:
        total = checksum(write(old, code_layout, new, patches), headers.checksum_at)
        patches[headers.checksum_at] = u32(total)
    return patches


def _stored_size(code_layout: CodeLayout, new: NewCode) -> int:
    """Return the new content's size, padded to the file's alignment."""
    return new.size + -new.size % code_layout.headers.file_alignment


def write(old: Buffer, code_layout: CodeLayout, new: NewCode, patches: Patches) -> Iterator[bytes]:
    """Yield the new file: the old one with its fields patched and its section replaced."""
    yield from patched(old, range(code_layout.code.offset), patches)
    yield from new.pieces()
    yield bytes(_stored_size(code_layout, new) - new.size)
    yield from patched(old, range(code_layout.code.stored.stop, len(old)), patches)


def prove(old: Buffer, before: CodeLayout, new: Buffer, patches: Patches) -> CodeLayout:
    """Parse the new file, and prove that all but the section and the patched fields is the same."""
    after = read_layout(new)
    old_end, new_end = before.code.stored.stop, after.code.stored.stop
    require_same(old, range(before.code.offset), new, 0, patches)
    require_same(old, range(old_end, len(old)), new, new_end, patches)
    lost = len(old) - len(new)
    expected = [at - lost if at >= old_end else at for at in before.offsets.values()]
    if old_end - new_end != lost or list(after.offsets.values()) != expected:
        raise FormatError("its file offsets would be wrong")
    if _in_memory(before) != _in_memory(after) or len(before.pointers) != len(after.pointers):
        raise FormatError("it would not be mapped as it was")
    if before.headers.checksum and not has_true_checksum(new, after.headers):
        raise FormatError("its checksum would be wrong")
    return after


def _in_memory(code_layout: CodeLayout) -> list[tuple[int, int]]:
    """Return the address and size of each section once it is mapped."""
    return [(section.rva, section.virtual_size) for section in code_layout.headers.sections]
