"""The `deploy` command."""

import contextlib
import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import passes, run_checks
from sdkverify.commands.inputs import (
    Paths,
    Words,
    analyse,
    make_rules,
    read_supply,
    reader_for,
    with_trim_flags,
)
from sdkverify.commands.places import folder_output
from sdkverify.errors import SdkVerifyError
from sdkverify.results import DeployResult
from sdkverify.scan import Depth


def deploy(
    source: StrPath,
    *,
    from_: Paths,
    out: StrPath | None = None,
    in_place: bool = False,
    archs: Words | None = None,
    add: Words = (),
    rules: StrPath | None = None,
    external: Words = (),
    why: str | None = None,
    shrink: bool = False,
    assume_zstd: bool = False,
    gemm: Words | None = None,
    with_: Paths = (),
    strict: bool = False,
    progress: Progress = no_progress,
) -> DeployResult:
    """Work out what an application needs from the SDKs in `from_`, and with `out` or `in_place`,
    add it.

    `add` names more files of the SDKs, and `external` what is not to be copied. `archs` limits the
    data; by default it is for the archs of the application's own code. The result is verified
    first, and if it fails, nothing is written. The other arguments are those of `trim`.
    """
    from sdkverify.writing.destinations import Folder  # their imports would slow every start
    from sdkverify.writing.in_place import deploy_in_place
    from sdkverify.writing.output import Workshop
    from sdkverify.writing.plan import make_plan
    from sdkverify.writing.why import explain_deployed

    skip = folder_output(source, out, in_place)
    policy = with_trim_flags(make_rules(rules, archs, external), shrink, assume_zstd, gemm, add)
    reader = reader_for(policy, Depth.WHOLE, digests=True)
    with contextlib.closing(Workshop(reader, progress)) as workshop:
        app = analyse(
            source,
            policy,
            progress,
            reader,
            ruled=rules is not None,
            with_=with_,
            skip=skip,
            store=workshop.source,
        )
        supply = read_supply(from_, policy, workshop.store_for_sdk, progress)
        if not supply:
            raise SdkVerifyError("deploy needs an SDK to take files from; pass --from")
        output = workshop.carry_out(make_plan(app, supply, only_add=in_place))
        findings = run_checks(output.sdk)
        reason = explain_deployed(output, supply, why) if why else None
        ok, written = passes(findings, strict), None
        if ok and out is not None:
            Folder(out).write(output.sdk.tree, output.store, progress)
            written = os.fspath(out)
        elif ok and in_place:
            deploy_in_place(output, source, progress)
            written = os.fspath(source)
    return DeployResult(
        ok=ok,
        source=os.fspath(source),
        examined=output.sdk.examined,
        findings=findings,
        added=output.added,
        added_bytes=sum(file.size for file in output.added),
        archs=tuple(output.plan.deployment.archs),
        rewritten=output.rewritten,
        saved=output.saved,
        written=written,
        why=reason,
    )
