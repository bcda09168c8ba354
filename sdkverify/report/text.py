"""A report for a terminal or a log, at most 100 columns wide."""

import re
import unicodedata
from collections.abc import Iterator

from sdkverify.report.document import Findings, Lines, Report, Table, finding_lines, inert, visible
from sdkverify.results import Finding

WIDTH = 100

_COLOURS = {"error": "1;31", "warning": "1;33", "note": "36", "waived": "2", "title": "1"}
_INDENT = " " * 7
_NARROWEST = 36  # a column of names is not shortened below this; the table is split instead


def _width(text: str) -> int:
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide


def _fitting(text: str, width: int) -> int:
    """How many of the first characters fit."""
    count = min(len(text), width)
    while _width(text[:count]) > width:
        count -= 1
    return count


def _wrap(text: str, first: str = "", rest: str = "  ") -> Iterator[str]:
    """Break at a space, else after a slash, else anywhere, so that nothing is lost."""
    indent = first
    while _width(indent + text) > WIDTH:
        head = text[: _fitting(text, WIDTH - len(indent))]
        cut = head.rfind(" ") + 1
        if not cut or _width(rest + text[cut:].partition(" ")[0]) > WIDTH:
            cut = max(cut, head.rfind("/") + 1) or len(head)
        yield indent + text[:cut].rstrip()
        text, indent = text[cut:], rest
    yield indent + text


def _shorten(text: str, width: int) -> str:
    """Leave out folders and Tensile's boilerplate before anything that tells names apart."""
    for pattern, stand_in in (
        (r"TensileLibrary_", "..."),
        (r"^.*/(?=.)(\.\.\.)?", ".../"),
        (r"Contraction_l_|Cijk_Dijk_", ""),
    ):
        if _width(text) > width:
            text = re.sub(pattern, stand_in, text)
    if _width(text) <= width:
        return text
    head = (width - 3) // 3
    tail = _fitting(text[::-1], width - 3 - head)
    return f"{text[: _fitting(text, head)]}...{text[len(text) - tail :]}"


class _Writer:
    def __init__(self, encoding: str, colour: bool) -> None:
        self._encoding, self._colour = encoding, colour

    def plain(self, text: str) -> str:
        """Escaped before the layout, so that the escapes count towards the width."""
        encoded = visible(text).encode(self._encoding, "backslashreplace")
        return encoded.decode(self._encoding).replace("##[", "## [")

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if self._colour else text

    def lines(self, text: str, first: str = "", rest: str = "  ") -> list[str]:
        wrapped = list(_wrap(self.plain(text), first, rest))
        return [inert(line)[:WIDTH] if line.lstrip().startswith("::") else line for line in wrapped]

    def finding(self, finding: Finding) -> Iterator[str]:
        heading, *more = self.lines(
            f"{finding.severity}  {finding.check}  {finding.path}", "", _INDENT
        )
        yield self.paint(finding.severity, finding.severity) + heading[len(finding.severity) :]
        yield from more
        for line in finding_lines(finding, 5):
            yield from self.lines(line, _INDENT, _INDENT)

    def table(self, table: Table) -> Iterator[str]:
        if table.title:
            yield self.paint(table.title, "title")
        rows = [[self.plain(cell) for cell in row] for row in (table.headers, *table.rows)]
        # tabulate gives a header two spare columns, and puts two between columns.
        widths = [max(_width(c[0]) + 2, *map(_width, c)) + 2 for c in zip(*rows, strict=True)]
        shown = [i for i in range(len(widths)) if any(row[i] for row in rows)]
        while (over := sum(widths[i] for i in shown) - 2 - WIDTH) > 0:
            widest = max(shown, key=widths.__getitem__)
            if widths[widest] <= _NARROWEST:
                break
            widths[widest] -= min(over, 4, widths[widest] - _NARROWEST)
        parts = [shown[:1]]
        for column in shown[1:]:
            if sum(widths[i] for i in parts[-1]) + widths[column] - 2 > WIDTH:
                parts.append(shown[:1])
            parts[-1].append(column)
        for number, columns in enumerate(parts):
            cells = [
                [inert(_shorten(row[i], widths[i] - 2 - row[i].startswith("::"))) for i in columns]
                for row in rows
            ]
            yield from [""] * bool(number)
            yield from self._draw(cells, [table.align[i] for i in columns])

    def _draw(self, cells: list[list[str]], align: list[str]) -> Iterator[str]:
        from tabulate import tabulate

        colalign = ["right" if side == "r" else "left" for side in align]
        drawn = tabulate(cells[1:], cells[0], disable_numparse=True, colalign=colalign)
        for line in drawn.split("\n"):
            line = inert(line).rstrip()
            yield re.sub(r"NOT Z[A-Z]+$|MISSING$", lambda m: self.paint(m[0], "error"), line)


def render_text(report: Report, encoding: str = "utf-8", colour: bool = False) -> str:
    writer = _Writer(encoding, colour)
    paragraphs: list[list[str]] = []
    for block in report.blocks:
        if isinstance(block, Lines):
            paragraphs.append([line for text in block.lines for line in writer.lines(text)])
        elif isinstance(block, Table):
            paragraphs.append(list(writer.table(block)))
        elif isinstance(block, Findings):
            paragraphs += (list(writer.finding(finding)) for finding in block.findings)
    if report.footer:
        paragraphs.append(writer.lines(report.footer))
    return "\n\n".join("\n".join(lines) for lines in paragraphs) + "\n"
