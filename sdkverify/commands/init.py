"""The `init` command: drafts rules that a source passes, and its next version too."""

import dataclasses
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.families.cmake import listed_folders
from sdkverify.analysis.release import Release
from sdkverify.analysis.selection import dropping_rule
from sdkverify.base import globs, names
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.base.text import count
from sdkverify.checks import CHECKS
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.cmake import builders_paths
from sdkverify.checks.examined import nothing_examined
from sdkverify.checks.imports import dll_missing
from sdkverify.checks.registry import Problem
from sdkverify.checks.review import passes, review
from sdkverify.checks.runtime import suffixed_dlls
from sdkverify.checks.shipping import secret_file
from sdkverify.checks.waivers import Waivers
from sdkverify.commands.reading import Reading
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.policy.draft import with_header
from sdkverify.policy.file import load_rules, parse_rules
from sdkverify.policy.rules import Archs, Rules, Waive
from sdkverify.results import Finding, InitResult
from sdkverify.rocm import libraries
from sdkverify.rocm.archs import arch_in, is_named, parse_archs
from sdkverify.rocm.layout import as_flat
from sdkverify.rocm.libraries import COMGR, HIPRTC, SUFFIX, library_of
from sdkverify.scan.binaries import Depth

# The presets that make a whole release smaller. `runtime` makes another product: to heed it would
# leave an SDK's compiler and headers unguarded.
_TRIMMING_PRESETS = ("app", "hip-ep")
_TOOLS = re.compile(
    r"(clang|lld|lld-link|clang-offload-bundler|amdgpu-arch|hipcc|hipconfig)(\.exe|-\d+|)"
)
# The version in clang-19, libLLVM-19.so or libfoo-1.2.so.
_RELEASE = re.compile(r"(?<=-)\d+(?:\.\d+)*$")
_SUFFIX = re.compile(rf"(?:{SUFFIX})(?=\.\w+$)")
_NUMBERED_FOLDER = re.compile(r"(?<=/)\d[\d.]*(?=/)")
_FOLDERS = re.compile(r"(amdgcn/bitcode|lib/clang|include/hip|include/amd_comgr)/")
_UNWRITABLE = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffd]")  # a rules file cannot hold these


def init(source: StrPath, *, progress: Progress = no_progress) -> InitResult:
    """Draft a rules file that a source passes, even with `strict`.

    Each fault that the source has gets a waiver of its own, and is among the result's findings.
    """
    release = Reading(Rules(), progress, Depth.WHOLE).release([source])
    if release.is_folder:
        raise SdkVerifyError(
            f"{source}: cannot draft rules for a release; name one of the archives"
        )
    analysis, unruled = release.installs[0].analysis, review(release)
    never_waived = (f for f in unruled if f.check in (nothing_examined.id, secret_file.id))
    _refuse_if_any(source, list(filter(_is_fault, never_waived)))
    kept = Analysis(_after_presets(analysis.tree), Rules())
    tables = [
        _package(analysis),
        _require(analysis, kept),
        _bundles(analysis),
        _dlls(analysis, unruled),
        _cmake(kept),
    ]
    text = _joined(tables)
    findings = _verify(release, text)
    if faults := list(filter(_is_fault, findings)):
        text = _joined([[text.rstrip()], *_waiver_tables(faults, _own_patterns(analysis.tree))])
        findings = _verify(release, text)
        _refuse_if_any(source, list(filter(_is_fault, findings)))
    waived = tuple(finding for finding in findings if finding.severity == "waived")
    return InitResult(
        source=os.fspath(source),
        platform=analysis.tree.platform.name,
        examined=analysis.examined,
        findings=waived,
        rules=with_header(text),
    )


def _is_fault(finding: Finding) -> bool:
    return not passes([finding], strict=True)


def _refuse_if_any(source: StrPath, faults: Sequence[Finding]) -> None:
    if faults:
        where = "" if faults[0].path == "." else f"{faults[0].path}: "
        raise SdkVerifyError(f"{source}: cannot draft rules: {where}{faults[0].message}")


def _verify(release: Release, text: str) -> tuple[Finding, ...]:
    """Return what `verify` finds in a source under the rules in `text`."""
    return review(replace(release, rules=replace(parse_rules(text), extends=("the draft",))))


def _after_presets(tree: Inventory) -> Inventory:
    """Return the tree without what a preset would drop, of those whose required files it has."""
    files = tree.files
    for name in _TRIMMING_PRESETS:
        preset = load_rules(name, CHECKS)
        if all(any(each.matches(f.path) for f in tree.files) for each in preset.require.files):
            files = tuple(
                file
                for file in files
                if not dropping_rule(file.path, preset, tree.platform, file.is_text)
            )
    return dataclasses.replace(tree, files=files)


def _package(analysis: Analysis) -> Iterator[str]:
    """Yield the lines of [package], which promises every arch that the tree has code for."""
    archs = analysis.coverage.concrete_archs or filter(is_named, analysis.coverage.archs)
    if promised := list(filter(_can_be_listed, archs)):
        yield "[package]"
        yield "# Every library with GPU code must serve each of these."
        yield _toml_list("archs", promised)


def _can_be_listed(arch: str) -> bool:
    """Return whether a rules file takes this name as one arch."""
    try:
        return parse_archs(arch) == (arch,)
    except ValueError:
        return False


def _require(analysis: Analysis, kept: Analysis) -> Iterator[str]:
    """Yield the lines of [require]: the libraries, tools, code and headers that presets keep."""
    own_patterns = _own_patterns(analysis.inventory)
    modules = [file for file, _ in kept.inventory.modules]
    dlls = [file for file in modules if not file.is_exe]
    tools = [file for file in modules if _TOOLS.fullmatch(file.name.lower())]
    patterns = [own_patterns[file.path] for file in dlls + tools or modules]
    tensile = {entry.file.path for entry in kept.graph.tensile.files}
    for file in kept.files:
        if file.is_code_object and file.path not in tensile:
            folder = _any_version(f"{file.folder or '.'}/")
            kind = arch_in(file.name) or file.name.rpartition(".")[2]
            patterns.append(f"{folder}*{_escaped(kind)}*")
    filled = {parent for file in kept.files for parent in names.parents(file.path)}
    patterns += [f"{f}/**" for f in sorted(filled) if _FOLDERS.fullmatch(as_flat(f"{f}/"))]
    if not patterns:
        patterns = [_exactly(file.path) for file in kept.files if file.bundles or file.index]
    if patterns:
        yield "[require]"
        yield "# Each pattern must match a file. Version numbers are left open."
        if len(kept.files) < len(analysis.files):
            yield f"# Files that the preset {' or '.join(_TRIMMING_PRESETS)} drops are left out."
        yield _toml_list("files", patterns)
    for file, module in kept.inventory.modules:
        if library_of(file.path) == HIPRTC and "hiprtcCompileProgram" in module.exports:
            hiprtc = _toml_string(own_patterns[file.path])
            yield f'exports = {{ {hiprtc} = ["hiprtcCompileProgram"] }}'
            break


def _bundles(analysis: Analysis) -> Iterator[str]:
    """Yield the lines of [bundles], if all bundles have the same compression."""
    methods = {b.compression for f in analysis.files for b in f.all_bundles if is_judged(f, b)}
    if methods in ({"zstd"}, {"zlib"}):
        yield "[bundles]"
        yield "# A bundler built without zstd silently writes zlib."
        yield f'compression = "{methods.pop()}"'


def _dlls(analysis: Analysis, findings: Iterable[Finding]) -> Iterator[str]:
    """Yield the lines of [dlls]: the right suffixes, and the libraries that users supply."""
    hip = libraries.major_minor(analysis.hip_version)
    suffixed = [
        stem
        for stem in (COMGR, HIPRTC)
        if hip and (found := suffixed_dlls(analysis, stem))
        if all(suffix in libraries.suffixes_for(stem, hip) for _, suffix in found)
    ]
    shipped = {library_of(f.path) for f in analysis.files if libraries.is_library_name(f.path)}
    external = [
        missing.path if "*" in missing.path else _any_version(missing.path)
        for missing in findings
        if (missing.check, missing.severity) == (dll_missing.id, "error")
        if _is_left_to_users(missing, shipped)
    ]
    if suffixed or external:
        yield "[dlls]"
    if suffixed:
        yield "# These must carry the tree's HIP version in their names."
        yield _toml_list("suffixed", suffixed)
    if external:
        yield "# These do not ship. Keep only those that users are meant to have already."
        yield _toml_list("external", external)


def _is_left_to_users(missing: Finding, shipped: set[str]) -> bool:
    """Return whether a missing library may be meant to come from the user's machine.

    It is not if one of the `shipped` libraries is a build of it under another name, or if it is
    the missing part of a runtime that ships.
    """
    name = missing.path.replace("*", "")
    if any(library.startswith(library_of(name)) for library in shipped):
        return False
    runtime_needs_it = any(map(libraries.is_runtime_part, missing.needed_by))
    return not (runtime_needs_it and libraries.is_runtime_part(name))


def _cmake(analysis: Analysis) -> Iterator[str]:
    """Yield the lines of [cmake], which lists the packages that work."""
    unsound = {names.folder_of(need.source) for need in analysis.graph.missing("cmake")}
    unsound |= {file.folder for file, _ in builders_paths(analysis.inventory)}
    packages = analysis.graph.cmake.packages
    sound = [
        p.name for p in packages if p.config and not listed_folders(packages, (p.name,)) & unsound
    ]
    if sound:
        yield "[cmake]"
        yield "# find_package must keep working for these."
        yield _toml_list("packages", sound)


def _waiver_tables(faults: Sequence[Finding], modules: Mapping[str, str]) -> Iterator[list[str]]:
    """Yield the lines of a comment, and then of each [[waive]] that the faults need."""
    waivers = list(dict.fromkeys(waiver for fault in faults for waiver in _waivers(fault, modules)))
    problems = (
        Problem(f.path, "", paths=f.paths, needed_by=f.needed_by, archs=f.archs, check=f.check)
        for f in faults
    )
    _, used = Waivers(waivers).apply(problems)
    yield [f"# The source has {count(len(faults), 'fault')}. Mend each, then remove its waivers."]
    for waiver in waivers:
        if waiver in used:
            yield [
                "[[waive]]",
                f"check = {_toml_string(waiver.check)}",
                f"path = {_toml_string(waiver.path or '')}",
                *([_toml_list("archs", waiver.archs)] if waiver.archs else []),
                *([_toml_list("needed_by", waiver.needed_by)] if waiver.needed_by else []),
                f"reason = {_toml_string(waiver.reason)}",
            ]


def _waivers(fault: Finding, modules: Mapping[str, str]) -> list[Waive]:
    """Return the narrowest waivers of a fault: one for each file of a group, else one for its
    path, its archs and the files that suffer from it."""
    reason = _UNWRITABLE.sub("?", f"already so when drafted: {fault.message}")
    if fault.paths and fault.path not in fault.paths:
        return [Waive(fault.check, reason, _waived(path, modules)) for path in fault.paths]
    archs = Archs(fault.archs if all(map(_can_be_listed, fault.archs)) else ())
    users = globs.Globs(_waived(path, modules) for path in fault.needed_by)
    return [Waive(fault.check, reason, _waived(fault.path, modules), archs, users)]


def _waived(path: str, modules: Mapping[str, str]) -> globs.Glob:
    """Return the pattern that waives a path. A Linux library's name changes with each release.

    `modules` has the pattern of each module.
    """
    if libraries.without_so_version(path) == path or names.is_outside(path):
        return _exactly(path)
    return globs.Glob(modules.get(path) or _any_build(path))


def _escaped(text: str) -> str:
    """Return a pattern for `text`, with `?` for each character that a pattern cannot spell."""
    return _UNWRITABLE.sub("?", globs.escape(text)).replace("\\", "?")


def _exactly(path: str) -> globs.Glob:
    """Return a pattern for this path alone, or for its name if it lies outside the tree."""
    pattern = globs.Glob(_escaped(path if "/" in path else f"./{path}"))
    return pattern if pattern.matches(path) else globs.Glob(_escaped(names.name_of(path) or path))


def _any_version(path: str) -> str:
    """Return a pattern for a path that still matches when a version in it changes."""
    if libraries.is_shared_object(path):
        stem = _escaped(libraries.without_so_version(path).removesuffix(".so"))
        digest = "-" + "?" * 8 + "*" if libraries.is_vendored(names.name_of(path)) else ""
        pattern = f"{_RELEASE.sub('[0-9]*', stem)}{digest}.so*"
    elif _TOOLS.fullmatch(names.name_of(path)):
        pattern = _RELEASE.sub("[0-9]*", _escaped(path))
    else:
        pattern = _SUFFIX.sub(lambda found: re.sub(r"\d+", "[0-9]*", found[0]), _escaped(path))
    return _NUMBERED_FOLDER.sub("[0-9]*", pattern)


def _any_build(path: str) -> globs.Glob:
    """Return a pattern for any version of the file at a path of the tree."""
    return globs.Glob(_any_version(path if "/" in path else f"./{path}"))


def _own_patterns(tree: Inventory) -> dict[str, str]:
    """Return for each module a pattern for any version of it, or a narrower one if that would match
    another module too. Copies with one SONAME, which a wheel has in place of symlinks, are one."""
    patterns = {file.path: _any_build(file.path) for file, _ in tree.modules}
    all_patterns, matched = globs.Globs(set(patterns.values())), defaultdict[str, set[str]](set)
    for file, module in tree.modules:
        for pattern in all_patterns.matching(file.path):
            matched[pattern].add(module.soname or file.path)
    narrowed: dict[str, str] = {}
    for file, module in tree.modules:
        if len(matched[patterns[file.path]]) <= 1:
            narrowed[file.path] = patterns[file.path]
        elif module.soname and file.name.startswith(f"{module.soname}."):
            narrowed[file.path] = f"{_exactly(names.join(file.folder, module.soname))}.*"
        else:
            narrowed[file.path] = _exactly(file.path)
    return narrowed


def _joined(tables: Iterable[Iterable[str]]) -> str:
    """Return the lines of the tables as one text, with an empty line between tables."""
    return "\n\n".join(filter(None, map("\n".join, tables))) + "\n"


def _toml_string(value: str) -> str:
    """Return a TOML string in ASCII, which survives any console's redirection."""
    quoted = json.dumps(value, ensure_ascii=False).replace("##[", "#\\u0023[")
    return re.sub(r"[^ -~]", lambda found: f"\\U{ord(found[0]):08x}", quoted)


def _toml_list(key: str, values: Iterable[str]) -> str:
    """Return `key = [...]` with each value once, on one line if that fits."""
    items = [_toml_string(value) for value in dict.fromkeys(values)]
    line = f"{key} = [{', '.join(items)}]"
    if len(line) <= 100:
        return line
    return "\n    ".join([f"{key} = [", *(f"{item}," for item in items)]) + "\n]"
