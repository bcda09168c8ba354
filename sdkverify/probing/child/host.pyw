"""The child's dealings with Windows: its environment, its lifetime and the loader."""

import ctypes as c
import functools
import json
import os
import queue
import signal
import struct
import sys
import threading

KEPT_VARIABLES = (
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROGRAMDATA", "PROGRAMFILES"),
    *("USER", "APPDATA", "LOCALAPPDATA", "COMPUTERNAME", "NUMBER_OF_PROCESSORS", "PROCESSOR_"),
    "WINE",
)
NO_ERROR_DIALOGS = 0x8003
JOB_LIMITS, KILL_ON_CLOSE_AND_CRASH = 9, 0x2400
STD_INPUT = -10
MAP_ONLY = 0x1  # DONT_RESOLVE_DLL_REFERENCES
SEARCH_ADDED_THEN_SYSTEM, SEARCH_OWN_FOLDER = 0xC00, 0x100
THIS_PROCESS = c.c_void_p(-1)

# Windows words these in the user's language, and says little.
LOAD_ERRORS = {
    126: "it, or a DLL that it needs, was not found",
    127: "it needs a function that another DLL lacks",
    193: "it, or a DLL that it needs, is not a valid program",
    998: "it, or a DLL that it needs, crashed while starting",
    1114: "its entry point, or that of a DLL that it needs, failed",
}


class Failed(Exception):
    """The DLL gave a wrong answer."""


class Skipped(Exception):
    """This machine cannot put the question."""


@functools.lru_cache(None)
def kernel32():
    """Return kernel32.dll, with the functions that return pointers declared so."""
    dll = c.WinDLL("kernel32", use_last_error=True)
    dll.LoadLibraryExW.restype = dll.GetProcAddress.restype = c.c_void_p
    dll.CreateJobObjectW.restype = c.c_void_p
    return dll


def contain():
    """Show no dialog, and take every descendant along when this process ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    kernel32().SetErrorMode(NO_ERROR_DIALOGS)
    job = c.c_void_p(kernel32().CreateJobObjectW(None, None))
    limits = struct.pack("<16xI124x", KILL_ON_CLOSE_AND_CRASH)
    kernel32().SetInformationJobObject(job, JOB_LIMITS, limits, len(limits))
    kernel32().AssignProcessToJobObject(job, THIS_PROCESS)


def listen():
    """Return an iterator of the requests.

    A thread reads them, so that it sees their end even while a DLL hangs.
    """
    stream, requests = os.fdopen(os.dup(0), "rb"), queue.SimpleQueue()
    # A DLL's C runtime inspects stdin as it starts, and would wait for that thread's read.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    kernel32().SetStdHandle(STD_INPUT, None)
    terminate = kernel32().TerminateProcess  # looking it up later would wait for the loader's lock

    def forward():
        for line in stream:
            requests.put(json.loads(line))
        terminate(THIS_PROCESS, 0)

    threading.Thread(target=forward, daemon=True).start()
    return iter(requests.get, None)


def isolate(folders, scratch):
    """Let Windows search these folders of the tree, and nothing that the host has set up."""
    for name in list(os.environ):
        if not name.startswith(KEPT_VARIABLES):
            del os.environ[name]
    system = os.path.join(os.environ["SYSTEMROOT"], "System32")
    os.environ.update(PATH=os.pathsep.join([*folders, system]), TEMP=scratch, TMP=scratch)
    os.environ["AMD_COMGR_CACHE"] = "0"  # an earlier run's result would prove nothing
    os.chdir(scratch)
    # Python's folder may have the only VC++ runtime. The folder added last is searched first.
    for folder in (sys.base_prefix, *reversed(folders)):
        kernel32().AddDllDirectory(folder)
    kernel32().SetDllDirectoryW(folders[0])


def open_library(path, flags):
    """Load a module and return its handle, or raise Failed with Windows' reason."""
    handle = kernel32().LoadLibraryExW(path, None, flags)
    if not handle:
        code = c.get_last_error()
        words = LOAD_ERRORS.get(code) or c.FormatError(code).strip().rstrip(".")
        raise Failed(f"{words} (Windows error {code})")
    return handle


def require(name, symbols):
    """Raise Skipped unless this machine has a DLL that is not the tree's, with these symbols."""
    handle = kernel32().LoadLibraryExW(name, None, SEARCH_ADDED_THEN_SYSTEM)
    if not handle:
        raise Skipped(f"it needs {name}, which this machine lacks")
    for symbol in symbols:
        if not kernel32().GetProcAddress(c.c_void_p(handle), symbol.encode()):
            raise Skipped(f"it needs a newer {name} than this machine has")


class Library:
    """One DLL of the tree, which is loaded when it is first used."""

    def __init__(self, root, scratch, path, folders, outside):
        self.root, self.path, self.outside = os.path.abspath(root), path, outside
        self.dll = None
        isolate([self.on_disk(folder) for folder in folders], os.path.abspath(scratch))

    def on_disk(self, path):
        """Return where a tree's path is on disk."""
        return os.path.normpath(os.path.join(self.root, path))

    def load(self):
        """Load the DLL. A failure for want of a DLL of the machine's is raised as Skipped."""
        if self.dll:
            return
        path = self.on_disk(self.path)
        try:
            handle = open_library(path, SEARCH_OWN_FOLDER | SEARCH_ADDED_THEN_SYSTEM)
        except Failed:
            for name, symbols in self.outside.items():
                require(name, symbols)
            raise
        self.dll = c.CDLL(path, handle=handle)

    def status(self, function, *arguments):
        """Call one of the DLL's functions, and return its status."""
        self.load()
        if not hasattr(self.dll, function):
            raise Failed(f"{os.path.basename(self.path)} does not export {function}")
        return getattr(self.dll, function)(*arguments)

    def call(self, function, *arguments):
        """Call one of the DLL's functions, and raise Failed unless its status is zero."""
        if status := self.status(function, *arguments):
            raise Failed(f"{function} returned {status}")

    def foreign_modules(self):
        """Return the paths of the modules in this process that are not the tree's."""
        handles, size = (c.c_void_p * 4096)(), c.c_ulong()
        kernel32().K32EnumProcessModules(THIS_PROCESS, handles, c.sizeof(handles), c.byref(size))
        loaded = handles[: size.value // c.sizeof(c.c_void_p)]
        return [path for path in map(module_path, loaded) if not is_within(self.root, path)]


def module_path(handle):
    """Return the path from which a module was loaded."""
    path = c.create_unicode_buffer(32768)
    kernel32().GetModuleFileNameW(c.c_void_p(handle), path, len(path))
    return path.value


@functools.lru_cache(None)
def is_within(root, path):
    """Return whether a path is below `root`, either as spelt or with links resolved."""
    for spell in (os.path.abspath, os.path.realpath):
        if os.path.normcase(spell(path)).startswith(
            os.path.normcase(os.path.join(spell(root), ""))
        ):
            return True
    return False
