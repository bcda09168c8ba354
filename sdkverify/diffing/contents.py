"""Finds the parts of an SDK that a new release lacks: what users run, link to and include."""

import re
from collections import defaultdict

from sdkverify.base import names
from sdkverify.diffing import Comparison
from sdkverify.diffing.capabilities import is_library
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import as_flat
from sdkverify.rocm.libraries import library_of
from sdkverify.rocm.series import without_version

_SCRIPT = re.compile(r"\.(bat|cmd|ps1|sh|pl)$", re.IGNORECASE)
_PROGRAM_FOLDER = re.compile(r"|(.*/)?(s?bin|libexec)|(.*\.data/)?scripts", re.IGNORECASE)
# An include folder, and the folder directly in it if the file lies in one.
_HEADER_FOLDER = re.compile(r"((?:[^/]+/)*?include(?:/[^/]+)?)/", re.IGNORECASE)


def has_other_root(old: Inventory, new: Inventory) -> bool:
    """Say whether two archives unpack into leading folders that differ by more than a version."""
    if old.root is None or new.root is None:
        return False
    if without_version(old.root) == without_version(new.root):
        return False
    # A file put beside the leading folder makes it an ordinary one, and yet moves nothing.
    return _member_paths(old).isdisjoint(_member_paths(new))


def _member_paths(tree: Inventory) -> set[str]:
    return {names.join(tree.root or "", file.path) for file in tree.files}


def lost_programs(sides: Comparison) -> list[str]:
    """Return the paths of the programs that the new side has in no folder and no version.

    A symlink to a program, such as clang++, is one too.
    """

    def links(tree: Inventory) -> list[str]:
        return [each.path for each in tree.links if (f := tree.find(each.path)) and _is_program(f)]

    def known_as(path: str) -> str:
        return without_version(names.name_of(path))

    new = sides.new.inventory
    shipped = set(map(known_as, [*(f.path for f in new.files if _is_program(f)), *links(new)]))
    removed = [file.path for file in sides.removed if _is_program(file)]
    return sorted(p for p in (*removed, *links(sides.old.tree)) if known_as(p) not in shipped)


def _is_program(file: File) -> bool:
    """Say whether users run a file. A script counts only where programs lie, since many a module
    or helper has a `#!` line too."""
    if file.module:
        return file.is_program and not is_library(file)
    is_script = file.executable or (file.mode or 0) & 0o100 or _SCRIPT.search(file.path)
    return file.is_exe or bool(is_script and _PROGRAM_FOLDER.fullmatch(file.folder))


def lost_development_links(sides: Comparison) -> list[str]:
    """Return the links such as libfoo.so that are gone, though their library still ships."""
    old, new = sides.old.tree, sides.new.inventory
    links = (link.path for link in old.links if link.path.endswith(".so"))
    return [
        path
        for path in links
        if (library := old.find(path)) and library.path in sides.renamed
        if not new.named(names.name_of(path))
    ]


def lost_import_libraries(sides: Comparison) -> list[str]:
    """Return the paths of the import libraries that the new side has in no folder or spelling."""
    shipped = {library_of(file.path) for file in sides.new.files if file.import_library}
    removed = (file.path for file in sides.removed if file.import_library)
    return sorted(path for path in removed if library_of(path) not in shipped)


def lost_header_folders(sides: Comparison) -> list[str]:
    """Return the header folders, such as include/hip, that are gone and did not just move."""
    headers = defaultdict(list)
    for file in sides.old.files:
        if found := _HEADER_FOLDER.match(file.path):
            headers[found[1]].append(file)
    filled = {folder for file in sides.new.files for folder in names.parents(_flat(file.path))}
    endings = set(map(_folder_and_name, sides.new.files))
    paired = sides.renamed

    def still_ships(header: File) -> bool:
        return header.path in paired or _folder_and_name(header) in endings

    return sorted(
        folder
        for folder, files in headers.items()
        if _flat(f"{folder}/").removesuffix("/") not in filled and not any(map(still_ships, files))
    )


def _flat(path: str) -> str:
    return as_flat(path.lower())


def _folder_and_name(file: File) -> tuple[str, str]:
    return names.name_of(file.folder).lower(), file.name.lower()


def lost_cmake_packages(sides: Comparison) -> dict[str, str]:
    """Return the name of each package that find_package no longer finds, by its old folder."""
    findable = {package.name for package in sides.new.graph.cmake.packages if package.config}
    return {
        package.folder: package.name
        for package in sides.old.graph.cmake.packages
        if package.config and package.name not in findable
    }
