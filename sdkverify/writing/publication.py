"""Puts archives on disk, each with its checksum and its manifest: all of them, or none."""

import contextlib
import functools
import itertools
import os
import re
import shutil
from collections.abc import Callable
from typing import NamedTuple

from sdkverify.base import disk, limits
from sdkverify.base.buffers import viewing
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError, cause_of
from sdkverify.model import Inventory
from sdkverify.results import Archive
from sdkverify.scan.manifest import (
    CHECKSUM,
    MANIFEST,
    described_archive,
    encode_manifest,
    products_of,
)
from sdkverify.scan.store import Store
from sdkverify.writing.destinations import FORMATS
from sdkverify.writing.destinations.destination import Destination
from sdkverify.writing.guard import Guard

_CHECKSUM_LINE = re.compile(rb"[0-9a-f]{64}  ([^\n]+)\n")


class _Pending(NamedTuple):
    """A file's real path, where its new bytes wait, and where the earlier ones are kept."""

    path: str
    new: str
    earlier: str


class Publication:
    """Archives under temporary names, which only `publish` turns into their real ones. Closing
    it removes whatever was not published, but no earlier file that could not be put back."""

    def __init__(self, out: disk.StrPath, guard: Guard, sidecars: bool = True) -> None:
        self._has_sidecars = sidecars
        self._out, self._folder, self._guard = out, disk.real_path(out), guard
        self._cleanup = contextlib.ExitStack()
        self._taken: set[str] = set()
        self._staged: dict[str, list[_Pending]] = {}  # the archive, then its sidecars
        self._must_keep_earlier = False

    def close(self) -> None:
        self._cleanup.close()

    def stage(
        self, name: str, destination: Destination, tree: Inventory, store: Store, progress: Progress
    ) -> Archive:
        """Write the archive, read it back and compare every file with its digest."""
        path = os.path.join(self._out, name)
        with disk.failing_as(f"cannot write {path}"):
            files = [self._reserve(each) for each in (name, *self._sidecars_of(name))]
            digest = destination.write(files[0].new, tree, store, progress)
            size = os.path.getsize(files[0].new)
        self._staged[path] = files
        return Archive(path, name, size, digest)

    def describe(self, archive: Archive, tree: Inventory) -> None:
        """Write the checksum and the manifest of a staged archive, unless it is to have none."""
        if self._has_sidecars:
            _, checksum, manifest = self._staged[archive.path]
            listing = encode_manifest(tree, archive.name, archive.size, archive.sha256)
            with disk.failing_as(f"cannot write {archive.path}"):
                line = f"{archive.sha256}  {archive.name}\n"
                disk.write_new(checksum.new, [line.encode()], sync=True)
                disk.write_new(manifest.new, [listing], sync=True)

    def _sidecars_of(self, name: str) -> list[str]:
        """Return the sidecars to write. Without any, return the earlier ones, which must go."""
        sidecars = products_of(name)[1:]
        if self._has_sidecars:
            return list(sidecars)
        paths = {sidecar: disk.under(self._folder, sidecar) for sidecar in sidecars}
        return [name for name, path in paths.items() if os.path.isfile(path) and is_packed(path)]

    def _reserve(self, name: str) -> _Pending:
        """Return the temporary names for a file, if it may be written at all."""
        if name.lower() in self._taken:
            raise SdkVerifyError(f"two of the files to write would both be named {name}")
        self._taken.add(name.lower())
        self._guard.require_writable(os.path.join(self._out, name), is_packed)
        path = disk.under(self._folder, name)
        new = self._cleanup.enter_context(disk.staging(path))
        file = _Pending(path, new, disk.temporary_name(path))
        self._cleanup.callback(self._discard_earlier, file)
        return file

    def _discard_earlier(self, file: _Pending) -> None:
        if not self._must_keep_earlier:
            with contextlib.suppress(OSError):
                disk.remove(file.earlier)

    def publish(self) -> None:
        """Give every staged file its name. If that fails, the earlier files come back.

        An archive is replaced in one step, while it has no sidecars. So a process that is killed
        leaves the old archive or the new, and never a checksum or a manifest of the other. Two
        processes take turns.
        """
        with disk.failing_as(f"cannot write in {self._out}"), disk.locked(self._folder):
            for file in itertools.chain(*self._staged.values()):  # packing took a while
                self._guard.require_writable(file.path, is_packed)
            self._rename_all()

    def _rename_all(self) -> None:
        undo: list[Callable[[], None]] = []
        try:
            for path, (file, *sidecars) in self._staged.items():
                with disk.failing_as(f"cannot write {path}"):
                    _keep_earlier(file)
                    for sidecar in sidecars:
                        if os.path.isfile(sidecar.path):
                            undo.append(functools.partial(_bring_back, sidecar))
                            disk.replace(sidecar.path, sidecar.earlier)
                    undo.append(functools.partial(_withdraw, file, keep_name=True))
                    disk.replace(file.new, file.path)
                    if not self._has_sidecars:
                        continue
                    for sidecar in sidecars:
                        undo.append(functools.partial(_withdraw, sidecar, keep_name=False))
                        disk.replace(sidecar.new, sidecar.path)
        except BaseException:
            self._undo(undo)
            raise

    def _undo(self, steps: list[Callable[[], None]]) -> None:
        """Take the steps, last first. One that fails ends it: the next could pair old files with
        new ones."""
        self._must_keep_earlier = True
        try:
            for step in reversed(steps):
                step()
        except OSError as error:
            saved = "".join(
                f"; the earlier {os.path.basename(path)} is kept as {os.path.basename(earlier)}"
                for path, _, earlier in itertools.chain(*self._staged.values())
                if os.path.lexists(earlier)
            )
            raise SdkVerifyError(
                f"cannot put back the earlier files in {self._out}: {cause_of(error)}{saved}"
            ) from error
        self._must_keep_earlier = False


def _keep_earlier(file: _Pending) -> None:
    """Give the earlier archive a second name."""
    if os.path.isfile(file.path):
        # This fails if Windows has the file open, when a link to it could not be removed either.
        disk.replace(file.path, file.path)
        try:
            os.link(file.path, file.earlier)
        except OSError:  # not every file system has links
            shutil.copy2(file.path, file.earlier)


def _bring_back(file: _Pending) -> None:
    if os.path.lexists(file.earlier):
        disk.replace(file.earlier, file.path)


def _withdraw(file: _Pending, keep_name: bool) -> None:
    """Undo a file's renaming, if it got that far. `keep_name` hands the name straight back."""
    if os.path.lexists(file.new):
        return
    if keep_name and os.path.lexists(file.earlier):
        disk.replace(file.earlier, file.path)
    else:
        disk.remove(file.path)


def is_packed(path: str) -> bool:
    """Say whether a file is an archive, a checksum or a manifest that `pack` wrote."""
    name = os.path.basename(path)
    with viewing(path) as content:
        if name.endswith(CHECKSUM):
            line = _CHECKSUM_LINE.fullmatch(content[: limits.NAME_LENGTH])
            return line is not None and line[1].decode(errors="replace") + CHECKSUM == name
        if name.endswith(MANIFEST):
            try:
                return bool(described_archive(content[: limits.MANIFEST_BYTES]))
            except ValueError:
                return False
        return any(archive_format.wrote(content) for archive_format in FORMATS.values())
