"""Runs the checks, applies the waivers, and words what is left as findings."""

from collections.abc import Collection, Iterable
from typing import get_args

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base.names import name_of
from sdkverify.checks import sets  # importing it registers every check
from sdkverify.checks.registry import ARCHS, CHAIN, CHECKS, Check, Problem, Subject, find_problems
from sdkverify.checks.rules import rule_unused
from sdkverify.checks.waivers import Waivers
from sdkverify.policy.rules import Waive
from sdkverify.results import Finding, Severity
from sdkverify.rocm.platforms import LINUX

__all__ = [
    "CHECKS",
    "Problem",
    "Review",
    "in_report_order",
    "lies_in_companions",
    "passes",
    "run_checks",
    "weight",
]


class Review:
    """Gathers the problems of one tree as each subject becomes known, and waives each once.

    With `only`, no other check is run. That goes for `rule_unused`, and so for `check_waivers`.
    """

    def __init__(self, analysis: Analysis, only: Collection[Check] | None = None) -> None:
        self.analysis, self._only = analysis, only
        self.problems: list[Problem] = []
        self._subjects: set[Subject] = set()
        self._waivers = Waivers(analysis.rules.waive)
        self._used: set[Waive] = set()
        self._waived_errors: list[Problem] = []

    def runs(self, check: Check) -> bool:
        """Say whether a check is among those of this review."""
        return self._only is None or check in self._only

    def check(self, subject: Subject, value: object) -> None:
        """Run the checks of a subject."""
        self.add(subject, find_problems(subject, value, self._only))

    def add(self, subject: Subject, problems: Iterable[Problem]) -> None:
        """Take what the checks of a subject have found."""
        for problem in problems:
            if _is_companions_affair(problem, self.analysis):
                problem = problem._replace(severity="note")
            parts, used = self._waivers.apply([problem])
            self.problems += parts
            self._used |= used
            if problem.severity == "error":
                self._waived_errors += (part for part in parts if part.severity == "waived")
        self._subjects.add(subject)

    def check_waivers(self, *others: "Review") -> None:
        """Report the waivers that covered nothing. Call it once all subjects have been checked.

        A waiver is not judged if its check could not have fired here, or could only with a plan.
        One that any of the `others` used is used.
        """
        if not self.runs(rule_unused):
            return
        used = self._used.union(*(other._used for other in others))
        for waiver in self.analysis.rules.waive:
            subjects = CHECKS[waiver.check].functions.keys()
            lacks_plan = "plan" in subjects - self._subjects
            has_run = subjects & self._subjects and self.runs(CHECKS[waiver.check])
            if waiver not in used and has_run and not lacks_plan:
                message = f"the waiver for {waiver.check} matches no finding"
                problem = Problem(waiver.path or ".", message, "remove the waiver", "warning")
                self.problems.append(problem._replace(check=rule_unused.id))

    @property
    def findings(self) -> tuple[Finding, ...]:
        return in_report_order(map(self.as_finding, self.problems), self.analysis)

    @property
    def waived(self) -> tuple[str, ...]:
        """The checks of which a finding was waived."""
        return tuple(sorted({p.check for p in self.problems if p.severity == "waived"}))

    @property
    def errors(self) -> tuple[Finding, ...]:
        """The findings that are errors, or would be without their waivers."""
        errors = (p for p in self.problems if p.severity == "error" or p in self._waived_errors)
        return in_report_order(map(self.as_finding, errors), self.analysis)

    def as_finding(self, problem: Problem) -> Finding:
        """Return a problem with its lists in order, its message filled in and its check's fix."""
        info, is_note = CHECKS[problem.check].info, problem.severity == "note"
        needed_by, archs = sorted(set(problem.needed_by)), sorted(set(problem.archs))
        message = problem.message.replace(ARCHS, ", ".join(archs))
        if CHAIN in message:
            chains = map(self.analysis.graph.chain, needed_by[:100])
            longest = max(chains, key=len, default=["the library"])
            message = message.replace(CHAIN, " > ".join(map(name_of, longest)))
        return Finding(
            check=problem.check,
            severity=problem.severity,
            path=str(problem.path),  # it may be a Glob, which JSON cannot encode
            paths=tuple(sorted(set(problem.paths))),
            needed_by=tuple(needed_by),
            message=message,
            fix=problem.fix or ("" if is_note else info.fix),
            symptom=problem.symptom or ("" if is_note else info.symptom),
            archs=tuple(archs),
        )


def run_checks(analysis: Analysis, only: Collection[Check] | None = None) -> tuple[Finding, ...]:
    """Return the findings of all checks of a tree, or of `only` some."""
    review = Review(analysis, only)
    review.check("tree", analysis)
    review.check_waivers()
    return review.findings


def weight(finding: Finding) -> int:
    """Return a finding's rank by severity, which is lowest for the worst."""
    return get_args(Severity).index(finding.severity)


def in_report_order(findings: Iterable[Finding], analysis: Analysis) -> tuple[Finding, ...]:
    """Return each finding once: the tree's own and then its companions', the worst first."""

    def place(finding: Finding) -> tuple[bool, int, str, str]:
        return lies_in_companions(finding, analysis), weight(finding), finding.check, finding.path

    return tuple(sorted(dict.fromkeys(findings), key=place))


def lies_in_companions(finding: Finding | Problem, analysis: Analysis) -> bool:
    """Say whether all the files that a finding is about are a companion's."""
    paths = (finding.path, *finding.paths, *finding.needed_by) if analysis.companions else ()
    files = list(filter(analysis.inventory.find, paths))
    return bool(files) and not any(map(analysis.tree.find, files))


def _is_companions_affair(problem: Problem, analysis: Analysis) -> bool:
    """Say whether a problem is with how a Linux companion is packaged, and harms no module.

    A broken link does harm if a library is asked for by its name.
    """
    tree = analysis.tree
    if (
        tree.platform is not LINUX
        or not tree.modules
        or CHECKS[problem.check] not in sets.OF_PACKAGING
    ):
        return False
    paths = {problem.path, *problem.paths}
    broken = {h.path for companion in analysis.companions for h in companion.hazards} & paths
    if not broken:
        return lies_in_companions(problem, analysis)
    asked_for = {name_of(need.name) for need in analysis.graph.by(*DLL_HOWS) if not need.targets}
    is_own = any(hazard.path in paths for hazard in tree.hazards)
    return not is_own and asked_for.isdisjoint(map(name_of, broken))


def passes(findings: Iterable[Finding], strict: bool = False) -> bool:
    """Say whether there is no error, nor with `strict` a warning."""
    return not any(f.severity == "error" or (strict and f.severity == "warning") for f in findings)
