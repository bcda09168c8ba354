"""Has the shipped clang compile a kernel from the tree's own files."""

import os
import re

from host import is_within
from outcomes import Failed, Skipped

# It reads no header, so nothing that the tree lacks can be taken for the machine's fault.
STANDARD_HEADERS = """\
#if !__has_include(<cmath>) || !__has_include(<stdlib.h>)
no_standard_headers
#endif
"""
KERNEL = """\
#include <hip/hip_runtime.h>
extern "C" __global__ void wave(float *x) { x[threadIdx.x] = sinf(x[blockIdx.x]); }
"""

# What -v prints for each program that clang starts, and -H for each header.
PROGRAM = re.compile(r'^ "(.+?)"', re.MULTILINE)
SDK_HEADER = re.compile(r"^\.+ (.*[/\\](?:include[/\\]+hip|lib[/\\]+clang)[/\\].*)$", re.MULTILINE)
ESCAPE = re.compile(r'\\([\\"$])')
ERROR = re.compile(r"^(?!\.+ | ).*\berror\b.*", re.MULTILINE | re.IGNORECASE)


def run(clang, source, arguments):
    """Run clang on a source, and return what it printed and what it made."""
    import subprocess  # not earlier: that would slow the start of every child

    # `tempfile` would load liblzma and libbz2, and a tree may ship its own.
    folder = os.path.abspath(os.urandom(8).hex())
    os.mkdir(folder)
    with open(os.path.join(folder, "probe.hip"), "w", encoding="ascii") as file:
        file.write(source)
    try:
        done = subprocess.run(
            [clang.on_disk(clang.path), *arguments, "probe.hip", "-o", "probe.out"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Failed(f"it does not start ({error.strerror})") from None
    if done.returncode:
        clang.require_outside()
        raise Failed(first_error(done))
    try:
        with open(os.path.join(folder, "probe.out"), "rb") as file:
            return done.stdout, file.read()
    except FileNotFoundError:
        raise Failed("it reported no error, but made no file") from None


def first_error(done):
    """Return why clang failed, in its own words if it had any."""
    found = ERROR.search(done.stdout)
    code = f"0x{done.returncode:X}" if done.returncode > 255 else done.returncode
    error = found[0] if found else f"it ended with exit code {code}"
    # That error may not name a program which is not there.
    absent = [program for program in PROGRAM.findall(done.stdout) if not os.path.isabs(program)]
    return f"{absent[0]} is not beside it; {error}" if absent else error


def build(clang, arch, root, bitcode, bundles, version):
    """Compile and link a kernel for an arch, and answer with the result's size.

    `root` is the folder above HIP's headers. With `bundles`, the code goes into a host object.
    `version` is HIP's major and minor number, if clang must be told.
    """
    if b"no_standard_headers" in run(clang, STANDARD_HEADERS, ["-x", "c++", "-E"])[1]:
        raise Skipped("this machine has no C++ standard headers")
    arguments = [
        *("-x", "hip", f"--offload-arch={arch}", "-c", "-O1", "-v", "-H"),
        *([] if bundles else ["--cuda-device-only", "--no-gpu-bundle-output"]),
        *([f"--hip-version={version[0]}.{version[1]}"] if version else []),
        f"--rocm-path={clang.on_disk(root)}",
        f"--hip-device-lib-path={clang.on_disk(bitcode)}",
        *("-isystem", os.path.join(clang.on_disk(root), "include")),
    ]
    printed, made = run(clang, KERNEL, arguments)
    for path in (*PROGRAM.findall(printed), *SDK_HEADER.findall(printed)):
        if not is_within(clang.root, ESCAPE.sub(r"\1", path)):
            raise Failed(f"it took {path} from outside the tree")
    if b"-amd-amdhsa" not in made and b"CCOB" not in made:
        raise Failed("what it made holds no GPU code")
    return {"size": len(made)}
