"""rocFFT's helper program and kernel cache, which it uses if they lie beside it."""

from collections.abc import Iterator

from sdkverify.analysis.families.family import Family
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names


class Rocfft(Family):
    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("rocfft"):
            for name in ("rocfft_rtc_helper.exe", "rocfft_kernel_cache.db"):
                if file := self.tree.find(names.join(dll.folder, name)):
                    yield file_need(dll.path, "data", file.path, (file.path,))
