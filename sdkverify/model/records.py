"""The facts that a scan records. A manifest stores `File` as it stands here, so a field that has
been released keeps its name and meaning, and a new one needs a default."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.base.names import folder_of, name_of
from sdkverify.rocm.platforms import LINUX, WINDOWS, Platform, PlatformName

Container = Literal["ccob", "bundle", "elf"]
Compression = Literal["zstd", "zlib", "none"]
LoadedHow = Literal["import", "delay", "loaded"]
# How much of a release some archives are: all that a user needs; the "base" that other parts are
# unpacked over; the "host" of device parts; an sdist or a pure "python" wheel beside archives with
# binaries; or an "incomplete" set of parts. A manifest stores only the first three.
Standing = Literal["whole", "base", "host", "python", "incomplete"]
# What the strings in a DLL give away; see formats/clues.py.
Clue = Literal[
    "zstd", "no-zstd", "zlib", "no-zlib", "ccob", "ccob-v3",
    "shared-mapping", "arch-mapping", "transform", "extop",
]  # fmt: skip

_SMALLEST_TWIN = 1 << 20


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
    `interpreter` is the path of the ld.so with which the kernel starts it. `unversioned` has the
    symbols that it must find and that have no version, and so name no library. `weak_exports` are
    those that any user compiles for itself, as it does a template's instances.

    `named_libraries` are the file names among its read-only strings. `named_paths` are the paths
    there that hold its own name, or in a stub that runs another program, all paths.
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
    unversioned: tuple[str, ...] = ()
    weak_exports: tuple[str, ...] = ()
    named_libraries: tuple[str, ...] = ()
    named_paths: tuple[str, ...] = ()

    @property
    def imported_symbols(self) -> list[str]:
        """All that it takes from other modules, with a version or without."""
        return [*(symbol for each in self.imports for symbol in each.symbols), *self.unversioned]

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


class Estimate(Record, frozen=True):
    """What a file takes as deflate: `whole`, and of that its `debug` information and GPU `code`.

    `mark` is a checksum of the samples, by which twins are told. `zstd_ratio` is what the code
    that is not zstd would take if it were, over what it takes as deflate.
    """

    whole: int
    mark: int
    debug: int
    code: int
    zstd_ratio: float


class File(Record, frozen=True):
    """One file and all that was learnt from its bytes.

    `error` says how it is damaged, `doubt` why it may be, and `unread` what of it was not examined.
    A file of no known kind `is_blank` if it starts with zeros, or ends within ELF's magic, and
    `is_text` if it starts with a line of text.
    `wrapped` device code lies inside a zstd stream, and its offsets count from there.
    A file reached through a symlink has the link's path in `link` and its own in `origin`.
    `found` holds those texts of the [[content]] rules that occur in it.
    A Linux program `lacks_exec_bit` if its source records modes and gives it none to run with.
    `requires` has the Requires-Dist values of a wheel's METADATA, and `tags` the tags in its WHEEL.
    `pins` has the commits that a therock_manifest.json names, each with what it is the commit of.
    `mode` has the permission bits that a Linux tree's source records, and in a manifest those that
    were written. It is None if there are none, in a Windows tree, and in a manifest of 0.3.
    `credential` says what kind of secret it holds, where its own name does not.
    `license_files` has the License-File values of a wheel's METADATA.
    `bundles` are all of a file of device code, or those that a module registers with HIP.
    `code_in_data` has those among a module's data, which it picks and loads by itself.
    `estimate` is made only for `inspect` and `trim`.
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
    is_blank: bool = False
    is_text: bool = False
    includes: tuple[str, ...] = ()
    adds_dll_folders: bool = False
    lacks_exec_bit: bool = False
    requires: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    pins: tuple[tuple[str, str], ...] = ()
    mode: int | None = None
    credential: str | None = None
    license_files: tuple[str, ...] = ()
    code_in_data: tuple[Bundle, ...] = ()
    estimate: Estimate | None = None

    @property
    def debug_size(self) -> int:
        """The bytes of debug information in it, which for a .pdb are all of them."""
        if self.module:
            return self.module.debug_bytes
        name = self.path.lower()
        is_elf_debug = self.is_host_elf and name.endswith((".debug", ".dbg", ".dwo", ".dwp"))
        return self.size if is_elf_debug or (name.endswith(".pdb") and not self.is_text) else 0

    @property
    def is_stored_once(self) -> bool:
        """Whether a tarball has equal copies of it as hard links. Small ones gain little, and a
        program that writes to a data file would change the others."""
        is_binary = self.module or self.is_host_elf or self.bundles or self.kpack
        return bool(is_binary) and self.size >= _SMALLEST_TWIN

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def folder(self) -> str:
        return folder_of(self.path)

    @property
    def platform(self) -> Platform:
        """The system of a program or a library. For any other file it means nothing."""
        return LINUX if self.is_host_elf else WINDOWS

    def as_run_on(self, platform: Platform) -> "File":
        """Return the file with the facts of the CMake branches that a system takes."""
        branch = self.cmake.on_linux if self.cmake and platform is LINUX else None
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
    def written_mode(self) -> int:
        """Its permissions in an archive. A program that nobody may run gets `x` for its readers."""
        mode = 0o644 if self.mode is None else self.mode
        if self.is_program and not mode & 0o111:
            return mode | 0o100 | (mode & 0o444) >> 2
        return mode

    @property
    def all_bundles(self) -> tuple[Bundle, ...]:
        """All of its device code, wherever that lies."""
        return self.bundles + self.code_in_data

    @property
    def is_code_object(self) -> bool:
        """Whether the file is device code itself, not a host binary that embeds some."""
        return bool(self.bundles) and self.bundles[0].offset == 0

    @property
    def is_co(self) -> bool:
        return self.is_code_object and self.path.lower().endswith(".co")


class Link(Record, frozen=True):
    """A symlink that leads to a file or a folder of the tree.

    `target` counts from the link's folder, and may be another link. An `endless` one leads to a
    folder through which it is reached again, as `bin/X11 -> .` does, so no copy can stand for it.
    """

    path: str
    target: str
    endless: bool = False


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
