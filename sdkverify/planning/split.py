"""Turns one plan into those of several archives, for --split."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from sdkverify.analysis.selection import select
from sdkverify.errors import SdkVerifyError
from sdkverify.planning.plan import Plan
from sdkverify.policy import Rules
from sdkverify.policy.rules import Archs
from sdkverify.rocm.archs import family_of, is_concrete, is_named, runs_on

RUNTIME, DEV = "runtime", "dev"


def archs_served(plan: Plan) -> tuple[str, ...]:
    """Return the promised archs, or else the GPUs that the tree has code for.

    A deployed application serves only the archs of its own code, whatever the SDK's DLLs hold.
    """
    if plan.rules.package.archs:
        return plan.rules.package.archs
    own = plan.deployment.archs if plan.deployment else ()
    found = [
        arch for arch in plan.analysis.coverage.concrete_archs if not own or runs_on(own, arch)
    ]
    return tuple(sorted({*found, *filter(is_concrete, own)}))


def archs_to_split(plan: Plan) -> tuple[str, ...]:
    """Return the archs that get an archive when none are promised.

    A generic target gets one too if it serves further GPUs. With Tensile data, which is made for
    each GPU, it cannot.
    """
    archs = archs_served(plan)
    if plan.analysis.graph.tensile.sets:
        return archs
    own = plan.deployment.archs if plan.deployment else ()
    held = filter(is_named, own or plan.analysis.coverage.archs)
    return tuple(sorted({*archs, *(arch for arch in held if not runs_on(archs, arch))}))


def split_by_arch(plan: Plan, archs: tuple[str, ...]) -> list[Plan]:
    """Return a plan for each arch or family, whose rules promise it and drop the others."""
    if not archs:
        raise SdkVerifyError("there is no device code to split by; pass --archs")
    rules, groups = plan.rules, defaultdict(list)
    for arch in archs:
        groups[family_of(arch) if "family" in rules.package.split else arch].append(arch)
    trim = replace(rules.trim, drop_other_archs=True)
    packages = (replace(rules.package, archs=Archs(group)) for group in groups.values())
    return [plan.with_rules(replace(rules, package=package, trim=trim)) for package in packages]


def split_runtime(plan: Plan, preset: Rules) -> list[Plan]:
    """Return the plan of the files that the `runtime` preset keeps, and that of the rest, which is
    unpacked over the first."""
    whole = plan.analysis
    for_dev = select(whole.inventory, whole.graph, replace(preset, dlls=whole.rules.dlls)).dropped
    runtime = _part(plan, RUNTIME, lambda path: path not in for_dev)
    dev = _part(plan, DEV, lambda path: path in for_dev)
    if not runtime.tree.modules or not dev.items:
        empty = DEV if runtime.tree.modules else RUNTIME
        raise SdkVerifyError(
            f"the {empty} archive of {plan.tree.name} would be empty; --split runtime is for an "
            "SDK, with its DLLs in bin/"
        )
    over_runtime = dataclasses.replace(dev.analysis, companions=(runtime.tree, *whole.companions))
    # What the rules dropped is counted once, with the part that they are judged on.
    return [
        dataclasses.replace(runtime, dropped={}),
        dataclasses.replace(dev, analysis=over_runtime),
    ]


def _part(plan: Plan, name: str, holds: Callable[[str], bool]) -> Plan:
    """Return the plan of only the files and empty folders that a part holds."""
    items = [item for path, item in plan.items.items() if holds(path)]
    folders = tuple(filter(holds, plan.tree.empty_folders))
    part = plan.with_items(items, dataclasses.replace(plan.tree, empty_folders=folders))
    while stranded := set(part.tree.stranded_links()):  # a link goes with what it leads to
        links = tuple(link for link in part.tree.links if link.path not in stranded)
        part = part.with_items(items, dataclasses.replace(part.tree, links=links))
    return dataclasses.replace(part, part=name)
