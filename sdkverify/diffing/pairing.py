"""Finds each file of the old tree in the new one, also where it moved."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from sdkverify.base import names
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import as_flat
from sdkverify.rocm.libraries import library_of, without_so_version

Pair = tuple[File | None, File | None]

_MOVES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(^|/)library/gfx[^/]+/", r"\1library/"),  # per-arch and flat Tensile folders
        (r"(^|/)([^/-]+)-[^/]+\.(dist-info|data)/", r"\1\2.\3/"),  # a wheel's version
        (r"\.dat\.zlib$", ".dat"),
    )
]
_BINARY = re.compile(r".*\.(dll\.a|dll|lib)", re.DOTALL)


def _identity(file: File) -> str:
    """Return a file's path without the parts that change from release to release."""
    path = as_flat(without_so_version(file.path).lower())
    for pattern, replacement in _MOVES:
        path = pattern.sub(replacement, path)
    if binary := _BINARY.fullmatch(path):
        kind = "dll" if binary[1] == "dll" else "lib"
        return f"{names.folder_of(path)}/{library_of(path)}.{kind}"
    return path


def _soname(file: File) -> object:
    """Return what tells apart the major versions of a Linux library that lie in one folder."""
    return file.folder, (file.module and file.module.soname) or file.name, _identity(file)


def _same_bytes_and_name(file: File) -> object:
    return file.sha256, file.name.lower()


def pair_files(old: Inventory, new: Inventory) -> list[Pair]:
    """Pair the files by path, then by SONAME, then by identity, then by name and content.

    A file with no counterpart is paired with None.
    """
    pairs: list[Pair] = []
    olds, news = list(old.files), list(new.files)
    keys: list[Callable[[File], object]] = [
        lambda file: file.path,
        lambda file: file.path.lower(),
        _soname,
        _identity,
        _same_bytes_and_name,
    ]
    for key in keys:
        waiting: dict[object, deque[File]] = defaultdict(deque)
        for file in olds:
            waiting[key(file)].append(file)
        unpaired = []
        for file in news:
            if match := waiting.get(key(file)):
                pairs.append((match.popleft(), file))
            else:
                unpaired.append(file)
        olds, news = [file for files in waiting.values() for file in files], unpaired
    return [*pairs, *((file, None) for file in olds), *((None, file) for file in news)]


def with_facts_of(tree: Inventory, known: Mapping[Any, File]) -> Inventory:
    """Return a manifest's tree with the other side's facts for the files that both have.

    A manifest has only the facts that its release knew, so an old fault would look new. `known` has
    files by their digest and name. Any other kind of tree is returned as it is.
    """
    if tree.kind != "manifest":
        return tree
    twins = ((file, known.get(_same_bytes_and_name(file), file)) for file in tree.files)
    return tree.with_files(
        replace(
            twin,
            path=file.path,
            link=None,
            origin=None,
            lacks_exec_bit=file.lacks_exec_bit,
            mode=file.mode,
        )
        for file, twin in twins
    )
