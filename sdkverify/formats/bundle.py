"""Offload bundles: plain, compressed (CCOB) and raw code objects, alone or many in a row.

A plain bundle is the magic, a u64 count, and per entry a u64 offset, size and ID length and the
ID. It stores no total: it ends where its last entry does. A CCOB is a header (`CCOB_HEADERS`)
and a plain bundle in zlib or zstd. Bundles are always walked by size, never by looking for the
next magic, which compressed data can contain.
"""

import hashlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, Cursor, SeekingCursor, chunks
from sdkverify.base.compression import unzlib, unzstd
from sdkverify.errors import FormatError
from sdkverify.formats import bitcode, elf
from sdkverify.model import Bundle, Compression, Entry
from sdkverify.rocm.archs import KNOWN, arch_in, is_named

PLAIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
CCOB_MAGIC = b"CCOB"

# By version, after the magic, u16 version and u16 method: total size (none in v1), size, hash.
CCOB_HEADERS = {1: struct.Struct("<0sI8s"), 2: struct.Struct("<II8s"), 3: struct.Struct("<QQ8s")}
METHODS: dict[int, Compression] = {0: "zlib", 1: "zstd"}
_PEEK = 16 << 10  # a quick scan decompresses this far to see ELF headers


class TableRow(NamedTuple):
    """One row of a plain bundle's table: where an entry's bytes are, and its ID."""

    offset: int
    size: int
    id: str

    @property
    def is_host(self) -> bool:
        """Return whether this is the host's entry, which holds no device code."""
        return self.id.startswith("host-")


def read_bundles(buffer: Buffer, span: range | None = None) -> tuple[Bundle, ...]:
    """Return every bundle in a file, or in one section of it. Zeros may lie between them."""
    start, stop = (0, len(buffer)) if span is None else (span.start, span.stop)
    bundles: list[Bundle] = []
    entries = 0
    while (start := _skip_zeros(buffer, start, stop)) < stop:
        try:
            bundles.append(read_one(buffer, start, stop))
        except FormatError as error:
            raise FormatError(f"at offset {start:,}: {error}" if start else str(error)) from None
        start += bundles[-1].size
        entries += len(bundles[-1].entries)
        require_within_limits(len(bundles), entries)
    return tuple(bundles)


def require_within_limits(bundles: int, entries: int) -> None:
    """Raise FormatError if one file may not have this many bundles and entries."""
    if bundles > limits.BUNDLES_PER_FILE or entries > limits.ENTRIES:
        raise FormatError("it has more bundles or code objects than the limit for one file")


def _skip_zeros(buffer: Buffer, start: int, stop: int) -> int:
    """Return the offset of the first byte that is not zero, or `stop` if there is none."""
    for piece in chunks(buffer, start, stop, 8192):
        if rest := piece.lstrip(b"\0"):
            return start + len(piece) - len(rest)
        start += len(piece)
    return stop


def read_one(buffer: Buffer, start: int, stop: int) -> Bundle:
    """Return the CCOB, plain bundle or raw code object that begins at `start`."""
    head = buffer[start : min(start + elf.HEADER_SIZE, stop)]
    if head.startswith(CCOB_MAGIC):
        return _read_ccob(buffer, start, stop)
    if head.startswith(PLAIN_MAGIC):
        rows, size = read_table(Cursor(chunks(buffer, start, stop, 4096)))
        _require_length(size, stop - start)
        entries = tuple(_stored_entry(row, buffer, start + row.offset) for row in rows)
        return Bundle(start, "bundle", None, "none", size, size, entries)
    if (header := elf.read_header(head)) and header.is_device_code:
        elf.require_whole(header, stop - start)
        size = header.tables_end if start else stop
        entry = _stored_entry(TableRow(0, size, ""), buffer, start)
        return Bundle(start, "elf", None, "none", size, size, (entry,))
    raise FormatError("there are bytes that are not a bundle or a GPU code object")


def _require_length(needed: int, available: int) -> None:
    if needed > available:
        raise FormatError(f"it is cut short: {available:,} bytes of a bundle of {needed:,}")


def _read_ccob(buffer: Buffer, start: int, stop: int) -> Bundle:
    """Return a compressed bundle, decompressing only as far as its table and nearest headers."""
    head = Cursor([buffer[start : min(start + 32, stop)]])
    version, method = struct.unpack("<4xHH", head.exactly(8))
    if version not in CCOB_HEADERS or method not in METHODS:
        raise FormatError(f"it is a CCOB of unknown version {version} or method {method}")
    header_format = CCOB_HEADERS[version]
    size, claimed, digest = header_format.unpack(head.exactly(header_format.size))
    if claimed > limits.BUNDLE_BYTES:
        raise FormatError(f"it claims {claimed:,} bytes, over the limit for one bundle")
    bundle = Bundle(start, "ccob", version, METHODS[method], size, claimed, (), digest.hex())
    if version == 1:  # no total is stored: it ends where the compressed stream does
        payload = Cursor(chunks(buffer, start + head.position, stop, _PEEK))
        for _ in _decompress(payload, bundle):
            pass
        size = head.position + payload.position
    _require_length(size, stop - start)
    bundle = replace(bundle, size=size)
    content = Cursor(content_of(buffer, bundle))
    rows, end = read_table(content)
    if end > claimed:
        raise FormatError(f"its entries end at byte {end:,}, but its header says {claimed:,}")
    entries = {}
    for row in sorted(rows):
        is_worth_reading = row.offset < _PEEK or not arch_in(row.id)
        is_readable = row.offset >= content.position and row.size >= elf.HEADER_SIZE
        elf_head = b""
        if is_worth_reading and is_readable:
            content.skip_to(row.offset)
            elf_head = content.exactly(elf.HEADER_SIZE)
        entries[row] = _entry(row, elf_head)
    return replace(bundle, entries=tuple(entries[row] for row in rows))


def content_of(buffer: Buffer, bundle: Bundle) -> Iterator[bytes]:
    """Yield a bundle's uncompressed bytes."""
    start, stop = bundle.offset, bundle.offset + bundle.size
    if bundle.ccob_version is None:
        return chunks(buffer, start, stop)
    start += 8 + CCOB_HEADERS[bundle.ccob_version].size
    return _decompress(Cursor(chunks(buffer, start, stop, 128 << 10)), bundle)


def checked_content(buffer: Buffer, bundle: Bundle) -> Iterator[bytes]:
    """Yield a bundle's uncompressed bytes, and then check their size and hash.

    The check, which no loader makes, happens only if the caller reads past the end.
    """
    md5, size = hashlib.md5(usedforsecurity=False), 0
    for piece in content_of(buffer, bundle):
        size += len(piece)
        if bundle.hash:
            md5.update(piece)
        yield piece
    if size != bundle.uncompressed_size:
        raise FormatError(
            f"it decompresses to {size:,} bytes, but its header says {bundle.uncompressed_size:,}"
        )
    if bundle.hash and md5.digest()[:8].hex() != bundle.hash:
        raise FormatError("its content does not match the hash in its header")


def _decompress(payload: Cursor, bundle: Bundle) -> Iterator[bytes]:
    """Yield a CCOB's content, and refuse more of it than its header states."""
    one_frame = bundle.ccob_version == 1
    size = 0
    pieces = unzstd(payload, one_frame) if bundle.compression == "zstd" else unzlib(payload)
    for piece in pieces:
        size += len(piece)
        if size > bundle.uncompressed_size:
            raise FormatError(
                f"it decompresses to more than the {bundle.uncompressed_size:,} bytes in its header"
            )
        yield piece


def read_table(content: Cursor, with_host: bool = False) -> tuple[list[TableRow], int]:
    """Return the rows of a plain bundle's table, and where the bundle ends."""
    if content.exactly(len(PLAIN_MAGIC)) != PLAIN_MAGIC:
        raise FormatError("its payload is not an offload bundle")
    (count,) = struct.unpack("<Q", content.exactly(8))
    if count > limits.BUNDLE_ENTRIES:
        raise FormatError(f"it claims {count:,} entries; the limit is {limits.BUNDLE_ENTRIES:,}")
    rows = []
    for _ in range(count):
        offset, size, length = struct.unpack("<QQQ", content.exactly(24))
        if length > limits.BUNDLE_ID_LENGTH:
            raise FormatError(f"an entry ID is over the limit of {limits.BUNDLE_ID_LENGTH} bytes")
        rows.append(TableRow(offset, size, content.exactly(length).decode("latin-1")))
    end = max([content.position, *(row.offset + row.size for row in rows)])
    return [row for row in rows if with_host or not row.is_host], end


def _entry(row: TableRow, head: bytes) -> Entry:
    """Return the entry for a row, given its first bytes if they were read.

    The ELF header decides the arch, unless it or the ID names one that we cannot judge.
    """
    arch = arch_in(row.id)
    header = elf.read_header(head[: row.size])
    if not header or not header.is_device_code:
        return Entry(row.id, arch or "unknown", row.size)
    elf.require_whole(header, row.size)
    if not arch or (arch in KNOWN and header.arch in KNOWN):
        arch = header.arch
    return Entry(row.id, arch, row.size, code_version=header.code_version)


def _stored_entry(row: TableRow, buffer: Buffer, start: int) -> Entry:
    """Return the entry of an uncompressed bundle that begins at `start`, checked for zeros."""
    head = buffer[start : start + min(row.size, elf.HEADER_SIZE)]
    entry = _entry(row, head)
    if entry.code_version and (header := elf.read_header(head)):
        elf.require_section_table(buffer, header, start)
    elif head and not any(head):
        raise FormatError(f"its {entry.arch} entry is zeros, as after an interrupted copy")
    return entry


def read_deeply(buffer: Buffer, bundle: Bundle, kernels: bool = True) -> Bundle:
    """Decompress all of a bundle, check its size, hash and ELF files, and read its kernels.

    One that is not compressed has no hash, so its machine code is skipped.
    """
    content: Cursor = SeekingCursor(buffer, range(bundle.offset, bundle.offset + bundle.size))
    if bundle.ccob_version:
        content = Cursor(checked_content(buffer, bundle))
    rows = [TableRow(0, bundle.size, "")] if bundle.container == "elf" else read_table(content)[0]
    entries = dict(zip(rows, bundle.entries, strict=True))
    for row in sorted(entries):
        if row.offset >= content.position:  # entries may share their bytes
            content.skip_to(row.offset)
            entries[row] = deep_entry(row, content, kernels)
    content.skip_to(bundle.uncompressed_size + 1)  # past the end, which checks size and hash
    return replace(bundle, entries=tuple(entries[row] for row in rows))


def deep_entry(row: TableRow, content: Cursor, kernels: bool) -> Entry:
    """Read and check the entry at which `content` stands. With `kernels`, list its kernels too.

    Only the section table at its end says where the symbols are. Linkers put them near the start,
    so that much is held until then.
    """
    start = content.position
    code = content.exactly(min(row.size, limits.KERNEL_COUNT_BYTES if kernels else elf.HEADER_SIZE))
    entry, header = _entry(row, code[: elf.HEADER_SIZE]), elf.read_header(code)
    if not header or not header.is_device_code:
        if is_named(entry.arch) and not code.startswith(bitcode.MAGIC):
            raise FormatError(f"its {entry.arch} entry is not a GPU code object")
        return entry
    size = min(len(header.section_table), limits.TEXT_BYTES)
    table = code[header.sections_at : header.sections_at + size]
    content.skip_to(start + header.sections_at)
    table += content.read(size - len(table))
    elf.require_section_table(table, header._replace(sections_at=0))
    if not kernels:
        return entry
    symbols, names = elf.symbol_table(table)
    if len(code) < max(symbols.stop, names.stop) <= row.size:
        return entry
    found = elf.kernel_names(code, symbols, names)
    return replace(entry, kernels=len(found), kernel_names=found)
