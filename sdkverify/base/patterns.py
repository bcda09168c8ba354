"""Regular expressions that are compiled when they are first used.

A run needs few of the patterns that the modules define, and compiling them all would take a tenth
of a small one.
"""

import re
from typing import AnyStr, cast


class _LazyPattern:
    """Stands in for a compiled pattern, and takes over each of its methods on first use."""

    def __init__(self, source: str | bytes, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        method = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, method)
        return method


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return what `re.compile` would. Call its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[AnyStr], _LazyPattern(source, flags))
