"""Reads the program headers of a linked ELF file, by which ld.so maps it into memory."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, chunks
from sdkverify.errors import FormatError
from sdkverify.formats.elf import Header

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_PHDR, PT_GNU_STACK = 1, 2, 3, 6, 0x6474E551
PF_X = 1

_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_PAGE = 4096  # the smallest that any 64-bit Linux has
_ROWS_AT_ONCE = 4096


class Segment(NamedTuple):
    """One program header."""

    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class Image:
    """A linked file's bytes, found by the addresses that they have once it is loaded.

    Making one raises FormatError if the program headers would stop the file from loading.
    """

    def __init__(self, buffer: Buffer, header: Header) -> None:
        table = buffer[header.segments_at : header.segments_at + header.segments * _SEGMENT.size]
        if header.segment_size != _SEGMENT.size or len(table) != header.segments * _SEGMENT.size:
            raise FormatError("its ELF program headers are damaged")
        self._buffer = buffer
        self._segments = [Segment._make(row) for row in _SEGMENT.iter_unpack(table)]
        self._loads = [segment for segment in self._segments if segment.type == PT_LOAD]
        self._require_loadable()

    def segment(self, kind: int) -> Segment | None:
        """Return the last segment of a type, which is the one that ld.so uses."""
        return next((s for s in reversed(self._segments) if s.type == kind), None)

    def interpreter(self) -> str | None:
        """Return the path of the loader with which the kernel starts the file, if it names one."""
        segment = self.segment(PT_INTERP)
        if segment is None:
            return None
        end = segment.offset + min(segment.file_size, limits.NAME_LENGTH)
        return self._buffer[segment.offset : end].partition(b"\0")[0].decode("utf-8", "replace")

    def rest_of_segment(self, address: int, what: str) -> range:
        """Return the file offsets from an address to the end of its segment.

        `what` names the table that should be there, for the error if none is.
        """
        for load in reversed(self._loads):
            if load.address <= address < load.address + load.file_size:
                return range(load.offset + address - load.address, load.offset + load.file_size)
        raise FormatError(f"its {what} lies outside what is loaded of it")

    def read(self, address: int, size: int, what: str) -> bytes:
        """Return the bytes of a table."""
        span = self.span(address, size, what)
        return self._buffer[span.start : span.stop]

    def rows(
        self, address: int, count: int, row: struct.Struct, what: str
    ) -> Iterator[tuple[Any, ...]]:
        """Yield the rows of a table, with only a few of them in memory at once."""
        span = self.span(address, count * row.size, what)
        for piece in chunks(self._buffer, span.start, span.stop, _ROWS_AT_ONCE * row.size):
            yield from row.iter_unpack(piece)

    def span(self, address: int, size: int, what: str) -> range:
        """Return where a table lies in the file."""
        if not size:
            return range(0)
        rest = self.rest_of_segment(address, what)
        if size > len(rest):
            raise FormatError(f"its {what} ends outside what is loaded of it")
        return rest[:size]

    def _require_loadable(self) -> None:
        """Raise FormatError for the damage that patchelf and strip are known to do."""
        if not self._loads:
            raise FormatError("it has no segment to load (PT_LOAD)")
        if len(self._loads) > limits.ELF_SEGMENTS:
            raise FormatError(f"it has more segments than the limit of {limits.ELF_SEGMENTS:,}")
        for load in self._loads:
            if load.file_size and load.offset + load.file_size > len(self._buffer):
                raise FormatError("a segment (PT_LOAD) ends past the end of the file")
            if (load.offset - load.address) % _PAGE:
                raise FormatError(
                    "a segment's (PT_LOAD) offset is out of step with its address, as after a "
                    "faulty patchelf or strip"
                )
        table = self.segment(PT_PHDR)
        if table and not any(
            load.address <= table.address < load.address + load.memory_size for load in self._loads
        ):
            raise FormatError(
                "its program headers (PT_PHDR) lie outside every segment, as after a faulty "
                "patchelf or strip"
            )
