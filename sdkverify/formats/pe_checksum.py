"""The checksum in a PE header. pefile's is far too slow for a large DLL."""

from collections.abc import Iterable

_FIELD_SIZE = 4


def checksum(pieces: Iterable[bytes], field_at: int) -> int:
    """The checksum of a whole file, whose own checksum field lies at `field_at`.

    It is the file's length plus its 16-bit words added with end-around carry. That sum is the
    file, read as one number, modulo 0xFFFF.
    """
    total = size = 0
    for piece in pieces:
        start = max(field_at - size, 0)
        field = piece[start : max(field_at + _FIELD_SIZE - size, 0)]
        value = int.from_bytes(piece, "little") % 0xFFFF
        value -= int.from_bytes(field, "little") << 8 * (start % 2)
        total += value << 8 * (size % 2)
        size += len(piece)
    return ((total % 0xFFFF or 0xFFFF) + size) & 0xFFFFFFFF
