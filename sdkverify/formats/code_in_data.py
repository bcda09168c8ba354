"""Finds the GPU code that a binary keeps among its data, and loads by itself.

No table says where such code lies, and compilers and runtimes hold the same magic bytes as mere
strings. So only what parses as a whole bundle or code object counts, and the rest is no damage.
"""

import re
from collections.abc import Iterable

from sdkverify.base.buffers import Buffer, search
from sdkverify.errors import FormatError
from sdkverify.formats import bundle, elf
from sdkverify.model import Bundle
from sdkverify.rocm.archs import arch_in

# A linked code object for HSA: no object file, and no graphics shader.
_CODE_OBJECT = re.escape(elf.MAGIC) + rb"\x02\x01\x01\x40.{8}\x03\0\xe0\0"
_PLAIN = bundle.PLAIN_MAGIC + rb"..\0{6}"
_CCOB = bundle.CCOB_MAGIC + rb"[\x01-\x03]\0[\0\x01]\0"
_STARTS = [re.compile(start, re.DOTALL) for start in (_CODE_OBJECT, _PLAIN, _CCOB)]


def find_code(buffer: Buffer, sections: Iterable[range]) -> tuple[Bundle, ...]:
    """Return the bundles and code objects in some sections, which must be in the file's order."""
    found, entries = list[Bundle](), 0
    for section in sections:
        for start, _ in search(buffer, section, *_STARTS):
            if found and start < found[-1].offset + found[-1].size:
                continue
            try:
                code = bundle.read_one(buffer, start, section.stop)
            except FormatError:
                continue
            if any(each.size and (each.code_version or arch_in(each.id)) for each in code.entries):
                found.append(code)
                entries += len(code.entries)
                bundle.require_within_limits(len(found), entries)
    return tuple(found)
