"""Runs the checks of a diff on each pair of archives, and joins their findings into one list."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from sdkverify.analysis.release import Released
from sdkverify.base.text import count, short_list
from sdkverify.checks import CHECKS, Review, weight
from sdkverify.checks.examined import nothing_examined
from sdkverify.checks.files import file_content
from sdkverify.checks.known import KnownProblems
from sdkverify.checks.losses import capability_lost, new_errors
from sdkverify.checks.merging import by_archive, checks_for, review_archive
from sdkverify.checks.registry import Check, Problem, find_problems
from sdkverify.checks.rules import rule_unused
from sdkverify.checks.tree import overruns, size_budget
from sdkverify.diffing.releases import ReleaseComparison
from sdkverify.diffing.summary import download_size, unpacked_size
from sdkverify.results import Change, Finding
from sdkverify.rocm.series import series_of


class Judged(NamedTuple):
    """The findings of a diff, the worst first, and what was lost in a few words each."""

    findings: tuple[Finding, ...]
    lost: tuple[str, ...]


def judge(releases: ReleaseComparison) -> Judged:
    """Check each pair of archives, and then the set. A finding that several share is given once."""
    problems = {path: _of_pair(releases, path) for path in releases.paired}
    if not all(any(map(_is_of_nothing, found)) for found in problems.values()):
        # An archive of headers or documents is no fault beside others that have binaries.
        problems = {
            path: [problem for problem in found if not _is_of_nothing(problem)]
            for path, found in problems.items()
        }
    _share_overruns(problems)
    analyses = {path: sides.new for path, sides in releases.comparisons.items()}
    if releases.fail_on_new:
        for archive in releases.added:
            problems[archive.name] = _errors_of_added(releases, archive)
            analyses[archive.name] = archive.analysis

    of_the_set = list(_of_the_set(releases)) if releases.new.is_folder else []
    if releases.new.is_folder and not any(map(_is_overrun, chain(*problems.values()))):
        of_the_set += _overruns_of_the_sum(releases)
    reviews = {path: Review(analyses[path]) for path in problems}
    of_archives = [_as_findings(reviews[path], problems[path]) for path in problems]
    review = Review(releases.new.archives[0].analysis, [capability_lost, rule_unused])
    review.add("comparison", of_the_set)
    review.check_waivers(*reviews.values())
    findings = list(map(review.as_finding, review.problems))
    for finding, holders in by_archive(of_archives, list(problems)).items():
        findings.append(replace(finding, archives=holders))
    briefs = (problem.brief for found in (of_the_set, *problems.values()) for problem in found)
    # Only by severity, since the losses are in the order in which they matter.
    return Judged(tuple(sorted(findings, key=weight)), tuple(dict.fromkeys(filter(None, briefs))))


def _as_findings(review: Review, problems: list[Problem]) -> list[Finding]:
    review.add("comparison", problems)
    return list(map(review.as_finding, review.problems))


def _is_of_nothing(problem: Problem) -> bool:
    return problem.check == nothing_examined.id


def _of_pair(releases: ReleaseComparison, path: str) -> list[Problem]:
    """Return a pair's new errors, its losses, and what it breaks of the user's limits."""
    asked = checks_for(releases.new.trees[path].packing.standing)
    unasked = frozenset(check.id for check in CHECKS.values() if check not in asked)
    sides, unmoved = releases.comparisons[path], releases.undoing_moves(path)
    problems = new_errors(sides, asked) if releases.fail_on_new else []
    for check in CHECKS.values():
        if check is capability_lost:
            subject = replace(unmoved, unasked=unasked)
            problems += find_problems("comparison", subject, [check])
        else:
            problems += find_problems("comparison", sides, [check])
    return problems


def _is_overrun(problem: Problem) -> bool:
    """Say whether a problem is that a size grew by more than --max-growth."""
    return problem.check == size_budget.id and bool(problem.causes)


def _overruns_of_the_sum(releases: ReleaseComparison) -> Iterator[Problem]:
    """Yield a problem for each size of all archives together that grew too much."""
    sides = releases.old, releases.new
    unpacked, download = Change(*map(unpacked_size, sides)), Change(*map(download_size, sides))
    for problem in overruns(unpacked, download, releases.max_growth):
        yield problem._replace(message=f"in sum, {problem.message}", check=size_budget.id)


def _share_overruns(problems: Mapping[str, list[Problem]]) -> None:
    """Word alike the problems of all archives that grew too much, so that they become one."""
    places = defaultdict(list)
    for path, found in problems.items():
        for index, problem in enumerate(found):
            if _is_overrun(problem):
                places[tuple(problem.causes)].append((path, index))
    for (first, index), *others in places.values():
        if others:
            problem = problems[first][index]
            message = f"{count(len(others) + 1, 'archive')} grew too much. In {first}, "
            for path, place in ((first, index), *others):
                problems[path][place] = problem._replace(message=message + problem.message)


def _errors_of_added(releases: ReleaseComparison, archive: Released) -> list[Problem]:
    """Return the errors of a new archive that no old archive had."""
    errors = [p for p in review_archive(archive, releases.new).problems if p.severity == "error"]
    for old in releases.old.archives:
        if errors:
            errors = list(filter(KnownProblems(old.analysis, renamed={}).is_new, errors))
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
    if releases.fail_on_change:
        added = [archive.name for archive in releases.added]
        for status, paths in (("added", added), ("removed", gone)):
            if paths:
                yield _problem(
                    file_content,
                    paths,
                    f"differs from the old side: {status}",
                    fix="restore the archives, or leave out --fail-on-change",
                    symptom="other archives than those of the old side",
                )
    yield from _not_compared(releases)
    yield from find_problems("release", releases.new, [nothing_examined])
    if releases.fail_on_new:
        known = {(p.check, series_of(p.path)) for p in find_problems("release", releases.old)}
        for problem in find_problems("release", releases.new):
            if (problem.check, series_of(problem.path)) not in known:
                yield problem


def _not_compared(releases: ReleaseComparison) -> Iterator[Problem]:
    """Yield an error where a new archive escaped the gates only because of how it is named."""
    unclear = {
        each.name: olds for each in releases.added if (olds := releases.old_of_its_series(each))
    }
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


def _problem(check: Check, paths: list[str], message: str, **fields: Any) -> Problem:
    """Return a check's problem with some archives."""
    path = paths[0] if len(paths) == 1 else "."
    return Problem(path, message, paths=paths, check=check.id, **fields)
