"""Says where things lie in an SDK and in a wheel."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

PREFIX_FOLDERS = frozenset({"bin", "lib", "include", "share"})

_WHEEL_FILE = re.compile(r"([^/]+\.dist-info)/(WHEEL|INSTALLER)")
_WHEEL_DATA = re.compile(r"^[^/]+\.data/(pure|plat)lib/")
_WHEEL_DLLS = re.compile(r"(\.libs|(^|/)torch/lib|(^|/)_rocm_sdk_[^/]+/bin)$", re.IGNORECASE)
_LICENCE_WORD = re.compile("licen[cs]e|notice|copying|copyright|eula")
_LICENCE = re.compile(rf"(^|/)(licen[cs]es?/|[^/]*({_LICENCE_WORD.pattern})[^/]*$)", re.IGNORECASE)
_NOT_TEXT = re.compile(r"\.(dll|exe|pyd|lib|so|pyc?|h|hpp|c|cpp|js|cmake|png|svg)$", re.IGNORECASE)
# The DLLs that are not named for their component, by how their names start.
_COMPONENTS = {
    "amdhip64": ("hip", "hip-runtime-amd", "clr"),
    "hiprtc": ("hip", "hiprtc", "hip-runtime-amd", "clr"),
    "amd_comgr": ("amd_comgr", "comgr"),
    "miopen": ("miopen", "miopen-hip"),
    "hipdnn": ("hipdnn",),
    "hipfft": ("hipfft",),
    "aotriton": ("aotriton",),
    "tensilelite": ("hipblaslt", "tensilelite"),
    "rocfft": ("rocfft",),
}

Product = Literal["rocm", "hip"]

_VERSION_PATHS: list[tuple[Product, str]] = [
    ("rocm", r"(?:include/)?(?:rocm-core/)?rocm_version\.h"),
    ("rocm", r"\.info/version"),
    ("hip", r"(?:include/)?(?:hip/)?hip_version\.h"),
    ("hip", r"(?:bin/)?\.hipVersion"),
    ("hip", r"share/hip/version"),
]
# In order of authority. The group is the prefix that the file describes.
VERSION_FILES = [
    (product, re.compile(rf"(|.*?/){path}", re.IGNORECASE | re.DOTALL))
    for product, path in _VERSION_PATHS
]


def group_of(path: str) -> str:
    """Return the folder that size reports count a file under, such as bin or lib/llvm/bin."""
    folders = path.split("/")[:-1]
    return "/".join(folders[: 3 if folders[:2] == ["lib", "llvm"] else 2]) or "."


def nested_prefix(paths: Iterable[str]) -> str | None:
    """Return the folder of an SDK that is a level or two down in a tree that is not one itself."""
    kinds = defaultdict(set)
    for path in paths:
        parts = path.split("/")
        if parts[-1].startswith("._"):  # macOS's attributes, perhaps in a mirror under __MACOSX/
            continue
        if len(parts) == 1 and path.lower().endswith((".dll", ".exe")):
            return None
        for depth, part in enumerate(parts[:-1][:3]):
            if part.lower() in PREFIX_FOLDERS:
                kinds["/".join(parts[:depth])].add(part.lower())
                break
    if "" in kinds:
        return None
    return min(
        (top for top, held in kinds.items() if "bin" in held and len(held) > 1), default=None
    )


def is_licence(path: str) -> bool:
    """Return whether a file is a licence or a notice, by its name or its folder's."""
    may_be_one = _LICENCE_WORD.search(path.lower())  # many times quicker, and false for most files
    return bool(may_be_one and _LICENCE.search(path)) and not _NOT_TEXT.search(path)


def licence_folders(library: str) -> tuple[str, ...]:
    """Return the folders of share/doc in which a DLL's licence may be, its component's first."""
    name = next((stem for stem in _COMPONENTS if library.startswith(stem)), None)
    return _COMPONENTS[name] if name else (library,)


def package_names(soname: str) -> re.Pattern[str]:
    """Return a pattern for the names that distributions give a Linux library's package.

    That of libz3.so.4 is libz3 or libz3-4, and that of libelf.so.1 may be libelf1t64.
    """
    stem, _, version = soname.lower().partition(".so")
    if stem == "libz":
        return re.compile("(lib)?zlib(1g)?")
    name = "[-_]".join(map(re.escape, re.split("[-_]", stem)))
    major = re.escape(version.lstrip(".").partition(".")[0])
    return re.compile(rf"{name}(-?{major}(\.\d+)*)?(t64)?", re.IGNORECASE)


def is_wheel_dll_folder(folder: str) -> bool:
    """Return whether a wheel makes this folder's DLLs known at import.

    Those of delvewheel, torch and ROCm do.
    """
    return bool(_WHEEL_DLLS.search(folder))


def is_preloaded_folder(folder: str) -> bool:
    """Say whether a wheel loads all of this folder's DLLs at import, as torch and ROCm's do."""
    return is_wheel_dll_folder(folder) and not folder.lower().endswith(".libs")


def as_installed(path: str) -> str:
    """Return `in_site_packages` of a path in lower case, as Windows compares it."""
    return in_site_packages(path.lower())


def in_site_packages(path: str) -> str:
    """Return a wheel's path as it will be under site-packages."""
    return _WHEEL_DATA.sub("", path)


def wheel_metadata(paths: Iterable[str]) -> str | None:
    """Return the .dist-info folder of a tree that is one wheel, or None.

    An installed wheel, which has an INSTALLER, does not count.
    """
    found = {match.groups() for path in paths if (match := _WHEEL_FILE.fullmatch(path))}
    if len(found) != 1:
        return None
    ((folder, name),) = found
    return folder if name == "WHEEL" else None


def as_flat(path: str) -> str:
    """Return a lower-case path as the flat layout has it, with no version in clang's folder."""
    path = re.sub(r"^(?:lib/)?llvm/(bin|lib|include|share|amdgcn)/", r"\1/", path)
    return re.sub(r"^lib/clang/[\d.]+/", "lib/clang/N/", path)


def is_version_file(path: str) -> bool:
    """Return whether a file is one of those that state a ROCm or HIP version."""
    return any(pattern.fullmatch(path) for _, pattern in VERSION_FILES)
