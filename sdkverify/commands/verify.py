"""The `verify` command."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from sdkverify.analysis import count_examined
from sdkverify.base.disk import StrPath, long_path
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks.files import unreadable_file
from sdkverify.checks.review import Review, passes
from sdkverify.commands.inputs import Paths, Words, listed, make_rules
from sdkverify.commands.probes import find_runner, probe
from sdkverify.commands.reading import Reading, archive_rows
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.results import Finding, VerifyResult
from sdkverify.scan.binaries import Depth
from sdkverify.scan.release import ReleaseFiles, list_release
from sdkverify.scan.roles import is_readable_archive
from sdkverify.scan.store import Spool


def verify(
    source: StrPath = ".",
    *,
    rules: Paths | None = None,
    archs: Words | None = None,
    with_: Paths = (),
    external: Words = (),
    deep: bool = False,
    strict: bool = False,
    run: bool = False,
    runner: str | None = None,
    progress: Progress = no_progress,
) -> VerifyResult:
    """Run every check on a directory, a file, an archive, or a folder of archives as one release.

    `rules` names rules files or presets, each laid over the one before, and `archs` replaces their
    `package.archs`. `with_` names companions that users unpack over the source, and `external` the
    libraries that they supply.
    `deep` also reads each kernel's name. `strict` makes warnings fail. `run` executes the
    source's own libraries and compiler, in the Python that `runner` starts or else in this one.
    """
    return _verify([source], rules, archs, with_, external, deep, strict, run, runner, progress)[0]


def _verify(
    sources: Sequence[StrPath],
    rules: Paths | None,
    archs: Words | None,
    with_: Paths,
    external: Words,
    deep: bool,
    strict: bool,
    run: bool,
    runner: str | None,
    progress: Progress,
    whole: ReleaseFiles | None = None,
) -> list[VerifyResult]:
    """Verify one source, or several archives of one folder together. Return a result for each."""
    policy, companions = make_rules(rules, archs, external), listed(with_)
    runners = find_runner(run, runner)
    first = os.fspath(sources[0])
    with contextlib.closing(Spool()) as spool:
        # Read. --run executes a plain folder where it is, and needs the bytes of any other source.
        is_plain = not companions and os.path.isdir(long_path(first)) and not list_release(first)
        reading = Reading(policy, progress, Depth.DEEP if deep else Depth.WHOLE)
        reading.spool = spool if run and not is_plain else None
        release = reading.release(sources, companions, whole)

        # Check the facts, then what the code answers to --run, and last that each waiver was used.
        review = Review(release)
        review.check_release()
        where = first if is_plain else reading.contents
        runs = probe(review, where, runners, progress) if runners else ()
        review.check_waivers()

    findings = review.findings
    result = VerifyResult(
        ok=passes(findings, strict),
        source=first,
        platform=next(iter(release.alone.values())).tree.platform.name,
        examined=count_examined(release.files),
        findings=findings,
        kernels=_count_kernels(release.files) if deep else None,
        runs=runs,
        archives=() if whole else archive_rows(first, release),
    )
    if len(sources) == 1:
        return [result]
    return [
        _share_of(result, source, path, tree, strict)
        for source, (path, tree) in zip(sources, release.trees.items(), strict=True)
    ]


def _share_of(
    whole: VerifyResult, source: StrPath, path: str, tree: Inventory, strict: bool
) -> VerifyResult:
    """Return what concerns one archive, out of the result for several."""
    own = [f for f in whole.findings if not f.archives or path in f.archives]
    return VerifyResult(
        ok=passes(own, strict),
        source=os.fspath(source),
        platform=tree.platform.name,
        examined=count_examined(tree.files),
        findings=tuple(replace(finding, archives=()) for finding in own),
        kernels=None if whole.kernels is None else _count_kernels(tree.files),
        runs=tuple(run for run in whole.runs if tree.find(run.path)),
    )


def _count_kernels(files: Sequence[File]) -> int:
    return sum(entry.kernels or 0 for f in files for b in f.all_bundles for entry in b.entries)


def verify_each(
    sources: Sequence[str], releases: Mapping[str, ReleaseFiles], **options: Any
) -> list[VerifyResult | SdkVerifyError]:
    """Return the result of each source, or why it has none.

    Archives of one folder, as `dist/*` names them, are judged together, so that each is read once.
    `releases` has the folders that were named whole, from which no archive may be absent.
    """
    groups = defaultdict[tuple[str, bool], list[str]](list)
    for source in dict.fromkeys(sources):
        is_archive = is_readable_archive(source) and os.path.isfile(long_path(source))
        groups[os.path.dirname(source) if is_archive else source, is_archive].append(source)
    outcomes: dict[str, VerifyResult | SdkVerifyError] = {}
    waiting = list(groups.values())
    while waiting:
        group = waiting.pop(0)
        whole = releases.get(os.path.dirname(group[0]))
        if whole and whole.archives == sorted(map(os.path.basename, group)):
            group.sort(key=os.path.basename)  # as a folder is read
        else:
            whole = None
        try:
            outcomes.update(zip(group, _verify(group, whole=whole, **options), strict=True))
        except SdkVerifyError as error:
            if len(group) == 1:
                outcomes[group[0]] = error
            else:  # one archive that cannot be read must not cost the others their results
                waiting += [[source] for source in group]
    return [outcomes[source] for source in sources]


def not_verified(source: str, error: SdkVerifyError) -> VerifyResult:
    """Return the result that stands for an unreadable source in a report on several."""
    fix = "copy or build it again, or correct its path"
    finding = Finding(unreadable_file.id, "error", ".", (), (), str(error), fix)
    return VerifyResult(ok=False, source=source, findings=(finding,))
