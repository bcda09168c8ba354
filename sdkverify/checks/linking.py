"""Checks of what programs link against: import libraries and exports."""

from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.base.text import short_list
from sdkverify.checks.imports import dll_machine, needs_by_provider, not_exported, other_builds
from sdkverify.checks.registry import Problem, check
from sdkverify.formats.pe import NAME_LENGTH
from sdkverify.rocm.libraries import library_of
from sdkverify.rocm.platforms import WINDOWS, meant_for


@check(
    "import-library",
    """An import library does not fit the shipped DLL: in its name, its functions or its machine.

    Functions that the DLL lacks are a warning, since only a program that calls them suffers. So
    is a DLL with only MinGW's `.dll.a` in a tree whose other import libraries are `.lib`. A DLL
    that `dll-missing` or `dll-machine` reports is not reported again here.

    Users see: their program links, then exits with 0xC0000135 or 0xC0000139

    Fix: ship the import library and the DLL from the same build, or drop the import library
    """,
)
def import_library(analysis: Analysis) -> Iterator[Problem]:
    reported = {need.name.lower() for need in analysis.graph.missing("import", "delay")}
    wrong_machine = {problem.path for problem in dll_machine.functions["tree"](analysis)}
    for need in analysis.graph.missing("import-library"):
        if need.name.lower() not in reported:
            message = f"names {need.name}, which does not ship{other_builds(analysis, need.name)}"
            yield Problem(need.source, message, causes=[need.name])
    for path, module, needs in needs_by_provider(analysis, "import-library"):
        for library, symbols in not_exported(module, needs).items():
            if module.exports_complete:
                message = f"lists {short_list(sorted(symbols))}, which {path} does not export"
                yield Problem(library, message, severity="warning", causes=symbols)
        for file in filter(None, (analysis.inventory.find(need.source) for need in needs)):
            machines = {wanted.machine for wanted in file.import_library}
            if module.machine not in machines and path not in wrong_machine:
                yield Problem(file.path, f"is for {min(machines)}, but {path} is {module.machine}")
    yield from _only_mingw(analysis)


def _only_mingw(analysis: Analysis) -> Iterator[Problem]:
    """Yield the DLLs whose only import library is MinGW's, in a tree that has MSVC's."""
    libs = [
        file
        for file in analysis.files
        if file.import_library and file.path.lower().endswith(".lib")
    ]
    served = {library_of(dll.name) for file in libs for dll in file.import_library}
    shipped = {
        library_of(file.path) for file, _ in analysis.inventory.modules if file.platform is WINDOWS
    }
    for file in analysis.files:
        if libs and file.path.lower().endswith(".dll.a"):
            library = library_of(file.import_library[0].name if file.import_library else file.path)
            if library in shipped - served:
                yield Problem(
                    file.path,
                    f"is the only import library for {library}, and is named for MinGW",
                    f"ship it as {library}.lib too",
                    "warning",
                    symptom=f"MSVC's linker and find_library do not find {library}.lib",
                )


@check(
    "required-export",
    """A library named in `require.exports` is absent, or does not export a listed function.

    Where the rules name both DLLs and `.so` files, only those of the tree's platform must ship.

    Users see: a link error, or a null from GetProcAddress or dlsym, and a missing feature

    Fix: ship a build that exports it, or correct require.exports
    """,
    of="install",
    also_in=["dlls", "trim"],
)
def required_export(analysis: Analysis) -> Iterator[Problem]:
    tree, required = analysis.inventory, analysis.rules.require.exports
    heed_case = tree.platform.heeds_case
    for glob, symbols in required.items():
        matched = (file for path, file in tree.by_any_path.items() if glob.matches(path, heed_case))
        files = {file.path: file for file in matched}.values()
        is_absent = not any(file.module or file.error for file in files)
        if is_absent and glob in meant_for(tree.platform, list(required)):
            message = (
                f"no {tree.platform.library} matches, so nothing exports {short_list(symbols)}"
            )
            yield Problem(glob, message)
        for file in files:
            exports = set(file.module.exports) if file.module else set()
            lost = [symbol for symbol in symbols if symbol[:NAME_LENGTH] not in exports]
            if file.module and lost:
                yield Problem(file.path, f"does not export {short_list(lost)}", causes=lost)
