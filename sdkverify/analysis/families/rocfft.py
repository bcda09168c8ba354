"""rocFFT's helper program and kernel caches, which it uses if they lie beside it."""

import re
from collections.abc import Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names
from sdkverify.model import File
from sdkverify.rocm.archs import arch_in

_CACHE = re.compile(r"rocfft_kernel_cache(_gfx.*)?\.db", re.IGNORECASE)


class Rocfft(Family):
    """Finds the optional files of each rocFFT. A cache is for one arch or for all."""

    @cached_property
    def _caches(self) -> list[File]:
        return [file for file in self.tree.files if _CACHE.fullmatch(file.name)]

    def arch_files(self) -> Iterator[ArchFile]:
        for cache in self._caches:
            if arch := arch_in(cache.name):
                yield ArchFile(cache, (arch,), "rocfft")

    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("rocfft"):
            files = self.builds_in(dll.folder, "rocfft_rtc_helper")
            for folder in (dll.folder, names.join(dll.folder, "rocfft")):
                files += (
                    c for c in self._caches if self.tree.find(names.join(folder, c.name)) is c
                )
            for file in files:
                yield file_need(dll.path, "data", file.path, (file.path,))
