"""What the strings in a DLL give away.

The comgr strings were compared across Linux comgr builds and Windows LLVM builds, not on a
Windows comgr. Their absence therefore proves little, and checks report it as unknown.
"""

import re

from sdkverify.base.buffers import Buffer, find_all, find_matches

# "lld is not built with zstd support" and zstd's frame magic are no clues: builds with and
# without the codec both have them.
COMGR = {
    b"LLVM was not built with LLVM_ENABLE_ZSTD": "no-zstd",
    b"LLVM was not built with LLVM_ENABLE_ZLIB": "no-zlib",
    b"Unknown frame descriptor": "zstd",
    b"Frame requires too much memory for decoding": "zstd",
    b"incorrect header check": "zlib",
    b"invalid distance too far back": "zlib",
    b"Could not decompress embedded": "ccob",
    b"COMPRESSED_BUNDLE_FORMAT_VERSION": "ccob-v3",
}

# Older hipBLASLt reads one mapping file; newer builds assemble a name for each arch.
_MAPPING = re.compile(rb"TensileLiteLibrary_lazy_(?:Mapping)?")

# A whole string: a name at the end of a sentence is only an error message.
_COMGR_NAME = re.compile(rb"amd_comgr(?<![ -~]{3}amd_comgr)[\w.-]{0,32}\.(?:dll|DLL)(?=\0)")


def comgr_clues(buffer: Buffer) -> tuple[str, ...]:
    return tuple(sorted({COMGR[text] for text in find_all(buffer, COMGR)}))


def mapping_clues(buffer: Buffer) -> tuple[str, ...]:
    texts = find_matches(buffer, _MAPPING)
    return tuple(sorted("shared-mapping" if b"Mapping" in t else "arch-mapping" for t in texts))


def comgr_names(buffer: Buffer) -> tuple[str, ...]:
    """The comgr file names that amdhip64 or hiprtc holds. Some releases assemble theirs."""
    return tuple(sorted(name.decode() for name in find_matches(buffer, _COMGR_NAME)))
