"""Checks LLVM bitcode, which is a magic and then blocks that each state their length."""

import struct

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError

MAGIC = b"BC\xc0\xde"

_BLOCK = struct.Struct("<II")  # 2 bits that say "a block", 8 for its kind; then its 32-bit words
_MODULE, _IDENTIFICATION, _STRINGS = 8, 13, 23
_PADDING = 32  # more zeros than any writer ends a file with
_MOST_BLOCKS = 4096


def require_whole(buffer: Buffer) -> None:
    """Raise FormatError if the bitcode is cut short or ends in zeros."""
    at, kinds = len(MAGIC), list[int]()
    while at + _BLOCK.size <= len(buffer) and len(kinds) < _MOST_BLOCKS:
        bits, words = _BLOCK.unpack(buffer[at : at + _BLOCK.size])
        if bits & 3 != 1:
            break
        kinds.append(bits >> 2 & 0xFF)
        at += _BLOCK.size + 4 * words
    # Since LLVM 5 a table of strings follows the module. Older bitcode ends with the module.
    lacks_strings = _IDENTIFICATION in kinds and _STRINGS not in kinds and at < len(buffer)
    if at > len(buffer) or _MODULE not in kinds or lacks_strings:
        raise FormatError("its bitcode is cut short")
    if not any(buffer[len(buffer) - _PADDING :]):
        raise FormatError("its bitcode ends in zeros, as after an interrupted copy")
