"""Decides which DLLs a Windows application takes from the SDKs, and where they go."""

from collections.abc import Iterator

from sdkverify.analysis.loaders import Process
from sdkverify.analysis.loaders.windows import WindowsSearch
from sdkverify.analysis.need import Need
from sdkverify.base import names
from sdkverify.model import File, Inventory
from sdkverify.planning.deploy.additions import Additions
from sdkverify.rocm import windows
from sdkverify.rocm.libraries import ANY_COMGR, HIP, is_dll_of


def supply(additions: Additions) -> None:
    """Add the DLLs that the application lacks, and then the files of --add with their DLLs."""
    _supply_dlls(additions)
    if additions.app.rules.deploy.add:
        _add_asked_files(additions)
        _supply_dlls(additions)


def _supply_dlls(additions: Additions) -> None:
    """Load the application as Windows would, supply what fails, and load it again.

    Programs go first, since what lies beside an exe also serves its plugins.
    """
    while True:
        processes = additions.plan().analysis.graph.processes
        programs = [process for process in processes if process.root.is_exe]
        plugins = [process for process in processes if not process.root.is_exe]
        if not _supply_to(additions, programs) and not _supply_to(additions, plugins):
            return


def _supply_to(additions: Additions, processes: list[Process]) -> bool:
    """Add the DLLs that these processes lack, and say whether there were any."""
    count = len(additions.items)
    for process in processes:
        loaded = {need.name.lower() for need in process.needs}
        queue = [(need, process.modules[need.source]) for need in (*process.needs, *process.named)]
        for need, importer in queue:
            if not _is_wanting(additions, need, process):
                continue
            # Processes share an import that is met, so its anchor may be another's.
            is_shared = need.targets and need.how == "import" and not need.on_path
            anchor = process.root.path if is_shared else need.anchor
            for dll in _offers(additions, need, importer):
                added = additions.take(dll, names.join(names.folder_of(anchor), dll.name))
                if not added:
                    continue
                # Following its imports at once spares a graph for each link of a chain.
                for further in process.search.imports_of(added):
                    if further.name.lower() not in loaded:
                        loaded.add(further.name.lower())
                        queue.append((further, added))
    return len(additions.items) > count


def _is_wanting(additions: Additions, need: Need, process: Process) -> bool:
    if windows.is_debug_crt(need.name):
        return False
    if not need.targets:
        return need.kind in ("missing", "unknown")
    target = additions.items.get(need.targets[0])
    if target is None or not (target.is_deployed or additions.sdks.same_build(target.file)):
        return False
    if need.on_path and process.hosts:  # our copy for another exe is outranked by System32's
        return True
    return target.is_deployed and target.file.folder.lower() in _guessed_folders(need, process)


def _guessed_folders(need: Need, process: Process) -> set[str]:
    """Return the folders that a plugin or an extension searches only if its host is not the nearest
    exe, or if Python code adds them. What was added there for another module may not serve it."""
    has_host = bool(process.hosts) or process.in_python
    if process.root.is_exe or not has_host or need.how not in ("import", "loaded"):
        return set()
    assert isinstance(process.search, WindowsSearch)
    homes = (process.root, *process.hosts[:1], process.modules[need.source])
    sure = {file.folder.lower() for file in homes}
    return {*process.search.folders, *process.search.path} - sure


def _offers(additions: Additions, need: Need, importer: File) -> Iterator[File]:
    """Yield the SDK's DLLs that meet a need. There are several if its name is not certain."""
    sdks = additions.sdks
    twin = additions.counterparts.get(importer.path) or sdks.counterpart(importer)
    machine = importer.module.machine if importer.module else ""
    if dll := sdks.dll(need.name, machine, twin.folder if twin else None):
        yield dll
    elif twin and (need.name == ANY_COMGR or need.kind == "unknown"):
        for theirs in sdks.merged.graph.of(twin.path):
            if theirs.kind == "unknown":
                yield from map(sdks.merged.tree.at, theirs.targets)


def _add_asked_files(additions: Additions) -> None:
    """Add the files of --add, each at its place relative to the SDK's bin/ if that is inside the
    application."""
    home, sdk_home = _home(additions.plan().tree), _home(additions.sdks.merged.tree)
    for file in additions.asked_files().values():
        inner = names.relative(file.path, sdk_home)
        if file.module and names.is_outside(inner):
            inner = file.name
        path = names.join(home, inner)
        additions.take(file, names.join(home, file.path) if names.is_outside(path) else path)


def _home(tree: Inventory) -> str:
    """Return the folder for a DLL that is loaded by name: the runtime's, else the first exe's."""

    def rank(file: File) -> tuple[bool, bool, int]:
        return not is_dll_of(file.path, HIP), not file.is_exe, file.path.count("/")

    first = min((file for file, _ in tree.modules), key=rank, default=None)
    return first.folder if first else ""
