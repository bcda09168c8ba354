"""Checks of how device code is bundled and compressed."""

from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.coverage import code_by_arch
from sdkverify.analysis.loadable import why_not_zstd
from sdkverify.checks.registry import ARCHS, COMMON, Problem, check
from sdkverify.model import Bundle, File
from sdkverify.rocm.archs import is_named, runs_on
from sdkverify.rocm.device_code import fault_in
from sdkverify.rocm.tensile import is_built_uncompressed

_UNCOMPRESSED = {"bundle": "an uncompressed bundle", "elf": "a raw ELF code object"}


def is_judged(file: File, bundle: Bundle) -> bool:
    """Say whether a required compression method applies to a bundle.

    It does to every CCOB, and to the .co files that upstream compresses.
    """
    return bundle.container == "ccob" or (file.is_co and not is_built_uncompressed(file.name))


@check(
    "bundle-compression",
    """A bundle is not compressed as `bundles.compression` or `bundles.ccob_version` requires.

    Every CCOB is judged, standalone or embedded, and every `*.co` file. What upstream builds
    uncompressed is exempt: `*.hsaco`, `extop_*.co`, `rr_custom_kernels_*.co`, and plain bundles
    inside host binaries. Where comgr reads zstd, `--shrink` mends it without a rebuild.

    Users see: a download that can be three times the size

    Fix: build LLVM with LLVM_ENABLE_ZSTD=FORCE_ON, then rebuild the libraries with that bundler
    """,
    also_in=["bundles"],
)
def bundle_compression(analysis: Analysis) -> Iterator[Problem]:
    method, version = analysis.rules.bundles.compression, analysis.rules.bundles.ccob_version
    bundles = [(file, bundle) for file in analysis.files for bundle in file.all_bundles]
    if method:
        wrong = [(f, b) for f, b in bundles if is_judged(f, b) and b.compression != method]
        fix = _remedy(analysis, method, {file.path for file, _ in wrong})
        for file, bundle in wrong:
            found = _UNCOMPRESSED.get(bundle.container, f"compressed with {bundle.compression}")
            yield Problem(COMMON, f"NOT {method.upper()}: {found}", fix, paths=[file.path])
    for file, bundle in bundles:
        if version and bundle.ccob_version not in (None, version):
            message = f"CCOB v{bundle.ccob_version}, not v{version}"
            fix = f"rebuild with COMPRESSED_BUNDLE_FORMAT_VERSION={version}"
            yield Problem(COMMON, message, fix, paths=[file.path], causes=["ccob_version"])


def _remedy(analysis: Analysis, method: str, paths: set[str]) -> str:
    """Return how to get these files compressed with `method`, or "" for the usual fix."""
    if method != "zstd":
        return "rebuild with a bundler that writes zlib"
    rebuild = "build LLVM with LLVM_ENABLE_ZSTD=FORCE_ON and rebuild the libraries"
    if analysis.rules.trim.shrink:
        return ""
    files = [analysis.inventory.at(path) for path in paths]
    if any(bundle.ccob_version for file in files for bundle in file.code_in_data):
        return ""
    if _can_shrink(analysis, files, assume_zstd=False):
        return f"pack with --shrink (trim.shrink), which takes seconds; or {rebuild}"
    if _can_shrink(analysis, files, assume_zstd=True):
        return f"if users' comgr reads zstd, pack with --shrink --assume-zstd; or {rebuild}"
    return ""


def _can_shrink(analysis: Analysis, files: list[File], assume_zstd: bool) -> bool:
    """Say whether the runtime would read every bundle of these files as zstd."""
    wanted = analysis.rules.package.archs
    return not any(
        why_not_zstd(file, bundle.entries, analysis.runtimes.of(file), wanted, assume_zstd)
        for file in files
        for bundle in file.bundles
    )


@check(
    "bundle-entry",
    """A bundle entry has an ID that the runtime never asks for, and no other serves its arch.

    The ID selects the code, whatever the ELF header says. A bundler that does not know an arch
    leaves the processor out of the ID, with no warning. For a HIP bundle among a module's data this
    is a warning, since the module may take it apart by itself.

    Users see: hipErrorNoBinaryForGpu or hipErrorInvalidImage on that GPU

    Fix: bundle it with an LLVM that knows the arch, as hipv4-amdgcn-amd-amdhsa--ARCH
    """,
    also_in=["bundles", "diff"],
)
def bundle_entry(analysis: Analysis) -> Iterator[Problem]:
    for file in analysis.files:
        for bundle in file.bundles:
            yield from _unserved(file, bundle)
        for bundle in file.code_in_data:
            if any(entry.id.startswith("hip") for entry in bundle.entries):
                yield from (each._replace(severity="warning") for each in _unserved(file, bundle))


def _unserved(file: File, bundle: Bundle) -> Iterator[Problem]:
    """Yield each arch of a bundle for which no entry has an ID that the runtime asks for."""
    if bundle.container == "elf":
        return
    verdicts = {e: fault_in(e.id, bundle.container == "ccob") for e in bundle.entries}
    served = {entry.arch for entry, fault in verdicts.items() if not fault}
    for entry, fault in verdicts.items():
        if is_named(entry.arch) and not runs_on(served, entry.arch):
            message = f"the runtime finds no code for {ARCHS}: the ID {entry.id} {fault}"
            yield Problem(COMMON, message, paths=[file.path], archs=[entry.arch])


@check(
    "bundle-count",
    """A library has more `.co` files for one arch than `bundles.max_per_arch`.

    Users see: a larger download, usually because a build ignored its list of kernels

    Fix: build fewer kernels, add a [[keep_tensile]] rule, or raise bundles.max_per_arch
    """,
    also_in=["bundles"],
)
def bundle_count(analysis: Analysis) -> Iterator[Problem]:
    most = analysis.rules.bundles.max_per_arch
    if most is None:
        return
    groups = defaultdict(list)
    for file in (file for file in analysis.files if file.is_co):
        for arch in code_by_arch(*file.bundles):
            groups[analysis.coverage.library_of(file), arch].append(file.path)
    for (library, arch), paths in groups.items():
        if len(paths) > most:
            message = f"{library} has {len(paths)} .co files for {arch}; the limit is {most}"
            yield Problem(COMMON, message, paths=paths, archs=[arch])
