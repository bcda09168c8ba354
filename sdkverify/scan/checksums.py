"""Holds an archive against the checksums that are published with it."""

import os
import re
from collections.abc import Iterable, Iterator

from sdkverify.base import disk, limits
from sdkverify.base.buffers import View, chunks, sha256
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError, SdkVerifyError
from sdkverify.formats.record import read_record, unlisted
from sdkverify.model import Inventory, Mismatch
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.manifest import described_archive, products_of

_DIGEST = re.compile(r"\b[0-9a-fA-F]{64}\b")


def record_in(paths: Iterable[str]) -> str | None:
    metadata = wheel_metadata(paths)
    return metadata and f"{metadata}/RECORD"


def against_record(tree: Inventory, record: str, data: bytes) -> Iterator[Mismatch]:
    try:
        listed = read_record(data)
    except FormatError as error:
        yield Mismatch(record, str(error))
        return
    files = {file.path: file for file in tree.files}
    for path, line in listed.items():
        if path not in files:
            yield Mismatch(path, "is in the wheel's RECORD, and does not ship")
        elif not line.fits(files[path]):
            yield Mismatch(path, "differs from the wheel's RECORD")
    for path in sorted(files.keys() - listed.keys() - set(unlisted(record))):
        yield Mismatch(path, "is not in the wheel's RECORD")


def against_sidecars(archive: disk.StrPath) -> list[Mismatch]:
    """The archive is hashed only if something beside it states a digest."""
    if not os.path.isfile(disk.long_path(archive)):
        return []
    folder, name = os.path.split(os.fspath(archive))
    stated = {}
    for sidecar, read in zip(products_of(name)[1:], (_in_checksum_file, _in_manifest), strict=True):
        path = os.path.join(folder, sidecar)
        if os.path.isfile(disk.long_path(path)):
            stated[sidecar] = read(path, name)
    if not any(stated.values()):
        actual = ""
    else:
        with disk.failing_as(f"cannot read {archive}"), open(disk.long_path(archive), "rb") as file:
            actual = sha256(chunks(View(file, file.seek(0, 2))))
    mismatches = []
    for sidecar, digest in stated.items():
        if digest == "":
            mismatches.append(Mismatch(name, f"{sidecar} states no SHA-256"))
        elif digest not in (None, actual):
            mismatches.append(Mismatch(name, f"has the SHA-256 {actual}; {sidecar} says {digest}"))
    return mismatches


def _in_checksum_file(path: str, name: str) -> str:
    """As sha256sum, certutil or Get-FileHash write it. Of several lines, the archive's own."""
    lines = list(filter(_DIGEST.search, decode_text(disk.read_small(path, limits.MIB)).split("\n")))
    own = [line for line in lines if line.rstrip().endswith(name) or f"({name})" in line]
    found = _DIGEST.search("\n".join(own or lines))
    return found[0].lower() if found else ""


def _in_manifest(path: str, name: str) -> str | None:
    """None for a file that is not our manifest of this archive."""
    try:
        archive = described_archive(disk.read_small(path, limits.MANIFEST_BYTES))
    except (ValueError, SdkVerifyError):
        return None
    return archive.sha256 if archive.name == name else None
