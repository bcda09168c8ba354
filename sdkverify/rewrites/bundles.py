"""Stores the bundles of one file again, several at a time, and proves the result."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from mmap import mmap
from typing import NamedTuple, TypeVar

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, chunks
from sdkverify.errors import FormatError
from sdkverify.formats import bundle_writer
from sdkverify.formats.bundle_writer import ALIGNMENT
from sdkverify.model import Bundle, Entry
from sdkverify.scan.store import Spool

T = TypeVar("T")

# A file's bundles share this much memory, however many cores there are. A larger one runs alone.
_MEMORY = 192 * limits.MIB
_COMPRESSOR_MEMORY = 8 * limits.MIB


class BundleChange(NamedTuple):
    """What becomes of a bundle. `drop` has indexes into its entries."""

    bundle: Bundle
    drop: frozenset[int]
    to_zstd: bool

    @property
    def is_idle(self) -> bool:
        return not self.drop and not self.to_zstd

    @property
    def kept(self) -> list[Entry]:
        return [entry for index, entry in enumerate(self.bundle.entries) if index not in self.drop]


class Stored(NamedTuple):
    """A bundle's new bytes, and the ID and digest that each kept entry had in the old ones."""

    change: BundleChange
    data: Buffer
    digests: list[tuple[str, bytes]]
    saved_by_entries: int


def store_all(
    old: Buffer, changes: Sequence[BundleChange], spool: Spool, pool: Executor
) -> list[Stored]:
    """Make the new bytes of each bundle in `spool`, and return them in order."""
    return _run(((c.bundle, functools.partial(_store, old, c, spool)) for c in changes), pool)


def _store(old: Buffer, change: BundleChange, spool: Spool) -> Stored:
    """Make one bundle's new bytes, and work out how much the dropped entries saved."""
    bundle = change.bundle
    content, digests, whole_size = _kept(old, change)
    pieces: Iterable[bytes]
    if change.is_idle:
        pieces = chunks(old, bundle.offset, bundle.offset + bundle.size)
    elif change.to_zstd:
        pieces = bundle_writer.compress(content, "zstd", version=2)
    elif bundle.ccob_version:
        pieces = bundle_writer.compress(content, bundle.compression, bundle.ccob_version)
    else:
        pieces = chunks(content)
    data = spool.append(pieces)
    if change.to_zstd:  # the dropped entries' share of the old size
        return Stored(change, data, digests, bundle.size - bundle.size * len(content) // whole_size)
    return Stored(change, data, digests, bundle.size - len(data))


def _kept(old: Buffer, change: BundleChange) -> tuple[mmap, list[tuple[str, bytes]], int]:
    """Return a plain bundle of the entries that stay, their digests, and the size with all."""
    if change.drop and change.bundle.container != "elf" and not change.bundle.ccob_version:
        plain = bundle_writer.unpack_all_but(old, change.bundle, change.drop)
    else:
        plain = bundle_writer.unpack(old, change.bundle)
    devices = plain.device_rows
    scanned = [(entry.id, entry.size) for entry in change.bundle.entries]
    if change.bundle.container != "elf" and [(row.id, row.size) for row in devices] != scanned:
        raise FormatError("it changed after it was checked")
    dropped = {devices[index] for index in change.drop}
    rows = [row for row in plain.rows if row not in dropped]
    content = bundle_writer.bundle_of(plain, rows) if dropped else plain.content
    return content, plain.digests(rows), len(plain.content)


def packed(stored: Sequence[Stored]) -> list[int]:
    """Return where each bundle starts when they lie as close as they may."""
    found = [0]
    for item in stored[:-1]:
        found.append(found[-1] + len(item.data) + -len(item.data) % ALIGNMENT)
    return found


def in_a_row(stored: Sequence[Stored], starts: Sequence[int]) -> Iterator[bytes]:
    """Yield the bundles' bytes, with zeros between them so that each begins at its start."""
    end = 0
    for start, item in zip(starts, stored, strict=True):
        yield bytes(start - end)
        yield from chunks(item.data)
        end = start + len(item.data)


def prove_all(
    new: Buffer, found: Sequence[Bundle], stored: Sequence[Stored], pool: Executor
) -> None:
    """Prove that the bundles found in the new file hold exactly the kept entries."""
    if len(found) != len(stored):
        raise FormatError("it would not have the same number of bundles")
    digests = _run(((b, functools.partial(_digests, new, b)) for b in found), pool)
    if digests != [item.digests for item in stored]:
        raise FormatError("a code object would not have the digest that it had")


def _digests(buffer: Buffer, bundle: Bundle) -> list[tuple[str, bytes]]:
    plain = bundle_writer.unpack(buffer, bundle)
    return plain.digests(plain.rows)


def _run(jobs: Iterable[tuple[Bundle, Callable[[], T]]], pool: Executor) -> list[T]:
    """Run jobs on the pool within the memory limit, and return their results in order.

    A job holds its bundle twice: as it was, and as it will be.
    """
    results: list[T] = []
    running: deque[tuple[int, Future[T]]] = deque()
    try:
        for bundle, job in jobs:
            cost = 2 * bundle.uncompressed_size + _COMPRESSOR_MEMORY
            while running and cost + sum(held for held, _ in running) > _MEMORY:
                results.append(running.popleft()[1].result())
            running.append((cost, pool.submit(job)))
        return results + [future.result() for _, future in running]
    finally:  # after a failure, no job may outlive the file that it reads
        wait([future for _, future in running if not future.cancel()])
