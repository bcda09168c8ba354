"""Zip files and wheels. Every member is read to its end, which checks its CRC."""

import re
import stat
import struct
import zipfile
from collections.abc import Generator, Iterator

from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK
from sdkverify.errors import FormatError
from sdkverify.scan.sources.member import Member

_TARBALL = re.compile(r"\.(tar(\.(gz|zst|xz))?|tgz|txz|tzst)$", re.IGNORECASE)


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def open_zip(path: str) -> zipfile.ZipFile:
    """zipfile loads the whole directory, so its size is judged first, from the zip64 trailer."""
    with open(path, "rb") as file:
        file.seek(max(file.seek(0, 2) - (65 << 10), 0))
        trailer = re.search(
            rb"PK\x06\x06.{28}(.{16}).{8}PK\x06\x07.{16}PK\x05\x06", file.read(), re.S
        )
    entries, size = struct.unpack("<QQ", trailer[1]) if trailer else (0, 0)
    if entries > limits.ENTRIES or size > limits.ALL_NAMES_LENGTH + 64 * entries:
        raise FormatError(f"it has more entries than the limit of {limits.ENTRIES:,}")
    return zipfile.ZipFile(path)


def wrapped_tarball(archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    """The tarball in a CI artifact: a zip of that, and perhaps of checksums, logs and reports."""
    beside = ("/", ".sha256", ".json", ".txt", ".log", ".md", ".xml", ".html")
    files = [info for info in archive.infolist() if not info.filename.endswith(beside)]
    return files[0] if len(files) == 1 and _TARBALL.search(files[0].filename) else None


def zip_members(archive: zipfile.ZipFile) -> Generator[Member, None, None]:
    for info in archive.infolist():
        name, kind = info.orig_filename, stat.S_IFMT(info.external_attr >> 16)
        if name.endswith(("/", "\\")):
            archive.open(info).close()  # compares the two copies of the name
            yield Member(name, "folder")
        elif kind == stat.S_IFLNK:
            with archive.open(info) as file:
                target = file.read(limits.NAME_LENGTH).decode("utf-8", "replace")
            yield Member(name, "symlink", target=target)
        elif kind in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO, stat.S_IFSOCK):
            yield Member(name, "special")
        else:
            content = _content(archive, info)
            yield Member(name, "file", info.file_size, content=content)
            for _ in content:
                pass


def _content(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile puts no bound on what one read of the other methods decompresses to.
        raise FormatError(f"{info.filename} uses zip method {info.compress_type}, not deflate")
    size = 0
    with archive.open(info) as file:
        while piece := file.read(CHUNK):
            size += len(piece)
            yield piece
    if size != info.file_size:
        raise FormatError(f"it is cut short inside {info.filename}")
