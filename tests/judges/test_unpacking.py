"""Every extractor that users have gets exactly the kept files."""

import os
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import sdkverify
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.writing.destinations import zip_records
from tests.support.judges import judge
from tests.support.tree import Tree, fresh
from tests.writing.destinations.support import BIG, files_of, sample, written

pytestmark = pytest.mark.judge
UTF8 = {**os.environ, "LC_ALL": "C.UTF-8"}


@pytest.fixture
def packed(sdk):
    twin = sdk["bin/clang.exe"] + random.Random(0).randbytes(3 << 19)
    sdk.put("bin/clang.exe", twin).put("bin/clang++.exe", twin).put("share/é 日/" + "n" * 110, "x")
    archive = sdkverify.pack(sdk.directory()).archive.path
    os.mkdir("out")
    return os.path.abspath(archive)


@pytest.mark.parametrize("name", ["tar", "bsdtar"])
def test_tar(sdk, packed, name):
    environment = {**os.environ, "LC_ALL": "C.UTF-8"}
    judge(name)(
        "-xzf", os.path.relpath(packed), "-C", "out", "--strip-components=1", env=environment
    )
    assert Tree.read("out") == sdk


def test_cmake(sdk, packed):
    judge("cmake")("-E", "tar", "xzf", packed, cwd="out", env={**os.environ, "LC_ALL": "C.UTF-8"})
    assert Tree.read("out/rocm") == sdk


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tarfile_in_stream_mode(sdk, packed):
    with tarfile.open(packed, "r|gz") as tar:
        tar.extractall("out")
    assert Tree.read("out/rocm") == sdk


def test_sha256sum(packed):
    assert judge("sha256sum")("-c", f"{Path(packed).name}.sha256", cwd="dist").endswith(": OK\n")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("tar", "-czf"),
        ("tar", "--format=pax -cf"),
        ("bsdtar", "-cJf"),
        ("bsdtar", "--format=zip -cf"),
    ],
)
def test_archives_that_real_tools_write(sdk, name, flags):
    folder = sdk.directory()
    os.link(folder / "bin/clang.exe", folder / "bin/twin.exe")
    judge(name)(*flags.split(), "archive", "-C", folder, ".")
    assert sdkverify.verify("archive").findings == ()
    assert sdkverify.diff(folder, "archive").files == ()


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("command", ["unzip -q", "bsdtar -xf", "cmake -E tar xf"])
def test_zip(monkeypatch, command, zip64):
    if zip64:
        monkeypatch.setattr(zip_records, "ZIP64_BYTES", 9000)
        monkeypatch.setattr(zip_records, "ZIP64_ENTRIES", 5)
    name, *flags = command.split()
    judge(name)(*flags, written(sample(), "zip").path, env=UTF8)
    assert Tree.read("top") == files_of(sample())
    assert os.path.isdir("top/demo/none")
    assert os.access("top/demo/tool.exe", os.X_OK)


def test_tar_zst_needs_no_flag():
    judge("zstd")("-d", written(sample(), "tar.zst").path, "-o", "a.tar")
    judge("tar")("-xf", "a.tar", env=UTF8)
    assert Tree.read("top") == files_of(sample())


@pytest.mark.parametrize("name", ["tar", "bsdtar"])
def test_tar_reads_tar_zst(name):
    judge("zstd")("--version")
    judge(name)("-xf", written(sample(), "tar.zst").path, env=UTF8)
    assert Tree.read("top") == files_of(sample())


def test_pip_installs_the_wheel():
    pytest.importorskip("pip")
    wheel = written(sample(), "wheel", name="demo-1.0-py3-none-any.whl").path
    install = ["install", "-q", "--no-index", "--disable-pip-version-check", "--target", "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, wheel], check=True, capture_output=True)
    assert Tree.read("site").items() >= files_of(sample()).items()


def test_deflate64_from_7zip(sdk):
    folder = sdk.put("share/big", BIG).put("share/empty", "").directory()
    judge("7z")("a", "-mm=Deflate64", "-mx=1", path := fresh(".zip"), ".", cwd=folder)
    assert (
        scan(path, reader=Reader(digests=True)).files
        == scan(folder, reader=Reader(digests=True)).files
    )


def test_every_part_of_a_split_zip():
    Path("noise").write_bytes(random.Random(0).randbytes(150_000))
    judge("zip")("-s", "64k", "a.zip", "noise")
    judge("7z")("a", "-v64k", "b.zip", "noise")
    for part in ("a.z01", "a.z02", "a.zip", "b.zip.001", "b.zip.002", "b.zip.003"):
        with pytest.raises(sdkverify.SdkVerifyError, match="one part of a split zip"):
            scan(part)
    judge("zip")("-s", "1m", "whole.zip", "noise")
    judge("7z")("a", "-v1m", "one.zip", "noise")
    assert scan("whole.zip").files == scan("one.zip.001").files == scan("noise").files


@pytest.mark.parametrize("command", ["zip -P secret", "7z a -psecret -mem=AES256"])
def test_encrypted_zip(command):
    Path("file").write_text("text")
    name, *flags = command.split()
    judge(name)(*flags, "a.zip", "file")
    with pytest.raises(sdkverify.SdkVerifyError, match="file is encrypted"):
        scan("a.zip")
