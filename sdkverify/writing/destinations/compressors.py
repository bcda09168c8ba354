"""Compression on all cores, to bytes that do not depend on how many there are.

For deflate, the input is cut into blocks of a fixed size. Each is compressed by itself, primed with
the 32 KiB before it and ended on a byte boundary, so the pieces join into one stream.
"""

import functools
import struct
from collections.abc import Callable, Generator, Iterable, Iterator

import zstandard
from zlib_ng import zlib_ng

from sdkverify.base.buffers import Cursor
from sdkverify.base.limits import MIB
from sdkverify.base.parallel import run_in_order

_BLOCK = MIB
_WINDOW = 32 << 10
MOST_THREADS = 32  # to deflate on; each holds a few MiB
GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # deflate; no name, no time, unknown OS
LAST_BLOCK = b"\x03\0"
STREAM_END = b"\0\0\xff\xff" + LAST_BLOCK  # every other block ends on a byte boundary like this
ZSTD_HEADER = zstandard.FRAME_HEADER + b"\x04\x88"  # a checksum, no size, and our window
ZSTD_END = b"\x01\0\0"  # an empty last block, before the checksum

_ZSTD_WINDOW_LOG = 27  # the most that `zstd -d` accepts with no flag
_ZSTD_JOB = 8 * MIB
_ZSTD_WORKERS_MEMORY = 200 * MIB  # the window comes on top


def _deflate(block: bytes, history: bytes, level: int) -> bytes:
    compressor = zlib_ng.compressobj(level, zlib_ng.DEFLATED, -15, 8, 0, history)
    return compressor.compress(block) + compressor.flush(zlib_ng.Z_SYNC_FLUSH)


class Deflation:
    """One deflate stream: the results of `jobs`, then LAST_BLOCK. `crc` and `size` are those of
    the input that the jobs have taken so far."""

    def __init__(self) -> None:
        self.crc = self.size = 0

    def jobs(self, pieces: Iterable[bytes], level: int) -> Iterator[Callable[[], bytes]]:
        """Yield a job for each block, which returns it compressed."""
        source, history = Cursor(pieces), b""
        while block := source.read(_BLOCK):
            self.crc, self.size = zlib_ng.crc32(block, self.crc), source.position
            yield functools.partial(_deflate, block, history, level)
            history = block[-_WINDOW:]


def gzip_stream(pieces: Iterable[bytes], level: int, cores: int) -> Generator[bytes, None, None]:
    """Yield the pieces as one gzip member."""
    stream = Deflation()
    yield GZIP_HEADER
    yield from run_in_order(stream.jobs(pieces, level), min(cores, MOST_THREADS))
    yield LAST_BLOCK + struct.pack("<II", stream.crc, stream.size & 0xFFFFFFFF)


def zstd_stream(pieces: Iterable[bytes], level: int, cores: int) -> Generator[bytes, None, None]:
    """Yield the pieces as one zstd frame, which is the same for any number of workers."""
    tables = zstandard.ZstdCompressionParameters.from_level(level)
    worker_memory = tables.estimated_compression_context_size() + 2 * _ZSTD_JOB
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=level,
        window_log=_ZSTD_WINDOW_LOG,
        enable_ldm=True,
        # The search for distant matches runs on one core. Sampling every 512 bytes, not every 128,
        # takes a tenth or more off the time and adds under 1% to the size.
        ldm_hash_rate_log=9,
        ldm_hash_log=18,
        job_size=_ZSTD_JOB,
        overlap_log=6,
        write_checksum=True,
        threads=max(1, min(cores, _ZSTD_WORKERS_MEMORY // worker_memory)),
    )
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    # A call hands over at most this much output, so larger inputs would let it pile up.
    source = Cursor(pieces)
    while block := source.read(zstandard.COMPRESSION_RECOMMENDED_OUTPUT_SIZE):
        yield compressor.compress(block)
    # Without this, timing could decide whether a full last job also ends the frame.
    yield compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    yield compressor.flush()
