"""Checks of what a plan does to its source, and of the archives that it became."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.results import Archive

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan


class WrittenArchive(NamedTuple):
    """An archive that waits under a temporary name. `key` is its path in the release."""

    key: str
    plan: "Plan"
    archive: Archive


@check(
    "tensile-rewritten",
    """A trim rewrote a master or a mapping to name only the shards that stay (a note).

    The result is consistent, but an index rewritten this way has not been run on a GPU.

    Users see: no solution for the problem types whose shards went

    Fix: run your GEMM tests on the trimmed SDK before you publish it
    """,
    of="plan",
    also_in=["no-verify"],
)
def tensile_rewritten(plan: "Plan") -> Iterator[Problem]:
    cut = [path for path, item in plan.items.items() if item.rewrites and item.file.index]
    fault = "rewritten to name only the kept shards; a rewritten index has not been run on a GPU"
    fix = "run your GEMM tests on the trimmed SDK before you publish it"
    yield Problem(COMMON, fault, fix, "note", cut)


@check(
    "shrink-skipped",
    """`--shrink` left a file alone, or did only part of its work on it (a note).

    It never edits a signed file, a layout that it does not fully understand, or GPU code in a
    module's data. It never takes a bundle's last entry, and never writes what its
    runtime might not read.

    Users see: a larger download

    Fix: shrink before signing; where no comgr ships and users' reads zstd, pass --assume-zstd
    """,
    of="plan",
    also_in=["no-verify"],
)
def shrink_skipped(plan: "Plan") -> Iterator[Problem]:
    for path, item in plan.items.items():
        for reason in item.skipped:
            yield Problem(COMMON, reason, severity="note", paths=[path])


@check(
    "split-identical",
    """Two archives of a `--split` hold the same files (a note). Only `pack` reports this.

    Users see: a choice of downloads that makes no difference

    Fix: add --shrink, which also splits the device code in libraries, or publish one archive
    """,
    of="written",
    also_in=["no-verify"],
)
def split_identical(written: Sequence[WrittenArchive]) -> Iterator[Problem]:
    first: dict[object, str] = {}
    for key, plan, archive in written:
        content = tuple((file.path, file.sha256) for file in plan.tree.files)
        if content and (other := first.setdefault(content, archive.name)) != archive.name:
            message = f"has the same files as {other}"
            yield Problem(archive.name, message, severity="note", archive=key)
