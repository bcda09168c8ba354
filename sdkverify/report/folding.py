"""Folds findings that have one cause into one entry, for the formats that are read at a glance."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from sdkverify.base.names import common_path, name_of
from sdkverify.base.text import count, short_list
from sdkverify.report.document import advice_lines, finding_lines, message_of
from sdkverify.results import Finding, Severity

_MOST_MEMBERS = 10
_ARCHS_OR_SIZE = re.compile(r"gfx[\w-]+(, gfx[\w-]+)*|\d[\d.]* [kMG]?B\b")


class Folded(NamedTuple):
    """One finding, or `size` of them with one cause: a heading's parts and the lines below it."""

    severity: Severity
    check: str
    subject: str
    lines: Sequence[str]
    size: int = 1


def folded_entries(findings: Sequence[Finding], most: int) -> list[Folded]:
    """Return an entry for each cause, in the findings' order, with at most `most` in each list."""
    by_cause = defaultdict[Hashable, list[Finding]](list)
    for finding in findings:
        by_cause[_cause(finding)].append(finding)
    return [_entry(group, most) for group in by_cause.values()]


def _cause(finding: Finding) -> Hashable:
    """Return what findings share if they differ only in their archs, files, sizes or archives."""
    wording = _ARCHS_OR_SIZE.sub("", finding.message)
    return finding.check, finding.severity, finding.fix, finding.symptom, wording


def _entry(group: Sequence[Finding], most: int) -> Folded:
    first = group[0]
    if len(group) == 1:
        return Folded(first.severity, first.check, first.path, finding_lines(first, most))
    paths = list(dict.fromkeys(finding.path for finding in group))
    folder = common_path(paths)
    subject = f"{short_list(paths, 2) if folder == '.' else folder} ({len(group):,} findings)"
    lines = list(_group_lines(group, folder, most))
    return Folded(first.severity, first.check, subject, lines, len(group))


def _group_lines(group: Sequence[Finding], folder: str, most: int) -> Iterator[str]:
    """Yield a line for each of a group's findings, and once only, what they all share."""
    first, shown = group[0], group[:_MOST_MEMBERS]
    has_one_message = len({finding.message for finding in group}) == 1
    has_one_place = len({finding.archives for finding in group}) == 1
    if has_one_message:
        yield message_of(first)
    for finding in shown:
        line = finding.path.removeprefix(f"{folder}/")
        if not has_one_message:
            is_told = finding.path == folder or name_of(finding.path) in finding.archs
            line = message_of(finding) if is_told else f"{line}: {message_of(finding)}"
        if files := _files(finding):
            line += f" ({count(len(files), 'file')})"
        if finding.archives and not has_one_place:
            line += f", only in {short_list(finding.archives, 1)}"
        yield line
    if len(shown) < len(group):
        yield f"and {len(group) - len(shown):,} more; --format json lists them all"
    elif any(_files(f) or (len(f.archives) > 1 and not has_one_place) for f in group):
        yield "--format json lists each in full"
    users = sorted({user for finding in group for user in finding.needed_by})
    if not all(name_of(user) in first.message for user in users):
        yield f"Needed by: {short_list(users, most)}"
    if first.archives and has_one_place:
        yield f"Only in: {short_list(first.archives, most)}"
    yield from advice_lines(first)


def _files(finding: Finding) -> set[str]:
    """Return the files that a finding concerns, besides the one that it is named after."""
    return set(finding.paths) - {finding.path}
