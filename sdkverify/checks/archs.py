"""Checks of which GPUs the tree serves."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.base.sizes import format_size
from sdkverify.base.text import some
from sdkverify.checks.registry import ARCHS, Problem, check, grouped
from sdkverify.model import File
from sdkverify.policy.rules import Rules
from sdkverify.rocm.archs import KNOWN, SPIRV, arch_in, is_concrete, members, runs_on
from sdkverify.rocm.tensile import folder_arch
from sdkverify.sdk import Sdk
from sdkverify.sdk.coverage import Carrier, code_by_arch
from sdkverify.sdk.keep_sets import other_archs
from sdkverify.sdk.tensile_sets import TensileSet


@check("arch-missing")
def arch_missing(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A library has no device code, or no Tensile data, for an arch in `package.archs`.

    A generic target covers its members for device code, not for Tensile data. It is a warning
    when only some of a binary's bundles lack the arch, and, with no archs given, when a library
    has code for an arch but no data, or data but no code.

    Users see: hipErrorNoBinaryForGpu, "invalid device function" or no GEMM solution on that GPU

    Fix: add the arch to the build's GPU_TARGETS, or take it out of package.archs
    """
    wanted = rules.package.archs
    problems = [
        *(problem for carrier in sdk.coverage.carriers for problem in _code(carrier, wanted)),
        *_data(sdk, wanted),
    ]
    yield from problems
    reported = {arch for problem in problems for arch in problem.archs}
    nowhere = [a for a in wanted if a not in reported and not runs_on(sdk.coverage.archs, a)]
    if nowhere and not sdk.graph.missing("kpack") and SPIRV not in sdk.coverage.archs:
        yield Problem(".", f"nothing in the tree has device code for {ARCHS}", archs=nowhere)


def _code(carrier: Carrier, wanted: tuple[str, ...]) -> Iterator[Problem]:
    path, held = carrier.file.path, carrier.archs
    absent = [arch for arch in wanted if not runs_on(held, arch)]
    if absent and SPIRV in held:
        message = f"has only SPIR-V for {ARCHS}, so whether it compiles at run time is unknown"
        yield Problem(path, message, severity="note", archs=absent)
    elif absent:
        where = "its kpacks hold" if carrier.file.marker else "holds"
        message = f"has no device code for {ARCHS}; {where} only {some(sorted(held), 8)}"
        yield Problem(path, message, archs=absent)
    units = [unit for unit in carrier.units if SPIRV not in unit]
    patchy = [a for a in wanted if a not in absent and not all(runs_on(u, a) for u in units)]
    if patchy:
        message = f"only some of its bundles have code for {ARCHS}"
        yield Problem(path, message, severity="warning", archs=patchy)


def _data(sdk: Sdk, wanted: tuple[str, ...]) -> Iterator[Problem]:
    by_root: dict[str, list[TensileSet]] = defaultdict(list)
    for found in sdk.graph.tensile_sets:
        by_root[found.root].append(found)
    code = {carrier.file.path: carrier.archs for carrier in sdk.coverage.carriers}
    for root, sets in by_root.items():
        held = {found.arch for found in sets}
        owners = {dll.path for dll in sdk.graph.tensile_owners.get(root, ())}
        built = {arch for owner in owners for arch in code.get(owner, ()) if arch.startswith("gfx")}
        yield from _owners_code(owners, code, wanted, held)
        for arch in sorted(wanted or built):
            if arch in held or (not is_concrete(arch) and members([arch]) & held):
                continue
            per_arch = any(found.folder != root for found in sets)
            message = f"{sets[0].library} has no Tensile data for {arch}"
            yield Problem(
                names.join(root, arch if per_arch else "") or ".",
                message if wanted else f"{message}, though it has device code",
                "" if wanted else "ship the data, or list the supported archs in package.archs",
                "error" if wanted else "warning",
                needed_by=owners,
                archs=[arch],
            )


def _owners_code(
    owners: set[str], code: dict[str, set[str]], wanted: tuple[str, ...], data: set[str]
) -> Iterator[Problem]:
    """What a Tensile library's own code lacks, beyond what `package.archs` already asks of it."""
    for owner in sorted(owners):
        held = code.get(owner)
        if wanted and not held:
            message = "has no device code of its own; whether it should is unknown"
            yield Problem(owner, message, severity="note")
        elif not wanted and held and SPIRV not in held:
            absent = [arch for arch in data & KNOWN if not runs_on(held, arch)]
            if absent:
                message = f"has Tensile data for {ARCHS}, but no device code"
                yield Problem(owner, message, severity="warning", archs=absent)


@check("arch-mismatch")
def arch_mismatch(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """Code or Tensile data is for another arch than its name, its folder or its entry ID says.

    A quick scan sees the ELF headers of all uncompressed entries, and of compressed ones near the
    start of their bundle. `--deep` sees them all.

    Users see: hipErrorNoBinaryForGpu or hipErrorInvalidImage on that GPU

    Fix: rebuild it for the arch that it is named for; renaming a file does not port it
    """
    faults = defaultdict(list)
    for file in sdk.files:
        for message in _mislabelled_code(file) if file.bundles or file.kpack else ():
            faults[message].append(file.path)
    for found in sdk.graph.tensile_sets:
        home, index = folder_arch(found.folder), found.master and found.master.index
        rows = index.processors if index else ()
        if home and found.arch not in members([home]):
            message = f"{found.arch} data in the folder for {home}"
            faults[message] += (entry.file.path for entry in found.files)
        elif rows and found.arch not in rows and is_concrete(found.arch) and found.arch in KNOWN:
            message = f"named for {found.arch}, but its rows are for {some(rows)}"
            faults[message].append(found.master_path)
    yield from grouped(faults)


def _mislabelled_code(file: File) -> Iterator[str]:
    held = file.kpack.archs if file.kpack else set(code_by_arch(*file.bundles))
    named = arch_in(file.name) or folder_arch(names.folder_of(file.path)) or ""
    judged = (file.is_code_object or file.kpack) and held and KNOWN.issuperset([named, *held])
    if judged and not runs_on(held, named):
        yield f"named for {named}, but holds {some(sorted(held))} code"
        return
    for entry in (entry for bundle in file.bundles for entry in bundle.entries):
        if (claimed := arch_in(entry.id)) and claimed != entry.arch:
            yield f"an entry labelled {claimed} holds {entry.arch} code"


@check("arch-surplus")
def arch_surplus(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """The tree has Tensile data or kpacks for an arch outside `package.archs` (a warning).

    Users see: a larger download

    Fix: set trim.drop_other_archs, or add the arch to package.archs
    """
    surplus = defaultdict(list)
    for arch, file in other_archs(sdk.inventory, sdk.graph, rules) if rules.package.archs else ():
        surplus[arch].append(file)
    for arch, files in surplus.items():
        size, paths = format_size(sum(file.size for file in files)), [file.path for file in files]
        message = f"{size} of data for {arch}, which is not in package.archs"
        yield Problem(names.common_path(paths), message, "", "warning", paths, archs=[arch])


@check("arch-unknown")
def arch_unknown(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """The tree has code or data for an arch that this release has not heard of (a note).

    It is still counted and required by name. Its ELF headers and generic targets are not judged.

    Users see: nothing

    Fix: upgrade sdkverify
    """
    held = {e.arch for file in sdk.files for bundle in file.bundles for e in bundle.entries}
    if unknown := held.union(sdk.coverage.archs) - KNOWN - {SPIRV}:
        message = f"this release of sdkverify does not know {ARCHS}"
        yield Problem(".", message, severity="note", archs=unknown)
