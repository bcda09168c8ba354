"""Estimates, from samples of a file, what it and its parts add to a download."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence

import zstandard
from zlib_ng import zlib_ng

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, Cursor
from sdkverify.base.compression import DEFLATE_LEVEL
from sdkverify.errors import FormatError
from sdkverify.formats.bundle import content_of
from sdkverify.formats.bundle_writer import ZSTD_LEVELS
from sdkverify.model import Bundle, Estimate, File

_SAMPLE, _WINDOW = 8 << 10, 32 << 10  # the latter is how far deflate looks back
_SMALL_MODULE = 256 << 10  # mostly padding, which one or two samples misjudge
_SHARE_OF_CODE, _MOST_BUNDLES, _LONGEST_PIECE = 16, 16, 32 * limits.MIB
_GOLDEN = 0.618034  # its multiples spread evenly, however many are taken


def estimate(buffer: Buffer, file: File) -> Estimate:
    """Return the estimates for a file whose other facts are known."""
    length = _SMALL_MODULE if file.module and len(buffer) <= _SMALL_MODULE else _SAMPLE
    whole, mark = _deflated(buffer, [range(len(buffer))], length)
    mark = zlib_ng.crc32(buffer[:_SAMPLE], mark)  # the headers differ if anything does
    # Both linkers put debug sections and symbols last.
    debug, _ = _deflated(buffer, [range(len(buffer) - file.debug_size, len(buffer))], length)
    bundles = () if file.wrapped or file.error else file.bundles
    code, _ = _deflated(buffer, [range(b.offset, b.offset + b.size) for b in bundles], length)
    unshrunk = [bundle for bundle in bundles if bundle.compression != "zstd"]
    return Estimate(whole, mark, min(debug, whole), min(code, whole), _zstd_ratio(buffer, unshrunk))


def _deflated(buffer: Buffer, spans: Sequence[range], length: int = _SAMPLE) -> tuple[int, int]:
    """Return about what some spans take as deflate, and a checksum of the samples."""
    total, packed, sampled, mark = sum(map(len, spans)), 0, 0, 0
    for span in _samples(spans, total, length):
        sample = buffer[span.start : span.stop]
        before = buffer[max(span.start - _WINDOW, 0) : span.start]
        deflate = zlib_ng.compressobj(DEFLATE_LEVEL, zlib_ng.DEFLATED, -15, 8, 0, before)
        packed += len(deflate.compress(sample) + deflate.flush())
        sampled, mark = sampled + len(sample), zlib_ng.crc32(sample, mark)
    return total * packed // (sampled or 1), mark


def _samples(spans: Sequence[range], total: int, length: int) -> Iterator[range]:
    """Yield short stretches that are spread evenly over some spans, or all of a few bytes."""
    count = max(math.isqrt(total // _WINDOW), 1)
    if total <= count * length:
        yield from filter(None, spans)
        return
    ends = list(itertools.accumulate(map(len, spans)))
    for number in range(count):
        at = int((number + (number + 1) * _GOLDEN % 1) * total / count)
        index = bisect.bisect(ends, at)
        yield spans[index][at - ends[index] :][:length]


def _zstd_ratio(buffer: Buffer, bundles: Sequence[Bundle]) -> float:
    """Return the size of some bundles as zstd, over their size as deflate.

    A few are tried, each with a chance in proportion to its size.
    """
    ends = list(itertools.accumulate(bundle.uncompressed_size for bundle in bundles))
    if not any(ends):
        return 1
    budget = max(ends[-1] // _SHARE_OF_CODE, 4 * _WINDOW)
    places = (number * _GOLDEN % 1 * ends[-1] for number in range(1, _MOST_BUNDLES + 1))
    parameters = zstandard.ZstdCompressionParameters(
        compression_level=ZSTD_LEVELS[0], window_log=25
    )
    as_zstd = as_deflate = 0.0
    for index in dict.fromkeys(bisect.bisect(ends, place) for place in places):
        if budget > 0 and (piece := _piece_of(buffer, bundles[index], budget)):
            compressor = zstandard.ZstdCompressor(compression_params=parameters)
            as_zstd += len(compressor.compress(piece)) / len(piece)
            as_deflate += _deflated(piece, [range(len(piece))])[0] / len(piece)
            budget -= len(piece)
    return round(as_zstd / as_deflate, 3) if as_deflate else 1


def _piece_of(buffer: Buffer, bundle: Bundle, budget: int) -> bytes:
    """Return the middle of a bundle's content, or all of one with several archs, since zstd gains
    most from how alike those are."""
    wanted = budget if len(bundle.entries) == 1 else _LONGEST_PIECE
    length = min(wanted, _LONGEST_PIECE, bundle.uncompressed_size)
    try:
        content = Cursor(content_of(buffer, bundle))
        content.skip_to((bundle.uncompressed_size - length) // 2)
        return content.read(length)
    except FormatError:  # no finding may depend on where a sample fell
        return b""
