"""One gzip member, compressed on all cores.

The input is cut into blocks of a fixed size. Each is deflated by itself, primed with the 32 KiB
before it and ended on a byte boundary, so the pieces join into one stream whose bytes do not
depend on the number of threads.
"""

import contextlib
import functools
import struct
from collections.abc import Callable, Generator, Iterable, Iterator

from zlib_ng import zlib_ng

from sdkverify.base.buffers import Cursor
from sdkverify.base.parallel import in_order

_BLOCK = 1 << 20
_WINDOW = 32 << 10
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # deflate; no name, no time, unknown OS
_LAST_BLOCK = b"\x03\0"


def _deflate(block: bytes, history: bytes, level: int) -> bytes:
    compressor = zlib_ng.compressobj(level, zlib_ng.DEFLATED, -15, 8, 0, history)
    return compressor.compress(block) + compressor.flush(zlib_ng.Z_SYNC_FLUSH)


def gzip_stream(pieces: Iterable[bytes], level: int, threads: int) -> Generator[bytes, None, None]:
    source, crc = Cursor(pieces), 0

    def jobs() -> Iterator[Callable[[], bytes]]:
        nonlocal crc
        history = b""
        while block := source.read(_BLOCK):
            crc = zlib_ng.crc32(block, crc)
            yield functools.partial(_deflate, block, history, level)
            history = block[-_WINDOW:]

    yield _HEADER
    with contextlib.closing(in_order(jobs(), threads)) as blocks:
        yield from blocks
    yield _LAST_BLOCK + struct.pack("<II", crc, source.position & 0xFFFFFFFF)
