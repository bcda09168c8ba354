"""A new run path changes nothing else, or is not made."""

import struct

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.rewrites import run_path
from tests.support.elf import elf
from tests.support.tree import LINUX_SDK, Tree, fresh

BUILDERS = "/home/me/build/lib"


def edited(content):
    out = fresh()
    assert sdkverify.deploy(Tree({"a.so": content}).tar(), from_=LINUX_SDK, out=out).ok
    return Tree.read(out)["a.so"]


def test_a_shorter_run_path_takes_the_old_ones_place():
    old = elf(runpath=BUILDERS)
    assert edited(old) == old.replace(BUILDERS.encode(), b"$ORIGIN".ljust(len(BUILDERS), b"\0"))


def test_a_name_that_shares_its_bytes_is_kept():
    old = elf(needs={"libc.so.6": ["xyz"]}, runpath=BUILDERS)
    table = old.index(b"\0xyz\0")
    shared = old.index(BUILDERS.encode()) - table + len(BUILDERS) - len("lib")
    symbol = struct.pack("<IBxH", 1, 0x12, 0)
    assert old.count(symbol) == 1
    assert b"\0lib\0" in edited(old.replace(symbol, struct.pack("<IBxH", shared, 0x12, 0)))


def test_appended_data_is_kept():
    assert edited(elf(runpath="/b") + b"payload").endswith(b"payload")


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        (b"libm.so", b"libc.so", "needs"),
        (b"cos", b"sin", "needs"),
        (b"hello", b"jello", ".rodata section"),
        (b"payload", b"", "appended data"),
    ],
)
def test_a_faulty_edit_writes_nothing(monkeypatch, old, new, lost):
    relinked = run_path._relinked
    monkeypatch.setattr(run_path, "_relinked", lambda *given: relinked(*given).replace(old, new))
    content = elf(needs={"libm.so.6": ["cos"]}, strings=["hello"], runpath="/b") + b"payload"
    out = fresh()
    with pytest.raises(SdkVerifyError, match=f"cannot rewrite a.so: .* would change its {lost}"):
        sdkverify.deploy(Tree({"a.so": content}).tar(), from_=LINUX_SDK, out=out)
    assert not out.exists()


def test_an_empty_result_is_refused_with_a_way_out(monkeypatch):
    monkeypatch.setattr(run_path, "_relinked", lambda *given: b"")
    out = fresh()
    with pytest.raises(SdkVerifyError, match=r"a\.so: no room .* patchelf --set-rpath '\$ORIGIN'"):
        sdkverify.deploy(Tree({"a.so": elf(runpath="/b")}).tar(), from_=LINUX_SDK, out=out)
    assert not out.exists()
