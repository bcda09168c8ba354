"""Checks of how device code is bundled and compressed."""

import re
from collections import defaultdict
from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.checks.registry import Problem, check, grouped
from sdkverify.model import Bundle, File
from sdkverify.policy.rules import Rules
from sdkverify.rocm.dlls import is_comgr, library_of
from sdkverify.sdk import Sdk
from sdkverify.sdk.coverage import code_by_arch
from sdkverify.sdk.versions import major_minor

_BUILT_UNCOMPRESSED = re.compile(r"(extop|rr_custom_kernels)_.*\.co", re.IGNORECASE)
_UNCOMPRESSED = {"bundle": "an uncompressed bundle", "elf": "a raw ELF code object"}


def is_judged(file: File, bundle: Bundle) -> bool:
    """Whether a required compression method applies: to every CCOB, and to the .co files that
    upstream compresses."""
    return bundle.container == "ccob" or (
        file.is_co and not _BUILT_UNCOMPRESSED.fullmatch(file.name)
    )


@check("bundle-compression")
def bundle_compression(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A bundle is not compressed as `bundles.compression` or `bundles.ccob_version` requires.

    Every CCOB is judged, standalone or embedded, and every `*.co` file. What upstream builds
    uncompressed is exempt: `*.hsaco`, `extop_*.co`, `rr_custom_kernels_*.co`, and plain bundles
    inside host binaries.

    Users see: a download that can be three times the size

    Fix: build LLVM with LLVM_ENABLE_ZSTD=FORCE_ON, then rebuild the libraries with that bundler
    """
    method, version = rules.bundles.compression, rules.bundles.ccob_version
    methods, versions = defaultdict(list), defaultdict(list)
    for file in sdk.files:
        for bundle in file.bundles:
            if method and is_judged(file, bundle) and bundle.compression != method:
                found = _UNCOMPRESSED.get(bundle.container, f"compressed with {bundle.compression}")
                methods[f"NOT {method.upper()}: {found}"].append(file.path)
            if version and bundle.ccob_version not in (None, version):
                versions[f"CCOB v{bundle.ccob_version}, not v{version}"].append(file.path)
    yield from grouped(
        methods, "" if method == "zstd" else "rebuild with a bundler that writes zlib"
    )
    yield from grouped(versions, f"rebuild with COMPRESSED_BUNDLE_FORMAT_VERSION={version}")


@check("bundle-count")
def bundle_count(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """A library has more `.co` files for one arch than `bundles.max_per_arch`.

    Users see: a larger download, usually because a build ignored its list of kernels

    Fix: build fewer kernels, add a [[keep_tensile]] rule, or raise bundles.max_per_arch
    """
    most = rules.bundles.max_per_arch
    groups = defaultdict(list)
    for file in sdk.files if most is not None else ():
        for arch in code_by_arch(*file.bundles) if file.is_co else ():
            groups[sdk.coverage.library_of(file), arch].append(file.path)
    for (library, arch), paths in groups.items():
        if most is not None and len(paths) > most:
            message = f"{library} has {len(paths)} .co files for {arch}; the limit is {most}"
            yield Problem(names.common_path(paths), message, paths=paths, archs=[arch])


@check("bundle-runtime")
def bundle_runtime(sdk: Sdk, rules: Rules) -> Iterator[Problem]:
    """The shipped runtime cannot load the shipped bundles.

    comgr decompresses them, and the strings in it show which codecs and CCOB versions it has;
    where they show nothing, the finding is a note. CCOB v1 crashes every runtime that reads
    CCOB, and runtimes before HIP 6.2 read none.

    Users see: hipErrorInvalidImage or a crash at the first kernel launch

    Fix: build comgr and the bundler from the same LLVM, with the same codecs
    """
    needing = defaultdict(list)
    for file in sdk.files:
        for bundle in file.bundles:
            if bundle.ccob_version:
                for feature in ("ccob", f"ccob-v{bundle.ccob_version}", bundle.compression):
                    needing[feature].append(file.path)
    if not needing:
        return
    if old := needing.get("ccob-v1"):
        fault = {"CCOB v1, whose header the HIP runtime misreads": old}
        yield from grouped(fault, "rebundle with LLVM 19 or later")

    runtimes = [f for f, _ in sdk.inventory.modules if library_of(f.path) == "amdhip64"]
    if runtimes and (major_minor(sdk.hip_version) or (6, 2)) < (6, 2):
        message = f"HIP {sdk.hip_version} reads no compressed bundles"
        fix = "build without --offload-compress, or ship HIP 6.2 or later"
        yield Problem(runtimes[0].path, message, fix, needed_by=needing["ccob"])
    elif comgrs := _comgrs(sdk, runtimes):
        for comgr in comgrs:
            yield from _judge_comgr(comgr, _clues(sdk, comgr), needing)
    else:
        message = "no readable comgr ships, so whether users' runtime reads the bundles is unknown"
        yield Problem(names.common_path(needing["ccob"]), message, severity="note")


def _comgrs(sdk: Sdk, runtimes: list[File]) -> list[File]:
    """The comgr of each runtime; if that is not known, all that ship."""
    sources = {runtime.path for runtime in runtimes}
    used = {target for need in sdk.graph.needs if need.source in sources for target in need.targets}
    shipped = [file for file, _ in sdk.inventory.modules if is_comgr(file.path)]
    linked_in = [file for file in runtimes if file.module and "ccob" in file.module.clues]
    return linked_in or [file for file in shipped if file.path in used] or shipped


def _clues(sdk: Sdk, comgr: File) -> set[str]:
    """A comgr's own clues, and those of the LLVM and codec DLLs that it imports."""
    clues = set(comgr.module.clues if comgr.module else ())
    for need in sdk.graph.by("import", "delay"):
        if need.source == comgr.path:
            clues.update(codec for codec in ("zstd", "zlib") if codec in need.name.lower())
            for dll in filter(None, map(sdk.inventory.find, need.targets)):
                clues.update(dll.module.clues if dll.module else ())
    return clues


def _judge_comgr(comgr: File, clues: set[str], needing: dict[str, list[str]]) -> Iterator[Problem]:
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
