"""Which files the rules drop, and by which rule. Nothing here touches a file."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from sdkverify import names
from sdkverify.archs import SPIRV, arch_in, members
from sdkverify.disk import TEMP_SUFFIX
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.needs import DLL_HOWS, Graph, Need
from sdkverify.policy import KeepTensile, Rules
from sdkverify.tensile_sets import TensileFile, stem_of

OTHER_ARCHS = "trim.drop_other_archs"
LEFTOVER = "left by an interrupted run"


@dataclass
class Selection:
    """`dropped` maps paths (of files, empty folders and hazards) to their rules. `followed` has
    the files that a rule would drop but a kept file needs. `cuts` maps each master or mapping
    that must be rewritten to the shards that it may still name."""

    dropped: dict[str, str] = field(default_factory=dict)
    followed: dict[str, str] = field(default_factory=dict)
    cuts: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def apply(self, inventory: Inventory) -> Inventory:
        """The tree that is left. Rewritten indexes keep their old size and digest."""

        def cut(file: File) -> File:
            if file.index and file.path in self.cuts:
                return replace(file, index=replace(file.index, shards=self.cuts[file.path]))
            return file

        return dataclasses.replace(
            inventory,
            files=tuple(cut(file) for file in inventory.files if file.path not in self.dropped),
            empty_folders=tuple(f for f in inventory.empty_folders if f not in self.dropped),
            hazards=tuple(h for h in inventory.hazards if h.path not in self.dropped),
        )


def select(inventory: Inventory, graph: Graph, rules: Rules) -> Selection:
    selection = Selection()
    paths = [file.path for file in inventory.files] + [
        h.path for h in inventory.hazards if h.in_tree
    ]
    for path in (*paths, *inventory.empty_folders):
        if rule := _dropping_rule(path, rules):
            selection.dropped[path] = rule
    for folder in inventory.empty_folders:  # `docs/**` means an empty docs/ too
        if rule := _dropping_rule(f"{folder}/\x7f", rules):
            selection.dropped.setdefault(folder, rule)

    by_arch = _cut_tensile(inventory, graph, rules, selection)
    selection.dropped |= by_arch
    if rules.trim.follow_dependencies:
        _follow(inventory, graph, rules, selection, never=set(by_arch))
    selection.cuts = {p: cut for p, cut in selection.cuts.items() if p not in selection.dropped}
    return selection


def _dropping_rule(path: str, rules: Rules) -> str | None:
    if f"{TEMP_SUFFIX}/" in f"{path}/":
        return LEFTOVER
    for drop in rules.drop:
        for glob in drop.paths:
            if glob.matches(path):
                return f"drop {glob}"
    covering = [keep for keep in rules.keep if keep.within.matches(path)]
    if covering and not any(keep.only.matches(path) for keep in covering):
        return f"keep {', '.join(covering[0].within)}"
    return None


def keeping_rule(path: str, rules: Rules) -> str | None:
    """The [[keep]] pattern that lists a file."""
    for keep in rules.keep:
        for glob in keep.only if keep.within.matches(path) else ():
            if glob.matches(path):
                return f"keep {', '.join(keep.within)}: {glob}"
    return None


def other_archs(inventory: Inventory, graph: Graph, rules: Rules) -> Iterator[tuple[str, File]]:
    """The Tensile files and kpacks that serve no arch of `package.archs`, each with its arch."""
    wanted = members(rules.package.archs)
    for entry in graph.tensile_files:
        if entry.arch and not members([entry.arch]) & wanted:
            yield entry.arch, entry.file
    for file in inventory.files:
        held = {arch for code in file.kpack.code.values() for arch in code} if file.kpack else set()
        if held and SPIRV not in held and not members(held) & wanted:
            yield min(held), file


def keep_sets(rules: Rules, library: str, arch: str | None) -> list[KeepTensile]:
    """The [[keep_tensile]] rules that cover an arch of a library."""
    for_library = [r for r in rules.keep_tensile if names.library_of(r.library) == library]
    return [rule for rule in for_library if not rule.archs or arch in rule.archs]


def spellings(shard: str, arch: str | None) -> tuple[str, str]:
    """A `stems` pattern may be written with or without the arch."""
    return stem_of(shard), f"{stem_of(shard)}_{arch}"


def _cut_tensile(
    inventory: Inventory, graph: Graph, rules: Rules, selection: Selection
) -> dict[str, str]:
    """What the arch and keep-set rules drop. Files are judged by their own names, not by what a
    master lists, so that a trim can go on after the master has been rewritten."""
    dropped: dict[str, str] = {}
    if rules.trim.drop_other_archs:
        if not rules.package.archs:
            raise SdkVerifyError(f"{OTHER_ARCHS} needs package.archs or --archs")
        dropped = {file.path: OTHER_ARCHS for _, file in other_archs(inventory, graph, rules)}
    elif not rules.keep_tensile:
        return dropped

    def stays(library: str, arch: str | None, shard: str) -> bool:
        if rules.trim.drop_other_archs and arch and arch not in members(rules.package.archs):
            return False
        covering = keep_sets(rules, library, arch)
        options = spellings(shard, arch)
        return not covering or any(rule.stems.matches(s) for rule in covering for s in options)

    def cut(entry: TensileFile, arch_of_shared: str | None) -> tuple[str, ...]:
        old = entry.file.index.shards if entry.file.index else ()
        new = tuple(s for s in old if stays(entry.library, arch_in(s) or arch_of_shared, s))
        if new != old:
            selection.cuts[entry.file.path] = new
        return new

    # Shared files stay while a kept master names them. Only a lazy master can be cut at all.
    named, uncut = defaultdict[str, set[str]](set), set()
    for found in graph.tensile_sets:
        if not (found.master and found.master.index and not found.master.index.has_solutions):
            uncut.add((found.folder, found.arch))
    for entry in graph.tensile_files:
        folder = names.folder_of(entry.file.path)
        if entry.part == "master" and entry.file.path not in dropped:
            named[folder].update(map(stem_of, cut(entry, entry.arch)))
    for entry in graph.tensile_files:
        path, folder = entry.file.path, names.folder_of(entry.file.path)
        if path in dropped or (folder, entry.arch) in uncut:
            continue
        rule = f"keep_tensile {entry.library}"
        if entry.shard and entry.arch and not stays(entry.library, entry.arch, entry.shard):
            dropped[path] = rule
        elif entry.shard and not entry.arch and stem_of(entry.shard) not in named[folder]:
            here = [s for s in graph.tensile_sets if s.folder == folder]
            if not any((folder, s.arch) in uncut and s.master_path not in dropped for s in here):
                if any(keep_sets(rules, entry.library, s.arch) for s in here):
                    dropped[path] = rule
                elif rules.trim.drop_other_archs:
                    dropped[path] = OTHER_ARCHS
        elif entry.part == "mapping":
            cut(entry, entry.arch)
    return dropped


def _follow(
    inventory: Inventory, graph: Graph, rules: Rules, selection: Selection, never: set[str]
) -> None:
    """Take back files until no kept file misses anything that the whole tree gave it."""

    def key(need: Need) -> tuple[str, str, str]:
        return need.source if need.how in DLL_HOWS else "", need.how, need.name

    offered = defaultdict[object, set[str]](set)
    for need in graph.binding:
        offered[key(need)].update(need.targets or need.elsewhere)
    listed = {name.lower() for name in rules.cmake.packages}
    configs = {p.config.path for p in graph.packages if p.config and p.name in listed}
    while True:
        left = Graph(selection.apply(inventory), rules)
        # A binary needs every pack that serves a wanted arch, not just one of them.
        unmet = [n for n in left.binding if n.kind == "missing" or n.how == "kpack"]
        back = configs | {path for need in unmet for path in offered.get(key(need), ())}
        if folders := tuple(f"{need.name.lower()}/" for need in unmet if need.how == "cmake"):
            back.update(path for path in selection.dropped if path.lower().startswith(folders))
        if not (back := (back & selection.dropped.keys()) - never):
            return
        for path in back:
            selection.followed[path] = selection.dropped.pop(path)
