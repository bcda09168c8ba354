"""Turns the children's answers into runs, with each fault named once."""

import ntpath
import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base.names import name_of
from sdkverify.checks.runs import already_named
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import DAMAGED, ProbeJob, WrongAnswer, skipped
from sdkverify.results import Finding, Run
from sdkverify.rocm.libraries import is_rocm_library

_DETAIL_LENGTH = 1000
_ADDRESS = re.compile(r" (reading|writing) 0x[0-9A-Fa-f]+")


class Verdicts:
    """Judges the answers about one tree, given the errors of the static checks, waived or not."""

    def __init__(self, analysis: Analysis, errors: Iterable[Finding]) -> None:
        self._rules, self._errors = analysis.rules, list(errors)
        needs = analysis.graph.by(*DLL_HOWS)
        self._from_driver = {
            need.name.lower() for need in needs if need.kind != "missing" and not need.targets
        }

    def of(self, job: ProbeJob, answer: Answer) -> Run:
        """Return the run that one answer amounts to by itself."""
        if answer.skipped:
            return skipped(job.probe, job.path, job.arch, answer.skipped)
        faults = [answer.failed, *map(self._stray, answer.modules)]
        try:
            if any(faults):
                raise WrongAnswer("; ".join(filter(None, faults)))
            return Run(job.probe, job.path, job.arch, "passed", job.judge(answer))
        except WrongAnswer as wrong:
            text = _ADDRESS.sub("", str(wrong)).replace("exception: ", "").replace("\0", "")
            detail = " ".join(text.split())[:_DETAIL_LENGTH]
            return Run(job.probe, job.path, job.arch, "failed", detail)

    def _stray(self, path: str) -> str:
        """Return a fault if this is a ROCm DLL that should have come from the tree, else ""."""
        name = ntpath.basename(path)
        expected = name.lower() in self._from_driver or self._rules.dlls.external.matches(name)
        if expected or not is_rocm_library(name):
            return ""
        return f"{name} was loaded from outside the tree, from {ntpath.dirname(path)}"

    def explained(self, job: ProbeJob, run: Run, known: Mapping[str, tuple[str, ...]]) -> Run:
        """Return a run with its failure explained, or skipped if the fault is already named.

        The explanation comes from the static errors, or from the archs that each comgr knows.
        """
        if run.status != "failed":
            return run
        files = job.library.files if job.probe in ("load", "compile") else {job.path}
        if finding := already_named(run, files, self._errors):
            return replace(run, status="skipped", detail=f"{finding.check} names its fault")
        archs = known.get(job.comgr or "")
        if job.comgr and archs and job.arch not in archs and not run.detail.startswith(DAMAGED):
            cause = f"{name_of(job.comgr)} does not know {job.arch}"
            if self._rules.package.archs:
                return replace(run, detail=f"{cause}; {run.detail}")
            return replace(run, status="skipped", detail=f"{cause}, which is not promised")
        return run
