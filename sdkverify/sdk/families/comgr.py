"""comgr, which amdhip64 and hiprtc load by name, and which decompresses every bundle."""

from collections.abc import Iterable, Iterator, Sequence

from sdkverify.base import names
from sdkverify.model import Clue, File, Inventory, Module
from sdkverify.rocm import dlls
from sdkverify.sdk.loader import Search
from sdkverify.sdk.need import Need
from sdkverify.sdk.versions import runtime_releases

_UNSUFFIXED = f"{dlls.COMGR}.dll"


def comgr_need(runtime: File, module: Module, search: Search) -> Iterator[Need]:
    """The runtime tries its own folder, then the normal search."""
    if not dlls.is_runtime(runtime.path):
        return
    if "ccob" in module.clues or any(dlls.is_comgr(dll.name) for dll in module.imports):
        return  # comgr is linked in, or is an ordinary import
    search = search.first_in(runtime.folder)
    needs = [search.find(runtime, "loaded", name) for name in _names(runtime, module)]
    met = [need for need in needs if need.kind != "missing"]
    need = (met or needs)[0] if needs else _assembled(runtime, module, search)
    yield need._replace(beside=runtime.path)


def _names(runtime: File, module: Module) -> list[str]:
    """The names that it is certain to load comgr by."""
    suffix = dlls.split_suffix(runtime.path)[1]
    literals = [n for n in module.comgr_names if module.machine == "x86" or "comgr32." not in n]
    # Up to HIP 6.1 the unsuffixed name is in both DLLs, although a suffixed one is loaded.
    if literals == [_UNSUFFIXED] and suffix.startswith(("05", "06", "_6")):
        literals = []
    if not literals and dlls.library_of(runtime.path) == dlls.HIPRTC and suffix.isdigit():
        return [f"{dlls.COMGR}{suffix}.dll"]
    return literals


def _assembled(runtime: File, module: Module, search: Search) -> Need:
    """A stock amdhip64 loads the driver's comgr, and TheRock 7.9 to 7.12 patched it to load the
    suffixed one. The bytes do not tell them apart."""
    stock = dlls.driver_comgr(dlls.major_in(runtime.path))
    if stock and (need := search.find(runtime, "loaded", stock)).kind != "missing":
        return need
    hip = dlls.major_minor(module.version)
    name = stock if stock and hip else dlls.ANY_COMGR
    comgrs = [f for f, _ in search.tree.modules if dlls.is_comgr(f.path)]
    if hip:
        comgrs = [file for file in comgrs if dlls.release_in(file.path) == hip]
    need = search.find(runtime, "loaded", name, comgrs)
    if need.targets:
        near = names.folder_of(need.targets[0])
        could_be = tuple(file.path for file in comgrs if file.folder == near)
        return need._replace(kind="unknown", targets=could_be)
    is_external = any(dlls.COMGR in glob.lower() for glob in search.rules.external)
    if hip or is_external or need.kind == "external":
        return need._replace(kind="unknown", elsewhere=())
    return need


def comgrs_in_use(tree: Inventory, needs: Iterable[Need]) -> list[File]:
    """The comgr of each runtime; if that is not known, all that ship."""
    runtimes = [file for file, _ in tree.modules if dlls.is_dll_of(file.path, dlls.HIP)]
    sources = {runtime.path for runtime in runtimes}
    used = {target for need in needs if need.source in sources for target in need.targets}
    shipped = [file for file, _ in tree.modules if dlls.is_comgr(file.path)]
    linked_in = [file for file in runtimes if file.module and "ccob" in file.module.clues]
    return linked_in or [file for file in shipped if file.path in used] or shipped


def abilities(comgr: File, tree: Inventory, needs: Iterable[Need]) -> set[Clue]:
    """A comgr's own clues, and those of the LLVM and codec DLLs that it imports."""
    codecs: tuple[Clue, ...] = ("zstd", "zlib")
    paths, clues = [comgr.path], set[Clue]()
    for need in needs:
        if need.source == comgr.path and need.how in ("import", "delay"):
            clues.update(codec for codec in codecs if codec in need.name.lower())
            paths += need.targets
    for module in filter(None, map(tree.module, paths)):
        clues.update(module.clues)
    return clues


def comgrs_in(tree: Inventory) -> list[File]:
    """Every comgr that ships, as a DLL of its own or linked into a runtime."""
    return [
        file
        for file, module in tree.modules
        if dlls.is_comgr(file.path) or (dlls.is_runtime(file.path) and "ccob" in module.clues)
    ]


def why_not_zstd(tree: Inventory, needs: Sequence[Need]) -> str | None:
    """Why something that ships might not read a zstd bundle."""
    for comgr in comgrs_in(tree):
        clues = abilities(comgr, tree, needs)
        if "no-zstd" in clues:
            return f"{comgr.path} was built without zstd"
        if "zstd" not in clues or not clues & {"ccob", "ccob-v3"}:
            return f"whether {comgr.path} reads zstd bundles is unknown"
    for runtime, release in runtime_releases(tree).items():
        if release < dlls.READS_CCOB_SINCE:
            return f"{runtime} is too old to read compressed bundles"
    return None
