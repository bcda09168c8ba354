"""Writes tarballs, and reads them back."""

import abc
import contextlib
import hashlib
import tarfile
from collections.abc import Generator, Iterable

from sdkverify.base import disk
from sdkverify.base.buffers import Buffer, chunks, sha256, tapped, viewing
from sdkverify.base.parallel import Progress, cores
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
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
from sdkverify.writing.destinations.destination import AS_WRITTEN, Destination
from sdkverify.writing.destinations.stamps import Stamps

_SHORT_NAME = 100  # longer or non-ASCII names need a pax header, which extractors strip unevenly


class Tarball(Destination):
    """A tar stream, which a subclass compresses."""

    @abc.abstractmethod
    def compress(self, tar: Iterable[bytes]) -> Generator[bytes, None, None]:
        """Yield the tar stream compressed."""

    def _symlinks(self, tree: Inventory) -> dict[str, str]:
        """Return each symlink's target by its member's name."""
        prefix = f"{self.root}/" if self.root else ""
        return {prefix + link.path: link.target for link in tree.links}

    def layout_fault(self, tree: Inventory) -> str | None:
        return layout_fault([name for name, file in self.entries(tree) if file])

    def write(self, path: str, tree: Inventory, store: Store, progress: Progress) -> str:
        with (
            contextlib.closing(self._tar(tree, store, progress)) as tar,
            contextlib.closing(self.compress(tar)) as stream,
        ):
            disk.write_new(path, stream, sync=True)
        return self._read_back(path, tree, progress)

    def _read_back(self, path: str, tree: Inventory, progress: Progress) -> str:
        """Raise unless the tarball on disk holds the tree, and return its SHA-256."""
        digests: dict[str, str | None] = {}
        whole, symlinks, done = hashlib.sha256(), {}, 0
        with (
            reading(AS_WRITTEN),
            viewing(path) as written,
            contextlib.closing(tar_members(tapped(chunks(written), whole.update))) as members,
        ):
            for member in members:
                if member.kind == "file":
                    digests[member.name] = sha256(member.content)
                elif member.kind == "hardlink":
                    digests[member.name] = digests.get(member.target)
                elif member.kind == "symlink":
                    symlinks[member.name] = member.target
                else:
                    digests[f"{member.name}/"] = None
                done += member.size
                progress("Reading back", done, tree.size)
        progress("Reading back", tree.size, tree.size)  # a hard link has no size of its own
        self.compare(tree, digests)
        if symlinks != self._symlinks(tree):
            raise SdkVerifyError(f"{AS_WRITTEN} read back with other symlinks")
        return whole.hexdigest()

    def _twins(self, tree: Inventory, stamps: Stamps) -> dict[str, str]:
        """Return each member that is stored as a hard link, with the member that has its bytes."""
        first: dict[object, str] = {}
        twins = {}
        for name, file in self.entries(tree):
            if file and len(name) < _SHORT_NAME and name.isascii():
                inode = None if file.is_stored_once else stamps.inode(file.path)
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
