"""What the child can ask of a DLL."""

import ctypes as c
import functools
import os
import struct

from host import MAP_ONLY, Failed, open_library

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

    @functools.cached_property
    def registered(self):
        """Return the addresses that the module hands to the runtime as its bundles."""
        start, size, _ = self.sections.get(b".hipFatB", (0, 0, 0))
        found = []
        for wrapper in range(start, start + size - 15, 8):
            magic, address = peek(wrapper, "<4s4xQ")
            if magic == b"FPIH":
                is_relocated = 0 <= address - self.base < self.size  # an exe may not be
                found.append(address if is_relocated else address - self.linked_at + self.base)
        return found

    def bundle(self, offset, size):
        """Return the bundle that lies at this offset of the file, as it is in memory."""
        start, length, in_file = self.sections[b".hip_fat"]
        for address in self.registered:
            inside = start <= address <= start + length - 4
            if not inside or copy(address, 4) not in (b"CCOB", b"__CL", b"\x7fELF"):
                raise Failed("it registers an address at which there is no bundle")
        return copy(start + offset - in_file, size)


image = functools.lru_cache(None)(Image)


def read_bundle(path, mapped, offset, size):
    """Return a bundle from a module as Windows maps it, or else straight from the file."""
    if mapped:
        return image(path).bundle(offset, size)
    with open(f"\\\\?\\{path}" if path[1] == ":" else path, "rb") as file:
        file.seek(offset)
        return file.read(size)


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
    """Load the DLL, and ask no more of it."""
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
    start, length, _ = image(kpack.on_disk(path)).sections[b".kpackrf"]
    marker = copy(start, length) + bytes(MARKER_BYTES)
    # Paths go in as ANSI text, which may not spell the folder that the tree happens to be in.
    os.chdir(folder)
    binary = os.path.join(os.curdir, name).encode("mbcs", "replace")
    cache, code, size, total = c.c_void_p(), c.c_void_p(), c.c_size_t(), 0
    wanted = strings([TRIPLE + target for target in targets])
    kpack.call("kpack_cache_create", c.byref(cache))
    for index in indexes:
        arguments = (binary, index, wanted, c.c_size_t(len(wanted)), c.byref(code), c.byref(size))
        if status := kpack.status("kpack_load_code_object", cache, marker, *arguments):
            raise Failed(f"kpack_load_code_object returned {status} for bundle {index}")
        if not any(copy(code.value or 0, min(size.value, 4))):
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
}
