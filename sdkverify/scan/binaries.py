"""Reads the facts of PE files, host ELF files and device code."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, Cursor, chunks
from sdkverify.base.compression import unzstd
from sdkverify.errors import FormatError
from sdkverify.formats import bundle, clues, elf, elf_dynamic, kpack, pe, pe_overlay, strings
from sdkverify.formats.code_in_data import find_code
from sdkverify.formats.pe_headers import checksum
from sdkverify.model import Bundle, Clue, File, Module
from sdkverify.rocm.device_code import ELF, PE, Sections
from sdkverify.rocm.libraries import is_comgr, is_runtime_part, is_vendored, library_of, opens_comgr
from sdkverify.scan.roles import Role, library_kind
from sdkverify.scan.store import Spool

_STUB_STRINGS = 1024  # a program with fewer that calls execv only stands for another
_READ_ONLY = (".rdata", ".rodata", ".lrodata")
_DATA = (*_READ_ONLY, ".data", ".ldata")
_ABSOLUTE = re.compile(r"[A-Za-z]:[/\\]|[/\\]")
_LIBRARY_PATH = re.compile(rb"[\w./+-]*\.so[\w.+-]*")


class Depth(Enum):
    """How much of each binary a scan reads."""

    QUICK = auto()  # headers and tables
    WHOLE = auto()  # and compressed bundles against their hashes, PE files against their checksums
    DEEP = auto()  # and the kernels


def attempt(file: File, step: Callable[[File], File]) -> File:
    """Do one step of reading. If it fails, record the error and keep what was learnt before."""
    try:
        return step(file)
    except FormatError as error:
        return replace(file, error=str(error))


def is_blank(head: bytes) -> bool:
    """Return whether a file's first bytes are all zeros, or only a part of ELF's magic."""
    return bool(head) and (not any(head) or elf.MAGIC.startswith(head))


def require_content(head: bytes) -> None:
    """Raise FormatError if a file plainly holds no binary data, of a known kind or any other."""
    if len(head) < 8 or not any(head) or head.startswith(b"<"):
        raise FormatError("it holds zeros, a few bytes or a web page, not what its name says")


def read_other_elf(file: File, buffer: Buffer, head: bytes) -> File:
    """Note a 32-bit or big-endian program or library as not examined, and whether it can be run."""
    kind = elf.other_kind(head)
    if not kind:
        return file
    unread = f"is a {kind} ELF file, which was not read"
    return replace(file, unread=unread, executable=elf.is_program(buffer))


def require_no_lost_library(buffer: Buffer, head: bytes) -> None:
    """Raise FormatError if a `.so` file that is not ELF is what is left of a library or a link.

    Any other content passes, since it may be a linker script.
    """
    if len(buffer) <= limits.NAME_LENGTH and _LIBRARY_PATH.fullmatch(text := buffer[:].strip()):
        raise FormatError(
            f"it holds only the name {text.decode()}: it was a symlink, and was checked out or "
            "unzipped as text"
        )
    require_content(head.lstrip() or head)


def is_device_code(head: bytes) -> bool:
    """Return whether a file starts as a bundle or a GPU code object does."""
    header = elf.read_header(head)
    is_ccob = head.startswith(bundle.CCOB_MAGIC) and head[5:6] == b"\0"  # text may start so too
    return is_ccob or head.startswith(bundle.PLAIN_MAGIC) or bool(header and header.is_device_code)


class Binary(Struct, frozen=True):
    """One file's bytes, and how deeply to read them. Each `read_` method adds facts to a File."""

    buffer: Buffer
    role: Role
    depth: Depth
    pool: Executor | None

    def read_code(self, file: File) -> File:
        """Add the bundles of a file that is device code and nothing else."""
        head = self.buffer[: elf.HEADER_SIZE]
        if not is_device_code(head) and not head.startswith(bundle.CCOB_MAGIC):
            raise FormatError("it is not a bundle or a GPU code object")
        file = replace(file, bundles=bundle.read_bundles(self.buffer))
        if self.role is Role.CODE and not any(e.size for b in file.bundles for e in b.entries):
            return replace(file, error="it holds no device code")
        return attempt(file, self._decompressed)

    def read_wrapped_code(self, file: File) -> File:
        """Add the device code inside a .zst file, such as Blender's kernel_gfx1151.fatbin.zst.

        Most such files hold something else, and are left as they are.
        """
        try:
            head = Cursor(self._unwrapped()).read(elf.HEADER_SIZE)
        except FormatError:
            if self.role is Role.WRAPPED_CODE:
                raise
            return file
        if self.role is Role.WRAPPED_CODE:
            require_content(head)
        if not is_device_code(head):
            return file
        with contextlib.closing(Spool()) as spool:
            inner = Binary(spool.append(self._unwrapped()), Role.CODE, self.depth, self.pool)
            return inner.read_code(replace(file, wrapped=True))

    def _unwrapped(self) -> Iterator[bytes]:
        """Yield the content of a .zst file, up to the limit."""
        size = 0
        for piece in unzstd(Cursor(chunks(self.buffer, size=128 << 10))):
            size += len(piece)
            if size > limits.WRAPPED_BYTES:
                raise FormatError(f"it unpacks to over the limit of {limits.WRAPPED_BYTES:,} bytes")
            yield piece

    def read_host_elf(self, file: File, header: elf.Header) -> File:
        """Add a host ELF file's module, whether it can be run, and its device code."""
        file = replace(file, executable=elf.is_program(self.buffer), is_host_elf=header.is_linked)
        return attempt(file, functools.partial(self._read_elf_parts, header))

    def _read_elf_parts(self, header: elf.Header, file: File) -> File:
        sections = elf.sections(self.buffer, header)
        is_for_linux = header.is_linked and header.machine in elf.HOST_MACHINES
        if is_for_linux and not elf.is_debug_file(sections):
            elf.require_code(self.buffer, sections)
            module = elf_dynamic.read_module(self.buffer, header)
            module = replace(module, debug_bytes=elf.debug_bytes(sections))
            file = replace(file, executable=file.executable or module.is_program)
            file = self._with_module(file, module, sections)
        return attempt(file, functools.partial(self._embedded, sections, ELF))

    def read_pe(self, file: File, must_be_signed: bool) -> File:
        """Add a PE file's module, its device code, and what its overlay and checksum say."""
        if self.buffer[:2] != b"MZ":
            raise FormatError("it is not a PE file")
        module, parts = pe.read_pe(self.buffer, library_kind(file.path) in ("runtime", "vc++"))
        if must_be_signed and module.signed:
            module = replace(module, intact=pe_overlay.is_signature_intact(self.buffer))
        file = self._with_module(file, module, parts.sections)
        if python := pe_overlay.launcher_python(self.buffer, parts.overlay):
            # The script was appended to a finished exe, so its checksum says nothing.
            return replace(file, absolute_paths=(python,)) if _ABSOLUTE.match(python) else file
        if kind := pe_overlay.payload_kind(self.buffer, parts.overlay):
            file = replace(file, unread=f"carries an archive ({kind}) that was not opened")
        file = attempt(file, functools.partial(self._embedded, parts.sections, PE))
        if self.depth is Depth.QUICK or not parts.checksum or file.error or file.unread:
            return file
        if checksum(chunks(self.buffer), parts.checksum_at) == parts.checksum:
            return file
        if module.signed:  # signing sets the checksum, and nothing may change afterwards
            return replace(file, error="it has changed since it was signed: its checksum is wrong")
        return replace(file, doubt="its checksum is wrong: it was damaged or edited after linking")

    def _with_clues(self, file: File, module: Module) -> Module:
        """Add what the strings give away, for the libraries whose strings matter."""
        kind, found = library_kind(file.path), set[Clue]()
        if kind == "runtime":  # its comgr must be found even where no section is named as usual
            everything = [range(len(self.buffer))]
            named, _ = strings.named_in(self.buffer, everything, "", file.is_host_elf)
            opened = (name for name in named if not is_vendored(name))  # that is only the import
            module = replace(module, comgr_names=tuple(filter(is_comgr, opened)))
        if kind in ("runtime", "comgr"):
            found = clues.comgr_clues(self.buffer)
        if kind == "comgr":
            found |= clues.linked_codecs(library.name for library in module.imports)
        if kind == "tensile-host":
            found = clues.hipblaslt_clues(self.buffer)
        return replace(module, clues=tuple(sorted(found)))

    def _with_module(self, file: File, module: Module, sections: dict[str, range]) -> File:
        """Add a module, with the names in its read-only data, and the GPU code in all its data."""
        in_order = sorted(sections.items(), key=lambda section: section[1].start)
        spans = [span for name, span in in_order if name.startswith(_READ_ONLY)]
        data = [span for name, span in in_order if name.startswith(_DATA)]
        own = module.soname or file.name
        start = own.lower().find(library := library_of(own))
        spelt = own[start : start + len(library)]
        libraries, paths = strings.named_in(self.buffer, spans, spelt, file.is_host_elf)
        is_small = sum(map(len, spans)) <= _STUB_STRINGS
        if is_small and module.is_program and "execv" in module.imported_symbols:
            paths = strings.paths_in(b"\0".join(self.buffer[s.start : s.stop] for s in spans))
        imported = {own.lower(), *(each.name.lower() for each in module.imports)}
        libraries = tuple(name for name in libraries if name.lower() not in imported)
        module = replace(module, named_libraries=libraries, named_paths=paths)
        # A runtime's own kernels and trap handlers do not say which GPUs a release serves.
        code = () if is_runtime_part(own) or opens_comgr(own) else find_code(self.buffer, data)
        file = replace(file, module=self._with_clues(file, module), code_in_data=code)
        return attempt(file, lambda f: replace(f, code_in_data=self._checked(f.code_in_data)))

    def _embedded(self, sections: dict[str, range], names: Sections, file: File) -> File:
        """Add the bundles in a host binary's sections, or the kpack marker that replaced them."""
        code, wrappers, marker = (sections.get(name) for name in names)
        if marker is not None:  # kpack took the code out; what it left of the section is no bundle
            return replace(
                file, marker=kpack.read_marker(self.buffer, marker, wrappers or range(0))
            )
        if not code:
            return file
        file = replace(file, bundles=bundle.read_bundles(self.buffer, code))
        if not file.bundles:
            raise FormatError(f"its {names.code} section holds only zeros")
        return attempt(file, self._decompressed)

    def _decompressed(self, file: File) -> File:
        return replace(file, bundles=self._checked(file.bundles))

    def _checked(self, bundles: tuple[Bundle, ...]) -> tuple[Bundle, ...]:
        """Check every bundle and each of its entries, unless the scan is quick."""
        if self.depth is Depth.QUICK:
            return bundles
        read = functools.partial(bundle.read_deeply, self.buffer, kernels=self.depth is Depth.DEEP)
        if self.pool and len(bundles) > 1:
            return tuple(self.pool.map(read, bundles))
        return tuple(map(read, bundles))
