"""Checks of how well the rules still fit the tree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sdkverify.base import names
from sdkverify.base.globs import Globs
from sdkverify.base.sizes import format_size
from sdkverify.checks.dlls import suffixed_dlls
from sdkverify.checks.registry import Problem, check
from sdkverify.policy.rules import Rules
from sdkverify.sdk import Sdk
from sdkverify.sdk.keep_sets import keep_sets, spellings


@check("stray-file")
def stray_file(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """The tree has files that the rules would drop (one warning for each rule).

    Users see: a larger download

    Fix: run sdkverify trim or pack with these rules
    """
    by_rule = defaultdict(list)
    for file in sdk.own.files:
        if rule := sdk.selection.dropped.get(file.path):
            by_rule[rule].append(file)
    for rule, files in by_rule.items():
        size, paths = format_size(sum(file.size for file in files)), [file.path for file in files]
        yield Problem(
            names.common_path(paths), f"{size} would go by '{rule}'", "", "warning", paths
        )


@check("rule-unused")
def rule_unused(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A pattern or a waiver matches nothing, often because upstream renamed a file (a warning).

    `verify` does not judge `[[drop]]`, which a trimmed tree has already met. A pattern with
    `{a,b}` is used if either side matches, and a rule with `optional = true` is never judged.

    Users see: a file that should have stayed is gone, or one that should have gone ships

    Fix: correct the pattern, or remove it
    """
    if sdk.ruled and rules == Rules():
        yield Problem(".", "the rules file sets nothing", "check how it was written", "warning")
    for key, pattern in _dead_patterns(sdk.untrimmed or sdk, rules, sdk.untrimmed is not None):
        yield Problem(pattern, f"this pattern of {key} matches nothing", severity="warning")


def _dead_patterns(sdk: Sdk, rules: Rules, trimming: bool) -> Iterator[tuple[str, str]]:
    def dead(key: str, globs: Globs, words: Sequence[str]) -> Iterator[tuple[str, str]]:
        return ((key, glob) for glob in globs if not any(map(glob.matches, words)))

    paths = [*(file.path for file in sdk.files), *(h.path for h in sdk.inventory.hazards)]
    for keep in rules.keep:
        if not keep.optional and (trimming or keep.only):
            covered = list(filter(keep.within.matches, paths))
            yield from dead("keep.within", keep.within, covered)
            yield from dead("keep.only", keep.only, covered) if covered else ()
    for drop in rules.drop:
        if trimming and not drop.optional:
            yield from dead("drop.paths", drop.paths, [*paths, *sdk.inventory.empty_folders])
    for rule in rules.keep_tensile:
        shards = [
            spelling
            for found in sdk.graph.tensile_sets
            if found.master and found.master.index
            if rule in keep_sets(rules, found.library, found.arch)
            for shard in found.master.index.shards
            for spelling in spellings(shard, found.arch)
        ]
        if shards:
            yield from dead("keep_tensile.stems", rule.stems, shards)
        else:
            yield "keep_tensile.library and archs", rule.library
    wanted = [need.name for need in sdk.graph.needs]
    externals = Globs(g for g in rules.dlls.external if "amd_comgr" not in g.lower())
    yield from dead("dlls.external", externals, wanted)
    yield from dead("budget.files", Globs(rules.budget.files), paths)
    yield from (("dlls.suffixed", s) for s in rules.dlls.suffixed if not suffixed_dlls(sdk, s))
