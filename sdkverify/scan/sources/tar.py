"""Tarballs, read in one pass.

tarfile takes a damaged or missing header for the end of the archive, and never reads the
compressed stream's trailer. So it only parses headers here: this module decompresses, requires
the two closing blocks, and reads the stream to its end.
"""

import contextlib
import io
import lzma
import tarfile
from collections.abc import Generator, Iterable, Iterator
from typing import IO, Any, cast

from zlib_ng import gzip_ng

from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK, Cursor, peek
from sdkverify.base.compression import unzstd
from sdkverify.base.parallel import read_ahead
from sdkverify.errors import FormatError
from sdkverify.scan.sources.member import SECOND, Member, Stamp

_GZIP, _ZSTD, _XZ = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0"
_BLOCK = tarfile.BLOCKSIZE


def _is_zstd(head: bytes) -> bool:
    return head.startswith(_ZSTD) or head[1:4] == b"\x2a\x4d\x18"  # pzstd starts with a skip


def _is_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block[:_BLOCK], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


def is_tarball(head: bytes) -> bool:
    """Return whether a file starts as a tarball does, plain or in gzip, xz or zstd."""
    return head.startswith((_GZIP, _XZ)) or _is_zstd(head) or _is_header(head)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


class _StreamFile(io.RawIOBase):
    """A stream of pieces, for the decompressors that want a file."""

    def __init__(self, source: Cursor) -> None:
        self._source = source

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _decompressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a tarball's plain bytes, however it is compressed."""
    head, pieces = peek(pieces, 8)
    source = Cursor(pieces)
    if head.startswith(_GZIP):
        with gzip_ng.open(_StreamFile(source)) as stream:  # type: ignore[no-untyped-call]
            yield from _pieces(stream)
    elif head.startswith(_XZ):
        with lzma.open(cast(IO[bytes], _StreamFile(source))) as stream:
            yield from _pieces(cast(IO[bytes], stream))
    else:
        plain = Cursor(unzstd(source)) if _is_zstd(head) else source
        yield from iter(lambda: plain.read(CHUNK), b"")


class _HeaderStream:
    """The file that tarfile reads from. It remembers the last read, and seeks only forwards."""

    def __init__(self, stream: Cursor) -> None:
        self._stream = stream
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= limits.TAR_HEADER_BYTES:
            raise FormatError(f"a header is over the limit of {limits.TAR_HEADER_BYTES:,} bytes")
        self.last = self._stream.read(size)
        return self.last

    def tell(self) -> int:
        return self._stream.position

    def seek(self, position: int) -> None:
        if position < self._stream.position:
            raise FormatError("a header points backwards")
        self._stream.skip_to(position)


def tar_members(compressed: Iterable[bytes]) -> Generator[Member, None, None]:
    """Yield a tarball's members, and then make sure that it ends as it should."""
    with contextlib.closing(read_ahead(_decompressed(compressed))) as pieces:
        stream = Cursor(pieces)
        headers = _HeaderStream(stream)
        try:
            archive = tarfile.TarFile(fileobj=cast(IO[bytes], headers), encoding="utf-8")
        except tarfile.ReadError as error:
            raise FormatError(f"it does not hold a readable tar archive ({error})") from None
        while (info := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]
            yield _member(archive, info, stream)
        if headers.last != bytes(_BLOCK) and len(headers.last) == _BLOCK:
            raise FormatError(f"the tar header at byte {stream.position - _BLOCK:,} is damaged")
        if headers.last + stream.read(_BLOCK) != bytes(2 * _BLOCK):
            raise FormatError("it is cut short: tar's closing blocks are missing")
        if any(piece.strip(b"\0") for piece in stream.take(limits.GIB)) or not stream.at_end():
            raise FormatError("it has data after tar's closing blocks")


def _member(archive: tarfile.TarFile, info: tarfile.TarInfo, stream: Cursor) -> Member:
    stamp = Stamp(info.mode & 0o7777, int(info.mtime * SECOND), inode=object())
    if info.isdir():
        return Member(info.name, "folder", stamp=stamp)
    if info.issym():
        return Member(info.name, "symlink", target=info.linkname, stamp=stamp)
    if info.islnk():
        return Member(info.name, "hardlink", target=info.linkname, stamp=stamp)
    if not info.isreg():
        return Member(info.name, "special")
    content = _content(archive, info, stream)
    return Member(info.name, "file", info.size, content=content, stamp=stamp)


def _content(archive: tarfile.TarFile, info: tarfile.TarInfo, stream: Cursor) -> Iterator[bytes]:
    """Yield a member's bytes, and raise FormatError if there are too few."""
    sparse = archive.extractfile(info) if info.issparse() else None
    pieces = _pieces(sparse) if sparse else stream.take(info.size)
    size = 0
    for piece in pieces:
        size += len(piece)
        yield piece
    if size != info.size:
        raise FormatError(f"it is cut short inside {info.name}")
