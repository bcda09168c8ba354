"""What every kind of source yields."""

from collections.abc import Callable, Generator, Iterator
from typing import Literal, NamedTuple

from sdkverify.model import SourceKind

MemberKind = Literal["file", "folder", "symlink", "hardlink", "special"]


class Member(NamedTuple):
    """One entry, under the name that the source gives it.

    A file is either on disk at `location`, or in `content`, which is valid only until the next
    member is asked for.
    """

    name: str
    kind: MemberKind
    size: int = 0
    target: str = ""
    location: str | None = None
    content: Iterator[bytes] = iter(())


class Source(NamedTuple):
    """A tree to read. Each call of `members` is one pass; it raises if the source is damaged."""

    kind: SourceKind
    members: Callable[[], Generator[Member, None, None]]
    download_size: int | None = None
    names: tuple[str, ...] = ()
