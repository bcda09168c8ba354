"""Tells from their names which archives and files of two releases stand for each other."""

import re

from sdkverify.base.names import name_of

_DOTTED = r"v?\d+(?:\.\d+)+(?:\.?[ab]\d+|[-.]?(?:dev|post)\d+|[-.]?(?:alpha|beta|rc)\d*|\+\w+)*"
# A version in a name: 7.16.0, v1.2rc3, 20260102, b4567, or a commit. A number of one or two digits
# is none, as it is in clang-22: it tells part-1 from part-2, or x86_64 from x86_32.
_VERSION = re.compile(
    rf"(?<![a-z\d])(?:{_DOTTED}|[vbr]?\d{{3,}}|v\d+|g?(?=[a-f]*\d)[\da-f]{{7,40}})(?![a-z\d])"
)
_ANY_VERSION = re.compile(
    rf"{_DOTTED}(?:[-.]?(?:dev|a|b)(?![a-z]))?|{_VERSION.pattern}|(?<![a-z\d])[br]?\d+(?![a-z\d])"
)
_SEVERAL = re.compile(r"\*([-_.+]\*)+")  # a version, a date and a commit count as one


def without_version(name: str) -> str:
    """Return the name of a file or a folder in lower case, with `*` for each version in it.

    Unlike in an archive's name, here clang-22, python3.12 and app-1.2-dev end in versions.
    """
    return _SEVERAL.sub("*", _ANY_VERSION.sub("*", name.lower()))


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
