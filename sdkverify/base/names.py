"""A tree's paths, which use `/` and are relative to its root."""

import posixpath
from collections.abc import Iterable, Iterator


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the root."""
    while path := folder_of(path):
        yield path


def join(folder: str, *parts: str) -> str:
    """Join and normalise. The root is the empty string."""
    path = posixpath.normpath(posixpath.join(folder, *parts).replace("\\", "/"))
    return "" if path == "." else path


def common_path(paths: Iterable[str]) -> str:
    """The one path, or the folder that holds them all."""
    return "/".join(posixpath.commonprefix([path.split("/") for path in paths])) or "."


def relative(path: str, folder: str) -> str:
    """`path` as seen from `folder`."""
    ours, theirs = (list(filter(None, each.split("/"))) for each in (path, folder))
    while ours and theirs and ours[0].lower() == theirs[0].lower():
        del ours[0], theirs[0]
    return "/".join([".."] * len(theirs) + ours)


def is_outside(path: str) -> bool:
    """Whether a joined path has left the tree."""
    return path == ".." or path.startswith(("../", "/")) or path[1:2] == ":"
