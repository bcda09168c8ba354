"""What a Tensile library and its indexes need."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sdkverify.base import names
from sdkverify.model import File, Inventory
from sdkverify.rocm.archs import arch_in
from sdkverify.rocm.dlls import library_of
from sdkverify.rocm.tensile import TENSILE_LIBRARIES, stem_of
from sdkverify.sdk.need import Need, file_need
from sdkverify.sdk.tensile_sets import TensileFile, TensileSet

_XNACK = ("", "-xnack-", "-xnack+")


def _data_folders(dll: str) -> list[str]:
    """Where a Tensile library looks for its data; nowhere, if this is another file."""
    folder, library = names.folder_of(dll), library_of(dll)
    if library not in TENSILE_LIBRARIES or not dll.lower().endswith(".dll"):
        return []
    return [names.join(folder, library, "library"), names.join(folder, "library")]


def tensile_owners(inventory: Inventory, sets: list[TensileSet]) -> dict[str, list[File]]:
    """The DLLs that read each library folder."""
    readers = defaultdict(list)
    for dll, _ in inventory.modules:
        for folder in _data_folders(dll.path):
            readers[folder.lower()].append(dll)
    return {found.root: readers[found.root.lower()] for found in sets}


def tensile_needs(
    inventory: Inventory,
    files: list[TensileFile],
    sets: list[TensileSet],
    owners: dict[str, list[File]],
) -> Iterator[Need]:
    for dll, _ in inventory.modules:
        if folders := _data_folders(dll.path):
            roots = {root for root, dlls in owners.items() if dll in dlls}
            data = tuple(entry.file.path for entry in files if entry.root in roots)
            astray = {s.root for s in sets if s.library == library_of(dll.path)} - roots
            need = file_need(dll.path, "tensile-data", folders[0], data)
            yield need._replace(elsewhere=tuple(sorted(astray)))
    for found in sets:
        yield from _Set(inventory, found).needs(next(iter(owners[found.root]), None))


class _Set:
    def __init__(self, inventory: Inventory, found: TensileSet) -> None:
        self._inventory, self._set = inventory, found

    def _path(self, name: str) -> str:
        return names.join(self._set.folder, name)

    def _present(self, file_names: Iterable[str]) -> list[File]:
        found = (self._inventory.find(self._path(name)) for name in file_names)
        return list({file.path: file for file in found if file}.values())

    def needs(self, owner: File | None) -> Iterator[Need]:
        master = self._set.master
        source = owner.path if owner else self._set.folder
        held = (master.path,) if master else ()
        yield file_need(source, "tensile-master", self._set.master_path, held)
        if not master or not master.index:
            return
        for shard in master.index.shards:
            yield from self._shard(master, shard)
        if master.index.has_solutions:
            yield self._code(master, f"TensileLibrary_{self._set.arch}", kernels_too=True)
        if not master.index.shards:
            return
        kernels = f"Kernels.so-000-{self._set.arch}"
        found = self._present(f"{kernels}{variant}.hsaco" for variant in (*_XNACK, "-strict"))
        yield file_need(
            master.path, "tensile-kernels", self._path(f"{kernels}.hsaco"), _paths(found)
        )
        yield from self._mapping(owner, set(master.index.shards))

    def _shard(self, source: File, shard: str) -> Iterator[Need]:
        spellings = [shard]
        if "fallback" in shard:
            bare = shard[: len(stem_of(shard))]
            spellings += [bare, f"{bare}_{self._set.arch}"]
        indexes = self._present(f"{s}{end}" for s in spellings for end in (".dat.zlib", ".dat"))
        yield file_need(
            source.path, "tensile-shard", self._path(f"{shard}.dat"), _paths(indexes[:1])
        )
        if indexes and indexes[0].index and indexes[0].index.has_solutions:
            yield self._code(source, shard)

    def _code(self, source: File, shard: str, kernels_too: bool = False) -> Need:
        """rocBLAS has .co for assembly kernels and .hsaco for source kernels; hipBLASLt, .co."""
        ends = [".co"] if self._set.library == "hipblaslt" else [".co", ".hsaco"]
        if "fallback" in shard:
            shard, ends = f"{shard[: len(stem_of(shard))]}_{self._set.arch}", [".hsaco", ".co"]
        options = [f"{shard}{variant}{end}" for end in ends for variant in _XNACK]
        if kernels_too:
            options += [f"Kernels.so-000-{self._set.arch}{variant}.hsaco" for variant in _XNACK]
        found = _paths(self._present(options))
        return file_need(source.path, "tensile-code", self._path(options[0]), found)

    def _mapping(self, owner: File | None, named: set[str]) -> Iterator[Need]:
        """A mapping is needed only where the library's DLL, or its Tensile host DLL, names one."""
        if not owner or not owner.module:
            return
        clues = set(owner.module.clues)
        for dll in owner.module.imports:
            for host in self._inventory.named(dll.name):
                is_host = host.module and "tensile" in dll.name.lower()
                clues.update(host.module.clues if host.module and is_host else ())
        by_clue = {"arch-mapping": f"{self._set.arch}_Mapping", "shared-mapping": "Mapping"}
        options = [f"TensileLiteLibrary_lazy_{by_clue[c]}.dat" for c in by_clue if c in clues]
        if not options:
            return
        found = self._present(name + end for name in options for end in (".zlib", ""))[:1]
        yield file_need(owner.path, "tensile-mapping", self._path(options[0]), _paths(found))
        for shard in found[0].index.shards if found and found[0].index else ():
            if shard not in named and arch_in(shard) == self._set.arch:
                yield from self._shard(found[0], shard)


def _paths(files: list[File]) -> tuple[str, ...]:
    return tuple(file.path for file in files)
