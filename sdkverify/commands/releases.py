"""Reads a source that may be a release: a folder of archives, or one part of a split."""

import dataclasses
import functools
import os
from collections.abc import Sequence

from sdkverify.analysis import Analysis
from sdkverify.analysis.parts import named_as_parts
from sdkverify.analysis.release import Release
from sdkverify.base import disk
from sdkverify.base.names import name_of
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.policy.rules import Rules
from sdkverify.results import Archive
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.scan.manifest import products_of, read_manifest
from sdkverify.scan.release import list_release
from sdkverify.scan.roles import is_readable_archive
from sdkverify.scan.sources import is_manifest
from sdkverify.scan.store import Spool, Store


class Stores:
    """Where the bytes of each tree of a release are, for --run to unpack them."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self._by_files: dict[int, Store] = {}

    def add(self, tree: Inventory, store: Store) -> None:
        self._by_files[id(tree.files)] = store

    def joined(self, analysis: Analysis) -> Store:
        """Return one store for a tree and its companions, where the first with a path counts."""
        joined = Store(self.spool)
        for tree in reversed((analysis.tree, *analysis.companions)):
            joined.places.update(self._by_files[id(tree.files)].places)
        return joined


def read_release(
    source: disk.StrPath,
    rules: Rules,
    reader: Reader,
    progress: Progress,
    *,
    with_: Sequence[disk.StrPath] = (),
    beside: Sequence[disk.StrPath] = (),
    takes_manifests: bool = False,
    stores: Stores | None = None,
) -> Release:
    """Read each tree that a source stands for, once.

    With `takes_manifests`, a manifest stands for an archive that is not there. `stores` learns
    where each tree's bytes are. `beside` is that of `verify`.
    """
    if with_:  # where trees share a path, the digests say whether that matters
        reader = dataclasses.replace(reader, digests=True)

    def read(path: disk.StrPath) -> Inventory:
        if takes_manifests and is_manifest(path):
            return read_manifest(path)
        store = Store(stores.spool) if stores else None
        tree = scan(path, reader, store=store, platform=rules.platform, progress=progress)
        if stores and store:
            stores.add(tree, store)
        return tree

    release = functools.partial(Release, rules=rules, companions=tuple(map(read, with_)))
    files = list_release(source)
    if not files:
        tree, folder = read(source), os.path.dirname(source)
        neighbours = [os.path.basename(p) for p in beside if os.path.dirname(p) == folder]
        over = tree.packing.over if tree.release else named_as_parts(tree.name, neighbours)
        paths = {name: os.path.join(folder, name) for name in over if name != tree.name}
        if tree.kind == "manifest":
            paths = {name: products_of(path)[2] for name, path in paths.items()}
        there = {name: path for name, path in paths.items() if os.path.isfile(disk.long_path(path))}
        siblings = {name: _with_digest(read(path), path) for name, path in there.items()}
        is_with_binaries = any(map(_is_meant_for_binaries, set(beside) - {source}))
        return release(
            {tree.name: tree},
            siblings=siblings,
            neighbours=neighbours,
            is_with_binaries=is_with_binaries,
        )

    paths = {name: os.path.join(source, name) for name in files.archives}
    trees = {name: _with_digest(read(path), path) for name, path in paths.items()}
    # The check of the parts names those of them that are absent.
    parts = {part for tree in trees.values() if tree.release for part in tree.release.parts}
    unread = {}
    for path in files.lone_manifests:
        try:
            tree = read_manifest(os.path.join(source, path))
        except SdkVerifyError:
            unread[path] = "is not a readable manifest, and no archive of that name is there"
            continue
        if takes_manifests:
            trees[path.removesuffix(name_of(path)) + tree.name] = tree
        elif tree.name not in parts:
            unread[path] = f"describes {tree.name}, which is not there"
    for path, sidecar in files.lone_checksums.items():
        if name_of(path) in parts or (takes_manifests and trees):
            continue
        if sidecar.startswith(path):
            unread[sidecar] = "is of an archive that is not there"
        else:
            unread[path] = f"is in {sidecar}, and is not there"
    if not trees:
        first = next(iter(unread))
        is_manifest_refused = files.lone_manifests and not takes_manifests
        advice = "; only diff and inspect take manifests alone" if is_manifest_refused else ""
        raise SdkVerifyError(f"{source} holds no archive: {first} {unread[first]}{advice}")
    return release(dict(sorted(trees.items())), is_folder=True, unread=unread, others=files.others)


def _is_meant_for_binaries(source: disk.StrPath) -> bool:
    """Say whether an archive's name or manifest shows that it is no sdist and no pure wheel."""
    path = os.fspath(source)
    if path.endswith(".tar.gz"):
        return os.path.isfile(disk.long_path(products_of(path)[2]))
    return is_readable_archive(path) and not path.endswith("-none-any.whl")


def _with_digest(tree: Inventory, path: str) -> Inventory:
    """Return a tree with its archive's SHA-256, which the other parts' manifests state."""
    return tree if tree.sha256 else dataclasses.replace(tree, sha256=disk.sha256_of(path))


def archive_rows(source: disk.StrPath, release: Release) -> tuple[Archive, ...]:
    """Return the archives of a release's folder, or nothing for any other source."""
    if not release.is_folder:
        return ()
    rows = []
    for name, analysis, *_ in release.archives:
        path, tree = os.path.join(source, name), analysis.tree
        archs = tree.release.archs if tree.release else tuple(analysis.coverage.concrete_archs)
        variant = tree.release.variant if tree.release else ""
        size = tree.download_size or 0
        if tree.kind != "manifest":  # also where it only wraps the archive that was read
            with disk.failing_as(f"cannot read {path}"):
                size = os.path.getsize(disk.long_path(path))
        rows.append(Archive(path, name_of(name), size, tree.sha256 or "", archs, variant))
    return tuple(rows)
