"""Every extractor that users have gets exactly the kept files."""

import os
import random
import tarfile
from pathlib import Path

import pytest

import sdkverify
from tests.support.judges import judge
from tests.support.tree import Tree

pytestmark = pytest.mark.judge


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
