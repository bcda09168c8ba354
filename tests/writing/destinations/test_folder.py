"""A rerun finishes a folder that a killed run left, and touches nothing of anyone else's."""

import itertools
import os
import shutil

import pytest

from sdkverify import SdkVerifyError
from sdkverify.base import disk
from sdkverify.base.parallel import no_progress
from sdkverify.writing.destinations.folder import Folder
from tests.support.tree import Tree, fresh
from tests.writing.destinations.support import files_of, scanned

TREE = Tree({"bin/a": b"a", "bin/b": b"b", "empty/": b"", "readme": b"r"})
LEFTOVER = f".0123456789ab{disk.TEMP_SUFFIX}"


def write(out, progress=no_progress):
    with scanned(TREE) as (tree, store):
        Folder(out).write(tree, store, progress)


def test_rerun_after_a_kill_at_any_moment(monkeypatch):
    killed, replace = [], disk.replace

    def snapshot(*arguments):
        killed.append(shutil.copytree("out", fresh()))

    os.mkdir("out")
    with monkeypatch.context() as patch:
        patch.setattr(disk, "replace", lambda *paths: (replace(*paths), snapshot()))
        write("out", snapshot)
    assert len(killed) == 6
    for out in killed:
        write(out)
        assert (Tree.read(out), sorted(os.listdir(out))) == (
            files_of(TREE),
            ["bin", "empty", "readme"],
        )


@pytest.mark.parametrize("last", range(3))
def test_ctrl_c_between_the_renames_leaves_the_folder_empty(monkeypatch, last):
    steps, replace = itertools.count(), disk.replace

    def interrupted(source, target):
        replace(source, target)
        if next(steps) == last:
            raise KeyboardInterrupt

    os.mkdir("out")
    monkeypatch.setattr(disk, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write("out")
    assert os.listdir("out") == []


@pytest.mark.parametrize("path", ["mine", "mine/", "readme", "bin/a", "bin/", "empty/x", "empty"])
def test_anything_else_beside_a_leftover_is_refused(path):
    there = Tree({f"{LEFTOVER}/bin/a": b"a", path: b"a"})
    there.directory("out")
    with pytest.raises(SdkVerifyError, match="holds something else"):
        write("out")
    assert Tree.read("out") == files_of(there)
