"""Reads and writes the manifest, which is an archive's inventory, saved beside it as JSON."""

import re
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from sdkverify.base import disk, limits
from sdkverify.base.text import decode_text
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Bundle, File, Inventory, Link, Module, Packing, ReleaseInfo
from sdkverify.rocm.platforms import LINUX, PLATFORMS, PlatformName

SCHEMA = 1
CHECKSUM, MANIFEST = ".sha256", ".manifest.json"

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    """The one field that a manifest of any schema has."""

    schema: int


class Described(msgspec.Struct):
    """The archive that a manifest describes."""

    name: str
    size: int
    sha256: str


class _Heading(_Versioned):
    """A manifest without its files."""

    archive: Described


class _ListedFile(msgspec.Struct, gc=False):
    """A manifest's file without its facts."""

    path: str
    size: int = 0


class ManifestListing(_Heading):
    """A manifest with only the paths and sizes of its files, which is much quicker to read."""

    files: list[_ListedFile]
    release: ReleaseInfo | None = None
    packing: Packing = Packing()


class Manifest(_Heading):
    """What `pack` stores beside an archive."""

    files: tuple[File, ...]
    empty_folders: tuple[str, ...] = ()
    root: str | None = None
    platform: PlatformName = "windows"
    links: tuple[Link, ...] = ()
    release: ReleaseInfo | None = None
    packing: Packing = Packing()


def encode_manifest(inventory: Inventory, name: str, size: int, sha256: str) -> bytes:
    """Return the manifest of an archive that holds this inventory."""
    archive = Described(name, size, sha256)
    files = tuple(map(_as_stored, inventory.files))
    if inventory.platform is LINUX:
        files = tuple(replace(file, mode=file.written_mode) for file in files)
    manifest = Manifest(
        SCHEMA,
        archive,
        files,
        inventory.empty_folders,
        inventory.root,
        inventory.platform.name,
        inventory.links,
        inventory.release,
        inventory.packing,
    )
    return msgspec.json.encode(manifest) + b"\n"


def _as_stored(file: File) -> File:
    """Return a file's facts without the names of its kernels, and with each export listed once.

    The kernels would be most of a manifest, and only a deep check of the bytes wants them.
    """
    if file.module and (listed := _listed_apart(file.module)):
        exports = tuple(name for name in file.module.exports if name not in listed)
        file = replace(file, module=replace(file.module, exports=exports))
    index = file.index and replace(file.index, kernel_names=())
    bundles, in_data = _without_names(file.bundles), _without_names(file.code_in_data)
    return replace(file, bundles=bundles, code_in_data=in_data, index=index)


def _without_names(bundles: tuple[Bundle, ...]) -> tuple[Bundle, ...]:
    return tuple(
        replace(bundle, entries=tuple(replace(entry, kernel_names=()) for entry in bundle.entries))
        for bundle in bundles
    )


def _as_scanned(file: File) -> File:
    """Return a stored file with all of its exports in one list again."""
    if file.module and (listed := _listed_apart(file.module)):
        exports = tuple(sorted(listed.union(file.module.exports)))
        return replace(file, module=replace(file.module, exports=exports))
    return file


def _listed_apart(module: Module) -> set[str]:
    """Return the exports that a module also lists as weak, or by their version."""
    return set(module.weak_exports).union(*(listed for _, listed in module.exports_by_version))


def _decode(data: bytes, kind: type[T]) -> T:
    """Return as much of a manifest as `kind` holds. Raises ValueError with the cause."""
    try:
        return msgspec.json.decode(decode_text(data), type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def described_archive(data: bytes) -> Described:
    """Return the archive that a manifest describes. Raises ValueError if it is not a manifest."""
    return _decode(data, _Heading).archive


def read_listing(data: bytes) -> ManifestListing:
    """Return a manifest without its files' facts. Raises ValueError with the cause."""
    listing = _decode(data, ManifestListing)
    _require_plain_names(listing.packing)
    return listing


def _require_plain_names(packing: Packing) -> None:
    """Raise ValueError if a manifest would have a file read that does not lie beside it."""
    for name in packing.over:
        if not re.fullmatch(r"[^/\\:\0]+", name) or name in (".", ".."):
            raise ValueError(f"its part {name!r} is not a file name")


def decode_manifest(data: bytes) -> Inventory:
    """Return the inventory that a manifest holds. Raises ValueError with the cause."""
    schema = _decode(data, _Versioned).schema
    if schema != SCHEMA:
        raise ValueError(f"it has schema {schema}, and this release reads {SCHEMA}; upgrade")
    manifest = _decode(data, Manifest)
    _require_plain_names(manifest.packing)
    files = {file.path: file for file in manifest.files}
    if len(files) != len(manifest.files):
        raise ValueError("it lists a path twice")
    for file in manifest.files:
        if not file.path or file.size < 0 or not file.sha256:
            raise ValueError(f"the entry '{file.path}' lacks a path, a size or a digest")
    return Inventory(
        files=tuple(_as_scanned(files[path]) for path in sorted(files)),
        empty_folders=manifest.empty_folders,
        kind="manifest",
        name=manifest.archive.name,
        download_size=manifest.archive.size,
        root=manifest.root,
        platform=PLATFORMS[manifest.platform],
        links=manifest.links,
        release=manifest.release,
        packing=manifest.packing,
        sha256=manifest.archive.sha256,
    )


def read_manifest(path: disk.StrPath) -> Inventory:
    """Return the inventory in a manifest on disk."""
    try:
        return decode_manifest(disk.read_small(path, limits.MANIFEST_BYTES))
    except ValueError as error:
        raise SdkVerifyError(f"{path}: not a readable sdkverify manifest: {error}") from None


def products_of(archive: str) -> tuple[str, str, str]:
    """Return the names of an archive, its checksum and its manifest.

    The last keeps any extension but .tar.gz, so that the formats can share a folder.
    """
    return archive, archive + CHECKSUM, archive.removesuffix(".tar.gz") + MANIFEST
