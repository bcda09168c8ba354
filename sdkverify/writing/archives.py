"""The target of `pack`: archives in one folder, which are published all together or not at all."""

import dataclasses
import os
from collections.abc import Sequence

from msgspec.structs import replace

from sdkverify.base import disk, names
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.planning.plan import Item, Origin, Plan
from sdkverify.planning.split import archs_served, split_runtime
from sdkverify.policy.file import load_rules
from sdkverify.policy.rules import Package
from sdkverify.results import Archive
from sdkverify.rocm.layout import PREFIX_FOLDERS, nested_prefix
from sdkverify.scan.manifest import CHECKSUM, MANIFEST
from sdkverify.writing.destinations import FORMATS
from sdkverify.writing.guard import Guard
from sdkverify.writing.name import (
    archive_name,
    choose_format,
    format_in,
    has_default_name,
    root_folder,
)
from sdkverify.writing.publication import Publication, is_packed
from sdkverify.writing.staging import Staged
from sdkverify.writing.targets import Target, out_within


class Archives(Target):
    """Making one checks the format, the level and the name, before anything is read.

    `variant_prefix` goes before the name of a part, such as `runtime`, to make its variant.
    """

    copies_files = True

    def __init__(
        self,
        source: disk.StrPath,
        out: disk.StrPath,
        package: Package,
        level: int | None,
        variant_prefix: str | None,
    ) -> None:
        self._package, self._variant_prefix = package, variant_prefix
        self._kind = choose_format(package)
        root = "" if package.flat else root_folder(package)
        self._format = FORMATS[self._kind](root, level, package.links)
        self._fixed_name = self._format.fixed_name(os.fspath(source))
        if self._fixed_name and package.split:
            raise SdkVerifyError(f"a {self._kind} cannot be split: its parts would have one name")
        if self._fixed_name and package.name not in ("", self._fixed_name):
            raise SdkVerifyError(
                f"a {self._kind} keeps its name, {self._fixed_name}; leave out --name"
            )
        self._source, self._inside = disk.real_path(source), out_within(source, out, "pass")
        self._out = out
        self._publication: Publication | None = None
        self.left_out: list[str] = []

    def leaves_out(self, path: str) -> bool:
        """Leave out what an earlier `pack` wrote into --out, or anywhere under the default name,
        and --out itself while it is empty."""
        folder, name = names.folder_of(path), names.name_of(path)
        place = disk.under(self._source, path)
        if path == self._inside:
            return os.path.isdir(place) and not os.listdir(place)
        if folder == self._inside:
            may_be_ours = bool(format_in(name)) or name.endswith((CHECKSUM, MANIFEST))
        else:
            is_shipped = path.partition("/")[0].lower() in PREFIX_FOLDERS
            may_be_ours = has_default_name(name) and not is_shipped
        if not may_be_ours or not os.path.isfile(place) or not is_packed(place):
            return False
        self.left_out.append(path)
        return True

    def prepare(self, staged: Staged) -> list[Staged]:
        """Return the tree as the format will hold it, in its parts if there are several."""
        plan, store = staged if self._format.keeps_symlinks else staged.without_links()
        tree = self._format.prepare(plan.tree, store)
        own = (plan.items.get(file.path) or Item(file, Origin(file)) for file in tree.files)
        items = (item._replace(file=file) for item, file in zip(own, tree.files, strict=True))
        plan = plan.with_items(items, tree)
        parts = [plan]
        if "runtime" in self._package.split:
            parts = split_runtime(plan, load_rules("runtime", ()))
        return [Staged(self._with_layout_fault(part), store) for part in parts]

    def _with_layout_fault(self, plan: Plan) -> Plan:
        """Return a plan that knows what would be wrong with its archive's leading directory."""
        if not self._format.root:
            return plan
        fault = self._format.layout_fault(plan.tree)
        if prefix := nested_prefix(file.path for file in plan.untrimmed.tree.files):
            fault = f"the SDK is in {prefix}/, which would be a second leading directory"
        tree = dataclasses.replace(plan.tree, layout_fault=fault)
        return plan.with_items(plan.items.values(), tree)

    def _variant(self, plan: Plan) -> str:
        if not plan.part:
            return self._package.variant
        return "-".join(filter(None, [self._variant_prefix, plan.part]))

    def names(self, plans: Sequence[Plan]) -> list[str]:
        if self._fixed_name:
            return [self._fixed_name]
        found: list[str] = []
        for plan, whole in zip(plans, _wholes(plans), strict=True):
            name = archive_name(whole, self._variant(plan), self._kind)
            if name.lower() in map(str.lower, found):
                raise SdkVerifyError(
                    f"two archives would both be named {name}; to tell them apart the name needs "
                    "{archs} with no --arch-tag, and for --split runtime, {variant}"
                )
            found.append(name)
        return found

    def write(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> list[Archive]:
        plans = [output.plan for output in outputs]
        archives, publication = [], Publication(self._out, guard)
        self._publication = publication
        for (plan, store), whole, name in zip(
            outputs, _wholes(plans), self.names(plans), strict=True
        ):
            archive = publication.stage(name, self._format, plan.tree, store, progress)
            archives.append(
                replace(archive, archs=tuple(archs_served(whole)), variant=self._variant(plan))
            )
        return archives

    def publish(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> None:
        if self._publication:
            self._publication.publish()

    def close(self) -> None:
        if self._publication:
            self._publication.close()


def _wholes(plans: Sequence[Plan]) -> list[Plan]:
    """Return for each plan the one that it is named by: the last of the parts with its archs, which
    sees all of the others as companions."""
    last = {plan.rules.package.archs: plan for plan in plans}
    return [last[plan.rules.package.archs] for plan in plans]
