"""Runs the checks, and applies the waivers."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import get_args

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.base.names import name_of
from sdkverify.checks import rules
from sdkverify.checks.registry import ARCHS, CHAIN, CHECKS, Check, Problem
from sdkverify.checks.sets import OF_THE_PLAN
from sdkverify.checks.waivers import apply_waivers
from sdkverify.results import Finding, Severity

__all__ = ["CHECKS", "Problem", "passes", "run_checks", "to_finding", "waive"]


Found = tuple[Check, Problem]


def _problems(analysis: Analysis, only: Iterable[Check] | None) -> list[Found]:
    checks = CHECKS.values() if only is None else only
    return [(check, problem) for check in checks for problem in check.run(analysis)]


def run_checks(analysis: Analysis, only: Collection[Check] | None = None) -> tuple[Finding, ...]:
    """Run all checks or `only` some, and apply the waivers. Only a run of all can tell that a
    waiver is unused."""
    findings = itertools.starmap(to_finding, _problems(analysis, only))
    return waive(findings, analysis, report_unused=only is None)


def judge_trim(before: Analysis, after: Analysis) -> tuple[Finding, ...]:
    """What a trim itself causes. Errors that the tree already had become notes."""
    known = {atom for found in _problems(before, None) for atom in _atoms(*found)}
    problems = _problems(after, None)
    findings, old = [], []
    for check, problem in problems:
        if check in OF_THE_PLAN or not known.issuperset(_atoms(check, problem)):
            findings.append(to_finding(check, problem))
        else:
            old.append(to_finding(check, problem))
    for finding in apply_waivers(old, after.rules.waive)[0]:
        if finding.severity == "error":
            message = f"already so before the trim: {finding.message}"
            findings.append(replace(finding, severity="note", message=message))
    unused = apply_waivers(itertools.starmap(to_finding, problems), after.rules.waive)[1]
    findings += (to_finding(rules.rule_unused, p) for p in rules.unused_waivers(after, unused))
    return waive(findings, after, report_unused=False)


def _atoms(check: Check, problem: Problem) -> Iterator[tuple[str, ...]]:
    """A problem taken apart, so that a group which only shrank is not taken for a new one."""
    cause = problem.cause or re.sub(r"[\d.,]+ [kMG]?B|;.*", "", problem.message)
    return itertools.product(
        [f"{check.info.check} {problem.severity} {cause}"],
        list(problem.paths) or [problem.path],
        list(problem.needed_by) or [""],
        list(problem.archs) or [""],
    )


def to_finding(check: Check, problem: Problem) -> Finding:
    is_note = problem.severity == "note"
    return Finding(
        check=check.info.check,
        severity=problem.severity,
        path=str(problem.path),  # it may be a Glob, which JSON cannot encode
        paths=tuple(sorted(set(problem.paths))),
        needed_by=tuple(sorted(set(problem.needed_by))),
        message=problem.message,
        fix=problem.fix or ("" if is_note else check.info.fix),
        symptom=problem.symptom or ("" if is_note else check.info.symptom),
        archs=tuple(sorted(set(problem.archs))),
    )


def waive(
    findings: Iterable[Finding], analysis: Analysis, report_unused: bool
) -> tuple[Finding, ...]:
    judged, unused = apply_waivers(findings, analysis.rules.waive)
    if report_unused:
        problems = rules.unused_waivers(analysis, unused)
        judged += (to_finding(rules.rule_unused, problem) for problem in problems)
    return worst_first(_filled_in(finding, analysis) for finding in judged)


def weight(finding: Finding) -> int:
    """Lowest for the worst."""
    return get_args(Severity).index(finding.severity)


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Worst first, and each once."""
    unique = dict.fromkeys(findings)
    return tuple(sorted(unique, key=lambda f: (weight(f), f.check, f.path)))


def of_all_parts(parts: Sequence[Collection[Finding]]) -> tuple[Finding, ...]:
    """The findings of a split. A rule that any of its archives uses is not unused."""
    return worst_first(
        finding
        for findings in parts
        for finding in findings
        if finding.check != rules.rule_unused.info.check or all(finding in other for other in parts)
    )


def _filled_in(finding: Finding, analysis: Analysis) -> Finding:
    message = finding.message.replace(ARCHS, ", ".join(finding.archs))
    if CHAIN in message:
        chain = max(
            map(analysis.graph.chain, finding.needed_by[:100]), key=len, default=["the library"]
        )
        message = message.replace(CHAIN, " > ".join(map(name_of, chain)))
    return replace(finding, message=message)


def passes(findings: Iterable[Finding], strict: bool = False) -> bool:
    return not any(f.severity == "error" or (strict and f.severity == "warning") for f in findings)
