"""Finds each archive and each install of the old release in the new one."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from sdkverify.analysis.release import Install, Release
from sdkverify.base.names import folder_of, name_of
from sdkverify.diffing import Comparison, Gates
from sdkverify.model import Inventory
from sdkverify.results import Change
from sdkverify.rocm.archs import family_of
from sdkverify.rocm.series import series_of, without_version

Trees = Mapping[str, Inventory]

_ARCH = re.compile(r"gfx[\da-fx]{2,4}(?![a-z\d])")
_ARCH_LIST = re.compile(rf"{_ARCH.pattern}(?:[-_+]{_ARCH.pattern})*")


def _series(path: str, tree: Inventory) -> str:
    """Return an archive's name with `*` for its versions, which is the same in each release."""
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


# What two archives must share to be paired, from the strictest to the loosest.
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
    taken = set[str]()
    for key in _KEYS:
        olds, news = _only_holders(old, key), _only_holders(new, key)
        for value, path in news.items():
            if value in olds and path not in paired and olds[value] not in taken:
                paired[path] = olds[value]
                taken.add(olds[value])
    return dict(sorted(paired.items()))


def _only_holders(trees: Trees, key: Callable[[str, Inventory], object]) -> dict[object, str]:
    """Return the path for each value of a key that only one archive has."""
    holders = defaultdict(list)
    for path, tree in trees.items():
        holders[key(path, tree)].append(path)
    return {value: paths[0] for value, paths in holders.items() if len(paths) == 1}


@dataclass(frozen=True)
class ReleaseComparison:
    """Two releases side by side. Two single trees are a pair whatever their names."""

    old: Release
    new: Release
    gates: Gates

    @cached_property
    def paired(self) -> dict[str, str]:
        """The old path of each new archive that has one."""
        if self.new.is_folder:
            return pair_archives(self.old.trees, self.new.trees)
        return dict(zip(self.new.trees, self.old.trees, strict=True))

    @property
    def gone(self) -> list[str]:
        """The old archives that have no counterpart."""
        return sorted(self.old.trees.keys() - self.paired.values())

    @property
    def added(self) -> list[str]:
        """The new archives that have no counterpart."""
        return sorted(self.new.trees.keys() - self.paired.keys())

    def old_of_its_series(self, path: str) -> list[str]:
        """Return the old archives whose names differ from a new one's only in versions."""
        series = _series(path, self.new.trees[path])
        return [old for old, tree in self.old.trees.items() if _series(old, tree) == series]

    @cached_property
    def archives(self) -> dict[str, Comparison]:
        """The comparison of each pair of archives, by the new one's path. It shows what changed."""
        return {
            new: Comparison(self.old.alone[old], self.new.alone[new], self.gates)
            for new, old in self.paired.items()
        }

    @cached_property
    def installs(self) -> dict[Install, Comparison]:
        """The comparison of each pair of installs, by the new one. It shows what users lose."""
        comparisons = {}
        for old, new in self._paired_installs():
            if _are_alike(old, new):
                comparisons[new] = Comparison(old.analysis, new.analysis, self.gates, new.standing)
            elif not self.new.covers(new):
                comparisons |= self._archive_by_archive(new)
        return comparisons

    def _paired_installs(self) -> Iterator[tuple[Install, Install]]:
        """Yield each old and new install whose first archives are a pair.

        Where the sides are split in different ways, that leaves archives out. Each of those is then
        taken with all that it was packed over, which for a dev part or a component is the split.
        """
        olds = {(each.archives[0], each.is_base): each for each in self.old.installs}
        left = set(self.paired)
        for new in self.new.installs:
            if old := olds.get((self.paired.get(new.archives[0], ""), new.is_base)):
                yield old, new
                if not self.new.covers(new):
                    left.difference_update(new.archives)
        for path in sorted(left, key=lambda path: (not self.new.trees[path].packing.over, path)):
            if path in left:
                new = self.new.install_of(path)
                left.difference_update(new.archives)
                if not self.new.covers(new):
                    yield self.old.install_of(self.paired[path]), new

    def _archive_by_archive(self, install: Install) -> dict[Install, Comparison]:
        """Compare each archive of an install as if it stood alone, under the user's own rules.

        That is all one can do if a side lacks parts, or has no manifests to say how it was packed.
        """
        standing = install.standing if install.is_base else "whole"
        comparisons = {}
        for path in filter(self.paired.get, install.archives):
            old = dataclasses.replace(self.archives[path].old, rules=self.old.rules)
            new = dataclasses.replace(self.archives[path].new, rules=self.new.rules)
            comparisons[Install(new, (path,), standing)] = Comparison(
                old, new, self.gates, standing
            )
        return comparisons

    @property
    def added_installs(self) -> list[Install]:
        """The new installs that were not compared, and have an archive that is new."""
        added = set(self.added)
        others = (each for each in self.new.installs if each not in self.installs)
        return [each for each in others if not added.isdisjoint(each.archives)]

    @property
    def unpacked(self) -> Change:
        """The bytes of the files in all archives."""
        return Change(*(sum(t.size for t in side.trees.values()) for side in (self.old, self.new)))

    @property
    def download(self) -> Change:
        """The bytes of all archives. A directory has no such size."""
        sizes = ([t.download_size for t in side.trees.values()] for side in (self.old, self.new))
        return Change(*(None if None in each else sum(filter(None, each)) for each in sizes))


def _are_alike(old: Install, new: Install) -> bool:
    """Say whether two installs can be compared as wholes.

    Neither may lack a part. Both or neither must have a manifest, since that sets the archs which
    an install is checked for.
    """
    has_manifest = [each.analysis.tree.release is not None for each in (old, new)]
    is_complete = "incomplete" not in (old.standing, new.standing)
    return is_complete and has_manifest[0] == has_manifest[1]
