"""Plans the `unbundle` probe: comgr must return the code that sdkverify's own parser reads."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sdkverify.analysis import Analysis
from sdkverify.base import disk
from sdkverify.base.buffers import viewing
from sdkverify.base.text import count
from sdkverify.errors import FormatError
from sdkverify.formats.bundle_writer import unpack
from sdkverify.model import Bundle, Entry, File
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import DAMAGED, ProbeJob, WrongAnswer, skipped
from sdkverify.probing.libraries import Libraries
from sdkverify.probing.load import shipped_libraries
from sdkverify.results import Run
from sdkverify.rocm.archs import SPIRV, is_named, runs_on
from sdkverify.rocm.libraries import is_comgr
from sdkverify.rocm.platforms import WINDOWS
from sdkverify.rocm.runtimes import device_features

# The SHA-256 of each entry of a file, by its bundle's offset and its ID.
Digests = dict[tuple[int, str], str]


class _Lookup(NamedTuple):
    """A target to ask comgr for, and the entries that are a right answer."""

    bundle: Bundle
    target: str
    ids: list[str]


def unbundle_jobs(
    analysis: Analysis, libraries: Libraries, folder: str
) -> Iterator[ProbeJob | Run]:
    """Yield a job, or a skipped run, for each arch of each file that holds bundles."""
    comgrs = list(filter(is_comgr, shipped_libraries(analysis)))
    carriers = {carrier.file.path for carrier in analysis.coverage.carriers}
    for file in analysis.files:
        if not file.bundles:
            continue
        held = {entry.arch for bundle in file.bundles for entry in bundle.entries}
        own = [each.path for runtime in analysis.runtimes.of(file) for each in runtime.comgrs]
        choice = [path for path in comgrs if path in own] or comgrs
        comgr = libraries.get(libraries.nearest(file.path, choice)) if choice else None
        digests = functools.cache(functools.partial(_read_digests, folder, file))
        for arch in analysis.rules.package.archs or sorted(held):
            if not runs_on(held, arch) and file.path not in carriers:
                continue  # it is some other arch's file
            wanted = [each for bundle in file.bundles for each in _lookups(file, bundle, arch)]
            if reason := _obstacle(file, held, arch, wanted):
                yield skipped("unbundle", file.path, arch, reason)
            elif not comgr or comgr.obstacle:
                reason = comgr.obstacle if comgr else "no comgr ships"
                yield skipped("unbundle", file.path, arch, reason)
            else:
                request = {
                    "question": "unbundle",
                    "path": file.path,
                    "mapped": _is_mappable(analysis, file),
                    "wanted": [(w.bundle.offset, w.bundle.size, w.target) for w in wanted],
                }
                judge = functools.partial(_judge, wanted, digests)
                yield ProbeJob(
                    "unbundle", file.path, arch, comgr, request, judge, comgr.files, comgr.path
                )


def _is_mappable(analysis: Analysis, file: File) -> bool:
    """Say whether the child can read a file as a module, with the wrappers that it registers."""
    module = file.module
    return bool(
        module and (module.platform, module.machine) == (analysis.tree.platform.name, "x64")
    )


def _obstacle(file: File, held: set[str], arch: str, wanted: list[_Lookup]) -> str:
    """Return why there is nothing to ask comgr about this file and arch, or "" if there is."""
    if file.error:
        return "it is unreadable"
    if file.wrapped:
        return "its program decompresses it first"
    if wanted:
        return ""
    if all(bundle.container == "elf" for bundle in file.bundles):
        return "a raw code object does not go through comgr"
    if SPIRV in held:
        return "SPIR-V is compiled at run time, for the GPU that is there"
    return f"it has no code for {arch}"


def _features(entry: Entry) -> list[str]:
    """Return the features in an entry's ID, such as xnack-."""
    return sorted(entry.id.split(":")[1:])


def _lookups(file: File, bundle: Bundle, arch: str) -> Iterator[_Lookup]:
    """Yield what to ask comgr for, so as to cover a bundle's code for one arch.

    The runtime takes code for the arch itself before generic code. It asks with all of the GPU's
    features, not the entry's, so each variant, such as gfx90a:xnack+, gets a GPU that is set so.
    """
    code = [e for e in bundle.entries if e.id and e.size and is_named(e.arch)]
    exact = [entry for entry in code if entry.arch == arch]
    entries = exact or [entry for entry in code if runs_on([entry.arch], arch)]
    for entry in entries:
        features = device_features(entry.arch, _features(entry), file.platform is WINDOWS)
        fitting = [e for e in entries if e.arch == entry.arch and set(_features(e)) <= {*features}]
        yield _Lookup(bundle, ":".join([entry.arch, *features]), [e.id for e in fitting])


def _judge(wanted: list[_Lookup], read: Callable[[], Digests], answer: Answer) -> str:
    """Return the detail of a pass, or raise WrongAnswer if comgr's code is not the file's."""
    try:
        digests = read()
    except FormatError as error:
        raise WrongAnswer(f"{DAMAGED}, though comgr does not notice: {error}") from None
    for (bundle, target, ids), digest in zip(wanted, answer.digests, strict=True):
        where = f" from the bundle at offset {bundle.offset:,}" if bundle.offset else ""
        if not digest:
            raise WrongAnswer(f"comgr returned no code for {target}{where}")
        if digest not in [digests.get((bundle.offset, name)) for name in ids]:
            raise WrongAnswer(f"comgr returned other code for {target}{where} than the file holds")
    return f"comgr returned {count(len(wanted), 'code object')}"


def _read_digests(folder: str, file: File) -> Digests:
    """Return the digest of every entry in a file's bundles, as our own parser reads them."""
    path = disk.under(disk.long_path(folder), file.path)
    with disk.failing_as(f"cannot read {file.path}"), viewing(path) as buffer:
        bundles = (bundle for bundle in file.bundles if bundle.container != "elf")
        digests: Digests = {}
        for bundle in bundles:
            plain = unpack(buffer, bundle)  # it checks the bundle's hash, which comgr does not
            digests |= {(bundle.offset, name): d.hex() for name, d in plain.digests(plain.rows)}
        return digests
