"""The archives of one `pack`: planned, checked, written, and published together."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sdkverify import checks
from sdkverify.analysis import Analysis
from sdkverify.base import disk
from sdkverify.base.parallel import Progress
from sdkverify.checks.imports import dll_missing
from sdkverify.checks.plans import split_identical
from sdkverify.checks.sets import NEVER_SKIPPED, OF_THE_WHOLE
from sdkverify.commands.inputs import make_rules
from sdkverify.errors import SdkVerifyError
from sdkverify.policy.rules import Package
from sdkverify.results import Archive, Finding
from sdkverify.rocm.layout import nested_prefix
from sdkverify.writing import splitting
from sdkverify.writing.destinations import FORMATS, Publication
from sdkverify.writing.name import archive_name, choose_format, root_folder
from sdkverify.writing.output import Output, Workshop
from sdkverify.writing.plan import make_plan
from sdkverify.writing.supply import Supply

if TYPE_CHECKING:
    from sdkverify.probing import Runner


@dataclass(frozen=True)
class Part:
    """One archive. A runtime archive is not `whole`, so not all of the rules apply to it."""

    output: Output
    sdk: Analysis
    variant: str
    whole: bool = True


class Release:
    """Making one checks the format, the level and the name, before anything is read."""

    def __init__(
        self,
        source: disk.StrPath,
        package: Package,
        level: int | None,
        verify: bool,
        strict: bool,
        progress: Progress,
    ) -> None:
        self._package, self._verify, self._strict, self._progress = (
            package,
            verify,
            strict,
            progress,
        )
        self._kind = choose_format(package)
        root = "" if package.flat else root_folder(package)
        self._destination = FORMATS[self._kind](root, level, package.links)
        self._fixed_name = self._destination.fixed_name(os.fspath(source))
        if self._fixed_name and package.split:
            raise SdkVerifyError(f"a {self._kind} cannot be split: its parts would have one name")
        if self._fixed_name and package.name not in ("", self._fixed_name):
            raise SdkVerifyError(
                f"a {self._kind} keeps its name, {self._fixed_name}; leave out --name"
            )
        self.outputs: list[Output] = []
        self.parts: list[Part] = []

    def plan(
        self, sdk: Analysis, supply: Supply | None, workshop: Workshop, prefix: str | None
    ) -> None:
        """`prefix` goes before the variants `runtime` and `dev`."""
        sources = [sdk]
        if self._package.split.by_arch:
            archs: tuple[str, ...] = sdk.rules.package.archs
            if not archs:
                every_arch = replace(
                    sdk.rules, trim=replace(sdk.rules.trim, drop_other_archs=False)
                )
                plan = make_plan(dataclasses.replace(sdk, rules=every_arch), supply)
                whole = plan.before.with_tree(plan.tree)
                archs = splitting.archs_to_split(whole, plan.deployment.archs)
            sources = [
                dataclasses.replace(sdk, rules=r) for r in splitting.by_arch(sdk.rules, archs)
            ]
        for source in sources:
            output = self._prepared(workshop.carry_out(make_plan(source, supply)))
            self.outputs.append(output)
            if "runtime" in self._package.split:
                runtime, dev = splitting.runtime_and_dev(output.sdk, make_rules("runtime"))
                lead = f"{prefix}-" if prefix else ""
                self.parts.append(Part(output, runtime, f"{lead}runtime", whole=False))
                self.parts.append(Part(output, dev, f"{lead}dev"))
            else:
                self.parts.append(Part(output, output.sdk, self._package.variant))

    def _prepared(self, output: Output) -> Output:
        tree = self._destination.prepare(output.sdk.tree, output.store)
        prefix = nested_prefix(file.path for file in output.plan.before.tree.files)
        if prefix and self._destination.root:
            fault = f"the SDK is in {prefix}/, which would be a second leading directory"
            tree = dataclasses.replace(tree, layout_fault=fault)
        return dataclasses.replace(output, sdk=output.sdk.with_tree(tree))

    def publish(
        self, out: disk.StrPath, inputs: Sequence[disk.StrPath], runner: "Runner | None"
    ) -> tuple[tuple[Finding, ...], tuple[Archive, ...]]:
        """The findings, and the archives if all of them passed."""
        findings = self._findings(final=False)
        # Two archives of one name are a mistake in the command, whatever the checks say.
        names = self._names() if len(self.parts) > 1 or self._passes(findings) else []
        if not self._passes(findings):
            return findings, ()
        for name, source in itertools.product(names, inputs):
            if disk.same_file(source, os.path.join(out, name)):
                raise SdkVerifyError(
                    f"the archive would replace its own source, {source}; pass --out"
                )
        with Publication(out) as publication:
            for part, name in zip(self.parts, names, strict=True):
                sdk, store = part.sdk, part.output.store
                sdk.archive = publication.stage(
                    name, self._destination, sdk.tree, store, self._progress
                )
                if runner:  # on the files that the archive was just shown to hold
                    from sdkverify.commands.running import probe

                    probe(sdk, store, runner, findings, self._progress)
            findings = checks.worst_first([*self._findings(final=True), *self._identical(names)])
            if not self._passes(findings):
                return findings, ()
            publication.publish()
        return findings, tuple(part.sdk.archive for part in self.parts if part.sdk.archive)

    def _passes(self, findings: Sequence[Finding]) -> bool:
        return checks.passes(findings, self._strict)

    def _findings(self, final: bool) -> tuple[Finding, ...]:
        """Unused waivers are judged only once the archives have sizes, which one may be for."""
        if not self._verify:
            trims = (checks.judge_trim(output.plan.before, output.sdk) for output in self.outputs)
            caused = [finding for trim in trims for finding in trim if finding.severity == "error"]
            only = (*NEVER_SKIPPED, dll_missing) if self.outputs[0].sdk.deployed else NEVER_SKIPPED
            kept = (checks.run_checks(part.sdk, only) for part in self.parts)
            return checks.worst_first(itertools.chain(caused, *kept))
        every = list(checks.CHECKS.values())
        of_a_part = [check for check in every if check not in OF_THE_WHOLE]
        wholes = [checks.run_checks(p.sdk, None if final else every) for p in self.parts if p.whole]
        others = [checks.run_checks(p.sdk, of_a_part) for p in self.parts if not p.whole]
        return checks.worst_first(itertools.chain(checks.of_all_parts(wholes), *others))

    def _names(self) -> list[str]:
        if self._fixed_name:
            return [self._fixed_name]
        names: list[str] = []
        for part in self.parts:
            whole = part.output.sdk
            archs = splitting.archs_served(whole, part.output.plan.deployment.archs)
            name = archive_name(whole, archs, part.variant, self._kind)
            if name.lower() in map(str.lower, names):
                raise SdkVerifyError(
                    f"two archives would both be named {name}; to tell them apart the name needs "
                    "{archs} with no --arch-tag, and for --split runtime, {variant}"
                )
            names.append(name)
        return names

    def _identical(self, names: Sequence[str]) -> Iterator[Finding]:
        first: dict[object, str] = {}
        for part, name in zip(self.parts, names, strict=True):
            content = tuple((file.path, file.sha256) for file in part.sdk.tree.files)
            if (twin := first.setdefault(content, name)) != name:
                problem = checks.Problem(name, f"has the same files as {twin}", severity="note")
                yield from checks.waive(
                    [checks.to_finding(split_identical, problem)], part.sdk, False
                )
