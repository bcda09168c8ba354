"""Takes out of a plan what the rules drop."""

import dataclasses

from msgspec.structs import replace

from sdkverify.analysis.drop_rule import LEFTOVER
from sdkverify.analysis.losses import lost_needs
from sdkverify.analysis.selection import Selection
from sdkverify.model import File
from sdkverify.planning.plan import Item, Origin, Plan
from sdkverify.policy.rules import Rules
from sdkverify.results import Step
from sdkverify.rewrites.index import CutIndex


def trim(plan: Plan) -> Plan:
    """Return the plan without the files that the rules drop, and with indexes cut to match."""
    selection = _allowed(plan)
    # These have no bytes, and count among the items only if they are dropped.
    paths = [*(link.path for link in plan.tree.links), *(h.path for h in plan.tree.hazards)]
    unopened = {path: Item(File(path, 0), Origin(File(path, 0))) for path in paths}
    kept, dropped = [], {}
    for path, item in {**unopened, **plan.items}.items():
        if rule := selection.dropped.get(path) or selection.followed.get(path):
            item = item._replace(why=item.why._replace(rule=rule))
        if path in selection.dropped:
            dropped[path] = item
        elif path in selection.cuts:
            kept.append(cut_index(item, selection.cuts[path], plan.rules))
        elif path in plan.items:
            kept.append(item)
    trimmed = plan.with_items(kept, selection.apply(plan.tree))
    losses = lost_needs(plan.analysis.graph, trimmed.analysis.graph) if dropped else []
    return dataclasses.replace(trimmed, dropped=dropped, losses=losses)


def _allowed(plan: Plan) -> Selection:
    """Return what the rules select, less the files that the plan may not change."""
    selection = plan.analysis.selection
    if not plan.only_adds:
        return selection
    free = {path for path, item in plan.items.items() if plan.may_change(item)}
    return Selection(
        {
            path: rule
            for path, rule in selection.dropped.items()
            if path in free or rule == LEFTOVER
        },
        selection.followed,
        {path: shards for path, shards in selection.cuts.items() if path in free},
    )


def cut_index(item: Item, shards: tuple[str, ...], rules: Rules) -> Item:
    """Return a Tensile master or mapping that will name only these shards."""
    step: Step = "gemm" if rules.keep_tensile or rules.trim.gemm else "archs"
    index = item.file.index and replace(item.file.index, shards=shards)
    return item._replace(file=replace(item.file, index=index), rewrites=(CutIndex(shards, step),))
