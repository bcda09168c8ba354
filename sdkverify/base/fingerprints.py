"""Recognises bytes that were hashed before, without hashing them with SHA-256 again.

SHA-256 is a large part of a `pack` on a processor with no instructions for it. So each file gets
one SHA-256, which is published, and in the same pass a 128-bit XXH3, which is many times faster.
That fingerprint shows damage and edits as surely, but is not proof against forgery. It is never
stored, and never decides that two different files are the same.
"""

import hashlib
from collections.abc import Iterable

from xxhash import xxh3_128

from sdkverify.base.buffers import Hasher, sha256


def fingerprint(pieces: Iterable[bytes]) -> bytes:
    """Return the fingerprint of a stream."""
    hasher = xxh3_128()
    for piece in pieces:
        hasher.update(piece)
    return hasher.digest()


class _RememberingHasher:
    """Takes a SHA-256 and a fingerprint together, and files the second under the first."""

    def __init__(self, by_digest: dict[str | None, bytes]) -> None:
        self._sha256, self._xxh3, self._by_digest = hashlib.sha256(), xxh3_128(), by_digest

    def update(self, piece: bytes, /) -> None:
        self._sha256.update(piece)
        self._xxh3.update(piece)

    def hexdigest(self) -> str:
        digest = self._sha256.hexdigest()
        self._by_digest[digest] = self._xxh3.digest()
        return digest


class Fingerprints:
    """Remembers the fingerprint that goes with each SHA-256. Any thread may use it."""

    def __init__(self) -> None:
        self._by_digest: dict[str | None, bytes] = {}

    def new_hasher(self) -> Hasher:
        """Return a SHA-256 hasher whose digest is remembered, with its fingerprint."""
        return _RememberingHasher(self._by_digest)

    def match(self, digest: str | None, pieces: Iterable[bytes]) -> bool:
        """Return whether a stream has the bytes of this SHA-256, which need not be a known one."""
        if digest in self._by_digest:
            return fingerprint(pieces) == self._by_digest[digest]
        return sha256(pieces) == digest
