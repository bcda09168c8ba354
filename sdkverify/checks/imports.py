"""Checks that each library which a module needs is there, and fits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.families import comgr
from sdkverify.analysis.loaders.linux import is_loadable
from sdkverify.analysis.loaders.windows import place_beside
from sdkverify.analysis.need import DLL_HOWS, How, IfMissing, Need
from sdkverify.analysis.symbols import undefined_symbols
from sdkverify.base import names
from sdkverify.base.text import format_size, short_list
from sdkverify.checks.registry import CHAIN, COMMON, Problem, check
from sdkverify.model import Module
from sdkverify.policy.rules import Rules
from sdkverify.rocm.libraries import ANY_COMGR, is_comgr, library_of
from sdkverify.rocm.platforms import LINUX, PLATFORMS
from sdkverify.rocm.windows import LARGEST_IMAGE, is_debug_crt

_VERBS = {"import": "imports it", "delay": "delay-loads it", "loaded": "loads it by name"}


def _by_name(analysis: Analysis, needs: Iterable[Need]) -> list[list[Need]]:
    """Return the needs in groups, one for each library's name."""
    groups = defaultdict(list)
    for need in needs:
        groups[analysis.inventory.at(need.source).platform.fold(need.name)].append(need)
    return list(groups.values())


def _gravest(analysis: Analysis, needs: list[Need]) -> IfMissing:
    """Return what the loader says of the need that suffers most from a library's absence."""
    return min(map(analysis.graph.if_missing, needs), key=lambda each: each.severity != "error")


def _verb(needs: list[Need]) -> str:
    """Return how these needs' sources use their library, in the words of a message."""
    hows = {need.how for need in needs}
    return _VERBS[hows.pop()] if len(hows) == 1 else "needs it"


def needs_by_provider(analysis: Analysis, *hows: How) -> Iterator[tuple[str, Module, list[Need]]]:
    """Yield each readable DLL that needs of these kinds resolve to, with those needs."""
    by_target = defaultdict(list)
    for need in analysis.graph.by(*hows):
        if need.kind == "shipped":
            by_target[need.targets[0]].append(need)
    for path, users in by_target.items():
        if module := analysis.inventory.module(path):
            yield path, module, users


def not_exported(module: Module, needs: list[Need]) -> dict[str, set[str]]:
    """Return the symbols that a DLL lacks, by the file that takes them."""
    exported = {
        *module.exports,
        *module.symbol_versions,
        *(f"#{ordinal}" for ordinal in module.ordinals),
    }
    lacking = ((need.source, set(need.symbols) - exported) for need in needs)
    return {source: symbols for source, symbols in lacking if symbols}


def other_builds(analysis: Analysis, name: str) -> str:
    """Return a remark that names the tree's other builds of a missing library, if it has any."""
    twins = analysis.builds.get(library_of(name.replace("*", "")))
    return f"; the tree has {short_list(twins)} instead" if twins else ""


@check(
    "dll-missing",
    """A module needs a library that neither ships nor comes with the user's system.

    Imports, delay imports, forwarded exports, and the comgr that amdhip64 and hiprtc load by name
    all count. An amdhip64 that assembles comgr's name takes the driver's, unless it was patched to
    take the one that ships: that is a note, and a warning if none ships. torch's libraries and the
    HIP runtime come with torch for a module that imports torch. On Linux, ROCm's libraries come
    from the machine unless the tree ships the HIP runtime, and in a wheel that requires others,
    which may supply it, any other library is a warning.

    Users see: the program does not start, or silently falls back to the CPU

    Fix: ship it, as sdkverify deploy does, or pass --external (dlls.external in a rules file)
    """,
    also_in=["dlls"],
)
def dll_missing(analysis: Analysis) -> Iterator[Problem]:
    missing = analysis.graph.missing(*DLL_HOWS)
    absent = (need for need in missing if not need.elsewhere and not is_debug_crt(need.name))
    for needs in _by_name(analysis, absent):
        name, advice = needs[0].name, _gravest(analysis, needs)
        symptom = advice.symptom
        if is_comgr(name) and needs[0].how == "loaded":
            symptom = "HIP fails to start or to compile, unless a driver's copy hides the fault"
        message = f"{CHAIN} {_verb(needs)}{other_builds(analysis, name)}"
        yield Problem(
            name,
            "; ".join(filter(None, [message, advice.message])),
            advice.fix,
            advice.severity,
            needed_by=[need.source for need in needs],
            symptom=symptom,
        )
    unknown = (need for need in analysis.graph.by("loaded") if need.kind == "unknown")
    for needs in _by_name(analysis, unknown):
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
    """A needed library ships, but not where the loader looks for it.

    Windows looks in the exe's folder, for a plugin also in its own, and in the `dlls.search`
    folders. A delay import, or an import of a hipDNN engine, is not looked for in a plugin's or a
    Python package's folder, and `/DEPENDENTLOADFLAG` limits the search for a module's own imports.
    It is a warning when no importer is in a search folder, since its host may add one.
    ld.so looks only along run paths and in `dlls.search`, never in a module's own folder. There it
    is an error for a program or for a library that `deploy` adds, and else a warning, since a
    plugin's host may have loaded the library by its path.

    Users see: the program does not start, or silently falls back to the CPU

    Fix: move it to where the loader looks, set a run path, or add its folder to dlls.search
    """,
    also_in=["dlls", "diff"],
)
def dll_unreachable(analysis: Analysis) -> Iterator[Problem]:
    missing = analysis.graph.missing(*DLL_HOWS)
    astray = (need for need in missing if need.elsewhere and not is_debug_crt(need.name))
    for needs in _by_name(analysis, astray):
        advice = _gravest(analysis, needs)
        yield Problem(
            needs[0].elsewhere[0],
            f"{CHAIN} {_verb(needs)}, but {advice.message}",
            advice.fix,
            advice.severity,
            needed_by=[need.source for need in needs],
            symptom=advice.symptom,
            causes=[needs[0].name],
        )


@check(
    "dll-too-large",
    """A PE file takes more than 2 GiB in memory, which Windows does not load.

    `--shrink` makes the file smaller, but not its image.

    Users see: error 193, "not a valid Win32 application"

    Fix: build it for fewer archs or with --offload-compress, or split it in two
    """,
    also_in=["dlls"],
)
def dll_too_large(analysis: Analysis) -> Iterator[Problem]:
    for file, module in analysis.inventory.modules:
        if module.image_size > LARGEST_IMAGE:
            yield Problem(file.path, f"takes {format_size(module.image_size)} in memory")


@check(
    "dll-symbol",
    """A module needs a function, an ordinal or a symbol version that the shipped library lacks.

    A Linux symbol with no version names no library, so it is judged only where nothing outside the
    tree can define it: a function of a ROCm or torch library that ships, one of ROCm's in a module
    that links no such library, a kernel's host stub, and any that a program needs if all of its
    libraries ship or are glibc's.

    Users see: "entry point not found" on Windows, and "version not found" on Linux

    Fix: ship the importer and the library from the same build
    """,
    also_in=["dlls", "diff"],
)
def dll_symbol(analysis: Analysis) -> Iterator[Problem]:
    for path, module, needs in needs_by_provider(analysis, *DLL_HOWS):
        for source, absent in not_exported(module, needs).items():
            symbols, sources = short_list(sorted(absent)), [source]
            if module.exports_complete:
                system = PLATFORMS[module.platform]
                message = f"{CHAIN} needs {symbols}, which this {system.library} does not export"
                yield Problem(
                    path, message, needed_by=sources, symptom=system.no_symbol, causes=absent
                )
            else:
                message = f"its export table is only partly readable, so {symbols} is unknown"
                yield Problem(path, message, severity="note", needed_by=sources)
    yield from _without_versions(analysis)


def _without_versions(analysis: Analysis) -> Iterator[Problem]:
    """Yield the Linux modules' undefined symbols that have no version."""
    lacking = defaultdict(list)
    for each in undefined_symbols(analysis.inventory, analysis.graph):
        lacking[each.source, each.owner].append(each.symbol)
    for (source, owner), symbols in lacking.items():
        symptom = '"undefined symbol", when it loads or first calls that function'
        problem = Problem(source, "", symptom=symptom, causes=symbols)
        if owner:
            message = f"{CHAIN} needs {short_list(symbols)}, which this library does not export"
            yield problem._replace(path=owner, message=message, needed_by=[source])
        else:
            message = f"needs {short_list(symbols)}, which none of its libraries defines"
            fix = "link the library that defines it; -Wl,--no-undefined fails such a build"
            yield problem._replace(message=message, fix=fix)


@check(
    "dll-machine",
    """A library is built for another processor than a module that needs it.

    ld.so passes such a library over, so on Linux it is a fault only if no other is found. A file
    that is no library at all, such as a linker script or a program, ends the search, and counts.

    Users see: the program does not start, though the library is there

    Fix: ship the library that was built for the importer's processor
    """,
    also_in=["dlls", "diff"],
)
def dll_machine(analysis: Analysis) -> Iterator[Problem]:
    for need in analysis.graph.by(*DLL_HOWS):
        importer = analysis.inventory.module(need.source)
        dlls = [analysis.inventory.module(path) for path in need.targets]
        if not (importer and dlls):
            continue
        path, sources = need.targets[0], [need.source]
        file = analysis.inventory.at(path)
        if file.module and all(dll and dll.machine != importer.machine for dll in dlls):
            system, machine = file.platform, file.module.machine
            message = f"{CHAIN} is {importer.machine}, but this {system.library} is {machine}"
            yield Problem(path, message, needed_by=sources, symptom=system.wrong_machine)
        if need.found_as and not (is_loadable(file) or file.error):  # damage has its own finding
            yield Problem(
                path,
                f"{CHAIN} needs it, but it is not a 64-bit Linux library",
                "ship the library itself under this name",
                needed_by=sources,
                symptom='"invalid ELF header", or another error while loading shared libraries',
            )


@check(
    "dll-debug-crt",
    """A module imports a debug C runtime, which only machines with Visual Studio have.

    Users see: exit 0xC0000135 on every machine but a developer's

    Fix: build it as Release
    """,
    also_in=["dlls"],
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
    also_in=["dlls"],
)
def dll_unsigned(analysis: Analysis) -> Iterator[Problem]:
    for file, module in analysis.inventory.modules:
        must_be_signed = analysis.rules.dlls.signed.matches(file.path)
        if must_be_signed and not module.intact and file.platform is not LINUX:
            fault = "has changed since it was signed" if module.signed else "is not signed"
            yield Problem(COMMON, fault, paths=[file.path])
