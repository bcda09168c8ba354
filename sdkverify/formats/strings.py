"""Finds the libraries and the folders that a binary's read-only strings name.

No import shows what a binary passes to LoadLibrary or dlopen, but the name is nearly always one
whole string. Each search is for how such a string ends, which is many times faster.
"""

import re
from collections.abc import Iterable, Iterator

from sdkverify.base import limits
from sdkverify.base.buffers import Buffer, search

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
_DLL_END = re.compile(rb"\.(?:dll|DLL|(?P<wide>\0d\0l\0l\0\0))\0")  # LoadLibraryW takes UTF-16
_SHARED_OBJECT_END = re.compile(rb"\.so[\d.]{0,%d}\0" % _LONGEST)
_SEPARATOR = re.compile(rb"[/\\]")
_PATH_END = rb"[\w.+/\\-]{0,%d}+\0" % _LONGEST


def named_in(
    buffer: Buffer, sections: Iterable[range], library: str, is_elf: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the libraries that a binary names, and the paths that hold `library`.

    `library` is the binary's own name, as it spells it. A path has at least one separator.
    """
    file_name, file_end = (_SHARED_OBJECT, _SHARED_OBJECT_END) if is_elf else (_DLL, _DLL_END)
    own = {library, library.lower()} if len(library) > 2 else set()
    path_ends = [re.compile(re.escape(name.encode()) + _PATH_END) for name in own]
    libraries, paths = set[str](), set[str]()
    for section in sections:
        for at, ending in search(buffer, section, file_end, *path_ends):
            if len(libraries) + len(paths) > limits.NAMED_FILES:
                break
            if ending.re is not file_end and _is_bare_word(ending):
                continue
            before = buffer[max(at - 2 * _LONGEST, section.start) : at]
            for text in _strings_that_end(before, ending):
                if ending.re is file_end:
                    if found := file_name.fullmatch(text):
                        libraries.add(found[1])
                elif ("/" in text or "\\" in text) and (found := _PATH.fullmatch(text)):
                    paths.add(re.sub(r"[/\\]+", "/", found[1]))
    folders = (path for path in paths if not _SOURCE.search(path))
    return tuple(sorted(libraries)), tuple(sorted(folders))


def _is_bare_word(ending: re.Match[bytes]) -> bool:
    """Say whether a string surely has no separator. LLVM has 100,000 such that hold its name."""
    start = ending.string.rfind(b"\0", 0, ending.start())
    return start >= 0 and not _SEPARATOR.search(ending.string, start, ending.end())


def paths_in(data: bytes) -> tuple[str, ...]:
    """Return each string of a few bytes that could be a relative path."""
    texts = data.decode("latin-1").split("\0")
    return tuple(sorted({text for text in texts if _PATH.fullmatch(text) and text[0] != "/"}))


def _strings_that_end(before: bytes, ending: re.Match[bytes]) -> Iterator[str]:
    """Yield what a zero-terminated string may be, given its ending and the bytes before that."""
    if ending.lastgroup == "wide":
        start = _WIDE_TEXT.match(before[::-1])
        yield (start[0][::-1].decode("utf-16-le") if start else "") + ".dll"
        return
    data = b"\0" + before + ending[0].removesuffix(b"\0")
    text = _TEXT.match(data[::-1])
    if text and len(ending[0]) - 1 <= text.end() < _LONGEST:
        first = len(data) - text.end()
        # Where binary data comes first, its last bytes may happen to be letters.
        for skipped in range(3 if data[first - 1] else 1):
            yield data[first + skipped :].decode()
