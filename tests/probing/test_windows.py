"""Windows' own loader, on tiny DLLs."""

import contextlib
import os
import shlex
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail, eventually, failures, is_alive, statuses
from tests.support import real
from tests.support.runnable import CRASH, HANG, REFUSE, dll
from tests.support.tree import Tree, rules

pytestmark = pytest.mark.judge


def verify(files, **options):
    folder = Tree(files).directory(Path("my trée 火").absolute())
    result = sdkverify.verify(folder, run=True, runner=real.runner(), **options)
    assert Tree.read(folder) == files
    return result


def test_an_entry_point_that_fails_is_caught():
    result = verify(
        {
            "bin/good.dll": dll(exports=["f"]),
            "plugins/user.dll": dll(imports={"good.dll": ["f"]}),
            "bin/refuses.dll": dll(REFUSE),
            "bin/crashes.dll": dll(CRASH),
            "bin/exits.dll": dll(calls=("FatalExit", "")),
            "bin/for-nvidia.dll": dll(imports={"nvcuvid.dll": ["no_such_function"]}),
        },
        rules=rules('dlls.search = ["bin"]'),
    )
    assert statuses(result, "load") == {
        **dict.fromkeys(["good.dll", "user.dll"], "passed"),
        **dict.fromkeys(["refuses.dll", "crashes.dll", "exits.dll"], "failed"),
        "for-nvidia.dll": "skipped",
    }
    assert "entry point" in detail(result, "load", "refuses.dll")
    assert {f.check for f in result.findings if f.severity == "error"} == {"run-failed"}


def test_a_hang_is_stopped_with_all_that_it_started(monkeypatch):
    monkeypatch.setenv("SDKVERIFY_RUN_TIMEOUT", "4")
    script, log = Path(f"sleeper-{os.getpid()}.py").absolute(), Path("pid").absolute()
    script.write_text(
        f"import os, pathlib, time\npathlib.Path({str(log)!r}).write_text(str(os.getpid()))\n"
        "time.sleep(100)"
    )
    command = f'"{shlex.split(real.runner())[-1]}" -S "{script}"'
    result = verify({"hangs.dll": dll(HANG, calls=("WinExec", command))})
    assert "no answer in 4 s" in failures(result)[0].message
    if not log.exists():
        pytest.skip("this machine is too busy to start a process within the limit")
    if os.name == "nt":
        assert eventually(lambda: not is_alive(int(log.read_text())))
    else:  # Wine numbers processes in its own way
        assert eventually(lambda: not runs_anywhere(script.name))


def runs_anywhere(word):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if word.encode() in path.read_bytes():
                return True
    return False


def test_a_drivers_copy_is_caught_and_the_hosts_path_is_not_searched(monkeypatch):
    driver = Tree({"amdhip64_7.dll": dll()}).directory()
    monkeypatch.setenv("WINEPATH", f"Z:{driver}")
    monkeypatch.setenv("PATH", f"{driver}{os.pathsep}{os.environ['PATH']}")
    result = verify(
        {
            "takes.dll": dll(calls=("LoadLibraryA", str(driver / "amdhip64_7.dll"))),
            "searches.dll": dll(calls=("LoadLibraryA", "amdhip64_7.dll")),
        }
    )
    assert statuses(result, "load") == {"takes.dll": "failed", "searches.dll": "passed"}
    assert "amdhip64_7.dll was loaded from outside the tree" in failures(result)[0].message
