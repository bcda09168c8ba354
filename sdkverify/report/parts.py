"""Pieces that the reports of several commands share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from sdkverify.base.names import folder_of, name_of
from sdkverify.base.text import count, format_change, format_size, short_list
from sdkverify.report.document import Block, Heading, Lines, Listing, Row, Styled, Table, TableCell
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
_LONG_PATH = 60
_ADVICE = {
    "unused": "nothing needs",
    "debug": "debug information in",
    "shrink": "GPU code that is not zstd in",
    "archs": "other archs' code and data in",
}


def download_cell(size: int | None) -> str:
    """Return the cell for a download size, which is empty where that is not known."""
    return "" if size is None else format_size(size)


def advice_blocks(advice: Sequence[Advice]) -> Iterator[Block]:
    """Yield the table of what could go, and how to make each of its rows go."""
    rows: list[Row] = []
    for each in advice:
        what = f"{_ADVICE[each.kind]} {short_list([name_of(path) for path in each.paths], 5)}"
        sizes = [format_size(each.size), download_cell(each.download)]
        rows.append([each.kind, *sizes, Listing(what.split(", "))])
    yield Table("Could go", ["kind", "size", "download", "what"], "lrrl", rows)
    for each in advice:
        yield Lines([f"For {each.kind}:", *each.how.splitlines()])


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
