"""The `dlls` command."""

import os
from collections import defaultdict
from typing import cast

from msgspec.structs import replace

from sdkverify.analysis import Analysis, count_examined
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks.review import Review, passes
from sdkverify.commands.inputs import Paths, Words, listed, make_rules
from sdkverify.commands.reading import Reading
from sdkverify.commands.rows import with_archives
from sdkverify.results import DllsResult, ModuleRow, NeedHow, NeedRow
from sdkverify.rocm.libraries import split_suffix


def dlls(
    source: StrPath = ".",
    *,
    rules: Paths | None = None,
    with_: Paths = (),
    external: Words = (),
    progress: Progress = no_progress,
) -> DllsResult:
    """List each program and library with those that it needs, resolved as on a clean machine.

    The arguments are those of `verify`. `libs` is a second name of this function.
    """
    reading = Reading(make_rules(rules, external=external), progress)
    release = reading.release([source], listed(with_))
    review = Review(release, "dlls")
    review.check_release()
    review.check("module list", release)
    findings = review.findings
    rows = {each.archives[0]: module_rows(each.analysis) for each in release.main_installs}
    return DllsResult(
        ok=passes(findings),
        source=os.fspath(source),
        platform=release.installs[0].analysis.tree.platform.name,
        examined=count_examined(release.files),
        findings=findings,
        modules=with_archives(rows),
    )


def module_rows(analysis: Analysis) -> tuple[ModuleRow, ...]:
    """Return a row for each module, with the libraries that it needs and where they resolve."""
    needs = defaultdict(list)
    named = (need for need in analysis.graph.by("named") if need.targets or need.elsewhere)
    for need in (*analysis.graph.by(*DLL_HOWS), *named):
        row = NeedRow(need.name, cast(NeedHow, need.how), next(iter(need.targets), None), need.kind)
        if need.how == "named" and not need.targets:  # its module may know where to look
            row = replace(row, resolved=need.elsewhere[0], kind="shipped")
        needs[need.source].append(row)
    return tuple(
        ModuleRow(f.path, module.machine, split_suffix(f.path)[1] or None, tuple(needs[f.path]))
        for f, module in analysis.inventory.modules
    )
