"""Fuzz one parser with atheris, outside CI.

    python -m tests.fuzz.run TARGET CORPUS_FOLDER -max_total_time=180

Keep each find as tests/fuzz/finds/TARGET-what-it-was; test_finds.py replays them.
"""

import contextlib
import lzma
import sys
import tarfile
import tempfile
from pathlib import Path

import atheris
import zstandard

with atheris.instrument_imports(include=["sdkverify", "pefile", "tarfile", "zipfile"]):
    import pefile  # noqa: F401 - imported here to be instrumented

    import sdkverify
    from tests.fuzz.targets import TARGETS
    from tests.support import build, modules
    from tests.support.elf import elf
    from tests.support.tree import LINUX_APP, LINUX_SDK, PARTS, ROOT, Tree, member


def seeds(name):
    tree = build.with_kpacks(Tree.sdk(), "gfx1151") | Tree.read(PARTS)
    tree["b.kpm"] = build.pack({"kpack_files": {"gfx1151": {"file": "a.kpack"}}})
    tree["a.bat"] = b'rem x\n"D:\\a\\b.exe"\nprefix=/opt/rocm\n'
    tree["k.zst"], tree["RECORD"] = zstandard.compress(tree["v3.co"]), b"a,sha256=AA,1\nRECORD,,"
    tree["a.h"] = b'/* x */\n#include <hip/a.h>\n#if __has_include("b.h")\n#include "b.h"'
    tree["pip.exe"] = tree["bin/lld.exe"] + b"#!C:/python.exe\nPK\3\4"
    tree["c.kpack"] = modules.kpack("gfx1151", "a")
    small = Tree({"bin/a.dll": build.pe(["f"]), "lib/" + "n" * 100: b"x"})
    if name == "archive":
        links = [
            member("rocm/s", tarfile.SYMTYPE, "bin"),
            member("rocm/h", tarfile.LNKTYPE, "rocm/bin/a.dll"),
        ]
        tar = small.tar(extra=links, mode="w").read_bytes()
        return [
            tar,
            lzma.compress(tar),
            zstandard.compress(tar),
            small.tar().read_bytes(),
            small.zip().read_bytes(),
        ]
    if name == "elf":
        tree |= Tree.unpack(LINUX_SDK) | Tree.unpack(LINUX_APP)
        tree["a.so"] = elf(["f@V1"], {"libc.so.6": ["puts@GLIBC_2.2.5"]}, "a.so", "$ORIGIN")
    if name == "rules":
        return [
            path.read_bytes()
            for path in (*ROOT.glob("rules/*.toml"), *ROOT.glob("tests/stored/*/*.toml"))
        ]
    if name == "manifest":
        sdkverify.pack(
            Tree(tree).remove("*gfx115[023]*", "*gfx1170*", "*_BB_*", "*.exe").tar(), verify=False
        )
        return [path.read_bytes() for path in Path("dist").glob("*.json")]
    endings = {
        "bundle": ".co", "deep": ".co", "pe": ".dll", "tensile": ".dat",
        "elf": (".so", "program", "/app"),
        "import_library": ".lib", "kpack": (".kpack", ".kpm"), "cmake": ".cmake",
        "text": (".bat", "Version", "version.h"), "deep_pe": (".dll", ".exe"), "wrapped": ".zst",
        "bitcode": ".bc", "header": ".h", "record": "RECORD",
    }  # fmt: skip
    return [data for path, data in tree.items() if path.endswith(endings[name])]


if __name__ == "__main__":
    target, corpus = sys.argv[1], Path(sys.argv[2]).absolute()
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for number, seed in enumerate(seeds(target)):
            (corpus / f"seed{number}").write_bytes(seed)
    atheris.Setup(
        [sys.argv[0], "-timeout=10", "-rss_limit_mb=1024", *sys.argv[2:]], TARGETS[target]
    )
    atheris.Fuzz()
