"""Small writers for variants that testdata/ lacks. tests/judges checks them against LLVM."""

import hashlib
import struct
import zlib

import msgspec
import zstandard

from sdkverify.rocm.archs import PROCESSORS
from tests.support.tree import part

pack = msgspec.msgpack.encode

READS_V2 = ["Could not decompress embedded file contents"]
READS_V3 = [*READS_V2, "COMPRESSED_BUNDLE_FORMAT_VERSION"]
ZSTD, ZLIB = ["Unknown frame descriptor"], ["incorrect header check"]
NO_ZSTD = ["LLVM was not built with LLVM_ENABLE_ZSTD or did not find zstd at build time"]
HIP_API = ["hipMalloc", "hipFree", "__hipRegisterFatBinary", "__hipUnregisterFatBinary"]
HIP_API += ["__hipRegisterFunction", "__hipPopCallConfiguration", "hipLaunchKernel"]


def pe(exports=(), imports=None, strings=(), sections=None, machine="x64", linker=0, version=None):
    """A PE file whose tables are all in one section at RVA 0x1000. `linker` is MSVC's minor
    version, and `version` a version resource."""
    wide = machine != "x86"
    thunk = "<Q" if wide else "<I"
    data = bytearray(16)

    def put(blob):
        data.extend(bytes(-len(data) % 8) + blob)
        return 0x1000 + len(data) - len(blob)

    def text(word, hint=b""):
        return put(hint + word.encode() + b"\0")

    for string in strings:
        text(string)
    descriptors = b""
    for dll, symbols in (imports or {}).items():
        table = b"".join(struct.pack(thunk, text(s, b"\0\0")) for s in symbols)
        lookup, addresses = (put(table + struct.pack(thunk, 0)) for _ in range(2))
        descriptors += struct.pack("<5I", lookup, 0, 0, text(dll), addresses)
    directories = [(0, 0)] * 16
    if descriptors:
        directories[1] = (put(descriptors + bytes(20)), len(descriptors) + 20)
    if count := len(exports):
        names = put(b"".join(struct.pack("<I", text(name)) for name in sorted(exports)))
        functions = put(struct.pack("<I", 0x1000) * count)
        ordinals = put(struct.pack(f"<{count}H", *range(count)))
        fields = (text("m.dll"), 1, count, count, functions, names, ordinals)
        directories[0] = (put(struct.pack("<12x7I", *fields)), 40)
    if version:
        leaf = struct.pack("<II8x", put(version), len(version))
        steps = ((16, 24 | 1 << 31), (1, 48 | 1 << 31), (0, 72))  # type, name, language
        tree = b"".join(struct.pack("<14xHII", 1, *step) for step in steps) + leaf
        directories[2] = (put(tree), len(tree))

    table, body, rva = b"", b"", 0x1000
    every = {".rdata": bytes(data), **(sections or {})}
    for name, content in every.items():
        stored = content + bytes(-len(content) % 512)
        fields = (len(content), rva, len(stored), 1024 + len(body), 0x40000040)
        table += struct.pack("<8s4I12xI", name.encode(), *fields)
        body += stored
        rva += len(content) + -len(content) % 0x1000
    base = struct.pack("<H22xQ", 0x20B, 1 << 28) if wide else struct.pack("<H26xI", 0x10B, 1 << 28)
    optional = base[:2] + bytes([14, linker]) + base[4:]
    optional += struct.pack("<II16xII4xH", 0x1000, 512, rva, 1024, 3)
    optional += bytes(38 if wide else 22) + struct.pack("<I", 16)
    optional += b"".join(struct.pack("<II", *entry) for entry in directories)
    number = {"x64": 0x8664, "x86": 0x14C, "arm64": 0xAA64}[machine]
    coff = struct.pack("<4sHH12xHH", b"PE", number, len(every), len(optional), 0x2022)
    return (struct.pack("<2s58xI", b"MZ", 64) + coff + optional + table).ljust(1024, b"\0") + body


def version_resource(major=10, minor=0, product=None):
    def node(key, value=b"", children=b"", text=False):
        head = struct.pack("<HH", len(value) >> text, text) + f"{key}\0".encode("utf-16-le")
        body = head + bytes(-(len(head) + 2) % 4) + value + bytes(-len(value) % 4) + children
        return struct.pack("<H", len(body) + 2) + body

    fixed = struct.pack("<IIHH40x", 0xFEEF04BD, 1 << 16, minor, major)
    name = node("ProductName", f"{product}\0".encode("utf-16-le"), text=True)
    strings = node("StringFileInfo", b"", node("040904b0", b"", name, True), True)
    return node("VS_VERSION_INFO", fixed, strings if product else b"")


def labelled(entry_id, payload):
    """A plain bundle whose one entry has exactly this ID."""
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 4096, len(payload), len(entry_id))
    return (table + entry_id.encode()).ljust(4096, b"\0") + payload


def hip_runtime(folder="", major=7, release=None, kpack=False):
    """amdhip64 and the comgr that it loads, in `folder`, which ends in a slash."""
    name = f"amd_comgr0{major}02.dll"
    version = release and version_resource(product=f"amdhip64 {release} AMD-APP (3581.0)")
    imports = {"rocm_kpack.dll": ["kpack_load"]} if kpack else None
    files = {
        f"amdhip64_{major}.dll": runtime(name, version=version, imports=imports),
        name: comgr(READS_V3, ZSTD, ZLIB),
    }
    if kpack:
        files["rocm_kpack.dll"] = pe(["kpack_load"])
    return {folder + name: content for name, content in files.items()}


def user(*dlls, archs=(), **options):
    """A module that imports these DLLs and exports `f`, with device code for `archs`."""
    symbols = {"amdhip": "hipMalloc", "rocblas": "rocblas_sgemm", "hipblaslt": "hipblasLtMatmul"}
    imports = {dll: [next((s for d, s in symbols.items() if d in dll), "f")] for dll in dlls}
    return pe(["f"], imports, sections=fat(plain(*archs)) if archs else None, **options)


def comgr(*strings):
    return pe(["amd_comgr_do_action"], strings=[s for group in strings for s in group])


def runtime(*strings, **options):
    return pe(HIP_API, strings=strings, **options)


def hipblaslt(imports=None, **options):
    imports = {"amdhip64_7.dll": ["hipMalloc"], **(imports or {})}
    return pe(["hipblasLtCreate", "hipblasLtMatmul"], imports, **options)


def code(arch):
    """Real code, with the processor byte of `arch`, or with that byte if it is a number."""
    byte = {name: byte for byte, name in PROCESSORS.items()}.get(arch, arch)
    real = part("raw.co")
    return real[:48] + bytes([byte]) + real[49:]


def plain(*archs, **labelled):
    """A plain bundle, with an entry for each arch, and for each `label=bytes`."""
    entries = {arch: code(arch) for arch in archs} | labelled
    ids = ["host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{a}" for a in entries)]
    table, body = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)), b""
    for name, payload in zip(ids, [b"", *entries.values()], strict=True):
        body += bytes(-len(body) % 4096)
        table += struct.pack("<QQQ", 4096 + len(body), len(payload), len(name)) + name.encode()
        body += payload
    return table.ljust(4096, b"\0") + body


def ccob(content, method="zstd", version=3, size=None, digest=None, payload=None):
    compress = zstandard.compress if method == "zstd" else zlib.compress
    payload = payload or compress(content)
    size = len(content) if size is None else size
    sizes = {
        1: lambda: struct.pack("<I", size),
        2: lambda: struct.pack("<II", 24 + len(payload), size),
        3: lambda: struct.pack("<QQ", 32 + len(payload), size),
    }[version]()
    header = struct.pack("<4sHH", b"CCOB", version, method == "zstd")
    return header + sizes + (digest or hashlib.md5(content).digest()[:8]) + payload


def fat(*bundles):
    return {".hip_fat": b"".join(bundle + bytes(-len(bundle) % 4096) for bundle in bundles)}


def master(*shards, processor=None):
    predicate = {"type": "Processor", "value": processor} if processor else {}
    rows = [
        {"predicate": predicate, "library": {"type": "Placeholder", "value": s}} for s in shards
    ]
    return pack({"solutions": [], "library": {"type": "Problem", "rows": rows}})


def shard_index(solutions=1):
    return pack({"solutions": [{"index": 0}] * solutions, "library": {"type": "Single"}})


def rocblas(tree, *archs):
    """rocBLAS in a flat folder: per arch an own shard and an empty one, and a shared fallback."""
    folder, fallback = "bin/rocblas/library", "TensileLibrary_Type_SS_fallback"
    tree.put("bin/rocblas.dll", pe(["rocblas_sgemm"], {"amdhip64_7.dll": ["hipMalloc"]}))
    tree.put(f"{folder}/{fallback}.dat", shard_index())
    tree.put(
        f"{folder}/TensileManifest.txt", "D:/a/_work/build/Tensile/library/Kernels.so-000.hsaco\n"
    )
    for arch in archs:
        own, empty = f"TensileLibrary_Type_HH_{arch}", f"TensileLibrary_Type_DD_{arch}"
        tree.put(f"{folder}/TensileLibrary_lazy_{arch}.dat", master(own, empty, fallback))
        tree.put(f"{folder}/{own}.dat", shard_index()).put(f"{folder}/{own}.co", ccob(plain(arch)))
        tree.put(f"{folder}/{empty}.dat", shard_index(0))
        tree.put(f"{folder}/{fallback}_{arch}-xnack-.hsaco", code(arch))
        tree.put(f"{folder}/Kernels.so-000-{arch}.hsaco", code(arch))
    return tree


def kpack(arch, *keys):
    toc = {key: {arch: {"type": "hsaco", "ordinal": 0, "original_size": 99}} for key in keys}
    contents = {"format_version": 1, "gfx_arches": [arch], "zstd_offset": 64, "zstd_size": 8}
    return struct.pack("<4sIQ56x", b"KPAK", 1, 72) + pack({**contents, "toc": toc})


def with_kpacks(tree, *archs, path="../.kpack/blas_@GFXARCH@.kpack"):
    """hipblaslt.dll as kpack leaves it: a marker, two wrappers and leftovers of its bundles."""
    sections = {
        ".hip_fat": b"CCOB\3\0\1\0 leftovers",
        ".hipFatB": b"".join(struct.pack("<4sIQI4x", b"HIPK", 1, 0, index) for index in (0, 1)),
        ".kpackrf": pack({"kernel_name": "hipblaslt", "kpack_search_paths": [path]}) + bytes(9),
    }
    tree.put("bin/hipblaslt.dll", hipblaslt(sections=sections))
    comgr_name = "amd_comgr.dll" if "bin/amd_comgr.dll" in tree else "amd_comgr0716.dll"
    tree.put("bin/amdhip64_7.dll", runtime(comgr_name, imports={"rocm_kpack.dll": ["kpack_load"]}))
    tree.put("bin/rocm_kpack.dll", pe(["kpack_load"]))
    for arch in archs:
        tree.put(f".kpack/blas_{arch}.kpack", kpack(arch, "hipblaslt#0", "hipblaslt#1"))
    return tree


def nested(tree):
    """TheRock's layout: LLVM under lib/llvm, and comgr without a suffix."""
    for tool in ("clang", "lld", "llvm-", "amdgpu-arch", "opt"):
        tree.move(f"bin/{tool}", f"lib/llvm/bin/{tool}")
    tree.move("amdgcn/", "lib/llvm/amdgcn/").move("lib/clang/", "lib/llvm/lib/clang/")
    tree.move("amd_comgr0716", "amd_comgr").remove("lib/amd_comgr.lib")
    for path in ("bin/amdhip64_7.dll", "bin/hiprtc0716.dll"):
        tree.patch(path, "amd_comgr0716.dll", "amd_comgr.dll\0\0\0\0")
    return tree


def flat_tensile(tree):
    for arch in {path.split("/")[3] for path in tree if path.startswith("bin/hipblaslt/")}:
        tree.move(f"library/{arch}/", "library/")
    return tree


def zipped_indexes(tree):
    for path in [path for path in tree if path.endswith(".dat")]:
        tree[f"{path}.zlib"] = zlib.compress(tree.pop(path))
    return tree


def zlib_twin(tree):
    """The SDK as a bundler without zstd would have written its shards."""
    for path, content in tree.items():
        if path.endswith(".co"):
            tree[path] = ccob(zstandard.decompress(content[32:]), "zlib")
    return tree


def renumbered(tree, old, new):
    """The SDK as another HIP 7 release, such as from "16" to "17"."""
    for path, content in tree.items():
        if not path.endswith((".co", ".hsaco", ".dat")):
            content = content.replace(f"07{old}".encode(), f"07{new}".encode())
            for text in ("MINOR={}", "MINOR {}"):
                content = content.replace(text.format(old).encode(), text.format(new).encode())
            tree[path] = content
    return tree.move(f"07{old}", f"07{new}")
