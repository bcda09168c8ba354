"""Which files the rules drop, and by which rule. Nothing here touches a file."""

import dataclasses
from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.analysis.drop_rule import LEFTOVER, DropRule
from sdkverify.analysis.graph import Graph
from sdkverify.analysis.keep_sets import DataCut
from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.base.disk import leftover_of
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules

_ANY_NAME = "\x7f"  # a file name that only a wildcard matches


class Selection(Struct):
    """Holds what the rules take out of a tree.

    `dropped` maps paths (of files, links, empty folders and hazards) to their rules. `followed` has
    those that a rule would drop but a kept file or link needs. `cuts` is DataCut's.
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
        if rule := dropping_rule(path, rules):
            selection.dropped[path] = rule
    for folder in inventory.empty_folders:  # `docs/**` means an empty docs/ too
        if rule := dropping_rule(f"{folder}/{_ANY_NAME}", rules):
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
    """Take back the file behind each link that a keep-list names, unless a rule names it too."""
    for link in inventory.links:
        is_kept = link.path not in selection.dropped and keeping_rule(link.path, rules)
        if is_kept and (target := inventory.find(link.path)):
            for path in (*inventory.links_along(link.path), target.path):
                if path in selection.dropped and selection.dropped[path].kind == "keep":
                    selection.followed[path] = selection.dropped.pop(path)


def _drop_stranded_links(inventory: Inventory, selection: Selection) -> None:
    """Drop each link that would lead nowhere, by the rule that took away what it led to."""
    while selection.dropped and (stranded := selection.apply(inventory).stranded_links()):
        for path in stranded:
            behind = [inventory.find(path), *inventory.below(path)]
            way = [*inventory.links_along(path), *(file.path for file in behind if file)]
            rules = (selection.dropped[each] for each in way if each in selection.dropped)
            selection.dropped[path] = next(rules, DropRule("drop", path))
            selection.followed.pop(path, None)


def dropping_rule(path: str, rules: Rules) -> DropRule | None:
    """Return the rule that drops a path by its name alone, if one does."""
    if leftover_of(path):
        return LEFTOVER
    for drop in rules.drop:
        for glob in drop.paths.matching(path):
            return DropRule("drop", glob)
    covering = [keep for keep in rules.keep if keep.within.matches(path)]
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
    """Take back files until no kept file misses anything that the whole tree gave it."""

    def key(need: Need) -> tuple[str, str, str]:
        return need.source if need.how in DLL_HOWS else "", need.how, need.name

    offered = defaultdict[object, set[str]](set)
    for need in graph.binding:
        offered[key(need)].update(need.targets or need.elsewhere)
        if need.targets and inventory.links and inventory.find(need.found_as or need.name):
            offered[key(need)].update(inventory.links_along(need.found_as or need.name))
    listed = {name.lower() for name in rules.cmake.packages}
    configs = {p.config.path for p in graph.cmake.packages if p.config and p.name in listed}
    while True:
        left = Graph(selection.apply(inventory), rules)
        unmet = [need for need in left.binding if need.kind == "missing"]
        back = configs | {path for need in unmet for path in offered.get(key(need), ())}
        # Of these a kept file needs all that the tree gave it, not just one.
        for need in graph.by("kpack", "data", "toolchain"):
            if inventory.find(need.source) and need.source not in selection.dropped:
                back.update(need.targets)
        if folders := tuple(f"{need.name.lower()}/" for need in unmet if need.how == "cmake"):
            back.update(path for path in selection.dropped if path.lower().startswith(folders))
        if not (back := (back & selection.dropped.keys()) - never):
            return
        for path in back:
            selection.followed[path] = selection.dropped.pop(path)
