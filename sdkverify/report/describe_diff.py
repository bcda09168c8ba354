"""Describes the result of `diff`: what changed in a few lines, then sizes, causes and files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sdkverify.base.names import name_of, parents
from sdkverify.base.text import format_change, format_size, short_list
from sdkverify.report.document import Block, Lines, Row, Table, Tile, Treemap
from sdkverify.report.parts import (
    CHANGE_HEADERS,
    STEPS,
    change_cells,
    head_and_rest,
    more,
    under_folders,
)
from sdkverify.results import (
    ArchChange,
    ArchiveChange,
    DiffResult,
    FileChange,
    GroupChange,
    MetaChange,
    VersionChange,
)
from sdkverify.rocm.gpus import folded, oldest_first
from sdkverify.rocm.series import series_of

_GROUPS, _FILES, _TILES, _PHRASES = 8, 15, 12, 3
_PINS, _ARCHIVES = 5, 8
_COMMIT = re.compile(r"[\da-f]{40}")


def diff_lead(result: DiffResult) -> Iterator[str]:
    """Yield the opening lines: pins, versions and sizes, then what failed, was lost and saved."""
    yield from _meta(result.meta)
    sizes = [
        f"{label} {format_change(old, new)}" for label, old, new in _sizes(result) if old != new
    ]
    yield f"{_versions(result.versions)}; {', '.join(sizes) or 'no change in size'}"
    yield from _archive_lines(result.archives)
    if not result.ok:
        errors = [f.check for f in result.findings if f.severity == "error"]
        failed = errors or [f.check for f in result.findings if f.severity == "warning"]
        yield f"Fails: {short_list(list(dict.fromkeys(failed)))}{'' if errors else ' (--strict)'}"
    if result.lost:
        yield f"Lost: {_phrases(result.lost)}"
    if result.newly_needed:
        yield f"Now needs from the machine: {short_list(result.newly_needed)}"
    if result.gained:
        yield f"Gained: {_phrases(result.gained)}"
    for step, size in result.saved.items():
        if size > 0:
            yield f"Saved {format_size(size)} by {STEPS[step]}"
        else:
            yield f"Weaker compression of GPU code added {format_size(-size)}"
    debug, change = result.debug_growth, (result.unpacked.new or 0) - (result.unpacked.old or 0)
    if debug and abs(debug) >= abs(change) / 4:
        yield f"Debug information {'grew' if debug > 0 else 'shrank'} by {format_size(abs(debug))}"


def _meta(changes: Sequence[MetaChange]) -> Iterator[str]:
    """Yield a line for each of the first pins that changed, and one that names the rest."""
    shown, rest = head_and_rest(changes, _PINS)
    for change in shown:
        where = f" in {short_list(change.archives, 1)}" if change.archives else ""
        yield f"Changed {change.key}: {_value(change.old)} to {_value(change.new)}{where}"
    if rest:
        yield f"Also changed: {short_list(list(dict.fromkeys(each.key for each in rest)), 10)}"


def _value(value: str | None) -> str:
    """Return a meta value, with a commit cut as Git would."""
    if value is None:
        return "not set"
    return value[:12] if _COMMIT.fullmatch(value) else value


def _archive_lines(archives: Sequence[ArchiveChange]) -> Iterator[str]:
    """Yield how many archives changed, and those with another name or compression."""
    if tally := Counter(archive.status for archive in archives):
        yield f"Archives: {', '.join(f'{n} {status}' for status, n in sorted(tally.items()))}"
    renamed = [
        f"{archive.old_name} to {archive.name}"
        for archive in archives
        if archive.old_name and series_of(archive.old_name) != series_of(archive.name)
    ]
    if renamed:
        yield f"Renamed: {short_list(renamed, 1)}"
    for change in sorted({change for archive in archives for change in archive.compression}):
        names = [archive.name for archive in archives if change in archive.compression]
        yield f"Compression of GPU code went from {change} in {short_list(names, 2)}"


def _archives(archives: Sequence[ArchiveChange]) -> Table:
    """Return the table of the archives whose download size changed most."""

    def sizes(some: Sequence[ArchiveChange]) -> tuple[int, int]:
        return sum(a.download.old or 0 for a in some), sum(a.download.new or 0 for a in some)

    def rank(archive: ArchiveChange) -> tuple[bool, int]:
        old, new = sizes([archive])
        return archive.status == "same", -abs(new - old)

    shown, rest = head_and_rest(sorted(archives, key=rank), _ARCHIVES)
    rows: list[Row] = [[a.name, *change_cells(*sizes([a])), a.status] for a in shown]
    if rest:
        rows.append([more(rest, "archive"), *change_cells(*sizes(rest)), ""])
    return Table("Downloads", ["archive", *CHANGE_HEADERS, "files"], "lrrrl", rows)


def _versions(versions: VersionChange) -> str:
    """Return the ROCm and HIP versions of both sides as one phrase."""
    old, new, parts = versions.old, versions.new, []
    for product, was, now in (("ROCm", old.rocm, new.rocm), ("HIP", old.hip, new.hip)):
        if was != now:
            parts.append(f"{product} {was or 'not stated'} to {now or 'not stated'}")
        elif was:
            parts.append(f"{product} {was} on both sides")
    return ", ".join(parts) or "No version stated"


def _phrases(phrases: Sequence[str]) -> str:
    """Join the first few phrases, and count the rest."""
    shown, rest = head_and_rest(phrases, _PHRASES)
    return "; ".join([*shown, f"and {len(rest):,} more"] if rest else shown)


def _sizes(result: DiffResult) -> Iterator[tuple[str, int, int]]:
    """Yield the label, old value and new value of each size that both sides have."""
    for label, change in (("download", result.download), ("unpacked", result.unpacked)):
        if change.old is not None and change.new is not None:
            yield label, change.old, change.new


def diff_blocks(result: DiffResult) -> Iterator[Block]:
    """Yield the body of the report: sizes, causes, archs, folders and files."""
    sizes = [[label, *change_cells(old, new)] for label, old, new in _sizes(result)]
    yield Table("", ["size", *CHANGE_HEADERS], "lrrr", sizes)
    yield _archives(result.archives)
    if not result.files:
        is_same_set = all(each.status not in ("added", "removed") for each in result.archives)
        where = "" if is_same_set else " in the archives that both sides have"
        yield Lines([f"No file differs{where}."])
        return
    yield Lines(list(_causes(result)))
    if any(change.cause != "none" for change in result.archs.values()):
        headers = ["arch", *CHANGE_HEADERS, "shared", "stored", "raw", "cause"]
        rows = [_arch_row(arch, result.archs[arch]) for arch in oldest_first(result.archs)]
        title = ".co files by arch, and how the shared stems changed as stored and uncompressed"
        yield Table(title, headers, "lrrrrrrl", rows, detail=True)
    yield _treemap(result)
    yield _groups(result.groups)
    yield _files(result.files)


def _rest_row(rest: Sequence[FileChange | GroupChange], noun: str) -> list[str]:
    """Return one row for all that are not shown, so that the columns still add up."""
    old, new = sum(each.old_size for each in rest), sum(each.new_size for each in rest)
    return [more(rest, noun), *change_cells(old, new)]


def _groups(groups: Sequence[GroupChange]) -> Table:
    """Return the table of the folders that changed most."""
    changed = sum(group.old_size != group.new_size for group in groups)
    shown, rest = head_and_rest(groups, min(changed, _GROUPS))
    rows: list[Row] = [[g.path, *change_cells(g.old_size, g.new_size)] for g in shown]
    if rows and rest:
        rows.append(_rest_row(rest, "folder"))
    return Table("Folders", ["folder", *CHANGE_HEADERS], "lrrr", rows, detail=True)


def _files(files: Sequence[FileChange]) -> Table:
    """Return the table of the files that changed most."""
    shown, rest = head_and_rest(files, _FILES)
    cells = (
        (_label(f), [*change_cells(f.old_size, f.new_size), short_list(f.archives, 1)])
        for f in shown
    )
    rows = list(under_folders(cells))
    if rest:
        rows.append([*_rest_row(rest, "file"), ""])
    headers = ["file", *CHANGE_HEADERS, "only in"]
    return Table("Files that differ", headers, "lrrrl", rows, detail=True)


def _arch_row(arch: str, change: ArchChange) -> list[str]:
    """Return an arch's row in the table of .co files."""
    shared = change.shared
    sides = ((shared.old, shared.new), (shared.old_uncompressed, shared.new_uncompressed))
    drifts = [f"{new / old - 1:+.1%}" if old else "" for old, new in sides]
    return [arch, *change_cells(change.old, change.new), str(shared.stems), *drifts, change.cause]


def _label(file: FileChange) -> str:
    """Return a file's path, with a word on whether it was added, removed or moved."""
    if file.old_path:
        same_name = name_of(file.old_path) == name_of(file.path)
        return f"{file.path} ({'moved' if same_name else f'was {name_of(file.old_path)}'})"
    return file.path if file.status == "changed" else f"{file.path} ({file.status})"


def _causes(result: DiffResult) -> Iterator[str]:
    """Yield a line for each cause, about the arch that it changed most."""
    ranked = sorted(result.archs.items(), key=lambda item: -abs(item[1].new - item[1].old))
    by_cause = defaultdict(list)
    for arch, row in ranked:
        by_cause[row.cause].append(arch)
    for cause, (first, *others) in by_cause.items():
        if cause != "none":
            yield f"{first}: {result.archs[first].explanation}"
            if others:
                yield f"The same cause for {folded(others)}"


def _treemap(result: DiffResult) -> Treemap:
    """Return a treemap of the bytes that came and went, by folder and within it by file."""
    groups = {group.path for group in result.groups}
    by_group = defaultdict(list)
    for file in result.files:
        if file.old_size != file.new_size:
            by_group[next((f for f in parents(file.path) if f in groups), ".")].append(file)
    tiles = []
    for folder, files in by_group.items():
        shown, rest = head_and_rest(files, _TILES)
        parts = [_tile(name_of(file.path), [file]) for file in shown]
        parts.append(_tile(more(rest, "file"), rest))
        tiles.append(_tile(folder, files)._replace(parts=parts))
    return Treemap("Where the size changed; red grew, blue shrank", tiles)


def _tile(label: str, files: Sequence[FileChange]) -> Tile:
    """Return a tile as large as the changes of some files, and coloured by their sum."""
    changes = [file.new_size - file.old_size for file in files]
    size, net = sum(map(abs, changes)), sum(changes)
    return Tile(label, size, f"{'+' if net > 0 else ''}{format_size(net)}", net / (size or 1))
