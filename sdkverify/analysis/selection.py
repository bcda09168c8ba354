"""Works out which files the rules drop, and by which rule. Nothing here touches a file."""

import dataclasses

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.analysis.drop_rule import LEFTOVER, DropRule
from sdkverify.analysis.graph import Graph
from sdkverify.analysis.keep_sets import DataCut
from sdkverify.analysis.losses import lost_needs
from sdkverify.base.disk import leftover_of
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules
from sdkverify.rocm.platforms import Platform

_ANY_NAME = "\x7f"  # a file name that only a wildcard matches


class Selection(Struct):
    """Holds what the rules take out of a tree.

    `dropped` maps paths (of files, links, empty folders and hazards) to their rules. `followed` has
    those that a rule would drop but a kept file or link needs. `cuts` maps each Tensile index that
    must be rewritten to the shards that it may still name.
    """

    dropped: dict[str, DropRule] = {}
    followed: dict[str, DropRule] = {}
    cuts: dict[str, tuple[str, ...]] = {}

    def apply(self, inventory: Inventory) -> Inventory:
        """Return the tree that is left. Rewritten indexes keep their old size and digest."""

        def cut(file: File) -> File:
            if file.index and file.path in self.cuts:
                return replace(file, index=replace(file.index, shards=self.cuts[file.path]))
            return file

        if not self.dropped and not self.cuts:
            return inventory
        return dataclasses.replace(
            inventory,
            files=tuple(cut(file) for file in inventory.files if file.path not in self.dropped),
            empty_folders=tuple(f for f in inventory.empty_folders if f not in self.dropped),
            links=tuple(link for link in inventory.links if link.path not in self.dropped),
            hazards=tuple(h for h in inventory.hazards if h.path not in self.dropped),
            mismatches=tuple(m for m in inventory.mismatches if m.path not in self.dropped),
        )


def select(inventory: Inventory, graph: Graph, rules: Rules) -> Selection:
    """Return what the rules drop from a tree, and which indexes they cut."""
    selection = Selection()
    files = (file.path for file in inventory.files)
    hazards = (hazard.path for hazard in inventory.hazards if hazard.in_tree)
    links = (link.path for link in inventory.links)
    for path in (*files, *links, *hazards, *inventory.empty_folders):
        file = inventory.find(path)
        if rule := dropping_rule(path, rules, inventory.platform, bool(file and file.is_text)):
            selection.dropped[path] = rule
    for folder in inventory.empty_folders:  # `docs/**` means an empty docs/ too
        if rule := dropping_rule(f"{folder}/{_ANY_NAME}", rules, inventory.platform):
            selection.dropped.setdefault(folder, rule)

    cut = DataCut(graph, rules)
    selection.dropped |= cut.dropped
    selection.cuts = cut.cuts
    _keep_listed_links_whole(inventory, rules, selection)
    if rules.trim.follow_dependencies and selection.dropped:
        _follow(inventory, graph, rules, selection, never=set(cut.dropped))
    _drop_stranded_links(inventory, selection)
    return selection


def _keep_listed_links_whole(inventory: Inventory, rules: Rules, selection: Selection) -> None:
    """Keep the files behind each link that a keep-list names, unless a [[drop]] names them."""
    for path, file in inventory.aliases.items():
        way = inventory.links_along(path)
        is_listed = keeping_rule(path, rules) or keeping_rule(way[0], rules)
        rule = selection.dropped.get(way[0])
        if is_listed and (not rule or rule.kind == "keep"):
            for each in (*way, file.path):
                if each in selection.dropped and selection.dropped[each].kind == "keep":
                    selection.followed[each] = selection.dropped.pop(each)


def _drop_stranded_links(inventory: Inventory, selection: Selection) -> None:
    """Drop each link that would lead nowhere, by the rule that took away what it led to."""
    while selection.dropped and (stranded := selection.apply(inventory).stranded_links()):
        for path in stranded:
            behind = [inventory.find(path), *inventory.below(path)]
            way = [*inventory.links_along(path), *(file.path for file in behind if file)]
            rules = (selection.dropped[each] for each in way if each in selection.dropped)
            selection.dropped[path] = next(rules, DropRule("drop", path))
            selection.followed.pop(path, None)


def dropping_rule(
    path: str, rules: Rules, platform: Platform, is_text: bool = False
) -> DropRule | None:
    """Return the rule that drops a path, if one does.

    A pattern that drops heeds letter case where the system does. One that keeps never does.
    """
    if leftover_of(path):
        return LEFTOVER
    for drop in (drop for drop in rules.drop if not (is_text and drop.keep_text)):
        for glob in drop.paths.matching(path, platform.heeds_case):
            return DropRule("drop", glob)
    covering = [keep for keep in rules.keep if keep.within.matches(path, platform.heeds_case)]
    if covering and not any(keep.only.matches(path) for keep in covering):
        return DropRule("keep", ", ".join(covering[0].within))
    return None


def keeping_rule(path: str, rules: Rules) -> str | None:
    """Return the [[keep]] pattern that lists a file, as reports print it."""
    for keep in rules.keep:
        if keep.within.matches(path):
            for glob in keep.only.matching(path):
                return f"keep {', '.join(keep.within)}: {glob}"
    return None


def _follow(
    inventory: Inventory, graph: Graph, rules: Rules, selection: Selection, never: set[str]
) -> None:
    """Keep each dropped file that a kept file needs, and repeat until no need is lost."""
    listed = {name.lower() for name in rules.cmake.packages}
    configs = {p.config.path for p in graph.cmake.packages if p.config and p.name in listed}
    while True:
        left = Graph(selection.apply(inventory), rules)
        back = configs | {path for loss in lost_needs(graph, left) for path in loss.gone}
        # A CMake package may need a folder, which is no need while the folder is there.
        unmet = (need for need in left.missing("cmake") if left.cmake.is_listed(need.source))
        if folders := tuple(f"{need.name.lower()}/" for need in unmet):
            back.update(path for path in selection.dropped if path.lower().startswith(folders))
        if not (back := (back & selection.dropped.keys()) - never):
            return
        for path in back:
            selection.followed[path] = selection.dropped.pop(path)
