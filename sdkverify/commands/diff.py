"""The `diff` command."""

import os

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.base.disk import StrPath
from sdkverify.base.globs import Globs
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import Review, passes, weight
from sdkverify.checks.losses import new_errors
from sdkverify.checks.registry import find_problems
from sdkverify.commands.inputs import Paths, make_rules
from sdkverify.diffing import Comparison, capabilities, growth, pairing, savings
from sdkverify.model import Inventory
from sdkverify.policy.rules import Rules
from sdkverify.results import DiffResult, VersionChange
from sdkverify.scan import scan_or_load


def diff(
    old: StrPath,
    new: StrPath,
    *,
    rules: Paths | None = None,
    max_growth: str | int | None = None,
    fail_on_new: bool = False,
    fail_on_change: bool = False,
    strict: bool = False,
    progress: Progress = no_progress,
) -> DiffResult:
    """Compare any two of directory, archive and manifest: what was lost, what grew, and why.

    Losses are warnings, which fail only with `strict`, and which `rules` can waive. `max_growth`,
    such as "5%" or "1MiB", limits the unpacked size, and the download size when both sides have
    one. `fail_on_new` checks both sides under `rules`, and reports the errors that only `new` has.
    It does not judge [[content]] and `dlls.signed`, which are for `verify`. `fail_on_change` fails
    if any file differs. The files that `rules` drop are left out on both sides.
    """
    if max_growth is not None:
        growth.parse_growth(max_growth)
    policy = make_rules(rules)
    # These rules want more of a file than a manifest has.
    policy = replace(policy, content=(), dlls=replace(policy.dlls, signed=Globs()))
    was, now = (
        scan_or_load(side, digests=True, progress=progress, platform=policy.platform)
        for side in (old, new)
    )
    was = pairing.with_facts_of(was, now)
    now = pairing.with_facts_of(now, was)
    if rules:
        was, now = _without_dropped(was, policy), _without_dropped(now, policy)
    sides = Comparison(
        Analysis(was, policy), Analysis(now, policy), max_growth, fail_on_new, fail_on_change
    )
    review, found = Review(sides.new), find_problems("comparison", sides)
    review.add("comparison", found)
    errors = new_errors(sides) if fail_on_new else []
    # Only by severity, since the losses are in the order in which they matter.
    findings = sorted(map(review.as_finding, [*errors, *review.problems]), key=weight)
    return DiffResult(
        ok=passes(findings, strict),
        source=os.fspath(new),
        baseline=os.fspath(old),
        platform=sides.new.tree.platform.name,
        examined=sides.new.examined,
        findings=tuple(findings),
        versions=VersionChange(sides.old.versions, sides.new.versions),
        lost=tuple(problem.brief for problem in found if problem.brief),
        newly_needed=tuple(capabilities.newly_needed(sides)),
        gained=tuple(capabilities.gains(sides)),
        unpacked=sides.unpacked,
        download=sides.download,
        saved=savings.savings(sides.old, sides.new, sides.pairs),
        debug_growth=savings.debug_growth(sides.pairs),
        archs=growth.arch_changes(sides.pairs),
        groups=growth.group_changes(sides.pairs),
        files=growth.file_changes(sides.pairs),
    )


def _without_dropped(tree: Inventory, rules: Rules) -> Inventory:
    """Return the tree without the files that the rules drop."""
    if not rules.package.archs:  # they may be left to pack's --archs, which diff does not have
        rules = replace(rules, trim=replace(rules.trim, drop_other_archs=False))
    return Analysis(tree, rules).selection.apply(tree)
