"""The `explain` command."""

from sdkverify.checks import CHECKS
from sdkverify.errors import SdkVerifyError, nearest
from sdkverify.policy.file import presets
from sdkverify.results import ExplainResult, PresetInfo


def explain(check: str | None = None) -> ExplainResult:
    """Describe the check or the preset of this name, or without a name, all of them."""
    if check is None:
        checks = tuple(CHECKS[name].info for name in sorted(CHECKS))
        return ExplainResult(checks=checks, presets=tuple(map(_preset, presets())))
    if check in CHECKS:
        return ExplainResult(checks=(CHECKS[check].info,))
    if check.lower() in presets():
        return ExplainResult(checks=(), presets=(_preset(check.lower()),))
    closest = nearest(check, [*CHECKS, *presets()])
    raise SdkVerifyError(f"unknown check or preset '{check}'; did you mean '{closest}'?")


def _preset(name: str) -> PresetInfo:
    """Return a preset, summed up by the first sentence of the comment that opens it."""
    text = presets()[name].read_text(encoding="utf-8")
    comment = " ".join(line.removeprefix("# ") for line in text.partition("\n\n")[0].splitlines())
    return PresetInfo(name, comment.partition(". ")[0].removesuffix(".") + ".", text)
