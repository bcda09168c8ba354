"""The `trim` command."""

import contextlib
import os

from sdkverify.base import disk
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import judge_trim, passes
from sdkverify.commands.inputs import Words, inside_of, make_rules, read_sdk, reader_for
from sdkverify.commands.summary import largest
from sdkverify.errors import SdkVerifyError
from sdkverify.results import TrimResult
from sdkverify.rocm.tensile import is_index
from sdkverify.scan import Store
from sdkverify.writing.folder import write_in_place
from sdkverify.writing.plan import explain_path, plan_trim


def trim(
    source: StrPath,
    *,
    rules: StrPath,
    archs: Words | None = None,
    out: StrPath | None = None,
    in_place: bool = False,
    why: str | None = None,
    progress: Progress = no_progress,
) -> TrimResult:
    """Work out what the rules drop, and with `out` or `in_place`, do it.

    A trim that would break what stays is refused, and nothing is written. `why` names a file
    whose fate is to be explained.
    """
    if out is not None and in_place:
        raise SdkVerifyError("give --out or --in-place, not both")
    if in_place and os.path.isfile(disk.long_path(source)):
        raise SdkVerifyError(f"{source} is not a directory, so it cannot be trimmed in place")
    inside = inside_of(source, out) if out is not None else None
    if inside == "":
        raise SdkVerifyError(f"--out {out} is the source itself; use --in-place")
    policy = make_rules(rules, archs)
    with contextlib.closing(Store()) as store:
        sdk = read_sdk(
            source,
            policy,
            progress,
            reader_for(policy, digests=out is not None),
            skip=lambda path: path == inside,
            store=store,
            retain=lambda path: out is not None or is_index(path),
        )
        plan = plan_trim(sdk, store)
        findings, reason = (
            judge_trim(plan.before, plan.after),
            explain_path(plan, why) if why else None,
        )
        written = None
        if passes(findings) and out is not None:
            from sdkverify.writing.destinations import Folder  # its imports would slow every start

            written = os.fspath(out)
            Folder(out).write(plan.after.own, store, progress)
        elif passes(findings) and in_place:
            write_in_place(plan, written := os.fspath(source))
    return TrimResult(
        ok=passes(findings),
        source=os.fspath(source),
        examined=sdk.examined,
        findings=findings,
        dropped=plan.dropped,
        dropped_bytes=sum(file.size for file in plan.dropped),
        kept_bytes=plan.after.own.size,
        followed=plan.ruled(sdk.selection.followed),
        largest=largest(plan.after.own.files, 10),
        written=written,
        why=reason,
    )
