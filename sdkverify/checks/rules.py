"""Checks of how well the rules still fit the tree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sdkverify.analysis import Analysis
from sdkverify.analysis.keep_sets import keep_sets, spellings
from sdkverify.base.globs import Globs
from sdkverify.base.text import format_size
from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.checks.runtime import suffixed_dlls
from sdkverify.policy.rules import Rules
from sdkverify.results import Severity
from sdkverify.rocm.archs import serves_any
from sdkverify.rocm.gemm import input_type
from sdkverify.rocm.libraries import COMGR
from sdkverify.rocm.platforms import WINDOWS

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan


@check(
    "stray-file",
    """The tree has files that the rules would drop (one warning for each rule).

    Tensile data that no shipped library reads is a warning too, if its library has data of its own.

    Users see: a larger download

    Fix: run sdkverify trim or pack with these rules
    """,
    of="install",
)
def stray_file(analysis: Analysis) -> Iterator[Problem]:
    by_rule = defaultdict(list)
    for file in analysis.tree.files:
        if rule := analysis.selection.dropped.get(file.path):
            by_rule[rule].append(file)
    for rule, files in by_rule.items():
        size, paths = format_size(sum(file.size for file in files)), [file.path for file in files]
        yield Problem(COMMON, f"{size} would go by '{rule}'", "", "warning", paths)
    yield from _unread_tensile_data(analysis)


def _unread_tensile_data(analysis: Analysis) -> Iterator[Problem]:
    """Yield each folder of Tensile data that nothing reads, unless the rules drop it anyway."""
    tensile = analysis.graph.tensile
    for root, instead in tensile.unread_roots().items():
        held = (entry.file for entry in tensile.files if entry.root == root)
        kept = (file for file in held if file.path not in analysis.selection.dropped)
        if files := [file for file in kept if analysis.tree.find(file.path)]:
            size = format_size(sum(file.size for file in files))
            yield Problem(
                root,
                f"{size} of Tensile data that no shipped {analysis.tree.platform.library} reads; "
                f"its library reads {instead}",
                "remove the folder, or drop it with a [[drop]] rule",
                "warning",
                [file.path for file in files],
            )


@check(
    "rule-unused",
    """A pattern or a waiver matches nothing, often because upstream renamed a file (a warning).

    `verify` does not judge `[[drop]]`, which a trimmed tree has already met; where `trim` or `pack`
    is given such a tree, that is a note. A pattern with `{a,b}` is used if either side matches, and
    a rule with `optional = true` is never judged.

    Users see: a file that should have stayed is gone, or one that should have gone ships

    Fix: correct the pattern, or remove it
    """,
    of="install",
    also_in=["trim"],
)
def rule_unused(analysis: Analysis) -> Iterator[Problem]:
    rules, paths, heed_case = analysis.rules, _paths(analysis), analysis.tree.platform.heeds_case
    if rules.extends and rules == Rules(extends=rules.extends):
        yield Problem(".", "the rules file sets nothing", "check how it was written", "warning")
    for keep in rules.keep:
        if keep.only and not keep.optional:
            covered = [path for path in paths if keep.within.matches(path, heed_case)]
            yield from _dead("keep.within", keep.within, covered, heed_case=heed_case)
            if covered:
                yield from _dead("keep.only", keep.only, covered)
    yield from _dead_tensile_rules(analysis)
    externals = Globs(glob for glob in rules.dlls.external if COMGR not in glob.lower())
    yield from _dead("dlls.external", externals, [need.name for need in analysis.graph.needs])
    for row in (row for row in analysis.graph.taught.unused if not row.optional):
        yield _unused("needs.by", row.by[0])
    yield from _dead("budget.files", Globs(rules.budget.files), paths)
    if analysis.inventory.platform is not WINDOWS:
        return  # only DLLs have signatures and suffixes
    yield from _dead("dlls.signed", rules.dlls.signed, paths)
    for stem in rules.dlls.suffixed:
        if not suffixed_dlls(analysis, stem):
            yield _unused("dlls.suffixed", stem)


@rule_unused.also_of("plan")
def _dead_drops(plan: "Plan") -> Iterator[Problem]:
    """Yield the patterns for dropping files that match nothing in the untrimmed source."""
    paths = [*_paths(plan.untrimmed), *plan.untrimmed.inventory.empty_folders]
    has_keep_list = any(keep.only and not keep.optional for keep in plan.rules.keep)
    was_trimmed = not plan.dropped and (plan.tree.was_packed or has_keep_list)
    severity: Severity = "note" if was_trimmed else "warning"
    heed_case = plan.tree.platform.heeds_case
    for keep in plan.rules.keep:
        if not keep.only and not keep.optional:
            yield from _dead("keep.within", keep.within, paths, severity, heed_case)
    for drop in plan.rules.drop:
        if not drop.optional:
            yield from _dead("drop.paths", drop.paths, paths, severity, heed_case)


def _dead_tensile_rules(analysis: Analysis) -> Iterator[Problem]:
    """Yield the [[keep_tensile]] patterns and the GEMM types that match no shard."""
    rules, tensile = analysis.rules, analysis.graph.tensile
    promised = rules.package.archs
    # A rule for other archs than this release's has nothing to match.
    applying = [
        rule
        for rule in rules.keep_tensile
        if not rule.archs or not promised or serves_any(rule.archs, promised)
    ]
    for rule in applying:
        covered = [s for s in tensile.sets if rule in keep_sets(rules, s.library, s.arch)]
        indexes = [(found.arch, found.index) for found in covered if found.index]
        if indexes:
            shards = [
                spelling
                for arch, index in indexes
                for shard in index.shards
                for spelling in spellings(shard, arch)
            ]
            yield from _dead("keep_tensile.stems", rule.stems, shards)
        else:
            yield _unused("keep_tensile.library and archs", rule.library)
    held = {input_type(entry.shard) for entry in tensile.files if entry.shard}
    asked = [*rules.trim.gemm, *(kind for rule in applying for kind in rule.types)]
    yield from (_unused("--gemm or keep_tensile.types", kind) for kind in asked if kind not in held)


def _paths(analysis: Analysis) -> list[str]:
    """Return every path that a pattern can match, those of unopened members included."""
    tree = analysis.inventory
    unopened = [hazard.path for hazard in tree.hazards] + [link.path for link in tree.links]
    return [*tree.by_any_path, *unopened]


def _dead(
    key: str,
    globs: Globs,
    words: Sequence[str],
    severity: Severity = "warning",
    heed_case: bool = False,
) -> Iterator[Problem]:
    """Yield a problem for each pattern that matches none of the words."""
    used = globs.matched_by(words, heed_case)
    return (_unused(key, glob, severity) for glob in globs if glob not in used)


def _unused(key: str, pattern: str, severity: Severity = "warning") -> Problem:
    return Problem(pattern, f"this pattern of {key} matches nothing", severity=severity)
