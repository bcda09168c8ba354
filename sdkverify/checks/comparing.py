"""Reviews the new side of a diff against the old: each install, each archive, and the set."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from sdkverify.analysis.release import Install
from sdkverify.base.text import count, format_change, short_list
from sdkverify.checks.examined import has_binaries, nothing_examined
from sdkverify.checks.files import file_content
from sdkverify.checks.known import KnownProblems, new_errors
from sdkverify.checks.losses import capability_lost
from sdkverify.checks.registry import SUBJECTS_OF, Check, Problem, find_problems
from sdkverify.checks.review import Review, weight
from sdkverify.checks.tree import size_budget
from sdkverify.diffing import Comparison
from sdkverify.diffing.growth import parse_growth
from sdkverify.diffing.releases import ReleaseComparison
from sdkverify.results import Finding
from sdkverify.rocm.series import series_of


class Judged(NamedTuple):
    """The findings of a diff, the worst first, and what was lost in a few words each."""

    findings: tuple[Finding, ...]
    lost: tuple[str, ...]


def judge(releases: ReleaseComparison) -> Judged:
    """Return what the new release lost, and what it breaks of the user's gates."""
    review, gates = Review(releases.new, "diff"), releases.gates
    review.add(_of_the_set(releases))

    # What users can do is judged by install, so a file may move from one part to another.
    for install, sides in releases.installs.items():
        if gates.fail_on_new:
            review.add(new_errors(sides, SUBJECTS_OF[install.standing]), install)
        is_covered = releases.new.covers(install)
        review.check("base comparison" if is_covered else "comparison", sides, install)

    # Changed files and the leading folder are judged by archive.
    for path, sides in releases.archives.items():
        alone = Install(sides.new, (path,))
        if gates.fail_on_new:
            review.add(new_errors(sides, ["archive"]), alone)
        review.check("archive comparison", sides, alone)

    if gates.fail_on_new:
        for install in releases.added_installs:
            review.add(_errors_of_added(releases, review, install), install)
    for paths, problem in _overruns(releases):
        review.add([problem], Install(releases.new.installs[0].analysis, paths))
    review.check_waivers()

    # Sort only by severity, since the losses already come in the order in which they matter.
    return Judged(tuple(sorted(review.merged(), key=weight)), tuple(dict.fromkeys(review.briefs)))


def _overruns(releases: ReleaseComparison) -> Iterator[tuple[tuple[str, ...], Problem]]:
    """Yield the sizes that grew by more than --max-growth, each with the archives in which it did.

    The sum of all archives is reported only if no single one is.
    """
    by_kind = defaultdict[str, dict[str, str]](dict)
    for path, sides in releases.archives.items():
        for kind, message in _over_the_limit(sides):
            by_kind[kind][path] = message
    if not by_kind:
        for _, message in _over_the_limit(releases):
            yield tuple(releases.new.trees), _too_large(f"in sum, {message}")
    for by_path in by_kind.values():
        (first, message), *others = by_path.items()
        opening = f"{count(len(by_path), 'archive')} grew too much. In {first}, " if others else ""
        yield tuple(by_path), _too_large(opening + message)


def _over_the_limit(sides: Comparison | ReleaseComparison) -> Iterator[tuple[str, str]]:
    """Yield each kind of size that grew by more than --max-growth, with a message."""
    limit = sides.gates.max_growth
    for kind, change in (("unpacked", sides.unpacked), ("download", sides.download)):
        old, new = change.old, change.new
        if limit is None or old is None or new is None:
            continue
        if new - old > parse_growth(limit)(old):
            amount = format_change(old, new)
            yield kind, f"the {kind} size changed by {amount}; the limit is {limit}"


def _too_large(message: str) -> Problem:
    fix = "find the cause in this report, or raise --max-growth"
    return _problem(size_budget, [], message, fix=fix)


def _errors_of_added(
    releases: ReleaseComparison, review: Review, install: Install
) -> list[Problem]:
    """Return the errors of a new install that no old install had."""
    errors = [each for each in review.problems_of(install, "verify") if each.severity == "error"]
    for old in releases.old.installs:
        if errors:
            known = KnownProblems(old.analysis, [*SUBJECTS_OF[old.standing], "archive"], renamed={})
            errors = list(filter(known.is_new, errors))
    return errors


def _of_the_set(releases: ReleaseComparison) -> Iterator[Problem]:
    """Yield the problems of archives that are gone, new, or could not be paired."""
    if gone := releases.gone:
        yield _problem(
            capability_lost,
            gone,
            f"the release no longer has {count(len(gone), 'archive')}: {short_list(gone, 3)}",
            severity="warning",
            symptom="a download that is no longer there",
            brief=short_list(gone, 2),
        )
    if releases.gates.fail_on_change:
        for status, paths in (("added", releases.added), ("removed", gone)):
            if paths:
                yield _problem(
                    file_content,
                    paths,
                    f"differs from the old side: {status}",
                    fix="restore the archives, or leave out --fail-on-change",
                    symptom="other archives than those of the old side",
                )
    yield from _not_compared(releases)
    if releases.new.is_folder:
        known = {(p.check, series_of(p.path)) for p in find_problems(["release"], releases.old)}
        for problem in find_problems(["release"], releases.new):
            is_new = (
                releases.gates.fail_on_new and (problem.check, series_of(problem.path)) not in known
            )
            if is_new or problem.check == nothing_examined.id:
                yield problem


def _not_compared(releases: ReleaseComparison) -> Iterator[Problem]:
    """Yield a problem if some of the new side was not compared, so that this is no silent pass."""
    unclear = {path: olds for path in releases.added if (olds := releases.old_of_its_series(path))}
    compared = [side for each in releases.installs.values() for side in (each.old, each.new)]
    if unclear:
        olds = sorted({path for paths in unclear.values() for path in paths})
        yield _problem(
            nothing_examined,
            list(unclear),
            f"was not compared with {short_list(olds, 3)}, because one side has several archives "
            "whose names differ only in a version",
            fix="keep one version in each folder, or name the two archives to compare",
        )
    elif not releases.paired:
        yield _problem(
            nothing_examined,
            [],
            "nothing was compared, because no new archive is named like an old one",
            fix="name the two archives to compare",
        )
    elif not any(map(has_binaries, compared)):
        yield _problem(
            nothing_examined,
            [],
            "neither side has a binary or a Tensile index, so only sizes were compared",
            fix="name two archives, two manifests, or two folders that hold nothing else",
            severity="error" if releases.gates.fail_on_new else "warning",
        )


def _problem(check: Check, paths: list[str], message: str, **fields: Any) -> Problem:
    """Return a problem of the given check about some archives."""
    path = paths[0] if len(paths) == 1 else "."
    return Problem(path, message, paths=paths, check=check.id, **fields)
