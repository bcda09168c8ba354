"""Finds the libraries and LLVM programs that nothing needs, and that users do not miss."""

import itertools
import re

from sdkverify.analysis import Analysis
from sdkverify.analysis.families.toolchain import CLANG
from sdkverify.analysis.graph import Graph
from sdkverify.analysis.need import Need
from sdkverify.analysis.symbols import unexported
from sdkverify.analysis.versions import runtimes_in
from sdkverify.base import names
from sdkverify.base.globs import Globs
from sdkverify.model import File, Inventory, Module
from sdkverify.rocm.libraries import is_library_name, is_rocm_library, library_of

# What an LLVM build installs, and neither HIP nor its compiler runs.
_LLVM = re.compile(
    r"(lto|remarks|llvm(-c)?|clang-cpp|opt|llc|lli|bugpoint|dsymutil|diagtool|sancov"
    r"|sanstats|modularize|pp-trace|find-all-symbols|c-index-test|verify-uselistorder|clangd"
    r"|clang-(apply-.*|change-.*|check|doc|extdef-.*|format|include-.*|installapi|move|query"
    r"|refactor|rename|reorder-.*|repl|tblgen|tidy)"
    r"|llvm-(c-test|cat|cfi-verify|diff|dwp|exegesis|extract|gsymutil|ifs|jitlink|lipo|lto2?|mca"
    r"|modextract|pdbutil|profgen|reduce|rtdyld|sim|split|stress|tblgen|tli-checker|xray))(-\d+)?"
)
_LIBCLANG = re.compile(r"clang(-\d+)?")
# An application that ships these loads them by name.
_LLVM_PROJECTS = re.compile(r"(mlir|lldb).*")
_LLVM_PACKAGE = re.compile(r"(^|/)cmake/(llvm|clang|lld|mlir|polly)(-\d+)?/", re.IGNORECASE)
# The names of ROCm's further libraries, and of those that a compiler links into users' programs.
_FOR_USERS = re.compile(
    r"roc|hip|amd|hsa|opencl|omp|offload|blas|lapack|_rt\b|c\+\+|unwind|gcc|san\b|fortran|flang"
    r"|atomic|vcruntime|msvc|concrt|python|llvmgold|cltrace|^(rdc|oam|rpp|vx_|openvx)"
)


def unused_files(analysis: Analysis) -> list[File]:
    """Return the unused modules, with the import libraries and LLVM's CMake files for them."""
    graph, unused = analysis.graph, _candidates(analysis)
    followers = {need for need in graph.needs if _goes_with_its_target(need, graph)}
    kept = [file.path for file in analysis.files if file.path not in unused]
    while kept:
        unused.difference_update(kept)
        needs = (need for path in kept for need in graph.of(path) if need not in followers)
        needed = unused.intersection(path for n in needs for path in (*n.targets, *n.elsewhere))
        kept = list(needed) or _sole_definers(analysis.tree, unused)
    along = {need.source for need in followers if not unused.isdisjoint(need.targets)}
    if any(map(_LLVM_PACKAGE.search, along)):  # its packages need each other
        along.update(file.path for file in analysis.files if _LLVM_PACKAGE.search(file.path))
    return [file for file in analysis.tree.files if file.path in unused or file.path in along]


def _sole_definers(tree: Inventory, unused: set[str]) -> list[str]:
    """Return the unused libraries that define what a kept module calls without linking them."""
    if not unused:
        return []
    lacking = unexported([module for file, module in tree.modules if file.path not in unused])
    others = ((file.path, module) for file, module in tree.modules if file.path in unused)
    return [path for path, module in others if not lacking.isdisjoint(module.exports)]


def _candidates(analysis: Analysis) -> set[str]:
    """Return the modules that may go if nothing needs them.

    An application may load any library by a name that it puts together. So LLVM's count wherever
    HIP ships, but others only beside the runtime of an SDK. Python's extensions never do, nor
    what uses ROCm.
    """
    tree, rules = analysis.tree, analysis.rules
    modules = {path: file for path, file in tree.by_any_path.items() if file.module}
    is_sdk = any(CLANG.fullmatch(names.name_of(path).lower()) for path in modules)
    homes = {runtime.folder for runtime in runtimes_in(tree)} if is_sdk else set()

    def has_spare_name(file: File) -> bool:
        name, is_library = library_of(file.path), is_library_name(file.path)
        if _LLVM.fullmatch(name) or (is_library and _LIBCLANG.fullmatch(name)):
            return is_sdk or tree.ships_runtime
        if _LLVM_PROJECTS.fullmatch(name):
            return is_sdk
        return is_library and file.folder in homes and not _FOR_USERS.search(name)

    def is_spare(file: File, module: Module) -> bool:
        if not has_spare_name(file) or any(s.startswith("PyInit_") for s in module.exports):
            return False
        used = [file.path, *analysis.graph.reach(file.path)]
        return not any(is_rocm_library(path) and "rocm_sysdeps" not in path for path in used)

    required = Globs([*itertools.chain(*rules.require.files), *rules.require.exports])
    required = Globs([*required, *(rule.path for rule in rules.content)])
    wanted = {file.path for path, file in modules.items() if required.matches(path)}
    return {file.path for file, module in tree.modules if is_spare(file, module)} - wanted


def _goes_with_its_target(need: Need, graph: Graph) -> bool:
    """Say whether a need's source only describes its target, and so is no reason to keep it."""
    if need.how == "cmake":
        return bool(_LLVM_PACKAGE.search(need.source)) and not graph.cmake.is_listed(need.source)
    return need.how == "import-library"
