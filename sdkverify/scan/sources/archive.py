"""Opens an archive by its content. One that only wraps another is opened in its place."""

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Generator, Iterable

from sdkverify.base import limits
from sdkverify.base.buffers import Cursor, chunks, viewing
from sdkverify.errors import SdkVerifyError
from sdkverify.scan.paths import danger_in, normalise
from sdkverify.scan.roles import is_paperwork, is_readable_archive
from sdkverify.scan.sources.damage import guarded, reading
from sdkverify.scan.sources.member import HEAD, Member, Opener, Source, within_limits
from sdkverify.scan.sources.tar import is_tarball, tar_members
from sdkverify.scan.sources.zip import is_zip, refuse_split, zip_directory, zip_entry, zip_members
from sdkverify.scan.store import Spool

_MOST_WRAPPERS = 3

# Each call starts again: a tarball needs only a stream, and a zip must be able to seek.
_Stream = Callable[[], Generator[bytes, None, None]]


def open_archive(path: str, name: str, head: bytes) -> Source | None:
    """Return the archive at `path` as a source, or None if it is not one.

    `name` is for messages.
    """
    opened = functools.partial(viewing, path)

    def stream() -> Generator[bytes, None, None]:
        with opened() as buffer:
            yield from chunks(buffer)

    with reading(name), opened() as buffer:
        refuse_split(buffer, name)
    if is_zip(head):
        source, inner = _zip(opened, name)
    elif is_tarball(head):
        source, inner = _tar(stream, name)
    else:
        return None
    source = source._replace(download_size=os.path.getsize(path))
    while inner and len(source.inner) < _MOST_WRAPPERS:
        wrapper, wrapped = source, inner
        name = f"{name}: {wrapped.name}"
        source, inner = _open_inner(functools.partial(_content, wrapper, wrapped.name), name)
        source = source._replace(
            download_size=wrapped.size,
            inner=(*wrapper.inner, wrapped.name),
            wrappers=(*wrapper.wrappers, wrapper),
        )
    return source


def _zip(opened: Opener, name: str) -> tuple[Source, Member | None]:
    """Return a zip as a source, and the archive that it only wraps, if it does."""
    with reading(name), opened() as buffer:
        directory = zip_directory(buffer)
    listing = [zip_entry(info) for info in directory]
    inner = _lone_archive(listing)
    # A wrapped archive is held to the limits of a tree, not to those of one file.
    exempt = inner if inner is not None and inner.size <= limits.TREE_BYTES else None
    for _ in within_limits((member for member in listing if member is not exempt), name):
        pass
    names = [member.name for member in listing]
    return Source("zip", lambda: guarded(zip_members(opened, directory), name), names=names), inner


def _tar(stream: _Stream, name: str) -> tuple[Source, Member | None]:
    """Return a tarball as a source, and the archive that it only wraps, if it does."""

    def members() -> Generator[Member, None, None]:
        with (
            contextlib.closing(stream()) as pieces,
            contextlib.closing(tar_members(pieces)) as found,
        ):
            yield from within_limits(found, name)

    source = Source("tar", lambda: guarded(members(), name))
    with contextlib.closing(source.members()) as first:  # an ordinary file ends this look
        return source, _lone_archive(first)


def _content(source: Source, name: str) -> Generator[bytes, None, None]:
    """Yield the bytes of one member. The others are read too, so that damage to them shows."""
    with contextlib.closing(source.members()) as members:
        for member in members:
            if member.name == name:
                yield from member.content


def _open_inner(stream: _Stream, name: str) -> tuple[Source, Member | None]:
    """Open a wrapped archive as `_tar` or `_zip` does. A zip goes to a temporary file first."""
    with contextlib.closing(stream()) as pieces:
        head = Cursor(pieces).read(HEAD)
    if is_tarball(head):
        return _tar(stream, name)
    if not is_zip(head):
        raise SdkVerifyError(f"{name} is not a tar (plain, gz, zst, xz) or zip archive")
    spool = Spool()
    try:
        with contextlib.closing(stream()) as pieces:
            view = spool.append(pieces)
    except BaseException:
        spool.close()
        raise
    weakref.finalize(view, spool.close)  # the temporary file lasts as long as the source
    return _zip(lambda: contextlib.nullcontext(view), name)


def _lone_archive(members: Iterable[Member]) -> Member | None:
    """Return the one archive among members that are otherwise paperwork, as in a CI artifact.

    It stops at the first member that rules this out. An unsafe one does, so that it is reported.
    """
    found = None
    for member in members:
        name = normalise(member.name).rpartition("/")[2]
        if member.kind not in ("file", "folder") or danger_in(member.name, in_archive=True):
            return None
        if member.kind == "folder" or is_paperwork(name):
            continue
        if found or not is_readable_archive(name):
            return None
        found = member
    return found
