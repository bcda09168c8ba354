"""What the names of ROCm's binaries say."""

import re

from sdkverify.base.names import name_of

# Digits after gfx are an arch, as in ggml-gfx1151.dll.
_BINARY = re.compile(
    r"(?P<base>.+?)(?P<suffix>(?<!gfx)(?<!\d)\d{4,5}|_\d+|)(?:\.dll\.a|\.dll|\.lib|\.exe|\.pyd|\.so(?:\.\d+)*|)",
    re.DOTALL,
)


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
