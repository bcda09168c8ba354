"""Sets the run path of a Linux program or library."""

from concurrent.futures import Executor
from dataclasses import dataclass

from msgspec.structs import replace

from sdkverify.base.buffers import Buffer, chunks, sha256
from sdkverify.errors import FormatError
from sdkverify.formats import elf, elf_dynamic
from sdkverify.formats.elf import SECTION_HEADER, SHT_NOBITS, read_sections
from sdkverify.formats.patches import Patches, patched
from sdkverify.model import File, Module
from sdkverify.rewrites import Outcome
from sdkverify.rocm.device_code import ELF
from sdkverify.scan.store import Spool

# The sections that hold no address, so that they stay as they are wherever they move.
_CONTENT = (".text", ".rodata", ELF.code, ELF.marker)


@dataclass(frozen=True)
class SetRunPath:
    """Replaces a module's run path, and keeps its kind.

    A module with none gets a DT_RPATH, since a DT_RUNPATH would end what it inherits.
    """

    entries: tuple[str, ...]

    def module_after(self, module: Module) -> Module:
        """Return the facts that a module will have."""
        if module.runpath is None:
            return replace(module, rpath=self.entries)
        return replace(module, rpath=(), runpath=self.entries)

    def apply(self, file: File, old: Buffer, spool: Spool, pool: Executor) -> Outcome:
        header, text = _header(old), ":".join(self.entries)
        module = elf_dynamic.read_module(old, header)
        room = elf_dynamic.run_path_room(old, header)
        if len(text.encode()) <= len(room):
            patches = {room.start: text.encode().ljust(len(room), b"\0")}
            new = spool.append(patched(old, range(len(old)), patches))
        else:
            relinked = _relinked(old, text, module.runpath is not None)
            new = spool.append(patched(relinked, range(len(relinked)), _bss_headers(old, relinked)))

        before = _facts(old, self.module_after(module))
        way_out = f"link it with -Wl,-rpath,'{text}', or run patchelf --set-rpath '{text}' on it"
        try:
            after = _facts(new, elf_dynamic.read_module(new, _header(new)))
        except FormatError:  # lief gives up without a word, as on lld's programs that are not PIE
            raise FormatError(f"no room can be made for its run path; {way_out}") from None
        if lost := [what for what in before if before[what] != after[what]]:
            raise FormatError(f"a new run path would change its {lost[0]}; {way_out}")
        return Outcome(new)


def _header(buffer: Buffer) -> elf.Header:
    header = elf.read_header(buffer[: elf.HEADER_SIZE])
    if header is None:
        raise FormatError("it is not an ELF file")
    return header


def _relinked(old: Buffer, text: str, is_runpath: bool) -> bytes:
    """Return a file in which lief has made room for a new run path."""
    with elf.one_at_a_time:  # lief holds the file several times over
        import lief

        lief.logging.disable()
        binary = lief.ELF.parse(old[:])
        if binary is None:
            raise FormatError("its run path cannot be set, since lief does not read it")
        binary.remove(lief.ELF.DynamicEntry.TAG.RPATH)
        binary.remove(lief.ELF.DynamicEntry.TAG.RUNPATH)
        kind = lief.ELF.DynamicEntryRunPath if is_runpath else lief.ELF.DynamicEntryRpath
        binary.add(kind(text))
        return bytes(binary.write_to_bytes())


def _bss_headers(old: Buffer, new: Buffer) -> Patches:
    """Return the right headers for the sections of zeros, such as .bss, in lief's result.

    They move as far as the code does. lief gives a large one another address, which ld.so never
    reads, but by which `strip` would lay out a file that crashes.
    """
    header = elf.read_header(new[: elf.HEADER_SIZE])
    if header is None:  # lief gave up, which the caller reports
        return {}
    before = {section.name: section for section in read_sections(old, _header(old))}
    after = read_sections(new, header)
    code = next((section for section in after if section.name == ".text"), None)
    if code is None or code.name not in before:
        return {}
    patches = {}
    for number, section in enumerate(after):
        if section.type == SHT_NOBITS and (was := before.get(section.name)):
            _name, *fields = section._replace(
                address=was.address + code.address - before[code.name].address,
                offset=was.offset + code.offset - before[code.name].offset,
            )
            at = header.sections_at + number * SECTION_HEADER.size
            patches[at] = SECTION_HEADER.pack(*fields)
    return patches


def _facts(buffer: Buffer, module: Module) -> dict[str, object]:
    """Return what an edit of the run path must keep, by the words for it."""
    header = _header(buffer)
    sections = elf.sections(buffer, header)
    spans = {f"{name} section": sections.get(name, range(0)) for name in _CONTENT}
    end = max([header.tables_end, *(span.stop for span in sections.values())])
    spans["appended data"] = range(end, len(buffer))
    return {
        "needs, exports or versions": module,
        "symbols": elf_dynamic.symbol_rows(buffer, header),
        **{what: sha256(chunks(buffer, span.start, span.stop)) for what, span in spans.items()},
    }
