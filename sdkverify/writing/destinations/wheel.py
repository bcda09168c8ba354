"""Wheels: zips whose RECORD lists every file with its digest."""

import base64
import csv
import dataclasses
import io

from sdkverify.base.buffers import sha256
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.store import Store
from sdkverify.writing.destinations.zip import Zip


class Wheel(Zip):
    """It has no leading directory, whatever `root` is, and no entries for folders."""

    extensions = (".whl",)

    def prepare(self, tree: Inventory, store: Store) -> Inventory:
        return with_record(tree, store)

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


def with_record(tree: Inventory, store: Store) -> Inventory:
    """The tree with a true RECORD, whose bytes go to `store`, and no signature of the old one."""
    path = f"{_dist_info(tree)}RECORD"
    stale = (path, f"{path}.jws", f"{path}.p7s")
    files = [file for file in tree.files if file.path not in stale]
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for file in files:
        digest = base64.urlsafe_b64encode(bytes.fromhex(file.sha256 or "")).rstrip(b"=")
        rows.writerow([file.path, f"sha256={digest.decode()}", file.size])
    rows.writerow([path, "", ""])
    data = text.getvalue().encode()
    store.places[path] = store.spool.append([data])
    files.append(File(path, len(data), sha256([data])))
    files.sort(key=lambda file: file.path)
    return dataclasses.replace(tree, files=tuple(files), empty_folders=())
