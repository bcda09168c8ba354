"""Turns each command's result into a Report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sdkverify import results
from sdkverify.base.text import count
from sdkverify.report.describe_contents import bundles_blocks, dlls_blocks
from sdkverify.report.describe_diff import diff_blocks, diff_lead
from sdkverify.report.describe_inspect import inspect_blocks, inspect_lead, release_notes
from sdkverify.report.describe_plans import deploy_blocks, pack_blocks, trim_blocks
from sdkverify.report.describe_runs import run_blocks
from sdkverify.report.document import Block, Code, Findings, Lines, Report, Table, Treemap
from sdkverify.report.parts import advice_blocks
from sdkverify.rocm.platforms import PLATFORMS


def describe(result: results.Result, list_all: bool = False) -> Report:
    """Return the report of a result. `list_all` adds a row for each bundle."""
    findings = Findings(result.findings)
    subject, lead, verdict = result.source, [], verdict_of([result])
    blocks: list[Block]
    opening = None
    advice: Sequence[results.Advice] = ()
    match result:
        case results.VerifyResult():
            blocks = [findings, *run_blocks(result.runs)]
        case results.BundlesResult():
            blocks = [*bundles_blocks(result, list_all), findings]
        case results.DllsResult():
            blocks = [*dlls_blocks(result), findings]
        case results.InspectResult():
            blocks = [*inspect_blocks(result), findings]
            lead, verdict, advice = list(inspect_lead(result)), "", result.advice
            opening = release_notes(result) if result.archives else None
        case results.TrimResult():
            blocks = list(trim_blocks(result))
            advice = result.advice if result.ok and not result.why else ()
        case results.DeployResult():
            blocks = list(deploy_blocks(result))
        case results.PackResult():
            blocks = [findings, *run_blocks(result.runs), *pack_blocks(result)]
        case results.DiffResult():
            blocks = [findings, *diff_blocks(result)]
            subject, lead = f"{result.baseline} to {subject}", list(diff_lead(result))
        case results.ExplainResult():
            return Report("explain", "", "", list(_explain(result)), "")
        case _:
            blocks = [findings]
    command = str(result.__struct_config__.tag)
    alias = "libs" if (command, result.platform) == ("dlls", "linux") else ""
    shown, ending = list(_without_empty(blocks)), list(_without_empty(advice_blocks(advice)))
    return Report(command, subject, verdict, shown, _footer(result), lead, opening, alias, ending)


def _without_empty(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the blocks that have something to show, and tables without their empty columns."""
    for block in blocks:
        match block:
            case Lines([]) | Findings([]) | Table(rows=[]) | Treemap(tiles=[]):
                pass
            case Table():
                yield block.without_empty_columns()
            case _:
                yield block


def verdict_of(several: Sequence[results.Result]) -> str:
    """Return the headline of one result or several, such as "passed with 2 warnings"."""
    failed = sum(not result.ok for result in several)
    if failed:
        return "failed" if len(several) == 1 else f"failed for {failed} of {len(several)} sources"
    if any(isinstance(result, results.PackResult) and not result.verified for result in several):
        return "done, but not verified"
    warnings = sum(f.severity == "warning" for result in several for f in result.findings)
    return f"passed with {count(warnings, 'warning')}" if warnings else "passed"


def _may_mix_platforms(result: results.Result) -> bool:
    """Say whether a result is of several sources, which may be for Windows and for Linux."""
    if isinstance(result, results.PackResult):  # other archives are parts of one source
        return sum(archive.path.endswith(".whl") for archive in result.archives) > 1
    of_releases = (results.VerifyResult, results.InspectResult, results.DiffResult)
    return isinstance(result, of_releases) and len(result.archives) > 1


def _footer(result: results.Result) -> str:
    """Return a report's last line, which counts the findings and what was examined."""
    tally = Counter(finding.severity for finding in result.findings)
    parts = [count(tally[kind], kind) for kind in ("error", "warning", "note") if tally[kind]]
    if tally["waived"]:
        parts.append(f"{tally['waived']} waived")
    if not result.ok and not tally["error"]:
        parts.append("failed by --strict")
    seen = result.examined
    module = "module" if _may_mix_platforms(result) else PLATFORMS[result.platform].module
    examined = [
        count(seen.modules, module),
        count(seen.bundles, "bundle"),
        count(seen.indexes, "Tensile index", "Tensile indexes"),
    ]
    if isinstance(result, results.VerifyResult) and result.archives:
        examined.insert(0, count(len(result.archives), "archive"))
    if isinstance(result, results.VerifyResult) and result.kernels is not None:
        examined.append(count(result.kernels, "kernel"))
    if isinstance(result, results.PackResult) and not result.verified:
        parts.append("not verified (--no-verify)")
    ending = f"examined {', '.join(examined)}"
    if not parts and isinstance(result, results.InspectResult):
        return ending
    return f"{', '.join(parts) or 'no findings'}; {ending}"


def _explain(result: results.ExplainResult) -> Iterator[Block]:
    """Yield the full text of one check or preset, or a line for each of several."""
    checks, presets = result.checks, result.presets
    if not checks:
        yield from (
            Lines(part.splitlines()) for each in presets for part in each.rules.split("\n\n")
        )
        return
    if len(checks) > 1:
        yield Lines([f"{info.check}: {info.summary}" for info in checks])
        yield Lines(["Presets, for --rules:", *(f"{p.name}: {p.summary}" for p in presets)])
        return
    info = checks[0]
    yield Lines([f"{info.check}: {info.summary}"])
    if info.details:
        yield Lines([info.details])
    yield Lines([f"Users see: {info.symptom}", f"Fix: {info.fix}"])
    waiver = [f'check = "{info.check}"', 'path = "PATTERN"', 'reason = "why it is safe"']
    yield Code("To waive it, add to the rules file:", ["[[waive]]", *waiver])
