"""One function for each parser. Whatever the bytes, it returns or raises our own error."""

import contextlib
import os
import tempfile

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.checks import CHECKS
from sdkverify.errors import FormatError
from sdkverify.formats import tensile
from sdkverify.model import Inventory
from sdkverify.policy.file import load_rules
from sdkverify.policy.rules import Rules
from sdkverify.report import render
from sdkverify.scan.binaries import Depth
from sdkverify.scan.checksums import against_record
from sdkverify.scan.facts import Reader
from sdkverify.scan.manifest import decode_manifest, encode_manifest
from tests.support.checking import run_checks


def scanned_as(*paths, deep=False):
    """Scan the bytes under these names, check the result, and store and load its manifest."""
    reader = Reader(digests=True, depth=Depth.DEEP if deep else Depth.QUICK)

    def target(data):
        files = tuple(reader.read(path, data) for path in sorted(paths))
        run_checks(Analysis(Inventory(files), Rules()))
        assert decode_manifest(encode_manifest(Inventory(files), "a", 0, "0")).files == files

    return target


def on_disk(read):
    def target(data):
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(sdkverify.SdkVerifyError):
            with open(path := os.path.join(folder, "input"), "wb") as file:
                file.write(data)
            read(path)

    return target


def index(data):
    scanned_as(
        "TensileLibrary_lazy_gfx1151.dat",
        "TensileLiteLibrary_lazy_Mapping.dat",
        "TensileLibrary_a.dat.zlib",
    )(data)
    with contextlib.suppress(FormatError):
        kept = tensile.read_index(data, False).shards[::2]
        assert (
            tensile.read_index(tensile.rewrite_index(data, False, kept.__contains__), False).shards
            == kept
        )


TARGETS = {
    "bundle": scanned_as("k_gfx1151.co"),
    "deep": scanned_as("k.co", deep=True),
    "deep_pe": scanned_as("app.exe", "vcruntime140.dll", deep=True),
    "wrapped": scanned_as("k.fatbin.zst"),
    "bitcode": scanned_as("oclc_a_on.bc"),
    "header": scanned_as("include/hip/hip_runtime.h", "p/__init__.py"),
    "record": lambda data: list(against_record(Inventory(()), "RECORD", data)),
    "elf": scanned_as("lib.so", "libamdhip64.so.7", "program"),
    "pe": scanned_as("bin/amdhip64_7.dll"),
    "import_library": scanned_as("a.lib"),
    "tensile": index,
    "kpack": scanned_as("a.kpack", "a.kpm", deep=True),
    "cmake": scanned_as("lib/cmake/a/a-config.cmake"),
    "text": scanned_as("a.bat", "a.pc", "bin/.hipVersion", "a.dist-info/METADATA"),
    "archive": on_disk(lambda path: render(sdkverify.verify(path))),
    "rules": on_disk(lambda path: load_rules(path, CHECKS)),
    "manifest": on_disk(
        lambda path: [
            render(r, "html") for r in (sdkverify.inspect(path), sdkverify.diff(path, path))
        ]
    ),
}
