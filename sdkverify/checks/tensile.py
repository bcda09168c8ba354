"""Checks of Tensile's data: the GEMM kernels of hipBLASLt and rocBLAS, and their indexes."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.base.text import some
from sdkverify.checks.registry import CHAIN, Problem, check
from sdkverify.policy.rules import Rules
from sdkverify.sdk import Sdk
from sdkverify.sdk.graph import How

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


@check("tensile-index")
def tensile_index(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """Tensile's files do not add up: a master, or a shard or code file that it names, is absent.

    A shard without solutions needs no code. `Kernels.so-000-<arch>.hsaco` must ship. A mapping
    file is needed only where the library's DLL names one. A master must name at least one shard,
    and hipBLASLt's flat files must not be hidden by a folder named for their arch.

    Users see: a crash, with no message, when the library first reaches that shard

    Fix: ship the files; to ship fewer shards use [[keep_tensile]], which rewrites the master
    """
    if sdk.inventory.kind == "file":
        return  # one file cannot bring its neighbours
    for how, (message, symptom) in _MISSING.items():
        by_folder = defaultdict(list)
        for need in sdk.graph.missing(how):
            by_folder[names.folder_of(need.name)].append(need)
        for needs in by_folder.values():
            paths = [need.name for need in needs]
            sources = [need.source for need in needs if sdk.inventory.find(need.source)]
            yield Problem(
                names.common_path(paths),
                f"{CHAIN} {message}",
                paths=paths,
                needed_by=sources,
                symptom=symptom,
            )
    yield from _useless_indexes(sdk)


def _useless_indexes(sdk: Sdk) -> Iterator[Problem]:
    no_gemm = "no GEMM on that GPU"
    folders = {found.folder.lower() for found in sdk.graph.tensile_sets}
    for found in sdk.graph.tensile_sets:
        master, own = found.master, names.join(found.root, found.arch)
        if master and master.index and not (master.index.shards or master.index.has_solutions):
            fix = f"build {found.arch}'s kernels, or let [[keep_tensile]] keep one of its shards"
            yield Problem(master.path, "names no shard and has no solution", fix, symptom=no_gemm)
        elif master and not master.index and not master.error:
            message = "is YAML, which is not read, so what it needs is unknown"
            yield Problem(master.path, message, severity="note")
        hidden = own.lower() not in folders and sdk.inventory.has_folder(own)
        if hidden and found.folder == found.root and found.library == "hipblaslt":
            message = "has no Tensile data, and hipBLASLt reads it instead of the flat files"
            yield Problem(own, message, "remove the folder", symptom=no_gemm)
    for path in {path for need in sdk.graph.by("tensile-mapping") for path in need.targets}:
        mapping = sdk.inventory.find(path)
        if mapping and mapping.index and not mapping.index.shards:
            yield Problem(path, "is an empty mapping", symptom=_MISSING["tensile-mapping"][1])


@check("tensile-data")
def tensile_data(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """hipBLASLt, hipSPARSELt or rocBLAS ships without its `<name>/library` folder beside it.

    Users see: "Cannot read TensileLibrary", then an abort or no GEMM on any GPU

    Fix: ship the library folder beside the DLL, under bin/ and not lib/
    """
    for need in sdk.graph.missing("tensile-data"):
        astray = f"; it is in {some(need.elsewhere)} instead" if need.elsewhere else ""
        message = f"{CHAIN} reads its Tensile data from there, and there is none{astray}"
        yield Problem(need.name, message, needed_by=[need.source])


@check("tensile-rewritten")
def tensile_rewritten(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A trim rewrote a master or a mapping to name only the shards that stay (a note).

    The result is consistent, but an index rewritten this way has not been run on a GPU.

    Users see: no solution for the problem types whose shards went

    Fix: run your GEMM tests on the trimmed SDK before you publish it
    """
    if sdk.rewritten:
        yield Problem(
            names.common_path(sdk.rewritten),
            "rewritten to name only the kept shards; a rewritten index has not been run on a GPU",
            "run your GEMM tests on the trimmed SDK before you publish it",
            "note",
            paths=sdk.rewritten,
        )
