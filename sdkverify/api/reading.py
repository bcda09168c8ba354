"""The commands that only read."""

import os
from typing import Literal

from msgspec.structs import replace

from sdkverify import summary
from sdkverify.api.inputs import Paths, Words, make_rules, read_sdk
from sdkverify.checks import CHECKS, passes, run_checks, to_finding, waive
from sdkverify.disk import StrPath
from sdkverify.errors import SdkVerifyError, nearest
from sdkverify.parallel import Progress, no_progress
from sdkverify.policy import Bundles, Rules
from sdkverify.results import (
    BundlesResult,
    Change,
    DiffResult,
    DllsResult,
    ExplainResult,
    InitResult,
    InspectResult,
    VerifyResult,
)
from sdkverify.scan import scan_or_load
from sdkverify.sdk import Sdk

_ALWAYS = ("unreadable-file", "unsafe-member")
_BUNDLE_CHECKS = (
    *("bundle-compression", "bundle-count", "arch-missing", "arch-mismatch", "arch-unknown"),
    *("nothing-examined", *_ALWAYS),
)


def verify(
    source: StrPath = ".",
    *,
    rules: StrPath | None = None,
    archs: Words | None = None,
    with_: Paths = (),
    external: Words = (),
    deep: bool = False,
    strict: bool = False,
    progress: Progress = no_progress,
) -> VerifyResult:
    """Run every check on a directory, a file or an archive.

    `rules` is a rules file or a preset's name, and `archs` replaces its `package.archs`. `with_`
    names companions that users unpack over the source, and `external` the DLLs that they supply.
    `deep` decompresses every bundle. `strict` makes warnings fail.
    """
    policy = make_rules(rules, archs, external)
    sdk = read_sdk(source, policy, progress, ruled=rules is not None, with_=with_, deep=deep)
    findings = run_checks(sdk)
    entries = (entry for file in sdk.files for bundle in file.bundles for entry in bundle.entries)
    return VerifyResult(
        ok=passes(findings, strict),
        source=os.fspath(source),
        examined=sdk.examined,
        findings=findings,
        kernels=sum(entry.kernels or 0 for entry in entries) if deep else None,
    )


def bundles(
    source: StrPath = ".",
    *,
    require: Literal["zstd", "zlib"] | None = None,
    archs: Words | None = None,
    max_per_arch: int | None = None,
    deep: bool = False,
    progress: Progress = no_progress,
) -> BundlesResult:
    """List every offload bundle, and sum them up by arch.

    Fails if one is not compressed as `require` says, if one of `archs` is not served, or if a
    library has more than `max_per_arch` .co files for an arch.
    """
    if require not in (None, "zstd", "zlib"):
        raise SdkVerifyError(f"require is '{require}', not 'zstd' or 'zlib'")
    policy = replace(make_rules(None, archs), bundles=Bundles(require, max_per_arch))
    sdk = read_sdk(source, policy, progress, deep=deep)
    findings, rows = run_checks(sdk, _BUNDLE_CHECKS), summary.bundle_rows(sdk)
    return BundlesResult(
        ok=passes(findings),
        source=os.fspath(source),
        examined=sdk.examined,
        findings=findings,
        require=require,
        exempt=sum(row.verdict == "exempt" for row in rows),
        archs=summary.arch_sizes(sdk),
        bundles=rows,
    )


def dlls(
    source: StrPath = ".",
    *,
    rules: StrPath | None = None,
    with_: Paths = (),
    external: Words = (),
    progress: Progress = no_progress,
) -> DllsResult:
    """List each PE file with the DLLs that it needs, resolved as on a clean Windows.

    The arguments are those of `verify`.
    """
    sdk = read_sdk(source, make_rules(rules, external=external), progress, with_=with_)
    own = [name for name in CHECKS if name.startswith("dll-")]
    findings = run_checks(sdk, [*own, "required-export", "overlay-conflict", *_ALWAYS])
    return DllsResult(
        ok=passes(findings),
        source=os.fspath(source),
        examined=sdk.examined,
        findings=findings,
        modules=summary.module_rows(sdk),
    )


def inspect(source: StrPath = ".", *, progress: Progress = no_progress) -> InspectResult:
    """Describe a source or a manifest: versions, archs, sizes, and what users must supply."""
    sdk = Sdk(scan_or_load(source, digests=False, progress=progress), Rules())
    return InspectResult(
        source=os.fspath(source),
        examined=sdk.examined,
        findings=tuple(replace(f, severity="note") for f in run_checks(sdk, _ALWAYS)),
        versions=sdk.versions,
        size=sdk.inventory.size,
        matrix=sdk.coverage.matrix,
        groups=summary.size_groups(sdk),
        needs_from_machine=tuple(sdk.graph.from_machine()),
    )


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
    found = [to_finding("capability-lost", p) for p in capabilities.losses(before, after, pairs)]
    if max_growth is not None:
        found += (to_finding("size-budget", p) for p in growth.over_growth(sizes, max_growth))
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


def init(source: StrPath, *, progress: Progress = no_progress) -> InitResult:
    """Draft a rules file from a known-good source."""
    from sdkverify.drafting import draft_rules

    sdk = read_sdk(source, Rules(), progress, ruled=False)
    if empty := run_checks(sdk, ["nothing-examined"]):
        raise SdkVerifyError(f"{source}: cannot draft rules: {empty[0].message}")
    return InitResult(source=os.fspath(source), examined=sdk.examined, rules=draft_rules(sdk))


def explain(check: str | None = None) -> ExplainResult:
    """Describe one check, or all of them."""
    if check is not None and check not in CHECKS:
        raise SdkVerifyError(f"unknown check '{check}'; did you mean '{nearest(check, CHECKS)}'?")
    return ExplainResult(
        checks=tuple(CHECKS[name].info for name in ([check] if check else sorted(CHECKS)))
    )
