"""Turns members' names into a tree's paths: what is unsafe, where the root is, where links lead."""

import contextlib
import re
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from sdkverify.base import limits
from sdkverify.base.names import folder_of, follow_links, parents, paths_below
from sdkverify.errors import FormatError
from sdkverify.model import File, Hazard, Link
from sdkverify.rocm.layout import PREFIX_FOLDERS, nested_prefix
from sdkverify.scan.private import credential_named, version_control_of

_ABSOLUTE = re.compile(r"/|[A-Za-z]:")
BACKSLASH = "it has a backslash in its name"
_NOT_TEXT = re.compile("[\ud800-\udfff\0]")


def normalise(name: str) -> str:
    """Return a member's name as a path with `/`, and without empty or `.` components.

    Windows' archivers write backslashes, and Windows' tar reads them, as separators.
    """
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


def is_dotted(name: str) -> bool:
    """Return whether a member's name starts with `./`."""
    return name.startswith(("./", ".\\"))


def danger_in(name: str, in_archive: bool) -> str | None:
    """Return why a member with this name must not be written, or None if it may be."""
    if _NOT_TEXT.search(name):
        return "its name is not valid Unicode text"
    if not in_archive:
        return BACKSLASH if "\\" in name else None
    path = normalise(name)
    if _ABSOLUTE.match(name.replace("\\", "/")) or _ABSOLUTE.match(path):
        return "it has an absolute path"
    return "its path has '..' in it" if ".." in path.split("/") else None


def printable(name: str) -> str:
    """Return a name with whatever is not valid Unicode spelt as escapes."""
    return name.encode("utf-8", "backslashreplace").decode()


def find_root(paths: Collection[str], dotted: set[bool], is_tar: bool) -> tuple[str, str | None]:
    """Return the prefix to take off an archive's paths, and what is wrong with a tarball's layout.

    `dotted` holds True if any member's name starts with `./`, which tar counts as a component, and
    False if any does not.
    """
    folders = {folder_of(path) for path in paths}
    common = _leading_components(folders)
    all_dotted = dotted == {True}
    if is_tar and not common and not all_dotted and (prefix := nested_prefix(paths)):
        stray = min(path for path in paths if not path.startswith(f"{prefix}/"))
        return "", f"it has {stray} beside its leading directory, {prefix}/"

    root = "".join(f"{part}/" for part in common)
    top_folders = {folder[len(root) :].partition("/")[0].lower() for folder in folders}
    is_sdk = is_tar and ("bin" in top_folders or len(top_folders & PREFIX_FOLDERS) > 1)
    depths = {len(common) + 1 if has_dot else len(common) for has_dot in dotted}
    if is_sdk and 0 in depths:
        return root, "it has no leading directory"
    if is_sdk and depths != {1}:
        leading = f"./{root}" if True in dotted else root
        return root, f"it has more than one leading component ({leading})"
    if common and not all_dotted:
        return f"{common[0]}/", None
    return "", None


def _leading_components(folders: Iterable[str]) -> list[str]:
    """Return the components that all folders start with, up to one of an SDK's own, such as bin."""
    common = []
    for parts in zip(*(folder.split("/") for folder in folders), strict=False):
        if len(set(parts)) > 1 or parts[0].lower() in PREFIX_FOLDERS or not parts[0]:
            break
        common.append(parts[0])
    return common


def layout_fault(member_paths: Iterable[str]) -> str | None:
    """Return what `verify` would say of the layout of a tarball whose files have these names."""
    names = list(member_paths)
    paths = {normalise(name) for name in names}
    return find_root(paths, {is_dotted(name) for name in names}, is_tar=True)[1]


def blocked_by_a_file(paths: Iterable[str], files_and_links: set[str]) -> list[Hazard]:
    """Return the members whose folder is also a file or a link.

    Writing one could go through the link.
    """
    blocked = (path for path in paths if not files_and_links.isdisjoint(parents(path)))
    return [Hazard(path, "a folder above it is a file or a link") for path in blocked]


class _EndlessError(ValueError):
    """A link leads to a folder through which it is reached again."""


class Symlinks:
    """Replaces each symlink with the file or the files that it stands for."""

    def __init__(self, files: dict[str, File], folders: set[str], links: dict[str, str]) -> None:
        self._files, self._folders, self._links = files, folders, links
        self._sorted = sorted({*files, *links, *folders}) if links else []
        self._budget = limits.ENTRIES - len(files)
        self._endless: set[str] = set()

    def expand(self) -> tuple[list[File], list[str], list[Hazard]]:
        """Return the files and the folders behind the links, and the links that lead nowhere."""
        files, folders, hazards = [], [], []
        for link in sorted(self._links):
            try:
                for path, file in self._behind(link, link, ()):
                    if file:
                        secret = file.credential or credential_named(file.path)
                        copy = replace(file, path=path, link=link, origin=file.path)
                        files.append(replace(copy, credential=secret))
                    else:
                        folders.append(path)
            except _EndlessError:
                self._endless.add(link)
            except ValueError as error:
                target = printable(self._links[link])
                hazards.append(Hazard(link, f"it is a link to {target}, which {error}"))
        return files, folders, hazards

    def as_link(self, path: str, next_hop: str | None) -> Link:
        """Return a link that is not broken, with `next_hop` as its target if that leads there too.

        It does not if it passes through something that is no part of the tree.
        """
        target = self._links[path].replace("\\", "/")
        if next_hop is not None:
            with contextlib.suppress(ValueError):
                reached, _ = follow_links(f"{folder_of(path)}/{next_hop}", self._links)
                if reached == follow_links(path, self._links)[0]:
                    target = next_hop
        return Link(path, target, endless=path in self._endless)

    def _target_of(self, link: str) -> str:
        """Return the file or the folder that a link stands for, or raise ValueError."""
        target, _ = follow_links(link, self._links)
        if not target or link.startswith(f"{target}/"):
            raise _EndlessError
        if version_control_of(target) and not version_control_of(link):
            raise ValueError("belongs to version control")
        is_listed = target in self._files or target in self._folders
        if not is_listed and not paths_below(target, self._sorted):
            raise ValueError("does not exist")
        return target

    def _has_target(self, link: str) -> bool:
        with contextlib.suppress(ValueError):
            return bool(self._target_of(link))
        return False

    def _behind(
        self, link: str, seen_as: str, via: tuple[str, ...]
    ) -> list[tuple[str, File | None]]:
        """Return each path that a link makes visible as `seen_as`, each with its file.

        A folder has None. `via` has the links that were followed to get here.
        """
        target = self._target_of(link)
        if target in self._files:
            return [(seen_as, self._files[target])]
        if link in via or len(via) > limits.LINK_HOPS:
            raise _EndlessError
        inside = paths_below(target, self._sorted)
        self._budget -= len(inside)
        if self._budget < 0:
            raise FormatError(
                f"its links stand for more files than the limit of {limits.ENTRIES:,}"
            )
        found: list[tuple[str, File | None]] = [(seen_as, None)]
        for path in inside:
            alias = seen_as + path[len(target) :]
            if path not in self._links:
                found.append((alias, self._files.get(path)))
            elif self._has_target(path):  # any other is reported by itself
                found += self._behind(path, alias, (*via, link))
        return found
