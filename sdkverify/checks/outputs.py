"""Reviews what a build is about to write: as `verify` will, and against what it was made of."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from sdkverify.analysis.losses import Loss
from sdkverify.analysis.release import Install, Release
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks.dropping import blamed_on_rules
from sdkverify.checks.imports import dll_missing, dll_unreachable
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.kpack import kpack_missing
from sdkverify.checks.registry import CHECKS, SUBJECTS_OF, Command, Problem
from sdkverify.checks.review import Review
from sdkverify.planning.plan import Deployment, Plan
from sdkverify.rocm.platforms import LINUX

# Which problems of a tree count. Under "trim" and "no-verify", those that the plan causes do, and
# those of the checks that name this command.
Scope = Literal["verify", "trim", "no-verify"]


class BuildReview(Review):
    """The review of a build's outputs.

    `plans` has the plan of each output by its name. For a part, that is the plan of the whole.
    """

    def __init__(
        self, release: Release, plans: Mapping[str, Plan], scope: Scope, copies_files: bool
    ) -> None:
        super().__init__(release, "no-verify" if scope == "no-verify" else "verify")
        self._plans, self._scope, self._copies_files = plans, scope, copies_files
        self._distinct_plans = list({id(plan): plan for plan in plans.values()}.values())
        self._shown = set[Loss]()

    def check_release(self) -> None:
        """Check the outputs as a release, and then each plan."""
        super().check_release()
        for plan in self._distinct_plans:
            archives = tuple(name for name, its_plan in self._plans.items() if its_plan is plan)
            unshown = [loss for loss in plan.losses if loss not in self._shown]
            subject = dataclasses.replace(plan, losses=unshown)
            self.check("plan", subject, Install(plan.analysis, archives))

    def problems_of(self, install: Install, command: Command) -> list[Problem]:
        """Return an install's problems that count for this build, with the rule or SDK to blame."""
        plan, problems = self._plans[install.archives[0]], super().problems_of(install, "verify")
        if plan.deployment:
            problems = [_after_deploy(problem, plan, plan.deployment) for problem in problems]
        if self._scope != "verify" and problems:
            self._used |= self._waivers.apply(problems)[1]  # `verify` would need these
            problems = list(self._caused(problems, plan))
        problems, shown = blamed_on_rules(problems, self._distinct_plans)
        self._shown |= shown
        return problems

    def _caused(self, problems: Iterable[Problem], plan: Plan) -> Iterator[Problem]:
        """Yield the problems that the plan caused, and those that count whatever their cause.

        A trim also yields the errors that its source had already, as notes.
        """
        is_trim = self._scope == "trim"
        known = KnownProblems(plan.untrimmed, [*SUBJECTS_OF["whole"], "archive"])
        for problem in problems:
            is_error, info = problem.severity == "error", CHECKS[problem.check].info
            if self._always_counts(problem, plan):
                yield problem
            elif known.is_new(problem):
                if is_error or is_trim:
                    yield problem
            elif is_error and is_trim:
                yield problem._replace(
                    severity="note",
                    message=f"already so before the trim: {problem.message}",
                    fix=problem.fix or info.fix,
                    symptom=problem.symptom or info.symptom,
                )

    def _always_counts(self, problem: Problem, plan: Plan) -> bool:
        """Say whether a problem counts even if the source had it too."""
        check = CHECKS[problem.check]
        if plan.deployment and check is dll_missing:
            return True
        if self._copies_files and check.is_run_by("no-verify"):
            return True
        is_of_required_type = not set(plan.rules.require.gemm).isdisjoint(problem.causes)
        return self._scope == "trim" and (check.is_run_by("trim") or is_of_required_type)


def _after_deploy(problem: Problem, plan: Plan, deployment: Deployment) -> Problem:
    """Return a missing file's problem with what the search of the SDKs adds to it."""
    if problem.check == dll_missing.id and problem.severity == "error":
        if plan.untrimmed.tree.named(problem.path):  # a --from had it, and it was taken
            moved = "; the split puts it in another part" if plan.tree.named(problem.path) else ""
            return problem._replace(message=problem.message + moved)
        message = f"{problem.message}; no --from has it"
        if near_misses := deployment.sdks.near_misses(problem.path):
            message += f", only {short_list(near_misses)}"
        return problem._replace(message=message)
    is_unreachable = problem.check == dll_unreachable.id and plan.tree.platform is LINUX
    if is_unreachable and (item := plan.items.get(problem.path)) and item.is_deployed:
        problem = problem._replace(severity="error")  # no host knows of a library that was added
    if is_unreachable and plan.only_adds:
        fix = f"deploy with --out, since --in-place sets no run path of yours; or {problem.fix}"
        return problem._replace(fix=fix)
    if problem.check == kpack_missing.id and deployment.stranded.intersection(problem.needed_by):
        return problem._replace(severity="error")  # the packs were there, so this is our failure
    if problem.check == kpack_missing.id and names.is_outside(problem.path):
        return problem._replace(fix="add a --from that has its packs")
    return problem
