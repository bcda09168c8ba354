"""Says how the runtime finds device code: in which sections of a binary, and by which entry IDs.

It is an entry's ID that selects the code, not its ELF header.
"""

import re
from typing import NamedTuple

from sdkverify.rocm.archs import SPIRV, arch_in, lacks_features

_PLAIN_KINDS = ("hip", "hipv4", "hcc")
_COMPRESSED_KINDS = ("hip", "hipv4", "openmp")
_TRIPLE = "amdgcn-amd-amdhsa"
HOST_ID = "host-x86_64-unknown-linux-gnu-"  # on Windows too
DEVICE_ID = f"hipv4-{_TRIPLE}--"  # the processor follows
_ID = re.compile(r"(?P<kind>[^-]*)-(?P<triple>[^-]*-[^-]*-[^-]*)(?P<environment>.*?)-gfx.*")


class Sections(NamedTuple):
    """The names of the sections for bundles, their wrappers, and kpack's marker."""

    code: str
    wrappers: str
    marker: str


PE = Sections(".hip_fat", ".hipFatB", ".kpackrf")
ELF = Sections(".hip_fatbin", ".hipFatBinSegment", ".rocm_kpack_ref")


def fault_in(entry_id: str, compressed: bool) -> str | None:
    """Return why AMD's comgr finds no code for an entry with this ID, or None if it does.

    It reads a CCOB through LLVM's bundler, whose rules differ a little from those of its own reader
    of plain bundles.
    """
    arch = arch_in(entry_id)
    if arch == SPIRV:
        return None
    found = _ID.fullmatch(entry_id)
    if not arch or not found:
        return "names no processor"
    if found["triple"] != _TRIPLE:
        return f"has the triple {found['triple']}, not {_TRIPLE}"
    if found["kind"] not in (_COMPRESSED_KINDS if compressed else _PLAIN_KINDS):
        return f"is of the kind {found['kind']}, not hipv4"
    environments = ("-", "-unknown") if compressed else ("-",)
    if found["environment"] not in environments:
        return f"does not have just two hyphens between {_TRIPLE} and the processor"
    if ":" in entry_id and lacks_features(arch):
        return f"asks for a feature that {arch} does not have"
    return None
