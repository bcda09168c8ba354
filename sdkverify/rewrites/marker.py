"""Points a kpack-split module at another place for its packs."""

from concurrent.futures import Executor
from dataclasses import dataclass

import msgspec

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import elf, kpack, pe_headers
from sdkverify.formats.patches import patched, require_same
from sdkverify.formats.pe_headers import checksum, u32
from sdkverify.model import File
from sdkverify.rewrites import Outcome
from sdkverify.rocm.device_code import ELF, PE
from sdkverify.scan.store import Spool


@dataclass(frozen=True)
class Repoint:
    """Replaces the marker's search paths. The file keeps its size."""

    search_paths: tuple[str, ...]

    def apply(self, file: File, old: Buffer, spool: Spool, pool: Executor) -> Outcome:
        if header := elf.read_header(old[: elf.HEADER_SIZE]):
            marker = elf.sections(old, header)[ELF.marker][: kpack.MARKER_BYTES]
            patches = {marker.start: self._new_marker(old, marker, len(marker))}
        else:
            patches = self._pe_fields(old)
        new = spool.append(patched(old, range(len(old)), patches))

        # Prove that nothing else has changed, and that the marker has the new paths.
        require_same(old, range(len(old)), new, 0, patches)
        if not header:
            marker = pe_headers.read_headers(new).section(PE.marker).content
        if kpack.read_marker(new, marker, range(0)).search_paths != self.search_paths:
            raise FormatError("its kpack marker would not have the new paths")
        return Outcome(new)

    def _new_marker(self, old: Buffer, span: range, room: int) -> bytes:
        """Return the marker with the new paths, at least as long as the old one."""
        keys = kpack.decode_marker(old, span, dict[str, msgspec.Raw])
        marker = msgspec.msgpack.encode({**keys, "kpack_search_paths": self.search_paths})
        if len(marker) > room:
            raise FormatError(f"its new kpack marker needs {len(marker)} bytes, and {room} fit")
        return marker.ljust(len(span), b"\0")

    def _pe_fields(self, old: Buffer) -> dict[int, bytes]:
        """Return a PE file's new marker, section size and checksum, by their offsets."""
        headers = pe_headers.read_headers(old)
        section = headers.section(PE.marker)
        span = section.content[: kpack.MARKER_BYTES]
        # It may grow into the section's padding, as far as that is both stored and mapped.
        mapped = len(span) + -len(span) % max(headers.section_alignment, 1)
        room = min(section.stored_size, mapped, kpack.MARKER_BYTES)
        marker = self._new_marker(old, span, room)
        patches = {section.offset: marker}
        if len(marker) > len(span):
            patches[section.at + 8] = u32(len(marker))
        # A wrong checksum is left wrong, since a new one would hide damage.
        if pe_headers.has_true_checksum(old, headers):
            total = checksum(patched(old, range(len(old)), patches), headers.checksum_at)
            patches[headers.checksum_at] = u32(total)
        return patches
