"""Defines what the Windows and Linux loaders share. A module is loaded by its own system's."""

import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct

from sdkverify.analysis.need import How, IfMissing, Need
from sdkverify.base import names
from sdkverify.model import File, Inventory, Module
from sdkverify.policy.rules import Dlls
from sdkverify.rocm.libraries import is_comgr, is_runtime_part, is_torch_library
from sdkverify.rocm.platforms import Platform


class Search(Protocol):
    """The order in which a loader looks for the libraries of some module."""

    def find(self, importer: File, how: How, name: str, copies: list[File] | None = None) -> Need:
        """Look for `name`, or for any of `copies`."""

    def imports_of(self, file: File) -> list[Need]:
        """Look for each library that a module's headers name."""


class Plugin(NamedTuple):
    """A module that a library loads by path, and whether it asks for its folder to be searched."""

    file: File
    searches_own_folder: bool


class Process(Struct):
    """Holds what loading `root` brings into a process. `hosts` are programs that may load it."""

    root: File
    hosts: list[File]
    search: Search
    in_python: bool = False
    modules: dict[str, File] = {}
    needs: list[Need] = []
    named: list[Need] = []  # the libraries that its modules only name, which are not loaded


ByName = Callable[[File, Module, Search], Iterable[Need]]


class Loader(abc.ABC):
    """Loads one system's modules of a tree. The host is never consulted.

    `by_name` gives the libraries that a module loads by name, and `plugins` those by path.
    """

    platform: Platform

    def __init__(
        self, tree: Inventory, rules: Dlls, by_name: ByName, plugins: Mapping[str, list[Plugin]]
    ) -> None:
        self.tree, self.rules = tree.as_seen_by(self.platform), rules
        self.by_name, self.plugins = by_name, plugins
        self.modules = [file for file, _ in tree.modules if file.platform is self.platform]
        self._ships_torch = any(is_torch_library(file.path) for file in self.modules)

    def processes(self) -> Iterator[Process]:
        """Yield a process for each program, then for each module that no earlier process loads."""
        wanted = (each for file in self.modules if file.module for each in file.module.imports)
        loaded = {file.path for each in wanted for file in self.tree.named(each.name)}
        loaded.update(plugin.file.path for plugins in self.plugins.values() for plugin in plugins)

        def rank(file: File) -> tuple[bool, bool]:
            return not file.is_exe, file.path in loaded or is_comgr(file.path)

        reached = set[str]()
        for file in sorted(self.modules, key=rank):
            if (file.is_exe or file.path not in reached) and self.can_start_at(file):
                process = self.load(file)
                reached.update(process.modules)
                yield process

    def can_start_at(self, file: File) -> bool:
        """Say whether the system would ever load this module."""
        return True

    def relies_on_torch(self, root: File) -> bool:
        """Say whether a module is an extension of a torch that users install, and load first."""
        imports = root.module.imports if root.module else ()
        uses_torch = any(is_torch_library(wanted.name) for wanted in imports)
        return uses_torch and not root.is_exe and not self._ships_torch

    @abc.abstractmethod
    def load(self, root: File) -> Process:
        """Return the process that starts at a module."""

    @abc.abstractmethod
    def if_missing(self, need: Need) -> IfMissing:
        """Return how grave it is that a library was not found, and what to do about it."""


def comes_with_torch(name: str) -> bool:
    """Say whether torch has loaded a library by the time that it loads an extension."""
    return is_torch_library(name) or is_runtime_part(name)


def search_folders(rules: Dlls, default: Iterable[str] = ()) -> list[str]:
    """Return the folders of `dlls.search` as a tree's paths."""
    folders = default if rules.search is None else rules.search
    return [names.join(folder.replace("\\", "/").strip("/")) for folder in folders]
