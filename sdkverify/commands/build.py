"""The one pipeline behind `trim`, `deploy` and `pack`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sdkverify.analysis.release import Release
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress
from sdkverify.checks.outputs import BuildReview, Scope
from sdkverify.checks.plans import WrittenArchive
from sdkverify.checks.review import passes
from sdkverify.commands.probes import contents_of, probe
from sdkverify.commands.reading import Reading
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Packing
from sdkverify.planning import make_plans
from sdkverify.planning.plan import Label, Plan, copy_of
from sdkverify.planning.sdks import SourceSdks
from sdkverify.planning.split import as_release, split_into_parts
from sdkverify.planning.why import why_file
from sdkverify.policy.file import load_rules, presets
from sdkverify.policy.rules import Rules, Splits
from sdkverify.results import Archive, Finding, Run, Why
from sdkverify.rocm.tensile import is_index
from sdkverify.scan import scan
from sdkverify.scan.binaries import Depth
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Store
from sdkverify.writing.guard import Guard
from sdkverify.writing.staging import Staged, Staging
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
    scope: Scope = "verify"
    depth: Depth = Depth.WHOLE
    strict: bool = False
    runner: "Runners | None" = None
    label: Label | None = None
    why: str | None = None
    reserved: Sequence[StrPath] = ()


class Built(NamedTuple):
    """The outcome of a build.

    plans: one for each source, or for each of its families or archs.
    outputs: those plans, or their parts, by the names of their archives.
    """

    plans: list[Plan]
    outputs: dict[str, Plan]
    findings: tuple[Finding, ...]
    why: Why | None
    runs: tuple[Run, ...] = ()
    ok: bool = False
    archives: tuple[Archive, ...] = ()


def build(request: Request, rules: Rules, target: Target, progress: Progress) -> Built:
    """Read the inputs, plan, stage, check, write, check what was written, and publish.

    If a check fails, or anything raises, nothing is published.
    """
    if not target.splits:  # one rules file serves all commands, but only `pack` splits
        rules = replace(rules, package=replace(rules.package, split=Splits()))
    # Digests are for files that will be copied or rewritten, or that two trees may share.
    digests = target.copies_files or rules.trim.shrink or bool(request.sdks or request.companions)
    reading = Reading(rules, progress, request.depth, digests, estimates=request.scope == "trim")
    inputs = [*request.sources, *request.sdks, *request.companions, *_rules_files(rules)]
    guard = Guard(inputs, request.reserved)
    staging = Staging(reading.reader, progress, target.is_dry_run)
    with contextlib.closing(staging), contextlib.closing(target):
        # Read each input once.
        read_sdks = functools.cache(lambda: _read_sdks(request.sdks, rules, staging, progress))
        sources, stores = _read(request, reading, target, staging, meanwhile=read_sdks)
        sdks = read_sdks()
        _require_possible(request, sources)

        # Plan on the facts alone, and make the new bytes in a temporary file.
        staged = [
            target.prepare(staging.stage(plan, stores[name]))
            for name, source in sources.alone.items()
            for plan in make_plans(copy_of(source, request.label, target.only_adds), sdks)
        ]
        plans = [each.plan for each in staged]
        why = why_file(plans, request.why) if request.why else None
        outputs = _outputs(staged, target)
        parts = {name: output.plan for name, output in outputs.items()}

        # Check the outputs as the release that they will be.
        release = as_release(parts, rules, sources.companions)
        wholes = {name: part.whole for name, part in parts.items()}
        review = BuildReview(release, wholes, request.scope, target.copies_files)
        review.check_release()
        if not passes(review.findings, request.strict):
            return Built(plans, parts, review.findings, why)

        # Write under temporary names, and check what only the written result can tell.
        archives = target.write(list(outputs.values()), guard, progress)
        review.check("written", list(map(WrittenArchive, parts, parts.values(), archives)))
        runs: tuple[Run, ...] = ()
        if request.runner:  # it runs the files that the archives were just shown to hold
            for output in staged:
                reading.contents |= contents_of(output.plan.tree, output.store)
            runs = probe(review, reading.contents, request.runner, progress)
        if request.scope != "no-verify":
            review.check_waivers()
        findings = review.findings
        if not passes(findings, request.strict):
            return Built(plans, parts, findings, why, runs)

        target.describe(findings)
        target.publish(list(outputs.values()), guard, progress)
        return Built(plans, parts, findings, why, runs, ok=True, archives=tuple(archives))


def _outputs(staged: list[Staged], target: Target) -> dict[str, Staged]:
    """Return what is to be written, by name: each plan, or the parts that it is split into."""
    outputs = staged
    if staged[0].plan.rules.package.split.into_parts:
        preset = load_rules("runtime", ())
        parts = (
            (part, each.store) for each in staged for part in split_into_parts(each.plan, preset)
        )
        outputs = [Staged(part, store) for part, store in parts]
    # Naming a single archive can wait until its checks have passed.
    plans = [output.plan for output in outputs]
    names = target.names(plans) if len(plans) > 1 else [plans[0].tree.name]
    return dict(zip(names, outputs, strict=True))


def _require_possible(request: Request, sources: Release) -> None:
    """Refuse, before anything is written, a tree that cannot be run or deployed as asked."""
    for install in sources.installs:
        name, tree = install.archives[0], install.analysis.tree
        if request.runner and install.standing != "python":
            request.runner.of(tree.platform)
        others = [other.name for other in install.wheels if other.modules]
        if request.sdks and tree.modules and others:
            raise SdkVerifyError(
                f"{name} is installed with {others[0]}, so it is not clear which gets the files of "
                "--from; pack the required wheel alone, then give it to the other as --with"
            )


def _read_sdks(
    paths: Sequence[StrPath], rules: Rules, staging: Staging, progress: Progress
) -> SourceSdks | None:
    """Scan the trees of --from quickly. What is taken of them is read in full when it is staged."""
    reader = Reader(archs=rules.package.archs)
    trees = [scan(path, reader, store=staging.store_for_sdk(), progress=progress) for path in paths]
    return SourceSdks(trees, rules) if trees else None


def _read(
    request: Request,
    reading: Reading,
    target: Target,
    staging: Staging,
    meanwhile: Callable[[], object],
) -> tuple[Release, dict[str, Store]]:
    """Scan the sources and their companions. Return them with the store of each source."""
    if request.runner:  # it needs the companions' bytes
        reading.spool = staging.new_store().spool
    companions = tuple(map(reading.tree, request.companions))
    trees, stores = {}, {}
    for path in request.sources:
        store = staging.new_store()
        tree = scan(
            path,
            reading.reader,
            skip=target.leaves_out,
            store=store,
            retain=lambda member: reading.digests or is_index(member),
            platform=reading.rules.platform,
            progress=reading.progress,
            meanwhile=meanwhile,
        )
        if tree.name in trees:
            raise SdkVerifyError(f"two archives would both be named {tree.name}")
        # It is packed as it is, even if it was a part of some split.
        left_out = tuple(sorted(target.left_out))
        trees[tree.name] = dataclasses.replace(tree, left_out=left_out, packing=Packing())
        stores[tree.name] = store
    return Release(trees, reading.rules, companions=companions), stores


def _rules_files(rules: Rules) -> list[str]:
    """Return the files, and not the presets, that the rules were read from."""
    return [name for name in rules.extends if name not in presets()]
