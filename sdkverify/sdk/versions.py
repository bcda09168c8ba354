"""Which ROCm and HIP version a tree is."""

import re
from collections import defaultdict

from sdkverify.model import File, Inventory
from sdkverify.results import Versions

# Each product's version files, in order of authority. The group is the prefix that they describe.
_FILES = [
    (product, re.compile(rf"(|.*?/){pattern}", re.IGNORECASE | re.DOTALL))
    for product, pattern in (
        ("rocm", r"(?:include/)?(?:rocm-core/)?rocm_version\.h"),
        ("rocm", r"\.info/version"),
        ("hip", r"(?:include/)?(?:hip/)?hip_version\.h"),
        ("hip", r"(?:bin/)?\.hipVersion"),
        ("hip", r"share/hip/version"),
    )
]


def version_files(inventory: Inventory) -> dict[tuple[str, str], list[File]]:
    """The version files by product and prefix: the tree's own prefix first, then nested ones."""
    stated = [file for file in inventory.files if file.version]
    groups = defaultdict(list)
    for product, pattern in _FILES:
        for file in stated:
            if found := pattern.fullmatch(file.path):
                groups[product, found[1]].append(file)
    return dict(sorted(groups.items(), key=lambda item: (item[0][1].count("/"), item[0])))


def detect_versions(inventory: Inventory) -> Versions:
    """The versions of the outermost prefix that states any."""
    groups = version_files(inventory)
    prefix = next((prefix for _, prefix in groups), "")
    stated = {key[0]: files[0].version for key, files in groups.items() if key[1] == prefix}
    return Versions(rocm=stated.get("rocm"), hip=stated.get("hip"))


def major_minor(version: str | None) -> tuple[int, int] | None:
    """All that is compared of a version, since HIP's patch number may be a date or 0."""
    found = re.match(r"v?(\d{1,9})\.(\d{1,9})", version or "")
    return (int(found[1]), int(found[2])) if found else None


def dll_suffixes(hip: tuple[int, int]) -> tuple[str, str]:
    """Both spellings of a HIP version in a DLL's name: 0713, and 07013 from older CMake code."""
    return f"{hip[0]:02}{hip[1]:02}", f"{hip[0]:02}0{hip[1]}"
