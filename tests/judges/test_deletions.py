"""Delete each file in turn: verify reports exactly what breaks find_package or Windows' loader."""

import ctypes
import sys
from pathlib import Path

import pytest

import sdkverify
from tests.support.judges import JudgeRefused, judge
from tests.support.tree import Tree

pytestmark = pytest.mark.judge

LOAD_ALL = """
import ctypes, pathlib, sys
for dll in pathlib.Path(sys.argv[1]).glob("*.dll"):
    ctypes.WinDLL(str(dll))
"""


def deletions(sdk, *endings):
    """The folder without each file in turn, and first with none deleted."""
    folder = sdk.directory()
    yield None, folder
    for path in [path for path in sdk if path.endswith(endings)]:
        (folder / path).unlink()
        yield path, folder
        (folder / path).write_bytes(sdk[path])


def works(run, *arguments):
    try:
        run(*arguments)
    except JudgeRefused:
        return False
    return True


def test_against_find_package(sdk):
    cmake = judge("cmake")
    packages = ("hip", "hipblaslt", "hiprtc", "llvm")
    lines = ["cmake_minimum_required(VERSION 3.20)", "project(p NONE)", "set(WIN32 1)"]
    lines += [
        f"find_package({name} REQUIRED CONFIG NO_SYSTEM_ENVIRONMENT_PATH)" for name in packages
    ]
    project = Tree().put("CMakeLists.txt", "\n".join(lines)).directory()
    broken = []
    for number, (path, folder) in enumerate(
        deletions(sdk, ".dll", ".lib", "cc.exe", "config.cmake", "targets.cmake")
    ):
        found = works(cmake, "-S", project, "-B", f"b{number}", f"-DCMAKE_PREFIX_PATH={folder}")
        reported = any(f.check == "cmake-target" for f in sdkverify.verify(folder).findings)
        assert reported == (not found), path
        broken += [path] * reported
    assert len(broken) == 17


@pytest.mark.skipif(not hasattr(ctypes, "WinDLL"), reason="needs Windows Python; .ci/run has one")
def test_against_the_windows_loader(sdk):
    python, broken = judge(sys.executable), []
    for path, folder in deletions(sdk, ".dll"):
        loads = works(python, "-c", LOAD_ALL, Path(folder, "bin"))
        needs = [need for module in sdkverify.dlls(folder).modules for need in module.needs]
        assert loads == (not any(n.how == "import" and n.kind == "missing" for n in needs)), path
        broken += [path] * (not loads)
    assert broken == ["bin/amdhip64_7.dll"]
