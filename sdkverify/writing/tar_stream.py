"""A tree as a tar stream that depends on nothing but its paths and bytes."""

import os
import tarfile
from collections.abc import Iterator

from sdkverify.base import limits
from sdkverify.base.parallel import Progress
from sdkverify.errors import SdkVerifyError
from sdkverify.model import File, Inventory
from sdkverify.scan import Store

_FIXED_TIME = 946_684_800  # 2000-01-01: zip, which users may repack into, has no earlier than 1980
_SMALLEST_TWIN = limits.MIB
_SHORT_NAME = 100  # longer or non-ASCII names need a pax header, which extractors strip unevenly


def timestamp() -> int:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if text and not (text.isascii() and text.isdigit() and len(text) < 12):
        raise SdkVerifyError(f"SOURCE_DATE_EPOCH is '{text}', not a number of seconds")
    return int(text) if text else _FIXED_TIME


def find_twins(tree: Inventory, root: str) -> dict[str, str]:
    """For each file that can be a hard link, the earlier file with the same bytes and mode."""
    first: dict[object, str] = {}
    twins = {}
    for file in tree.files:
        name = f"{root}/{file.path}"
        if file.size >= _SMALLEST_TWIN and len(name) < _SHORT_NAME and name.isascii():
            original = first.setdefault((file.sha256, file.is_program), file.path)
            if original != file.path:
                twins[file.path] = original
    return twins


def tar_stream(
    tree: Inventory, store: Store, root: str, twins: dict[str, str], mtime: int, progress: Progress
) -> Iterator[bytes]:
    entries: dict[str, File | None] = dict.fromkeys(["", *tree.folders])
    entries |= {file.path: file for file in tree.files}
    total = sum(file.size for file in tree.files if file.path not in twins)
    done = 0
    for path, file in sorted(entries.items()):
        info = tarfile.TarInfo(f"{root}/{path}")
        info.mtime, info.mode = mtime, 0o644 if file and not file.is_program else 0o755
        if not file:
            info.type = tarfile.DIRTYPE
        elif path in twins:
            info.type, info.linkname = tarfile.LNKTYPE, f"{root}/{twins[path]}"
        else:
            info.size = file.size
        yield info.tobuf(tarfile.PAX_FORMAT, "utf-8", "strict")
        if file and info.isreg():
            for piece in store.read(file):
                yield piece
                progress("Packing", done := done + len(piece), total)
            yield bytes(-file.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
