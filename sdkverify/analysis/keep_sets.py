"""Works out which per-arch files [[keep_tensile]], `trim.gemm` and `drop_other_archs` drop.

Files are judged by their own names, not by what a master lists, so that an interrupted trim can go
on after the master has been rewritten.
"""

from collections import defaultdict

from sdkverify.analysis.drop_rule import OTHER_ARCHS, OTHER_TYPES, DropRule
from sdkverify.analysis.graph import Graph
from sdkverify.analysis.tensile_sets import TensileFile, TensileSet
from sdkverify.base import names
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.rules import KeepTensile, Rules
from sdkverify.rocm.archs import arch_in, serves_any
from sdkverify.rocm.gemm import input_type
from sdkverify.rocm.libraries import library_of
from sdkverify.rocm.tensile import stem_of


def keep_sets(rules: Rules, library: str, arch: str | None) -> list[KeepTensile]:
    """Return the [[keep_tensile]] rules that cover an arch of a library."""
    for_library = [r for r in rules.keep_tensile if library_of(r.library) == library]
    return [rule for rule in for_library if not rule.archs or arch in rule.archs]


def spellings(shard: str, arch: str | None) -> tuple[str, str]:
    """Return a shard's name without and with its arch, as a `stems` pattern may have either."""
    return stem_of(shard), f"{stem_of(shard)}_{arch}"


def _can_be_cut(found: TensileSet) -> bool:
    """Say whether shards may be dropped from a set. Its master must be readable and lazy."""
    return bool(found.index and not found.index.has_solutions)


class DataCut:
    """Works out which per-arch files go, and which indexes must be rewritten for it.

    `dropped` maps files to their rules. `cuts` maps each master or mapping that must be rewritten
    to the shards that it may still name.
    """

    def __init__(self, graph: Graph, rules: Rules) -> None:
        self._rules = rules
        self.dropped: dict[str, DropRule] = {}
        self.cuts: dict[str, tuple[str, ...]] = {}
        if rules.trim.drop_other_archs:
            if not rules.package.archs:
                raise SdkVerifyError(f"{OTHER_ARCHS} needs package.archs or --archs")
            self.dropped = {d.file.path: OTHER_ARCHS for d in graph.surplus(rules.package.archs)}
        elif not rules.keep_tensile and not rules.trim.gemm:
            return
        files, sets = defaultdict(list), defaultdict(list)
        for entry in graph.tensile.files:
            if entry.file.path not in self.dropped:
                files[names.folder_of(entry.file.path)].append(entry)
        for found in graph.tensile.sets:
            if found.master_path not in self.dropped:
                sets[found.folder].append(found)
        for folder, entries in files.items():
            self._cut_folder(entries, sets[folder])

    def _cut_folder(self, entries: list[TensileFile], sets: list[TensileSet]) -> None:
        """Cut the indexes of one folder, and drop the shards that they no longer name."""
        whole = {found.arch for found in sets if not _can_be_cut(found)}
        entries = [entry for entry in entries if entry.arch not in whole]
        still_named = set[str]()
        for entry in entries:
            if entry.part in ("master", "mapping"):
                shards = self._cut_index(entry)
                if entry.part == "master":
                    still_named.update(map(stem_of, shards))
        for entry in (entry for entry in entries if entry.shard):
            rule = DropRule("keep_tensile", entry.library)
            if not _is_of(self._rules.trim.gemm, entry.shard):
                rule = OTHER_TYPES
            if entry.arch:
                if not self._stays(entry.library, entry.arch, entry.shard):
                    self.dropped[entry.file.path] = rule
            elif not whole and stem_of(entry.shard) not in still_named:  # shared between archs
                is_cut = any(keep_sets(self._rules, entry.library, found.arch) for found in sets)
                if is_cut or not _is_of(self._rules.trim.gemm, entry.shard):
                    self.dropped[entry.file.path] = rule
                elif self._rules.trim.drop_other_archs:
                    self.dropped[entry.file.path] = OTHER_ARCHS

    def _cut_index(self, entry: TensileFile) -> tuple[str, ...]:
        """Return the shards that an index may still name, and record the cut if some go."""
        old = entry.file.index.shards if entry.file.index else ()
        new = tuple(s for s in old if self._stays(entry.library, arch_in(s) or entry.arch, s))
        if new != old:
            self.cuts[entry.file.path] = new
        return new

    def _stays(self, library: str, arch: str | None, shard: str) -> bool:
        """Say whether the rules keep a shard of this library and arch."""
        rules = self._rules
        if rules.trim.drop_other_archs and arch and not serves_any([arch], rules.package.archs):
            return False
        covering, options = keep_sets(rules, library, arch), spellings(shard, arch)
        listed = (_is_of(r.types, shard) and any(map(r.stems.matches, options)) for r in covering)
        return _is_of(rules.trim.gemm, shard) and (not covering or any(listed))


def _is_of(types: tuple[str, ...], shard: str) -> bool:
    """Say whether a shard has one of these GEMM types. An unknown type matches, so it is kept."""
    return not types or input_type(shard) in (None, *types)
