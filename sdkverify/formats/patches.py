"""Copies a file with some fields changed, and proves that nothing else did."""

from collections.abc import Iterator, Mapping

from sdkverify.base.buffers import CHUNK, Buffer, chunks
from sdkverify.errors import FormatError

# New bytes, by the file offset at which they replace as many old ones.
Patches = Mapping[int, bytes]


def patched(buffer: Buffer, span: range, patches: Patches) -> Iterator[bytes]:
    """Yield a stretch of a file, with those patches that start in it."""
    start = span.start
    for at in sorted(at for at in patches if at in span):
        if at < start or at + len(patches[at]) > span.stop:
            raise FormatError("its fields overlap")
        yield from chunks(buffer, start, at)
        yield patches[at]
        start = at + len(patches[at])
    yield from chunks(buffer, start, span.stop)


def require_same(old: Buffer, span: range, new: Buffer, new_at: int, changes: Patches) -> None:
    """Prove that a stretch of `old` is at `new_at` in `new`, but for the changed fields."""
    shift = new_at - span.start
    for start in range(span.start, span.stop, CHUNK):
        stop = min(start + CHUNK, span.stop)
        expected = bytearray(old[start:stop])
        for at, data in changes.items():
            first, last = max(at, start), min(at + len(data), stop)
            if first < last:
                expected[first - start : last - start] = data[first - at : last - at]
        if new[start + shift : stop + shift] != expected:
            raise FormatError(f"the bytes from offset {start:,} would not be kept")
