"""The rules, as types. Each class is a table of the rules file; docs/rules.md explains them."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from sdkverify.base.globs import Glob, Globs
from sdkverify.base.text import words
from sdkverify.rocm.platforms import PLATFORMS, Platform, PlatformName

ArchiveFormat = Literal["tar.gz", "tar.zst", "zip", "wheel"]


class Size(int):
    """A size in bytes."""


class Archs(tuple[str, ...]):
    """Sorted arch names, families expanded."""

    __slots__ = ()


class Types(tuple[str, ...]):
    """GEMM input types, by their usual names."""

    __slots__ = ()


class Splits(tuple[str, ...]):
    """The ways to split a release. With `device`, `family` or `arch` sizes the device parts."""

    __slots__ = ()
    _PARTS = ("device", "component", "runtime")

    @classmethod
    def parse(cls, lists: str | Iterable[str]) -> "Splits":
        asked = {word.lower() for word in words(lists)}
        if unknown := asked - {"family", "arch", *cls._PARTS}:
            raise ValueError(
                f"cannot split by '{min(unknown)}'; give family, arch, device, component or runtime"
            )
        if asked >= {"family", "arch"}:
            raise ValueError("split by family or by arch, not both")
        return cls(sorted(asked))

    @property
    def by_arch(self) -> bool:
        """Whether each family or arch gets a whole release of its own."""
        return ("family" in self or "arch" in self) and "device" not in self

    @property
    def into_parts(self) -> bool:
        """Whether users unpack several of the archives together."""
        return any(way in self for way in self._PARTS)


class RulesTable(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the rules file."""


class Package(RulesTable, frozen=True):
    """How an archive is named and laid out, and the archs that it promises."""

    what: str = "rocm"
    archs: Archs = Archs()
    variant: str = ""
    root: str = ""
    arch_tag: str = ""
    links: bool = True
    archive: ArchiveFormat | None = None
    name: str = ""
    flat: bool = False
    split: Splits = Splits()
    platform: PlatformName | None = None
    glibc: Annotated[str, Meta(pattern=r"^\d{1,4}\.\d{1,4}$")] | None = None
    meta: dict[str, str] = {}


class Component(RulesTable, frozen=True):
    """The files that `--split component` puts in an archive of their own."""

    name: str
    paths: Globs


class Keep(RulesTable, frozen=True):
    """Of the files `within`, keeps `only` these."""

    within: Globs
    only: Globs
    optional: bool = False


class Drop(RulesTable, frozen=True):
    """Drops these files, whatever a `Keep` says. With `keep_text`, text files stay."""

    paths: Globs
    optional: bool = False
    keep_text: bool = False


ANY_STEM = Globs([Glob("*")])


class KeepTensile(RulesTable, frozen=True):
    """Keeps these shards of a Tensile library, and drops its others."""

    library: str
    stems: Globs = ANY_STEM
    archs: Archs = Archs()
    types: Types = Types()

    def __post_init__(self) -> None:
        if self.stems is ANY_STEM and not self.types:
            raise ValueError("give stems or types")


class Trim(RulesTable, frozen=True):
    """What a trim does besides keeping and dropping by pattern."""

    follow_dependencies: bool = False
    drop_other_archs: bool = False
    gemm: Types = Types()
    shrink: bool = False
    assume_zstd: bool = False


class Deploy(RulesTable, frozen=True):
    """Files to take from an SDK although nothing imports them."""

    add: Globs = Globs()


class Needs(RulesTable, frozen=True):
    """Says that the modules `by` open some `files` at run time, counted from their own folder.

    when: the functions of which one must be imported for the need to arise.
    symptom: what users see without the files.
    kernels: whether the files serve their archs, as device code does.
    plain_load: whether DLLs among them are loaded so that their own folder is not searched.
    misplaced_in: a folder in which some SDKs have the files, and in which the module does not look.
    """

    by: Globs
    files: Globs
    missing: Literal["error", "warning", "note", "ignore"] = "error"
    when: Globs = Globs()
    symptom: str = ""
    kernels: bool = False
    plain_load: bool = False
    misplaced_in: str = ""
    optional: bool = False

    def __post_init__(self) -> None:
        for key in ("by", "files"):
            if not getattr(self, key):
                raise ValueError(f"needs.{key} is empty")
        for pattern in self.files:
            if re.match(r"[/\\]|[A-Za-z]:", pattern):
                raise ValueError(f"needs.files: '{pattern}' must count from the module's folder")
            if unknown := re.search(r"\{(?!arch\})\w*\}", pattern):
                raise ValueError(
                    f"needs.files: '{pattern}' has {unknown[0]}; did you mean {{arch}}?"
                )


class Require(RulesTable, frozen=True):
    """Files that must ship, each as a list of alternatives; what DLLs must export; and the GEMM
    types that each promised arch must have."""

    files: tuple[Globs, ...] = ()
    exports: dict[Glob, tuple[str, ...]] = {}
    gemm: Types = Types()


class Content(RulesTable, frozen=True):
    """Pins a file's digest, or texts that it must contain or lack."""

    path: Glob
    sha256: str | None = None
    contains: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    lacks: tuple[Annotated[str, Meta(min_length=1)], ...] = ()

    def __post_init__(self) -> None:
        if self.sha256 is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", self.sha256):
            raise ValueError("sha256 must be 64 hexadecimal digits")
        if not (self.sha256 or self.contains or self.lacks):
            raise ValueError("give sha256, contains or lacks")


class Bundles(RulesTable, frozen=True):
    """How device code must be stored."""

    compression: Literal["zstd", "zlib"] | None = None
    max_per_arch: Annotated[int, Meta(ge=0)] | None = None
    ccob_version: Literal[1, 2, 3] | None = None


class Dlls(RulesTable, frozen=True):
    """Where DLLs are found, which ones users supply, and which need a suffix or a signature."""

    suffixed: tuple[str, ...] = ()
    external: Globs = Globs()
    search: tuple[str, ...] | None = None
    signed: Globs = Globs()


class CMake(RulesTable, frozen=True):
    """The CMake packages that must work."""

    packages: tuple[str, ...] = ()


class Budget(RulesTable, frozen=True):
    """Limits on sizes and on the length of paths."""

    archive: Size | None = None
    unpacked: Size | None = None
    path_length: Annotated[int, Meta(gt=0)] = 180
    files: dict[Glob, Size] = {}


class Waive(RulesTable, frozen=True):
    """Accepts a check's findings, or only those about `path`, `archs` and `needed_by`."""

    check: str
    reason: str
    path: Glob | None = None
    archs: Archs = Archs()
    needed_by: Globs = Globs()

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("a waiver needs a reason")


class Rules(RulesTable, frozen=True):
    """A whole rules file."""

    extends: tuple[str, ...] = ()  # once loaded, every file and preset that was read
    package: Package = Package()
    keep: tuple[Keep, ...] = ()
    drop: tuple[Drop, ...] = ()
    keep_tensile: tuple[KeepTensile, ...] = ()
    trim: Trim = Trim()
    require: Require = Require()
    content: tuple[Content, ...] = ()
    bundles: Bundles = Bundles()
    dlls: Dlls = Dlls()
    cmake: CMake = CMake()
    budget: Budget = Budget()
    waive: tuple[Waive, ...] = ()
    deploy: Deploy = Deploy()
    component: tuple[Component, ...] = ()
    needs: tuple[Needs, ...] = ()

    def with_archs(self, archs: tuple[str, ...]) -> "Rules":
        """Return the rules with another `package.archs`."""
        return replace(self, package=replace(self.package, archs=Archs(archs)))

    def with_trim(self, **settings: bool) -> "Rules":
        """Return the rules with some other settings of `[trim]`."""
        return replace(self, trim=replace(self.trim, **settings))

    @property
    def platform(self) -> Platform | None:
        """The system that `package.platform` names."""
        return PLATFORMS[self.package.platform] if self.package.platform else None
