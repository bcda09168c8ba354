"""The check of device code that kpack moved out of its binary."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.base.text import some
from sdkverify.checks.registry import CHAIN, Problem, check
from sdkverify.policy.rules import Rules
from sdkverify.sdk import Sdk
from sdkverify.sdk.families.kpack import packed_code


@check("kpack-missing")
def kpack_missing(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A binary's device code was moved to kpacks that do not ship, or that do not hold it.

    Users see: hipErrorInvalidImage at the first kernel launch

    Fix: ship the .kpack folder of the same build (globs often skip it), or pass it with --with
    """
    absent = defaultdict(list)
    for need in sdk.graph.by("kpack"):
        file, packs = sdk.inventory.find(need.source), map(sdk.inventory.find, need.targets)
        readable = [pack for pack in packs if pack and pack.kpack]
        if need.kind == "missing":
            absent[need.name].append(need.source)
        elif file and file.marker and len(readable) == len(need.targets):
            code = packed_code(file.marker, readable)
            lacking = [index for index in file.marker.indexes if index not in code]
            if lacking or not code:
                keys = some([f"{file.marker.kernel_name}#{i}" for i in lacking or [0]], 3)
                yield Problem(
                    names.common_path(need.targets),
                    f"{CHAIN} looks for {keys}, which no pack holds",
                    paths=need.targets,
                    needed_by=[file.path],
                )
    for name, sources in absent.items():
        message = f"{CHAIN} loads its device code from there, and no such pack ships"
        yield Problem(name, message, needed_by=sources)
