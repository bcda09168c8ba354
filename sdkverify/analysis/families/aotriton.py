"""AOTriton's attention kernels: aotriton.images/amd-<family or arch>/ beside the DLL."""

import re
from collections.abc import Iterator

from sdkverify.analysis.families.family import ArchFile, Family
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.model import File
from sdkverify.rocm.archs import archs_like, is_concrete, serves_any

_IMAGES = "aotriton.images"
_PACK = re.compile(r"(?:^|/)aotriton\.images/amd-(gfx[^/]+)/", re.IGNORECASE)
_SYMPTOM = "attention fails or falls back to a slower kernel on that GPU"


def _archs(path: str) -> tuple[str, ...]:
    """Return the archs that an image's folder is named for, or () for any other path."""
    found = _PACK.search(path)
    return archs_like(found[1]) if found else ()


def _is_image(file: File) -> bool:
    return file.size > 0 and not file.name.startswith("__signature__")


class Aotriton(Family):
    """Finds the kernel images of each AOTriton DLL, and the archs that they are for."""

    def arch_files(self) -> Iterator[ArchFile]:
        for file in self.tree.files:
            if "amd-" in file.path.lower() and (archs := _archs(file.path)):
                yield ArchFile(file, archs, "aotriton")

    def needs(self) -> Iterator[Need]:
        """Yield each DLL's need for its images.

        A base torch wheel rightly has no images, so only promised archs can lack them.
        """
        wanted = self.rules.package.archs
        for dll in self.dlls("aotriton_v2"):
            folder = names.join(dll.folder, _IMAGES)
            files = self.tree.below(folder)
            images = {file.path: _archs(file.path) for file in files}
            useful = [p for p, a in images.items() if not (a and wanted) or serves_any(a, wanted)]
            if useful:
                yield file_need(dll.path, "data", folder, tuple(useful))
            held = {arch for file in filter(_is_image, files) for arch in images[file.path]}
            if absent := tuple(a for a in wanted if is_concrete(a) and a not in held):
                if_missing = IfMissing(
                    "reads its kernel images from there", "error", _SYMPTOM, absent
                )
                yield file_need(dll.path, "data", folder, (), if_missing)
