"""Reads a source once into an Inventory. All that follows is a pure function of that."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from sdkverify.base import disk, limits
from sdkverify.base.names import folder_of, parents
from sdkverify.base.parallel import Progress, cores, no_progress, thread_pool
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.model import Hazard, Inventory, Mismatch, platform_of
from sdkverify.rocm.platforms import LINUX, PLATFORMS, WINDOWS, Platform
from sdkverify.scan import checksums
from sdkverify.scan.facts import Reader
from sdkverify.scan.members import MemberReader
from sdkverify.scan.paths import BACKSLASH
from sdkverify.scan.private import version_control_of
from sdkverify.scan.sources import open_source
from sdkverify.scan.store import Store
from sdkverify.scan.tree import TreeBuilder

_MOST_THREADS = 8  # beyond this, Python's share of the work sets the pace


def scan(
    path: disk.StrPath,
    reader: Reader = Reader(),  # noqa: B008 - it is frozen
    *,
    skip: Callable[[str], bool] = lambda path: False,
    store: Store | None = None,
    retain: Callable[[str], bool] = lambda path: True,
    platform: Platform | None = None,
    progress: Progress = no_progress,
    meanwhile: Callable[[], object] = lambda: None,
) -> Inventory:
    """Read a directory, a file or an archive.

    `skip` leaves paths out of a directory. A `store` learns where every file's bytes are, and
    spools the archive members that `retain` names. `platform` is that of most binaries by default.
    `meanwhile` is called while other threads still hash the large files.
    """
    source = open_source(path, skip)
    record = checksums.record_in(source.names) if source.kind == "zip" else None
    threads = min(cores(), _MOST_THREADS)
    with (
        contextlib.closing(Store()) as scratch,
        thread_pool(cores()) as bundle_pool,
        thread_pool(threads) as pool,
        thread_pool(1) as hasher,
    ):
        sidecars = hasher.submit(checksums.against_sidecars, path, source)
        digests = reader.digests or bool(record)
        reader = dataclasses.replace(reader, digests=digests, pool=bundle_pool)

        def is_retained(member: str) -> bool:
            return member == record or (store is not None and retain(member))

        places = store or scratch  # a wheel's RECORD is read again once the tree is known
        members = MemberReader(reader, pool, threads, places.spool, is_retained)
        name = os.path.basename(os.path.abspath(path))
        try:
            builder = TreeBuilder(source, reader, members)
            builder.read(progress)
            meanwhile()
            tree = builder.build(name, places, sidecars.result().manifest_paths)
        except FormatError as error:
            raise SdkVerifyError(f"{path}: {error}") from None
        for digest, stream in members.zip_streams().items():
            places.spool.zip_streams[digest, None] = stream
        mismatches: list[Mismatch] = []
        if record and (file := tree.find(record)):
            with places.open(file) as data:
                mismatches += checksums.against_record(tree, record, data[: limits.MANIFEST_BYTES])
        elif record:
            mismatches.append(checksums.absent_record(record))
    verdict = sidecars.result()
    info = verdict.manifest.release if verdict.manifest else None
    packed_for = PLATFORMS[info.platform] if info and not tree.modules else None
    tree = dataclasses.replace(tree, mismatches=tuple(mismatches))
    tree = _for_platform(tree, platform or packed_for or platform_of(tree.files))
    if tree.platform is LINUX:
        tree = _without_backslashes(tree, builder.backslashed)
    elif store:  # a link stands for a copy of its target
        store.stamps |= {f.path: store.stamp_of_copy(f.origin) for f in tree.files if f.origin}
    return _without_version_control(checksums.against_manifest(tree, verdict))


def _for_platform(tree: Inventory, platform: Platform) -> Inventory:
    """Return a scanned tree with either its links and modes, or the copies that links stand for."""
    if platform is WINDOWS:
        files = tuple(replace(file, mode=None) for file in tree.files)
        return dataclasses.replace(tree.without_links(), platform=platform, files=files)
    links = {link.path for link in tree.links}
    empty = (path for path in tree.empty_folders if links.isdisjoint([path, *parents(path)]))
    files = tuple(file for file in tree.files if not file.link)
    return dataclasses.replace(tree, platform=platform, files=files, empty_folders=tuple(empty))


def _without_backslashes(tree: Inventory, names: Mapping[str, str]) -> Inventory:
    """Return a Linux tree in which a name with a backslash is a hazard, as it is in a folder.

    Linux takes the backslash for a letter, and Windows for a separator.
    """
    hazards = (Hazard(name, BACKSLASH, in_tree=False) for name in names.values())
    return dataclasses.replace(tree.without(names.get), hazards=(*tree.hazards, *hazards))


def _without_version_control(tree: Inventory) -> Inventory:
    """Return a tree that only names the .git, .hg and .svn of its source.

    An archive's are taken out last, since its RECORD and its manifest list them.
    """
    paths = [*(file.path for file in tree.files), *(link.path for link in tree.links)]
    paths += tree.empty_folders
    found = sorted({*tree.version_control, *filter(None, map(version_control_of, paths))})
    if not found:
        return tree
    tree = tree.without(version_control_of)
    emptied = sorted(set(map(folder_of, found)) - tree.folders - {""})
    return dataclasses.replace(
        tree, version_control=tuple(found), empty_folders=(*tree.empty_folders, *emptied)
    )
