"""Remake the folders of testdata/ with the real LLVM tools and CMake.

    python testdata/make.py

Needs sdkverify's dependencies, cmake, LLVM 22 (clang, lld, llvm, clang-tools) and
clang-offload-bundler-19, on x86-64 Linux with the C library's development files.

sdk/ is an untrimmed Windows prefix of HIP 7.16 in the flat layout. Its DLLs load, but their
functions are empty, and its Tensile indexes have the real shape and no real solutions.
zlib-sdk.tar.gz is that prefix with its shards in zlib, as a bundler without zstd writes them.
app/ is an application built against it, with none of its ROCm parts.
parts/ has tool output that the SDK does not, for the parsers' tests.
linux-sdk.tar.gz and linux-app.tar.gz are the like for Linux, and the application starts once the
SDK's lib/ is copied into its own. They are tarballs because Git on Windows loses links and modes.
"""

import gzip
import hashlib
import os
import shutil
import struct
import subprocess
import tarfile
import tempfile
import zlib
from pathlib import Path

import msgspec
import zstandard

HERE = Path(__file__).resolve().parent
SDK, APP, PARTS = HERE / "sdk", HERE / "app", HERE / "parts"
ARCHS = ["gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1170"]
LINUX_ARCHS = ["gfx1150", "gfx1151", "gfx1201"]
SHARDS = [
    f"TensileLibrary_{t}_{t}_HA_Bias_SAV_UA_Type_{t}_HPA_Contraction_l_{a}_Bljk_Cijk_Dijk"
    for t in ("HH", "BB")
    for a in ("Ailk", "Alik")
]
COMGR = "amd_comgr0716.dll"
COMGR_STRINGS = [
    *("Could not decompress embedded file contents: ", "COMPRESSED_BUNDLE_FORMAT_VERSION"),
    *("Unknown frame descriptor", "incorrect header check"),
]
HIP_API = ["hipMalloc", "hipFree", "__hipRegisterFatBinary", "__hipUnregisterFatBinary"]
HIP_API += ["__hipRegisterFunction", "__hipPopCallConfiguration", "hipLaunchKernel"]
DEVICE = ["-target", "amdgcn-amd-amdhsa", "-nogpulib"]
WINDOWS = {"x64": "x86_64-pc-windows-msvc", "x86": "i686-pc-windows-msvc"}

HIP_SOURCE = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, __SIZE_TYPE__, void *);
__attribute__((global)) void NAME(float *x) { x[0] *= 2; }
"""


def tool(*command, env=None):
    subprocess.run([str(word) for word in command], check=True, env={**os.environ, **(env or {})})


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def code_object(arch, kernels):
    """clang 22 does not know gfx1170, so that one is gfx1150 code with another processor byte."""
    source = (
        f"kernel void gemm{k}(global int *c) {{ c[{k}] *= {k + 3}; }}" for k in range(kernels)
    )
    save(Path("k.cl"), "\n".join(source))
    cpu = "gfx1150" if arch == "gfx1170" else arch
    tool("clang-22", *DEVICE, f"-mcpu={cpu}", "-O2", "k.cl", "-o", "k.co")
    code = bytearray(Path("k.co").read_bytes())
    if arch == "gfx1170":
        code[48] = 0x5D
    return bytes(code)


def bundle(archs, kernels, compress=True, llvm=22, mend=True):
    """Bundler 22 leaves the processor out of gfx1170's ID, and the runtime then finds no code. To
    `mend` that, it is bundled under a stand-in's name, renamed, and compressed here."""
    mend = mend and "gfx1170" in archs
    inputs = [save(Path(f"{i}.in"), code_object(arch, kernels)) for i, arch in enumerate(archs)]
    targets = ["host-x86_64-unknown-linux-gnu", *(f"hipv4-amdgcn-amd-amdhsa--{a}" for a in archs)]
    listed = ",".join(targets).replace("gfx1170", "gfx1013" if mend else "gfx1170")
    tool(
        f"clang-offload-bundler-{llvm}", "--type=o", "--bundle-align=4096", "--output=b.out",
        f"--targets={listed}", *(f"--input={name}" for name in [os.devnull, *inputs]),
        *(["--compress"] if compress and not mend else []),
    )  # fmt: skip
    data = Path("b.out").read_bytes()
    if mend:
        data = data[:4096].replace(b"gfx1013", b"gfx1170") + data[4096:]
    if mend and compress:
        frame = zstandard.compress(data)
        header = struct.pack("<4sHHQQ", b"CCOB", 3, 1, 32 + len(frame), len(data))
        data = header + hashlib.md5(data).digest()[:8] + frame
    return data


def zlib_bundle(plain):
    """Compress a bundle with zlib, which Debian's bundlers read but do not write."""
    deflated = zlib.compress(plain)
    header = struct.pack("<4sHHQQ", b"CCOB", 3, 0, 32 + len(deflated), len(plain))
    return header + hashlib.md5(plain).digest()[:8] + deflated


def hip_objects(triple, bundles):
    """Host objects as clang compiles them for HIP, each around one bundle."""
    for number, fat in enumerate(bundles):
        save(Path("unit.hip"), HIP_SOURCE.replace("NAME", f"kernel{number}"))
        tool(
            "clang-22", "-target", triple, "--offload-host-only", "-nogpulib", "-nogpuinc", "-O1",
            "-fhip-new-launch-api", "-Xclang", "-fcuda-include-gpubinary", "-Xclang",
            save(Path("fat.bin"), fat), *(["-fPIC"] if "linux" in triple else []),
            "-c", "unit.hip", "-o", f"unit{number}.o",
        )  # fmt: skip
        yield f"unit{number}.o"


def import_library(dll, symbols, machine="x64"):
    save(Path("i.def"), "\n".join([f"LIBRARY {dll}", "EXPORTS", *symbols]))
    tool("llvm-lib-22", "/def:i.def", f"/machine:{machine}", f"/out:{dll}.lib")
    return f"{dll}.lib"


def link(path, exports=(), imports=None, strings=(), implib=None, extra=(), machine="x64"):
    """`exports` and the values of `imports` are lines of a .def file."""
    imports = {"KERNEL32.dll": ["GetLastError"], **(imports or {})}
    called = [line.split()[0] for lines in imports.values() for line in lines]
    source = [f"int {line.split()[0]}(void) {{ return 0; }}" for line in exports if "=" not in line]
    source += [f"__declspec(dllimport) int {name}(void);" for name in called]
    source += [f"int start(void) {{ return {' + '.join(f'{name}()' for name in called)}; }}"]
    source += ["int atexit(void *f) { return 0; } int __delayLoadHelper2(void) { return 0; }"]
    source += [f'const char *text{i} = "{text}";' for i, text in enumerate(strings)]
    tool("clang-22", "-target", WINDOWS[machine], "-c", save(Path("m.c"), "\n".join(source)))
    save(Path("m.def"), "\n".join(["EXPORTS", *exports]))
    for output in filter(None, (path, implib)):
        output.parent.mkdir(parents=True, exist_ok=True)
    kind = ["/entry:start", "/subsystem:console"] if path.suffix == ".exe" else ["/dll", "/noentry"]
    tool(
        "lld-link-22", "m.o", *(import_library(*item, machine) for item in imports.items()), *extra,
        *kind,
        "/def:m.def", "/nodefaultlib", "/opt:noref", "/brepro", "/safeseh:no", "/ignore:4210",
        f"/implib:{implib or 'unused.lib'}", f"/out:{path}",
    )  # fmt: skip


def binaries():
    bin_, lib = SDK / "bin", SDK / "lib"
    kept = ["clang", "lld", "clang-offload-bundler", "llvm-objcopy", "amdgpu-arch"]
    for name in [*kept, "hipcc", "hipconfig", "opt", "clang-tidy"]:
        link(bin_ / f"{name}.exe", strings=[name])
    shutil.copy(bin_ / "clang.exe", bin_ / "clang++.exe")
    link(bin_ / "LTO.dll", ["lto_get_version"], implib=lib / "LTO.lib")
    link(bin_ / COMGR, ["amd_comgr_do_action"], None, COMGR_STRINGS, lib / "amd_comgr.lib")
    link(bin_ / "amdhip64_7.dll", HIP_API, None, [COMGR], lib / "amdhip64.lib")
    hiprtc_api = ["hiprtcCreateProgram", "hiprtcCompileProgram"]
    link(bin_ / "hiprtc0716.dll", hiprtc_api, None, [COMGR], lib / "hiprtc.lib")
    link(bin_ / "hiprtc-builtins0716.dll", ["hiprtc_header"])
    link(
        bin_ / "hipblaslt.dll",
        ["hipblasLtCreate", "hipblasLtMatmul"],
        {"amdhip64_7.dll": HIP_API, "VCRUNTIME140.dll": ["_purecall"]},
        ["TensileLiteLibrary_lazy_", "_Mapping.dat"],
        lib / "hipblaslt.lib",
        list(hip_objects(WINDOWS["x64"], [bundle(ARCHS, 1), bundle(ARCHS, 2)])),
    )


def tensile(library, arch):
    def put(name, value):
        save(library / arch / name, value)

    def rows(*libraries, kind="Problem"):
        return {
            "type": kind,
            "rows": [{"predicate": {"type": "TruePred"}, "library": x} for x in libraries],
        }

    shards = [f"{stem}_{arch}" for stem in SHARDS]
    for number, shard in enumerate(shards):
        put(f"{shard}.co", bundle([arch], number + 1))
        index = {"solutions": [{"index": number}], "library": {"type": "Single", "index": number}}
        put(f"{shard}.dat", msgspec.msgpack.encode(index))
    operations = {
        operation: rows(
            *(rows({"type": "Placeholder", "value": s}) for s in shards if operation in s)
        )
        for operation in (f"Contraction_l_{a}_Bljk_Cijk_Dijk" for a in ("Ailk", "Alik"))
    }
    problems = {
        "type": "ProblemMap",
        "property": {"type": "OperationIdentifier"},
        "map": operations,
    }
    master = {"solutions": [], "library": rows(problems, kind="Hardware")}
    put(f"TensileLibrary_lazy_{arch}.dat", msgspec.msgpack.encode(master))
    put(
        f"TensileLiteLibrary_lazy_{arch}_Mapping.dat",
        msgspec.msgpack.encode(dict(enumerate(shards))),
    )
    put(f"Kernels.so-000-{arch}.hsaco", code_object(arch, 1))


def cmake_package(package, target, dll, config=""):
    """CMake writes and installs the export and config files; nothing is compiled."""
    save(Path(package, "empty.c"), "")
    save(Path(package, "config.in"), f"@PACKAGE_INIT@\n{config}\n"
         f'include("${{CMAKE_CURRENT_LIST_DIR}}/{package}-targets.cmake")\n')  # fmt: skip
    save(
        Path(package, "CMakeLists.txt"),
        f"""cmake_minimum_required(VERSION 3.20)
        project({package} C)
        include(CMakePackageConfigHelpers)
        set(CMAKE_IMPORT_LIBRARY_SUFFIX .lib)
        add_library({target} SHARED empty.c)
        set_target_properties({target} PROPERTIES PREFIX "" IMPORT_PREFIX ""
            RUNTIME_OUTPUT_NAME {dll})
        install(TARGETS {target} EXPORT {package}-targets INCLUDES DESTINATION include)
        set(to DESTINATION lib/cmake/{package} COMPONENT cmake)
        install(EXPORT {package}-targets NAMESPACE {package}:: ${{to}})
        set(BIN bin)
        configure_package_config_file(config.in {package}-config.cmake
            INSTALL_DESTINATION lib/cmake/{package} PATH_VARS BIN)
        install(FILES ${{CMAKE_BINARY_DIR}}/{package}-config.cmake ${{to}})
        """,
    )
    tool(
        "cmake", "-S", package, "-B", f"{package}/b", "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_C_COMPILER=cc", "-DCMAKE_C_COMPILER_FORCED=1",
    )  # fmt: skip
    tool("cmake", "--install", f"{package}/b", "--component", "cmake", "--prefix", SDK)


def text_files():
    version = {"MAJOR": 7, "MINOR": 16, "PATCH": 0}.items()
    save(SDK / "bin/.hipVersion", "".join(f"HIP_VERSION_{k}={v}\r\n" for k, v in version))
    save(
        SDK / "include/hip/hip_version.h",
        "".join(f"#define HIP_VERSION_{k} {v}\n" for k, v in version),
    )
    for header in ("hip/hip_runtime", "amd_comgr/amd_comgr", "hipblaslt/hipblaslt"):
        save(SDK / f"include/{header}.h", f"/* stands in for {header}.h */\n")
    save(SDK / "lib/clang/22/include/stddef.h", "/* stands in for clang's stddef.h */\n")
    save(SDK / "share/doc/hip/LICENSE.md", "Stands in for the licence.\n")
    save(Path("ocml.cl"), "int __ocml_same(int x) { return x; }")
    tool("clang-22", *DEVICE, "-emit-llvm", "-c", "ocml.cl")
    save(SDK / "amdgcn/bitcode/ocml.bc", Path("ocml.bc").read_bytes())
    hipcc = 'if(WIN32)\n  set_and_check(hip_HIPCC_EXECUTABLE "@PACKAGE_BIN@/hipcc.exe")\nendif()'
    cmake_package("hip", "amdhip64", "amdhip64_7", hipcc)
    needs_hip = "include(CMakeFindDependencyMacro)\nfind_dependency(hip)"
    cmake_package("hipblaslt", "hipblaslt", "hipblaslt", needs_hip)
    cmake_package("hiprtc", "hiprtc", "hiprtc0716")
    cmake_package("llvm", "LTO", "LTO")


def application():
    """A program whose backend has its own kernels, uncompressed, and calls hipBLASLt."""
    imports = {"amdhip64_7.dll": HIP_API, "hipblaslt.dll": ["hipblasLtMatmul"]}
    objects = list(hip_objects(WINDOWS["x64"], [bundle(ARCHS, 3, compress=False)]))
    link(APP / "backend.dll", ["infer"], imports, extra=objects)
    link(APP / "app.exe", imports={"backend.dll": ["infer"]})


def parts():
    save(PARTS / "no-processor.co", bundle(["gfx1170"], 1, mend=False))
    archs = ["gfx90a:xnack-", "gfx11-generic", "gfx1201"]
    plain = save(PARTS / "plain.co", bundle(archs, 2, compress=False)).read_bytes()
    save(PARTS / "v3.co", bundle(archs, 2))
    save(PARTS / "v2.co", bundle(["gfx942", "gfx1151"], 3, llvm=19))
    save(PARTS / "raw.co", code_object("gfx942", 3))
    save(PARTS / "v3-zlib.co", zlib_bundle(plain))
    # Debian's bundlers read v1 too, but do not write it.
    digest, deflated = hashlib.md5(plain).digest()[:8], zlib.compress(plain)
    save(PARTS / "v1-zlib.co", struct.pack("<4sHHI", b"CCOB", 1, 0, len(plain)) + digest + deflated)

    objects = hip_objects("x86_64-linux-gnu", [plain, bundle(["gfx942"], 1)])
    tool("ld.lld-22", "-shared", "-s", *objects, "-o", PARTS / "libfat.so")
    tool(
        "clang-22",
        "-target",
        "x86_64-linux-gnu",
        "-c",
        save(Path("main.c"), "void _start(void) {}"),
    )
    tool(
        "ld.lld-22", "-pie", "-s", "--dynamic-linker=/lib/ld.so", "main.o", "-o", PARTS / "program"
    )
    link(
        PARTS / "varied.dll",
        ["named", "hidden @7 NONAME", "forwarded = other.target"],
        {"late.dll": ["later"], "numbered.dll": ["third @3 NONAME"]},
        implib=PARTS / "varied.lib",
        extra=["/delayload:late.dll"],
    )
    link(PARTS / "x86.dll", ["named"], implib=PARTS / "x86.lib", machine="x86")
    tool("llvm-lib-22", "m.o", f"/out:{PARTS / 'static.lib'}")


def link_elf(path, exports=(), calls=(), inputs=(), strings=(), options=()):
    """Link a Linux library, or a program if there are no `exports`, and return its path."""
    source = [f"int {name}(void);" for name in calls]
    total = " + ".join(["0", *(f"{name}()" for name in calls)])
    source += [f"int {name}(void) {{ return {total}; }}" for name in exports or ["main"]]
    source += [f'const char *text{i} = "{text}";' for i, text in enumerate(strings)]
    path.parent.mkdir(parents=True, exist_ok=True)
    tool(
        "clang-22", "-fuse-ld=lld", "-fPIC", "-s", "-Wl,--enable-new-dtags",
        "-shared" if exports else "-pie", save(Path("m.c"), "\n".join(source)), *inputs, *options,
        "-o", path,
    )  # fmt: skip
    return path


def install_library(lib, soname, tail, exports, version=None, **parts):
    """Make a library as `make install` leaves it: the file, and a chain of two links to it."""
    options = [f"-Wl,-soname,{soname}", "-Wl,-rpath,$ORIGIN"]
    if version:
        script = save(Path("v.map"), f"{version} {{ global: {'; '.join(exports)}; local: *; }};")
        options.append(f"-Wl,--version-script={script}")
    path = link_elf(lib / f"{soname}.{tail}", exports, options=options, **parts)
    (lib / soname).symlink_to(path.name)
    (lib / soname.rpartition(".")[0]).symlink_to(soname)
    return path


def tarball(folder, name=None):
    """Write a folder to testdata/, with nothing in it that differs between runs."""

    def plain(info):
        is_program = info.isfile() and ("/bin/" in info.name or ".so." in info.name)
        info.mode = 0o755 if is_program or not info.isfile() else 0o644
        info.mtime = info.uid = info.gid = 0
        info.uname = info.gname = ""
        return info

    with (
        gzip.GzipFile(HERE / f"{name or folder}.tar.gz", "wb", mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        archive.add(folder, filter=plain)


def zlib_sdk():
    """Make the Windows SDK again, with every shard in zlib."""
    copy = shutil.copytree(SDK, Path("rocm"))
    for shard in copy.rglob("*.co"):
        save(shard, zlib_bundle(zstandard.decompress(shard.read_bytes()[32:])))
    tarball(copy, "zlib-sdk")


def linux():
    """Make the Linux SDK and its application."""
    sdk, app, triple = Path("linux-sdk"), Path("linux-app"), "x86_64-linux-gnu"
    lib, comgr = sdk / "lib", "libamd_comgr.so.3"
    install_library(
        lib, comgr, "0.0", ["amd_comgr_do_action"], "amd_comgr_1.8", strings=COMGR_STRINGS
    )
    hsa = install_library(lib, "libhsa-runtime64.so.1", "18.0", ["hsa_init"], "ROCR_1")
    hip = install_library(
        lib, "libamdhip64.so.7", "16.0", HIP_API, "hip_4.2",
        calls=["hsa_init"], inputs=[hsa], strings=[comgr],
    )  # fmt: skip
    hiprtc_api = ["hiprtcCreateProgram", "hiprtcCompileProgram"]
    install_library(lib, "libhiprtc.so.7", "16.0", hiprtc_api, strings=[comgr])
    install_library(lib, "libhiprtc-builtins.so.7", "16.0", ["hiprtc_header"])
    objects = hip_objects(triple, [bundle(LINUX_ARCHS, 1), bundle(LINUX_ARCHS, 2)])
    hipblaslt = install_library(
        lib, "libhipblaslt.so.1", "2", ["hipblasLtCreate", "hipblasLtMatmul"], calls=["hipMalloc"],
        inputs=[*objects, hip], strings=["TensileLiteLibrary_lazy_", "_Mapping.dat"],
    )  # fmt: skip
    for arch in LINUX_ARCHS:
        tensile(lib / "hipblaslt/library", arch)
    for path in (
        "include/hip/hip_version.h",
        "include/hip/hip_runtime.h",
        "share/doc/hip/LICENSE.md",
    ):
        save(sdk / path, (SDK / path).read_bytes())
    save(sdk / "share/hip/version", (SDK / "bin/.hipVersion").read_text())

    objects = hip_objects(triple, [bundle(LINUX_ARCHS, 3, compress=False)])
    backend = link_elf(
        app / "lib/libbackend.so", ["infer"], ["hipMalloc", "hipblasLtMatmul"],
        [*objects, hip, hipblaslt], options=["-Wl,-soname,libbackend.so", "-Wl,-rpath,$ORIGIN"],
    )  # fmt: skip
    link_elf(app / "bin/app", [], ["infer"], [backend], options=["-Wl,-rpath,$ORIGIN/../lib"])
    tarball(sdk)
    tarball(app)


if __name__ == "__main__":
    for folder in (SDK, APP, PARTS):
        shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        binaries()
        for name in ARCHS:
            tensile(SDK / "bin/hipblaslt/library", name)
        text_files()
        application()
        parts()
        zlib_sdk()
        linux()
        os.chdir(HERE)
    for file in (*SDK.rglob("*"), *APP.rglob("*"), *PARTS.rglob("*")):
        file.chmod(0o755 if file.is_dir() else 0o644)
