"""The check of what the shipped code answered under --run."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from sdkverify.checks.registry import ARCHS, COMMON, Problem, check
from sdkverify.results import Finding, Probe, Run

_WHAT: dict[Probe, str] = {
    "load": "fails the load probe",
    "unbundle": f"the shipped comgr cannot unbundle it for {ARCHS}",
    "kpack": f"the shipped rocm_kpack cannot get its code for {ARCHS}",
    "compile": f"cannot compile a kernel for {ARCHS}",
    "build": f"cannot build a HIP kernel for {ARCHS}",
}
_FIXES: dict[Probe, str] = {
    "load": "ship it with every library that it loads, from one build, and check its start-up code",
    "unbundle": "rebuild or copy the file again, and ship the comgr of the LLVM that bundled it",
    "kpack": "ship the packs and rocm_kpack of the build that split it, under their own names",
    "compile": "ship a hiprtc and its own comgr that know the arch, or stop promising the arch",
    "build": "ship clang with its linker, bundler, headers and device libraries, from one build",
}
_SYMPTOMS: dict[Probe, str] = {
    "load": "the program does not start, or works only with some drivers",
    "unbundle": "hipErrorInvalidImage or a crash at the first kernel launch",
    "kpack": "hipErrorInvalidImage at the first kernel launch",
    "compile": "an error or a crash when the program first compiles a kernel on that GPU",
    "build": "the same error when they first compile HIP code",
}

# The static checks that foresee a probe's failure. A DLL or a pack that is missing or unreadable
# needs no entry, since such a probe is never started.
_FORESEEN_BY: dict[Probe, tuple[str, ...]] = {
    "load": ("dll-symbol", "vc-runtime"),
    "unbundle": ("arch-mismatch", "bundle-entry", "bundle-runtime"),
    "kpack": ("kpack-missing",),
    "compile": ("dll-symbol",),
    "build": ("dll-symbol", "vc-runtime", "toolchain-incomplete"),
}


@check(
    "run-failed",
    """Under `--run`, a shipped library or compiler gave a wrong answer, crashed or hung.

    The probes load each library, unbundle each bundle, look up each kpack, and compile a kernel
    with hiprtc and with clang. A ROCm library that the loader took from outside the tree counts
    too, unless users are to supply it. A probe whose fault another check has named is skipped.

    Users see: the same failure on their machine

    Fix: act on the answer; on a slow machine, raise SDKVERIFY_RUN_TIMEOUT
    """,
    of="runs",
    also_in=["no-verify"],
)
def run_failed(runs: Sequence[Run]) -> Iterator[Problem]:
    archs_by_file = defaultdict(list)
    for run in runs:
        if run.status == "failed":
            archs_by_file[run.probe, run.detail, run.path].append(run.arch)
    for (probe, detail, path), failed_on in archs_by_file.items():
        message, archs = f"{_WHAT[probe]}: {detail}", list(filter(None, failed_on))
        fix, symptom = _FIXES[probe], _SYMPTOMS[probe]
        yield Problem(COMMON, message, fix, paths=[path], archs=archs, symptom=symptom)


def already_named(run: Run, files: Collection[str], errors: Iterable[Finding]) -> Finding | None:
    """Return the static error, waived or not, that accounts for a failed probe of these files."""
    for finding in errors:
        if finding.check in _FORESEEN_BY[run.probe]:
            sufferers = finding.needed_by or finding.paths or [finding.path]
            is_its_arch = not finding.archs or run.arch in finding.archs
            if is_its_arch and any(path in files for path in sufferers):
                return finding
    return None
