"""HIP modules that Windows can map: with wrappers and relocations, or split by kpack."""

import struct

import pefile
import zstandard

from tests.support import build

BASE = 0x180000000
TEXT_RVA, WRAPPERS_RVA, CODE_RVA = 0x1000, 0x2000, 0x3000
DEBUG_RECORD = b"RSDS" + bytes(range(16)) + b"\1\0\0\0kernels.pdb\0"
SYMBOLS = struct.pack("<IIIhHBB", 0, 4, 0, 1, 0, 2, 0) + b"\x16\0\0\0a_long_named_item\0"


def image(sections, directories=(), tail=b"", symbols=0, dll=True, alignment=512):
    """An x64 module. Sections follow one another from RVA 0x1000; `tail` starts with `symbols`."""
    table, body, rva, start = b"", b"", 0x1000, max(alignment, 1024)
    for name, content in sections.items():
        stored = content + bytes(-len(content) % alignment)
        flags = 0x60000020 if name == ".text" else 0x40000040
        fields = (len(content), rva, len(stored), start + len(body), flags)
        table += struct.pack("<8s4I12xI", name.encode(), *fields)
        body += stored
        rva += len(content) + -len(content) % 0x1000
    coff = (0x8664, len(sections), start + len(body) if symbols else 0, symbols, 240)
    headers = struct.pack("<2s58xI4sHH4xIIHH", b"MZ", 64, b"PE", *coff, 0x2022 if dll else 0x22)
    headers += struct.pack("<H6xI12xQIIH6xH6x", 0x20B, len(body), BASE, 0x1000, alignment, 6, 6)
    headers += struct.pack("<II4xHH4Q4xI", rva, start, 3, 0x160, *[0x1000] * 4, 16)
    headers += b"".join(struct.pack("<II", *dict(directories).get(n, (0, 0))) for n in range(16))
    return (headers + table).ljust(start, b"\0") + body + tail


def hip_module(
    *bundles, wrapped=None, pointer=None, export=None, text=b"\xc3", debug=None, **options
):
    """A module with a wrapper for each bundle, or for each index in `wrapped`.

    `pointer` and `export` are RVAs for one more of each. `debug` puts a debug record in a
    "section" after the code, or in the "tail". Other options go to `image`.
    """
    code, starts = bytearray(), []
    for bundle in bundles:
        code += bytes(-len(code) % 4096)
        starts.append(BASE + CODE_RVA + len(code))
        code += bundle
    order = range(len(bundles)) if wrapped is None else wrapped
    wrappers = b"".join(struct.pack("<4sIQ8x", b"FPIH", 1, starts[index]) for index in order)
    data_rva = CODE_RVA + len(code) + -len(code) % 4096

    # .rdata has the pointer at 0, the debug directory at 16, its record at 64, exports at 128.
    data = bytearray(256)
    struct.pack_into("<Q", data, 0, BASE + (pointer or TEXT_RVA))
    data[64 : 64 + len(DEBUG_RECORD)] = DEBUG_RECORD
    export_table = (data_rva + 172, 1, 1, 0, data_rva + 168, 0, 0, export or TEXT_RVA, b"m.dll")
    struct.pack_into("<12x8I8s", data, 128, *export_table)
    relocations = _block(WRAPPERS_RVA, range(8, len(wrappers), 24)) + _block(data_rva, [0])
    directories = {0: (data_rva + 128, 52), 5: (data_rva + 0x1000, len(relocations))}
    sections = {".text": text, ".hipFatB": wrappers or bytes(8), ".hip_fat": code}
    sections |= {".rdata": data, ".reloc": relocations}
    if debug:
        directories[6] = (data_rva + 16, 28)
        end = len(image(sections))
        place = (0, end) if debug == "tail" else (data_rva + 64, end - 1024 + 64)
        struct.pack_into("<12x4I", data, 16, 2, len(DEBUG_RECORD), *place)
    if debug == "tail":
        options["tail"] = DEBUG_RECORD
    return image(sections, directories | options.pop("directories", {}), **options)


def _block(page, offsets):
    entries = [0xA000 | offset for offset in offsets] + [0] * (len(offsets) % 2)
    return struct.pack(f"<II{len(entries)}H", page, 8 + 2 * len(entries), *entries)


def with_checksum(module):
    pe = pefile.PE(data=module, fast_load=True)
    at = pe.OPTIONAL_HEADER.get_field_absolute_offset("CheckSum")
    return module[:at] + struct.pack("<I", pe.generate_checksum()) + module[at + 4 :]


def signed(module):
    """The module with a certificate table, though not a valid signature."""
    at = int.from_bytes(module[60:64], "little") + 168
    table = struct.pack("<IHH8x", 16, 0x200, 2)
    return module[:at] + struct.pack("<II", len(module), len(table)) + module[at + 8 :] + table


def split_module(name, *search_paths, **other_keys):
    """A module whose one bundle kpack has moved to a pack."""
    marker = build.pack({"kernel_name": name, "kpack_search_paths": search_paths, **other_keys})
    wrapper = struct.pack("<4sIQ8x", b"HIPK", 1, BASE + CODE_RVA)
    relocations = _block(WRAPPERS_RVA, [8])
    sections = {".text": b"\xc3", ".hipFatB": wrapper, ".kpackrf": marker, ".reloc": relocations}
    return image(sections, {5: (0x4000, len(relocations))})


def kpack(arch, *names):
    """A pack that AMD's loader reads, with `build.code(arch)` as each module's first bundle."""
    code = build.code(arch)
    frame = zstandard.compress(code)
    blob = struct.pack("<I", len(names)) + (struct.pack("<I", len(frame)) + frame) * len(names)
    toc = {
        f"{name}#0": {arch: {"type": "hsaco", "ordinal": number, "original_size": len(code)}}
        for number, name in enumerate(names)
    }
    contents = {
        "format_version": 1,
        "group_name": "test",
        "gfx_arch_family": arch,
        "gfx_arches": [arch],
        "compression_scheme": "zstd-per-kernel",
        "zstd_offset": 64,
        "zstd_size": len(blob),
        "toc": toc,
    }
    return struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(blob)) + blob + build.pack(contents)
