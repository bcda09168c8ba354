"""Each command's result as a Report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sdkverify import results
from sdkverify.base.names import name_of
from sdkverify.base.sizes import format_size
from sdkverify.base.text import count
from sdkverify.report.describe_diff import diff_blocks
from sdkverify.report.document import Block, Findings, Lines, Report, Table, Tile, Treemap

_SCREEN = 12
_METHODS = {"none": "plain"}


def describe(result: results.Result, list_all: bool = False) -> Report:
    findings = Findings(result.findings)
    blocks: list[Block]
    match result:
        case results.BundlesResult():
            blocks = [*_bundles(result, list_all), findings]
        case results.DllsResult():
            blocks = [_dlls(result), findings]
        case results.InspectResult():
            blocks = [*_inspect(result), findings]
        case results.TrimResult():
            blocks = [*_trim(result), findings, _trim_outcome(result)]
        case results.PackResult():
            blocks = [findings, _pack(result)]
        case results.DiffResult():
            blocks = [findings, *diff_blocks(result)]
        case results.ExplainResult():
            return Report("explain", "", True, list(_explain(result.checks)), "")
        case _:
            blocks = [findings]
    shown = [b for b in blocks if (b.rows if isinstance(b, Table) else b[-1])]
    subject = result.source
    if isinstance(result, results.DiffResult):
        subject = f"{result.baseline} to {subject}"
    return Report(str(result.__struct_config__.tag), subject, result.ok, shown, _footer(result))


def _footer(result: results.Result) -> str:
    tally = Counter(finding.severity for finding in result.findings)
    parts = [count(tally[kind], kind) for kind in ("error", "warning", "note") if tally[kind]]
    parts += [f"{tally['waived']} waived"] * bool(tally["waived"])
    if not result.ok and not tally["error"]:
        parts.append("failed by --strict")
    seen = result.examined
    examined = [
        count(seen.modules, "PE file"),
        count(seen.bundles, "bundle"),
        count(seen.indexes, "Tensile index", "Tensile indexes"),
    ]
    if isinstance(result, results.VerifyResult) and result.kernels is not None:
        examined.append(count(result.kernels, "kernel"))
    if isinstance(result, results.PackResult) and not result.verified:
        parts.append("not verified (--no-verify)")
    nothing = "" if isinstance(result, results.InspectResult) else "no findings"
    return "; ".join(filter(None, [", ".join(parts) or nothing, f"examined {', '.join(examined)}"]))


def _bundles(result: results.BundlesResult, list_all: bool) -> Iterator[Block]:
    mark = f"NOT {(result.require or '').upper()}"
    wrong = {e.arch for row in result.bundles if row.verdict == "wrong" for e in row.entries}
    yield Table(
        "",
        ["arch", ".co files", "stored", "all code, uncompressed", "bundles", ""],
        "lrrrll",
        [
            [
                arch,
                str(sizes.co_files),
                format_size(sizes.co_bytes),
                format_size(sizes.code_bytes),
                ", ".join(
                    f"{number} {_METHODS.get(method, method)}"
                    for method, number in sorted(sizes.methods.items())
                ),
                mark if arch in wrong else "",
            ]
            for arch, sizes in result.archs.items()
        ],
    )
    if result.exempt:
        yield Lines([f"{count(result.exempt, 'bundle')} exempt: upstream does not compress them"])
    if list_all:
        rows = [
            [
                f"{row.path}@{row.offset}" if row.offset else row.path,
                f"{row.compression} v{row.ccob_version}" if row.ccob_version else row.container,
                format_size(row.size),
                format_size(row.uncompressed_size),
                _archs_of(row),
                {"wrong": mark, "exempt": "exempt"}.get(row.verdict or "", ""),
            ]
            for row in result.bundles
        ]
        yield Table("Bundles", ["file", "kind", "stored", "raw", "archs", ""], "llrrll", rows, True)


def _archs_of(row: results.BundleRow) -> str:
    archs = list(dict.fromkeys(entry.arch for entry in row.entries))
    kernels = [entry.kernels for entry in row.entries if entry.kernels is not None]
    text = archs[0] if len(archs) == 1 else count(len(archs), "arch", "archs")
    return f"{text}, {count(sum(kernels), 'kernel')}" if kernels else text


def _dlls(result: results.DllsResult) -> Table:
    where = {"system": "Windows", "machine": "the user's machine", "missing": "MISSING"}
    rows = []
    for module in result.modules:
        suffix = f"suffix {module.suffix}" if module.suffix else "no suffix"
        rows.append([module.path, module.machine, suffix])
        for need in module.needs:
            place = need.resolved or where.get(need.kind, "external")
            rows.append(
                [f"- {need.name}", need.how, place + " (name unknown)" * (need.kind == "unknown")]
            )
    return Table("", ["module, and its DLLs", "how", "resolves to"], "lll", rows, True)


def _inspect(result: results.InspectResult) -> Iterator[Block]:
    versions = result.versions
    yield Lines(
        [
            f"ROCm {versions.rocm or 'not stated'}, HIP {versions.hip or 'not stated'}; "
            f"{format_size(result.size)} in {count(result.examined.files, 'file')}",
            f"Needs from the machine: {', '.join(result.needs_from_machine) or 'only Windows'}",
        ]
    )
    archs = sorted({arch for row in result.matrix.values() for arch in row})

    def cell(found: results.Cell | None) -> str:
        return "+".join(["code"] * bool(found.code) + ["data"] * bool(found.data)) if found else "-"

    rows = [[name, *(cell(row.get(a)) for a in archs)] for name, row in result.matrix.items()]
    yield Table("Device code and Tensile data", ["library", *archs], "l" * (len(archs) + 1), rows)
    yield Treemap("Where the bytes are", [_group_tile(group) for group in result.groups])

    groups = [(group.path, group.size, group.files) for group in result.groups]
    if rest := groups[_SCREEN:]:
        groups[_SCREEN:] = [
            (f"({len(rest)} more)", sum(g[1] for g in rest), sum(g[2] for g in rest))
        ]
    rows = [[p, format_size(s), f"{s / (result.size or 1):.1%}", f"{n:,}"] for p, s, n in groups]
    yield Table("Largest groups", ["folder", "size", "share", "files"], "lrrr", rows, True)


def _group_tile(group: results.Group) -> Tile:
    parts = [Tile(name_of(file.path), file.size, format_size(file.size)) for file in group.largest]
    if rest := group.size - sum(part.size for part in parts):
        parts.append(Tile(count(group.files - len(parts), "more file"), rest, format_size(rest)))
    return Tile(group.path, group.size, format_size(group.size), parts=parts)


def _trim(result: results.TrimResult) -> Iterator[Block]:
    if why := result.why:
        lines = [f"{why.path} is {'kept' if why.kept else 'dropped'}: {why.rule}"]
        lines += [f"Needed by {' > '.join(chain)}" for chain in why.chains]
        yield Lines(lines if why.chains else [*lines, "No kept file needs it."])
        return
    by_rule = defaultdict(list)
    for file in result.dropped:
        by_rule[file.rule].append(file.size)
    ranked = sorted(by_rule.items(), key=lambda item: -sum(item[1]))
    rows = [[rule, f"{len(sizes):,}", format_size(sum(sizes))] for rule, sizes in ranked]
    yield Table("Dropped", ["by rule", "files", "size"], "lrr", rows)
    rows = [[file.path, format_size(file.size)] for file in result.followed[:_SCREEN]]
    if rest := result.followed[_SCREEN:]:
        rows.append([f"({len(rest):,} more)", format_size(sum(file.size for file in rest))])
    yield Table("Kept because kept files need them", ["file", "size"], "lr", rows, True)
    rows = [[file.path, format_size(file.size)] for file in result.largest]
    yield Table("Largest survivors", ["file", "size"], "lr", rows, True)


def _trim_outcome(result: results.TrimResult) -> Lines:
    sizes = f"{format_size(result.dropped_bytes)} in {count(len(result.dropped), 'file')}"
    kept = format_size(result.kept_bytes)
    if not result.ok:
        return Lines(["Refused: this trim would break what it keeps. Nothing was written."])
    if result.written is not None:
        return Lines([f"Dropped {sizes}; {kept} is in {result.written}"])
    return Lines([f"Would drop {sizes} and keep {kept}; pass --out or --in-place to do it"])


def _pack(result: results.PackResult) -> Lines:
    if not result.archive:
        return Lines(["Refused: nothing was written."])
    files = f"{count(result.examined.files, 'file')}, {format_size(result.kept_bytes)}"
    dropped = f"; dropped {format_size(result.dropped_bytes)}" * bool(result.dropped_bytes)
    return Lines(
        [
            f"Wrote {result.archive.path}",
            f"Packed {files}, into {format_size(result.archive.size)}{dropped}",
        ]
    )


def _explain(checks: Sequence[results.CheckInfo]) -> Iterator[Block]:
    if len(checks) > 1:
        yield Lines([f"{info.check}: {info.summary}" for info in checks])
        return
    info = checks[0]
    yield Lines([f"{info.check}: {info.summary}"])
    yield from [Lines([info.details])] if info.details else []
    yield Lines([f"Users see: {info.symptom}", f"Fix: {info.fix}"])
    waiver = [
        "[[waive]]",
        f'check = "{info.check}"',
        'path = "PATTERN"',
        'reason = "why it is safe"',
    ]
    if info.check != "capability-lost":
        yield Lines(["To waive it, add to the rules file:", *waiver])
