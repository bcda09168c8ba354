"""The `init` command."""

import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import passes, run_checks
from sdkverify.checks.examined import nothing_examined
from sdkverify.commands.inputs import analyse
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.rules import Rules
from sdkverify.results import (
    InitResult,
)


def init(source: StrPath, *, progress: Progress = no_progress) -> InitResult:
    """Draft a rules file from a known-good source."""
    from sdkverify.commands.drafting import draft_rules

    analysis = analyse(source, Rules(), progress, ruled=False)
    findings = run_checks(analysis, [nothing_examined])
    if not passes(findings):
        raise SdkVerifyError(f"{source}: cannot draft rules: {findings[0].message}")
    return InitResult(
        source=os.fspath(source), examined=analysis.examined, rules=draft_rules(analysis)
    )
