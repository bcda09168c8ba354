"""Changes to a file's bytes. A plan names them; only `apply_rewrites` reads or writes."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

from msgspec.structs import replace

from sdkverify.base.buffers import chunks, sha256
from sdkverify.base.parallel import Progress, cores, run_in_order, thread_pool
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.model import File
from sdkverify.scan import Store, changed
from sdkverify.scan.facts import Reader
from sdkverify.writing.rewrites.rewrite import Outcome, Rewrite

Job = tuple[File, Rewrite]


def apply_rewrites(
    jobs: Sequence[Job], store: Store, reader: Reader, progress: Progress
) -> Mapping[str, tuple[File, Outcome]]:
    """Rewrite files on all cores. Each is scanned again, and `store` then gives its new bytes."""
    results = {}
    done, total = 0, sum(file.size for file, _ in jobs)
    largest_first = sorted(jobs, key=lambda job: -job[0].size)  # so that no core ends up alone
    with thread_pool(cores()) as pool:
        work = (functools.partial(_apply, *job, store, reader, pool) for job in largest_first)
        with contextlib.closing(run_in_order(work, cores() + 1)) as outcomes:
            for (old, _), result in zip(largest_first, outcomes, strict=True):
                results[old.path] = result
                done += old.size
                progress("Rewriting", done, total)
    return {file.path: results[file.path] for file, _ in jobs}


def _apply(
    file: File, rewrite: Rewrite, store: Store, reader: Reader, pool: Executor
) -> tuple[File, Outcome]:
    try:
        with store.open(file) as old:
            if file.sha256 and file.sha256 != sha256(chunks(old)):
                raise changed(file.path)
            outcome = rewrite.apply(file, old, store.spool, pool)
    except FormatError as error:
        raise SdkVerifyError(f"cannot rewrite {file.path}: {error}") from None
    if outcome.new is None:
        return file, outcome
    new = reader.read(file.path, reader.scan_needs(file.path), outcome.new)
    if new.error:
        raise SdkVerifyError(f"cannot rewrite {file.path}: once rewritten, {new.error}")
    store.places[file.path] = outcome.new
    return replace(new, link=file.link, origin=file.origin), outcome
