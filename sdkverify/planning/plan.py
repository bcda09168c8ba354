"""The plan of one folder or archive: each file, where it comes from, and why."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.drop_rule import DropRule
from sdkverify.analysis.losses import Loss
from sdkverify.analysis.need import Need
from sdkverify.model import File, Inventory, Packing, Standing
from sdkverify.policy.rules import Rules
from sdkverify.results import Step, Versions
from sdkverify.rewrites import Rewrite
from sdkverify.scan.private import version_control_of

if TYPE_CHECKING:
    from sdkverify.planning.sdks import SourceSdks


class Origin(NamedTuple):
    """A file as it was scanned: in the source, or in the SDK at this place among the --from."""

    file: File
    sdk: int | None = None


class Reason(NamedTuple):
    """Why a file is in the output, or is not.

    needed_by: the files for which it was taken from an SDK.
    rule: the rule that drops it, or that would if no kept file needed it.
    """

    needed_by: frozenset[str] = frozenset()
    rule: DropRule | None = None


class Item(NamedTuple):
    """One path of the output.

    Until the plan is staged, `file` has the size and the digest of its origin. Afterwards it has
    those of its new bytes, `rewrites` are the ones that changed them, and `saved` is what that
    gained. `skipped` says what --shrink left undone.

    `rival` is the SDK's file that was not taken because the application has this one. Staging gives
    it a digest.
    """

    file: File
    origin: Origin
    why: Reason = Reason()
    rewrites: tuple[Rewrite, ...] = ()
    skipped: tuple[str, ...] = ()
    saved: Mapping[Step, int] = {}
    rival: Origin | None = None

    @property
    def is_deployed(self) -> bool:
        return self.origin.sdk is not None


class Label(NamedTuple):
    """The version that the user gave for the archive's name. `is_hip` for --version-file."""

    version: str
    is_hip: bool = False


class Deployment(NamedTuple):
    """What a deploy learnt, beyond the files that it added.

    archs: those whose data came along, or () for all.
    stranded: the kpack-split modules that cannot be made to find their packs.
    unplaced: each library whose data would lie outside the tree, with that data's folder.
    links: the symlinks that it added.
    """

    sdks: "SourceSdks"
    archs: tuple[str, ...]
    stranded: frozenset[str]
    unplaced: tuple[tuple[str, str], ...]
    links: frozenset[str]


class Part(NamedTuple):
    """An archive's place among those that are unpacked together.

    name: its variant, such as `host`, or "" for what the components leave.
    whole: the plan of them all as one tree.
    """

    name: str
    whole: "Plan"
    standing: Standing = "whole"


@dataclass(frozen=True)
class Plan:
    """What one folder or archive will hold.

    items, analysis: its files, and what follows from them.
    dropped, untrimmed: the files that the rules took out, and the tree that still had them.
    losses: what the kept files needed of those.
    left_out_names: the needs for second names that a format with no links cannot meet, each with
        whether the source itself had that link.
    versions: those of the source and its SDKs, whether or not the files that state them stay.
    only_adds: whether the source's own files must stay as they are, as in `deploy --in-place`.
    version_control: the source's .git, .hg and .svn, which are neither copied nor touched.
    """

    items: Mapping[str, Item]
    analysis: Analysis
    untrimmed: Analysis
    versions: Versions
    label: Label | None = None
    only_adds: bool = False
    dropped: Mapping[str, Item] = field(default_factory=dict)
    losses: Sequence[Loss] = ()
    left_out_names: Mapping[Need, bool] = field(default_factory=dict)
    deployment: Deployment | None = None
    part: Part | None = None
    version_control: tuple[str, ...] = ()

    @property
    def rules(self) -> Rules:
        return self.analysis.rules

    @property
    def tree(self) -> Inventory:
        return self.analysis.tree

    @property
    def whole(self) -> "Plan":
        """The plan that this one is a part of, or else itself."""
        return self.part.whole if self.part else self

    @property
    def saved(self) -> Counter[Step]:
        """The bytes that each step took off."""
        saved = Counter[Step]()
        for item in self.dropped.values():
            if item.why.rule:
                saved[item.why.rule.step] += item.file.size
        for item in self.items.values():
            saved.update(item.saved)
        return saved

    def may_change(self, item: Item) -> bool:
        """Say whether an item may be dropped or rewritten."""
        return item.is_deployed or not self.only_adds

    def with_items(self, items: Iterable[Item], tree: Inventory | None = None) -> "Plan":
        """Return the plan with these items in place of its own. `tree` replaces what it knows
        besides the files. If neither differs, the analysis is kept with all it has worked out."""
        by_path = {item.file.path: item for item in items}
        tree = (tree or self.tree).with_files(item.file for item in by_path.values())
        analysis = self.analysis
        if tree != self.tree:
            analysis = dataclasses.replace(analysis, tree=tree)
        return dataclasses.replace(self, items=by_path, analysis=analysis)

    def with_rules(self, rules: Rules) -> "Plan":
        """Return a plan that has not been trimmed yet, under other rules."""
        analysis = dataclasses.replace(self.analysis, rules=rules)
        return dataclasses.replace(self, analysis=analysis, untrimmed=analysis)


def copied(origin: Origin, path: str) -> Item:
    """Return the item that copies a file to `path`. What was behind a link becomes a plain file,
    and a program gets its execute permission."""
    file = replace(origin.file, path=path, link=None, origin=None, lacks_exec_bit=False)
    return Item(file, origin)


def copy_of(source: Analysis, label: Label | None = None, only_adds: bool = False) -> Plan:
    """Return the plan that writes the source as it is. Every other plan is made from this one."""
    items = {file.path: copied(Origin(file), file.path) for file in source.tree.files}
    hip_label = label.version if label and label.is_hip else None
    tree = dataclasses.replace(
        source.tree.with_files(item.file for item in items.values()),
        # It will no longer be the archive, or the lone file, that it came as.
        kind="directory",
        download_size=None,
        layout_fault=None,
        sha256=None,
        packing=Packing(),
        hip_version=source.versions.hip or hip_label,
        hazards=tuple(
            h for h in source.tree.hazards if not (h.in_tree and version_control_of(h.path))
        ),
        version_control=(),
    )
    analysis = dataclasses.replace(source, tree=tree)
    return Plan(
        items,
        analysis,
        analysis,
        source.versions,
        label,
        only_adds,
        version_control=source.tree.version_control,
    )
