"""A trim, worked out in full before a byte is written."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from sdkverify.base import names
from sdkverify.base.buffers import sha256
from sdkverify.base.text import some
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.formats import tensile
from sdkverify.model import File
from sdkverify.results import RuledFile, Why
from sdkverify.scan import Store, changed
from sdkverify.sdk import Sdk
from sdkverify.sdk.selection import keeping_rule


@dataclass(frozen=True)
class TrimPlan:
    """A tree before and after. `store` gives the bytes of each file of `after`."""

    before: Sdk
    after: Sdk
    store: Store

    def ruled(self, rules: dict[str, str]) -> tuple[RuledFile, ...]:
        tree = self.before.own
        sizes = {hazard.path: 0 for hazard in tree.hazards} | {f.path: f.size for f in tree.files}
        return tuple(RuledFile(p, sizes[p], rules[p]) for p in sorted(rules) if p in sizes)

    @property
    def dropped(self) -> tuple[RuledFile, ...]:
        return self.ruled(self.before.selection.dropped)


def plan_trim(source: Sdk, store: Store) -> TrimPlan:
    """Apply the rules. The result is the tree as it will be written: links have become copies,
    indexes are rewritten, and it is no longer the archive that it may have come from."""
    selection = source.selection
    kept = selection.apply(source.own)
    files = tuple(
        replace(
            _rewrite(file, store) if file.path in selection.cuts else file, link=None, origin=None
        )
        for file in kept.files
    )
    kept = dataclasses.replace(kept, files=files, download_size=None, layout_fault=None)
    rewritten = tuple(file.path for file in files if file.path in selection.cuts)
    after = dataclasses.replace(source, own=kept, untrimmed=source, rewritten=rewritten)
    return TrimPlan(source, after, store)


def _rewrite(file: File, store: Store) -> File:
    old = b"".join(store.read(file))
    name, shards = file.name.lower(), file.index.shards if file.index else ()
    zipped = name.endswith(".zlib")
    if "mapping" in name:
        rewrite, read = tensile.rewrite_mapping, tensile.read_mapping
    else:
        rewrite, read = tensile.rewrite_index, tensile.read_index
    try:
        new = rewrite(old, zipped, set(shards).__contains__)
        index = read(new, zipped)
    except FormatError as error:
        raise SdkVerifyError(f"cannot rewrite {file.path}: {error}") from None
    if index.shards != shards or file.sha256 not in (None, sha256([old])):
        raise changed(file.path)
    store.places[file.path] = store.spool.append([new])
    return replace(file, size=len(new), sha256=sha256([new]), index=index)


def explain_path(plan: TrimPlan, asked: str) -> Why:
    """The rule that decides a file, and the kept files that need it, directly or not."""
    tree, selection = plan.before.own, plan.before.selection
    by_name = tree.named(names.name_of(names.join(asked)))
    file = tree.find(names.join(asked))
    if not file and len(by_name) == 1 and by_name[0].name.lower() == asked.lower():
        file = by_name[0]
    if not file:
        hint = f"; did you mean {some([f.path for f in by_name], 3)}?" if by_name else ""
        raise SdkVerifyError(f"--why {asked}: no such file in {tree.name}{hint}")

    users = defaultdict(set)
    for need in plan.before.graph.binding:
        # A rewritten index needs less than it did, and a library does without dropped data.
        if need.source not in plan.after.rewritten and need.how != "tensile-data":
            for target in need.targets:
                users[target].add(need.source)
    for need in plan.after.graph.binding:
        for target in need.targets:
            users[target].add(need.source)
    chains: dict[str, tuple[str, ...]] = {file.path: (file.path,)}
    queue = [file.path]
    for path in queue:
        for user in sorted(users[path] - chains.keys()):
            if plan.after.own.find(user):
                chains[user] = (user, *chains[path])
                queue.append(user)
    del chains[file.path]

    if file.path in selection.followed:
        rule = f"trim.follow_dependencies, against '{selection.followed[file.path]}'"
    else:
        rule = selection.dropped.get(file.path) or keeping_rule(file.path, plan.before.rules) or ""
    kept = file.path not in selection.dropped
    rule = rule or "no rule drops it"
    return Why(file.path, kept, rule, tuple(sorted(chains)), tuple(sorted(chains.values())))
