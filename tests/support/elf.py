"""Writes small Linux programs and libraries with no compiler. readelf checks them in
tests/formats/test_elf.py. They hold no code, so they cannot be run."""

import struct

MACHINES = {"x64": 62, "arm64": 183, "ppc64": 21}
_HEADERS = 64 + 5 * 56  # room for every program header that a file can have


def elf(
    exports=(),
    needs=None,
    soname=None,
    runpath=None,
    rpath=None,
    program=False,
    exec_stack=False,
    strings=(),
    sections=None,
    machine="x64",
    interpreter="/lib64/ld-linux-x86-64.so.2",
    weak=(),
):
    """Return an ELF file that is one segment, in which every address equals its offset.

    `needs` maps libraries to the symbols taken from them. A symbol there or in `exports` may be
    `name@version`. A run path is one string, with colons. `sections` maps names to contents.
    """
    needs = needs or {}
    image, names = _Image(), _Strings()
    defined = _versions(exports)
    needed = [(library, v) for library, symbols in needs.items() for v in _versions(symbols)]
    index = {key: n for n, key in enumerate([*((None, v) for v in defined), *needed], 2)}

    symbols, indexes = bytes(24), [0]
    for library, listed in (*needs.items(), (None, exports)):
        for symbol in listed:
            name, _, version = symbol.partition("@")
            place = (0, 0) if library else (1, _HEADERS)
            symbols += struct.pack(
                "<IBxHQ8x", names.add(name), 0x22 if name in weak else 0x12, *place
            )
            indexes.append(index.get((library, version), 1))
    tags = [(1, names.add(library)) for library in needs]
    texts = {14: soname, 15: rpath, 29: runpath}
    tags += [(tag, names.add(text)) for tag, text in texts.items() if text is not None]
    definitions = _definitions([soname or "base", *defined], names) if defined else b""
    requirements = _requirements(needs, index, names)

    image.add(".rodata", b"\0" + b"".join(text.encode() + b"\0" for text in strings))
    tags += [(5, image.add(".dynstr", names.data, 3)), (10, len(names.data))]
    tags += [(6, image.add(".dynsym", symbols, 11, ".dynstr", 1, 24)), (11, 24)]
    count = len(indexes)  # one bucket, whose chain runs from the last symbol to the first
    table = struct.pack(f"<{3 + count}I", 1, count, count - 1, 0, *range(count - 1))
    tags.append((4, image.add(".hash", table, 5, ".dynsym", 0, 4)))
    if index:
        table = struct.pack(f"<{count}H", *indexes)
        tags.append((0x6FFFFFF0, image.add(".gnu.version", table, 0x6FFFFFFF, ".dynsym", 0, 2)))
    if defined:
        at = image.add(".gnu.version_d", definitions, 0x6FFFFFFD, ".dynstr", len(defined) + 1)
        tags += [(0x6FFFFFFC, at), (0x6FFFFFFD, len(defined) + 1)]
    if needed:
        libraries = len({library for library, _ in needed})
        at = image.add(".gnu.version_r", requirements, 0x6FFFFFFE, ".dynstr", libraries)
        tags += [(0x6FFFFFFE, at), (0x6FFFFFFF, libraries)]
    for name, content in (sections or {}).items():
        image.add(name, content)

    segments = []
    if program:
        path = interpreter.encode() + b"\0"
        segments.append((3, 4, image.add(".interp", path), len(path), 1))
        tags.append((0x6FFFFFFB, 0x08000000))
    dynamic = b"".join(struct.pack("<QQ", *entry) for entry in (*tags, (0, 0)))
    dynamic_at = image.add(".dynamic", dynamic, 6, ".dynstr", 0, 16)
    segments += [(1, 6, 0, len(image.data), 4096), (2, 6, dynamic_at, len(dynamic), 8)]
    segments.append((0x6474E551, 7 if exec_stack else 6, 0, 0, 16))
    return image.finish(MACHINES[machine], segments)


def _versions(symbols):
    return list(dict.fromkeys(symbol.partition("@")[2] for symbol in symbols if "@" in symbol))


def _hash(name):
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def _definitions(versions, names):
    data = b""
    for number, version in enumerate(versions, 1):
        step = 28 if number < len(versions) else 0
        fields = (1, number == 1, number, 1, _hash(version), 20, step, names.add(version), 0)
        data += struct.pack("<4H5I", *fields)
    return data


def _requirements(needs, index, names):
    data = b""
    wanted = {library: _versions(s) for library, s in needs.items() if _versions(s)}
    for number, (library, versions) in enumerate(wanted.items(), 1):
        step = 16 + 16 * len(versions) if number < len(wanted) else 0
        data += struct.pack("<HHIII", 1, len(versions), names.add(library), 16, step)
        for version in versions:
            step = 0 if version == versions[-1] else 16
            fields = (_hash(version), 0, index[library, version], names.add(version), step)
            data += struct.pack("<IHHII", *fields)
    return data


class _Strings:
    def __init__(self):
        self.data = bytearray(1)

    def add(self, text):
        offset = len(self.data)
        self.data += text.encode() + b"\0"
        return offset


class _Image:
    def __init__(self):
        self.data, self._names = bytearray(_HEADERS), _Strings()
        self._rows, self._numbers = [bytes(64)], {None: 0}

    def add(self, name, content, kind=1, link=None, info=0, entry_size=0):
        """Append a section, and return its offset."""
        name_at = self._names.add(name)
        self.data += bytes(-len(self.data) % 8)
        at = len(self.data)
        self.data += content
        is_loaded = name != ".shstrtab" and not name.startswith(".debug")
        fields = (2 * is_loaded, at * is_loaded, at, len(content), self._numbers[link], info)
        self._numbers[name] = len(self._rows)
        self._rows.append(struct.pack("<II4QIIQQ", name_at, kind, *fields, 8, entry_size))
        return at

    def finish(self, machine, segments):
        """Return the file. A segment is its type, flags, offset, size and alignment."""
        self.add(".shstrtab", self._names.data, 3)
        self.data += bytes(-len(self.data) % 8)
        counts = (64, 56, len(segments), 64, len(self._rows), len(self._rows) - 1)
        fields = (b"\x7fELF\2\1\1", 3, machine, 1, 0, 64, len(self.data), 0, *counts)
        headers = struct.pack("<16sHHIQQQI6H", *fields)
        for kind, flags, at, size, alignment in segments:
            headers += struct.pack("<II6Q", kind, flags, at, at, at, size, size, alignment)
        return bytes(headers + self.data[len(headers) :] + b"".join(self._rows))
