"""The `verify` command."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from sdkverify.results import Finding, VerifyResult
from sdkverify.scan.binaries import Depth
from sdkverify.scan.release import list_release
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
    (result,) = _verify(
        [source], rules, archs, with_, external, deep, strict, run, runner, progress
    )
    return result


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
) -> Iterator[VerifyResult]:
    """Verify one source, or several archives of one folder together. Yield a result for each."""
    policy, companions = make_rules(rules, archs, external), listed(with_)
    runners = find_runner(run, runner)
    # --run needs all files on disk. A plain folder has them there, and all else is unpacked.
    folder = os.fspath(sources[0])
    is_on_disk = not companions and os.path.isdir(long_path(folder)) and not list_release(folder)
    with contextlib.closing(Spool()) as spool:
        reading = Reading(policy, progress, Depth.DEEP if deep else Depth.WHOLE)
        reading.spool = spool if run and not is_on_disk else None
        release = reading.release(sources, companions)

        review = Review(release)
        review.check_release()
        where = folder if is_on_disk else reading.contents
        runs = probe(review, where, runners, progress) if runners else ()
        review.check_waivers()

    findings = review.findings
    for source, (name, analysis) in zip(sources, release.alone.items(), strict=False):
        own, files = findings, release.files if len(sources) == 1 else analysis.tree.files
        if len(sources) > 1:
            own = tuple(replace(f, archives=()) for f in own if name in (f.archives or [name]))
        entries = (entry for file in files for bundle in file.bundles for entry in bundle.entries)
        yield VerifyResult(
            ok=passes(own, strict),
            source=os.fspath(source),
            platform=analysis.tree.platform.name,
            examined=count_examined(files),
            findings=own,
            kernels=sum(entry.kernels or 0 for entry in entries) if deep else None,
            runs=runs
            if len(sources) == 1
            else tuple(r for r in runs if analysis.tree.find(r.path)),
            archives=archive_rows(source, release),
        )


def verify_each(sources: Sequence[str], **options: Any) -> list[VerifyResult | SdkVerifyError]:
    """Return the result of each source, or why it has none.

    Archives of one folder, as `dist/*` names them, are judged together, so that each is read once.
    """
    groups = defaultdict[tuple[str, bool], list[str]](list)
    for source in dict.fromkeys(sources):
        is_archive = is_readable_archive(source) and os.path.isfile(long_path(source))
        groups[os.path.dirname(source) if is_archive else source, is_archive].append(source)
    outcomes: dict[str, VerifyResult | SdkVerifyError] = {}
    waiting = list(groups.values())
    for group in waiting:  # it grows by the members of a group in which one cannot be read
        try:
            outcomes.update(zip(group, _verify(group, **options), strict=True))
        except SdkVerifyError as error:
            outcomes[group[0]] = error
            waiting += [[source] for source in group] if group[1:] else []
    return [outcomes[source] for source in sources]


def not_verified(source: str, error: SdkVerifyError) -> VerifyResult:
    """Return the result that stands for an unreadable source in a report on several."""
    fix = "copy or build it again, or correct its path"
    finding = Finding(unreadable_file.id, "error", ".", (), (), str(error), fix)
    return VerifyResult(ok=False, source=source, findings=(finding,))
