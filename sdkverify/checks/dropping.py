"""The check that a trim takes nothing from the files that stay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from sdkverify.analysis.losses import Loss
from sdkverify.analysis.need import DLL_HOWS, NAMED_HOWS
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks.registry import CHAIN, COMMON, Problem, check

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan


@check(
    "need-dropped",
    """The rules drop something that a kept file got from the tree.

    That holds even for what users may have, such as the HIP runtime, libxml2 or the VC++ runtime,
    and for a library's optional data. Where the result fails another check for it, that check
    reports it. It is a warning if only a string in the kept file names it. A file that stays
    against a `[[drop]]`, since a kept file needs it, is a note.

    Users see: a library that does not load, loads the machine's copy, or fails at first use
    Fix: keep it, or set trim.follow_dependencies; if users supply it, list it in dlls.external
    """,
    of="plan",
    also_in=["no-verify"],
)
def need_dropped(plan: "Plan") -> Iterator[Problem]:
    by_cause = defaultdict[tuple[str, str, bool], list[Loss]](list)
    for loss in plan.losses:
        library = loss.need.name if loss.need.how in DLL_HOWS else ""
        by_cause[library, _rules_of({loss: plan}), loss.need.how in NAMED_HOWS].append(loss)
    for (_, rules, is_named), losses in by_cause.items():
        gone = {path for loss in losses for path in loss.gone}
        yield Problem(
            names.common_path(gone),
            f"{CHAIN} {'may open it by name' if is_named else 'needs it'}, and {rules} drops it",
            _ways_out(losses),
            "warning" if is_named else "error",
            paths=gone,
            needed_by=[loss.need.source for loss in losses],
        )

    for need, was_own in plan.left_out_names.items():
        yield Problem(
            need.found_as,
            f"{CHAIN} may open it by name, but a copy in place of this link would load the library "
            "twice, so it is left out",
            "write a tarball, which keeps links",
            "warning" if was_own else "note",
            needed_by=[need.source],
        )

    for path, item in plan.items.items():
        if item.why.rule and item.why.rule.kind == "drop":
            message = f"stays against '{item.why.rule}', since a kept file needs it"
            yield Problem(COMMON, message, severity="note", paths=[path])


def blamed_on_rules(
    problems: Iterable[Problem], plans: Iterable["Plan"]
) -> tuple[list[Problem], set[Loss]]:
    """Return a trimmed tree's problems, in which each error that a loss explains names the rule
    and the ways out. Also return those losses."""
    by_name = defaultdict[str, dict[Loss, "Plan"]](dict)
    for plan in plans:
        for loss in plan.losses:
            by_name[loss.need.name][loss] = plan
    worded, shown = [], set[Loss]()
    for problem in problems:
        subjects = sorted({problem.path, *problem.paths, *problem.causes} & by_name.keys())
        if subjects and problem.severity == "error":
            losses = {loss: plan for name in subjects for loss, plan in by_name[name].items()}
            shown.update(losses)
            message = f"{problem.message}; {_rules_of(losses)} drops it"
            problem = problem._replace(message=message, fix=_ways_out(list(losses)))
        worded.append(problem)
    return worded, shown


def _rules_of(losses: Mapping[Loss, "Plan"]) -> str:
    """Return the rules that cause some losses of their plans, as a message quotes them."""
    rules = {
        f"'{plan.untrimmed.selection.dropped[path]}'"
        for loss, plan in losses.items()
        for path in loss.gone
    }
    return short_list(sorted(rules), 3)


def _ways_out(losses: list[Loss]) -> str:
    """Return what users can do about some losses."""
    need = losses[0].need
    keep = "keep it in the rules, or set trim.follow_dependencies = true"
    if need.how in (*DLL_HOWS, "named"):
        return f"{keep}; if users supply it, add {need.name} to dlls.external"
    if need.how.startswith("tensile"):
        return f"{keep}; to ship less, use [[keep_tensile]], --gemm, or --archs with --shrink"
    return f"{keep}; or drop {names.name_of(need.source)} too; or waive this finding"
