"""Reads and rewrites Tensile's msgpack indexes, plain (.dat) or in zlib (.dat.zlib).

A master or a shard is a map of `solutions` and `library`. A lazy master's `library` is a tree of
rows whose leaves, {type: "Placeholder", value: NAME}, name the shards. A mapping file maps each
shard's first solution index to its name. Subtrees stay encoded unless they hold a placeholder, so a
rewrite leaves every other byte as it was.
"""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Raw
from zlib_ng import zlib_ng

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, Cursor, chunks
from sdkverify.base.compression import unzlib
from sdkverify.errors import FormatError
from sdkverify.model import TensileIndex

KeepsName = Callable[[str], bool]

_EMPTY = (b"", b"\x90", b"\x80", b"\xc0", b"\xc4\0")
_PROCESSOR = re.compile(rb"\xa9Processor\xa5value.(gfx[0-9a-f]+)", re.DOTALL)
_decode_map = msgspec.msgpack.Decoder(dict[int | str, Raw]).decode
_decode_list = msgspec.msgpack.Decoder(list[Raw]).decode
_decode_text = msgspec.msgpack.Decoder(str).decode
_encode = msgspec.msgpack.encode


class _IndexFile(msgspec.Struct):
    """The top of a master or a shard, with its parts still encoded."""

    library: Raw
    solutions: Raw = Raw()
    solutions_index: Raw = Raw()  # the indexed form, format_version 2


class _Solution(msgspec.Struct):
    """The names in one solution. Its kernel has the solution's name unless another is given."""

    name: str = ""
    kernel: str = msgspec.field(default="", name="kernelName")


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    """Turn msgspec's errors into a FormatError."""
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(f"it is not a readable Tensile index ({error})") from None


def _load(buffer: Buffer, zipped: bool) -> bytearray:
    """Return an index's msgpack, decompressed if it is `zipped`."""
    source = Cursor(chunks(buffer))
    data = bytearray()
    pieces = unzlib(source) if zipped else chunks(buffer)
    for piece in pieces:
        data += piece
        if max(len(data), len(buffer)) > limits.INDEX_BYTES:
            raise FormatError(f"it is over the limit of {limits.INDEX_BYTES:,} bytes for an index")
    if zipped and source.position != len(buffer):
        raise FormatError("it has bytes after its zlib stream, which the loader rejects")
    return data


def _within_table_limit(tree: bytes | bytearray) -> bytes:
    """Return the encoded table of shards, and refuse one that is too large to walk."""
    if len(tree) > limits.INDEX_TREE_BYTES:
        raise FormatError(f"its shard table is over the limit of {limits.INDEX_TREE_BYTES:,} bytes")
    return bytes(tree)


def read_index(buffer: Buffer, zipped: bool, kernels: bool = False) -> TensileIndex:
    """Return the facts of a master or a shard.

    With `kernels`, list those that its solutions name.
    """
    shards: dict[str, None] = {}

    def note(shard: str) -> bool:
        shards[shard] = None
        return True

    data = _load(buffer, zipped)
    with _decoding():
        index = msgspec.msgpack.decode(data, type=_IndexFile)
        if b"Placeholder" in data:
            _prune(Raw(_within_table_limit(bytes(index.library))), note)
    heads = (bytes(memoryview(raw)[:3]) for raw in (index.solutions, index.solutions_index))
    processors = sorted({name.decode() for name in _PROCESSOR.findall(data)}) if shards else ()
    has_solutions = any(head not in _EMPTY for head in heads)
    names = _kernel_names(index.solutions) if kernels else ()
    return TensileIndex(tuple(shards), has_solutions, tuple(processors), names)


def _kernel_names(solutions: Raw) -> tuple[str, ...]:
    """Return the solutions' kernels, or () for an unknown form, such as the indexed one."""
    try:
        found = msgspec.msgpack.decode(solutions, type=list[_Solution])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return ()
    return tuple(sorted({sys.intern(each.kernel or each.name) for each in found} - {""}))


def read_mapping(buffer: Buffer, zipped: bool) -> TensileIndex:
    """Return the shards that a mapping file names."""
    with _decoding():
        names = _decode_map(_within_table_limit(_load(buffer, zipped))).values()
        return TensileIndex(tuple(dict.fromkeys(map(_decode_text, names))))


def read_extop_index(buffer: Buffer) -> TensileIndex:
    """Return the archs for which hipBLASLt's index of its other operations names code."""
    with _decoding():
        return TensileIndex(processors=tuple(map(str, _decode_map(_load(buffer, zipped=False)))))


def rewrite_index(buffer: Buffer, zipped: bool, keep: KeepsName) -> bytes:
    """Return a master with only the kept shards, and without the rows that this leaves empty."""
    with _decoding():
        top = _decode_map(_load(buffer, zipped))
        library = _prune(top["library"], keep)
        if library is top["library"]:
            return buffer[:]
        if library is None:
            library = Raw(_encode({"type": "Hardware", "rows": []}))
        return _store(_encode({**top, "library": library}), zipped)


def rewrite_mapping(buffer: Buffer, zipped: bool, keep: KeepsName) -> bytes:
    """Return a mapping file with only the kept shards."""
    with _decoding():
        old = _decode_map(_load(buffer, zipped))
        new = {index: name for index, name in old.items() if keep(_decode_text(name))}
    return buffer[:] if len(new) == len(old) else _store(_encode(new), zipped)


def _store(data: bytes, zipped: bool) -> bytes:
    return zlib_ng.compress(data, 9) if zipped else data


def _prune(node: Raw, keep: KeepsName, depth: int = 0, is_table: bool = False) -> Raw | None:
    """Return a node without the shards that are not kept.

    That is `node` itself if nothing below it goes, and None if nothing is left of it. A list or a
    table (a ProblemMap's `map`) loses its dead items. Any other map is a row or a library, and dies
    with its child.
    """
    data = bytes(node)
    is_map = 0x80 <= data[0] <= 0x8F or data[0] in (0xDE, 0xDF)
    is_list = 0x90 <= data[0] <= 0x9F or data[0] in (0xDC, 0xDD)
    if not (is_map or is_list) or b"Placeholder" not in data:
        return node
    if depth > limits.INDEX_DEPTH:
        raise FormatError(f"it is nested deeper than the limit of {limits.INDEX_DEPTH}")
    old = _decode_map(node) if is_map else dict[int | str, Raw](enumerate(_decode_list(node)))
    if "type" in old and msgspec.msgpack.decode(old["type"], type=object) == "Placeholder":
        return node if keep(_decode_text(old.get("value", Raw()))) else None
    pruned = {key: _prune(child, keep, depth + 1, key == "map") for key, child in old.items()}
    if all(pruned[key] is old[key] for key in old):
        return node
    alive = {key: child for key, child in pruned.items() if child is not None}
    dies_with_its_child = is_map and not is_table
    if not alive or (dies_with_its_child and len(alive) < len(old)):
        if any(b"Placeholder" in bytes(child) for child in alive.values()):
            raise FormatError("one of its nodes holds both kept and dropped shards")
        return None
    return Raw(_encode(alive if is_map else list(alive.values())))
