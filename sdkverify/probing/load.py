"""Plans the `load` and `compile` probes."""

import re
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.base.names import name_of
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import ProbeJob, skipped
from sdkverify.probing.libraries import Libraries
from sdkverify.results import Run
from sdkverify.rocm import linux, windows
from sdkverify.rocm.archs import COMMON_ARCH, SPIRV
from sdkverify.rocm.libraries import HIP, HIPRTC, is_comgr, is_shared_object, library_of
from sdkverify.rocm.platforms import WINDOWS

_SANITIZER = re.compile(r"lib(clang_rt\..*|(a|hwa|l|t|ub)san)\.so.*")


def shipped_libraries(analysis: Analysis) -> list[str]:
    """Return the paths of the tree's shared libraries and Python extensions."""
    if analysis.tree.platform is WINDOWS:
        return [f.path for f in analysis.files if f.path.lower().endswith((".dll", ".pyd"))]
    # A linker script or a code object may be named as a library is.
    binaries = (file for file in analysis.files if file.module or file.error)
    return [file.path for file in binaries if is_shared_object(file.path) and not file.is_exe]


def promised_archs(analysis: Analysis) -> list[str]:
    """Return the promised archs that a compiler must make code for."""
    return [arch for arch in analysis.rules.package.archs if arch != SPIRV]


def _why_not_alone(analysis: Analysis, path: str) -> str:
    """Return why a library is not one to load into a running process, or "" if it is."""
    module = analysis.inventory.module(path)
    name = (module and module.soname) or name_of(path)
    if windows.is_system(name) or linux.is_system(name):
        return f"{analysis.tree.platform.title} has its own copy"
    return "a sanitizer starts only with its program" if _SANITIZER.fullmatch(name) else ""


def load_jobs(analysis: Analysis, libraries: Libraries) -> Iterator[ProbeJob | Run]:
    """Yield a job, or a skipped run, for each library. Each comes after those that it imports."""
    shipped = map(libraries.get, shipped_libraries(analysis))
    for library in sorted(shipped, key=lambda dll: len(dll.files)):
        path = library.path
        if reason := _why_not_alone(analysis, path) or library.obstacle:
            yield skipped("load", path, None, reason)
        else:
            # Libraries that import each other must not excuse each other.
            after = frozenset(dll for dll in library.files if path not in libraries.get(dll).files)
            yield ProbeJob(
                "load", path, None, library, {"question": "load"}, lambda _: "loaded", after
            )


def compile_jobs(analysis: Analysis, libraries: Libraries) -> Iterator[ProbeJob | Run]:
    """Yield a job, or a skipped run, for each hiprtc and each arch that it should compile for."""
    archs = promised_archs(analysis) or analysis.coverage.concrete_archs or [COMMON_ARCH]
    compilers = [path for path in shipped_libraries(analysis) if _is_hiprtc(analysis, path)]
    if not compilers:
        yield skipped("compile", ".", None, "no hiprtc ships")
    for path in compilers:
        library = libraries.get(path, in_use=True)
        comgr = next(filter(is_comgr, libraries.reach(path)), None)
        for arch in archs:
            if library.obstacle:
                yield skipped("compile", path, arch, library.obstacle)
            else:
                request = {"question": "compile", "arch": arch}
                yield ProbeJob(
                    "compile", path, arch, library, request, _compiled, library.files, comgr
                )


def _is_hiprtc(analysis: Analysis, path: str) -> bool:
    """Say whether a library is hiprtc, or a runtime that holds it, as HIP 6's does on Linux."""
    module = analysis.inventory.module(path)
    if module and library_of(path) == HIP:
        return "hiprtcCompileProgram" in module.exports
    return library_of(path) == HIPRTC


def _compiled(answer: Answer) -> str:
    """Return the detail of a pass."""
    return f"compiled a kernel of {answer.size:,} bytes"
