"""What the names of ROCm's binaries say, and which library loads which."""

import functools
import re
from collections.abc import Iterable

from sdkverify.base.names import name_of

MajorMinor = tuple[int, int]  # HIP's patch number may be a date or 0

# The one rule for a version in a name: 0716, 07013 or _7. Digits after gfx are an arch.
SUFFIX = r"(?<!gfx)(?<!\d)\d{4,5}|_\d+"
# How a Linux library's name ends: .so, .so.7 or .so.6.3.42134-9a63ab0. auditwheel puts a hash
# before that.
_SO = r"(?:-[0-9a-f]{8})*\.so(?:\.\d[\w-]*)*"
_VENDOR_HASH = re.compile(r"-[0-9a-f]{8}(?=\.so\b)")
_SHARED_OBJECT = re.compile(r"[^/]\.so(?:\.\d[\w-]*)*\Z")
_BINARY = re.compile(
    rf"(?P<base>.+?)(?P<suffix>{SUFFIX}|)(?:\.dll\.a|\.dll|\.lib|\.exe|\.pyd|{_SO}|)",
    re.DOTALL,
)

HIP, HIPRTC, COMGR, KPACK = "amdhip64", "hiprtc", "amd_comgr", "rocm_kpack"
ANY_COMGR = f"{COMGR}*.dll"
_TORCH = ("torch", "torch_cpu", "torch_hip", "torch_python", "c10", "c10_hip", "shm")
_RUNTIME_PARTS = (HIP, HIPRTC, "hiprtc-builtins", COMGR, KPACK, "hsa-runtime64")
_LIBRARIES = re.compile(
    r"(hip|roc)(blas|blaslt|fft|fftw|rand|solver|sparse|sparselt)|miopen.*|hipdnn.*|aotriton.*"
    r"|origami|tensilelite.*|migraphx.*|hiptensor|rocalution|rocdecode|rocjpeg|rccl|rocshmem"
    r"|hsa-runtime64|hsa-amd-aqlprofile64|hsakmt|roctx64|roctracer64|rocprofiler.*|rocm_smi64"
    r"|amd_smi|rocm-core|rocm_sysdeps_.*|rocroller"
)
# The comgr that a stock runtime of each major version takes from the driver.
_DRIVER_COMGR = {5: "amd_comgr.dll", 6: "amd_comgr_2.dll", 7: "amd_comgr_3.dll"}


@functools.lru_cache(4096)
def split_suffix(path: str) -> tuple[str, str]:
    """Return a binary's lower-case name and version suffix.

    For hiprtc0716.dll, that is ("hiprtc", "0716").
    """
    found = _BINARY.fullmatch(name_of(path).lower())
    return (found["base"], found["suffix"]) if found else ("", "")


def library_of(path: str) -> str:
    """Return the library that a binary is a build of: libhipblaslt.dll is "hipblaslt"."""
    return split_suffix(path)[0].removeprefix("lib")


def is_shared_object(path: str) -> bool:
    """Return whether a file is named as a Linux library is."""
    return bool(_SHARED_OBJECT.search(path))


def without_so_version(name: str) -> str:
    """Return a name without a Linux library's version and auditwheel's hash, as in libfoo.so."""
    return re.sub(rf"{_SO}\Z", ".so", name)


def is_vendored(name: str) -> bool:
    """Return whether auditwheel has renamed a library, so that only its own wheel can use it."""
    return bool(_VENDOR_HASH.search(name))


def without_vendor_hash(name: str) -> str:
    """Return a library's name as it was before auditwheel renamed it."""
    return _VENDOR_HASH.sub("", name)


def hip_majors(needed: Iterable[str]) -> list[int]:
    """Return HIP's major versions in these names of Linux runtimes.

    They are not ROCm's own: ROCm 10 has libamdhip64.so.7 too.
    """
    runtimes = (name for name in needed if is_shared_object(name) and is_runtime(name))
    return sorted(set(filter(None, map(major_in, runtimes))))


def is_library_name(path: str) -> bool:
    """Return whether a file is named as a shared library is, on either system."""
    return path.lower().endswith(".dll") or is_shared_object(path)


def is_dll_of(path: str, *libraries: str) -> bool:
    """Return whether a file is a build of any of these libraries, whatever its version."""
    return is_library_name(path) and library_of(path) in libraries


def is_runtime(path: str) -> bool:
    """Return whether this is amdhip64 or hiprtc, which load comgr by name."""
    return is_dll_of(path, HIP, HIPRTC)


def opens_comgr(path: str) -> bool:
    """Return whether this is amdhip64, hiprtc or the OpenCL runtime."""
    return is_dll_of(path, HIP, HIPRTC, "amdocl64")


def is_comgr(path: str) -> bool:
    """Return whether this is a comgr, whatever follows amd_comgr in its name."""
    name = name_of(path).lower()
    return name.removeprefix("lib").startswith(COMGR) and is_library_name(name)


def is_runtime_part(path: str) -> bool:
    """Return whether this is amdhip64, hiprtc, or a library that they load."""
    return is_dll_of(path, *_RUNTIME_PARTS) or is_comgr(path)


def is_rocm_library(path: str) -> bool:
    """Return whether this is a library that ROCm's releases ship.

    amd_comgr_drivers.dll is not: it is the driver's own.
    """
    is_library = is_library_name(path) and _LIBRARIES.fullmatch(library_of(path))
    return bool(is_library) or is_dll_of(path, *_RUNTIME_PARTS)


def comes_with_rocm(name: str) -> bool:
    """Return whether an installed ROCm has a library. Distributions give their OpenMP a version."""
    return is_rocm_library(name) or name == "libomp.so"


def comes_with_driver(name: str) -> bool:
    """Return whether AMD's driver puts a DLL of this name in System32."""
    name = name.lower()
    return (is_dll_of(name, HIP) and name.startswith(HIP)) or name in _DRIVER_COMGR.values()


def driver_comgr(major: int | None) -> str | None:
    """Return the comgr that a stock runtime of this major version takes from the driver."""
    return _DRIVER_COMGR.get(major or 0)


def certain_comgr_names(runtime: str, literals: Iterable[str], machine: str) -> list[str]:
    """Return the names that a runtime is certain to load comgr by, given those in its strings."""
    suffix = split_suffix(runtime)[1]
    names = [name for name in literals if machine == "x86" or "comgr32." not in name]
    # Up to HIP 6.1 the unsuffixed name is in both DLLs, although a suffixed one is loaded.
    if names == [f"{COMGR}.dll"] and suffix.startswith(("05", "06", "_6")):
        names = []
    if not names and library_of(runtime) == HIPRTC and suffix.isdigit():
        return [f"{COMGR}{suffix}.dll"]
    return names


def major_minor(version: str | None) -> MajorMinor | None:
    """Return the major and minor number of a version, which is all that is compared."""
    found = re.match(r"v?(\d{1,9})\.(\d{1,9})", version or "")
    return (int(found[1]), int(found[2])) if found else None


def suffixes_for(library: str, hip: MajorMinor) -> tuple[str, ...]:
    """Return the ways in which a DLL's name may spell a HIP version, the usual one first.

    Older CMake code wrote 7.13 as 07013. The runtime itself carries only the major version.
    """
    full = (f"{hip[0]:02}{hip[1]:02}", f"{hip[0]:02}0{hip[1]}")
    return (f"_{hip[0]}", *full) if library == HIP else full


def tail_after(stem: str, name: str) -> str | None:
    """Return what stands in the suffix's place if `name` is a build of `stem`, or else None.

    A wrong suffix, such as _drivers, counts too.
    """
    if not name.lower().endswith(".dll"):
        return None
    library = re.escape(library_of(stem))
    found = re.fullmatch(rf"(?:lib)?{library}({SUFFIX}|\d*|_\w+)\.dll", name, re.IGNORECASE)
    return found[1] if found else None


def release_in(path: str) -> MajorMinor | None:
    """Return the HIP version in a name such as hiprtc0714.dll or libamdhip64.so.6.3.42134."""
    if is_shared_object(path):
        return major_minor(path.rpartition(".so.")[2])
    suffix = split_suffix(path)[1]
    return (int(suffix[:2]), int(suffix[2:])) if suffix.isdigit() else None


def major_in(path: str) -> int | None:
    """Return the HIP major version in the name of amdhip64 or hiprtc."""
    if is_shared_object(path):
        number = re.search(r"\.so\.(\d{1,9})", name_of(path))
        return int(number[1]) if number else None
    suffix = split_suffix(path)[1]
    if suffix.startswith("_"):
        return int(suffix[1:10])
    if suffix:
        return int(suffix[:2])
    return 5 if library_of(path) == HIP else None  # HIP 6 brought the suffix


def compiles_with(symbols: Iterable[str]) -> bool:
    """Return whether a module that imports these functions compiles kernels at run time."""
    return any(symbol.startswith(HIPRTC) for symbol in symbols)


def loads_code_from_memory(symbols: Iterable[str]) -> bool:
    """Return whether a module that imports these functions can load code that it has just made."""
    return any(symbol.startswith("hipModuleLoadData") for symbol in symbols)


def registers_only_variables(symbols: Iterable[str]) -> bool:
    """Return whether the device code of a module that imports these functions holds no kernel.

    So it is with rocFFT, which compiles its kernels and ships only variables for callbacks.
    """
    hooks = {symbol for symbol in symbols if symbol.startswith("__hipRegister")}
    return bool(hooks) and "__hipRegisterFunction" not in hooks


def is_torch_library(path: str) -> bool:
    """Say whether this is one of torch's own libraries, which its extensions link."""
    return is_dll_of(path, *_TORCH)
