"""The `explain` command."""

from sdkverify.checks import CHECKS
from sdkverify.errors import SdkVerifyError, nearest
from sdkverify.results import ExplainResult


def explain(check: str | None = None) -> ExplainResult:
    """Describe one check, or all of them."""
    if check is not None and check not in CHECKS:
        raise SdkVerifyError(f"unknown check '{check}'; did you mean '{nearest(check, CHECKS)}'?")
    names = [check] if check else sorted(CHECKS)
    return ExplainResult(checks=tuple(CHECKS[name].info for name in names))
