"""Makes the two sides of a diff alike, so that only what changed in the release differs."""

import dataclasses
from collections.abc import Mapping

from msgspec.structs import replace

from sdkverify.analysis.release import Release
from sdkverify.analysis.selection import Selection
from sdkverify.base.text import short_list
from sdkverify.diffing.pairing import bytes_and_name
from sdkverify.diffing.releases import pair_archives
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory


def narrowed(release: Release, other: Release, name: str, other_name: str) -> Release:
    """If a folder of archives is compared with one archive, keep only that archive's counterpart.

    Any other side is returned as it is. The names are those of the two sources, for errors.
    """
    if other.is_folder or not release.is_folder:
        return release
    archives = short_list(list(release.trees), 3)
    if any(tree.kind in ("directory", "file") for tree in other.trees.values()):
        raise SdkVerifyError(
            f"{name} is a release and {other_name} is not: a release is a folder of archives or "
            f"manifests, with no application or SDK in it. To compare one, name it: {archives}"
        )
    found = list(pair_archives(other.trees, release.trees) or release.trees)
    if len(found) > 1:
        raise SdkVerifyError(
            f"cannot tell which archive of {name} to compare with {other_name}; "
            f"name one: {archives}"
        )
    trees = {path: release.trees[path] for path in found}
    return replace(release, trees=trees, siblings=release.all_trees, is_folder=False)


def with_shared_facts(release: Release, other: Release) -> Release:
    """Return a side whose manifests have the other side's facts for the files that both have.

    A manifest has only the facts that the sdkverify which wrote it could read. Without the others,
    an old fault would look new.
    """
    known = {bytes_and_name(f): f for tree in other.all_trees.values() for f in tree.files}

    def twin_of(file: File) -> File:
        return replace(
            known.get(bytes_and_name(file), file),
            path=file.path,
            link=None,
            origin=None,
            lacks_exec_bit=file.lacks_exec_bit,
            mode=file.mode,
        )

    def updated(trees: Mapping[str, Inventory]) -> dict[str, Inventory]:
        return {
            path: tree.with_files(map(twin_of, tree.files)) if tree.kind == "manifest" else tree
            for path, tree in trees.items()
        }

    return replace(release, trees=updated(release.trees), siblings=updated(release.siblings))


def as_they_would_ship(old: Release, new: Release) -> tuple[Release, Release]:
    """Return both sides without the files that the rules drop, where a side is still untrimmed.

    What the old release shipped must stay in sight, or a new rule would hide its own losses. So the
    old side counts as untrimmed only if each rule that drops from the new side drops from it too.
    """
    in_old, in_new = _selections(old), _selections(new)
    old_rules, new_rules = (
        {rule for selection in side.values() for rule in selection.dropped.values()}
        for side in (in_old, in_new)
    )
    is_old_untrimmed = new_rules and new_rules <= old_rules
    return _trimmed(old, in_old if is_old_untrimmed else {}), _trimmed(new, in_new)


def _selections(release: Release) -> dict[str, Selection]:
    """Return what the rules drop from each tree. What `pack` wrote has shipped as it is."""
    rules = release.rules
    if not rules.extends:
        return {}
    if not rules.package.archs:  # they may be left to pack's --archs, which diff does not have
        rules = rules.with_trim(drop_other_archs=False)
    return {
        path: dataclasses.replace(analysis, rules=rules).selection
        for path, analysis in release.alone.items()
        if analysis.tree.kind != "manifest" and not analysis.tree.was_packed
    }


def _trimmed(release: Release, selections: Mapping[str, Selection]) -> Release:
    trees = {path: each.apply(release.trees[path]) for path, each in selections.items()}
    return replace(release, trees={**release.trees, **trees})
