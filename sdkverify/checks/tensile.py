"""Checks of Tensile's data: the GEMM kernels of hipBLASLt and rocBLAS, and their indexes."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import How, Need
from sdkverify.analysis.tensile_sets import TensileSet
from sdkverify.base import names
from sdkverify.base.text import count, short_list
from sdkverify.checks.registry import ARCHS, CHAIN, COMMON, Problem, check
from sdkverify.model import File
from sdkverify.rocm.archs import arch_in
from sdkverify.rocm.libraries import library_of
from sdkverify.rocm.tensile import is_zipped

_NO_GEMM = "no GEMM on that GPU"

# For each kind of missing file: what to say of the file that needs it, and what users see.
_MISSING: dict[How, tuple[str, str]] = {
    "tensile-master": (
        "needs this master to find its shards, and it does not ship",
        '"Could not load" on stderr, and no GEMM on that GPU',
    ),
    "tensile-shard": ("names a shard whose index does not ship", ""),
    "tensile-code": (
        "names a shard whose code does not ship",
        "a HIP error when a GEMM from that shard is launched",
    ),
    "tensile-kernels": (
        "loads these helper kernels at start, and they do not ship",
        "a HIP error when a GEMM needs one of them",
    ),
    "tensile-mapping": (
        "reads this mapping, and it does not ship",
        "an error on stderr, and no lookup of solutions by index",
    ),
}


@check(
    "tensile-index",
    """Tensile's files do not add up: a master, or a shard or code file that it names, is absent.

    A shard without solutions needs no code. `Kernels.so-000-<arch>.hsaco` must ship. A mapping
    file is needed only where the library names one, and must then cover each arch. A master must
    name at least one shard, and hipBLASLt's flat files must not be hidden by a folder named for
    their arch. Code for `xnack+` needs its twin for `xnack-`, and the reverse if other files have
    both. An index must not ship as both `.dat` and `.dat.zlib`. Where these may be harmless, they
    are warnings.

    Users see: a crash, with no message, when the library first reaches that shard

    Fix: ship the files; to ship fewer shards use [[keep_tensile]], which rewrites the master
    """,
    of="gpu data",
    also_in=["diff"],
)
def tensile_index(analysis: Analysis) -> Iterator[Problem]:
    if analysis.inventory.kind == "file":
        return  # one file cannot bring its neighbours
    for how, (message, symptom) in _MISSING.items():
        by_folder = defaultdict(list)
        for need in analysis.graph.missing(how):
            by_folder[names.folder_of(need.name)].append(need)
        for needs in by_folder.values():
            paths = [need.name for need in needs]
            sources = [need.source for need in needs if analysis.inventory.find(need.source)]
            yield Problem(
                names.common_path(paths),
                f"{CHAIN} {message}",
                paths=paths,
                needed_by=sources,
                symptom=symptom,
            )
    yield from _useless_indexes(analysis)
    yield from _doubled_indexes(analysis)
    for found in analysis.graph.tensile.sets:
        yield from _lone_xnack_variants(found)


def _doubled_indexes(analysis: Analysis) -> Iterator[Problem]:
    """Yield the indexes that ship with and without .zlib, of which new loaders read the first."""
    message = "is read instead of the .dat beside it"
    fix = "remove the one that is left from an earlier build"
    for file in (entry.file for entry in analysis.graph.tensile.files):
        if is_zipped(file.name) and (plain := analysis.inventory.find(file.path[: -len(".zlib")])):
            if plain.index == file.index:
                yield Problem(COMMON, message, fix, "warning", [file.path])
            else:
                yield Problem(COMMON, f"{message}, and differs", fix, paths=[file.path])


def _lone_xnack_variants(found: TensileSet) -> Iterator[Problem]:
    """Yield the code files that a set lacks for one of a GPU's two xnack modes.

    GPUs start in xnack-, so a set may do without xnack+ altogether.
    """
    held = {entry.file.path for entry in found.files}
    for mode, other in (("-xnack-", "-xnack+"), ("-xnack+", "-xnack-")):
        lone = (path for path in held if other in path and path.replace(other, "") not in held)
        absent = sorted({path.replace(other, mode) for path in lone} - held)
        is_built, is_usual = any(mode in path for path in held), mode == "-xnack-"
        if absent and (is_built or is_usual):
            yield Problem(
                names.common_path(absent),
                f"does not ship, so there is code only for {found.arch}:{other[1:]}",
                severity="error" if is_built and is_usual else "warning",
                paths=absent,
                symptom=f"a HIP error from a GEMM when the GPU is in {mode[1:]} mode",
            )


def _useless_indexes(analysis: Analysis) -> Iterator[Problem]:
    """Yield the masters and mappings that ship but lead to nothing, or are not read."""
    for found in analysis.graph.tensile.sets:
        master = found.master
        if master and master.index and not (master.index.shards or master.index.has_solutions):
            fix = f"build {found.arch}'s kernels, or let [[keep_tensile]] keep one of its shards"
            yield Problem(master.path, "names no shard and has no solution", fix, symptom=_NO_GEMM)
        elif master and not master.index and not master.error:
            message = "is YAML, which is not read, so what it needs is unknown"
            yield Problem(master.path, message, severity="note")
    yield from _hiding_folders(analysis, "hipblaslt")
    for path in {path for need in analysis.graph.by("tensile-mapping") for path in need.targets}:
        mapping = analysis.inventory.find(path)
        if mapping and mapping.index:
            yield from _lacking_in_mapping(analysis, mapping, mapping.index.shards)


def _lacking_in_mapping(
    analysis: Analysis, mapping: File, shards: tuple[str, ...]
) -> Iterator[Problem]:
    """Yield a mapping that is empty, or that has nothing for an arch whose master it serves."""
    symptom = _MISSING["tensile-mapping"][1]
    if not shards:
        yield Problem(mapping.path, "is an empty mapping", symptom=symptom)
        return
    served = set[str]()
    for found in analysis.graph.tensile.sets:
        reads_it = found.folder == mapping.folder and arch_in(mapping.name) in (None, found.arch)
        if reads_it and found.index and found.arch in map(arch_in, found.index.shards):
            served.add(found.arch)
    if absent := served.difference(map(arch_in, shards)):
        message = f"names no shard of {ARCHS}"
        fix = "take all archs from one build; copying one folder over another replaces this file"
        yield Problem(mapping.path, message, fix, archs=absent, symptom=symptom)


@check(
    "tensile-data",
    """hipBLASLt, hipSPARSELt or rocBLAS finds no Tensile data in the first folder that it tries.

    rocBLAS tries `library`, `../rocblas/library` and `rocblas/library`, and in that a folder named
    for the arch. Recent hipBLASLt tries `../lib/hipblaslt/library` first, so data only there, or
    hidden by it, is a warning. A hipBLASLt that is only a placeholder needs no data.

    Users see: "Cannot read TensileLibrary", then an abort or no GEMM on any GPU

    Fix: ship the data in <library>/library beside the library, and remove any folder that hides it
    """,
    of="gpu data",
    also_in=["diff"],
)
def tensile_data(analysis: Analysis) -> Iterator[Problem]:
    wanted = analysis.rules.package.archs
    for need in analysis.graph.by("tensile-data"):
        is_unused = analysis.coverage.is_placeholder(library_of(need.source), wanted)
        if need.if_missing and not is_unused:
            message = f"{CHAIN} {need.if_missing.message}"
            fix, severity = need.if_missing.fix, need.if_missing.severity
            yield Problem(need.name, message, fix, severity, needed_by=[need.source])
    yield from _hiding_folders(analysis, "rocblas")


def _hiding_folders(analysis: Analysis, library: str) -> Iterator[Problem]:
    """Yield each folder without data that is named for the arch of a library's flat files."""
    fold = analysis.inventory.platform.fold
    folders = {fold(found.folder) for found in analysis.graph.tensile.sets}
    for found in analysis.graph.tensile.sets:
        own = names.join(found.root, found.arch)
        is_flat = found.library == library and found.folder == found.root
        if is_flat and fold(own) not in folders and analysis.inventory.has_folder(own):
            message = f"has no Tensile data, and {library} reads it instead of the flat files"
            yield Problem(own, message, "remove the folder", symptom=_NO_GEMM)


@check(
    "tensile-kernel",
    """Under `--deep`: a shard's index names a kernel that its code lacks.

    Users see: hipErrorNotFound when a GEMM picks that solution

    Fix: ship each shard's index and code from the same build
    """,
)
def tensile_kernel(analysis: Analysis) -> Iterator[Problem]:
    lacking = defaultdict[str, dict[Need, list[str]]](dict)  # by folder and shard, the kernels
    for need in analysis.graph.by("tensile-code"):
        index = analysis.inventory.find(need.anchor)
        if not (need.targets and index and index.index and index.index.kernel_names):
            continue
        helpers = (n for n in analysis.graph.of(need.source) if n.how == "tensile-kernels")
        files = [analysis.inventory.at(path) for each in (need, *helpers) for path in each.targets]
        entries = [entry for file in files for bundle in file.bundles for entry in bundle.entries]
        absent = set(index.index.kernel_names).difference(*(e.kernel_names for e in entries))
        if absent and not any(file.error for file in files):
            if any(entry.kernels is None for entry in entries):
                message = "is too large to read its kernels, so whether it has them all is unknown"
                yield Problem(COMMON, message, severity="note", paths=need.targets[:1])
            else:
                lacking[index.folder][need] = sorted(absent)
    for by_shard in lacking.values():
        paths = [need.targets[0] for need in by_shard]
        kernels = [kernel for absent in by_shard.values() for kernel in absent]
        message = (
            f"lacks {count(len(kernels), 'kernel')} that its index names: {short_list(kernels, 2)}"
        )
        yield Problem(names.common_path(paths), message, paths=paths)
