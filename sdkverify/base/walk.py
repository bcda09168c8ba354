"""Walks a graph."""

from collections.abc import Callable, Iterable


def reachable(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> list[str]:
    """Return some nodes and all that they lead to, each once and the nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:  # the list grows as we go
        for other in following(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
