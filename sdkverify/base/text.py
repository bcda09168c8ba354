"""Text: from files, and for messages."""

import io
import json
import re
from collections.abc import Iterable, Sequence


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends. A byte that is none of these becomes U+FFFD."""
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()
    return text.strip("\ufeff\x1a")


def short_list(items: Sequence[str], most: int = 5) -> str:
    """A short list for a message: "a, b and 3 more"."""
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def words(lists: str | Iterable[str]) -> list[str]:
    """A user's list, given at once or in parts, and split by `;`, `,` or spaces."""
    return re.findall(r"[^;,\s]+", lists if isinstance(lists, str) else " ".join(lists))
