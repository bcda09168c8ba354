"""Checks of the archs that files are for."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.coverage import code_by_arch
from sdkverify.base.text import format_size, short_list
from sdkverify.checks.registry import ARCHS, COMMON, Problem, check
from sdkverify.model import File
from sdkverify.rocm.archs import KNOWN, SPIRV, arch_in, is_concrete, members, runs_on
from sdkverify.rocm.tensile import folder_arch


@check(
    "arch-mismatch",
    """Code or Tensile data is for another arch than its name, its folder or its entry ID says.

    Users see: hipErrorNoBinaryForGpu or hipErrorInvalidImage on that GPU

    Fix: rebuild it for the arch that it is named for; renaming a file does not port it
    """,
    also_in=["bundles", "diff"],
)
def arch_mismatch(analysis: Analysis) -> Iterator[Problem]:
    for file in analysis.files:
        if file.all_bundles or file.kpack:
            for message in _mislabelled_code(file):
                yield Problem(COMMON, message, paths=[file.path])
    for found in analysis.graph.tensile.sets:
        home = folder_arch(found.folder)
        rows = found.index.processors if found.index else ()
        is_in_rows = found.arch in rows or found.arch.removesuffix("-strict") in rows
        if home and found.arch not in members([home]):
            message = f"{found.arch} data in the folder for {home}"
            yield Problem(COMMON, message, paths=[entry.file.path for entry in found.files])
        elif rows and not is_in_rows and is_concrete(found.arch) and found.arch in KNOWN:
            message = f"named for {found.arch}, but its rows are for {short_list(rows)}"
            yield Problem(COMMON, message, paths=[found.master_path])


def _mislabelled_code(file: File) -> Iterator[str]:
    """Yield a message for each way in which a file's code is not what its labels say."""
    held = file.kpack.archs if file.kpack else set(code_by_arch(*file.bundles))
    named = arch_in(file.name) or folder_arch(file.folder) or ""
    is_only_code = file.is_code_object or file.kpack
    archs_are_known = held and KNOWN.issuperset([named, *held])
    if is_only_code and archs_are_known and not runs_on(held, named):
        yield f"named for {named}, but holds {short_list(sorted(held))} code"
        return
    for entry in (entry for bundle in file.all_bundles for entry in bundle.entries):
        if (claimed := arch_in(entry.id)) and claimed != entry.arch:
            yield f"an entry labelled {claimed} holds {entry.arch} code"


@check(
    "arch-surplus",
    """The tree has data, kpacks or plugins for an arch outside `package.archs` (a warning).

    Users see: a larger download

    Fix: pass --shrink or set trim.drop_other_archs; or add the arch to --archs (package.archs)
    """,
)
def arch_surplus(analysis: Analysis) -> Iterator[Problem]:
    wanted = analysis.rules.package.archs
    if not wanted:
        return
    surplus, library_of = defaultdict(list), analysis.coverage.library_of
    for arch_file in analysis.graph.surplus(wanted):
        is_placeholder = analysis.coverage.is_placeholder(library_of(arch_file.file), wanted)
        if analysis.tree.find(arch_file.file.path) and not is_placeholder:
            surplus[arch_file.archs].append(arch_file.file)
    for archs, files in surplus.items():
        size, paths = format_size(sum(file.size for file in files)), [file.path for file in files]
        message = f"{size} of data for {ARCHS}, outside the promised archs"
        yield Problem(COMMON, message, "", "warning", paths, archs=archs)


@check(
    "arch-unknown",
    """The tree has code or data for an arch that this release has not heard of (a note).

    It is still counted and required by name. Its ELF headers and generic targets are not judged.

    Users see: nothing

    Fix: upgrade sdkverify
    """,
    also_in=["bundles"],
)
def arch_unknown(analysis: Analysis) -> Iterator[Problem]:
    held = {e.arch for file in analysis.files for bundle in file.bundles for e in bundle.entries}
    if unknown := held.union(analysis.coverage.archs) - KNOWN - {SPIRV}:
        message = f"this release of sdkverify does not know {ARCHS}"
        yield Problem(".", message, severity="note", archs=unknown)
