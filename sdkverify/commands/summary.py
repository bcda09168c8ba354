"""What several results say of a tree."""

import heapq
from collections.abc import Iterable

from sdkverify.model import File
from sdkverify.results import SizedPath


def largest(files: Iterable[File], most: int) -> tuple[SizedPath, ...]:
    return tuple(SizedPath(f.path, f.size) for f in heapq.nlargest(most, files, lambda f: f.size))
