"""Recognises the parts of a split that have no manifests, by their names and their files."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sdkverify.base.names import folder_of, name_of
from sdkverify.model import Inventory
from sdkverify.rocm.archs import ARCH, FAMILIES, runs_on
from sdkverify.rocm.series import series_of

_EXTENSION = re.compile(r"\.(tar(\.\w+)?|t[gx]z|tzst|zip)$")
_ARCHS = re.compile(rf"[-_.]?({ARCH}|gfx\d+x(-(all|dgpu|igpu|dcgpu))?|multiarch)")
_BASE_VARIANTS = {"host", "runtime", "trimmed"}


class _Name(NamedTuple):
    """An archive's name, taken apart as in `sdk-7.1-gfx1151-device.zip`.

    product: what all parts of one split share: the folder, the extension, `sdk` and `7.1`.
    variant: the words that are left without the archs, here `device`.
    """

    product: tuple[str, ...]
    archs: tuple[str, ...]
    variant: list[str]

    @property
    def is_base(self) -> bool:
        return not self.variant or self.variant[-1] in _BASE_VARIANTS


@functools.lru_cache(4096)  # each name is compared with all others
def _parse(path: str) -> _Name:
    """Split a name after its last version, or after its first word if it has none."""
    name = name_of(path).lower()
    stem = _EXTENSION.sub("", name)
    labels = (found[1] for found in _ARCHS.finditer(stem) if found[1] != "multiarch")
    archs = tuple(arch for label in labels for arch in FAMILIES.get(label, (label,)))
    words = re.split(r"[-_]", _ARCHS.sub("", stem))
    end = max((at for at, word in enumerate(words) if "*" in series_of(word)), default=0) + 1
    return _Name((folder_of(path), name[len(stem) :], *words[:end]), archs, words[end:])


def named_as_parts(path: str, paths: Iterable[str]) -> list[str]:
    """Return the archives whose names make them parts of one split with this one, the base first.

    The list is empty if the names show no split.
    """
    own = _parse(path)
    names = {each: _parse(each) for each in paths if _EXTENSION.search(each.lower())}
    kin = {each: name for each, name in names.items() if name.product == own.product}
    for base in (each for each, name in kin.items() if name.is_base):
        parts = [
            each
            for each, name in kin.items()
            if not name.is_base and (name.archs == kin[base].archs or "device" in name.variant)
        ]
        if parts and path in (base, *parts):
            return [base, *parts]
    return []


def named_share(path: str, paths: Iterable[str], promised: Collection[str]) -> tuple[str, ...]:
    """Return the archs in an archive's name, if they are its share of a split by family or arch.

    They are if other archives differ from it only in the archs in their names, and all those names
    together cover the promised archs.
    """
    own = _parse(path)
    kin = [name for name in map(_parse, paths) if name._replace(archs=own.archs) == own]
    archs = {arch for name in kin for arch in name.archs}
    is_split = archs != set(own.archs) and "device" not in own.variant
    return own.archs if is_split and all(runs_on(archs, arch) for arch in promised) else ()


def found_parts(path: str, trees: Mapping[str, Inventory]) -> list[str]:
    """Return the parts of an archive's split, the base first, or an empty list if it has none.

    They must be named as parts, have one leading folder and one platform, and share no file.
    """
    paths = named_as_parts(path, (each for each, tree in trees.items() if not tree.release))
    parts = [trees[each] for each in paths]
    files = [file.path for part in parts for file in part.files]
    roots = {part.root for part in parts}
    platforms = {part.platform.name for part in parts if part.modules}
    return (
        paths if len(roots) == 1 and len(platforms) <= 1 and len(set(files)) == len(files) else []
    )
