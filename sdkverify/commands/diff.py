"""The `diff` command."""

import dataclasses
import os
from collections import Counter

from msgspec.structs import replace

from sdkverify.analysis import count_examined
from sdkverify.analysis.release import Release
from sdkverify.base.disk import StrPath, long_path
from sdkverify.base.globs import Globs
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks.comparing import Judged, judge
from sdkverify.checks.review import passes
from sdkverify.commands.inputs import Paths, make_rules
from sdkverify.commands.reading import Reading, archive_rows
from sdkverify.commands.rows import with_archives
from sdkverify.diffing import Gates, capabilities, growth, savings, summary
from sdkverify.diffing.releases import ReleaseComparison
from sdkverify.diffing.sides import as_they_would_ship, narrowed, with_shared_facts
from sdkverify.errors import SdkVerifyError
from sdkverify.results import DiffResult, Step
from sdkverify.writing.publication import is_packed


def diff(
    old: StrPath,
    new: StrPath,
    *,
    rules: Paths | None = None,
    max_growth: str | int | None = None,
    fail_on_new: bool = False,
    fail_on_change: bool = False,
    strict: bool = False,
    progress: Progress = no_progress,
) -> DiffResult:
    """Compare two directories, archives, manifests or releases: what was lost, what grew, and why.

    The archives of two releases are paired whatever their version, and each pair is gated, as is
    their sum.

    Losses are warnings, which fail only with `strict`, and which `rules` can waive. `max_growth`,
    such as "5%" or "1MiB", limits the unpacked size, and the download size when both sides have
    one. `fail_on_new` checks both sides under `rules`, and reports the errors that only `new` has.
    It does not judge [[content]] and `dlls.signed`, which are for `verify`. `fail_on_change` fails
    if any file differs. The files that `rules` drop are left out of an untrimmed side.
    """
    if max_growth is not None:
        growth.parse_growth(max_growth)  # refuse a wrong limit before the long read
    policy = make_rules(rules)
    # Leave out the rules that need a file's bytes, since a side may be only a manifest.
    policy = replace(policy, content=(), dlls=replace(policy.dlls, signed=Globs()))

    # Read both sides. Of a folder that is compared with one archive, keep only its counterpart.
    old, new = os.fspath(old), os.fspath(new)
    reading = Reading(policy, progress, digests=True, takes_manifests=True)
    old_read, new_read = _read(old, reading), _read(new, reading)
    old_side = narrowed(old_read, new_read, old, new)
    new_side = narrowed(new_read, old_read, new, old)

    # Even out what is no change: facts that an old manifest lacks, and files that the rules drop.
    old_side, new_side = as_they_would_ship(
        with_shared_facts(old_side, new_side), with_shared_facts(new_side, old_side)
    )

    # Pair their archives and their installs, judge each pair, and sum up.
    releases = ReleaseComparison(old_side, new_side, Gates(max_growth, fail_on_new, fail_on_change))
    judged = judge(releases)
    return _result(releases, judged, old, new, ok=passes(judged.findings, strict))


def _read(source: str, reading: Reading) -> Release:
    """Read one side. An unreadable manifest is an error, or its archive would escape the gates."""
    release = reading.release([source])
    if release.unread:
        manifest, reason = next(iter(release.unread.items()))
        raise SdkVerifyError(f"{source}: {manifest} {reason}")
    if not release.rules.extends:
        return release
    # The rules must drop nothing from what `pack` wrote, even if its manifest is not beside it.
    trees = dict(release.trees)
    for path, tree in release.trees.items():
        place = long_path(os.path.join(source, path) if release.is_folder else source)
        if tree.kind in ("tar", "zip") and is_packed(place):
            trees[path] = dataclasses.replace(tree, was_packed=True)
    return replace(release, trees=trees)


def _result(
    releases: ReleaseComparison, judged: Judged, old: str, new: str, ok: bool
) -> DiffResult:
    """Sum up what changed: sizes and files by archive, and abilities by install."""
    archives = releases.archives
    installs = [sides for each, sides in releases.installs.items() if not releases.new.covers(each)]
    pairs = [pair for sides in archives.values() for pair in sides.pairs]
    gained = [*releases.added, *(gain for sides in installs for gain in capabilities.gains(sides))]
    saved = Counter[Step]()
    for sides in archives.values():
        saved.update(savings.savings(sides))
    files = {path: growth.file_changes(sides) for path, sides in archives.items()}
    meta = {path: summary.meta_changes(s.old.tree, s.new.tree) for path, s in archives.items()}
    rows = archive_rows(old, releases.old), archive_rows(new, releases.new)
    return DiffResult(
        ok=ok,
        source=new,
        baseline=old,
        platform=releases.new.installs[0].analysis.tree.platform.name,
        examined=count_examined(tuple(f for t in releases.new.trees.values() for f in t.files)),
        findings=judged.findings,
        versions=summary.version_change(installs),
        lost=judged.lost,
        newly_needed=tuple(sorted({n for s in installs for n in capabilities.newly_needed(s)})),
        gained=tuple(dict.fromkeys(gained)),
        unpacked=releases.unpacked,
        download=releases.download,
        saved={step: size for step, size in saved.most_common() if size},
        debug_growth=savings.debug_growth(pairs),
        archs=growth.arch_changes(pairs),
        groups=growth.group_changes(pairs),
        files=growth.largest_first(with_archives(files)),
        meta=with_archives(meta),
        archives=tuple(summary.archive_changes(releases, *rows)) if releases.new.is_folder else (),
    )
