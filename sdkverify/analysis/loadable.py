"""Decides whether a HIP runtime can read a bundle, given its compression and its entries.

`bundle-runtime` asks about bundles as they are, and `--shrink` about bundles as they would be.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sdkverify.analysis.families.comgr import Comgr
from sdkverify.analysis.runtimes import Runtime
from sdkverify.base.text import format_version
from sdkverify.model import Bundle, Entry, File
from sdkverify.rocm import runtimes
from sdkverify.rocm.archs import members
from sdkverify.rocm.device_code import fault_in
from sdkverify.rocm.libraries import MajorMinor
from sdkverify.rocm.platforms import WINDOWS
from sdkverify.rocm.runtimes import COMPRESSED, Form, Releases, Verdict

ASSUME_ZSTD = "if users' comgr reads zstd, pass --assume-zstd (trim.assume_zstd)"


class Gap(NamedTuple):
    """A form of code that a runtime is not known to read, and the archs of the entries in it."""

    form: Form
    verdict: Verdict
    archs: frozenset[str]


def forms_in(entries: Iterable[Entry], compressed: bool) -> dict[Form, set[str]]:
    """Return the forms that a bundle of these entries uses, with the archs that are in each."""
    found: dict[Form, set[str]] = {}
    for entry in entries:
        for form in runtimes.forms_of(entry.arch, entry.code_version, compressed):
            found.setdefault(form, set()).add(entry.arch)
    return found


def gaps(releases: Releases, entries: Iterable[Entry], compressed: bool) -> Iterator[Gap]:
    """Yield each form in a bundle of these entries that these releases may not read."""
    for form, archs in forms_in(entries, compressed).items():
        if (verdict := releases.read(form)) != "yes":
            yield Gap(form, verdict, frozenset(archs))


def doubtful_gpu(
    file: File, entries: Iterable[Entry], loaders: Sequence[Runtime], wanted: Collection[str]
) -> str | None:
    """Return a GPU that these entries serve, and that probably cannot load them once compressed.

    With `wanted` archs, only those count.
    """
    gpus = members(entry.arch for entry in entries)
    if wanted:
        gpus &= members(wanted)
    on_windows = file.platform is WINDOWS and any(runtime.on_windows for runtime in loaders)
    return runtimes.doubtful_when_compressed(gpus, on_windows)


def oldest_reader(bundles: Iterable[Bundle]) -> MajorMinor | None:
    """Return the oldest HIP release that reads all of these bundles, or None if any does."""
    forms = (form for b in bundles for form in forms_in(b.entries, b.container == "ccob"))
    return max((form.since for form in forms), default=None)


def why_not_zstd(
    file: File,
    entries: Sequence[Entry],
    loaders: Sequence[Runtime],
    wanted: Collection[str] = (),
    assume_zstd: bool = False,
) -> str | None:
    """Return why these entries of a file might not load from a zstd bundle, with a fix.

    It is None only if each of the `loaders` is known to read them. With `assume_zstd`, a comgr that
    does not ship is taken to read zstd; every other doubt still counts.
    """
    for runtime in loaders:
        if reason := _too_old(runtime, entries):
            return reason
    if gpu := doubtful_gpu(file, entries, loaders, wanted):
        return (
            f"{gpu} probably loads no compressed bundle on Windows; "
            f"leave it out of --archs, or give it its own archive with --split"
        )
    for entry in entries:
        if fault_in(entry.id, compressed=True) and not fault_in(entry.id, compressed=False):
            return f"{entry.id} is found only in a plain bundle; bundle it again as hipv4"
    for runtime in loaders:
        if reason := _codec_doubt(runtime, assume_zstd):
            return reason
    return None


def _too_old(runtime: Runtime, entries: Sequence[Entry]) -> str | None:
    """Return why a runtime may read these entries from a plain bundle but not a compressed one."""
    releases = runtime.releases
    if releases == Releases():  # nothing to go by, but a comgr that reads zstd is at least this new
        releases = Releases(oldest=COMPRESSED.since)
    as_plain = forms_in(entries, compressed=False)
    new = [gap for gap in gaps(releases, entries, compressed=True) if gap.form not in as_plain]
    if not new:
        return None
    gap = max(new, key=lambda gap: gap.form.since)
    need = f"HIP reads {gap.form.name} from {format_version(gap.form.since)} on"
    if gap.verdict != "unknown":
        way_out = "ship a newer runtime" if runtime.file else "build against a newer HIP"
        return f"{need}, and {runtime.name or 'the tree'} is {releases}; {way_out}"
    if runtime.file:
        return f"{need}, and {runtime.name} states no version; ship HIP's .hipVersion beside it"
    return (
        f"{need}, and users' {runtime.name or 'runtime'} may be older; "
        "ship the runtime, or name the one that they have with --with"
    )


def _codec_doubt(runtime: Runtime, assume_zstd: bool) -> str | None:
    """Return why the comgr that a runtime loads might not read zstd."""
    for comgr in runtime.comgrs:
        if reason := _lacks_zstd(comgr):
            return f"{reason}; ship a comgr that is built with it"
    if assume_zstd or any(comgr.is_certain for comgr in runtime.comgrs):
        return None
    if runtime.comgrs:
        return f"{runtime.name or 'the runtime'} may load the driver's comgr; {ASSUME_ZSTD}"
    return f"no comgr ships for {runtime.name or 'the runtime'}; {ASSUME_ZSTD}"


def _lacks_zstd(comgr: Comgr) -> str | None:
    if "no-zstd" in comgr.clues:
        return f"{comgr.path} was built without zstd"
    if "zstd" not in comgr.clues or not comgr.clues & {"ccob", "ccob-v3"}:
        return f"whether {comgr.path} reads zstd bundles is unknown"
    return None
