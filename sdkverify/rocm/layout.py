"""The folders of an SDK."""

from collections import defaultdict
from collections.abc import Iterable

PREFIX_FOLDERS = frozenset({"bin", "lib", "include", "share"})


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
