"""Checks of what ends up together in one process."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.loaders import Process
from sdkverify.analysis.loaders.linux import calls_dlopen
from sdkverify.analysis.loaders.windows import place_beside
from sdkverify.analysis.need import Need
from sdkverify.base.names import name_of
from sdkverify.base.text import short_list
from sdkverify.base.walk import reachable
from sdkverify.checks.registry import CHAIN, Problem, check
from sdkverify.results import Severity
from sdkverify.rocm.libraries import HIP, comes_with_driver, is_dll_of, major_in, major_minor
from sdkverify.rocm.platforms import LINUX
from sdkverify.rocm.windows import comes_with_python, is_vc_runtime

_PARTIAL = f"{CHAIN} needs it from the machine, though the rest of the VC++ runtime ships"


@check(
    "dll-shadowed",
    """The runtime ships, but not where it outranks the driver's copy in System32 (a warning).

    Windows looks in the exe's folder, then in System32, and only then on PATH. On Linux it fires
    where a plugin needs a library that ships, such as libstdc++, but every program that could open
    the plugin has loaded the machine's by then.

    Users see: the driver's HIP runs in place of yours, so the release works on some machines only

    Fix: put the runtime beside the exe
    """,
    also_in=["dlls"],
)
def dll_shadowed(analysis: Analysis) -> Iterator[Problem]:
    for process in analysis.graph.processes:
        for need in process.needs:
            astray = need.elsewhere if process.root.is_exe else ()
            copies = need.targets if need.on_path and process.hosts else astray
            if copies and comes_with_driver(name_of(copies[0])):
                home = need.anchor if need.how == "loaded" else process.hosts[0].path
                message = f"{CHAIN} gets the driver's copy from System32 first"
                fix = f"ship it {place_beside(home)}"
                yield Problem(copies[0], message, fix, "warning", needed_by=[process.root.path])
    yield from _shadowed_by_hosts(analysis.graph.processes)


def _shadowed_by_hosts(processes: list[Process]) -> Iterator[Problem]:
    """Warn of a library that ships for a Linux plugin, but that the plugin will never get.

    That is so if every program that could load the plugin has loaded the machine's copy first.
    """
    linux = [process for process in processes if process.root.platform is LINUX]
    hosts = [process for process in linux if process.root.is_exe and calls_dlopen(process)]
    if not hosts:
        return
    taken = set.intersection(*({n.name for n in h.needs if n.kind == "system"} for h in hosts))
    programs = short_list([host.root.path for host in hosts], 2)
    for process in linux:
        for need in process.needs:
            if process.hosts and need.targets and need.name in taken:
                yield Problem(
                    need.targets[0],
                    f"{CHAIN} gets the machine's copy, which is loaded first by {programs}",
                    f"add its folder to the run path of {programs}",
                    "warning",
                    needed_by=[process.root.path],
                    symptom="\"version `GLIBCXX_...' not found\" where the machine's copy is older",
                )


def _runtimes(process: Process, certain: bool = False) -> dict[int | None, str]:
    """Return a process's amdhip64 names by major version; if `certain`, without late loads."""
    needs = _loaded_at_start(process) if certain else process.needs
    wanted = dict.fromkeys(need.name for need in needs)
    return {major_in(name): name for name in wanted if is_dll_of(name, HIP) and major_in(name)}


def _loaded_at_start(process: Process) -> list[Need]:
    """Return the needs that plain imports alone lead to from a process's root."""
    imports = [need for need in process.needs if need.how == "import"]
    targets = defaultdict[str, list[str]](list)
    for need in imports:
        targets[need.source] += need.targets
    loaded = reachable([process.root.path], lambda path: targets[path])
    return [need for need in imports if need.source in loaded]


@check(
    "runtime-mixed",
    """One process would load the HIP runtimes of two major versions.

    It is a warning where one of them comes only through a delay import or a plugin, since the
    program may pick one. So is a copy of a loaded Linux library that a module names.

    Users see: a crash or "invalid resource handle", as each runtime rejects the other's memory

    Fix: build every module of the process against one HIP release
    """,
    also_in=["dlls", "diff"],
)
def runtime_mixed(analysis: Analysis) -> Iterator[Problem]:
    of_exes = defaultdict(list)  # by folder, the runtimes of each exe that has one
    for process in analysis.graph.processes:
        if process.root.is_exe and (own := _runtimes(process, certain=True)):
            of_exes[process.root.folder].append(own)
    for process in analysis.graph.processes:
        found, root = _runtimes(process), process.root
        if found and process.hosts and not root.is_exe:
            hosts = of_exes[process.hosts[0].folder]
            if hosts and all(host.keys().isdisjoint(found) for host in hosts):
                found |= hosts[0]
        if len(found) > 1:
            severity: Severity = "error" if len(_runtimes(process, True)) > 1 else "warning"
            both = " and ".join(sorted(found.values()))
            message = f"{'loads' if severity == 'error' else 'may load'} {both} into one process"
            yield Problem(root.path, message, severity=severity)
    if analysis.inventory.kind in ("directory", "zip"):  # a tarball has a copy as a hard link
        for need, loaded in analysis.graph.second_names().items():
            if need.targets[0] != loaded:
                yield Problem(
                    need.targets[0],
                    f"{CHAIN} may open it by name, and so load {loaded} a second time",
                    "make it a symlink, or leave it out",
                    "warning",
                    needed_by=[need.source],
                )


@check(
    "vc-runtime",
    """The bundled VC++ runtime is partial, or older than a module that uses it (a warning).

    It must be as new as the newest MSVC linker among its users. lld-link states no version.

    Users see: a missing DLL on a clean machine, or a crash in std::mutex or at start

    Fix: ship all of the VC++ runtime from the newest toolset, or none of it
    """,
    also_in=["dlls"],
)
def vc_runtime(analysis: Analysis) -> Iterator[Problem]:
    old = defaultdict(list)
    for process in analysis.graph.processes:
        needs = [need for need in process.needs if is_vc_runtime(need.name)]
        # A copy on PATH is only a fallback for a machine without the redistributable.
        bundled = [need for need in needs if need.targets and not need.on_path]
        for need in needs:
            supplied = process.in_python and comes_with_python(need.name)
            is_external = analysis.rules.dlls.external.matches(need.name)
            if bundled and not (need.targets or supplied or is_external):
                fix = f"ship it {place_beside(bundled[0].targets[0])} too"
                yield Problem(need.name.lower(), _PARTIAL, fix, "warning", needed_by=[need.source])
        for need in bundled:
            user, dll = (analysis.inventory.module(path) for path in (need.source, need.targets[0]))
            version = major_minor(dll.version) if dll else None
            if not user or not version or is_vc_runtime(name_of(need.source)):
                continue
            is_same_toolset = user.linker[0] == version[0]
            if is_same_toolset and user.linker > version:
                old[need.targets[0], version].append((user.linker, need.source))
    for (path, version), users in old.items():
        linkers = short_list([f"{major}.{minor}" for major, minor in sorted({v for v, _ in users})])
        message = f"is {version[0]}.{version[1]}, but {CHAIN} was linked by MSVC {linkers}"
        yield Problem(path, message, severity="warning", needed_by=[user for _, user in users])
