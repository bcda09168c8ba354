"""Runs the checks on a release, applies the waivers, and words what is left as findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, get_args

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.analysis.release import Install, Release, parts_with
from sdkverify.base.names import name_of
from sdkverify.checks.linux import exec_bit, runpath
from sdkverify.checks.registry import (
    ARCHS,
    CHAIN,
    CHECKS,
    SUBJECTS_OF,
    Command,
    Problem,
    Subject,
    find_problems,
)
from sdkverify.checks.rules import rule_unused
from sdkverify.checks.tree import unsafe_member
from sdkverify.checks.waivers import Waivers
from sdkverify.policy.rules import Waive
from sdkverify.results import Finding, Severity
from sdkverify.rocm.platforms import LINUX


class _Sighting(NamedTuple):
    """A finding as it arose in one install.

    holders: the archives that hold its files, if that is known.
    is_error: whether it was an error before the waivers were applied.
    """

    finding: Finding
    install: Install
    holders: tuple[str, ...]
    is_error: bool


class Review:
    """Gathers the findings of one release.

    Call `check_release`, then `check` for any further subject, then `check_waivers`, and read
    `findings`. A `command` other than `verify` runs only the checks that name it.
    """

    def __init__(self, release: Release, command: Command = "verify") -> None:
        self.release, self.command = release, command
        self._sightings: list[_Sighting] = []
        self._subjects: set[Subject] = set()
        self._waivers = Waivers(release.rules.waive)
        self._used: set[Waive] = set()
        self.briefs: list[str] = []  # for a diff: each loss in a few words

    def check_release(self) -> None:
        """Run the checks of each install, of each archive, and of the set."""
        for install in self.release.installs:
            self._subjects.update(SUBJECTS_OF[install.standing], ["archive"])
            self.add(self.problems_of(install, self.command), install)
        self.check("release", self.release)

    def problems_of(self, install: Install, command: Command) -> list[Problem]:
        """Return the problems of an install and of its archives, before any waiver is applied.

        Problems that lie only in another wheel of the release are left to that wheel's own install.
        """
        analysis = install.analysis
        problems = find_problems(SUBJECTS_OF[install.standing], analysis, command)
        if install.wheels:
            with_wheels = Analysis(analysis.tree, analysis.rules, install.wheels)
            problems = [each for each in problems if not _lies_in_companions(each, with_wheels)]
        for path in filter(self.release.trees.get, install.archives):
            found = find_problems(["archive"], self.release.alone[path], command)
            problems += (problem._replace(archive=path) for problem in found)
        return problems

    def check(self, subject: Subject, value: object, install: Install | None = None) -> None:
        """Run a subject's checks on a value, which is of one install or of the whole release."""
        self._subjects.add(subject)
        self.add(find_problems([subject], value, self.command), install)

    def add(self, problems: Iterable[Problem], install: Install | None = None) -> None:
        """Apply the waivers to the problems of an install or the whole release, and record them."""
        if install is None:
            install = Install(self.release.installs[0].analysis, tuple(self.release.trees))
        analysis = install.analysis
        problems = [_softened(problem, analysis) for problem in problems]
        self.briefs += (problem.brief for problem in problems if problem.brief)
        for is_error in (True, False):
            alike = (problem for problem in problems if (problem.severity == "error") == is_error)
            parts, used = self._waivers.apply(alike)
            self._used |= used
            for part in parts:
                finding, holders = _as_finding(part, analysis), self._holders(part, install)
                self._sightings.append(_Sighting(finding, install, holders, is_error))

    @cached_property
    def _archives_by_file(self) -> dict[str, list[str]]:
        archives = defaultdict(list)
        if len(self.release.trees) > 1:  # the findings of a single tree name no archive
            for path, tree in self.release.trees.items():
                for file in tree.files:
                    archives[file.path].append(path)
        return archives

    def _holders(self, problem: Problem, install: Install) -> tuple[str, ...]:
        """Return the archives of an install that hold the files of a problem."""
        if problem.archive:
            return (problem.archive,)
        paths = (problem.path, *problem.paths, *problem.needed_by)
        holding = {archive for path in paths for archive in self._archives_by_file.get(path, ())}
        return tuple(holding.intersection(install.archives))

    def check_waivers(self) -> None:
        """Report the waivers that covered nothing. Call it once all subjects have been checked.

        One rules file serves several commands. So a waiver is not reported if its check did not
        run, or if the check also looks at a plan or an install that this command did not give it.
        """
        unseen = {"plan", "archive", *SUBJECTS_OF["whole"]} - self._subjects
        for waiver in self.release.rules.waive:
            check = CHECKS[waiver.check]
            has_run = check.is_run_by(self.command) and check.functions.keys() & self._subjects
            if waiver not in self._used and has_run and unseen.isdisjoint(check.functions):
                message = f"the waiver for {waiver.check} matches no finding"
                problem = Problem(waiver.path or ".", message, "remove the waiver", "warning")
                self.add([problem._replace(check=rule_unused.id)])

    def errors_of(self, install: Install) -> list[Finding]:
        """Return an install's findings that are errors, or would be without their waivers."""
        own = (each for each in self._sightings if each.install is install)
        return sorted((each.finding for each in own if each.is_error), key=_place)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Each finding once: the release's own and then its companions', the worst first."""
        analysis, findings = self.release.installs[0].analysis, sorted(self.merged(), key=_place)
        if self.release.companions:
            findings.sort(key=lambda finding: _lies_in_companions(finding, analysis))
        return tuple(findings)

    def merged(self) -> Iterator[Finding]:
        """Yield each finding once, with the archives that it concerns unless it concerns all."""
        by_finding = defaultdict(list)
        for sighting in self._sightings:
            by_finding[sighting.finding].append(sighting)
        trees, main = self.release.trees, set(self.release.main_installs)
        for finding, sightings in by_finding.items():
            if finding.check == rule_unused.id:
                if self._is_unused_everywhere(sightings):
                    yield finding
                continue
            archives = {
                path for each in sightings for path in each.holders or each.install.archives
            }
            # If only some installs have the finding, name those too: its files may all lie in the
            # host part, while the fault is that one device part lacks something.
            if (showing := main.intersection(each.install for each in sightings)) != main:
                archives.update(install.archives[0] for install in showing)
            named = tuple(sorted(archives & trees.keys()))
            yield replace(finding, archives=named if len(named) < len(trees) else ())

    def _is_unused_everywhere(self, sightings: Sequence[_Sighting]) -> bool:
        """Say whether all installs found a rule unused.

        Given only some parts of a split, the rule may be for the others, so only `diff` reports it.
        """
        release = self.release
        if not release.is_whole and any(map(parts_with, release.trees.values())):
            return self.command == "diff"
        unused_in = {path for each in sightings for path in each.install.archives}
        wholes = (each for each in release.installs if each.standing == "whole")
        return all(install.archives[0] in unused_in for install in wholes)


def review(release: Release, command: Command = "verify") -> tuple[Finding, ...]:
    """Do a whole review and return its findings, for a command that has no further subjects."""
    result = Review(release, command)
    result.check_release()
    if rule_unused.is_run_by(command):
        result.check_waivers()
    return result.findings


def passes(findings: Iterable[Finding], strict: bool = False) -> bool:
    """Say whether there is no error, nor with `strict` a warning."""
    return not any(f.severity == "error" or (strict and f.severity == "warning") for f in findings)


def weight(finding: Finding) -> int:
    """Return a finding's rank by severity, which is lowest for the worst."""
    return get_args(Severity).index(finding.severity)


def _place(finding: Finding) -> tuple[int, str, str]:
    return weight(finding), finding.check, finding.path


def _as_finding(problem: Problem, analysis: Analysis) -> Finding:
    """Return a problem with its lists in order, its message filled in and its check's fix."""
    info, is_note = CHECKS[problem.check].info, problem.severity == "note"
    needed_by, archs = sorted(set(problem.needed_by)), sorted(set(problem.archs))
    message = problem.message.replace(ARCHS, ", ".join(archs))
    if CHAIN in message:
        chains = map(analysis.graph.chain, needed_by[:100])
        longest = max(chains, key=len, default=["the library"])
        message = message.replace(CHAIN, " > ".join(map(name_of, longest)))
    return Finding(
        check=problem.check,
        severity=problem.severity,
        path=str(problem.path),  # it may be a Glob, which JSON cannot encode
        paths=tuple(sorted(set(problem.paths))),
        needed_by=tuple(needed_by),
        message=message,
        fix=problem.fix or ("" if is_note else info.fix),
        symptom=problem.symptom or ("" if is_note else info.symptom),
        archs=tuple(archs),
    )


def _lies_in_companions(finding: Finding | Problem, analysis: Analysis) -> bool:
    """Say whether all the files that a finding is about are a companion's."""
    paths = (finding.path, *finding.paths, *finding.needed_by) if analysis.companions else ()
    files = list(filter(analysis.inventory.find, paths))
    return bool(files) and not any(map(analysis.tree.find, files))


def _softened(problem: Problem, analysis: Analysis) -> Problem:
    """Turn a problem into a note if it is only about how a Linux tree of --with is packaged.

    Users install that tree themselves, so its modes and links are not the release's fault. A broken
    link in it stays an error if a library is needed by the link's name.
    """
    tree = analysis.tree
    is_of_packaging = problem.check in (unsafe_member.id, exec_bit.id, runpath.id)
    if tree.platform is not LINUX or not tree.modules or not is_of_packaging:
        return problem
    paths = {problem.path, *problem.paths}
    if broken := {h.path for companion in analysis.companions for h in companion.hazards} & paths:
        unmet = {name_of(need.name) for need in analysis.graph.by(*DLL_HOWS) if not need.targets}
        is_own = any(hazard.path in paths for hazard in tree.hazards)
        is_harmless = not is_own and unmet.isdisjoint(map(name_of, broken))
    else:
        is_harmless = _lies_in_companions(problem, analysis)
    return problem._replace(severity="note") if is_harmless else problem
