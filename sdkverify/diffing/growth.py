"""Where the bytes changed, and why."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from sdkverify.analysis.coverage import code_by_arch, shares
from sdkverify.base.text import count, format_size, parse_size
from sdkverify.diffing.groups import group_files
from sdkverify.diffing.pairing import Pair
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File
from sdkverify.results import ArchChange, Cause, FileChange, GroupChange, Shared


def file_changes(pairs: list[Pair]) -> tuple[FileChange, ...]:
    """The files that differ, largest absolute change first."""
    changes = []
    for old, new in pairs:
        if old and new and old.path != new.path:
            changes.append(FileChange(new.path, old.path, "renamed", old.size, new.size))
        elif old and new and old.sha256 != new.sha256:
            changes.append(FileChange(new.path, None, "changed", old.size, new.size))
        elif old and not new:
            changes.append(FileChange(old.path, None, "removed", old.size, 0))
        elif new and not old:
            changes.append(FileChange(new.path, None, "added", 0, new.size))
    return tuple(sorted(changes, key=lambda c: (-abs(c.new_size - c.old_size), c.path)))


def group_changes(pairs: list[Pair]) -> tuple[GroupChange, ...]:
    """A file that moved counts under its new group on both sides."""
    sizes = defaultdict[str, list[int]](lambda: [0, 0])
    paths = [next(file.path for file in reversed(pair) if file) for pair in pairs]
    weights = (max(file.size for file in pair if file) for pair in pairs)
    group_of = group_files(dict(zip(paths, weights, strict=True)))
    for path, pair in zip(paths, pairs, strict=True):
        for side, file in enumerate(pair):
            sizes[group_of[path]][side] += file.size if file else 0
    groups = (GroupChange(path, old, new) for path, (old, new) in sizes.items())
    return tuple(sorted(groups, key=lambda g: (-abs(g.new_size - g.old_size), g.path)))


@dataclass
class _Tally:
    """One arch's .co files. `effects` splits the change in stored bytes by its cause."""

    old: int = 0
    new: int = 0
    added: int = 0
    removed: int = 0
    shared: list[int] = field(default_factory=lambda: [0, 0, 0, 0, 0])
    effects: dict[Cause, float] = field(default_factory=lambda: defaultdict(float))
    methods: set[str] = field(default_factory=set)

    def add_shared(self, old: "_Part", new: "_Part") -> None:
        row = (1, old.stored, new.stored, old.uncompressed, new.uncompressed)
        self.shared = [total + part for total, part in zip(self.shared, row, strict=True)]
        growth = new.uncompressed / max(old.uncompressed, 1)
        change = new.stored - old.stored
        # With one method, a new ratio is the content's doing, unless the content barely changed.
        same_content = old.hash == new.hash != ""
        new_level = abs(growth - 1) < 0.05 and abs(change) > old.stored / 4
        if old.method != new.method:
            self.methods.add(f"{old.method} to {new.method}")
        if old.method != new.method or same_content or new_level:
            self.effects["compression"] += new.stored - old.stored * growth
            self.effects["content"] += old.stored * (growth - 1)
        else:
            self.effects["content"] += change

    def result(self) -> ArchChange:
        shared = Shared(*self.shared)
        cause: Cause = max(self.effects, key=lambda each: abs(self.effects[each]))
        if not self.effects[cause]:
            cause = "compression" if self.methods else "none"
        stems = count(shared.stems, "shared stem")
        stems += f", {format_size(shared.old)} to {format_size(shared.new)}"
        drift = shared.new_uncompressed / max(shared.old_uncompressed, 1) - 1
        how = ", ".join(sorted(self.methods)) or "same method"
        explanation = {
            "compression": f"compression ({how}): {stems}, uncompressed {drift:+.1%}",
            "content": f"content: {stems}, uncompressed {drift:+.1%}",
            "files": f"files: {self.added} added, {self.removed} removed",
            "none": "no change in size",
        }[cause]
        return ArchChange(self.old, self.new, cause, shared, explanation)


@dataclass(frozen=True)
class _Part:
    """One arch's share of a .co file."""

    stored: int
    uncompressed: int
    method: str
    hash: str


def _parts(file: File | None) -> dict[str, _Part]:
    if not file or not file.is_co:
        return {}
    stored = shares(file, file.size)
    uncompressed = shares(file, sum(bundle.uncompressed_size for bundle in file.bundles))
    method = "+".join(sorted({bundle.compression for bundle in file.bundles}))
    digest = "".join(bundle.hash for bundle in file.bundles)
    archs = code_by_arch(*file.bundles)
    return {arch: _Part(stored[arch], uncompressed[arch], method, digest) for arch in archs}


def arch_changes(pairs: list[Pair]) -> dict[str, ArchChange]:
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for old_file, new_file in pairs:
        olds, news = _parts(old_file), _parts(new_file)
        for arch in olds.keys() | news.keys():
            tally, old, new = tallies[arch], olds.get(arch), news.get(arch)
            before, after = old.stored if old else 0, new.stored if new else 0
            tally.old += before
            tally.new += after
            if old and new:
                tally.add_shared(old, new)
            else:
                tally.effects["files"] += after - before
                tally.added += not old
                tally.removed += not new
    return {arch: tallies[arch].result() for arch in sorted(tallies)}


def parse_growth(limit: str | int) -> Callable[[int], float]:
    """From "5%" or "1MiB" to the bytes that a given size may grow by."""
    if percent := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", str(limit)):
        return lambda old: old * float(percent[1]) / 100
    try:
        size = parse_size(limit)
    except ValueError:
        raise SdkVerifyError(f"--max-growth {limit}: write such as 5% or 1MiB") from None
    return lambda old: size
