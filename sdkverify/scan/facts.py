"""Reads one file's facts: picks parsers by role and magic bytes, and records damage as a fact."""

import functools
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from sdkverify.base.buffers import Buffer, chunks, find_all, sha256
from sdkverify.base.globs import Glob, Globs
from sdkverify.errors import FormatError
from sdkverify.formats import aotriton, bitcode, bundle, elf, import_library, kpack, pe, tensile
from sdkverify.model import File
from sdkverify.policy.rules import Content
from sdkverify.rocm.tensile import is_index_for_others
from sdkverify.scan import binaries, private, texts
from sdkverify.scan.binaries import Depth
from sdkverify.scan.estimates import estimate
from sdkverify.scan.roles import Role, has_apple_double_name, is_apple_double, library_kind, role_of

HEAD = 64

_LFS_POINTER = b"version https://git-lfs"
_MAGICS = b"MZ", b"#!", _LFS_POINTER, elf.MAGIC, kpack.MAGIC, bundle.CCOB_MAGIC, bundle.PLAIN_MAGIC
_MAY_BE_EMPTY = (Role.NONE, Role.ARCHIVE, Role.ZSTD, *texts.MAY_BE_EMPTY)


class ScanNeeds(NamedTuple):
    """All that a file's path adds to its scan. Equal bytes with equal needs give equal facts."""

    role: Role
    library_kind: str | None
    has_content_rule: bool
    must_be_signed: bool
    may_be_apple_double: bool

    def gives_same_facts(self, other: "ScanNeeds", file: File) -> bool:
        """Return whether a file that was read with these needs would read the same with others."""
        if file.is_host_elf and {self.role, other.role} == {Role.NONE, Role.SO}:
            return self._replace(role=other.role) == other
        return self == other


@dataclass(frozen=True)
class Reader:
    """Turns bytes into a `File`.

    `content` and `signed` name the files to search and to check a signature of.
    `estimates` asks for each file's download size. `pool` decompresses bundles.
    With `archs`, the index of a Tensile shard that serves none of them is not parsed.
    """

    digests: bool = False
    content: tuple[Content, ...] = ()
    depth: Depth = Depth.QUICK
    signed: Globs = Globs()  # noqa: RUF009 - a tuple
    estimates: bool = False
    pool: Executor | None = None
    archs: tuple[str, ...] = ()

    @property
    def only_parses(self) -> bool:
        """Whether all its work is Python's own, which threads would only slow down."""
        return self.depth is Depth.QUICK and not (self.digests or self.estimates)

    def scan_needs(self, path: str) -> ScanNeeds:
        """Return what must be learnt of the file at this path."""
        return ScanNeeds(
            role=Role.NONE if is_index_for_others(path, self.archs) else role_of(path),
            library_kind=library_kind(path),
            has_content_rule=bool(self.content)
            and _matches_a_tail([rule.path for rule in self.content], path),
            must_be_signed=bool(self.signed) and _matches_a_tail(self.signed, path),
            may_be_apple_double=has_apple_double_name(path),
        )

    def must_parse(self, scan_needs: ScanNeeds, head: bytes) -> bool:
        """Return whether a file's content must be looked at, and so cannot just stream past."""
        if scan_needs.has_content_rule or head.startswith(_MAGICS):
            return True
        if scan_needs.role is Role.HEADER:
            # These are most files of an SDK, so a quick scan reads only one that starts with zeros.
            return self.depth is not Depth.QUICK or not any(head)
        return scan_needs.role not in (Role.NONE, Role.ARCHIVE)

    def unparsed(self, path: str, scan_needs: ScanNeeds, size: int, head: bytes) -> File:
        """Return the facts that a file's name, size and first bytes give."""
        if scan_needs.role is not Role.NONE:
            return File(path, size, is_archive=scan_needs.role is Role.ARCHIVE)
        is_text = b"\0" not in head and (b"\n" in head or len(head) == HEAD)
        return File(path, size, is_blank=binaries.is_blank(head), is_text=is_text)

    def read(self, path: str, buffer: Buffer, digest: str | None = None) -> File:
        """Return all the facts of one file. Damage is recorded in them, not raised.

        `digest` is the file's SHA-256, if that is known already.
        """
        head, scan_needs = buffer[:HEAD], self.scan_needs(path)
        file = self.unparsed(path, scan_needs, len(buffer), head)
        if is_apple_double(path, head):
            file = File(path, len(buffer))
        elif self.must_parse(scan_needs, head):
            file = binaries.attempt(file, functools.partial(self._parse, buffer, head, scan_needs))
        if private.may_hold_key(head, len(buffer)):
            file = replace(file, credential=private.credential_in(buffer))
        if scan_needs.has_content_rule or self.digests:
            file = replace(file, sha256=digest or sha256(chunks(buffer)))
        if scan_needs.has_content_rule:
            wanted = {text for rule in self.content for text in (*rule.contains, *rule.lacks)}
            needles = {t.encode(code): t for t in wanted for code in ("utf-8", "utf-16-le")}
            found = {needles[needle] for needle in find_all(buffer, needles)}
            file = replace(file, found=tuple(sorted(found)))
        if self.estimates:
            file = replace(file, estimate=estimate(buffer, file))
        return file

    def _parse(self, buffer: Buffer, head: bytes, scan_needs: ScanNeeds, file: File) -> File:
        """Add the facts of whichever parser fits the file's role and first bytes."""
        role, depth = scan_needs.role, self.depth
        if head.startswith(_LFS_POINTER):
            raise FormatError("it is a Git LFS pointer; git lfs pull fetches the file itself")
        if not head and role not in _MAY_BE_EMPTY:
            raise FormatError("it is empty")
        binary = binaries.Binary(buffer, role, depth, self.pool)
        may_be_pe = role is not Role.CODE and head.startswith(b"MZ")
        if role is Role.PE or (may_be_pe and pe.is_pe(buffer)):
            return binary.read_pe(file, scan_needs.must_be_signed)
        if role is Role.CODE or binaries.is_device_code(head):
            return binary.read_code(file)
        if role in (Role.WRAPPED_CODE, Role.ZSTD):
            return binary.read_wrapped_code(file)
        if header := elf.read_header(head):
            return binary.read_host_elf(file, header)
        if head.startswith(elf.MAGIC):
            return binaries.read_other_elf(file, buffer, head)
        if role is Role.SO:
            binaries.require_no_lost_library(buffer, head)
            return file
        if role in texts.ROLES or (role is Role.NONE and head.startswith(b"#!")):
            return texts.read_text(file, buffer, head, role)
        return _read_data(file, buffer, head, role, depth)


def _matches_a_tail(globs: Iterable[Glob], path: str) -> bool:
    """Return whether a pattern matches the path, or the path less some leading folders.

    An archive's root is known only at its end, so a rule's path may start at any depth.
    """
    parts = path.split("/")
    tails = ["/".join(parts[depth:]) for depth in range(len(parts))]
    return any(glob.matches(tail) for glob in globs for tail in tails)


def _read_data(file: File, buffer: Buffer, head: bytes, role: Role, depth: Depth) -> File:
    """Add the facts of a kpack, a Tensile index or an import library, and check other data."""
    if role is Role.KPACK or head.startswith(kpack.MAGIC + b"\x01\0"):
        return replace(file, kpack=kpack.read_kpack(buffer, depth is not Depth.QUICK))
    if role is Role.KPM:
        return replace(file, kpack=kpack.read_kpack_manifest(buffer))
    if role in (Role.INDEX, Role.ZIPPED_INDEX):
        index = tensile.read_index(buffer, role is Role.ZIPPED_INDEX, depth is Depth.DEEP)
        return replace(file, index=index)
    if role in (Role.MAPPING, Role.ZIPPED_MAPPING):
        return replace(file, index=tensile.read_mapping(buffer, role is Role.ZIPPED_MAPPING))
    if role is Role.EXTOP_INDEX:
        return replace(file, index=tensile.read_extop_index(buffer))
    if role is Role.LIBRARY and head.startswith(import_library.MAGIC):
        file = replace(file, import_library=import_library.read_import_library(buffer))
        if import_library.is_long_form(buffer):
            return replace(file, unread="is a GNU-style import library, which was not read")
        return file
    if role is Role.BITCODE and head.startswith(bitcode.MAGIC):
        bitcode.require_whole(buffer)
    elif role is Role.AOTRITON_ZIP:
        aotriton.require_whole_zip(buffer)
    elif role in (Role.LIBRARY, Role.BITCODE, Role.FATBIN):
        binaries.require_content(head)
    return file
