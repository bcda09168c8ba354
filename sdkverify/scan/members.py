"""Reads each member's facts in one pass over a source, those of large members on other threads."""

import contextlib
import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future

from msgspec.structs import replace

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, View, peek, sha256, tapped, viewing
from sdkverify.base.parallel import read_ahead
from sdkverify.errors import cause_of
from sdkverify.model import File
from sdkverify.scan.binaries import Depth
from sdkverify.scan.facts import HEAD, Reader
from sdkverify.scan.private import may_hold_key
from sdkverify.scan.roles import is_apple_double
from sdkverify.scan.sources.member import Member, ZipStream
from sdkverify.scan.store import Spool

_WORTH_A_THREAD = limits.MIB
_IN_MEMORY = 4 * limits.MIB
_WORTH_A_PIPELINE = 64 * limits.MIB

# Where a file's bytes can be read again: a path on disk, a stretch of a spool, or nowhere.
Place = str | Buffer | None


def facts_of(file: File | Future[File]) -> File:
    """Return a file's facts, and wait for them if they are only promised."""
    return file if isinstance(file, File) else file.result()


class MemberReader:
    """Starts reading each file as it passes. `spool` keeps the members that `retain` names."""

    def __init__(
        self,
        reader: Reader,
        pool: Executor,
        threads: int,
        spool: Spool,
        retain: Callable[[str], bool],
    ) -> None:
        self._reader, self._pool, self._threads = reader, pool, threads
        self._spool, self._retain = spool, retain
        self._running: deque[Future[File]] = deque()
        self._streams: list[tuple[File | Future[File], ZipStream]] = []

    def start(self, path: str, member: Member) -> tuple[File | Future[File], Place]:
        """Return a file's facts, or a promise of them, and where its bytes can be read again."""
        if member.location is not None:
            return self._run(member, lambda: self._from_disk(path, member)), member.location
        if self._retain(path):
            return self._retained(path, member)

        scan_needs = self._reader.scan_needs(path)
        head, content = peek(member.content, HEAD)
        is_read = self._reader.must_parse(scan_needs, head) or is_apple_double(path, head)
        if not (is_read or self._reader.estimates or may_hold_key(head, member.size)):
            file = self._reader.unparsed(path, scan_needs, member.size, head)
            digest = sha256(content) if self._reader.digests else None
            return replace(file, sha256=digest), None
        if member.size <= _IN_MEMORY:
            data = b"".join(content)
            return self._run(member, lambda: self._reader.read(path, data)), None

        # A binary's tables can lie anywhere in it, so a large one goes through a temporary file.
        spool = Spool()
        try:
            view, digest = self._spooled(spool, content, member.size)
        except BaseException:
            spool.close()
            raise
        future = self._submit(lambda: self._reader.read(path, view, digest))
        future.add_done_callback(lambda _: spool.close())
        return future, None

    def _retained(self, path: str, member: Member) -> tuple[File | Future[File], View]:
        """Keep a member in the spool, and return its facts and its place there."""
        if member.watch:
            member.watch.is_on = self._reader.digests
        kept, digest = self._spooled(self._spool, member.content, member.size)
        facts = self._run(member, lambda: self._reader.read(path, kept, digest))
        if member.watch and member.watch.stream:
            self._streams.append((facts, member.watch.stream))
        return facts, kept

    def zip_streams(self) -> dict[str | None, ZipStream]:
        """Return how a zip holds the members that were kept, by digest. Of twins, the smallest."""
        largest_first = sorted(self._streams, key=lambda pair: -len(pair[1].span))
        return {facts_of(file).sha256: stream for file, stream in largest_first}

    def _spooled(
        self, spool: Spool, content: Iterator[bytes], size: int
    ) -> tuple[View, str | None]:
        """Write a member to a spool. Return it there, with its digest if that was worked out.

        One library can be nearly all of a wheel. Hashing it afterwards would leave the other cores
        idle, so a very large member is decompressed, written and hashed on three threads. The three
        take about as long as each other.
        """
        if size < _WORTH_A_PIPELINE or not self._reader.digests:
            return spool.append(content), None
        digest = hashlib.sha256()
        with (
            contextlib.closing(read_ahead(filter(None, content))) as pieces,
            contextlib.closing(read_ahead(tapped(pieces, digest.update))) as hashed,
        ):
            return spool.append(hashed), digest.hexdigest()

    def read_as(self, paths: list[str], member: Member) -> list[File]:
        """Return the facts of one member under each of several names."""
        if member.location is not None:
            return [self._from_disk(path, member) for path in paths]
        with contextlib.closing(Spool()) as spool:
            view = spool.append(member.content)
            return [self._reader.read(path, view) for path in paths]

    def _run(self, member: Member, read: Callable[[], File]) -> File | Future[File]:
        """Call `read` at once for a small member, and on a thread for a large one."""
        least = _WORTH_A_THREAD if self._reader.depth is Depth.QUICK else _WORTH_A_THREAD // 16
        if member.size < least or (member.location and self._reader.only_parses):
            return read()
        # A file on disk holds no memory while it waits, so any number of them may.
        return self._submit(read) if member.location is None else self._pool.submit(read)

    def _submit(self, read: Callable[[], File]) -> Future[File]:
        """Start `read` on a thread, and wait if too many are under way, which bounds memory."""
        future = self._pool.submit(read)
        self._running.append(future)
        if len(self._running) > 2 * self._threads:
            with contextlib.suppress(Exception):  # raised again when the result is collected
                self._running.popleft().result()
        return future

    def _from_disk(self, path: str, member: Member) -> File:
        """Return the facts of a member that is on disk. A failure to read it is one of them."""
        try:
            # The view has the file's true size. A listing's can be stale on Windows.
            with viewing(member.location or "") as content:
                return self._reader.read(path, content)
        except OSError as error:
            return File(path, member.size, error=f"it cannot be read: {cause_of(error)}")
