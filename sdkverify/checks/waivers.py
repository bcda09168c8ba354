"""Waivers: a finding that one covers is still reported, as waived."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sdkverify.policy.rules import Waive
from sdkverify.results import Finding


def apply_waivers(
    findings: Iterable[Finding], waivers: Sequence[Waive]
) -> tuple[list[Finding], list[Waive]]:
    """The findings after waiving, and the waivers that covered nothing."""
    result, used = [], set()
    for finding in findings:
        rest: Finding | None = finding
        for waiver in waivers:
            if rest and waiver.check == rest.check:
                covered, rest = _split(rest, waiver)
                if covered:
                    used.add(waiver)
                    result.append(
                        replace(covered, severity="waived", fix=f"Waived: {waiver.reason}")
                    )
        if rest:
            result.append(rest)
    return result, [waiver for waiver in waivers if waiver not in used]


def _split(finding: Finding, waiver: Waive) -> tuple[Finding | None, Finding | None]:
    """The part of a finding that a waiver covers, and the rest."""
    glob = waiver.path
    whole_path = not glob or glob.matches(finding.path)
    if waiver.archs:
        lists = {"archs": [a for a in finding.archs if a in waiver.archs]} if whole_path else {}
    elif not glob or whole_path:
        return finding, None
    else:
        lists = {key: list(filter(glob.matches, getattr(finding, key))) for key in _PATH_LISTS}
    taken = {key: tuple(items) for key, items in lists.items() if items}
    if not taken:
        return None, finding
    left = {k: tuple(x for x in getattr(finding, k) if x not in v) for k, v in taken.items()}
    if not all(left.values()):
        return finding, None
    return replace(finding, **taken), replace(finding, **left)


_PATH_LISTS = ("paths", "needed_by")
