"""Recognises what must never ship: credentials, and the data of version control."""

import codecs
import re

from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK, Buffer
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
# A certificate, a request and a public key start with neither a version nor a password scheme.
_DER_KEY = re.compile(
    rb"\x30(?:[\x20-\x7f]|\x81.|\x82..)(?:"
    rb"\x02\x01\0\x02[\x40-\x82]"  # RSA and DSA
    rb"|\x02\x01\x01\x04[\x14-\x42]"  # elliptic curves
    rb"|\x02\x01[\0\x01]\x30(?:\x81.|\x82..|.)\x06"  # PKCS #8
    rb"|\x30\x81?.\x06.\x2a\x86\x48\x86\xf7\x0d\x01[\x05\x0c])",  # PKCS #8, encrypted
    re.DOTALL,
)
_WINDOWS_KEY = re.compile(rb"\x1e\xf1\xb5\xb0\0{4}|\x07\x02\0\0.{4}RSA2", re.DOTALL)  # .pvk, .snk
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")
_DER_HEAD, _LONGEST_KEY = 32, 64 << 10


def version_control_of(path: str) -> str | None:
    """Return the .git, .hg or .svn that a path is or lies in. It may be a file or a link."""
    found = _VERSION_CONTROL.search(path)
    return path[: found.end()] if found else None


def credential_named(path: str) -> str | None:
    """Return the kind of credential that a file of this name holds, if it is such a name."""
    name = name_of(path).lower()
    if name.endswith((".pfx", ".p12")):
        return "a store of private keys"
    if name in _LOGIN_FILES or f"/{path}".lower().endswith("/.aws/credentials"):
        return "a file of passwords or tokens"
    if f"{name}.".startswith(".env.") and _EXAMPLES.isdisjoint(re.split("[._-]", name)):
        return "a file of private settings"
    return None


def may_hold_key(head: bytes, size: int) -> bool:
    """Say whether a file starts as a text or a key does. A binary may hold a key for its self-test.

    A large file must look more like text, so that compressed data can stream past.
    """
    is_text = b"\0" not in head if size <= limits.MIB else not _CONTROL.search(head)
    return is_text or head.startswith(_UTF_16) or _is_binary_key(head)


def _is_binary_key(head: bytes) -> bool:
    """Say whether a file starts as a private key in DER does, or as one of Windows' for signing."""
    return bool(_DER_KEY.match(head) or _WINDOWS_KEY.match(head))


def credential_in(buffer: Buffer) -> str | None:
    """Return "a private key" for a binary one, or a text with one of PEM, OpenSSH, PGP or PuTTY."""
    head = buffer[:_DER_HEAD]
    if _is_binary_key(head):
        return "a private key"
    mark = head[:2] if head.startswith(_UTF_16) else b""
    for start in range(len(mark), len(buffer), CHUNK):
        data = mark + buffer[start : start + CHUNK + _LONGEST_KEY]
        if mark or b"PRIVATE KEY" in data or data.startswith(b"PuTTY-"):
            text = decode_text(data)
            if "\0" in text:
                break
            if (start < CHUNK and _KEY_FILE.match(text)) or _KEY_IN_TEXT.search(text):
                return "a private key"
        elif b"\0" in data:
            break
    return None
