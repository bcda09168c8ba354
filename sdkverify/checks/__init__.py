"""Runs the checks. Every module in this folder is imported, so a check needs no listing."""

import importlib
import os
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from sdkverify.base.names import name_of
from sdkverify.checks.registry import ARCHS, CHAIN, CHECKS, Problem
from sdkverify.checks.waivers import apply_waivers
from sdkverify.results import Finding
from sdkverify.sdk import Sdk

__all__ = ["CHECKS", "Problem", "passes", "run_checks", "to_finding", "waive"]

for _file in sorted(os.listdir(__path__[0])):
    if _file.endswith(".py") and _file[0].isalpha():
        importlib.import_module(f"{__name__}.{_file.removesuffix('.py')}")

_ORDER = ("error", "warning", "note", "waived")


def run_checks(sdk: Sdk, only: Collection[str] | None = None) -> tuple[Finding, ...]:
    """Run all checks or `only` some, and apply the waivers. Worst findings come first."""
    findings = [
        to_finding(name, problem)
        for name in (CHECKS if only is None else only)
        for problem in CHECKS[name].run(sdk, sdk.rules)
    ]
    return waive(findings, sdk, report_unused=only is None)


def to_finding(check: str, problem: Problem) -> Finding:
    info = CHECKS[check].info
    is_note = problem.severity == "note"
    return Finding(
        check=check,
        severity=problem.severity,
        path=str(problem.path),  # it may be a Glob, which JSON cannot encode
        paths=tuple(sorted(set(problem.paths))),
        needed_by=tuple(sorted(set(problem.needed_by))),
        message=problem.message,
        fix=problem.fix or ("" if is_note else info.fix),
        symptom=problem.symptom or ("" if is_note else info.symptom),
        archs=tuple(sorted(set(problem.archs))),
    )


def waive(findings: Iterable[Finding], sdk: Sdk, report_unused: bool) -> tuple[Finding, ...]:
    judged, unused = apply_waivers(findings, sdk.rules.waive)
    for waiver in unused if report_unused else ():
        if waiver.check != "capability-lost":  # that one is diff's to use
            message = f"the waiver for {waiver.check} matches no finding"
            problem = Problem(waiver.path or ".", message, "remove the waiver", "warning")
            judged.append(to_finding("rule-unused", problem))
    judged = [_filled_in(finding, sdk) for finding in judged]
    return tuple(sorted(judged, key=lambda f: (_ORDER.index(f.severity), f.check, f.path)))


def _filled_in(finding: Finding, sdk: Sdk) -> Finding:
    message = finding.message.replace(ARCHS, ", ".join(finding.archs))
    if CHAIN in message:
        chain = max(map(sdk.graph.chain, finding.needed_by[:100]), key=len, default=["the library"])
        message = message.replace(CHAIN, " > ".join(map(name_of, chain)))
    return replace(finding, message=message)


def passes(findings: Iterable[Finding], strict: bool = False) -> bool:
    return not any(f.severity == "error" or (strict and f.severity == "warning") for f in findings)
