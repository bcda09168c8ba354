"""Works out what the steps of a trim saved between two trees, and what debug information added."""

from collections import Counter

from sdkverify.analysis.coverage import code_by_arch, shares
from sdkverify.diffing import Comparison
from sdkverify.diffing.growth import methods_of
from sdkverify.diffing.pairing import Pair
from sdkverify.model import File
from sdkverify.results import Step
from sdkverify.rocm.gemm import input_type


def savings(sides: Comparison) -> Counter[Step]:
    """Return the bytes that each step of a trim saved. Weaker compression counts as negative."""
    old, new, saved = sides.old, sides.new, Counter[Step]()
    kept_archs = {arch for arch_file in new.graph.arch_files for arch in arch_file.archs}
    # If no arch is left, a whole library was removed, which is no saving by arch.
    gone = {d.file.path for d in old.graph.surplus(kept_archs)} if kept_archs else set()
    shards = {entry.file.path: entry for entry in old.graph.tensile.files}
    types = new.coverage.gemm
    for before, after in sides.pairs:
        if before and after:
            saved.update(_inside_bundles(before, after))
        elif before and before.path in gone:
            saved["archs"] += before.size
        elif before and (shard := shards.get(before.path)):
            kind = input_type(shard.shard)
            if kind and shard.library in types and kind not in types[shard.library]:
                saved["gemm"] += before.size
    return saved


def _inside_bundles(old: File, new: File) -> dict[Step, int]:
    """Return the bytes that dropped entries and compression saved within one file.

    Dropped entries count at their share of the old stored size. What stays counts only if its
    method changed, and then apart from any change in its content.
    """
    old_code, new_code = code_by_arch(*old.bundles), code_by_arch(*new.bundles)
    kept = old_code.keys() & new_code.keys()
    if not kept or old.size == new.size:  # padding can hide a change, which then saves nothing
        return {}
    was, now = (shares(file, sum(b.size for b in file.bundles)) for file in (old, new))
    saved: dict[Step, int] = {"entries": sum(was[arch] for arch in was.keys() - kept)}
    if methods_of(old) != methods_of(new):
        as_before = sum(was[arch] * new_code[arch] // (old_code[arch] or 1) for arch in kept)
        saved["compression"] = as_before - sum(now[arch] for arch in kept)
    return saved


def debug_growth(pairs: list[Pair]) -> int:
    """Return how much of the change in size is debug information.

    No file counts for more than it changed, since older manifests record none.
    """
    total = 0
    for old, new in pairs:
        change = (new.size if new else 0) - (old.size if old else 0)
        debug = (new.debug_size if new else 0) - (old.debug_size if old else 0)
        if change > 0 and debug > 0:
            total += min(change, debug)
        elif change < 0 and debug < 0:
            total += max(change, debug)
    return total
