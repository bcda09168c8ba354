"""The folders under which `inspect` and `diff` count bytes."""

from collections import Counter
from collections.abc import Mapping

from sdkverify.rocm.layout import group_of


def group_files(sizes: Mapping[str, int]) -> dict[str, str]:
    """Return each file's group, which is a folder near the top.

    A group that holds over half of the bytes is split into its subfolders.
    """
    groups = {path: group_of(path) for path in sizes}
    total = sum(sizes.values())
    while groups:
        held = Counter[str]()
        for path, group in groups.items():
            held[group] += sizes[path]
        ((largest, size),) = held.most_common(1)
        deeper = {}
        for path, group in groups.items():
            if group == largest and path.startswith(f"{group}/"):
                folder, slash, _ = path.removeprefix(f"{group}/").partition("/")
                if slash:
                    deeper[path] = f"{group}/{folder}"
        if size * 2 <= total or not deeper:
            break
        groups |= deeper
    return groups
