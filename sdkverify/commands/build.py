"""The one pipeline behind `trim`, `deploy` and `pack`."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sdkverify.analysis import Analysis
from sdkverify.analysis.release import Release, analyse_over
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress
from sdkverify.checks import passes
from sdkverify.checks.merging import merge_findings
from sdkverify.checks.outputs import Scope, review_plan
from sdkverify.checks.plans import WrittenArchive
from sdkverify.commands.inputs import analyse, probe, reader_for
from sdkverify.errors import SdkVerifyError
from sdkverify.planning import make_plans
from sdkverify.planning.plan import Label, Plan, copy_of
from sdkverify.planning.sdks import SourceSdks
from sdkverify.planning.why import why_file
from sdkverify.policy.file import presets
from sdkverify.policy.rules import Rules
from sdkverify.results import Archive, Finding, Run, Why
from sdkverify.rocm.tensile import is_index
from sdkverify.scan import scan
from sdkverify.scan.binaries import Depth
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Store
from sdkverify.writing.guard import Guard
from sdkverify.writing.staging import Staging
from sdkverify.writing.targets import Target

if TYPE_CHECKING:
    from sdkverify.probing import Runners


class Request(NamedTuple):
    """What to build from, and how closely to check it.

    sources: one tree, or several wheels.
    sdks, companions: the trees of --from and --with.
    why: a file whose fate is to be explained.
    reserved: paths that the caller is going to write, such as a report's.
    """

    sources: Sequence[StrPath]
    sdks: Sequence[StrPath] = ()
    companions: Sequence[StrPath] = ()
    scope: Scope = "all"
    depth: Depth = Depth.WHOLE
    strict: bool = False
    runner: "Runners | None" = None
    label: Label | None = None
    why: str | None = None
    reserved: Sequence[StrPath] = ()


class Built(NamedTuple):
    """The outcome of a build. `names` has each plan's archive, where that is known."""

    plans: list[Plan]
    names: list[str]
    findings: tuple[Finding, ...]
    why: Why | None
    ok: bool = False
    archives: tuple[Archive, ...] = ()
    runs: tuple[Run, ...] = ()


def build(request: Request, rules: Rules, target: Target, progress: Progress) -> Built:
    """Read the inputs, plan, stage, check, write, check what was written, and publish.

    If a check fails, or anything raises, nothing is published.
    """
    reader = _reader(request, rules, target)
    inputs = [*request.sources, *request.sdks, *request.companions, *_rules_files(rules)]
    guard = Guard(inputs, request.reserved)
    with contextlib.closing(Staging(reader, progress)) as staging, contextlib.closing(target):
        # Read each input once.
        read = [_read(path, request, rules, target, staging, progress) for path in request.sources]
        trees = [
            scan(sdk, store=staging.store_for_sdk(), progress=progress) for sdk in request.sdks
        ]
        sdks = SourceSdks(trees, rules) if trees else None
        sources = Release({source.tree.name: source.tree for source, _ in read}, rules)
        _require_possible(request, sources)

        # Plan on the facts alone, and make the new bytes in a temporary file.
        outputs = []
        for source, store in read:
            required = sources.wheels_with(source.tree.name)
            source = analyse_over(source.tree, rules, (*required, *source.companions))
            for plan in make_plans(copy_of(source, request.label, target.only_adds), sdks):
                outputs += target.prepare(staging.stage(plan, store))
        plans = [output.plan for output in outputs]
        why = why_file(plans, request.why) if request.why else None

        # Check each output as it will be. Only a split needs its names to report on that.
        reviews = [review_plan(plan, request.scope, sources, target.copies_files) for plan in plans]
        if len(read) > 1:
            for review in reviews:
                review.check("release", sources)
        names = target.names(plans) if len(plans) > 1 else []
        findings = merge_findings(reviews, names)
        if not passes(findings, request.strict):
            return Built(plans, names, findings, why)

        # Write under temporary names, and check what only the written result can tell.
        archives = target.write(outputs, guard, progress)
        written = list(map(WrittenArchive, plans, archives))
        for number, archive in enumerate(written):
            reviews[number].check("archive", archive._replace(earlier=written[:number]))
        runs: list[Run] = []
        for review, output in zip(reviews, outputs, strict=True):
            if request.runner and not sources.needs_no_binaries(output.plan.tree.name):
                # It runs the files that the archive was just shown to hold.
                runs += probe(review, output.store, request.runner, progress)
            review.check_waivers()
        findings = merge_findings(reviews, names)
        unique_runs = tuple(dict.fromkeys(runs))
        if not passes(findings, request.strict):
            return Built(plans, names, findings, why, runs=unique_runs)

        outputs = [o._replace(waived=r.waived) for o, r in zip(outputs, reviews, strict=True)]
        target.publish(outputs, guard, progress)
        return Built(
            plans, names, findings, why, ok=True, archives=tuple(archives), runs=unique_runs
        )


def _require_possible(request: Request, sources: Release) -> None:
    """Refuse, before anything is written, a tree that cannot be run or deployed as asked."""
    for name, tree in sources.trees.items():
        if request.runner and not sources.needs_no_binaries(name):
            request.runner.of(tree.platform)
        others = [other.name for other in sources.wheels_with(name) if other.modules]
        if request.sdks and tree.modules and others:
            raise SdkVerifyError(
                f"{name} is installed with {others[0]}, so it is not clear which gets the files of "
                "--from; pack the required wheel alone, then give it to the other as --with"
            )


def _read(
    path: StrPath,
    request: Request,
    rules: Rules,
    target: Target,
    staging: Staging,
    progress: Progress,
) -> tuple[Analysis, Store]:
    """Scan one source with its companions, and return where its bytes are."""
    store, reader = staging.new_store(), _reader(request, rules, target)
    source = analyse(
        path,
        rules,
        progress,
        reader,
        with_=request.companions,
        skip=target.leaves_out,
        store=store,
        retain=lambda member: reader.digests or is_index(member),
        store_companions=request.runner is not None,
    )
    tree = dataclasses.replace(source.tree, left_out=tuple(sorted(target.left_out)))
    return dataclasses.replace(source, tree=tree), store


def _rules_files(rules: Rules) -> list[str]:
    """Return the files, and not the presets, that the rules were read from."""
    return [name for name in rules.extends if name not in presets()]


def _reader(request: Request, rules: Rules, target: Target) -> Reader:
    """Return a reader that takes digests only if files will be copied or rewritten."""
    digests = target.copies_files or rules.trim.shrink or bool(request.sdks)
    return reader_for(rules, request.depth, digests)
