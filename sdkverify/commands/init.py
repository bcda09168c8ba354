"""The `init` command: drafts rules that a source passes, and its next version too."""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from sdkverify.analysis import Analysis
from sdkverify.analysis.families.cmake import listed_folders
from sdkverify.analysis.selection import dropping_rule
from sdkverify.base import globs, names
from sdkverify.base.disk import StrPath
from sdkverify.base.parallel import Progress, no_progress
from sdkverify.base.text import count
from sdkverify.checks import CHECKS, Problem, passes, run_checks
from sdkverify.checks.bundles import is_judged
from sdkverify.checks.cmake import builders_paths
from sdkverify.checks.examined import nothing_examined
from sdkverify.checks.imports import dll_missing
from sdkverify.checks.runtime import suffixed_dlls
from sdkverify.checks.shipping import secret_file
from sdkverify.checks.waivers import apply_waivers
from sdkverify.commands.inputs import analyse
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.policy.draft import with_header
from sdkverify.policy.file import parse_rules
from sdkverify.policy.rules import Archs, Rules, Waive
from sdkverify.results import Finding, InitResult
from sdkverify.rocm import libraries
from sdkverify.rocm.archs import arch_in, is_named, parse_archs
from sdkverify.rocm.layout import as_flat
from sdkverify.rocm.libraries import COMGR, HIPRTC, SUFFIX, library_of
from sdkverify.scan.binaries import Depth
from sdkverify.scan.facts import Reader
from sdkverify.scan.release import list_release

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
    analysis = analyse(source, Rules(), progress, Reader(depth=Depth.WHOLE))
    never_waived = run_checks(analysis, [nothing_examined, secret_file])
    _refuse_if_any(source, list(filter(_is_fault, never_waived)))
    kept = Analysis(_after_presets(analysis.tree), Rules())
    tables = [
        _package(analysis),
        _require(analysis, kept),
        _bundles(analysis),
        _dlls(analysis),
        _cmake(kept),
    ]
    text = _joined(tables)
    findings = _verify(analysis.tree, text)
    if faults := list(filter(_is_fault, findings)):
        text = _joined([[text.rstrip()], *_waiver_tables(faults, analysis.tree)])
        findings = _verify(analysis.tree, text)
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
        advice = "; name one of the archives" if list_release(source) else ""
        raise SdkVerifyError(f"{source}: cannot draft rules: {where}{faults[0].message}{advice}")


def _verify(tree: Inventory, text: str) -> tuple[Finding, ...]:
    """Return what `verify` finds in a tree under the rules in `text`."""
    return run_checks(Analysis(tree, replace(parse_rules(text), extends=("the draft",))))


def _after_presets(tree: Inventory) -> Inventory:
    """Return the tree without what a preset would drop, of those whose required files it has."""
    from sdkverify.policy.file import load_rules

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
    rivals = [file for file, _ in analysis.inventory.modules]
    modules = [file for file, _ in kept.inventory.modules]
    dlls = [file for file in modules if not file.is_exe]
    tools = [file for file in modules if _TOOLS.fullmatch(file.name.lower())]
    patterns = [_own_pattern(file, rivals) for file in dlls + tools or modules]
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
            hiprtc = _toml_string(_own_pattern(file, rivals))
            yield f'exports = {{ {hiprtc} = ["hiprtcCompileProgram"] }}'
            break


def _bundles(analysis: Analysis) -> Iterator[str]:
    """Yield the lines of [bundles], if all bundles have the same compression."""
    methods = {b.compression for file in analysis.files for b in file.bundles if is_judged(file, b)}
    if methods in ({"zstd"}, {"zlib"}):
        yield "[bundles]"
        yield "# A bundler built without zstd silently writes zlib."
        yield f'compression = "{methods.pop()}"'


def _dlls(analysis: Analysis) -> Iterator[str]:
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
        for missing in run_checks(analysis, [dll_missing])
        if missing.severity == "error" and _is_left_to_users(missing, shipped)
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


def _waiver_tables(faults: Sequence[Finding], tree: Inventory) -> Iterator[list[str]]:
    """Yield the lines of a comment, and then of each [[waive]] that the faults need."""
    waivers = list(dict.fromkeys(waiver for fault in faults for waiver in _waivers(fault, tree)))
    problems = (
        Problem(f.path, "", paths=f.paths, needed_by=f.needed_by, archs=f.archs, check=f.check)
        for f in faults
    )
    _, used = apply_waivers(problems, waivers)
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


def _waivers(fault: Finding, tree: Inventory) -> list[Waive]:
    """Return the narrowest waivers of a fault: one for each file of a group, else one for its
    path, its archs and the files that suffer from it."""
    reason = _UNWRITABLE.sub("?", f"already so when drafted: {fault.message}")
    if fault.paths and fault.path not in fault.paths:
        return [Waive(fault.check, reason, _waived(path, tree)) for path in fault.paths]
    archs = Archs(fault.archs if all(map(_can_be_listed, fault.archs)) else ())
    users = globs.Globs(_waived(path, tree) for path in fault.needed_by)
    return [Waive(fault.check, reason, _waived(fault.path, tree), archs, users)]


def _waived(path: str, tree: Inventory) -> globs.Glob:
    """Return the pattern that waives a path. A Linux library's name changes with each release."""
    if libraries.without_so_version(path) == path or names.is_outside(path):
        return _exactly(path)
    if (file := tree.find(path)) and file.path == path:
        rivals = [other for other, _ in tree.modules if other.folder == file.folder]
        return globs.Glob(_own_pattern(file, rivals))
    return _any_build(path)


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


def _own_pattern(file: File, rivals: list[File]) -> str:
    """Return a pattern for any version of a file, or a narrower one if a rival would match too.

    Copies with one SONAME, which a wheel has in place of symlinks, are no rivals.
    """
    pattern, soname = _any_build(file.path), file.module and file.module.soname
    others = (r for r in rivals if not (soname and r.module and r.module.soname == soname))
    if not any(pattern.matches(other.path) for other in others if other.path != file.path):
        return pattern
    if soname and file.name.startswith(f"{soname}."):
        return f"{_exactly(names.join(file.folder, soname))}.*"
    return _exactly(file.path)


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
