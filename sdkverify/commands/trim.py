"""The `trim` command."""

import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.commands.build import Request, build
from sdkverify.commands.inputs import Paths, Words, listed, make_rules, with_trim_flags
from sdkverify.commands.rows import hip_needed, largest, rewritten_rows, ruled_rows
from sdkverify.planning.advice import advice_for, downloads_of
from sdkverify.results import TrimResult
from sdkverify.scan.binaries import Depth
from sdkverify.writing.in_place import TrimInPlace
from sdkverify.writing.targets import folder_target


def trim(
    source: StrPath,
    *,
    rules: Paths | None = None,
    archs: Words | None = None,
    out: StrPath | None = None,
    in_place: bool = False,
    why: str | None = None,
    shrink: bool = False,
    assume_zstd: bool = False,
    gemm: Words | None = None,
    with_: Paths = (),
    reserved: Paths = (),
    progress: Progress = no_progress,
) -> TrimResult:
    """Work out what the rules drop, and with `out` or `in_place`, do it.

    A trim that would break what stays is refused, and nothing is written. `why` names a file
    whose fate is to be explained. `shrink` drops other archs' GPU code and stores the rest as zstd,
    where no comgr ships only with `assume_zstd`. `gemm` keeps the Tensile shards of these types.
    `reserved` names paths that the caller will write, such as a report, and the trim must not.
    """
    target = folder_target(source, out, TrimInPlace if in_place else None)
    policy = with_trim_flags(make_rules(rules, archs), shrink, assume_zstd, gemm)
    request = Request(
        [source],
        companions=listed(with_),
        scope="trim",
        depth=Depth.QUICK,
        why=why,
        reserved=listed(reserved),
    )
    built = build(request, policy, target, progress)
    (plan,) = built.plans
    downloads = downloads_of(plan.tree.files, [item.file for item in plan.dropped.values()])
    dropped, folder = ruled_rows(plan.dropped, downloads), source if in_place else out
    return TrimResult(
        ok=built.ok,
        source=os.fspath(source),
        platform=plan.tree.platform.name,
        examined=plan.untrimmed.examined,
        findings=built.findings,
        dropped=dropped,
        dropped_bytes=sum(file.size for file in dropped),
        kept_bytes=plan.tree.size,
        followed=ruled_rows(plan.items, downloads),
        largest=tuple(largest(plan.tree.files, 10, downloads)),
        written=os.fspath(folder) if built.ok and folder else None,
        why=built.why,
        rewritten=rewritten_rows(plan),
        saved=dict(plan.saved),
        hip_needed=hip_needed(built.plans),
        download=sum(downloads.get(path, 0) for path in plan.items),
        dropped_download=sum(file.download or 0 for file in dropped),
        advice=advice_for([plan]) if built.ok else (),
    )
