"""Checks that the HIP runtime's parts are of one release, and can load the code that ships."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sdkverify.analysis import Analysis
from sdkverify.analysis.coverage import has_kernels
from sdkverify.analysis.families.comgr import abilities, comgrs_in_use
from sdkverify.analysis.versions import (
    release_of,
    runtime_releases,
    runtimes_in,
    stated_versions,
    version_files,
)
from sdkverify.base import names
from sdkverify.checks.registry import Problem, check, grouped
from sdkverify.model import Clue, File
from sdkverify.results import Severity
from sdkverify.rocm import libraries
from sdkverify.rocm.libraries import is_dll_of, major_minor

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan


@check(
    "bundle-runtime",
    """The shipped runtime cannot load the shipped device code.

    comgr decompresses bundles, and the strings in it show which codecs and CCOB versions it has;
    where they show nothing, the finding is a note. CCOB v1 crashes every runtime that reads
    CCOB, and runtimes before HIP 6.2 read none. Code objects of version 6 need HIP 6.3, and a
    kpack-split DLL needs a runtime that imports `rocm_kpack.dll`.

    Users see: hipErrorInvalidImage or a crash at the first kernel launch

    Fix: build comgr and the bundler from the same LLVM, with the same codecs
    """,
)
def bundle_runtime(analysis: Analysis) -> Iterator[Problem]:
    yield from _too_new(analysis, runtimes_in(analysis.inventory))
    needing = defaultdict(list)
    for file in analysis.files:
        for bundle in file.bundles:
            if bundle.ccob_version:
                for feature in ("ccob", f"ccob-v{bundle.ccob_version}", bundle.compression):
                    needing[feature].append(file.path)
    if not needing:
        return
    if old := needing.get("ccob-v1"):
        fault = {"CCOB v1, whose header the HIP runtime misreads": old}
        yield from grouped(fault, "rebundle with LLVM 19 or later")
    comgrs = comgrs_in_use(analysis.inventory, analysis.graph.needs)
    for comgr in comgrs:
        yield from _judge_comgr(
            comgr, abilities(comgr, analysis.inventory, analysis.graph.needs), needing
        )
    if not comgrs:
        message = "no readable comgr ships, so whether users' runtime reads the bundles is unknown"
        yield Problem(names.common_path(needing["ccob"]), message, severity="note")


def _too_new(analysis: Analysis, runtimes: list[File]) -> Iterator[Problem]:
    """A module is judged against the runtime that it imports, and loose code against any."""
    releases = runtime_releases(analysis.inventory, analysis.hip_version)
    users = defaultdict[tuple[str, Severity], dict[str, str]](dict)
    for file in (file for file in analysis.files if file.bundles or file.marker):
        imports = [
            need for need in analysis.graph.of(file.path) if is_dll_of(need.name, libraries.HIP)
        ]
        imported = {target for need in imports for target in need.targets}
        options = [runtime for runtime in runtimes if runtime.path in imported or not imports]
        faults = [_cannot_load(each, releases.get(each.path), file) for each in options]
        if options and all(faults) and not file.is_host_elf:
            severity: Severity = "error" if has_kernels(file) else "warning"
            users[options[0].path, severity][file.path] = faults[0]
    for (runtime, severity), by_path in users.items():
        message = "; ".join(sorted(set(by_path.values())))
        fix = "ship the runtime of the release that built this code"
        yield Problem(runtime, message, fix, severity, needed_by=list(by_path))


def _cannot_load(runtime: File, release: libraries.Release | None, file: File) -> str:
    imports = runtime.module.imports if runtime.module else ()
    if file.marker and not any(is_dll_of(dll.name, libraries.KPACK) for dll in imports):
        return "has no kpack support, so it finds no code for a split DLL"
    if release is None:
        return ""
    hip = f"HIP {release[0]}.{release[1]}"
    if release < libraries.READS_CCOB_SINCE and any(bundle.ccob_version for bundle in file.bundles):
        return f"{hip} reads no compressed bundles"
    for version in {entry.code_version for bundle in file.bundles for entry in bundle.entries}:
        since = libraries.CODE_VERSION_SINCE.get(version)
        if since and release < since:
            return f"{hip} reads no code objects of version {version}"
    return ""


def _judge_comgr(comgr: File, clues: set[Clue], needing: dict[str, list[str]]) -> Iterator[Problem]:
    unknown = []
    for codec in sorted(needing.keys() & {"zstd", "zlib"}):
        if f"no-{codec}" in clues:
            message = f"was built without {codec}, so it cannot read the {codec} bundles"
            yield Problem(comgr.path, message, needed_by=needing[codec])
        elif codec not in clues:
            unknown.append(codec)
    if "ccob-v3" in needing and "ccob-v3" not in clues and "ccob" in clues:
        fix = "ship a newer comgr, or bundle with COMPRESSED_BUNDLE_FORMAT_VERSION=2"
        yield Problem(comgr.path, "reads CCOB v2, but not v3", fix, needed_by=needing["ccob-v3"])
    elif not clues & {"ccob", "ccob-v3"}:
        unknown.append("CCOB")
    if unknown:
        message = f"whether it reads {' and '.join(unknown)} is unknown: its strings do not say"
        yield Problem(comgr.path, message, severity="note")


@check(
    "version-mismatch",
    """The files that state the HIP version, or the ROCm version, disagree in major or minor.

    So may amdhip64's version resource with them, or with a hiprtc beside it. ROCm's and HIP's
    versions may differ from each other. A `--version` or `--version-file` that the tree
    contradicts is a warning.

    Users see: a crash in hiprtc, or clang and the headers assume different releases

    Fix: install into an empty prefix, so that no file of another release is left
    """,
)
def version_mismatch(analysis: Analysis) -> Iterator[Problem]:
    for (product, prefix), files in version_files(analysis.inventory).items():
        first, title = files[0], "ROCm" if product == "rocm" else "HIP"
        for file in files[1:]:
            if major_minor(file.version) != major_minor(first.version):
                message = f"says {title} {file.version}, but {first.path} says {first.version}"
                yield Problem(file.path, message, paths=[file.path, first.path])
        if product == "hip":
            yield from _against_runtimes(
                analysis, first, major_minor(first.version), f"{prefix}bin"
            )
    for file, _ in analysis.inventory.modules:
        if is_dll_of(file.path, libraries.HIPRTC):
            yield from _against_runtimes(analysis, file, release_of(file), file.folder)


def _against_runtimes(
    analysis: Analysis, file: File, release: libraries.Release | None, folder: str
) -> Iterator[Problem]:
    """Report a file whose release is that of no amdhip64 in the folder, if each states one."""
    stated = {
        runtime.path: runtime.module.version
        for runtime in runtimes_in(analysis.inventory)
        if runtime.module and runtime.folder.lower() == folder.lower()
    }
    known = stated and all(stated.values())
    if release and known and release not in map(major_minor, stated.values()):
        path, version = min(stated.items())
        message = f"is of HIP {release[0]}.{release[1]}, but {path} is of {version}"
        yield Problem(file.path, message, paths=[file.path, path])


@version_mismatch.also_of("plan")
def _against_label(plan: "Plan") -> Iterator[Problem]:
    """Hold the version that the user gave against the tree's.

    An application is named for its own version, so only version files count against --version.
    """
    if not plan.label:
        return
    in_files = stated_versions(plan.untrimmed.inventory)
    versions = [plan.versions.hip] if plan.label.is_hip else [in_files.rocm, in_files.hip]
    given, stated = major_minor(plan.label.version), list(filter(None, versions))
    if given and stated and given not in map(major_minor, stated):
        yield Problem(
            ".",
            f"the archive will be named {plan.label.version}, but the tree says {stated[0]}",
            "pass the right version, or none to take the tree's",
            "warning",
            symptom="an archive that holds another release than its name says",
        )


@check(
    "dll-suffix",
    """A DLL listed in `dlls.suffixed` does not carry the tree's HIP major and minor version.

    HIP 7.13 may be spelt `0713` or `07013`. The ROCm version plays no part.

    Users see: the driver's DLL of the same name, or one of another release, is loaded instead

    Fix: rebuild it with this HIP version in its name (for comgr, set COMGR_DLL_NAME)
    """,
)
def dll_suffix(analysis: Analysis) -> Iterator[Problem]:
    hip = major_minor(analysis.hip_version)
    for stem in dict.fromkeys(analysis.rules.dlls.suffixed):
        right = libraries.suffixes_for(libraries.library_of(stem), hip) if hip else ()
        for path, suffix in suffixed_dlls(analysis, stem):
            if hip and suffix not in right:
                found = f"has the suffix {suffix}" if suffix else "has no suffix"
                yield Problem(
                    path, f"{found}; HIP {hip[0]}.{hip[1]} calls for {stem}{right[0]}.dll"
                )
            elif not hip and not suffix:
                yield Problem(path, "has no suffix")
            elif not hip:
                message = f"the tree states no HIP version, so whether {suffix} is right is unknown"
                yield Problem(path, message, severity="note")


def suffixed_dlls(analysis: Analysis, stem: str) -> list[tuple[str, str]]:
    """Return the DLLs that are a build of `stem`, each with what follows that in its name."""
    found = ((file.path, libraries.tail_after(stem, file.name)) for file in analysis.files)
    return [(path, tail) for path, tail in found if tail is not None]
