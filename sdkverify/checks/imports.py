"""Checks that each DLL which a module needs is there, and fits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.families import comgr
from sdkverify.analysis.loader import search_folders
from sdkverify.analysis.need import DLL_HOWS, Need
from sdkverify.base import names
from sdkverify.base.text import format_size, short_list
from sdkverify.checks.registry import CHAIN, Problem, check, grouped
from sdkverify.model import Module
from sdkverify.policy.rules import Rules
from sdkverify.rocm.libraries import ANY_COMGR, is_comgr, library_of
from sdkverify.rocm.windows import LARGEST_IMAGE, is_debug_crt

_VERBS = {"import": "imports it", "delay": "delay-loads it", "loaded": "loads it by name"}


def _by_name(needs: Iterable[Need]) -> list[list[Need]]:
    """Return the needs in groups, one for each library's name."""
    groups = defaultdict(list)
    for need in needs:
        groups[need.name.lower()].append(need)
    return list(groups.values())


def _verb(needs: list[Need]) -> str:
    """Return how these needs' sources use their library, in the words of a message."""
    hows = {need.how for need in needs}
    return _VERBS[hows.pop()] if len(hows) == 1 else "needs it"


def shipped_dlls(analysis: Analysis, needs: list[Need]) -> Iterator[tuple[str, Module, list[Need]]]:
    """Yield each readable DLL that some of these needs resolve to, with those needs."""
    by_target = defaultdict(list)
    for need in needs:
        if need.kind == "shipped":
            by_target[need.targets[0]].append(need)
    for path, users in by_target.items():
        if module := analysis.inventory.module(path):
            yield path, module, users


def not_exported(module: Module, needs: list[Need]) -> dict[str, set[str]]:
    """Return the symbols that a DLL lacks, by the file that takes them."""
    exported = {*module.exports, *(f"#{ordinal}" for ordinal in module.ordinals)}
    lacking = ((need.source, set(need.symbols) - exported) for need in needs)
    return {source: symbols for source, symbols in lacking if symbols}


def similar(analysis: Analysis, name: str) -> str:
    """Return a remark that names the tree's other builds of a missing library, if it has any."""
    library = library_of(name.replace("*", ""))
    modules = (file for file, _ in analysis.inventory.modules if file.name.lower().endswith(".dll"))
    twins = [file.path for file in modules if library_of(file.path) == library]
    return f"; the tree has {short_list(twins)} instead" if twins else ""


def place_beside(module: str) -> str:
    """Return where a DLL belongs, in the words of a fix."""
    folder = names.folder_of(module)
    return f"in {folder}/" if folder else f"beside {module}"


@check(
    "dll-missing",
    """A module needs a DLL that neither ships nor is on a clean Windows.

    Imports, delay imports, forwarded exports, and the comgr that amdhip64 and hiprtc load by name
    all count. An amdhip64 that assembles comgr's name takes the driver's, unless it was patched to
    take the one that ships: that is a note, and a warning if none ships. torch's DLLs
    and the HIP runtime come with torch for a module that imports torch.

    Users see: exit 0xC0000135, or a silent CPU fallback

    Fix: ship it, as sdkverify deploy does, or pass --external (dlls.external in a rules file)
    """,
)
def dll_missing(analysis: Analysis) -> Iterator[Problem]:
    absent = (n for n in analysis.graph.missing(*DLL_HOWS) if not n.elsewhere)
    for needs in _by_name(need for need in absent if not is_debug_crt(need.name)):
        name, sources = needs[0].name, [need.source for need in needs]
        fix = (
            f"ship it {place_beside(needs[0].anchor)}; if users supply it, pass --external {name} "
            "(dlls.external in a rules file)"
        )
        if name.lower().startswith("libomp140"):
            fix = "only Visual Studio has it; ship an OpenMP runtime, or build without OpenMP"
        symptom = ""
        if is_comgr(name) and needs[0].how == "loaded":
            symptom = "HIP fails to start or to compile, unless a driver's copy hides the fault"
        message = f"{CHAIN} {_verb(needs)}{similar(analysis, name)}"
        yield Problem(name, message, fix, needed_by=sources, symptom=symptom, cause=name)
    for needs in _by_name(need for need in analysis.graph.by("loaded") if need.kind == "unknown"):
        yield _assembled_name(needs, analysis.rules)


def _assembled_name(needs: list[Need], rules: Rules) -> Problem:
    """Return what can be said of a comgr whose name the runtime puts together as it runs."""
    name, sources, could_be = needs[0].name, [need.source for need in needs], needs[0].targets
    if name == ANY_COMGR:
        message = f"{CHAIN} assembles comgr's name at run time, so the exact name is unknown"
        return Problem(name, message, severity="note", needed_by=sources)
    message = f"{CHAIN} takes {name} from the driver"
    if could_be:
        message += f", unless it was patched to load {names.name_of(could_be[0])}"
    if could_be or comgr.is_external(rules.dlls):
        return Problem(name, message, severity="note", needed_by=sources)
    fix = f"ship its comgr {place_beside(sources[0])}, or pass --external {name} (dlls.external)"
    symptom = "HIP fails to start where the driver has no such comgr"
    return Problem(name, message, fix, "warning", needed_by=sources, symptom=symptom)


@check(
    "dll-unreachable",
    """A needed DLL ships, but not where Windows looks for it.

    That is the exe's folder, for a plugin also its own, and the `dlls.search` folders. A delay
    import, or an import of a hipDNN engine, is not looked for in a plugin's or a Python package's
    folder. `/DEPENDENTLOADFLAG` limits the search for a module's own imports. This is a warning
    when no importer is in a search folder, since its host program may add a folder to the search.

    Users see: exit 0xC0000135, or a silent CPU fallback

    Fix: move it beside the exe or plugin that needs it, or add its folder to dlls.search
    """,
)
def dll_unreachable(analysis: Analysis) -> Iterator[Problem]:
    search = search_folders(analysis.rules.dlls)
    astray = (
        n for n in analysis.graph.missing(*DLL_HOWS) if n.elsewhere and not is_debug_crt(n.name)
    )
    for needs in _by_name(astray):
        sources = [need.source for need in needs]
        on_path = any(names.folder_of(source).lower() in search for source in sources)
        why = needs[0].limit or "Windows does not look in its folder"
        yield Problem(
            needs[0].elsewhere[0],
            f"{CHAIN} {_verb(needs)}, but {why}",
            _way_to_reach(needs[0]),
            severity="error" if on_path else "warning",
            needed_by=sources,
            cause=needs[0].name,
        )


def _way_to_reach(need: Need) -> str:
    """Return the fix for a DLL that the loader does not find."""
    on_path = "if users put its folder on PATH, add that to dlls.search in a rules file"
    folders = [names.folder_of(path).lower() for path in need.elsewhere]
    if names.folder_of(need.anchor).lower() not in folders:
        return f"move it so that it lies {place_beside(need.anchor)}; {on_path}"
    return f"make it an ordinary import with no such limit, or load it by path first; {on_path}"


@check(
    "dll-too-large",
    """A PE file takes more than 2 GiB in memory, which Windows does not load.

    `--shrink` makes the file smaller, but not its image.

    Users see: error 193, "not a valid Win32 application"

    Fix: build it for fewer archs or with --offload-compress, or split it in two
    """,
)
def dll_too_large(analysis: Analysis) -> Iterator[Problem]:
    for file, module in analysis.inventory.modules:
        if module.image_size > LARGEST_IMAGE:
            yield Problem(file.path, f"takes {format_size(module.image_size)} in memory")


@check(
    "dll-symbol",
    """A module imports a function or an ordinal that the shipped DLL does not export.

    Users see: exit 0xC0000139, "entry point not found"

    Fix: ship the importer and the DLL from the same build
    """,
)
def dll_symbol(analysis: Analysis) -> Iterator[Problem]:
    for path, module, needs in shipped_dlls(analysis, analysis.graph.by(*DLL_HOWS)):
        by_symbols = defaultdict(list)
        for source, lacking in not_exported(module, needs).items():
            by_symbols[short_list(sorted(lacking))].append(source)
        for symbols, sources in by_symbols.items():
            if module.exports_complete:
                message = f"{CHAIN} needs {symbols}, which this DLL does not export"
                yield Problem(path, message, needed_by=sources, cause="symbols")
            else:
                message = f"its export table is only partly readable, so {symbols} is unknown"
                yield Problem(path, message, severity="note", needed_by=sources)


@check(
    "dll-machine",
    """A DLL is built for another processor than a module that needs it.

    Users see: exit 0xC000007B, "not a valid Win32 application"

    Fix: ship the DLL that was built for the importer's processor
    """,
)
def dll_machine(analysis: Analysis) -> Iterator[Problem]:
    users = defaultdict(set)
    for need in analysis.graph.by(*DLL_HOWS):
        importer = analysis.inventory.module(need.source)
        dlls = [analysis.inventory.module(path) for path in need.targets]
        if importer and dlls and all(dll and dll.machine != importer.machine for dll in dlls):
            users[need.targets[0], dlls[0] and dlls[0].machine, importer.machine].add(need.source)
    for (path, machine, wanted), sources in users.items():
        message = f"{CHAIN} is {wanted}, but this DLL is {machine}"
        yield Problem(path, message, needed_by=sources)


@check(
    "dll-debug-crt",
    """A module imports a debug C runtime, which only machines with Visual Studio have.

    Users see: exit 0xC0000135 on every machine but a developer's

    Fix: build it as Release
    """,
)
def dll_debug_crt(analysis: Analysis) -> Iterator[Problem]:
    debug = defaultdict(list)
    for need in analysis.graph.by(*DLL_HOWS):
        if is_debug_crt(need.name) and need.kind != "external":
            debug[need.source].append(need.name)
    for path, dlls in debug.items():
        yield Problem(path, f"imports {', '.join(dlls)}")


@check(
    "dll-unsigned",
    """A file listed in `dlls.signed` has no Authenticode signature, or has changed since signing.

    Whether the signer is trusted is not judged.

    Users see: a SmartScreen warning, or a DLL that their policy blocks

    Fix: sign it as the last step, after any edit
    """,
)
def dll_unsigned(analysis: Analysis) -> Iterator[Problem]:
    faults = defaultdict(list)
    for file, module in analysis.inventory.modules:
        if analysis.rules.dlls.signed.matches(file.path) and not module.intact:
            fault = "has changed since it was signed" if module.signed else "is not signed"
            faults[fault].append(file.path)
    yield from grouped(faults)
