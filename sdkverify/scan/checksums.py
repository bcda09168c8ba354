"""Holds an archive against the checksums that are published with it."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from sdkverify.base import disk, limits, names
from sdkverify.base.buffers import sha256
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError
from sdkverify.formats.record import read_record, unlisted
from sdkverify.model import Inventory, Mismatch
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.manifest import MANIFEST, described_archive, products_of
from sdkverify.scan.sources import Source

_SUMS = "SHA256SUMS"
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
        elif line.digest and not line.digest.startswith("sha256="):
            yield Mismatch(record, "has digests other than SHA-256, which are not checked", "note")
        if path in files and not line.fits(files[path]):
            yield Mismatch(path, "differs from the wheel's RECORD")
    for path in sorted(files.keys() - listed.keys() - set(unlisted(record))):
        yield Mismatch(path, "is not in the wheel's RECORD")


def against_sidecars(archive: disk.StrPath, source: Source) -> list[Mismatch]:
    """Those beside an archive on disk, and those beside each archive that is wrapped in it."""
    found = _on_disk(os.fspath(archive)) if os.path.isfile(disk.long_path(archive)) else []
    for wrapper, inner in zip(source.wrappers, source.inner, strict=True):
        found += _in_wrapper(wrapper, inner)
    return found


def _sidecars(name: str) -> tuple[str, ...]:
    return *products_of(name)[1:], _SUMS, f"{_SUMS}.txt"


def _on_disk(archive: str) -> list[Mismatch]:
    folder, name = os.path.split(archive)
    paths = {sidecar: os.path.join(folder, sidecar) for sidecar in _sidecars(name)}
    texts = {
        sidecar: disk.read_small(path, limits.MANIFEST_BYTES)
        for sidecar, path in paths.items()
        if os.path.isfile(disk.long_path(path))
    }

    def digest() -> str:
        with disk.failing_as(f"cannot read {archive}"), open(disk.long_path(archive), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return _judge(name, texts, digest)


def _in_wrapper(wrapper: Source, inner: str) -> list[Mismatch]:
    name, texts, actual = names.name_of(inner), {}, ""
    wanted = _sidecars(name)
    if wrapper.names and not any(names.name_of(member) in wanted for member in wrapper.names):
        return []
    with contextlib.closing(wrapper.members()) as members:
        for member in members:
            if member.name == inner:
                actual = sha256(member.content)
            elif names.name_of(member.name) in wanted and member.size <= limits.MANIFEST_BYTES:
                texts[names.name_of(member.name)] = b"".join(member.content)
    return _judge(name, texts, lambda: actual)


def _judge(name: str, sidecars: Mapping[str, bytes], digest: Callable[[], str]) -> list[Mismatch]:
    """The archive is hashed only if something states its digest."""
    stated = {sidecar: _stated(name, sidecar, data) for sidecar, data in sidecars.items()}
    actual = digest() if any(stated.values()) else None
    found = []
    for sidecar, says in stated.items():
        if says == "":
            found.append(Mismatch(name, f"{sidecar} states no SHA-256"))
        elif says not in (None, actual):
            found.append(Mismatch(name, f"has the SHA-256 {actual}; {sidecar} says {says}"))
    return found


def _stated(name: str, sidecar: str, data: bytes) -> str | None:
    """As pack, sha256sum, certutil or Get-FileHash write it. None if it is of other files."""
    if sidecar.endswith(MANIFEST):
        try:
            archive = described_archive(data)
        except ValueError:
            return None
        return archive.sha256 if archive.name == name else None
    lines = list(filter(_DIGEST.search, decode_text(data).split("\n")))
    own = list(filter(re.compile(rf"[\s*(/\\]{re.escape(name)}(\)|\s*$)").search, lines))
    if not own and sidecar.startswith(_SUMS):
        return None
    found = _DIGEST.search("\n".join(own or lines))
    return found[0].lower() if found else ""
