"""The files that state a ROCm or HIP version."""

import re
from typing import Literal

Product = Literal["rocm", "hip"]

_PATHS: list[tuple[Product, str]] = [
    ("rocm", r"(?:include/)?(?:rocm-core/)?rocm_version\.h"),
    ("rocm", r"\.info/version"),
    ("hip", r"(?:include/)?(?:hip/)?hip_version\.h"),
    ("hip", r"(?:bin/)?\.hipVersion"),
    ("hip", r"share/hip/version"),
]
# In order of authority. The group is the prefix that the file describes.
VERSION_FILES = [
    (product, re.compile(rf"(|.*?/){path}", re.IGNORECASE | re.DOTALL)) for product, path in _PATHS
]


def is_version_file(path: str) -> bool:
    return any(pattern.fullmatch(path) for _, pattern in VERSION_FILES)
