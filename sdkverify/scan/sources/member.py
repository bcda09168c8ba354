"""What every kind of source yields."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

from msgspec import Struct

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer
from sdkverify.errors import SdkVerifyError
from sdkverify.model import SourceKind

HEAD = 1024  # the bytes that tell one kind of source from another
SECOND = 10**9

MemberKind = Literal["file", "folder", "symlink", "hardlink", "special"]

Opener = Callable[[], AbstractContextManager[Buffer]]


class ZipStream(NamedTuple):
    """A file's bytes as a zip holds them, deflated or stored, once they have been read through.

    They lie at `span` in what `opened` gives, and have this `sha256`. `size` and `crc` are
    those of the file.
    """

    opened: Opener
    span: range
    sha256: str
    method: int
    size: int
    crc: int


class StreamWatch(Struct):
    """Learns a zip member's `stream` while its content is read, if it `is_on` before that starts.

    It learns none that another zip should not hold: Deflate64, or one with bytes after its end.
    """

    opened: Opener
    is_on: bool = False
    stream: ZipStream | None = None


class Stamp(NamedTuple):
    """What a source records of a member besides its content. Each is None if it records none.

    mode: the permission bits.
    date: when it was last changed, in nanoseconds since 1970.
    inode: a value that the hard links of one file share.
    """

    mode: int | None = None
    date: int | None = None
    inode: object = None


class Member(NamedTuple):
    """One entry, under the name that the source gives it.

    A file is either on disk at `location`, or in `content`, which is valid only until the next
    member is asked for.

    In a directory, a symlink's `target` is where it leads in the end, and `next_hop` is its own
    relative target, which may be another link.

    A zip's files have a `watch`.
    """

    name: str
    kind: MemberKind
    size: int = 0
    target: str = ""
    location: str | None = None
    content: Iterator[bytes] = iter(())
    stamp: Stamp = Stamp()
    next_hop: str | None = None
    watch: StreamWatch | None = None


class Source(NamedTuple):
    """A tree to read. Each call of `members` is one pass; it raises if the source is damaged or
    over a limit.

    `names` lists the members of a directory or a zip before any is read, and is empty for a
    tarball. If the tree came out of `wrappers`, `inner` names the archives that were opened inside
    them, outermost first, and the other fields describe the last of those.

    Only empty folders are members of a directory, so `folders` has the stamps of all.
    """

    kind: SourceKind
    members: Callable[[], Generator[Member, None, None]]
    download_size: int | None = None
    names: Collection[str] = ()
    inner: tuple[str, ...] = ()
    wrappers: "tuple[Source, ...]" = ()
    folders: Mapping[str, Stamp] = {}


def within_limits(members: Iterable[Member], source: str) -> Iterator[Member]:
    """Yield the same members, and raise an error at the first that passes a limit."""
    size = name_lengths = 0
    for entries, member in enumerate(members, 1):
        size += member.size
        name_lengths += len(member.name) + len(member.target)
        for what, value, limit in (
            ("the number of entries", entries, limits.ENTRIES),
            ("the unpacked size", size, limits.TREE_BYTES),
            ("the size of a file", abs(member.size), limits.FILE_BYTES),
            ("the length of a name", max(len(member.name), len(member.target)), limits.NAME_LENGTH),
            ("the length of all names", name_lengths, limits.ALL_NAMES_LENGTH),
        ):
            if value > limit:
                where = member.name[:200]
                raise SdkVerifyError(f"{source}: {what} is over the limit of {limit:,}, at {where}")
        yield member
