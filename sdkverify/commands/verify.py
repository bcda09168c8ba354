"""The `verify` command."""

import contextlib
import os

from sdkverify.base.disk import StrPath, long_path
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks import Review, passes
from sdkverify.commands.inputs import (
    Paths,
    Words,
    analyse,
    find_runner,
    listed,
    make_rules,
    probe,
    reader_for,
)
from sdkverify.results import VerifyResult
from sdkverify.scan import Depth, Store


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
    """Run every check on a directory, a file or an archive.

    `rules` names rules files or presets, each laid over the one before, and `archs` replaces their
    `package.archs`. `with_` names companions that users unpack over the source, and `external` the
    libraries that they supply.
    `deep` reads every byte and every kernel. `strict` makes warnings fail. `run` executes the
    source's own libraries and compiler, in the Python that `runner` starts or else in this one.
    """
    policy, companions = make_rules(rules, archs, external), listed(with_)
    runners = find_runner(run, runner)
    unpack = run and (bool(companions) or not os.path.isdir(long_path(source)))
    with contextlib.closing(Store()) as store:
        analysis = analyse(
            source,
            policy,
            progress,
            reader_for(policy, Depth.DEEP if deep else Depth.QUICK, digests=unpack),
            with_=companions,
            store=store if unpack else None,
            store_companions=unpack,
        )
        review = Review(analysis)
        review.check("tree", analysis)
        where = store if unpack else os.fspath(source)
        runs = probe(review, where, runners, progress) if runners else ()
    review.check_waivers()
    findings = review.findings
    entries = (
        entry for file in analysis.files for bundle in file.bundles for entry in bundle.entries
    )
    return VerifyResult(
        ok=passes(findings, strict),
        source=os.fspath(source),
        platform=analysis.tree.platform.name,
        examined=analysis.examined,
        findings=findings,
        kernels=sum(entry.kernels or 0 for entry in entries) if deep else None,
        runs=runs,
    )
