"""Turns one plan into those of several archives, for --split."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from sdkverify.analysis.release import Release
from sdkverify.analysis.selection import select
from sdkverify.base.globs import Globs
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory, Packing, ReleaseInfo, Standing
from sdkverify.planning.plan import Part, Plan
from sdkverify.policy.rules import Rules
from sdkverify.rocm.archs import family_of, is_concrete, is_named, runs_on, serves_any

RUNTIME, DEV, HOST, DEVICE = "runtime", "dev", "host", "device"


def archs_served(plan: Plan) -> tuple[str, ...]:
    """Return the promised archs, or else the GPUs that the tree has code for.

    A deployed application serves only the archs of its own code, whatever the SDK's DLLs hold.
    """
    if plan.rules.package.archs:
        return plan.rules.package.archs
    own = plan.deployment.archs if plan.deployment else ()
    found = [
        arch
        for arch in plan.whole.analysis.coverage.concrete_archs
        if not own or runs_on(own, arch)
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
    rules = plan.rules.with_trim(drop_other_archs=True)
    return [plan.with_rules(rules.with_archs(group)) for group in _groups(rules, archs)]


def _groups(rules: Rules, archs: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the archs of each archive: one each for --split arch, and else a family."""
    if not archs:
        raise SdkVerifyError("there is no device code to split by; pass --archs")
    groups = defaultdict(list)
    for arch in archs:
        groups[arch if "arch" in rules.package.split else family_of(arch)].append(arch)
    return [tuple(group) for group in groups.values()]


class _Share(NamedTuple):
    """The paths that go to one part. `archs` are those of a device part."""

    name: str
    paths: Collection[str]
    archs: tuple[str, ...] = ()
    standing: Standing = "whole"


def split_into_parts(plan: Plan, runtime_preset: Rules) -> list[Plan]:
    """Return the parts that, unpacked together, are this plan. The base comes first.

    Each path goes to the first that claims it: a device part, a component, or the dev part. What is
    left is the base, which must stand alone.
    """
    split = plan.rules.package.split
    shares = _device_shares(plan) if "device" in split else []
    if "component" in split:
        shares += _component_shares(plan)
    if "runtime" in split:
        shares.append(_dev_share(plan, runtime_preset))
    name = RUNTIME if "runtime" in split else HOST if "device" in split else ""
    base = _Share(name, _paths(plan), standing="host" if "device" in split else "base")

    owners = {
        path: n for n, share in reversed(list(enumerate([*shares, base]))) for path in share.paths
    }
    paths = defaultdict[int, set[str]](set)
    for path in base.paths:
        paths[owners[path]].add(path)
    *others, first = (_part(plan, share, paths[n]) for n, share in enumerate([*shares, base]))
    _require_filled(plan, first, others)
    return [first, *others]


def packing_of(name: str, outputs: Mapping[str, Plan]) -> Packing:
    """Return what an output's manifest says of its split. `outputs` are all of them, by name.

    A part is unpacked over all other parts of its plan, but a device part over no other device
    part.
    """
    plan = outputs[name]
    promised = tuple(plan.rules.package.archs)
    if not plan.part or plan.part.standing != "whole":
        return Packing(promised, plan.part.standing if plan.part else "whole")
    kin = (other for other, part in outputs.items() if part.whole is plan.whole and other != name)
    over = (other for other in kin if not _name(plan) == _name(outputs[other]) == DEVICE)
    return Packing(promised, over=tuple(over))


def as_release(
    outputs: Mapping[str, Plan], rules: Rules, companions: tuple[Inventory, ...]
) -> Release:
    """Return the release that a build's outputs will be, as `verify` would read it."""
    names = tuple(outputs)
    trees = {
        name: dataclasses.replace(
            plan.tree, release=ReleaseInfo(parts=names), packing=packing_of(name, outputs)
        )
        for name, plan in outputs.items()
    }
    alone = {
        name: plan.analysis
        for name, plan in outputs.items()
        if not plan.part and plan.analysis.companions == companions
    }
    return Release(trees, rules, is_folder=True, companions=companions, analysed=alone)


def _name(plan: Plan) -> str:
    return plan.part.name if plan.part else ""


def _paths(plan: Plan) -> list[str]:
    return [*plan.items, *plan.tree.empty_folders]


def _device_shares(plan: Plan) -> list[_Share]:
    """Return for each family or arch the files that serve it and no other."""
    groups = _groups(plan.rules, plan.rules.package.archs or archs_to_split(plan))
    paths: dict[tuple[str, ...], set[str]] = {group: set() for group in groups}
    for arch_file in plan.analysis.graph.arch_files:
        served = [group for group in groups if serves_any(arch_file.archs, group)]
        if len(served) == 1:
            paths[served[0]].add(arch_file.file.path)
    return [_Share(DEVICE, own, group) for group, own in paths.items()]


def _component_shares(plan: Plan) -> list[_Share]:
    """Return for each component the files that its patterns match."""
    components, matched = plan.rules.component, defaultdict(list)
    patterns = Globs(glob for component in components for glob in component.paths)
    for path in _paths(plan):
        for glob in patterns.matching(path):
            matched[glob].append(path)
    return [
        _Share(component.name, [path for glob in component.paths for path in matched[glob]])
        for component in components
    ]


def _dev_share(plan: Plan, preset: Rules) -> _Share:
    """Return the files that the `runtime` preset drops."""
    whole = plan.analysis
    rules = replace(preset, dlls=whole.rules.dlls)
    return _Share(DEV, select(whole.inventory, whole.graph, rules).dropped.keys())


def _part(plan: Plan, share: _Share, paths: set[str]) -> Plan:
    """Return the plan of only these files and empty folders, and the links that lead to them."""
    items = [plan.items[path] for path in paths if path in plan.items]
    folders = tuple(folder for folder in plan.tree.empty_folders if folder in paths)
    part = plan.with_items(items, dataclasses.replace(plan.tree, empty_folders=folders))
    while stranded := set(part.tree.stranded_links()):
        links = tuple(link for link in part.tree.links if link.path not in stranded)
        part = part.with_items(items, dataclasses.replace(part.tree, links=links))
    rules = plan.rules.with_archs(share.archs) if share.archs else plan.rules
    analysis = dataclasses.replace(part.analysis, rules=rules)
    return dataclasses.replace(part, analysis=analysis, part=Part(share.name, plan, share.standing))


def _require_filled(plan: Plan, base: Plan, others: list[Plan]) -> None:
    """Refuse a split that would make an empty archive. One family may need no file of its own."""
    source, empty = plan.tree.name, [_name(part) for part in others if not part.items]
    if _name(base) == RUNTIME and (not base.tree.modules or DEV in empty):
        raise SdkVerifyError(
            f"the {DEV if base.tree.modules else RUNTIME} archive of {source} would be empty; "
            "--split runtime is for an SDK, with its libraries in bin/ or lib/"
        )
    if DEVICE in empty and not any(part.items for part in others if _name(part) == DEVICE):
        raise SdkVerifyError(
            f"{source} has no file that is for one GPU family alone; for the code inside its "
            "libraries, use --split family with --shrink"
        )
    if component := next((name for name in empty if name != DEVICE), None):
        raise SdkVerifyError(
            f"the component {component} would be empty: its paths match no file of {source} "
            "that an earlier part has not taken"
        )
    if not base.items:
        raise SdkVerifyError(f"the parts of {source} would leave no file for the base archive")
