"""Recognises bytes that were hashed before, without hashing them with SHA-256 again.

A processor with no instructions for SHA-256 takes longer over it than over zstd. So each file gets
one SHA-256, which is published, and in the same pass a 128-bit XXH3, which is many times faster.
That fingerprint shows damage and edits as surely, but is not proof against forgery. It is never
stored, and never decides that two different files are the same.
"""

from collections.abc import Iterable

from xxhash import xxh3_128

from sdkverify.base.buffers import sha256, tapped


def fingerprint(pieces: Iterable[bytes]) -> bytes:
    """Return the fingerprint of a stream."""
    hasher = xxh3_128()
    for piece in pieces:
        hasher.update(piece)
    return hasher.digest()


class Fingerprints:
    """Remembers the fingerprint that goes with each SHA-256. Any thread may use it."""

    def __init__(self) -> None:
        self._by_digest: dict[str | None, bytes] = {}

    def sha256(self, pieces: Iterable[bytes]) -> str:
        """Return the SHA-256 of a stream, and remember its fingerprint."""
        hasher = xxh3_128()
        digest = sha256(tapped(pieces, hasher.update))
        self._by_digest[digest] = hasher.digest()
        return digest

    def match(self, digest: str | None, pieces: Iterable[bytes]) -> bool:
        """Return whether a stream has the bytes of this SHA-256, which need not be a known one."""
        if digest in self._by_digest:
            return fingerprint(pieces) == self._by_digest[digest]
        return sha256(pieces) == digest
