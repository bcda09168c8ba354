"""Holds an archive against the checksums that are published with it."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from sdkverify.base import disk, limits, names
from sdkverify.base.buffers import sha256
from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError
from sdkverify.formats.record import read_record, unlisted
from sdkverify.model import Inventory, Mismatch, Packing
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.scan.manifest import ManifestListing, products_of, read_listing
from sdkverify.scan.sources.member import Source

SHARED_SUMS = ("SHA256SUMS", "SHA256SUMS.txt")
_DIGEST = re.compile(r"\b[0-9a-fA-F]{64}\b")
# The lines that `sha256sum -c` reads: "DIGEST  NAME" and "SHA256 (NAME) = DIGEST".
_NAME_IN_LINE = re.compile(r"\\?[0-9a-fA-F]{64}\s+\*?(.+)|\\?SHA2?-?256 ?\((.+)\) ?= ?\w+")


class SidecarVerdict(NamedTuple):
    """What the checksums and the manifest beside an archive say of it.

    manifest: the manifest, if it has the archive's name and digest.
    digest: the archive's, if any sidecar states one.
    """

    mismatches: tuple[Mismatch, ...] = ()
    manifest: ManifestListing | None = None
    digest: str | None = None

    @property
    def manifest_paths(self) -> frozenset[str] | None:
        return frozenset(file.path for file in self.manifest.files) if self.manifest else None


class _Claim(NamedTuple):
    """A digest that a sidecar states, or "" for none, and any other file that it states it of."""

    digest: str
    other_file: str | None = None


def record_in(paths: Iterable[str]) -> str | None:
    """Return the path that a wheel's RECORD should have, or None if the tree is no wheel."""
    metadata = wheel_metadata(paths)
    return metadata and f"{metadata}/RECORD"


def absent_record(record: str) -> Mismatch:
    """Return what is wrong with a wheel that has no RECORD."""
    return Mismatch(record, "does not ship, and pip needs it")


def against_record(tree: Inventory, record: str, data: bytes) -> Iterator[Mismatch]:
    """Yield each way in which a wheel's files differ from its RECORD, whose bytes are `data`."""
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


def against_sidecars(archive: disk.StrPath, source: Source) -> SidecarVerdict:
    """Compare an archive on disk, and each one that is wrapped in it, with the files beside it.

    The manifest that counts is that of the innermost archive, which holds the tree.
    """
    if not os.path.isfile(disk.long_path(archive)):
        return SidecarVerdict()
    verdicts = [_on_disk(os.fspath(archive))]
    for wrapper, inner in zip(source.wrappers, source.inner, strict=True):
        verdicts.append(_in_wrapper(wrapper, inner))
    mismatches = tuple(mismatch for verdict in verdicts for mismatch in verdict.mismatches)
    return SidecarVerdict(mismatches, verdicts[-1].manifest, verdicts[0].digest)


def _sidecars(name: str) -> tuple[str, ...]:
    """Return the names of the files that may state an archive's digest."""
    return *products_of(name)[1:], f"{name}.sha256sum", *SHARED_SUMS


def _on_disk(archive: str) -> SidecarVerdict:
    """Judge an archive by the sidecars in its folder."""
    folder, name = os.path.split(archive)
    paths = {sidecar: os.path.join(folder, sidecar) for sidecar in _sidecars(name)}
    texts = {
        sidecar: disk.read_small(path, limits.MANIFEST_BYTES)
        for sidecar, path in paths.items()
        if os.path.isfile(disk.long_path(path))
    }
    return _judge(name, texts, lambda: disk.sha256_of(archive))


def _in_wrapper(wrapper: Source, inner: str) -> SidecarVerdict:
    """Judge a wrapped archive by the sidecars that are wrapped with it."""
    name, texts, actual = names.name_of(inner), {}, ""
    wanted = _sidecars(name)
    if wrapper.names and not any(names.name_of(member) in wanted for member in wrapper.names):
        return SidecarVerdict()
    with contextlib.closing(wrapper.members()) as members:
        for member in members:
            if member.name == inner:
                actual = sha256(member.content)
            elif names.name_of(member.name) in wanted and member.size <= limits.MANIFEST_BYTES:
                texts[names.name_of(member.name)] = b"".join(member.content)
    return _judge(name, texts, lambda: actual)


def _judge(name: str, sidecars: Mapping[str, bytes], digest: Callable[[], str]) -> SidecarVerdict:
    """Compare what each sidecar states with the archive, which is hashed only if one states any."""
    manifest, listing = products_of(name)[2], None
    found, claims = [], {}
    for sidecar, data in sidecars.items():
        if sidecar != manifest:
            if claim := _claim_of_checksums(name, data, is_shared=sidecar in SHARED_SUMS):
                claims[sidecar] = claim
            continue
        try:
            listing = read_listing(data)
        except ValueError as error:
            # A file that only has a manifest's name may well be the user's own.
            is_ours = b'"schema"' in data[:64] and b'"archive"' in data[:128]
            reason = f"{sidecar} is not a manifest that can be read ({error})"
            found.append(Mismatch(name, reason, "warning" if is_ours else "note"))
            continue
        if listing.archive.name == name:
            claims[sidecar] = _Claim(listing.archive.sha256)
        else:
            reason = f"{sidecar} describes another archive, {listing.archive.name}"
            found.append(Mismatch(name, reason, "warning"))

    actual = digest() if any(claim.digest for claim in claims.values()) else None
    for sidecar, claim in claims.items():
        if not claim.digest:
            found.append(Mismatch(name, f"{sidecar} states no SHA-256"))
        elif claim.digest != actual:
            found.append(Mismatch(name, f"has the SHA-256 {actual}; {sidecar} says {claim.digest}"))
        elif claim.other_file:
            reason = f"{sidecar} names another file, {claim.other_file}, so sha256sum -c fails"
            found.append(Mismatch(name, reason, "warning"))
    is_its_own = manifest in claims and claims[manifest].digest == actual
    return SidecarVerdict(tuple(found), listing if is_its_own else None, actual)


def against_manifest(tree: Inventory, verdict: SidecarVerdict) -> Inventory:
    """Return the tree with what its sidecars say. A manifest that lists other files than the
    archive holds is a mismatch, and nothing else of it is believed."""
    mismatches, manifest = (*verdict.mismatches, *tree.mismatches), verdict.manifest
    sizes = {file.path: file.size for file in tree.files}
    if manifest and {f.path: f.size for f in manifest.files} != sizes:
        reason = "holds other files than its manifest lists"
        mismatches, manifest = (*mismatches, Mismatch(tree.name, reason)), None
    return dataclasses.replace(
        tree,
        mismatches=mismatches,
        sha256=verdict.digest,
        was_packed=manifest is not None,
        release=manifest.release if manifest else None,
        packing=manifest.packing if manifest else Packing(),
    )


def _claim_of_checksums(name: str, data: bytes, is_shared: bool) -> _Claim | None:
    """Return what the output of sha256sum, certutil or Get-FileHash states of the archive.

    A shared list, such as SHA256SUMS, may leave the archive out, and then the result is None.
    """
    lines = list(filter(_DIGEST.search, decode_text(data).split("\n")))
    own = list(filter(re.compile(rf"[\s*(/\\]{re.escape(name)}(\)|\s*$)").search, lines))
    if is_shared and not own:
        return None
    if not lines:
        return _Claim("")
    line = (own or lines)[0]
    digest = _DIGEST.findall(line)[0].lower()
    return _Claim(digest, None if is_shared else _other_file_in(line, name))


def names_in_sums(path: str) -> list[str]:
    """Return the names of the files that a list such as SHA256SUMS states digests of."""
    lines = decode_text(disk.read_small(path, limits.MANIFEST_BYTES)).split("\n")
    matches = (_NAME_IN_LINE.fullmatch(line.strip()) for line in lines)
    return [names.name_of((m[1] or m[2]).replace("\\", "/")) for m in matches if m]


def _other_file_in(line: str, name: str) -> str | None:
    """Return the file that a checksum's line names, unless that is `name` or standard input."""
    match = _NAME_IN_LINE.fullmatch(line.strip())
    if not match:
        return None
    path = match[1] or match[2]
    is_ours = names.name_of(path.replace("\\", "/")).lower() in (name.lower(), "-")
    return None if is_ours else path
