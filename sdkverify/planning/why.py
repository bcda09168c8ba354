"""Explains what decides the fate of one file, for --why."""

from collections import defaultdict
from collections.abc import Sequence

from sdkverify.analysis.selection import keeping_rule
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.planning.plan import Item, Plan
from sdkverify.results import Why


def why_file(plans: Sequence[Plan], asked: str) -> Why:
    """Explain a file of the output or of an SDK: by the first plan that keeps it, if any does."""
    found = [(plan, item) for plan in plans if (item := _item_for(plan, asked))]
    if found:
        answers = [_explain_item(plan, item) for plan, item in found]
        return next((answer for answer in answers if answer.kept), answers[0])
    deployment = plans[0].deployment
    tree = deployment.sdks.merged.tree if deployment else plans[0].untrimmed.tree
    if file := _find(tree, asked):
        return Why(file.path, False, "the application does not need it from the SDK", (), ())
    trees = (plans[0].untrimmed.tree, tree)
    name = names.name_of(names.join(asked))
    near = sorted({file.path for each in trees for file in each.named(name)})
    hint = f"; did you mean {short_list(near, 3)}?" if near else ""
    raise SdkVerifyError(f"--why {asked}: no such file in {tree.name}{hint}")


def _find(tree: Inventory, asked: str) -> File | None:
    """Return a file by its path, or by its name if only one file has that."""
    namesakes = tree.named(asked)
    return tree.find(names.join(asked)) or (namesakes[0] if len(namesakes) == 1 else None)


def _item_for(plan: Plan, asked: str) -> Item | None:
    """Return the item, kept or dropped, that has this path in the output or in its SDK."""
    items = {**plan.dropped, **plan.items}
    if dropped := plan.dropped.get(names.join(asked)):  # which may be a link
        return dropped
    if file := _find(plan.untrimmed.tree, asked):
        return items.get(file.path)
    if plan.deployment and (file := _find(plan.deployment.sdks.merged.tree, asked)):
        deployed = (item for item in items.values() if item.is_deployed)
        return next((item for item in deployed if item.origin.file.path == file.path), None)
    return None


def _explain_item(plan: Plan, item: Item) -> Why:
    path = item.file.path
    if path in plan.dropped:
        rule = str(item.why.rule)
    elif item.why.rule:
        cause = "trim.follow_dependencies" if plan.rules.trim.follow_dependencies else "a kept link"
        rule = f"{cause}, against '{item.why.rule}'"
    elif item.is_deployed:
        rule = f"taken from the SDK's {item.origin.file.path}"
    else:
        rule = keeping_rule(path, plan.rules) or "no rule drops it"
    chains = _chains(plan, path)
    return Why(
        path, path in plan.items, rule, tuple(sorted(chains)), tuple(sorted(chains.values()))
    )


def _chains(plan: Plan, start: str) -> dict[str, tuple[str, ...]]:
    """Return each kept file that needs `start`, directly or not, with the shortest chain to it."""
    users = defaultdict(set)
    cut = plan.untrimmed.selection.cuts
    for need in plan.untrimmed.graph.binding:
        # A rewritten index needs less than it did, and a library does without dropped data.
        if need.source not in cut and need.how != "tensile-data":
            for target in need.targets:
                users[target].add(need.source)
    for need in plan.analysis.graph.binding:
        for target in need.targets:
            users[target].add(need.source)
    for path, item in plan.items.items():
        users[path] |= item.why.needed_by
    chains: dict[str, tuple[str, ...]] = {start: (start,)}
    queue = [start]
    for path in queue:
        for user in sorted(users[path] - chains.keys()):
            if user in plan.items:
                chains[user] = (user, *chains[path])
                queue.append(user)
    del chains[start]
    return chains
