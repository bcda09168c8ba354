"""Takes one bundle apart and writes it again. bundle.py describes the format."""

import hashlib
import math
import struct
from collections.abc import Sequence
from mmap import mmap
from typing import NamedTuple

import zstandard
from zlib_ng import zlib_ng

from sdkverify.base.buffers import Buffer, Cursor, chunks
from sdkverify.errors import FormatError
from sdkverify.formats import elf
from sdkverify.formats.bundle import (
    CCOB_HEADERS,
    CCOB_MAGIC,
    METHODS,
    PLAIN_MAGIC,
    TableRow,
    checked_content,
    read_table,
)
from sdkverify.model import Bundle, Compression
from sdkverify.rocm.device_code import DEVICE_ID, HOST_ID

ALIGNMENT = 4096  # of the code objects in a bundle, and of the bundles in a section

_ENTRY_ROW = struct.Struct("<QQQ")
_LONGEST_HEADER = 32  # of a CCOB
_HSA, _CODE_OBJECT_V4 = 64, 2  # bytes 7 and 8 of an ELF file
_FEATURE_SHIFTS = {"sramecc": 10, "xnack": 8}
_FEATURE_SIGNS = {2: "-", 3: "+"}  # the others are "unsupported" and "any", which an ID omits

# On real code level 5 is 2 to 5% smaller than the bundler's output; level 9 gains 3 to 6% more, in
# twice the time. The later levels are fallbacks: see `_zstd`.
ZSTD_LEVELS = (5, 6, 7)
_ZSTD_WINDOW_LOG = 27  # the bundler's, and the most that a default decoder accepts
_LONG_MATCHES_FROM = 16 << 20  # on smaller bundles they cost both time and size


class Plain(NamedTuple):
    """An uncompressed bundle in memory, and its table with the host entries."""

    content: mmap
    rows: Sequence[TableRow]

    @property
    def device_rows(self) -> list[TableRow]:
        """Return the rows that are not the host's."""
        return [row for row in self.rows if not row.is_host]

    def code(self, row: TableRow) -> memoryview:
        """Return the bytes of one entry, without copying them."""
        return memoryview(self.content)[row.offset : row.offset + row.size]

    def digests(self, rows: Sequence[TableRow]) -> list[tuple[str, bytes]]:
        """Return the ID and the SHA-256 of each of these entries."""
        return [(row.id, hashlib.sha256(self.code(row)).digest()) for row in rows]


def unpack(buffer: Buffer, bundle: Bundle) -> Plain:
    """Return a bundle uncompressed. A raw code object is put in a bundle.

    The content is checked against its header, so that damage never gets a new hash.
    """
    table = b""
    if bundle.container == "elf":
        name = entry_id(buffer[bundle.offset : bundle.offset + elf.HEADER_SIZE]) or DEVICE_ID
        rows = [TableRow(ALIGNMENT, 0, HOST_ID), TableRow(ALIGNMENT, bundle.size, name)]
        table = _table(rows).ljust(ALIGNMENT, b"\0")
    content = _mapped_zeros(len(table) + bundle.uncompressed_size)
    content.write(table)
    for piece in checked_content(buffer, bundle):
        content.write(piece)
    rows, end = read_table(Cursor(chunks(content, size=ALIGNMENT)), with_host=True)
    if end > len(content):
        raise FormatError("a bundle's entries end past its end")
    return Plain(content, rows)


def unpack_all_but(buffer: Buffer, bundle: Bundle, drop: frozenset[int]) -> Plain:
    """Return a plain bundle with zeros for the device entries at these indexes, which are not read.

    Most of a library for all archs is dropped, and memory that is never touched costs nothing.
    """
    start, content = bundle.offset, _mapped_zeros(bundle.size)
    rows, end = read_table(
        Cursor(chunks(buffer, start, start + bundle.size, ALIGNMENT)), with_host=True
    )
    if end > len(content):
        raise FormatError("a bundle's entries end past its end")
    plain = Plain(content, rows)
    unread = {row for index, row in enumerate(plain.device_rows) if index in drop}
    for row in set(rows) - unread:
        content.seek(row.offset)
        for piece in chunks(buffer, start + row.offset, start + row.offset + row.size):
            content.write(piece)
    return plain


def _mapped_zeros(size: int) -> mmap:
    """Return zeroed memory that goes back to the system after use.

    malloc would keep it, for each thread.
    """
    return mmap(-1, size)


def entry_id(head: bytes) -> str | None:
    """Return the ID by which the runtime would ask for a raw code object, if its header says."""
    header = elf.read_header(head)
    if not header or head[7] != _HSA or head[8] < _CODE_OBJECT_V4:
        return None
    name = DEVICE_ID + header.arch
    for feature, shift in _FEATURE_SHIFTS.items():
        if sign := _FEATURE_SIGNS.get(header.flags >> shift & 3):
            name += f":{feature}{sign}"
    return name


def bundle_of(plain: Plain, rows: Sequence[TableRow]) -> mmap:
    """Return a plain bundle of only these rows, aligned as they were. Shared code stays shared."""
    alignment = math.gcd(ALIGNMENT, *(row.offset for row in plain.rows if row.size))
    end = len(_table(rows))
    offsets: dict[tuple[int, int], int] = {}
    for row in rows:
        if (row.offset, row.size) not in offsets:
            end += -end % alignment
            offsets[row.offset, row.size] = end
            end += row.size
    moved = [row._replace(offset=offsets[row.offset, row.size]) for row in rows]
    content = _mapped_zeros(end)
    content.write(_table(moved))
    for old, new in zip(rows, moved, strict=True):
        content[new.offset : new.offset + new.size] = plain.code(old)
    return content


def _table(rows: Sequence[TableRow]) -> bytes:
    """Return the start of a plain bundle with these rows: its magic, count and table."""
    packed = (_ENTRY_ROW.pack(r.offset, r.size, len(r.id)) + r.id.encode("latin-1") for r in rows)
    return PLAIN_MAGIC + struct.pack("<Q", len(rows)) + b"".join(packed)


def compress(content: mmap, method: Compression, version: int) -> list[bytes]:
    """Return a CCOB's header and payload. Sizes that do not fit in 32 bits make it version 3."""
    payload = _zstd(content) if method == "zstd" else zlib_ng.compress(content)
    if max(len(content), len(payload) + _LONGEST_HEADER) >= 1 << 32:
        version = 3
    header_format = CCOB_HEADERS[version]
    total = b"" if version == 1 else 8 + header_format.size + len(payload)  # 1 has no such field
    number = next(number for number, name in METHODS.items() if name == method)
    start = struct.pack("<4sHH", CCOB_MAGIC, version, number)
    digest = hashlib.md5(content, usedforsecurity=False).digest()[:8]
    return [start + header_format.pack(total, len(content), digest), payload]


def _zstd(content: mmap) -> bytes:
    """Compress to one frame, on one thread so that the bytes are the same everywhere.

    Some LLVM releases end a bundle at the next magic, even inside its payload. That happens once in
    4 GB of output, and another level then gives other bytes.
    """
    for level in ZSTD_LEVELS:
        parameters = zstandard.ZstdCompressionParameters(
            compression_level=level,
            window_log=_ZSTD_WINDOW_LOG,
            enable_ldm=len(content) >= _LONG_MATCHES_FROM,
        )
        compressor = zstandard.ZstdCompressor(compression_params=parameters)
        frame = compressor.compress(memoryview(content))
        if CCOB_MAGIC not in frame:
            break
    return frame
