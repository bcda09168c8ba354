"""kpack, which moves device code out of a binary: the marker left behind, and the archives."""

import contextlib
import struct
from typing import TypeVar

import msgspec

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.model import Kpack, KpackMarker
from sdkverify.rocm.archs import arch_in

MAGIC = b"KPAK"

_WRAPPER = struct.Struct("<4s12xI4x")  # one per bundle: "HIPK", and the bundle's index
MARKER_BYTES = 64 << 10  # all that the runtime reads

T = TypeVar("T")


class _Marker(msgspec.Struct):
    kernel_name: str
    kpack_search_paths: tuple[str, ...]


class _Code(msgspec.Struct):
    original_size: int = 0
    offset: int = 0
    size: int = 0


class _Contents(msgspec.Struct):
    toc: dict[str, dict[str, _Code]]
    zstd_offset: int = 0
    zstd_size: int = 0


class _Listed(msgspec.Struct):
    file: str


class _Manifest(msgspec.Struct):
    kpack_files: dict[str, _Listed]


def _decode(data: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(f"its {what} is damaged or cut short ({error})") from None


def decode_marker(buffer: Buffer, marker: range, kind: type[T]) -> T:
    """msgspec rejects padding, and the map's own last bytes may be zeros too."""
    data = buffer[marker.start : min(marker.stop, marker.start + MARKER_BYTES)]
    end = len(data.rstrip(b"\0"))
    for zeros in range(8):
        with contextlib.suppress(FormatError):
            return _decode(data[: end + zeros], kind, "kpack marker")
    return _decode(data[: end + 8], kind, "kpack marker")


def read_marker(buffer: Buffer, marker: range, wrappers: range) -> KpackMarker:
    found = decode_marker(buffer, marker, _Marker)
    table = buffer[wrappers.start : min(wrappers.stop, wrappers.start + 4 * limits.MIB)]
    starts = range(0, len(table) - _WRAPPER.size + 1, 8)
    rows = (_WRAPPER.unpack_from(table, start) for start in starts)
    indexes = sorted({index for magic, index in rows if magic == b"HIPK"})
    return KpackMarker(found.kernel_name, found.kpack_search_paths, tuple(indexes))


def read_kpack(buffer: Buffer) -> Kpack:
    """An archive: the magic, u32 version, u64 offset of the msgpack contents, which come last."""
    version, at = struct.unpack("<IQ", buffer[4:16].ljust(12, b"\0"))
    if not 16 <= at < len(buffer):
        raise FormatError("it is cut short: its table of contents is not there")
    if version != 1:
        raise FormatError(f"it is a kpack of unknown version {version}")
    if len(buffer) - at > limits.KPACK_TOC_BYTES:
        raise FormatError(f"its contents are over the limit of {limits.KPACK_TOC_BYTES:,} bytes")
    contents = _decode(buffer[at:], _Contents, "table of contents")
    ends = [contents.zstd_offset + contents.zstd_size]
    code: dict[str, dict[str, int]] = {}
    for key, by_target in contents.toc.items():
        sizes = code[key] = {}
        for target, entry in by_target.items():
            arch = arch_in(target) or "unknown"
            sizes[arch] = sizes.get(arch, 0) + max(entry.original_size, entry.size, 1)
            ends.append(entry.offset + entry.size)
    if max(ends) > at:
        raise FormatError("its table of contents points past its data")
    return Kpack(code=code)


def read_kpack_manifest(buffer: Buffer) -> Kpack:
    """A .kpm file, through which markers named their packs until February 2026."""
    manifest = _decode(buffer[: limits.TEXT_BYTES], _Manifest, "list of packs")
    return Kpack(packs=tuple(sorted({entry.file for entry in manifest.kpack_files.values()})))
