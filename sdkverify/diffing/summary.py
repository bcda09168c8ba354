"""Sums up a diff's archives, and what they were built from."""

from collections.abc import Iterable, Iterator

from sdkverify.diffing import Comparison
from sdkverify.diffing.growth import file_changes, methods_of
from sdkverify.diffing.pairing import Pair
from sdkverify.diffing.releases import ReleaseComparison
from sdkverify.model import Inventory
from sdkverify.results import Archive, ArchiveChange, Change, MetaChange, VersionChange, Versions


def meta_changes(old: Inventory, new: Inventory) -> Iterator[MetaChange]:
    """Yield the meta values that differ. Only a manifest can tell that a key is not set."""
    was, now = old.meta, new.meta
    for key in sorted(was.keys() | now.keys()):
        is_known = (key in was or old.release) and (key in now or new.release)
        if is_known and was.get(key) != now.get(key):
            yield MetaChange(key, was.get(key), now.get(key))


def version_change(comparisons: Iterable[Comparison]) -> VersionChange:
    """Return the versions of the first pair in which they changed, or else of one that has any."""
    changes = (VersionChange(sides.old.versions, sides.new.versions) for sides in comparisons)
    return max(
        changes,
        key=lambda change: (change.old != change.new, change.new != Versions()),
        default=VersionChange(),
    )


def archive_changes(
    releases: ReleaseComparison, old_rows: Iterable[Archive], new_rows: Iterable[Archive]
) -> Iterator[ArchiveChange]:
    """Yield each new archive, and then each that is gone. The rows are in the releases' order."""
    olds = dict(zip(releases.old.trees, old_rows, strict=True))
    for (path, tree), row in zip(releases.new.trees.items(), new_rows, strict=True):
        facts = path, row.size, row.sha256, row.archs, row.variant
        if sides := releases.archives.get(path):
            old_path = releases.paired[path]
            yield ArchiveChange(
                *facts,
                status="changed" if file_changes(sides) else "same",
                old_name=old_path,
                unpacked=sides.unpacked,
                download=Change(olds[old_path].size, row.size),
                compression=_method_changes(sides.pairs),
            )
        else:
            sizes = Change(None, tree.size), Change(None, row.size)
            yield ArchiveChange(*facts, "added", None, *sizes)
    for path in releases.gone:
        row = olds[path]
        sizes = Change(releases.old.trees[path].size, None), Change(row.size, None)
        yield ArchiveChange(
            path, row.size, row.sha256, row.archs, row.variant, "removed", path, *sizes
        )


def _method_changes(pairs: list[Pair]) -> tuple[str, ...]:
    """Return the ways in which bundles changed their compression, such as "zstd to zlib"."""
    methods = {(methods_of(old), methods_of(new)) for old, new in pairs if old and new}
    return tuple(sorted(f"{was} to {now}" for was, now in methods if was and now and was != now))
