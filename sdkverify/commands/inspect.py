"""The `inspect` command."""

import os
from collections import defaultdict

from msgspec.structs import replace

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import OF_READING, run_checks
from sdkverify.commands.summary import largest
from sdkverify.policy.rules import Rules
from sdkverify.results import (
    Group,
    InspectResult,
)
from sdkverify.rocm.layout import group_of
from sdkverify.scan import scan_or_load
from sdkverify.sdk import Sdk


def inspect(source: StrPath = ".", *, progress: Progress = no_progress) -> InspectResult:
    """Describe a source or a manifest: versions, archs, sizes, and what users must supply."""
    sdk = Sdk(scan_or_load(source, digests=False, progress=progress), Rules())
    return InspectResult(
        source=os.fspath(source),
        examined=sdk.examined,
        findings=tuple(replace(f, severity="note") for f in run_checks(sdk, OF_READING)),
        versions=sdk.versions,
        size=sdk.inventory.size,
        matrix=sdk.coverage.matrix,
        groups=size_groups(sdk),
        needs_from_machine=tuple(sdk.graph.from_machine()),
    )


def size_groups(sdk: Sdk) -> tuple[Group, ...]:
    by_group = defaultdict(list)
    for file in sdk.files:
        by_group[group_of(file.path)].append(file)
    groups = (
        Group(path, sum(file.size for file in files), len(files), largest(files, 12))
        for path, files in by_group.items()
    )
    return tuple(sorted(groups, key=lambda group: (-group.size, group.path)))
