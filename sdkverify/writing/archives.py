"""The target of `pack`: archives in one folder, which are published all together or not at all."""

import dataclasses
import os
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sdkverify.base import disk, names
from sdkverify.base.parallel import Progress
from sdkverify.base.version import VERSION
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory, ReleaseInfo
from sdkverify.planning.plan import Item, Origin, Plan
from sdkverify.planning.split import archs_served, packing_of
from sdkverify.policy.rules import Package
from sdkverify.results import Archive, Finding
from sdkverify.rocm.layout import PREFIX_FOLDERS, nested_prefix
from sdkverify.scan.manifest import CHECKSUM, MANIFEST
from sdkverify.writing.destinations import FORMATS
from sdkverify.writing.destinations.destination import Destination
from sdkverify.writing.guard import Guard
from sdkverify.writing.name import (
    archive_name,
    choose_format,
    fill_in,
    format_in,
    has_default_name,
    root_folder,
    version_of,
)
from sdkverify.writing.publication import Publication, is_packed
from sdkverify.writing.staging import Staged
from sdkverify.writing.targets import Target, out_within


class Packaging(NamedTuple):
    """The flags of `pack` that no rule has.

    variant_prefix: what goes before the name of a part, such as `runtime`, to make its variant.
    verified: what the manifests will say of the checks.
    """

    level: int | None = None
    variant_prefix: str | None = None
    sidecars: bool = True
    verified: bool = True


class Archives(Target):
    """Writes each plan as an archive with its sidecars.

    Making one checks the format, the level and the name, before anything is read.
    """

    copies_files = splits = True

    def __init__(
        self, sources: Sequence[disk.StrPath], out: disk.StrPath, package: Package, flags: Packaging
    ) -> None:
        self._out, self._package, self._flags = out, package, flags
        self._kind = choose_format(package)
        self._format = self._format_with(root_folder(package))
        fixed_names = [self._format.fixed_name(os.fspath(source)) for source in sources]
        self._keeps_names = all(fixed_names)
        if len(sources) > 1 and not self._keeps_names:
            raise SdkVerifyError("only wheels can be packed several at once; pass --archive wheel")
        if self._keeps_names and package.split:
            raise SdkVerifyError(f"a {self._kind} cannot be split: its parts would have one name")
        if self._keeps_names and package.name and [package.name] != fixed_names:
            raise SdkVerifyError(
                f"a {self._kind} keeps its name, {fixed_names[0]}; leave out --name"
            )
        self._source, self._inside = disk.real_path(sources[0]), out_within(sources[0], out, "pass")
        self._publication: Publication | None = None
        self._written: list[Archive] = []
        self._plans: dict[str, Plan] = {}  # by the names of their archives
        self.left_out: list[str] = []

    def _format_with(self, root: str) -> Destination:
        return FORMATS[self._kind](root, self._flags.level, self._package.links)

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

    def prepare(self, staged: Staged) -> Staged:
        """Return the tree as the format will hold it."""
        plan, store = staged if self._format.links else staged.without_links()
        for folder in (self._inside, *names.parents(self._inside)) if self._inside else ():
            if folder in store.stamps:  # an earlier pack may have given it the clock's date
                store.stamps[folder] = store.stamps[folder]._replace(date=None)
        tree = self._format.prepare(plan.tree, store)
        own = (plan.items.get(file.path) or Item(file, Origin(file)) for file in tree.files)
        items = (item._replace(file=file) for item, file in zip(own, tree.files, strict=True))
        return Staged(self._with_layout_fault(plan.with_items(items, tree)), store)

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
        if not plan.part or not plan.part.name:
            return self._package.variant
        return "-".join(filter(None, [self._flags.variant_prefix, plan.part.name]))

    def names(self, plans: Sequence[Plan]) -> list[str]:
        found: dict[str, str] = {}
        for plan in plans:
            name = plan.tree.name
            if not self._keeps_names:
                name = archive_name(plan, self._variant(plan), self._kind)
            if name.lower() in found:
                remedy = (
                    "; to tell them apart the name needs {archs} with no --arch-tag, or {family}, "
                    "and for parts that are unpacked together, {variant}"
                )
                raise SdkVerifyError(
                    f"two archives would both be named {name}{'' if self._keeps_names else remedy}"
                )
            found[name.lower()] = name
        return list(found.values())

    def _format_for(self, plan: Plan) -> Destination:
        """Return the format with the leading directory of one archive.

        Parts that are unpacked together all get that of their whole.
        """
        root = fill_in(root_folder(self._package), plan.whole, self._package.variant)
        return self._format_with(root)

    def write(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> list[Archive]:
        self._publication = Publication(self._out, guard, self._flags.sidecars)
        names = self.names([output.plan for output in outputs])
        for (plan, store), name in zip(outputs, names, strict=True):
            archive = self._publication.stage(
                name, self._format_for(plan), plan.tree, store, progress
            )
            self._plans[name] = plan
            self._written.append(
                replace(archive, archs=tuple(archs_served(plan)), variant=self._variant(plan))
            )
        return self._written

    def describe(self, findings: Sequence[Finding]) -> None:
        assert self._publication
        for archive in self._written:
            own = (each for each in findings if archive.name in (each.archives or [archive.name]))
            waived = sorted({each.check for each in own if each.severity == "waived"})
            self._publication.describe(archive, self._described(archive, tuple(waived)))

    def publish(self, outputs: Sequence[Staged], guard: Guard, progress: Progress) -> None:
        assert self._publication
        self._publication.publish()

    def _described(self, archive: Archive, waived: tuple[str, ...]) -> Inventory:
        """Return an archive's tree with what its manifest says of the release."""
        plan = self._plans[archive.name]
        info = ReleaseInfo(
            what=self._package.what,
            version=version_of(plan),
            platform=plan.tree.platform.name,
            archs=archive.archs,
            variant=archive.variant,
            parts=tuple(self._plans),
            verified=self._flags.verified,
            waived=waived,
            tool=f"sdkverify {VERSION}",
            meta=_built_from(plan) | self._package.meta,
        )
        digests = {each.name: each.sha256 for each in self._written if each is not archive}
        packing = replace(packing_of(archive.name, self._plans), digests=digests)
        root = self._format_for(plan).root.removeprefix(".")
        return dataclasses.replace(plan.tree, root=root, release=info, packing=packing)

    def close(self) -> None:
        if self._publication:
            self._publication.close()


def _built_from(plan: Plan) -> dict[str, str]:
    """Return the pins of a plan's source, over those of the SDKs that it was deployed from."""
    of_sdks = plan.deployment.sdks.merged.tree.meta if plan.deployment else {}
    return of_sdks | plan.untrimmed.tree.meta
