"""Tells a Linux SDK that has no use for device code from a tree that has lost it."""

from sdkverify.analysis.families.toolchain import CLANG
from sdkverify.analysis.graph import Graph
from sdkverify.model import Inventory
from sdkverify.rocm.libraries import is_rocm_library, is_runtime_part
from sdkverify.rocm.platforms import LINUX


def is_bare_sdk(tree: Inventory, graph: Graph) -> bool:
    """Say whether a Linux tree is just the runtime with what it loads, or that and a compiler.

    A compiler comes with any number of tools and libraries. None may be ROCm's, or use ROCm's.
    """
    if tree.platform is not LINUX or not tree.ships_runtime:
        return False
    parts = [file.path for file, _ in tree.modules if is_runtime_part(file.path)]
    runtime = {*parts, *(path for part in parts for path in graph.reach(part))}
    runtime |= {
        path for need in graph.by("named") if need.source in runtime for path in need.targets
    }
    others = [(file, module) for file, module in tree.modules if file.path not in runtime]
    has_compiler = any(CLANG.fullmatch(file.name) for file, _ in others)
    named = [file.name for file, _ in others]
    named += (wanted.name for _, module in others for wanted in module.imports)
    return not others or (has_compiler and not any(map(is_rocm_library, named)))
