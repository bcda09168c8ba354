"""rocFFT's helper program and kernel caches, which it uses if they lie beside it."""

import re
from collections.abc import Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names
from sdkverify.model import File
from sdkverify.rocm.archs import arch_in

_HELPER = "rocfft_rtc_helper"
_CACHE = re.compile(r"rocfft_kernel_cache(_gfx.*)?\.db")


class Rocfft(Family):
    """Finds the optional files of each rocFFT. A cache is for one arch or for all."""

    @cached_property
    def _caches(self) -> list[File]:
        return [file for file in self.tree.files if _CACHE.fullmatch(self.fold(file.name))]

    def arch_files(self) -> Iterator[ArchFile]:
        for cache in self._caches:
            if arch := arch_in(cache.name):
                yield ArchFile(cache, (arch,), "rocfft")

    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("rocfft"):
            files = self.builds_in(dll.folder, _HELPER)
            own = self.files_below(names.join(dll.folder, "rocfft")).values()
            files += (file for file in own if file.name == _HELPER)  # Linux: rocfft/<version>/
            for folder in (dll.folder, names.join(dll.folder, "rocfft")):
                files += (
                    c for c in self._caches if self.tree.find(names.join(folder, c.name)) is c
                )
            for path in paths_of(files):
                yield file_need(dll.path, "data", path, (path,))
