"""Zip files and wheels. Every member is read to its end, which checks its CRC."""

import re
import stat
import zipfile
from collections.abc import Generator, Iterator

from sdkverify import limits
from sdkverify.buffers import CHUNK
from sdkverify.errors import FormatError
from sdkverify.sources.member import Member

_TARBALL = re.compile(r"\.(tar(\.(gz|zst|xz))?|tgz|txz|tzst)$", re.IGNORECASE)


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def wrapped_tarball(archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    """The tarball in a CI artifact: a zip of only that, and perhaps its checksum and manifest."""
    sidecars = ("/", ".sha256", ".manifest.json")
    files = [info for info in archive.infolist() if not info.filename.endswith(sidecars)]
    return files[0] if len(files) == 1 and _TARBALL.search(files[0].filename) else None


def zip_members(archive: zipfile.ZipFile) -> Generator[Member, None, None]:
    if len(archive.infolist()) > limits.ENTRIES:
        raise FormatError(f"it has more entries than the limit of {limits.ENTRIES:,}")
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
