"""The packs that hold a binary's device code."""

import re
from collections.abc import Iterator

from sdkverify.base import names
from sdkverify.model import File, Inventory, KpackMarker
from sdkverify.sdk.need import Need, file_need


def kpack_needs(inventory: Inventory) -> Iterator[Need]:
    """One need for each marker. The runtime tries every path and skips those that are absent."""
    packs = [f for f in inventory.files if f.kpack or f.path.lower().endswith((".kpack", ".kpm"))]
    for file in inventory.files:
        if file.marker:
            paths = [names.join(names.folder_of(file.path), p) for p in file.marker.search_paths]
            found = _matching(paths, packs)
            listed = [
                names.join(names.folder_of(manifest.path), name)
                for manifest in found
                for name in (manifest.kpack.packs if manifest.kpack else ())
            ]
            found += _matching(listed, packs)
            need = file_need(
                file.path, "kpack", (paths or ["*.kpack"])[0], tuple(f.path for f in found)
            )
            has_code = any(not pack.kpack or not pack.kpack.packs for pack in found)
            yield need if has_code else need._replace(kind="missing")


def _matching(paths: list[str], packs: list[File]) -> list[File]:
    patterns = [r"gfx[^/]+".join(map(re.escape, path.split("@GFXARCH@", 1))) for path in paths]
    return [p for p in packs if any(re.fullmatch(each, p.path, re.IGNORECASE) for each in patterns)]


def packed_code(marker: KpackMarker, packs: list[File]) -> dict[int, dict[str, int]]:
    """The bytes of code that the packs hold for a binary, by bundle index and arch."""
    code: dict[int, dict[str, int]] = {}
    for pack in packs:
        for key, sizes in pack.kpack.code.items() if pack.kpack else ():
            name, _, index = key.partition("#")
            if name == marker.kernel_name and re.fullmatch(r"[0-9]{0,9}", index):
                code.setdefault(int(index or 0), {}).update(sizes)
    return code
