"""Checks of single files: that they are there, readable and as expected."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.checks.registry import Problem, check, grouped
from sdkverify.policy.rules import Rules
from sdkverify.sdk import Sdk
from sdkverify.sdk.versions import major_minor, version_files


@check("required-file")
def required_file(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """No file matches a pattern in `require.files`.

    Users see: a compiler, header or library that is not there when their build asks for it

    Fix: ship it, or correct require.files if upstream renamed it
    """
    for options in filter(None, rules.require.files):
        if not any(options.matches(file.path) for file in sdk.files):
            others = f", nor does {' or '.join(options[1:])}" if options[1:] else ""
            yield Problem(options[0], f"is required, and does not ship{others}")


@check("unreadable-file")
def unreadable_file(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A file is empty, cut short, a Git LFS pointer, or not what its name says.

    With `--deep`, so is a bundle that does not decompress to the size and hash in its header.

    Users see: a load error or a crash when the file is first used

    Fix: copy or build the file again; for an LFS pointer, run git lfs pull
    """
    by_cause = defaultdict(list)
    for file in sdk.files:
        if file.error:
            by_cause[file.error].append(file.path)
    yield from grouped(by_cause)


@check("file-content")
def file_content(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A file is absent, or differs from its `[[content]]` rule: the digest, or a text in it.

    Users see: whatever the pin was made to prevent, such as a patch that was not applied

    Fix: ship the expected file, or update the [[content]] rule
    """
    for rule in rules.content:
        files = [file for file in sdk.files if rule.path.matches(file.path)]
        if not files:
            yield Problem(rule.path, "is pinned by a [[content]] rule, and does not ship")
        for file in files:
            faults = [f"lacks {text!r}" for text in rule.contains if text not in file.found]
            faults += [f"contains {text!r}" for text in rule.lacks if text in file.found]
            if rule.sha256 and rule.sha256.lower() != file.sha256:
                faults.append(f"has the SHA-256 {file.sha256}, not {rule.sha256.lower()}")
            if faults:
                yield Problem(file.path, "; ".join(faults))


@check("version-mismatch")
def version_mismatch(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """The files that state the HIP version, or the ROCm version, disagree in major or minor.

    ROCm's and HIP's versions may differ from each other. A `--version` or `--version-file` that
    the tree contradicts is a warning.

    Users see: clang and the headers assume different releases; bug reports name the wrong one

    Fix: install into an empty prefix, so that no file of another release is left
    """
    for (product, _), files in version_files(sdk.inventory).items():
        first = files[0]
        for file in files[1:]:
            if major_minor(file.version) != major_minor(first.version):
                title = "ROCm" if product == "rocm" else "HIP"
                message = f"says {title} {file.version}, but {first.path} says {first.version}"
                yield Problem(file.path, message, paths=[file.path, first.path])
    own = [sdk.versions.hip] if sdk.label_is_hip else [sdk.versions.rocm, sdk.versions.hip]
    stated = list(filter(None, own))
    if major_minor(sdk.label) and stated and major_minor(sdk.label) not in map(major_minor, stated):
        yield Problem(
            ".",
            f"the archive will be named {sdk.label}, but the tree says {stated[0]}",
            "pass the right version, or none to take the tree's",
            "warning",
            symptom="an archive that holds another release than its name says",
        )
