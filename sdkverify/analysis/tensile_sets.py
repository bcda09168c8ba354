"""Sorts Tensile's files, by their names, into one set for each folder and arch."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from sdkverify.base.names import folder_of, join
from sdkverify.model import File, Inventory, TensileIndex
from sdkverify.rocm.archs import arch_in
from sdkverify.rocm.tensile import (
    TENSILE_LIBRARIES,
    TensilePart,
    classify,
    folder_arch,
    library_at,
    master_name,
    part_of,
    root_of,
)


class TensileFile(NamedTuple):
    """Describes a file in a Tensile folder. `arch` is None for one that all archs share, and
    `shard` is the name that a master would call it by."""

    file: File
    library: str
    root: str
    part: TensilePart
    arch: str | None
    shard: str


class TensileSet(Struct):
    """Holds what one arch of one library loads from one folder."""

    library: str
    root: str
    folder: str
    arch: str
    master: File | None = None
    files: list[TensileFile] = []

    @property
    def index(self) -> TensileIndex | None:
        """What its master says, if it has one that can be read."""
        return self.master.index if self.master else None

    @property
    def master_path(self) -> str:
        """Return the master's path, or the one that it should have."""
        if self.master:
            return self.master.path
        return join(self.folder, master_name(self.arch))


def linked_roots(inventory: Inventory) -> dict[str, str]:
    """Map each folder that has a symlink to a master to the folder where that master lies."""
    return {
        root_of(folder_of(path)): root_of(file.folder)
        for path, file in inventory.aliases.items()
        if part_of(file.name) == "master"
    }


def tensile_files(inventory: Inventory) -> list[TensileFile]:
    """Return every file in a folder that holds Tensile data."""
    named = (file for file in inventory.files if "tensile" in file.path.lower())
    matches = {file.path: found for file in named if (found := classify(file.name))}
    if not matches:
        return []
    roots = {root_of(folder_of(path)) for path in matches}
    libraries = {root: library_at(root) for root in roots}
    for seen, root in linked_roots(inventory).items():
        if libraries.get(root) not in TENSILE_LIBRARIES:
            libraries[root] = library_at(seen)
    found_files = []
    for file in inventory.files:
        folder = folder_of(file.path)
        if (root := root_of(folder)) not in roots:
            continue
        part, shard = matches.get(file.path, ("other", ""))
        arch = arch_in(file.name) or folder_arch(folder)
        found_files.append(TensileFile(file, libraries[root], root, part, arch, shard))
    return found_files


def tensile_sets(files: list[TensileFile], fold: Callable[[str], str]) -> list[TensileSet]:
    """Group the files by folder and arch, each group with its own master or a shared one."""
    by_place = defaultdict(list)
    for entry in files:
        by_place[folder_of(entry.file.path), entry.arch].append(entry)

    def masters(entries: list[TensileFile]) -> list[File]:
        """Return the masters as the loaders try them: the lazy one first, .dat.zlib before .dat."""
        found = [entry.file for entry in entries if entry.part == "master"]
        found = [file for file in found if fold(file.name).startswith(fold("TensileLibrary"))]
        return sorted(found, key=lambda f: ("lazy" not in f.name.lower(), "zlib" not in f.name))

    sets = []
    for (folder, arch), entries in by_place.items():
        if arch and any(entry.part != "other" for entry in entries):
            shared = by_place.get((folder, None), [])
            candidates = masters(entries) or masters(shared)
            master = candidates[0] if candidates else None
            sets.append(
                TensileSet(entries[0].library, entries[0].root, folder, arch, master, entries)
            )
    return sets
