"""What every archive format has in common."""

import abc
from typing import ClassVar

from sdkverify.base.buffers import Buffer, sha256
from sdkverify.base.compression import DEFLATE_LEVEL
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.formats.record import unlisted, write_record
from sdkverify.model import File, Inventory
from sdkverify.scan.checksums import against_record, record_in
from sdkverify.scan.store import Store, changed
from sdkverify.writing.destinations.stamps import Stamps

AS_WRITTEN = "the archive that was just written"


class Destination(abc.ABC):
    """An archive format. Its bytes depend on nothing but the tree and its `Stamps`.

    `root` is the leading directory, or "" for none. `links` lets symlinks stay, and twins be
    stored once; without it, the tree must have no symlinks. The first of `extensions` is the usual.
    """

    extensions: ClassVar[tuple[str, ...]]
    levels: ClassVar[range] = range(1, 10)
    default_level: ClassVar[int] = DEFLATE_LEVEL

    def __init__(self, root: str, level: int | None = None, links: bool = True) -> None:
        self.root, self.links = root, links
        self.level = self.default_level if level is None else level
        self.has_given_level = level is not None
        if self.level not in self.levels:
            raise SdkVerifyError(f"the level is {level}, not {self.levels[0]} to {self.levels[-1]}")

    def fixed_name(self, source: str) -> str | None:
        """Return the name, for a format that keeps that of its source and so cannot be split."""
        return None

    def prepare(self, tree: Inventory, store: Store) -> Inventory:
        """Return the tree as this format will hold it, which is the one to check and to write.

        A wheel's RECORD is written again if a trim or a deploy has made it untrue.
        """
        record = record_in(file.path for file in tree.files)
        if not record or not (file := tree.find(record)):
            return tree
        mismatches = against_record(tree, record, b"".join(store.read(file)))
        is_true = all(mismatch.severity == "note" for mismatch in mismatches)
        return tree if is_true else with_new_record(tree, record, store)

    def layout_fault(self, tree: Inventory) -> str | None:
        """Return what `verify` will find wrong with the archive's leading directory."""
        return None

    @classmethod
    @abc.abstractmethod
    def wrote(cls, content: Buffer) -> bool:
        """Say whether a file has the marks that this format's writer, and no usual tool, leaves."""

    @abc.abstractmethod
    def write(self, path: str, tree: Inventory, store: Store, progress: Progress) -> str:
        """Write a new file, read it back, `compare` it, and return its SHA-256."""

    def entries(self, tree: Inventory) -> list[tuple[str, File | None]]:
        """Return the members' names in order, each with its file. A folder's ends in a slash."""
        found: dict[str, File | None] = dict.fromkeys(tree.folders)
        found |= {file.path: file for file in tree.files}
        prefix = f"{self.root}/" if self.root else ""
        named = {prefix + p if f else f"{prefix}{p}/": f for p, f in found.items()}
        return [(prefix, None), *sorted(named.items())] if prefix else sorted(named.items())

    def stamp(self, name: str, file: File | None, stamps: Stamps) -> tuple[int, int]:
        """Return the mode and the date of one of the `entries`."""
        if file:
            return file.written_mode, stamps.seconds(file.path)
        path = name.removeprefix(self.root).strip("/")
        mode = stamps.folder_mode(path)
        return 0o755 if mode is None else mode, stamps.seconds(path)

    def compare(self, tree: Inventory, digests: dict[str, str | None]) -> None:
        """Raise unless the members read back, with None for a folder's digest, are the tree."""
        unexpected = dict(digests)
        for name, file in self.entries(tree):
            if name not in unexpected:
                raise SdkVerifyError(f"{AS_WRITTEN} read back without {name}")
            digest = unexpected.pop(name)
            if file and digest != file.sha256:
                raise changed(file.path)
        if unexpected:
            raise SdkVerifyError(f"{AS_WRITTEN} read back with an extra member, {min(unexpected)}")


def with_new_record(tree: Inventory, record: str, store: Store) -> Inventory:
    """Return a wheel with a true RECORD, whose bytes go to `store`, and no signature of the old."""
    files = [file for file in tree.files if file.path not in unlisted(record)]
    data = write_record(record, files)
    store.places[record] = store.spool.append([data])
    old = tree.find(record)
    new = File(record, len(data), sha256([data]), mode=old.mode if old else None)
    return tree.with_files([*files, new])
