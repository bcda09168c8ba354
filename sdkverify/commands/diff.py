"""The `diff` command."""

import os

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.base.disk import StrPath
from sdkverify.base.globs import Globs
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import passes, to_finding, waive, weight
from sdkverify.checks.plans import capability_lost
from sdkverify.checks.tree import size_budget
from sdkverify.commands.inputs import make_rules
from sdkverify.results import Change, DiffResult, VersionChange
from sdkverify.scan import scan_or_load


def diff(
    old: StrPath,
    new: StrPath,
    *,
    rules: StrPath | None = None,
    max_growth: str | int | None = None,
    fail_on_new: bool = False,
    strict: bool = False,
    progress: Progress = no_progress,
) -> DiffResult:
    """Compare any two of directory, archive and manifest: what was lost, what grew, and why.

    Losses are warnings, which fail only with `strict`, and which `rules` can waive. `max_growth`,
    such as "5%" or "1MiB", limits the unpacked size, and the download size when both sides have
    one. `fail_on_new` checks both sides under `rules`, and reports the errors that only `new` has.
    It does not judge [[content]] and `dlls.signed`, which are for `verify`.
    """
    from sdkverify.diffing import breakage, capabilities, growth, pairing, savings

    if max_growth is not None:
        growth.parse_growth(max_growth)
    policy = make_rules(rules)
    # These rules want more of a file than a manifest has.
    policy = replace(policy, content=(), dlls=replace(policy.dlls, signed=Globs()))
    was, now = (scan_or_load(side, digests=True, progress=progress) for side in (old, new))
    was = pairing.with_facts_of(was, now)
    before, after = Analysis(was, policy), Analysis(pairing.with_facts_of(now, was), policy)
    pairs = pairing.pair_files(before.tree, after.tree)
    sizes = {
        "unpacked": Change(before.tree.size, after.tree.size),
        "download": Change(before.tree.download_size, after.tree.download_size),
    }
    errors = breakage.new_errors(before, after, pairs) if fail_on_new else []
    losses = list(capabilities.losses(before, after, pairs, errors))
    found = [to_finding(capability_lost, loss.problem) for loss in losses]
    if max_growth is not None:
        found += (to_finding(size_budget, p) for p in growth.over_growth(sizes, max_growth))
    # One at a time, since waiving sorts by path, and the losses are in order of weight.
    judged = [part for each in found for part in waive([each], after, report_unused=False)]
    findings = sorted([*errors, *judged], key=weight)
    return DiffResult(
        ok=passes(findings, strict),
        source=os.fspath(new),
        baseline=os.fspath(old),
        examined=after.examined,
        findings=tuple(findings),
        versions=VersionChange(before.versions, after.versions),
        lost=tuple(loss.brief for loss in losses if loss.brief),
        newly_needed=tuple(capabilities.newly_needed(before, after)),
        gained=tuple(capabilities.gains(before, after, pairs)),
        unpacked=sizes["unpacked"],
        download=sizes["download"],
        saved=savings.savings(before, after, pairs),
        debug_growth=savings.debug_growth(pairs),
        archs=growth.arch_changes(pairs),
        groups=growth.group_changes(pairs),
        files=growth.file_changes(pairs),
    )
