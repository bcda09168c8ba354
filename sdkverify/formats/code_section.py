"""What PE and ELF files have in common when their device-code section gets new content."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from sdkverify.base.buffers import Buffer, search
from sdkverify.errors import FormatError
from sdkverify.formats.patches import Patches

_WRAPPER = struct.Struct("<8sQQ")  # magic and version, the bundle's address, spare
_WRAPPER_START = b"FPIH\1\0\0\0"
_LEA = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(.{4}))", re.DOTALL)
_LEA_SIZE = 7


class NewCode(NamedTuple):
    """A section's new content. `moved` has each bundle's place in it, by the old file offset."""

    pieces: Callable[[], Iterable[bytes]]
    size: int
    moved: Mapping[int, int]


class Layout(Protocol):
    """Where a module has its bundles, and what leads to them."""

    @property
    def content(self) -> range:
        """Return where the section's content lies in the file."""

    @property
    def pointers(self) -> Mapping[int, int]:
        """Return the bundle's file offset for each field that holds a bundle's address."""

    @property
    def why_not_cut(self) -> str | None:
        """Return why the file must keep its length, or None if freed bytes can be cut out."""


L = TypeVar("L", bound=Layout)


class Writer(Protocol[L]):
    """The steps of a rewrite in one format. The modules pe_writer and elf_writer are the two."""

    def examine(self, old: Buffer, bundles_at: Sequence[int]) -> L:
        """Return the layout of a file that may be rewritten, or raise FormatError."""

    def changed_fields(self, old: Buffer, code_layout: L, new: NewCode) -> Patches:
        """Return the new value of every field that the new content changes."""

    def write(self, old: Buffer, code_layout: L, new: NewCode, patches: Patches) -> Iterator[bytes]:
        """Yield the new file."""

    def prove(self, old: Buffer, before: L, new: Buffer, patches: Patches) -> L:
        """Return the new file's layout, or raise FormatError if anything else has changed."""


def overlap(one: range, other: range) -> bool:
    """Say whether each of two stretches starts before the other ends."""
    return one.start < other.stop and other.start < one.stop


def wrapper_fields(buffer: Buffer, span: range, section: str) -> Iterator[tuple[int, int]]:
    """Yield where each wrapper's address field lies, and what it holds."""
    at = span.start
    while at < span.stop:
        if not any(buffer[at : min(at + 8, span.stop)]):
            at += 8
            continue
        wrapper = buffer[at : min(at + _WRAPPER.size, span.stop)].ljust(_WRAPPER.size, b"\xff")
        start, address, spare = _WRAPPER.unpack(wrapper)
        if start != _WRAPPER_START or spare:
            raise FormatError(f"its {section} section holds something other than wrappers")
        yield at + 8, address
        at += _WRAPPER.size


def addresses_taken(buffer: Buffer, span: range, address: int) -> Iterator[int]:
    """Yield the targets of what looks like `lea reg, [rip + n]`, which needs no relocation.

    `span` is where some machine code lies in the file, and `address` where it is mapped.
    """
    for at, match in search(buffer, span, _LEA):
        following = address + at - span.start + _LEA_SIZE
        yield following + int.from_bytes(match[1], "little", signed=True)
