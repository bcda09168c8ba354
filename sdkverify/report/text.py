"""Draws a report for a terminal or a log: 100 columns wide, unless one name is longer."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from sdkverify.report.document import (
    Code,
    Findings,
    Heading,
    Lines,
    Listing,
    Page,
    Report,
    Styled,
    Table,
    TableCell,
    inert,
    text_of,
    visible,
)
from sdkverify.report.folding import Folded, folded_entries

_WIDTH = 100
_INDENT = " " * 7
_NAME_ROOM, _LIST_ROOM = 24, 36  # the least that a column of names and one of lists are given
# A space that textwrap does not break at and tabulate does not strip. `visible` escapes a user's.
_SPACE = "\uffff"
_COLOURS = {
    "error": ("red", ["bold"]),
    "bad": ("red", ["bold"]),
    "warning": ("yellow", ["bold"]),
    "note": ("cyan", []),
    "waived": (None, ["dark"]),
    "title": (None, ["bold"]),
}


def _wrap(text: str, width: int = _WIDTH, first: str = "", rest: str = "") -> list[str]:
    """Wrap text at spaces only. `first` and `rest` are the indents."""
    wrapper = textwrap.TextWrapper(
        width, first, rest, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text) or [""]


def _draw(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Return a table's lines: the first row as headers, a rule, and a line for each other row."""
    from tabulate import tabulate

    sides = ["right" if side == "r" else "left" for side in align]
    return tabulate(rows[1:], rows[0], disable_numparse=True, colalign=sides).split("\n")


def _room_left(headers: Sequence[str], widest: Sequence[str]) -> int:
    """Return the width that columns with these cells leave of a line, for one more column."""
    rule = _draw([headers, widest], "l" * len(headers))[1]
    return _WIDTH - len(f"{rule}  ")


class _TextWriter:
    """Lays out blocks as lines, in one encoding and with or without colour."""

    def __init__(self, encoding: str, colour: bool) -> None:
        self._encoding, self._colour = encoding, colour

    def plain(self, text: str) -> str:
        """Escape what a terminal or the encoding cannot show.

        This comes before the layout, so that the escapes count towards the width.
        """
        return inert(
            visible(text).encode(self._encoding, "backslashreplace").decode(self._encoding)
        )

    def paint(self, text: str, style: str) -> str:
        """Return text in the colour of a style, if colour is on."""
        if not self._colour or style not in _COLOURS:
            return text
        from termcolor import colored

        colour, attributes = _COLOURS[style]
        return colored(text, colour, attrs=attributes, force_color=True)

    def lines(self, text: str, first: str = "", rest: str = "  ") -> list[str]:
        """Return text escaped and wrapped. `first` and `rest` are the indents."""
        return _wrap(self.plain(text), _WIDTH, first, rest)

    def title(self, text: str) -> list[str]:
        """Return the lines of a title."""
        return [self.paint(line, "title") for line in self.lines(text)]

    def entry(self, entry: Folded) -> Iterator[str]:
        """Yield an entry's heading, and its indented detail."""
        severity = entry.severity
        heading, *more = self.lines(f"{severity}  {entry.check}  {entry.subject}", "", _INDENT)
        yield self.paint(severity, severity) + heading.removeprefix(severity)
        yield from more
        for line in entry.lines:
            yield from self.lines(line, _INDENT, _INDENT)

    def cell(self, cell: TableCell) -> str:
        """Return a cell's escaped text, with spaces that do not break where they must not."""
        if isinstance(cell, Listing):
            return ", ".join(self.plain(item).replace(" ", _SPACE) for item in cell.items)
        text = self.plain(text_of(cell))
        is_item = isinstance(cell, Styled) and cell.style == "item"
        return f"{_SPACE}{_SPACE}{text}" if is_item else text

    def _widest(self, table: Table) -> list[str]:
        """Return the longest cell of each column. A list can be wrapped, and so counts for less."""
        widest = [""] * len(table.headers)
        for row in table.cells:
            for column, cell in enumerate(row):
                text = self.cell(cell)[: _LIST_ROOM if isinstance(cell, Listing) else None]
                widest[column] = max(widest[column], text, key=len)
        return widest

    def table(self, table: Table) -> Iterator[str]:
        """Yield a table's lines. Columns that do not fit go into a further table below."""
        if table.title:
            yield from self.title(table.title)
        headers, widest = list(map(self.plain, table.headers)), self._widest(table)
        least = len(max(f"{headers[0]}  ", widest[0][:_NAME_ROOM], key=len))
        start = 1
        for end in range(2, len(headers)):
            if _room_left(headers[start : end + 1], widest[start : end + 1]) < least:
                yield from self._fitted(table.only([0, *range(start, end)]))
                yield ""
                start = end
        yield from self._fitted(table.only([0, *range(start, len(headers))]))

    def _fitted(self, table: Table) -> Iterator[str]:
        """Yield the lines of a table whose columns fit side by side.

        A name too long for the first column gets a line of its own, and a last list is wrapped.
        """
        headers, widest = list(map(self.plain, table.headers)), self._widest(table)
        name_room = max(_room_left(headers[1:], widest[1:]), _NAME_ROOM)
        names = [self.cell(row[0]) for row in table.cells]
        widest[0] = max((name for name in names if len(name) <= name_room), key=len, default="")
        list_room = max(_room_left(headers[:-1], widest[:-1]), _LIST_ROOM)

        grid = [headers]
        above: dict[int, list[str]] = {}  # lines that stand outside the columns, by the next row
        for row in table.rows:
            before = above.setdefault(len(grid), [])
            if isinstance(row, Heading):
                before += self.title(row.text)
                continue
            columns = [[self.cell(cell)] for cell in row]
            if len(columns[0][0]) > name_room:
                before += _wrap(columns[0].pop(), rest="    ")
            if isinstance(row[-1], Listing):
                columns[-1] = _wrap(columns[-1][0], list_room)
            for column, cell in zip(columns, row, strict=True):
                if isinstance(cell, Styled):
                    column[:] = (self.paint(text, cell.style) for text in column)
            grid += map(list, zip_longest(*columns, fillvalue=""))
        head, rule, *body = _draw(grid, table.align)
        yield from (head, rule)
        for number, line in enumerate(body, 1):
            yield from above.get(number, ())
            yield line

    def paragraphs(self, report: Report) -> Iterator[list[str]]:
        """Yield the lines of each paragraph of a report."""
        for block in (Lines(report.lead), *report.blocks, *report.ending, Lines([report.footer])):
            if isinstance(block, Lines):
                yield [line for text in block.lines if text for line in self.lines(text)]
            elif isinstance(block, Code):
                yield [*self.lines(block.caption), *map(self.plain, block.lines)]
            elif isinstance(block, Table):
                yield list(self.table(block))
            elif isinstance(block, Findings):
                yield from (list(self.entry(entry)) for entry in folded_entries(block.findings, 5))


def render_text(page: Page, encoding: str = "utf-8", colour: bool = False) -> str:
    """Return the reports as text, escaping what `encoding` cannot hold."""
    writer = _TextWriter(encoding, colour)
    paragraphs: list[list[str]] = []
    for report in page.reports:
        if len(page.reports) > 1:
            paragraphs.append(writer.title(f"== {report.subject}"))
        paragraphs += writer.paragraphs(report)
    if len(page.reports) > 1 and page.verdict:
        paragraphs.append(writer.title(f"== {page.command} {page.verdict}"))
    text = "\n\n".join("\n".join(lines) for lines in paragraphs if lines).replace(_SPACE, " ")
    return "".join(f"{inert(line).rstrip()}\n" for line in text.split("\n"))
