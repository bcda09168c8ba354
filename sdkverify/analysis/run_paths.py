"""Judges the run paths of Linux modules."""

from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.loaders import search_folders
from sdkverify.analysis.loaders.run_path_folders import ORIGIN, RunPaths
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.model import File, Module
from sdkverify.rocm import linux
from sdkverify.rocm.libraries import is_rocm_library

_SEARCHES_CURRENT_FOLDER = (
    "has an empty or relative entry in its run path, which searches the current folder"
)


def run_path_faults(analysis: Analysis) -> Iterator[tuple[File, str]]:
    """Yield each fault in a run path, in words, with the module that has it."""
    run_paths = RunPaths(analysis.inventory)
    for file, module in analysis.inventory.modules:
        if any(map(_is_relative, module.run_path)):
            yield file, _SEARCHES_CURRENT_FOLDER
        if builders := list(filter(_is_builders, module.run_path)):
            yield file, f"has the builder's {short_list(builders, 2)} in its run path"
        if entry := _rocm_before_shipped(analysis, run_paths, file, module):
            yield file, f"searches {entry} before the ROCm that ships"


def _is_relative(entry: str) -> bool:
    """Say whether a run path's entry counts from the current folder, as an empty one does."""
    return not entry.startswith("/") and not ORIGIN.match(entry)


def _is_builders(entry: str) -> bool:
    """Say whether a run path's entry is an absolute folder that only the build machine has."""
    return entry.startswith("/") and not (
        linux.is_system_folder(entry) or linux.is_rocm_folder(entry)
    )


def _rocm_before_shipped(
    analysis: Analysis, run_paths: RunPaths, file: File, module: Module
) -> str | None:
    """Return the entry, such as /opt/rocm/lib, that would win over a ROCm library which ships."""
    entry = next(filter(linux.is_rocm_folder, module.run_path), None)
    if entry is None:
        return None
    earlier = list(
        run_paths.folders_of(module.run_path[: module.run_path.index(entry)], file.folder)
    )
    if module.runpath is not None:  # LD_LIBRARY_PATH comes before a DT_RUNPATH
        earlier += search_folders(analysis.rules.dlls)
    # A companion's ROCm is the machine's own, so it is no fault to find it there.
    harmless = {*earlier, *analysis.inventory.installed_folders}
    shipped = (n for n in analysis.graph.of(file.path) if n.found_as and is_rocm_library(n.name))
    return (
        entry if any(names.folder_of(need.found_as) not in harmless for need in shipped) else None
    )
