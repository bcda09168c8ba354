"""The `diff` command."""

import dataclasses
import os
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from sdkverify.analysis import count_examined
from sdkverify.analysis.release import Release
from sdkverify.analysis.selection import Selection
from sdkverify.base.disk import StrPath
from sdkverify.base.globs import Globs
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.base.text import short_list
from sdkverify.checks import passes
from sdkverify.checks.comparing import judge
from sdkverify.checks.merging import by_archive
from sdkverify.commands.inputs import Paths, make_rules
from sdkverify.commands.releases import archive_rows, read_release
from sdkverify.diffing import capabilities, growth, pairing, savings, summary
from sdkverify.diffing.releases import ReleaseComparison, pair_archives
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.policy.rules import Rules
from sdkverify.results import Change, DiffResult, Step
from sdkverify.scan.facts import Reader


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
        growth.parse_growth(max_growth)
    policy = make_rules(rules)
    # These rules want more of a file than a manifest has.
    policy = replace(policy, content=(), dlls=replace(policy.dlls, signed=Globs()))
    was, now = _read(old, policy, progress), _read(new, policy, progress)
    if was.is_folder and not now.is_folder:
        was = _narrowed(was, old, now, new)
    elif now.is_folder and not was.is_folder:
        now = _narrowed(now, new, was, old)
    paired = pair_archives(was.trees, now.trees) if now.is_folder else {_only(now): _only(was)}
    rows = archive_rows(old, was), archive_rows(new, now)
    was = _with_facts(was, {before: now.trees[after] for after, before in paired.items()})
    now = _with_facts(now, {after: was.trees[before] for after, before in paired.items()})
    meta = [summary.meta_changes(was.trees[b], now.trees[a]) for a, b in paired.items()]
    if rules:
        was, now = _as_they_would_ship(was, now)

    releases = ReleaseComparison(was, now, paired, max_growth, fail_on_new, fail_on_change)
    findings, lost = judge(releases)
    compared = releases.comparisons.values()
    pairs = [pair for sides in compared for pair in sides.pairs]
    files = by_archive(list(map(growth.file_changes, compared)), list(paired))
    gained = [archive.name for archive in releases.added]
    gained += (gain for path in paired for gain in capabilities.gains(releases.undoing_moves(path)))
    saved = Counter[Step]()
    for sides in compared:
        saved.update(savings.savings(sides.old, sides.new, sides.pairs))
    return DiffResult(
        ok=passes(findings, strict),
        source=os.fspath(new),
        baseline=os.fspath(old),
        platform=now.archives[0].analysis.tree.platform.name,
        examined=count_examined(tuple(file for tree in now.trees.values() for file in tree.files)),
        findings=findings,
        versions=summary.version_change(compared),
        lost=lost,
        newly_needed=tuple(sorted({n for s in compared for n in capabilities.newly_needed(s)})),
        gained=tuple(dict.fromkeys(gained)),
        unpacked=Change(summary.unpacked_size(was), summary.unpacked_size(now)),
        download=Change(summary.download_size(was), summary.download_size(now)),
        saved={step: size for step, size in saved.most_common() if size},
        debug_growth=savings.debug_growth(pairs),
        archs=growth.arch_changes(pairs),
        groups=growth.group_changes(pairs),
        files=growth.largest_first(replace(file, archives=names) for file, names in files.items()),
        meta=tuple(
            replace(change, archives=names)
            for change, names in by_archive(meta, list(paired)).items()
        ),
        archives=tuple(summary.archive_changes(releases, *rows)) if now.is_folder else (),
    )


def _read(source: StrPath, rules: Rules, progress: Progress) -> Release:
    """Return one side. An unreadable manifest is refused, as its archive would escape the gates."""
    release = read_release(source, rules, Reader(digests=True), progress, takes_manifests=True)
    for manifest, reason in release.unread.items():
        raise SdkVerifyError(f"{source}: {manifest} {reason}")
    return release


def _only(release: Release) -> str:
    """Return the name of the one tree of a side that is no folder of archives."""
    (name,) = release.trees
    return name


def _narrowed(release: Release, folder: StrPath, single: Release, source: StrPath) -> Release:
    """Return, of a folder of archives, only the one that the other side is a version of."""
    names = short_list(list(release.trees), 3)
    if single.trees[_only(single)].kind in ("directory", "file"):
        raise SdkVerifyError(
            f"{folder} is a release and {source} is not: a release is a folder of archives or "
            f"manifests, with no application or SDK in it. To compare one, name it: {names}"
        )
    found = list(pair_archives(single.trees, release.trees) or release.trees)
    if len(found) > 1:
        raise SdkVerifyError(
            f"cannot tell which archive of {folder} to compare with {source}; name one: {names}"
        )
    trees = {path: release.trees[path] for path in found}
    return replace(release, trees=trees, siblings=release.all_trees, is_folder=False)


def _with_facts(release: Release, counterparts: Mapping[str, Inventory]) -> Release:
    """Return a release whose manifests have their counterparts' facts for the files they share."""
    trees = {
        path: pairing.with_facts_of(release.trees[path], other)
        for path, other in counterparts.items()
    }
    return replace(release, trees={**release.trees, **trees})


def _as_they_would_ship(old: Release, new: Release) -> tuple[Release, Release]:
    """Return both sides without the files that the rules drop, where a side is still untrimmed.

    What the old release shipped must stay in sight, or a new rule would hide its own losses. So the
    old side counts as untrimmed only if each rule that drops from the new side drops from it too.
    """
    in_old, in_new = _selections(old), _selections(new)
    old_rules, new_rules = (
        {rule for selection in side.values() for rule in selection.dropped.values()}
        for side in (in_old, in_new)
    )
    if new_rules and new_rules <= old_rules:
        old = _trimmed(old, in_old)
    return old, _trimmed(new, in_new)


def _selections(release: Release) -> dict[str, Selection]:
    """Return what the rules drop from each tree. What `pack` wrote has shipped as it is."""
    rules = release.rules
    if not rules.package.archs:  # they may be left to pack's --archs, which diff does not have
        rules = replace(rules, trim=replace(rules.trim, drop_other_archs=False))
    return {
        name: dataclasses.replace(analysis, rules=rules).selection
        for name, analysis, *_ in release.archives
        if analysis.tree.kind != "manifest" and not analysis.tree.has_manifest
    }


def _trimmed(release: Release, selections: Mapping[str, Selection]) -> Release:
    trees = {name: each.apply(release.trees[name]) for name, each in selections.items()}
    return replace(release, trees={**release.trees, **trees})
