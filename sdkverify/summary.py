"""The tables of `bundles`, `dlls` and `inspect`."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, cast

from sdkverify import names
from sdkverify.checks.bundles import is_judged
from sdkverify.coverage import code_by_arch, shares
from sdkverify.model import Bundle, File, LoadedHow
from sdkverify.needs import DLL_HOWS
from sdkverify.results import ArchSizes, BundleRow, EntryRow, Group, ModuleRow, NeedRow, SizedPath
from sdkverify.sdk import Sdk


def arch_sizes(sdk: Sdk) -> dict[str, ArchSizes]:
    co_files, co_bytes, code_bytes = Counter[str](), Counter[str](), Counter[str]()
    methods: dict[str, Counter[str]] = defaultdict(Counter)
    for file in sdk.files:
        for bundle in file.bundles:
            for arch, size in code_by_arch(bundle).items():
                code_bytes[arch] += size
                methods[arch][bundle.compression] += 1
        for arch, size in shares(file, file.size).items() if file.is_co else ():
            co_files[arch] += 1
            co_bytes[arch] += size
    return {
        arch: ArchSizes(co_files[arch], co_bytes[arch], code_bytes[arch], dict(methods[arch]))
        for arch in sorted(methods)
    }


def bundle_rows(sdk: Sdk) -> tuple[BundleRow, ...]:
    required = sdk.rules.bundles.compression

    def verdict(file: File, bundle: Bundle) -> Literal["ok", "wrong", "exempt"]:
        if not is_judged(file, bundle):
            return "exempt"
        return "ok" if bundle.compression == required else "wrong"

    return tuple(
        BundleRow(
            file.path,
            bundle.offset,
            bundle.container,
            bundle.ccob_version,
            bundle.compression,
            bundle.size,
            bundle.uncompressed_size,
            tuple(EntryRow(e.id, e.arch, e.size, e.kernels) for e in bundle.entries),
            verdict(file, bundle) if required else None,
        )
        for file in sdk.files
        for bundle in file.bundles
    )


def module_rows(sdk: Sdk) -> tuple[ModuleRow, ...]:
    needs = defaultdict(list)
    for need in sdk.graph.by(*DLL_HOWS):
        resolved = need.targets[0] if need.targets else None
        needs[need.source].append(
            NeedRow(need.name, cast(LoadedHow, need.how), resolved, need.kind)
        )
    return tuple(
        ModuleRow(
            f.path, module.machine, names.split_suffix(f.path)[1] or None, tuple(needs[f.path])
        )
        for f, module in sdk.inventory.modules
    )


def largest(files: Iterable[File], count: int) -> tuple[SizedPath, ...]:
    return tuple(SizedPath(f.path, f.size) for f in heapq.nlargest(count, files, lambda f: f.size))


def size_groups(sdk: Sdk) -> tuple[Group, ...]:
    by_group = defaultdict(list)
    for file in sdk.files:
        by_group[names.group_of(file.path)].append(file)
    groups = (
        Group(path, sum(file.size for file in files), len(files), largest(files, 12))
        for path, files in by_group.items()
    )
    return tuple(sorted(groups, key=lambda group: (-group.size, group.path)))
