"""Reads zip files and wheels. zipfile parses the directory, and inflating is done here, faster."""

import calendar
import contextlib
import hashlib
import os
import re
import stat
import struct
import zipfile
from collections.abc import Callable, Generator, Iterator
from typing import IO, cast

from zlib_ng import zlib_ng

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, Cursor, chunks, tapped
from sdkverify.base.compression import inflate64, unzlib
from sdkverify.errors import FormatError
from sdkverify.scan.paths import danger_in
from sdkverify.scan.sources.member import SECOND, Member, Opener, Stamp, StreamWatch, ZipStream

_LOCAL_HEADER = struct.Struct("<4s2xH18xHH")  # magic, flags, lengths of the name and the extra
_SPLIT = b"PK\x07\x08"
_PART_NAME = re.compile(r"\.(z\d\d+|zip\.\d\d\d+)$", re.IGNORECASE)
_TRAILER_REACH = 65 << 10
_ENCRYPTED, _UTF8_NAME = 1, 1 << 11
_UNICODE_PATH_FIELD = 0x7075
_MADE_ON_UNIX = 3
UNIX_TIME_FIELD, _NTFS_FIELD = 0x5455, 0x000A
_NTFS_1970 = 116_444_736 * 10**9  # NTFS counts from 1601, in steps of 100 ns

_METHODS: dict[int, Callable[[Cursor], Iterator[bytes]]] = {
    0: lambda source: source.take(limits.TREE_BYTES),
    8: lambda source: unzlib(source, bare=True),
    9: inflate64,
}
_USUAL_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_OTHER_METHODS = {12: "bzip2", 14: "LZMA", 93: "zstd", 95: "xz", 98: "PPMd"}


def is_zip(head: bytes) -> bool:
    """Return whether a file starts as a zip does."""
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06", _SPLIT + b"PK\x03\x04"))


def refuse_split(buffer: Buffer, name: str) -> None:
    """Raise FormatError if a file is one part of a split zip.

    The first part starts with a mark, the last has a part number in its trailer, and those between
    have only their names. A set of one part is an ordinary zip.
    """
    head, tail = buffer[:8], buffer[-_TRAILER_REACH:]
    _, magic, trailer = tail.rpartition(b"PK\x05\x06")
    has_trailer = bool(magic) and len(trailer) == 18 + int.from_bytes(trailer[16:18], "little")
    is_last = has_trailer and trailer[:2] not in (b"\0\0", b"\xff\xff")
    looks_split = head.startswith(_SPLIT) or _PART_NAME.search(name)
    if is_last or (looks_split and not (has_trailer and is_zip(head))):
        raise FormatError(
            "it is one part of a split zip; unpack the whole set with 7-Zip and name the folder"
        )


class _SeekableFile:
    """As much of a file as zipfile needs for the directory."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer, self._position = buffer, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: len(self._buffer)}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("it is cut short")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._buffer[self._position : None if size < 0 else self._position + size]
        self._position += len(data)
        return data


def _declared(tail: bytes) -> tuple[int, int]:
    """Return the directory's number of entries and its size, as the trailer gives them."""
    if zip64 := re.search(rb"PK\x06\x06.{28}(.{16}).{8}PK\x06\x07.{16}PK\x05\x06", tail, re.S):
        return struct.unpack("<QQ", zip64[1])
    _, magic, trailer = tail.rpartition(b"PK\x05\x06")
    return struct.unpack("<6xHI", trailer[:12]) if magic and len(trailer) >= 12 else (0, 0)


def zip_directory(buffer: Buffer) -> list[zipfile.ZipInfo]:
    """Return a zip's directory, and refuse one that is damaged, encrypted or over a limit.

    zipfile loads the whole directory, so its size is judged first. And it does not count the
    entries, so one damaged length could hide all that follow.
    """
    entries, size = _declared(buffer[-_TRAILER_REACH:])
    if entries > limits.ENTRIES:
        raise FormatError(f"it has more entries than the limit of {limits.ENTRIES:,}")
    if size > limits.ALL_NAMES_LENGTH + 64 * entries:
        raise FormatError(f"its directory is over the limit of {limits.ALL_NAMES_LENGTH:,} bytes")
    with zipfile.ZipFile(cast(IO[bytes], _SeekableFile(buffer))) as archive:
        directory = archive.infolist()
    if len(directory) < entries:
        raise FormatError(f"its directory is damaged: it lists {len(directory)} of {entries} files")
    if sum(info.compress_size for info in directory) > len(buffer):
        raise FormatError("its members overlap, or it is cut short")
    for info in directory:
        if info.flag_bits & _ENCRYPTED:
            raise FormatError(
                f"{info.filename} is encrypted; unpack the zip with its password, and name the "
                "folder"
            )
        if info.compress_type not in _METHODS and zip_entry(info).kind != "folder":
            method = _OTHER_METHODS.get(info.compress_type, f"method {info.compress_type}")
            raise FormatError(
                f"{info.filename} is compressed with {method}; make the zip with deflate, or "
                "unpack it with 7-Zip and name the folder"
            )
    return directory


def _member_name(info: zipfile.ZipInfo) -> str:
    """Return a member's name as its archiver spelt it.

    The format says that a name without the UTF-8 flag is cp437. But Info-ZIP on Linux writes plain
    UTF-8 there, and Windows' archivers put the true name in an extra field.
    """
    stored = info.orig_filename
    if info.flag_bits & _UTF8_NAME:
        return stored
    raw = stored.encode("cp437")
    unicode_path = _unicode_path(info.extra, raw)
    # Some extractors ignore the field, so it must not hide a name that is unsafe.
    if unicode_path and danger_in(stored, in_archive=True):
        return stored
    with contextlib.suppress(UnicodeDecodeError):
        return (unicode_path or raw).decode("utf-8")
    return stored


def _extra_fields(extra: bytes) -> dict[int, bytes]:
    """Return a member's extra fields by their tags."""
    fields: dict[int, bytes] = {}
    while len(extra) >= 4:
        tag, size = struct.unpack_from("<HH", extra)
        fields.setdefault(tag, extra[4 : 4 + size])
        extra = extra[4 + size :]
    return fields


def _unicode_path(extra: bytes, raw_name: bytes) -> bytes | None:
    """Return the name in the Unicode Path field, unless the member was renamed after it was set."""
    field = _extra_fields(extra).get(_UNICODE_PATH_FIELD, b"")
    version_and_crc = struct.pack("<BI", 1, zlib_ng.crc32(raw_name))
    return field.removeprefix(version_and_crc) if field.startswith(version_and_crc) else None


def _date(info: zipfile.ZipInfo) -> int | None:
    """Return a member's date. The plain one names no time zone, and is taken as UTC."""
    fields = _extra_fields(info.extra)
    unix, ntfs = fields.get(UNIX_TIME_FIELD, b""), fields.get(_NTFS_FIELD, b"")
    year, month, *_ = info.date_time
    if len(unix) >= 5 and unix[0] & 1:
        return int.from_bytes(unix[1:5], "little", signed=year < 2038) * SECOND
    if len(ntfs) >= 16 and any(ntfs[8:16]):
        return (int.from_bytes(ntfs[8:16], "little") - _NTFS_1970) * 100
    return calendar.timegm(info.date_time) * SECOND if 1 <= month <= 12 else None


def zip_entry(info: zipfile.ZipInfo) -> Member:
    """Return a member as the directory lists it, without its content or its target."""
    name, kind = _member_name(info), stat.S_IFMT(info.external_attr >> 16)
    mode = stat.S_IMODE(info.external_attr >> 16) if info.create_system == _MADE_ON_UNIX else 0
    stamp = Stamp(mode or None, _date(info))
    if name.endswith(("/", "\\")):
        return Member(name, "folder", stamp=stamp)
    if kind == stat.S_IFLNK:
        return Member(name, "symlink", stamp=stamp)
    if kind in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO, stat.S_IFSOCK):
        return Member(name, "special")
    return Member(name, "file", info.file_size, stamp=stamp)


def zip_members(opened: Opener, directory: list[zipfile.ZipInfo]) -> Generator[Member, None, None]:
    """Yield a zip's members. Every file is read to its end, which checks its CRC."""
    targets = 0
    with opened() as buffer:
        for info in directory:
            watch = StreamWatch(opened)
            member, content = zip_entry(info), zip_content(buffer, info, watch)
            if member.kind == "file":
                yield member._replace(content=content, watch=watch)
                for _ in content:
                    pass
            elif member.kind == "symlink":
                targets += info.file_size
                if info.file_size > limits.NAME_LENGTH or targets > limits.ALL_NAMES_LENGTH:
                    raise FormatError(f"the length of a link is over the limit, at {member.name}")
                yield member._replace(target=b"".join(content).decode("utf-8", "replace"))
            else:
                data_start(buffer, info)
                yield member


def data_start(buffer: Buffer, info: zipfile.ZipInfo) -> int:
    """Return where a member's data starts, after checking its own header.

    The name in that header is the one that a streaming extractor uses.
    """
    name_start = info.header_offset + _LOCAL_HEADER.size
    header = buffer[info.header_offset : name_start] if info.header_offset >= 0 else b""
    if len(header) != _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        raise FormatError(f"the header of {info.filename} is damaged")
    _, flags, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    encoding = "utf-8" if flags & _UTF8_NAME else "cp437"
    name = buffer[name_start : name_start + name_length].decode(encoding, "replace")
    if name != info.orig_filename:
        raise FormatError(f"{info.filename} has another name in its own header, {name}")
    return name_start + int(name_length + extra_length)


def zip_content(
    buffer: Buffer, info: zipfile.ZipInfo, watch: StreamWatch | None = None
) -> Iterator[bytes]:
    """Yield one member's bytes. Several members can be read at once, on different threads."""
    start = data_start(buffer, info)
    span, hasher = range(start, start + info.compress_size), hashlib.sha256()
    pieces = chunks(buffer, span.start, span.stop)
    if not (watch and watch.is_on and info.compress_type in _USUAL_METHODS):
        watch = None
    source = Cursor(tapped(pieces, hasher.update) if watch else pieces)
    size = crc = 0
    try:
        if info.compress_size:
            for piece in filter(None, _METHODS[info.compress_type](source)):
                size, crc = size + len(piece), zlib_ng.crc32(piece, crc)
                if size > info.file_size:
                    raise FormatError("it is longer than the directory says")
                yield piece
        if size < info.file_size:
            raise FormatError("it is cut short")
        if crc != info.CRC:
            raise FormatError("its CRC is wrong")
    except FormatError as error:
        raise FormatError(f"in {info.filename}, {error}") from None
    if watch and source.position == len(span):
        method = info.compress_type
        watch.stream = ZipStream(watch.opened, span, hasher.hexdigest(), method, size, crc)
