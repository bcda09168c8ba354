"""Wheels: zips whose RECORD lists every file with its digest."""

import dataclasses
import os

from sdkverify.base.buffers import sha256
from sdkverify.errors import SdkVerifyError
from sdkverify.formats.record import unlisted, write_record
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.store import Store
from sdkverify.writing.destinations.zip import Zip


class Wheel(Zip):
    """It has no leading directory, whatever `root` is, and no entries for folders."""

    extensions = (".whl",)

    def __init__(self, root: str, level: int | None = None, links: bool = True) -> None:
        super().__init__("", level, links)

    def prepare(self, tree: Inventory, store: Store) -> Inventory:
        """With a true RECORD, whose bytes go to `store`, and no signature of the old one."""
        path = f"{_dist_info(tree)}RECORD"
        files = [file for file in tree.files if file.path not in unlisted(path)]
        data = write_record(path, files)
        store.places[path] = store.spool.append([data])
        tree = tree.with_files([*files, File(path, len(data), sha256([data]))])
        return dataclasses.replace(tree, empty_folders=())

    def fixed_name(self, source: str) -> str:
        """pip reads a wheel's name."""
        if not source.lower().endswith(self.extensions):
            raise SdkVerifyError(f"{source} is not a wheel, so it cannot be packed as one")
        return os.path.basename(source)

    def entries(self, tree: Inventory) -> list[tuple[str, File | None]]:
        metadata = _dist_info(tree)

        def order(file: File) -> tuple[bool, bool, str]:
            return file.path.startswith(metadata), file.path == f"{metadata}RECORD", file.path

        return [(file.path, file) for file in sorted(tree.files, key=order)]


def _dist_info(tree: Inventory) -> str:
    """The folder of the wheel's metadata, with its slash."""
    if metadata := wheel_metadata(file.path for file in tree.files):
        return f"{metadata}/"
    raise SdkVerifyError(
        f"{tree.name} is not a wheel: it has no single *.dist-info/WHEEL at its top level. Pack a "
        "wheel and keep that folder, or pick another --archive"
    )
