"""The libraries and versions that a release may expect of a Linux machine, whatever the host."""

import re
from collections.abc import Iterable

Version = tuple[int, ...]

# manylinux's list of what every distribution has, and the loader itself.
_SYSTEM = re.compile(
    r"lib(c|m|stdc\+\+|X11|Xext|ICE|SM)\.so\.6|lib(dl|resolv)\.so\.2"
    r"|lib(mvec|rt|anl|nsl|util|gcc_s|atomic|z|expat|Xrender|GL)\.so\.1"
    r"|lib(pthread|glib-2\.0|gobject-2\.0|gthread-2\.0)\.so\.0|ld(-linux[\w-]*|64)\.so\.\d"
)
_GLIBC = re.compile(
    r"lib(c|m|mvec|dl|rt|anl|util|pthread|resolv)\.so\.\d|libnsl\.so\.1|ld(-linux[\w-]*|64)\.so\.\d"
)
# What users install from their distribution or their GPU's driver, and a release seldom bundles.
_PACKAGED = re.compile(
    r"libomp\.so(\.\d+)+|lib(gomp|iomp5|gfortran|quadmath|numa|drm(_\w+)?|elf|dw|lzma|zstd|bz2|lz4|tinfo|ncursesw?"
    r"|edit|ffi|xml2|crypt|crypto|ssl|uuid|udev|cap|pciaccess|sqlite3|ibverbs|rdmacm|mpi\w*"
    r"|hwloc|OpenCL|vulkan|EGL|GLX|OpenGL|GLU|gbm|va(-\w+)?|X\w+|xcb[\w-]*|xkbcommon[\w-]*"
    r"|wayland-\w+|asound|pulse[\w-]*|dbus-1|fontconfig|freetype|cuda|nvidia-\w+|ze_loader"
    r"|curl(-gnutls|-nss)?|z3|pfm|python3[\d.]*t?)\.so(\.\d+)*"
)
_SYSTEM_FOLDER = re.compile(r"(/usr(/local)?)?/lib(64)?(/.*)?")
_MULTIARCH_FOLDER = re.compile(r"(usr/)?lib/\w+-linux-gnu")
_ROCM_FOLDER = re.compile(r"/opt/(rocm|amdgpu)[^/]*(/.*)?")

_MANYLINUX = re.compile(r"manylinux_(\d{1,4})_(\d{1,4})_|manylinux(1|2010|2014)_")
_LEGACY_TAGS = {"1": (2, 5), "2010": (2, 12), "2014": (2, 17)}
# By glibc, the highest symbol versions that manylinux allows from then on (auditwheel's policies).
_ALLOWED = {
    (2, 5): "GLIBCXX_3.4.8 CXXABI_1.3.1 GCC_4.2.0",
    (2, 12): "GLIBCXX_3.4.13 CXXABI_1.3.3 GCC_4.3.0 ZLIB_1.2.2.4",
    (2, 17): "GLIBCXX_3.4.19 CXXABI_1.3.7 GCC_4.8.0 ZLIB_1.2.5.2",
    (2, 24): "GLIBCXX_3.4.22 CXXABI_1.3.10",
    (2, 27): "GLIBCXX_3.4.24 CXXABI_1.3.11 GCC_7.0.0 ZLIB_1.2.9",
    (2, 31): "GLIBCXX_3.4.28 CXXABI_1.3.12",
    (2, 34): "GLIBCXX_3.4.29 CXXABI_1.3.13",
    (2, 35): "GLIBCXX_3.4.30 GCC_12.0.0",
    (2, 37): "ZLIB_1.2.12",
    (2, 39): "GLIBCXX_3.4.33 CXXABI_1.3.15 GCC_14.0.0",
}
VERSION_FAMILIES = ("GLIBC", "GLIBCXX", "CXXABI", "GCC", "ZLIB")
_NEWEST_POLICY = (2, 41)  # of a later glibc, the table says nothing
# The versions that have a name for a number, with the release that first defined each.
_NAMED_VERSIONS = {
    "GLIBC_ABI_DT_RELR": "GLIBC_2.36",
    "GLIBC_ABI_DT_X86_64_PLT": "GLIBC_2.43",
    "GLIBC_ABI_GNU2_TLS": "GLIBC_2.43",
    "CXXABI_TM_1": "CXXABI_1.3.6",
    "CXXABI_FLOAT128": "CXXABI_1.3.9",
}


def is_system(name: str) -> bool:
    """Say whether a library is part of any distribution."""
    return bool(_SYSTEM.fullmatch(name))


def links_to_system(name: str) -> bool:
    """Say whether this is how a linker names a system library, such as libstdc++.so."""
    return any(is_system(f"{name}.{major}") for major in range(7))


def is_glibc(name: str) -> bool:
    """Say whether a library is part of glibc, which works only with the machine's own loader."""
    return bool(_GLIBC.fullmatch(name))


def is_packaged(name: str) -> bool:
    """Say whether a library is a usual system package, which users may have to install."""
    return bool(_PACKAGED.fullmatch(name))


def is_system_folder(folder: str) -> bool:
    """Say whether an absolute folder is one in which distributions keep libraries."""
    return bool(_SYSTEM_FOLDER.fullmatch(folder))


def is_multiarch_folder(folder: str) -> bool:
    """Say whether a tree's folder is one such as usr/lib/x86_64-linux-gnu."""
    return bool(_MULTIARCH_FOLDER.fullmatch(folder))


def is_rocm_folder(folder: str) -> bool:
    """Say whether an absolute folder is where AMD's packages install ROCm."""
    return bool(_ROCM_FOLDER.fullmatch(folder))


def is_vendor_folder(folder: str) -> bool:
    """Say whether an absolute folder is where another vendor's packages install, as MKL's do."""
    return folder.startswith("/opt/") and not is_rocm_folder(folder)


def parse_version(text: str) -> Version:
    """Return the numbers of a version such as 2.28."""
    return tuple(map(int, text.split(".")))


def highest(versions: Iterable[str], family: str) -> Version | None:
    """Return the highest among symbol versions of one family, such as GLIBC or GLIBCXX."""
    pattern = re.compile(rf"{family}_(\d{{1,4}}(?:\.\d{{1,4}})*)")
    matches = (pattern.fullmatch(_NAMED_VERSIONS.get(name, name)) for name in versions)
    return max((parse_version(match[1]) for match in matches if match), default=None)


def glibc_of_tags(tags: Iterable[str]) -> Version | None:
    """Return the oldest glibc on which pip installs a wheel with these tags."""
    found = (match for tag in tags for match in _MANYLINUX.findall(tag))
    versions = (_LEGACY_TAGS.get(old) or (int(major), int(minor)) for major, minor, old in found)
    return min(versions, default=None)


def highest_allowed(glibc: Version, family: str) -> Version | None:
    """Return the highest version of a family that all distributions with a glibc have, if known."""
    if family == "GLIBC":
        return glibc
    rows = (row for since, row in _ALLOWED.items() if since <= glibc[:2] <= _NEWEST_POLICY)
    return highest((version for row in rows for version in row.split()), family)
