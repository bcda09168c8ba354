"""What resembles a fault of an SDK, and must pass."""

from tests.checks.cases import (
    ALL_ARCHS,
    BLAS,
    CO,
    DAT,
    HIP,
    HIP_CONFIG,
    LISTED,
    ONE,
    Case,
    embedding,
    extra_code,
    importing,
    putting,
    removing,
    same,
)
from tests.support import build as b
from tests.support.build import ccob, code, fat, hipblaslt, pe, plain, runtime
from tests.support.tree import ARCHS, COMGR, LIBRARY, MASTER, STEM, part

LOOK_ALIKES = [
    Case("dll-missing", "the SDK as it is", same),
    Case(
        "dll-missing",
        "system DLLs",
        putting(
            BLAS,
            hipblaslt(
                {
                    n: ["f"]
                    for n in (
                        "api-ms-win-crt-heap-l1-1-0.dll",
                        "SHLWAPI.dll",
                        "MSVCP140.dll",
                        "vcomp140.dll",
                        "vulkan-1.dll",
                        "OpenCL.dll",
                        "WINSPOOL.DRV",
                    )
                }
            ),
        ),
    ),
    Case(
        "dll-missing",
        "Python for its extension",
        putting("lib/a.pyd", pe([], {"python312.dll": ["f"]})),
    ),
    Case("dll-missing", "another case", importing("HIPRTC0716.DLL", "hiprtcCompileProgram")),
    Case(
        "dll-missing",
        "external",
        importing("torch_cpu.dll"),
        rules='dlls.external = ["torch_*.dll"]',
    ),
    Case("dll-missing", "assembled comgr name", putting(HIP, runtime("amd_comgr", "amd_comgr_"))),
    Case(
        "dll-missing",
        "assembled name, external",
        lambda t: t.put(HIP, runtime()).remove(COMGR, "*hiprtc*", "lib/amd_comgr.lib"),
        rules='dlls.external = ["amd_comgr_3.dll"]',
    ),
    Case(
        "dll-missing",
        "comgr in a message",
        putting(HIP, runtime("Failed to load amd_comgr.dll", COMGR[4:])),
    ),
    Case(
        "dll-missing",
        "HIP 6.1's misleading literal",
        lambda t: t.put("old/hiprtc0601.dll", pe(["f"], strings=["amd_comgr.dll"])).put(
            "old/amd_comgr0601.dll", b.comgr()
        ),
    ),
    Case(
        "dll-unreachable",
        "tool in lib/llvm/bin",
        putting("lib/llvm/bin/t.exe", pe([], {"LTO.dll": ["lto_get_version"]})),
    ),
    Case(
        "dll-unreachable",
        "search folder",
        lambda t: importing("b.dll")(t).put("lib/b.dll", pe(["f"])),
        rules="dlls.search = ['bin', '.\\lib']",
    ),
    Case(
        "dll-symbol",
        "past 8,192 exports",
        lambda t: importing("b.dll", "f9999")(t).put(
            "bin/b.dll", pe([f"f{n}" for n in range(10000)])
        ),
    ),
    Case(
        "dll-symbol",
        "dead forward, unused",
        lambda t: t.put("bin/v.dll", part("varied.dll")).put("bin/other.dll", pe(["f"])),
        rules='dlls.external = ["late.dll", "numbered.dll"]',
    ),
    Case(
        "dll-symbol",
        "long name",
        lambda t: importing("b.dll", "f" * 600)(t).put("bin/b.dll", pe(["f" * 600])),
    ),
    Case(
        "dll-machine",
        "32-bit folder",
        lambda t: (
            t.put("bin/vcruntime140.dll", pe(["_purecall"]))
            .put(
                "x86/a.dll",
                pe([], {"hipblaslt32.dll": ["f"], "vcruntime140.dll": ["g"]}, machine="x86"),
            )
            .put("x86/hipblaslt32.dll", pe(["f"], machine="x86"))
        ),
    ),
    Case("dll-debug-crt", "a name that ends in d", importing("hid.dll")),
    Case(
        "dll-suffix",
        "0702 in ROCm 7.11",
        lambda t: b.renumbered(t, "16", "02").put(".info/version", "7.11.0"),
        rules='dlls.suffixed = ["amd_comgr", "hiprtc", "amdhip64"]',
    ),
    Case(
        "dll-suffix",
        "07013",
        lambda t: (
            b.renumbered(t, "16", "13").remove("lib/*hiprtc*").move("hiprtc0713", "hiprtc07013")
        ),
        rules='dlls.suffixed = ["amd_comgr", "hiprtc"]',
    ),
    Case(
        "dll-suffix",
        "official nested layout",
        lambda t: b.with_kpacks(b.nested(t), *ARCHS),
        rules='extends = "therock"',
    ),
    Case("import-library", "static library", putting("lib/s.lib", part("static.lib"))),
    Case(
        "import-library",
        "decorated and ordinal names",
        lambda t: t.update(
            {f"x/{n}": part(n) for n in ("x86.dll", "x86.lib", "varied.dll", "varied.lib")}
        ),
        rules='dlls.external = ["{late,numbered,other}.dll"]',
    ),
    Case(
        "required-export",
        "exported",
        same,
        rules='require.exports = {"hiprtc0*" = ["hiprtcCompileProgram"]}',
    ),
    Case(
        "required-file",
        "one of several",
        same,
        rules="require.files = [['lib/llvm/bin/clang.exe', 'BIN\\clang.exe']]",
    ),
    Case(
        "bundle-compression",
        "exempt files",
        lambda t: (
            embedding(plain(*ARCHS))(t)
            .put(f"{LIBRARY}/gfx1151/extop_gfx1151.co", code("gfx1151"))
            .put(f"{LIBRARY}/rr_custom_kernels_gfx1151.co", ONE)
            .put(f"{LIBRARY}/hipblasltTransform.hsaco", plain(*ARCHS))
        ),
        rules='bundles.compression = "zstd"',
    ),
    Case(
        "bundle-runtime",
        "all zlib",
        lambda t: embedding(ccob(plain(*ARCHS), "zlib"))(b.zlib_twin(t)).put(
            COMGR, b.comgr(b.READS_V3, b.ZLIB, b.NO_ZSTD)
        ),
    ),
    Case(
        "bundle-runtime",
        "lld's message",
        putting(COMGR, b.comgr(b.READS_V3, b.ZSTD, ["lld is not built with zstd support"])),
    ),
    Case("bundle-count", "20 files", extra_code(16), rules="bundles.max_per_arch = 20"),
    Case(
        "arch-missing",
        "generic code",
        embedding(plain("gfx11-generic", "gfx1170")),
        rules=ALL_ARCHS,
    ),
    Case("arch-missing", "generic code, no rules", embedding(plain("gfx11-generic", "gfx1170"))),
    Case(
        "arch-missing",
        "a DLL for each arch",
        lambda t: t.update({f"bin/ggml-{a}.dll": pe(sections=fat(plain(a))) for a in ARCHS}),
        rules=ALL_ARCHS,
    ),
    Case(
        "arch-mismatch",
        "a revision's folder",
        lambda t: t.move("library/gfx1151/", "library/gfx1151v0/").put(
            MASTER.replace("gfx1151/", "gfx1151v0/"),
            b.master(f"{STEM}_gfx1151", processor="gfx1151"),
        ),
    ),
    Case(
        "dll-unreachable",
        "search adds to the parent's",
        lambda t: b.nested(t).put("lib/llvm/bin/t.exe", pe([], {"LTO.dll": ["lto_get_version"]})),
        rules='extends = "therock"\ndlls.search = ["lib/llvm/bin"]',
    ),
    Case(
        "cmake-target",
        "after return, and never included",
        lambda t: t.add(
            HIP_CONFIG, "if(WIN32)\nreturn()\nendif()\nfind_dependency(hsa-runtime64)"
        ).put(
            "lib/cmake/hip/hip-config-nvidia.cmake", 'include("${CMAKE_CURRENT_LIST_DIR}/x.cmake")'
        ),
        rules=LISTED,
    ),
    Case(
        "absolute-path",
        "variables that are no need",
        lambda t: t.add(
            HIP_CONFIG,
            (
                'set(R "/opt/rocm")\nif(DEFINED ENV{R})\nset(R $ENV{R})\nendif()\n'
                'set(_hints /opt/rocm/bin)\nset(X "/share/doc" "^/build/x")'
            ),
        ),
        rules=LISTED,
    ),
    Case(
        "absolute-path",
        "tests and usage texts",
        putting(
            "bin/a.sh",
            (
                '[ -z "$R" ] && R=/opt/rocm/x\ncat <<EOF\nuse /opt/rocm/bin\nEOF\nif x; '
                "then\n  R=/opt/rocm/y\nfi\n"
            ),
        ),
    ),
    Case(
        "arch-mismatch",
        "generic code in a member's file",
        putting(CO, ccob(plain("gfx11-generic"))),
    ),
    Case("arch-surplus", "all listed", same, rules=ALL_ARCHS),
    Case(
        "arch-unknown",
        "raw code of a new arch",
        putting("bin/k_gfx1400.hsaco", code(0x7E)),
        deep=True,
    ),
    Case("tensile-index", "flat folder", b.flat_tensile, rules=ALL_ARCHS),
    Case("tensile-index", ".dat.zlib", b.zipped_indexes),
    Case("tensile-index", "rocBLAS", lambda t: b.rocblas(t, *ARCHS), rules=ALL_ARCHS),
    Case(
        "tensile-index", "no solutions, no code", lambda t: t.put(DAT, b.shard_index(0)).remove(CO)
    ),
    Case(
        "tensile-index",
        "mapping that no DLL names",
        lambda t: t.put(BLAS, hipblaslt()).remove("*Mapping*"),
    ),
    Case(
        "tensile-index",
        "shared mapping with other archs",
        lambda t: (
            b.flat_tensile(t)
            .remove("*Mapping*")
            .put(BLAS, hipblaslt(strings=["TensileLiteLibrary_lazy_Mapping"]))
            .put(
                f"{LIBRARY}/TensileLiteLibrary_lazy_Mapping.dat",
                b.pack({n: f"{STEM}_{arch}" for n, arch in enumerate([*ARCHS, "gfx942"])}),
            )
        ),
    ),
    Case(
        "tensile-data",
        "libhipblaslt.dll",
        lambda t: t.remove("lib/*hipblaslt*").move(BLAS, "bin/libhipblaslt.dll"),
    ),
    Case("kpack-missing", "packs ship", lambda t: b.with_kpacks(t, *ARCHS), rules=ALL_ARCHS),
    Case(
        "kpack-missing",
        "through a manifest",
        lambda t: b.with_kpacks(t, *ARCHS, path="../.kpack/b.kpm").put(
            ".kpack/b.kpm", b.pack({"kpack_files": {a: {"file": f"blas_{a}.kpack"} for a in ARCHS}})
        ),
        rules=ALL_ARCHS,
    ),
    Case(
        "cmake-target",
        "needs that depend on the user",
        lambda t: t.add(
            HIP_CONFIG,
            (
                "if(NOT WIN32)\nfind_dependency(hsa-runtime64)\nendif()\nif(X)\n"
                'include("${CMAKE_CURRENT_LIST_DIR}/x.cmake")\nendif()\n'
                'include("${CMAKE_CURRENT_LIST_DIR}/y.cmake" OPTIONAL)\n'
                "find_dependency(Threads)"
            ),
        ),
        rules=LISTED,
    ),
    Case(
        "absolute-path",
        "comments, hints and defaults",
        lambda t: t.add(
            HIP_CONFIG,
            (
                "# from D:/a/_work/x\n#[[\nset(A /opt/rocm/x)\n]]\nfind_path(A a.h PATHS "
                "/opt/rocm/include)\nif(NOT DEFINED ROCM_PATH)\nset(ROCM_PATH "
                '/opt/rocm)\nendif()\nset(F "/EHsc" "https://a.example/b/c" "${X}/lib/y")'
            ),
        ),
        rules=LISTED,
    ),
    Case(
        "absolute-path",
        "scripts",
        lambda t: (
            t.put(
                "bin/a",
                '#!/usr/bin/env perl\n# D:/a/_work\n$r = $ENV{R} // "/opt/rocm";\ns/a/b/g;\n',
            )
            .put("bin/a.bat", "rem D:\\a\\_work\r\n@%~dp0\\a.exe\r\n")
            .put(
                "a.pc",
                (
                    "prefix=${pcfiledir}/../..\nURL: https://a.example/b/c\nCflags: "
                    "-I${prefix}/include/a"
                ),
            )
        ),
    ),
    Case(
        "absolute-path",
        "__FILE__ and PDB names",
        putting("bin/a.dll", pe(strings=["D:/a/_work/clr/hip.cpp", "D:\\a\\a.pdb"])),
    ),
    Case(
        "file-content",
        "as pinned",
        putting("bin/p", "abc"),
        rules=(
            '[[content]]\npath = "bin/p"\nsha256 = '
            '"BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD"\n'
            'contains = ["bc"]\nlacks = ["cb"]'
        ),
    ),
    Case(
        "version-mismatch",
        "patch, ROCm and a vendored copy",
        lambda t: (
            t.patch("bin/.hipVersion", "PATCH=0", "PATCH=25424")
            .put(".info/version", "10.2.0")
            .put(
                "share/x/include/hip/hip_version.h",
                "#define HIP_VERSION_MAJOR 6\n#define HIP_VERSION_MINOR 1",
            )
        ),
    ),
    Case(
        "unreadable-file",
        "magics as strings",
        lambda t: (
            t.put("bin/zig.exe", pe(strings=["__CLANG_OFFLOAD_BUNDLE__", "CCOB"]))
            .put("a.txt", "CCOB is a format")
            .put("b.txt", "MZ is a magic")
            .put("empty.h", "")
        ),
    ),
    Case("unreadable-file", "CMake snippet", putting("share/doc/snippet.cmake", "if(WIN32)")),
    Case(
        "unreadable-file",
        "padding after a bundle",
        lambda t: t.put(CO, t[CO] + bytes(100)),
        deep=True,
    ),
    Case("unreadable-file", "right hash", putting(CO, ccob(ONE))),
    Case(
        "windows-path",
        "near misses",
        lambda t: (
            t.put("include/console.h", "")
            .put("include/auxv/null.h", "")
            .put("d" * 100 + "/" + "f" * 79, "")
        ),
    ),
    Case(
        "size-budget",
        "within",
        same,
        rules='[budget]\narchive = "1 MB"\nunpacked = 1000000\nfiles = {"*.dll" = "1MiB"}',
    ),
    Case("stray-file", "all listed", same, rules='[[keep]]\nwithin = "*.dll"\nonly = ["*"]'),
    Case(
        "rule-unused",
        "drop, braces and optional",
        same,
        rules=(
            '[[drop]]\npaths = ["gone/**"]\n[[keep]]\nwithin = "LTO.dll"\nonly = '
            '["{LTO,x}.dll"]\n[[keep]]\nwithin = "y"\nonly = ["y"]\noptional = true'
        ),
    ),
    Case(
        "nothing-examined",
        "headers with rules",
        removing("bin/*", "lib/*"),
        rules='require.files = ["hip_runtime.h"]',
    ),
]
