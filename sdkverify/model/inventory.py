"""The facts of one whole tree, and the ways to look a file up in it."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from sdkverify.base.names import folder_of, follow_links, name_of, parents, paths_below
from sdkverify.model.records import File, Hazard, Link, Mismatch, Module, Packing, ReleaseInfo
from sdkverify.rocm.libraries import HIP, is_dll_of
from sdkverify.rocm.platforms import LINUX, WINDOWS, Platform

_LINKS_IN_LINKS = 4  # how many linked folders may lie in one another; a manifest may claim a loop

SourceKind = Literal["directory", "file", "tar", "zip", "manifest"]


@dataclass(frozen=True)
class Inventory:
    """All that is known of one tree.

    root: the leading folder that was taken off an archive's paths, or "" if it has none. It is None
        for what is no archive, and for a manifest that does not record it.
    layout_fault: what is wrong with a tarball's leading directory.
    was_packed: whether it is known to be an archive that `pack` wrote, as by its manifest.
    release, packing: what its manifest says, if it is of 0.3 or later.
    sha256: the archive's digest, where a sidecar gave cause to work it out.
    left_out: the earlier output of sdkverify that lies in the folder, and was not read.
    version_control: each .git, .hg and .svn of the source. They are no part of the tree.
    hip_version: that of the tree which this one was cut or deployed from, since the files that
        state it may not have come along.
    platform: the system that the tree is for, whose rules say how its paths compare.
    links: the symlinks, where that system keeps them. Elsewhere `files` has what they lead to.
    installed_folders: the folders of a companion that stand for the ROCm on the user's machine.
    """

    files: tuple[File, ...]
    empty_folders: tuple[str, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    kind: SourceKind = "directory"
    name: str = "."
    download_size: int | None = None
    layout_fault: str | None = None
    mismatches: tuple[Mismatch, ...] = ()
    was_packed: bool = False
    release: ReleaseInfo | None = None
    packing: Packing = Packing()  # noqa: RUF009 - it is frozen
    sha256: str | None = None
    left_out: tuple[str, ...] = ()
    hip_version: str | None = None
    root: str | None = None
    platform: Platform = WINDOWS
    links: tuple[Link, ...] = ()
    installed_folders: tuple[str, ...] = ()
    version_control: tuple[str, ...] = ()

    def with_files(self, files: Iterable[File]) -> "Inventory":
        """Return the same tree with other files."""
        return dataclasses.replace(self, files=tuple(sorted(files, key=lambda file: file.path)))

    def without(self, is_gone: Callable[[str], object]) -> "Inventory":
        """Return the tree without some of its files, links and empty folders."""
        return dataclasses.replace(
            self,
            files=tuple(file for file in self.files if not is_gone(file.path)),
            links=tuple(link for link in self.links if not is_gone(link.path)),
            empty_folders=tuple(path for path in self.empty_folders if not is_gone(path)),
        )

    def without_links(self) -> "Inventory":
        """Return the tree without its links. One that no copy can stand for becomes a hazard."""
        endless = (
            Hazard(link.path, f"it is a link to {link.target}, which leads in a circle")
            for link in self.links
            if link.endless
        )
        return dataclasses.replace(self, links=(), hazards=(*self.hazards, *endless))

    def as_seen_by(self, platform: Platform) -> "Inventory":
        """Return the tree with its paths compared as on a system that may not be its own."""
        return self if platform == self.platform else dataclasses.replace(self, platform=platform)

    def over(self, others: Sequence["Inventory"]) -> "Inventory":
        """Return this tree together with others. Where they share a path, the earliest counts."""
        if not others:
            return self
        fold = self.platform.fold
        added = {fold(file.path): file for other in reversed(others) for file in other.files}
        links = {link.path: link for tree in (*reversed(others), self) for link in tree.links}
        new = (file for file in added.values() if not self.find(file.path))
        # What another wheel requires is no requirement of this tree.
        files = [*self.files, *(replace(f, requires=()) if f.requires else f for f in new)]
        runtimes = (file for file in added.values() if file.module and is_dll_of(file.path, HIP))
        return dataclasses.replace(
            self.with_files(files),
            hazards=sum((other.hazards for other in others), self.hazards),
            mismatches=sum((other.mismatches for other in others), self.mismatches),
            links=tuple(link for path, link in links.items() if path not in self._by_exact_path),
            installed_folders=() if self.ships_runtime else tuple(f.folder for f in runtimes),
        )

    @cached_property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @cached_property
    def modules(self) -> list[tuple[File, Module]]:
        return [(file, file.module) for file in self.files if file.module]

    @property
    def release_version(self) -> str | None:
        """The version that its manifest states."""
        return self.release.version if self.release else None

    @property
    def meta(self) -> dict[str, str]:
        """What the tree was built from: the pins in its files, and what its manifest records."""
        pins = {name: commit for file in self.files for name, commit in file.pins}
        return pins | (self.release.meta if self.release else {})

    @cached_property
    def ships_runtime(self) -> bool:
        """Whether the tree has a HIP runtime."""
        return any(is_dll_of(file.path, HIP) for file, _ in self.modules)

    @cached_property
    def folders(self) -> frozenset[str]:
        """Every folder but the root."""
        nearest = {*self.empty_folders, *map(folder_of, self.paths)} - {""}
        return frozenset(nearest.union(*map(parents, nearest)))

    @cached_property
    def paths(self) -> frozenset[str]:
        """The path of every file and symlink."""
        return frozenset([*self._by_exact_path, *self._targets])

    @cached_property
    def aliases(self) -> dict[str, File]:
        """The further paths that the links give to files."""
        return {path: file for link in self._finite_links for path, file in self._seen_at(link)}

    @cached_property
    def by_any_path(self) -> dict[str, File]:
        """The files by each path that leads to them, those through links included."""
        return self._by_exact_path | self.aliases

    def _seen_at(self, path: str, depth: int = 0) -> Iterator[tuple[str, File]]:
        """Yield each file that is visible at or below a path, under the path that leads to it."""
        if file := self.find(path):
            yield path, file
        elif (folder := self.resolve(path)) and depth < _LINKS_IN_LINKS:
            yield from ((path + file.path[len(folder) :], file) for file in self.below(folder))
            for link in paths_below(folder, self._finite_links):
                yield from self._seen_at(path + link[len(folder) :], depth + 1)

    def folder_aliases(self) -> Iterator[tuple[str, str]]:
        """Yield each further path that a link gives to a folder, with that folder."""
        folders = sorted(self.folders)
        for link in self._finite_links:
            target = self.resolve(link)
            if target in self.folders:
                for folder in (target, *paths_below(target, folders)):
                    yield link + folder.removeprefix(target), folder

    def stranded_links(self) -> list[str]:
        """Return the links that lead to no file or folder of this tree."""
        paths = (link.path for link in self.links)
        return [path for path in paths if not self.find(path) and not self.has_folder(path)]

    @cached_property
    def _targets(self) -> dict[str, str]:
        return {link.path: link.target for link in self.links}

    @cached_property
    def _finite_links(self) -> list[str]:
        return sorted(link.path for link in self.links if not link.endless)

    @cached_property
    def _folded_paths(self) -> list[str]:
        return sorted(self._by_path)

    @cached_property
    def _by_exact_path(self) -> dict[str, File]:
        return {file.path: file for file in self.files}

    @cached_property
    def _by_path(self) -> dict[str, File]:
        return {self.platform.fold(file.path): file for file in self.files}

    @cached_property
    def _by_name(self) -> dict[str, list[File]]:
        index = defaultdict(list)
        for file in self.files:
            index[self.platform.fold(file.name)].append(file)
        for link in self.links:
            if target := self.find(link.path):
                index[self.platform.fold(name_of(link.path))].append(target)
        return index

    @cached_property
    def _folded_folders(self) -> frozenset[str]:
        return frozenset(map(self.platform.fold, self.folders))

    def resolve(self, path: str) -> str | None:
        """Return where a path leads through `..` and links, or None if that is out of the tree."""
        try:
            return follow_links(path, self._targets)[0]
        except ValueError:
            return None

    def links_along(self, path: str) -> list[str]:
        """Return the links that a path of the tree passes through."""
        return follow_links(path, self._targets)[1]

    def _key(self, path: str) -> str:
        resolved = self.resolve(path) if self.links else None
        return self.platform.fold(path if resolved is None else resolved)

    def find(self, path: str) -> File | None:
        """Return the file that the tree's system would open for this path."""
        return self._by_path.get(self._key(path))

    def at(self, path: str) -> File:
        """Return a file that is known to be there, under exactly this path."""
        return self._by_exact_path[path]

    def named(self, name: str) -> list[File]:
        """Return the files that have this name, or a link of this name, in any folder."""
        return self._by_name.get(self.platform.fold(name), [])

    def below(self, folder: str) -> list[File]:
        """Return the files in a folder, at any depth."""
        paths = paths_below(self._key(folder).lstrip("/"), self._folded_paths)
        return sorted((self._by_path[path] for path in paths), key=lambda file: file.path)

    def module(self, path: str) -> Module | None:
        file = self.find(path)
        return file.module if file else None

    def has_folder(self, path: str) -> bool:
        key = self._key(path)
        return not key or key in self._folded_folders


def platform_of(files: Iterable[File]) -> Platform:
    """Return the system of most of the host binaries, or Windows if there are none."""
    tally = Counter(file.module.platform for file in files if file.module and not file.link)
    return LINUX if tally["linux"] > tally["windows"] else WINDOWS
