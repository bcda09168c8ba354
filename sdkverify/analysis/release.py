"""A release as a list of installs. An install is what one user has on disk."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from sdkverify.analysis import Analysis
from sdkverify.analysis.parts import found_parts, named_share
from sdkverify.analysis.wheels import WheelSet, is_only_python
from sdkverify.base.names import folder_of, join, name_of
from sdkverify.model import File, Inventory, Packing, Standing
from sdkverify.policy.rules import Rules


class Install(Struct, frozen=True, eq=False):
    """What one user has on disk: an archive, or some parts of a split laid over each other.

    analysis: of all those files as one tree, with `wheels` and the trees of --with as companions.
    archives: their paths in the release. A device part comes first, and otherwise the base does.
    standing: whether it is all that a user needs, or less. That decides which checks run on it.
    wheels: the other wheels of the release that pip installs with it.
    """

    analysis: Analysis
    archives: tuple[str, ...]
    standing: Standing = "whole"
    wheels: tuple[Inventory, ...] = ()

    @property
    def is_base(self) -> bool:
        """Whether it is the part that others are unpacked over, without them."""
        return self.standing in ("base", "host")


class Release(Struct, frozen=True, dict=True):
    """The trees that a command was given: the archives of a folder, or else a single tree.

    trees: those to judge, by their paths in the folder.
    is_folder: whether the source was a folder or all its files, so that no part may be absent.
    siblings: further parts that were read only because one of `trees` is unpacked with them.
    unread: the manifests and checksums whose archives are absent, each with what to say of it.
    companions: the trees of --with.
    others: the files of the folder that are not examined, such as installers.
    analysed: analyses that a build has made already, by path, so that none is made twice.
    """

    trees: Mapping[str, Inventory]
    rules: Rules
    is_folder: bool = False
    siblings: Mapping[str, Inventory] = {}
    unread: Mapping[str, str] = {}
    companions: tuple[Inventory, ...] = ()
    others: Sequence[str] = ()
    analysed: Mapping[str, Analysis] = {}

    @cached_property
    def installs(self) -> list[Install]:
        """Each way in which users unpack or install the trees.

        A host part makes one with each device part, and a runtime one with its other parts. The
        base of a split is also one by itself, since it must work alone.
        """
        by_parts: dict[frozenset[str], str] = {}
        for path in self.trees:
            by_parts.setdefault(frozenset([path, *filter(None, self._parts_under(path))]), path)
        # A component is packed over all device parts, but a user has only one of them. So a set of
        # parts is no install if it contains a smaller set of several.
        of_several = [parts for parts in by_parts if len(parts) > 1]
        return [
            self.install_of(path)
            for parts, path in by_parts.items()
            if not any(other < parts for other in of_several)
        ]

    @cached_property
    def is_whole(self) -> bool:
        """Whether the trees stand for a whole release: a folder, or every part of their splits."""
        parts = {part for tree in self.trees.values() for part in parts_with(tree)}
        return self.is_folder or (bool(parts) and parts <= self.trees.keys())

    def covers(self, install: Install) -> bool:
        """Say whether an install is a base part by itself, which a larger install also contains."""
        others = (other for other in self.installs if other.archives != install.archives)
        return install.is_base and any(install.archives[0] in other.archives for other in others)

    @cached_property
    def main_installs(self) -> list[Install]:
        """The installs without the base parts that a larger install contains."""
        return [install for install in self.installs if not self.covers(install)]

    @property
    def files(self) -> tuple[File, ...]:
        """The files of all trees, or of a single one with all that it is unpacked with."""
        if len(self.trees) == 1 and not self.is_folder:
            return self.installs[0].analysis.files
        return tuple(file for tree in self.trees.values() for file in tree.files)

    @cached_property
    def alone(self) -> dict[str, Analysis]:
        """The analysis of each tree without its other parts."""
        of_one = {
            each.archives[0]: each.analysis for each in self.installs if not each.archives[1:]
        }
        return {path: of_one.get(path) or Analysis(t, self.rules) for path, t in self.trees.items()}

    @cached_property
    def all_trees(self) -> dict[str, Inventory]:
        """Every tree that was read, by its path."""
        return {**self.siblings, **self.trees}

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.all_trees:
            paths[name_of(path)].append(path)
        return paths

    def may_go_with(self, part: str, archive: str) -> bool:
        """Say whether a part may belong to the same split as an archive.

        Of `a/host.zip` and `b/host.zip`, only the second goes with `b/device.zip`.
        """
        namesake = join(folder_of(part), name_of(archive))
        return namesake == archive or namesake not in self.all_trees

    def path_of(self, part: str, named_by: str) -> str | None:
        """Return the path of a part that the manifest of `named_by` lists, or None if it is absent.

        A manifest has only the part's file name. A part in its own folder is preferred.
        """
        paths = self._paths_by_name.get(part, [])
        beside_first = sorted(paths, key=lambda path: folder_of(path) != folder_of(named_by))
        return next((path for path in beside_first if self.may_go_with(path, named_by)), None)

    @cached_property
    def undescribed_splits(self) -> dict[str, list[str]]:
        """For each part of a split that has no manifests, all of its parts, the base first."""
        splits: dict[str, list[str]] = {}
        for path, tree in self.trees.items():
            if not tree.release and path not in splits:
                parts = found_parts(path, self.trees)
                splits |= dict.fromkeys(parts, parts)
        return splits

    @cached_property
    def wheels(self) -> WheelSet:
        return WheelSet(self.trees if len(self.trees) > 1 else {})

    def needs_no_binaries(self, path: str) -> bool:
        """Say whether an archive is only Python, and ships beside one that is more."""
        return path in self._only_python and len(self._only_python) < len(self.trees)

    @cached_property
    def _only_python(self) -> set[str]:
        return {path for path, tree in self.trees.items() if is_only_python(tree)}

    def _packing(self, path: str) -> Packing:
        """Return which parts an archive is unpacked over, and whether it is a base.

        An archive that was packed alone is whole, even if its manifest claims otherwise. Else an
        edited manifest could switch checks off.
        """
        if split := self.undescribed_splits.get(path):
            others = tuple(name_of(part) for part in split if part != path)
            return Packing(standing="host") if path == split[0] else Packing(over=others)
        tree = self.all_trees[path]
        return tree.packing if parts_with(tree) else Packing()

    def _parts_under(self, path: str) -> list[str | None]:
        """Return the paths of the parts under an archive, the base first. An absent one is None."""
        return [self.path_of(part, path) for part in self._packing(path).over]

    def install_of(self, path: str) -> Install:
        """Return the install of an archive, with all that it is unpacked or installed with."""
        under = self._parts_under(path)
        paths = [*filter(None, under), path]
        standing = self._packing(path).standing
        if None in under:
            standing = "incomplete"
        elif self.needs_no_binaries(path):
            standing = "python"
        wheels = tuple(self.trees[other] for other in self.wheels.companions_of(path))
        tree = _as_one([self.all_trees[each] for each in paths])
        companions = (*wheels, *self.companions)
        if companions and not tree.modules and not tree.links:  # mere data shows no platform
            tree = tree.as_seen_by(companions[0].platform)
        analysis = self.analysed.get(path) or Analysis(tree, self._rules_for(path), companions)
        if self._packing(paths[0]).standing == "host":  # put the device part first
            paths.reverse()
        return Install(analysis, tuple(paths), standing, wheels)

    def _rules_for(self, path: str) -> Rules:
        """Return the rules with `package.archs` set to the archs that one archive must serve.

        An archive of a split must serve only its share of the user's archs. If the user names none,
        an archive must serve those that `pack` promised for it.
        """
        tree, asked = self.trees[path], self.rules.package.archs
        own = tree.packing.promised
        is_share = bool(parts_with(tree)) and (self.is_whole or set(own) <= set(asked))
        if asked and not tree.release:
            own, is_share = named_share(path, self.trees, asked), True
        if not own or (asked and not is_share):
            return self.rules
        return self.rules.with_archs(own)


def parts_with(tree: Inventory) -> tuple[str, ...]:
    """Return the archives of this one's split, itself among them, or nothing if it had none."""
    parts = tree.release.parts if tree.release else ()
    return parts if len(parts) > 1 else ()


def _as_one(parts: list[Inventory]) -> Inventory:
    """Return the tree that some parts make when they are unpacked into one folder."""
    if len(parts) == 1:
        return parts[0]
    empty = tuple(folder for part in parts for folder in part.empty_folders)
    return dataclasses.replace(parts[0].over(parts[1:]), empty_folders=empty, installed_folders=())
