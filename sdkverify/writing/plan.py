"""What is to be written, worked out from the facts alone. Nothing here touches a file."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.keep_sets import KEEP_SET, OTHER_ARCHS
from sdkverify.analysis.selection import LEFTOVER, Selection
from sdkverify.model import File, Inventory
from sdkverify.results import RuledFile, Step
from sdkverify.writing.deploying import Deployment, Taken, plan_deploy
from sdkverify.writing.rewrites.index import CutIndex
from sdkverify.writing.rewrites.rewrite import Rewrite
from sdkverify.writing.shrinking import plan_shrink
from sdkverify.writing.supply import Supply


@dataclass(frozen=True)
class Plan:
    """`before` is the source with all that was deployed, and `tree` what is left of that.

    A file of `tree` comes from an SDK if it is in `deployment.taken`, else from the source. One
    that is in `rewrites` still has its old size and digest.
    """

    before: Analysis
    tree: Inventory
    dropped: Mapping[str, str]
    deployment: Deployment
    rewrites: Mapping[str, Rewrite]
    unshrunk: Mapping[str, tuple[str, ...]]

    def ruled(self, rules: Mapping[str, str]) -> tuple[RuledFile, ...]:
        tree = self.before.tree
        sizes = {hazard.path: 0 for hazard in tree.hazards} | {f.path: f.size for f in tree.files}
        return tuple(RuledFile(p, sizes[p], rules[p]) for p in sorted(rules) if p in sizes)

    @cached_property
    def taken(self) -> dict[str, Taken]:
        return {p: taken for p, taken in self.deployment.taken.items() if p not in self.dropped}


def step_of(rule: str) -> Step:
    if rule == OTHER_ARCHS:
        return "archs"
    return "gemm" if rule.startswith(KEEP_SET) else "rules"


def make_plan(source: Analysis, supply: Supply | None = None, only_add: bool = False) -> Plan:
    """Deploy from `supply`, apply the rules, and shrink. With `only_add`, the source's own files
    are neither dropped nor changed."""
    deployment = plan_deploy(source, supply, only_add) if supply else Deployment(source)
    before, taken = deployment.sdk, deployment.taken
    selection = before.selection
    if only_add:
        selection = Selection(
            {p: rule for p, rule in selection.dropped.items() if p in taken or rule == LEFTOVER},
            cuts={path: shards for path, shards in selection.cuts.items() if path in taken},
        )
    kept = selection.apply(before.tree)
    # As it will be written: links become copies, and it is no longer the archive that it came in.
    files = tuple(replace(f, link=None, origin=None) if f.link else f for f in kept.files)
    tree = dataclasses.replace(kept, files=files, download_size=None, layout_fault=None)

    frozen = {file.path for file in source.tree.files} if only_add else set()
    rewrites, unshrunk = plan_shrink(before, tree, frozen)
    rewrites |= deployment.repointed
    step: Step = "gemm" if before.rules.keep_tensile or before.rules.trim.gemm else "archs"
    for file in tree.files:
        if file.index and _original(file, source, taken).index != file.index:
            rewrites[file.path] = CutIndex(file.index.shards, step)
    return Plan(before, tree, selection.dropped, deployment, rewrites, unshrunk)


def _original(file: File, source: Analysis, taken: Mapping[str, Taken]) -> File:
    return taken[file.path].file if file.path in taken else source.tree.at(file.path)
