"""Changes to a file's bytes. A plan names them; only `apply_rewrites` reads or writes."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, Protocol

from sdkverify.base.buffers import Buffer
from sdkverify.base.parallel import Progress, cores, run_in_order, thread_pool
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.model import File
from sdkverify.results import Step
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Spool, Store


class Outcome(NamedTuple):
    """What one rewrite made of a file's bytes.

    `new` is None if they stay as they are. `saved` adds up to the bytes that they lost, and
    `skipped` says what was left undone, and why.
    """

    new: Buffer | None
    saved: Mapping[Step, int] = {}
    skipped: tuple[str, ...] = ()


class Rewrite(Protocol):
    """A frozen value that says how a file is to change."""

    def apply(self, file: File, old: Buffer, spool: Spool, pool: Executor) -> Outcome:
        """Put the new bytes in `spool`, once they are proved right. Raise FormatError if the old
        ones are damaged. `pool` is for work that never waits on it.

        `file` has the facts from before the first rewrite, so one that goes by offsets comes first.
        """


class RewrittenFile(NamedTuple):
    """A file's facts after all of its rewrites, those that changed it, and their summed outcome."""

    file: File
    applied: tuple[Rewrite, ...]
    saved: Mapping[Step, int]
    skipped: tuple[str, ...]


def apply_rewrites(
    work: Sequence[tuple[File, Sequence[Rewrite]]], store: Store, reader: Reader, progress: Progress
) -> list[RewrittenFile]:
    """Rewrite files on all cores. Each is scanned again, and `store` then gives its new bytes."""
    results = {}
    done, total = 0, sum(file.size for file, _ in work)
    largest_first = sorted(work, key=lambda job: -job[0].size)  # so that no core ends up alone
    with thread_pool(cores()) as pool:
        jobs = (functools.partial(_apply, *job, store, reader, pool) for job in largest_first)
        with contextlib.closing(run_in_order(jobs, cores() + 1)) as finished:
            for (old, _), result in zip(largest_first, finished, strict=True):
                results[old.path] = result
                done += old.size
                progress("Rewriting", done, total)
    return [results[file.path] for file, _ in work]


@contextlib.contextmanager
def opened_to_rewrite(file: File, store: Store) -> Iterator[Buffer]:
    """Give a file's bytes, and name the file in the error if they cannot be rewritten."""
    try:
        with store.open(file) as old:
            yield old
    except FormatError as error:
        raise SdkVerifyError(f"cannot rewrite {file.path}: {error}") from None


def _apply(
    file: File, rewrites: Sequence[Rewrite], store: Store, reader: Reader, pool: Executor
) -> RewrittenFile:
    """Make one file's rewrites in turn. A damaged file is left for the checks to report."""
    if file.error:
        return RewrittenFile(file, (), {}, ())
    applied, saved, skipped = list[Rewrite](), Counter[Step](), list[str]()
    with opened_to_rewrite(file, store) as old:
        content = old
        for rewrite in rewrites:
            outcome = rewrite.apply(file, content, store.spool, pool)
            skipped += outcome.skipped
            if outcome.new is not None:
                content = outcome.new
                applied.append(rewrite)
                saved.update(outcome.saved)
    store.require_unchanged(file)
    if applied:
        file = reader.read(file.path, content)
        if file.error:
            raise SdkVerifyError(f"cannot rewrite {file.path}: once rewritten, {file.error}")
        store.places[file.path] = content
    return RewrittenFile(file, tuple(applied), dict(saved), tuple(skipped))
