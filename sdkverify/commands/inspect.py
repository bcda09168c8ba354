"""The `inspect` command."""

import os
from collections import defaultdict

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.floor import floor_of
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import run_checks
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.sets import OF_READING
from sdkverify.commands.rows import largest
from sdkverify.diffing.groups import group_files
from sdkverify.policy.rules import Rules
from sdkverify.results import Group, InspectResult
from sdkverify.rocm.archs import is_concrete, members
from sdkverify.rocm.gpus import PRODUCTS, oldest_first
from sdkverify.scan import scan_or_load


def inspect(source: StrPath = ".", *, progress: Progress = no_progress) -> InspectResult:
    """Describe a source or a manifest: versions, GPUs, sizes, and what users must supply."""
    analysis = Analysis(scan_or_load(source, digests=False, progress=progress), Rules())
    archs = oldest_first(filter(is_concrete, members(analysis.coverage.archs)))
    return InspectResult(
        source=os.fspath(source),
        platform=analysis.tree.platform.name,
        examined=analysis.examined,
        findings=tuple(replace(f, severity="note") for f in run_checks(analysis, OF_READING)),
        versions=analysis.versions,
        size=analysis.inventory.size,
        matrix=analysis.coverage.matrix,
        groups=size_groups(analysis),
        needs_from_machine=tuple(analysis.graph.from_machine()),
        comes_with_torch=tuple(analysis.graph.from_torch()),
        floor=floor_of(analysis),
        gpus={arch: PRODUCTS.get(arch, ()) for arch in archs},
        compiles_at_run_time=bool(analysis.compilers),
        gemm=analysis.coverage.gemm,
        uncompressed_code=sum(
            bundle.size
            for file in analysis.files
            for bundle in file.bundles
            if bundle.compression == "none" and (file.module or is_judged(file, bundle))
        ),
    )


def size_groups(analysis: Analysis) -> tuple[Group, ...]:
    """Return the tree's folders with their sizes and largest files, the largest folder first."""
    group_of = group_files({file.path: file.size for file in analysis.files})
    by_group = defaultdict(list)
    for file in analysis.files:
        by_group[group_of[file.path]].append(file)
    groups = (
        Group(path, sum(file.size for file in files), len(files), largest(files, 12))
        for path, files in by_group.items()
    )
    return tuple(sorted(groups, key=lambda group: (-group.size, group.path)))
