"""What a command has to say of its own work: a trim, a split or a comparison."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.base import names
from sdkverify.checks.registry import Problem, check, grouped


@check(
    "tensile-rewritten",
    """A trim rewrote a master or a mapping to name only the shards that stay (a note).

    The result is consistent, but an index rewritten this way has not been run on a GPU.

    Users see: no solution for the problem types whose shards went

    Fix: run your GEMM tests on the trimmed SDK before you publish it
    """,
)
def tensile_rewritten(analysis: Analysis) -> Iterator[Problem]:
    if analysis.rewritten:
        yield Problem(
            names.common_path(analysis.rewritten),
            "rewritten to name only the kept shards; a rewritten index has not been run on a GPU",
            "run your GEMM tests on the trimmed SDK before you publish it",
            "note",
            paths=analysis.rewritten,
        )


@check(
    "shrink-skipped",
    """`--shrink` left a file alone, or did only part of its work on it (a note).

    It never edits a signed file, a Linux library or a layout that it does not fully understand,
    never takes a bundle's last entry, and never writes what the shipped runtime cannot read.

    Users see: a larger download

    Fix: shrink before signing; where no comgr ships and users' reads zstd, pass --assume-zstd
    """,
)
def shrink_skipped(analysis: Analysis) -> Iterator[Problem]:
    by_reason = defaultdict(list)
    for path, reasons in analysis.unshrunk.items():
        for reason in reasons:
            by_reason[reason].append(path)
    yield from grouped(by_reason, severity="note")


@check(
    "split-identical",
    """Two archives of a `--split` hold the same files (a note). Only `pack` reports this.

    Users see: a choice of downloads that makes no difference

    Fix: add --shrink, which also splits the device code inside DLLs, or publish one archive
    """,
)
def split_identical(analysis: Analysis) -> Iterator[Problem]:
    return iter(())


@check(
    "capability-lost",
    """`diff` found that the new side can do less, or asks for more, than the old (a warning).

    It compares archs, GEMM types, DLLs, exports, the DLLs needed from the user's machine, and HIP's
    major and minor version, and reports what still ships but newly fails to load. Only `diff`
    reports this, and takes waivers for it from `--rules`.

    Users see: what worked with the last release stops working

    Fix: restore it, or say so in the release notes
    """,
)
def capability_lost(analysis: Analysis) -> Iterator[Problem]:
    return iter(())
