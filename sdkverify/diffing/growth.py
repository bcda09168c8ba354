"""Works out where the bytes changed, and why."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.analysis.coverage import code_by_arch, shares
from sdkverify.base.text import count, format_size, parse_size
from sdkverify.diffing import Comparison
from sdkverify.diffing.groups import group_files
from sdkverify.diffing.pairing import Pair
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.results import ArchChange, Cause, FileChange, GroupChange, Shared


def file_changes(sides: Comparison) -> tuple[FileChange, ...]:
    """Return the files and the symlinks that differ, largest absolute change first."""
    changes = []
    for old, new in sides.pairs:
        if old and new and old.path != new.path:
            changes.append(FileChange(new.path, old.path, "renamed", old.size, new.size))
        elif old and new and (old.sha256 != new.sha256 or any(sides.modes_of(old, new))):
            changes.append(FileChange(new.path, None, "changed", old.size, new.size))
        elif old and not new:
            changes.append(FileChange(old.path, None, "removed", old.size, 0))
        elif new and not old:
            changes.append(FileChange(new.path, None, "added", 0, new.size))
    links = {link.path: link for link in _link_changes(sides.old.tree, sides.new.tree)}
    for number, change in enumerate(changes):
        if change.status in ("added", "removed") and change.path in links:
            changes[number] = replace(change, status="changed")  # from a link to a file, or back
            del links[change.path]
    return largest_first([*changes, *links.values()])


def _link_changes(old: Inventory, new: Inventory) -> Iterator[FileChange]:
    """Yield the symlinks that differ, with a size of 0."""
    was, now = ({link.path: link.target for link in tree.links} for tree in (old, new))
    for path in was.keys() | now.keys():
        if path not in was:
            yield FileChange(path, None, "added", 0, 0)
        elif path not in now:
            yield FileChange(path, None, "removed", 0, 0)
        elif was[path] != now[path]:
            yield FileChange(path, None, "changed", 0, 0)


def largest_first(changes: Iterable[FileChange]) -> tuple[FileChange, ...]:
    """Return changes in the order of their absolute size."""
    return tuple(sorted(changes, key=lambda c: (-abs(c.new_size - c.old_size), c.path)))


def group_changes(pairs: list[Pair]) -> tuple[GroupChange, ...]:
    """Return each group's size on both sides, largest absolute change first.

    A file that moved counts under its new group on both sides.
    """
    old_sizes, new_sizes = Counter[str](), Counter[str]()
    for old, new in pairs:
        if old:
            old_sizes[(new or old).path] += old.size
        if new:
            new_sizes[new.path] += new.size
    paths = sorted({*old_sizes, *new_sizes})
    group_of = group_files({path: max(old_sizes[path], new_sizes[path]) for path in paths})
    old_totals, new_totals = Counter[str](), Counter[str]()
    for path, group in group_of.items():
        old_totals[group] += old_sizes[path]
        new_totals[group] += new_sizes[path]
    groups = (GroupChange(group, old_totals[group], new_totals[group]) for group in old_totals)
    return tuple(sorted(groups, key=lambda g: (-abs(g.new_size - g.old_size), g.path)))


class _ArchShare(Struct, frozen=True):
    """One arch's share of a .co file."""

    stored: int
    uncompressed: int
    method: str
    hash: str


# An arch's share of one file, on the old side and on the new. Either side may lack the file.
_Shares = tuple[_ArchShare | None, _ArchShare | None]


def _effects(old: _ArchShare | None, new: _ArchShare | None) -> dict[Cause, float]:
    """Return one file's change in stored bytes, split by its cause."""
    change = (new.stored if new else 0) - (old.stored if old else 0)
    if not old or not new:
        return {"files": change}
    growth = new.uncompressed / max(old.uncompressed, 1)
    # With one method, a new ratio is the content's doing, unless the content barely changed.
    same_content = bool(old.hash) and old.hash == new.hash
    new_level = abs(growth - 1) < 0.05 and abs(change) > old.stored / 4
    if old.method == new.method and not same_content and not new_level:
        return {"content": change}
    return {"compression": new.stored - old.stored * growth, "content": old.stored * (growth - 1)}


def _arch_change(files: list[_Shares]) -> ArchChange:
    """Return the totals of one arch's .co files, with the cause that moved the most bytes."""
    olds, news = [old for old, _ in files if old], [new for _, new in files if new]
    both = [(old, new) for old, new in files if old and new]
    shared = Shared(
        stems=len(both),
        old=sum(old.stored for old, _ in both),
        new=sum(new.stored for _, new in both),
        old_uncompressed=sum(old.uncompressed for old, _ in both),
        new_uncompressed=sum(new.uncompressed for _, new in both),
    )
    methods = {f"{old.method} to {new.method}" for old, new in both if old.method != new.method}
    effects = defaultdict[Cause, float](float)
    for old, new in files:
        for cause, size in _effects(old, new).items():
            effects[cause] += size
    cause = max(effects, key=lambda each: abs(effects[each]))
    if not effects[cause]:
        cause = "compression" if methods else "none"

    stems = count(shared.stems, "shared stem")
    stems += f", {format_size(shared.old)} to {format_size(shared.new)}"
    drift = shared.new_uncompressed / max(shared.old_uncompressed, 1) - 1
    how = ", ".join(sorted(methods)) or "same method"
    explanation = {
        "compression": f"compression ({how}): {stems}, uncompressed {drift:+.1%}",
        "content": f"content: {stems}, uncompressed {drift:+.1%}",
        "files": f"files: {len(news) - len(both)} added, {len(olds) - len(both)} removed",
        "none": "no change in size",
    }[cause]
    was, now = sum(old.stored for old in olds), sum(new.stored for new in news)
    return ArchChange(was, now, cause, shared, explanation)


def methods_of(file: File) -> str:
    """Return how a file's bundles are compressed, such as "zstd" or "none+zlib"."""
    return "+".join(sorted({bundle.compression for bundle in file.bundles}))


def _arch_shares(file: File | None) -> dict[str, _ArchShare]:
    """Return each arch's share of a .co file, and nothing for any other file."""
    if not file or not file.is_co:
        return {}
    stored = shares(file, file.size)
    uncompressed = shares(file, sum(bundle.uncompressed_size for bundle in file.bundles))
    method = methods_of(file)
    digest = "".join(bundle.hash for bundle in file.bundles)
    archs = code_by_arch(*file.bundles)
    return {arch: _ArchShare(stored[arch], uncompressed[arch], method, digest) for arch in archs}


def arch_changes(pairs: list[Pair]) -> dict[str, ArchChange]:
    """Return how each arch's .co files changed in size, and why."""
    files = defaultdict[str, list[_Shares]](list)
    for old_file, new_file in pairs:
        olds, news = _arch_shares(old_file), _arch_shares(new_file)
        for arch in olds.keys() | news.keys():
            files[arch].append((olds.get(arch), news.get(arch)))
    return {arch: _arch_change(files[arch]) for arch in sorted(files)}


def parse_growth(limit: str | int) -> Callable[[int], float]:
    """Return a function from an old size to the bytes that "5%" or "1MiB" lets it grow by."""
    if percent := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", str(limit)):
        return lambda old: old * float(percent[1]) / 100
    try:
        size = parse_size(limit)
    except ValueError:
        raise SdkVerifyError(f"--max-growth {limit}: write such as 5% or 1MiB") from None
    return lambda old: size
