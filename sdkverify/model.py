"""The facts that a scan records. A manifest stores `File` as it stands here, so a field that has
been released keeps its name and meaning, and a new one needs a default."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.base.names import folder_of, follow_links, name_of, parents
from sdkverify.rocm.libraries import HIP, is_dll_of
from sdkverify.rocm.platforms import LINUX, WINDOWS, Platform, PlatformName

_LINKS_IN_LINKS = 4  # how many linked folders may lie in one another; a manifest may claim a loop

Container = Literal["ccob", "bundle", "elf"]
Compression = Literal["zstd", "zlib", "none"]
LoadedHow = Literal["import", "delay", "loaded"]
# What is asked of an archive: all that the rules ask; only that it works alone, as the "base" that
# other parts are unpacked over; or not even its GPUs' files, as the "host" of device parts. No more
# is asked of an sdist or a pure "python" wheel that ships beside archives with binaries.
Standing = Literal["whole", "base", "host", "python"]
SourceKind = Literal["directory", "file", "tar", "zip", "manifest"]
# What the strings in a DLL give away; see formats/clues.py.
Clue = Literal[
    "zstd", "no-zstd", "zlib", "no-zlib", "ccob", "ccob-v3",
    "shared-mapping", "arch-mapping", "transform", "extop",
]  # fmt: skip


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """An immutable fact."""


class Entry(Record, frozen=True):
    """One code object. A raw ELF has no ID. `code_version` is 0 where the ELF header was not
    seen, and only a deep scan reads the kernels."""

    id: str
    arch: str
    size: int
    kernels: int | None = None
    code_version: int = 0
    kernel_names: tuple[str, ...] = ()


class Bundle(Record, frozen=True):
    """A compressed or plain offload bundle, or a raw code object. Host entries are left out."""

    offset: int
    container: Container
    ccob_version: int | None
    compression: Compression
    size: int
    uncompressed_size: int
    entries: tuple[Entry, ...]
    hash: str = ""


SymbolsByVersion = tuple[tuple[str, tuple[str, ...]], ...]


class Import(Record, frozen=True):
    """A DLL that a module names, and the symbols it takes. An ordinal is written `#12`.

    Exports that are forwarded to the DLL have their own names in `exported_as`, one for each
    symbol. `machine` is set in an import library.

    On Linux only a symbol with a version names its library, so `symbols` has just those.
    `versions` has the versions that the library must define. Weak ones are in neither.
    `by_version` has the symbols again, under the version that each must have.
    """

    name: str
    how: LoadedHow
    symbols: tuple[str, ...] = ()
    machine: str = ""
    exported_as: tuple[str, ...] = ()
    versions: tuple[str, ...] = ()
    by_version: SymbolsByVersion = ()


class Module(Record, frozen=True):
    """A PE file, or a linked ELF file for a host. `clues` and `comgr_names` come from its strings.

    `version` is from the version resource of a HIP or VC++ runtime. `signed` says that there is a
    signature; whether it is `intact` is worked out only where the rules ask. `load_flags` are its
    DependentLoadFlags, and `image_size` what it takes in memory.

    The fields after `platform` are Linux's. `runpath` is None without a DT_RUNPATH, and only then
    does `rpath` count. `symbol_versions` are those that the module defines. If it has any,
    `exports_by_version` has the exports again, with those that have no version under "".
    `interpreter` is the path of the ld.so with which the kernel starts it.
    """

    machine: str
    imports: tuple[Import, ...] = ()
    exports: tuple[str, ...] = ()
    ordinals: tuple[int, ...] = ()
    exports_complete: bool = True
    clues: tuple[Clue, ...] = ()
    comgr_names: tuple[str, ...] = ()
    linker: tuple[int, int] = (0, 0)
    version: str | None = None
    signed: bool = False
    intact: bool = False
    debug_bytes: int = 0
    load_flags: int = 0
    image_size: int = 0
    platform: PlatformName = "windows"
    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None
    is_program: bool = False
    exec_stack: bool = False
    symbol_versions: tuple[str, ...] = ()
    exports_by_version: SymbolsByVersion = ()
    interpreter: str | None = None

    @property
    def run_path(self) -> tuple[str, ...]:
        """The entries that ld.so heeds."""
        return self.rpath if self.runpath is None else self.runpath


class KpackMarker(Record, frozen=True):
    """Where a binary's device code went, and the bundle indexes that it will ask for."""

    kernel_name: str
    search_paths: tuple[str, ...]
    indexes: tuple[int, ...] = ()


class Kpack(Record, frozen=True):
    """A kpack's code sizes by key and arch, or the packs that a .kpm manifest lists."""

    code: dict[str, dict[str, int]] = {}
    packs: tuple[str, ...] = ()

    @property
    def archs(self) -> set[str]:
        return {arch for sizes in self.code.values() for arch in sizes}


class TensileIndex(Record, frozen=True):
    """A Tensile master, shard or mapping: the shards that it names, whether it has solutions of
    its own, and the processors that a master's rows are for. A deep scan adds the kernels that
    its solutions name."""

    shards: tuple[str, ...] = ()
    has_solutions: bool = False
    processors: tuple[str, ...] = ()
    kernel_names: tuple[str, ...] = ()


class CMakeFile(Record, frozen=True):
    """What a CMake file needs whenever it runs on Windows.

    Paths are relative to the file's folder, or start with `${_IMPORT_PREFIX}`, which stands for
    the `prefix` of the file that includes this one, by name or by its `config_glob`. `optional` has
    the files that it may include, and can do without. `on_linux` is set where that differs.
    """

    paths: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    config_glob: str = ""
    prefix: str = ""
    optional: tuple[str, ...] = ()
    on_linux: "CMakeBranch | None" = None


class CMakeBranch(Record, frozen=True):
    """What stands for a file's `cmake` and `absolute_paths` on another system than Windows."""

    cmake: CMakeFile
    absolute_paths: tuple[str, ...] = ()


class File(Record, frozen=True):
    """One file and all that was learnt from its bytes.

    `error` says how it is damaged, `doubt` why it may be, and `unread` what of it was not examined.
    `wrapped` device code lies inside a zstd stream, and its offsets count from there.
    A file reached through a symlink has the link's path in `link` and its own in `origin`.
    `found` holds those texts of the [[content]] rules that occur in it.
    A Linux program `lacks_exec_bit` if its source records modes and gives it none to run with.
    `requires` has the Requires-Dist values of a wheel's METADATA, and `tags` the tags in its WHEEL.
    `pins` has the commits that a therock_manifest.json names, each with what it is the commit of.
    """

    path: str
    size: int
    sha256: str | None = None
    executable: bool = False
    error: str | None = None
    module: Module | None = None
    bundles: tuple[Bundle, ...] = ()
    marker: KpackMarker | None = None
    kpack: Kpack | None = None
    import_library: tuple[Import, ...] = ()
    index: TensileIndex | None = None
    cmake: CMakeFile | None = None
    version: str | None = None
    absolute_paths: tuple[str, ...] = ()
    found: tuple[str, ...] = ()
    link: str | None = None
    origin: str | None = None
    doubt: str | None = None
    unread: str | None = None
    wrapped: bool = False
    is_host_elf: bool = False
    is_archive: bool = False
    includes: tuple[str, ...] = ()
    adds_dll_folders: bool = False
    lacks_exec_bit: bool = False
    requires: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    pins: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def folder(self) -> str:
        return folder_of(self.path)

    def as_run_on(self, platform: Platform) -> "File":
        """Return the file with the facts of the CMake branches that a system takes."""
        branch = self.cmake.on_linux if self.cmake and platform == LINUX else None
        if not branch:
            return self
        return replace(self, cmake=branch.cmake, absolute_paths=branch.absolute_paths)

    @property
    def is_exe(self) -> bool:
        """Whether the file is a program that starts a process, on either system."""
        return self.path.lower().endswith(".exe") or bool(self.module and self.module.is_program)

    @property
    def is_program(self) -> bool:
        """Whether the file is written with execute permission."""
        return self.executable or self.is_exe

    @property
    def is_code_object(self) -> bool:
        """Whether the file is device code itself, not a host binary that embeds some."""
        return bool(self.bundles) and self.bundles[0].offset == 0

    @property
    def is_co(self) -> bool:
        return self.is_code_object and self.path.lower().endswith(".co")


class Link(Record, frozen=True):
    """A symlink that leads to a file or a folder of the tree.

    `target` counts from the link's folder, and may be another link.
    """

    path: str
    target: str


class Hazard(Record, frozen=True):
    """A member that is never opened or written, and why. Rules can drop only one whose name is
    a path of the tree."""

    path: str
    reason: str
    in_tree: bool = True


class Mismatch(Record, frozen=True):
    """A file or an archive that is not what its checksum says; as a note, one that may not be."""

    path: str
    reason: str
    severity: Literal["error", "warning", "note"] = "error"


class ReleaseInfo(Struct, frozen=True):
    """What a manifest says of the release that its archive belongs to.

    parts: the archives that were packed together, this one among them.
    verified: false for `pack --no-verify`.
    waived: the checks of which a finding was waived.
    tool: the sdkverify that wrote it.
    meta: the user's --meta, and the commit and pins of a therock_manifest.json.
    """

    what: str = ""
    version: str | None = None
    platform: PlatformName = "windows"
    archs: tuple[str, ...] = ()
    variant: str = ""
    parts: tuple[str, ...] = ()
    verified: bool = True
    waived: tuple[str, ...] = ()
    tool: str = ""
    meta: dict[str, str] = {}


class Packing(Record, frozen=True):
    """How `pack` judged an archive, so that `verify` can do the same.

    promised: the archs that it had to serve.
    over: the other parts that it was judged with.
    digests: the SHA-256 of each archive that was packed with it, by name.
    """

    promised: tuple[str, ...] = ()
    standing: Standing = "whole"
    over: tuple[str, ...] = ()
    digests: dict[str, str] = {}


@dataclass(frozen=True)
class Inventory:
    """All that is known of one tree.

    root: the leading folder that was taken off an archive's paths, or "" if it has none. It is None
        for what is no archive, and for a manifest that does not record it.
    layout_fault: what is wrong with a tarball's leading directory.
    has_manifest: whether it is an archive beside the manifest that `pack` wrote for it.
    release, packing: what that manifest says, if it is of 0.3 or later.
    sha256: the archive's digest, where a sidecar gave cause to work it out.
    left_out: the earlier output of sdkverify that lies in the folder, and was not read.
    hip_version: that of the tree which this one was cut or deployed from, since the files that
        state it may not have come along.
    platform: the system that the tree is for, whose rules say how its paths compare.
    links: the symlinks, where that system keeps them. Elsewhere `files` has what they lead to.
    installed_folders: the folders of a companion that stand for the ROCm on the user's machine.
    """

    files: tuple[File, ...]
    empty_folders: tuple[str, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    kind: SourceKind = "directory"
    name: str = "."
    download_size: int | None = None
    layout_fault: str | None = None
    mismatches: tuple[Mismatch, ...] = ()
    has_manifest: bool = False
    release: ReleaseInfo | None = None
    packing: Packing = Packing()  # noqa: RUF009 - it is frozen
    sha256: str | None = None
    left_out: tuple[str, ...] = ()
    hip_version: str | None = None
    root: str | None = None
    platform: Platform = WINDOWS
    links: tuple[Link, ...] = ()
    installed_folders: tuple[str, ...] = ()

    def with_files(self, files: Iterable[File]) -> "Inventory":
        """Return the same tree with other files."""
        return dataclasses.replace(self, files=tuple(sorted(files, key=lambda file: file.path)))

    def as_seen_by(self, platform: Platform) -> "Inventory":
        """Return the tree with its paths compared as on a system that may not be its own."""
        return self if platform == self.platform else dataclasses.replace(self, platform=platform)

    def over(self, others: Sequence["Inventory"]) -> "Inventory":
        """Return this tree together with others. Where they share a path, the earliest counts."""
        if not others:
            return self
        fold = self.platform.fold
        added = {fold(file.path): file for other in reversed(others) for file in other.files}
        links = {link.path: link for tree in (*reversed(others), self) for link in tree.links}
        files = [*self.files, *(file for file in added.values() if not self.find(file.path))]
        runtimes = (file for file in added.values() if file.module and is_dll_of(file.path, HIP))
        return dataclasses.replace(
            self.with_files(files),
            hazards=sum((other.hazards for other in others), self.hazards),
            mismatches=sum((other.mismatches for other in others), self.mismatches),
            links=tuple(link for path, link in links.items() if path not in self._by_exact_path),
            installed_folders=() if self.ships_runtime else tuple(f.folder for f in runtimes),
        )

    @cached_property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @cached_property
    def modules(self) -> list[tuple[File, Module]]:
        return [(file, file.module) for file in self.files if file.module]

    @property
    def release_version(self) -> str | None:
        """The version that its manifest states."""
        return self.release.version if self.release else None

    @property
    def meta(self) -> dict[str, str]:
        """What the tree was built from: the pins in its files, and what its manifest records."""
        pins = {name: commit for file in self.files for name, commit in file.pins}
        return pins | (self.release.meta if self.release else {})

    @cached_property
    def ships_runtime(self) -> bool:
        """Whether the tree has a HIP runtime."""
        return any(is_dll_of(file.path, HIP) for file, _ in self.modules)

    @cached_property
    def folders(self) -> frozenset[str]:
        """Every folder but the root."""
        found = set(self.empty_folders)
        for path in (*self.empty_folders, *self._by_exact_path, *self._targets):
            for folder in parents(path):
                if folder in found:
                    break
                found.add(folder)
        return frozenset(found)

    @cached_property
    def aliases(self) -> dict[str, File]:
        """The further paths that the links give to files."""
        return {path: file for link in self.links for path, file in self._seen_at(link.path)}

    def _seen_at(self, path: str, depth: int = 0) -> Iterator[tuple[str, File]]:
        """Yield each file that is visible at or below a path, under the path that leads to it."""
        if file := self.find(path):
            yield path, file
        elif (folder := self.resolve(path)) and depth < _LINKS_IN_LINKS:
            yield from ((path + file.path[len(folder) :], file) for file in self.below(folder))
            for link in self.links:
                if link.path.startswith(f"{folder}/"):
                    yield from self._seen_at(path + link.path[len(folder) :], depth + 1)

    def stranded_links(self) -> list[str]:
        """Return the links that lead to no file or folder of this tree."""
        paths = (link.path for link in self.links)
        return [path for path in paths if not self.find(path) and not self.has_folder(path)]

    @cached_property
    def _targets(self) -> dict[str, str]:
        return {link.path: link.target for link in self.links}

    @cached_property
    def _by_exact_path(self) -> dict[str, File]:
        return {file.path: file for file in self.files}

    @cached_property
    def _by_path(self) -> dict[str, File]:
        return {self.platform.fold(file.path): file for file in self.files}

    @cached_property
    def _by_name(self) -> dict[str, list[File]]:
        index = defaultdict(list)
        for file in self.files:
            index[self.platform.fold(file.name)].append(file)
        for link in self.links:
            if target := self.find(link.path):
                index[self.platform.fold(name_of(link.path))].append(target)
        return index

    @cached_property
    def _folded_folders(self) -> frozenset[str]:
        return frozenset(map(self.platform.fold, self.folders))

    def resolve(self, path: str) -> str | None:
        """Return where a path leads through `..` and links, or None if that is out of the tree."""
        try:
            return follow_links(path, self._targets)[0]
        except ValueError:
            return None

    def links_along(self, path: str) -> list[str]:
        """Return the links that a path of the tree passes through."""
        return follow_links(path, self._targets)[1]

    def _key(self, path: str) -> str:
        return self.platform.fold((self.resolve(path) or path) if self.links else path)

    def find(self, path: str) -> File | None:
        """Return the file that the tree's system would open for this path."""
        return self._by_path.get(self._key(path))

    def at(self, path: str) -> File:
        """Return a file that is known to be there, under exactly this path."""
        return self._by_exact_path[path]

    def named(self, name: str) -> list[File]:
        """Return the files that have this name, or a link of this name, in any folder."""
        return self._by_name.get(self.platform.fold(name), [])

    def below(self, folder: str) -> list[File]:
        """Return the files in a folder, at any depth."""
        prefix = f"{self._key(folder)}/".lstrip("/")
        return [file for path, file in self._by_path.items() if path.startswith(prefix)]

    def module(self, path: str) -> Module | None:
        file = self.find(path)
        return file.module if file else None

    def has_folder(self, path: str) -> bool:
        return not path or self._key(path) in self._folded_folders


def platform_of(files: Iterable[File]) -> Platform:
    """Return the system of most of the host binaries, or Windows if there are none."""
    tally = Counter(file.module.platform for file in files if file.module and not file.link)
    return LINUX if tally["linux"] > tally["windows"] else WINDOWS
