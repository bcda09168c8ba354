"""Each layout that the loader model calls sound or broken is loaded by Wine's loader, in the way
that its real host would. Wine has neither DependentLoadFlags nor the limit of 2 GiB."""

from pathlib import Path

import pytest

import sdkverify
from tests.support import amd
from tests.support.judges import judge
from tests.support.tree import Tree, summary

pytestmark = pytest.mark.judge

# The delay helper makes the call that MSVC's does, but lets the caller see a failure.
SOURCE = """
__declspec(dllimport) void *LoadLibraryExA(const char *, void *, unsigned);
__declspec(dllimport) void ExitProcess(int);
extern char __ImageBase[];
static int yes(void) { return 1; }
static int no(void) { return 0; }
void *__delayLoadHelper2(unsigned *dll, void *slot) {
    return LoadLibraryExA(__ImageBase + dll[1], 0, 0) ? yes : no;
}
#ifdef LEAF
__declspec(dllexport) int f(void) { return 1; }
#else
__declspec(dllimport) int f(void);
__declspec(dllexport) int run(void) { return f(); }
void start(void) { ExitProcess(!run()); }
#endif
"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """dep.dll, and a DLL and an exe that import it at once or late."""
    clang, link = judge("clang-22"), judge("lld-link-22")
    folder = tmp_path_factory.mktemp("parts")
    (folder / "m.c").write_text(SOURCE)
    (folder / "k.def").write_text("LIBRARY kernel32.dll\nEXPORTS\nLoadLibraryExA\nExitProcess\n")
    judge("llvm-dlltool-22")("-m", "i386:x86-64", "-d", "k.def", "-l", "k.lib", cwd=folder)
    for name, options in (("leaf", ["-DLEAF"]), ("user", [])):
        clang("--target=x86_64-pc-windows-msvc", *options, "-c", "m.c", f"-o{name}.obj", cwd=folder)
    library, late = ["/dll", "/noentry"], ["/delayload:dep.dll"]
    link(*library, "/nodefaultlib", "leaf.obj", "k.lib", "/out:dep.dll", cwd=folder)
    for name, options in {
        "user.dll": library,
        "late.dll": library + late,
        "late.exe": ["/entry:start", "/subsystem:console", *late],
    }.items():
        link(*options, "/nodefaultlib", "user.obj", "k.lib", "dep.lib", f"/out:{name}", cwd=folder)
    return Tree.read(folder) | {"": b""}


INIT = {"pkg/__init__.py": ""}
ENGINE = "pkg/hipdnn_plugins/engines"
# Each has its files, as copies of the parts, and the steps by which its host loads them.
LAYOUTS = {
    "import beside an extension": (
        {**INIT, "pkg/e.pyd": "user.dll", "pkg/dep.dll": "dep.dll"},
        ["python:pkg/e.pyd"],
    ),
    "delay import beside an extension": (
        {**INIT, "pkg/e.pyd": "late.dll", "pkg/dep.dll": "dep.dll"},
        ["python:pkg/e.pyd"],
    ),
    "delay import in an added folder": (
        {**INIT, "pkg/e.pyd": "late.dll", "pkg.libs/dep.dll": "dep.dll"},
        ["add:pkg.libs", "python:pkg/e.pyd"],
    ),
    "delay import beside an exe": ({"a.exe": "late.exe", "dep.dll": "dep.dll"}, ["exe:a.exe"]),
    "delay import below an exe": ({"a.exe": "late.exe", "x/dep.dll": "dep.dll"}, ["exe:a.exe"]),
    "delay import that the package has loaded": (
        {"pkg/__init__.pyd": "user.dll", "pkg/e.pyd": "late.dll", "pkg/dep.dll": "dep.dll"},
        ["python:pkg/__init__.pyd", "python:pkg/e.pyd"],
    ),
    "import that the package has loaded": (
        {"pkg/__init__.pyd": "user.dll", "pkg/sub/e.pyd": "user.dll", "pkg/dep.dll": "dep.dll"},
        ["python:pkg/__init__.pyd", "python:pkg/sub/e.pyd"],
    ),
    "import that another package would load": (
        {"pkg/__init__.pyd": "user.dll", "other/e.pyd": "user.dll", "pkg/dep.dll": "dep.dll"},
        ["python:other/e.pyd"],
    ),
    "engine's import in its own folder": (
        {
            **INIT,
            "pkg/hipdnn_backend.dll": "dep.dll",
            f"{ENGINE}/e.dll": "user.dll",
            f"{ENGINE}/dep.dll": "dep.dll",
        },
        [f"plain:{ENGINE}/e.dll"],
    ),
    "engine's import that the backend has loaded": (
        {
            **INIT,
            "pkg/hipdnn_backend.dll": "user.dll",
            f"{ENGINE}/e.dll": "user.dll",
            "pkg/dep.dll": "dep.dll",
        },
        ["python:pkg/hipdnn_backend.dll", f"plain:{ENGINE}/e.dll"],
    ),
}


@pytest.mark.parametrize(("files", "steps"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_model_agrees_with_wine(parts, files, steps):
    folder = Tree({path: parts[part] for path, part in files.items()}).directory(Path("tree"))
    is_sound = not summary(sdkverify.verify(folder))
    assert amd.ask("starts", folder.absolute(), *steps) == is_sound
