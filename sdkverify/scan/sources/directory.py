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
                target, next_hop = _link_target(root, path), _next_hop(root, path)
                yield Member(path, "symlink", target=target, next_hop=next_hop)
            elif stat.S_ISDIR(status.st_mode):
                pending.append(path)
            elif stat.S_ISREG(status.st_mode):
                location = disk.under(root, path)
                mode = status.st_mode if os.name == "posix" else None
                yield Member(path, "file", status.st_size, location=location, mode=mode)
            else:
                yield Member(path, "special")


def _next_hop(root: str, path: str) -> str | None:
    """Return a link's own target, made relative, or None if it is absolute and outside the tree."""
    try:
        target = os.readlink(disk.under(root, path))
    except (OSError, ValueError):  # Windows cannot read every kind of link
        return None
    if not os.path.isabs(target):
        return target.replace(os.sep, "/")
    parent, name = os.path.split(target)
    inside = disk.relative_to(root, os.path.join(disk.real_path(parent), name))
    if inside is None:
        return None
    return posixpath.relpath(f"/{inside}", posixpath.dirname(f"/{path}"))


def _link_target(root: str, path: str) -> str:
    """Return where a link leads: relative to it if that is inside the tree, else absolute."""
    real = disk.real_path(disk.under(root, path))
    inside = disk.relative_to(root, real)
    if inside is None:
        return real
    ups = [".."] * path.count("/")
    return posixpath.join(*ups, inside) or "."
