"""The `dlls` command."""

import os
from collections import defaultdict
from typing import cast

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import Review, passes
from sdkverify.checks.sets import OF_DLLS
from sdkverify.commands.inputs import Paths, Words, analyse, make_rules
from sdkverify.model import LoadedHow
from sdkverify.results import (
    DllsResult,
    ModuleRow,
    NeedRow,
)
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
    analysis = analyse(source, make_rules(rules, external=external), progress, with_=with_)
    review = Review(analysis, OF_DLLS)
    review.check("tree", analysis)
    review.check("module list", analysis)
    findings = review.findings
    return DllsResult(
        ok=passes(findings),
        source=os.fspath(source),
        platform=analysis.tree.platform.name,
        examined=analysis.examined,
        findings=findings,
        modules=module_rows(analysis),
    )


def module_rows(analysis: Analysis) -> tuple[ModuleRow, ...]:
    """Return a row for each module, with the libraries that it needs and where they resolve."""
    needs = defaultdict(list)
    for need in analysis.graph.by(*DLL_HOWS):
        resolved = need.targets[0] if need.targets else None
        needs[need.source].append(
            NeedRow(need.name, cast(LoadedHow, need.how), resolved, need.kind)
        )
    return tuple(
        ModuleRow(f.path, module.machine, split_suffix(f.path)[1] or None, tuple(needs[f.path]))
        for f, module in analysis.inventory.modules
    )
