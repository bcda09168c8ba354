"""Runs work on threads, which pays where it releases the GIL: hashing and (de)compression."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# Called with a stage's name, the bytes done and the bytes in all.
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """Show nothing. This is the default Progress."""


def cores() -> int:
    """Return the number of cores that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Give a pool that drops its queue when the block fails or is interrupted."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def run_in_order(jobs: Iterable[Callable[[], T]], threads: int) -> Generator[T, None, None]:
    """Run jobs on threads and yield their results in order, taking only a few jobs ahead."""
    pending: deque[Future[T]] = deque()
    with thread_pool(threads) as pool:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > threads + 3:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead(chunks: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Produce non-empty chunks on another thread while the caller works on the earlier ones."""
    results = run_in_order(itertools.repeat(lambda: next(chunks, b"")), 1)
    try:
        yield from iter(lambda: next(results), b"")
    finally:
        results.close()
