"""The `trim` command."""

import contextlib
import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import judge_trim, passes
from sdkverify.commands.inputs import (
    Paths,
    Words,
    analyse,
    make_rules,
    reader_for,
    with_trim_flags,
)
from sdkverify.commands.places import folder_output
from sdkverify.commands.summary import largest
from sdkverify.results import TrimResult
from sdkverify.rocm.tensile import is_index


def trim(
    source: StrPath,
    *,
    rules: StrPath | None = None,
    archs: Words | None = None,
    out: StrPath | None = None,
    in_place: bool = False,
    why: str | None = None,
    shrink: bool = False,
    assume_zstd: bool = False,
    gemm: Words | None = None,
    with_: Paths = (),
    progress: Progress = no_progress,
) -> TrimResult:
    """Work out what the rules drop, and with `out` or `in_place`, do it.

    A trim that would break what stays is refused, and nothing is written. `why` names a file
    whose fate is to be explained. `shrink` drops other archs' GPU code and stores the rest as zstd,
    where no comgr ships only with `assume_zstd`. `gemm` keeps the Tensile shards of these types.
    """
    from sdkverify.writing.destinations import Folder  # their imports would slow every start
    from sdkverify.writing.in_place import trim_in_place
    from sdkverify.writing.output import Workshop
    from sdkverify.writing.plan import make_plan
    from sdkverify.writing.why import explain_path

    skip = folder_output(source, out, in_place)
    policy = with_trim_flags(make_rules(rules, archs), shrink, assume_zstd, gemm)
    reader = reader_for(policy, digests=out is not None or policy.trim.shrink)
    with contextlib.closing(Workshop(reader, progress)) as workshop:
        sdk = analyse(
            source,
            policy,
            progress,
            reader,
            ruled=rules is not None,
            with_=with_,
            skip=skip,
            store=workshop.source,
            retain=lambda path: reader.digests or is_index(path),
        )
        output = workshop.carry_out(make_plan(sdk))
        findings = judge_trim(sdk, output.sdk)
        reason = explain_path(output, why) if why else None
        written = None
        if passes(findings) and out is not None:
            Folder(out).write(output.sdk.tree, output.store, progress)
            written = os.fspath(out)
        elif passes(findings) and in_place:
            trim_in_place(output, source)
            written = os.fspath(source)
    return TrimResult(
        ok=passes(findings),
        source=os.fspath(source),
        examined=sdk.examined,
        findings=findings,
        dropped=output.plan.ruled(output.plan.dropped),
        dropped_bytes=output.dropped_bytes,
        kept_bytes=output.sdk.tree.size,
        followed=output.plan.ruled(sdk.selection.followed),
        largest=largest(output.sdk.tree.files, 10),
        written=written,
        why=reason,
        rewritten=output.rewritten,
        saved=output.saved,
    )
