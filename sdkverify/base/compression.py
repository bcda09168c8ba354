"""Decompresses zstd, zlib and deflate data in pieces of bounded size."""

from collections.abc import Callable, Iterator
from typing import cast

import zstandard
from zlib_ng import zlib_ng

from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK, Cursor
from sdkverify.errors import FormatError

ZlibError = cast(type[Exception], zlib_ng.error)  # its stub declares an instance

DEFLATE_LEVEL = 6  # what `pack` writes by default, and so what download sizes are estimated at
_RUN_BLOCK = 1  # a kind of zstd block: one byte, to be repeated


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
    """Yield the content of the frame that starts with `head`, feeding it a block at a time."""
    head += source.exactly(zstandard.frame_header_size(head) - len(head))
    window = zstandard.get_frame_parameters(head).window_size
    if window > limits.ZSTD_WINDOW:
        raise FormatError(
            f"its zstd window of {window // limits.MIB:,} MiB is over the limit of "
            f"{limits.ZSTD_WINDOW // limits.MIB} MiB; compress it with --long=27 or less, or "
            f"unpack it first with zstd -d --long={(window - 1).bit_length()}"
        )
    feed(head)
    last = False
    while not last:
        header = source.exactly(3)
        bits = int.from_bytes(header, "little")
        last, kind, size = bool(bits & 1), (bits >> 1) & 3, bits >> 3
        stored_size = 1 if kind == _RUN_BLOCK else size
        yield feed(header + source.exactly(stored_size))
    if head[4] & 4:  # a checksum follows
        yield feed(source.exactly(4))


def unzlib(source: Cursor, bare: bool = False) -> Iterator[bytes]:
    """Decompress one zlib stream in bounded pieces, leaving `source.position` at its end.

    A `bare` one is deflate data that has no header.
    """
    kind, window_bits = ("deflate", -zlib_ng.MAX_WBITS) if bare else ("zlib", zlib_ng.MAX_WBITS)
    stream, size = zlib_ng.decompressobj(window_bits), 16 << 10
    try:
        while not stream.eof:
            # zlib copies the input that it leaves over, so a little is fed at a time.
            data = stream.unconsumed_tail or source.read(min(size, 128 << 10))
            piece = stream.decompress(data, size)
            if not data and not piece and not stream.eof:
                raise FormatError("it is cut short")
            yield piece
            size = min(size * 2, CHUNK)
    except ZlibError as error:
        raise FormatError(f"its {kind} data is damaged ({error})") from None
    source.position -= len(stream.unused_data)


def inflate64(source: Cursor) -> Iterator[bytes]:
    """Decompress Deflate64, which Explorer writes for large files.

    The library puts no bound on its output, so it is fed 1 KiB at a time: at most 30 MB come out.
    It also never frees what it is fed, so one buffer is used again and again.
    """
    try:
        from inflate64 import Inflater
    except ImportError:
        raise FormatError(
            "the data is in Deflate64, which needs the package inflate64; install that with pip, "
            "or unpack the zip and name the folder"
        ) from None

    stream, feed, pending = Inflater(), bytearray(1 << 10), bytearray()
    try:
        while not stream.eof:
            data = source.read(len(feed))
            if not data:
                raise FormatError("it is cut short")
            feed[: len(data)] = data
            pending += stream.inflate(feed if len(data) == len(feed) else data)
            if len(pending) >= CHUNK or stream.eof:
                yield bytes(pending)
                pending.clear()
    except ValueError as error:
        raise FormatError(f"its Deflate64 data is damaged ({error})") from None
