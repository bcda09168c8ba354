import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sdkverify.errors import SdkVerifyError
from sdkverify.probing import Runners
from sdkverify.probing.runner import split_command
from sdkverify.rocm.platforms import LINUX, WINDOWS
from tests.support import real
from tests.support.build import pe
from tests.support.tree import ROOT, Tree

not_on_windows = pytest.mark.skipif(os.name == "nt", reason="Windows is its own runner")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def find_runner(text):
    return Runners(text).of(WINDOWS)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"wine C:\py#3\python.exe", ("wine", r"C:\py#3\python.exe")),
        (r'"C:\Program Files\pý\python.exe" -u', (r"C:\Program Files\pý\python.exe", "-u")),
        ("wine 'my python/python.exe'", ("wine", "my python/python.exe")),
    ],
)
def test_command_is_split_into_words(text, words):
    assert split_command(text) == words


def test_a_bare_path_needs_no_quotes():
    Path("O'Neil python.exe").touch()
    assert split_command("O'Neil python.exe") == (os.path.abspath("O'Neil python.exe"),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("no-such-program python.exe", "cannot use the runner 'no-such-program python.exe'"),
        ("", "empty"),
        ('wine "python.exe', "quote"),
        (f'"{sys.executable}" -c "raise SystemExit(\'no luck\')"', "code 1; it printed: no luck"),
    ],
)
def test_a_bad_runner_is_refused(text, cause):
    with pytest.raises(SdkVerifyError, match=cause):
        Runners(text)


@not_on_windows
def test_a_python_for_another_system_is_refused():
    with pytest.raises(SdkVerifyError, match="not for Windows"):
        find_runner(sys.executable)


@not_on_windows
@pytest.mark.parametrize("command", [["verify"], ["pack", "--name", "app", "--out", "dist"]])
def test_a_windows_tree_with_no_runner_exits_2(cli, command):
    code, _, err = cli(*command, Tree({"a.dll": pe()}).directory(), "--run")
    assert code == 2
    assert "SDKVERIFY_RUNNER" in err


def test_a_wrong_runner_is_refused_before_the_source_is_read(cli):
    assert "no-such-program" in cli("verify", "absent", "--run", "--runner", "no-such-program")[2]


@on_linux
def test_a_runner_for_windows_does_not_concern_a_linux_tree(fake, monkeypatch):
    monkeypatch.setenv("SDKVERIFY_RUNNER", "no-such-program")
    assert Runners(None).of(LINUX).command == (sys.executable,)
    assert Runners(fake).of(LINUX).command == (sys.executable,)


@on_linux
def test_another_linux_python_may_be_named():
    assert Runners(f'"{sys.executable}" -u').of(LINUX).command == (sys.executable, "-u")


def test_a_linux_tree_needs_a_linux_host(monkeypatch):
    runners = Runners(None)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(SdkVerifyError, match="needs a Linux host"):
        runners.of(LINUX)


@pytest.mark.skipif(os.name != "nt", reason="needs Windows")
def test_windows_runs_this_python():
    assert find_runner(None).command == (sys.executable,)


def test_the_flag_outranks_the_variable(fake, monkeypatch):
    monkeypatch.setenv("SDKVERIFY_RUNNER", fake)
    assert find_runner(None).python == "python311.dll"
    with pytest.raises(SdkVerifyError, match="no-such-program"):
        find_runner("no-such-program")


@pytest.mark.parametrize("text", ["soon", "0", "nan"])
def test_a_bad_time_limit_is_refused(text, fake, monkeypatch):
    monkeypatch.setenv("SDKVERIFY_RUN_TIMEOUT", text)
    with pytest.raises(SdkVerifyError, match="SDKVERIFY_RUN_TIMEOUT"):
        find_runner(fake)


@pytest.mark.judge
@not_on_windows
def test_the_child_starts_from_zipped_bytecode():
    shutil.copytree(ROOT / "sdkverify", "lib/sdkverify", ignore=shutil.ignore_patterns("*.pyc"))
    compileall.compile_dir("lib", legacy=True, optimize=2, quiet=1)
    for source in list(Path("lib").rglob("*.py")):
        source.unlink()
    archive = shutil.make_archive("bytecode", "zip", "lib")
    script = (
        "import sys; sys.path.insert(0, sys.argv[1]); from sdkverify import probing;"
        "from sdkverify.rocm.platforms import WINDOWS;"
        "runner = probing.Runners(sys.argv[2]).of(WINDOWS);"
        "print(probing.__file__.endswith('.pyc'), runner.machine)"
    )
    command = [sys.executable, "-OO", "-c", script, archive, real.runner()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True x64\n", "")
