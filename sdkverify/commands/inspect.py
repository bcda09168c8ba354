"""The `inspect` command."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from sdkverify.analysis import Analysis, count_examined
from sdkverify.analysis.floor import floor_of
from sdkverify.analysis.release import parts_with
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.review import review
from sdkverify.commands.reading import Reading, archive_rows
from sdkverify.commands.rows import largest
from sdkverify.diffing.groups import group_files
from sdkverify.model import File, Inventory, ReleaseInfo
from sdkverify.planning.advice import advice_for, downloads_of
from sdkverify.planning.plan import copy_of
from sdkverify.policy.rules import Rules
from sdkverify.results import Advice, Cell, Group, InspectResult, Versions
from sdkverify.rocm.archs import is_concrete, members
from sdkverify.rocm.gpus import PRODUCTS, oldest_first


def inspect(source: StrPath = ".", *, progress: Progress = no_progress) -> InspectResult:
    """Describe a source or a manifest: versions, GPUs, sizes, and what users must supply.

    A folder of archives or manifests is described as one release, and one part of a split together
    with the parts that it is unpacked over.
    """
    release = Reading(Rules(), progress, estimates=True, takes_manifests=True).release([source])
    analyses, trees = [each.analysis for each in release.main_installs], release.trees.values()
    files = release.files
    downloads = Counter[str]()
    for tree in (*trees, *release.siblings.values()):
        downloads.update(downloads_of(tree.files))
    served = members(sorted({arch for each in analyses for arch in each.coverage.archs}))
    return InspectResult(
        source=os.fspath(source),
        platform=analyses[0].tree.platform.name,
        examined=count_examined(files),
        findings=tuple(replace(each, severity="note") for each in review(release, "inspect")),
        versions=Versions(
            rocm=_each_once(each.versions.rocm for each in analyses) or None,
            hip=_each_once(each.versions.hip for each in analyses) or None,
        ),
        size=sum(file.size for file in files),
        matrix=_matrix(analyses),
        groups=size_groups(files, downloads),
        needs_from_machine=_united(each.graph.from_machine() for each in analyses),
        comes_with_torch=_united(each.graph.from_torch() for each in analyses),
        floor=floor_of(*analyses),
        gpus={arch: PRODUCTS.get(arch, ()) for arch in oldest_first(filter(is_concrete, served))},
        compiles_at_run_time=any(each.compilers for each in analyses),
        gemm=_gemm(analyses),
        uncompressed_code=sum(
            bundle.size
            for file in files
            for bundle in file.bundles
            if bundle.compression == "none" and (file.module or is_judged(file, bundle))
        ),
        archives=archive_rows(source, release),
        releases=_releases(trees),
        meta=_meta([tree.meta for tree in trees]),
        unpacked_with=tuple(release.siblings),
        download=sum(map(_download_of, (*trees, *release.siblings.values()))),
        advice=_advice(analyses, is_split=any(map(parts_with, trees))),
    )


def _advice(analyses: Iterable[Analysis], is_split: bool) -> tuple[Advice, ...]:
    """Return what could go. A split's archives share files, so no arch of one is surplus."""
    plans = [copy_of(analysis) for analysis in analyses]
    return advice_for([plan.with_rules(Rules()) for plan in plans] if is_split else plans)


def _download_of(tree: Inventory) -> int:
    """Return the size of a compressed archive, or else about that of the tree as a tar.gz."""
    is_compressed = tree.kind != "file" and not tree.name.lower().endswith(".tar")
    if tree.download_size and is_compressed:
        return tree.download_size
    return sum(downloads_of(tree.files).values())


def _united(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """Return the items of all these lists, each once."""
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _each_once(values: Iterable[str | None]) -> str:
    """Return the value that the archives agree on, or else each of theirs, as "7.1 / 7.2"."""
    return " / ".join(dict.fromkeys(filter(None, values)))


def _meta(tables: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Return the `meta` tables of several archives as one."""
    return {key: _each_once(table.get(key) for table in tables) for key in _united(tables)}


def _releases(trees: Iterable[Inventory]) -> tuple[ReleaseInfo, ...]:
    """Return what the manifests say, once for each product, version and platform."""
    alike = defaultdict(list)
    for info in filter(None, (tree.release for tree in trees)):
        alike[info.what, info.version, info.platform].append(info)
    return tuple(
        replace(
            infos[0],
            archs=_united(info.archs for info in infos),
            variant=_each_once(info.variant for info in infos),
            parts=_united(info.parts for info in infos),
            verified=all(info.verified for info in infos),
            waived=_united(info.waived for info in infos),
            tool=_each_once(info.tool for info in infos),
            meta=_meta([info.meta for info in infos]),
        )
        for infos in alike.values()
    )


def _matrix(analyses: Iterable[Analysis]) -> dict[str, dict[str, Cell]]:
    """Return the most code and data that any one archive has, by library and arch."""
    matrix = defaultdict[str, dict[str, Cell]](dict)
    for analysis in analyses:
        for library, row in analysis.coverage.matrix.items():
            known = matrix[library]
            for arch, cell in row.items():
                other = known.get(arch, cell)
                known[arch] = Cell(max(cell.code, other.code), max(cell.data, other.data))
    return dict(sorted(matrix.items()))


def _gemm(analyses: Iterable[Analysis]) -> dict[str, dict[str, dict[str, int]]]:
    """Return the most bytes of shards that any one archive has, by library, type and arch."""
    gemm: dict[str, dict[str, dict[str, int]]] = {}
    for analysis in analyses:
        for library, types in analysis.coverage.gemm.items():
            known_types = gemm.setdefault(library, {})
            for kind, sizes in types.items():
                known = known_types.setdefault(kind, {})
                known |= {arch: max(size, known.get(arch, 0)) for arch, size in sizes.items()}
    return gemm


def size_groups(files: Sequence[File], downloads: Mapping[str, int]) -> tuple[Group, ...]:
    """Return the folders with their sizes and largest files, the largest folder first.

    A path that several archives have counts for each of them, and is listed once.
    """
    sizes = Counter[str]()
    for file in files:
        sizes[file.path] += file.size
    group_of = group_files(sizes)
    by_group = defaultdict(list)
    for file in sorted(files, key=lambda file: file.size):
        by_group[group_of[file.path]].append(file)
    groups = []
    for path, held in by_group.items():
        distinct = {file.path: file for file in held}.values()
        listed = largest(sorted(distinct, key=lambda file: file.path), 12, downloads)
        download = sum(downloads.get(file.path, 0) for file in distinct) if downloads else None
        groups.append(Group(path, sum(f.size for f in held), len(held), tuple(listed), download))
    return tuple(sorted(groups, key=lambda group: (-group.size, group.path)))
