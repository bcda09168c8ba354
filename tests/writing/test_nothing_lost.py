"""Whatever goes wrong, the source and an earlier archive stay, and no temporary file does."""

import errno
import mmap
import os
import signal
import stat
import subprocess
import sys

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.base import disk
from tests.support.tree import ARCHIVE_NAME, ROOT, Tree


@pytest.fixture
def source(sdk, tmp_path):
    """A source that differs from the archive in dist/. That archive must outlive the test."""
    sdkverify.pack(sdk.tar(), rules="hip-ep")
    earlier = Tree.read("dist")
    yield sdk.put("share/new.txt", "new").directory(tmp_path / "source")
    assert Tree.read("dist") == earlier
    assert not list(tmp_path.rglob(f"*{disk.TEMP_SUFFIX}"))


def at_stage(wanted, action):
    def progress(stage, done, total):
        if stage == wanted:
            action()

    return progress


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("stage", ["Reading", "Packing", "Reading back"])
def test_ctrl_c(source, sdk, stage):
    with pytest.raises(KeyboardInterrupt):
        sdkverify.pack(source, rules="hip-ep", progress=at_stage(stage, interrupt))
    assert Tree.read(source) == sdk


def test_ctrl_c_during_a_trim(source):
    with pytest.raises(KeyboardInterrupt):
        sdkverify.trim(source, rules="hip-ep", out="a/b", progress=at_stage("Copying", interrupt))
    assert not os.path.exists("a")


@pytest.mark.parametrize("content", ["NEW", "n", "newer", None])
def test_file_that_changes_while_it_is_packed(source, content):
    file = source / "share/new.txt"
    change = (lambda: file.write_text(content)) if content else (lambda: file.unlink(True))
    with pytest.raises(SdkVerifyError, match=r"share/new\.txt"):
        sdkverify.pack(source, rules="hip-ep", progress=at_stage("Packing", change))
    file.write_text("new")
    with pytest.raises(SdkVerifyError, match=r"share/new\.txt"):
        sdkverify.trim(source, rules="hip-ep", out="out", progress=at_stage("Copying", change))
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    ("call", "number"), [("fsync", n) for n in range(3)] + [("replace", n) for n in range(5)]
)
def test_full_disk_at_any_step(source, cli, monkeypatch, call, number):
    real, calls = getattr(os, call), []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == number + 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, call, failing)
    code, _, err = cli("pack", source, "--rules", "hip-ep")
    assert code == 2
    assert f"{ARCHIVE_NAME}: No space left on device" in err


def python(code, *arguments, **options):
    # Under a limit on file sizes, Python would leave a cut .pyc file for every later test.
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", f"{code}\nfrom sdkverify.cli import main\nmain()", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def test_write_that_the_system_cuts_short(source):
    pytest.importorskip("resource", reason="this system cannot limit the size of files")
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    for arguments in (
        ["pack", source],
        ["pack", f"dist/{ARCHIVE_NAME}"],
        ["trim", source, "--out", "o"],
    ):
        done = python(limit, *arguments, "--rules", "hip-ep")
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "cannot write" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal(source, number):
    code = "import os, signal\nsignal.signal(2, signal.default_int_handler)"  # a job may ignore it
    code += f"\nos.fsync = lambda file: signal.raise_signal({number})"
    done = python(code, "pack", source, "--rules", "hip-ep")
    assert (done.returncode, done.stderr.strip()) == (2, "sdkverify: error: interrupted")


def test_earlier_archive_that_is_open_and_mapped(sdk, cli):
    """Windows refuses to replace it; elsewhere it is replaced. The three files agree either way."""
    sdkverify.pack(sdk.tar(), rules="hip-ep")
    earlier, path = Tree.read("dist"), f"dist/{ARCHIVE_NAME}"
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ):
        code, _, err = cli("pack", sdk.put("new", "").tar(), "--rules", "hip-ep")
    now = Tree.read("dist")
    assert now.keys() == earlier.keys()
    assert {now[name] == earlier[name] for name in now} == {code == 2}
    assert code == 0 or ARCHIVE_NAME in err


def test_read_only_earlier_archive_is_replaced(sdk):
    sdkverify.pack(sdk.tar(), rules="hip-ep")
    for name in os.listdir("dist"):
        os.chmod(f"dist/{name}", stat.S_IREAD)
    assert "new" in Tree.unpack(
        sdkverify.pack(sdk.put("new", "").tar(), rules="hip-ep").archive.path
    )
    assert len(os.listdir("dist")) == 3
