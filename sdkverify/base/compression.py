"""Decompression in bounded pieces."""

from collections.abc import Callable, Iterator
from typing import cast

import zstandard
from zlib_ng import zlib_ng

from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK, Cursor
from sdkverify.errors import FormatError

ZlibError = cast(type[Exception], zlib_ng.error)  # its stub declares an instance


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
