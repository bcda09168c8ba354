"""Reads a directory as a source. Links are reported, not followed."""

import os
import posixpath
import stat
from collections.abc import Callable, Generator

from sdkverify.base import disk
from sdkverify.scan.private import version_control_of
from sdkverify.scan.sources.member import Member, Stamp


def directory_members(
    root: str, skip: Callable[[str], bool], folders: dict[str, Stamp] | None = None
) -> Generator[Member, None, None]:
    """Yield the files, links and empty folders below a real path, but those that `skip` names.

    A folder of version control is not entered. `folders` gets the stamp of each folder that is.
    """
    pending = [Member("", "folder")]
    while pending:
        folder = pending.pop()
        place = disk.under(root, folder.name)
        with disk.failing_as(f"cannot list {place}"):
            # On Windows, what a listing says of a file may be stale, and shows no hard link.
            entries = [(name, os.lstat(disk.under(place, name))) for name in os.listdir(place)]
        if folders is not None:
            folders[folder.name] = folder.stamp
        if folder.name and not entries:
            yield folder
        for name, status in entries:
            path = f"{folder.name}/{name}" if folder.name else name
            if skip(path):
                continue
            member = member_on_disk(root, path, status)
            if member.kind == "folder" and not version_control_of(path):
                pending.append(member)
            else:
                yield member


def member_on_disk(root: str, path: str, status: os.stat_result) -> Member:
    """Return the member at a path below `root`, given what `lstat` says of it."""
    stamp = Stamp(
        mode=stat.S_IMODE(status.st_mode) if os.name == "posix" else None,
        date=status.st_mtime_ns,
        inode=(status.st_dev, status.st_ino) if status.st_nlink > 1 and status.st_ino else None,
    )
    if disk.is_link(status):
        target, next_hop = _link_target(root, path), _next_hop(root, path)
        return Member(path, "symlink", target=target, next_hop=next_hop, stamp=stamp)
    if stat.S_ISREG(status.st_mode):
        return Member(path, "file", status.st_size, location=disk.under(root, path), stamp=stamp)
    return Member(path, "folder" if stat.S_ISDIR(status.st_mode) else "special", stamp=stamp)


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
