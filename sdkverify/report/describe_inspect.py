"""Describes the result of `inspect`: versions, GPUs, what each library has for them, and sizes."""

import heapq
from collections.abc import Iterator

from sdkverify import results
from sdkverify.base.names import name_of
from sdkverify.base.text import count, format_size, short_list
from sdkverify.model import ReleaseInfo
from sdkverify.report.document import Block, Listing, Row, Styled, Table, TableCell, Tile, Treemap
from sdkverify.report.parts import download_cell, head_and_rest, more, under_folders
from sdkverify.results import Group, InspectResult
from sdkverify.rocm.archs import runs_on
from sdkverify.rocm.gpus import fold, oldest_first
from sdkverify.rocm.libraries import hip_majors
from sdkverify.rocm.platforms import LINUX, PLATFORMS

_GROUPS, _FILES = 12, 5
_WORTH_TELLING = 0.01  # of the tree


def inspect_lead(result: InspectResult) -> Iterator[str]:
    """Yield the lines to read first: versions, size, and what the machine must have."""
    yield from map(_release_line, result.releases)
    if result.archives:
        download = format_size(sum(archive.size for archive in result.archives))
        yield f"{count(len(result.archives), 'archive')}, {download} in all"
    if result.unpacked_with:
        yield f"Counted with {', '.join(result.unpacked_with)}, which it is unpacked over"
    rocm, hip = result.versions.rocm, result.versions.hip
    versions = f"HIP {hip or 'not stated'}"
    if rocm:
        versions = f"ROCm {rocm}, {versions}"
    sizes = f"{format_size(result.size)} in {count(result.examined.files, 'file')}"
    if result.download and not result.archives:
        sizes += f", about {format_size(result.download)} to download"
    yield f"{versions}; {sizes}"
    of_machine = [name for name in result.needs_from_machine if name not in result.comes_with_torch]
    platform = PLATFORMS[result.platform]
    if oldest := list(_versions_needed(result)):
        yield f"For {LINUX.title} with {', '.join(oldest)}"
    system = "the operating system" if result.archives else platform.title  # they may differ
    needs = ", ".join(of_machine) or f"only {system}"
    if not result.examined.modules:
        needs = f"unknown; no {platform.module}"
    yield f"Needs from the machine: {needs}"
    if result.comes_with_torch:
        yield f"Comes with torch: {', '.join(result.comes_with_torch)}"
    if result.compiles_at_run_time:
        yield "Compiles kernels at run time with hiprtc, so it may also serve other GPUs"
    share = result.uncompressed_code / (result.size or 1)
    if share >= _WORTH_TELLING:
        yield f"{format_size(result.uncompressed_code)} ({share:.0%}) is uncompressed GPU code"


def _release_line(info: ReleaseInfo) -> str:
    """Return what the manifests say of one product on one platform."""
    name = " ".join(filter(None, [info.what, info.version, info.variant and f"({info.variant})"]))
    parts = f" in {len(info.parts)} parts" if len(info.parts) > 1 else ""
    facts = [
        f"Release {name} for {PLATFORMS[info.platform].title}",
        f"packed{parts} by {info.tool}",
    ]
    facts.append("verified" if info.verified else "not verified")
    waived = f"; waived: {', '.join(info.waived)}" if info.waived else ""
    return ", ".join(facts) + waived


def release_notes(result: InspectResult) -> Table:
    """Return the table of a release's archives, for its users to choose and check a download."""
    rows: list[Row] = [
        [each.name, Listing(list(fold(each.archs)) or ["-"]), format_size(each.size), each.sha256]
        for each in result.archives
    ]
    return Table("Archives", ["archive", "GPUs", "size", "SHA-256"], "llrl", rows)


def _versions_needed(result: InspectResult) -> Iterator[str]:
    """Yield the HIP, glibc and libstdc++ that a Linux machine must have."""
    yield from (f"HIP {major}" for major in hip_majors(result.needs_from_machine))
    if result.floor.glibc:
        yield f"glibc {result.floor.glibc} or newer"
    if result.floor.glibcxx:
        yield f"a libstdc++ that has GLIBCXX_{result.floor.glibcxx}"


def inspect_blocks(result: InspectResult) -> Iterator[Block]:
    """Yield the detail: archives, pins, GPUs, code and data by library, GEMM types, and sizes."""
    yield release_notes(result).only([0, 2, 1])  # a digest is too wide for a terminal
    yield Table("Built from", ["name", "value"], "ll", list(result.meta.items()))
    yield _gpus(result)
    yield _matrix(result)
    for library, types in result.gemm.items():
        rows: list[Row] = [
            [arch, *(_gemm_cell(sizes.get(arch)) for sizes in types.values())]
            for arch in oldest_first(arch for sizes in types.values() for arch in sizes)
        ]
        align = "l" + "r" * len(types)
        yield Table(f"GEMM kernels of {library}, by input type", ["arch", *types], align, rows)
    is_estimated = any(group.download for group in result.groups)
    title = "What makes up the download" if is_estimated else "Where the bytes are"
    yield Treemap(title, [_group_tile(group) for group in result.groups])
    yield _groups(result)
    files = (file for group in result.groups for file in group.largest)
    least = sum(group.download or group.size for group in result.groups) / 200
    notable = (file for file in files if file.weight >= least)
    largest = heapq.nlargest(_FILES, notable, key=lambda file: file.weight)
    cells = ((f.path, [format_size(f.size), download_cell(f.download)]) for f in largest)
    rows = list(under_folders(cells))
    yield Table("Largest files", ["file", "size", "download"], "lrr", rows, detail=True)


def _gpus(result: InspectResult) -> Table:
    """Return the table of archs, with their products and the libraries that do not serve them."""

    def lacking(arch: str) -> list[str]:
        return [library for library, row in result.matrix.items() if not runs_on(row, arch)]

    rows: list[Row] = []
    for label, archs in fold(result.gpus, lacking).items():
        products = [product for arch in archs for product in result.gpus[arch]]
        gaps = Styled(short_list(lacking(archs[0]), 2), "bad")
        rows.append([label, gaps, Listing(products or ["(no name known)"])])
    return Table("GPUs", ["arch", "not served by", "products, among others"], "lll", rows)


def _matrix(result: InspectResult) -> Table:
    """Return the table of what each library has for each arch: code, data or both."""

    def column(arch: str) -> list[TableCell]:
        return [_matrix_cell(row.get(arch)) for row in result.matrix.values()]

    labels = fold((arch for row in result.matrix.values() for arch in row), column)
    rows = zip(result.matrix, *(column(archs[0]) for archs in labels.values()), strict=True)
    headers = ["library", *labels]
    return Table("Device code and data", headers, "l" * len(headers), list(rows))


def _matrix_cell(found: results.Cell | None) -> TableCell:
    if not found:
        return Styled("-", "none")
    if found.code and found.data:
        return Styled("code+data", "full")
    return Styled("code" if found.code else "data", "part")


def _gemm_cell(size: int | None) -> TableCell:
    return Styled("-", "none") if size is None else format_size(size)


def _groups(result: InspectResult) -> Table:
    """Return the table of the largest folders."""

    def row(label: str, *groups: Group) -> Row:
        size, files = sum(g.size for g in groups), sum(g.files for g in groups)
        download = download_cell(sum(g.download or 0 for g in groups) or None)
        return [
            label,
            format_size(size),
            f"{size / (result.size or 1):.1%}",
            download,
            f"{files:,}",
        ]

    notable = sum(group.size >= result.size / 1000 for group in result.groups)
    shown, rest = head_and_rest(result.groups, min(notable, _GROUPS))
    rows = [row(group.path, group) for group in shown]
    if rest:
        rows.append(row(more(rest, "folder"), *rest))
    headers = ["folder", "size", "share", "download", "files"]
    return Table("Largest folders", headers, "lrrrr", rows, detail=True)


def _group_tile(group: Group) -> Tile:
    """Return a folder's tile, as large as its download or, if that is not known, its size."""
    whole = group.size if group.download is None else group.download
    parts = [Tile(name_of(f.path), f.weight, format_size(f.weight)) for f in group.largest]
    if rest := whole - sum(part.size for part in parts):
        parts.append(Tile(count(group.files - len(parts), "more file"), rest, format_size(rest)))
    return Tile(group.path, whole, format_size(whole), parts=parts)
