"""A report for a terminal or a log, at most 100 columns wide."""

import re
import unicodedata
from collections.abc import Iterator

from sdkverify.report.document import Findings, Lines, Report, Table, finding_lines, inert, visible
from sdkverify.results import Finding

_WIDTH = 100
_COLOURS = {"error": "1;31", "warning": "1;33", "note": "36", "waived": "2", "title": "1"}
_INDENT = " " * 7
_NARROWEST = 36  # a column of names is not shortened below this; the table is split instead
_HALF = "\0"  # goes before each double-width character during layout, so that length is width


def _wrap(text: str, first: str, rest: str) -> Iterator[str]:
    """Break at a space, else after a slash, else anywhere, so that nothing is lost."""
    indent = first
    while len(indent + text) > _WIDTH:
        head = text[: _WIDTH - len(indent)].rstrip(_HALF)
        cut = head.rfind(" ") + 1
        if not cut or len(rest + text[cut:].partition(" ")[0]) > _WIDTH:
            cut = max(cut, head.rfind("/") + 1) or len(head)
        yield indent + text[:cut].rstrip()
        text, indent = inert(text[cut:]), rest
    yield indent + text


def _shorten(text: str, width: int) -> str:
    """Leave out folders and Tensile's boilerplate before anything that tells names apart."""
    for pattern, stand_in in (
        (r"TensileLibrary_", "..."),
        (r"^.*/(?=.)(\.\.\.)?", ".../"),
        (r"Contraction_l_|Cijk_Dijk_", ""),
    ):
        if len(text) > width:
            text = re.sub(pattern, stand_in, text)
    if len(text) <= width:
        return text
    head = width // 3
    return f"{text[:head]}...{text[head + 4 - width :]}"


class _Writer:
    def __init__(self, encoding: str, colour: bool) -> None:
        self._encoding, self._colour = encoding, colour

    def plain(self, text: str) -> str:
        """Escaped before the layout, so that the escapes count towards the width."""
        text = visible(text).encode(self._encoding, "backslashreplace").decode(self._encoding)
        if not text.isascii():
            text = "".join(_HALF * (unicodedata.east_asian_width(c) in "WF") + c for c in text)
        return inert(text)

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if self._colour else text

    def lines(self, text: str, first: str = "", rest: str = "  ") -> list[str]:
        return list(_wrap(self.plain(text), first, rest))

    def finding(self, finding: Finding) -> Iterator[str]:
        severity = finding.severity
        heading, *more = self.lines(f"{severity}  {finding.check}  {finding.path}", "", _INDENT)
        yield self.paint(severity, severity) + heading[len(severity) :]
        yield from more
        for line in finding_lines(finding, 5):
            yield from self.lines(line, _INDENT, _INDENT)

    def table(self, table: Table) -> Iterator[str]:
        if table.title:
            yield self.paint(table.title, "title")
        rows = [[self.plain(cell) for cell in row] for row in (table.headers, *table.rows)]
        # tabulate gives a header two spare columns, and puts two between columns.
        widths = [max(len(c[0]) + 2, *map(len, c)) + 2 for c in zip(*rows, strict=True)]
        shown = [i for i in range(len(widths)) if any(row[i] for row in rows)]
        while sum(widths[i] for i in shown) - 2 > _WIDTH and max(widths) > _NARROWEST:
            widths[widths.index(max(widths))] -= 1
        parts = [shown[:1]]
        for column in shown[1:]:
            if sum(widths[i] for i in parts[-1]) + widths[column] - 2 > _WIDTH:
                parts.append(shown[:1])
            parts[-1].append(column)
        for number, columns in enumerate(parts):
            cells = [[_shorten(row[i], widths[i] - 2) for i in columns] for row in rows]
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
    return "\n\n".join("\n".join(lines) for lines in paragraphs).replace(_HALF, "") + "\n"
