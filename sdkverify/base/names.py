"""Works with a tree's paths, which use `/` and are relative to its root."""

import bisect
import posixpath
from collections.abc import Iterable, Iterator, Mapping

from sdkverify.base import limits


def name_of(path: str) -> str:
    """Return the last component of a path."""
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    """Return the folder that holds a path, which is "" at the root."""
    return path.rpartition("/")[0]


def parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, nearest first, without the root."""
    while path := folder_of(path):
        yield path


def paths_below(folder: str, paths: list[str]) -> list[str]:
    """Return those of a sorted list of paths that lie in a folder, at any depth."""
    if not folder:
        return paths
    # "0" is the character after "/", so all that is below the folder sorts between the two.
    return paths[bisect.bisect_left(paths, f"{folder}/") : bisect.bisect_left(paths, f"{folder}0")]


def join(folder: str, *parts: str) -> str:
    """Join paths and normalise the result. The root is the empty string."""
    path = posixpath.normpath(posixpath.join(folder, *parts).replace("\\", "/"))
    return "" if path == "." else path


def common_path(paths: Iterable[str]) -> str:
    """Return the one path, or the folder that holds them all."""
    return "/".join(posixpath.commonprefix([path.split("/") for path in paths])) or "."


def relative(path: str, folder: str) -> str:
    """Return `path` as seen from `folder`, ignoring letter case."""
    ours, theirs = (list(filter(None, each.split("/"))) for each in (path, folder))
    while ours and theirs and ours[0].lower() == theirs[0].lower():
        del ours[0], theirs[0]
    return "/".join([".."] * len(theirs) + ours)


def way_to(path: str, folder: str) -> str:
    """Return `path` as seen from `folder` on Linux, where letter case counts."""
    return join(posixpath.relpath(f"/{path}", f"/{folder}"))


def is_outside(path: str) -> bool:
    """Return whether a joined path has left the tree."""
    return path == ".." or path.startswith(("../", "/")) or path[1:2] == ":"


def follow_links(path: str, links: Mapping[str, str]) -> tuple[str, list[str]]:
    """Return where a path leads once each symlink in it is followed, and those symlinks.

    Raise ValueError if it leads nowhere, with the reason in words that follow "which".
    """
    parts, rest, passed = list[str](), path.split("/"), list[str]()
    while rest:
        part = rest.pop(0)
        if part == "..":
            if not parts:
                raise ValueError("is outside the tree")
            parts.pop()
        elif (link := "/".join([*parts, part])) in links:
            target = links[link].replace("\\", "/")
            if target.startswith("/") or target[1:2] == ":":
                raise ValueError("is outside the tree")
            passed.append(link)
            if len(passed) > limits.LINK_HOPS:
                raise ValueError("leads in a circle")
            rest = target.split("/") + rest
        elif part not in ("", "."):
            parts.append(part)
    return "/".join(parts), passed
