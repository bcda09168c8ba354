"""Describes what `--run` tried, by probe and arch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sdkverify.base.names import name_of
from sdkverify.base.text import short_list
from sdkverify.report.document import Block, Lines, Styled, Table, TableCell
from sdkverify.results import Run
from sdkverify.rocm.gpus import fold

_REASONS = 8


def run_blocks(runs: Sequence[Run]) -> Iterator[Block]:
    """Yield a table of the runs' outcomes, and the reasons for skipping.

    A failure is told in full by a finding; why a probe was skipped is told only here.
    """
    tallies = defaultdict[tuple[str, str | None], Counter[str]](Counter)
    skipped = defaultdict[str, dict[str, None]](dict)
    for run in runs:
        tallies[run.probe, run.arch][run.status] += 1
        if run.status == "skipped":
            skipped[f"Skipped {run.probe}: {run.detail}"][name_of(run.path)] = None
    probes = list(dict.fromkeys(run.probe for run in runs))

    def column(arch: str | None) -> list[TableCell]:
        return [_cell(tallies[probe, arch]) for probe in probes]

    columns = {"any GPU": column(None)} if any(run.arch is None for run in runs) else {}
    for label, archs in fold((run.arch for run in runs if run.arch), column).items():
        columns[label] = column(archs[0])
    headers, rows = ["probe", *columns], list(zip(probes, *columns.values(), strict=True))
    yield Table("Probes run, for each arch", headers, "l" * len(headers), rows)
    lines = []
    for reason, files in skipped.items():
        named = [name for name in files if name not in ("", ".")]
        lines.append(f"{reason} ({short_list(named, 3)})" if named else reason)
    if len(lines) > _REASONS:
        lines[_REASONS:] = [f"and {len(lines) - _REASONS:,} more; --format json has them all"]
    yield Lines(lines)


def _cell(tally: Counter[str]) -> TableCell:
    """Return the cell that counts one probe's outcomes for one arch."""
    if not tally:
        return Styled("-", "none")
    text = ", ".join(f"{number:,} {status}" for status, number in sorted(tally.items()))
    if tally["failed"]:
        return Styled(text, "bad")
    if tally["skipped"]:
        return Styled(text, "part" if tally["passed"] else "none")
    return Styled(text, "full")
