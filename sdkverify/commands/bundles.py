"""The `bundles` command."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from sdkverify.analysis import count_examined
from sdkverify.analysis.coverage import code_by_arch, shares
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.review import Review, passes
from sdkverify.commands.inputs import Words, make_rules
from sdkverify.commands.reading import Reading
from sdkverify.commands.rows import with_archives
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Bundle, File
from sdkverify.policy.rules import Bundles
from sdkverify.results import ArchSizes, BundleRow, BundlesResult, EntryRow
from sdkverify.scan.binaries import Depth


def bundles(
    source: StrPath = ".",
    *,
    require: Literal["zstd", "zlib"] | None = None,
    archs: Words | None = None,
    max_per_arch: int | None = None,
    deep: bool = False,
    progress: Progress = no_progress,
) -> BundlesResult:
    """List every offload bundle of a source or a release, and sum them up by arch.

    Fails if one is not compressed as `require` says, if one of `archs` is not served, or if a
    library has more than `max_per_arch` .co files for an arch.
    """
    if require not in (None, "zstd", "zlib"):
        raise SdkVerifyError(f"require is '{require}', not 'zstd' or 'zlib'")
    policy = replace(make_rules(None, archs), bundles=Bundles(require, max_per_arch))
    release = Reading(policy, progress, Depth.DEEP if deep else Depth.WHOLE).release([source])
    review = Review(release, "bundles")
    review.check_release()
    review.check("bundle list", release)
    findings, files = review.findings, release.files
    held = {path: tree.files for path, tree in release.trees.items() if release.is_folder}
    rows = with_archives(
        {path: bundle_rows(its, require) for path, its in (held or {"": files}).items()}
    )
    return BundlesResult(
        ok=passes(findings),
        source=os.fspath(source),
        platform=release.installs[0].analysis.tree.platform.name,
        examined=count_examined(files),
        findings=findings,
        require=require,
        exempt=sum(row.verdict == "exempt" for row in rows),
        archs=arch_sizes(files),
        bundles=rows,
    )


def arch_sizes(files: Iterable[File]) -> dict[str, ArchSizes]:
    """Return each arch's totals over the .co files and the bundles inside binaries."""
    co_files, co_bytes, code_bytes = Counter[str](), Counter[str](), Counter[str]()
    embedded = Counter[str]()
    methods: dict[str, Counter[str]] = defaultdict(Counter)
    for file in files:
        for bundle in file.all_bundles:
            for arch, size in code_by_arch(bundle).items():
                code_bytes[arch] += size
                methods[arch][bundle.compression] += 1
            if not file.is_code_object:
                embedded.update(shares(replace(file, bundles=(bundle,)), bundle.size))
        if file.is_co:
            for arch, size in shares(file, file.size).items():
                co_files[arch] += 1
                co_bytes[arch] += size
    return {
        arch: ArchSizes(
            co_files[arch], co_bytes[arch], code_bytes[arch], dict(methods[arch]), embedded[arch]
        )
        for arch in sorted(methods)
    }


def bundle_rows(files: Iterable[File], required: str | None) -> tuple[BundleRow, ...]:
    """Return a row for each bundle, with a verdict if a compression is required."""

    def verdict(file: File, bundle: Bundle) -> Literal["ok", "wrong", "exempt"]:
        if not is_judged(file, bundle):
            return "exempt"
        return "ok" if bundle.compression == required else "wrong"

    return tuple(
        BundleRow(
            file.path,
            bundle.offset,
            bundle.container,
            bundle.ccob_version,
            bundle.compression,
            bundle.size,
            bundle.uncompressed_size,
            tuple(EntryRow(e.id, e.arch, e.size, e.kernels) for e in bundle.entries),
            verdict(file, bundle) if required else None,
        )
        for file in files
        for bundle in file.all_bundles
    )
