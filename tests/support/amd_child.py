"""Runs in Windows Python: amd_child.py FUNCTION ARGUMENT... prints the function's result."""

import ctypes
import hashlib
import json
import os
import struct
import subprocess
import sys

DONT_RESOLVE_DLL_REFERENCES = 1
BUNDLE_DATA, EXECUTABLE_DATA = 0x14, 0x8  # from amd_comgr.h
UNBUNDLE_ACTION = {2: 0x12, 3: 0xF}  # by comgr's major version


def _library(path):
    return (ctypes.WinDLL if os.name == "nt" else ctypes.CDLL)(os.path.abspath(path))


def loads(path):
    try:
        return bool(_library(path))
    except OSError:
        return False


def starts(folder, *steps):
    """Load modules as Python, a plain LoadLibrary or a shell would; say if the last one works."""
    works = False
    for how, path in (step.split(":") for step in steps):
        path = os.path.abspath(os.path.join(folder, path))
        if how == "add":
            os.add_dll_directory(path)
        elif how == "exe":
            works = subprocess.call([path]) == 0
        else:
            try:
                works = bool(ctypes.CDLL(path, winmode=0 if how == "plain" else None).run())
            except OSError:
                return False
    return works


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


def _digest(code):
    return hashlib.sha256(code).hexdigest() if code else None


def _unbundle(comgr, bundle, targets):
    def call(function, *arguments):
        assert getattr(comgr, f"amd_comgr_{function}")(*arguments) == 0, function

    def handle(function, *arguments):
        made = ctypes.c_uint64()
        call(function, *arguments, ctypes.byref(made))
        return made

    data, action = handle("create_data", BUNDLE_DATA), handle("create_action_info")
    given, taken = handle("create_data_set"), handle("create_data_set")
    call("set_data", data, ctypes.c_size_t(len(bundle)), bundle)
    call("set_data_name", data, b"code.bundle")
    call("data_set_add", given, data)
    ids = [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in targets]
    wanted = (ctypes.c_char_p * len(ids))(*ids)
    call("action_info_set_bundle_entry_ids", action, wanted, ctypes.c_size_t(len(ids)))
    major, minor = ctypes.c_size_t(), ctypes.c_size_t()
    comgr.amd_comgr_get_version(ctypes.byref(major), ctypes.byref(minor))
    call("do_action", UNBUNDLE_ACTION[major.value], action, given, taken)
    digests = {}
    for number, target in enumerate(targets):
        result = handle("action_data_get_data", taken, EXECUTABLE_DATA, ctypes.c_size_t(number))
        size = ctypes.c_size_t()
        call("get_data", result, ctypes.byref(size), None)
        code = ctypes.create_string_buffer(size.value)
        if size.value:
            call("get_data", result, ctypes.byref(size), code)
        call("release_data", result)
        digests[target] = _digest(code.raw)
    call("release_data", data)
    for items in (given, taken):
        call("destroy_data_set", items)
    return digests


def _at(address, layout):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def _mapped_section(path, name):
    """The addresses of a section, once Windows has mapped and relocated the module."""
    base = ctypes.WinDLL(os.path.abspath(path), winmode=DONT_RESOLVE_DLL_REFERENCES)._handle
    (signature_at,) = _at(base + 60, "<I")
    count, optional_size = _at(base + signature_at, "<6xH12xH")
    table = base + signature_at + 24 + optional_size
    for number in range(count):
        found, size, rva = _at(table + 40 * number, "<8sII")
        if found == name:
            return range(base + rva, base + rva + size)
    raise LookupError(name)


def _bundle_at(address):
    if ctypes.string_at(address, 4) == b"CCOB":
        return ctypes.string_at(address, *_at(address + 8, "<I"))
    size, row = 0, address + 32
    for _ in range(*_at(address + 24, "<Q")):
        offset, length, id_length = _at(row, "<3Q")
        row += 24 + id_length
        size = max(size, offset + length, row - address)
    return ctypes.string_at(address, size)


def _bundles(path):
    with open(path, "rb") as file:
        content = file.read()
    if not content.startswith(b"MZ"):
        return [content]
    places = _mapped_section(path, b".hipFatB")[::8]
    wrappers = [at for at in places if ctypes.string_at(at, 8) == b"FPIH\1\0\0\0"]
    return [_bundle_at(*_at(wrapper + 8, "<Q")) for wrapper in wrappers]


def unbundled(comgr, *requests):
    """For each PATH=TARGET,TARGET...: a list with, for each bundle, the SHA-256 of the code that
    comgr gives for each target, or None. A PE file's bundles are read through its wrappers."""
    dll, answers = _library(comgr), []
    for request in requests:
        path, _, listed = request.rpartition("=")
        answers.append([_unbundle(dll, bundle, listed.split(",")) for bundle in _bundles(path)])
    return answers


def kpack_code(rocm_kpack, target, *paths):
    """For each split module, the SHA-256 of its first bundle's code from a pack, or None."""
    dll, answers = _library(rocm_kpack), []
    targets = (ctypes.c_char_p * 1)(f"amdgcn-amd-amdhsa--{target}".encode())
    for path in paths:
        cache, code, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
        section = _mapped_section(path, b".kpackrf")
        marker = ctypes.string_at(section.start, len(section)) + bytes(64 << 10)  # it reads so far
        assert dll.kpack_cache_create(ctypes.byref(cache)) == 0
        module = os.path.abspath(path).encode()
        wanted = (0, targets, ctypes.c_size_t(1))
        out = (ctypes.byref(code), ctypes.byref(size))
        failed = dll.kpack_load_code_object(cache, marker, module, *wanted, *out)
        answers.append(None if failed else _digest(ctypes.string_at(code, size.value)))
    return answers


if __name__ == "__main__":
    sys.stderr = sys.stdout
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
