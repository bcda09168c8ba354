"""Reads and writes a wheel's RECORD, which has the path, digest and size of its other files."""

import base64
import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

from sdkverify.base.text import decode_text
from sdkverify.errors import FormatError
from sdkverify.model import File


class RecordLine(NamedTuple):
    """The digest and the size that a RECORD states of one file. Either may be empty."""

    digest: str
    size: str

    def fits(self, file: File) -> bool:
        """Return whether a file is as this line says. A digest other than SHA-256 is not judged."""
        if self.size not in ("", str(file.size)):
            return False
        if not self.digest.startswith("sha256="):
            return True
        in_base64, in_hex = _digest(file), f"sha256={file.sha256}"
        return self.digest.rstrip("=") in (in_base64, in_hex)


def unlisted(record: str) -> tuple[str, ...]:
    """Return the files that have no digest in a RECORD: itself, and its signatures."""
    return record, f"{record}.jws", f"{record}.p7s"


def _digest(file: File) -> str:
    """Return a file's digest as a RECORD spells it."""
    encoded = base64.urlsafe_b64encode(bytes.fromhex(file.sha256 or "")).decode()
    return f"sha256={encoded.rstrip('=')}"


def read_record(data: bytes) -> dict[str, RecordLine]:
    """Return a RECORD's lines by path, without those of folders."""
    try:
        rows = [[*row, "", ""] for row in csv.reader(io.StringIO(decode_text(data))) if row]
    except csv.Error as error:
        raise FormatError(f"is not readable ({error})") from None
    return {
        row[0].replace("\\", "/"): RecordLine(*row[1:3]) for row in rows if not row[0].endswith("/")
    }


def write_record(record: str, files: Iterable[File]) -> bytes:
    """Return a RECORD that lists these files, and itself under the path `record`."""
    text = io.StringIO()
    rows = [[file.path, _digest(file), str(file.size)] for file in files]
    csv.writer(text, lineterminator="\n").writerows([*rows, [record, "", ""]])
    return text.getvalue().encode()
