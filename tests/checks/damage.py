"""What an interrupted copy leaves, what is not examined, and their look-alikes."""

import random
import struct

import pefile

from tests.checks.cases import (
    BLAS,
    CO,
    HIP_CONFIG,
    KERNELS,
    ONE,
    Case,
    instead,
    note,
    putting,
    warning,
)
from tests.support import modules
from tests.support.build import ccob, code, pe, plain
from tests.support.tree import COMGR, part

BITCODE, HEADER = "amdgcn/bitcode/ocml.bc", "include/hipblaslt/hipblaslt.h"
NOISE = random.Random(0).randbytes(1 << 16)
BULKY = pe(sections={".bulk": NOISE * 64})
PACK = modules.kpack("gfx1151", "a")
COOKIE = b"MEI\x0c\x0b\x0a\x0b\x0e" + bytes(80)


def half_zeroed(data):
    return data[: len(data) // 2].ljust(len(data), b"\0")


def zeroing(path):
    return lambda tree: tree.put(path, half_zeroed(tree[path]))


def summed(signed=False):
    """A DLL with the checksum that pefile works out."""
    image = pefile.PE(data=pe(sections={".bulk": NOISE}))
    end = len(image.write())
    if signed:
        signature = image.OPTIONAL_HEADER.DATA_DIRECTORY[4]
        signature.VirtualAddress, signature.Size = end, 16
        image = pefile.PE(data=bytes(image.write()) + struct.pack("<IHH8x", 16, 0x200, 2))
    image.OPTIONAL_HEADER.CheckSum = image.generate_checksum()
    return bytes(image.write())


def edited(data):
    return data[:9000] + bytes(5000) + data[14_000:]


FAULTS = [
    Case("unreadable-file", "zeroed DLL", zeroing(BLAS), BLAS),
    Case("unreadable-file", "zeroed exe", zeroing("bin/clang.exe"), "bin/clang.exe"),
    Case("unreadable-file", "zeroed comgr", zeroing(COMGR), COMGR),
    Case(
        "unreadable-file",
        "zeroed where no table is",
        putting("bin/a.exe", half_zeroed(BULKY)),
        "bin/a.exe",
    ),
    Case("unreadable-file", "zeroed raw code", zeroing(KERNELS), KERNELS),
    Case("unreadable-file", "zeroed plain bundle", putting(CO, half_zeroed(ONE)), CO),
    Case(
        "unreadable-file",
        "zeroed frame",
        lambda t: t.put(CO, t[CO][:-20] + bytes(20)),
        CO,
        deep=True,
    ),
    Case(
        "unreadable-file",
        "zeroed, then compressed",
        putting(CO, ccob(plain(gfx1151=half_zeroed(code("gfx1151"))))),
        CO,
        deep=True,
    ),
    Case(
        "unreadable-file",
        "zeroed Linux library",
        putting("lib/a.so", half_zeroed(part("libfat.so"))),
        "lib/a.so",
    ),
    Case("unreadable-file", "header of zeros", putting(HEADER, bytes(99)), HEADER),
    Case("unreadable-file", "zeroed header", zeroing(HEADER), HEADER, deep=True),
    Case("unreadable-file", "CMake file of zeros", putting(HIP_CONFIG, bytes(99)), HIP_CONFIG),
    Case("unreadable-file", "cut bitcode", lambda t: t.cut(BITCODE, 100), BITCODE),
    Case("unreadable-file", "zeroed bitcode", zeroing(BITCODE), BITCODE),
    Case(
        "unreadable-file", "cut .zst", putting("k.fatbin.zst", b"\x28\xb5\x2f\xfd"), "k.fatbin.zst"
    ),
    Case(
        "unreadable-file",
        "signed, and changed",
        putting("bin/a.dll", edited(summed(True))),
        "bin/a.dll",
        deep=True,
    ),
    warning(
        "unreadable-file",
        "a wrong checksum",
        putting("bin/a.dll", edited(summed())),
        "bin/a.dll",
        deep=True,
    ),
    note(
        "nothing-examined", "an inner archive", putting("share/devel.tar", "x"), "share/devel.tar"
    ),
    Case(
        "nothing-examined",
        "only archives and a script",
        instead({"a.zip": b"x", "b.tar.gz": b"x", "unpack.py": b"x"}),
        ".",
        "budget.path_length = 99",
    ),
    note("nothing-examined", "a one-file exe", putting("a.exe", pe() + NOISE + COOKIE), "a.exe"),
    note(
        "nothing-examined",
        "a huge CMake file",
        putting("share/a.cmake", "#" * (5 << 20)),
        "share/a.cmake",
    ),
    Case(
        "unreadable-file",
        "zeroed kpack code",
        putting("a.kpack", PACK[:100] + bytes(900) + PACK[1000:]),
        "a.kpack",
        deep=True,
    ),
    Case(
        "unreadable-file",
        "a kpack without its frames",
        putting("a.kpack", PACK[:64] + bytes(900) + PACK[964:]),
        "a.kpack",
        deep=True,
    ),
    Case(
        "arch-mismatch",
        "a kpack of other code",
        putting("a_gfx1100.kpack", PACK.replace(b"gfx1151", b"gfx1100")),
        "a_gfx1100.kpack",
        deep=True,
    ),
    Case("unreadable-file", "empty .fatbin.zst", putting("k.fatbin.zst", ""), "k.fatbin.zst"),
    Case("unreadable-file", ".hipfb of zeros", putting("k.hipfb", bytes(99)), "k.hipfb"),
    Case("unreadable-file", "three bytes of bitcode", lambda t: t.cut(BITCODE, 3), BITCODE),
]

LOOK_ALIKES = [
    Case("unreadable-file", "a sound kpack", putting("a_gfx1151.kpack", PACK), deep=True),
    Case(
        "unreadable-file", "CUDA's .fatbin", putting("k.fatbin", b"P\xedU\xba\1\0\x10\0"), deep=True
    ),
    Case(
        "unreadable-file",
        "true checksums",
        lambda t: t.update({"a.dll": summed(), "b.dll": summed(True)}),
        deep=True,
    ),
    Case(
        "unreadable-file",
        "a section of zeros",
        putting("bin/a.exe", pe(sections={".bulk": bytes(4 << 20)})),
        deep=True,
    ),
    Case(
        "unreadable-file",
        "zeros after the last section",
        putting("bin/a.exe", BULKY + bytes(4 << 20)),
        deep=True,
    ),
    Case(
        "unreadable-file",
        "a header in UTF-32",
        putting(HEADER, "int a;\n".encode("utf-32")),
        deep=True,
    ),
    Case("unreadable-file", "another kind of .zst", putting("share/a.ptx.zst", "text")),
]
