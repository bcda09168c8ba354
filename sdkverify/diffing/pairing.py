"""Finds each file of the old tree in the new one, also where it moved."""

import re
from collections import defaultdict, deque
from collections.abc import Callable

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


def bytes_and_name(file: File) -> object:
    """Return the key that two files share if they differ only in their folder."""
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
        bytes_and_name,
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
