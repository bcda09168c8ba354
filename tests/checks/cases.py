"""What the tables of faults and look-alikes are made of.

A case changes the test SDK. A fault names the one finding that it must get; `also` has any other
check that may rightly fire too.
"""

from typing import NamedTuple

from tests.support.build import fat, hipblaslt, plain
from tests.support.tree import ARCHS, LIBRARY, SHARD

HIP, BLAS, RTC = "bin/amdhip64_7.dll", "bin/hipblaslt.dll", "bin/hiprtc0716.dll"
CO, DAT = f"{SHARD}.co", f"{SHARD}.dat"
KERNELS = f"{LIBRARY}/gfx1151/Kernels.so-000-gfx1151.hsaco"
HIP_CONFIG = "lib/cmake/hip/hip-config.cmake"
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
EP = 'extends = "hip-ep"\n'
ALL_ARCHS = f"package.archs = {ARCHS}\n"
LISTED = 'cmake.packages = ["hip"]\n'
ONE = plain("gfx1151")
FALLBACK = "bin/rocblas/library/TensileLibrary_Type_SS_fallback"


class Case(NamedTuple):
    check: str
    name: str
    change: object
    path: str = ""
    rules: str | None = None
    severity: str = "error"
    also: str = ""
    deep: bool = False


def same(tree):
    return tree


def importing(dll, symbol="f"):
    return lambda t: t.put(BLAS, hipblaslt({dll: [symbol]}))


def embedding(*bundles):
    return lambda t: t.put(BLAS, hipblaslt(sections=fat(*bundles)))


def putting(path, content):
    return lambda t: t.put(path, content)


def removing(*patterns):
    return lambda t: t.remove(*patterns)


def extra_code(count):
    return lambda t: t.update({f"{LIBRARY}/gfx1151/x{n}_gfx1151.co": t[CO] for n in range(count)})


def instead(*parts):
    """Replace the SDK with these files."""

    def change(tree):
        tree.clear()
        for files in parts:
            tree.update(files)

    return change


def adding(*parts):
    return lambda tree: [tree.update(files) for files in parts]


def warning(*fields, **more):
    return Case(*fields, severity="warning", **more)


def note(*fields, **more):
    return Case(*fields, severity="note", **more)
