"""What one side of a diff can do that the other cannot."""

from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.base.text import some
from sdkverify.checks import OF_BREAKAGE, Problem, run_checks
from sdkverify.diffing.pairing import Pair
from sdkverify.results import Finding
from sdkverify.rocm.archs import runs_on
from sdkverify.rocm.dlls import major_minor
from sdkverify.sdk import Sdk


def losses(old: Sdk, new: Sdk, pairs: list[Pair]) -> Iterator[Problem]:
    for library, what, archs in _archs_only_in(old, new):
        yield _lost(library, f"no longer has {what} for {', '.join(archs)}")._replace(archs=archs)
    if gone := _dlls_only_in_first(pairs):
        listing = some([names.name_of(path) for path in gone])
        yield _lost(names.common_path(gone), f"no longer ships {listing}")._replace(paths=gone)
    for before, after in pairs:
        if before and after and before.module and after.module and after.module.exports_complete:
            exports = sorted(set(before.module.exports).difference(after.module.exports))
            if exports:
                yield _lost(after.path, f"no longer exports {some(exports)}")
    needed_before = set(old.graph.from_machine())
    for name in new.graph.from_machine():
        if name not in needed_before:
            users = [need.source for need in new.graph.needs if need.name.lower() == name]
            yield _lost(name, "is now needed from the user's machine")._replace(needed_by=users)
    if old.versions.hip and major_minor(old.versions.hip) != major_minor(new.versions.hip):
        change = f"{old.versions.hip} to {new.versions.hip or 'none stated'}"
        yield _lost(".", f"the HIP version changed from {change}")
    yield from _newly_broken(old, new)


def gains(old: Sdk, new: Sdk, pairs: list[Pair]) -> Iterator[str]:
    for library, what, archs in _archs_only_in(new, old):
        yield f"{library}: {what} for {', '.join(archs)}"
    yield from _dlls_only_in_first([(after, before) for before, after in pairs])


def _lost(path: str, message: str) -> Problem:
    return Problem(path, message, severity="warning")


def _archs_only_in(first: Sdk, second: Sdk) -> Iterator[tuple[str, str, list[str]]]:
    for library, row in first.coverage.matrix.items():
        other = second.coverage.matrix.get(library, {})
        code = [arch for arch, cell in other.items() if cell.code]
        data = [arch for arch, cell in other.items() if cell.data]
        if archs := [a for a, cell in row.items() if cell.code and not runs_on(code, a)]:
            yield library, "device code", archs
        if archs := [a for a, cell in row.items() if cell.data and a not in data]:
            yield library, "Tensile data", archs


def _dlls_only_in_first(pairs: list[Pair]) -> list[str]:
    """DLLs with no readable counterpart. One that only changed folder has one."""
    arrived = {other.name.lower() for one, other in pairs if other and other.module and not one}
    return sorted(
        one.path
        for one, other in pairs
        if one and one.module and one.path.lower().endswith((".dll", ".pyd"))
        if not (other.module if other else one.name.lower() in arrived)
    )


def _newly_broken(old: Sdk, new: Sdk) -> Iterator[Problem]:
    """What still ships but no longer works. Folders move, so only file names are compared."""

    def subjects(finding: Finding) -> set[tuple[str, str]]:
        return {(finding.check, names.name_of(path)) for path in finding.paths or [finding.path]}

    known = {
        subject
        for finding in run_checks(old, OF_BREAKAGE)
        if finding.severity == "error"
        for subject in subjects(finding)
    }
    for finding in run_checks(new, OF_BREAKAGE):
        if finding.severity == "error" and not subjects(finding) <= known:
            problem = _lost(finding.path, f"now fails {finding.check}: {finding.message}")
            yield problem._replace(
                paths=finding.paths, needed_by=finding.needed_by, fix=finding.fix
            )
