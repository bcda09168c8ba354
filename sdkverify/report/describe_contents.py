"""Describes the results of `bundles` and `dlls`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sdkverify.base.names import folder_of, name_of
from sdkverify.base.text import count, format_size, short_list
from sdkverify.report.document import Block, Lines, Row, Styled, Table, TableCell
from sdkverify.report.parts import under_folders
from sdkverify.results import ArchSizes, BundleRow, BundlesResult, DllsResult, ModuleRow, NeedRow
from sdkverify.rocm.gpus import oldest_first
from sdkverify.rocm.libraries import hip_majors, is_rocm_library
from sdkverify.rocm.platforms import PLATFORMS, Platform

_SUPPLIERS = {"machine": "the user's machine", "torch": "comes with torch"}


def bundles_blocks(result: BundlesResult, list_all: bool) -> Iterator[Block]:
    """Yield the table of sizes by arch, and with `list_all`, those of each archive's bundles."""
    mark = Styled(f"NOT {(result.require or '').upper()}", "bad")
    wrong = {e.arch for row in result.bundles if row.verdict == "wrong" for e in row.entries}
    headers = ["arch", ".co files", "stored", "embedded", "all, uncompressed"]
    rows: list[Row] = [
        [arch, *_arch_cells(result.archs[arch]), mark if arch in wrong else ""]
        for arch in oldest_first(result.archs)
    ]
    yield Table("", [*headers, "bundles", "verdict"], "lrrrrll", rows)
    if result.exempt:
        yield Lines([f"{count(result.exempt, 'bundle')} exempt: upstream does not compress them"])
    if list_all:
        by_archives = defaultdict(list)
        for row in result.bundles:
            by_archives[row.archives].append(_bundle_row(row, mark))
        headers = ["file", "kind", "stored", "raw", "archs", "verdict"]
        for archives, files in by_archives.items():
            title = _title("Bundles", archives)
            yield Table(title, headers, "llrrll", list(under_folders(files)), detail=True)


def _title(text: str, archives: Sequence[str]) -> str:
    """Return a table's title, with the archives that have its rows unless all of them do."""
    return f"{text}, only in {short_list(archives, 3)}" if archives else text


def _arch_cells(sizes: ArchSizes) -> list[str]:
    methods = (
        f"{number} {'plain' if method == 'none' else method}"
        for method, number in sorted(sizes.methods.items())
    )
    return [
        str(sizes.co_files) if sizes.co_files else "",
        format_size(sizes.co_bytes) if sizes.co_files else "",
        format_size(sizes.embedded_bytes) if sizes.embedded_bytes else "",
        format_size(sizes.code_bytes),
        ", ".join(methods),
    ]


def _bundle_row(row: BundleRow, mark: TableCell) -> tuple[str, list[TableCell]]:
    """Return one bundle's label and cells. `mark` is shown if it is wrongly compressed."""
    archs = list(dict.fromkeys(entry.arch for entry in row.entries))
    holds = archs[0] if len(archs) == 1 else count(len(archs), "arch")
    if kernels := [entry.kernels for entry in row.entries if entry.kernels is not None]:
        holds += f", {count(sum(kernels), 'kernel')}"
    label = f"{row.path}@{row.offset}" if row.offset else row.path
    return label, [
        f"{row.compression} v{row.ccob_version}" if row.ccob_version else row.container,
        format_size(row.size),
        format_size(row.uncompressed_size),
        holds,
        {"wrong": mark, "exempt": "exempt"}.get(row.verdict or "", ""),
    ]


def dlls_blocks(result: DllsResult) -> Iterator[Block]:
    """Yield a table for each folder, of its modules and the libraries that they need."""
    platform = PLATFORMS[result.platform]
    outside = (need.name for row in result.modules for need in row.needs if not need.resolved)
    rocm = " and ".join(map(str, hip_majors(outside)))
    by_folder = defaultdict[tuple[str, tuple[str, ...]], list[Row]](list)
    for module in result.modules:
        by_folder[folder_of(module.path), module.archives] += _module_rows(module, platform, rocm)
    for (folder, archives), rows in by_folder.items():
        title = _title(f"In {folder}/" if folder else "At the top", archives)
        yield Table(
            title,
            [f"module, and its {platform.libraries}", "how", "resolves to"],
            "lll",
            rows,
            detail=True,
        )


def _module_rows(module: ModuleRow, platform: Platform, rocm: str) -> Iterator[Row]:
    """Yield a module's row, one for each library that it needs, and one for the system's own."""
    suffix = f"suffix {module.suffix}" if module.suffix else ""
    yield [name_of(module.path), module.machine, suffix]
    for need in module.needs:
        if need.kind != "system":
            yield [Styled(need.name, "item"), need.how, _place(module, need, rocm)]
    if system := [need for need in module.needs if need.kind == "system"]:
        label = system[0].name if len(system) == 1 else f"{len(system)} system {platform.libraries}"
        hows = ", ".join(dict.fromkeys(need.how for need in system))
        yield [Styled(label, "item"), hows, platform.title]


def _place(module: ModuleRow, need: NeedRow, rocm: str) -> TableCell:
    """Return where a module's library comes from. `rocm` is the major version that users need."""
    if need.kind == "machine" and rocm and is_rocm_library(need.name):
        return f"the user's machine (HIP {rocm})"
    if need.kind == "missing":
        return Styled("MISSING", "bad")
    place = need.resolved or _SUPPLIERS.get(need.kind, "external")
    if need.kind == "unknown":
        return f"{place} (name unknown)"
    is_beside = need.resolved and folder_of(need.resolved) == folder_of(module.path)
    return "beside it" if is_beside else place
