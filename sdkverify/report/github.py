"""Writes what GitHub Actions reads: annotations and step outputs."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sdkverify.base.text import short_list
from sdkverify.report.document import finding_lines, inert, message_of, visible
from sdkverify.results import Archive, Finding

SUMMARY_LIMIT = 1 << 20  # GitHub drops a larger step summary

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_SHOWN_PER_LEVEL = 10
_LONGEST = 4095  # GitHub cuts an annotation at 4,096 characters
_CUT = "... (the log has more)"


def _data(text: str) -> str:
    """Escape the message of a workflow command."""
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    """Escape a property of a workflow command, such as its title."""
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def annotations(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield an annotation for each check and severity.

    GitHub shows ten of a level, so the tenth takes all the rest.
    """
    for severity, level in _LEVELS.items():
        by_check = defaultdict(list)
        for finding in findings:
            if finding.severity == severity:
                by_check[finding.check].append(finding)
        groups = list(by_check.values())
        last = [finding for group in groups[_SHOWN_PER_LEVEL - 1 :] for finding in group]
        for group in filter(None, [*groups[: _SHOWN_PER_LEVEL - 1], last]):
            title = ", ".join(dict.fromkeys(finding.check for finding in group))
            lines = [_headline(finding, with_archives=len(group) > 1) for finding in group[:20]]
            if len(group) == 1:
                lines += finding_lines(group[0], 5)[1:]
            elif len(group) > 20:
                lines.append(f"and {len(group) - 20:,} more")
            text = "\n".join(inert(visible(line)) for line in lines)
            start = f"::{level} title={_property(title)}::"
            yield start + _fitted(_data(text), _LONGEST - len(start))


def _headline(finding: Finding, with_archives: bool) -> str:
    line = f"{finding.path}: {message_of(finding)}"
    if with_archives and finding.archives:
        return f"{line} (only in {short_list(finding.archives, 1)})"
    return line


def _fitted(data: str, room: int) -> str:
    """Return an escaped message of at most `room` characters. A cut splits no escape."""
    if len(data) <= room:
        return data
    return re.sub("%.?$", "", data[: room - len(_CUT)]) + _CUT


def outputs(archives: Sequence[Archive]) -> str:
    """Return the lines for GITHUB_OUTPUT, with the first archive's facts.

    Several archives also give `paths`, one a line, and `archives`, as JSON.
    """
    keys = ("path", "name", "sha256", "size")
    facts = [{key: getattr(archive, key) for key in keys} for archive in archives]
    lines = [f"{key}={visible(str(value))}" for key, value in facts[0].items()]
    if len(archives) > 1:
        # No path is the delimiter, since each ends in its format's extension.
        lines += ["paths<<END", *(visible(archive.path) for archive in archives), "END"]
        lines.append(f"archives={json.dumps(facts)}")
    return "".join(f"{line}\n" for line in lines)
