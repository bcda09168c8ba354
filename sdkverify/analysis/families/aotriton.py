"""AOTriton's attention kernels: aotriton.images/amd-<family or arch>/ beside the library."""

import re
from collections import defaultdict
from collections.abc import Iterator

from sdkverify.analysis.families.family import ArchFile, Family, is_named_as_library
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.model import File, Mismatch
from sdkverify.rocm.aotriton import CONFIG, IMAGES, images_folder, is_signature
from sdkverify.rocm.archs import archs_like, is_concrete, serves_any
from sdkverify.rocm.libraries import library_of

_LIBRARY = re.compile(r"aotriton.*_v2")  # a build may put a suffix of its own in the middle
_PACK = re.compile(r"(?:^|/)aotriton\.images/amd-(gfx[^/]+)/", re.IGNORECASE)
_SYMPTOM = "attention fails or falls back to a slower kernel on that GPU"


def _archs(path: str) -> tuple[str, ...]:
    """Return the archs that an image's folder is named for, or () for any other path."""
    found = _PACK.search(path)
    return archs_like(found[1]) if found else ()


def _is_image(file: File) -> bool:
    return file.size > 0 and not is_signature(file.path)


class Aotriton(Family):
    """Finds the kernel images of each AOTriton library, and the archs that they are for."""

    def arch_files(self) -> Iterator[ArchFile]:
        for file in self.tree.files:
            if "amd-" in file.path.lower() and (archs := _archs(file.path)):
                yield ArchFile(file, archs, "aotriton", is_code=_is_image(file))

    def needs(self) -> Iterator[Need]:
        """Yield each library's need for its images.

        A base torch wheel rightly has no images, so only promised archs can lack them.
        """
        wanted = self.rules.package.archs
        libraries = (file for file, _ in self.tree.modules if is_named_as_library(file))
        for dll in (file for file in libraries if _LIBRARY.fullmatch(library_of(file.path))):
            folder = names.join(dll.folder, IMAGES)
            found = self.files_below(folder)
            files = found.values()
            images = {file.path: _archs(f"{IMAGES}/{path}") for path, file in found.items()}
            useful = [p for p, a in images.items() if not (a and wanted) or serves_any(a, wanted)]
            if useful:
                yield file_need(dll.path, "data", folder, tuple(useful))
            held = {arch for file in filter(_is_image, files) for arch in images[file.path]}
            if absent := tuple(a for a in wanted if is_concrete(a) and a not in held):
                if_missing = IfMissing(
                    "reads its kernel images from there", "error", _SYMPTOM, absent
                )
                yield file_need(dll.path, "data", folder, (), if_missing)

    def mismatches(self) -> Iterator[Mismatch]:
        """Yield each signature that states another release than the library's header.

        Where no header ships, the families in one folder must still agree with each other.
        """
        signatures = defaultdict[str, list[File]](list)
        for file in self.tree.files:
            if file.version and is_signature(file.path):
                signatures[images_folder(file.path) or ""].append(file)
        for folder, files in signatures.items():
            reference = self._header(names.folder_of(folder)) or files[0]
            for file in files:
                if file.version != reference.version:
                    reason = f"says AOTriton {file.version}, but {reference.path} says "
                    yield Mismatch(file.path, f"{reason}{reference.version}")

    def _header(self, dll_folder: str) -> File | None:
        """Return the header that states the release of the library in a folder."""
        for prefix in (dll_folder, names.folder_of(dll_folder)):
            header = self.tree.find(names.join(prefix, CONFIG))
            if header and header.version:
                return header
        return None
