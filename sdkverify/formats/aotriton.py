"""Reads which release AOTriton and its kernel images are of."""

import json
import re

from sdkverify.base.buffers import Buffer
from sdkverify.errors import FormatError

_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+AOTRITON_VERSION_(\w+)[ \t(]+([0-9]{1,9})", re.M)
_RELEASE = re.compile(r"aotriton([0-9]{1,9}\.[0-9]{1,9})")
_ZIP_START, _ZIP_END = b"PK\x03\x04", b"PK\x05\x06"
_LONGEST_ZIP_END = 22 + 0xFFFF  # the record, and its comment


def read_config(text: str) -> str | None:
    """Return the major and minor version that config.h states, if it does."""
    fields = dict(_DEFINE.findall(text))
    if "MAJOR" in fields and "MINOR" in fields:
        return f"{fields['MAJOR']}.{fields['MINOR']}"
    return None


def read_signature(text: str) -> str | None:
    """Return the major and minor version that a __signature__ states, if it does."""
    try:
        signature = json.loads(text)
    except (ValueError, RecursionError):
        signature = None
    if not isinstance(signature, dict):
        raise FormatError("it is not the JSON object that AOTriton signs its images with")
    found = _RELEASE.search(str(signature.get("TRITON_VERSION")))
    return found[1] if found else None


def require_whole_zip(buffer: Buffer) -> None:
    """Raise FormatError unless a kernel's images start and end as a zip does."""
    if buffer[: len(_ZIP_START)] != _ZIP_START:
        raise FormatError("it is not a zip of kernel images")
    if _ZIP_END not in buffer[max(len(buffer) - _LONGEST_ZIP_END, 0) :]:
        raise FormatError("it is cut short: the end of the zip is missing")
