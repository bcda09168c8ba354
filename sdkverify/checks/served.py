"""The check that each promised GPU is served."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.coverage import Carrier, has_kernels
from sdkverify.analysis.tensile_sets import TensileSet
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks.registry import ARCHS, Problem, check
from sdkverify.results import Severity
from sdkverify.rocm.archs import (
    KNOWN,
    NO_GENERIC_AT_RUN_TIME,
    SPIRV,
    is_concrete,
    is_named,
    members,
    runs_on,
    serves_any,
)
from sdkverify.rocm.libraries import is_dll_of, library_of
from sdkverify.rocm.tensile import TENSILE_LIBRARIES


@check(
    "arch-missing",
    """A library has no device code, or no Tensile data, for an arch in `package.archs`.

    A generic target covers its members for device code, not for Tensile data. It is a warning
    when only some of a binary's bundles lack the arch, or only a generic target that HIP 7.14
    never asks for covers it. With no archs given, it is a warning when a BLAS has no data for an
    arch of its own code or of the application that imports it, or has data but no code. hipBLASLt
    need not serve the archs that upstream leaves it out for, such as gfx103X, if rocBLAS does.

    Users see: hipErrorNoBinaryForGpu, "invalid device function" or no GEMM solution on that GPU

    Fix: add the arch to the build's GPU_TARGETS, or take it out of --archs (package.archs)
    """,
)
def arch_missing(analysis: Analysis) -> Iterator[Problem]:
    wanted = analysis.rules.package.archs
    problems = list(_data(analysis, wanted))
    for carrier in analysis.coverage.carriers:
        library = library_of(carrier.file.path)
        problems += _code(
            carrier, [a for a in wanted if not analysis.coverage.does_without(library, a)]
        )
    yield from problems
    reported = {arch for problem in problems for arch in problem.archs}
    nowhere = [a for a in wanted if a not in reported and not runs_on(analysis.coverage.archs, a)]
    unpacked = (analysis.inventory.find(need.source) for need in analysis.graph.missing("kpack"))
    if (
        not nowhere
        or SPIRV in analysis.coverage.archs
        or any(f and has_kernels(f) for f in unpacked)
    ):
        return
    message = f"nothing in the tree has device code for {ARCHS}"
    has_own_code = analysis.coverage.kernels or any(file.is_code_object for file in analysis.files)
    if analysis.needs_no_device_code and not has_own_code:
        message += "; --run shows whether hiprtc compiles for it"
        yield Problem(".", message, severity="note", archs=nowhere)
    else:
        yield Problem(".", message, archs=nowhere)


def _code(carrier: Carrier, wanted: list[str]) -> Iterator[Problem]:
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
    doubtful = [arch for arch in served if arch in NO_GENERIC_AT_RUN_TIME and arch not in held]
    if doubtful and SPIRV not in held:
        message = f"has only generic code for {ARCHS}, which HIP 7.14 does not ask for on that GPU"
        yield Problem(path, message, severity="warning", archs=doubtful)


def _data(analysis: Analysis, wanted: tuple[str, ...]) -> Iterator[Problem]:
    """Yield a problem for each arch that a Tensile library should have data for, and has not."""
    by_root: dict[str, list[TensileSet]] = defaultdict(list)
    for found in analysis.graph.tensile.sets:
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
                yield Problem(
                    path, message, fix, "warning", needed_by=users, archs=[arch], cause=arch
                )


def _askers(analysis: Analysis, owners: set[str]) -> dict[str, set[str]]:
    """Return, for each arch that a BLAS should serve where none is promised, the modules that have
    code for it.

    An application's archs count, unless another BLAS stands between, which can do without this one.
    So do the BLAS's own, but only those that an application in the tree could use.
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
    """Yield what a Tensile library's own code lacks, beyond what `package.archs` asks of it."""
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
