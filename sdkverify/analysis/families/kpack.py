"""Finds the packs that hold a binary's device code."""

import re
from collections.abc import Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names
from sdkverify.model import File, KpackMarker
from sdkverify.rocm.archs import TARGET


class Kpacks(Family):
    """Finds the packs that each split binary's marker leads to."""

    def arch_files(self) -> Iterator[ArchFile]:
        for file in self.tree.files:
            if file.kpack and file.kpack.archs:
                yield ArchFile(file, tuple(sorted(file.kpack.archs)))

    def needs(self) -> Iterator[Need]:
        """Yield one need for each marker. The runtime tries every path, and skips absent ones."""
        for file in self.tree.files:
            if file.marker:
                yield self._need(file, file.marker)

    @cached_property
    def _packs(self) -> list[tuple[str, File]]:
        """Each pack and manifest, damaged ones included, under each of its paths."""
        paths = ((self.fold(path), file) for path, file in self.tree.by_any_path.items())
        return [(path, f) for path, f in paths if f.kpack or path.endswith((".kpack", ".kpm"))]

    def _need(self, binary: File, marker: KpackMarker) -> Need:
        """Return a binary's need for the packs that its marker names, or that a manifest lists."""
        paths = [names.join(binary.folder, path) for path in marker.search_paths]
        found = self._matching(paths, TARGET)
        listed = [
            names.join(manifest.folder, name)
            for manifest in found
            if manifest.kpack
            for name in manifest.kpack.packs
        ]
        found += self._matching(listed, TARGET)
        need = file_need(binary.path, "kpack", (paths or ["*.kpack"])[0], paths_of(found))
        only_manifests = all(pack.kpack and pack.kpack.packs for pack in found)
        if not only_manifests:
            return need
        misnamed = self._matching(paths, r"[^/]+")
        return need._replace(kind="missing", elsewhere=paths_of(misnamed))

    def _matching(self, paths: list[str], target: str) -> list[File]:
        """Return the packs at these paths, where the pattern `target` stands for @GFXARCH@."""
        halves = (map(self.fold, path.split("@GFXARCH@", 1)) for path in paths)
        patterns = [target.join(map(re.escape, each)) for each in halves]
        return [f for path, f in self._packs if any(re.fullmatch(p, path) for p in patterns)]


def packed_code(marker: KpackMarker, packs: list[File]) -> dict[int, dict[str, int]]:
    """Return the bytes of code that the packs hold for a binary, by bundle index and arch."""
    code: dict[int, dict[str, int]] = {}
    for table in (pack.kpack.code for pack in packs if pack.kpack):
        for key, sizes in table.items():
            name, _, index = key.partition("#")
            if name == marker.kernel_name and re.fullmatch(r"[0-9]{0,9}", index):
                code.setdefault(int(index or 0), {}).update(sizes)
    return code
