"""Recognises what must never ship: credentials, and the data of version control."""

import codecs
import re

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer
from sdkverify.base.names import name_of
from sdkverify.base.text import decode_text

_VERSION_CONTROL = re.compile(r"(^|/)\.(git|hg|svn)(?=/|\Z)", re.IGNORECASE)
_LOGIN_FILES = (".pypirc", ".netrc", "_netrc", ".git-credentials")
_EXAMPLES = {"example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "in"}
_UTF_16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE

# Parsers and manuals quote the first line of a key, so that line counts only with a key after it.
_BEGIN = r"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_BREAK = r"(?:\s|\\[rn])++"  # JSON spells the end of a line as an escape
_FIELDS = rf"(?:[\w-]+: [^\n\\]*+{_BREAK}){{0,8}}"
_KEY_FILE = re.compile(
    rf"\s*{_BEGIN}{_BREAK}{_FIELDS}[A-Za-z0-9+/=]{{4,}}\s"
    r"|PuTTY-User-Key-File-\d+: \S+\s+Encryption:"
)
_KEY_IN_TEXT = re.compile(
    rf"{_BEGIN}{_BREAK}{_FIELDS}[A-Za-z0-9+/]{{60}}(?:[A-Za-z0-9+/=\s]|\\[rn])*+-{{4,5}} ?END"
)


def version_control_of(path: str) -> str | None:
    """Return the .git, .hg or .svn that a path is or lies in. It may be a file or a link."""
    found = _VERSION_CONTROL.search(path)
    return path[: found.end()] if found else None


def credential_named(path: str) -> str | None:
    """Return the kind of credential that a file of this name holds, if it is such a name."""
    name = name_of(path).lower()
    if name.endswith((".pfx", ".p12")):
        return "a store of private keys"
    if name in _LOGIN_FILES:
        return "a file of passwords or tokens"
    if f"{name}.".startswith(".env.") and _EXAMPLES.isdisjoint(re.split("[._-]", name)):
        return "a file of private settings"
    return None


def may_hold_key(head: bytes, size: int) -> bool:
    """Say whether a file is a small text. A binary may hold a key for its self-test."""
    return size <= limits.MIB and (b"\0" not in head or head.startswith(_UTF_16))


def credential_in(buffer: Buffer) -> str | None:
    """Return "a private key" if a text holds one in the format of PEM, OpenSSH, PGP or PuTTY."""
    data = buffer[:]
    if not (b"PRIVATE KEY" in data or data.startswith((b"PuTTY-", *_UTF_16))):
        return None
    text = decode_text(data)
    is_key = _KEY_FILE.match(text) or _KEY_IN_TEXT.search(text)
    return "a private key" if is_key and "\0" not in text else None
