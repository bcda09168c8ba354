"""Checks that the HIP runtime's parts are of one release, and can load the code that ships."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from sdkverify.analysis import Analysis
from sdkverify.analysis.aotriton import mismatched_images
from sdkverify.analysis.coverage import has_kernels
from sdkverify.analysis.families.comgr import Comgr
from sdkverify.analysis.loadable import Gap, doubtful_gpu, gaps
from sdkverify.analysis.runtimes import Runtime
from sdkverify.analysis.versions import (
    release_of,
    runtimes_in,
    stated_versions,
    version_files,
)
from sdkverify.base import names
from sdkverify.base.text import format_version
from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.model import Bundle, File
from sdkverify.results import Severity
from sdkverify.rocm import libraries
from sdkverify.rocm.aotriton import is_config
from sdkverify.rocm.archs import runs_on, serves_any
from sdkverify.rocm.libraries import is_dll_of, major_minor
from sdkverify.rocm.platforms import PLATFORMS
from sdkverify.rocm.runtimes import FALLBACKS

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.planning.plan import Plan


class _Fault(NamedTuple):
    """What one runtime cannot load of a file, or may be unable to."""

    severity: Severity
    message: str


_GRAVEST_FIRST: tuple[Severity, ...] = ("error", "warning", "note")
_UNUSABLE_IMAGES = "the library cannot use these files, and fails when it first needs one"


@check(
    "bundle-runtime",
    """The runtime that will load some device code cannot read it in the form that it has.

    That runtime is the one that the code's module, or the library that reads it, imports. HIP reads
    compressed bundles from 6.2 on, and code objects of version 6 from 6.3. It reads generic targets
    and SPIR-V from 6.4, but in compressed bundles only from 7.0 and 7.2. CCOB v1 crashes it, and a
    kpack-split library needs a runtime that imports `rocm_kpack`. The strings in the runtime's
    comgr show its codecs and CCOB versions.

    It is a warning when other entries serve the GPUs or the fact is unconfirmed. It is a note when
    the answer depends on a version or a comgr that the tree does not show, and for compressed
    gfx906 code, which probably fails on Windows.

    Users see: hipErrorInvalidImage or a crash at the first kernel launch

    Fix: build comgr and the bundler from the same LLVM, with the same codecs
    """,
    also_in=["diff"],
)
def bundle_runtime(analysis: Analysis) -> Iterator[Problem]:
    yield from _too_new(analysis)
    compressed = [file for file in analysis.files if _compressed_bundles(file)]
    old = [file.path for file in compressed if any(b.ccob_version == 1 for b in file.bundles)]
    fault = "CCOB v1, whose header the HIP runtime misreads"
    yield Problem(COMMON, fault, "rebundle with LLVM 19 or later", paths=old)
    yield from _doubtful_gpus(analysis, compressed)
    yield from _codecs(analysis, compressed)


def _compressed_bundles(file: File) -> list[Bundle]:
    return [bundle for bundle in file.bundles if bundle.ccob_version]


def _too_new(analysis: Analysis) -> Iterator[Problem]:
    """Report the code that is newer than its runtime, once for each runtime and severity."""
    users = defaultdict[tuple[Runtime, Severity], dict[str, str]](dict)
    for file in analysis.files:
        if (file.bundles or file.marker) and (found := _fault_of(analysis, file)):
            runtime, fault = found
            users[runtime, fault.severity][file.path] = fault.message
    for (runtime, severity), by_path in users.items():
        message = "; ".join(sorted(set(by_path.values())))
        if runtime.file:
            fix = "ship the runtime of the release that built this code"
            yield Problem(runtime.name, message, fix, severity, needed_by=list(by_path))
        else:
            message = f"{runtime.name or 'the runtime'} comes from the user's machine: {message}"
            fix = "ship a runtime that reads it, or build for each GPU with --no-offload-compress"
            yield Problem(names.common_path(by_path), message, fix, severity, paths=list(by_path))


def _fault_of(analysis: Analysis, file: File) -> tuple[Runtime, _Fault] | None:
    """Return the gravest fault that a file's runtimes have with it, and which runtime has it.

    Where it is not known which runtime loads the file, a fault that only some have is a note. An
    error needs kernels to lose, and a runtime that the tree names.
    """
    runtimes = analysis.runtimes.of(file)
    found = [(each, fault) for each in runtimes for fault in _faults(analysis, each, file)]
    if not found:
        return None
    runtime, fault = min(found, key=lambda pair: _GRAVEST_FIRST.index(pair[1].severity))
    failing = {each.name for each, its in found if its.severity != "note"}
    if len(failing) < len(runtimes) and not analysis.runtimes.of_owners(file):
        return runtime, fault._replace(severity="note")
    if fault.severity == "error" and not (runtime.name and has_kernels(file)):
        return runtime, fault._replace(severity="warning")
    return runtime, fault


def _faults(analysis: Analysis, runtime: Runtime, file: File) -> Iterator[_Fault]:
    """Yield what one runtime cannot load of a file, or may be unable to."""
    module = runtime.file.module if runtime.file and file.marker else None
    if module and not any(is_dll_of(dll.name, libraries.KPACK) for dll in module.imports):
        library = PLATFORMS[module.platform].library
        yield _Fault("error", f"has no kpack support, so it finds no code for a split {library}")
    for bundle in file.bundles:
        for gap in gaps(runtime.releases, bundle.entries, bundle.container == "ccob"):
            form, since = gap.form.name, format_version(gap.form.since)
            if gap.verdict == "no":
                is_needed = _is_needed(gap, bundle, analysis.rules.package.archs)
                message = f"{runtime.releases} reads no {form}"
                yield _Fault("error" if is_needed else "warning", message)
            elif gap.verdict == "unconfirmed":
                yield _Fault("warning", f"HIP before {since} is not known to read {form}")
            elif runtime.name:
                yield _Fault(
                    "note", f"its version is unknown, and HIP reads {form} from {since} on"
                )


def _is_needed(gap: Gap, bundle: Bundle, wanted: Collection[str]) -> bool:
    """Say whether some GPU is certain to need the entries of a bundle that cannot be read.

    The runtime takes generic code and SPIR-V only for a GPU that has no code of its own.
    """
    if gap.form not in FALLBACKS:
        return True
    others = {entry.arch for entry in bundle.entries} - gap.archs
    if not wanted:
        return not others
    return any(serves_any(gap.archs, [arch]) and not runs_on(others, arch) for arch in wanted)


def _doubtful_gpus(analysis: Analysis, compressed: list[File]) -> Iterator[Problem]:
    wanted = analysis.rules.package.archs
    for file in compressed:
        entries = [entry for bundle in _compressed_bundles(file) for entry in bundle.entries]
        if gpu := doubtful_gpu(file, entries, analysis.runtimes.of(file), wanted):
            message = f"compressed code for {gpu} probably does not load on Windows"
            fix = "test on that GPU, or build with --no-offload-compress"
            yield Problem(COMMON, message, fix, "note", [file.path])


def _codecs(analysis: Analysis, compressed: list[File]) -> Iterator[Problem]:
    """Check that the comgr of each compressed file's runtime can decompress it."""
    needing = defaultdict[Comgr, dict[str, list[str]]](lambda: defaultdict(list))
    unjudged = []
    for file in compressed:
        features = set()
        for bundle in _compressed_bundles(file):
            features |= {f"ccob-v{bundle.ccob_version}", bundle.compression}
        runtimes = analysis.runtimes.of(file)
        for comgr in dict.fromkeys(comgr for runtime in runtimes for comgr in runtime.comgrs):
            for feature in features:
                needing[comgr][feature].append(file.path)
        if not any(runtime.comgrs for runtime in runtimes):
            unjudged.append(file.path)
    for comgr, by_feature in needing.items():
        yield from _judge_comgr(comgr, by_feature)
    if unjudged:
        message = (
            "no readable comgr ships for its runtime, so whether that reads the bundles is unknown"
        )
        yield Problem(names.common_path(unjudged), message, severity="note")


def _judge_comgr(comgr: Comgr, needing: dict[str, list[str]]) -> Iterator[Problem]:
    """Report what a comgr lacks of the codecs and CCOB versions that these files need."""
    path, clues = comgr.path, comgr.clues
    severity: Severity = "error" if comgr.is_certain else "warning"
    unknown = []
    for codec in sorted(needing.keys() & {"zstd", "zlib"}):
        if f"no-{codec}" in clues:
            message = f"was built without {codec}, so it cannot read the {codec} bundles"
            yield Problem(
                path, message, severity=severity, needed_by=needing[codec], causes=[codec]
            )
        elif codec not in clues:
            unknown.append(codec)
    if "ccob-v3" in needing and "ccob-v3" not in clues and "ccob" in clues:
        fix = "ship a newer comgr, or bundle with COMPRESSED_BUNDLE_FORMAT_VERSION=2"
        yield Problem(
            path, "reads CCOB v2, but not v3", fix, severity, needed_by=needing["ccob-v3"]
        )
    elif not clues & {"ccob", "ccob-v3"}:
        unknown.append("CCOB")
    if unknown:
        message = f"whether it reads {' and '.join(unknown)} is unknown: its strings do not say"
        yield Problem(path, message, severity="note")


@check(
    "version-mismatch",
    """The files that state the HIP version, or the ROCm version, disagree in major or minor.

    So may amdhip64 with them, or with a hiprtc beside it, by its version resource or, on Linux, its
    file's name. ROCm's and HIP's versions may differ from each other.
    A `--version` or `--version-file` that the tree
    contradicts is a warning. AOTriton's images must be of the release that its `config.h` states.

    In a release, so is a part that was not packed with the others, or a wheel that another pins to
    a different version.

    Users see: a crash in hiprtc, or clang and the headers assume different releases

    Fix: install into an empty prefix, so that no file of another release is left
    """,
    also_in=["inspect"],
)
def version_mismatch(analysis: Analysis) -> Iterator[Problem]:
    for mismatch in mismatched_images(analysis.inventory):
        yield Problem(mismatch.path, mismatch.reason, symptom=_UNUSABLE_IMAGES)
    for (product, prefix), files in version_files(analysis.inventory).items():
        first, title = files[0], "ROCm" if product == "rocm" else "HIP"
        for file in files[1:]:
            if major_minor(file.version) != major_minor(first.version):
                message = f"says {title} {file.version}, but {first.path} says {first.version}"
                yield Problem(file.path, message, paths=[file.path, first.path])
        if product == "hip":
            folder = prefix + analysis.inventory.platform.library_folder
            yield from _against_runtimes(analysis, first, major_minor(first.version), folder)
    for file, _ in analysis.inventory.modules:
        if is_dll_of(file.path, libraries.HIPRTC):
            release = release_of(file, analysis.inventory)
            yield from _against_runtimes(analysis, file, release, file.folder)


def _against_runtimes(
    analysis: Analysis, file: File, release: libraries.MajorMinor | None, folder: str
) -> Iterator[Problem]:
    """Report a file whose HIP version is that of no amdhip64 in a folder, if all state theirs."""
    fold = analysis.inventory.platform.fold
    stated = {
        runtime.path: runtime.module.version or runtime.name.partition(".so.")[2]
        for runtime in runtimes_in(analysis.inventory)
        if runtime.module and fold(runtime.folder) == fold(folder)
    }
    known = stated and all(map(major_minor, stated.values()))
    if release and known and release not in map(major_minor, stated.values()):
        path, version = min(stated.items())
        message = f"is of HIP {release[0]}.{release[1]}, but {path} is of {version}"
        yield Problem(file.path, message, paths=[file.path, path])


@version_mismatch.also_of("plan")
def _of_plan(plan: "Plan") -> Iterator[Problem]:
    yield from _deployed_images(plan)
    yield from _against_label(plan)


def _deployed_images(plan: "Plan") -> Iterator[Problem]:
    """Report the AOTriton images that were taken from an SDK whose header, which stays behind,
    states another release."""
    if not plan.deployment:
        return
    taken = {i.origin.file.path: path for path, i in plan.items.items() if i.is_deployed}
    sdk = plan.deployment.sdks.merged.tree
    judged = sdk.with_files(f for f in sdk.files if f.path in taken or is_config(f.path))
    reported = {mismatch.path for mismatch in mismatched_images(plan.tree)}
    for mismatch in mismatched_images(judged):
        if (path := taken[mismatch.path]) not in reported:
            yield Problem(path, f"in --from, it {mismatch.reason}", symptom=_UNUSABLE_IMAGES)


def _against_label(plan: "Plan") -> Iterator[Problem]:
    """Warn if the version that the user gave for the archive's name is not the tree's.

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
    also_in=["dlls"],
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
