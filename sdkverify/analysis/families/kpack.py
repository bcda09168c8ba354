"""The packs that hold a binary's device code."""

import re
from collections.abc import Iterator

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names
from sdkverify.model import File, KpackMarker
from sdkverify.rocm.archs import ARCH, SPIRV

# What the runtime puts for @GFXARCH@: the GPU, with some of its features, or its generic target.
_TARGET = rf"(?:{ARCH}|{SPIRV})(?:-strict)?(?:[:_-](?:xnack|sramecc)[+-])*"


class Kpacks(Family):
    """Finds the packs that each split binary's marker leads to."""

    def arch_files(self) -> Iterator[ArchFile]:
        for file in self.tree.files:
            if file.kpack and file.kpack.archs:
                yield ArchFile(file, tuple(sorted(file.kpack.archs)))

    def needs(self) -> Iterator[Need]:
        """Yield one need for each marker. The runtime tries every path, and skips absent ones."""
        files = self.tree.files
        packs = [f for f in files if f.kpack or f.path.lower().endswith((".kpack", ".kpm"))]
        for file in files:
            if file.marker:
                yield _need(file, file.marker, packs)


def _need(binary: File, marker: KpackMarker, packs: list[File]) -> Need:
    """Return a binary's need for the packs that its marker names, or that a manifest lists."""
    paths = [names.join(binary.folder, path) for path in marker.search_paths]
    found = _matching(paths, packs, _TARGET)
    listed = [
        names.join(manifest.folder, name)
        for manifest in found
        if manifest.kpack
        for name in manifest.kpack.packs
    ]
    found += _matching(listed, packs, _TARGET)
    need = file_need(binary.path, "kpack", (paths or ["*.kpack"])[0], paths_of(found))
    only_manifests = all(pack.kpack and pack.kpack.packs for pack in found)
    if not only_manifests:
        return need
    misnamed = _matching(paths, packs, r"[^/]+")
    return need._replace(kind="missing", elsewhere=paths_of(misnamed))


def _matching(paths: list[str], packs: list[File], target: str) -> list[File]:
    """Return the packs at these paths, where the pattern `target` stands for @GFXARCH@."""
    patterns = [target.join(map(re.escape, path.split("@GFXARCH@", 1))) for path in paths]
    return [p for p in packs if any(re.fullmatch(each, p.path, re.IGNORECASE) for each in patterns)]


def packed_code(marker: KpackMarker, packs: list[File]) -> dict[int, dict[str, int]]:
    """Return the bytes of code that the packs hold for a binary, by bundle index and arch."""
    code: dict[int, dict[str, int]] = {}
    for table in (pack.kpack.code for pack in packs if pack.kpack):
        for key, sizes in table.items():
            name, _, index = key.partition("#")
            if name == marker.kernel_name and re.fullmatch(r"[0-9]{0,9}", index):
                code.setdefault(int(index or 0), {}).update(sizes)
    return code
