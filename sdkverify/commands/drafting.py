"""Drafts a rules file that a known-good tree passes, and that its next version still passes."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.families.cmake import listed_folders
from sdkverify.base import globs, names
from sdkverify.checks import run_checks
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.imports import dll_missing
from sdkverify.checks.runtime import suffixed_dlls
from sdkverify.checks.served import arch_missing
from sdkverify.model import File
from sdkverify.policy.rules import Archs, Package, Rules
from sdkverify.rocm.archs import arch_in, is_named
from sdkverify.rocm.layout import as_flat
from sdkverify.rocm.libraries import COMGR, HIPRTC, SUFFIX, library_of, major_minor, suffixes_for

_TOOLS = re.compile(r"(clang|lld|lld-link|clang-offload-bundler|amdgpu-arch|hipcc|hipconfig)\.exe")
_SUFFIX = re.compile(rf"(?:{SUFFIX})(?=\.\w+$)")
_NUMBERED_FOLDER = re.compile(r"(?<=/)\d[\d.]*(?=/)")
_FOLDERS = re.compile(r"(amdgcn/bitcode|lib/clang|include/hip|include/amd_comgr)/")


def draft_rules(analysis: Analysis) -> str:
    tables = (_package, _require, _bundles, _dlls, _cmake, _waivers)
    sections = ["\n".join(lines) for table in tables if (lines := list(table(analysis)))]
    header = "# Drafted by sdkverify init. Use it with: sdkverify verify SOURCE --rules THIS_FILE"
    return "\n\n".join([header, *sections]) + "\n"


def _text(value: str) -> str:
    """A TOML string in ASCII, which survives any console's redirection."""
    quoted = json.dumps(value, ensure_ascii=False).replace("##[", "#\\u0023[")
    return re.sub(r"[^ -~]", lambda found: f"\\U{ord(found[0]):08x}", quoted)


def _list(key: str, values: Iterable[str]) -> str:
    items = [_text(value) for value in dict.fromkeys(values)]
    line = f"{key} = [{', '.join(items)}]"
    if len(line) <= 100:
        return line
    return "\n    ".join([f"{key} = [", *(f"{item}," for item in items)]) + "\n]"


def _literal(path: str) -> str:
    return re.sub(r"[\x00-\x1f]", "?", globs.escape(path))


def _pattern(path: str) -> str:
    """A pattern for a file that still matches when the version in its name changes."""
    pattern = _SUFFIX.sub(lambda found: re.sub(r"\d+", "[0-9]*", found[0]), _literal(path))
    return _NUMBERED_FOLDER.sub("[0-9]*", pattern)


def _only(file: File, others: list[File]) -> str:
    """A pattern that no other file can satisfy in this one's place."""
    path = file.path if "/" in file.path else f"./{file.path}"
    pattern = globs.Glob(_pattern(path))
    is_shared = any(pattern.matches(other.path) for other in others if other is not file)
    return _literal(path) if is_shared else str(pattern)


def _archs(analysis: Analysis) -> list[str]:
    return analysis.coverage.concrete_archs or [a for a in analysis.coverage.archs if is_named(a)]


def _package(analysis: Analysis) -> Iterator[str]:
    if archs := _archs(analysis):
        yield "[package]"
        yield "# Every library with GPU code must serve each of these."
        yield _list("archs", archs)


def _require(analysis: Analysis) -> Iterator[str]:
    modules = [file for file, _ in analysis.inventory.modules]
    dlls = [file for file in modules if not file.name.lower().endswith(".exe")]
    tools = [file for file in modules if _TOOLS.fullmatch(file.name.lower())]
    files = [_only(file, modules) for file in dlls + tools or modules]
    tensile = {entry.file.path for entry in analysis.graph.tensile.files}
    for file in analysis.files:
        if file.is_code_object and file.path not in tensile:
            folder, arch = file.folder or ".", arch_in(file.name)
            files.append(f"{_pattern(f'{folder}/')}*{arch or file.name.rpartition('.')[2]}*")
    filled = {parent for file in analysis.files for parent in names.parents(file.path)}
    files += [
        f"{folder}/**" for folder in sorted(filled) if _FOLDERS.fullmatch(as_flat(f"{folder}/"))
    ]
    if files:
        yield "[require]"
        yield "# Each pattern must match a file. Version numbers are left open."
        yield _list("files", files)
    for file, module in analysis.inventory.modules:
        if library_of(file.path) == HIPRTC and "hiprtcCompileProgram" in module.exports:
            yield f'exports = {{ {_text(_only(file, modules))} = ["hiprtcCompileProgram"] }}'
            break


def _bundles(analysis: Analysis) -> Iterator[str]:
    methods = {b.compression for file in analysis.files for b in file.bundles if is_judged(file, b)}
    if methods in ({"zstd"}, {"zlib"}):
        yield "[bundles]"
        yield "# A bundler built without zstd silently writes zlib."
        yield f'compression = "{methods.pop()}"'


def _dlls(analysis: Analysis) -> Iterator[str]:
    hip = major_minor(analysis.hip_version)
    suffixed = [
        stem
        for stem in (COMGR, HIPRTC)
        if hip and (found := suffixed_dlls(analysis, stem))
        if all(suffix in suffixes_for(stem, hip) for _, suffix in found)
    ]
    absent = [f.path for f in run_checks(analysis, [dll_missing]) if f.severity == "error"]
    if suffixed or absent:
        yield "[dlls]"
    if suffixed:
        yield "# These must carry the tree's HIP version in their names."
        yield _list("suffixed", suffixed)
    if absent:
        yield "# These do not ship. Keep only those that users are meant to have already."
        yield _list("external", (name if "*" in name else _pattern(name) for name in absent))


def _cmake(analysis: Analysis) -> Iterator[str]:
    unsound = {names.folder_of(need.source) for need in analysis.graph.missing("cmake")}
    unsound |= {file.folder for file in analysis.files if file.absolute_paths}
    packages = analysis.graph.cmake.packages
    sound = [
        p.name for p in packages if p.config and not listed_folders(packages, (p.name,)) & unsound
    ]
    if sound:
        yield "[cmake]"
        yield "# find_package must keep working for these."
        yield _list("packages", sound)


def _waivers(analysis: Analysis) -> Iterator[str]:
    rules = Rules(package=Package(archs=Archs(_archs(analysis))))
    for finding in run_checks(dataclasses.replace(analysis, rules=rules), [arch_missing]):
        if finding.severity in ("error", "warning"):
            yield "[[waive]]"
            yield f'check = "{finding.check}"'
            yield f"path = {_text(_pattern(finding.path))}"
            yield _list("archs", finding.archs)
            yield 'reason = "the known-good release lacked it too"'
