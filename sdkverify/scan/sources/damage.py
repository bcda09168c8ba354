"""Turns every kind of damage to an archive into one clear error."""

import contextlib
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterator

from sdkverify.base.compression import ZlibError
from sdkverify.errors import FormatError, SdkVerifyError, cause_of
from sdkverify.scan.sources.member import Member

_DAMAGE = (
    *(FormatError, tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, ZlibError),
    *(EOFError, OSError, ValueError, RuntimeError, IndexError, OverflowError, struct.error),
)


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn any sign of damage into an error that names the archive and the cause."""
    try:
        yield
    except _DAMAGE as error:
        cause = "it is cut short" if isinstance(error, EOFError) else cause_of(error)
        raise SdkVerifyError(f"{name}: cannot read this archive: {cause}") from error


def guarded(members: Generator[Member, None, None], name: str) -> Generator[Member, None, None]:
    """Yield the same members, with both the listing and the contents under `reading`."""
    with reading(name), contextlib.closing(members):
        for member in members:
            yield member._replace(content=_guarded_content(member.content, name))


def _guarded_content(content: Iterator[bytes], name: str) -> Iterator[bytes]:
    with reading(name):
        for piece in content:  # noqa: UP028 - `yield from` would close `content` when we close
            yield piece
