"""Finds what a Tensile library and its indexes need."""

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.families.named import named_folders
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.analysis.tensile_sets import TensileSet, linked_roots, tensile_files, tensile_sets
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.model import Clue, File, Inventory
from sdkverify.policy.rules import Rules
from sdkverify.rocm.archs import arch_in
from sdkverify.rocm.libraries import is_vendored, library_of
from sdkverify.rocm.tensile import (
    TENSILE_LIBRARIES,
    XNACK_VARIANTS,
    data_folders,
    helper_kernels,
    home_folder,
    mapping_name,
    newer_folder,
    stem_of,
    whole_code_stem,
)

# hipBLASLt's other files, by the clue that its DLL reads them. Each serves only its own calls.
_EXTRAS: dict[Clue, tuple[str, str]] = {
    "transform": ("hipblasltTransform*.hsaco", "hipblasLtMatrixTransform fails"),
    "extop": ("hipblasltExtOpLibrary*.dat*", "hipblasltExtSoftmax, LayerNorm and AMax fail"),
}
_NO_DATA = "reads its Tensile data from there, and there is none"


class Tensile(Family):
    """Finds the data of each Tensile library, and what its indexes name.

    `files` are all that lie in Tensile's folders, and `sets` what each arch loads of them.
    """

    def __init__(self, tree: Inventory, rules: Rules) -> None:
        super().__init__(tree, rules)
        self.files = tensile_files(tree)
        self.sets = tensile_sets(self.files, self.fold)
        roots = {found.root for found in self.sets}
        linked = linked_roots(tree).items()
        self._roots = {self.place(seen): root for seen, root in linked if root in roots}
        self._roots |= {self.fold(found.root): found.root for found in self.sets}
        self._dlls = self.dlls(*TENSILE_LIBRARIES)

    def _root_at(self, folder: str | None) -> str | None:
        """Return the folder of Tensile data that a path leads to, if it leads to one."""
        return None if folder is None else self._roots.get(self.place(folder))

    def owners(self, root: str) -> list[File]:
        """Return the libraries of which some release reads a library folder."""
        return [
            dll
            for dll in self._dlls
            if root in map(self._root_at, [*self._folders(dll), _newer_folder(dll)])
        ]

    def _folders(self, dll: File) -> list[str]:
        """Return where a library looks for its data, in order. A distribution's build, such as
        Debian's, first tries a folder of its own, which its strings name."""
        library = library_of(dll.path)
        dll = self._as_loaded(dll)
        usual = data_folders(dll.folder, library)
        named = named_folders(self.tree, dll, dll.module) if dll.module else []
        own = (each for each in named if each not in (*usual, _newer_folder(dll)))
        return [*(each for each in own if self._root_at(each) or each.endswith("/library")), *usual]

    def _as_loaded(self, dll: File) -> File:
        """Return rocBLAS under the one path that has its SONAME, since it follows no link to find
        its own folder."""
        soname = dll.module and dll.module.soname
        if library_of(dll.path) != "rocblas" or soname in (None, dll.name):
            return dll
        paths = (link.path for link in self.tree.links if names.name_of(link.path) == soname)
        links = [path for path in paths if self.tree.find(path) is dll]
        return replace(dll, path=links[0]) if len(links) == 1 else dll

    def unread_roots(self) -> dict[str, str]:
        """Map each folder of data that its library ignores to the folder that it reads instead."""
        needs = [self._data_need(dll) for dll in self._dlls]
        read = {library_of(need.source): need.found_in or "." for need in needs if need.targets}
        in_use = {root for need in needs for root in (need.found_in, *need.elsewhere)}
        in_use.update(self._root_at(_newer_folder(dll)) for dll in self._dlls)
        return {
            root: read[folder]
            for root in self._roots.values()
            for folder in root.lower().split("/")
            if folder in read and root not in in_use
        }

    def arch_files(self) -> Iterator[ArchFile]:
        counted = {entry.file.path for found in self.sets for entry in found.files}
        for entry in self.files:
            if entry.arch:
                library = entry.library if entry.file.path in counted else ""
                yield ArchFile(entry.file, (entry.arch,), library)

    def needs(self) -> Iterator[Need]:
        for dll in self._dlls:
            need = self._data_need(dll)
            yield need
            if need.targets:
                yield from self._extras(dll, need)
        for found in self.sets:
            yield from _Set(self.tree, found).needs(next(iter(self.owners(found.root)), None))

    def _data_need(self, dll: File) -> Need:
        """Return a library's need for the data in the first of its folders that exists."""
        library = library_of(dll.path)
        home, newer = home_folder(self._as_loaded(dll).folder, library), _newer_folder(dll)
        first = next(filter(self.tree.has_folder, self._folders(dll)), home)
        root, if_missing = self._root_at(first), None
        newer_root = self._root_at(newer)
        if newer_root and root is None:
            root = newer_root
            if_missing = IfMissing(
                f"finds its Tensile data in {root} only if it is a recent build", "warning"
            )
        elif newer and not newer_root and self.tree.has_folder(newer):
            if_missing = IfMissing(
                f"tries {newer}, which has no data, if it is a recent build", "warning"
            )
        if library == "rocblas" and is_vendored(dll.name):
            if_missing = IfMissing(
                "finds its own folder only by a name that holds 'rocblas.', and it is renamed",
                "warning",
                fix="keep auditwheel from renaming it, or set ROCBLAS_TENSILE_LIBPATH on import",
            )
        if root is not None:
            data = tuple(entry.file.path for entry in self.files if entry.root == root)
            name = home_folder(dll.folder, library)
            return file_need(dll.path, "tensile-data", name, data, if_missing)._replace(
                found_in=root
            )

        astray = tuple(sorted({found.root for found in self.sets if found.library == library}))
        if self._root_at(home) is not None:
            if_missing = IfMissing(f"reads {first} instead, which exists and has no Tensile data")
        else:
            if_missing = IfMissing(
                f"{_NO_DATA}; it is in {short_list(astray)} instead" if astray else _NO_DATA
            )
        return file_need(dll.path, "tensile-data", home, (), if_missing)._replace(elsewhere=astray)

    def _extras(self, dll: File, data: Need) -> Iterator[Need]:
        """Yield the needs for hipBLASLt's other files, where they ship or its DLL names them."""
        clues = _clues(self.tree, dll)
        for clue, (pattern, symptom) in _EXTRAS.items():
            held = _named(data.targets, pattern, self.fold)
            if_missing = IfMissing("reads it for some of its functions", "warning", symptom)
            if held and clue == "extop":  # that file is an index of these
                code = _named(data.targets, "extop_*.co", self.fold)
                for path in self._absent_extops(held, code, data.found_in):
                    yield file_need(dll.path, "data", path, (), if_missing)
                held += code
            if held or clue in clues:
                name = data.name if held else names.join(data.found_in or "", pattern)
                need = file_need(dll.path, "data", name, tuple(held), if_missing)
                yield need._replace(found_in=data.found_in)

    def _absent_extops(self, indexes: list[str], code: list[str], root: str | None) -> list[str]:
        """Return the code files that extop indexes name for an arch with GEMM data, and that are
        not there. A trim leaves the other archs in such an index."""
        served = {found.arch for found in self.sets if found.root == root}
        served -= {arch_in(names.name_of(path)) for path in code}
        return [
            names.join(file.folder, f"extop_{arch}.co")
            for file in map(self.tree.at, indexes)
            for arch in (file.index.processors if file.index else ())
            if arch in served
        ]


def _newer_folder(dll: File) -> str | None:
    return newer_folder(dll.folder, library_of(dll.path))


def extra_symptom(file: File) -> str | None:
    """Return what fails without a file, if it is one of those that hipBLASLt can do without."""
    for pattern, symptom in _EXTRAS.values():
        if _named([file.path], pattern, str.lower):
            return symptom
    return None


def _named(paths: Iterable[str], pattern: str, fold: Callable[[str], str]) -> list[str]:
    """Return the paths whose file name matches a pattern."""
    return [path for path in paths if fnmatchcase(fold(names.name_of(path)), fold(pattern))]


def _clues(tree: Inventory, dll: File) -> set[Clue]:
    """Return the clues of a library's DLL, and of the Tensile host DLL behind it."""
    imports = dll.module.imports if dll.module else ()
    hosts = [host for i in imports if "tensile" in i.name.lower() for host in tree.named(i.name)]
    return {clue for file in (dll, *hosts) if file.module for clue in file.module.clues}


class _Set:
    """Works out the needs of one arch's files in one folder."""

    def __init__(self, inventory: Inventory, found: TensileSet) -> None:
        self._inventory, self._set = inventory, found

    def _path(self, name: str) -> str:
        return names.join(self._set.folder, name)

    def _present(self, file_names: Iterable[str]) -> list[File]:
        """Return those of these files that are in the set's folder, each once."""
        found = (self._inventory.find(self._path(name)) for name in file_names)
        return list({file.path: file for file in found if file}.values())

    def needs(self, owner: File | None) -> Iterator[Need]:
        """Yield the need for the master, and then for all that the master leads to."""
        master = self._set.master
        source = owner.path if owner else self._set.folder
        held = (master.path,) if master else ()
        yield file_need(source, "tensile-master", self._set.master_path, held)
        if not master or not master.index:
            return
        for shard in master.index.shards:
            yield from self._shard(master, shard)
        if master.index.has_solutions:
            code = self._code(master, whole_code_stem(self._set.arch), kernels_too=True)
            yield code._replace(anchor=master.path)
        if not master.index.shards:
            return
        kernels = helper_kernels(self._set.arch)
        found = paths_of(self._present(kernels))
        yield file_need(master.path, "tensile-kernels", self._path(kernels[0]), found)
        yield from self._mapping(owner, set(master.index.shards))

    def _shard(self, source: File, shard: str) -> Iterator[Need]:
        """Yield the need for a shard's index, and for its code if it has solutions."""
        spellings = [shard]
        if "fallback" in shard:
            bare = shard[: len(stem_of(shard))]
            spellings += [bare, f"{bare}_{self._set.arch}"]
        indexes = self._present(f"{s}{end}" for s in spellings for end in (".dat.zlib", ".dat"))
        yield file_need(
            source.path, "tensile-shard", self._path(f"{shard}.dat"), paths_of(indexes[:1])
        )
        if indexes and indexes[0].index and indexes[0].index.has_solutions:
            yield self._code(source, shard)._replace(anchor=indexes[0].path)

    def _code(self, source: File, shard: str, kernels_too: bool = False) -> Need:
        """Return the need for a shard's code.

        rocBLAS has .co for assembly kernels and .hsaco for source kernels; hipBLASLt, .co.
        """
        ends = [".co"] if self._set.library == "hipblaslt" else [".co", ".hsaco"]
        if "fallback" in shard:
            shard, ends = f"{shard[: len(stem_of(shard))]}_{self._set.arch}", [".hsaco", ".co"]
        options = [f"{shard}{variant}{end}" for end in ends for variant in XNACK_VARIANTS]
        if kernels_too:
            options += helper_kernels(self._set.arch)
        found = paths_of(self._present(options))
        return file_need(source.path, "tensile-code", self._path(options[0]), found)

    def _mapping(self, owner: File | None, named: set[str]) -> Iterator[Need]:
        """Yield the need for a mapping, and for the shards that only the mapping names.

        One is needed only where the library's DLL, or its Tensile host DLL, names it.
        """
        if not owner:
            return
        clues = _clues(self._inventory, owner)
        by_clue = {"arch-mapping": self._set.arch, "shared-mapping": None}
        options = [mapping_name(arch) for clue, arch in by_clue.items() if clue in clues]
        if not options:
            return
        found = self._present(name + end for name in options for end in (".zlib", ""))[:1]
        yield file_need(owner.path, "tensile-mapping", self._path(options[0]), paths_of(found))
        if not found or not found[0].index:
            return
        for shard in found[0].index.shards:
            if shard not in named and arch_in(shard) == self._set.arch:
                yield from self._shard(found[0], shard)
