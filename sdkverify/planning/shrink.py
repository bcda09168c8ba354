"""Decides which files --shrink rewrites, and says why it leaves the others alone."""

import dataclasses

from sdkverify.analysis.loadable import why_not_zstd
from sdkverify.model import File
from sdkverify.planning.plan import Item, Plan
from sdkverify.rewrites.code import StoreCode
from sdkverify.rocm.tensile import is_built_uncompressed, part_of


def shrink(plan: Plan) -> Plan:
    """Return the plan with a rewrite for each file whose GPU code can take less space."""
    if not plan.rules.trim.shrink:
        return plan
    items = (
        _shrunk(plan, item) if _is_candidate(item.file) else item for item in plan.items.values()
    )
    return plan.with_items(map(_noting_code_in_data, items))


def _noting_code_in_data(item: Item) -> Item:
    """Return an item that says that the code in its data stays, if it has any."""
    if not item.file.code_in_data:
        return item
    reason = "the GPU code in its data is left alone, since the file itself reads it"
    return item._replace(skipped=tuple(dict.fromkeys((*item.skipped, reason))))


def _shrunk(plan: Plan, item: Item) -> Item:
    """Return an item with the rewrite that it may have, and the reasons for what is left undone."""
    file = item.file
    wish = StoreCode(plan.rules.package.archs, not is_built_uncompressed(file.name))
    rewrites, reasons = item.rewrites, wish.skipped(file)
    if not wish.changes(file):
        return item._replace(skipped=reasons)
    if not plan.may_change(item):
        reasons += ("deploy --in-place changes no file of the app; trim --shrink does",)
    elif file.is_code_object and not file.is_co:
        reasons += ("only .co files, programs and libraries are rewritten",)
    else:
        doubts = _doubts(plan, file, wish)
        reasons += tuple(f"not stored as zstd: {doubt}" for doubt in dict.fromkeys(doubts.values()))
        rewrite = dataclasses.replace(wish, not_zstd=frozenset(doubts))
        if rewrite.changes(file):
            rewrites = (rewrite, *rewrites)  # first: its offsets hold, and the rest copy less
    return item._replace(rewrites=rewrites, skipped=reasons)


def _doubts(plan: Plan, file: File, wish: StoreCode) -> dict[int, str]:
    """Return, by offset, why each bundle that might not load as zstd must not become so.

    Only the entries that stay count. A runtime that the rules drop may reach users in another
    archive, so it counts too, unless one stays.
    """
    loaders = plan.analysis.runtimes.of(file)
    if not any(runtime.file for runtime in loaders):
        loaders = [*loaders, *(each for each in plan.untrimmed.runtimes.of(file) if each.file)]
    assume_zstd, doubts = plan.rules.trim.assume_zstd, {}
    for change in map(wish.change_of, file.bundles):
        if not change.to_zstd:
            continue
        if doubt := why_not_zstd(file, change.kept, loaders, wish.archs, assume_zstd):
            doubts[change.bundle.offset] = doubt
    return doubts


def _is_candidate(file: File) -> bool:
    """Say whether a file has code that only the HIP runtime will read.

    Nothing else reads a bundle. So raw code stays raw, in case something else loads it, unless it
    is a Tensile shard, which upstream compresses too.
    """
    if not file.bundles or file.path.lower().endswith(".hsaco"):
        return False
    is_raw = file.is_code_object and file.bundles[0].container == "elf"
    return not is_raw or part_of(file.name) == "code"
