"""Zip files. Blocks of all the members are deflated side by side, and written in order."""

import contextlib
import dataclasses
import functools
import os
import stat
import struct
import zipfile
from collections.abc import Callable, Generator, Iterator
from typing import IO

from sdkverify.base.buffers import Buffer, View, chunks, sha256
from sdkverify.base.parallel import Progress, cores, run_in_order, thread_pool
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.scan.checksums import absent_record, record_in
from sdkverify.scan.sources.damage import reading
from sdkverify.scan.sources.zip import zip_content, zip_directory
from sdkverify.scan.store import Store
from sdkverify.writing.destinations.compressors import LAST_BLOCK, STREAM_END, deflate_threads
from sdkverify.writing.destinations.destination import (
    AS_WRITTEN,
    Destination,
    mode_of,
    timestamp,
)
from sdkverify.writing.destinations.zip_records import ZipMember, dos_time, trailer

_MOST_READERS = 8
_NAME_LENGTHS_AT = 26  # in a member's own header: those of its name and of its extra field


class Zip(Destination):
    """A zip. It has no links, so a twin is stored again, but it is compressed only once."""

    extensions = (".zip",)

    def prepare(self, tree: Inventory, store: Store) -> Inventory:
        """Return the tree. A flat zip of a wheel is read as one, so it must have a RECORD."""
        record = record_in(file.path for file in tree.files)
        if record and not self.root and not tree.find(record):
            return dataclasses.replace(tree, mismatches=(*tree.mismatches, absent_record(record)))
        return super().prepare(tree, store)

    @classmethod
    def wrote(cls, content: Buffer) -> bool:
        """Know ours by its one date and plain modes, and by how the last deflate stream ends."""
        try:
            with reading(AS_WRITTEN):
                directory = zip_directory(content)
        except SdkVerifyError:
            return False
        modes = {stat.S_IMODE(info.external_attr >> 16) for info in directory}
        if len({info.date_time for info in directory}) != 1 or not modes <= {0o644, 0o755}:
            return False
        for info in reversed(directory):
            if info.file_size:
                at = info.header_offset + _NAME_LENGTHS_AT
                lengths = struct.unpack("<HH", content[at : at + 4].ljust(4, b"\0"))
                end = at + 4 + sum(lengths) + info.compress_size
                return content[end - len(STREAM_END) : end] == STREAM_END
        return True

    def write(self, path: str, tree: Inventory, store: Store, progress: Progress) -> str:
        with open(path, "x+b") as out:
            self._write(out, tree, store, progress)
            out.flush()
            os.fsync(out.fileno())
        with open(path, "rb") as file, thread_pool(1) as pool:
            written = View(file, file.seek(0, 2))
            digest = pool.submit(sha256, chunks(written))
            self.compare(tree, _read_back(written, tree.size, progress))
            return digest.result()

    def _write(self, out: IO[bytes], tree: Inventory, store: Store, progress: Progress) -> None:
        time = dos_time(timestamp())
        members = [
            (ZipMember(name, mode_of(file), time, file.size if file else 0), file)
            for name, file in self.entries(tree)
        ]
        originals: dict[str | None, tuple[ZipMember, File]] = {}
        for entry, file in members:
            if file and file.size:
                originals.setdefault(file.sha256, (entry, file))

        def jobs() -> Generator[Callable[[], bytes], None, None]:
            done, total = 0, sum(file.size for _, file in originals.values())
            for entry, file in originals.values():
                for job in entry.stream.jobs(store.read(file), self.level):
                    yield job
                    progress("Packing", done + entry.stream.size, total)
                done += file.size
                yield _end_of_member

        with (
            contextlib.closing(jobs()) as pending,
            contextlib.closing(run_in_order(pending, deflate_threads(cores()))) as blocks,
        ):
            for entry, file in members:
                original = originals[file.sha256][0] if file and file.size else None
                _write_member(out, entry, original, blocks)
        start = out.tell()
        out.writelines(entry.central_header() for entry, _ in members)
        out.write(trailer(len(members), start, out.tell()))


def _end_of_member() -> bytes:
    """Return the empty result that follows the last compressed block of each member."""
    return b""


def _write_member(
    out: IO[bytes], entry: ZipMember, original: ZipMember | None, blocks: Iterator[bytes]
) -> None:
    """Write a member from the next compressed blocks, or as a copy of its twin, `original`.

    The header is written again once the sizes are known: not every reader takes them from a
    descriptor after the data.
    """
    entry.offset = out.tell()
    out.write(entry.local_header())
    entry.start = out.tell()
    if original is entry:
        out.writelines(iter(blocks.__next__, b""))
        out.write(LAST_BLOCK)
    elif original:
        entry.stream = original.stream
        for piece in chunks(View(out, original.end), original.start):
            out.seek(0, 2)
            out.write(piece)
    entry.end = out.tell()
    out.seek(entry.offset)
    out.write(entry.local_header())
    out.seek(entry.end)


def _read_back(written: Buffer, total: int, progress: Progress) -> dict[str, str | None]:
    """Return the digest of each member of the zip that was written."""

    def digest_of(info: zipfile.ZipInfo) -> str:
        with reading(AS_WRITTEN):
            return sha256(zip_content(written, info))

    with reading(AS_WRITTEN):
        directory = zip_directory(written)
    # The largest go first, so that no core is left alone with one at the end.
    directory.sort(key=lambda info: -info.file_size)
    jobs = (functools.partial(digest_of, info) for info in directory)
    digests: dict[str, str | None] = {}
    done = 0
    with contextlib.closing(run_in_order(jobs, min(cores(), _MOST_READERS))) as results:
        for info, digest in zip(directory, results, strict=True):
            digests[info.orig_filename] = None if info.is_dir() else digest
            done += info.file_size
            progress("Reading back", done, total)
    return digests
