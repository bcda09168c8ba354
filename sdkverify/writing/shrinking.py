"""Which files --shrink rewrites, and which it must leave alone."""

from collections.abc import Collection

from sdkverify.analysis import Analysis
from sdkverify.analysis.families.comgr import comgrs_in, why_not_zstd
from sdkverify.model import File, Inventory
from sdkverify.rocm.tensile import is_built_uncompressed, part_of
from sdkverify.writing.rewrites.code import StoreCode
from sdkverify.writing.rewrites.rewrite import Rewrite

_NO_COMGR = "no comgr ships; if users' comgr reads zstd, pass --assume-zstd (trim.assume_zstd)"


def plan_shrink(
    before: Analysis, tree: Inventory, frozen: Collection[str]
) -> tuple[dict[str, Rewrite], dict[str, tuple[str, ...]]]:
    """The rewrites for `tree`, and the reasons for what is left undone, each by path."""
    rewrites: dict[str, Rewrite] = {}
    skipped: dict[str, tuple[str, ...]] = {}
    rules = before.rules
    if not rules.trim.shrink:
        return rewrites, skipped
    whole = tree.over(before.companions)
    no_zstd = why_not_zstd(whole, before.graph.needs)
    if not comgrs_in(whole) and not rules.trim.assume_zstd:
        no_zstd = no_zstd or _NO_COMGR

    for file in filter(_is_candidate, tree.files):
        wish = StoreCode(rules.package.archs, not is_built_uncompressed(file.name))
        rewrite = StoreCode(wish.archs, wish.zstd and not no_zstd)
        reasons = wish.skipped(file)
        if wish.changes(file):
            if file.path in frozen:
                reasons += ("deploy --in-place changes no file of the app; trim --shrink does",)
            elif file.is_code_object and not file.is_co:
                reasons += ("only .co files and PE files are rewritten",)
            else:
                if rewrite != wish and any(b.compression != "zstd" for b in file.bundles):
                    reasons += (f"not stored as zstd: {no_zstd}",)
                if rewrite.changes(file):
                    rewrites[file.path] = rewrite
        if reasons:
            skipped[file.path] = reasons
    return rewrites, skipped


def _is_candidate(file: File) -> bool:
    """Only the HIP runtime reads a bundle. So raw code stays raw, in case something else loads it,
    unless it is a Tensile shard, which upstream compresses too."""
    if not file.bundles or file.path.lower().endswith(".hsaco"):
        return False
    is_raw = file.is_code_object and file.bundles[0].container == "elf"
    return not is_raw or part_of(file.name) == "code"
