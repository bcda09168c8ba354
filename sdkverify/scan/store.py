"""Keeps track of where a scanned tree's bytes are, for the commands that go on to copy them."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import IO

from sdkverify.base import disk
from sdkverify.base.buffers import Buffer, View, chunks, sha256
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File
from sdkverify.scan.sources.member import Stamp, ZipStream


class Spool:
    """One temporary file that holds archive members and rewritten files. The OS removes it when it
    is closed.

    All stores of a build share one. So it also knows, in `zip_streams`, where a zip already holds
    a file's bytes: by the file's digest and the level, which is None for the source's own members.
    """

    def __init__(self) -> None:
        self.zip_streams: dict[tuple[str | None, int | None], ZipStream] = {}
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._appending = threading.Lock()
        self._size = 0

    def append(self, pieces: Iterable[bytes]) -> View:
        """Store a stream, and return a view of it.

        Threads take turns, so `pieces` should be quick to produce.
        """
        failure = "cannot write a temporary file (TMPDIR or TEMP sets their folder)"
        with self._appending, disk.failing_as(failure):
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
            file, start = self._file, self._size
            for piece in pieces:
                with self._lock:
                    file.seek(self._size)
                    self._size += file.write(piece)
            with self._lock:
                file.flush()
            return View(file, self._size - start, start, self._lock)

    def close(self) -> None:
        """Close the temporary file, which ends every view of it."""
        if self._file:
            with contextlib.suppress(OSError):  # after a failed write, closing fails too
                self._file.close()


class Store:
    """Knows where each file's content is: at a path on disk, or in a stretch of the spool.

    `stamps` has what the source records of each file, folder and link. Only writing needs dates,
    so they are not among the facts.
    """

    def __init__(self, spool: Spool | None = None) -> None:
        self.spool = spool or Spool()
        self.places: dict[str, str | Buffer] = {}
        self.stamps: dict[str, Stamp] = {}

    def add_copy(self, path: str, source: "Store", original: str) -> None:
        """Make `path` a copy of a file of some store, with its mode and its date."""
        self.places[path] = source.places[original]
        self.stamps[path] = source.stamp_of_copy(original)

    def stamp(self, path: str) -> Stamp:
        """Return what the source records of a path, which may be nothing."""
        return self.stamps.get(path, Stamp())

    def stamp_of_copy(self, path: str) -> Stamp:
        """Return the stamp for a copy of a file, which is no hard link of it."""
        return self.stamp(path)._replace(inode=None)

    def close(self) -> None:
        """Close the spool."""
        self.spool.close()

    @contextlib.contextmanager
    def open(self, file: File) -> Iterator[Buffer]:
        """Give exactly the bytes that `file.size` promises. A changed size is an error."""
        place = self.places[file.path]
        if not isinstance(place, str):
            yield place
            return
        with disk.failing_as(f"cannot read {file.path}"), open(place, "rb") as stream:
            yield View(stream, file.size)
            if stream.seek(0, 2) != file.size:
                raise changed(file.path)

    def read(self, file: File) -> Iterator[bytes]:
        """Yield a file's bytes in pieces."""
        with self.open(file) as buffer:
            yield from chunks(buffer)

    def require_unchanged(self, file: File) -> None:
        """Raise if a file on disk has been given other bytes since it was scanned.

        Only one with a new date is hashed again, since that takes longer than to shrink it.
        """
        place, date = self.places[file.path], self.stamp(file.path).date
        with disk.failing_as(f"cannot read {file.path}"):
            if not isinstance(place, str) or os.stat(place).st_mtime_ns == date:
                return
        if sha256(self.read(file)) != file.sha256:
            raise changed(file.path)


def changed(path: str) -> SdkVerifyError:
    """Return the error for a file that is no longer what was scanned."""
    return SdkVerifyError(f"{path} changed after it was checked; nothing was written")
