"""Finds the comgr that amdhip64 and hiprtc load by name, and which decompresses every bundle."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sdkverify.analysis.loaders import Search
from sdkverify.analysis.loaders.windows import WindowsSearch
from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.base import names
from sdkverify.model import Clue, File, Inventory, Module
from sdkverify.policy.rules import Dlls
from sdkverify.rocm import libraries
from sdkverify.rocm.platforms import LINUX


class Comgr(NamedTuple):
    """A comgr that ships, and what its strings say that it reads.

    Unless it `is_certain`, its runtime may load the driver's comgr instead.
    """

    path: str
    clues: frozenset[Clue]
    is_certain: bool


def comgr_need(runtime: File, module: Module, search: Search) -> Iterator[Need]:
    """Yield the need of amdhip64 or hiprtc for the comgr that it loads by name."""
    if not libraries.opens_comgr(runtime.path) or _has_comgr(runtime):
        return
    literals = module.comgr_names or filter(libraries.is_comgr, module.named_libraries)
    imported = {dll.name for dll in module.imports if libraries.is_comgr(dll.name)}
    certain = libraries.certain_comgr_names(runtime.path, literals, module.machine)
    # It opens comgr even if it imports it too, and auditwheel renames only the import.
    if imported and (runtime.platform is not LINUX or imported.issuperset(certain)):
        return
    needs = [search.find(runtime, "loaded", name) for name in certain]
    met = [need for need in needs if need.kind != "missing"]
    if needs:
        yield (met or needs)[0]._replace(anchor=runtime.path)
    elif isinstance(search, WindowsSearch) and libraries.is_runtime(runtime.path):
        yield _assembled(runtime, module, search)._replace(anchor=runtime.path)


def _has_comgr(file: File) -> bool:
    """Say whether a file is a runtime with comgr linked in."""
    return (
        libraries.is_runtime(file.path) and file.module is not None and "ccob" in file.module.clues
    )


def is_external(rules: Dlls) -> bool:
    """Say whether the rules leave some comgr for users to supply."""
    return any(libraries.COMGR in glob.lower() for glob in rules.external)


def _assembled(runtime: File, module: Module, search: WindowsSearch) -> Need:
    """Return the need of a runtime that puts comgr's name together, as only those of Windows do.

    A stock amdhip64 loads the driver's comgr, and TheRock 7.9 to 7.12 patched it to load the
    suffixed one. The bytes do not tell them apart.
    """
    stock = libraries.driver_comgr(libraries.major_in(runtime.path))
    if stock and (need := search.find(runtime, "loaded", stock)).kind != "missing":
        return need
    hip = libraries.major_minor(module.version)
    name = stock if stock and hip else libraries.ANY_COMGR
    comgrs = [f for f, _ in search.tree.modules if libraries.is_comgr(f.path)]
    if hip:
        comgrs = [file for file in comgrs if libraries.release_in(file.path) == hip]
    need = search.find(runtime, "loaded", name, comgrs)
    if need.targets:
        near = names.folder_of(need.targets[0])
        could_be = tuple(file.path for file in comgrs if file.folder == near)
        return need._replace(kind="unknown", targets=could_be)
    if hip or is_external(search.rules) or need.kind == "external":
        return need._replace(kind="unknown", elsewhere=())
    return need


def comgrs_of(runtime: File, tree: Inventory, needs: Sequence[Need]) -> tuple[Comgr, ...]:
    """Return the comgrs in the tree that a runtime loads, or may load. It may be its own."""
    if _has_comgr(runtime):
        return (_comgr(runtime, tree, needs),)
    own = [n for n in needs if n.source == runtime.path and libraries.is_comgr(n.name)]
    is_certain = all(need.kind == "shipped" for need in own)
    files = map(tree.at, sorted({target for need in own for target in need.targets}))
    return tuple(_comgr(file, tree, needs, is_certain) for file in files if file.module)


def _comgr(comgr: File, tree: Inventory, needs: Iterable[Need], is_certain: bool = True) -> Comgr:
    """Return a comgr with its own clues, and those of the LLVM and codec DLLs that it imports."""
    codecs: tuple[Clue, ...] = ("zstd", "zlib")
    paths, clues = [comgr.path], set[Clue]()
    for need in needs:
        if need.source == comgr.path and need.how in ("import", "delay"):
            clues.update(codec for codec in codecs if codec in need.name.lower())
            paths += need.targets
    for module in filter(None, map(tree.module, paths)):
        clues.update(module.clues)
    return Comgr(comgr.path, frozenset(clues), is_certain)


def unclaimed_comgrs(tree: Inventory, needs: Sequence[Need]) -> tuple[Comgr, ...]:
    """Return the comgrs that a user's own runtime may load, in a tree that names no runtime.

    Those that hiprtc or another DLL loads are there for that DLL, and are left out.
    """
    claimed = {target for need in needs if need.how in DLL_HOWS for target in need.targets}
    return tuple(
        _comgr(file, tree, needs)
        for file, _ in tree.modules
        if libraries.is_comgr(file.path) and file.path not in claimed
    )
