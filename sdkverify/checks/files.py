"""Checks of single files: that they are there, readable and as expected."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sdkverify.analysis import Analysis
from sdkverify.base.globs import Globs
from sdkverify.base.names import common_path, folder_of, name_of
from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import is_licence
from sdkverify.rocm.libraries import is_rocm_library
from sdkverify.rocm.platforms import LINUX, meant_for

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan

# Files that do their job by being there.
_MARKERS = ("__init__.py", "__init__.pyi", "py.typed", ".keep", ".gitkeep")
_PROGRAM_FOLDERS = ("bin", "sbin", "libexec")
# A name such as hipcc, python3.12 or ld.lld. Markers are hidden, or in capitals as REQUESTED is.
_LINUX_PROGRAM = re.compile(r"(?=.*[a-z])[^._][^.]*(\.\d+)*(\.(lld|x86_64|AppImage|run))?")
_SCRIPT = re.compile(r"[^._].*\.(sh|bat|cmd|ps1|pl)")


@check(
    "required-file",
    """No file matches a pattern in `require.files`, or only an empty one does.

    A marker such as `__init__.py` or `py.typed` may be empty. In a list of alternatives that has
    `*.so` too, `*.exe` stands for a program of either system.

    Users see: a compiler, header or library that is not there when their build asks for it

    Fix: ship it, or correct require.files if upstream renamed it
    """,
    of="install",
    also_in=["trim"],
)
def required_file(analysis: Analysis) -> Iterator[Problem]:
    heed_case = analysis.tree.platform.heeds_case
    required = Globs(glob for options in analysis.rules.require.files for glob in options)
    files = analysis.inventory.by_any_path
    # An empty file that its name shows to be damaged is reported as that.
    empty = {p for p, f in files.items() if not (f.size or f.error or f.name in _MARKERS)}
    met = required.matched_by((path for path in files if path not in empty), heed_case)
    for options in filter(None, analysis.rules.require.files):
        if {"*.exe", "*.so"} <= set(options) and any(file.is_exe for file in analysis.files):
            continue
        if not met.isdisjoint(options):
            continue
        if emptied := sorted(filter(Globs(options).matches, empty)):
            fix = "copy or build it again"
            yield Problem(common_path(emptied), "is required, and is empty", fix, paths=emptied)
        else:
            first, *rest = meant_for(analysis.inventory.platform, options)
            others = f", nor does {' or '.join(rest)}" if rest else ""
            yield Problem(first, f"is required, and does not ship{others}")


@check(
    "unreadable-file",
    """A file is empty, cut short, a Git LFS pointer, or not what its name says.

    So is one with zeros where a table or text should be, as an interrupted copy leaves it; a bundle
    that does not decompress to the size and hash in its header; and a PE file with a wrong
    checksum. That is a warning for an unsigned file, which a tool may have edited. A script, or a
    Linux file with no extension, is taken for a program if it lies in `bin`, `sbin` or `libexec`
    or at the top with execute permission. Of several sources,
    one that cannot be read at all is reported here.

    Users see: a load error or a crash when the file is first used

    Fix: copy or build the file again
    """,
    of="files",
    also_in=["bundles", "dlls", "inspect", "diff"],
)
def unreadable_file(analysis: Analysis) -> Iterator[Problem]:
    for file in analysis.files:
        if file.error:
            yield Problem(COMMON, file.error, paths=[file.path])
        elif file.doubt:
            yield Problem(COMMON, file.doubt, severity="warning", paths=[file.path])
    for file in _lost_programs(analysis.inventory):
        fault = "starts with zeros or is cut short" if file.size else "is empty"
        yield Problem(COMMON, f"it should be a program, and {fault}", paths=[file.path])


def _lost_programs(tree: Inventory) -> Iterator[File]:
    """Yield the files that hold nothing to run, though their place or mode says that they do."""
    may_be_linux = tree.platform is LINUX or not tree.modules
    paths = (each.path for each in tree.links if _is_in_program_folder(each.path))
    linked = {file.path for file in map(tree.find, paths) if file}
    for file in tree.files:
        if file.error or (file.size and not file.is_blank):
            continue
        # Some file systems make every file executable, so deeper down a mode says too little.
        has_mode = (file.mode or 0) & 0o111 and (file.size or not file.folder)
        is_run = _is_in_program_folder(file.path) or file.path in linked or has_mode
        is_linux_program = may_be_linux and _LINUX_PROGRAM.fullmatch(file.name)
        if is_run and (is_linux_program or _SCRIPT.fullmatch(file.name)):
            yield file


def _is_in_program_folder(path: str) -> bool:
    return name_of(folder_of(path)) in _PROGRAM_FOLDERS


@check(
    "file-content",
    """A file is absent, or differs from its `[[content]]` rule: the digest, or a text in it.

    `diff --fail-on-change` reports under this check that files differ between its two sides.

    Users see: whatever the pin was made to prevent, such as a patch that was not applied

    Fix: ship the expected file, or update the [[content]] rule
    """,
    of="install",
)
def file_content(analysis: Analysis) -> Iterator[Problem]:
    heed_case = analysis.tree.platform.heeds_case
    for rule in analysis.rules.content:
        files = [file for file in analysis.files if rule.path.matches(file.path, heed_case)]
        if not files:
            yield Problem(rule.path, "is pinned by a [[content]] rule, and does not ship")
        for file in files:
            faults = [f"lacks {text!r}" for text in rule.contains if text not in file.found]
            faults += [f"contains {text!r}" for text in rule.lacks if text in file.found]
            if rule.sha256 and rule.sha256.lower() != file.sha256:
                faults.append(f"has the SHA-256 {file.sha256}, not {rule.sha256.lower()}")
            if faults:
                yield Problem(file.path, "; ".join(faults))


@check(
    "checksum-mismatch",
    """A wheel's `RECORD`, or a checksum or manifest beside an archive, disagrees with it.

    Users see: an installer or a checksum test rejects the download

    Fix: write the checksums last, after every change to the files
    """,
    of="files",
)
def checksum_mismatch(analysis: Analysis) -> Iterator[Problem]:
    for mismatch in analysis.inventory.mismatches:
        yield Problem(COMMON, mismatch.reason, severity=mismatch.severity, paths=[mismatch.path])


@check(
    "license-missing",
    """ROCm's libraries ship, and the tree has no licence or notice file at all (a note).

    It also names each library that `deploy` takes and for which it finds no licence in the SDK.

    Users see: nothing, but those licences ask that their text goes with the binaries

    Fix: copy them from the SDK's share/doc, as sdkverify deploy does
    """,
)
def license_missing(analysis: Analysis) -> Iterator[Problem]:
    tree = analysis.inventory
    paths = [file.path for file, _ in tree.modules if is_rocm_library(file.path)]
    if paths and tree.kind != "file" and not any(is_licence(file.path) for file in tree.files):
        message = "ROCm's libraries ship with no licence or notice file"
        fix = "ship each component's licence; an SDK has them in share/doc"
        yield Problem(COMMON, message, fix, "note", paths)


@license_missing.also_of("plan")
def _deployed_without(plan: "Plan") -> Iterator[Problem]:
    if plan.deployment:
        licences = plan.deployment.sdks.licences
        taken = (item for item in plan.items.values() if item.is_deployed and item.file.module)
        paths = [item.file.path for item in taken if not licences(item.origin.file)]
        message = "taken with no licence, since none was found for it in --from"
        fix = "add its licence to the application's own files"
        yield Problem(COMMON, message, fix, "note", paths)
