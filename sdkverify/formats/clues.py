"""Finds what the strings in a DLL give away.

AMD's comgrs of HIP 7.1 and 7.14 hold the positive strings, and read all that they stand for.
Another build may lack a string and still have the feature, so checks report that as unknown.
"""

import re
from collections.abc import Iterable

from sdkverify.base.buffers import Buffer, find_all, search
from sdkverify.model import Clue

# "lld is not built with zstd support" and zstd's frame magic are no clues: builds with and
# without the codec both have them.
_COMGR: dict[bytes, Clue] = {
    b"Unknown frame descriptor": "zstd",
    b"Frame requires too much memory for decoding": "zstd",
    b"incorrect header check": "zlib",
    b"invalid distance too far back": "zlib",
    b"Could not decompress embedded": "ccob",
    b"COMPRESSED_BUNDLE_FORMAT_VERSION": "ccob-v3",
    b"LLVM was not built with LLVM_ENABLE_ZSTD": "no-zstd",
    b"LLVM was not built with LLVM_ENABLE_ZLIB": "no-zlib",
}

_CODEC_LIBRARY = re.compile(r"lib(?:rocm_sysdeps_)?z(std)?(?:-[0-9a-f]{8})?\.so")

# Older hipBLASLt reads one mapping file; newer builds assemble a name for each arch.
_HIPBLASLT: dict[bytes, Clue] = {
    b"TensileLiteLibrary_lazy_Mapping": "shared-mapping",
    b"TensileLiteLibrary_lazy_": "arch-mapping",
    b"hipblasltTransform": "transform",
    b"hipblasltExtOpLibrary": "extop",
}
_HIPBLASLT_PATTERNS = (
    re.compile(rb"TensileLiteLibrary_lazy_(?:Mapping)?"),
    re.compile(rb"hipblaslt(?:Transform(?=\.hsaco|_?\0)|ExtOpLibrary)"),
)


def comgr_clues(buffer: Buffer) -> set[Clue]:
    """Return what a DLL's strings say of the codecs and the bundle formats that it reads."""
    return {_COMGR[text] for text in find_all(buffer, _COMGR)}


def linked_codecs(libraries: Iterable[str]) -> set[Clue]:
    """Return the codecs among the libraries that a comgr needs.

    On Linux it often links them, and then holds none of their strings.
    """
    found = filter(None, map(_CODEC_LIBRARY.match, libraries))
    return {"zstd" if match[1] else "zlib" for match in found}


def hipblaslt_clues(buffer: Buffer) -> set[Clue]:
    """Return what hipBLASLt's strings say of the data files that it opens."""
    matches = search(buffer, range(len(buffer)), *_HIPBLASLT_PATTERNS)
    return {_HIPBLASLT[match[0]] for _, match in matches}
