"""Zip files. Blocks of all the members are deflated side by side, and written in order.

A file that the source or an earlier zip of the build already holds is copied from there.
"""

import contextlib
import dataclasses
import functools
import itertools
import os
import stat
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import IO

from sdkverify.base import disk
from sdkverify.base.buffers import Buffer, View, chunks, sha256, viewing
from sdkverify.base.parallel import Progress, cores, run_in_order, thread_pool
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.scan.checksums import absent_record, record_in
from sdkverify.scan.sources.damage import reading
from sdkverify.scan.sources.member import Opener, StreamWatch, ZipStream
from sdkverify.scan.sources.zip import data_start, zip_content, zip_directory
from sdkverify.scan.store import Store, changed
from sdkverify.writing.destinations.compressors import (
    LAST_BLOCK,
    MOST_THREADS,
    STREAM_END,
    Deflation,
)
from sdkverify.writing.destinations.destination import AS_WRITTEN, Destination
from sdkverify.writing.destinations.stamps import Stamps
from sdkverify.writing.destinations.zip_records import ZipMember, seal, trailer

_MOST_READERS = 8

_Streams = dict[str | None, ZipStream]  # by the digest of the content


class Zip(Destination):
    """A zip. It has no links, so a twin is stored again, but it is compressed only once."""

    extensions = (".zip",)
    has_exact_dates = True

    def __init__(self, root: str, level: int | None = None, links: bool = True) -> None:
        super().__init__(root.removeprefix("."), level, links=False)  # only tar has names with ./

    def prepare(self, tree: Inventory, store: Store) -> Inventory:
        """Return the tree. A flat zip of a wheel is read as one, so it must have a RECORD."""
        record = record_in(file.path for file in tree.files)
        if record and not self.root and not tree.find(record):
            return dataclasses.replace(tree, mismatches=(*tree.mismatches, absent_record(record)))
        return super().prepare(tree, store)

    @classmethod
    def wrote(cls, content: Buffer) -> bool:
        """Know ours by its seal. Before 0.4, one that ended in our own deflate stream had no seal,
        but one date and plain modes."""
        try:
            with reading(AS_WRITTEN):
                directory = zip_directory(content)
                last = next((info for info in reversed(directory) if info.file_size), None)
                end = data_start(content, last) + last.compress_size if last else None
        except SdkVerifyError:
            return False
        summed = ((info.orig_filename, info.header_offset, info.CRC) for info in directory)
        if directory and directory[-1].extra.endswith(seal(summed)):
            return True
        modes = {stat.S_IMODE(info.external_attr >> 16) for info in directory}
        is_plain = len({info.date_time for info in directory}) == 1 and modes <= {0o644, 0o755}
        return is_plain and (end is None or content[end - len(STREAM_END) : end] == STREAM_END)

    def write(self, path: str, tree: Inventory, store: Store, progress: Progress) -> str:
        copies = self._copies(tree, store)
        with open(path, "x+b") as out:
            self._write(out, tree, store, copies, progress)
            out.flush()
            os.fsync(out.fileno())
        with viewing(path) as written, thread_pool(1) as pool:
            digest = pool.submit(sha256, chunks(written))
            files = {name: file for name, file in self.entries(tree) if file}
            proof = _Proof(written, functools.partial(viewing, path), files, store, copies)
            self.compare(tree, proof.read_back(tree.size, progress))
            for content, stream in proof.streams.items():
                store.spool.zip_streams.setdefault((content, self.level), stream)
            return digest.result()

    def _copies(self, tree: Inventory, store: Store) -> _Streams:
        """Return the streams that need not be made: the source's, unless a level was given, and
        those that an earlier zip made at this level."""
        known = store.spool.zip_streams
        levels = [self.level] if self.has_given_level else [self.level, None]  # the last wins
        return {
            file.sha256: known[file.sha256, level]
            for file in tree.files
            for level in levels
            if file.size and (file.sha256, level) in known
        }

    def _write(
        self, out: IO[bytes], tree: Inventory, store: Store, copies: _Streams, progress: Progress
    ) -> None:
        stamps, members = Stamps(tree, store), []
        for name, file in self.entries(tree):
            mode, date = self.stamp(name, file, stamps)
            size = file.size if file else 0
            members.append((ZipMember(name, mode, date, size, self.has_exact_dates), file))
        originals: dict[str | None, tuple[ZipMember, File]] = {}
        for entry, file in members:
            if file and file.size and file.sha256 not in copies:
                originals.setdefault(file.sha256, (entry, file))

        def jobs() -> Generator[Callable[[], bytes], None, None]:
            done, total = 0, sum(file.size for _, file in originals.values())
            for entry, file in originals.values():
                stream = Deflation()
                for job in stream.jobs(store.read(file), self.level):
                    yield job
                    progress("Packing", done + stream.size, total)
                done += file.size
                entry.method, entry.crc = zipfile.ZIP_DEFLATED, stream.crc
                yield _end_of_member

        with (
            contextlib.closing(jobs()) as pending,
            contextlib.closing(run_in_order(pending, min(cores(), MOST_THREADS))) as blocks,
        ):
            for entry, file in members:
                if not file or not file.size:
                    _write_member(out, entry, ())
                elif stream := copies.get(file.sha256):
                    entry.method, entry.crc = stream.method, stream.crc
                    entry.packed_size = len(stream.span)
                    _write_member(out, entry, _stream_bytes(stream, file))
                elif (original := originals[file.sha256][0]) is entry:
                    deflated = iter(blocks.__next__, b"")
                    _write_member(out, entry, itertools.chain(deflated, [LAST_BLOCK]))
                else:
                    entry.method, entry.crc = original.method, original.crc
                    end = original.start + original.packed_size
                    _write_member(out, entry, chunks(View(out, end), original.start))
        _write_directory(out, [entry for entry, _ in members])


def _end_of_member() -> bytes:
    """Return the empty result that follows the last compressed block of each member."""
    return b""


def _stream_bytes(stream: ZipStream, file: File) -> Iterator[bytes]:
    """Yield a file's stream from the zip that holds it."""
    with disk.failing_as(f"cannot read {file.path}"), stream.opened() as buffer:
        if len(buffer) < stream.span.stop:
            raise changed(file.path)
        yield from chunks(buffer, stream.span.start, stream.span.stop)


def _write_member(out: IO[bytes], entry: ZipMember, packed: Iterable[bytes]) -> None:
    """Write a member's header and its packed bytes, which may be read from `out` itself.

    The header is written again once the sizes are known: not every reader takes them from a
    descriptor after the data.
    """
    entry.offset = out.tell()
    out.write(entry.local_header())
    entry.start = end = out.tell()
    for piece in packed:
        out.seek(end)
        end += out.write(piece)
    entry.packed_size = end - entry.start
    out.seek(entry.offset)
    out.write(entry.local_header())
    out.seek(end)


def _write_directory(out: IO[bytes], entries: list[ZipMember]) -> None:
    """Write the directory, with the seal that `Zip.wrote` looks for, and the trailer."""
    start, extra = out.tell(), seal((entry.name, entry.offset, entry.crc) for entry in entries)
    out.writelines(
        entry.central_header(extra if entry is entries[-1] else b"") for entry in entries
    )
    out.write(trailer(len(entries), start, out.tell()))


@dataclasses.dataclass
class _Proof:
    """Reads back a zip that was written. `files` are what it should hold, by their members' names.

    `streams` gets the members that were inflated, by the digest of their content.
    """

    written: Buffer
    opened: Opener
    files: dict[str, File]
    store: Store
    copies: _Streams
    streams: _Streams = dataclasses.field(default_factory=dict)

    def read_back(self, total: int, progress: Progress) -> dict[str, str | None]:
        """Return the digest of each member."""
        with reading(AS_WRITTEN):
            directory = zip_directory(self.written)
        # The largest go first, so that no core is left alone with one at the end.
        directory.sort(key=lambda info: -info.file_size)
        jobs = (functools.partial(self._digest_of, info) for info in directory)
        digests: dict[str, str | None] = {}
        done = 0
        with contextlib.closing(run_in_order(jobs, min(cores(), _MOST_READERS))) as results:
            for info, digest in zip(directory, results, strict=True):
                digests[info.orig_filename] = None if info.is_dir() else digest
                done += info.file_size
                progress("Reading back", done, total)
        return digests

    def _digest_of(self, info: zipfile.ZipInfo) -> str | None:
        """Return a member's digest. A true copy has that of the stream it was copied from, which
        was inflated and hashed before."""
        file = self.files.get(info.orig_filename)
        stream = self.copies.get(file.sha256) if file else None
        if file and stream:
            if self._is_copy(info, stream):
                # A folder's file may have changed since an earlier zip read it.
                is_on_disk = isinstance(self.store.places[file.path], str)
                return sha256(self.store.read(file)) if is_on_disk else file.sha256
            if sha256(_stream_bytes(stream, file)) != stream.sha256:
                raise changed(file.path)
        watch = StreamWatch(self.opened, is_on=not stream)
        with reading(AS_WRITTEN):
            digest = sha256(zip_content(self.written, info, watch))
        if watch.stream:
            self.streams[digest] = watch.stream
        return digest

    def _is_copy(self, info: zipfile.ZipInfo, stream: ZipStream) -> bool:
        """Say whether a member has a stream's bytes, and the directory says the same of them."""
        listed = info.compress_type, info.file_size, info.CRC
        if listed != (stream.method, stream.size, stream.crc):
            return False
        with reading(AS_WRITTEN):
            start = data_start(self.written, info)
            stored = chunks(self.written, start, start + info.compress_size)
            return sha256(stored) == stream.sha256
