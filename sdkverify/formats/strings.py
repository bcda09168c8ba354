"""Finds the libraries and the folders that a binary's read-only strings name.

No import shows what a binary passes to LoadLibrary or dlopen, but the name is nearly always one
whole string. Each search is for a few fixed bytes, which is many times faster than a pattern.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK, Buffer

_LONGEST = 200
_FILE = r"\w[\w.+-]*"
_DLL = re.compile(rf"(?:\.?[/\\])?({_FILE}\.dll)", re.IGNORECASE | re.ASCII)
_SHARED_OBJECT = re.compile(rf"(?:\.?/)?({_FILE}\.so(?:\.\d+)*)", re.ASCII)
_PATH = re.compile(r"[/\\]*([\w.+-]+(?:[/\\]+[\w.+-]+)*)[/\\]*", re.ASCII)
# Assertions and logs name the library's own source files.
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|hip|h|hh|hpp|inc|inl|def|td|py|rs)$", re.IGNORECASE)
# These two are matched against reversed bytes, to find where a string begins.
_TEXT = re.compile(rb"[\t\n -~]+")
_WIDE_TEXT = re.compile(rb"(?:\0[\t\n -~])+")
_WIDE_DLL = re.compile(re.escape(".dll\0".encode("utf-16-le")))


class Window(NamedTuple):
    """A piece of a section, and its offset in the file."""

    section: range
    offset: int
    data: bytes


def windows_of(buffer: Buffer, sections: Iterable[range]) -> Iterator[Window]:
    """Yield the sections in pieces that overlap, so that each string is whole in one of them."""
    for section in sorted(sections, key=lambda section: section.start):
        for start in range(section.start, section.stop, CHUNK):
            stop = min(start + CHUNK + 4 * _LONGEST, section.stop)
            yield Window(section, start, buffer[start:stop])


def named_in(
    windows: Iterable[Window], library: str, is_elf: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the libraries that a binary names, and the paths that hold `library`.

    `library` is the binary's own name, as it spells it. A path has at least one separator.
    """
    file_name = _SHARED_OBJECT if is_elf else _DLL
    endings = [b".so"] if is_elf else [b".dll\0", b".DLL\0"]
    own = {library.encode(), library.lower().encode()} if len(library) > 2 else set()
    libraries, paths = set[str](), set[str]()
    for section, offset, data in windows:
        if len(libraries) + len(paths) > limits.NAMED_FILES:
            continue  # others may be watching the windows
        # A later piece starts with a space, so that a string which was cut there is no name.
        window = (b"\0" if offset == section.start else b"\0 ") + data
        texts = [text for ending in endings for text in _strings_with(window, ending)]
        texts += () if is_elf else _wide_dll_names(window)
        libraries.update(found[1] for found in map(file_name.fullmatch, texts) if found)
        for text in (text for name in own for text in _strings_with(window, name)):
            if ("/" in text or "\\" in text) and (found := _PATH.fullmatch(text)):
                paths.add(re.sub(r"[/\\]+", "/", found[1]))
    folders = (path for path in paths if not _SOURCE.search(path))
    return tuple(sorted(libraries)), tuple(sorted(folders))


def paths_in(data: bytes) -> tuple[str, ...]:
    """Return each string of a few bytes that could be a relative path."""
    texts = data.decode("latin-1").split("\0")
    return tuple(sorted({text for text in texts if _PATH.fullmatch(text) and text[0] != "/"}))


def _strings_with(window: bytes, needle: bytes) -> Iterator[str]:
    """Yield each zero-terminated string that holds `needle`."""
    at = window.find(needle)
    while at >= 0:
        end = window.find(b"\0", at)
        if end < 0:
            return
        text = _TEXT.match(window[max(end - _LONGEST, 0) : end][::-1])
        if text and end - at <= text.end() < _LONGEST:
            start = end - text.end()
            # Where binary data comes first, its last bytes may happen to be letters.
            for skipped in range(3 if window[start - 1] else 1):
                yield window[start + skipped : end].decode()
        at = window.find(needle, end)


def _wide_dll_names(window: bytes) -> Iterator[str]:
    """Yield each UTF-16 string that ends in .dll, as LoadLibraryW takes it."""
    for ending in _WIDE_DLL.finditer(window):
        end = ending.end() - 2
        if text := _WIDE_TEXT.match(window[max(end - 2 * _LONGEST, 0) : end][::-1]):
            yield window[end - text.end() : end].decode("utf-16-le")
