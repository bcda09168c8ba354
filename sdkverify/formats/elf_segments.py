"""Maps a linked ELF file by its program headers, as ld.so does."""

import struct
from collections.abc import Iterator
from typing import Any

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import elf
from sdkverify.formats.elf import PT_INTERP, PT_LOAD, PT_PHDR, Header, ProgramHeader

_PAGE = 4096  # the smallest that any 64-bit Linux has


class Image:
    """A linked file's bytes, found by the addresses that they have once it is loaded.

    Making one raises FormatError if the program headers would stop the file from loading.
    """

    def __init__(self, buffer: Buffer, header: Header) -> None:
        self._buffer, self._segments = buffer, elf.read_segments(buffer, header)
        if header.segment_size != elf.PROGRAM_HEADER.size or len(self._segments) != header.segments:
            raise FormatError("its ELF program headers are damaged")
        self._loads = [segment for segment in self._segments if segment.type == PT_LOAD]
        self._require_loadable()

    def segment(self, kind: int) -> ProgramHeader | None:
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
        return elf.rows(self._buffer, self.span(address, count * row.size, what), row)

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
