"""The check that there was something to judge, and the notes on what was not examined."""

from collections.abc import Iterator, Sequence

from sdkverify.analysis import Analysis
from sdkverify.analysis.release import Release
from sdkverify.base.text import count, short_list
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.diffing import Comparison
from sdkverify.results import Run
from sdkverify.scan.manifest import products_of

_PURE_WHEEL = (
    "if this wheel should hold binaries, mend its build; if not, leave it out or pass --rules app"
)
_NO_RELEASE = "was not opened: a folder that holds an application or an SDK is no release"
_ONLY_THE_RELEASE = "give the archives a folder of their own, or name the archives themselves"
_NAME_AN_ARCHIVE = (
    "name one of the archives; no command that writes reads a folder of them, and beside other "
    "files, only those are read that have a checksum or a manifest"
)


@check(
    "nothing-examined",
    """There was nothing to judge, which is not a pass; or a part was not examined (a note).

    It is an error if the source is empty; if it has no program, library, bundle or Tensile index,
    and either no rules were given or it holds an archive; or if it has nothing that a `[bundles]`
    rule, the command or `--run` is about. A `diff` in which neither side has any of these is a
    warning. So is an archive beside its manifest at the top of an application or an SDK. The notes
    name inner archives, a release's installers and other files, earlier output that `pack` left
    out, and files that are over a limit or of a kind that is not read.

    Users see: a release that was never checked

    Fix: point sdkverify at the SDK's prefix or archive
    """,
    of="install",
    also_in=["bundles", "dlls", "inspect", "diff"],
)
def nothing_examined(analysis: Analysis) -> Iterator[Problem]:
    if reason := _nothing(analysis):
        yield Problem(".", reason, _own_fix(analysis))
        return
    packed = _unopened_release(analysis)
    yield Problem(COMMON, _NO_RELEASE, _ONLY_THE_RELEASE, "warning", packed)
    left_out = "was written by an earlier pack, and is left out"
    yield Problem(COMMON, left_out, severity="note", paths=analysis.tree.left_out)
    unopened = "is an archive that was not opened; verify it by itself"
    for file in analysis.files:
        reason = unopened if file.is_archive else file.unread
        if reason and file.path not in packed:
            yield Problem(COMMON, reason, severity="note", paths=[file.path])


@nothing_examined.also_of("release")
def _other_files(release: Release) -> Iterator[Problem]:
    message = "was not examined: it is no archive with a manifest or a checksum"
    yield Problem(COMMON, message, severity="note", paths=release.others)


@nothing_examined.also_of("module list")
def _no_module(release: Release) -> Iterator[Problem]:
    analyses = [install.analysis for install in release.installs]
    if not any(each.examined.modules or _nothing(each) for each in analyses):
        yield Problem(".", "no program or library was read")


@nothing_examined.also_of("bundle list")
def _no_code(release: Release) -> Iterator[Problem]:
    analyses = [install.analysis for install in release.installs]
    has_none = not any(each.coverage.archs or _nothing(each) for each in analyses)
    if release.rules.package.archs and has_none and not release.main_installs[0].is_base:
        yield Problem(".", "no device code was read")


@nothing_examined.also_of("runs")
def _no_probe(runs: Sequence[Run]) -> Iterator[Problem]:
    if all(run.status == "skipped" for run in runs):
        reasons = (f"{run.path}: {run.detail}" for run in runs if run.path != ".")
        message = f"--run could run no probe ({next(reasons, 'no library ships')})"
        yield Problem(
            ".", message, "add the libraries that it needs with --with, or leave out --run"
        )


@nothing_examined.also_of("comparison")
def _not_opened(sides: Comparison) -> Iterator[Problem]:
    packed = _unopened_release(sides.new) or _unopened_release(sides.old)
    yield Problem(COMMON, _NO_RELEASE, _ONLY_THE_RELEASE, "warning", packed)


def _unopened_release(analysis: Analysis) -> list[str]:
    """Return the archives at the top of a folder that have a manifest beside them."""
    tree = analysis.tree
    if tree.kind != "directory":
        return []
    archives = (file.path for file in analysis.files if file.is_archive and not file.folder)
    return [archive for archive in archives if tree.find(products_of(archive)[2])]


def has_binaries(analysis: Analysis) -> bool:
    """Say whether a tree has anything that the checks are about."""
    seen = analysis.examined
    return bool(seen.modules or seen.bundles or seen.indexes or analysis.graph.arch_files)


def _nothing(analysis: Analysis) -> str | None:
    """Return why there was nothing to judge, if that is so."""
    seen, rules = analysis.examined, analysis.rules
    if not seen.files:
        return "there is no file"
    judged = (is_judged(file, bundle) for file in analysis.files for bundle in file.all_bundles)
    if rules.bundles.compression and not any(judged):
        exempt = f"; {count(seen.bundles, 'bundle')} exempt" if seen.bundles else ""
        return f"no bundle had to be {rules.bundles.compression}{exempt}"
    if rules.bundles.max_per_arch is not None and not seen.bundles:
        return "there is no bundle to count"
    if has_binaries(analysis):
        return None
    if archives := [file.path for file in analysis.files if file.is_archive]:
        return (
            f"no program, library, bundle or Tensile index lies outside {short_list(archives, 3)}"
        )
    has_user_rules = bool(rules.extends)
    return None if has_user_rules else "no program, library, bundle or Tensile index was read"


def _own_fix(analysis: Analysis) -> str:
    """Return the fix for a source with nothing to judge, or "" where the usual one fits."""
    if analysis.rules.bundles.compression and analysis.examined.bundles:
        return "build with --offload-compress, use --shrink, or require no compression"
    if has_binaries(analysis):
        return ""
    if any(file.is_archive for file in analysis.files):
        return _NAME_AN_ARCHIVE
    return _PURE_WHEEL if analysis.tree.name.lower().endswith(".whl") else ""
