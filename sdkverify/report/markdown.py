"""Draws a report for a pull request comment or a step summary, with the detail collapsed."""

import re
from collections.abc import Iterator, Sequence

from sdkverify.report.document import (
    Block,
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
from sdkverify.report.html import preformatted

_COMMENT_LIMIT = 65_536
_SHOWN = 5
_LONGEST_TEXT = 400

# Markup, non-ASCII, `_` where it can start emphasis, and what forms a link or a workflow command.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|&#!~$@]|[^ -~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=[:/])|(?<=www)\."
)


def escape(text: str) -> str:
    """Return untrusted text as ASCII that forms no markup, link or mention. Long text is cut."""
    text = visible(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")
    text = _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", text)
    return text.replace("&#64;", "&#64;&#8203;")  # GitHub finds mentions after decoding entities


def _headline(entry: Folded) -> str:
    subject = f"**{entry.severity}** `{entry.check}` {escape(entry.subject)}"
    return f"- {subject}: {escape(entry.lines[0])}{' ...' if entry.size > 1 else ''}"


def _rest(entries: Sequence[Folded], advice: str = "") -> list[str]:
    """Return the bullet that counts the findings of entries that are not shown, if any."""
    return [f"- and {sum(entry.size for entry in entries):,} more{advice}"] if entries else []


def _cell(cell: TableCell) -> str:
    if isinstance(cell, Listing):
        return ", ".join(map(escape, cell.items))
    text = escape(text_of(cell))
    if isinstance(cell, Styled):
        return {"bad": f"**{text}**", "item": f"&emsp;{text}"}.get(cell.style, text)
    return text


def _table(table: Table, most: int) -> str:
    """Return a table of at most `most` rows.

    It is unpadded, since a comment's length is limited.
    """
    rows = [list(map(escape, table.headers)), ["--:" if a == "r" else ":--" for a in table.align]]
    for row in table.rows[:most]:
        if isinstance(row, Heading):
            rows.append([f"**{escape(row.text)}**", *("" for _ in table.headers[1:])])
        else:
            rows.append(list(map(_cell, row)))
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if len(table.rows) > most:
        lines.append(f"\nand {len(table.rows) - most:,} more rows")
    return "\n".join(lines)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def _code(lines: Sequence[str], most: int) -> str:
    """Return a code block, whole or not at all. A fence can escape nothing, and HTML can."""
    if len(lines) > most:
        return f"({len(lines):,} lines, which the other formats show)"
    text = "\n".join(inert(visible(line)) for line in lines)
    return f"```\n{text}\n```" if text.isascii() and "`" not in text else preformatted(lines)


def _sections(blocks: Sequence[Block], most: int) -> Iterator[tuple[str, str]]:
    """Yield a title and a piece of Markdown for each block.

    A piece with a title is to be collapsed.
    """
    for block in blocks:
        if isinstance(block, Lines):
            yield "", _bullets(block.lines[:most])
        elif isinstance(block, Code):
            caption, code = escape(block.caption), _code(block.lines, most)
            yield (caption, code) if len(block.lines) > 20 else ("", f"{caption}\n\n{code}")
        elif isinstance(block, Table):
            title, table = escape(block.title), _table(block, most)
            if block.detail or len(block.rows) > 10:
                yield title or f"By {escape(block.headers[0])}", table
            else:
                yield "", f"**{title}**\n\n{table}" if title else table
        elif isinstance(block, Findings):
            entries = folded_entries(block.findings, 10)
            yield "", "\n".join([*map(_headline, entries[:_SHOWN]), *_rest(entries[_SHOWN:])])
            lines = []
            for entry in entries[:most]:
                lines += [_headline(entry), *(f"  - {escape(line)}" for line in entry.lines[1:])]
            lines += _rest(entries[most:], "; --format json lists them all")
            yield "Findings, with their fixes", "\n".join(lines)


def _subject(report: Report) -> str:
    return ": ".join(escape(text) for text in (report.subject, report.footer) if text)


def _body(report: Report, most: int) -> Iterator[str]:
    """Yield the paragraphs of one report, with the collapsed ones just before its ending."""
    if opening := report.opening:
        yield _table(opening, most)
        others = [b for b in report.blocks if not isinstance(b, Table) or b.title != opening.title]
        report = report._replace(blocks=others)
    yield _bullets(report.lead)
    yield _subject(report)
    sections = sorted(_sections(report.blocks, most), key=lambda section: bool(section[0]))
    for title, body in (*sections, *_sections(report.ending, most)):
        yield f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if title else body


def render_markdown(page: Page) -> str:
    """Return the reports as Markdown, with as many rows as fit in a comment.

    The first line is a marker, by which a workflow can find its comment and update it.
    """
    head = f"<!-- sdkverify:{page.command} -->\n### {page.title} {page.verdict}".rstrip()
    for most in (200, 40, 5):
        parts = [head]
        for report in page.reports:
            if len(page.reports) > 1:
                parts.append(f"#### {escape(report.subject)} {report.verdict}".rstrip())
            parts += _body(report, most)
        text = "\n\n".join(filter(None, parts)) + "\n"
        if len(text) <= _COMMENT_LIMIT:
            return text
    subjects = "\n\n".join([head, *map(_subject, page.reports)]) + "\n"
    return subjects[:_COMMENT_LIMIT].rpartition("\n")[0] + "\n"
