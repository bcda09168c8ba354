"""The child's requests and its one library, on either system.

`system` is the module with all that differs. Both such modules have the same functions.
"""

import ctypes as c
import functools
import json
import os
import queue
import threading

from outcomes import Failed

if os.name == "nt":
    import windows as system
else:
    import linux as system


def listen():
    """Return an iterator of the requests.

    A thread reads them, so that it sees their end even while a library hangs.
    """
    system.contain()
    stream, requests = os.fdopen(os.dup(0), "rb"), queue.SimpleQueue()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    end = system.detach()

    def forward():
        for line in stream:
            requests.put(json.loads(line))
        end()

    threading.Thread(target=forward, daemon=True).start()
    return iter(requests.get, None)


class Library:
    """One module of the tree: a library, which is loaded when it is first used, or a program.

    `outside` has the libraries that it takes from the machine, each with its symbols.
    """

    def __init__(self, root, scratch, path, folders, outside):
        self.root, self.path, self.outside = os.path.abspath(root), path, outside
        self.dll = None
        scratch = os.path.abspath(scratch)
        system.isolate([self.on_disk(folder) for folder in folders], scratch)
        os.environ["AMD_COMGR_CACHE"] = "0"  # an earlier run's result would prove nothing
        os.chdir(scratch)

    def on_disk(self, path):
        """Return where a tree's path is on disk."""
        return os.path.normpath(os.path.join(self.root, path))

    def load(self):
        """Load the library. A failure for want of one of the machine's is raised as Skipped."""
        if self.dll:
            return
        path = self.on_disk(self.path)
        try:
            self.dll = c.CDLL(path, handle=system.open_library(path))
        except Failed:
            self.require_outside()
            raise

    def require_outside(self):
        """Raise Skipped unless this machine has the libraries that the module takes from it."""
        system.require(self.on_disk(self.path), self.outside)

    def status(self, function, *arguments):
        """Call one of the library's functions, and return its status."""
        self.load()
        if not hasattr(self.dll, function):
            raise Failed(f"{os.path.basename(self.path)} does not export {function}")
        return getattr(self.dll, function)(*arguments)

    def call(self, function, *arguments):
        """Call one of the library's functions, and raise Failed unless its status is zero."""
        if status := self.status(function, *arguments):
            raise Failed(f"{function} returned {status}")

    def foreign_modules(self):
        """Return the paths of the modules in this process that are not the tree's."""
        return [path for path in system.loaded_modules() if not is_within(self.root, path)]


@functools.lru_cache(None)
def is_within(root, path):
    """Return whether a path is below `root`, either as spelt or with links resolved."""
    for spell in (os.path.abspath, os.path.realpath):
        if os.path.normcase(spell(path)).startswith(
            os.path.normcase(os.path.join(spell(root), ""))
        ):
            return True
    return False
