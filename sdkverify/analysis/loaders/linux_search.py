"""Where ld.so looks for a library that is not loaded yet.

The order is: the DT_RPATH of the importer and of each module that led to it, unless the importer
has a DT_RUNPATH; LD_LIBRARY_PATH, which `dlls.search` stands for; the importer's own DT_RUNPATH;
then the system's folders. A module's own folder is never searched.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.analysis.loaders import (
    comes_with_torch,
)
from sdkverify.analysis.need import How, Need
from sdkverify.base import names
from sdkverify.model import File
from sdkverify.results import NeedKind
from sdkverify.rocm import linux
from sdkverify.rocm.libraries import comes_with_rocm
from sdkverify.rocm.platforms import LINUX

if TYPE_CHECKING:
    from sdkverify.analysis.loaders.linux import LinuxLoader


class LinuxSearch(Struct, frozen=True):
    """The search order of one module. Its folders are the tree's; any others are left out.

    origin: the folder of the path by which the module was found, which $ORIGIN stands for.
    rpaths: the folders of the DT_RPATHs that count, which the libraries that it loads inherit.
    runpath: those of its own DT_RUNPATH, or None if it has none.
    """

    loader: "LinuxLoader"
    root: File
    origin: str = ""
    rpaths: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None

    @property
    def folders(self) -> tuple[str, ...]:
        """The folders that are searched, in order."""
        loader = self.loader
        if self.runpath is None:
            return (*self.rpaths, *loader.library_path, *loader.system_folders)
        return (*loader.library_path, *self.runpath, *loader.system_folders)

    def of_module(self, file: File, origin: str) -> "LinuxSearch":
        """Return the order of a module that this one loads from the folder `origin`."""
        if not file.module or file.module.runpath is None:
            own = self.loader.run_paths.folders_of(file.module.rpath if file.module else (), origin)
            rpaths = tuple(dict.fromkeys((*own, *self.rpaths)))
            return LinuxSearch(self.loader, self.root, origin, rpaths)
        runpath = self.loader.run_paths.folders_of(file.module.runpath, origin)
        return replace(self, origin=origin, runpath=runpath)

    def find(self, importer: File, how: How, name: str, copies: list[File] | None = None) -> Need:
        need = Need(importer.path, how, name, "shipped")
        passed_over = []
        for path in self._paths_to_try(name, copies):
            if file := self.loader.tree.find(path):
                found = need._replace(targets=(file.path,), found_as=path)
                if not is_for_other_machine(file, importer):
                    return found
                passed_over.append(found)
        elsewhere = self.loader.tree.named(names.name_of(name)) if copies is None else copies
        if supplier := self._supplier(name, ships=bool(elsewhere)):
            return need._replace(kind=supplier)
        if passed_over:  # for the checks to say what is wrong with it
            return passed_over[0]
        paths = tuple(copy.path for copy in elsewhere)
        return need._replace(kind="missing", elsewhere=paths, anchor=self.root.path)

    def _paths_to_try(self, name: str, copies: list[File] | None) -> Iterator[str]:
        """Yield each path at which ld.so looks. A name with a slash is a path already."""
        if "/" in name:
            folders = self.loader.run_paths.folders_of([names.folder_of(name)], self.origin)
            wanted = [names.name_of(name)]
        else:
            folders = self.folders
            wanted = [name] if copies is None else [copy.name for copy in copies]
        return (f"{folder}/{each}".lstrip("/") for folder in folders for each in wanted)

    def _supplier(self, name: str, ships: bool) -> NeedKind | None:
        """Return who supplies a library that the search did not find in the tree, if anyone."""
        folder, _, file_name = name.rpartition("/")
        is_usual_place = (
            not folder or linux.is_system_folder(folder) or linux.is_rocm_folder(folder)
        )
        if is_usual_place and linux.is_system(file_name):
            return "system"
        if self.loader.rules.external.matches(name):
            return "external"
        if not is_usual_place:
            return None
        if comes_with_torch(name) and self.loader.relies_on_torch(self.root):
            return "torch"
        leaves_rocm_to_users = not ships and not self.loader.tree.ships_runtime
        if linux.is_packaged(file_name) or (comes_with_rocm(name) and leaves_rocm_to_users):
            return "machine"
        return None

    def imports_of(self, file: File) -> list[Need]:
        imports = file.module.imports if file.module else ()
        return [self.find(file, wanted.how, wanted.name) for wanted in imports]


def is_for_other_machine(file: File, importer: File) -> bool:
    """Say whether ld.so passes a file over, and searches on. Any other file ends the search."""
    if file.module and importer.module:
        return file.platform is LINUX and file.module.machine != importer.module.machine
    is_32_bit_or_big_endian = bool(file.unread) and not file.module
    return is_32_bit_or_big_endian or file.is_code_object
