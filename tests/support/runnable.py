"""Files that really load: tiny DLLs with an entry point, and whole kpacks."""

import struct

import pefile
import zstandard

from tests.support.build import pack, pe

# x64 code for an entry point.
SUCCEED = b"\xb8\1\0\0\0\xc3"  # mov eax, 1; ret
REFUSE = b"\x31\xc0\xc3"  # xor eax, eax; ret
HANG = b"\xeb\xfe"  # jmp to itself
CRASH = b"\x31\xc0\x89\x00"  # xor eax, eax; mov [rax], eax

_SECTION_STEP = 0x1000


def dll(entry=SUCCEED, calls=None, imports=None, sections=None, **options):
    """A DLL that runs `entry`. Before that it `calls` a function of kernel32 with a text."""
    imports = dict(imports or {})
    if calls:
        imports["kernel32.dll"] = [calls[0]]

    def link(code):
        every = {".text": code, **(sections or {})}
        return pefile.PE(data=pe(imports=imports, sections=every, **options))

    draft = link(entry)
    start = draft.sections[1].VirtualAddress
    if calls:
        slot = draft.DIRECTORY_ENTRY_IMPORT[-1].imports[0].address - draft.OPTIONAL_HEADER.ImageBase
        entry = _call(slot - start, calls[1], entry)
    image = link(entry)
    image.sections[0].Characteristics, image.sections[1].Characteristics = 0xC0000040, 0x60000020
    header = image.OPTIONAL_HEADER
    header.AddressOfEntryPoint = start
    header.MajorSubsystemVersion = header.MajorOperatingSystemVersion = 6
    return bytes(image.write())


def _call(slot, text, rest):
    steps = [
        b"\x83\xfa\x01\x75\x17",  # cmp edx, DLL_PROCESS_ATTACH; jne rest
        b"\x48\x83\xec\x28",  # sub rsp, 40
        b"\x48\x8d\x0d" + struct.pack("<i", 12 + len(rest)),  # lea rcx, text
        b"\x31\xd2",  # xor edx, edx
        b"\xff\x15" + struct.pack("<i", slot - 24),  # call [slot]
        b"\x48\x83\xc4\x28",  # add rsp, 40
    ]
    return b"".join(steps) + rest + text.encode() + b"\0"


def registering(bundle, slip=0):
    """A DLL with one bundle, whose wrapper points `slip` bytes past it."""
    address = (1 << 28) + 4 * _SECTION_STEP + slip
    wrapper = struct.pack("<4sIQ8x", b"FPIH", 1, address)
    return dll(sections={".hipFatB": wrapper, ".hip_fat": bundle})


def kpack(key, target, code, damage=False):
    frame = zstandard.compress(code)
    if damage:
        frame = bytes(len(frame))
    blob = struct.pack("<II", 1, len(frame)) + frame
    contents = {
        "format_version": 1,
        "group_name": "lib",
        "gfx_arch_family": target,
        "gfx_arches": [target],
        "compression_scheme": "zstd-per-kernel",
        "zstd_offset": 64,
        "zstd_size": len(blob),
        "toc": {key: {target: {"type": "hsaco", "ordinal": 0, "original_size": len(code)}}},
    }
    return struct.pack("<4sIQ48x", b"KPAK", 1, 64 + len(blob)) + blob + pack(contents)
