"""What the commands return. `--format json` prints these as they stand; sizes are bytes."""

from typing import Literal

from msgspec import Struct

from sdkverify.model import Compression, Container, ReleaseInfo
from sdkverify.rocm.platforms import PlatformName

Severity = Literal["error", "warning", "note", "waived"]
NeedKind = Literal["shipped", "system", "machine", "external", "torch", "missing", "unknown"]
NeedHow = Literal["import", "delay", "loaded", "named"]  # the last, if only a string shows it
Cause = Literal["compression", "content", "files", "none"]
Probe = Literal["load", "unbundle", "kpack", "compile", "build"]
# What made a tree smaller: the keep and drop rules, other archs' files, other GEMM types, other
# archs' entries inside bundles, and zstd.
AdviceKind = Literal["unused", "debug", "shrink", "archs"]
Step = Literal["rules", "archs", "gemm", "entries", "compression"]


class Finding(Struct, frozen=True):
    """One cause. `path` is the missing DLL, the bad file, or the folder of the files in `paths`.
    `needed_by` has the files that suffer, and `symptom` what their users will see. `archives` names
    those of a split that it concerns, unless it concerns all."""

    check: str
    severity: Severity
    path: str
    paths: tuple[str, ...]
    needed_by: tuple[str, ...]
    message: str
    fix: str
    symptom: str = ""
    archs: tuple[str, ...] = ()
    archives: tuple[str, ...] = ()


class Examined(Struct, frozen=True):
    """How many files, modules, bundles and Tensile masters were read."""

    files: int = 0
    modules: int = 0
    bundles: int = 0
    indexes: int = 0


class Result(Struct, frozen=True, kw_only=True, tag_field="command"):
    """What every command returns. `ok` is false exactly when the command exits 1."""

    schema: Literal[1] = 1
    ok: bool = True
    source: str = ""
    platform: PlatformName = "windows"
    examined: Examined = Examined()
    findings: tuple[Finding, ...] = ()


class Run(Struct, frozen=True):
    """One question that --run put to shipped code. `arch` is null for the `load` probe."""

    probe: Probe
    path: str
    arch: str | None
    status: Literal["passed", "failed", "skipped"]
    detail: str


class Archive(Struct, frozen=True):
    """An archive of a release, and the GPUs that it is for."""

    path: str
    name: str
    size: int
    sha256: str
    archs: tuple[str, ...] = ()
    variant: str = ""


class VerifyResult(Result, frozen=True, kw_only=True, tag="verify"):
    """`kernels` is counted only by a deep run. `archives` are those of a folder that is a
    release."""

    kernels: int | None = None
    runs: tuple[Run, ...] = ()
    archives: tuple[Archive, ...] = ()


class ArchSizes(Struct, frozen=True):
    """Standalone .co files and their stored size, all uncompressed device code, and the number
    of bundles by method. `embedded_bytes` is the arch's share of what host binaries store."""

    co_files: int
    co_bytes: int
    code_bytes: int
    methods: dict[str, int]
    embedded_bytes: int = 0


class EntryRow(Struct, frozen=True):
    """One code object. A raw ELF has an empty ID. Only a deep run counts kernels."""

    id: str
    arch: str
    size: int
    kernels: int | None


class BundleRow(Struct, frozen=True):
    """One bundle. `verdict` is null unless a compression method was required. `archives` is as in a
    Finding."""

    path: str
    offset: int
    container: Container
    ccob_version: int | None
    compression: Compression
    size: int
    uncompressed_size: int
    entries: tuple[EntryRow, ...]
    verdict: Literal["ok", "wrong", "exempt"] | None
    archives: tuple[str, ...] = ()


class BundlesResult(Result, frozen=True, kw_only=True, tag="bundles"):
    """`exempt` counts the bundles that upstream builds uncompressed."""

    require: str | None
    exempt: int
    archs: dict[str, ArchSizes]
    bundles: tuple[BundleRow, ...]


class NeedRow(Struct, frozen=True):
    """One library that a module needs, and the shipped file that it resolves to."""

    name: str
    how: NeedHow
    resolved: str | None
    kind: NeedKind


class ModuleRow(Struct, frozen=True):
    """One program or library. `suffix` is the version in its name, such as 0716 or _7.
    `archives` is as in a Finding."""

    path: str
    machine: str
    suffix: str | None
    needs: tuple[NeedRow, ...]
    archives: tuple[str, ...] = ()


class DllsResult(Result, frozen=True, kw_only=True, tag="dlls"):
    """Each module, and where its libraries resolve."""

    modules: tuple[ModuleRow, ...]


class Versions(Struct, frozen=True):
    """The versions that a tree states."""

    rocm: str | None = None
    hip: str | None = None


class Cell(Struct, frozen=True):
    """Bytes of device code (uncompressed) and of data such as Tensile's (as stored), or 0."""

    code: int
    data: int


class SizedPath(Struct, frozen=True):
    """A file, its size, and about what it adds to a tar.gz if that is known."""

    path: str
    size: int
    download: int | None = None

    @property
    def weight(self) -> int:
        """The size that users pay for, as far as it is known."""
        return self.size if self.download is None else self.download


class Advice(Struct, frozen=True):
    """Something that could go, what that saves on disk and in a tar.gz, and `how` it is done.

    From a manifest `download` is null, and the `size` of a `shrink` is that of the code itself."""

    kind: AdviceKind
    paths: tuple[str, ...]
    size: int
    download: int | None
    how: str


class Group(Struct, frozen=True):
    """A folder without those below it that are groups too, and its largest files."""

    path: str
    size: int
    files: int
    largest: tuple[SizedPath, ...]
    download: int | None = None


class Floor(Struct, frozen=True):
    """The oldest glibc and libstdc++ that a Linux tree runs on, such as 2.34 and 3.4.30."""

    glibc: str | None = None
    glibcxx: str | None = None


class InspectResult(Result, frozen=True, kw_only=True, tag="inspect"):
    """An SDK at a glance. `gpus` has known products for each arch that any library serves, and
    `gemm` the bytes of Tensile shards by library, input type and arch. `uncompressed_code` is the
    GPU code of the kinds that --shrink compresses. `comes_with_torch` has those of
    `needs_from_machine` that a torch extension finds loaded.

    `archives` are those of a folder that is a release; sizes and counts are then sums over them.
    `releases` has what the manifests say, once for each product, version and platform, and `meta`
    what it was built from. `unpacked_with` names the parts that were counted with a single one.

    `download` is the size of the archives, or else about that of the tree as a tar.gz."""

    versions: Versions
    size: int
    matrix: dict[str, dict[str, Cell]]
    groups: tuple[Group, ...]
    needs_from_machine: tuple[str, ...]
    gpus: dict[str, tuple[str, ...]] = {}
    compiles_at_run_time: bool = False
    gemm: dict[str, dict[str, dict[str, int]]] = {}
    uncompressed_code: int = 0
    comes_with_torch: tuple[str, ...] = ()
    floor: Floor = Floor()
    archives: tuple[Archive, ...] = ()
    releases: tuple[ReleaseInfo, ...] = ()
    meta: dict[str, str] = {}
    unpacked_with: tuple[str, ...] = ()
    download: int | None = None
    advice: tuple[Advice, ...] = ()


class RuledFile(Struct, frozen=True):
    """A file and the rule that drops it."""

    path: str
    size: int
    rule: str
    download: int | None = None


class Why(Struct, frozen=True):
    """The rule that decides one file, every kept file that needs it, and the chain from each."""

    path: str
    kept: bool
    rule: str
    needed_by: tuple[str, ...]
    chains: tuple[tuple[str, ...], ...]


class Added(Struct, frozen=True):
    """A file taken from an SDK. `source` is its path there, and `archives` is as in a Finding."""

    path: str
    source: str
    size: int
    needed_by: tuple[str, ...]
    archives: tuple[str, ...] = ()


class Rewritten(Struct, frozen=True):
    """A file whose bytes were changed. `archives` is as in a Finding."""

    path: str
    old_size: int
    new_size: int
    archives: tuple[str, ...] = ()


class TrimResult(Result, frozen=True, kw_only=True, tag="trim"):
    """`followed` has the files kept only because kept files need them; `written` is the folder
    that now holds the result, if any. `hip_needed` is the oldest HIP version that reads the
    result's GPU code, and null unless --shrink compressed some. `download` is about the size of
    the result as a tar.gz, and `dropped_download` what the dropped files would add to that."""

    dropped: tuple[RuledFile, ...]
    dropped_bytes: int
    kept_bytes: int
    followed: tuple[RuledFile, ...]
    largest: tuple[SizedPath, ...]
    written: str | None
    why: Why | None
    rewritten: tuple[Rewritten, ...] = ()
    saved: dict[Step, int] = {}
    hip_needed: str | None = None
    download: int | None = None
    dropped_download: int | None = None
    advice: tuple[Advice, ...] = ()


class DeployResult(Result, frozen=True, kw_only=True, tag="deploy"):
    """`archs` are those whose data was taken, and empty for all. `written` is the folder that now
    holds the result, if any."""

    added: tuple[Added, ...]
    added_bytes: int
    archs: tuple[str, ...]
    rewritten: tuple[Rewritten, ...]
    saved: dict[Step, int]
    written: str | None
    why: Why | None
    hip_needed: str | None = None


class PackResult(Result, frozen=True, kw_only=True, tag="pack"):
    """`archive` is the first of `archives`, and null when the pack was refused. `verified` is
    false under --no-verify. The counts and sizes of a split are sums over its archives.
    `undated_headers` is always false, since files keep their dates.
    `wheels` has each wheel's size before and after, and `grown` those that came out larger."""

    archive: Archive | None
    verified: bool
    dropped_bytes: int
    kept_bytes: int
    archives: tuple[Archive, ...] = ()
    added: tuple[Added, ...] = ()
    added_bytes: int = 0
    rewritten: tuple[Rewritten, ...] = ()
    saved: dict[Step, int] = {}
    runs: tuple[Run, ...] = ()
    why: Why | None = None
    undated_headers: bool = False
    hip_needed: str | None = None
    grown: tuple[Rewritten, ...] = ()
    wheels: tuple[Rewritten, ...] = ()


class Change(Struct, frozen=True):
    """A size on both sides; null where a side has none."""

    old: int | None
    new: int | None


class FileChange(Struct, frozen=True):
    """One file or symlink that differs. A size is 0 for a symlink, and on the side where the file
    is absent. `archives` is as in a Finding."""

    path: str
    old_path: str | None
    status: Literal["added", "removed", "changed", "renamed"]
    old_size: int
    new_size: int
    archives: tuple[str, ...] = ()


class GroupChange(Struct, frozen=True):
    """A folder without those below it that are groups too, on both sides."""

    path: str
    old_size: int
    new_size: int


class Shared(Struct, frozen=True):
    """The .co files that both sides have: their number, and stored and uncompressed bytes."""

    stems: int
    old: int
    new: int
    old_uncompressed: int
    new_uncompressed: int


class ArchChange(Struct, frozen=True):
    """One arch's .co bytes, what mostly changed them, and the same in a sentence."""

    old: int
    new: int
    cause: Cause
    shared: Shared
    explanation: str


class VersionChange(Struct, frozen=True):
    """The versions of both sides."""

    old: Versions = Versions()
    new: Versions = Versions()


class MetaChange(Struct, frozen=True):
    """A pin or --meta value that differs; null where it is not set. `archives` is as in a
    Finding."""

    key: str
    old: str | None
    new: str | None
    archives: tuple[str, ...] = ()


class ArchiveChange(Struct, frozen=True):
    """An archive of the new release, or a removed one of the old. `name` is its path in the folder.
    `compression` has the ways in which its bundles changed method, such as "zstd to zlib"."""

    name: str
    size: int
    sha256: str
    archs: tuple[str, ...]
    variant: str
    status: Literal["added", "removed", "changed", "same"]
    old_name: str | None
    unpacked: Change
    download: Change
    compression: tuple[str, ...] = ()


class DiffResult(Result, frozen=True, kw_only=True, tag="diff"):
    """Losses are findings. `source` is the new side, and `baseline` the old. `lost` has what is
    gone in a few words each, waived or not. `saved` is negative where compression got weaker, and
    `debug_growth` is the part of the change in size that is debug information. Between two
    releases, `unpacked` and `download` are sums over all `archives`, and the other sizes over those
    that both have."""

    baseline: str
    gained: tuple[str, ...]
    unpacked: Change
    download: Change
    archs: dict[str, ArchChange]
    groups: tuple[GroupChange, ...]
    files: tuple[FileChange, ...]
    versions: VersionChange = VersionChange()
    lost: tuple[str, ...] = ()
    newly_needed: tuple[str, ...] = ()
    saved: dict[Step, int] = {}
    debug_growth: int = 0
    meta: tuple[MetaChange, ...] = ()
    archives: tuple[ArchiveChange, ...] = ()


class InitResult(Result, frozen=True, kw_only=True, tag="init"):
    """`rules` is the text of the rules file."""

    rules: str


class CheckInfo(Struct, frozen=True):
    """What a check looks for, what users see without it, and how to fix it."""

    check: str
    summary: str
    details: str
    symptom: str
    fix: str


class PresetInfo(Struct, frozen=True):
    """A preset. `rules` is the text of its rules file."""

    name: str
    summary: str
    rules: str


class ExplainResult(Result, frozen=True, kw_only=True, tag="explain"):
    """One check, one preset, or all of both."""

    checks: tuple[CheckInfo, ...]
    presets: tuple[PresetInfo, ...] = ()
