"""Text: from files, and for messages."""

import io
import json
from collections.abc import Sequence


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends. A byte that is none of these becomes U+FFFD."""
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()
    return text.strip("\ufeff\x1a")


def some(words: Sequence[str], most: int = 5) -> str:
    """A short list for a message: "a, b and 3 more"."""
    shown = ", ".join(words[:most])
    return f"{shown} and {len(words) - most} more" if len(words) > most else shown


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
