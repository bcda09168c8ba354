"""What the child can ask of a library."""

import ctypes as c
import functools
import os

from compiler import build
from host import system
from outcomes import Failed

# From amd_comgr.h.
EXECUTABLE, FATBIN, OBJECT_BUNDLE = 0x8, 0x10, 0x14
UNBUNDLE_IN_2, UNBUNDLE_IN_3 = 0x12, 0xF

TRIPLE = "amdgcn-amd-amdhsa--"
KERNEL = b'extern "C" __global__ void root(float *x) { x[threadIdx.x] = sqrtf(x[blockIdx.x]); }'
MARKER_BYTES = 64 << 10  # rocm_kpack reads this much, whatever the marker's size


class CodeInfo(c.Structure):
    """comgr's amd_comgr_code_object_info_t: a target to look up, and where its code was found."""

    _fields_ = (("isa", c.c_char_p), ("size", c.c_size_t), ("offset", c.c_uint64))


def strings(texts):
    """Return the texts as a C array of strings."""
    return (c.c_char_p * len(texts))(*(text.encode() for text in texts))


@functools.lru_cache(None)
def image(path):
    """Return a mapped module, or raise Failed if it registers what is not a bundle."""
    mapped = system.Image(path)
    if not {b"CCOB", b"__CL", b"\x7fELF"}.issuperset(mapped.registered()):
        raise Failed("it registers an address at which there is no bundle")
    return mapped


def read_bundle(path, mapped, offset, size):
    """Return a bundle from a module as the system maps it, or else straight from the file."""
    return image(path).bundle(offset, size) if mapped else system.read_file(path, offset, size)


def new_data(comgr, kind, content):
    """Return a new comgr data object that holds `content`."""
    data = c.c_uint64()
    comgr.call("amd_comgr_create_data", kind, c.byref(data))
    comgr.call("amd_comgr_set_data", data, c.c_size_t(len(content)), content)
    comgr.call("amd_comgr_set_data_name", data, b"probe.bundle")
    return data


def look_up(comgr, bundle, target):
    """Return a plain bundle's code for a target, asking comgr as the runtime does."""
    data, info = new_data(comgr, FATBIN, bundle), CodeInfo((TRIPLE + target).encode())
    comgr.call("amd_comgr_lookup_code_object", data, c.byref(info), c.c_size_t(1))
    comgr.call("amd_comgr_release_data", data)
    return bundle[info.offset : info.offset + info.size]


def unbundle_action(comgr):
    """Return the number of comgr's unbundle action, which version 3 changed."""
    major, minor = c.c_size_t(), c.c_size_t()
    comgr.status("amd_comgr_get_version", c.byref(major), c.byref(minor))  # it returns nothing
    return UNBUNDLE_IN_2 if major.value == 2 else UNBUNDLE_IN_3


def decompress(comgr, bundle, target):
    """Return a compressed bundle's code for a target, asking comgr as the runtime does."""
    data = new_data(comgr, OBJECT_BUNDLE, bundle)
    given, made, action, code = c.c_uint64(), c.c_uint64(), c.c_uint64(), c.c_uint64()
    size, ids = c.c_size_t(), strings([f"hipv4-{TRIPLE}{target}"])
    comgr.call("amd_comgr_create_data_set", c.byref(given))
    comgr.call("amd_comgr_create_data_set", c.byref(made))
    comgr.call("amd_comgr_data_set_add", given, data)
    comgr.call("amd_comgr_create_action_info", c.byref(action))
    comgr.call("amd_comgr_action_info_set_bundle_entry_ids", action, ids, c.c_size_t(1))
    comgr.call("amd_comgr_do_action", unbundle_action(comgr), action, given, made)
    comgr.call("amd_comgr_action_data_get_data", made, EXECUTABLE, c.c_size_t(0), c.byref(code))
    comgr.call("amd_comgr_get_data", code, c.byref(size), None)
    content = c.create_string_buffer(size.value)
    if size.value:
        comgr.call("amd_comgr_get_data", code, c.byref(size), content)
    comgr.call("amd_comgr_release_data", code)
    comgr.call("amd_comgr_release_data", data)
    comgr.call("amd_comgr_destroy_data_set", given)
    comgr.call("amd_comgr_destroy_data_set", made)
    comgr.call("amd_comgr_destroy_action_info", action)
    return content.raw


def load(library):
    """Load the library, and ask no more of it."""
    library.load()
    return {}


def unbundle(comgr, path, mapped, wanted):
    """Answer with the SHA-256 of the code that comgr finds for each target, or "" for none."""
    import hashlib  # not earlier: it loads OpenSSL, and a tree may ship its own

    digests = []
    for offset, size, target in wanted:
        bundle = read_bundle(comgr.on_disk(path), mapped, offset, size)
        if bundle.startswith(b"CCOB"):
            code = decompress(comgr, bundle, target)
        else:
            code = look_up(comgr, bundle, target)
        digests.append(hashlib.sha256(code).hexdigest() if code else "")
    return {"digests": digests}


def known_archs(comgr):
    """Answer with the archs that comgr knows."""
    count, name, archs = c.c_size_t(), c.c_char_p(), []
    comgr.call("amd_comgr_get_isa_count", c.byref(count))
    for index in range(count.value):
        comgr.call("amd_comgr_get_isa_name", c.c_size_t(index), c.byref(name))
        archs.append(name.value.decode().replace(TRIPLE, ""))
    return {"archs": archs}


def find_in_kpack(kpack, path, indexes, targets):
    """Have rocm_kpack find the code of each of a binary's bundles, and answer with its size."""
    folder, name = os.path.split(kpack.on_disk(path))
    marker = system.Image(kpack.on_disk(path)).marker() + bytes(MARKER_BYTES)
    # Paths go in as ANSI text, which may not spell the folder that the tree happens to be in.
    os.chdir(folder)
    binary = system.narrow_path(os.path.join(os.curdir, name))
    cache, code, size, total = c.c_void_p(), c.c_void_p(), c.c_size_t(), 0
    wanted = strings([TRIPLE + target for target in targets])
    kpack.call("kpack_cache_create", c.byref(cache))
    for index in indexes:
        arguments = (binary, index, wanted, c.c_size_t(len(wanted)), c.byref(code), c.byref(size))
        if status := kpack.status("kpack_load_code_object", cache, marker, *arguments):
            raise Failed(f"kpack_load_code_object returned {status} for bundle {index}")
        if not any(c.string_at(code.value or 0, min(size.value, 4))):
            raise Failed(f"what the pack holds for bundle {index} is not code")
        total += size.value
        kpack.status("kpack_free_code_object", code)
    kpack.status("kpack_cache_destroy", cache)
    return {"size": total}


def compile_kernel(hiprtc, arch):
    """Have hiprtc compile a small kernel for an arch, and answer with the code's size."""
    program, size = c.c_void_p(), c.c_size_t()
    hiprtc.call("hiprtcCreateProgram", c.byref(program), KERNEL, b"probe.hip", 0, None, None)
    status = hiprtc.status("hiprtcCompileProgram", program, 1, strings([f"--offload-arch={arch}"]))
    if status:
        hiprtc.status("hiprtcGetProgramLogSize", program, c.byref(size))
        log = c.create_string_buffer(size.value + 1)
        hiprtc.status("hiprtcGetProgramLog", program, log)
        text = log.value.decode(errors="replace").strip() or "its log is empty"
        raise Failed(f"hiprtcCompileProgram returned {status}: {text}")
    hiprtc.call("hiprtcGetCodeSize", program, c.byref(size))
    code = c.create_string_buffer(size.value)
    hiprtc.call("hiprtcGetCode", program, code)
    if not code.raw.startswith(b"\x7fELF"):
        raise Failed("what it made is not a code object")
    return {"size": size.value}


QUESTIONS = {
    "load": load,
    "unbundle": unbundle,
    "archs": known_archs,
    "kpack": find_in_kpack,
    "compile": compile_kernel,
    "build": build,
}
