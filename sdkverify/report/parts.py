"""Pieces that the reports of several commands share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import TypeVar

from sdkverify.base.names import folder_of, name_of
from sdkverify.base.text import count, format_change, format_size
from sdkverify.report.document import Block, Code, Heading, Listing, Row, Styled, Table, TableCell
from sdkverify.results import Advice, Step

T = TypeVar("T")

STEPS: dict[Step, str] = {
    "rules": "the keep and drop rules",
    "archs": "dropping other archs' files",
    "gemm": "dropping other GEMM types",
    "entries": "dropping other archs' code from bundles",
    "compression": "compressing GPU code",
}
CHANGE_HEADERS = ("old", "new", "change")
_LONG_PATH, _LONG_NAME = 60, 52
_ADVICE = {
    "unused": "drop unused files",
    "debug": "drop debug information",
    "shrink": "compress GPU code",
    "archs": "drop other archs",
}
_WHERE = {"[[": "add to the rules file", "--": "pass to trim or pack"}  # by how a `how` starts


def download_cell(size: int | None) -> str:
    """Return the cell for a download size, which is empty where that is not known."""
    return "" if size is None else format_size(size)


def advice_blocks(advice: Sequence[Advice]) -> Iterator[Block]:
    """Yield the table of what could go, and then each rule, flag or command that does it."""
    rows: list[Row] = []
    steps = defaultdict(list)
    for each in advice:
        sizes = format_size(each.size), download_cell(each.download)
        rows.append([_ADVICE[each.kind], *sizes, _names(each.paths)])
        steps[each.how].append(_ADVICE[each.kind])
    yield Table("Could go", ["step", "size", "download", "files"], "lrrl", rows)
    for how, its_steps in steps.items():
        where = _WHERE.get(how[:2], "run at the top of the tree")
        if "--assume-zstd" in how:
            where += ", if your users' ROCm reads zstd"
        yield Code(f"To {' and '.join(its_steps)}, {where}:", how.split("\n"))


def _names(paths: Sequence[str]) -> Listing:
    """Return a cell that names the first few files, if their names fit, and counts the rest."""
    names = list(takewhile(lambda name: len(name) <= _LONG_NAME, map(name_of, paths[:5])))
    rest = len(paths) - len(names)
    return Listing([*names, count(rest, "more file" if names else "file")] if rest else names)


def change_cells(old: int, new: int) -> list[str]:
    """Return the cells that go under CHANGE_HEADERS."""
    return [format_size(old), format_size(new), format_change(old, new)]


def head_and_rest(items: Sequence[T], most: int) -> tuple[Sequence[T], Sequence[T]]:
    """Split items into the first `most`, and the rest, which is to become one row.

    A rest of one item would be no gain, so it stays with the others.
    """
    return (items, ()) if len(items) <= most + 1 else (items[:most], items[most:])


def more(rest: Sequence[object], noun: str) -> str:
    """Return the label of the row that stands for the rest, such as "(3 more files)"."""
    return f"({count(len(rest), f'more {noun}')})"


def under_folders(files: Iterable[tuple[str, Sequence[TableCell]]]) -> Iterator[Row]:
    """Yield a row for each file. A folder of several, or with a long path, becomes a heading."""
    by_folder = defaultdict(list)
    for path, cells in files:
        by_folder[folder_of(path)].append((path, cells))
    for folder, rows in by_folder.items():
        if folder and (len(rows) > 1 or len(rows[0][0]) > _LONG_PATH):
            yield Heading(f"{folder}/")
            yield from ([Styled(name_of(path), "item"), *cells] for path, cells in rows)
        else:
            yield from ([path, *cells] for path, cells in rows)
