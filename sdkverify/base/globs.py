"""Path patterns. They ignore letter case, as Windows does, unless asked to heed it."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_PARTIAL_GLOBSTAR = re.compile(r"(?<=[^/{,*])\*\*+|\*\*+(?=[^/},*])")
_WILD = re.compile(r"[*?\[\]{}]")
_PLAIN_NAME = re.compile(r"\*|[\w+-][\w.+ -]*", re.ASCII)
_FEW = 3  # so many patterns are tried sooner than looked up
_GlobsByText = defaultdict[str, list[tuple[int, "Glob"]]]


@functools.cache
def _compile(pattern: str, heed_case: bool) -> re.Pattern[str]:
    """Return the regular expression for a pattern. Raises ValueError if it is not usable."""
    from wcmatch import glob

    pattern = re.sub(r"^\./", "/", pattern.replace("\\", "/"))
    if pattern.endswith("/"):
        pattern += "**"
    # wcmatch lets ** cross folders only where it is a whole component.
    pattern = _PARTIAL_GLOBSTAR.sub("{*,*/**/*}", pattern)
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    flags |= glob.CASE if heed_case else glob.IGNORECASE
    if pattern.startswith("/"):
        pattern = pattern.lstrip("/")
    else:
        flags |= glob.MATCHBASE
    try:
        regexes, _ = glob.translate(pattern, flags=flags)
        return re.compile("|".join(regexes) or "(?!)")
    except Exception as error:  # wcmatch and bracex share no base class
        raise ValueError(f"'{pattern}' is not a usable pattern: {error}") from None


class Glob(str):
    """One pattern. Without a `/` it matches the file name in any folder."""

    __slots__ = ()

    def __new__(cls, pattern: str) -> "Glob":
        if not pattern:
            raise ValueError("a pattern cannot be empty")
        if not _PLAIN_NAME.fullmatch(pattern):  # which cannot be wrong, and may never be needed
            _compile(pattern, False)
        return super().__new__(cls, pattern)

    def matches(self, path: str, heed_case: bool = False) -> bool:
        """Return whether a tree's path matches this pattern."""
        return _compile(self, heed_case).fullmatch(path) is not None


class Globs(tuple[Glob, ...]):
    """Patterns of which any may match."""

    @functools.cached_property
    def _index(self) -> "_GlobIndex":
        return _GlobIndex(self)

    def matching(self, path: str, heed_case: bool = False) -> Iterator[Glob]:
        """Yield the patterns that match a path, in order."""
        candidates = self._index.candidates(path) if len(self) > _FEW else self
        return (glob for glob in candidates if glob.matches(path, heed_case))

    def matches(self, path: str, heed_case: bool = False) -> bool:
        """Return whether any of the patterns matches a path."""
        return any(self.matching(path, heed_case))

    def matched_by(self, paths: Iterable[str], heed_case: bool = False) -> set[Glob]:
        """Return the patterns that match any of the paths."""
        return {glob for path in paths for glob in self.matching(path, heed_case)}


class _GlobIndex:
    """Finds the few patterns that a path could match, so that hundreds cost little more than one.

    Each is filed under the plain text that a file's name must start or end with, or else that its
    path must hold.
    """

    def __init__(self, globs: Iterable[Glob]) -> None:
        self._starts, self._ends = _GlobsByText(list), _GlobsByText(list)
        self._others = _GlobsByText(list)
        for position, glob in enumerate(globs):
            start, end = _plain_ends(glob)
            if len(start) > len(end):
                self._starts[start].append((position, glob))
            elif end:
                self._ends[end].append((position, glob))
            else:
                self._others[_plain_part(glob)].append((position, glob))
        self._start_sizes = {len(start) for start in self._starts}
        self._end_sizes = {len(end) for end in self._ends}

    def candidates(self, path: str) -> list[Glob]:
        """Return the patterns that may match a path, in their first order."""
        path = path.casefold()
        name = path.rpartition("/")[2]
        found = [each for part in self._others if part in path for each in self._others[part]]
        for size in self._start_sizes:
            found += self._starts.get(name[:size], ())
        for size in self._end_sizes:
            found += self._ends.get(name[max(len(name) - size, 0) :], ())
        return [glob for _, glob in sorted(set(found))]


def _plain_part(pattern: str) -> str:
    """Return some text that is in every path that matches.

    What is in braces or brackets is only a choice.
    """
    certain = re.split(r"[{\[]", pattern.casefold())[0]
    return max(re.split(r"[*?/\\.]", certain), key=len)


def _plain_ends(pattern: str) -> tuple[str, str]:
    """Return what the name of any file that matches starts and ends with."""
    last = pattern.replace("\\", "/").rpartition("/")[2].casefold()
    end = _WILD.split(last)[-1]
    is_one_name = not re.search(r"\*\*|[{}\]]", last)  # else it may span or follow a slash
    start = _WILD.split(last)[0] if is_one_name else ""
    return start, end


def escape(text: str) -> str:
    """Return a pattern that matches `text`. Braces have no escape, so `?` stands in for them."""
    return re.sub(r"[{}]", "?", re.sub(r"([*?\[])", r"[\1]", text))
