"""The records of a zip file. zipfile cannot take data that is already compressed."""

import stat
import struct
import time
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass

from zlib_ng import zlib_ng

from sdkverify.scan.sources.zip import UNIX_TIME_FIELD

# From these values on, a field is full and the true value is in a zip64 record.
ZIP64_BYTES, ZIP64_ENTRIES = 0xFFFFFFFF, 0xFFFF
_FULL = 0xFFFFFFFF
_PLAIN, _ZIP64 = 20, 45  # the version of the format that a reader needs
_MADE_ON_UNIX = 3 << 8
_UTF8_NAME = 1 << 11
_DOS_FOLDER = 0x10
_SEAL_FIELD = 0x7673  # "sv"; readers skip an extra field that they do not know
_FIRST_TIME, _LAST_TIME = 315_532_800, 4_354_819_198  # 1980 to 2107


def _dos_time(seconds: int) -> int:
    year, month, day, hour, minute, second, *_ = time.gmtime(
        min(max(seconds, _FIRST_TIME), _LAST_TIME)
    )
    return (year - 1980) << 25 | month << 21 | day << 16 | hour << 11 | minute << 5 | second // 2


def _zip64_field(values: list[int]) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", 1, 8 * len(values), *values) if values else b""


@dataclass
class ZipMember:
    """One member. Its header lies at `offset`, and its `packed_size` bytes at `start`.

    The plain date has steps of two seconds from 1980, and no time zone; it is written as UTC. With
    `has_exact_date`, an extra field gives extractors the very second.
    """

    name: str
    mode: int
    date: int
    size: int
    has_exact_date: bool = False
    method: int = zipfile.ZIP_STORED
    crc: int = 0
    packed_size: int = 0
    offset: int = 0
    start: int = 0

    @property
    def _is_large(self) -> bool:
        """Say whether the sizes need Zip64 fields.

        The header's length is fixed before the data is compressed, which can add an eighth.
        """
        return max(self.size + self.size // 7, self.packed_size) >= ZIP64_BYTES

    def _fields(self, zip64_offset: list[int], more_extra: bytes = b"") -> tuple[bytes, bytes]:
        """Return what both headers have: the fixed fields, and the name with the extra field."""
        name, packed = self.name.encode(), self.packed_size
        sizes = [self.size, packed] if self._is_large else []
        extra = _zip64_field(sizes + zip64_offset)
        if self.has_exact_date and 0 <= self.date <= _FULL:
            extra += struct.pack("<HHBI", UNIX_TIME_FIELD, 5, 1, self.date)
        extra += more_extra
        fixed = struct.pack(
            "<3H4I2H",
            self._version,
            0 if name.isascii() else _UTF8_NAME,
            self.method,
            _dos_time(self.date),
            self.crc,
            _FULL if sizes else packed,
            _FULL if sizes else self.size,
            len(name),
            len(extra),
        )
        return fixed, name + extra

    @property
    def _version(self) -> int:
        return _ZIP64 if self._is_large or self.offset >= ZIP64_BYTES else _PLAIN

    def local_header(self) -> bytes:
        return b"PK\3\4" + b"".join(self._fields([]))

    def central_header(self, more_extra: bytes = b"") -> bytes:
        is_far = self.offset >= ZIP64_BYTES
        fixed, name = self._fields([self.offset] if is_far else [], more_extra)
        if self.name.endswith("/"):
            attributes = (stat.S_IFDIR | self.mode) << 16 | _DOS_FOLDER
        else:
            attributes = (stat.S_IFREG | self.mode) << 16
        start = struct.pack("<4sH", b"PK\1\2", _MADE_ON_UNIX | self._version)
        end = struct.pack("<6xII", attributes, _FULL if is_far else self.offset)
        return start + fixed + end + name


def seal(members: Iterable[tuple[str, int, int]]) -> bytes:
    """Return an extra field that sums up each member's name, offset and CRC.

    A tool that changes the zip may carry the field along, but it is then no longer true.
    """
    total = 0
    for name, offset, crc in members:
        total = zlib_ng.crc32(f"{name} {offset} {crc}\n".encode(), total)
    return struct.pack("<HHI", _SEAL_FIELD, 4, total)


def trailer(count: int, start: int, end: int) -> bytes:
    """Return what follows a central directory of `count` entries, from `start` to `end`."""
    size, records = end - start, b""
    if count >= ZIP64_ENTRIES or max(start, size) >= ZIP64_BYTES:
        versions = (_MADE_ON_UNIX | _ZIP64, _ZIP64)
        records = struct.pack("<4sQ2H8x4Q", b"PK\6\6", 44, *versions, count, count, size, start)
        records += struct.pack("<4s4xQI", b"PK\6\7", end, 1)
    count = count if count < ZIP64_ENTRIES else 0xFFFF
    size, start = (value if value < ZIP64_BYTES else _FULL for value in (size, start))
    return records + struct.pack("<4s4x2H2I2x", b"PK\5\6", count, count, size, start)
