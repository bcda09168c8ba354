"""Reads a PE file through pefile: its machine, imports, exports and sections."""

import re
import struct
from collections import defaultdict
from typing import Any, NamedTuple

from msgspec.structs import replace

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, chunks
from sdkverify.errors import FormatError
from sdkverify.model import Import, LoadedHow, Module

# pefile cuts longer symbol names, so whatever is compared with its results is cut too.
NAME_LENGTH = 512

_MACHINES = {0x14C: "x86", 0x8664: "x64", 0xAA64: "arm64", 0x1C4: "arm"}
_EXPORTS, _IMPORTS, _RESOURCES, _SIGNATURE, _RELOCATIONS, _DELAY_IMPORTS = 0, 1, 2, 4, 5, 13
# The tables that cannot start with zeros, with the size of one that is there but empty.
_TABLES = {
    _EXPORTS: ("export table", 0),
    _IMPORTS: ("import table", 24),  # GNU ld pads an empty one
    _RELOCATIONS: ("relocation table", 8),
    _RESOURCES: ("resource table", 16),
    _SIGNATURE: ("signature", 0),
}
_LOAD_CONFIG = 10
_LOAD_FLAGS_AT = {0x10B: 54, 0x20B: 78}  # in the load configuration of a PE32 and a PE32+ file
_WRITABLE = 0x8000_0000
_COFF_SYMBOL = 18
_HIP_PRODUCT = re.compile(rb"(?:amdhip64|hiprtc) (\d{1,3}\.\d{1,3})\b")
_VC_MAJOR = 14
_LOST_IMPORTS = re.compile(r"Error|Damaged|Excessive|Too many|Invalid|corrupt", re.IGNORECASE)


class _PefileData:
    """A buffer as pefile wants it.

    pefile slices whole sections only to measure them, so a large slice is a range of the right
    length, and memory does not grow with the file.
    """

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer

    def __len__(self) -> int:
        return len(self._buffer)

    def __getitem__(self, span: slice) -> bytes | range:
        stretch = range(len(self._buffer))[span]
        return stretch if len(stretch) > 4 * limits.MIB else self._buffer[span]

    def find(self, needle: bytes, start: int, stop: int) -> int:
        """Search as `bytes.find` does, but only in the first MiB."""
        return self._buffer[: min(stop, limits.MIB)].find(needle, start)


class PeParts(NamedTuple):
    """Where the parts of a PE file lie in it. The `overlay` leaves out the signature."""

    sections: dict[str, range]
    overlay: range
    checksum_at: int
    checksum: int


def machine_name(number: int) -> str:
    """Return the name of a COFF machine number, such as x64, or else the number in hex."""
    return _MACHINES.get(number, f"{number:#x}")


def is_pe(buffer: Buffer) -> bool:
    """Return whether a file has both the DOS and the PE signature."""
    at = int.from_bytes(buffer[60:64], "little")
    return buffer[:2] == b"MZ" and buffer[at : at + 4] == b"PE\0\0"


def read_pe(buffer: Buffer, with_version: bool = False) -> tuple[Module, PeParts]:
    """Return a PE file's facts, and where its parts lie. Raises FormatError if it is damaged."""
    import pefile

    # Past its default of 8,192 symbols pefile stops with a mere warning. For imports, the limit
    # is a module global.
    pefile.MAX_IMPORT_SYMBOLS = max(pefile.MAX_IMPORT_SYMBOLS, limits.SYMBOLS)
    try:
        pe = pefile.PE(
            data=_PefileData(buffer),
            fast_load=True,
            max_symbol_exports=limits.SYMBOLS,
            max_repeated_symbol=limits.SYMBOLS,
        )
        parts = _locate_parts(pe, len(buffer))
        _require_tables(pe, buffer)
        _require_no_zeroed_tail(pe, buffer)
        debug = (span for name, span in parts.sections.items() if name.startswith((".debug", "/")))
        module = replace(
            _module(pe),
            linker=(pe.OPTIONAL_HEADER.MajorLinkerVersion, pe.OPTIONAL_HEADER.MinorLinkerVersion),
            version=_version(pe) if with_version else None,
            signed=bool(_table(pe, _SIGNATURE)),
            load_flags=_load_flags(pe, buffer),
            image_size=pe.OPTIONAL_HEADER.SizeOfImage,
            debug_bytes=sum(map(len, debug)) + _COFF_SYMBOL * pe.FILE_HEADER.NumberOfSymbols,
        )
        return module, parts
    except pefile.PEFormatError as error:
        raise FormatError(f"it is a damaged or cut PE file ({error.value})") from None
    except (AttributeError, LookupError, TypeError, ValueError, struct.error) as error:
        raise FormatError(f"it is a damaged PE file ({error})") from None


def _load_flags(pe: Any, buffer: Buffer) -> int:
    """Return DependentLoadFlags, or 0 if the load configuration is absent or too old for them."""
    table = _table(pe, _LOAD_CONFIG)
    if table is None:
        return 0
    size = int.from_bytes(buffer[table.start : table.start + 4], "little")
    at = _LOAD_FLAGS_AT[pe.OPTIONAL_HEADER.Magic]
    return int.from_bytes(buffer[table.start + at : table.start + min(at + 2, size)], "little")


def _table(pe: Any, number: int) -> range | None:
    """Return where the table of a data directory lies in the file, if it is there."""
    directories = pe.OPTIONAL_HEADER.DATA_DIRECTORY
    if len(directories) <= number or not (start := directories[number].VirtualAddress):
        return None
    if number != _SIGNATURE:  # unlike the other directories, its own gives a file offset
        if not (section := pe.get_section_by_rva(start)):
            return None
        start = section.get_offset_from_rva(start)
    return range(start, start + directories[number].Size)


def _locate_parts(pe: Any, size: int) -> PeParts:
    """Return where the sections, the overlay and the checksum lie, and refuse a cut file."""
    if len(pe.sections) != pe.FILE_HEADER.NumberOfSections:
        raise FormatError("its section table is damaged or cut short")
    found, end = {}, 0
    for section in pe.sections:
        start, stored = section.PointerToRawData, section.SizeOfRawData
        if stored and start + stored > size:
            raise FormatError(f"it is cut short: {size:,} bytes of at least {start + stored:,}")
        name = section.Name.rstrip(b"\0").decode("latin-1")
        found[name] = range(start, start + min(section.Misc_VirtualSize or stored, stored))
        end = max(end, start + stored)
    signature = _table(pe, _SIGNATURE)
    overlay = range(end, size if signature is None else min(signature.start, size))
    header = pe.OPTIONAL_HEADER
    return PeParts(found, overlay, header.get_field_absolute_offset("CheckSum"), header.CheckSum)


def _require_tables(pe: Any, buffer: Buffer) -> None:
    """Raise FormatError if a table that cannot start with zeros does.

    An interrupted copy leaves a file of the right size whose tail is zeros.
    """
    for number, (name, empty) in _TABLES.items():
        table = _table(pe, number)
        if not table or len(table) <= empty:
            continue
        start = buffer[table.start : min(table.stop, table.start + 40)]
        if start and not any(start):
            raise FormatError(f"its {name} is zeros, as after an interrupted copy")


def _require_no_zeroed_tail(pe: Any, buffer: Buffer) -> None:
    """Raise FormatError if the file's end was zeroed, where no table lies to show it.

    No linker ends a file with a read-only section that starts with data and then is zeros for a
    quarter of the file.
    """
    last = max(pe.sections, key=lambda section: section.PointerToRawData, default=None)
    if last is None or last.Characteristics & _WRITABLE:
        return
    start, stop = last.PointerToRawData, last.PointerToRawData + last.SizeOfRawData
    tail = stop - max(len(buffer) // 4, limits.MIB)
    if tail <= start or stop != len(buffer) or not any(buffer[start : start + 4096]):
        return
    if not any(piece.strip(b"\0") for piece in chunks(buffer, tail, stop, 1 << 16)):
        raise FormatError("its last section ends in zeros, as after an interrupted copy")


def _version(pe: Any) -> str | None:
    """Return the major and minor version of a HIP or VC++ runtime, from its version resource.

    A HIP DLL has its release in ProductName, since its FileVersion is the driver's build.
    """
    _parse_directories(pe, _RESOURCES)
    for block in (block for blocks in getattr(pe, "FileInfo", ()) for block in blocks):
        for table in getattr(block, "StringTable", ()):
            if found := _HIP_PRODUCT.match(table.entries.get(b"ProductName", b"")):
                return found[1].decode()
    for fixed in getattr(pe, "VS_FIXEDFILEINFO", ()):
        if fixed.FileVersionMS >> 16 == _VC_MAJOR:
            return f"{_VC_MAJOR}.{fixed.FileVersionMS & 0xFFFF}"
    return None


def _parse_directories(pe: Any, *directories: int) -> list[str]:
    """Parse data directories and return the warnings, which are all that pefile says of damage."""
    before = len(pe.get_warnings())
    pe.parse_data_directories(directories=list(directories))
    return list(pe.get_warnings()[before:])


def _module(pe: Any) -> Module:
    """Return the machine, the imports and the exports."""
    for warning in _parse_directories(pe, _IMPORTS, _DELAY_IMPORTS):
        if _LOST_IMPORTS.search(warning):
            raise FormatError(f"its import table is damaged ({warning})")
    exports_complete = not _parse_directories(pe, _EXPORTS)
    table = getattr(pe, "DIRECTORY_ENTRY_EXPORT", None)
    symbols = table.symbols if table else []
    names = {symbol.name.decode("latin-1") for symbol in symbols if symbol.name}
    return Module(
        machine=machine_name(pe.FILE_HEADER.Machine),
        imports=(
            *_imports(getattr(pe, "DIRECTORY_ENTRY_IMPORT", ()), "import"),
            *_imports(getattr(pe, "DIRECTORY_ENTRY_DELAY_IMPORT", ()), "delay"),
            *_forwards(symbols),
        ),
        exports=tuple(sorted(names)),
        ordinals=tuple(sorted({symbol.ordinal for symbol in symbols})),
        exports_complete=exports_complete,
    )


def _imports(descriptors: Any, how: LoadedHow) -> list[Import]:
    """Return one Import for each DLL in an import table."""
    by_dll: dict[str, list[str]] = defaultdict(list)
    for descriptor in descriptors:
        if descriptor.dll == b"*invalid*":
            raise FormatError("its import table is damaged (a DLL's name is not a file name)")
        by_dll[descriptor.dll.decode("latin-1")] += (
            f"#{symbol.ordinal}" if symbol.import_by_ordinal else symbol.name.decode("latin-1")
            for symbol in descriptor.imports
        )
    return [Import(dll, how, tuple(symbols)) for dll, symbols in by_dll.items()]


def _forwards(exports: Any) -> list[Import]:
    """Return the DLLs to which exports are forwarded.

    An export such as `other.function` makes Windows load other.dll when it is used.
    """
    by_dll: dict[str, dict[str, str]] = defaultdict(dict)
    for export in exports:
        dll, _, symbol = (export.forwarder or b"").decode("latin-1").rpartition(".")
        if dll:
            name = export.name.decode("latin-1") if export.name else f"#{export.ordinal}"
            by_dll[dll if "." in dll else f"{dll}.dll"][name] = symbol[:NAME_LENGTH]
    return [
        Import(dll, "loaded", tuple(found.values()), exported_as=tuple(found))
        for dll, found in by_dll.items()
    ]
