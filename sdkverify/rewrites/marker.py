"""Points a kpack-split module at another place for its packs."""

from concurrent.futures import Executor
from dataclasses import dataclass

import msgspec

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import elf, kpack, pe_headers
from sdkverify.formats.patches import patched, require_same
from sdkverify.formats.pe_headers import Headers, checksum, u32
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
            return Outcome(self._in_elf(old, header, spool))
        return Outcome(self._in_pe(old, spool))

    def _in_elf(self, old: Buffer, header: elf.Header, spool: Spool) -> Buffer:
        span = elf.sections(old, header)[ELF.marker][: kpack.MARKER_BYTES]
        patches = {span.start: self._new_marker(old, span, len(span))}
        new = spool.append(patched(old, range(len(old)), patches))
        self._require_repointed(old, new, patches, span)
        return new

    def _in_pe(self, old: Buffer, spool: Spool) -> Buffer:
        headers = pe_headers.read_headers(old)
        patches = self._marker_fields(old, headers)
        whole = range(len(old))
        # A wrong checksum is left wrong, since a new one would hide damage.
        if pe_headers.has_true_checksum(old, headers):
            total = checksum(patched(old, whole, patches), headers.checksum_at)
            patches[headers.checksum_at] = u32(total)
        new = spool.append(patched(old, whole, patches))
        marker = pe_headers.read_headers(new).section(PE.marker).content
        self._require_repointed(old, new, patches, marker)
        return new

    def _require_repointed(
        self, old: Buffer, new: Buffer, patches: dict[int, bytes], marker: range
    ) -> None:
        """Prove that the marker has the new paths, and that nothing else has changed."""
        require_same(old, range(len(old)), new, 0, patches)
        if kpack.read_marker(new, marker, range(0)).search_paths != self.search_paths:
            raise FormatError("its kpack marker would not have the new paths")

    def _new_marker(self, old: Buffer, span: range, room: int) -> bytes:
        """Return the marker with the new paths, at least as long as the old one."""
        keys = kpack.decode_marker(old, span, dict[str, msgspec.Raw])
        marker = msgspec.msgpack.encode({**keys, "kpack_search_paths": self.search_paths})
        if len(marker) > room:
            raise FormatError(f"its new kpack marker needs {len(marker)} bytes, and {room} fit")
        return marker.ljust(len(span), b"\0")

    def _marker_fields(self, old: Buffer, headers: Headers) -> dict[int, bytes]:
        """Return the new marker, and the section's new size if it grows, by their offsets."""
        section = headers.section(PE.marker)
        span = section.content[: kpack.MARKER_BYTES]
        # It may grow into the section's padding, as far as that is both stored and mapped.
        mapped = len(span) + -len(span) % max(headers.section_alignment, 1)
        room = min(section.stored_size, mapped, kpack.MARKER_BYTES)
        marker = self._new_marker(old, span, room)
        patches = {section.offset: marker}
        if len(marker) > len(span):
            patches[section.at + 8] = u32(len(marker))
        return patches
