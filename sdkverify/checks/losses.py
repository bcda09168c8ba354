"""The checks of what a new release has lost or changed against an old one."""

from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.floor import needed_versions, promised_glibc
from sdkverify.analysis.losses import lost_needs
from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.base import names
from sdkverify.base.text import count, format_version, short_list
from sdkverify.checks.files import file_content
from sdkverify.checks.known import new_errors
from sdkverify.checks.registry import ARCHS, CHAIN, CHECKS, COMMON, SUBJECTS_OF, Problem, check
from sdkverify.diffing import Comparison, contents
from sdkverify.diffing.capabilities import (
    DEVICE_CODE,
    capabilities_only_in,
    libraries_only_in_first,
    newly_needed,
    thinned_archs,
)
from sdkverify.diffing.growth import file_changes
from sdkverify.rocm import linux
from sdkverify.rocm.gpus import folded
from sdkverify.rocm.libraries import (
    hip_majors,
    is_rocm_library,
    is_vendored,
    library_of,
    major_minor,
)
from sdkverify.rocm.platforms import WINDOWS

_PLURALS = {"import library": "import libraries"}


@check(
    "capability-lost",
    """`diff` found that the new side can do less, or asks for more, than the old (a warning).

    It compares archs, GEMM types, the number of Tensile shards, an archive's leading folder,
    libraries, programs and scripts, import libraries, header folders, CMake packages, exports, the
    files that others need, and the libraries needed from the user's machine. It also reports an
    older HIP version or another major one, and what still ships but newly fails to load. On Linux
    it adds SONAMEs, links such as `libfoo.so`, permissions, symbol versions, and the glibc,
    libstdc++ and ROCm major that the machine must have.
    Between two releases, it reports an archive that is gone. Only `diff` reports this,
    and takes waivers from `--rules`.

    Users see: what worked with the last release stops working

    Fix: restore it, or say so in the release notes
    """,
    of="comparison",
    also_in=["diff"],
)
def capability_lost(sides: Comparison) -> Iterator[Problem]:
    """Yield the losses, those that matter most to users first."""
    imported, unimported = _lost_exports(sides)
    gone = [
        *_lost_gpus(sides),
        *_lost_shards(sides),
        *_lost_libraries(sides),
        *_lost_sonames(sides),
        *_lost_symbol_versions(sides),
        *_lost_sdk_parts(sides),
        *imported,
    ]
    broken = _newly_broken(sides, imported)
    losses = [
        *gone,
        *([] if sides.gates.fail_on_new else map(_now_fails, broken)),
        *_lost_needs(sides, [*gone, *broken]),
        *_lost_permissions(sides),
        *_higher_floor(sides),
        *_more_from_machine(sides),
        *_other_version(sides),
        *_unused_exports(unimported),
    ]
    return (loss._replace(severity="warning") for loss in losses)


@capability_lost.also_of("base comparison")
def _lost_by_the_base(sides: Comparison) -> Iterator[Problem]:
    """Yield the files that a base part needs and no longer has.

    Any other file may have moved to another part, which the comparison of whole installs shows.
    """
    errors = _newly_broken(sides, []) if sides.gates.fail_on_new else []
    return (loss._replace(severity="warning") for loss in _lost_needs(sides, errors))


@file_content.also_of("archive comparison")
def _changed_files(sides: Comparison) -> Iterator[Problem]:
    """Yield, for --fail-on-change, one problem for each way in which files differ."""
    if not sides.gates.fail_on_change:
        return
    changes = [(change.status, [change.path]) for change in file_changes(sides)]
    # What a scan never opens, such as a broken link, is no file and so is in no pair.
    old, new = ({hazard.path for hazard in side.tree.hazards} for side in (sides.old, sides.new))
    fix = "restore the files, or leave out --fail-on-change"
    for status, paths in (*changes, ("added", new - old), ("removed", old - new)):
        message = f"differs from the old side: {status}"
        symptom = "other files than those of the old side"
        yield Problem(COMMON, message, fix, paths=paths, symptom=symptom)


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


@capability_lost.also_of("archive comparison")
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
        "warning",
        symptom="scripts that unpack the archive no longer find its files",
        brief=f"the leading folder {old.root}/" if old.root else "the flat layout",
    )


def _lost_sdk_parts(sides: Comparison) -> Iterator[Problem]:
    """Yield one loss for each kind of thing that users run, link to or include."""
    kinds = {
        "program": {path: names.name_of(path) for path in contents.lost_programs(sides)},
        "import library": {
            path: names.name_of(path) for path in contents.lost_import_libraries(sides)
        },
        "link": {path: names.name_of(path) for path in contents.lost_development_links(sides)},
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
    """Yield one loss for all the libraries that are gone.

    Only its own wheel can use a vendored one, and `_newly_broken` says if that still needs it.
    """
    if gone := [path for path in libraries_only_in_first(sides.pairs) if not is_vendored(path)]:
        listing = short_list([names.name_of(path) for path in gone])
        yield Problem(
            names.common_path(gone), f"no longer ships {listing}", paths=gone, brief=listing
        )


def _lost_sonames(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss for each library that programs no longer find by the name that they recorded."""
    for file, before, after in sides.modules:
        was, now = before.soname, after.soname
        if not was or is_vendored(was) or sides.new.tree.named(was):
            continue
        if was != now:
            message = f"its SONAME changed from {was} to {now or 'none'}"
        elif sides.old.tree.named(was):
            message = f"no longer ships under its SONAME, {was}"
        else:
            continue
        symptom = '"cannot open shared object file" in programs built with the last release'
        yield Problem(file.path, message, symptom=symptom, brief=was)


def _lost_symbol_versions(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss for each library that keeps its SONAME, and defines fewer symbol versions."""
    for file, before, after in sides.modules:
        gone = set(before.symbol_versions).difference(after.symbol_versions)
        if gone and before.soname == after.soname:
            yield Problem(
                file.path,
                f"no longer defines the symbol version {short_list(sorted(gone))}",
                symptom='"version not found" in programs built with the last release',
                brief=f"{file.name}'s {short_list(sorted(gone), 2)}",
            )


def _higher_floor(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss for each system library of which the new side needs a newer one than the old
    side needed or promised."""
    if sides.old.tree.platform != sides.new.tree.platform:
        return
    promise = promised_glibc(sides.old)
    for family in linux.VERSION_FAMILIES:
        allowed = promise and linux.highest_allowed(promise[0], family)
        was = max([*needed_versions(sides.old, family).values(), allowed or ()])
        higher = {p: now for p, now in needed_versions(sides.new, family).items() if now > was}
        if higher:
            old = f"{family}_{format_version(was)}" if was else f"no {family} version"
            yield Problem(
                names.common_path(higher),
                f"now needs {family}_{format_version(max(higher.values()))}, and needed {old}",
                "build on the same distribution as before, or say so in the release notes",
                paths=list(higher),
                symptom='"version not found" on distributions where the last release ran',
                brief=f"machines with {old}",
            )


def _more_from_machine(sides: Comparison) -> Iterator[Problem]:
    """Yield a loss for each library that users must newly have, or one for another ROCm major."""
    needed = newly_needed(sides)
    was, now = (hip_majors(side.graph.from_machine()) for side in (sides.old, sides.new))
    if was and now and was != now:
        old, new = (" and ".join(map(str, majors)) for majors in (was, now))
        yield Problem(
            ".",
            f"now needs HIP {new} from the user's machine, and needed HIP {old}",
            "say so in the release notes",
            symptom="a failure to load, until they install that ROCm",
            brief=f"machines with HIP {old}",
        )
        needed = [name for name in needed if not is_rocm_library(name)]
    yield from (_now_needed(sides.new, name) for name in needed)


def _newly_broken(sides: Comparison, told: list[Problem]) -> list[Problem]:
    """Return the errors that only the new side has, except those that a loss in `told` reports."""
    subjects = [(loss.path, set(loss.needed_by)) for loss in told]
    errors = new_errors(sides, SUBJECTS_OF[sides.standing], "diff")
    return [error for error in errors if (error.path, set(error.needed_by)) not in subjects]


def _now_fails(error: Problem) -> Problem:
    """Return a new error as a loss."""
    return error._replace(
        message=f"now fails {error.check}: {error.message}",
        fix=error.fix or CHECKS[error.check].info.fix,
        symptom="",
        brief=f"{names.name_of(error.path)} (now fails {error.check})",
    )


def _lost_needs(sides: Comparison, told: list[Problem]) -> Iterator[Problem]:
    """Yield one loss for the files that are gone and still needed, unless `told` reports them."""
    named = {path for loss in told for path in (loss.path, *loss.paths)}
    losses = [
        loss
        for loss in lost_needs(sides.old.graph, sides.new.graph, sides.renamed)
        if named.isdisjoint((loss.need.name, *loss.gone, library_of(loss.need.source)))
    ]
    if gone := sorted({path for loss in losses for path in loss.gone}):
        listing = short_list([names.name_of(path) for path in gone], 3)
        yield Problem(
            names.common_path(gone),
            f"no longer ships {listing}, which {CHAIN} needs",
            paths=gone,
            needed_by=[sides.renamed.get(loss.need.source, loss.need.source) for loss in losses],
            brief=listing,
        )


def _lost_permissions(sides: Comparison) -> Iterator[Problem]:
    """Yield one loss for the files that some users may no longer read or run."""
    paths = [
        new.path
        for old, new in sides.pairs
        if old and new and sides.modes_of(old, new)[0] & 0o555 and not new.lacks_exec_bit
    ]
    message, fix = "lost a permission to be read or run", "restore it with chmod"
    brief = count(len(paths), "permission")
    yield Problem(COMMON, message, fix, paths=paths, symptom='"Permission denied"', brief=brief)


def _now_needed(analysis: Analysis, name: str) -> Problem:
    """Return the loss for a library that the user's machine must now supply."""
    platform = analysis.tree.platform
    needs = [need for need in analysis.graph.needs if platform.fold(need.name) == name]
    fix = "ship it, or tell users where to get it"
    if platform is WINDOWS and any(need.kind == "machine" for need in needs):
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
    """Return losses for the gone exports that a shipped module imports, and the rest by module."""
    imported, unimported = [], {}
    for file, before, after in sides.modules:
        gone = set(before.exports).difference(after.exports)
        if not gone or not after.exports_complete:
            continue
        needs = [need for need in sides.new.graph.by(*DLL_HOWS) if file.path in need.targets]
        taken = {need.source: gone.intersection(_taken_by(need, sides.new)) for need in needs}
        if used := sorted(set[str]().union(*taken.values())):
            users = {source for source, symbols in taken.items() if symbols}
            message = f"no longer exports {short_list(used)}"
            brief = f"{file.name}'s {short_list(used, 2)}"
            imported.append(Problem(file.path, message, needed_by=users, brief=brief))
        unused = sorted(gone.difference(used, before.weak_exports))
        if unused and not is_vendored(file.name):
            unimported[file.path] = unused
    return imported, unimported


def _taken_by(need: Need, side: Analysis) -> tuple[str, ...]:
    """Return the symbols that an import takes from its library, or on Linux may take."""
    importer = side.inventory.module(need.source)
    return (*need.symbols, *(importer.unversioned if importer else ()))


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
