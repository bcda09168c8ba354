"""A diff as blocks: sizes, then causes by arch, then groups and files."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.base.names import name_of
from sdkverify.base.sizes import format_change, format_size
from sdkverify.base.text import count, some
from sdkverify.report.document import Block, Lines, Table, Tile, Treemap
from sdkverify.results import ArchChange, DiffResult, FileChange, GroupChange
from sdkverify.rocm.layout import group_of

_GROUPS, _FILES, _TILES = 8, 15, 12
_HEADERS = ["old", "new", "change"]

Row = tuple[str, int, int]


def _cells(label: str, old: int, new: int) -> list[str]:
    return [label, format_size(old), format_size(new), format_change(old, new)]


def _folded(rows: list[Row], most: int, noun: str) -> list[list[str]]:
    """The first rows, and one for all the others, so that the columns still add up."""
    if len(rows) > most + 1:
        rest = rows[most:]
        tail = f"({count(len(rest), f'more {noun}')})"
        rows = [*rows[:most], (tail, sum(row[1] for row in rest), sum(row[2] for row in rest))]
    return [_cells(*row) for row in rows]


def diff_blocks(result: DiffResult) -> Iterator[Block]:
    if result.gained:
        yield Lines([f"Gained: {some(result.gained)}"])
    sizes = []
    for label, change in (("download", result.download), ("unpacked", result.unpacked)):
        if change.old is not None and change.new is not None:
            sizes.append(_cells(label, change.old, change.new))
    yield Table("", ["size", *_HEADERS], "lrrr", sizes)
    yield Lines(list(_causes(result)) if result.files else ["No file differs."])
    if not result.files:
        return
    headers = ["arch", *_HEADERS, "shared", "stored", "raw", "cause"]
    rows = [_arch_row(arch, change) for arch, change in result.archs.items()]
    title = ".co files by arch, and how the shared stems changed as stored and uncompressed"
    yield Table(title, headers, "lrrrrrrl", rows, True)
    by_group = defaultdict(list)
    for file in result.files:
        by_group[group_of(file.path)].append(file)
    yield Treemap(
        "Where the bytes are; red grew, blue shrank",
        [_group_tile(group, by_group[group.path]) for group in result.groups],
    )
    groups = [(group.path, group.old_size, group.new_size) for group in result.groups]
    changed = min(sum(old != new for _, old, new in groups), _GROUPS)
    yield Table("Groups", ["folder", *_HEADERS], "lrrr", _folded(groups, changed, "group"), True)
    files = [(_label(file), file.old_size, file.new_size) for file in result.files]
    yield Table(
        "Files that differ", ["file", *_HEADERS], "lrrr", _folded(files, _FILES, "file"), True
    )


def _arch_row(arch: str, change: ArchChange) -> list[str]:
    shared = change.shared
    sides = ((shared.old, shared.new), (shared.old_uncompressed, shared.new_uncompressed))
    drifts = [f"{new / old - 1:+.1%}" if old else "" for old, new in sides]
    return [*_cells(arch, change.old, change.new), str(shared.stems), *drifts, change.cause]


def _label(file: FileChange) -> str:
    if file.old_path:
        same_name = name_of(file.old_path) == name_of(file.path)
        return f"{file.path} ({'moved' if same_name else f'was {name_of(file.old_path)}'})"
    return file.path if file.status == "changed" else f"{file.path} ({file.status})"


def _causes(result: DiffResult) -> Iterator[str]:
    """One line for each cause, about the arch that it changed most."""
    ranked = sorted(result.archs.items(), key=lambda item: -abs(item[1].new - item[1].old))
    by_cause = defaultdict(list)
    for arch, row in ranked:
        by_cause[row.cause].append(arch)
    for cause, (first, *others) in by_cause.items():
        if cause != "none":
            yield f"{first}: {result.archs[first].explanation}"
            yield from [f"The same cause for {some(sorted(others))}"] if others else []


def _tile(label: str, old: int, new: int) -> Tile:
    size = max(old, new)
    note = format_size(new) if old == new else f"{format_size(new)}, {format_change(old, new)}"
    return Tile(label, size, note, (new - old) / (size or 1))


def _group_tile(group: GroupChange, files: list[FileChange]) -> Tile:
    shown = files[:_TILES]
    parts = [_tile(name_of(file.path), file.old_size, file.new_size) for file in shown]
    old = group.old_size - sum(file.old_size for file in shown)
    new = group.new_size - sum(file.new_size for file in shown)
    parts.append(_tile("other files" if shown else "unchanged", old, new))
    whole = _tile(group.path, group.old_size, group.new_size)
    return whole._replace(size=sum(part.size for part in parts), parts=parts)
