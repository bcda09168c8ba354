"""CMake packages, and what their files need."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sdkverify import names
from sdkverify.formats.cmake import IMPORT_PREFIX
from sdkverify.model import File, Inventory
from sdkverify.needs.need import Need, file_need

_CONFIG = re.compile(r"(.+?)(?:-config|Config)\.cmake", re.DOTALL)
# A dependency on one of ROCm's own packages must ship; any other may come from the machine.
_ROCM_PACKAGE = re.compile(r"hip|roc(?!ks)|amd|hsa|miopen|origami|tensile", re.IGNORECASE)


class CMakePackage(NamedTuple):
    """A folder of CMake files. Without a `config`, find_package cannot find it."""

    name: str
    folder: str
    config: File | None
    files: list[File]


def cmake_packages(inventory: Inventory) -> list[CMakePackage]:
    by_folder = defaultdict(list)
    for file in inventory.files:
        if file.cmake:
            by_folder[names.folder_of(file.path)].append(file)
    packages = []
    for folder, files in by_folder.items():
        home = names.name_of(folder).lower()
        configs = {found[1].lower(): f for f in files if (found := _CONFIG.fullmatch(f.name))}
        name = home if home in configs or not configs else min(configs)
        if configs or names.name_of(names.folder_of(folder)).lower() == "cmake":
            packages.append(CMakePackage(name, folder, configs.get(name), files))
    return packages


def listed_folders(packages: list[CMakePackage], listed: tuple[str, ...]) -> set[str]:
    """The folders of the listed packages, and of those that they cannot be found without."""
    wanted, folders = [name.lower() for name in listed], set[str]()
    for name in wanted:
        for package in packages:
            if package.name == name and package.folder not in folders:
                folders.add(package.folder)
                wanted += (d.lower() for f in package.files if f.cmake for d in f.cmake.packages)
    return folders


def cmake_needs(inventory: Inventory, packages: list[CMakePackage]) -> Iterator[Need]:
    configs = {package.name: package.config.path for package in packages if package.config}
    for package in packages:
        prefixes: dict[str, str] = {}
        for file in package.files:
            if file.cmake and (glob := file.cmake.config_glob):
                parts = tuple(f.path for f in package.files if fnmatch.fnmatchcase(f.name, glob))
                prefixes |= dict.fromkeys(parts, file.cmake.prefix)
                yield file_need(file.path, "cmake", names.join(package.folder, glob), parts)
        for file in package.files:
            yield from _paths(inventory, file, prefixes.get(file.path))
            for name in file.cmake.packages if file.cmake else ():
                if config := configs.get(name.lower()):
                    yield file_need(file.path, "cmake", f"package {name}", (config,))
                elif _ROCM_PACKAGE.match(name):
                    yield file_need(file.path, "cmake", f"package {name}", ())


def _paths(inventory: Inventory, file: File, prefix: str | None) -> Iterator[Need]:
    folder = names.folder_of(file.path)
    for written in file.cmake.paths if file.cmake else ():
        if IMPORT_PREFIX in written and (not prefix or IMPORT_PREFIX in prefix):
            continue  # no export file includes this one, so it never runs
        path = names.join(folder, written.replace(IMPORT_PREFIX, prefix or ""))
        if path.endswith(".exe") and not inventory.modules:
            continue  # the Windows branch of a file in a tree that is not for Windows
        if found := inventory.find(path):
            yield file_need(file.path, "cmake", path, (found.path,))
        elif not inventory.has_folder(path):
            yield file_need(file.path, "cmake", path, ())
