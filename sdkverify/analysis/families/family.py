"""What every family is."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sdkverify.analysis.need import Need
from sdkverify.base import names
from sdkverify.model import File, Inventory, Mismatch
from sdkverify.policy import Rules
from sdkverify.rocm.libraries import is_dll_of, library_of


class ArchFile(NamedTuple):
    """Names a file that is of use only on some archs.

    With a `library`, it counts as that one's data. `is_code` says that it holds kernels in a form
    that a scan does not open.
    """

    file: File
    archs: tuple[str, ...]
    library: str = ""
    is_code: bool = False


class Family:
    """Knows the files of one library or tool. Checks, trims, deploys, splits and diffs ask a family
    only through the methods that it overrides."""

    def __init__(self, tree: Inventory, rules: Rules) -> None:
        self.tree, self.rules = tree, rules

    def arch_files(self) -> Iterable[ArchFile]:
        """Return its files that are for some archs only."""
        return ()

    def needs(self) -> Iterable[Need]:
        """Return the needs for its files. An optional file is a need only where it ships."""
        return ()

    def mismatches(self) -> Iterable[Mismatch]:
        """Return its files that are of another release than the files that they work with."""
        return ()

    def builds_in(self, folder: str, name: str) -> list[File]:
        """Return a folder's builds of a library or a program, damaged ones included."""
        binaries = (file for file in self.tree.below(folder) if file.module or file.error)
        named = (file for file in binaries if library_of(file.path) == name)
        return [file for file in named if not names.relative(file.folder, folder)]

    def dlls(self, *libraries: str) -> list[File]:
        """Return the tree's builds of these libraries, whatever their prefix and suffix."""
        return [file for file, _ in self.tree.modules if is_dll_of(file.path, *libraries)]


def paths_of(files: Iterable[File]) -> tuple[str, ...]:
    return tuple(file.path for file in files)


def is_library(file: File) -> bool:
    """Say whether a file is named as a shared library is."""
    return is_dll_of(file.path, library_of(file.path))


def sibling_name(dll: File, library: str) -> str:
    """Return the file name that another library has in the same build as this DLL."""
    return re.sub(re.escape(library_of(dll.path)), library, dll.name, count=1, flags=re.IGNORECASE)
