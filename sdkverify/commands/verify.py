"""The `verify` command."""

import contextlib
import dataclasses
import os

from sdkverify.analysis import count_examined
from sdkverify.base.disk import StrPath, long_path
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import Review, passes
from sdkverify.checks.files import unreadable_file
from sdkverify.checks.merging import merge_findings, review_archive
from sdkverify.commands.inputs import (
    Paths,
    Words,
    find_runner,
    listed,
    make_rules,
    probe,
    reader_for,
)
from sdkverify.commands.releases import Stores, archive_rows, read_release
from sdkverify.errors import SdkVerifyError
from sdkverify.results import Finding, Run, VerifyResult
from sdkverify.scan.binaries import Depth
from sdkverify.scan.release import list_release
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
    beside: Paths = (),
    progress: Progress = no_progress,
) -> VerifyResult:
    """Run every check on a directory, a file, an archive, or a folder of archives as one release.

    `rules` names rules files or presets, each laid over the one before, and `archs` replaces their
    `package.archs`. `with_` names companions that users unpack over the source, and `external` the
    libraries that they supply.
    `deep` also reads each kernel's name. `strict` makes warnings fail. `run` executes the
    source's own libraries and compiler, in the Python that `runner` starts or else in this one.
    `beside` names all sources that are verified in this run, as by `dist/*`. They show whether this
    one is a part of a split that has no manifests, or an sdist that goes with wheels.
    """
    policy, companions = make_rules(rules, archs, external), listed(with_)
    runners = find_runner(run, runner)
    reader = reader_for(policy, Depth.DEEP if deep else Depth.WHOLE)
    is_on_disk = not companions and os.path.isdir(long_path(source)) and not list_release(source)
    with contextlib.closing(Spool()) as spool:
        unpack = run and not is_on_disk
        reader = dataclasses.replace(reader, digests=unpack)
        stores = Stores(spool) if unpack else None
        release = read_release(
            source, policy, reader, progress, with_=companions, beside=listed(beside), stores=stores
        )
        reviews = [review_archive(archive, release) for archive in release.archives]
        runs: list[Run] = []
        for archive, review in zip(release.archives, reviews, strict=True):
            if runners and not archive.lacks and archive.standing != "python":
                where = stores.joined(review.analysis) if stores else os.fspath(source)
                runs += probe(review, where, runners, progress)
    of_the_set = Review(reviews[0].analysis)
    of_the_set.check("release", release)
    for review in reviews:
        review.check_waivers(of_the_set)
    findings = merge_findings(reviews, list(release.trees), of_the_set.findings)
    files = reviews[0].analysis.files
    if release.is_folder:
        files = tuple(file for tree in release.trees.values() for file in tree.files)
    entries = (entry for file in files for bundle in file.bundles for entry in bundle.entries)
    return VerifyResult(
        ok=passes(findings, strict),
        source=os.fspath(source),
        platform=reviews[0].analysis.tree.platform.name,
        examined=count_examined(files),
        findings=findings,
        kernels=sum(entry.kernels or 0 for entry in entries) if deep else None,
        runs=tuple(dict.fromkeys(runs)),
        archives=archive_rows(source, release),
    )


def not_verified(source: str, error: SdkVerifyError) -> VerifyResult:
    """Return the result that stands for an unreadable source in a report on several."""
    fix = "copy or build it again, or correct its path"
    finding = Finding(unreadable_file.id, "error", ".", (), (), str(error), fix)
    return VerifyResult(ok=False, source=source, findings=(finding,))
