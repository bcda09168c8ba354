"""What the names of Tensile's files and folders say."""

import functools
import re
from typing import Literal, cast

from sdkverify.base.names import folder_of, join, name_of
from sdkverify.rocm.archs import arch_in, parse_archs, serves_any

TensilePart = Literal["master", "mapping", "index", "code", "other"]


# The libraries that cannot work without Tensile data beside them.
TENSILE_LIBRARIES = ("hipblaslt", "hipsparselt", "rocblas")
_HOSTS = ("hipblaslt", "hipsparselt", "tensilelite")  # the DLLs that may name a mapping file
XNACK_VARIANTS = ("", "-xnack-", "-xnack+")  # the loaders try each before the extension

# TheRock leaves hipBLASLt out for these, and builds it for one other arch as a placeholder.
WITHOUT_HIPBLASLT = parse_archs("gfx900 gfx906 gfx90c gfx101x gfx103x")

_BUILT_UNCOMPRESSED = re.compile(r"(extop|rr_custom_kernels)_.*\.co|.*\.hsaco", re.IGNORECASE)


_ARCH_FOLDER = re.compile(r"gfx\d[\da-f-]*(generic|strict|v\d+)?(-xnack[+-])?", re.IGNORECASE)


_NAME = re.compile(
    r"""
      (?P<mapping>tensilelitelibrary_.*mapping\.dat(?:\.zlib)?)
    | (?P<master>tensilelibrary(?:_lazy)?(?:_gfx[^_.]+)?\.(?:dat|dat\.zlib|yaml))
    | (?P<other>tensilelibrary_lazy_.*)
    | (?P<index>tensilelibrary_.*)\.(?:dat|dat\.zlib|yaml)
    | (?P<code>tensilelibrary_.*?)(?:-xnack[+-])?\.(?:co|hsaco)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def classify(name: str) -> tuple[TensilePart, str] | None:
    """Return what one of Tensile's files is, and its shard as a master would call it."""
    found = _NAME.fullmatch(name)
    if not found:
        return None
    part = cast(TensilePart, found.lastgroup)
    return part, found[part] if part in ("index", "code") else ""


def part_of(name: str) -> TensilePart | None:
    """Return which part of Tensile's data a file is, or None if it is none."""
    found = classify(name)
    return found[0] if found else None


def is_index(path: str) -> bool:
    """Say whether this is a master or a mapping, which a trim may rewrite."""
    return part_of(name_of(path)) in ("master", "mapping")


def is_index_for_others(path: str, archs: tuple[str, ...]) -> bool:
    """Say whether there are archs, and this is the index of a shard that serves none of them."""
    arch = arch_in(name_of(path)) if archs and part_of(name_of(path)) == "index" else None
    return arch is not None and not serves_any([arch], archs)


def is_zipped(name: str) -> bool:
    """Return whether an index's name says that it is compressed with zlib."""
    return name.lower().endswith(".zlib")


def stem_of(shard: str) -> str:
    """Return a shard's name without its arch, in lower case."""
    return re.sub(r"_gfx[^_]+$", "", shard.lower())


@functools.lru_cache(1024)
def root_of(folder: str) -> str:
    """Return the library folder: the folder itself, or the one above a per-arch folder."""
    return folder_of(folder) if _ARCH_FOLDER.fullmatch(name_of(folder)) else folder


def folder_arch(folder: str) -> str | None:
    """Return the arch that a per-arch folder is named for."""
    return arch_in(name_of(folder)) if root_of(folder) != folder else None


def library_at(root: str) -> str:
    """Return the library that a folder is named for, such as rocblas/library, or Debian's
    rocblas/4.4.1/library."""
    return name_of(re.sub(r"(/[\d.]+)?(^|/)library$", "", root.lower())) or "tensile"


def is_built_uncompressed(name: str) -> bool:
    """Say whether upstream ships this code object uncompressed, even if its bundler has zstd."""
    return bool(_BUILT_UNCOMPRESSED.fullmatch(name))


def home_folder(dll_folder: str, library: str) -> str:
    """Return the place for a library's data in which every release of it looks."""
    return join(dll_folder, library, "library")


def newer_folder(dll_folder: str, library: str) -> str | None:
    """Return the folder that the newest hipBLASLt tries first, and that older ones do not try."""
    return join(dll_folder, "../lib", library, "library") if library == "hipblaslt" else None


def data_folders(dll_folder: str, library: str) -> list[str]:
    """Return where every release of a library looks for its data. It reads the first that
    exists."""
    home, bare = home_folder(dll_folder, library), join(dll_folder, "library")
    if library == "rocblas":
        return [bare, join(dll_folder, "..", library, "library"), home]
    return [home, bare]


def is_host(library: str) -> bool:
    """Say whether a library's DLL may name a mapping file."""
    return library.startswith(_HOSTS)


def master_name(arch: str) -> str:
    """Return the file name of an arch's lazy master."""
    return f"TensileLibrary_lazy_{arch}.dat"


def mapping_name(arch: str | None) -> str:
    """Return the name of an arch's mapping, or with None of older hipBLASLt's one for all."""
    if arch:
        return f"TensileLiteLibrary_lazy_{arch}_Mapping.dat"
    return "TensileLiteLibrary_lazy_Mapping.dat"


def whole_code_stem(arch: str) -> str:
    """Return the name, without its extension, of the code of a master that is not lazy."""
    return f"TensileLibrary_{arch}"


def helper_kernels(arch: str) -> list[str]:
    """Return the names of the kernels that are loaded at start, the usual one first."""
    return [f"Kernels.so-000-{arch}{variant}.hsaco" for variant in XNACK_VARIANTS]
