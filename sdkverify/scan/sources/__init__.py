"""Opens a directory, one file, a tarball or a zip as a stream of members."""

import os
import re
import stat
from collections.abc import Callable, Generator, Iterable

from sdkverify.base import disk, limits
from sdkverify.base.text import decode_text
from sdkverify.errors import SdkVerifyError
from sdkverify.model import SourceKind
from sdkverify.scan.sources.directory import directory_members, member_on_disk
from sdkverify.scan.sources.member import HEAD, Member, Source, Stamp, within_limits

_ARCHIVE_NAME = re.compile(r"\.(tar|t?gz|t?zst|t?xz|t?bz2|zip|whl|7z|rar|cab|msi|lz4)$", re.I)
_OTHER_FORMATS = {b"BZh": "bzip2", b"7z\xbc\xaf": "7-Zip", b"Rar!": "RAR", b"MSCF": "a cabinet"}


def _head(path: disk.StrPath) -> bytes | None:
    """Return a file's first bytes, or None for a directory."""
    with disk.failing_as(f"cannot read {path}"):
        if not os.fspath(path):
            raise SdkVerifyError("the path of a source is empty; is a variable unset?")
        mode = os.stat(disk.long_path(path)).st_mode
        if stat.S_ISDIR(mode):
            return None
        if not stat.S_ISREG(mode):
            raise SdkVerifyError(f"{path} is a device or a pipe, not a file or a directory")
        with open(disk.long_path(path), "rb") as file:
            return file.read(HEAD)


def is_manifest(path: disk.StrPath) -> bool:
    """Return whether a path is a JSON file, and so is to be read as a manifest."""
    head, name = _head(path), os.fspath(path).lower()
    if head is None or _ARCHIVE_NAME.search(name):
        return False
    return name.endswith(".json") or decode_text(head).lstrip().startswith("{")


def open_source(path: disk.StrPath, skip: Callable[[str], bool] = lambda path: False) -> Source:
    """Find out what `path` is. `skip` leaves paths out of a directory."""
    head, real, name = _head(path), disk.real_path(path), os.fspath(path)
    if head is None:
        folders: dict[str, Stamp] = {}
        source = _listed("directory", directory_members(real, skip, folders), name)
        return source._replace(folders=folders)

    from sdkverify.scan.sources.archive import open_archive  # its imports would slow every start

    if archive := open_archive(real, name, head):
        return archive
    if is_manifest(path):
        raise SdkVerifyError(f"{name} is JSON, not an SDK; only diff and inspect take a manifest")
    if _ARCHIVE_NAME.search(name) or head.startswith(tuple(_OTHER_FORMATS)):
        raise SdkVerifyError(
            f"{name} is not a tar (plain, gz, zst, xz) or zip archive: {_describe(head)}"
        )
    only = member_on_disk(*os.path.split(real), os.stat(real))._replace(name=os.path.basename(name))
    return _listed("file", [only], name)


def _listed(kind: SourceKind, found: Iterable[Member], name: str) -> Source:
    """Return a source whose members are listed at once.

    So a tree over a limit is refused before any of it is read. The large files come first, to be
    read on other threads while this one goes through the small ones.
    """
    listing = sorted(within_limits(found, name), key=lambda member: -(member.size // limits.MIB))

    def members() -> Generator[Member, None, None]:
        yield from listing

    return Source(kind, members, names=[member.name for member in listing])


def _describe(head: bytes) -> str:
    """Say what a file is that should have been an archive, from its first bytes."""
    for magic, kind in _OTHER_FORMATS.items():
        if head.startswith(magic):
            return f"it is {kind}"
    if head.lstrip().startswith(b"<"):
        return "it is an HTML or XML page, probably from a failed download"
    return f"it starts with {head[:24]!r}" if head else "it is empty"
