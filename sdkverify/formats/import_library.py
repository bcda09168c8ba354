"""Reads import libraries: `ar` archives whose members each name a DLL and one of its symbols."""

import re
import struct
from collections import defaultdict

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats.pe import NAME_LENGTH, machine_name
from sdkverify.model import Import

MAGIC = b"!<arch>\n"

_MEMBER_HEADER = 60
_SHORT_IMPORT = b"\0\0\xff\xff\0\0"
_BY_ORDINAL, _NO_PREFIX, _UNDECORATED, _EXPORT_AS = 0, 2, 3, 4


def read_import_library(buffer: Buffer) -> tuple[Import, ...]:
    """Return the DLLs that linking against this library imports. A static library has none."""
    by_dll: dict[tuple[str, str], list[str]] = defaultdict(list)
    at, members, last_member = len(MAGIC), 0, 0
    while at < len(buffer):
        head = buffer[at : at + _MEMBER_HEADER + len(_SHORT_IMPORT)]
        if head[58:60] != b"`\n" or not head[48:58].strip().isdigit():
            raise FormatError(f"it is damaged or cut short at offset {at:,}")
        start, size = at + _MEMBER_HEADER, int(head[48:58])
        if start + size > len(buffer):
            raise FormatError(f"it is cut short: {len(buffer):,} bytes of {start + size:,} or more")
        members += 1
        if members > limits.SYMBOLS:
            raise FormatError(f"it has more members than the limit of {limits.SYMBOLS:,}")
        if members == 1 and head.startswith(b"/ "):
            last_member = _last_member(buffer[start : start + min(size, 4 * limits.SYMBOLS)])
        elif head.endswith(_SHORT_IMPORT):
            dll, machine, symbol = _short_import(buffer[start : start + min(size, 1 << 16)])
            by_dll[dll, machine].append(symbol)
        at = start + size + size % 2
    if last_member >= len(buffer):
        raise FormatError("it is cut short: its symbol table names members that are not there")
    return tuple(Import(dll, "import", tuple(found), cpu) for (dll, cpu), found in by_dll.items())


def is_long_form(buffer: Buffer) -> bool:
    """Say whether a whole archive is one of GNU's import libraries, whose members are objects."""
    start = len(MAGIC) + _MEMBER_HEADER
    head = buffer[len(MAGIC) : start]
    size = int(head[48:58]) if head.startswith(b"/ ") else 0
    symbols = buffer[start : start + min(size, 4 * limits.SYMBOLS)]
    return all(part in symbols for part in (b"_head_", b"_iname\0", b"__imp_"))


def _last_member(symbol_table: bytes) -> int:
    """Return the highest offset of a member that the archive's symbol table names."""
    offsets = symbol_table[4:][: 4 * int.from_bytes(symbol_table[:4], "big")]
    return max(struct.unpack_from(f">{len(offsets) // 4}I", offsets), default=0)


def _short_import(member: bytes) -> tuple[str, str, str]:
    """Return the DLL, the machine and the symbol of one import entry."""
    names = member[20:].decode("latin-1").split("\0")
    if len(names) < 3 or not names[1]:
        raise FormatError("an import entry is damaged")
    machine, ordinal, flags = struct.unpack_from("<6xH8xHH", member)
    symbol, dll, naming = names[0], names[1], flags >> 2 & 7
    if naming == _BY_ORDINAL:
        symbol = f"#{ordinal}"
    elif naming == _EXPORT_AS:
        symbol = names[2]
    elif naming in (_NO_PREFIX, _UNDECORATED):
        symbol = re.sub(r"^[?@_]", "", symbol)
        if naming == _UNDECORATED:
            symbol = symbol.partition("@")[0]
    return dll, machine_name(machine), symbol[:NAME_LENGTH]
