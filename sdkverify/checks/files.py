"""Checks of single files: that they are there, readable and as expected."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.base.globs import Globs
from sdkverify.checks.registry import Problem, check, grouped
from sdkverify.rocm.layout import is_licence
from sdkverify.rocm.libraries import is_rocm_library
from sdkverify.rocm.platforms import meant_for


@check(
    "required-file",
    """No file matches a pattern in `require.files`.

    In a list of alternatives that has `*.so` too, `*.exe` stands for a program of either system.

    Users see: a compiler, header or library that is not there when their build asks for it

    Fix: ship it, or correct require.files if upstream renamed it
    """,
)
def required_file(analysis: Analysis) -> Iterator[Problem]:
    required = Globs(glob for options in analysis.rules.require.files for glob in options)
    met = required.matched_by(
        [*(file.path for file in analysis.files), *analysis.inventory.aliases]
    )
    for options in filter(None, analysis.rules.require.files):
        if {"*.exe", "*.so"} <= set(options) and any(file.is_exe for file in analysis.files):
            continue
        if met.isdisjoint(options):
            first, *rest = meant_for(analysis.inventory.platform, options)
            others = f", nor does {' or '.join(rest)}" if rest else ""
            yield Problem(first, f"is required, and does not ship{others}")


@check(
    "unreadable-file",
    """A file is empty, cut short, a Git LFS pointer, or not what its name says.

    So is one with zeros where a table or text should be, as an interrupted copy leaves it. `--deep`
    and `pack` read every byte, and add a bundle that does not decompress to the size and hash in
    its header, and a PE file with a wrong checksum. That is a warning for an unsigned file, which
    a tool may have edited.

    Users see: a load error or a crash when the file is first used

    Fix: copy or build the file again; for an LFS pointer, run git lfs pull
    """,
)
def unreadable_file(analysis: Analysis) -> Iterator[Problem]:
    errors, doubts = defaultdict(list), defaultdict(list)
    for file in analysis.files:
        if file.error:
            errors[file.error].append(file.path)
        elif file.doubt:
            doubts[file.doubt].append(file.path)
    yield from grouped(errors)
    yield from grouped(doubts, severity="warning")


@check(
    "file-content",
    """A file is absent, or differs from its `[[content]]` rule: the digest, or a text in it.

    `diff --fail-on-change` reports under this check that files differ between its two sides.

    Users see: whatever the pin was made to prevent, such as a patch that was not applied

    Fix: ship the expected file, or update the [[content]] rule
    """,
)
def file_content(analysis: Analysis) -> Iterator[Problem]:
    for rule in analysis.rules.content:
        files = [file for file in analysis.files if rule.path.matches(file.path)]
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
)
def checksum_mismatch(analysis: Analysis) -> Iterator[Problem]:
    faults = defaultdict(list)
    for mismatch in analysis.inventory.mismatches:
        faults[mismatch.reason, mismatch.severity].append(mismatch.path)
    for (reason, severity), paths in faults.items():
        yield from grouped({reason: paths}, severity=severity)


@check(
    "license-missing",
    """ROCm's libraries ship, and the tree has no licence or notice file at all (a note).

    Users see: nothing, but those licences ask that their text goes with the binaries

    Fix: copy them from the SDK's share/doc, as sdkverify deploy does
    """,
)
def license_missing(analysis: Analysis) -> Iterator[Problem]:
    paths = [file.path for file, _ in analysis.inventory.modules if is_rocm_library(file.path)]
    if (
        paths
        and analysis.inventory.kind != "file"
        and not any(is_licence(f.path) for f in analysis.files)
    ):
        fault = {"ROCm's libraries ship with no licence or notice file": paths}
        yield from grouped(
            fault, "ship each component's licence; an SDK has them in share/doc", "note"
        )
