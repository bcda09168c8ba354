"""The `deploy` command."""

import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.commands.build import Request, build
from sdkverify.commands.inputs import Paths, Words, listed, make_rules, with_trim_flags
from sdkverify.commands.rows import added_rows, hip_needed, rewritten_rows
from sdkverify.errors import SdkVerifyError
from sdkverify.results import DeployResult
from sdkverify.writing.in_place import DeployInPlace
from sdkverify.writing.targets import folder_target


def deploy(
    source: StrPath,
    *,
    from_: Paths,
    out: StrPath | None = None,
    in_place: bool = False,
    archs: Words | None = None,
    add: Words = (),
    rules: Paths | None = None,
    external: Words = (),
    why: str | None = None,
    shrink: bool = False,
    assume_zstd: bool = False,
    gemm: Words | None = None,
    with_: Paths = (),
    strict: bool = False,
    reserved: Paths = (),
    progress: Progress = no_progress,
) -> DeployResult:
    """Work out what an application needs from the SDKs in `from_`, and with `out` or `in_place`,
    add it.

    `add` names more files of the SDKs, and `external` what is not to be copied. `archs` limits the
    data; by default it is for the archs of the application's own code. The result is verified
    first, and if it fails, nothing is written. The other arguments are those of `trim`.
    """
    target = folder_target(source, out, DeployInPlace if in_place else None)
    policy = with_trim_flags(make_rules(rules, archs, external), shrink, assume_zstd, gemm, add)
    request = Request(
        [source], listed(from_), listed(with_), strict=strict, why=why, reserved=listed(reserved)
    )
    if not request.sdks:
        raise SdkVerifyError("deploy needs an SDK to take files from; pass --from")
    built = build(request, policy, target, progress)
    (plan,) = built.plans
    added, folder = added_rows(plan), source if in_place else out
    return DeployResult(
        ok=built.ok,
        source=os.fspath(source),
        platform=plan.tree.platform.name,
        examined=plan.analysis.examined,
        findings=built.findings,
        added=added,
        added_bytes=sum(file.size for file in added),
        archs=plan.deployment.archs if plan.deployment else (),
        rewritten=rewritten_rows(plan),
        saved=dict(plan.saved),
        hip_needed=hip_needed(built.plans),
        written=os.fspath(folder) if built.ok and folder else None,
        why=built.why,
    )
