"""Bytes that need not fit in memory.

Files are read through `View` and never mapped: a mapped file cannot be renamed or deleted on
Windows, kills the process if it shrinks on Linux, and counts towards memory once touched.
"""

import contextlib
import hashlib
import itertools
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Protocol

from sdkverify.errors import FormatError

CHUNK = 1 << 20
_LONGEST_MATCH = 256


class Buffer(Protocol):
    """What a parser reads: anything that has a length and slices like bytes, such as a View."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> bytes: ...


class View:
    """A stretch of an open file that slices like bytes, from any thread."""

    def __init__(
        self, file: IO[bytes], size: int, start: int = 0, lock: "threading.Lock | None" = None
    ) -> None:
        self._file, self._size, self._start = file, size, start
        self._lock = lock or threading.Lock()

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(self._size)
        if stop <= start:
            return b""
        with self._lock:
            self._file.seek(self._start + start)
            data = self._file.read(stop - start)
        if len(data) != stop - start:
            raise OSError("it shrank while it was being read")
        return data


@contextlib.contextmanager
def viewing(path: str) -> Iterator[View]:
    """Open a file, and give all of it as a View."""
    with open(path, "rb", buffering=0) as file:
        yield View(file, file.seek(0, 2))


def chunks(
    buffer: Buffer, start: int = 0, stop: int | None = None, size: int = CHUNK
) -> Iterator[bytes]:
    """Yield the bytes from `start` to `stop` in pieces of at most `size`."""
    stop = len(buffer) if stop is None else stop
    for offset in range(start, stop, size):
        yield buffer[offset : min(offset + size, stop)]


def sha256(pieces: Iterable[bytes]) -> str:
    """Return the SHA-256 of a stream in hex."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def tapped(pieces: Iterable[bytes], tap: Callable[[bytes], object]) -> Iterator[bytes]:
    """Yield the same pieces, showing each to `tap` first: a digest's `update`, say."""
    for piece in pieces:
        tap(piece)
        yield piece


def find_all(buffer: Buffer, needles: Iterable[bytes]) -> set[bytes]:
    """Return those needles that occur in the buffer."""
    wanted, found = set(needles), set[bytes]()
    overlap = max(map(len, wanted), default=0)
    for offset in range(0, len(buffer), CHUNK):
        if found == wanted:
            break
        window = buffer[offset : offset + CHUNK + overlap]
        found.update(needle for needle in wanted - found if needle in window)
    return found


def search(
    buffer: Buffer, span: range, *patterns: re.Pattern[bytes]
) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each short match of the patterns in a span, after its offset, in the file's order.

    A pattern that starts with a fixed byte is many times faster than one that starts with a choice.
    """
    for start in span[::CHUNK]:
        window = buffer[start : min(start + CHUNK + _LONGEST_MATCH, span.stop)]
        found = (match for pattern in patterns for match in pattern.finditer(window))
        for match in sorted(found, key=re.Match.start):
            if match.start() < CHUNK:  # a later one may be cut, and the next window has it whole
                yield start + match.start(), match


class Cursor:
    """Reads forwards through a stream of chunks."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = iter(pieces)
        self._piece, self._used = b"", 0
        self.position = 0

    def _fill(self) -> bool:
        """Fetch the next piece if this one is used up, and return whether any bytes are left."""
        while self._used == len(self._piece):
            piece = next(self._pieces, None)
            if piece is None:
                return False
            self._piece, self._used = piece, 0
        return True

    def take(self, size: int) -> Iterator[bytes]:
        """Yield the next `size` bytes in pieces, or as many as there are."""
        while size > 0 and self._fill():
            piece = self._piece[self._used : self._used + size]
            self._used += len(piece)
            self.position += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        """Return the next `size` bytes, or as many as there are."""
        return b"".join(self.take(size))

    def exactly(self, size: int) -> bytes:
        """Return the next `size` bytes, or raise FormatError if there are fewer."""
        data = self.read(size)
        if len(data) != size:
            raise FormatError("it is cut short")
        return data

    def skip_to(self, position: int) -> None:
        """Move forwards to `position`, or to the end if that comes first."""
        for _ in self.take(position - self.position):
            pass

    def at_end(self) -> bool:
        """Return whether no bytes are left."""
        return not self._fill()


class SeekingCursor(Cursor):
    """Reads forwards through a stretch of a buffer, and does not read what it skips."""

    def __init__(self, buffer: Buffer, span: range) -> None:
        self._buffer, self._span, self.position = buffer, span, 0

    def take(self, size: int) -> Iterator[bytes]:
        taken = self._span[self.position : self.position + max(size, 0)]
        self.position += len(taken)
        return chunks(self._buffer, taken.start, taken.stop)

    def skip_to(self, position: int) -> None:
        self.take(position - self.position)

    def at_end(self) -> bool:
        return self.position == len(self._span)


def peek(pieces: Iterable[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """Return the first `size` bytes of a stream, and all of the stream again."""
    rest = Cursor(pieces)
    head = rest.read(size)
    return head, itertools.chain([head], rest.take(sys.maxsize))
