"""Describes a probe to be run, and runs many on all cores, in as few children as is safe."""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import NamedTuple

from sdkverify.base.parallel import Progress, cores, thread_pool
from sdkverify.probing.child_process import Answer, Child, scratch_folder
from sdkverify.probing.libraries import Library
from sdkverify.probing.runner import Runner
from sdkverify.results import Probe, Run

# How a detail begins when the file is at fault, whatever comgr knows. Only under --no-verify
# does such a file get this far, since no bundle has been read whole before.
DAMAGED = "the bundle is damaged"

_MOST_CHILDREN = 16  # each may hold a compiler


class WrongAnswer(Exception):
    """A library answered, and the answer is not the right one."""


class ProbeJob(NamedTuple):
    """A `request` about the file at `path`, for the child that has loaded `library`.

    judge: the detail of a pass; it raises WrongAnswer otherwise.
    after: the libraries whose own `load` probe must not have failed.
    comgr: the one whose list of archs may explain a failure.
    """

    probe: Probe
    path: str
    arch: str | None
    library: Library
    request: Mapping[str, object]
    judge: Callable[[Answer], str]
    after: frozenset[str]
    comgr: str | None = None


def skipped(probe: Probe, path: str, arch: str | None, reason: str) -> Run:
    """Return the run of a probe that was not tried."""
    return Run(probe, path, arch, "skipped", reason)


def run_jobs(
    jobs: Sequence[ProbeJob],
    folder: str,
    runner: Runner,
    progress: Progress,
    is_moot: Callable[[ProbeJob], bool],
    record: Callable[[int, Answer], None],
) -> None:
    """Start the jobs in order, and pass each one's index and answer to `record`, on any thread.

    Neighbours with the same probe and library share a child, so each `load` has one to itself.
    """
    waiting, stop = deque(enumerate(jobs)), threading.Event()
    root = _without_long_prefix(os.path.abspath(folder))

    def work(scratch: str) -> None:
        child, child_serves = None, None
        try:
            while not stop.is_set():
                try:
                    index, job = waiting.popleft()
                except IndexError:
                    return
                if is_moot(job):
                    continue
                if not child or child_serves != (job.probe, job.library.path):
                    if child:
                        child.close()
                        child = None
                    folders = [os.path.join(root, folder) for folder in job.library.folders]
                    library_path = folders if runner.platform == "linux" else None
                    child = Child(runner.command, scratch, stop, library_path, runner.modules)
                    child.start(_setup(job, root, scratch))
                answer = child.ask(job.request, runner.seconds)
                child_serves = None if answer.fatal else (job.probe, job.library.path)
                record(index, answer)
        finally:
            if child:
                child.close()

    threads = min(cores(), _MOST_CHILDREN)
    with scratch_folder() as scratch, thread_pool(threads) as pool, contextlib.ExitStack() as end:
        end.callback(stop.set)
        working = {pool.submit(work, scratch) for _ in range(threads)}
        while working:  # in short waits, since Windows does not interrupt a long one for Ctrl-C
            done, working = futures.wait(working, 0.2)
            for worker in done:
                worker.result()
            progress("Running", len(jobs) - len(waiting), len(jobs))


def _without_long_prefix(path: str) -> str:
    """Return a path without the prefix of a long one, under which libraries cannot use `..`."""
    return path.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")


def _setup(job: ProbeJob, root: str, scratch: str) -> dict[str, object]:
    """Return a child's first request, which names the tree and the library that it is to load."""
    return {
        "root": root,
        "scratch": scratch,
        "path": job.library.path,
        "folders": job.library.folders,
        "outside": job.library.outside,
    }
