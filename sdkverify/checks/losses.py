"""The checks of what a new release has lost or changed against an old one."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.base import names
from sdkverify.base.text import count, short_list
from sdkverify.checks import (
    archs,
    bundles,
    data,
    examined,
    files,
    imports,
    kpack,
    linux,
    processes,
    runtime,
    tensile,
)
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.registry import ARCHS, CHECKS, Check, Problem, check, find_problems, grouped
from sdkverify.checks.waivers import apply_waivers
from sdkverify.diffing import Comparison, contents
from sdkverify.diffing.capabilities import (
    DEVICE_CODE,
    capabilities_only_in,
    libraries_only_in_first,
    newly_needed,
    thinned_archs,
)
from sdkverify.diffing.growth import file_changes
from sdkverify.rocm.gpus import folded
from sdkverify.rocm.libraries import library_of, major_minor

# The checks of what still ships, but would not work.
_BREAKAGE = (
    files.unreadable_file, imports.dll_unreachable, imports.dll_symbol, imports.dll_machine,
    processes.runtime_mixed, runtime.bundle_runtime, bundles.bundle_entry, archs.arch_mismatch,
    tensile.tensile_index, tensile.tensile_data, kpack.kpack_missing, data.library_data,
    data.toolchain_incomplete, linux.exec_stack, linux.exec_bit,
    examined.nothing_examined,
)  # fmt: skip
_PLURALS = {"import library": "import libraries"}


@check(
    "capability-lost",
    """`diff` found that the new side can do less, or asks for more, than the old (a warning).

    It compares archs, GEMM types, the number of Tensile shards, an archive's leading folder, DLLs,
    programs, import libraries, header folders, CMake packages, exports, and the DLLs needed from
    the user's machine. It also reports an older HIP version or another major one, and what still
    ships but newly fails to load. Only `diff` reports this, and takes waivers from `--rules`.

    Users see: what worked with the last release stops working

    Fix: restore it, or say so in the release notes
    """,
    of="comparison",
)
def capability_lost(sides: Comparison) -> Iterator[Problem]:
    """Yield the losses, those that matter most to users first."""
    imported, unimported = _lost_exports(sides)
    losses = [
        *_lost_gpus(sides),
        *_lost_shards(sides),
        *_other_root(sides),
        *_lost_libraries(sides),
        *_lost_sdk_parts(sides),
        *imported,
        *_newly_broken(sides, imported),
        *(_now_needed(sides.new, name) for name in newly_needed(sides)),
        *_other_version(sides),
        *_unused_exports(unimported),
    ]
    return (loss._replace(severity="warning") for loss in losses)


@files.file_content.also_of("comparison")
def _changed_files(sides: Comparison) -> Iterator[Problem]:
    """Yield, for --fail-on-change, one problem for each way in which files differ."""
    if not sides.fail_on_change:
        return
    paths = defaultdict(list)
    for change in file_changes(sides.pairs):
        paths[change.status].append(change.path)
    # What a scan never opens, such as a broken link, is no file and so is in no pair.
    old, new = ({hazard.path for hazard in side.tree.hazards} for side in (sides.old, sides.new))
    paths["added"] += sorted(new - old)
    paths["removed"] += sorted(old - new)
    faults = {f"differs from the old side: {status}": changed for status, changed in paths.items()}
    for problem in grouped(faults, "restore the files, or leave out --fail-on-change"):
        yield problem._replace(symptom="other files than those of the old side")


def new_errors(sides: Comparison, only: Collection[Check] | None = None) -> list[Problem]:
    """Return the errors that the new side has and the old side lacked."""
    known = KnownProblems(sides.old, only, sides.renamed)
    problems, _ = apply_waivers(find_problems("tree", sides.new, only), sides.new.rules.waive)
    return [p for p in problems if p.severity == "error" and known.is_new(p)]


def _lost_gpus(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss for each library's archs and GEMM types that are gone."""
    for lost in capabilities_only_in(sides.old, sides.new):
        message = f"no longer has {lost.what} for {ARCHS}"
        if lost.what == DEVICE_CODE and lost.library in map(library_of, sides.new.compilers):
            message += "; it can still compile kernels with hiprtc"
        brief = f"{lost.library}'s {lost.what} for {folded(lost.archs)}"
        yield Problem(lost.library, message, archs=lost.archs, brief=brief)


def _lost_shards(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss for each library that has under half of its Tensile shards for some archs."""
    for library, thinned in thinned_archs(sides).items():
        yield Problem(
            library,
            f"lost most of its Tensile shards for {ARCHS}",
            archs=thinned,
            symptom="GEMMs that find no kernel, or a slower one",
            brief=f"most of {library}'s shards for {folded(thinned)}",
        )


def _other_root(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss if the archive's leading folder is new, gone or renamed."""
    old, new = sides.old.tree, sides.new.tree
    if not contents.has_other_root(old, new):
        return
    if not old.root:
        message = f"now has the leading folder {new.root}/"
    elif not new.root:
        message = f"no longer has the leading folder {old.root}/"
    else:
        message = f"the leading folder changed from {old.root}/ to {new.root}/"
    yield Problem(
        ".",
        message,
        "pack it as before (package.root, package.flat), or say so in the release notes",
        symptom="scripts that unpack the archive no longer find its files",
        brief=f"the leading folder {old.root}/" if old.root else "the flat layout",
    )


def _lost_sdk_parts(sides: Comparison) -> Iterator[Problem]:
    """Yield one loss each for programs, import libraries, header folders and CMake packages."""
    kinds = {
        "program": {path: names.name_of(path) for path in contents.lost_programs(sides)},
        "import library": {
            path: names.name_of(path) for path in contents.lost_import_libraries(sides)
        },
        "header folder": {path: path for path in contents.lost_header_folders(sides)},
        "CMake package": contents.lost_cmake_packages(sides),
    }
    for kind, name_by_path in kinds.items():
        if not name_by_path:
            continue
        lost = sorted(set(name_by_path.values()))
        noun = kind if len(lost) == 1 else _PLURALS.get(kind, f"{kind}s")
        yield Problem(
            names.common_path(name_by_path),
            f"no longer ships the {noun} {short_list(lost)}",
            paths=list(name_by_path),
            brief=f"the {noun} {short_list(lost, 2)}",
        )


def _lost_libraries(sides: Comparison) -> Iterator[Problem]:
    """Yield one loss for all the libraries that are gone."""
    if gone := libraries_only_in_first(sides.pairs):
        listing = short_list([names.name_of(path) for path in gone])
        yield Problem(
            names.common_path(gone), f"no longer ships {listing}", paths=gone, brief=listing
        )


def _newly_broken(sides: Comparison, told: list[Problem]) -> Iterator[Problem]:
    """Yield a loss for each new error, unless it is reported as an error or was `told` already."""
    if sides.fail_on_new:
        return
    subjects = [(loss.path, set(loss.needed_by)) for loss in told]
    for error in new_errors(sides, _BREAKAGE):
        if (error.path, set(error.needed_by)) not in subjects:
            yield error._replace(
                message=f"now fails {error.check}: {error.message}",
                fix=error.fix or CHECKS[error.check].info.fix,
                symptom="",
                brief=f"{names.name_of(error.path)} (now fails {error.check})",
            )


def _now_needed(analysis: Analysis, name: str) -> Problem:
    """Return the loss for a library that the user's machine must now supply."""
    needs = [need for need in analysis.graph.needs if need.name.lower() == name]
    fix = "ship it, or tell users where to get it"
    if any(need.kind == "machine" for need in needs):
        fix = "name the VC++ redistributable or the driver that has it among the requirements"
    return Problem(
        name,
        "is now needed from the user's machine",
        fix,
        needed_by=[need.source for need in needs],
        symptom="a failure to load, where it is absent",
    )


def _other_version(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss unless HIP's version is the same, or a newer one of the same major."""
    old, new = sides.old.versions.hip, sides.new.versions.hip
    was, now = major_minor(old), major_minor(new)
    if was and (now is None or now < was or now[0] != was[0]):
        yield Problem(
            ".",
            f"the HIP version changed from {old} to {new or 'none stated'}",
            "say so in the release notes",
            symptom="what they built with the old one may need a rebuild",
        )


def _lost_exports(sides: Comparison) -> tuple[list[Problem], dict[str, list[str]]]:
    """Return the lost exports: as losses where a shipped module imports them, else by module."""
    imported, unimported = [], {}
    for before, after in sides.pairs:
        if not (before and after and before.module and after.module):
            continue
        gone = set(before.module.exports).difference(after.module.exports)
        if not gone or not after.module.exports_complete:
            continue
        needs = [need for need in sides.new.graph.by(*DLL_HOWS) if after.path in need.targets]
        if used := sorted(gone.intersection(name for need in needs for name in need.symbols)):
            users = {need.source for need in needs if gone.intersection(need.symbols)}
            message = f"no longer exports {short_list(used)}"
            brief = f"{after.name}'s {short_list(used, 2)}"
            imported.append(Problem(after.path, message, needed_by=users, brief=brief))
        if unused := sorted(gone.difference(used)):
            unimported[after.path] = unused
    return imported, unimported


def _unused_exports(by_module: dict[str, list[str]]) -> Iterator[Problem]:
    """Yield one loss for all the exports that nothing here imports.

    The modules that lost the fewest come first, so that a run of debug flags hides no API.
    """
    ranked = sorted(by_module.values(), key=len)
    if exports := list(dict.fromkeys(name for gone in ranked for name in gone)):
        yield Problem(
            names.common_path(by_module),
            f"no longer exports {short_list(exports, 3)}",
            paths=list(by_module),
            symptom="a failure only in other programs that use these; none here imports them",
            brief=count(len(exports), "export"),
        )
