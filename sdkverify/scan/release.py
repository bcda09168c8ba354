"""Recognises a folder that is a release: archives and their sidecars, and perhaps installers."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sdkverify.base import disk, names
from sdkverify.base.buffers import viewing
from sdkverify.rocm import linux, windows
from sdkverify.rocm.layout import PREFIX_FOLDERS
from sdkverify.rocm.libraries import is_library_name
from sdkverify.scan.checksums import SHARED_SUMS, names_in_sums
from sdkverify.scan.facts import Reader
from sdkverify.scan.manifest import CHECKSUM, MANIFEST, products_of
from sdkverify.scan.roles import is_paperwork, is_readable_archive
from sdkverify.scan.sources.directory import directory_members

_LEFT_BY_TOOLS = (".gitignore", ".gitkeep", ".ds_store", "thumbs.db", "desktop.ini")


class ReleaseFiles(NamedTuple):
    """The archives of a release, and the sidecars that lie there without theirs, by path.

    lone_checksums: each absent archive with the file that states its digest. One that has a lone
        manifest is not counted again.
    others: the installers and other files that are not examined.
    """

    archives: list[str]
    lone_manifests: list[str]
    lone_checksums: dict[str, str]
    others: list[str]


def list_release(source: disk.StrPath) -> ReleaseFiles | None:
    """Return what a release holds, or None if the source is anything else.

    Its files may lie in subfolders, as downloaded CI artifacts do. If it has more than archives and
    paperwork, only an archive with a manifest or a checksum counts.
    """
    if not os.fspath(source) or not os.path.isdir(disk.long_path(source)):
        return None
    root = disk.real_path(source)
    archives, manifests, paperwork, others = [], set(), [], []
    for member in directory_members(root, _is_hidden):
        path, name = member.name, names.name_of(member.name)
        if member.kind == "folder":
            continue
        if is_readable_archive(name):
            archives.append(path)
        elif name.endswith(MANIFEST):
            manifests.add(path)
        elif is_paperwork(name):
            paperwork.append(path)
        elif is_library_name(name) or names.folder_of(path).partition("/")[0] in PREFIX_FOLDERS:
            return None
        else:
            others.append(path)
    checksums = _checksums(root, paperwork, archives)
    lone = manifests.difference(products_of(archive)[2] for archive in archives)
    if others:
        packed = [a for a in archives if a in checksums or products_of(a)[2] in manifests]
        if _is_a_tree(root, [*packed, *lone, *checksums], others):
            return None
        archives, others = packed, [*others, *(a for a in archives if a not in packed)]
    if not (archives or lone or others):
        return None
    lost = {
        path: sidecar
        for path, sidecar in sorted(checksums.items())
        if path not in archives and products_of(path)[2] not in manifests
    }
    return ReleaseFiles(sorted(archives), sorted(lone), lost, sorted(others))


def _checksums(root: str, paperwork: list[str], archives: list[str]) -> dict[str, str]:
    """Return each archive that a checksum is of, be it there or not, with the checksum's file."""
    found = {}
    by_name = {names.name_of(path): path for path in archives}
    for path in sorted(paperwork):
        folder, place = names.folder_of(path), disk.under(root, path)
        if names.name_of(path) in SHARED_SUMS and os.path.isfile(place):
            for name in names_in_sums(place):
                nearest = names.join(folder, name)
                found[nearest if nearest in archives else by_name.get(name, nearest)] = path
        elif path.endswith((CHECKSUM, f"{CHECKSUM}sum")):
            found[path.rpartition(".")[0]] = path
    return {path: sidecar for path, sidecar in found.items() if is_readable_archive(path)}


def _is_a_tree(root: str, packed: list[str], others: list[str]) -> bool:
    """Say whether a folder is a project, an application or an SDK that merely holds archives."""
    is_in_subfolder = all(map(names.folder_of, packed)) and not all(map(names.folder_of, others))
    return not packed or is_in_subfolder or any(_is_installed(root, path) for path in others)


def _is_installed(root: str, path: str) -> bool:
    """Say whether a file is GPU code, or a program that needs more than an installer can."""
    place = disk.under(root, path)
    if not os.path.isfile(place):
        return False
    with disk.failing_as(f"cannot read {place}"), viewing(place) as content:
        file = Reader().read(path, content)
    if file.bundles or file.index or file.kpack:
        return True
    imports = (each.name for each in file.module.imports) if file.module else ()
    of_machine = (windows.is_system, windows.comes_with_machine, linux.is_system, linux.is_packaged)
    return not all(any(has(name) for has in of_machine) for name in imports)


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


def releases_named(paths: Sequence[str]) -> dict[str, ReleaseFiles]:
    """Return the files of each release whose whole folder some paths name, as `dist/*` does.

    Subfolders, installers and lone manifests are left out, since each is a source by itself.
    """
    named = defaultdict[str, set[str]](set)
    for folder, name in map(os.path.split, paths):
        named[folder].add(name)
    releases = {}
    for folder, given in named.items():
        place = disk.long_path(folder or ".")
        archives = sorted(filter(is_readable_archive, given))
        if not 0 < len(archives) < len(given) or not os.path.isdir(place):
            continue
        with disk.failing_as(f"cannot read {folder or '.'}"):
            is_all = all(
                n in given or n.startswith(".") or _is_hidden(n) for n in os.listdir(place)
            )
        if is_all and (files := list_release(folder or ".")):
            lost = {p: sums for p, sums in files.lone_checksums.items() if sums in given}
            releases[folder] = ReleaseFiles(archives, [], lost, [])
    return releases


def _is_hidden(path: str) -> bool:
    """Say whether a path is one that tools leave in a folder of artifacts."""
    return names.name_of(path).lower() in _LEFT_BY_TOOLS or bool(disk.leftover_of(path))
