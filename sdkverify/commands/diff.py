"""The `diff` command."""

import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import passes, to_finding, waive
from sdkverify.checks.tree import capability_lost, size_budget
from sdkverify.policy.rules import Rules
from sdkverify.results import (
    Change,
    DiffResult,
)
from sdkverify.scan import scan_or_load
from sdkverify.sdk import Sdk


def diff(
    old: StrPath,
    new: StrPath,
    *,
    max_growth: str | int | None = None,
    strict: bool = False,
    progress: Progress = no_progress,
) -> DiffResult:
    """Compare any two of directory, archive and manifest: what was lost, what grew, and why.

    Losses are warnings, which fail only with `strict`. `max_growth`, such as "5%" or "1MiB",
    limits the unpacked size, and the download size when both sides have one.
    """
    from sdkverify.diffing import capabilities, growth, pairing

    if max_growth is not None:
        growth.parse_growth(max_growth)
    trees = (scan_or_load(side, digests=True, progress=progress) for side in (old, new))
    before, after = (Sdk(tree, Rules()) for tree in trees)
    pairs = pairing.pair_files(before.own, after.own)
    sizes = {
        "unpacked": Change(before.own.size, after.own.size),
        "download": Change(before.own.download_size, after.own.download_size),
    }
    found = [to_finding(capability_lost, p) for p in capabilities.losses(before, after, pairs)]
    if max_growth is not None:
        found += (to_finding(size_budget, p) for p in growth.over_growth(sizes, max_growth))
    findings = waive(found, after, report_unused=False)
    return DiffResult(
        ok=passes(findings, strict),
        source=os.fspath(new),
        baseline=os.fspath(old),
        examined=after.examined,
        findings=findings,
        gained=tuple(capabilities.gains(before, after, pairs)),
        unpacked=sizes["unpacked"],
        download=sizes["download"],
        archs=growth.arch_changes(pairs),
        groups=growth.group_changes(pairs),
        files=growth.file_changes(pairs),
    )
