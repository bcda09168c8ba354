"""Plans the `kpack` probe: rocm_kpack.dll must find the code that was moved out of a binary."""

from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.families.kpack import packed_code
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import ProbeJob, skipped
from sdkverify.probing.libraries import Libraries
from sdkverify.probing.load import shipped_libraries
from sdkverify.results import Run
from sdkverify.rocm.archs import runs_on, targets_of
from sdkverify.rocm.libraries import KPACK, library_of


def kpack_jobs(analysis: Analysis, libraries: Libraries) -> Iterator[ProbeJob | Run]:
    """Yield a job, or a skipped run, for each arch of each binary that has a kpack marker."""
    loaders = [path for path in shipped_libraries(analysis) if library_of(path) == KPACK]
    system, library = analysis.tree.platform.title, analysis.tree.platform.library
    for need in analysis.graph.by("kpack"):
        file = analysis.inventory.find(need.source)
        if not file or not file.marker:
            continue
        packs = list(filter(None, map(analysis.inventory.find, need.targets)))
        packed = packed_code(file.marker, packs)
        held = {index: set(packed.get(index, ())) for index in file.marker.indexes or [0]}
        archs = analysis.rules.package.archs or sorted(set().union(*held.values()))
        loader = libraries.get(libraries.nearest(file.path, loaders)) if loaders else None
        if not archs:
            yield skipped("kpack", file.path, None, "no readable pack holds its code")
        for arch in archs:
            indexes = [index for index, code in held.items() if runs_on(code, arch)]
            if not indexes:
                yield skipped("kpack", file.path, arch, f"no readable pack holds code for {arch}")
            elif file.error or not file.module or file.module.machine != "x64":
                yield skipped("kpack", file.path, arch, f"it is not a readable x64 {system} module")
            elif not loader or loader.obstacle:
                reason = loader.obstacle if loader else f"no {KPACK} {library} ships"
                yield skipped("kpack", file.path, arch, reason)
            else:
                request = {
                    "question": "kpack",
                    "path": file.path,
                    "indexes": indexes,
                    "targets": targets_of(arch),
                }
                yield ProbeJob("kpack", file.path, arch, loader, request, _found, loader.files)


def _found(answer: Answer) -> str:
    """Return the detail of a pass."""
    return f"found {answer.size:,} bytes of code"
