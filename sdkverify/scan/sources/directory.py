"""Reads a directory as a source. Links are reported, not followed."""

import os
import posixpath
import stat
from collections.abc import Callable, Generator

from sdkverify.base import disk
from sdkverify.scan.sources.member import Member


def directory_members(root: str, skip: Callable[[str], bool]) -> Generator[Member, None, None]:
    """Yield the files, links and empty folders below a real path, but those that `skip` names."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with (
            disk.failing_as(f"cannot list {disk.under(root, folder)}"),
            os.scandir(disk.under(root, folder)) as listing,
        ):
            entries = [(entry.name, entry.stat(follow_symlinks=False)) for entry in listing]
        if folder and not entries:
            yield Member(folder, "folder")
        for name, status in entries:
            path = f"{folder}/{name}" if folder else name
            if skip(path):
                continue
            if disk.is_link(status):
                yield Member(path, "symlink", target=_link_target(root, path))
            elif stat.S_ISDIR(status.st_mode):
                pending.append(path)
            elif stat.S_ISREG(status.st_mode):
                yield Member(path, "file", status.st_size, location=disk.under(root, path))
            else:
                yield Member(path, "special")


def _link_target(root: str, path: str) -> str:
    """Return where a link leads: relative to it if that is inside the tree, else absolute."""
    real = disk.real_path(disk.under(root, path))
    inside = disk.relative_to(root, real)
    if inside is None:
        return real
    ups = [".."] * path.count("/")
    return posixpath.join(*ups, inside) or "."
