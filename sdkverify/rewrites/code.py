"""Stores a file's GPU code in less space: fewer entries, and zstd. The code itself is kept."""

import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError
from sdkverify.formats import bundle_writer, elf, elf_writer, pe_writer
from sdkverify.formats.bundle import read_bundles
from sdkverify.formats.code_section import L, NewCode, Writer
from sdkverify.model import Bundle, File
from sdkverify.results import Step
from sdkverify.rewrites import Outcome, bundles
from sdkverify.rewrites.bundles import BundleChange, Stored
from sdkverify.rocm.archs import KNOWN, serves_any
from sdkverify.rocm.platforms import LINUX
from sdkverify.scan.store import Spool


@dataclass(frozen=True)
class StoreCode:
    """Drops the entries that serve none of `archs`, if there are any archs. With `zstd`, also
    stores plain bundles, zlib bundles and a raw code object as zstd CCOBs, except that the bundles
    at the offsets in `not_zstd` keep the compression that they have."""

    archs: tuple[str, ...]
    zstd: bool
    not_zstd: frozenset[int] = frozenset()

    def changes(self, file: File) -> bool:
        """Say whether there is work to do. The file's bytes may still give a reason to skip it."""
        return self._has_work(file) and not _obstacle(file)

    def skipped(self, file: File) -> tuple[str, ...]:
        """Return what will be left undone, as far as the facts say. `apply` repeats it."""
        reasons = []
        if self._has_work(file) and (obstacle := _obstacle(file)):
            reasons.append(obstacle)
        if count := sum(map(self._would_be_emptied, file.bundles)):
            total = len(file.bundles)
            which = "it" if total == 1 else f"{count} of its {total} bundles"
            reasons.append(f"{which} would have no code left for {', '.join(self.archs)}")
        return tuple(reasons)

    def _has_work(self, file: File) -> bool:
        return not file.error and not all(self.change_of(b).is_idle for b in file.bundles)

    def _serves(self, arch: str) -> bool:
        return not self.archs or serves_any([arch], self.archs)

    def _would_be_emptied(self, bundle: Bundle) -> bool:
        """Say whether dropping other archs' entries would take the last of a bundle's code."""
        if all(self._serves(entry.arch) for entry in bundle.entries):
            return False
        return not any(entry.size and self._serves(entry.arch) for entry in bundle.entries)

    def change_of(self, bundle: Bundle) -> BundleChange:
        """Return what becomes of one bundle."""
        if self._would_be_emptied(bundle):
            return BundleChange(bundle, frozenset(), to_zstd=False)
        drop = {n for n, entry in enumerate(bundle.entries) if not self._serves(entry.arch)}
        to_zstd = self.zstd and bundle.compression != "zstd" and bundle.offset not in self.not_zstd
        return BundleChange(bundle, frozenset(drop), to_zstd)

    def apply(self, file: File, old: Buffer, spool: Spool, pool: Executor) -> Outcome:
        outcome = Outcome(None)
        if self.changes(file):
            changes = [self.change_of(bundle) for bundle in file.bundles]
            if not file.module:
                outcome = _rewrite_standalone(old, changes, spool, pool)
            elif file.platform is LINUX:
                outcome = _rewrite_module(elf_writer, old, changes, spool, pool)
            else:
                outcome = _rewrite_module(pe_writer, old, changes, spool, pool)
        return outcome._replace(skipped=self.skipped(file) + outcome.skipped)


def _obstacle(file: File) -> str | None:
    """Return why a file must not be rewritten at all, or None."""
    if file.module and file.module.signed:
        return "it is signed, and any change would break the signature"
    if not (file.module or file.is_code_object):
        return "it is not a program, a library or a code object"
    for bundle in file.bundles:
        if bundle.container == "elf" and bundle.offset:
            return "it embeds a raw code object, whose end is not certain"
        if bundle.container == "elf" and bundle.entries[0].arch not in KNOWN:
            return "its processor is unknown, so a bundle could not name it"
    return None


def _rewrite_standalone(
    old: Buffer, changes: Sequence[BundleChange], spool: Spool, pool: Executor
) -> Outcome:
    """Rewrite a file that is nothing but bundles, or one raw code object."""
    if changes[0].bundle.container == "elf" and not bundle_writer.entry_id(old[: elf.HEADER_SIZE]):
        return Outcome(None, skipped=("it is not an HSA code object of version 4 or later",))
    stored = bundles.store_all(old, changes, spool, pool)
    new = stored[0].data
    if len(stored) > 1:
        new = spool.append(bundles.in_a_row(stored, bundles.packed(stored)))
    bundles.prove_all(new, read_bundles(new), stored, pool)
    return Outcome(new, _saved(stored, len(old) - len(new)))


def _rewrite_module(
    writer: Writer[L], old: Buffer, changes: Sequence[BundleChange], spool: Spool, pool: Executor
) -> Outcome:
    """Rewrite the code section of a program or library, and prove that nothing else changed."""
    offsets = [change.bundle.offset for change in changes]
    try:
        before = writer.examine(old, offsets)
    except FormatError as reason:
        return Outcome(None, skipped=(str(reason),))

    stored = bundles.store_all(old, changes, spool, pool)
    starts = bundles.packed(stored)
    if not before.pointers:  # nothing shows how the bundles are found, so each keeps its address
        starts = [offset - before.content.start for offset in offsets]
    ends = [start + len(item.data) for start, item in zip(starts, stored, strict=True)]
    limits = [*starts[1:], len(before.content)]
    if any(end > limit for end, limit in zip(ends, limits, strict=True)):
        return Outcome(None, skipped=("its code would need more room than it has now",))
    moved = dict(zip(offsets, starts, strict=True))
    code = NewCode(functools.partial(bundles.in_a_row, stored, starts), ends[-1], moved)
    patches = writer.changed_fields(old, before, code)
    new = spool.append(writer.write(old, before, code, patches))

    after = writer.prove(old, before, new, patches)
    found = read_bundles(new, after.content)
    bundles.prove_all(new, found, stored, pool)
    successors = dict(zip(offsets, (bundle.offset for bundle in found), strict=True))
    if list(after.pointers.values()) != [successors[at] for at in before.pointers.values()]:
        raise FormatError("a wrapper would not lead to its own bundle")
    undone = (f"only its download shrinks: {before.why_not_cut}",) if before.why_not_cut else ()
    return Outcome(new, _saved(stored, len(old) - len(new)), undone)


def _saved(stored: Sequence[Stored], lost: int) -> dict[Step, int]:
    """Share the bytes that a file lost between dropping entries and compression.

    Dropping comes first, and compression has the rest, with any change in padding.
    """
    if not any(item.change.to_zstd for item in stored):
        return {"entries": lost}
    if not any(item.change.drop for item in stored):
        return {"compression": lost}
    by_entries = sum(item.saved_by_entries for item in stored)
    return {"entries": by_entries, "compression": lost - by_entries}
