"""Each known way that a release ships broken, and the look-alikes that must pass.

A case changes the test SDK. A fault names the one finding that it must get; `also` has any other
check that may rightly fire too.
"""

from typing import NamedTuple

from tests.support import build as b
from tests.support.build import ccob, code, fat, hipblaslt, pe, plain, runtime
from tests.support.tree import ARCHS, COMGR, LIBRARY, MAPPING, MASTER, SHARD, STEM, part

HIP, BLAS, RTC = "bin/amdhip64_7.dll", "bin/hipblaslt.dll", "bin/hiprtc0716.dll"
CO, DAT = f"{SHARD}.co", f"{SHARD}.dat"
KERNELS = f"{LIBRARY}/gfx1151/Kernels.so-000-gfx1151.hsaco"
HIP_CONFIG = "lib/cmake/hip/hip-config.cmake"
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
EP = 'extends = "hip-ep"\n'
ALL_ARCHS = f"package.archs = {ARCHS}\n"
LISTED = 'cmake.packages = ["hip"]\n'
ONE = plain("gfx1151")
FALLBACK = "bin/rocblas/library/TensileLibrary_Type_SS_fallback"


class Case(NamedTuple):
    check: str
    name: str
    change: object
    path: str = ""
    rules: str | None = None
    severity: str = "error"
    also: str = ""
    deep: bool = False


def same(tree):
    return tree


def importing(dll, symbol="f"):
    return lambda t: t.put(BLAS, hipblaslt({dll: [symbol]}))


def embedding(*bundles):
    return lambda t: t.put(BLAS, hipblaslt(sections=fat(*bundles)))


def putting(path, content):
    return lambda t: t.put(path, content)


def removing(*patterns):
    return lambda t: t.remove(*patterns)


def extra_code(count):
    return lambda t: t.update({f"{LIBRARY}/gfx1151/x{n}_gfx1151.co": t[CO] for n in range(count)})


# fmt: off
FAULTS = [
    Case("dll-missing", "deleted runtime", removing(HIP), "amdhip64_7.dll", also="cmake-target"),
    Case("dll-missing", "new upstream DLL", importing("origami.dll"), "origami.dll"),
    Case("dll-missing", "Visual Studio's OpenMP", importing("libomp140.x86_64.dll"), "libomp140.x86_64.dll"),
    Case("dll-missing", "Python for a DLL", importing("python312.dll"), "python312.dll"),
    Case("dll-missing", "comgr under another name", lambda t: t.move("comgr0716", "comgr"), "amd_comgr0716.dll", also="import-library"),
    Case("dll-missing", "no comgr for an assembled name", lambda t: t.put(HIP, runtime()).remove(COMGR, "*hiprtc*", "lib/amd_comgr.lib"), "amd_comgr*.dll"),
    Case("dll-missing", "delay import", putting("bin/v.dll", part("varied.dll")), "late.dll", 'dlls.external = ["numbered.dll", "other.dll"]'),
    Case("dll-missing", "forwarded export", putting("bin/v.dll", part("varied.dll")), "other.dll", 'dlls.external = ["numbered.dll", "late.dll"]'),
    Case("dll-unreachable", "runtime in lib", lambda t: t.move(HIP, "lib/amdhip64_7.dll"), "lib/amdhip64_7.dll", also="cmake-target"),
    Case("dll-unreachable", "plugin's helper", lambda t: t.put("p/a.dll", pe([], {"b.dll": ["f"]})).put("q/b.dll", pe(["f"])), "q/b.dll", severity="warning"),
    Case("dll-symbol", "function", importing("amdhip64_7.dll", "hipNew"), HIP),
    Case("dll-symbol", "ordinal", lambda t: t.put("bin/v.dll", part("varied.dll")).put("bin/numbered.dll", pe(["a", "b"])), "bin/numbered.dll", 'dlls.external = ["late.dll", "other.dll"]'),
    Case("dll-symbol", "dead forward in use", lambda t: importing("v.dll", "forwarded")(t).put("bin/v.dll", part("varied.dll")).put("bin/other.dll", pe(["f"])), "bin/other.dll", 'dlls.external = ["late.dll", "numbered.dll"]'),
    Case("dll-symbol", "past 8,192 imports", lambda t: t.put("bin/a.dll", pe([], {"b.dll": [f"f{n}" for n in range(9000)]})).put("bin/b.dll", pe([f"f{n}" for n in range(8999)])), "bin/b.dll"),
    Case("dll-machine", "arm64 runtime", putting(HIP, runtime("amd_comgr0716.dll", machine="arm64")), HIP),
    Case("dll-machine", "32-bit VC runtime", putting("bin/vcruntime140.dll", pe(["_purecall"], machine="x86")), "bin/vcruntime140.dll"),
    Case("dll-debug-crt", "ucrtbased", importing("ucrtbased.dll"), BLAS),
    Case("dll-debug-crt", "MSVCP140D", importing("MSVCP140D.dll"), BLAS),
    Case("dll-suffix", "unsuffixed comgr", b.nested, "bin/amd_comgr.dll", 'dlls.suffixed = ["amd_comgr"]'),
    Case("dll-suffix", "stale hiprtc", lambda t: t.move("hiprtc0716", "hiprtc0714"), "bin/hiprtc0714.dll", EP, also="import-library cmake-target"),
    Case("import-library", "stale DLL name", lambda t: t.patch("lib/hiprtc.lib", "0716", "0714"), "lib/hiprtc.lib"),
    Case("import-library", "stale symbol", putting(COMGR, pe(["other"], strings=b.READS_V3 + b.ZSTD)), "lib/amd_comgr.lib", severity="warning"),
    Case("import-library", "another machine", putting("bin/LTO.dll", pe(["lto_get_version"], machine="arm64")), "lib/LTO.lib"),
    Case("dll-suffix", "a driver build's comgr", putting("bin/amd_comgr_drivers.dll", pe()), "bin/amd_comgr_drivers.dll", 'dlls.suffixed = ["amd_comgr"]'),
    Case("required-export", "lost function", putting(RTC, pe(["hiprtcCreateProgram"], strings=[COMGR[4:]])), RTC, EP, also="import-library"),
    Case("required-export", "no such DLL", same, "x.dll", 'require.exports = {"x.dll" = ["f"]}'),
    Case("required-file", "header", removing("*/amd_comgr.h"), "include/amd_comgr/amd_comgr.h", EP),
    Case("required-file", "none of several", same, "a", 'require.files = [["a", "b"]]'),
    Case("bundle-compression", "zlib shard", putting(CO, ccob(ONE, "zlib")), CO, EP),
    Case("bundle-compression", "plain shard", putting(CO, ONE), CO, EP),
    Case("bundle-compression", "raw shard", putting(CO, code("gfx1151")), CO, EP),
    Case("bundle-compression", "second embedded bundle", embedding(ccob(plain(*ARCHS)), ccob(plain(*ARCHS), "zlib")), BLAS, EP),
    Case("bundle-compression", "CCOB version", putting(CO, ccob(ONE, version=2)), CO, "bundles.ccob_version = 3"),
    Case("bundle-runtime", "comgr without zstd", putting(COMGR, b.comgr(b.READS_V3, b.ZLIB, b.NO_ZSTD)), COMGR),
    Case("bundle-runtime", "its LLVM DLL without zstd", lambda t: t.put(COMGR, pe(["amd_comgr_do_action"], {"LLVM-22.dll": ["f"]}, b.READS_V3)).put("bin/LLVM-22.dll", pe(["f"], strings=b.NO_ZSTD)), COMGR),
    Case("bundle-runtime", "v1", putting(CO, ccob(ONE, version=1)), CO),
    Case("bundle-runtime", "v3 beside a v2 comgr", putting(COMGR, b.comgr(b.READS_V2, b.ZSTD)), COMGR),
    Case("bundle-runtime", "HIP 6.1", lambda t: t.remove("*/hip_version.h").put("bin/.hipVersion", "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=1"), HIP),
    Case("bundle-runtime", "silent comgr", putting(COMGR, b.comgr()), COMGR, severity="note"),
    Case("bundle-count", "21 files", extra_code(17), f"{LIBRARY}/gfx1151", EP),
    Case("arch-missing", "data gone", removing("*/gfx1170/*"), f"{LIBRARY}/gfx1170", EP),
    Case("arch-missing", "data gone, no rules", removing("*/gfx1170/*"), f"{LIBRARY}/gfx1170", severity="warning"),
    Case("arch-missing", "flat data gone", lambda t: b.flat_tensile(t).remove("*gfx1170*"), LIBRARY, ALL_ARCHS),
    Case("arch-missing", "target list ignored", embedding(ccob(plain("gfx942"))), BLAS, EP),
    Case("arch-missing", "gfx11-generic is not gfx1170", embedding(plain("gfx11-generic")), BLAS, ALL_ARCHS),
    Case("arch-missing", "one bundle lacks it", embedding(plain(*ARCHS), plain("gfx1151")), BLAS, ALL_ARCHS, "warning"),
    Case("arch-missing", "one kpack gone", lambda t: b.with_kpacks(t, *ARCHS[1:]), BLAS, ALL_ARCHS),
    Case("arch-missing", "no device code at all", removing("*hipblaslt*"), ".", ALL_ARCHS),
    Case("arch-missing", "only SPIR-V", embedding(plain(amdgcnspirv=b"\3\2#\7")), BLAS, ALL_ARCHS, "note"),
    Case("arch-mismatch", "bundle", putting(CO, ccob(plain("gfx942"))), CO),
    Case("arch-mismatch", "raw code", putting(KERNELS, code("gfx942")), KERNELS),
    Case("arch-mismatch", "header against ID", putting(CO, ccob(plain(gfx1151=code("gfx942")))), CO),
    Case("arch-mismatch", "late entry", embedding(ccob(plain(*ARCHS[:4], gfx1170=code("gfx1150")))), BLAS, also="arch-missing", deep=True),
    Case("arch-mismatch", "data in another arch's folder", lambda t: t.move("library/gfx1151/", "library/gfx1100/"), f"{LIBRARY}/gfx1100"),
    Case("arch-mismatch", "a master's rows", putting(MASTER, b.master(f"{STEM}_gfx1151", processor="gfx942")), MASTER),
    Case("arch-missing", "renamed folder", lambda t: t.move("library/gfx1151/", "library/gfx1151-old/"), f"{LIBRARY}/gfx1151", ALL_ARCHS),
    Case("arch-missing", "data without its kpack", lambda t: b.with_kpacks(t, *ARCHS[1:]), BLAS, severity="warning"),
    Case("arch-missing", "library without code", putting(BLAS, hipblaslt()), BLAS, ALL_ARCHS, "note"),
    Case("arch-surplus", "data", same, f"{LIBRARY}/gfx1170", 'package.archs = "gfx115x"', "warning"),
    Case("arch-unknown", "new arch", putting("bin/k_gfx1400.co", ccob(plain(gfx1400=code(0x7E)))), ".", severity="note"),
    Case("tensile-index", "shard index", removing(DAT), DAT),
    Case("tensile-index", "shard code", removing(CO), CO),
    Case("tensile-index", "master", removing(MASTER), MASTER, EP),
    Case("tensile-index", "mapping that the DLL names", removing(MAPPING), MAPPING),
    Case("tensile-index", "shared mapping", putting(BLAS, hipblaslt(strings=["TensileLiteLibrary_lazy_Mapping.dat"])), f"{LIBRARY}/gfx1151/TensileLiteLibrary_lazy_Mapping.dat"),
    Case("tensile-index", "empty mapping", putting(MAPPING, b.pack({})), MAPPING),
    Case("tensile-index", "mapping to no shard", putting(MAPPING, b.pack({"0": "TensileLibrary_X_gfx1151"})), f"{LIBRARY}/gfx1151/TensileLibrary_X_gfx1151.dat"),
    Case("tensile-index", "helper kernels", removing(KERNELS), KERNELS),
    Case("tensile-index", "empty master", putting(MASTER, b.master()), MASTER),
    Case("tensile-index", "zipped shard", lambda t: b.zipped_indexes(t).remove(f"{DAT}.zlib"), DAT),
    Case("tensile-index", "empty folder hides flat files", lambda t: b.flat_tensile(t).put(f"{LIBRARY}/gfx1151/", ""), f"{LIBRARY}/gfx1151"),
    Case("tensile-index", "shared fallback", lambda t: b.rocblas(t, *ARCHS).remove(f"{FALLBACK}.dat"), f"{FALLBACK}.dat"),
    Case("tensile-index", "fallback code", lambda t: b.rocblas(t, *ARCHS).remove(f"{FALLBACK}_gfx1151*"), f"{FALLBACK}_gfx1151.hsaco"),
    Case("tensile-data", "gone", removing(f"{LIBRARY}/*"), LIBRARY, EP),
    Case("tensile-data", "under lib", lambda t: t.move("bin/hipblaslt/", "lib/hipblaslt/"), LIBRARY),
    Case("tensile-data", "rocBLAS", lambda t: b.rocblas(t), "bin/rocblas/library"),
    Case("kpack-missing", "no packs", b.with_kpacks, ".kpack/blas_@GFXARCH@.kpack"),
    Case("kpack-missing", "another build's pack", lambda t: b.with_kpacks(t).put(".kpack/blas_gfx1151.kpack", b.kpack("gfx1151", "other#0")), ".kpack/blas_gfx1151.kpack"),
    Case("kpack-missing", "one key", lambda t: b.with_kpacks(t).put(".kpack/blas_gfx1151.kpack", b.kpack("gfx1151", "hipblaslt#0")), ".kpack/blas_gfx1151.kpack", also="arch-missing"),
    Case("kpack-missing", "manifest without packs", lambda t: b.with_kpacks(t, path="../.kpack/b.kpm").put(".kpack/b.kpm", b.pack({"kpack_files": {"gfx1151": {"file": "x.kpack"}}})), ".kpack/b.kpm"),
    Case("cmake-target", "import library", removing("lib/amdhip64.lib"), "lib/amdhip64.lib", EP, also="rule-unused"),
    Case("cmake-target", "unlisted package", removing("lib/amdhip64.lib"), "lib/amdhip64.lib", severity="warning"),
    Case("cmake-target", "checked tool", removing("bin/hipcc.exe"), "bin/hipcc.exe", LISTED),
    Case("cmake-target", "included file", removing("*/hip-targets.cmake"), "lib/cmake/hip/hip-targets.cmake", LISTED),
    Case("cmake-target", "no configuration", removing("*/hip-targets-release.cmake"), "lib/cmake/hip/hip-targets-*.cmake", LISTED),
    Case("cmake-target", "include folder", removing("include/*", "lib/cmake/hip[br]*", "lib/cmake/llvm/*"), "include", LISTED),
    Case("cmake-target", "through an include", lambda t: t.add(HIP_CONFIG, 'if("${HIP_PLATFORM}" STREQUAL "amd")\ninclude(${CMAKE_CURRENT_LIST_DIR}/amd.cmake)\nendif()').put("lib/cmake/hip/amd.cmake", 'set_and_check(x "${PACKAGE_PREFIX_DIR}/bin/no.exe")'), "bin/no.exe", LISTED),
    Case("cmake-target", "required package", lambda t: t.add(HIP_CONFIG, "find_package(rocblas REQUIRED)"), "package rocblas", LISTED),
    Case("unreadable-file", "empty config", putting(HIP_CONFIG, ""), HIP_CONFIG, LISTED),
    Case("unreadable-file", "empty export", putting("lib/cmake/hip/hip-targets-release.cmake", ""), "lib/cmake/hip/hip-targets-release.cmake"),
    Case("cmake-target", "through an optional include", lambda t: t.add(HIP_CONFIG, "include(${CMAKE_CURRENT_LIST_DIR}/amd.cmake OPTIONAL)").put("lib/cmake/hip/amd.cmake", "include(${CMAKE_CURRENT_LIST_DIR}/no.cmake)"), "lib/cmake/hip/no.cmake", LISTED),
    Case("cmake-target", "after a test for a target", lambda t: t.add(HIP_CONFIG, "if(NOT TARGET hip::amdhip64)\nreturn()\nendif()\ninclude(${CMAKE_CURRENT_LIST_DIR}/no.cmake)"), "lib/cmake/hip/no.cmake", LISTED),
    Case("absolute-path", "command with a fallback after it", putting("bin/a.cmd", '  "D:\\a\\hipcc.exe" --default-stream %* || exit /b 1'), "bin/a.cmd", severity="warning"),
    Case("unreadable-file", "cut CMake file", lambda t: t.cut("lib/cmake/hip/hip-targets.cmake", 1200), "lib/cmake/hip/hip-targets.cmake"),
    Case("unreadable-file", "error page as a library", putting("lib/amdhip64.lib", "<html>404</html>"), "lib/amdhip64.lib"),
    Case("unreadable-file", "shard with only a host entry", putting(CO, ccob(plain())), CO),
    Case("unreadable-file", "zeroed bundles", embedding(bytes(99)), BLAS),
    Case("cmake-target", "listed package", removing("lib/cmake/hiprtc/*"), "lib/cmake/hiprtc/hiprtc-config.cmake", 'cmake.packages = ["hiprtc"]'),
    Case("cmake-target", "its dependency", removing("lib/cmake/hip/*"), "package hip", 'cmake.packages = ["hipblaslt"]'),
    Case("cmake-target", "its dependency's file", removing("lib/amdhip64.lib"), "lib/amdhip64.lib", 'cmake.packages = ["hipblaslt"]'),
    Case("absolute-path", "listed package", lambda t: t.patch("lib/cmake/hip/hip-targets.cmake", "${_IMPORT_PREFIX}/include", "D:/a/_work/include"), "lib/cmake/hip/hip-targets.cmake", LISTED),
    Case("absolute-path", "variable", lambda t: t.add(HIP_CONFIG, 'set(HIP_PATH "/opt/rocm/hip")'), HIP_CONFIG, severity="warning"),
    Case("absolute-path", "link item", lambda t: t.add(HIP_CONFIG, 'set_property(TARGET a PROPERTY INTERFACE_LINK_LIBRARIES "\\$<LINK_ONLY:B:/build/z.lib>")'), HIP_CONFIG, severity="warning"),
    Case("absolute-path", "pkg-config", putting("lib/pkgconfig/a.pc", "prefix=/opt/rocm\n"), "lib/pkgconfig/a.pc", severity="warning"),
    Case("absolute-path", "batch file", putting("bin/a.bat", '@"D:\\a\\_work\\bin\\perl.exe" %*\r\n'), "bin/a.bat", severity="warning"),
    Case("absolute-path", "shebang", putting("bin/a", "#!D:/a/_work/venv/python.exe\n"), "bin/a", severity="warning"),
    Case("file-content", "digest", putting("bin/hipify-perl", "x"), "bin/hipify-perl", f'[[content]]\npath = "bin/hipify-perl"\nsha256 = "{"0" * 64}"'),
    Case("file-content", "lacks", same, "bin/.hipVersion", '[[content]]\npath = "bin/.hipVersion"\ncontains = ["MINOR=17"]'),
    Case("file-content", "contains, in UTF-16", putting("a.txt", "x secret".encode("utf-16")), "a.txt", '[[content]]\npath = "*.txt"\nlacks = ["secret"]'),
    Case("file-content", "absent", same, "bin/x", '[[content]]\npath = "bin/x"\nlacks = ["y"]'),
    Case("version-mismatch", "HIP", lambda t: t.patch("bin/.hipVersion", "16", "14"), "bin/.hipVersion"),
    Case("version-mismatch", "ROCm", lambda t: t.put(".info/version", "7.2.4\n").put("include/rocm-core/rocm_version.h", "#define ROCM_VERSION_MAJOR 7\n#define ROCM_VERSION_MINOR   3"), ".info/version"),
    Case("unreadable-file", "LFS pointer", putting(HIP, LFS), HIP),
    Case("unreadable-file", "LFS pointer of any name", putting("share/model.bin", LFS), "share/model.bin"),
    Case("unreadable-file", "empty DLL", putting(HIP, ""), HIP),
    Case("unreadable-file", "cut DLL", lambda t: t.cut(BLAS, -1), BLAS),
    Case("unreadable-file", "cut bundle", lambda t: t.cut(CO, -1), CO),
    Case("unreadable-file", "cut raw code", lambda t: t.cut(KERNELS, -1), KERNELS),
    Case("unreadable-file", "cut master", lambda t: t.cut(MASTER, -1), MASTER),
    Case("unreadable-file", "cut import library", lambda t: t.cut("lib/hiprtc.lib", -9), "lib/hiprtc.lib"),
    Case("unreadable-file", "cut kpack", lambda t: b.with_kpacks(t, "gfx1151").cut(".kpack/blas_gfx1151.kpack", -1), ".kpack/blas_gfx1151.kpack"),
    Case("unreadable-file", "garbage between bundles", embedding(ONE + b"junk"), BLAS),
    Case("unreadable-file", "empty version file", putting("bin/.hipVersion", ""), "bin/.hipVersion"),
    Case("unreadable-file", "wrong hash", putting(CO, ccob(ONE, digest=b"12345678")), CO, deep=True),
    Case("unreadable-file", "overstated size", putting(CO, ccob(ONE, size=len(ONE) + 1)), CO, deep=True),
    Case("unreadable-file", "entry that is no ELF", putting(CO, ccob(plain(gfx1151=b"x" * 99))), CO, deep=True),
    Case("windows-path", "long path", putting("d" * 100 + "/" + "f" * 80, ""), "d" * 100 + "/" + "f" * 80, severity="warning"),
    Case("size-budget", "unpacked", same, ".", 'budget.unpacked = "100 kB"'),
    Case("size-budget", "files", same, "bin/*.dll", 'budget.files = {"bin/*.dll" = "1KiB"}'),
    Case("stray-file", "keep-list", same, "lib/LTO.lib", EP, "warning"),
    Case("rule-unused", "keep pattern", same, "renamed.dll", '[[keep]]\nwithin = "*.dll"\nonly = ["*", "renamed.dll"]', "warning"),
    Case("rule-unused", "rules file left empty", same, ".", "\n", "warning"),
    Case("rule-unused", "waiver", same, "x.dll", '[[waive]]\ncheck = "dll-missing"\npath = "x.dll"\nreason = "r"', "warning"),
    Case("rule-unused", "stem", same, "*_ZZ_*", '[[keep_tensile]]\nlibrary = "hipblaslt"\nstems = ["*", "*_ZZ_*"]', "warning"),
    Case("nothing-examined", "only headers", removing("bin/*", "lib/*"), "."),
    Case("nothing-examined", "no bundle to judge", removing("*hipblaslt*"), ".", 'bundles.compression = "zstd"'),
]

LOOK_ALIKES = [
    Case("dll-missing", "the SDK as it is", same),
    Case("dll-missing", "system DLLs", putting(BLAS, hipblaslt({n: ["f"] for n in ("api-ms-win-crt-heap-l1-1-0.dll", "SHLWAPI.dll", "MSVCP140.dll", "vcomp140.dll", "vulkan-1.dll", "OpenCL.dll", "WINSPOOL.DRV")}))),
    Case("dll-missing", "Python for its extension", putting("lib/a.pyd", pe([], {"python312.dll": ["f"]}))),
    Case("dll-missing", "another case", importing("HIPRTC0716.DLL", "hiprtcCompileProgram")),
    Case("dll-missing", "external", importing("torch_cpu.dll"), rules='dlls.external = ["torch_*.dll"]'),
    Case("dll-missing", "assembled comgr name", putting(HIP, runtime("amd_comgr", "amd_comgr_"))),
    Case("dll-missing", "assembled name, external", lambda t: t.put(HIP, runtime()).remove(COMGR, "*hiprtc*", "lib/amd_comgr.lib"), rules='dlls.external = ["amd_comgr_3.dll"]'),
    Case("dll-missing", "comgr in a message", putting(HIP, runtime("Failed to load amd_comgr.dll", COMGR[4:]))),
    Case("dll-missing", "HIP 6.1's misleading literal", putting("bin/hiprtc0601.dll", pe(["f"], strings=["amd_comgr.dll"]))),
    Case("dll-unreachable", "tool in lib/llvm/bin", putting("lib/llvm/bin/t.exe", pe([], {"amdhip64_7.dll": ["hipFree"]}))),
    Case("dll-unreachable", "search folder", lambda t: importing("b.dll")(t).put("lib/b.dll", pe(["f"])), rules="dlls.search = ['bin', '.\\lib']"),
    Case("dll-symbol", "past 8,192 exports", lambda t: importing("b.dll", "f9999")(t).put("bin/b.dll", pe([f"f{n}" for n in range(10000)]))),
    Case("dll-symbol", "dead forward, unused", lambda t: t.put("bin/v.dll", part("varied.dll")).put("bin/other.dll", pe(["f"])), rules='dlls.external = ["late.dll", "numbered.dll"]'),
    Case("dll-symbol", "long name", lambda t: importing("b.dll", "f" * 600)(t).put("bin/b.dll", pe(["f" * 600]))),
    Case("dll-machine", "32-bit folder", lambda t: t.put("bin/vcruntime140.dll", pe(["_purecall"])).put("x86/a.dll", pe([], {"hipblaslt32.dll": ["f"], "vcruntime140.dll": ["g"]}, machine="x86")).put("x86/hipblaslt32.dll", pe(["f"], machine="x86"))),
    Case("dll-debug-crt", "a name that ends in d", importing("hid.dll")),
    Case("dll-suffix", "0702 in ROCm 7.11", lambda t: b.renumbered(t, "16", "02").put(".info/version", "7.11.0"), rules='dlls.suffixed = ["amd_comgr", "hiprtc", "amdhip64"]'),
    Case("dll-suffix", "07013", lambda t: b.renumbered(t, "16", "13").remove("lib/*hiprtc*").move("hiprtc0713", "hiprtc07013"), rules='dlls.suffixed = ["amd_comgr", "hiprtc"]'),
    Case("dll-suffix", "official nested layout", lambda t: b.with_kpacks(b.nested(t), *ARCHS), rules='extends = "therock"'),
    Case("import-library", "static library", putting("lib/s.lib", part("static.lib"))),
    Case("import-library", "decorated and ordinal names", lambda t: t.update({f"x/{n}": part(n) for n in ("x86.dll", "x86.lib", "varied.dll", "varied.lib")}), rules='dlls.external = ["{late,numbered,other}.dll"]'),
    Case("required-export", "exported", same, rules='require.exports = {"hiprtc0*" = ["hiprtcCompileProgram"]}'),
    Case("required-file", "one of several", same, rules="require.files = [['lib/llvm/bin/clang.exe', 'BIN\\clang.exe']]"),
    Case("bundle-compression", "exempt files", lambda t: embedding(plain(*ARCHS))(t).put(f"{LIBRARY}/gfx1151/extop_gfx1151.co", code("gfx1151")).put(f"{LIBRARY}/rr_custom_kernels_gfx1151.co", ONE).put(f"{LIBRARY}/hipblasltTransform.hsaco", plain(*ARCHS)), rules='bundles.compression = "zstd"'),
    Case("bundle-runtime", "all zlib", lambda t: embedding(ccob(plain(*ARCHS), "zlib"))(b.zlib_twin(t)).put(COMGR, b.comgr(b.READS_V3, b.ZLIB, b.NO_ZSTD))),
    Case("bundle-runtime", "lld's message", putting(COMGR, b.comgr(b.READS_V3, b.ZSTD, ["lld is not built with zstd support"]))),
    Case("bundle-count", "20 files", extra_code(16), rules="bundles.max_per_arch = 20"),
    Case("arch-missing", "generic code", embedding(plain("gfx11-generic", "gfx11-7-generic")), rules=ALL_ARCHS),
    Case("arch-missing", "generic code, no rules", embedding(plain("gfx11-generic", "gfx1170"))),
    Case("arch-missing", "a DLL for each arch", lambda t: t.update({f"bin/ggml-{a}.dll": pe(sections=fat(plain(a))) for a in ARCHS}), rules=ALL_ARCHS),
    Case("arch-mismatch", "a revision's folder", lambda t: t.move("library/gfx1151/", "library/gfx1151v0/").put(MASTER.replace("gfx1151/", "gfx1151v0/"), b.master(f"{STEM}_gfx1151", processor="gfx1151"))),
    Case("dll-unreachable", "search adds to the parent's", lambda t: b.nested(t).put("lib/llvm/bin/t.exe", pe([], {"amdhip64_7.dll": ["hipFree"]})), rules='extends = "therock"\ndlls.search = ["lib/llvm/bin"]'),
    Case("cmake-target", "after return, and never included", lambda t: t.add(HIP_CONFIG, "if(WIN32)\nreturn()\nendif()\nfind_dependency(hsa-runtime64)").put("lib/cmake/hip/hip-config-nvidia.cmake", 'include("${CMAKE_CURRENT_LIST_DIR}/x.cmake")'), rules=LISTED),
    Case("absolute-path", "variables that are no need", lambda t: t.add(HIP_CONFIG, 'set(R "/opt/rocm")\nif(DEFINED ENV{R})\nset(R $ENV{R})\nendif()\nset(_hints /opt/rocm/bin)\nset(X "/share/doc" "^/build/x")'), rules=LISTED),
    Case("absolute-path", "tests and usage texts", putting("bin/a.sh", '[ -z "$R" ] && R=/opt/rocm/x\ncat <<EOF\nuse /opt/rocm/bin\nEOF\nif x; then\n  R=/opt/rocm/y\nfi\n')),
    Case("arch-mismatch", "generic code in a member's file", putting(CO, ccob(plain("gfx11-generic")))),
    Case("arch-surplus", "all listed", same, rules=ALL_ARCHS),
    Case("arch-unknown", "raw code of a new arch", putting("bin/k_gfx1400.hsaco", code(0x7E)), deep=True),
    Case("tensile-index", "flat folder", b.flat_tensile, rules=ALL_ARCHS),
    Case("tensile-index", ".dat.zlib", b.zipped_indexes),
    Case("tensile-index", "rocBLAS", lambda t: b.rocblas(t, *ARCHS), rules=ALL_ARCHS),
    Case("tensile-index", "no solutions, no code", lambda t: t.put(DAT, b.shard_index(0)).remove(CO)),
    Case("tensile-index", "mapping that no DLL names", lambda t: t.put(BLAS, hipblaslt()).remove("*Mapping*")),
    Case("tensile-index", "shared mapping with other archs", lambda t: b.flat_tensile(t).remove("*Mapping*").put(BLAS, hipblaslt(strings=["TensileLiteLibrary_lazy_Mapping"])).put(f"{LIBRARY}/TensileLiteLibrary_lazy_Mapping.dat", b.pack({0: f"{STEM}_gfx1151", 9: f"{STEM}_gfx942"}))),
    Case("tensile-data", "libhipblaslt.dll", lambda t: t.remove("lib/*hipblaslt*").move(BLAS, "bin/libhipblaslt.dll")),
    Case("kpack-missing", "packs ship", lambda t: b.with_kpacks(t, *ARCHS), rules=ALL_ARCHS),
    Case("kpack-missing", "through a manifest", lambda t: b.with_kpacks(t, *ARCHS, path="../.kpack/b.kpm").put(".kpack/b.kpm", b.pack({"kpack_files": {a: {"file": f"blas_{a}.kpack"} for a in ARCHS}})), rules=ALL_ARCHS),
    Case("cmake-target", "needs that depend on the user", lambda t: t.add(HIP_CONFIG, 'if(NOT WIN32)\nfind_dependency(hsa-runtime64)\nendif()\nif(X)\ninclude("${CMAKE_CURRENT_LIST_DIR}/x.cmake")\nendif()\ninclude("${CMAKE_CURRENT_LIST_DIR}/y.cmake" OPTIONAL)\nfind_dependency(Threads)'), rules=LISTED),
    Case("absolute-path", "comments, hints and defaults", lambda t: t.add(HIP_CONFIG, '# from D:/a/_work/x\n#[[\nset(A /opt/rocm/x)\n]]\nfind_path(A a.h PATHS /opt/rocm/include)\nif(NOT DEFINED ROCM_PATH)\nset(ROCM_PATH /opt/rocm)\nendif()\nset(F "/EHsc" "https://a.example/b/c" "${X}/lib/y")'), rules=LISTED),
    Case("absolute-path", "scripts", lambda t: t.put("bin/a", '#!/usr/bin/env perl\n# D:/a/_work\n$r = $ENV{R} // "/opt/rocm";\ns/a/b/g;\n').put("bin/a.bat", "rem D:\\a\\_work\r\n@%~dp0\\a.exe\r\n").put("a.pc", "prefix=${pcfiledir}/../..\nURL: https://a.example/b/c\nCflags: -I${prefix}/include/a")),
    Case("absolute-path", "__FILE__ and PDB names", putting("bin/a.dll", pe(strings=["D:/a/_work/clr/hip.cpp", "D:\\a\\a.pdb"]))),
    Case("file-content", "as pinned", putting("bin/p", "abc"), rules='[[content]]\npath = "bin/p"\nsha256 = "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD"\ncontains = ["bc"]\nlacks = ["cb"]'),
    Case("version-mismatch", "patch, ROCm and a vendored copy", lambda t: t.patch("bin/.hipVersion", "PATCH=0", "PATCH=25424").put(".info/version", "10.2.0").put("share/x/include/hip/hip_version.h", "#define HIP_VERSION_MAJOR 6\n#define HIP_VERSION_MINOR 1")),
    Case("unreadable-file", "magics as strings", lambda t: t.put("bin/zig.exe", pe(strings=["__CLANG_OFFLOAD_BUNDLE__", "CCOB"])).put("a.txt", "CCOB is a format").put("b.txt", "MZ is a magic").put("empty.h", "")),
    Case("unreadable-file", "CMake snippet", putting("share/doc/snippet.cmake", "if(WIN32)")),
    Case("unreadable-file", "padding after a bundle", lambda t: t.put(CO, t[CO] + bytes(100)), deep=True),
    Case("unreadable-file", "wrong hash, quick scan", putting(CO, ccob(ONE, digest=b"12345678"))),
    Case("windows-path", "near misses", lambda t: t.put("include/console.h", "").put("include/auxv/null.h", "").put("d" * 100 + "/" + "f" * 79, "")),
    Case("size-budget", "within", same, rules='[budget]\narchive = "1 MB"\nunpacked = 1000000\nfiles = {"*.dll" = "1MiB"}'),
    Case("stray-file", "all listed", same, rules='[[keep]]\nwithin = "*.dll"\nonly = ["*"]'),
    Case("rule-unused", "drop, braces and optional", same, rules='[[drop]]\npaths = ["gone/**"]\n[[keep]]\nwithin = "LTO.dll"\nonly = ["{LTO,x}.dll"]\n[[keep]]\nwithin = "y"\nonly = ["y"]\noptional = true'),
    Case("nothing-examined", "headers with rules", removing("bin/*", "lib/*"), rules='require.files = ["hip_runtime.h"]'),
]
# fmt: on
