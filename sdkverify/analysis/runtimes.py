"""Works out which HIP runtime will load each file's device code, and with which comgr."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from sdkverify.analysis.families.comgr import Comgr, comgrs_of, unclaimed_comgrs
from sdkverify.analysis.graph import Graph
from sdkverify.analysis.need import DATA_HOWS, DLL_HOWS
from sdkverify.analysis.versions import runtime_releases, runtimes_in
from sdkverify.base.text import format_version
from sdkverify.model import File, Inventory
from sdkverify.rocm.libraries import HIP, is_dll_of, is_shared_object, major_in, major_minor
from sdkverify.rocm.platforms import WINDOWS
from sdkverify.rocm.runtimes import NEWEST_KNOWN, Releases, ignores_generic, releases_of

if TYPE_CHECKING:
    from sdkverify.analysis import Analysis


class Runtime(NamedTuple):
    """A HIP runtime: one that ships as `file`, or else the one that users have.

    name: its path, or the name that it is imported by, or "" if nothing in the tree names one.
    comgrs: those in the tree that it loads, or may load.
    """

    name: str
    releases: Releases
    file: File | None = None
    comgrs: tuple[Comgr, ...] = ()
    on_windows: bool = True


class Runtimes:
    """The runtimes of one tree. `hip_version` is the tree's, for those that state none."""

    def __init__(self, tree: Inventory, graph: Graph, hip_version: str | None) -> None:
        self._graph = graph
        self._imports = {file.path: module.imports for file, module in tree.modules}
        releases = runtime_releases(tree, hip_version)
        self._shipped = {}
        for file in runtimes_in(tree):
            release = releases.get(file.path)
            defined = file.module.symbol_versions if file.module else ()
            span = _with_versions(releases_of(major_in(file.path)), defined)
            span = Releases(release, release) if release else span
            comgrs = comgrs_of(file, tree, graph.needs)
            self._shipped[file.path] = Runtime(
                file.path, span, file, comgrs, file.platform is WINDOWS
            )
        imported = self._imported_by(file.path for file, _ in tree.modules)
        self._all = _distinct([*self._shipped.values(), *imported])
        if not self._all:
            stated = major_minor(hip_version)
            span = releases_of(stated[0] if stated else None)
            comgrs = unclaimed_comgrs(tree, graph.needs)
            self._all = [Runtime("", span, None, comgrs, tree.platform is WINDOWS)]
        self._readers = defaultdict(list)
        for need in graph.by(*DATA_HOWS):
            for target in need.targets:
                self._readers[target].append(need.source)
        self._loaded: dict[str, list[Runtime]] = {}

    def of(self, file: File) -> list[Runtime]:
        """Return the runtimes that will load a file's code, or all of them if that is unknown."""
        return self.of_owners(file) or self._all

    def of_owners(self, file: File) -> list[Runtime]:
        """Return the runtimes that a module loads, or that the libraries which read a file load."""
        owners = [file.path] if file.module else self._readers.get(file.path, [])
        return _distinct(runtime for owner in owners for runtime in self._loaded_by(owner))

    def _loaded_by(self, module: str) -> list[Runtime]:
        """Return the runtimes that a module imports, or failing that, those that its DLLs do."""
        if module not in self._loaded:
            own = [self._bounded(runtime, module) for runtime in self._imported_by([module])]
            self._loaded[module] = own or self._imported_by(self._graph.reach(module))
        return self._loaded[module]

    def _bounded(self, runtime: Runtime, module: str) -> Runtime:
        """Return a runtime with its oldest possible release raised to what a module needs.

        ld.so refuses a library that lacks a needed symbol version. The compiler that built the
        module sets no such bound.
        """
        needed = (
            version
            for imported in self._imports.get(module, ())
            if is_dll_of(imported.name, HIP)
            for version in imported.versions
        )
        return runtime._replace(releases=_with_versions(runtime.releases, needed))

    def _imported_by(self, modules: Iterable[str]) -> list[Runtime]:
        found = []
        for need in (need for module in modules for need in self._graph.of(module)):
            if need.how in DLL_HOWS and is_dll_of(need.name, HIP):
                shipped = [self._shipped[path] for path in need.targets if path in self._shipped]
                span, on_windows = releases_of(major_in(need.name)), not is_shared_object(need.name)
                found += shipped or [Runtime(need.name.lower(), span, on_windows=on_windows)]
        return _distinct(found)


def _with_versions(releases: Releases, symbol_versions: Iterable[str]) -> Releases:
    """Return those of the releases that have these symbol versions.

    HIP names each version, such as hip_6.2, for the release that brought it.
    """
    oldest, newest = releases
    brought = (major_minor(version.removeprefix("hip_")) for version in symbol_versions)
    fitting = [each for each in brought if each and each[0] == oldest[0] and each <= newest]
    return Releases(max([oldest, *fitting]), newest)


def _distinct(runtimes: Iterable[Runtime]) -> list[Runtime]:
    return list({(runtime.name, bool(runtime.file)): runtime for runtime in runtimes}.values())


def unserved_by_generic(analysis: "Analysis", file: File, arch: str) -> str | None:
    """Return the runtime, such as "HIP 7.1", that would not use a file's generic code on a GPU.

    It is None if the runtime that loads the file would use it. A runtime of unknown version is
    taken to use generic code wherever any known version does.
    """
    runtimes = analysis.runtimes.of(file)
    ignoring = [each.releases for each in runtimes if ignores_generic(each.releases, arch)]
    if not ignoring:
        return None
    if len(ignoring) < len(runtimes) and not analysis.runtimes.of_owners(file):
        return None  # one of the others may be the one that loads it
    if ignoring[0].newest > NEWEST_KNOWN:
        return f"HIP {format_version(NEWEST_KNOWN)}"
    return str(ignoring[0])
