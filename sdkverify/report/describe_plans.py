"""The reports of `trim`, `deploy` and `pack`: what goes, what comes, and what was written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sdkverify.base.names import folder_of, name_of
from sdkverify.base.text import count, format_change, format_size, short_list
from sdkverify.report.document import Block, Findings, Lines, Listing, Table, TableCell
from sdkverify.report.parts import (
    CHANGE_HEADERS,
    STEPS,
    change_cells,
    head_and_rest,
    more,
    under_folders,
)
from sdkverify.results import (
    Added,
    DeployResult,
    PackResult,
    Rewritten,
    RuledFile,
    SizedPath,
    TrimResult,
    Why,
)
from sdkverify.rocm.gpus import folded
from sdkverify.rocm.libraries import is_library_name

_FILES, _ADDED, _LOOSE, _USERS = 12, 40, 3, 3
_HINT = "pass --out or --in-place to do it"
# The rules that a user may have set by a flag, and would not know by their keys.
_FLAGS = {
    "trim.gemm": "--gemm (trim.gemm)",
    "trim.drop_other_archs": "--shrink (trim.drop_other_archs)",
}


def trim_blocks(result: TrimResult) -> Iterator[Block]:
    if result.why:
        yield _why(result.why, "kept", "dropped")
    else:
        by_rule = defaultdict(list)
        for file in result.dropped:
            by_rule[file.rule].append(file)
        ranked = sorted(by_rule.items(), key=lambda item: -sum(file.size for file in item[1]))
        rows = [[_FLAGS.get(rule, rule), f"{len(fs):,}", *_sizes(fs)] for rule, fs in ranked]
        yield Table("Dropped", ["by rule", "files", "size", "download"], "lrrr", rows)
        yield _files("Kept because kept files need them", result.followed)
        yield from _savings(result)
        least = (result.download or 0) / 100
        yield _files("Largest survivors", [f for f in result.largest if f.weight >= least])
    yield Findings(result.findings)
    yield Lines([_trim_outcome(result), *_trim_download(result)])


def _trim_download(result: TrimResult) -> Iterator[str]:
    if result.ok and result.download:
        gone = result.dropped_download
        also = f"; what is dropped would add {format_size(gone)}" if gone else ""
        yield f"That is about {format_size(result.download)} to download{also}"


def _trim_outcome(result: TrimResult) -> str:
    if not result.ok:
        return "Refused: this trim would break what it keeps. Nothing was written."
    dropped = f"{format_size(result.dropped_bytes)} in {count(len(result.dropped), 'file')}"
    kept = format_size(result.kept_bytes)
    rewritten = count(len(result.rewritten), "file")
    if result.rewritten and not result.dropped:
        if result.written is None:
            return f"Would rewrite {rewritten} and keep {kept}; {_HINT}"
        return f"Rewrote {rewritten}; {kept} is in {result.written}"
    if result.written is None and not result.dropped:
        return f"Nothing to drop; would keep {kept}"
    if result.written is None:
        also = f", rewrite {rewritten}" if result.rewritten else ""
        return f"Would drop {dropped}{also} and keep {kept}; {_HINT}"
    also = f" and rewrote {rewritten}" if result.rewritten else ""
    return f"Dropped {dropped}{also}; {kept} is in {result.written}"


def deploy_blocks(result: DeployResult) -> Iterator[Block]:
    if result.why:
        yield _why(result.why, "included", "left out")
    else:
        yield _added(result.added)
        yield from _savings(result)
    yield Findings(result.findings)
    yield Lines([_deploy_outcome(result)])


def _deploy_outcome(result: DeployResult) -> str:
    if not result.ok:
        return "Refused: the application would not work. Nothing was written."
    added = f"{format_size(result.added_bytes)} in {count(len(result.added), 'file')}"
    if result.archs:
        added += f", for {folded(result.archs)}"
    if own := _own_edits(result):
        added += f", with edits to {short_list(own)}"
    if result.written is not None:
        return f"Added {added}; the application is in {result.written}"
    if not result.added and not result.rewritten:
        return "Nothing to add."
    return f"Would add {added}; {_HINT}"


def _own_edits(result: DeployResult | PackResult) -> list[str]:
    """Return a Linux application's rewritten files, whose run paths may be set unasked."""
    own = {file.path for file in result.rewritten} - {file.path for file in result.added}
    return sorted(own) if result.platform == "linux" else []


def pack_blocks(result: PackResult) -> Iterator[Block]:
    if result.why:
        yield _why(result.why, "included", "left out")
    if not result.archive:
        yield Lines(["Refused: nothing was written."])
        return
    if not result.why:
        yield _added(result.added)._replace(detail=True)
        yield from _savings(result)
    kept, archives = format_size(result.kept_bytes), result.archives
    size = format_size(sum(archive.size for archive in archives))
    if len(archives) == 1:
        lines = [f"Wrote {result.archive.path}"]
        total = f"Packed {count(result.examined.files, 'file')}, {kept}, into {size}"
    else:
        lines = [f"Wrote {archive.path} ({format_size(archive.size)})" for archive in archives]
        total = f"Packed {kept} into {len(archives)} archives, {size} in all"
    if result.added_bytes:
        total += f"; added {format_size(result.added_bytes)}"
    if result.dropped_bytes:
        total += f"; dropped {format_size(result.dropped_bytes)}"
    resized = {file.path for file in result.rewritten if file.new_size != file.old_size}
    if unlisted := [path for path in _own_edits(result) if path not in resized]:
        total += f"; edited {short_list(unlisted)}"
    wheels = (
        f"{wheel.path if len(archives) > 1 else 'The wheel'} "
        f"{'grew' if wheel.new_size > wheel.old_size else 'shrank'} from "
        f"{format_size(wheel.old_size)}: {format_change(wheel.old_size, wheel.new_size)}"
        for wheel in result.wheels
        if abs(wheel.new_size - wheel.old_size) >= wheel.old_size / 100
    )
    yield Lines([*lines, total, *wheels])


def _why(why: Why, kept: str, gone: str) -> Lines:
    chains = [f"Needed by {' > '.join(chain)}" for chain in why.chains]
    verdict = f"{why.path} is {kept if why.kept else gone}: {_FLAGS.get(why.rule, why.rule)}"
    return Lines([verdict, *(chains or [f"No {kept} file needs it."])])


def _files(title: str, files: Sequence[SizedPath | RuledFile]) -> Table:
    shown, rest = head_and_rest(files, _FILES)
    rows = list(under_folders((file.path, _sizes([file])) for file in shown))
    if rest:
        rows.append([more(rest, "file"), *_sizes(rest)])
    return Table(title, ["file", "size", "download"], "lrr", rows, detail=True)


def _sizes(files: Sequence[SizedPath | RuledFile]) -> list[str]:
    """Return the cells for what some files take on disk, and add to the download."""
    return [
        format_size(sum(f.size for f in files)),
        format_size(sum(f.download or 0 for f in files)),
    ]


def _savings(result: TrimResult | DeployResult | PackResult) -> Iterator[Block]:
    resized = (file for file in result.rewritten if file.new_size != file.old_size)
    ranked = sorted(resized, key=lambda file: file.new_size - file.old_size)
    shown, rest = head_and_rest(ranked, _FILES)
    rows = list(under_folders((_label(f), change_cells(f.old_size, f.new_size)) for f in shown))
    if rest:
        old, new = sum(f.old_size for f in rest), sum(f.new_size for f in rest)
        rows.append([more(rest, "file"), *change_cells(old, new)])
    is_split = isinstance(result, PackResult) and len(result.archives) > 1
    over = ", over all archives" if is_split else ""
    yield Table(f"Rewritten{over}", ["file", *CHANGE_HEADERS], "lrrr", rows, detail=True)
    saved = {step: size for step, size in result.saved.items() if size}
    if saved.keys() - {"rules"} or isinstance(result, DeployResult):  # the others say "dropped"
        rows = [[STEPS[step], format_size(saved[step])] for step in STEPS if step in saved]
        yield Table(f"Saved {format_size(sum(saved.values()))}{over}", ["by", "size"], "lr", rows)
    if result.hip_needed:
        yield Lines([f"The result needs HIP {result.hip_needed} or later, with zstd in its comgr."])


def _label(file: Rewritten | Added) -> str:
    """Return a file's path, with the archives of a split that have it like this, unless all do."""
    return file.path + _only_in(file)


def _only_in(file: Rewritten | Added) -> str:
    return f" (in {short_list(file.archives, 1)})" if file.archives else ""


def _added(added: Sequence[Added]) -> Table:
    """Return the table of what was added, largest first.

    Each binary has a row, and a folder's other files share one if they are many.
    """
    groups: list[list[Added]] = []
    data = defaultdict(list)
    for file in added:
        if is_library_name(file.path) or file.path.lower().endswith(".exe"):
            groups.append([file])
        else:
            data[folder_of(file.path), file.archives].append(file)
    for files in data.values():
        groups += [files] if len(files) > _LOOSE else [[file] for file in files]
    groups.sort(key=lambda files: -sum(file.size for file in files))
    shown, rest = head_and_rest(groups, _ADDED)
    rows = [_added_row(files) for files in shown]
    if others := [file for files in rest for file in files]:
        rows.append([more(others, "file"), format_size(sum(file.size for file in others)), ""])
    return Table("From the SDK", ["file", "size", "needed by"], "lrl", rows)


def _added_row(files: Sequence[Added]) -> list[TableCell]:
    label = _label(files[0])
    if len(files) > 1:
        label = f"{folder_of(files[0].path) or '.'}/ ({count(len(files), 'file')})"
        label += _only_in(files[0])
    needers = {user for file in files for user in file.needed_by} - {file.path for file in files}
    users, rest = head_and_rest(sorted({name_of(user) for user in needers}), _USERS)
    listing = Listing([*users, f"{len(rest):,} more"] if rest else users or ["--add"])
    return [label, format_size(sum(file.size for file in files)), listing]
