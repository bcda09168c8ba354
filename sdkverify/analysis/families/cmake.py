"""Finds a tree's CMake packages, and what their files need."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from sdkverify.analysis.families.family import Family
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names
from sdkverify.formats.cmake import IMPORT_PREFIX
from sdkverify.model import CMakeFile, File, Inventory

_CONFIG = re.compile(r"(.+?)(?:-config|Config)\.cmake", re.DOTALL)
# A dependency on one of ROCm's own packages must ship; any other may come from the machine.
_ROCM_PACKAGE = re.compile(r"hip|roc(?!ks)|amd|hsa|miopen|origami|tensile", re.IGNORECASE)


class CMakePackage(NamedTuple):
    """Holds a folder of CMake files. Without a `config`, find_package cannot find it."""

    name: str
    folder: str
    config: File | None
    files: list[File]


class CMakePackages(Family):
    """Finds a tree's CMake packages, and the files and packages that they refer to."""

    @cached_property
    def packages(self) -> list[CMakePackage]:
        """A package for each folder that has a config file or lies in a `cmake` folder."""
        by_folder = defaultdict(list)
        for file in self.tree.files:
            if file.path.endswith(".cmake"):
                by_folder[file.folder].append(file.as_run_on(self.tree.platform))
        packages = []
        for folder, files in by_folder.items():
            name = names.name_of(folder).lower()
            configs = {found[1].lower(): f for f in files if (found := _CONFIG.fullmatch(f.name))}
            if configs and name not in configs:
                name = min(configs)
            if configs or names.name_of(names.folder_of(folder)).lower() == "cmake":
                packages.append(CMakePackage(name, folder, configs.get(name), files))
        return packages

    @cached_property
    def _listed(self) -> set[str]:
        return listed_folders(self.packages, self.rules.cmake.packages)

    def is_listed(self, cmake_file: str) -> bool:
        """Say whether a file belongs to one of `cmake.packages`, or to a package that one needs."""
        return names.folder_of(cmake_file) in self._listed

    def needs(self) -> Iterator[Need]:
        """Yield the needs of the files that find_package reads: each config and export file, and
        those that they include."""
        configs = {package.name: package.config.path for package in self.packages if package.config}
        for package in self.packages:
            exports = [file for file in package.files if file.cmake and file.cmake.config_glob]
            queue: list[tuple[File, str | None]]
            queue = [(file, None) for file in (package.config, *exports) if file]
            seen = set()
            for file, prefix in queue:
                if file.path in seen or not file.cmake:
                    continue
                seen.add(file.path)
                if file.cmake.prefix.startswith("."):
                    prefix = names.join(file.folder, file.cmake.prefix)
                needs = list(_files(self.tree, package, file.path, file.cmake, prefix))
                included = [target for need in needs for target in need.targets]
                included += (names.join(file.folder, p) for p in file.cmake.optional)
                found = filter(None, map(self.tree.find, included))
                queue += ((each.as_run_on(self.tree.platform), prefix) for each in found)
                yield from needs
                for name in file.cmake.packages:
                    if (config := configs.get(name.lower())) or _ROCM_PACKAGE.match(name):
                        yield file_need(
                            file.path, "cmake", f"package {name}", (config,) if config else ()
                        )


def listed_folders(packages: list[CMakePackage], listed: tuple[str, ...]) -> set[str]:
    """Return the folders of the listed packages, and of those that they depend on."""
    wanted, folders = [name.lower() for name in listed], set[str]()
    for name in wanted:
        for package in packages:
            if package.name == name and package.folder not in folders:
                folders.add(package.folder)
                wanted += (d.lower() for f in package.files if f.cmake for d in f.cmake.packages)
    return folders


def _files(
    inventory: Inventory, package: CMakePackage, source: str, facts: CMakeFile, prefix: str | None
) -> Iterator[Need]:
    """Yield a need for each path that one CMake file names. `prefix` is its import prefix."""
    folder = names.folder_of(source)
    if glob := facts.config_glob:
        parts = tuple(f.path for f in package.files if fnmatch.fnmatchcase(f.name, glob))
        yield file_need(source, "cmake", names.join(folder, glob), parts)
    for written in facts.paths:
        if not written.startswith(IMPORT_PREFIX):
            path = names.join(folder, written)
        elif prefix is not None:
            path = names.join(prefix, f".{written.removeprefix(IMPORT_PREFIX)}")
        else:
            continue
        if path.endswith((".exe", ".bat")) and not inventory.modules:
            continue  # the Windows branch of a file in a tree that is not for Windows
        if found := inventory.find(path):
            yield file_need(source, "cmake", path, (found.path,))
        elif not inventory.has_folder(path):
            yield file_need(source, "cmake", path, ())
