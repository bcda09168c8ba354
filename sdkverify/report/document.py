"""What a report is made of. A command describes its report once, and each format draws it.

Every string here is plain and untrusted; the formats do the escaping.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sdkverify.base.text import short_list
from sdkverify.results import Finding
from sdkverify.rocm.gpus import PRODUCTS, folded, oldest_first


class Lines(NamedTuple):
    """A block of plain lines."""

    lines: Sequence[str]


class Code(NamedTuple):
    """A block to be copied, whose lines are never wrapped, under a sentence that says where to."""

    caption: str
    lines: Sequence[str]


class Styled(NamedTuple):
    """A cell that stands out: all there, partly there, absent, at fault, or under another row."""

    text: str
    style: Literal["full", "part", "none", "bad", "item"]


class Listing(NamedTuple):
    """A cell in the last column, which may be wrapped between its items."""

    items: Sequence[str]


class Heading(NamedTuple):
    """A row across all columns, such as the folder of the files below it."""

    text: str


TableCell = str | Styled | Listing
Row = Sequence[TableCell] | Heading


def text_of(cell: TableCell) -> str:
    """Return a cell's text without its style."""
    if isinstance(cell, Listing):
        return ", ".join(cell.items)
    return cell.text if isinstance(cell, Styled) else cell


class Table(NamedTuple):
    """A block of rows under headers.

    `align` has an `l` or an `r` for each column. A `detail` table is collapsed in Markdown.
    """

    title: str
    headers: Sequence[str]
    align: str
    rows: Sequence[Row]
    detail: bool = False

    @property
    def cells(self) -> list[Sequence[TableCell]]:
        """Return the rows that are not headings."""
        return [row for row in self.rows if not isinstance(row, Heading)]

    def only(self, columns: Sequence[int]) -> "Table":
        """Return the table with only these columns."""
        return self._replace(
            headers=[self.headers[i] for i in columns],
            align="".join(self.align[i] for i in columns),
            rows=[r if isinstance(r, Heading) else [r[i] for i in columns] for r in self.rows],
        )

    def without_empty_columns(self) -> "Table":
        """Return the table without the columns that have no text.

        The first always stays, and so does the last if no other would.
        """
        cells, others = self.cells, range(1, len(self.headers))
        used = [i for i in others if any(text_of(row[i]) for row in cells)]
        return self.only([0, *(used or others[-1:])])


class Findings(NamedTuple):
    """A block of findings, which each format lays out in its own way."""

    findings: Sequence[Finding]


class Tile(NamedTuple):
    """An area of a treemap. `growth`, from -1 to 1, colours it; without, its group does."""

    label: str
    size: int
    note: str
    growth: float | None = None
    parts: Sequence["Tile"] = ()


class Treemap(NamedTuple):
    """A block that shows sizes as areas. Only HTML draws it."""

    title: str
    tiles: Sequence[Tile]


Block = Lines | Code | Table | Findings | Treemap


class Report(NamedTuple):
    """All that is shown of one result.

    `verdict` is empty for a command that judges nothing. `lead` has the lines to read first, and
    `footer` is the last line: the counts of findings and of what was examined. Markdown starts
    with `opening`, and leaves out the block of which that is the fuller form. `alias` is
    another name of the command, for a heading. `ending` comes after all other blocks, even those
    that Markdown collapses.
    """

    command: str
    subject: str
    verdict: str
    blocks: Sequence[Block]
    footer: str
    lead: Sequence[str] = ()
    opening: Table | None = None
    alias: str = ""
    ending: Sequence[Block] = ()


class Page(NamedTuple):
    """The reports of one command on one source or several, and the verdict on them all."""

    verdict: str
    reports: Sequence[Report]

    @property
    def command(self) -> str:
        """Return the command that all the reports are of."""
        return self.reports[0].command

    @property
    def title(self) -> str:
        """Return the page's heading, without the verdict."""
        return f"sdkverify {self.reports[0].alias or self.command}"


_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Spell out line breaks, terminal escapes, bidi overrides and what XML cannot hold."""
    if text.isprintable():
        return text
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def inert(line: str) -> str:
    """Return a line so changed that GitHub's runner will not take it for a workflow command."""
    return re.sub(r"^(\s*):(?=:)", r"\1: ", line).replace("##[", "## [")


def finding_lines(finding: Finding, most: int) -> list[str]:
    """Return all of a finding below its heading, with at most `most` files in each list."""
    lines = [message_of(finding)]
    if products := [PRODUCTS[arch][0] for arch in oldest_first(finding.archs) if arch in PRODUCTS]:
        lines.append(f"GPUs such as: {', '.join(products[-3:])}")
    paths = [path.removeprefix(f"{finding.path}/") for path in finding.paths]
    named = {finding.path, *finding.message.replace(",", " ").split()}
    if not named.issuperset(paths):
        lines += paths[:most]
        if len(paths) > most:
            lines.append(f"and {len(paths) - most:,} more")
    users = finding.needed_by
    if len(users) > 1 or (users and users[0].rpartition("/")[2] not in finding.message):
        lines.append(f"Needed by: {short_list(users, most)}")
    if finding.archives not in ((), (finding.path,)):
        lines.append(f"Only in: {short_list(finding.archives, most)}")
    return lines + advice_lines(finding)


def message_of(finding: Finding) -> str:
    """Return a finding's message, with whole families of archs under their names."""
    return finding.message.replace(", ".join(finding.archs), folded(finding.archs))


def advice_lines(finding: Finding) -> list[str]:
    """Return the last lines of a finding: what users see and the fix, or why it is waived."""
    if finding.severity == "waived":
        return [finding.fix]
    advice = {"Users see": finding.symptom, "Fix": finding.fix}
    return [f"{label}: {text}" for label, text in advice.items() if text]
