"""Checks one output of a build: its plan, and the tree that it will write."""

from collections.abc import Iterable, Iterator
from typing import Literal

from sdkverify.analysis.release import Release
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks import CHECKS, Review
from sdkverify.checks.imports import dll_missing, dll_unreachable
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.kpack import kpack_missing
from sdkverify.checks.merging import checks_for, is_left_to_parts, leave_to_wheels
from sdkverify.checks.registry import Problem, find_problems
from sdkverify.checks.rules import rule_unused
from sdkverify.checks.sets import NEVER_SKIPPED
from sdkverify.planning.plan import Deployment, Plan
from sdkverify.rocm.platforms import LINUX

# Which problems of a tree count: all; those that the plan causes, as for `trim`; or only the
# errors among those, as under --no-verify.
Scope = Literal["all", "caused", "caused errors"]


def review_plan(plan: Plan, scope: Scope, sources: Release) -> Review:
    """Check a staged plan, and the tree that it will write, among the sources of its build."""
    source = plan.tree.name
    checks = checks_for("python" if sources.needs_no_binaries(source) else plan.standing)
    review = Review(plan.analysis, NEVER_SKIPPED if scope == "caused errors" else checks)
    problems = find_problems("tree", plan.analysis, checks)
    if plan.standing == "base":
        problems = [p for p in problems if not is_left_to_parts(p, plan.rules.package.archs)]
    if plan.deployment:
        problems = [_after_deploy(problem, plan, plan.deployment) for problem in problems]
    review.add("tree", problems)
    if scope != "all" and review.problems:
        review.problems = list(_caused(review.problems, plan, scope))
    leave_to_wheels(review, sources.wheels_with(source), plan.untrimmed)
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
        if plan.part and plan.whole.tree.named(problem.path):  # a --from had it, and it was taken
            return problem._replace(message=f"{problem.message}; the split puts it in another part")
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
