"""Checks of CMake packages and of other files that tell a build where things are."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.base import names
from sdkverify.base.text import short_list
from sdkverify.checks.registry import Problem, check
from sdkverify.model import File, Inventory
from sdkverify.results import Severity
from sdkverify.rocm import linux
from sdkverify.rocm.platforms import LINUX


@check(
    "cmake-target",
    """A CMake package needs a file, a folder or another ROCm package that does not ship.

    This is an error for the packages in `cmake.packages` and those that they depend on, and one
    warning for each other package. Only what is needed whatever the user's settings counts.

    Users see: find_package() fails: "references the file ... but this file does not exist"

    Fix: ship the files, or drop the package's folder
    """,
    of="install",
)
def cmake_target(analysis: Analysis) -> Iterator[Problem]:
    missing = defaultdict(list)
    for need in analysis.graph.missing("cmake"):
        missing[names.folder_of(need.source)].append(need)
    for package in analysis.graph.cmake.packages:
        if needs := missing.get(package.folder):
            paths = [need.name for need in needs]
            yield Problem(
                paths[0] if len(set(paths)) == 1 else package.folder,
                f"find_package({package.name}) needs what does not ship",
                severity="error" if analysis.graph.cmake.is_listed(needs[0].source) else "warning",
                paths=paths,
                needed_by=[need.source for need in needs],
            )
    findable = {package.name for package in analysis.graph.cmake.packages if package.config}
    listed = {name.lower(): name for name in analysis.rules.cmake.packages}
    for lower, name in listed.items():
        if lower not in findable:
            yield Problem(
                f"lib/cmake/{name}/{lower}-config.cmake",
                f"find_package({name}) finds no config file",
                "ship the package, or take it out of cmake.packages",
                symptom="find_package() fails",
            )
    for package in analysis.graph.cmake.packages:
        exports = any(file.cmake and file.cmake.config_glob for file in package.files)
        if exports and package.name not in findable and package.name not in listed:
            message = f"exports targets, but find_package({package.name}) finds no config file"
            yield Problem(package.folder, message, "", "warning", symptom="find_package() fails")


@check(
    "absolute-path",
    """A `.cmake` file, a `.pc` file, a script or a pip launcher relies on the builder's paths.

    Comments, search hints and defaults that the user can override do not count. Nor, in a Linux
    tree that is installed over `/`, do `/opt/rocm*` and the paths that the tree itself has. This is
    a warning, and an error in a file that find_package reads for one of `cmake.packages`.

    Users see: a build that fails on every other machine, or picks up another ROCm

    Fix: make the path relative to the file: in CMake through ${_IMPORT_PREFIX}, in a `.pc` file
    through ${pcfiledir}, and in a script from the script's own place
    """,
)
def absolute_path(analysis: Analysis) -> Iterator[Problem]:
    read = {package.config.path for package in analysis.graph.cmake.packages if package.config}
    read.update(
        path for need in analysis.graph.by("cmake") for path in (need.source, *need.targets)
    )
    for file, paths in builders_paths(analysis.inventory):
        listed = file.path in read and analysis.graph.cmake.is_listed(file.path)
        message = f"relies on {short_list(paths, 3)}"
        severity: Severity = "error" if listed else "warning"
        yield Problem(file.path, message, _relative_fix(file), severity, causes=paths)


def _relative_fix(file: File) -> str:
    """Return how a file of this kind does without an absolute path."""
    if file.module:
        return "run it as python -m, or make its #! line <launcher_dir>\\..\\python.exe"
    if file.path.lower().endswith(".cmake"):
        return "make the path relative to the file, for CMake through ${_IMPORT_PREFIX}"
    if file.path.lower().endswith(".pc"):
        return "make the path relative to the file, through ${pcfiledir}"
    return "have the script find the path from its own place, or look the program up on PATH"


def builders_paths(tree: Inventory) -> Iterator[tuple[File, list[str]]]:
    """Yield each file that relies on absolute paths which users will not have, with those paths."""
    is_root = tree.platform is LINUX and any(
        linux.is_multiarch_folder(folder) or linux.is_rocm_folder(f"/{folder}")
        for folder in tree.folders
    )

    def is_installed(path: str) -> bool:
        return linux.is_rocm_folder(path) or bool(tree.find(path[1:])) or tree.has_folder(path[1:])

    for file in tree.files:
        absolute = file.as_run_on(tree.platform).absolute_paths
        if paths := [path for path in absolute if not (is_root and is_installed(path))]:
            yield file, paths
