"""The child's dealings with Linux: its environment, its lifetime and the loader."""

import contextlib
import ctypes as c
import functools
import mmap
import os
import re
import resource
import select
import signal
import struct
import subprocess
import sys

from outcomes import Failed, Skipped

SET_CHILD_SUBREAPER, LOADER_ADDRESS = 36, 7  # for prctl and getauxval
MACHINES = {"x86_64": "x64", "aarch64": "arm64", "ppc64le": "ppc64"}
LOADED_SEGMENT, RELOCATIONS = 1, 4
RELATIVE = (8, 1027)  # the relocation's type on x64 and on arm64

FOUND = re.compile(r"^\t(\S+) => (.+) \(0x\w+\)$", re.MULTILINE)
NOT_FOUND = re.compile(r"^\t(\S+) => not found$", re.MULTILINE)
TOO_OLD = re.compile(r"([^/\n]+): version `(\S+)' not found")
GLIBC = re.compile(r"lib(c|m|dl|rt|util|pthread)\.so")  # a process cannot hold two


class LinkMap(c.Structure):
    """The start of the loader's record of one module, which is what dlopen's handle points to."""

    _fields_ = (
        ("base", c.c_size_t),
        ("path", c.c_char_p),
        ("dynamic", c.c_void_p),
        ("next", c.c_void_p),
    )


libc = c.CDLL(None)
libc.dlopen.restype, libc.dlerror.restype = c.c_void_p, c.c_char_p


def greeting():
    """Return what the parent must know of this Python."""
    machine = os.uname().machine
    return {
        "platform": sys.platform,
        "machine": MACHINES.get(machine, machine),
        "modules": loaded_modules(),
    }


def contain():
    """Fork, and return only in the new process.

    The old one waits until that or the input ends, kills every descendant, also those that have
    left the session, and then ends as the new one did.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    libc.prctl(SET_CHILD_SUBREAPER, c.c_ulong(1))
    worker = os.fork()
    if not worker:
        return
    hangup, ended, status = select.poll(), 0, 0
    hangup.register(0, select.POLLRDHUP)
    while not ended and not hangup.poll(20):
        ended, status = os.waitpid(worker, os.WNOHANG)
    while orphans := list(children()):
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    if os.WIFSIGNALED(status):
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def children():
    """Yield the IDs of this process's children."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(pid)


def detach():
    """Return the function with which the thread that reads the input ends this process."""
    return functools.partial(os._exit, 0)


def isolate(folders, scratch):
    """Clear the environment. The parent has put `folders` on the loader's path already."""
    os.environ.clear()
    os.environ.update(PATH=scratch, HOME=scratch, TMPDIR=scratch)
    if folders:
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(folders)


def link_maps():
    """Yield the loader's record of each module in this process."""
    address = libc.dlopen(None, os.RTLD_LAZY)
    while address:
        record = LinkMap.from_address(address)
        yield record
        address = record.next


def loaded_modules():
    """Return the paths of the modules in this process, as the loader found them."""
    return [os.fsdecode(record.path) for record in link_maps() if record.path]


@functools.lru_cache(None)
def trace(path):
    """Return what ld.so says of a module's needs in a process of its own, with no Python in it."""
    libc.getauxval.restype = c.c_size_t
    base = libc.getauxval(LOADER_ADDRESS)
    loader = next(record.path for record in link_maps() if record.base == base)
    done = subprocess.run(
        [loader, path],
        env={**os.environ, "LD_TRACE_LOADED_OBJECTS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return os.fsdecode(done.stdout)


def open_library(path):
    """Load a library with the needs that it has without Python, and return its handle."""
    for name in NOT_FOUND.findall(trace(path)):
        raise Failed(f"ld.so does not find {name}")
    for name, version in TOO_OLD.findall(trace(path)):
        raise Failed(f"{name} lacks the version {version}")
    loaded = set(map(os.path.basename, loaded_modules()))
    for name, found in reversed(FOUND.findall(trace(path))):
        if name in loaded and not GLIBC.match(name):  # it supplies what Python's copy lacks
            libc.dlopen(os.fsencode(found), os.RTLD_LAZY | os.RTLD_GLOBAL)
        # Python's run path, which libraries inherit, would lead to its own copies of these.
        elif os.path.exists(os.path.join(sys.base_prefix, "lib", name)):
            libc.dlopen(os.fsencode(found), os.RTLD_LAZY)
    handle = libc.dlopen(os.fsencode(path), os.RTLD_NOW)
    if not handle:
        error = libc.dlerror().decode(errors="replace")
        for name, _ in TOO_OLD.findall(error):
            if name in loaded:
                raise Skipped(f"it needs a newer {name} than the runner has loaded")
        raise Failed(error)
    return handle


def require(path, outside):
    """Raise Skipped unless this machine has the libraries that a module takes from it."""
    for name in NOT_FOUND.findall(trace(path)):
        if name in outside:
            raise Skipped(f"it needs {name}, which this machine lacks")
    for name, _ in TOO_OLD.findall(trace(path)):
        if name in outside:
            raise Skipped(f"it needs a newer {name} than this machine has")


def narrow_path(path):
    """Return a path as a library's `char *` arguments spell it."""
    return os.fsencode(path)


def read_file(path, offset, size):
    """Return some bytes of a file."""
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)


class Image:
    """A 64-bit module as ld.so would map and relocate it, with none of its code run."""

    def __init__(self, path):
        with open(path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        programs, sections, loads, count, names = struct.unpack_from("<32xQQ8xH2xHH", self.data)
        rows = self.table("<I4xQQ8xQ16x", programs, 56 * loads)
        self.segments = [row[1:] for row in rows if row[0] == LOADED_SEGMENT]
        self.sections = list(self.table("<II16xQQ24x", sections, 64 * count))
        self.names = self.sections[names][2] if count else 0

    def table(self, layout, offset, size):
        """Return the rows of a table in the file."""
        return struct.iter_unpack(layout, self.data[offset : offset + size])

    def section(self, name):
        """Return a section's offset and size, which are 0 if there is none."""
        for at, _, offset, size in self.sections:
            if self.data[self.names + at : self.names + at + len(name) + 1] == name + b"\0":
                return offset, size
        return 0, 0

    def offset_of(self, address):
        """Return the offset of the byte that is mapped at an address, or else the file's end."""
        offsets = (
            at + address - low for at, low, size in self.segments if 0 <= address - low < size
        )
        return next(offsets, len(self.data))

    def registered(self):
        """Return the first bytes at each address that the module registers as a bundle."""
        start, length = self.section(b".hipFatBinSegment")
        pointers = {
            at + 8: struct.unpack_from("<Q", self.data, at + 8)[0]
            for at in range(start, start + length - 15, 8)
            if self.data[at : at + 4] == b"FPIH"
        }
        for _, kind, offset, size in self.sections:
            rows = self.table("<QI4xQ", offset, size) if kind == RELOCATIONS else ()
            for address, how, addend in rows:
                at = self.offset_of(address)
                if at in pointers and how in RELATIVE:
                    pointers[at] = addend
                elif at in pointers:  # it names a symbol, which only a whole process resolves
                    del pointers[at]
        return [self.data[at : at + 4] for at in map(self.offset_of, pointers.values())]

    def bundle(self, offset, size):
        """Return the bundle that lies at this offset of the file."""
        return self.data[offset : offset + size]

    def marker(self):
        """Return the module's kpack marker."""
        return self.bundle(*self.section(b".rocm_kpack_ref"))
