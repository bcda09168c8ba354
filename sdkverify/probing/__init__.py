"""Does `--run`: puts questions to the shipped libraries and compiler, in child processes.

The static model plans the jobs (`load`, `unbundle`, `kpack`, `build`), `jobs` hands them to
children, whose program is in child/, and `verdicts` judges the answers.
"""

from collections.abc import Iterable
from typing import get_args

from sdkverify.analysis import Analysis
from sdkverify.base.names import name_of
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.probing.build import build_jobs
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import ProbeJob, run_jobs, skipped
from sdkverify.probing.kpack import kpack_jobs
from sdkverify.probing.libraries import Libraries
from sdkverify.probing.load import compile_jobs, load_jobs
from sdkverify.probing.runner import Runner, Runners
from sdkverify.probing.unbundle import unbundle_jobs
from sdkverify.probing.verdicts import Verdicts
from sdkverify.results import Finding, Probe, Run

__all__ = ["Runners", "run_probes"]


def run_probes(
    analysis: Analysis,
    folder: str,
    runner: Runner,
    progress: Progress = no_progress,
    errors: Iterable[Finding] = (),
) -> tuple[Run, ...]:
    """Run every probe on the analysed files, which are in `folder`.

    A failure that one of the static `errors` accounts for is reported as skipped.
    """
    libraries, verdicts = Libraries(analysis, runner), Verdicts(analysis, errors, folder)
    planned = [
        *load_jobs(analysis, libraries),
        *compile_jobs(analysis, libraries),
        *build_jobs(analysis, libraries),
        *kpack_jobs(analysis, libraries),
        *unbundle_jobs(analysis, libraries, folder),
    ]
    jobs = [job for job in planned if isinstance(job, ProbeJob)]
    done: dict[int, Run] = {}
    unloadable: dict[str, int] = {}  # each with its job's index

    def record(index: int, answer: Answer) -> None:
        run = done[index] = verdicts.of(jobs[index], answer)
        if run.probe == "load" and run.status == "failed":
            unloadable[run.path] = index

    def culprit(job: ProbeJob) -> str | None:
        """Return the first library that a job needs and that failed, in their own order."""
        failed = [path for path in job.after if path in unloadable]
        return min(failed, key=unloadable.__getitem__, default=None)

    run_jobs(jobs, folder, runner, progress, lambda job: bool(culprit(job)), record)

    runs = [run for run in planned if isinstance(run, Run)]
    judged = []
    for index, job in enumerate(jobs):
        if dll := culprit(job):
            runs.append(skipped(job.probe, job.path, job.arch, f"{name_of(dll)} fails to load"))
        else:
            judged.append((job, done[index]))
    doubted = {job.comgr for job, run in judged if job.comgr and run.status == "failed"}
    known = _known_archs(sorted(doubted), libraries, folder, runner)
    runs += (verdicts.explained(job, run, known) for job, run in judged)
    order = get_args(Probe)
    return tuple(sorted(runs, key=lambda run: (order.index(run.probe), run.path, run.arch or "")))


def _known_archs(
    comgrs: list[str], libraries: Libraries, folder: str, runner: Runner
) -> dict[str, tuple[str, ...]]:
    """Ask each comgr which archs it knows.

    This is done apart from the probes: a comgr that we had loaded would hide that hiprtc cannot.
    """
    request = {"question": "archs"}
    jobs = [
        ProbeJob("load", dll, None, libraries.get(dll), request, lambda _: "", after=frozenset())
        for dll in comgrs
    ]
    known = {}

    def record(index: int, answer: Answer) -> None:
        known[comgrs[index]] = answer.archs

    if jobs:
        run_jobs(jobs, folder, runner, no_progress, lambda job: False, record)
    return known
