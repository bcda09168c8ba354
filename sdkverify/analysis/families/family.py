"""Defines the base class of the families, and the helpers that they share."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sdkverify.analysis.need import Need
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules
from sdkverify.rocm.libraries import is_dll_of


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
        self.tree, self.rules, self.fold = tree, rules, tree.platform.fold

    def arch_files(self) -> Iterable[ArchFile]:
        """Return its files that are for some archs only."""
        return ()

    def needs(self) -> Iterable[Need]:
        """Return the needs for its files. An optional file is a need only where it ships."""
        return ()

    def place(self, folder: str) -> str:
        """Return a spelling that is the same for all paths that lead to one folder."""
        return self.fold(self.tree.resolve(folder) or folder)

    def files_below(self, folder: str) -> dict[str, File]:
        """Return what a library finds in a folder at any depth, by its path from there."""
        prefix = f"{self.place(folder)}/".lstrip("/")
        held = ((file.path, file) for file in self.tree.below(folder))
        linked = (each for each in self.tree.aliases.items() if each[0].startswith(prefix))
        depth = prefix.count("/")
        return {path.split("/", depth)[-1]: file for path, file in (*held, *linked)}

    def links_among(self, found: Mapping[str, File]) -> tuple[str, ...]:
        """Return the paths of some files if a link leads to any of them, and else nothing."""
        is_linked = any(self.fold(path) != self.fold(file.path) for path, file in found.items())
        return tuple(found) if is_linked else ()

    def dlls(self, *libraries: str) -> list[File]:
        """Return the tree's builds of these libraries, whatever their prefix and suffix."""
        return [file for file, _ in self.tree.modules if is_dll_of(file.path, *libraries)]


def paths_of(files: Iterable[File]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(file.path for file in files))
