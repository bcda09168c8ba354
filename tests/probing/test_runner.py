import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sdkverify.errors import SdkVerifyError
from sdkverify.probing import find_runner
from sdkverify.probing.runner import split_command
from tests.support import real
from tests.support.tree import ROOT

not_on_windows = pytest.mark.skipif(os.name == "nt", reason="Windows is its own runner")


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
        find_runner(text)


@not_on_windows
def test_a_python_for_another_system_is_refused():
    with pytest.raises(SdkVerifyError, match="not for Windows"):
        find_runner(sys.executable)


@not_on_windows
def test_no_runner_exits_2_before_the_source_is_read(cli):
    code, _, err = cli("verify", "absent", "--run")
    assert code == 2
    assert "SDKVERIFY_RUNNER" in err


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
        "print(probing.__file__.endswith('.pyc'), probing.find_runner(sys.argv[2]).machine)"
    )
    command = [sys.executable, "-OO", "-c", script, archive, real.runner()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True x64\n", "")
