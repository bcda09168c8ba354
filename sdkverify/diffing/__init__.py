"""Compares two trees: what was lost, what grew, and why."""

from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from sdkverify.analysis import Analysis
from sdkverify.diffing.pairing import Pair, pair_files
from sdkverify.model import File, Module, Standing
from sdkverify.results import Change


class Gates(NamedTuple):
    """The flags of `diff` by which a new release fails."""

    max_growth: str | int | None = None
    fail_on_new: bool = False
    fail_on_change: bool = False


class Comparison(Struct, frozen=True, dict=True):
    """Two installs, or two archives, side by side. `standing` is that of the new one."""

    old: Analysis
    new: Analysis
    gates: Gates = Gates()
    standing: Standing = "whole"

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every file of either side, with its counterpart if it has one."""
        return pair_files(self.old.tree, self.new.tree)

    @property
    def removed(self) -> list[File]:
        """The old files that have no counterpart."""
        return [old for old, new in self.pairs if old and not new]

    @property
    def modules(self) -> list[tuple[File, Module, Module]]:
        """Each new program or library that has a counterpart, with its old and its new facts."""
        pairs = ((old, new) for old, new in self.pairs if old and new)
        return [(new, old.module, new.module) for old, new in pairs if old.module and new.module]

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The new path of each old file that still ships, and the new name of the tree."""
        paths = {before.path: after.path for before, after in self.pairs if before and after}
        return paths | {self.old.tree.name: self.new.tree.name}

    def modes_of(self, old: File, new: File) -> tuple[int, int]:
        """Return the permission bits that only the old file has, and those that only the new has.

        A folder's files count with the modes that `pack` would give them. Write access for the
        group and for others is ignored, as it depends on the umask. A file with no mode has no
        difference.
        """
        if old.mode is None or new.mode is None:
            return 0, 0
        was = old.written_mode if self.old.tree.kind == "directory" else old.mode
        now = new.written_mode if self.new.tree.kind == "directory" else new.mode
        return was & ~now & 0o755, now & ~was & 0o755

    @property
    def unpacked(self) -> Change:
        return Change(self.old.tree.size, self.new.tree.size)

    @property
    def download(self) -> Change:
        return Change(self.old.tree.download_size, self.new.tree.download_size)
