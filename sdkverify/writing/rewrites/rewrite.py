"""What every rewrite is."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import NamedTuple, Protocol

from sdkverify.base.buffers import Buffer
from sdkverify.model import File
from sdkverify.results import Step
from sdkverify.scan.store import Spool


class Outcome(NamedTuple):
    """`new` is None if the file stays as it is. `saved` adds up to the bytes that it lost, and
    `skipped` says what was left undone, and why."""

    new: Buffer | None
    saved: Mapping[Step, int] = {}
    skipped: tuple[str, ...] = ()


class Rewrite(Protocol):
    """A frozen value that says how a file is to change."""

    def apply(self, file: File, old: Buffer, spool: Spool, pool: Executor) -> Outcome:
        """Put the new bytes in `spool`, once they are proved right. Raises FormatError if the old
        ones are damaged. `pool` is for work that never waits on it."""
