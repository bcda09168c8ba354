import itertools
import os
import stat

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.base import disk
from tests.support.tree import Tree, fresh, rules, symlink

CUTTING = """extends = "hip-ep"
[[drop]]
paths = ["*.md"]
[[keep_tensile]]
library = "hipblaslt"
archs = "gfx1151"
stems = ["*_HH_HH_*"]
"""


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_in_place_equals_out_and_removes_only_folders_that_it_empties(sdk):
    folder = sdk.put("share2/empty/", "").directory()
    for path in (
        "bin/opt.exe",
        "share/doc/hip/LICENSE.md",
        "bin/hipblaslt/library/gfx1151/TensileLibrary_lazy_gfx1151.dat",
    ):
        (folder / path).chmod(stat.S_IREAD)
    sdkverify.trim(folder, rules=rules(CUTTING), out=(out := fresh()))
    assert sdkverify.trim(folder, rules=rules(CUTTING), in_place=True).ok
    assert (Tree.read(folder), listing(folder)) == (Tree.read(out), listing(out))
    assert (folder / "share2/empty").is_dir()
    assert not (folder / "share").exists()


def test_rerun_finishes_an_in_place_trim_interrupted_at_any_step(sdk, monkeypatch):
    sdk.remove("*gfx115[023]*")
    file = rules(CUTTING + '[package]\narchs = ["gfx1151", "gfx1170"]')
    sdkverify.trim(sdk.directory(), rules=file, out=(expected := fresh()))
    insist = disk._retry_while_locked
    for last in itertools.count():
        steps = itertools.count()

        def dying(action, victim, steps=steps, last=last):
            if next(steps) >= last:  # as if killed: no clean-up runs either
                raise KeyboardInterrupt
            insist(action, victim)

        folder = sdk.directory()
        with monkeypatch.context() as patch:
            patch.setattr(disk, "_retry_while_locked", dying)
            try:
                sdkverify.trim(folder, rules=file, in_place=True)
                break
            except KeyboardInterrupt:
                pass
        assert sdkverify.trim(folder, rules=file, in_place=True).ok
        assert (Tree.read(folder), listing(folder)) == (Tree.read(expected), listing(expected))
    assert last > 15


def test_out_never_overwrites_something_else(sdk):
    source, out = sdk.directory(), Tree({"notes.txt": b"mine"}).directory()
    for target in (out, out / "notes.txt", source.parent, source / "bin"):
        with pytest.raises(SdkVerifyError, match="holds something else"):
            sdkverify.trim(source, rules=rules(""), out=target)
    with pytest.raises(SdkVerifyError, match="the source itself"):
        sdkverify.trim(source, rules="hip-ep", out=source)
    assert (Tree.read(out), Tree.read(source)) == ({"notes.txt": b"mine"}, sdk)


def test_out_may_be_empty_the_same_result_or_inside_the_source(sdk):
    source = sdk.directory()
    (out := source / "out").mkdir()
    first, second = (sdkverify.trim(source, rules="hip-ep", out=out) for _ in range(2))
    assert first == second
    assert len(Tree.read(out)) == len(sdk) - len(first.dropped)


def test_in_place_needs_a_directory_and_excludes_out(sdk, cli):
    assert cli("trim", sdk.tar(), "--rules", "hip-ep", "--in-place")[0] == 2
    assert cli("trim", sdk.directory(), "--rules", "hip-ep", "--in-place", "--out", "x")[0] == 2


def test_in_place_never_deletes_through_a_link(sdk):
    folder, outside = sdk.directory(), Tree({"precious": b"x"}).directory()
    symlink(folder / "docs", "share/doc")
    symlink(folder / "lib/cmake/llvm/outside", outside)
    with pytest.raises(SdkVerifyError, match="through the link docs"):
        sdkverify.trim(folder, rules=rules('[[drop]]\npaths = ["share/**"]'), in_place=True)
    both = rules('extends = "hip-ep"\n[[drop]]\npaths = ["docs/**"]')
    assert sdkverify.trim(folder, rules=both, in_place=True).ok
    assert not os.path.lexists(folder / "docs")
    assert (folder / "share/doc/hip/LICENSE.md").exists()
    assert (outside / "precious").exists()


def test_open_file_is_removed_or_reported_and_a_rerun_finishes(sdk, cli):
    folder = sdk.directory()
    with open(folder / "bin/opt.exe", "rb"):
        code, _, err = cli("trim", folder, "--rules", "hip-ep", "--in-place")
        locked = (folder / "bin/opt.exe").exists()
    assert (code, "cannot remove bin/opt.exe" in err) == ((2, True) if locked else (0, False))
    assert cli("trim", folder, "--rules", "hip-ep", "--in-place")[0] == 0
    assert sdkverify.verify(folder, rules="hip-ep", strict=True).ok


def test_in_place_does_not_break_a_chain_of_links(sdk):
    folder = sdk.directory()
    symlink(folder / "bin/middle.exe", "clang.exe")
    symlink(folder / "bin/cc.exe", "middle.exe")
    with pytest.raises(SdkVerifyError, match="could break a link"):
        sdkverify.trim(folder, rules=rules('[[drop]]\npaths = ["middle.exe"]'), in_place=True)
    assert (folder / "bin/cc.exe").exists()


def test_out_may_be_the_current_folder(sdk, monkeypatch):
    source = sdk.tar()
    os.mkdir("here")
    monkeypatch.chdir("here")
    sdkverify.trim(source, rules="hip-ep", out=".")
    assert sorted(os.listdir()) == ["amdgcn", "bin", "include", "lib", "share"]


def test_in_place_on_the_folder_above_the_prefix_deletes_nothing(sdk):
    sdk.directory("above/rocm")
    with pytest.raises(SdkVerifyError, match="trim its rocm instead"):
        sdkverify.trim("above", rules="runtime", in_place=True)
    assert Tree.read("above/rocm") == sdk
