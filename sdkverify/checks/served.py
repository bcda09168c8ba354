"""The check that each promised GPU is served."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from sdkverify.analysis import Analysis
from sdkverify.analysis.coverage import Carrier, code_by_arch, has_kernels
from sdkverify.analysis.drop_rule import OTHER_ARCHS
from sdkverify.analysis.families.tensile import extra_symptom
from sdkverify.analysis.runtimes import unserved_by_generic
from sdkverify.analysis.wheels import has_own_compiler
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks.gemm import missing_called_types, missing_types
from sdkverify.checks.registry import ARCHS, Problem, check
from sdkverify.model import File
from sdkverify.results import Severity
from sdkverify.rocm.archs import (
    KNOWN,
    SPIRV,
    arch_in,
    is_concrete,
    is_named,
    members,
    runs_on,
    serves_any,
)
from sdkverify.rocm.libraries import is_dll_of, library_of
from sdkverify.rocm.tensile import TENSILE_LIBRARIES

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan

_FEATURE_FAILS = "the feature that loads these kernels fails on that GPU"


@check(
    "arch-missing",
    """A library has no device code, or no Tensile data, for an arch in `package.archs`.

    A generic target covers its members for device code, not for Tensile data. It is a warning
    when only some of a binary's bundles lack the arch, or all that covers it is `xnack+` code or a
    generic target that the runtime does not load. It is a note for a tree with no device code that
    uses hiprtc, or for such a wheel with a compiler of its own.

    With no archs given, it is a warning when a BLAS has no data for an arch of its own code or of
    the application that imports it, or has data but no code; and when a module and a library that
    it imports have no GPU in common. hipBLASLt need not serve the archs that upstream leaves it out
    for, such as gfx103X, if rocBLAS does.

    It is a warning when hipBLASLt's transform file lacks the arch, or a set of files that differ
    only in their arch, such as `kernel_gfx1100.fatbin`, has none for it, or the GPU code in a
    module's data has none. With `require.gemm`, each Tensile library that serves the arch
    must have kernels of those types. So must rocBLAS for each type of which the application imports
    a function, such as `hipblasSgemm` or `rocblas_strsm`.

    Users see: hipErrorNoBinaryForGpu, "invalid device function" or no GEMM solution on that GPU

    Fix: add the arch to the build's GPU_TARGETS, or take it out of --archs (package.archs)
    """,
    of="gpu data",
    also_in=["bundles"],
)
def arch_missing(analysis: Analysis) -> Iterator[Problem]:
    wanted = analysis.rules.package.archs
    coverage = analysis.coverage
    yield from _unserved_libraries(analysis)
    if not wanted:
        yield from _no_gpu_in_common(analysis)
    yield from missing_types(analysis)
    yield from missing_called_types(analysis)
    served = [arch for arch in wanted if runs_on(coverage.archs, arch)]
    for pattern, files in analysis.graph.own_kernels.sets().items():
        yield from _kernel_set(pattern, files, served)
    for file in analysis.files:
        if file.code_in_data and not arch_in(file.path):  # else it is picked by the GPU's name
            yield from _code_in_data(file, served)
    yield from _generic_kernel_files(analysis)


def _unserved_libraries(analysis: Analysis) -> Iterator[Problem]:
    """Yield the promised archs for which a library has no data, or a file no device code."""
    wanted, coverage = analysis.rules.package.archs, analysis.coverage
    yield from _data(analysis, wanted)
    for carrier in coverage.carriers:
        library = coverage.library_of(carrier.file)
        archs = [arch for arch in wanted if not coverage.does_without(library, arch)]
        symptom = extra_symptom(carrier.file)  # such a file serves only its own calls
        for problem in _code(analysis, carrier, archs):
            yield problem._replace(severity="warning", symptom=symptom) if symptom else problem


@arch_missing.also_of("plan")
def _cut_too_much(plan: "Plan") -> Iterator[Problem]:
    """Yield what a trim takes that the result alone does not show to be missing."""
    if plan.dropped:
        yield from _sets_left_out(plan)


def _has_own_code(analysis: Analysis) -> bool:
    return bool(analysis.coverage.kernels) or any(
        f.is_code_object or f.code_in_data for f in analysis.files
    )


def _sets_left_out(plan: "Plan") -> Iterator[Problem]:
    """Warn of a promised arch that a set of kernel files lacks, as the set was before the trim.

    A set is several files such as `kernel_gfx1100.co` that differ only in their arch. If a trim
    leaves one of them or none, the check of the result no longer sees a set.
    """
    served = [a for a in plan.rules.package.archs if runs_on(plan.analysis.coverage.archs, a)]
    other_archs = {path for path, item in plan.dropped.items() if item.why.rule == OTHER_ARCHS}
    if not other_archs:
        return
    lost_all_code = _has_own_code(plan.untrimmed) and not _has_own_code(plan.analysis)
    if lost_all_code and has_own_compiler(plan.tree):  # so those files were what it loaded
        message = f"none of the wheel's kernel files is for {ARCHS}"
        yield Problem(".", message, archs=plan.rules.package.archs)
    kept = plan.analysis.graph.own_kernels.sets()
    for pattern, files in plan.untrimmed.graph.own_kernels.sets().items():
        if pattern not in kept and any(file.path in other_archs for file in files):
            yield from _kernel_set(pattern, files, served)


def _no_gpu_in_common(analysis: Analysis) -> Iterator[Problem]:
    """Yield a warning for each library that has kernels for none of an importer's GPUs."""
    coverage, users = analysis.coverage, defaultdict(list)
    code = {path: held for path, held in coverage.kernels.items() if all(map(is_named, held))}
    for user, own in code.items():
        # A library that is loaded later may be one of several, of which the GPU decides.
        for path in analysis.graph.reach(user, lambda need: need.how == "import"):
            is_foreign = path in code and not serves_any(code[path], own)
            if is_foreign and not coverage.is_placeholder(library_of(path), own):
                users[path].append(user)
    for path, importers in users.items():
        held = short_list(sorted(code[path]), 8)
        message = f"has device code only for {held}, and what imports it only for {ARCHS}"
        fix = "build both with the same GPU_TARGETS"
        archs = {arch for user in importers for arch in code[user]}
        yield Problem(
            path,
            message,
            fix,
            "warning",
            needed_by=importers,
            archs=archs,
            causes=["no GPU in common"],
        )


def _kernel_set(pattern: str, files: list[File], wanted: list[str]) -> Iterator[Problem]:
    """Yield a warning if no file of a set serves a wanted arch. The application may not need it."""
    held = code_by_arch(*(bundle for file in files for bundle in file.bundles))
    absent = [arch for arch in wanted if not runs_on(held, arch)]
    if absent and SPIRV not in held:
        message = (
            f"no file of this set has code for {ARCHS}; they are for {short_list(sorted(held))}"
        )
        yield Problem(pattern, message, severity="warning", archs=absent, symptom=_FEATURE_FAILS)


def _code_in_data(file: File, wanted: list[str]) -> Iterator[Problem]:
    """Yield a warning if none of the code in a module's data serves a wanted arch.

    The module picks from that code by itself, as from a set of files, and may not need it.
    """
    held = code_by_arch(*file.code_in_data)
    absent = [arch for arch in wanted if not runs_on(held, arch)]
    if absent and SPIRV not in held:
        message = f"its data has GPU code for {short_list(sorted(held), 8)}, not {ARCHS}"
        yield Problem(file.path, message, severity="warning", archs=absent, symptom=_FEATURE_FAILS)


def _generic_kernel_files(analysis: Analysis) -> Iterator[Problem]:
    """Warn if a kernel file has only generic code for a promised arch, and its runtime ignores
    that.

    There is no warning if another file of its set has code for exactly that arch.
    """
    for files in analysis.graph.own_kernels.groups.values():
        exact = code_by_arch(*(bundle for file in files for bundle in file.bundles))
        if SPIRV in exact:
            continue
        for file in files:
            held = code_by_arch(*file.bundles)
            archs = (a for a in analysis.rules.package.archs if a not in exact and runs_on(held, a))
            yield from _generic_ignored(analysis, file, archs)


@arch_missing.also_of("install")
def _served_nowhere(analysis: Analysis) -> Iterator[Problem]:
    """Yield a problem for the promised archs that no file at all has device code for."""
    held = set(analysis.coverage.archs)
    held.update(arch for each in analysis.graph.arch_files if each.is_code for arch in each.archs)
    nowhere = [arch for arch in analysis.rules.package.archs if not runs_on(held, arch)]
    if nowhere:
        told = (each for each in _unserved_libraries(analysis) if not each.symptom)
        nowhere = sorted(set(nowhere).difference(*(problem.archs for problem in told)))
    unpacked = (analysis.inventory.find(need.source) for need in analysis.graph.missing("kpack"))
    lacks_packs = any(file and has_kernels(file) for file in unpacked)  # reported as that
    if not nowhere or SPIRV in held or lacks_packs:
        return
    message = f"nothing in the tree has device code for {ARCHS}"
    has_own_code = _has_own_code(analysis)
    if analysis.needs_no_device_code and not has_own_code:
        message += "; --run shows whether hiprtc compiles for it"
        yield Problem(".", message, severity="note", archs=nowhere)
    elif has_own_compiler(analysis.tree) and not has_own_code:
        message += "; whether the wheel's own compiler serves it is unknown"
        yield Problem(".", message, severity="note", archs=nowhere)
    else:
        yield Problem(".", message, archs=nowhere)


def _code(analysis: Analysis, carrier: Carrier, wanted: list[str]) -> Iterator[Problem]:
    """Yield a problem for the wanted archs that a file's device code does not serve in full."""
    path, held = carrier.file.path, carrier.archs
    absent = [arch for arch in wanted if not runs_on(held, arch)]
    if absent and SPIRV in held:
        message = f"has only SPIR-V for {ARCHS}, so whether it compiles at run time is unknown"
        yield Problem(path, message, severity="note", archs=absent)
    elif absent:
        where = "its kpacks hold" if carrier.file.marker else "holds"
        message = f"has no device code for {ARCHS}; {where} only {short_list(sorted(held), 8)}"
        severity: Severity = "error" if has_kernels(carrier.file) else "warning"
        yield Problem(path, message, severity=severity, archs=absent)
    served = [arch for arch in wanted if arch not in absent]
    units = [unit for unit in carrier.units if SPIRV not in unit]
    if patchy := [arch for arch in served if not all(runs_on(unit, arch) for unit in units)]:
        message = f"only some of its bundles have code for {ARCHS}"
        yield Problem(path, message, severity="warning", archs=patchy)
    if SPIRV not in held:
        yield from _generic_ignored(analysis, carrier.file, set(served) - held)
        entries = [entry for bundle in carrier.file.bundles for entry in bundle.entries]
        usual = {entry.arch for entry in entries if "xnack+" not in entry.id}
        if entries and (unusual := [arch for arch in served if not runs_on(usual, arch)]):
            message = f"has only xnack+ code for {ARCHS}, which loads only with HSA_XNACK=1"
            yield Problem(path, message, severity="warning", archs=unusual, causes=["xnack"])


def _generic_ignored(analysis: Analysis, file: File, archs: Iterable[str]) -> Iterator[Problem]:
    """Yield a warning for those of these archs on which a file's runtime takes no generic code."""
    by_runtime = defaultdict(list)
    for arch in sorted(archs):
        if runtime := unserved_by_generic(analysis, file, arch):
            by_runtime[runtime].append(arch)
    for runtime, ignored in by_runtime.items():
        message = f"has only generic code for {ARCHS}, which {runtime} does not load on that GPU"
        yield Problem(file.path, message, severity="warning", archs=ignored, causes=["generic"])


def _data(analysis: Analysis, wanted: tuple[str, ...]) -> Iterator[Problem]:
    """Yield a problem for each arch that a Tensile library should have data for, and has not."""
    by_root = defaultdict(list)
    unread = analysis.graph.tensile.unread_roots()
    for found in analysis.graph.tensile.sets:
        if found.root not in unread:
            by_root[found.root].append(found)
    for root, sets in by_root.items():
        library, held = sets[0].library, {found.arch for found in sets}
        owners = {dll.path for dll in analysis.graph.tensile.owners(root)}
        yield from _owners_code(analysis, owners, wanted, held)
        askers = dict.fromkeys(wanted, owners) if wanted else _askers(analysis, owners)
        for arch, users in sorted(askers.items()):
            if arch in held or (not is_concrete(arch) and members([arch]) & held):
                continue
            if analysis.coverage.does_without(library, arch):
                continue
            per_arch = any(found.folder != root for found in sets)
            path = names.join(root, arch if per_arch else "") or "."
            message = f"{library} has no Tensile data for {arch}"
            if wanted:
                yield Problem(path, message, needed_by=users, archs=[arch])
            else:
                user = "it" if users <= owners else names.name_of(min(users - owners))
                fix = "ship the data, or list the supported archs in --archs (package.archs)"
                message += f", though {user} has device code"
                yield Problem(path, message, fix, "warning", needed_by=users, archs=[arch])


def _askers(analysis: Analysis, owners: set[str]) -> dict[str, set[str]]:
    """Return the archs that a BLAS should have data for when none are promised, each with the
    modules that have code for it.

    `owners` are the BLAS's files. The archs of an application that uses it count, unless it does so
    only through another BLAS, which can do without this one. The BLAS's own archs count too, but if
    applications use it, only those that they could run on.
    """
    code, graph = analysis.coverage.kernels, analysis.graph
    reached = {path: graph.reach(path) for path in code}
    users = {path: behind for path, behind in reached.items() if not owners.isdisjoint(behind)}
    apps = users.keys() - {path for behind in users.values() for path in behind}
    usable = {arch for app in apps for arch in code[app]}
    askers = defaultdict(set)
    for owner in owners:
        for arch in code.get(owner, ()):
            if not apps or serves_any([arch], usable):
                askers[arch].add(owner)
    for app in (app for app in apps if not _is_blas(app)):
        if not owners.isdisjoint(graph.reach(app, lambda need: not _is_blas(need.source))):
            for arch in code[app]:
                askers[arch].add(app)
    return {arch: paths for arch, paths in askers.items() if is_named(arch)}


def _is_blas(path: str) -> bool:
    return is_dll_of(path, *TENSILE_LIBRARIES)


def _owners_code(
    analysis: Analysis, owners: set[str], wanted: tuple[str, ...], data: set[str]
) -> Iterator[Problem]:
    """Compare a Tensile library's own device code with `data`, the archs that it has data for.

    With promised archs `_code` judges that code, and this only notes a library that has none.
    """
    for owner in sorted(owners):
        held = analysis.coverage.kernels.get(owner)
        if wanted and not held:
            message = "has no device code of its own; whether it should is unknown"
            yield Problem(owner, message, severity="note")
        elif not wanted and held and SPIRV not in held:
            absent = [arch for arch in data & KNOWN if not runs_on(held, arch)]
            if absent:
                message = f"has Tensile data for {ARCHS}, but no device code"
                yield Problem(owner, message, severity="warning", archs=absent)
