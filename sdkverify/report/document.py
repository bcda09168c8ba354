"""What a report is made of. A command describes its report once, and each format draws it.

Every string here is plain and untrusted; the formats do the escaping.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sdkverify.base.text import some
from sdkverify.results import Finding


class Lines(NamedTuple):
    lines: Sequence[str]


class Table(NamedTuple):
    """`align` has an `l` or an `r` for each column. A `detail` table is collapsed in Markdown."""

    title: str
    headers: Sequence[str]
    align: str
    rows: Sequence[Sequence[str]]
    detail: bool = False


class Findings(NamedTuple):
    findings: Sequence[Finding]


class Tile(NamedTuple):
    """An area of a treemap. `growth`, from -1 to 1, colours it; without, its group does."""

    label: str
    size: int
    note: str
    growth: float | None = None
    parts: Sequence["Tile"] = ()


class Treemap(NamedTuple):
    """Drawn only in HTML."""

    title: str
    tiles: Sequence[Tile]


Block = Lines | Table | Findings | Treemap


class Report(NamedTuple):
    """`footer` is the last line: the counts of findings and of what was examined."""

    command: str
    subject: str
    ok: bool
    blocks: Sequence[Block]
    footer: str


_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Spell out line breaks, terminal escapes, bidi overrides and what XML cannot hold."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def inert(line: str) -> str:
    """A line that GitHub's runner will not take for a workflow command."""
    return re.sub(r"^(\s*):(?=:)", r"\1: ", line).replace("##[", "## [")


def finding_lines(finding: Finding, most: int) -> list[str]:
    """All of a finding below its heading, with at most `most` files in each list."""
    lines = [finding.message]
    if finding.paths and finding.paths != (finding.path,):
        paths = [path.removeprefix(f"{finding.path}/") for path in finding.paths]
        lines += paths[:most]
        lines += [f"and {len(paths) - most:,} more"] * (len(paths) > most)
    users = finding.needed_by
    if len(users) > 1 or (users and users[0].rpartition("/")[2] not in finding.message):
        lines.append(f"Needed by: {some(users, most)}")
    if finding.severity == "waived":
        return [*lines, finding.fix]
    lines += [f"Users see: {finding.symptom}"] * bool(finding.symptom)
    return lines + [f"Fix: {finding.fix}"] * bool(finding.fix)
