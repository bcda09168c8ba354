"""How the child runs clang and judges it, on both systems, with a stand-in for clang."""

import json
import sys
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail
from tests.support import real
from tests.support.judges import judge
from tests.support.tree import Tree

pytestmark = pytest.mark.judge

# It prints SAYS when it compiles, and writes HEADERS or MAKES. It declares what it needs, since
# there are no headers for Windows here.
STAND_IN = r"""
void *fopen(const char *, const char *);
int fputs(const char *, void *), puts(const char *), fflush(void *);
char *getenv(const char *), *strstr(const char *, const char *), *GetCommandLineA(void);
void exit(int);
void act(int compiles) {
    void *out = fopen("probe.out", "w");
    fputs(compiles ? MAKES : HEADERS, out);
    if (compiles) puts(SAYS);
    fflush(0);
    exit(getenv("HIP_PATH") ? 9 : compiles ? CODE : 0);
}
#ifdef _WIN32
void start(void) { act(!!strstr(GetCommandLineA(), "--offload-arch=gfx1100")); }
#else
int main(int count, char **words) { act(!!strstr(words[3], "--offload-arch=gfx1100")); }
#endif
"""
IMPORTS = {
    "msvcrt": "fopen fputs puts fflush getenv strstr exit",
    "kernel32": "GetCommandLineA",
}
GOOD = {"HEADERS": "", "MAKES": "amdgcn-amd-amdhsa", "SAYS": "", "CODE": 0}


def for_windows(source, folder):
    judge("clang-22")(
        "--target=x86_64-pc-windows-msvc", "-fno-builtin", "-w", "-c", source, "-o", "a.obj"
    )
    for dll, functions in IMPORTS.items():
        Path("a.def").write_text("\n".join([f"LIBRARY {dll}.dll", "EXPORTS", *functions.split()]))
        judge("lld-link-22")("/machine:x64", "/def:a.def", f"/out:{dll}.lib")
    flags = ["/entry:start", "/subsystem:console", "/nodefaultlib", f"/out:{folder}/clang.exe"]
    judge("lld-link-22")("a.obj", *(f"{dll}.lib" for dll in IMPORTS), *flags)
    return real.runner()


def for_linux(source, folder):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    judge("gcc")("-w", source, "-o", folder / "clang")


@pytest.mark.parametrize("make", [for_windows, for_linux])
@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({}, "passed", "built an object file of 17 bytes"),
        ({"HEADERS": "no_standard_headers", "CODE": 1}, "skipped", "no C++ standard headers"),
        ({"SAYS": "a.h:1: error: one\nerror: two", "CODE": 1}, "failed", "a.h:1: error: one"),
        ({"MAKES": "host code"}, "failed", "holds no GPU code"),
        ({"SAYS": ' "/usr/bin/lld" -shared'}, "failed", "/usr/bin/lld from outside the tree"),
        ({"SAYS": ".. /usr/include/hip/a.h"}, "failed", "hip/a.h from outside the tree"),
    ],
)
def test_what_clang_does_is_judged(make, changes, status, words, monkeypatch):
    folder = Tree({"include/hip/hip_runtime.h": b"//", "bin/": b""}).directory(Path("my trée 火"))
    macros = (f"#define {name} {json.dumps(text)}\n" for name, text in (GOOD | changes).items())
    Path("clang.c").write_text("".join(macros) + STAND_IN)
    runner = make("clang.c", folder / "bin")
    monkeypatch.setenv("HIP_PATH", "elsewhere")
    result = sdkverify.verify(folder, run=True, runner=runner)
    assert [run.status for run in result.runs if run.probe == "build"] == [status]
    assert words in detail(result, "build", "")
