"""A report for a pull request comment or a step summary: a verdict, and the detail collapsed."""

import re
from collections.abc import Iterator, Sequence

from sdkverify.report.document import Findings, Lines, Report, Table, finding_lines, visible
from sdkverify.results import Finding

_COMMENT_LIMIT = 65_536
_SHOWN = 5
_LONGEST_TEXT = 400

# Markup, non-ASCII, `_` where it can start emphasis, and what forms a link or a workflow command.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|&#!~$@]|[^ -~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=[:/])|(?<=www)\."
)


def escape(text: str) -> str:
    text = visible(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")
    text = _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", text)
    return text.replace("&#64;", "&#64;&#8203;")  # GitHub finds mentions after decoding entities


def _headline(finding: Finding) -> str:
    subject = f"**{finding.severity}** `{finding.check}` {escape(finding.path)}"
    return f"- {subject}: {escape(finding.message)}"


def _table(table: Table, rows: Sequence[Sequence[str]]) -> str:
    from tabulate import tabulate

    cells = [[escape(cell) for cell in row] for row in (table.headers, *rows)]
    align = ["right" if side == "r" else "left" for side in table.align]
    drawn = tabulate(cells[1:], cells[0], "pipe", disable_numparse=True, colalign=align)
    drawn = re.sub("-{4,}(?=:?\\|)", "---", re.sub(" {2,}", " ", drawn))
    left_out = len(table.rows) - len(rows)
    return drawn + f"\n\nand {left_out:,} more rows" * bool(left_out)


def _sections(report: Report, most: int) -> Iterator[tuple[str, str]]:
    """Pieces of Markdown, each with the title to collapse it under, or none."""
    for block in report.blocks:
        if isinstance(block, Lines):
            yield "", "\n".join(f"- {escape(line)}" for line in block.lines[:most])
        elif isinstance(block, Table):
            collapse = block.detail or len(block.rows) > 10
            yield (block.title or "Details") * collapse, _table(block, block.rows[:most])
        elif isinstance(block, Findings):
            lines = list(map(_headline, block.findings[:_SHOWN]))
            rest = len(block.findings) - _SHOWN
            yield "", "\n".join(lines + [f"- and {rest:,} more"] * (rest > 0))
            lines = []
            for finding in block.findings[:most]:
                lines.append(_headline(finding))
                lines += (f"  - {escape(line)}" for line in finding_lines(finding, 10)[1:])
            yield "Findings, with their fixes", "\n".join(lines)


def render_markdown(report: Report) -> str:
    """The first line is a marker, by which a workflow can find its comment and update it."""
    verdict = "passed" if report.ok else "failed"
    head = [
        f"<!-- sdkverify:{report.command} -->\n### sdkverify {report.command} {verdict}",
        ": ".join(escape(text) for text in (report.subject, report.footer) if text),
    ]
    for most in (200, 40, 5):
        sections = list(_sections(report, most))
        parts = head + [body for title, body in sections if not title]
        for title, body in sections:
            if title:
                parts.append(f"<details><summary>{title}</summary>\n\n{body}\n\n</details>")
        text = "\n\n".join(filter(None, parts)) + "\n"
        if len(text) <= _COMMENT_LIMIT:
            return text
    return "\n\n".join(head) + "\n"
