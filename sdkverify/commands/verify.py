"""The `verify` command."""

import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import passes, run_checks
from sdkverify.commands.inputs import Paths, Words, make_rules, read_sdk, reader_for
from sdkverify.results import (
    VerifyResult,
)
from sdkverify.scan import Depth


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
    reader = reader_for(policy, Depth.DEEP if deep else Depth.QUICK)
    sdk = read_sdk(source, policy, progress, reader, ruled=rules is not None, with_=with_)
    findings = run_checks(sdk)
    entries = (entry for file in sdk.files for bundle in file.bundles for entry in bundle.entries)
    return VerifyResult(
        ok=passes(findings, strict),
        source=os.fspath(source),
        examined=sdk.examined,
        findings=findings,
        kernels=sum(entry.kernels or 0 for entry in entries) if deep else None,
    )
