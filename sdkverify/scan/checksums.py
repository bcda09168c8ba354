"""Holds an archive against the checksums that are published with it."""

import base64
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator

from sdkverify.base import disk, limits
from sdkverify.base.buffers import View, chunks, sha256
from sdkverify.base.text import decode_text
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory, Mismatch
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.manifest import described_archive, manifest_name

_DIGEST = re.compile(r"\b[0-9a-fA-F]{64}\b")
_SIGNATURES = (".dist-info/RECORD", ".dist-info/RECORD.jws", ".dist-info/RECORD.p7s")


def record_in(paths: Iterable[str]) -> str | None:
    metadata = wheel_metadata(paths)
    return metadata and f"{metadata}/RECORD"


def against_record(tree: Inventory, record: str, data: bytes) -> Iterator[Mismatch]:
    try:
        rows = [[*row, "", ""] for row in csv.reader(io.StringIO(decode_text(data))) if row]
    except csv.Error as error:
        yield Mismatch(record, f"is not readable ({error})")
        return
    files = {file.path: file for file in tree.files}
    listed = {row[0].replace("\\", "/"): row for row in rows if not row[0].endswith("/")}
    for path, (_, digest, size, *_) in listed.items():
        file = files.get(path)
        if not file:
            yield Mismatch(path, "is in the wheel's RECORD, and does not ship")
        elif size not in ("", str(file.size)) or _differs(digest, file.sha256 or ""):
            yield Mismatch(path, "differs from the wheel's RECORD")
    for path in files.keys() - listed.keys():
        if not path.endswith(_SIGNATURES):
            yield Mismatch(path, "is not in the wheel's RECORD")


def _differs(recorded: str, actual: str) -> bool:
    algorithm, _, digest = recorded.partition("=")
    encoded = base64.urlsafe_b64encode(bytes.fromhex(actual)).decode()
    return algorithm == "sha256" and digest.rstrip("=") not in (encoded.rstrip("="), actual)


def against_sidecars(archive: disk.StrPath) -> list[Mismatch]:
    """The archive is hashed only if something beside it states a digest."""
    if not os.path.isfile(disk.long_path(archive)):
        return []
    folder, name = os.path.split(os.fspath(archive))
    stated = {}
    for sidecar in (f"{name}.sha256", manifest_name(name)):
        path = os.path.join(folder, sidecar)
        if os.path.isfile(disk.long_path(path)):
            read = _in_checksum_file if sidecar.endswith(".sha256") else _in_manifest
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
