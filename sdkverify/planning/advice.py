"""Works out what each file adds to the download, and what could still go."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sdkverify.analysis.unused import unused_files
from sdkverify.base.globs import escape
from sdkverify.model import File
from sdkverify.planning.plan import Plan
from sdkverify.planning.shrink import shrink
from sdkverify.planning.trim import trim
from sdkverify.results import Advice, AdviceKind
from sdkverify.rewrites.code import StoreCode

_WORTH_TELLING = 0.01  # of the whole
_STRIP = "strip --strip-unneeded --"
_REPACK = " && mkdir ../stripped && wheel pack -d ../stripped ."  # which writes a new RECORD


class _Saving(NamedTuple):
    """What one file would lose. Without `how`, it is all of it, by a rule that drops it."""

    kind: AdviceKind
    path: str
    size: float
    download: float
    how: str = ""


def downloads_of(*groups: Iterable[File]) -> dict[str, int]:
    """Return what each file adds to a tar.gz, as far as it was estimated.

    Of twins only the first adds anything: by its group, and then by the shortness of its path.
    """
    downloads, seen = {}, set()
    for group in groups:
        for file in sorted(group, key=lambda file: len(file.path)):
            if file.estimate:
                content = file.size, file.estimate.mark
                is_twin = file.is_stored_once and content in seen
                downloads[file.path] = 0 if is_twin else file.estimate.whole
                seen.add(content)
    return downloads


def advice_for(plans: Sequence[Plan]) -> tuple[Advice, ...]:
    """Return what could go from the results of some plans, the largest saving first."""
    groups = defaultdict[tuple[AdviceKind, str], dict[str, _Saving]](dict)
    needed = set[str]()  # one rule drops a file from all archives, so each must be able to spare it
    for plan in plans:
        found = list(_savings(plan))
        needed |= plan.items.keys() - {saving.path for saving in found if not saving.how}
        for saving in found:
            groups[saving.kind, saving.how][saving.path] = saving
    files = {file.path: file for plan in plans for file in plan.tree.files}.values()
    download, advice = sum(downloads_of(files).values()), []
    least = _WORTH_TELLING * (download or sum(file.size for file in files))
    for (kind, how), savings in groups.items():
        spare = (each for each in savings.values() if how or each.path not in needed)
        ranked = sorted(spare, key=lambda each: (-each.download, -each.size))
        paths = tuple(each.path for each in ranked)
        size, saved = round(sum(s.size for s in ranked)), round(sum(s.download for s in ranked))
        if (saved if download else size) > least:
            if how == _STRIP:
                how += f" {shlex.join(sorted(paths))}"
                how += _REPACK if any(f.path.endswith(".dist-info/RECORD") for f in files) else ""
            how = how or _rule_that_drops(sorted(paths))
            advice.append(Advice(kind, paths, size, saved if download else None, how))
    return tuple(sorted(advice, key=lambda each: -(each.download or each.size)))


def _savings(plan: Plan) -> Iterator[_Saving]:
    """Yield each saving. What one piece of advice drops, the later ones do not count again."""
    left = dict(plan.items)

    def dropping(kind: AdviceKind, files: Iterable[File], how: str = "") -> Iterator[_Saving]:
        gone = [left.pop(file.path).file for file in files if file.path in left]
        downloads = downloads_of((item.file for item in left.values()), gone) if gone else {}
        return (_Saving(kind, f.path, f.size, downloads.get(f.path, 0), how) for f in gone)

    yield from dropping("unused", unused_files(plan.analysis))
    yield from dropping("debug", (f for f in plan.tree.files if f.debug_size and not f.module))
    shrunk, how = _shrunk(plan), _shrink_flags(plan)
    if shrunk:
        yield from dropping("archs", (item.file for item in shrunk.dropped.values()), how)

    downloads = downloads_of(item.file for item in left.values())
    for path, item in left.items():
        estimate = item.file.estimate if downloads.get(path) else None
        if item.file.debug_size and item.file.module and not item.file.module.signed:
            download = estimate.debug if estimate else 0
            yield _Saving("debug", path, item.file.debug_size, download, _STRIP)
        for rewrite in shrunk.items[path].rewrites if shrunk else ():
            if isinstance(rewrite, StoreCode):
                yield from _of_code(item.file, rewrite, estimate.code if estimate else 0, how)


def _shrunk(plan: Plan) -> Plan | None:
    """Return the plan as --shrink would make it, unless it has been shrunk or would be refused."""
    has_code = plan.analysis.graph.arch_files or any(file.bundles for file in plan.tree.files)
    if plan.rules.trim.shrink or not has_code:
        return None
    rules = plan.rules.with_trim(drop_other_archs=True) if plan.rules.package.archs else plan.rules
    assume_zstd = rules.trim.assume_zstd or _must_assume_zstd(plan)
    rules = rules.with_trim(shrink=True, assume_zstd=assume_zstd)
    shrunk = shrink(trim(plan.with_rules(rules)))
    return None if shrunk.losses else shrunk


def _shrink_flags(plan: Plan) -> str:
    """Return the flags that give what `_shrunk` gives."""
    archs = ",".join(plan.rules.package.archs)
    how = f"--shrink --archs {archs}" if archs else "--shrink"
    return f"{how} --assume-zstd" if _must_assume_zstd(plan) else how


def _must_assume_zstd(plan: Plan) -> bool:
    """Say whether neither a shipped runtime nor the rules tell if users can read zstd."""
    return not (plan.tree.ships_runtime or plan.rules.trim.assume_zstd)


def _of_code(file: File, rewrite: StoreCode, download: int, how: str) -> Iterator[_Saving]:
    """Yield what a file loses with other archs' entries, and by zstd. Its code adds `download`."""
    dropped = compressed = 0.0
    for change in map(rewrite.change_of, file.bundles):
        all_code = sum(entry.size for entry in change.bundle.entries) or 1
        kept = change.bundle.size * sum(entry.size for entry in change.kept) / all_code
        dropped += change.bundle.size - kept
        compressed += kept if change.to_zstd else 0
    per_byte = download / sum(bundle.size for bundle in file.bundles)
    before = compressed * per_byte
    after = before * file.estimate.zstd_ratio if file.estimate else 0
    if dropped:
        yield _Saving("archs", file.path, dropped, dropped * per_byte, how)
    if compressed:
        yield _Saving("shrink", file.path, compressed - after, before - after, how)


def _rule_that_drops(paths: Iterable[str]) -> str:
    """Return the TOML of a [[drop]] for exactly these files."""
    patterns = [path if "/" in path else f"./{path}" for path in map(escape, paths)]
    return f"[[drop]]\npaths = {json.dumps(patterns, ensure_ascii=False, indent=2)}"
