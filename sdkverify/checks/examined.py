"""The check of what was not looked at."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.base.text import count, short_list
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.registry import Problem, check, grouped
from sdkverify.checks.runs import no_probe_ran
from sdkverify.policy import Rules


@check(
    "nothing-examined",
    """There was nothing to judge, which is not a pass; or a part was not examined (a note).

    It is an error if the source is empty; if it has no PE file, bundle or Tensile index, and either
    no rules were given or it holds an archive; or if it has nothing that a `[bundles]` rule, the
    command or `--run` is about. The notes name inner archives, files over a limit, and ELF files,
    whose dependencies are not checked.

    Users see: a release that was never checked

    Fix: point sdkverify at the SDK's prefix or archive
    """,
)
def nothing_examined(analysis: Analysis) -> Iterator[Problem]:
    if reason := _nothing(analysis, analysis.rules):
        yield Problem(".", reason)
        return
    if problem := no_probe_ran(analysis):
        yield problem
    unread = defaultdict(list)
    for file in analysis.files:
        if file.is_archive:
            unread["is an archive that was not opened; verify it by itself"].append(file.path)
        elif file.unread:
            unread[file.unread].append(file.path)
        elif file.is_host_elf:
            unread["is a Linux binary, whose dependencies are not checked"].append(file.path)
    yield from grouped(unread, severity="note")


def _nothing(analysis: Analysis, rules: Rules) -> str | None:
    seen = analysis.examined
    if not seen.files:
        return "there is no file"
    judged = (is_judged(file, bundle) for file in analysis.files for bundle in file.bundles)
    if rules.bundles.compression and not any(judged):
        exempt = f"; {count(seen.bundles, 'bundle')} exempt" if seen.bundles else ""
        return f"no bundle had to be {rules.bundles.compression}{exempt}"
    if rules.bundles.max_per_arch is not None and not seen.bundles:
        return "there is no bundle to count"
    if analysis.subject == "dlls" and not seen.modules:
        return "no PE file was read"
    if analysis.subject == "bundles" and rules.package.archs and not analysis.coverage.archs:
        return "no device code was read"
    if seen.modules or seen.bundles or seen.indexes:
        return None
    if archives := [file.path for file in analysis.files if file.is_archive]:
        return f"no PE file, bundle or Tensile index lies outside {short_list(archives, 3)}"
    return None if analysis.ruled else "no PE file, bundle or Tensile index was read"
