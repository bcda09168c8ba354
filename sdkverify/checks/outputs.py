"""Checks the plans of one build, and joins their findings."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import Literal, TypeVar

from msgspec.structs import replace

from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks import CHECKS, Review, in_report_order
from sdkverify.checks.imports import dll_missing, dll_unreachable
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.kpack import kpack_missing
from sdkverify.checks.registry import Check, Problem, find_problems
from sdkverify.checks.rules import rule_unused
from sdkverify.checks.sets import NEVER_SKIPPED, OF_THE_WHOLE
from sdkverify.planning.plan import Deployment, Plan
from sdkverify.planning.split import RUNTIME
from sdkverify.results import Finding
from sdkverify.rocm.platforms import LINUX

T = TypeVar("T", bound=Hashable)

# Which problems of a tree count: all; those that the plan causes, as for `trim`; or only the
# errors among those, as under --no-verify.
Scope = Literal["all", "caused", "caused errors"]


def review_plan(plan: Plan, scope: Scope) -> Review:
    """Check a staged plan, and the tree that it will write.

    Unused waivers are reported neither for a runtime archive nor under --no-verify, since
    `rule_unused` is in OF_THE_WHOLE and not in NEVER_SKIPPED.
    """
    checks: Collection[Check] | None = None  # all of them
    if plan.part == RUNTIME:
        checks = [each for each in CHECKS.values() if each not in OF_THE_WHOLE]
    review = Review(plan.analysis, NEVER_SKIPPED if scope == "caused errors" else checks)
    problems = find_problems("tree", plan.analysis, checks)
    if plan.deployment:
        problems = [_after_deploy(problem, plan, plan.deployment) for problem in problems]
    review.add("tree", problems)
    if scope != "all":
        review.problems = list(_caused(review.problems, plan, scope))
    review.check("plan", plan)
    return review


def _caused(problems: Iterable[Problem], plan: Plan, scope: Scope) -> Iterator[Problem]:
    """Yield what the plan is to blame for. For a trim, the errors of its source become notes."""
    always = [rule_unused] if scope == "caused" else list(NEVER_SKIPPED)
    if plan.deployment:
        always.append(dll_missing)
    known = KnownProblems(plan.untrimmed)
    for problem in problems:
        is_error = problem.severity == "error"
        if CHECKS[problem.check] in always:
            yield problem
        elif known.is_new(problem):
            if is_error or scope == "caused":
                yield problem
        elif is_error and scope == "caused":
            info = CHECKS[problem.check].info
            yield problem._replace(
                severity="note",
                message=f"already so before the trim: {problem.message}",
                fix=problem.fix or info.fix,
                symptom=problem.symptom or info.symptom,
            )


def _after_deploy(problem: Problem, plan: Plan, deployment: Deployment) -> Problem:
    """Return a missing file's problem with what the search of the SDKs adds to it."""
    if problem.check == dll_missing.id and problem.severity == "error":
        message = f"{problem.message}; no --from has it"
        if near_misses := deployment.sdks.near_misses(problem.path):
            message += f", only {short_list(near_misses)}"
        return problem._replace(message=message)
    if problem.check == dll_unreachable.id and plan.only_adds and plan.tree.platform == LINUX:
        fix = f"deploy with --out, since --in-place sets no run path of yours; or {problem.fix}"
        return problem._replace(fix=fix)
    if problem.check == kpack_missing.id and deployment.stranded.intersection(problem.needed_by):
        return problem._replace(severity="error")  # the packs were there, so this is our failure
    if problem.check == kpack_missing.id and names.is_outside(problem.path):
        return problem._replace(fix="add a --from that has its packs")
    return problem


def merge_findings(
    plans: Sequence[Plan], reviews: Sequence[Review], archives: Sequence[str]
) -> tuple[Finding, ...]:
    """Return the findings of all outputs, each once. One that concerns only some archives of a
    split has their names, and a rule that any of them uses is not unused."""
    findings = [review.findings for review in reviews]
    of_wholes = [each for plan, each in zip(plans, findings, strict=True) if plan.part != RUNTIME]
    merged = []
    for finding, holders in by_archive(findings, archives).items():
        if finding.check != rule_unused.id:
            merged.append(replace(finding, archives=holders))
        elif all(finding in each for each in of_wholes):
            merged.append(finding)
    return in_report_order(merged, plans[-1].analysis)


def by_archive(rows: Sequence[Iterable[T]], archives: Sequence[str]) -> dict[T, tuple[str, ...]]:
    """Return each row of a split's outputs once, with the archives that have it, or () for all."""
    holders = defaultdict[T, list[int]](list)
    for number, of_output in enumerate(rows):
        for row in of_output:
            holders[row].append(number)
    return {
        row: () if len(numbers) == len(rows) else tuple(archives[number] for number in numbers)
        for row, numbers in holders.items()
    }
