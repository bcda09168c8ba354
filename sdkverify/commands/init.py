"""The `init` command."""

import os

from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import run_checks
from sdkverify.commands.inputs import read_sdk
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.rules import Rules
from sdkverify.results import (
    InitResult,
)


def init(source: StrPath, *, progress: Progress = no_progress) -> InitResult:
    """Draft a rules file from a known-good source."""
    from sdkverify.commands.drafting import draft_rules

    sdk = read_sdk(source, Rules(), progress, ruled=False)
    if empty := run_checks(sdk, ["nothing-examined"]):
        raise SdkVerifyError(f"{source}: cannot draft rules: {empty[0].message}")
    return InitResult(source=os.fspath(source), examined=sdk.examined, rules=draft_rules(sdk))
