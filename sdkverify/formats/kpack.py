"""Reads the files of kpack, which moves device code out of a binary and leaves a marker there."""

import contextlib
import itertools
import struct
from typing import TypeVar

import msgspec

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, Cursor, chunks
from sdkverify.base.compression import unzstd
from sdkverify.errors import FormatError
from sdkverify.formats import bundle, elf
from sdkverify.model import Kpack, KpackMarker
from sdkverify.rocm.archs import arch_in

MAGIC = b"KPAK"

_WRAPPER = struct.Struct("<4s12xI4x")  # one per bundle: "HIPK", and the bundle's index
MARKER_BYTES = 64 << 10  # all that the runtime reads

T = TypeVar("T")


class _Marker(msgspec.Struct):
    """The msgpack map that kpack leaves in a binary."""

    kernel_name: str
    kpack_search_paths: tuple[str, ...]


class _StoredCode(msgspec.Struct):
    """Where a pack stores one code object: by its ordinal, or by its offset and size."""

    original_size: int = 0
    ordinal: int | None = None
    offset: int = 0
    size: int = 0


class _TableOfContents(msgspec.Struct):
    """The msgpack map that ends a pack. `toc` is keyed by binary, then by target."""

    toc: dict[str, dict[str, _StoredCode]]
    zstd_offset: int = 0
    zstd_size: int = 0
    compression_scheme: str = ""
    blobs: tuple[_StoredCode, ...] = ()


class _ListedPack(msgspec.Struct):
    """One pack, as a .kpm file lists it."""

    file: str


class _PackList(msgspec.Struct):
    """The msgpack map that is a .kpm file."""

    kpack_files: dict[str, _ListedPack]


def _decode(data: bytes, kind: type[T], what: str) -> T:
    """Decode msgpack as `kind`. `what` names it in the error."""
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(f"its {what} is damaged or cut short ({error})") from None


def decode_marker(buffer: Buffer, marker: range, kind: type[T]) -> T:
    """Decode the marker in a binary's section as `kind`.

    msgspec rejects the section's padding, and the map's own last bytes may be zeros too. So the
    zeros are taken off, and given back one at a time.
    """
    data = buffer[marker.start : min(marker.stop, marker.start + MARKER_BYTES)]
    end = len(data.rstrip(b"\0"))
    for zeros in range(8):
        with contextlib.suppress(FormatError):
            return _decode(data[: end + zeros], kind, "kpack marker")
    return _decode(data[: end + 8], kind, "kpack marker")


def read_marker(buffer: Buffer, marker: range, wrappers: range) -> KpackMarker:
    """Return a binary's marker, with the bundle indexes that its wrappers ask for."""
    found = decode_marker(buffer, marker, _Marker)
    table = buffer[wrappers.start : min(wrappers.stop, wrappers.start + 4 * limits.MIB)]
    starts = range(0, len(table) - _WRAPPER.size + 1, 8)
    rows = (_WRAPPER.unpack_from(table, start) for start in starts)
    indexes = sorted({index for magic, index in rows if magic == b"HIPK"})
    return KpackMarker(found.kernel_name, found.kpack_search_paths, tuple(indexes))


def read_kpack(buffer: Buffer, whole: bool = False) -> Kpack:
    """Return the sizes of a pack's code, by key and arch.

    A pack is the magic, a u32 version and the u64 offset of its table of contents, which comes
    last. With `whole`, each code object is read too, and counts for the arch that its header says.
    """
    version, at = struct.unpack("<IQ", buffer[4:16].ljust(12, b"\0"))
    if not 16 <= at < len(buffer):
        raise FormatError("it is cut short: its table of contents is not there")
    if version != 1:
        raise FormatError(f"it is a kpack of unknown version {version}")
    if len(buffer) - at > limits.KPACK_TOC_BYTES:
        raise FormatError(f"its contents are over the limit of {limits.KPACK_TOC_BYTES:,} bytes")
    contents = _decode(buffer[at:], _TableOfContents, "table of contents")
    entries = [
        (key, *item) for key, by_target in contents.toc.items() for item in by_target.items()
    ]
    stored = (*contents.blobs, *(entry for _, _, entry in entries))
    ends = [contents.zstd_offset + contents.zstd_size, *(e.offset + e.size for e in stored)]
    if max(ends) > at:
        raise FormatError("its table of contents points past its data")
    spans = _spans(buffer, contents) if whole else None
    code: dict[str, dict[str, int]] = {key: {} for key in contents.toc}
    for key, target, entry in entries:
        arch = arch_in(target) or "unknown"
        if spans is not None and entry.ordinal is not None:
            if not 0 <= entry.ordinal < len(spans):
                raise FormatError(f"it does not hold the code that it lists for {key}")
            pieces = chunks(buffer, *spans[entry.ordinal])
            content = pieces if contents.compression_scheme == "none" else unzstd(Cursor(pieces))
            arch = _check_code_object(Cursor(content), target, entry.original_size) or arch
        code[key][arch] = code[key].get(arch, 0) + max(entry.original_size, entry.size, 1)
    return Kpack(code=code)


def _spans(buffer: Buffer, contents: _TableOfContents) -> list[tuple[int, int]] | None:
    """Return where each code object starts and stops, or None for an unknown compression scheme."""
    if contents.compression_scheme == "none" and contents.blobs:
        return [(blob.offset, blob.offset + blob.size) for blob in contents.blobs]
    if contents.compression_scheme != "zstd-per-kernel":
        return None
    # A u32 count, then a u32 length before each frame.
    at, end = contents.zstd_offset + 4, contents.zstd_offset + contents.zstd_size
    spans = []
    for _ in range(min(int.from_bytes(buffer[at - 4 : at], "little"), limits.ENTRIES)):
        start = at + 4
        at = start + int.from_bytes(buffer[at:start], "little")
        if at > end:
            raise FormatError("its compressed code is damaged or cut short")
        spans.append((start, at))
    return spans


def _check_code_object(content: Cursor, target: str, size: int) -> str | None:
    """Read one code object to its end, and return its arch.

    A pack may hold whole bundles too, and for those the result is None.
    """
    if not 0 < size <= limits.BUNDLE_BYTES:
        return None
    head = content.read(elf.HEADER_SIZE)
    arch = None
    if not head.startswith((bundle.CCOB_MAGIC, bundle.PLAIN_MAGIC)):
        rest = Cursor(itertools.chain([head], content.take(size - len(head))))
        arch = bundle.deep_entry(bundle.TableRow(0, size, target), rest, kernels=False).arch
        rest.skip_to(size)
    content.skip_to(size + 1)
    if content.position != size:
        raise FormatError(f"a code object for {target} does not have the size that it lists")
    return arch


def read_kpack_manifest(buffer: Buffer) -> Kpack:
    """Return the packs that a .kpm file lists.

    Markers named theirs this way until February 2026.
    """
    manifest = _decode(buffer[: limits.TEXT_BYTES], _PackList, "list of packs")
    return Kpack(packs=tuple(sorted({entry.file for entry in manifest.kpack_files.values()})))
