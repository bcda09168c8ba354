"""What a check looks at: an inventory, and all that follows from it."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sdkverify.analysis.coverage import Coverage
from sdkverify.analysis.graph import Graph
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.analysis.selection import Selection, select
from sdkverify.analysis.versions import detect_versions
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules
from sdkverify.results import Archive, Examined, Run, Versions
from sdkverify.rocm.libraries import (
    HIPRTC,
    compiles_with,
    is_dll_of,
    is_runtime,
    is_runtime_part,
    major_minor,
)
from sdkverify.rocm.tensile import part_of


@dataclass
class Analysis:
    """One tree under one set of rules.

    own: the tree itself, without the `companions` that users unpack over it.
    ruled: whether the user gave rules.
    untrimmed: the tree that this one was trimmed from, and `rewritten`, the indexes that changed.
    label: the version that the archive will be named with; `label_is_hip` if it is HIP's.
    unshrunk: the files that --shrink left alone, with the reasons.
    deployed: whether SDKs were asked for what it needs. `supplied` has their versions, if the
        runtime is theirs, and `stranded` the split DLLs that cannot be made to find their packs.
    subject: what the command is about, and so must have been examined.
    archive, runs: what is learnt once the tree is packed, and under --run.
    """

    tree: Inventory
    rules: Rules
    ruled: bool = True
    companions: Sequence[Inventory] = ()
    untrimmed: "Analysis | None" = None
    rewritten: tuple[str, ...] = ()
    label: str | None = None
    label_is_hip: bool = False
    unshrunk: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    deployed: bool = False
    supplied: Versions = Versions()  # noqa: RUF009 - it is frozen
    stranded: Collection[str] = ()
    subject: Literal["all", "bundles", "dlls"] = "all"
    archive: Archive | None = None
    runs: tuple[Run, ...] | None = None

    @cached_property
    def inventory(self) -> Inventory:
        """The tree with its companions."""
        return self.tree.over(self.companions)

    def with_tree(self, tree: Inventory) -> "Analysis":
        """The same, of another tree. If no file differs, a graph that was built is kept."""
        other = dataclasses.replace(self, tree=tree)
        is_same = (tree.files, tree.empty_folders) == (self.tree.files, self.tree.empty_folders)
        if is_same and "graph" in vars(self):
            other.graph = self.graph
        return other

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
        if self.untrimmed:
            return self.untrimmed.versions
        own = detect_versions(self.inventory)
        if major_minor(own.hip) in (None, major_minor(self.supplied.hip)):
            return Versions(own.rocm or self.supplied.rocm, self.supplied.hip or own.hip)
        return own

    @cached_property
    def compilers(self) -> set[str]:
        """The modules that compile kernels with hiprtc, and so may serve GPUs without code."""
        needs = (need for need in self.graph.by(*DLL_HOWS) if not is_runtime(need.source))
        return {n.source for n in needs if is_dll_of(n.name, HIPRTC) or compiles_with(n.symbols)}

    @property
    def needs_no_device_code(self) -> bool:
        """Whether it serves any GPU without: by hiprtc, or by being only the runtime."""
        modules = [file.path for file, _ in self.inventory.modules]
        return bool(self.compilers) or (bool(modules) and all(map(is_runtime_part, modules)))

    @property
    def hip_version(self) -> str | None:
        return self.versions.hip or (self.label if self.label_is_hip else None)

    @cached_property
    def examined(self) -> Examined:
        return Examined(
            files=len(self.files),
            modules=len(self.inventory.modules),
            bundles=sum(len(file.bundles) for file in self.files),
            indexes=sum(part_of(file.name) == "master" for file in self.files if file.index),
        )
