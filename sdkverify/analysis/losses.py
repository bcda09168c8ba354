"""Finds the needs that a tree met from its own files, and that a later state of it does not.

The checks pass a missing file that users may have, such as ROCm itself or libxml2, so they cannot
tell that a trim took it away. Comparing the two graphs can. `trim`, `pack`, `follow_dependencies`
and `diff` all do that here.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from sdkverify.analysis.graph import Graph
from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.base import names
from sdkverify.rocm import linux, windows
from sdkverify.rocm.archs import serves_any

_LIBRARY_HOWS = (*DLL_HOWS, "named")


class Loss(NamedTuple):
    """A need as the earlier tree met it, and the files and links for it that are gone."""

    need: Need
    gone: tuple[str, ...]


def lost_needs(before: Graph, after: Graph, renamed: Mapping[str, str] = {}) -> list[Loss]:
    """Return each need that `before` met from its own files, and that `after` has lost.

    `renamed` gives the later path of each file that moved. It is no loss if the file in need is
    gone too, if `dlls.external` names what it needs, or if a whole arch was cut.
    """
    change = _Change(before, after, renamed)
    losses = {}
    gone_for = cache(change.gone_for)  # many processes have the same need
    for root, needs in _needs_by_root(before).items():
        for need in needs:
            if (gone := gone_for(need)) and change.is_still_had(root, need):
                losses[need.source, need.name, gone] = Loss(need, gone)
    return list(losses.values())


def _needs_by_root(graph: Graph) -> dict[str, list[Need]]:
    """Group the needs for libraries by the program or plugin that starts their process, and other
    needs by their source."""
    by_root = defaultdict[str, list[Need]](list)
    for process in graph.processes:
        by_root[process.root.path] += (*process.needs, *process.named)
    for need in graph.binding:
        if need.how not in _LIBRARY_HOWS:
            by_root[need.source].append(need)
    return by_root


class _Change:
    """Answers what became of the files and the needs of an earlier tree."""

    def __init__(self, before: Graph, after: Graph, renamed: Mapping[str, str]) -> None:
        self._before, self._after, self._renamed = before, after, renamed
        self._old_paths = {self._now(path) for path in before.tree.paths}
        self._gone_links = defaultdict[str | None, list[str]](list)  # by where they led
        for link in before.tree.links:
            if not self._stays(link.path):
                self._gone_links[before.tree.resolve(link.path)].append(link.path)
        self._found = {path for need in before.by(*DLL_HOWS) for path in need.targets}
        self._arch_files = {each.file.path: each for each in before.arch_files}
        self._archs_left = defaultdict[str, set[str]](set)
        for each in after.arch_files:
            self._archs_left[each.library].update(each.archs)

        unmet = defaultdict[str, list[Need]](list)
        for root, needs in _needs_by_root(before).items():
            unmet[self._now(root)] += (n for n in needs if not n.targets and not n.elsewhere)
        self._targets_now = defaultdict[object, set[str]](set)
        self._newly_unmet = set[object]()
        for root, needs in _needs_by_root(after).items():
            unmet_before = {_key(need, self._now(need.source)) for need in unmet[root]}
            for need in needs:
                key = _key(need, need.source)
                self._targets_now[key].update(need.targets)
                if not need.targets and key not in unmet_before:
                    self._newly_unmet.add(key)

    def _now(self, path: str) -> str:
        return self._renamed.get(path, path)

    def _stays(self, path: str) -> bool:
        return self._now(path) in self._after.tree.paths

    def gone_for(self, need: Need) -> tuple[str, ...]:
        """Return the files and links that met a need and are gone, unless the rules allow that."""
        gone = [path for path in need.targets if not self._stays(path)]
        if need.targets and self._gone_links:
            gone += self._gone_links_to(need)
        elif not need.targets and need.how in _LIBRARY_HOWS:
            gone = self._gone_namesakes(need)
        if not gone or self._after.rules.dlls.external.matches(need.name):
            return ()
        unexcused = [path for path in gone if not self._is_cut(path)]
        return tuple(gone if unexcused and need.how == "tensile-data" else unexcused)

    def _gone_namesakes(self, need: Need) -> list[str]:
        """Return the copies of a library that lay off the search path, if all are gone.

        The loader never found them, but a start script or a host program may have led it there.
        Of a library that machines have, a copy that was found for another module is that one's.
        """
        name, tree = need.name, self._before.tree
        if linux.is_glibc(name) or windows.is_system(name) or self._after.tree.named(name):
            return []
        copies = need.elsewhere or [f.path for f in tree.named(name) if f.path not in self._found]
        links = [link for path in copies for link in self._gone_links.get(path, ())]
        way = [
            each for link in links if names.name_of(link) == name for each in tree.links_along(link)
        ]
        return [path for path in (*copies, *way) if not self._stays(path)]

    def _gone_links_to(self, need: Need) -> list[str]:
        """Return the links that led to a need's files, and are gone.

        First come the links in the path that was asked for. The need does not record links in a run
        path or inside a folder of data. So if a file is still there but is no longer found, the
        links that led to it or to its folders are blamed.
        """
        tree, asked = self._before.tree, need.found_as or need.name
        along = [
            each
            for way in (asked, *need.links)
            if tree.resolve(way)
            for each in tree.links_along(way)
        ]
        if gone := [path for path in dict.fromkeys(along) if not self._stays(path)]:
            return gone
        key = _key(need, self._now(need.source))
        staying = filter(self._stays, need.targets)
        unfound = [
            path
            for path in staying
            if key in self._newly_unmet or self._now(path) not in self._targets_now.get(key, ())
        ]
        places = {place for path in unfound for place in (path, *names.parents(path))}
        if need.found_as and unfound:
            places = {tree.resolve(folder) or "" for folder in names.parents(need.found_as)}
        return [link for place in sorted(places) for link in self._gone_links.get(place, ())]

    def _is_cut(self, path: str) -> bool:
        """Say whether a file serves only archs that the user has cut.

        Those are the archs outside `package.archs`. If that is not set, they are the archs for
        which the file's library has no file left, provided it still has some for another arch.
        """
        arch_file = self._arch_files.get(path)
        if not arch_file:
            return False
        served = self._after.rules.package.archs or self._archs_left[arch_file.library]
        return bool(served) and not serves_any(arch_file.archs, served)

    def is_still_had(self, root: str, need: Need) -> bool:
        """Say whether the later tree still needs the files that met a need and are gone.

        It does if its graph shows the need as newly unmet. But an optional file is a need only
        where it ships, so the need may have left the graph. It therefore also counts if the file in
        need is unchanged, unless a new file meets the need instead.
        """
        key = _key(need, self._now(need.source))
        if key in self._newly_unmet or (not need.targets and key in self._targets_now):
            return True
        if need.how == "tensile-data":  # that is a whole folder, whose indexes say what they need
            return False
        old = self._before.tree.find(need.source)
        new = self._after.tree.find(self._now(need.source))
        if not old or not new or (old.sha256, old.index) != (new.sha256, new.index):
            return False
        if key not in self._targets_now:
            return True
        return self._stays(root) and self._targets_now[key] <= self._old_paths


def _key(need: Need, source: str) -> tuple[str, str, str]:
    """Return the key that matches a need between two trees.

    A library's name is looked up for each importer, so the key has the source. Other needs name a
    path, which is the same whoever needs it.
    """
    return source if need.how in _LIBRARY_HOWS else "", need.how, need.name
