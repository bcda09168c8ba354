"""Says which forms of device code each release of the HIP runtime reads.

HIP loads plain and compressed bundles through different code, so an entry that loads from a plain
bundle may not load from a compressed one. What comgr can decompress is a matter of its own build.
"""

import re
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from sdkverify.base.text import format_version
from sdkverify.rocm.archs import GENERICS, SPIRV, is_concrete, is_named, lacks_features
from sdkverify.rocm.libraries import MajorMinor

# "unconfirmed": no release in question is known to read it. "unknown": it depends on which it is.
Verdict = Literal["yes", "no", "unconfirmed", "unknown"]

_LAST = 999  # later than any major or minor version


class Form(NamedTuple):
    """A way of storing code. HIP reads it from `since` on, and does not up to `not_until`.

    The releases between those two are unconfirmed.
    """

    name: str
    not_until: MajorMinor
    since: MajorMinor


COMPRESSED = Form("compressed bundles", (6, 1), (6, 2))
CODE_V6 = Form("code objects of version 6", (6, 2), (6, 3))
PLAIN_GENERIC = Form("generic targets", (6, 3), (6, 4))
PLAIN_SPIRV = Form("SPIR-V", (6, 3), (6, 4))
COMPRESSED_GENERIC = Form("generic targets in compressed bundles", (6, 3), (7, 0))
COMPRESSED_SPIRV = Form("SPIR-V in compressed bundles", (7, 1), (7, 2))
# The runtime takes these only for a GPU that has no code of its own.
FALLBACKS = (PLAIN_GENERIC, PLAIN_SPIRV, COMPRESSED_GENERIC, COMPRESSED_SPIRV)
_NOT_YET = Form("generic code", (_LAST, _LAST), (_LAST + 1, 0))  # no known release asks for it
# LLVM gives these GPUs a generic target, which the runtime asks for only later, or not yet.
_GENERIC_CODE_ON = {
    **dict.fromkeys(("gfx1152", "gfx1153"), Form("generic code", (7, 1), (7, 14))),
    "gfx1250": Form("generic code", (7, 14), (7, 15)),
    **dict.fromkeys(
        ("gfx1154", *GENERICS["gfx11-7-generic"], "gfx1251", *GENERICS["gfx13-generic"]),
        _NOT_YET,
    ),
}
NEWEST_KNOWN: MajorMinor = (7, 14)

_HAS_XNACK = re.compile(r"gfx(801|810|9\w\w|101\d)")
_DATA_CENTRE = re.compile(r"gfx(908|90a|9[45]\d)")  # these have sramecc, and no Windows driver


class Releases(NamedTuple):
    """The HIP releases that a runtime may be of, from `oldest` to `newest`."""

    oldest: MajorMinor = (0, 0)
    newest: MajorMinor = (_LAST, _LAST)

    def __str__(self) -> str:
        if self.oldest == self.newest:
            return f"HIP {format_version(self.oldest)}"
        if self.oldest[0] == self.newest[0]:
            return f"HIP {self.oldest[0]}"
        return "HIP"

    def read(self, form: Form) -> Verdict:
        """Say whether a runtime of these releases reads code in this form."""
        if self.oldest >= form.since:
            return "yes"
        if self.newest <= form.not_until:
            return "no"
        return "unconfirmed" if self.newest < form.since else "unknown"


def releases_of(major: int | None) -> Releases:
    """Return every release of a major version, or of all if it is None."""
    return Releases() if major is None else Releases((major, 0), (major, _LAST))


def forms_of(arch: str, code_version: int, compressed: bool) -> list[Form]:
    """Return the forms that a runtime must read to load one entry, the oldest first."""
    forms = [COMPRESSED] if compressed else []
    if code_version == 6:
        forms.append(CODE_V6)
    if is_named(arch) and not is_concrete(arch):
        forms.append(COMPRESSED_GENERIC if compressed else PLAIN_GENERIC)
    if arch == SPIRV:
        forms.append(COMPRESSED_SPIRV if compressed else PLAIN_SPIRV)
    return forms


def ignores_generic(releases: Releases, arch: str) -> bool:
    """Say whether none of these releases is known to load generic code on a GPU that has it."""
    if arch == "gfx906":  # HIP 7 asks for gfx9-generic with sramecc, and comgr finds no such code
        return releases.oldest >= (7, 0)
    form = _GENERIC_CODE_ON.get(arch)
    return form is not None and releases.read(form) == "no"


def doubtful_when_compressed(gpus: Collection[str], on_windows: bool) -> str | None:
    """Return the GPU among these that probably loads no compressed bundle, in any release.

    comgr unbundles into a file named for the device. gfx906 has two features, so that name has two
    colons, which NTFS probably refuses. No other GPU with a Windows driver has two.
    """
    return "gfx906" if on_windows and "gfx906" in gpus else None


def device_features(arch: str, built_for: Iterable[str], on_windows: bool) -> list[str]:
    """Return the features that HIP puts in its request on a GPU, such as ["sramecc-", "xnack-"].

    It names every feature that the GPU has. Each is set as in `built_for`, or else as is usual. A
    generic target has the features of its first GPU: comgr refuses gfx9-generic with sramecc.
    """
    gpu = GENERICS.get(arch, (arch,))[0]
    if lacks_features(gpu):
        return []
    usual = ["xnack-"] if _HAS_XNACK.fullmatch(gpu) else []
    if gpu == "gfx906":
        usual.append("sramecc-")
    elif _DATA_CENTRE.fullmatch(gpu) and not on_windows:  # there, see doubtful_when_compressed
        usual.append("sramecc+")
    by_name = {feature[:-1]: feature for feature in (*usual, *built_for)}
    return sorted(by_name.values())
