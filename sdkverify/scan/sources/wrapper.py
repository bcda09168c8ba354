"""Recognises an archive that only wraps another, as a CI artifact does."""

import re
from collections.abc import Iterable

from sdkverify.scan.paths import danger_in, normalise
from sdkverify.scan.sources.member import Member

_ARCHIVE = re.compile(r".*\.(tar(\.(gz|zst|xz))?|tgz|txz|tzst|zip|whl)", re.IGNORECASE)
_PAPERWORK = re.compile(
    r"""
    .*\.( (sha\d*|md5|b2)(sums?)? | sums? | checksums? | sfv          # checksums
        | asc | sig | minisig | sigstore | p7s | pem | crt            # signatures
        | jsonl? | xml | html? | csv | sarif | spdx | log | manifest  # reports
        | txt | md | rst | pdf )
    | \._.*                                                           # macOS's attributes
    | ( (sha\d*|md5|b2|check)sums? | manifest | readme | licen[cs]e | copying | notices?
      | changelog ) ([-_][\w-]+)?
    """,
    re.IGNORECASE | re.VERBOSE,
)


def lone_archive(members: Iterable[Member]) -> Member | None:
    """The one archive among members that are otherwise paperwork. It stops at the first member
    that rules this out, and an unsafe one does, so that it is reported."""
    found = None
    for member in members:
        name = normalise(member.name).rpartition("/")[2]
        if member.kind not in ("file", "folder") or danger_in(member.name, True):
            return None
        if member.kind == "folder" or _PAPERWORK.fullmatch(name):
            continue
        if found or not _ARCHIVE.fullmatch(name):
            return None
        found = member
    return found
