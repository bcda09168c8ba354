"""Several archives get their names together, and no moment between shows a false checksum."""

import errno
import hashlib
import itertools
import json
import os
import threading
from pathlib import Path

import pytest

from sdkverify import SdkVerifyError
from sdkverify.base import disk
from sdkverify.base.parallel import no_progress
from sdkverify.scan.manifest import products_of
from sdkverify.writing.destinations import FORMATS
from tests.support.tree import Tree
from tests.writing.destinations.support import publishing, sample, scanned

NAMES = {"a.tar.gz": "tar.gz", "a.zip": "zip"}


def publish(content, names=NAMES):
    with scanned(Tree({"f": content})) as (tree, store), publishing("dist") as publication:
        for name, kind in names.items():
            archive = publication.stage(name, FORMATS[kind]("top"), tree, store, no_progress)
            publication.describe(archive, tree)
        publication.publish()


def test_formats_share_a_folder():
    publish(b"old")
    publish(b"new")
    assert sorted(os.listdir("dist")) == [
        *("a.manifest.json", "a.tar.gz", "a.tar.gz.sha256"),
        *("a.zip", "a.zip.manifest.json", "a.zip.sha256"),
    ]


def test_staged_archive_can_be_read_and_goes_if_not_published():
    with scanned(sample()) as (tree, store), publishing("a/b") as publication:
        archive = publication.stage("a.zip", FORMATS["zip"](""), tree, store, no_progress)
        assert not os.path.exists(archive.path)
    assert not os.path.exists("a")


@pytest.mark.parametrize("other", ["A.ZIP", "a.zip.tar.gz"])
def test_names_that_collide(other):
    with pytest.raises(SdkVerifyError, match="would both be named"):
        publish(b"", {"a.zip": "zip", other: "tar.gz"})
    assert not os.path.exists("dist")


@pytest.mark.parametrize("stage", ["Packing", "Reading back"])
@pytest.mark.parametrize("kind", FORMATS)
def test_ctrl_c_leaves_no_file_and_no_thread(kind, stage):
    threads = threading.enumerate()

    def progress(now, done, total):
        assert threading.current_thread() is threading.main_thread()
        if now == stage:
            raise KeyboardInterrupt

    with (
        pytest.raises(KeyboardInterrupt),
        scanned(sample()) as (tree, store),
        publishing("dist") as publication,
    ):
        publication.stage("a", FORMATS[kind](""), tree, store, progress)
    assert (os.path.exists("dist"), threading.enumerate()) == (False, threads)


def assert_true_to_each_other(must_exist):
    """What a process would leave if it were killed now."""
    named = (path for path in Path("dist").iterdir() if not disk.leftover_of(path.name))
    now = {path.name: path.read_bytes() for path in named}  # Windows lets nobody read the lock
    assert now.keys() >= must_exist
    for name in NAMES.keys() & now.keys():
        digest = hashlib.sha256(now[name]).hexdigest()
        if f"{name}.sha256" in now:
            assert now[f"{name}.sha256"].decode().startswith(digest)
        manifest = products_of(name)[2]
        if manifest in now:
            assert json.loads(now[manifest])["archive"]["sha256"] == digest


def no_links(*arguments):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize(
    ("earlier", "after", "link"),
    [
        (NAMES, False, os.link),
        (NAMES, True, os.link),
        (NAMES, True, no_links),
        ({"a.zip": "zip"}, True, os.link),
    ],
    ids=["error", "ctrl-c", "no links", "one is new"],
)
def test_failure_at_any_rename_brings_everything_back(monkeypatch, earlier, after, link):
    publish(b"old", earlier)
    before, replace = Tree.read("dist"), disk.replace
    monkeypatch.setattr(os, "link", link)
    for last in range(30):
        steps = itertools.count()

        def failing(source, target, steps=steps, last=last):
            is_last = next(steps) == last
            if is_last and not after:
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(source, target)
            assert_true_to_each_other(earlier.keys())
            if is_last:
                raise KeyboardInterrupt

        monkeypatch.setattr(disk, "replace", failing)
        try:
            publish(b"new")
            break
        except (SdkVerifyError, KeyboardInterrupt):
            assert Tree.read("dist") == before
    assert 9 <= last < 29
    assert len(Tree.read("dist").items() - before.items()) == len(os.listdir("dist")) == 6


@pytest.mark.parametrize("name", ["a.zip", "a.zip.sha256"])
def test_folder_in_the_way_stays(name):
    mine = Tree({f"{name}/mine": b"x"})
    mine.directory("dist")
    with pytest.raises(SdkVerifyError, match=r"cannot write dist.a\.zip"):
        publish(b"")
    assert Tree.read("dist") == mine
