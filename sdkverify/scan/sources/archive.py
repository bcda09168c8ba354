"""Archives, told apart by content, with every kind of damage turned into one clear error."""

import contextlib
import lzma
import os
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Generator, Iterator

from sdkverify.base.compression import ZlibError
from sdkverify.errors import FormatError, SdkVerifyError, cause_of
from sdkverify.scan.sources.member import Member, Source
from sdkverify.scan.sources.tar import is_tarball, tar_members
from sdkverify.scan.sources.zip import is_zip, open_zip, wrapped_tarball, zip_members

_DAMAGE = (
    *(FormatError, tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, ZlibError),
    *(EOFError, OSError, ValueError, RuntimeError, IndexError, OverflowError, struct.error),
)


def open_archive(path: str, name: str, head: bytes) -> Source | None:
    """The archive at `path`, or None if it is not one. `name` is for messages."""
    wrapped = None
    if is_zip(head):
        with _reading(name), open_zip(path) as archive:
            wrapped = wrapped_tarball(archive)
    elif not is_tarball(head):
        return None

    def members() -> Generator[Member, None, None]:
        with _reading(name), contextlib.ExitStack() as stack:
            if not is_zip(head):
                found = tar_members(stack.enter_context(open(path, "rb")))
            else:
                outer = stack.enter_context(open_zip(path))
                inner = stack.enter_context(outer.open(wrapped)) if wrapped else None
                found = tar_members(inner) if inner else zip_members(outer)
            for member in stack.enter_context(contextlib.closing(found)):
                yield member._replace(content=_guarded(member.content, name))

    if wrapped:
        return Source("tar", members, wrapped.file_size)
    return Source("zip" if is_zip(head) else "tar", members, os.path.getsize(path))


def _guarded(content: Iterator[bytes], name: str) -> Iterator[bytes]:
    with _reading(name):
        for piece in content:  # noqa: UP028 - `yield from` would close `content` when we close
            yield piece


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = "it is cut short" if isinstance(error, EOFError) else cause_of(error)
        raise SdkVerifyError(f"{name}: cannot read this archive: {cause}") from error
