"""Finds the GPU code that a binary keeps among its read-only data, and loads by itself.

No table says where such code lies, and compilers and runtimes hold the same magic bytes as mere
strings. So only what parses as a whole bundle or code object counts, and the rest is no damage.
"""

import re
from collections.abc import Iterable, Iterator

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import bundle, elf
from sdkverify.formats.strings import Window
from sdkverify.model import Bundle
from sdkverify.rocm.archs import arch_in

# A linked code object for HSA: no object file, and no graphics shader.
_CODE_OBJECT = re.escape(elf.MAGIC) + rb"\x02\x01\x01\x40.{8}\x03\0\xe0\0"
_PLAIN = bundle.PLAIN_MAGIC + rb"..\0{6}"
_CCOB = bundle.CCOB_MAGIC + rb"[\x01-\x03]\0[\0\x01]\0"
# Each starts with fixed bytes, which makes three searches many times faster than one for all.
_STARTS = [re.compile(start, re.DOTALL) for start in (_CODE_OBJECT, _PLAIN, _CCOB)]


class CodeFinder:
    """Collects in `found` the bundles and code objects that start in the windows that pass it."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._entries = 0
        self.found: list[Bundle] = []

    def watching(self, windows: Iterable[Window]) -> Iterator[Window]:
        """Yield the same windows, which must be in the file's order, and search each first."""
        for window in windows:
            matches = (match for start in _STARTS for match in start.finditer(window.data))
            for offset in sorted(window.offset + match.start() for match in matches):
                if not self.found or offset >= self.found[-1].offset + self.found[-1].size:
                    self._try(offset, window.section.stop)
            yield window

    def _try(self, start: int, stop: int) -> None:
        """Keep what begins at `start`, if it is whole and has code for a GPU."""
        try:
            found = bundle.read_one(self._buffer, start, stop)
        except FormatError:
            return
        if any(entry.size and (entry.code_version or arch_in(entry.id)) for entry in found.entries):
            self.found.append(found)
            self._entries += len(found.entries)
            bundle.require_within_limits(len(self.found), self._entries)
