"""A new run path changes nothing else, or is not made."""

import struct
import tarfile
from pathlib import Path

import lief
import pytest
from msgspec.structs import replace

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.rewrites.run_path import SetRunPath
from sdkverify.scan.store import Spool
from tests.support.elf import elf
from tests.support.rewriting import rewritten
from tests.support.tree import LINUX_APP, LINUX_SDK, Tree, fresh

BUILDERS = "/home/me/build/lib"


def edited(content):
    out = fresh()
    assert sdkverify.deploy(Tree({"a.so": content}).tar(), from_=LINUX_SDK, out=out).ok
    return Tree.read(out)["a.so"]


def with_zeros(content, count):
    """Return a library whose one segment ends in so many bytes that are not stored."""
    (size,) = struct.unpack_from("<Q", content, 104)
    return content[:104] + struct.pack("<Q", size + count) + content[112:]


def test_a_shorter_run_path_takes_the_old_ones_place():
    old = elf(runpath=BUILDERS)
    assert edited(old) == old.replace(BUILDERS.encode(), b"$ORIGIN".ljust(len(BUILDERS), b"\0"))


def test_a_name_that_shares_its_bytes_is_kept():
    old = elf(needs={"libc.so.6": ["xyz"]}, runpath=BUILDERS)
    table = old.index(b"\0xyz\0")
    shared = old.index(BUILDERS.encode()) - table + len(BUILDERS) - len("lib")
    symbol = struct.pack("<IBxH", 1, 0x12, 0)
    assert old.count(symbol) == 1
    new = edited(old.replace(symbol, struct.pack("<IBxH", shared, 0x12, 0)))
    binary = lief.ELF.parse(new)
    assert [each.name for each in binary.dynamic_symbols] == ["", "lib"]


def test_the_last_segments_zeros_stay_zeros():
    old = elf(runpath="/b")
    (end,) = struct.unpack_from("<Q", old, 96)
    assert edited(with_zeros(old, 5000))[end : end + 5000] == bytes(5000)


def test_appended_data_is_kept():
    assert edited(elf(runpath="/b") + b"payload").endswith(b"payload")


def test_a_longer_run_path_leaves_no_trace_of_the_old_one():
    new = edited(elf(runpath="/me/b"))
    binary = lief.ELF.parse(new)
    assert binary[lief.ELF.DynamicEntry.TAG.RUNPATH].paths == ["$ORIGIN"]
    assert b"/me/b" not in new


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        (b"libm.so", b"libc.so", "would change its needs"),
        (b"weak", b"wake", "would change its symbols"),
        (b"hello", b"jello", "would not be kept"),
        (b"payload", b"", "would not be kept"),
    ],
)
def test_a_faulty_edit_writes_nothing(monkeypatch, old, new, lost):
    append = Spool.append

    def faulty(spool, pieces):
        data = b"".join(pieces)
        return append(spool, [data.replace(old, new) if b"$ORIGIN" in data else data])

    monkeypatch.setattr(Spool, "append", faulty)
    content = elf(needs={"libm.so.6": ["weak"]}, strings=["hello"], runpath="/b") + b"payload"
    content = content.replace(struct.pack("<IBxH", 1, 0x12, 0), struct.pack("<IBxH", 1, 0x22, 0))
    out = fresh()
    with pytest.raises(SdkVerifyError, match=f"cannot rewrite a.so: .*{lost}"):
        sdkverify.deploy(Tree({"a.so": content}).tar(), from_=LINUX_SDK, out=out)
    assert not out.exists()


@pytest.mark.parametrize("writes", [True, False])
@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (with_zeros(elf(runpath="/b"), 65 << 20), "over 64 MiB of zeros"),
        (with_zeros(elf(runpath="/b"), -1), "laid out in an unusual way"),
        (
            elf(runpath="/b")[:60] + bytes(4) + elf(runpath="/b")[64:],
            "its section table is missing",
        ),
    ],
    ids=["huge bss", "odd segments", "no sections"],
)
def test_a_run_path_that_cannot_grow_is_refused_with_a_way_out(content, reason, writes):
    out = fresh()
    with pytest.raises(SdkVerifyError, match=rf"a\.so: .*{reason}.*-Wl,-rpath,'\$ORIGIN'"):
        sdkverify.deploy(
            Tree({"a.so": content}).tar(), from_=LINUX_SDK, out=out if writes else None
        )
    assert not out.exists()


def test_a_dry_run_sets_no_run_path_and_gives_the_same_result(monkeypatch):
    app = Tree({"a.so": elf(runpath="/b"), "b.so": elf(["b"], runpath=BUILDERS)}).tar()
    written = sdkverify.deploy(app, from_=LINUX_SDK, out=fresh())
    assert [file.path for file in written.rewritten] == ["a.so", "b.so"]
    monkeypatch.delattr(SetRunPath, "apply")
    assert sdkverify.deploy(app, from_=LINUX_SDK) == replace(written, written=None)


def test_a_dry_run_searches_the_new_bytes_for_a_content_rule():
    Path("rules.toml").write_text('[[content]]\npath = "a.so"\nlacks = ["/home/me"]\n')
    app = Tree({"a.so": elf(runpath=BUILDERS)}).tar()
    assert sdkverify.deploy(app, from_=LINUX_SDK, rules="rules.toml").ok


def test_the_run_path_is_set_after_the_shrink(monkeypatch):
    sizes, apply = [], SetRunPath.apply

    def watched(self, file, content, *others):
        sizes.append((file.path, len(content)))
        return apply(self, file, content, *others)

    with tarfile.open(LINUX_APP) as archive:
        old = archive.extractfile("linux-app/lib/libbackend.so").read()
    app = Tree({"a.so": rewritten(SetRunPath(("/b",)), old, "a.so").content}).tar()
    monkeypatch.setattr(SetRunPath, "apply", watched)
    options = {"from_": LINUX_SDK, "shrink": True, "assume_zstd": True}
    written = sdkverify.deploy(app, out=fresh(), **options)
    assert dict(sizes)["a.so"] < len(old)
    assert sdkverify.deploy(app, **options) == replace(written, written=None)
