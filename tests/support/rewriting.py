"""Runs one rewrite as a command would, and reads bundles back with no code of the product."""

import contextlib
import struct
import zlib
from typing import NamedTuple

import pefile
import zstandard

from sdkverify.base.parallel import no_progress
from sdkverify.model import File
from sdkverify.rewrites import apply_rewrites
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Store
from tests.support.tree import Tree


class Rewritten(NamedTuple):
    content: bytes
    before: File
    after: File
    saved: dict
    skipped: tuple


def rewritten(rewrite, content, name=None):
    name = name or ("m.dll" if content.startswith(b"MZ") else "k.co")
    with contextlib.closing(Store()) as store:
        (old,) = scan(Tree({name: content}).directory(), store=store).files
        (outcome,) = apply_rewrites([(old, [rewrite])], store, Reader(), no_progress)
        result = b"".join(store.read(outcome.file))
    assert sum(outcome.saved.values()) == len(content) - len(result)
    assert (not outcome.applied) == (result == content)
    return Rewritten(result, old, outcome.file, dict(outcome.saved), outcome.skipped)


def entries(bundle):
    """The code by ID, the host's included, of the bundle that these bytes start with."""
    if bundle.startswith(b"CCOB"):
        version, is_zstd = struct.unpack_from("<HH", bundle, 4)
        codec = zstandard.ZstdDecompressor() if is_zstd else zlib
        bundle = codec.decompressobj().decompress(bundle[{1: 20, 2: 24, 3: 32}[version] :])
    found, at = {}, 32
    for _ in range(*struct.unpack_from("<Q", bundle, 24)):
        offset, size, length = struct.unpack_from("<3Q", bundle, at)
        at += 24 + length
        found[bundle[at - length : at].decode()] = bundle[offset : offset + size]
    return found


def wrapped_entries(module):
    """`entries` for each wrapper's bundle."""
    pe = pefile.PE(data=module, fast_load=True)
    (section,) = (s for s in pe.sections if s.Name == b".hipFatB")
    wrappers = section.get_data()[: section.Misc_VirtualSize]
    rvas = [at - pe.OPTIONAL_HEADER.ImageBase for (at,) in struct.iter_unpack("<8xQ8x", wrappers)]
    assert not any(rva % 4096 for rva in rvas)
    return [entries(pe.get_data(rva)) for rva in rvas]
