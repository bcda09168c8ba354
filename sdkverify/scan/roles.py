"""Says what a path promises about its content, for the formats that need to be told."""

import re
from enum import Enum, auto
from typing import Literal

from sdkverify.base.names import name_of
from sdkverify.rocm import aotriton, libraries, tensile, windows
from sdkverify.rocm.layout import is_version_file


class Role(Enum):
    """What a file's path says that it is. This decides how it is parsed, and what is damage."""

    NONE = auto()
    PE = auto()
    SO = auto()  # a Linux library, or a linker script in its place
    CODE = auto()
    FATBIN = auto()  # AMD's code, or another vendor's
    WRAPPED_CODE = auto()
    ZSTD = auto()  # which may be that too
    INDEX = auto()
    ZIPPED_INDEX = auto()
    MAPPING = auto()
    ZIPPED_MAPPING = auto()
    EXTOP_INDEX = auto()
    LIBRARY = auto()
    BITCODE = auto()
    KPACK = auto()
    KPM = auto()
    CMAKE = auto()
    CMAKE_PACKAGE = auto()
    PKG_CONFIG = auto()
    SCRIPT = auto()
    VERSION = auto()
    HEADER = auto()
    HIP_HEADER = auto()
    PYTHON = auto()
    WHEEL_METADATA = auto()
    WHEEL_TAGS = auto()
    ARCHIVE = auto()
    AOTRITON_CONFIG = auto()
    AOTRITON_SIGNATURE = auto()
    AOTRITON_ZIP = auto()
    THEROCK_MANIFEST = auto()


# The libraries of which more is learnt. A runtime is amdhip64 or hiprtc, and the LLVM library
# behind a comgr counts as one.
LibraryKind = Literal["runtime", "comgr", "tensile-host", "vc++"]

_IN_DIST_INFO = {"metadata": Role.WHEEL_METADATA, "wheel": Role.WHEEL_TAGS}
_BY_EXTENSION = {
    **dict.fromkeys(("dll", "exe", "pyd"), Role.PE),
    **dict.fromkeys(("co", "hsaco"), Role.CODE),
    **dict.fromkeys(("bat", "cmd", "ps1", "sh", "pl"), Role.SCRIPT),
    **dict.fromkeys(("h", "hh", "hpp", "hxx", "inc", "inl", "cuh"), Role.HEADER),
    **dict.fromkeys(("tar", "tgz", "txz", "tzst", "tbz2", "zip", "whl"), Role.ARCHIVE),
    **dict.fromkeys(("7z", "rar", "cab", "msi", "msix", "nupkg", "conda"), Role.ARCHIVE),
    **dict.fromkeys(("fatbin", "hipfb"), Role.FATBIN),
    "zst": Role.ZSTD,
    "py": Role.PYTHON,
    "lib": Role.LIBRARY,
    "bc": Role.BITCODE,
    "kpack": Role.KPACK,
    "kpm": Role.KPM,
    "cmake": Role.CMAKE,
    "pc": Role.PKG_CONFIG,
}
APPLE_DOUBLE_MAGIC = b"\0\x05\x16\x07"
_CMAKE_PACKAGE = re.compile(r"(config|targets|exports)(-[\w-]+)?\.cmake$")


def has_apple_double_name(path: str) -> bool:
    """Return whether a file is named as those in which macOS keeps another's attributes."""
    return name_of(path).startswith("._")


def is_apple_double(path: str, head: bytes) -> bool:
    """Return whether a file only holds macOS's attributes of another, as `._x.dll` of `x.dll`."""
    return head.startswith(APPLE_DOUBLE_MAGIC) and has_apple_double_name(path)


_ARCHIVE = re.compile(r".*\.(tar(\.(gz|zst|xz))?|tgz|txz|tzst|zip|whl)", re.IGNORECASE)
_PAPERWORK = re.compile(
    r"""
    .*\.( (sha\d*|md5|b2)(sums?)? | sums? | checksums? | sfv          # checksums
        | asc | sig | minisig | sigstore | p7s | pem | crt            # signatures
        | jsonl? | xml | html? | csv | sarif | spdx | log | manifest  # reports
        | txt | md | rst | pdf )
    | \._.*                                                           # macOS's attributes
    | ( (sha\d*|md5|b2|check)sums? | manifest | readme | licen[cs]e | copying | notices?
      | changelog ) ([-_][\w-]+)?
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_readable_archive(name: str) -> bool:
    """Say whether a file is named as an archive of a format that is read."""
    return bool(_ARCHIVE.fullmatch(name))


def is_paperwork(name: str) -> bool:
    """Say whether a file is named as a checksum, a signature, a report or release notes."""
    return bool(_PAPERWORK.fullmatch(name))


def role_of(path: str) -> Role:
    """Return the role of the file at this path."""
    path = f"/{path.lower()}"
    name = name_of(path)
    stem, dot, extension = name.rpartition(".")
    role = _BY_EXTENSION.get(extension, Role.NONE) if dot else Role.NONE
    if "version" in name and is_version_file(path):
        return Role.VERSION
    if path.endswith("/share/therock/therock_manifest.json"):
        return Role.THEROCK_MANIFEST
    if "aotriton" in path and (of_aotriton := _aotriton_role(path)):
        return of_aotriton
    if stem.endswith(".tar") and extension in ("gz", "zst", "xz", "bz2", "lz4"):
        return Role.ARCHIVE
    if extension == "001" and role_of(stem) is Role.ARCHIVE:  # the first part of a split one
        return Role.ARCHIVE
    if role is Role.ZSTD and role_of(stem) in (Role.CODE, Role.FATBIN):
        return Role.WRAPPED_CODE
    if role is Role.CMAKE and _CMAKE_PACKAGE.search(name):
        return Role.CMAKE_PACKAGE
    if role is Role.HEADER and "/include/hip/" in path:
        return Role.HIP_HEADER
    if role is not Role.NONE:
        return role
    if libraries.is_shared_object(name):
        return Role.SO
    if name in _IN_DIST_INFO and path.endswith(f".dist-info/{name}"):
        return _IN_DIST_INFO[name]
    if name.startswith("tensile") and name.endswith((".dat", ".dat.zlib")):
        return _index_role(name)
    if name.startswith("hipblasltextoplibrary") and extension == "dat":
        return Role.EXTOP_INDEX
    if name.endswith(".dll.a"):
        return Role.LIBRARY
    return Role.HEADER if not dot and "/include/" in path else Role.NONE


def _aotriton_role(path: str) -> Role | None:
    if aotriton.is_config(path):
        return Role.AOTRITON_CONFIG
    if aotriton.is_signature(path):
        return Role.AOTRITON_SIGNATURE
    return Role.AOTRITON_ZIP if aotriton.is_kernel_zip(path) else None


def library_kind(path: str) -> LibraryKind | None:
    """Return which of the libraries that are read more closely a file is named as, if any."""
    if not libraries.is_library_name(path.lower()):
        return None
    library = libraries.library_of(path)
    if libraries.is_runtime(path):
        return "runtime"
    if libraries.is_comgr(path) or library.startswith("llvm"):
        return "comgr"
    if tensile.is_host(library):
        return "tensile-host"
    return "vc++" if windows.is_vc_runtime(name_of(path)) else None


def _index_role(name: str) -> Role:
    part, zipped = tensile.part_of(name), tensile.is_zipped(name)
    if part == "mapping":
        return Role.ZIPPED_MAPPING if zipped else Role.MAPPING
    if part is None:
        return Role.NONE
    return Role.ZIPPED_INDEX if zipped else Role.INDEX
