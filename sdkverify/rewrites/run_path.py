"""Sets the run path of a Linux program or library."""

import itertools
from concurrent.futures import Executor
from dataclasses import dataclass

from msgspec.structs import replace

from sdkverify.base.buffers import Buffer, sha256
from sdkverify.errors import FormatError
from sdkverify.formats import elf, elf_dynamic, elf_run_path
from sdkverify.formats.patches import patched, require_same
from sdkverify.model import File, Module
from sdkverify.rewrites import Outcome
from sdkverify.scan.store import Spool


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

    def file_after(self, file: File, old: Buffer) -> File:
        """Return the facts that a file would have, for a dry run, or refuse it as `apply` would.

        The digest only serves to tell which files would be equal.
        """
        assert file.module
        return replace(
            file,
            size=file.size + len(self._edit(old).added),
            module=self.module_after(file.module),
            sha256=sha256([repr((file.sha256, self.entries)).encode()]),
        )

    def apply(self, file: File, old: Buffer, spool: Spool, pool: Executor) -> Outcome:
        patches, at, added = self._edit(old)
        head, tail = range(at), range(at, len(old))
        pieces = patched(old, head, patches), [added], patched(old, tail, patches)
        new = spool.append(itertools.chain(*pieces))

        # Prove that the rest is kept, and that ld.so would read only the run path differently.
        require_same(old, head, new, 0, patches)
        require_same(old, tail, new, at + len(added), patches)
        before, after = _header(old), _header(new)
        expected = self.module_after(elf_dynamic.read_module(old, before))
        if elf_dynamic.read_module(new, after) != expected:
            raise FormatError("a new run path would change its needs, exports or versions")
        if elf_dynamic.symbol_rows(new, after) != elf_dynamic.symbol_rows(old, before):
            raise FormatError("a new run path would change its symbols")
        return Outcome(new)

    def _edit(self, old: Buffer) -> elf_run_path.Edit:
        text = ":".join(self.entries)
        try:
            return elf_run_path.edit_for(old, _header(old), text.encode())
        except FormatError as reason:
            raise FormatError(
                f"its run path cannot grow, since {reason}; link it with -Wl,-rpath,'{text}', "
                f"or run patchelf --set-rpath '{text}' on it"
            ) from None


def _header(buffer: Buffer) -> elf.Header:
    header = elf.read_header(buffer[: elf.HEADER_SIZE])
    if header is None:
        raise FormatError("it is not an ELF file")
    return header
