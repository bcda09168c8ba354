"""The `pack` command."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sdkverify.base import disk, names
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import CHECKS, NEVER_SKIPPED, judge_trim, passes, run_checks
from sdkverify.commands.inputs import Paths, Words, inside_of, make_rules, read_sdk, reader_for
from sdkverify.errors import SdkVerifyError
from sdkverify.results import Archive, Finding, PackResult
from sdkverify.rocm.layout import PREFIX_FOLDERS, nested_prefix
from sdkverify.scan import Depth, Store
from sdkverify.sdk import Sdk
from sdkverify.writing.name import (
    base_name,
    is_product,
    read_version_file,
    root_folder,
    validate_parts,
)
from sdkverify.writing.plan import TrimPlan, plan_trim

if TYPE_CHECKING:
    from sdkverify.writing.destinations import Destination


def pack(
    source: StrPath,
    *,
    rules: StrPath | None = None,
    out: StrPath = "dist",
    what: str | None = None,
    archs: Words | None = None,
    arch_tag: str | None = None,
    version: str | None = None,
    version_file: StrPath | None = None,
    variant: str | None = None,
    archive: str = "tar.gz",
    flat: bool = False,
    level: int = 6,
    links: bool | None = None,
    verify: bool = True,
    with_: Paths = (),
    external: Words = (),
    deep: bool = False,
    strict: bool = False,
    progress: Progress = no_progress,
) -> PackResult:
    """Trim, verify the tree as it will be written, write the tarball into `out`, read it back.

    `what`, `archs`, `arch_tag`, `variant` and `links` override the rules' [package] table. The
    last arguments are those of `verify`. If a check fails, nothing is written and the result's
    `archive` is None. The source is never changed.
    """
    if version is not None and version_file is not None:
        raise SdkVerifyError("give --version or --version-file, not both")
    policy = make_rules(
        rules, archs, external, what=what, arch_tag=arch_tag, variant=variant, links=links
    )
    label = version if version_file is None else read_version_file(version_file)
    validate_parts(policy.package, label)
    from sdkverify.writing.destinations import FORMATS  # its imports would slow every start

    root = "" if flat else root_folder(policy.package)
    destination = FORMATS[archive](root, level, policy.package.links)
    with contextlib.closing(Store()) as store:
        sdk = read_sdk(
            source,
            policy,
            progress,
            reader_for(policy, Depth.DEEP if deep else Depth.WHOLE, digests=True),
            ruled=rules is not None,
            with_=with_,
            skip=_own_output(source, out),
            store=store,
        )
        sdk = dataclasses.replace(sdk, label=label, label_is_hip=version_file is not None)
        plan = plan_trim(sdk, store)
        findings, packed = _pack(plan, source, out, destination, verify, strict, progress)
    return PackResult(
        ok=packed is not None,
        source=os.fspath(source),
        examined=plan.after.examined,
        findings=findings,
        archive=packed,
        verified=verify,
        dropped_bytes=sum(file.size for file in plan.dropped),
        kept_bytes=plan.after.own.size,
    )


def _pack(
    plan: TrimPlan,
    source: StrPath,
    out: StrPath,
    destination: "Destination",
    verify: bool,
    strict: bool,
    progress: Progress,
) -> tuple[tuple[Finding, ...], Archive | None]:
    from sdkverify.writing.destinations import Publication  # its imports would slow every start

    def as_packed(**changes: Any) -> Sdk:
        return dataclasses.replace(plan.after, own=dataclasses.replace(plan.after.own, **changes))

    if verify:
        prefix = nested_prefix(file.path for file in plan.before.own.files)
        fault = prefix and f"the SDK is in {prefix}/, which would be a second leading directory"
        # Unused waivers are judged only once the archive has a size, which one may be for.
        findings = run_checks(as_packed(layout_fault=fault), CHECKS.values())
    else:
        caused = (
            finding
            for finding in judge_trim(plan.before, plan.after)
            if finding.severity == "error"
        )
        findings = (*caused, *run_checks(plan.after, NEVER_SKIPPED))
    if not passes(findings, strict):
        return findings, None
    name = base_name(plan.after) + destination.extensions[0]
    if disk.same_file(source, os.path.join(out, name)):
        raise SdkVerifyError(f"the archive would replace its own source, {source}; pass --out")
    tree = destination.prepare(plan.after.own, plan.store)
    with Publication(out) as publication:
        archive = publication.stage(name, destination, tree, plan.store, progress)
        if verify:
            findings = run_checks(as_packed(name=archive.name, download_size=archive.size))
        if not passes(findings, strict):
            return findings, None
        publication.publish()
    return findings, archive


def _own_output(source: StrPath, out: StrPath) -> Callable[[str], bool]:
    """What not to pack: what an earlier `pack` wrote, and `out` while it is an empty folder."""
    inside, folder = inside_of(source, out), disk.real_path(out)
    empty = inside if inside and os.path.isdir(folder) and not os.listdir(folder) else None

    def skip(path: str) -> bool:
        in_sdk = path.partition("/")[0].lower() in PREFIX_FOLDERS
        earlier = is_product(names.name_of(path)) and (
            names.folder_of(path) == inside or not in_sdk
        )
        return earlier or path == empty

    return skip
