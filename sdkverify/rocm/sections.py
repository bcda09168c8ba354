"""The sections of a host binary that hold its device code."""

from typing import NamedTuple


class Sections(NamedTuple):
    """Those of the bundles, of the wrappers that point at them, and of kpack's marker."""

    code: str
    wrappers: str
    marker: str


PE = Sections(".hip_fat", ".hipFatB", ".kpackrf")
ELF = Sections(".hip_fatbin", ".hipFatBinSegment", ".rocm_kpack_ref")
