"""Plans the `load` and `compile` probes."""

from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.base.names import name_of
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import ProbeJob, skipped
from sdkverify.probing.libraries import Libraries
from sdkverify.results import Run
from sdkverify.rocm.archs import COMMON_ARCH, SPIRV
from sdkverify.rocm.libraries import HIPRTC, is_comgr, library_of
from sdkverify.rocm.windows import is_system


def shipped_dlls(analysis: Analysis) -> list[str]:
    """Return the paths of the tree's DLLs and Python extensions."""
    return [file.path for file in analysis.files if file.path.lower().endswith((".dll", ".pyd"))]


def load_jobs(analysis: Analysis, libraries: Libraries) -> Iterator[ProbeJob | Run]:
    """Yield a job, or a skipped run, for each DLL. Each comes after those that it imports."""
    shipped = map(libraries.get, shipped_dlls(analysis))
    for library in sorted(shipped, key=lambda dll: len(dll.files)):
        path = library.path
        if is_system(name_of(path)):
            yield skipped("load", path, None, "Windows has its own copy")
        elif library.obstacle:
            yield skipped("load", path, None, library.obstacle)
        else:
            # DLLs that import each other must not excuse each other.
            after = frozenset(dll for dll in library.files if path not in libraries.get(dll).files)
            yield ProbeJob(
                "load", path, None, library, {"question": "load"}, lambda _: "loaded", after
            )


def compile_jobs(analysis: Analysis, libraries: Libraries) -> Iterator[ProbeJob | Run]:
    """Yield a job, or a skipped run, for each hiprtc and each arch that it should compile for."""
    promised = [arch for arch in analysis.rules.package.archs if arch != SPIRV]
    archs = promised or analysis.coverage.concrete_archs or [COMMON_ARCH]
    compilers = [path for path in shipped_dlls(analysis) if library_of(path) == HIPRTC]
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


def _compiled(answer: Answer) -> str:
    """Return the detail of a pass."""
    return f"compiled a kernel of {answer.size:,} bytes"
