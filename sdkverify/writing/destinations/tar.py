"""Tarballs. Another thread reads the file back while it is still being written."""

import abc
import contextlib
import hashlib
import os
import tarfile
import threading
from collections.abc import Generator, Iterable
from queue import SimpleQueue

from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK, Buffer, tapped
from sdkverify.base.parallel import Progress, cores, thread_pool
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.scan.paths import layout_fault
from sdkverify.scan.sources.damage import reading
from sdkverify.scan.sources.tar import tar_members
from sdkverify.scan.store import Store
from sdkverify.writing.destinations.compressors import (
    GZIP_HEADER,
    STREAM_END,
    ZSTD_END,
    ZSTD_HEADER,
    gzip_stream,
    zstd_stream,
)
from sdkverify.writing.destinations.destination import (
    AS_WRITTEN,
    Destination,
    proved_digest,
)
from sdkverify.writing.destinations.stamps import Stamps

_SMALLEST_TWIN = limits.MIB
_SHORT_NAME = 100  # longer or non-ASCII names need a pax header, which extractors strip unevenly


class Tarball(Destination):
    """A tar stream, which a subclass compresses."""

    @abc.abstractmethod
    def compress(self, tar: Iterable[bytes]) -> Generator[bytes, None, None]:
        """Yield the tar stream compressed."""

    @property
    def keeps_symlinks(self) -> bool:
        return self.links

    def _symlinks(self, tree: Inventory) -> dict[str, str]:
        """Return each symlink's target by its member's name."""
        prefix = f"{self.root}/" if self.root else ""
        return {prefix + link.path: link.target for link in tree.links}

    def layout_fault(self, tree: Inventory) -> str | None:
        return layout_fault([name for name, file in self.entries(tree) if file])

    def write(self, path: str, tree: Inventory, store: Store, progress: Progress) -> str:
        reader = _Follower(path, dict(self.entries(tree)), store)
        with (
            open(path, "xb") as file,
            thread_pool(1) as pool,
            contextlib.closing(reader),
            contextlib.closing(self._tar(tree, store, progress)) as tar,
            contextlib.closing(self.compress(tar)) as stream,
        ):
            digests = pool.submit(reader.read_back)
            for piece in filter(None, stream):
                file.write(piece)
                file.flush()
                reader.grown.put(True)
            reader.grown.put(False)
            os.fsync(file.fileno())
            for done in iter(reader.done.get, None):
                progress("Reading back", done, tree.size)
            self.compare(tree, digests.result())
        if reader.symlinks != self._symlinks(tree):
            raise SdkVerifyError(f"{AS_WRITTEN} read back with other symlinks")
        return reader.digest.hexdigest()

    def _twins(self, tree: Inventory, stamps: Stamps) -> dict[str, str]:
        """Return each member that is stored as a hard link, with the member that has its bytes.

        Equal data files stay apart, since a program that writes to one would change the other.
        """
        first: dict[object, str] = {}
        twins = {}
        for name, file in self.entries(tree):
            if file and len(name) < _SHORT_NAME and name.isascii():
                is_binary = file.module or file.is_host_elf or file.bundles or file.kpack
                is_shared = is_binary and file.size >= _SMALLEST_TWIN
                inode = None if is_shared else stamps.inode(file.path)
                original = first.setdefault((file.sha256, file.written_mode, inode), name)
                if original != name:
                    twins[name] = original
        return twins

    def _tar(
        self, tree: Inventory, store: Store, progress: Progress
    ) -> Generator[bytes, None, None]:
        """Yield the uncompressed tar stream."""
        entries, stamps = self.entries(tree), Stamps(tree, store)
        twins = self._twins(tree, stamps) if self.links else {}
        stamped = {name: self.stamp(name, file, stamps) for name, file in entries}
        for name, original in twins.items():  # they have one mode, and get the latest date
            stamped[original] = max(stamped[original], stamped[name])
        done, total = 0, sum(file.size for name, file in entries if file and name not in twins)
        links = dict(zip(self._symlinks(tree), tree.links, strict=True))
        files = dict(entries)
        # GNU tar gives a folder its mode and date as it leaves it, so none may be entered twice.
        for name in sorted([*files, *links]):
            info, file = tarfile.TarInfo(name), files.get(name)
            if link := links.get(name):
                info.type, info.linkname = tarfile.SYMTYPE, link.target
                info.mode, info.mtime = 0o777, stamps.seconds(link.path)
            else:
                info.mode, info.mtime = stamped[twins.get(name, name)]
                if not file:
                    info.type = tarfile.DIRTYPE
                elif name in twins:
                    info.type, info.linkname = tarfile.LNKTYPE, twins[name]
                else:
                    info.size = file.size
            yield info.tobuf(tarfile.PAX_FORMAT, "utf-8", "strict")
            if file and info.isreg():
                for piece in store.read(file):
                    yield piece
                    done += len(piece)
                    progress("Packing", done, total)
                yield bytes(-file.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)


class TarGz(Tarball):
    """A tarball in gzip, which every extractor reads."""

    extensions = (".tar.gz", ".tgz")

    def compress(self, tar: Iterable[bytes]) -> Generator[bytes, None, None]:
        return gzip_stream(tar, self.level, cores())

    @classmethod
    def wrote(cls, content: Buffer) -> bool:
        ends_as_ours = content[-64:][:-8].endswith(STREAM_END)  # a CRC and a size follow
        return content[: len(GZIP_HEADER)] == GZIP_HEADER and ends_as_ours


class TarZst(Tarball):
    """A tarball in zstd, whose long window also finds near twins."""

    extensions = (".tar.zst", ".tzst")
    levels = range(1, 20)
    default_level = 3

    def compress(self, tar: Iterable[bytes]) -> Generator[bytes, None, None]:
        return zstd_stream(tar, self.level, cores())

    @classmethod
    def wrote(cls, content: Buffer) -> bool:
        ends_as_ours = content[-64:][:-4].endswith(ZSTD_END)  # a checksum follows
        return content[: len(ZSTD_HEADER)] == ZSTD_HEADER and ends_as_ours


class _Follower:
    """Reads a tarball from the disk as it grows. `files` are what it should hold, by name.

    The writer puts True in `grown` after each write, and False after the last. `done` gets the
    bytes read back so far, then None.
    """

    def __init__(self, path: str, files: dict[str, File | None], store: Store) -> None:
        self._path, self._files, self._store = path, files, store
        self._closed = threading.Event()
        self.grown: SimpleQueue[bool] = SimpleQueue()
        self.done: SimpleQueue[int | None] = SimpleQueue()
        self.digest = hashlib.sha256()
        self.symlinks: dict[str, str] = {}

    def close(self) -> None:
        self._closed.set()
        self.grown.put(False)

    def _pieces(self) -> Generator[bytes, None, None]:
        with open(self._path, "rb", buffering=0) as file:
            while not self._closed.is_set():
                if piece := file.read(CHUNK):
                    yield piece
                elif not self.grown.get():
                    yield file.read()
                    return

    def read_back(self) -> dict[str, str | None]:
        """Return the digest of each member, once the writer is done."""
        digests: dict[str, str | None] = {}
        sizes: dict[str, int] = {}
        done = 0
        try:
            with (
                reading(AS_WRITTEN),
                contextlib.closing(self._pieces()) as pieces,
                contextlib.closing(tar_members(tapped(pieces, self.digest.update))) as members,
            ):
                for member in members:
                    if member.kind == "file":
                        file = self._files.get(member.name)
                        digests[member.name] = proved_digest(file, member.content, self._store)
                        sizes[member.name] = member.size
                    elif member.kind == "hardlink":
                        digests[member.name] = digests.get(member.target)
                    elif member.kind == "symlink":
                        self.symlinks[member.name] = member.target
                    else:
                        digests[f"{member.name}/"] = None
                    done += sizes.get(member.target, member.size)
                    self.done.put(done)
        finally:
            self.done.put(None)
        return digests
