"""Reads what a command was given as a release: a tree, some archives, or a folder of them."""

import dataclasses
import os
from collections.abc import Sequence

from sdkverify.analysis.release import Release
from sdkverify.base import disk
from sdkverify.base.names import name_of
from sdkverify.base.parallel import Progress
from sdkverify.base.text import by_numbers
from sdkverify.commands.probes import Contents, contents_of
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.policy.rules import Rules
from sdkverify.results import Archive
from sdkverify.scan import scan
from sdkverify.scan.binaries import Depth
from sdkverify.scan.facts import Reader
from sdkverify.scan.manifest import products_of, read_manifest
from sdkverify.scan.release import ReleaseFiles, list_release
from sdkverify.scan.sources import is_manifest
from sdkverify.scan.store import Spool, Store


@dataclasses.dataclass
class Reading:
    """How a command reads its sources.

    digests, estimates: whether each file is hashed, and its download size estimated.
    takes_manifests: whether a manifest stands for an archive that is not there.
    spool: where the files of archives are kept, if they will be needed again. `contents` then
        learns where each file is.
    """

    rules: Rules
    progress: Progress
    depth: Depth = Depth.QUICK
    digests: bool = False
    estimates: bool = False
    takes_manifests: bool = False
    spool: Spool | None = None
    contents: Contents = dataclasses.field(default_factory=dict)

    def release(
        self,
        sources: Sequence[disk.StrPath],
        with_: Sequence[disk.StrPath] = (),
        whole: ReleaseFiles | None = None,
    ) -> Release:
        """Read one source, or several archives of one folder, with the trees of --with.

        `whole` has the files of that folder, if the sources are meant to be all of its release.
        """
        # Digests show whether a companion's file of the same path differs, and are keys for --run.
        self.digests = self.digests or bool(with_) or self.spool is not None
        companions = tuple(map(self._tree, with_))
        if files := whole or list_release(sources[0]):
            folder = os.path.dirname(sources[0]) if whole else sources[0]
            trees, unread = self._folder(folder, files)
            return Release(trees, self.rules, True, {}, unread, companions, files.others)
        read = self._tree if len(sources) == 1 else self._archive
        trees = {tree.name: tree for tree in map(read, sources)}
        if len(trees) < len(sources):
            raise SdkVerifyError(f"an archive beside {sources[0]} is named twice")
        siblings = self._siblings(os.path.dirname(sources[0]), trees)
        return Release(trees, self.rules, siblings=siblings, companions=companions)

    def _tree(self, path: disk.StrPath) -> Inventory:
        if self.takes_manifests and is_manifest(path):
            return read_manifest(path)
        store = Store(self.spool) if self.spool else None
        reader = reader_for(self.rules, self.depth, self.digests, self.estimates)
        tree = scan(path, reader, store=store, platform=self.rules.platform, progress=self.progress)
        if store:
            self.contents |= contents_of(tree, store)
        return tree

    def _archive(self, path: disk.StrPath) -> Inventory:
        """Read an archive with its SHA-256, which the manifests of its other parts state."""
        tree = self._tree(path)
        return tree if tree.sha256 else dataclasses.replace(tree, sha256=disk.sha256_of(path))

    def _siblings(self, folder: str, trees: dict[str, Inventory]) -> dict[str, Inventory]:
        """Read the further parts that some archives are unpacked with, as far as they are there."""
        paths = {}
        for tree in trees.values():
            for name in set(tree.packing.over) - trees.keys():
                file = products_of(name)[2] if tree.kind == "manifest" else name
                paths[name] = os.path.join(folder, file)
        there = {name: path for name, path in paths.items() if os.path.isfile(disk.long_path(path))}
        return {name: self._archive(there[name]) for name in sorted(there)}

    def _folder(
        self, folder: disk.StrPath, files: ReleaseFiles
    ) -> tuple[dict[str, Inventory], dict[str, str]]:
        """Return the trees of a release's folder, and what is wrong with each sidecar that is
        alone.
        """
        trees = {path: self._archive(os.path.join(folder, path)) for path in files.archives}
        # `release-incomplete` reports an absent part by itself, so its sidecars are passed over.
        parts = {part for tree in trees.values() if tree.release for part in tree.release.parts}
        unread = {}
        for path in files.lone_manifests:
            try:
                tree = read_manifest(os.path.join(folder, path))
            except SdkVerifyError:
                unread[path] = "is not a readable manifest, and no archive of that name is there"
                continue
            if self.takes_manifests:
                trees[path.removesuffix(name_of(path)) + tree.name] = tree
            elif tree.name not in parts:
                unread[path] = f"describes {tree.name}, which is not there"
        for path, sidecar in files.lone_checksums.items():
            if name_of(path) in parts or (self.takes_manifests and trees):
                continue
            if sidecar.startswith(path):
                unread[sidecar] = "is of an archive that is not there"
            else:
                unread[path] = f"is in {sidecar}, and is not there"
        if not trees:
            first = next(iter(unread))
            is_manifest_refused = files.lone_manifests and not self.takes_manifests
            advice = "; only diff and inspect take manifests alone" if is_manifest_refused else ""
            raise SdkVerifyError(f"{folder} holds no archive: {first} {unread[first]}{advice}")
        return {name: trees[name] for name in sorted(trees, key=by_numbers)}, unread


def reader_for(rules: Rules, depth: Depth, digests: bool, estimates: bool) -> Reader:
    """Return a reader that also gathers the facts which these rules ask about."""
    return Reader(digests, rules.content, depth, rules.dlls.signed, estimates)


def archive_rows(source: disk.StrPath, release: Release) -> tuple[Archive, ...]:
    """Return the archives of a release's folder, or nothing for any other source."""
    if not release.is_folder:
        return ()
    rows = []
    for name, tree in release.trees.items():
        path, info = os.path.join(source, name), tree.release
        archs = info.archs if info else tuple(release.alone[name].coverage.concrete_archs)
        size = tree.download_size or 0
        if tree.kind != "manifest":  # also where it only wraps the archive that was read
            with disk.failing_as(f"cannot read {path}"):
                size = os.path.getsize(disk.long_path(path))
        variant = info.variant if info else ""
        rows.append(Archive(path, name_of(name), size, tree.sha256 or "", archs, variant))
    return tuple(rows)
