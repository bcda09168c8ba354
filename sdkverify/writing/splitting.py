"""--split: which archives one tree becomes."""

import dataclasses
from collections import defaultdict

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.selection import select
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.policy import Rules
from sdkverify.policy.rules import Archs
from sdkverify.rocm.archs import family_of, is_concrete, is_named, runs_on


def archs_served(sdk: Analysis, own: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The promised archs, else the GPUs found. A deployed application serves only its `own`."""
    if sdk.rules.package.archs:
        return sdk.rules.package.archs
    found = (arch for arch in sdk.coverage.concrete_archs if not own or runs_on(own, arch))
    return tuple(sorted({*found, *filter(is_concrete, own)}))


def archs_to_split(sdk: Analysis, own: tuple[str, ...]) -> tuple[str, ...]:
    """A generic target gets an archive too if it serves further GPUs, which with Tensile data, made
    for each GPU, it cannot."""
    archs = archs_served(sdk, own)
    if sdk.graph.tensile.sets:
        return archs
    generics = (arch for arch in own or sdk.coverage.archs if is_named(arch))
    return tuple(sorted({*archs, *(arch for arch in generics if not runs_on(archs, arch))}))


def by_arch(rules: Rules, archs: tuple[str, ...]) -> list[Rules]:
    """The rules of each archive, which promise its own archs and drop the others."""
    if not archs:
        raise SdkVerifyError("there is no device code to split by; pass --archs")
    groups = defaultdict(list)
    for arch in archs:
        groups[family_of(arch) if "family" in rules.package.split else arch].append(arch)
    trim = replace(rules.trim, drop_other_archs=True)
    packages = (replace(rules.package, archs=Archs(group)) for group in groups.values())
    return [replace(rules, package=package, trim=trim) for package in packages]


def runtime_and_dev(whole: Analysis, preset: Rules) -> tuple[Analysis, Analysis]:
    """The files that the `runtime` preset keeps, and the rest with those as its companion."""
    others = select(whole.inventory, whole.graph, replace(preset, dlls=whole.rules.dlls)).dropped
    tree = whole.tree
    runtime = _part(tree, {path for path in _paths(tree) if path not in others})
    dev = _part(tree, _paths(tree) & others.keys())
    if not runtime.modules or not dev.files:
        empty = "dev" if runtime.modules else "runtime"
        raise SdkVerifyError(
            f"the {empty} archive of {tree.name} would be empty; --split runtime is for an SDK, "
            "with its DLLs in bin/"
        )
    return (
        dataclasses.replace(whole, tree=runtime),
        dataclasses.replace(whole, tree=dev, companions=[runtime, *whole.companions]),
    )


def _paths(tree: Inventory) -> set[str]:
    return {*(file.path for file in tree.files), *tree.empty_folders}


def _part(tree: Inventory, paths: set[str]) -> Inventory:
    files = tuple(file for file in tree.files if file.path in paths)
    empty = tuple(folder for folder in tree.empty_folders if folder in paths)
    return dataclasses.replace(tree, files=files, empty_folders=empty)
