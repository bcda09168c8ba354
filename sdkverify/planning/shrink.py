"""Decides which files --shrink rewrites, and says why it leaves the others alone."""

from sdkverify.analysis.families.comgr import comgrs_in, why_not_zstd
from sdkverify.model import File
from sdkverify.planning.plan import Item, Plan
from sdkverify.rewrites.code import StoreCode
from sdkverify.rocm.tensile import is_built_uncompressed, part_of

_NO_COMGR = "no comgr ships; if users' comgr reads zstd, pass --assume-zstd (trim.assume_zstd)"


def shrink(plan: Plan) -> Plan:
    """Return the plan with a rewrite for each file whose GPU code can take less space."""
    if not plan.rules.trim.shrink:
        return plan
    tree = plan.analysis.inventory
    no_zstd = why_not_zstd(tree, plan.untrimmed.graph.needs)
    if not comgrs_in(tree) and not plan.rules.trim.assume_zstd:
        no_zstd = no_zstd or _NO_COMGR
    return plan.with_items(
        _shrunk(plan, item, no_zstd) if _is_candidate(item.file) else item
        for item in plan.items.values()
    )


def _shrunk(plan: Plan, item: Item, no_zstd: str | None) -> Item:
    file = item.file
    wish = StoreCode(plan.rules.package.archs, not is_built_uncompressed(file.name))
    rewrite = StoreCode(wish.archs, wish.zstd and not no_zstd)
    rewrites, reasons = item.rewrites, wish.skipped(file)
    if not wish.changes(file):
        return item._replace(skipped=reasons)
    if not plan.may_change(item):
        reasons += ("deploy --in-place changes no file of the app; trim --shrink does",)
    elif file.is_code_object and not file.is_co:
        reasons += ("only .co files and PE files are rewritten",)
    else:
        if rewrite != wish and any(bundle.compression != "zstd" for bundle in file.bundles):
            reasons += (f"not stored as zstd: {no_zstd}",)
        if rewrite.changes(file):
            rewrites += (rewrite,)
    return item._replace(rewrites=rewrites, skipped=reasons)


def _is_candidate(file: File) -> bool:
    """Say whether a file has code that only the HIP runtime will read.

    Nothing else reads a bundle. So raw code stays raw, in case something else loads it, unless it
    is a Tensile shard, which upstream compresses too.
    """
    if not file.bundles or file.path.lower().endswith(".hsaco"):
        return False
    is_raw = file.is_code_object and file.bundles[0].container == "elf"
    return not is_raw or part_of(file.name) == "code"
