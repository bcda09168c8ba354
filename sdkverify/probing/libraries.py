"""Works out from the graph of needs what it takes to load one library."""

import functools
import re
from typing import NamedTuple

from sdkverify.analysis import Analysis
from sdkverify.analysis.loaders.linux_search import LinuxSearch
from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.base.names import folder_of, name_of
from sdkverify.probing.runner import Runner

_VERSIONED_PYTHON = re.compile(r"python3\d+t?\.dll")


class Library(NamedTuple):
    """A library, ready to be loaded in a child.

    files: itself, and the libraries of the tree that load with it.
    folders: those of the tree that its process is told to search. On Windows its own is first.
    outside: those that it takes from the machine, each with the functions that it must have.
    obstacle: why loading it would prove nothing, if that is so.
    """

    path: str
    files: frozenset[str]
    folders: tuple[str, ...]
    outside: dict[str, list[str]]
    obstacle: str


class Libraries:
    """Describes the libraries of one tree for one runner, each only once."""

    def __init__(self, analysis: Analysis, runner: Runner) -> None:
        self._analysis, self._runner = analysis, runner
        self.get = functools.cache(self._describe)

    def reach(self, path: str, in_use: bool = True) -> list[str]:
        """Return a module and the libraries that load with it.

        `in_use` adds those that it loads later.
        """
        return [path, *self._analysis.graph.reach(path, lambda need: in_use or need.binds_at_once)]

    def _needs_of(self, path: str, in_use: bool) -> list[Need]:
        needs = (need for need in self._analysis.graph.of(path) if need.how in DLL_HOWS)
        return [need for need in needs if in_use or need.binds_at_once]

    def _describe(self, path: str, in_use: bool = False) -> Library:
        """Describe the library at a path. With `in_use`, those that it loads later count too."""
        files = self.reach(path, in_use)
        needs = [need for file in files for need in self._needs_of(file, in_use)]
        outside: dict[str, list[str]] = {}
        for need in needs:
            if need.kind in ("system", "machine") and need.how == "import":
                symbols = outside.setdefault(self._analysis.tree.platform.fold(need.name), [])
                if need.kind == "machine":
                    symbols += (symbol for symbol in need.symbols if not symbol.startswith("#"))
        obstacles = [*map(self._why_unloadable, files), *map(self._why_unmet, needs)]
        return Library(
            path,
            frozenset(files),
            tuple(dict.fromkeys(self._folders(path))),
            outside,
            next(filter(None, obstacles), ""),
        )

    def _folders(self, path: str) -> list[str]:
        """Return the folders that a module's process must be told to search."""
        processes = (each for each in self._analysis.graph.processes if path in each.modules)
        process = next(processes, None)
        if process and isinstance(process.search, LinuxSearch):
            return process.search.loader.library_path_of(process.modules[path], process)
        return [folder_of(file) for file in self.reach(path)]

    def _why_unloadable(self, path: str) -> str:
        """Return why the runner cannot load this file, or "" if it can."""
        file = self._analysis.inventory.find(path)
        if not file or file.error or not file.module:
            return f"{name_of(path)} is unreadable"
        if file.module.platform != self._runner.platform:
            return f"{file.name} is not for {self._analysis.tree.platform.title}"
        if file.module.machine != self._runner.machine:
            return f"{file.name} is {file.module.machine}, and the runner {self._runner.machine}"
        return ""

    def _why_unmet(self, need: Need) -> str:
        """Return why the child is certain to lack a needed library, or "" if it may have it."""
        name = need.name.lower()
        if need.targets or need.kind == "system" or name == self._runner.python:
            return ""
        if _VERSIONED_PYTHON.fullmatch(name):
            return f"it needs {need.name}, and the runner has {self._runner.python}"
        if need.kind == "machine" and need.how != "loaded":
            return ""  # only the child can tell
        state = "missing" if need.kind == "missing" else "not the tree's to ship"
        return f"{name_of(need.source)} needs {need.name}, which is {state}"

    def nearest(self, user: str, candidates: list[str]) -> str:
        """Return the copy of a library that the process of `user` loads, or else the closest."""
        reached = self.reach(user)

        def distance(path: str) -> tuple[bool, bool, bool]:
            above = f"/{user}".startswith(f"/{folder_of(path)}/")
            return path not in reached, bool(self.get(path).obstacle), not above

        return min(candidates, key=distance)
