"""Reads and writes text as people do: files, lists, counts and sizes."""

import io
import json
import re
from collections.abc import Iterable, Sequence

_UNITS = {"": 1, "b": 1}
for _power, _letter in enumerate("kmgt", 1):
    _UNITS |= {f"{_letter}b": 1000**_power, f"{_letter}ib": 1024**_power}


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with any line ends.

    A byte that does not fit becomes U+FFFD.
    """
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()
    return text.strip("\ufeff\x1a")


def short_list(items: Sequence[str], most: int = 5) -> str:
    """Return a short list for a message, such as "a, b and 3 more"."""
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most} more" if len(items) > most else shown


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as "1 file" or "1,200 files"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def words(lists: str | Iterable[str]) -> list[str]:
    """Split a user's list, given at once or in parts, at `;`, `,` and spaces."""
    return re.findall(r"[^;,\s]+", lists if isinstance(lists, str) else " ".join(lists))


def parse_size(value: object) -> int:
    """Return the bytes in a number or a string such as "200 MB" or "2GiB". Raises ValueError."""
    found = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*([a-z]*)\s*", str(value).lower())
    if not found or found[2] not in _UNITS:
        raise ValueError(f"{value!r} is not a size; write bytes, or such as '200 MB' or '2GiB'")
    return round(float(found[1]) * _UNITS[found[2]])


def format_version(numbers: Iterable[int]) -> str:
    """Return a version as text, such as 2.28."""
    return ".".join(map(str, numbers))


def by_numbers(name: str) -> str:
    """Return a key by which names sort as their numbers do: 7.1.0 before 10.1.0."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def format_size(size: int) -> str:
    """Return a size in decimal units, such as "3.4 MB"."""
    if abs(size) < 1000:
        return f"{size} B"
    for unit, scale in (("kB", 10**3), ("MB", 10**6)):
        if abs(size) < 999.95 * scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 10**9:.2f} GB"


def format_change(old: int, new: int) -> str:
    """Return the difference of two sizes, such as "+3.4 MB (+198.5%)"."""
    if old == new:
        return "0"
    change = ("+" if new > old else "") + format_size(new - old)
    is_visible = old and new and abs(new - old) / old >= 0.0005  # less would read "+0.0%"
    return f"{change} ({(new - old) / old:+.1%})" if is_visible else change
