"""What a check looks at: an inventory, and all that follows from it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules
from sdkverify.results import Examined, Versions
from sdkverify.rocm.tensile import is_index
from sdkverify.sdk.coverage import Coverage
from sdkverify.sdk.graph import Graph
from sdkverify.sdk.selection import Selection, select
from sdkverify.sdk.versions import detect_versions


@dataclass(frozen=True)
class Sdk:
    """One tree under one set of rules.

    own: the tree itself, without the `companions` that users unpack over it.
    ruled: whether the user gave rules.
    untrimmed: the tree that this one was trimmed from, and `rewritten`, the indexes that changed.
    label: the version that the archive will be named with; `label_is_hip` if it is HIP's.
    """

    own: Inventory
    rules: Rules
    ruled: bool = True
    companions: Sequence[Inventory] = ()
    untrimmed: "Sdk | None" = None
    rewritten: tuple[str, ...] = ()
    label: str | None = None
    label_is_hip: bool = False

    @cached_property
    def inventory(self) -> Inventory:
        """The tree with its companions. Where they share a path, the tree's own file counts."""
        if not self.companions:
            return self.own
        added = {f.path.lower(): f for other in reversed(self.companions) for f in other.files}
        files = [*self.own.files, *(f for f in added.values() if not self.own.find(f.path))]
        return dataclasses.replace(
            self.own,
            files=tuple(sorted(files, key=lambda file: file.path)),
            hazards=sum((other.hazards for other in self.companions), self.own.hazards),
        )

    @property
    def files(self) -> tuple[File, ...]:
        return self.inventory.files

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.inventory, self.rules)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.inventory, self.graph)

    @cached_property
    def selection(self) -> Selection:
        return select(self.inventory, self.graph, self.rules)

    @cached_property
    def versions(self) -> Versions:
        """A trim may drop the headers, so the tree that it started from is asked."""
        return self.untrimmed.versions if self.untrimmed else detect_versions(self.inventory)

    @property
    def hip_version(self) -> str | None:
        return self.versions.hip or (self.label if self.label_is_hip else None)

    @cached_property
    def examined(self) -> Examined:
        indexes = (file for file in self.files if file.index and is_index(file.path))
        return Examined(
            files=len(self.files),
            modules=len(self.inventory.modules),
            bundles=sum(len(file.bundles) for file in self.files),
            indexes=sum("mapping" not in file.name.lower() for file in indexes),
        )
