"""What the names and paths of an SDK's files say. Paths use `/` and are relative to the root."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

PREFIX_FOLDERS = frozenset({"bin", "lib", "include", "share"})

# Digits after gfx are an arch, as in ggml-gfx1151.dll.
_BINARY = re.compile(
    r"(?P<base>.+?)(?P<suffix>(?<!gfx)(?<!\d)\d{4,5}|_\d+|)(?:\.dll\.a|\.dll|\.lib|\.exe|\.pyd|\.so(?:\.\d+)*|)",
    re.DOTALL,
)


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the root."""
    while path := folder_of(path):
        yield path


def join(folder: str, *parts: str) -> str:
    """Join and normalise. The root is the empty string."""
    path = posixpath.normpath(posixpath.join(folder, *parts).replace("\\", "/"))
    return "" if path == "." else path


def common_path(paths: Iterable[str]) -> str:
    """The one path, or the folder that holds them all."""
    return "/".join(posixpath.commonprefix([path.split("/") for path in paths])) or "."


def split_suffix(path: str) -> tuple[str, str]:
    """A binary's lower-case name and version suffix: hiprtc0716.dll is ("hiprtc", "0716")."""
    found = _BINARY.fullmatch(name_of(path).lower())
    return (found["base"], found["suffix"]) if found else ("", "")


def library_of(path: str) -> str:
    """The library that a binary is a build of: libhipblaslt.dll is "hipblaslt"."""
    return split_suffix(path)[0].removeprefix("lib")


def is_runtime(path: str) -> bool:
    """Whether this is amdhip64 or hiprtc, which load comgr by name."""
    return path.lower().endswith(".dll") and library_of(path) in ("amdhip64", "hiprtc")


def is_comgr(path: str) -> bool:
    name = name_of(path).lower()
    return name.startswith("amd_comgr") and name.endswith(".dll")


def group_of(path: str) -> str:
    """The folder that size reports count a file under, such as bin, lib/clang or lib/llvm/bin."""
    folders = path.split("/")[:-1]
    return "/".join(folders[: 3 if folders[:2] == ["lib", "llvm"] else 2]) or "."


def nested_prefix(paths: Iterable[str]) -> str | None:
    """The SDK that lies a folder or two below the root of a tree which is not one itself."""
    kinds = defaultdict(set)
    for path in paths:
        parts = path.split("/")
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


def some(words: Sequence[str], most: int = 5) -> str:
    """A short list for a message: "a, b and 3 more"."""
    shown = ", ".join(words[:most])
    return f"{shown} and {len(words) - most} more" if len(words) > most else shown


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
