"""Checks of DLLs and import libraries."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sdkverify.base import names
from sdkverify.base.text import some
from sdkverify.checks.registry import CHAIN, Problem, check
from sdkverify.formats.pe import NAME_LENGTH
from sdkverify.model import Module
from sdkverify.policy.rules import Rules
from sdkverify.rocm.dlls import is_comgr, library_of
from sdkverify.rocm.windows import is_debug_crt
from sdkverify.sdk import Sdk
from sdkverify.sdk.families.dlls import ANY_COMGR, search_folders
from sdkverify.sdk.graph import DLL_HOWS, Need
from sdkverify.sdk.versions import dll_suffixes, major_minor

_VERBS = {"import": "imports it", "delay": "delay-loads it", "loaded": "loads it by name"}


def _by_name(needs: Iterable[Need]) -> list[list[Need]]:
    groups = defaultdict(list)
    for need in needs:
        groups[need.name.lower()].append(need)
    return list(groups.values())


def _verb(needs: list[Need]) -> str:
    hows = {need.how for need in needs}
    return _VERBS[hows.pop()] if len(hows) == 1 else "needs it"


def _module(sdk: Sdk, path: str) -> Module | None:
    file = sdk.inventory.find(path)
    return file.module if file else None


def _shipped(sdk: Sdk, needs: list[Need]) -> Iterator[tuple[str, Module, list[Need]]]:
    """Each readable DLL that some of these needs resolve to, with those needs."""
    by_target = defaultdict(list)
    for need in needs:
        if need.kind == "shipped":
            by_target[need.targets[0]].append(need)
    for path, users in by_target.items():
        if module := _module(sdk, path):
            yield path, module, users


def _not_exported(module: Module, needs: list[Need]) -> dict[str, set[str]]:
    """For each file that takes symbols which the DLL lacks, those symbols."""
    exported = {*module.exports, *(f"#{ordinal}" for ordinal in module.ordinals)}
    lacking = ((need.source, set(need.symbols) - exported) for need in needs)
    return {source: symbols for source, symbols in lacking if symbols}


def _similar(sdk: Sdk, name: str) -> str:
    library = library_of(name.replace("*", ""))
    modules = (file for file, _ in sdk.inventory.modules if file.name.lower().endswith(".dll"))
    twins = [file.path for file in modules if library_of(file.path) == library]
    return f"; the tree has {some(twins)} instead" if twins else ""


@check("dll-missing")
def dll_missing(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A module needs a DLL that neither ships nor is on a clean Windows.

    Imports, delay imports, forwarded exports, and the comgr that amdhip64 and hiprtc load by name
    all count. Where a runtime assembles comgr's name, any `amd_comgr*.dll` on the search path
    passes, with a note.

    Users see: exit 0xC0000135, or a silent CPU fallback

    Fix: ship it in bin/, or list it under dlls.external
    """
    absent = (n for n in sdk.graph.missing(*DLL_HOWS) if not n.elsewhere)
    for needs in _by_name(need for need in absent if not is_debug_crt(need.name)):
        name, sources = needs[0].name, [need.source for need in needs]
        fix = symptom = ""
        if name.lower().startswith("libomp140"):
            fix = "only Visual Studio has it; ship an OpenMP runtime, or build without OpenMP"
        if is_comgr(name) and needs[0].how == "loaded":
            symptom = "HIP fails to start or to compile, unless a driver's copy hides the fault"
        message = f"{CHAIN} {_verb(needs)}{_similar(sdk, name)}"
        yield Problem(name, message, fix, needed_by=sources, symptom=symptom)
    if unknown := [need.source for need in sdk.graph.by("loaded") if need.kind == "unknown"]:
        message = f"{CHAIN} assembles comgr's name at run time, so the exact name is unknown"
        yield Problem(ANY_COMGR, message, severity="note", needed_by=unknown)


@check("dll-unreachable")
def dll_unreachable(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A needed DLL ships, but neither beside its importer nor in a `dlls.search` folder.

    This is a warning when no importer is in a search folder either, since its host program may
    add a folder to the search path.

    Users see: exit 0xC0000135, or a silent CPU fallback

    Fix: move it to bin/ or beside its importer, or add its folder to dlls.search
    """
    search = search_folders(rules.dlls)
    astray = (n for n in sdk.graph.missing(*DLL_HOWS) if n.elsewhere and not is_debug_crt(n.name))
    for needs in _by_name(astray):
        sources = [need.source for need in needs]
        on_path = any(names.folder_of(source).lower() in search for source in sources)
        yield Problem(
            needs[0].elsewhere[0],
            f"{CHAIN} {_verb(needs)}, but Windows does not look in its folder",
            severity="error" if on_path else "warning",
            needed_by=sources,
        )


@check("dll-symbol")
def dll_symbol(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A module imports a function or an ordinal that the shipped DLL does not export.

    Users see: exit 0xC0000139, "entry point not found"

    Fix: ship the importer and the DLL from the same build
    """
    for path, module, needs in _shipped(sdk, sdk.graph.by(*DLL_HOWS)):
        by_symbols = defaultdict(list)
        for source, lacking in _not_exported(module, needs).items():
            by_symbols[some(sorted(lacking))].append(source)
        for symbols, sources in by_symbols.items():
            if module.exports_complete:
                message = f"{CHAIN} needs {symbols}, which this DLL does not export"
                yield Problem(path, message, needed_by=sources)
            else:
                message = f"its export table is only partly readable, so {symbols} is unknown"
                yield Problem(path, message, severity="note", needed_by=sources)


@check("dll-machine")
def dll_machine(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A DLL is built for another processor than a module that needs it.

    Users see: exit 0xC000007B, "not a valid Win32 application"

    Fix: ship the DLL that was built for the importer's processor
    """
    users = defaultdict(set)
    for need in sdk.graph.by(*DLL_HOWS):
        importer = _module(sdk, need.source)
        dlls = [_module(sdk, path) for path in need.targets]
        if importer and dlls and all(dll and dll.machine != importer.machine for dll in dlls):
            users[need.targets[0], dlls[0] and dlls[0].machine, importer.machine].add(need.source)
    for (path, machine, wanted), sources in users.items():
        message = f"{CHAIN} is {wanted}, but this DLL is {machine}"
        yield Problem(path, message, needed_by=sources)


@check("dll-debug-crt")
def dll_debug_crt(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A module imports a debug C runtime, which only machines with Visual Studio have.

    Users see: exit 0xC0000135 on every machine but a developer's

    Fix: build it as Release
    """
    debug = defaultdict(list)
    for need in sdk.graph.by(*DLL_HOWS):
        if is_debug_crt(need.name) and need.kind != "external":
            debug[need.source].append(need.name)
    for path, dlls in debug.items():
        yield Problem(path, f"imports {', '.join(dlls)}")


@check("dll-suffix")
def dll_suffix(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A DLL listed in `dlls.suffixed` does not carry the tree's HIP major and minor version.

    HIP 7.13 may be spelt `0713` or `07013`. The ROCm version plays no part.

    Users see: the driver's DLL of the same name, or one of another release, is loaded instead

    Fix: rebuild it with this HIP version in its name (for comgr, set COMGR_DLL_NAME)
    """
    hip = major_minor(sdk.hip_version)
    for stem in dict.fromkeys(rules.dlls.suffixed):
        for path, suffix in suffixed_dlls(sdk, stem):
            if hip and suffix not in (*dll_suffixes(hip), *_major_only(stem, hip)):
                wanted = (*_major_only(stem, hip), *dll_suffixes(hip))[0]
                found = f"has the suffix {suffix}" if suffix else "has no suffix"
                yield Problem(path, f"{found}; HIP {hip[0]}.{hip[1]} calls for {stem}{wanted}.dll")
            elif not hip and not suffix:
                yield Problem(path, "has no suffix")
            elif not hip:
                message = f"the tree states no HIP version, so whether {suffix} is right is unknown"
                yield Problem(path, message, severity="note")


def _major_only(stem: str, hip: tuple[int, int]) -> list[str]:
    """The runtime itself carries only the major version."""
    return [f"_{hip[0]}"] if library_of(stem) == "amdhip64" else []


def suffixed_dlls(sdk: Sdk, stem: str) -> list[tuple[str, str]]:
    """The DLLs that are a build of `stem`, each with its suffix."""
    build = re.compile(rf"(?:lib)?{re.escape(library_of(stem))}(\d*|_\w+)\.dll", re.I)
    return [(file.path, found[1]) for file in sdk.files if (found := build.fullmatch(file.name))]


@check("import-library")
def import_library(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """An import library does not fit the shipped DLL: in its name, its functions or its machine.

    Functions that the DLL lacks are a warning, since only a program that calls them suffers. A DLL
    that `dll-missing` or `dll-machine` reports is not reported again here.

    Users see: their program links, then exits with 0xC0000135 or 0xC0000139

    Fix: ship the import library and the DLL from the same build, or drop the import library
    """
    reported = {need.name.lower() for need in sdk.graph.missing("import", "delay")}
    wrong_machine = {problem.path for problem in dll_machine(sdk, rules)}
    for need in sdk.graph.missing("import-library"):
        if need.name.lower() not in reported:
            message = f"names {need.name}, which does not ship{_similar(sdk, need.name)}"
            yield Problem(need.source, message)
    for path, module, needs in _shipped(sdk, sdk.graph.by("import-library")):
        for library, symbols in _not_exported(module, needs).items():
            if module.exports_complete:
                message = f"lists {some(sorted(symbols))}, which {path} does not export"
                yield Problem(library, message, severity="warning")
        for file in filter(None, (sdk.inventory.find(need.source) for need in needs)):
            machines = {wanted.machine for wanted in file.import_library}
            if module.machine not in machines and path not in wrong_machine:
                yield Problem(file.path, f"is for {min(machines)}, but {path} is {module.machine}")


@check("required-export")
def required_export(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A DLL named in `require.exports` is absent, or does not export a listed function.

    Users see: a link error, or a null from GetProcAddress and a missing feature

    Fix: ship a build that exports it, or correct require.exports
    """
    for glob, symbols in rules.require.exports.items():
        files = [file for file in sdk.files if glob.matches(file.path)]
        if not any(file.module or file.error for file in files):
            yield Problem(glob, f"no DLL matches, so nothing exports {some(symbols)}")
        for file in files:
            exports = set(file.module.exports) if file.module else None
            if exports is not None and (
                lost := [s for s in symbols if s[:NAME_LENGTH] not in exports]
            ):
                yield Problem(file.path, f"does not export {some(lost)}")
