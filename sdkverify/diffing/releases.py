"""Finds each archive of the old release in the new one, and prepares each pair for comparison."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.release import Release, Released
from sdkverify.base.names import folder_of, name_of
from sdkverify.diffing import Comparison
from sdkverify.model import Inventory
from sdkverify.rocm.archs import family_of
from sdkverify.rocm.series import series_of, without_version

Trees = Mapping[str, Inventory]

_ARCH = re.compile(r"gfx[\da-fx]{2,4}(?![a-z\d])")
_ARCH_LIST = re.compile(rf"{_ARCH.pattern}(?:[-_+]{_ARCH.pattern})*")


def _series(path: str, tree: Inventory) -> str:
    return series_of(path, tree.release_version)


def _without_own_version(path: str, tree: Inventory) -> str:
    """Return a name that keeps any other version, as in app-*-rocm-7.1.zip."""
    version = tree.release_version
    return name_of(path).replace(version, "*") if version else name_of(path)


def _by_family(path: str, tree: Inventory) -> object:
    """Return a series that stays the same when a family in the name gains or loses an arch."""
    families = frozenset(map(family_of, _ARCH.findall(_series(path, tree))))
    return _without_archs(path, tree), families


def _without_archs(path: str, tree: Inventory) -> str:
    return _ARCH_LIST.sub("*", _series(path, tree))


_KEYS: tuple[Callable[[str, Inventory], object], ...] = (
    lambda path, tree: path,
    lambda path, tree: name_of(path),
    _without_own_version,
    _series,
    lambda path, tree: (without_version(folder_of(path)), _series(path, tree)),
    _by_family,
    _without_archs,
)


def pair_archives(old: Trees, new: Trees) -> dict[str, str]:
    """Return the old path of each new archive that has one: by name, and then by series.

    The archs in a name are set aside last, since default names list them. A name or series
    that several archives of one side share pairs none of them.
    """
    paired: dict[str, str] = {}
    for key in _KEYS:
        olds, news = _only_holders(old, key), _only_holders(new, key)
        for value, path in news.items():
            if value in olds and path not in paired and olds[value] not in paired.values():
                paired[path] = olds[value]
    return dict(sorted(paired.items()))


def _only_holders(trees: Trees, key: Callable[[str, Inventory], object]) -> dict[object, str]:
    """Return the path for each value of a key that only one archive has."""
    holders = defaultdict(list)
    for path, tree in trees.items():
        holders[key(path, tree)].append(path)
    return {value: paths[0] for value, paths in holders.items() if len(paths) == 1}


@dataclass(frozen=True)
class ReleaseComparison:
    """The two sides of a diff as releases, and what the user asked of each new archive.

    paired: the old path of each new archive that has one.
    """

    old: Release
    new: Release
    paired: Mapping[str, str]
    max_growth: str | int | None = None
    fail_on_new: bool = False
    fail_on_change: bool = False

    @property
    def gone(self) -> list[str]:
        """The old archives that have no counterpart."""
        return [path for path in self.old.trees if path not in self.paired.values()]

    @property
    def added(self) -> list[Released]:
        """The new archives that have no counterpart."""
        return [archive for archive in self.new.archives if archive.name not in self.paired]

    def old_of_its_series(self, archive: Released) -> list[str]:
        """Return the old archives whose names differ from a new one's only in versions."""
        series = _series(archive.name, archive.analysis.tree)
        return [path for path, tree in self.old.trees.items() if _series(path, tree) == series]

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """The comparison of each pair, by the new archive's path."""
        olds = {archive.name: archive for archive in self.old.archives}
        news = {archive.name: archive for archive in self.new.archives}
        return {new: self._compare(olds[old], news[new]) for new, old in self.paired.items()}

    def _compare(self, old: Released, new: Released) -> Comparison:
        """Return a pair's comparison. How it was packed counts only if both sides can tell."""
        was, now = old.analysis, new.analysis
        if old.lacks or new.lacks or (was.tree.release is None) != (now.tree.release is None):
            was = Analysis(was.tree, self.old.rules, old.wheels)
            now = Analysis(now.tree, self.new.rules, new.wheels)
        return Comparison(was, now, self.max_growth, self.fail_on_new, self.fail_on_change)

    def undoing_moves(self, path: str) -> Comparison:
        """Return a pair's comparison as if no file had moved between it and another part."""
        sides = self.comparisons[path]
        old = _with_moved(sides.old, sides.new.tree, self.old)
        new = _with_moved(sides.new, sides.old.tree, self.new)
        if old is sides.old and new is sides.new:
            return sides
        return replace(sides, old=old, new=new)


def _with_moved(side: Analysis, counterpart: Inventory, release: Release) -> Analysis:
    """Return one side with the files of its counterpart that another part of its release has.

    A library that the side needs and no longer finds is left out, since that is a real loss.
    """
    tree, parts = side.tree, list(_unpacked_with(side.tree, release))
    if not parts:
        return side
    unmet = {tree.platform.fold(need.name) for need in side.graph.needs if not need.targets}
    needed = {file.path for part in parts for name in unmet for file in part.named(name)}
    files = {
        file.path: file
        for part in parts
        for file in part.files
        if counterpart.find(file.path) and not tree.find(file.path)
        if not (file.module and file.path in needed)
    }
    if not files:
        return side
    absent = {link.path for link in counterpart.links} - {link.path for link in tree.links}
    links = {link.path: link for part in parts for link in part.links if link.path in absent}
    tree = tree.with_files([*tree.files, *files.values()])
    tree = dataclasses.replace(tree, links=(*tree.links, *links.values()))
    return dataclasses.replace(side, tree=tree)


def _unpacked_with(tree: Inventory, release: Release) -> Iterator[Inventory]:
    """Yield the parts that a tree is unpacked over, and those that are unpacked over it."""
    for other in release.trees.values():
        if other.name in tree.packing.over or tree.name in other.packing.over:
            yield other
