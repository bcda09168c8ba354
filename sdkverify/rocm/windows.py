"""Names the DLLs that an SDK may expect of a user's machine. The host is never consulted."""

import functools
import re

LARGEST_IMAGE = 2 << 30
USUAL_PATH = ("bin",)  # the folders of an SDK that its users put on PATH

_API_SET = re.compile(r"(api|ext)-ms-.*")
_OTHER_SYSTEM = ("bthprops.cpl", "ntoskrnl.exe")
# Windows takes these from System32 even if a copy lies beside the exe: the KnownDLLs, and the
# Universal CRT.
_KNOWN = frozenset({
    "advapi32", "bcrypt", "bcryptprimitives", "cfgmgr32", "clbcatq", "combase", "comctl32",
    "comdlg32", "coml2", "crypt32", "difxapi", "gdi32", "gdi32full", "gdiplus", "imagehlp", "imm32",
    "kernel32", "kernelbase", "msctf", "msvcp_win", "msvcrt", "normaliz", "nsi", "ntdll", "ole32",
    "oleaut32", "psapi", "rpcrt4", "sechost", "setupapi", "shcore", "shell32", "shlwapi",
    "ucrtbase", "user32", "win32u", "wintrust", "wldap32", "ws2_32",
})  # fmt: skip

_VC_RUNTIME = re.compile(
    r"(vcruntime140(_1|_threads)?|msvcp140(_1|_2|_atomic_wait|_codecvt_ids)?|concrt140)\.dll"
)
# libomp140 is not here: it comes with Visual Studio, not with the redistributable.
_REDISTRIBUTABLE = r"mfcm?1[0-4]0u?|(concrt|vcomp|vccorlib|vcamp)1[0-4]0|msvc[pr](80|90|1[0-2]0)"
_DRIVER = (
    r"vulkan-1|opencl|nvcuda|nvcuvid|nvml|nvapi(64)?|nvencodeapi(64)?|ze_loader"
    r"|atiadlx[xy]|atidxx(32|64)|amdadlx(32|64)|amdocl(64)?|amdhsail(64)?|amfrt(32|64)"
)
_MACHINE = re.compile(rf"({_REDISTRIBUTABLE}|{_DRIVER})\.dll")
_PYTHON = re.compile(r"python3\d*t?\.dll")
_DEBUG_CRT = re.compile(
    r"(ucrtbased|vcruntime140(_1|_threads)?d|msvc[pr]\d+(_[12])?d(_\w+)?|mfc\d+u?d"
    r"|(concrt|vcomp|vccorlib|vcamp)\d+d|libomp\d+d\.\w+)\.dll"
)


def is_debug_crt(name: str) -> bool:
    """Return whether this is a debug build of Microsoft's runtime, which users do not have."""
    return bool(_DEBUG_CRT.fullmatch(name.lower()))


@functools.cache
def _system() -> frozenset[str]:
    """Return the names of Windows' own DLLs, without their extension.

    Drivers also put amdhip64 and amd_comgr in System32; those never count.
    """
    import pkgutil  # its imports would slow every start

    lines = (pkgutil.get_data(__name__, "system_dlls.txt") or b"").decode().splitlines()
    return frozenset(name for line in lines if not line.startswith("#") for name in line.split())


def is_never_shipped(name: str) -> bool:
    """Return whether Windows ignores any copy of this DLL but its own."""
    return name.lower().removesuffix(".dll") in _KNOWN or bool(_API_SET.match(name.lower()))


def is_system(name: str) -> bool:
    """Return whether this DLL comes with Windows."""
    name = name.lower()
    return is_never_shipped(name) or name in _OTHER_SYSTEM or name.removesuffix(".dll") in _system()


def is_vc_runtime(name: str) -> bool:
    """Return whether this is one of the VC++ 14 DLLs, which must all be of one version."""
    return bool(_VC_RUNTIME.fullmatch(name.lower()))


def comes_with_machine(name: str) -> bool:
    """Return whether this DLL is of the VC++ redistributable, or a GPU driver's."""
    return is_vc_runtime(name) or bool(_MACHINE.fullmatch(name.lower()))


def is_python(name: str) -> bool:
    """Return whether this is Python's own DLL, such as python311.dll."""
    return bool(_PYTHON.fullmatch(name.lower()))


def comes_with_python(name: str) -> bool:
    """Return whether Python's installer puts this DLL beside python.exe."""
    return name.lower() in ("vcruntime140.dll", "vcruntime140_1.dll")
