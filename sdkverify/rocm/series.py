"""Tells from their names which archives and files of two releases stand for each other."""

import re

from sdkverify.base.names import name_of

# A version in an archive's name: 7.16.0, v1.2rc3, 20260102, b4567, or a commit. A number of one or
# two digits is none, as it is in clang-22: it tells part-1 from part-2, or x86_64 from x86_32.
_VERSION = re.compile(
    r"(?<![a-z\d])(?:v?\d+(?:\.\d+)+"
    r"(?:\.?[ab]\d+|[-.]?(?:dev|post)\d+|[-.]?(?:alpha|beta|rc)\d*|\+\w+)*"
    r"|[vbr]?\d{3,}|v\d+|g?(?=[a-f]*\d)[\da-f]{7,40})(?![a-z\d])"
)
_NUMBER = re.compile(r"(?<![a-z\d])[br]?\d+(?![a-z\d])|\d+(?=\.[\d*])")  # clang-22, python3.12
_SEVERAL = re.compile(r"\*([-_.+]\*)+")  # a version, a date and a commit count as one


def without_version(name: str) -> str:
    """Return the name of a file or a folder in lower case, with `*` for each version in it.

    Here, unlike in the name of an archive, a short number is a version too.
    """
    return _SEVERAL.sub("*", _NUMBER.sub("*", _VERSION.sub("*", name.lower())))


def series_of(name: str, version: str | None = None) -> str:
    """Return an archive's name without its version, which the next release's then shares.

    `version` is the one that its manifest states, which need not look like a version.
    """
    name = name_of(name).lower()
    if name.endswith(".whl"):
        return _series_of_wheel(name)
    if version:
        name = re.sub(rf"(?<![a-z\d]){re.escape(version.lower())}(?![a-z\d])", "*", name)
    return _SEVERAL.sub("*", _VERSION.sub("*", name))


def _series_of_wheel(name: str) -> str:
    """Return a wheel's project and tags, without its version or that of its system."""
    fields = name.removesuffix(".whl").split("-")
    if len(fields) < 5:  # pip would refuse this name
        return name
    project, *_, python, abi, platforms = fields
    # manylinux_2_17_x86_64.manylinux2014_x86_64 becomes manylinux_x86_64.
    platform = re.sub(r"^([a-z]+)[\d_]*_", r"\1_", platforms.split(".")[0])
    return f"{project}-{python}-{abi}-{platform}.whl"
