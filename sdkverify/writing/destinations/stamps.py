"""The mode and the date with which each file, folder and link is written."""

import os

from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.rocm.platforms import LINUX
from sdkverify.scan.sources.member import SECOND
from sdkverify.scan.store import Store

_EARLIEST, _LATEST = -(2**31) * SECOND, 2**33 * SECOND  # an archive may claim any date


class Stamps:
    """Gives each path what its source records. SOURCE_DATE_EPOCH replaces every date.

    What has no date of its own, such as the leading directory, gets that of the newest file.
    """

    def __init__(self, tree: Inventory, store: Store) -> None:
        self._tree, self._store, self._fixed = tree, store, _source_date()
        dates = (self._store.stamp(file.path).date for file in tree.files)
        self._newest = max((date for date in dates if date is not None), default=0)

    def date(self, path: str) -> int:
        """Return a path's date in nanoseconds."""
        if self._fixed is not None:
            return self._fixed * SECOND
        date = self._store.stamp(path).date
        return min(max(self._newest if date is None else date, _EARLIEST), _LATEST)

    def seconds(self, path: str) -> int:
        """Return a path's date as archives hold it."""
        return self.date(path) // SECOND

    def folder_mode(self, path: str) -> int | None:
        """Return the permissions that a Linux tree records for a folder."""
        mode = self._store.stamp(path).mode
        return mode if mode is not None and self._tree.platform is LINUX else None

    def inode(self, path: str) -> object:
        """Return a value that two paths share only if they were hard links of one file."""
        return self._store.stamp(path).inode or (path,)

    def apply(self, path: str, place: str, mode: int | None) -> None:
        """Give what was written at `place` the date of a path, and a mode unless that is None."""
        if mode is not None and os.name == "posix":
            os.chmod(place, mode)
        dates = (self.date(path),) * 2
        if os.utime in os.supports_follow_symlinks:
            os.utime(place, ns=dates, follow_symlinks=False)
        elif not os.path.islink(place):
            os.utime(place, ns=dates)


def _source_date() -> int | None:
    """Return the time in SOURCE_DATE_EPOCH, if that is set."""
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if text and not (text.isascii() and text.isdigit() and len(text) < 12):
        raise SdkVerifyError(f"SOURCE_DATE_EPOCH is '{text}', not a number of seconds")
    return int(text) if text else None
