"""The errors that the new side of a diff has and the old side lacked."""

from collections.abc import Collection
from itertools import product

from sdkverify.analysis import Analysis
from sdkverify.base.names import name_of
from sdkverify.checks import run_checks
from sdkverify.checks.registry import Check
from sdkverify.diffing.pairing import Pair
from sdkverify.results import Finding


def new_errors(
    old: Analysis, new: Analysis, pairs: list[Pair], only: Collection[Check] | None = None
) -> list[Finding]:
    """An error is known by its check, its files and its archs. Folders move and suffixes change,
    so a file is known by its name on the new side."""
    renamed = {before.path: after.path for before, after in pairs if before and after}
    renamed[old.tree.name] = new.tree.name
    known = {
        subject
        for finding in run_checks(old, only)
        if finding.severity == "error"
        for subject in _subjects(finding, renamed)
    }
    errors = (finding for finding in run_checks(new, only) if finding.severity == "error")
    return [finding for finding in errors if not _subjects(finding, {}) <= known]


def _subjects(finding: Finding, renamed: dict[str, str]) -> set[tuple[str, str, str]]:
    files = [name_of(renamed.get(path, path)) for path in finding.paths or [finding.path]]
    return set(product([finding.check], files, finding.archs or [""]))
