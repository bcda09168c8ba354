"""Reads a source once into an Inventory. All that follows is a pure function of that."""

import os
from collections.abc import Callable

from sdkverify.base import disk
from sdkverify.base.parallel import Progress, cores, no_progress, thread_pool
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.policy.rules import Content
from sdkverify.scan.facts import Reader
from sdkverify.scan.manifest import read_manifest
from sdkverify.scan.members import MemberReader
from sdkverify.scan.sources import is_manifest, open_source
from sdkverify.scan.store import Spool, Store, changed
from sdkverify.scan.tree import TreeBuilder

__all__ = ["Store", "changed", "scan", "scan_or_load"]


def scan(
    path: disk.StrPath,
    *,
    digests: bool = False,
    deep: bool = False,
    content: tuple[Content, ...] = (),
    skip: Callable[[str], bool] = lambda path: False,
    store: Store | None = None,
    retain: Callable[[str], bool] = lambda path: True,
    progress: Progress = no_progress,
) -> Inventory:
    """Read a directory, a file or an archive.

    `content` names the files to digest and search. `skip` leaves paths out of a directory.
    A `store` learns where every file's bytes are, and spools the archive members that `retain`
    names.
    """
    source = open_source(path, skip)
    threads = min(cores(), 8)
    with thread_pool(cores()) as deep_pool, thread_pool(threads) as pool:
        reader = Reader(digests, content, deep_pool if deep else None)
        spool, retain = (store.spool, retain) if store else (Spool(), lambda path: False)
        builder = TreeBuilder(source, reader, MemberReader(reader, pool, threads, spool, retain))
        try:
            return builder.build(os.path.basename(os.path.abspath(path)), store, progress)
        except FormatError as error:
            raise SdkVerifyError(f"{path}: {error}") from None


def scan_or_load(path: disk.StrPath, *, digests: bool, progress: Progress) -> Inventory:
    """Like `scan`, and takes a manifest too."""
    if is_manifest(path):
        return read_manifest(path)
    return scan(path, digests=digests, progress=progress)
