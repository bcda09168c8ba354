"""The rows that several commands' results have."""

import heapq
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.analysis.loadable import oldest_reader
from sdkverify.base.disk import StrPath, long_path
from sdkverify.base.text import format_version
from sdkverify.model import File
from sdkverify.results import Added, Archive, Rewritten, RuledFile, SizedPath

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Item, Plan


Row = TypeVar("Row", bound=Struct)


def with_archives(rows: Mapping[str, Iterable[Row]]) -> tuple[Row, ...]:
    """Return each row of several archives once. One that only some have names them."""
    holders = defaultdict[Row, list[str]](list)
    for archive, its_rows in rows.items():
        for row in dict.fromkeys(its_rows):
            holders[row].append(archive)
    return tuple(
        row if len(archives) == len(rows) else replace(row, archives=tuple(archives))
        for row, archives in holders.items()
    )


def largest(files: Iterable[File], most: int, downloads: Mapping[str, int]) -> list[SizedPath]:
    """Return the files that add the most to the download, or else the largest."""
    rows = (SizedPath(file.path, file.size, downloads.get(file.path)) for file in files)
    return heapq.nlargest(most, rows, lambda row: row.weight)


def ruled_rows(items: Mapping[str, "Item"], downloads: Mapping[str, int]) -> tuple[RuledFile, ...]:
    """Return the items that a rule drops, or would drop if they were not needed."""
    return tuple(
        RuledFile(path, item.origin.file.size, str(item.why.rule), downloads.get(path))
        for path, item in sorted(items.items())
        if item.why.rule
    )


def added_rows(plan: "Plan") -> tuple[Added, ...]:
    """Return the files that a plan takes from SDKs."""
    return tuple(
        Added(path, item.origin.file.path, item.file.size, tuple(sorted(item.why.needed_by)))
        for path, item in sorted(plan.items.items())
        if item.is_deployed
    )


def rewritten_rows(plan: "Plan") -> tuple[Rewritten, ...]:
    """Return the files whose bytes a staged plan has changed."""
    return tuple(
        Rewritten(path, item.origin.file.size, item.file.size)
        for path, item in sorted(plan.items.items())
        if item.rewrites
    )


def hip_needed(plans: Iterable["Plan"]) -> str | None:
    """Return the oldest HIP version that reads all the code of the staged plans in which --shrink
    compressed some, or None if it compressed nothing."""
    shrunk = (plan for plan in plans if "compression" in plan.saved)
    release = oldest_reader(b for plan in shrunk for f in plan.tree.files for b in f.bundles)
    return format_version(release) if release else None


def wheel_rows(archives: Iterable[Archive], sources: Iterable[StrPath]) -> tuple[Rewritten, ...]:
    """Return the written wheels, each with the size of the source of the same name."""
    old_sizes = {
        os.path.basename(path): os.path.getsize(long_path(path))
        for path in sources
        if os.fspath(path).lower().endswith(".whl") and os.path.isfile(long_path(path))
    }
    return tuple(
        Rewritten(archive.name, old_sizes[archive.name], archive.size)
        for archive in archives
        if archive.name in old_sizes
    )
