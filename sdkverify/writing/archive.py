"""Puts the archive, its checksum and its manifest on disk: all three, or none."""

import contextlib
import hashlib
import os
from collections.abc import Iterator

from sdkverify.base import disk
from sdkverify.base.buffers import sha256, tapped
from sdkverify.base.parallel import Progress, cores
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.results import Archive
from sdkverify.scan import changed
from sdkverify.scan.manifest import encode_manifest
from sdkverify.scan.sources import open_source
from sdkverify.writing.gzip_stream import gzip_stream
from sdkverify.writing.name import ARCHIVE, CHECKSUM, MANIFEST, root_folder
from sdkverify.writing.plan import TrimPlan
from sdkverify.writing.tar_stream import find_twins, tar_stream, timestamp

_MOST_THREADS = 48  # each holds a few MiB


class StagedArchive:
    """An archive under a temporary name, which only `publish` turns into its real one."""

    def __init__(self, plan: TrimPlan, temporary: str, out: disk.StrPath, base: str) -> None:
        self._plan, self._temporary, self._out, self._base = plan, temporary, out, base

    def write(self, level: int, progress: Progress) -> Archive:
        """Write the archive, then read it back and compare every file with its digest."""
        tree, package = self._plan.after.own, self._plan.after.rules.package
        root, digest = root_folder(package), hashlib.sha256()
        twins = find_twins(tree, root) if package.links else {}
        tar = tar_stream(tree, self._plan.store, root, twins, timestamp(), progress)
        with contextlib.closing(gzip_stream(tar, level, min(cores(), _MOST_THREADS))) as stream:
            disk.write_new(self._temporary, tapped(stream, digest.update), sync=True)
        _read_back(self._temporary, tree, root, progress)
        name = self._base + ARCHIVE
        size = os.path.getsize(self._temporary)
        return Archive(os.path.join(self._out, name), name, size, digest.hexdigest())

    def publish(self, archive: Archive) -> None:
        """The archive gets its name last. If that fails, the earlier sidecars come back."""
        stem = os.path.join(os.path.dirname(self._temporary), self._base)
        tree = self._plan.after.own
        sidecars = {
            stem + CHECKSUM: f"{archive.sha256}  {archive.name}\n".encode(),
            stem + MANIFEST: encode_manifest(tree, archive.name, archive.size, archive.sha256),
        }
        with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
            staged = {path: cleanup.enter_context(disk.staging(path)) for path in sidecars}
            for path, data in sidecars.items():
                disk.write_new(staged[path], [data], sync=True)
            for path in sidecars:
                if os.path.isfile(path):
                    earlier = cleanup.enter_context(disk.staging(path))
                    undo.callback(_restore, earlier, path)
                    disk.replace(path, earlier)
                elif not os.path.lexists(path):
                    undo.callback(disk.remove, path)
                disk.replace(staged[path], path)
            try:
                disk.replace(self._temporary, stem + ARCHIVE)
            finally:
                if not os.path.exists(self._temporary):  # renamed, even if Ctrl-C came just then
                    undo.pop_all()


def _restore(earlier: str, path: str) -> None:
    if os.path.exists(earlier):
        disk.replace(earlier, path)


@contextlib.contextmanager
def staged_archive(plan: TrimPlan, out: disk.StrPath, base: str) -> Iterator[StagedArchive]:
    target = os.path.join(disk.real_path(out), base + ARCHIVE)
    with (
        disk.failing_as(f"cannot write {os.path.join(out, base + ARCHIVE)}"),
        disk.staging(target) as temporary,
    ):
        yield StagedArchive(plan, temporary, out, base)


def _read_back(path: str, tree: Inventory, root: str, progress: Progress) -> None:
    digests: dict[str, str | None] = {}
    done = 0
    with contextlib.closing(open_source(path).members()) as members:
        for member in members:
            if member.kind == "file":
                digests[member.name] = sha256(member.content)
            elif member.kind == "hardlink":
                digests[member.name] = digests.get(member.target)
            if file := tree.find(member.name.partition("/")[2]):
                progress("Reading back", done := done + file.size, tree.size)
    for file in tree.files:
        if digests.pop(f"{root}/{file.path}", None) != file.sha256:
            raise changed(file.path)
    if digests:
        raise SdkVerifyError(f"the archive read back with an extra member, {min(digests)}")
