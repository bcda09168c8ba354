"""Recognises a folder that is a release: only archives, their sidecars, signatures and notes."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from sdkverify.base import disk, names
from sdkverify.scan.manifest import CHECKSUM, MANIFEST, products_of
from sdkverify.scan.roles import is_paperwork, is_readable_archive
from sdkverify.scan.sources.directory import directory_members

_LEFT_BY_TOOLS = (".gitignore", ".gitkeep", ".ds_store", "thumbs.db", "desktop.ini")


class ReleaseFiles(NamedTuple):
    """The archives of a release, and the sidecars that lie there without theirs, by path.

    A checksum beside a lone manifest is not counted again.
    """

    archives: list[str]
    lone_manifests: list[str]
    lone_checksums: list[str]


def list_release(source: disk.StrPath) -> ReleaseFiles | None:
    """Return what a release holds, or None if the source is anything else.

    Its files may lie in subfolders, as downloaded CI artifacts do. Any other file ends the search.
    """
    if not os.fspath(source) or not os.path.isdir(disk.long_path(source)):
        return None
    archives, manifests, checksummed = [], set(), []
    for member in directory_members(disk.real_path(source), _is_hidden):
        name = names.name_of(member.name)
        if member.kind == "folder":
            continue
        if is_readable_archive(name):
            archives.append(member.name)
        elif name.endswith(MANIFEST):
            manifests.add(member.name)
        elif name.endswith(CHECKSUM) and is_readable_archive(name.removesuffix(CHECKSUM)):
            checksummed.append(member.name.removesuffix(CHECKSUM))
        elif not is_paperwork(name):
            return None
    lone = manifests.difference(products_of(archive)[2] for archive in archives)
    lost = (products_of(path) for path in checksummed if path not in archives)
    checksums = [checksum for _, checksum, manifest in lost if manifest not in manifests]
    if not archives and not lone:
        return None
    return ReleaseFiles(sorted(archives), sorted(lone), sorted(checksums))


def without_paperwork(paths: Sequence[str]) -> list[str]:
    """Return the paths without the sidecars and notes that `dist/*` names beside its archives.

    A manifest whose archive is not among them stays, so that the loss does not go unseen.
    """
    archives = [path for path in paths if is_readable_archive(os.path.basename(path))]
    folders = {os.path.dirname(archive) for archive in archives}
    manifests = {products_of(archive)[2] for archive in archives}

    def goes_with_an_archive(path: str) -> bool:
        folder, name = os.path.split(path)
        if name.endswith(MANIFEST):
            return path in manifests
        is_there = os.path.isfile(disk.long_path(path))
        return folder in folders and is_there and is_paperwork(name) and path not in archives

    return [path for path in paths if not goes_with_an_archive(path)]


def _is_hidden(path: str) -> bool:
    """Say whether a path is one that tools leave in a folder of artifacts."""
    return names.name_of(path).lower() in _LEFT_BY_TOOLS or bool(disk.leftover_of(path))
