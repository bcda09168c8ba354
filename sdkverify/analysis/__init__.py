"""Works out what follows from a tree and its rules: needs, served GPUs and dropped files."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from sdkverify.analysis.bare_sdk import is_bare_sdk
from sdkverify.analysis.coverage import Coverage
from sdkverify.analysis.graph import Graph
from sdkverify.analysis.need import DLL_HOWS
from sdkverify.analysis.runtimes import Runtimes
from sdkverify.analysis.selection import Selection, select
from sdkverify.analysis.versions import detect_versions
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules
from sdkverify.results import Examined, Versions
from sdkverify.rocm.libraries import (
    HIPRTC,
    compiles_with,
    is_dll_of,
    is_library_name,
    is_runtime,
    is_runtime_part,
    library_of,
)
from sdkverify.rocm.tensile import part_of


@dataclass(frozen=True)
class Analysis:
    """One tree under one set of rules, with the `companions` that users unpack over it.

    `importers` is the application, if the tree is an SDK that it is deployed from.
    Each property is a pure function of these, and is worked out when it is first asked for.
    """

    tree: Inventory
    rules: Rules
    companions: tuple[Inventory, ...] = ()
    importers: Inventory | None = None

    @cached_property
    def inventory(self) -> Inventory:
        """The tree with its companions."""
        return self.tree.over(self.companions)

    @property
    def files(self) -> tuple[File, ...]:
        return self.inventory.files

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.inventory, self.rules, self.importers)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.inventory, self.graph)

    @cached_property
    def selection(self) -> Selection:
        """What the rules would drop."""
        return select(self.inventory, self.graph, self.rules)

    @cached_property
    def versions(self) -> Versions:
        """The versions that the files state."""
        return detect_versions(self.inventory)

    @property
    def hip_version(self) -> str | None:
        """The HIP version, also where the files that stated it were trimmed away."""
        return self.tree.hip_version or self.versions.hip

    @cached_property
    def runtimes(self) -> Runtimes:
        """The HIP runtimes that will load the device code."""
        return Runtimes(self.inventory, self.graph, self.hip_version)

    @cached_property
    def builds(self) -> dict[str, list[str]]:
        """The paths of the libraries, by their names without any version."""
        builds = defaultdict(list)
        for file, _ in self.inventory.modules:
            if is_library_name(file.path):
                builds[library_of(file.path)].append(file.path)
        return builds

    @cached_property
    def compilers(self) -> set[str]:
        """The modules that compile kernels with hiprtc, and so may serve GPUs without code."""
        needs = (need for need in self.graph.by(*DLL_HOWS) if not is_runtime(need.source))
        return {n.source for n in needs if is_dll_of(n.name, HIPRTC) or compiles_with(n.symbols)}

    @property
    def needs_no_device_code(self) -> bool:
        """Whether the tree works without device code: it uses hiprtc, or is a bare SDK."""
        modules = [file.path for file, _ in self.inventory.modules]
        is_only_runtime = bool(modules) and all(map(is_runtime_part, modules))
        return bool(self.compilers) or is_only_runtime or is_bare_sdk(self.tree, self.graph)

    @cached_property
    def examined(self) -> Examined:
        return count_examined(self.files)


def count_examined(files: tuple[File, ...]) -> Examined:
    """Count the files, and the modules, bundles and Tensile masters among them."""
    return Examined(
        files=len(files),
        modules=sum(file.module is not None for file in files),
        bundles=sum(len(file.all_bundles) for file in files),
        indexes=sum(part_of(file.name) == "master" for file in files if file.index),
    )
