"""Wheels: zips whose RECORD lists every file with its digest."""

import dataclasses
import os

from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.store import Store
from sdkverify.writing.destinations.destination import with_new_record
from sdkverify.writing.destinations.zip import Zip


class Wheel(Zip):
    """A wheel. It has no leading directory, whatever `root` is, and no entries for folders."""

    extensions = (".whl",)
    has_exact_dates = False  # installers ignore dates, and the field would make a wheel grow

    def __init__(self, root: str, level: int | None = None, links: bool = True) -> None:
        super().__init__("", level, links)

    def prepare(self, tree: Inventory, store: Store) -> Inventory:
        """Return the tree with a new RECORD, and without the empty folders that no wheel has."""
        metadata = _dist_info(tree)
        if not tree.find(f"{metadata}METADATA"):
            raise SdkVerifyError(f"{tree.name} would have no {metadata}METADATA, which pip needs")
        tree = with_new_record(tree, f"{metadata}RECORD", store)
        return dataclasses.replace(tree, empty_folders=())

    def fixed_name(self, source: str) -> str:
        """Return the source's own name, since pip reads it."""
        if not source.lower().endswith(self.extensions):
            raise SdkVerifyError(f"{source} is not a wheel, so it cannot be packed as one")
        return os.path.basename(source)

    def entries(self, tree: Inventory) -> list[tuple[str, File | None]]:
        metadata = _dist_info(tree)

        def order(file: File) -> tuple[bool, bool, str]:
            return file.path.startswith(metadata), file.path == f"{metadata}RECORD", file.path

        return [(file.path, file) for file in sorted(tree.files, key=order)]


def _dist_info(tree: Inventory) -> str:
    """Return the folder of the wheel's metadata, with its slash."""
    if metadata := wheel_metadata(file.path for file in tree.files):
        return f"{metadata}/"
    raise SdkVerifyError(
        f"{tree.name} is not a wheel: it has no single *.dist-info/WHEEL at its top level. Pack a "
        "wheel and keep that folder, or pick another --archive"
    )
