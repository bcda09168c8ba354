"""What every family is."""

from collections.abc import Iterable
from typing import NamedTuple

from sdkverify.analysis.need import Need
from sdkverify.model import File, Inventory
from sdkverify.policy import Rules
from sdkverify.rocm.libraries import is_dll_of


class ArchFile(NamedTuple):
    """Names a file that is of use only on some archs. With a `library`, it counts as that one's
    data."""

    file: File
    archs: tuple[str, ...]
    library: str = ""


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

    def dlls(self, *libraries: str) -> list[File]:
        """Return the tree's builds of these libraries, whatever their prefix and suffix."""
        return [file for file, _ in self.tree.modules if is_dll_of(file.path, *libraries)]


def paths_of(files: Iterable[File]) -> tuple[str, ...]:
    return tuple(file.path for file in files)
