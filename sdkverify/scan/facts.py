"""The facts of one file: picks parsers by magic bytes, and records a failure as a fact."""

import functools
import re
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from sdkverify.base import limits, names
from sdkverify.base.buffers import Buffer, chunks, find_all, sha256
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError
from sdkverify.formats import (
    bundle,
    clues,
    cmake,
    elf,
    import_library,
    kpack,
    pe,
    script,
    tensile,
    version,
)
from sdkverify.model import File
from sdkverify.policy.rules import Content

HEAD = 64

Facts = dict[str, Any]  # fields of File

_LFS_POINTER = b"version https://git-lfs"
_MAGICS = (
    *(b"MZ", b"#!", _LFS_POINTER, elf.MAGIC, kpack.MAGIC, import_library.MAGIC),
    *(bundle.CCOB_MAGIC, bundle.PLAIN_MAGIC),
)

# What a path promises about its content, for the formats that need it. The first match counts.
_ROLES = re.compile(
    r"""
      (?P<runtime>(amdhip64|hiprtc)_?\d*\.dll)
    | (?P<comgr>(amd_comgr|(lib)?llvm).*\.dll)
    | (?P<tensile_host>(lib)?(hipblaslt|hipsparselt|tensilelite).*\.dll)
    | (?P<pe>.*\.(dll|exe|pyd))
    | (?P<code>.*\.(co|hsaco))
    | (?P<mapping_zlib>tensilelitelibrary.*_mapping\.dat\.zlib)
    | (?P<mapping>tensilelitelibrary.*_mapping\.dat)
    | (?P<index_zlib>tensilelibrary.*\.dat\.zlib)
    | (?P<index>tensilelibrary.*\.dat)
    | (?P<library>.*\.(lib|dll\.a))
    | (?P<bitcode>.*\.bc)
    | (?P<kpack>.*\.kpack)
    | (?P<kpm>.*\.kpm)
    | (?P<cmake_package>.*(config|targets|exports)(-[\w-]+)?\.cmake)
    | (?P<cmake>.*\.cmake)
    | (?P<pkg_config>.*\.pc)
    | (?P<script>.*\.(bat|cmd|ps1|sh|pl))
    | (?P<version>\.hipversion|(hip|rocm)_version\.h)
    """,
    re.VERBOSE | re.DOTALL,
)
_PE_ROLES = ("runtime", "comgr", "tensile_host", "pe")


class Interest(NamedTuple):
    """All that a file's path adds to its scan. Equal bytes and interest give equal facts."""

    role: str
    pinned: bool


@dataclass(frozen=True)
class Reader:
    """Turns bytes into a `File`. With `deep`, every bundle is decompressed on that executor."""

    digests: bool = False
    content: tuple[Content, ...] = ()
    deep: Executor | None = None

    def interest(self, path: str) -> Interest:
        lower = path.lower()
        found = _ROLES.fullmatch(names.name_of(lower))
        role = (found.lastgroup or "") if found else ""
        if f"/{lower}".endswith(("/.info/version", "/share/hip/version")):
            role = "version"
        # An archive's root is known only at its end, so a pinned path may start at any depth.
        parts = path.split("/") if self.content else []
        tails = ["/".join(parts[depth:]) for depth in range(len(parts))]
        return Interest(role, any(r.path.matches(tail) for r in self.content for tail in tails))

    def needs_buffer(self, interest: Interest, head: bytes) -> bool:
        """Whether `read` would want more than one pass over the bytes."""
        return bool(interest.role) or interest.pinned or head.startswith(_MAGICS)

    def read(self, path: str, interest: Interest, buffer: Buffer) -> File:
        head = buffer[:HEAD]
        facts: Facts = {}
        try:
            if self.needs_buffer(interest, head):
                _parse(facts, buffer, head, interest.role)
            if self.deep and (found := facts.get("bundles")):
                read_deeply = functools.partial(bundle.read_deeply, buffer)
                facts["bundles"] = tuple(self.deep.map(read_deeply, found))
        except FormatError as error:
            facts["error"] = str(error)
        if self.digests or interest.pinned:
            facts["sha256"] = sha256(chunks(buffer))
        if interest.pinned:
            texts = {text for rule in self.content for text in (*rule.contains, *rule.lacks)}
            needles = {text.encode(code): text for text in texts for code in ("utf-8", "utf-16-le")}
            facts["found"] = tuple(sorted({needles[n] for n in find_all(buffer, needles)}))
        return File(path, len(buffer), **facts)


def _parse(facts: Facts, buffer: Buffer, head: bytes, role: str) -> None:
    """Fill in `facts` step by step, so that what was learnt before a failure stays."""
    if head.startswith(_LFS_POINTER):
        raise FormatError("it is a Git LFS pointer, not the file itself")
    if not head and role not in ("cmake", "pkg_config", "script"):
        if role:
            raise FormatError("it is empty")
        return
    header = elf.read_header(head)
    is_ccob = head.startswith(bundle.CCOB_MAGIC) and (role == "code" or head[5:6] == b"\0")
    if role in _PE_ROLES or (role != "code" and pe.is_pe(buffer)):
        _parse_pe(facts, buffer, role)
    elif is_ccob or head.startswith(bundle.PLAIN_MAGIC) or (header and header.is_device_code):
        facts["bundles"] = bundle.read_bundles(buffer)
        if role == "code" and not any(e.size for b in facts["bundles"] for e in b.entries):
            raise FormatError("it holds no device code")
    elif role == "code":
        raise FormatError("it is not a bundle or a GPU code object")
    elif header:
        facts["executable"] = elf.is_program(buffer, header)
        names_in_elf = (".hip_fatbin", ".hipFatBinSegment", ".rocm_kpack_ref")
        _parse_device_code(facts, buffer, elf.sections(buffer, header), *names_in_elf)
    elif role == "kpack" or head.startswith(kpack.MAGIC + b"\x01\0"):
        facts["kpack"] = kpack.read_kpack(buffer)
    elif role == "library" and head.startswith(import_library.MAGIC):
        facts["import_library"] = import_library.read_import_library(buffer)
    elif role in ("library", "bitcode") and (not any(head) or head.startswith(b"<")):
        raise FormatError("it holds zeros or a web page, not what its name says")
    elif role == "kpm":
        facts["kpack"] = kpack.read_kpack_manifest(buffer)
    elif role.startswith(("index", "mapping")):
        read = tensile.read_index if role.startswith("index") else tensile.read_mapping
        facts["index"] = read(buffer, role.endswith("zlib"))
    elif role.startswith("cmake"):
        _parse_cmake(facts, buffer, role)
    elif head.startswith(b"#!") or role in ("pkg_config", "script", "version"):
        facts["executable"] = head.startswith(b"#!")
        _parse_text(facts, decode_text(buffer[: limits.TEXT_BYTES]), role)


def _parse_pe(facts: Facts, buffer: Buffer, role: str) -> None:
    if buffer[:2] != b"MZ":
        raise FormatError("it is not a PE file")
    module, sections = pe.read_pe(buffer)
    if role in ("runtime", "comgr"):
        module = replace(module, clues=clues.comgr_clues(buffer))
    if role == "runtime":
        module = replace(module, comgr_names=clues.comgr_names(buffer))
    if role == "tensile_host":
        module = replace(module, clues=clues.mapping_clues(buffer))
    facts["module"] = module
    _parse_device_code(facts, buffer, sections, ".hip_fat", ".hipFatB", ".kpackrf")


def _parse_device_code(
    facts: Facts, buffer: Buffer, sections: dict[str, range], code: str, wrappers: str, marker: str
) -> None:
    if marker in sections:  # kpack took the code out; what it left of the section is not bundles
        where = sections.get(wrappers, range(0))
        facts["marker"] = kpack.read_marker(buffer, sections[marker], where)
    elif code in sections:
        facts["bundles"] = bundle.read_bundles(buffer, sections[code])
        if sections[code] and not facts["bundles"]:
            raise FormatError(f"its {code} section holds only zeros")


def _parse_cmake(facts: Facts, buffer: Buffer, role: str) -> None:
    try:
        if len(buffer) <= limits.TEXT_BYTES:
            facts["cmake"], facts["absolute_paths"] = cmake.read_cmake(decode_text(buffer[:]))
    except FormatError:
        if role == "cmake_package":  # any other may be a snippet or a template
            raise


def _parse_text(facts: Facts, text: str, role: str) -> None:
    if role == "pkg_config":
        facts["absolute_paths"] = script.read_pkg_config(text)
    elif role != "version":
        facts["absolute_paths"] = script.read_script(text)
    elif "#include" not in text or "_VERSION_MAJOR" in text:  # not a wrapper for the real header
        facts["version"] = version.read_version(text)
