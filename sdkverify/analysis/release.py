"""A release as a set of archives, each with the others that users unpack or install it with."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.parts import found_parts, named_share
from sdkverify.analysis.wheels import WheelSet, is_only_python
from sdkverify.base.names import folder_of, join, name_of
from sdkverify.model import Inventory, Standing
from sdkverify.policy.rules import Archs, Rules


class Released(NamedTuple):
    """One archive of a release, analysed as it was packed.

    name: its path in the release's folder.
    wheels: the companions that are wheels of the release, and so are judged by themselves too.
    lacks: the parts that it is unpacked with, and that are not there.
    """

    name: str
    analysis: Analysis
    standing: Standing = "whole"
    wheels: tuple[Inventory, ...] = ()
    lacks: tuple[str, ...] = ()


class Release(Struct, frozen=True, dict=True):
    """The trees that one source stands for. A source that is no folder of archives has one.

    trees: those to judge, by their paths in the folder.
    siblings: further parts that were read only because one of `trees` is unpacked with them.
    unread: the sidecars that could not stand for an absent archive, each with the reason.
    companions: the trees of --with.
    others: the files of the folder that are not examined, such as installers.
    neighbours: the names of the sources of the same run that lie beside a lone archive.
    is_with_binaries: whether it is verified in one run with an archive that should hold some.
    """

    trees: Mapping[str, Inventory]
    rules: Rules
    is_folder: bool = False
    siblings: Mapping[str, Inventory] = {}
    unread: Mapping[str, str] = {}
    companions: tuple[Inventory, ...] = ()
    others: Sequence[str] = ()
    neighbours: Sequence[str] = ()
    is_with_binaries: bool = False

    @cached_property
    def all_trees(self) -> dict[str, Inventory]:
        """Every tree that was read, by its path."""
        return {**self.siblings, **self.trees}

    def around(self, archive: str) -> list[str]:
        """Return the paths among which an archive's other parts may be, those beside it first.

        Another folder with an archive of the same name holds another set, and does not count.
        """
        folder, name = folder_of(archive), name_of(archive)
        beside = [path for path in self.all_trees if folder_of(path) == folder]
        others = (p for p in self.all_trees if join(folder_of(p), name) not in self.all_trees)
        return [*beside, *others]

    def path_of(self, part: str, named_by: str) -> str | None:
        """Return where a part is that an archive's manifest names, as it does without a folder."""
        return next((path for path in self.around(named_by) if name_of(path) == part), None)

    def needs_no_binaries(self, path: str) -> bool:
        """Say whether an archive is only Python, and ships beside one that is more."""
        has_more = self.is_with_binaries or len(self._only_python) < len(self.trees)
        return path in self._only_python and has_more

    @cached_property
    def undescribed_splits(self) -> dict[str, list[str]]:
        """For each part of a split that has no manifests, all of its parts, the base first."""
        splits: dict[str, list[str]] = {}
        for path, tree in self.trees.items():
            if not tree.release and path not in splits:
                parts = found_parts(path, self.all_trees)
                splits |= dict.fromkeys(parts, parts)
        return splits

    @cached_property
    def _only_python(self) -> set[str]:
        return {path for path, tree in self.trees.items() if is_only_python(tree)}

    def wheels_with(self, path: str) -> tuple[Inventory, ...]:
        """Return the wheels of the release that pip installs together with this one."""
        return tuple(self.trees[other] for other in self.wheels.companions_of(path))

    @cached_property
    def wheels(self) -> WheelSet:
        return WheelSet(self.trees if len(self.trees) > 1 else {})

    @cached_property
    def archives(self) -> list[Released]:
        return [self._analysed(name, tree) for name, tree in self.trees.items()]

    def _analysed(self, name: str, tree: Inventory) -> Released:
        packing = tree.packing
        paths = {part: self.path_of(part, name) for part in packing.over}
        parts = [self.all_trees[path] for path in paths.values() if path]
        lacks = tuple(part for part, path in paths.items() if not path)
        split = self.undescribed_splits.get(name, [])
        if name in split[1:]:  # together they must be all that the rules ask
            parts = [self.all_trees[path] for path in split if path != name]
        wheels = self.wheels_with(name)
        analysis = analyse_over(
            tree, self._rules_for(name, tree), (*parts, *wheels, *self.companions)
        )
        # Only a part can leave anything to other parts, whatever its manifest says.
        standing: Standing = packing.standing if parts_with(tree) else "whole"
        if name in split[:1]:
            standing = "host"
        elif self.needs_no_binaries(name):
            standing = "python"
        return Released(name, analysis, standing, wheels, lacks)

    def _rules_for(self, name: str, tree: Inventory) -> Rules:
        """Return the rules with the archs that `pack` promised for this archive.

        The user's own promise stands for an archive that was packed alone, and for one that serves
        none of it, so that no manifest can talk a missing arch away.
        """
        own, asked = tree.packing.promised, self.rules.package.archs
        shares_the_promise = parts_with(tree) and (self.is_folder or set(own) <= set(asked))
        if asked and not tree.release:
            own = named_share(name, [*self.trees, *self.neighbours], asked)
            shares_the_promise = True
        if not own or (asked and not shares_the_promise):
            return self.rules
        return replace(self.rules, package=replace(self.rules.package, archs=Archs(own)))


def parts_with(tree: Inventory) -> tuple[str, ...]:
    """Return the archives of this one's split, itself among them, or nothing if it had none."""
    parts = tree.release.parts if tree.release else ()
    return parts if len(parts) > 1 else ()


def analyse_over(tree: Inventory, rules: Rules, companions: Sequence[Inventory]) -> Analysis:
    """Return the analysis of a tree with its companions. Mere data is for their platform."""
    if companions and not tree.modules and not tree.links:
        tree = tree.as_seen_by(companions[0].platform)
    return Analysis(tree, rules, tuple(companions))
