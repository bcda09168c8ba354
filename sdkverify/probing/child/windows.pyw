"""The child's dealings with Windows: its environment, its lifetime and the loader."""

import ctypes as c
import functools
import os
import signal
import struct
import sys

from outcomes import Failed, Skipped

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


@functools.lru_cache(None)
def kernel32():
    """Return kernel32.dll, with the functions that return pointers declared so."""
    dll = c.WinDLL("kernel32", use_last_error=True)
    dll.LoadLibraryExW.restype = dll.GetProcAddress.restype = c.c_void_p
    dll.CreateJobObjectW.restype = c.c_void_p
    return dll


def greeting():
    """Return what the parent must know of this Python, whose machine may not be the host's."""
    machine = "x64" if "AMD64" in sys.version else "arm64" if "ARM64" in sys.version else "x86"
    python = os.path.basename(module_path(sys.dllhandle)).lower()
    return {"platform": "windows", "machine": machine, "python": python}


def contain():
    """Show no dialog, and take every descendant along when this process ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    kernel32().SetErrorMode(NO_ERROR_DIALOGS)
    job = c.c_void_p(kernel32().CreateJobObjectW(None, None))
    limits = struct.pack("<16xI124x", KILL_ON_CLOSE_AND_CRASH)
    kernel32().SetInformationJobObject(job, JOB_LIMITS, limits, len(limits))
    kernel32().AssignProcessToJobObject(job, THIS_PROCESS)


def detach():
    """Hide the input from DLLs, and return the function with which its reader ends this process."""
    # A DLL's C runtime inspects stdin as it starts, and would wait for that thread's read.
    kernel32().SetStdHandle(STD_INPUT, None)
    # Looking this up later would wait for the loader's lock.
    return functools.partial(kernel32().TerminateProcess, THIS_PROCESS, 0)


def isolate(folders, scratch):
    """Let Windows search these folders of the tree, and nothing that the host has set up."""
    for name in list(os.environ):
        if not name.startswith(KEPT_VARIABLES):
            del os.environ[name]
    system = os.path.join(os.environ["SYSTEMROOT"], "System32")
    os.environ.update(PATH=os.pathsep.join([*folders, system]), TEMP=scratch, TMP=scratch)
    # Python's folder may have the only VC++ runtime. The folder added last is searched first.
    for folder in (sys.base_prefix, *reversed(folders)):
        kernel32().AddDllDirectory(folder)
    kernel32().SetDllDirectoryW(folders[0])


def open_library(path, flags=SEARCH_OWN_FOLDER | SEARCH_ADDED_THEN_SYSTEM):
    """Load a module and return its handle, or raise Failed with Windows' reason."""
    handle = kernel32().LoadLibraryExW(path, None, flags)
    if not handle:
        code = c.get_last_error()
        words = LOAD_ERRORS.get(code) or c.FormatError(code).strip().rstrip(".")
        raise Failed(f"{words} (Windows error {code})")
    return handle


def require(path, outside):
    """Raise Skipped unless this machine has the DLLs that a module takes from it."""
    for name, symbols in outside.items():
        handle = kernel32().LoadLibraryExW(name, None, SEARCH_ADDED_THEN_SYSTEM)
        if not handle:
            raise Skipped(f"it needs {name}, which this machine lacks")
        for symbol in symbols:
            if not kernel32().GetProcAddress(c.c_void_p(handle), symbol.encode()):
                raise Skipped(f"it needs a newer {name} than this machine has")


def loaded_modules():
    """Return the paths of the modules in this process."""
    handles, size = (c.c_void_p * 4096)(), c.c_ulong()
    kernel32().K32EnumProcessModules(THIS_PROCESS, handles, c.sizeof(handles), c.byref(size))
    return list(map(module_path, handles[: size.value // c.sizeof(c.c_void_p)]))


def module_path(handle):
    """Return the path from which a module was loaded."""
    path = c.create_unicode_buffer(32768)
    kernel32().GetModuleFileNameW(c.c_void_p(handle), path, len(path))
    return path.value


def narrow_path(path):
    """Return a path as a DLL's `char *` arguments spell it."""
    return path.encode("mbcs", "replace")


def read_file(path, offset, size):
    """Return some bytes of a file, however long its path."""
    with open(f"\\\\?\\{path}" if path[1] == ":" else path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def peek(address, layout):
    """Unpack the fields at an address in memory."""
    return struct.unpack(layout, c.string_at(address, struct.calcsize(layout)))


def copy(address, size):
    """Return the bytes at an address in memory."""
    return bytes((c.c_char * size).from_address(address))


class Image:
    """A module as Windows maps it, with none of its code run."""

    def __init__(self, path):
        # Without a final dot, Windows would add .dll to a name that has no extension.
        self.base = open_library(path if os.path.splitext(path)[1] else f"{path}.", MAP_ONLY)
        header = self.base + peek(self.base + 60, "<I")[0]
        count, optional, self.linked_at, self.size = peek(header, "<6xH12xH26xQ24xI")
        rows = (peek(header + 24 + optional + 40 * i, "<8sII4xI") for i in range(count))
        self.sections = {name: (self.base + rva, size, at) for name, size, rva, at in rows}

    def registered(self):
        """Return the first bytes at each address that the module registers as a bundle."""
        start, size, _ = self.sections.get(b".hipFatB", (0, 0, 0))
        bundles, length, _ = self.sections[b".hip_fat"]
        found = []
        for wrapper in range(start, start + size - 15, 8):
            magic, address = peek(wrapper, "<4s4xQ")
            if magic == b"FPIH":
                if not 0 <= address - self.base < self.size:  # an exe may not be relocated
                    address += self.base - self.linked_at
                found.append(copy(address, 4) if 0 <= address - bundles <= length - 4 else b"")
        return found

    def bundle(self, offset, size):
        """Return the bundle that lies at this offset of the file, as it is in memory."""
        start, _, in_file = self.sections[b".hip_fat"]
        return copy(start + offset - in_file, size)

    def marker(self):
        """Return the module's kpack marker."""
        return copy(*self.sections[b".kpackrf"][:2])
