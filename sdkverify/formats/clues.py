"""Finds what the strings in a DLL give away.

AMD's comgrs of HIP 7.1 and 7.14 hold the positive strings, and read all that they stand for.
Another build may lack a string and still have the feature, so checks report that as unknown.
"""

import re
from collections.abc import Iterable

from sdkverify.base.buffers import Buffer, find_all, find_matches
from sdkverify.model import Clue
from sdkverify.rocm.platforms import PlatformName

# "lld is not built with zstd support" and zstd's frame magic are no clues: builds with and
# without the codec both have them.
_COMGR: dict[bytes, Clue] = {
    b"Unknown frame descriptor": "zstd",
    b"Frame requires too much memory for decoding": "zstd",
    b"incorrect header check": "zlib",
    b"invalid distance too far back": "zlib",
    b"Could not decompress embedded": "ccob",
    b"COMPRESSED_BUNDLE_FORMAT_VERSION": "ccob-v3",
}

_LACKS = b"LLVM was not built with LLVM_ENABLE_Z"
_LACKING: dict[bytes, Clue] = {_LACKS + b"STD": "no-zstd", _LACKS + b"LIB": "no-zlib"}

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

# A whole string: a name at the end of a sentence is only an error message.
_COMGR_NAME = re.compile(rb"amd_comgr(?<![ -~]{3}amd_comgr)[\w.-]{0,32}\.(?:dll|DLL)(?=\0)")
_COMGR_SO_NAME = re.compile(rb"libamd_comgr(?<![ -~]{3}libamd_comgr)\.so(?:\.\d{1,9}){0,3}(?=\0)")


def comgr_clues(buffer: Buffer) -> tuple[Clue, ...]:
    """Return what a DLL's strings say of the codecs and the bundle formats that it reads.

    A string that is absent costs a search of all 120 MB, so the two of `_LACKING` share one.
    """
    found = find_all(buffer, [*_COMGR, _LACKS])
    clues = {clue for text, clue in _COMGR.items() if text in found}
    if _LACKS in found:
        clues.update(_LACKING[text] for text in find_all(buffer, _LACKING))
    return tuple(sorted(clues))


def linked_codecs(libraries: Iterable[str]) -> set[Clue]:
    """Return the codecs among the libraries that a comgr needs.

    On Linux it often links them, and then holds none of their strings.
    """
    found = filter(None, map(_CODEC_LIBRARY.match, libraries))
    return {"zstd" if match[1] else "zlib" for match in found}


def hipblaslt_clues(buffer: Buffer) -> tuple[Clue, ...]:
    """Return what hipBLASLt's strings say of the data files that it opens."""
    texts = (text for pattern in _HIPBLASLT_PATTERNS for text in find_matches(buffer, pattern))
    return tuple(sorted(_HIPBLASLT[text] for text in texts))


def comgr_names(buffer: Buffer, platform: PlatformName = "windows") -> tuple[str, ...]:
    """Return the comgr file names that amdhip64 or hiprtc holds. Some releases assemble theirs."""
    pattern = _COMGR_SO_NAME if platform == "linux" else _COMGR_NAME
    return tuple(sorted(name.decode() for name in find_matches(buffer, pattern)))
