"""Path patterns, matched without regard to case as Windows would."""

import functools
import re

_PARTIAL_GLOBSTAR = re.compile(r"(?<=[^/{,*])\*\*+|\*\*+(?=[^/},*])")


@functools.cache
def _compile(pattern: str) -> re.Pattern[str]:
    from wcmatch import glob

    pattern = re.sub(r"^\./", "/", pattern.replace("\\", "/"))
    if pattern.endswith("/"):
        pattern += "**"
    # wcmatch lets ** cross folders only where it is a whole component.
    pattern = _PARTIAL_GLOBSTAR.sub("{*,*/**/*}", pattern)
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.IGNORECASE | glob.FORCEUNIX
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
        _compile(pattern)
        return super().__new__(cls, pattern)

    def matches(self, path: str) -> bool:
        return _compile(self).fullmatch(path) is not None


class Globs(tuple[Glob, ...]):
    """Patterns of which any may match."""

    __slots__ = ()

    def matches(self, path: str) -> bool:
        return any(glob.matches(path) for glob in self)


def escape(text: str) -> str:
    """A pattern that matches `text`. Braces have no escape, so `?` stands in for them."""
    return re.sub(r"[{}]", "?", re.sub(r"([*?\[])", r"[\1]", text))
