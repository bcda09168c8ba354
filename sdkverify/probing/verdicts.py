"""Turns the children's answers into runs, with each fault named once."""

import ntpath
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base.names import name_of
from sdkverify.checks.runs import already_named
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import DAMAGED, ProbeJob, WrongAnswer, skipped
from sdkverify.results import Finding, Run
from sdkverify.rocm.libraries import is_rocm_library, library_of

_DETAIL_LENGTH = 1000
_UNDEFINED = re.compile(r"undefined symbol: ([^\s,]+)")
_ADDRESS = re.compile(r" (reading|writing) 0x[0-9A-Fa-f]+")


class Verdicts:
    """Judges the answers about one tree, given the errors of the static checks, waived or not."""

    def __init__(self, analysis: Analysis, errors: Iterable[Finding], folder: str) -> None:
        self._rules, self._errors = analysis.rules, list(errors)
        self._tree = analysis.inventory
        toolchain = analysis.graph.by("toolchain")
        self._toolchain = {path for need in toolchain for path in (need.source, need.name)}
        self._spellings = (os.path.realpath(folder), os.path.abspath(folder))
        needs = analysis.graph.by(*DLL_HOWS)
        self._from_driver = {
            need.name.lower() for need in needs if need.kind != "missing" and not need.targets
        }

    def of(self, job: ProbeJob, answer: Answer) -> Run:
        """Return the run that one answer amounts to by itself."""
        if answer.skipped:
            return skipped(job.probe, job.path, job.arch, answer.skipped)
        if symbol := self._hosts_symbol(answer.failed):
            reason = f"it takes {symbol} from the program that loads it"
            return skipped(job.probe, job.path, job.arch, reason)
        faults = [answer.failed, *self._strays(answer.modules)]
        try:
            if any(faults):
                raise WrongAnswer("; ".join(filter(None, faults)))
            return Run(job.probe, job.path, job.arch, "passed", job.judge(answer))
        except WrongAnswer as wrong:
            text = _ADDRESS.sub("", str(wrong)).replace("exception: ", "").replace("\0", "")
            for folder in self._spellings:  # which may be a temporary one
                text = text.replace(os.path.join(folder, ""), "")
            detail = " ".join(text.split())[:_DETAIL_LENGTH]
            return Run(job.probe, job.path, job.arch, "failed", detail)

    def _hosts_symbol(self, failure: str) -> str | None:
        """Return the symbol that ld.so missed, if a plugin may expect it of its process.

        That is so with Python's symbols, and those that some module of the tree exports.
        """
        if not (found := _UNDEFINED.search(failure)):
            return None
        is_exported = any(found[1] in module.exports for _, module in self._tree.modules)
        return found[1] if is_exported or found[1].startswith(("Py", "_Py")) else None

    def _strays(self, paths: Iterable[str]) -> Iterator[str]:
        """Yield a fault for each ROCm library that should have come from the tree."""
        rocm = {ntpath.basename(path): ntpath.dirname(path) for path in paths}
        rocm = {name: folder for name, folder in rocm.items() if is_rocm_library(name)}
        strays = [name for name in rocm if not self._is_expected(name)]
        if len(strays) < len(rocm):  # the machine's libraries bring their own needs along
            shipped = {library_of(file.path) for file, _ in self._tree.modules}
            strays = [name for name in strays if library_of(name) in shipped]
        for name in strays:
            yield f"{name} was loaded from outside the tree, from {rocm[name]}"

    def _is_expected(self, name: str) -> bool:
        """Say whether the static model takes a library from the machine."""
        return name.lower() in self._from_driver or self._rules.dlls.external.matches(name)

    def explained(self, job: ProbeJob, run: Run, known: Mapping[str, tuple[str, ...]]) -> Run:
        """Return a run with its failure explained, or skipped if the fault is already named.

        The explanation comes from the static errors, or from the archs that each comgr knows.
        """
        if run.status != "failed":
            return run
        files = {job.path} if job.probe in ("unbundle", "kpack") else set(job.library.files)
        if job.probe == "build":
            files |= self._toolchain
        if finding := already_named(run, files, self._errors):
            return replace(run, status="skipped", detail=f"{finding.check} names its fault")
        archs = known.get(job.comgr or "")
        if job.comgr and archs and job.arch not in archs and not run.detail.startswith(DAMAGED):
            cause = f"{name_of(job.comgr)} does not know {job.arch}"
            if self._rules.package.archs:
                return replace(run, detail=f"{cause}; {run.detail}")
            return replace(run, status="skipped", detail=f"{cause}, which is not promised")
        return run
