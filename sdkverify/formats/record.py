"""A wheel's RECORD: a line of path, digest and size for each of its other files."""

import base64
import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError
from sdkverify.model import File


class Line(NamedTuple):
    digest: str
    size: str

    def fits(self, file: File) -> bool:
        """A digest of another algorithm is not judged."""
        right = (_digest(file), f"sha256={file.sha256}")
        differs = self.digest.startswith("sha256=") and self.digest.rstrip("=") not in right
        return self.size in ("", str(file.size)) and not differs


def unlisted(record: str) -> tuple[str, ...]:
    """The files that have no digest in it: itself, and its signatures."""
    return record, f"{record}.jws", f"{record}.p7s"


def _digest(file: File) -> str:
    encoded = base64.urlsafe_b64encode(bytes.fromhex(file.sha256 or "")).decode()
    return f"sha256={encoded.rstrip('=')}"


def read_record(data: bytes) -> dict[str, Line]:
    try:
        rows = [[*row, "", ""] for row in csv.reader(io.StringIO(decode_text(data))) if row]
    except csv.Error as error:
        raise FormatError(f"is not readable ({error})") from None
    return {row[0].replace("\\", "/"): Line(*row[1:3]) for row in rows if not row[0].endswith("/")}


def write_record(record: str, files: Iterable[File]) -> bytes:
    text = io.StringIO()
    rows = [[file.path, _digest(file), str(file.size)] for file in files]
    csv.writer(text, lineterminator="\n").writerows([*rows, [record, "", ""]])
    return text.getvalue().encode()
