"""Checks of how well the rules still fit the tree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sdkverify.analysis import Analysis
from sdkverify.analysis.keep_sets import keep_sets, spellings
from sdkverify.base import names
from sdkverify.base.globs import Globs
from sdkverify.base.text import format_size
from sdkverify.checks.registry import Problem, check
from sdkverify.checks.runtime import suffixed_dlls
from sdkverify.policy.rules import Rules, Waive
from sdkverify.rocm.gemm import input_type
from sdkverify.rocm.libraries import COMGR


@check(
    "stray-file",
    """The tree has files that the rules would drop (one warning for each rule).

    Users see: a larger download

    Fix: run sdkverify trim or pack with these rules
    """,
)
def stray_file(analysis: Analysis) -> Iterator[Problem]:
    by_rule = defaultdict(list)
    for file in analysis.tree.files:
        if rule := analysis.selection.dropped.get(file.path):
            by_rule[rule].append(file)
    for rule, files in by_rule.items():
        size, paths = format_size(sum(file.size for file in files)), [file.path for file in files]
        yield Problem(
            names.common_path(paths), f"{size} would go by '{rule}'", "", "warning", paths
        )


@check(
    "rule-unused",
    """A pattern or a waiver matches nothing, often because upstream renamed a file (a warning).

    `verify` does not judge `[[drop]]`, which a trimmed tree has already met. A pattern with
    `{a,b}` is used if either side matches, and a rule with `optional = true` is never judged.

    Users see: a file that should have stayed is gone, or one that should have gone ships

    Fix: correct the pattern, or remove it
    """,
)
def rule_unused(analysis: Analysis) -> Iterator[Problem]:
    if analysis.rules.extends and analysis.rules == Rules(extends=analysis.rules.extends):
        yield Problem(".", "the rules file sets nothing", "check how it was written", "warning")
    for key, pattern in _dead_patterns(
        analysis.untrimmed or analysis, analysis.rules, analysis.untrimmed is not None
    ):
        yield Problem(pattern, f"this pattern of {key} matches nothing", severity="warning")


def _dead_patterns(analysis: Analysis, rules: Rules, trimming: bool) -> Iterator[tuple[str, str]]:
    def dead(key: str, globs: Globs, words: Sequence[str]) -> Iterator[tuple[str, str]]:
        used = globs.matched_by(words)
        return ((key, glob) for glob in globs if glob not in used)

    paths = [*(file.path for file in analysis.files), *(h.path for h in analysis.inventory.hazards)]
    for keep in rules.keep:
        if not keep.optional and (trimming or keep.only):
            covered = list(filter(keep.within.matches, paths))
            yield from dead("keep.within", keep.within, covered)
            if covered:
                yield from dead("keep.only", keep.only, covered)
    for drop in rules.drop:
        if trimming and not drop.optional:
            yield from dead("drop.paths", drop.paths, [*paths, *analysis.inventory.empty_folders])
    for rule in rules.keep_tensile:
        shards = [
            spelling
            for found in analysis.graph.tensile.sets
            if found.master and found.master.index
            if rule in keep_sets(rules, found.library, found.arch)
            for shard in found.master.index.shards
            for spelling in spellings(shard, found.arch)
        ]
        if shards:
            yield from dead("keep_tensile.stems", rule.stems, shards)
        else:
            yield "keep_tensile.library and archs", rule.library
    held = {input_type(entry.shard) for entry in analysis.graph.tensile.files if entry.shard}
    asked = [*rules.trim.gemm, *(kind for rule in rules.keep_tensile for kind in rule.types)]
    yield from (("--gemm or keep_tensile.types", kind) for kind in asked if kind not in held)
    yield from dead("dlls.signed", rules.dlls.signed, paths)
    wanted = [need.name for need in analysis.graph.needs]
    externals = Globs(g for g in rules.dlls.external if COMGR not in g.lower())
    yield from dead("dlls.external", externals, wanted)
    yield from dead("budget.files", Globs(rules.budget.files), paths)
    yield from (("dlls.suffixed", s) for s in rules.dlls.suffixed if not suffixed_dlls(analysis, s))


def unused_waivers(analysis: Analysis, waivers: Sequence[Waive]) -> Iterator[Problem]:
    """Not those for a check that this run could not have fired."""
    elsewhere = {"capability-lost", "split-identical"}
    if analysis.untrimmed is None:
        elsewhere |= {"shrink-skipped", "tensile-rewritten"}
    if analysis.runs is None:
        elsewhere.add("run-failed")
    for waiver in waivers:
        if waiver.check not in elsewhere:
            message = f"the waiver for {waiver.check} matches no finding"
            yield Problem(waiver.path or ".", message, "remove the waiver", "warning")
