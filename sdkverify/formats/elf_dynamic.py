"""Reads what a Linux program or library needs and provides.

Like ld.so, it goes by the program headers and the dynamic section, and needs no section table.
lief would load the whole file, and pyelftools takes seconds for a large table of symbols.
"""

import itertools
import struct
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats.elf import HOST_MACHINES, PT_DYNAMIC, PT_GNU_STACK, Header
from sdkverify.formats.elf_segments import Image
from sdkverify.model import Import, Module, SymbolsByVersion


class Tag(IntEnum):
    """The kinds of entry in a dynamic section, without their DT_."""

    NULL = 0
    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    SONAME = 14
    RPATH = 15
    JMPREL = 23
    RUNPATH = 29
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE


# The other entries that give a name. The numbers are DT_CONFIG, DT_DEPAUDIT, DT_AUDIT,
# DT_AUXILIARY and DT_FILTER.
_NAME_TAGS = (Tag.NEEDED, Tag.SONAME, 0x6FFFFEFA, 0x6FFFFEFB, 0x6FFFFEFC, 0x7FFFFFFD, 0x7FFFFFFF)

_ENTRY = struct.Struct("<QQ")
_WORD, _HALF = struct.Struct("<I"), struct.Struct("<H")
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_RELOCATION = struct.Struct("<12xI8x")  # symbol
_GNU_HASH = struct.Struct("<III4x")  # buckets, first hashed symbol, words of the Bloom filter
# The records of the version tables. Each ends with the distance to the next one.
_DEFINITION = struct.Struct("<HHH6xII")  # revision, flags, index, distance to its name
_LIBRARY = struct.Struct("<H2xIII")  # revision, name, distance to its versions
_VERSION = struct.Struct("<4xHHII")  # flags, index, name

_DF_1_PIE, _PF_X = 0x0800_0000, 1
_VER_FLG_BASE, _VER_FLG_WEAK, _VERSION_INDEX = 1, 2, 0x7FFF
_STB_LOCAL, _STB_WEAK, _STB_GNU_UNIQUE = 0, 2, 10
_SHN_UNDEF, _SHN_ABS = 0, 0xFFF1

_Symbols = dict[str, set[str]]  # names, by their version


class _NeededVersion(NamedTuple):
    library: str
    name: str
    is_weak: bool


def read_module(buffer: Buffer, header: Header) -> Module:
    """Return the facts of a linked host file. Raises FormatError if it is damaged."""
    image = Image(buffer, header)
    tables = _Tables(image)
    if header.is_shared and not tables.entries:
        raise FormatError("it has no dynamic section")
    needed = [tables.name(value) for tag, value in tables.entries if tag == Tag.NEEDED]
    soname = tables.name(tables.tags[Tag.SONAME]) if Tag.SONAME in tables.tags else None
    defined_versions, needed_versions = tables.defined_versions(), tables.needed_versions()
    exports, weak, symbols = tables.symbols(needed_versions, defined_versions)
    versions = defaultdict(set)
    for version in needed_versions.values():
        if not version.is_weak:
            versions[version.library].add(version.name)
    is_pie = bool(tables.tags.get(Tag.FLAGS_1, 0) & _DF_1_PIE)
    interpreter = image.interpreter()
    is_older_pie = interpreter is not None and soname is None
    stack = image.segment(PT_GNU_STACK)
    return Module(
        machine=HOST_MACHINES[header.machine],
        imports=tuple(
            Import(
                name,
                "import",
                _all_of(symbols[name]),
                versions=_sorted(versions[name]),
                by_version=_by_version(symbols[name]),
            )
            for name in dict.fromkeys(needed)
        ),
        exports=_all_of(exports),
        platform="linux",
        soname=soname,
        rpath=tables.folders(Tag.RPATH) or (),
        runpath=tables.folders(Tag.RUNPATH),
        is_program=not header.is_shared or is_pie or is_older_pie,
        exec_stack=stack is None or bool(stack.flags & _PF_X),
        symbol_versions=tuple(defined_versions.values()),
        exports_by_version=_by_version(exports) if defined_versions else (),
        interpreter=interpreter,
        unversioned=_all_of(symbols[""]),
        weak_exports=_sorted(weak),
    )


def symbol_rows(buffer: Buffer, header: Header) -> list[tuple[str, int, bool]]:
    """Return each dynamic symbol's name, its binding and type, and whether it is defined."""
    tables = _Tables(Image(buffer, header))
    rows = tables.symbol_table()
    return sorted((tables.text(at), info, section != _SHN_UNDEF) for at, info, section in rows)


def run_path_room(buffer: Buffer, header: Header) -> range:
    """Return the file offsets of the run path's text, or none if another name shares its bytes.

    Linkers store a name that is the end of another only once.
    """
    image = Image(buffer, header)
    tables = _Tables(image)
    starts = [value for tag, value in tables.entries if tag in (Tag.RPATH, Tag.RUNPATH)]
    if len(starts) != 1:
        return range(0)
    start, end = starts[0], tables.strings.find(b"\0", starts[0])
    others = [value for tag, value in tables.entries if tag in _NAME_TAGS]
    others += (name_at for name_at, _, _ in tables.symbol_table())
    whole = range(tables.strings.rfind(b"\0", 0, start) + 1, end)
    needed = (version.name for version in tables.needed_versions().values())
    versions = (*tables.defined_versions().values(), *needed)
    if whole.start != start or any(at in whole for at in others):
        return range(0)
    if tables.text(start).endswith(versions):
        return range(0)
    return image.rest_of_segment(tables.tags[Tag.STRTAB], "table of names")[start:end]


def _sorted(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(names))


def _all_of(symbols: _Symbols) -> tuple[str, ...]:
    return _sorted(set[str]().union(*symbols.values()))


def _by_version(symbols: _Symbols) -> SymbolsByVersion:
    return tuple((version, _sorted(symbols[version])) for version in sorted(symbols))


def _require_within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FormatError(f"it has more {what} than the limit of {limit:,}")


def dynamic_entries(image: Image) -> list[tuple[int, int]]:
    """Return the tags and values of the dynamic section. A static program has none."""
    segment = image.segment(PT_DYNAMIC)
    if segment is None:
        return []
    # As for ld.so, the closing entry counts, and not the segment's size.
    room = len(image.rest_of_segment(segment.address, "dynamic section")) // _ENTRY.size
    entries: list[tuple[int, int]] = []
    for tag, value in image.rows(segment.address, room, _ENTRY, "dynamic section"):
        if tag == Tag.NULL:
            break
        entries.append((tag, value))
        _require_within(len(entries), limits.ELF_DYNAMIC_ENTRIES, "dynamic entries")
    if not entries:
        raise FormatError("its dynamic section is zeros, as after an interrupted copy")
    if not {Tag.STRTAB, Tag.STRSZ, Tag.SYMTAB} <= dict(entries).keys():
        raise FormatError("its dynamic section is damaged: it lacks the table of names or symbols")
    return entries


class _Tables:
    """The tables that a dynamic section points to."""

    def __init__(self, image: Image) -> None:
        self._image, self.entries = image, dynamic_entries(image)
        self.tags = dict(self.entries)
        size = self.tags.get(Tag.STRSZ, 0)
        _require_within(size, limits.ELF_NAME_BYTES, "bytes of names")
        self.strings = image.read(self.tags.get(Tag.STRTAB, 0), size, "table of names")
        self._bytes_taken = self._versions_taken = 0

    def text(self, offset: int) -> str:
        """Return the text at an offset in the table of names."""
        end = self.strings.find(b"\0", offset) if offset < len(self.strings) else -1
        if end < 0:
            raise FormatError("a name lies outside its table of names")
        self._count_bytes(end - offset)
        return self.strings[offset:end].decode("utf-8", "replace")

    def _count_bytes(self, size: int) -> None:
        """Add to the length of all names. They may overlap, so their table does not bound it."""
        self._bytes_taken += size
        _require_within(self._bytes_taken, limits.ELF_NAME_BYTES, "bytes of names")

    def name(self, offset: int) -> str:
        """Return the name of a library or a version, which cannot be empty."""
        if name := self.text(offset):
            return name
        raise FormatError("its table of names is damaged: a library or a version has no name")

    def folders(self, tag: Tag) -> tuple[str, ...] | None:
        """Return the entries of a run path, or None if the file has none of this kind.

        ld.so takes a wholly empty one to have no entries, not one for the current folder.
        """
        if tag not in self.tags:
            return None
        text = self.text(self.tags[tag])
        _require_within(text.count(":") + 1, limits.ELF_DYNAMIC_ENTRIES, "run path entries")
        return tuple(text.split(":")) if text else ()

    def _chain(self, address: int, record: struct.Struct) -> Iterator[tuple[Any, ...]]:
        """Yield the address and the fields of each record in a chain of a version table."""
        while True:
            self._versions_taken += 1
            _require_within(self._versions_taken, limits.ELF_VERSIONS, "symbol versions")
            *fields, step = record.unpack(self._image.read(address, record.size, "version table"))
            yield address, *fields
            if not step:
                return
            address += step

    def _version_table(self, tag: Tag, record: struct.Struct) -> Iterator[tuple[Any, ...]]:
        """Yield the records of a version table, if there is one, without their revisions."""
        if tag in self.tags:
            for address, revision, *fields in self._chain(self.tags[tag], record):
                if revision != 1:
                    raise FormatError("its version table is damaged")
                yield address, *fields

    def defined_versions(self) -> dict[int, str]:
        """Return the versions that the file defines by their index, but for its own name."""
        names = {}
        for address, flags, index, to_name in self._version_table(Tag.VERDEF, _DEFINITION):
            if not flags & _VER_FLG_BASE:
                data = self._image.read(address + to_name, _WORD.size, "version table")
                names[index & _VERSION_INDEX] = self.name(*_WORD.unpack(data))
        return names

    def needed_versions(self) -> dict[int, _NeededVersion]:
        """Return the versions that the file needs, by the index that its symbols refer to."""
        found = {}
        for address, library_at, to_versions in self._version_table(Tag.VERNEED, _LIBRARY):
            library = self.name(library_at)
            for _, flags, index, name_at in self._chain(address + to_versions, _VERSION):
                is_weak = bool(flags & _VER_FLG_WEAK)
                found[index & _VERSION_INDEX] = _NeededVersion(library, self.name(name_at), is_weak)
        return found

    def symbols(
        self, needed_versions: dict[int, _NeededVersion], defined_versions: dict[int, str]
    ) -> tuple[_Symbols, set[str], defaultdict[str, _Symbols]]:
        """Return the exports, the weak ones, and for each library the symbols that it must have.

        The symbols with no version are under the library "".
        """
        exports, weak = defaultdict[str, set[str]](set), set()
        imports = defaultdict[str, _Symbols](lambda: defaultdict(set))
        version_names = set(defined_versions.values())
        symbols, count = self.symbol_table(), self._symbol_count
        indexes: Iterator[tuple[int, ...]] = itertools.repeat((0,), count)
        if Tag.VERSYM in self.tags:
            indexes = self._image.rows(self.tags[Tag.VERSYM], count, _HALF, "version table")
        for (name_at, info, section), (index,) in zip(symbols, indexes, strict=True):
            if (binding := info >> 4) == _STB_LOCAL:
                continue
            name = self.text(name_at)
            if section != _SHN_UNDEF:
                # GNU ld adds a symbol for each version, which is nothing to call.
                if section != _SHN_ABS or name not in version_names:
                    exports[defined_versions.get(index & _VERSION_INDEX, "")].add(name)
                if binding in (_STB_WEAK, _STB_GNU_UNIQUE):
                    weak.add(name)
            elif binding != _STB_WEAK:
                version = needed_versions.get(index & _VERSION_INDEX)
                library, version_name = (version.library, version.name) if version else ("", "")
                imports[library][version_name].add(name)
        return exports, weak, imports

    def symbol_table(self) -> Iterator[tuple[Any, ...]]:
        """Yield each symbol's offset in the table of names, its binding and type, and section."""
        count = self._symbol_count
        _require_within(count, limits.SYMBOLS, "symbols")
        return self._image.rows(self.tags.get(Tag.SYMTAB, 0), count, _SYMBOL, "symbol table")

    @cached_property
    def _symbol_count(self) -> int:
        """Return the length of the symbol table, which only the hash tables give away."""
        if Tag.GNU_HASH in self.tags and (count := self._hashed_symbols_end()):
            return count
        if Tag.HASH in self.tags:
            return int.from_bytes(
                self._image.read(self.tags[Tag.HASH], 8, "hash table")[4:], "little"
            )
        return self._relocated_symbols_end()

    def _hashed_symbols_end(self) -> int:
        """Return the index after the last chain of the GNU hash table, or 0 if it is empty."""
        image, address, what = self._image, self.tags[Tag.GNU_HASH], "hash table"
        buckets, first, bloom_words = _GNU_HASH.unpack(image.read(address, _GNU_HASH.size, what))
        _require_within(buckets, 4 * limits.SYMBOLS, "hash buckets")
        buckets_at = address + _GNU_HASH.size + 8 * bloom_words
        (last,) = max(image.rows(buckets_at, buckets, _WORD, what), default=(0,))
        if not last:
            return 0
        if last >= first:
            chain_at = buckets_at + _WORD.size * (buckets + last - first)
            room = len(image.rest_of_segment(chain_at, what)) // _WORD.size
            for end, (word,) in enumerate(image.rows(chain_at, room, _WORD, what), last + 1):
                _require_within(end, limits.SYMBOLS, "symbols")
                if word & 1:
                    return end
        raise FormatError("its hash table is damaged")

    def _relocated_symbols_end(self) -> int:
        """Return the index after the last symbol in use, for a file that exports nothing."""
        end = 0
        for table, size in ((Tag.RELA, Tag.RELASZ), (Tag.JMPREL, Tag.PLTRELSZ)):
            if table in self.tags:
                count = self.tags.get(size, 0) // _RELOCATION.size
                rows = self._image.rows(self.tags[table], count, _RELOCATION, "relocation table")
                end = max(end, max(rows, default=(0,))[0] + 1)
        return end
