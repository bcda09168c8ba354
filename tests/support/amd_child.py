"""Runs in Windows Python: amd_child.py FUNCTION ARGUMENT... prints the function's result."""

import ctypes
import json
import os
import sys


def _library(path):
    return ctypes.WinDLL(os.path.abspath(path))


def loads(path):
    try:
        return bool(_library(path))
    except OSError:
        return False


def compiles(hiprtc, arch):
    os.environ["PATH"] = os.path.dirname(os.path.abspath(hiprtc))
    dll, program, size = _library(hiprtc), ctypes.c_void_p(), ctypes.c_size_t()
    source = b'extern "C" __global__ void fill(int *out) { out[threadIdx.x] = 1; }'
    options = (ctypes.c_char_p * 1)(f"--offload-arch={arch}".encode())
    assert dll.hiprtcCreateProgram(ctypes.byref(program), source, b"fill.hip", 0, None, None) == 0
    if dll.hiprtcCompileProgram(program, 1, options):
        return False
    dll.hiprtcGetCodeSize(program, ctypes.byref(size))
    return size.value > 1000


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
