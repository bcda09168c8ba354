"""--why: what decides the fate of one file."""

from collections import defaultdict

from sdkverify.analysis.selection import keeping_rule
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.results import Why
from sdkverify.writing.output import Output
from sdkverify.writing.supply import Supply


def find_file(tree: Inventory, asked: str) -> File:
    """By its path, or by its name if only one file has that."""
    by_name = tree.named(names.name_of(names.join(asked)))
    if file := tree.find(names.join(asked)):
        return file
    if len(by_name) == 1 and by_name[0].name.lower() == asked.lower():
        return by_name[0]
    hint = f"; did you mean {short_list([file.path for file in by_name], 3)}?" if by_name else ""
    raise SdkVerifyError(f"--why {asked}: no such file in {tree.name}{hint}")


def explain_deployed(output: Output, supply: Supply, asked: str) -> Why:
    """Of a file in the result, or else of one in the SDK."""
    tree, path = output.plan.before.tree, names.join(asked)
    if tree.find(path) or ("/" not in path and tree.named(path)):
        return explain_path(output, asked)
    origin = find_file(supply.sdk.tree, asked)
    for placed, taken in output.plan.deployment.taken.items():
        if taken.file.path == origin.path:
            return explain_path(output, placed)
    return Why(origin.path, False, "the application does not need it from the SDK", (), ())


def explain_path(output: Output, asked: str) -> Why:
    """The rule that decides a file, and the kept files that need it, directly or not."""
    plan, after = output.plan, output.sdk
    tree, selection = plan.before.tree, plan.before.selection
    file = find_file(tree, asked)
    users = defaultdict(set)
    for need in plan.before.graph.binding:
        # A rewritten index needs less than it did, and a library does without dropped data.
        if need.source not in after.rewritten and need.how != "tensile-data":
            for target in need.targets:
                users[target].add(need.source)
    for need in after.graph.binding:
        for target in need.targets:
            users[target].add(need.source)
    for path, taken in plan.taken.items():
        users[path] |= taken.needed_by
    chains: dict[str, tuple[str, ...]] = {file.path: (file.path,)}
    queue = [file.path]
    for path in queue:
        for user in sorted(users[path] - chains.keys()):
            if after.tree.find(user):
                chains[user] = (user, *chains[path])
                queue.append(user)
    del chains[file.path]

    kept = file.path not in plan.dropped
    if not kept:
        rule = plan.dropped[file.path]
    elif file.path in selection.followed:
        rule = f"trim.follow_dependencies, against '{selection.followed[file.path]}'"
    elif file.path in plan.taken:
        rule = f"taken from the SDK's {plan.taken[file.path].file.path}"
    else:
        rule = keeping_rule(file.path, plan.before.rules) or "no rule drops it"
    return Why(file.path, kept, rule, tuple(sorted(chains)), tuple(sorted(chains.values())))
