"""Checks one output of a build: its plan, and the tree that it will write."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from sdkverify.analysis.release import Release
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks import CHECKS, Review
from sdkverify.checks.dropping import blamed_on_rules
from sdkverify.checks.files import required_file
from sdkverify.checks.imports import dll_missing, dll_unreachable
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.kpack import kpack_missing
from sdkverify.checks.linking import required_export
from sdkverify.checks.merging import checks_for, is_left_to_parts, leave_to_wheels
from sdkverify.checks.registry import Check, Problem, find_problems
from sdkverify.checks.rules import rule_unused
from sdkverify.checks.sets import NEVER_COPIED, NEVER_SKIPPED
from sdkverify.planning.plan import Deployment, Plan
from sdkverify.rocm.platforms import LINUX

# Which problems of a tree count: all; those that the plan causes, as for `trim`; or only the
# errors among those, as under --no-verify.
Scope = Literal["all", "caused", "caused errors"]


def review_plan(plan: Plan, scope: Scope, sources: Release, is_copied: bool) -> Review:
    """Check a staged plan, and the tree that it will write, among the sources of its build."""
    source = plan.tree.name
    checks = checks_for("python" if sources.needs_no_binaries(source) else plan.standing)
    review = Review(plan.analysis, NEVER_SKIPPED if scope == "caused errors" else checks)
    problems = find_problems("tree", plan.analysis, checks)
    if plan.standing == "base":
        problems = [p for p in problems if not is_left_to_parts(p, plan.rules.package.archs)]
    if plan.deployment:
        problems = [_after_deploy(problem, plan, plan.deployment) for problem in problems]
    problems, unshown = blamed_on_rules(problems, plan)
    review.add("tree", problems)
    if scope != "all" and review.problems:
        always = [rule_unused, required_file, required_export] if scope == "caused" else []
        if plan.deployment:
            always.append(dll_missing)
        if is_copied:
            always += NEVER_COPIED
        review.problems = list(_caused(review.problems, plan, scope, always))
    leave_to_wheels(review, sources.wheels_with(source), plan.untrimmed)
    review.check("plan", dataclasses.replace(plan, losses=unshown))
    return review


def _caused(
    problems: Iterable[Problem], plan: Plan, scope: Scope, always: Collection[Check]
) -> Iterator[Problem]:
    """Yield what the plan is to blame for, and all problems of the checks that `always` count.

    For a trim, the other errors of its source become notes.
    """
    known, required_types = KnownProblems(plan.untrimmed), set(plan.rules.require.gemm)
    for problem in problems:
        is_error = problem.severity == "error"
        is_required = scope == "caused" and not required_types.isdisjoint(problem.causes)
        if CHECKS[problem.check] in always or is_required:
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
    if problem.check == dll_unreachable.id and plan.only_adds and plan.tree.platform is LINUX:
        fix = f"deploy with --out, since --in-place sets no run path of yours; or {problem.fix}"
        return problem._replace(fix=fix)
    if problem.check == kpack_missing.id and deployment.stranded.intersection(problem.needed_by):
        return problem._replace(severity="error")  # the packs were there, so this is our failure
    if problem.check == kpack_missing.id and names.is_outside(problem.path):
        return problem._replace(fix="add a --from that has its packs")
    return problem
