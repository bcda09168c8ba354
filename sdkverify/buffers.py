"""Bytes that need not fit in memory.

Files are read through `View` and never mapped: a mapped file cannot be renamed or deleted on
Windows, kills the process if it shrinks on Linux, and counts towards memory once touched.
"""

import hashlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Protocol, cast

import zstandard
from zlib_ng import zlib_ng

from sdkverify import limits
from sdkverify.errors import FormatError

CHUNK = 1 << 20

ZlibError = cast(type[Exception], zlib_ng.error)  # its stub declares an instance


class Buffer(Protocol):
    """What a parser reads: bytes, or a View."""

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


def chunks(
    buffer: Buffer, start: int = 0, stop: int | None = None, size: int = CHUNK
) -> Iterator[bytes]:
    stop = len(buffer) if stop is None else stop
    for offset in range(start, stop, size):
        yield buffer[offset : min(offset + size, stop)]


def sha256(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def find_all(buffer: Buffer, needles: Iterable[bytes]) -> set[bytes]:
    """Those needles that occur in the buffer."""
    wanted, found = set(needles), set[bytes]()
    overlap = max(map(len, wanted), default=0)
    for offset in range(0, len(buffer) if wanted else 0, CHUNK):
        window = buffer[offset : offset + CHUNK + overlap]
        found.update(needle for needle in wanted - found if needle in window)
    return found


def find_matches(buffer: Buffer, pattern: re.Pattern[bytes], reach: int = 256) -> set[bytes]:
    """Every match of a pattern that looks at most `reach` bytes either way."""
    found: set[bytes] = set()
    for offset in range(0, len(buffer), CHUNK):
        start = max(offset - reach, 0)
        window = buffer[start : offset + CHUNK + reach]
        found.update(match[0] for match in pattern.finditer(window, offset - start))
    return found


class Cursor:
    """Reads forwards through a stream of chunks."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = iter(pieces)
        self._piece, self._used = b"", 0
        self.position = 0

    def _fill(self) -> bool:
        while self._used == len(self._piece):
            piece = next(self._pieces, None)
            if piece is None:
                return False
            self._piece, self._used = piece, 0
        return True

    def take(self, size: int) -> Iterator[bytes]:
        """The next `size` bytes in pieces, or as many as there are."""
        while size > 0 and self._fill():
            piece = self._piece[self._used : self._used + size]
            self._used += len(piece)
            self.position += len(piece)
            size -= len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        return b"".join(self.take(size))

    def exactly(self, size: int) -> bytes:
        data = self.read(size)
        if len(data) != size:
            raise FormatError("it is cut short")
        return data

    def skip_to(self, position: int) -> None:
        while position > self.position and self._fill():
            step = min(position - self.position, len(self._piece) - self._used)
            self._used += step
            self.position += step

    def at_end(self) -> bool:
        return not self._fill()


def unzstd(source: Cursor, one_frame: bool = False) -> Iterator[bytes]:
    """Decompress zstd frames a block at a time.

    zstandard's own readers either accept a cut frame or put no bound on their output. Feeding it
    whole blocks, each at most 128 KiB once decompressed, gives both and shows where a frame ends.
    """
    decompressor = zstandard.ZstdDecompressor(max_window_size=limits.ZSTD_WINDOW)
    try:
        while not source.at_end():
            head = source.exactly(5)
            if int.from_bytes(head[:4], "little") >> 4 == 0x184D2A5:  # a skippable frame
                size = int.from_bytes(head[4:] + source.exactly(3), "little")
                if sum(map(len, source.take(size))) != size:
                    raise FormatError("it is cut short")
                continue
            if not head.startswith(zstandard.FRAME_HEADER):
                raise FormatError("it has bytes that are not a zstd frame")
            yield from _zstd_frame(head, source, decompressor.decompressobj().decompress)
            if one_frame:
                return
    except zstandard.ZstdError as error:
        raise FormatError(f"its zstd data is damaged ({error})") from None


def _zstd_frame(head: bytes, source: Cursor, feed: Callable[[bytes], bytes]) -> Iterator[bytes]:
    feed(head + source.exactly(zstandard.frame_header_size(head) - len(head)))
    last = False
    while not last:
        header = source.exactly(3)
        bits = int.from_bytes(header, "little")
        last, is_run = bool(bits & 1), bits >> 1 & 3 == 1
        yield feed(header + source.exactly(1 if is_run else bits >> 3))
    if head[4] & 4:  # a checksum follows
        yield feed(source.exactly(4))


def unzlib(source: Cursor) -> Iterator[bytes]:
    """Decompress one zlib stream in bounded pieces, leaving `source.position` at its end."""
    stream, size = zlib_ng.decompressobj(), 16 << 10
    try:
        while not stream.eof:
            data = stream.unconsumed_tail or source.read(size)
            piece = stream.decompress(data, size)
            if not data and not piece and not stream.eof:
                raise FormatError("it is cut short")
            yield piece
            size = min(size * 2, CHUNK)
    except ZlibError as error:
        raise FormatError(f"its zlib data is damaged ({error})") from None
    source.position -= len(stream.unused_data)
