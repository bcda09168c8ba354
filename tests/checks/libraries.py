"""Faults of ROCm's libraries, their data and the toolchain, and their look-alikes."""

from tests.checks.cases import (
    ALL_ARCHS,
    BLAS,
    CO,
    DAT,
    HIP,
    Case,
    adding,
    embedding,
    putting,
    warning,
)
from tests.support import build as b
from tests.support.build import ccob, code, labelled, pe, plain, user
from tests.support.tree import ARCHS, LIBRARY, Tree, part

GFX103X = [f"gfx103{number}" for number in range(7)]
ROCBLAS = "bin/rocblas/library"
BITCODE = "amdgcn/bitcode"
IMAGES = "bin/aotriton.images"
PACK = ".kpack/blas_@GFXARCH@.kpack"
AOTRITON = {"bin/aotriton_v2.dll": pe()}
HIPDNN = {"bin/hipdnn_backend.dll": pe()}
NAMES_EXTRAS = b.hipblaslt(strings=["hipblasltTransform.hsaco"], sections=b.fat(plain(*ARCHS)))


def with_id(entry_id, compress=False):
    bundle = labelled(entry_id, code("gfx1151"))
    return putting(CO, ccob(bundle) if compress else bundle)


def solution(**names):
    return putting(DAT, b.pack({"solutions": [names], "library": {"type": "Single"}}))


def extops(*archs):
    """Code for these archs, and an index of two that the SDK serves and one that it does not."""
    index = b.pack({arch: {"Softmax": {}} for arch in ("gfx942", "gfx1150", "gfx1151")})
    files = {f"{LIBRARY}/extop_{arch}.co": code(arch) for arch in archs}
    return adding(files, {f"{LIBRARY}/hipblasltExtOpLibrary.dat": index})


def images(*packs):
    return {f"{IMAGES}/amd-{pack}/flash/a.aks2": b"AKS2" for pack in packs}


def blas_app(*archs, through=()):
    """An application over a rocBLAS that has data for gfx1151 and gfx1030, and uses hipBLASLt."""

    def change(tree):
        b.rocblas(tree, "gfx1151", "gfx1030")
        tree.put("bin/rocblas.dll", pe(["rocblas_sgemm"], {"hipblaslt.dll": ["hipblasLtMatmul"]}))
        tree.put("bin/backend.dll", user(*through or ["rocblas.dll"], archs=archs))
        tree.update({f"bin/{name}": user("rocblas.dll") for name in through})

    return change


def toolchain(*without):
    def change(tree):
        names = ["ockl", "opencl", *(f"oclc_isa_version_{arch[3:]}" for arch in ARCHS)]
        names += (
            f"oclc_{o}_{s}" for o in ("wavefrontsize64", "unsafe_math") for s in ("on", "off")
        )
        tree.update({f"{BITCODE}/{name}.bc": tree[f"{BITCODE}/ocml.bc"] for name in names})
        tree.put(
            "include/hip/hip_runtime.h",
            "#include <hip/amd_detail/a.h>\n#include <hip/nvidia_detail/a.h>\n#include <vector>\n"
            '/*\n#include <hip/old.h>\n*/\n#if __has_include("x.h")\n#include "x.h"\n#endif\n',
        )
        tree.put("include/hip/amd_detail/a.h", '#include "b.h"\n#include "stdint.h"\n')
        tree.put("include/hip/amd_detail/b.h", "").put("include/hip/amd_detail/fp8.h", "")
        tree.put("include/hip/hip_fp8.h", "#include <hip/amd_detail/fp8.h>\n").remove(*without)

    return change


def only_variables(tree):
    """A split DLL that, like rocFFT, registers no kernel."""
    marker = b.pack({"kernel_name": "fft", "kpack_search_paths": ["../.kpack/f_@GFXARCH@.kpack"]})
    imports = {"amdhip64_7.dll": ["__hipRegisterFatBinary"]}
    b.with_kpacks(tree, *ARCHS).put(
        "bin/rocfft.dll", pe([], imports, sections={".kpackrf": marker})
    )


def mingw(tree):
    return tree.put("lib/libhiprtc.dll.a", tree["lib/hiprtc.lib"])


FAULTS = [
    Case(
        "bundle-entry",
        "the bundler left the processor out",
        putting("bin/k.co", part("no-processor.co")),
        "bin/k.co",
    ),
    Case("bundle-entry", "embedded", embedding(plain(*ARCHS), part("no-processor.co")), BLAS),
    Case(
        "bundle-entry", "a newer triple", with_id("hipv4-amdgpu11.51-amd-amdhsa--gfx1151", True), CO
    ),
    Case("bundle-entry", "three fields", with_id("hip-amdgcn-amd-amdhsa-gfx1151", True), CO),
    Case("bundle-entry", "OpenMP's kind, plain", with_id("openmp-amdgcn-amd-amdhsa--gfx1151"), CO),
    Case(
        "bundle-entry",
        "an environment, plain",
        with_id("hipv4-amdgcn-amd-amdhsa-unknown-gfx1151"),
        CO,
    ),
    Case(
        "bundle-entry",
        "a feature that it lacks",
        with_id("hipv4-amdgcn-amd-amdhsa--gfx1151:xnack+"),
        CO,
    ),
    Case(
        "bundle-runtime",
        "no kpack support",
        lambda t: b.with_kpacks(t, *ARCHS).put(HIP, Tree.sdk()[HIP]),
        HIP,
    ),
    Case(
        "kpack-missing",
        "named for a family",
        lambda t: b.with_kpacks(t, "gfx1151").move("blas_gfx1151", "blas_gfx115X"),
        PACK,
    ),
    warning("kpack-missing", "only variables", only_variables, ".kpack/f_@GFXARCH@.kpack"),
    warning(
        "arch-missing",
        "a generic that is never asked for",
        embedding(plain("gfx11-generic", "gfx11-7-generic")),
        BLAS,
        ALL_ARCHS,
    ),
    warning("arch-missing", "an app's arch", blas_app("gfx1151", "gfx1103"), ROCBLAS),
    warning(
        "arch-missing",
        "an app's arch, through hipBLAS",
        blas_app("gfx1103", through=["hipblas.dll"]),
        ROCBLAS,
    ),
    Case(
        "arch-missing",
        "gfx103X with no rocBLAS",
        adding(),
        f"{LIBRARY}/gfx1030",
        'package.archs = "gfx1030"',
        also="arch-surplus",
    ),
    Case(
        "tensile-data",
        "an arch folder hides it",
        lambda t: b.rocblas(t, *ARCHS).put(f"{ROCBLAS}/gfx1151/a.txt", ""),
        f"{ROCBLAS}/gfx1151",
    ),
    Case(
        "tensile-data",
        "library/ hides it",
        lambda t: b.rocblas(t, *ARCHS).put("bin/library/a.txt", ""),
        ROCBLAS,
    ),
    Case(
        "tensile-data",
        "../rocblas hides it",
        lambda t: b.rocblas(t, *ARCHS).put("rocblas/library/", ""),
        ROCBLAS,
    ),
    Case(
        "tensile-data",
        "under share",
        lambda t: t.move("bin/hipblaslt/", "share/hipblaslt/"),
        LIBRARY,
    ),
    warning(
        "tensile-data", "lib/ may hide it", putting("lib/hipblaslt/library/a.txt", ""), LIBRARY
    ),
    Case("tensile-kernel", "another build's code", solution(name="gemm7"), CO, deep=True),
    Case("library-data", "no images", adding(AOTRITON), IMAGES, ALL_ARCHS),
    Case(
        "library-data",
        "no images for one arch",
        adding(AOTRITON, images("gfx115x")),
        IMAGES,
        ALL_ARCHS,
    ),
    warning("library-data", "no engine", adding(HIPDNN), "bin/hipdnn_plugins/engines"),
    warning(
        "library-data",
        "transform kernels",
        putting(BLAS, NAMES_EXTRAS),
        f"{LIBRARY}/hipblasltTransform*.hsaco",
    ),
    warning("library-data", "extop code", extops("gfx1150"), f"{LIBRARY}/extop_gfx1151.co"),
    warning(
        "arch-surplus",
        "MIOpen's database",
        putting("share/miopen/db/gfx90a68.db", ""),
        "share/miopen/db/gfx90a68.db",
        ALL_ARCHS,
    ),
    Case(
        "toolchain-incomplete",
        "an ISA file",
        toolchain("*_1170.bc"),
        f"{BITCODE}/oclc_isa_version_1170.bc",
        ALL_ARCHS,
    ),
    Case("toolchain-incomplete", "ockl", toolchain("*/ockl.bc"), f"{BITCODE}/ockl.bc"),
    Case(
        "toolchain-incomplete",
        "half a pair",
        toolchain("*math_on.bc"),
        f"{BITCODE}/oclc_unsafe_math_on.bc",
    ),
    Case(
        "toolchain-incomplete",
        "nested clang's headers",
        lambda t: (toolchain()(t), b.nested(t).remove("*/stddef.h")),
        "lib/llvm/lib/clang",
    ),
    Case(
        "toolchain-incomplete",
        "a header of a header",
        toolchain("*/b.h"),
        "include/hip/amd_detail/b.h",
    ),
    warning(
        "toolchain-incomplete",
        "a side header",
        toolchain("*/fp8.h"),
        "include/hip/amd_detail/fp8.h",
    ),
    warning(
        "import-library",
        "only MinGW's",
        lambda t: mingw(t).remove("lib/hiprtc.lib", "lib/cmake/hiprtc/*"),
        "lib/libhiprtc.dll.a",
    ),
    Case(
        "library-data",
        "only a signature",
        adding(AOTRITON, {f"{IMAGES}/amd-gfx11xx/__signature__": b"{}"}),
        IMAGES,
        ALL_ARCHS,
    ),
    Case(
        "toolchain-incomplete",
        "hip_runtime.h",
        lambda t: (
            toolchain("*/hip_runtime.h")(t),
            t.add("include/hip/hip_fp8.h", "#include <hip/hip_runtime.h>"),
        ),
        "include/hip/hip_runtime.h",
    ),
    warning(
        "toolchain-incomplete",
        "all of HIP's headers",
        toolchain("include/hip/*"),
        "include/hip/hip_runtime.h",
    ),
]

LOOK_ALIKES = [
    Case(
        "toolchain-incomplete",
        "a launcher for the nested clang",
        lambda t: (toolchain()(t), b.nested(t).put("bin/amdclang++.exe", pe())),
    ),
    Case("bundle-entry", "the old kind", with_id("hip-amdgcn-amd-amdhsa--gfx1151")),
    Case(
        "bundle-entry",
        "an environment, compressed",
        with_id("hipv4-amdgcn-amd-amdhsa-unknown-gfx1151", True),
    ),
    Case("bundle-entry", "features that it has", putting("bin/k.co", part("plain.co"))),
    Case(
        "kpack-missing",
        "named for a generic",
        lambda t: b.with_kpacks(t, "gfx11-generic", "gfx1170"),
        rules=ALL_ARCHS,
    ),
    Case("arch-missing", "only the BLAS behind rocBLAS lacks it", blas_app("gfx1151", "gfx1030")),
    Case(
        "arch-missing",
        "hipBLASLt as a placeholder",
        lambda t: b.rocblas(t, *GFX103X),
        rules='package.archs = "gfx103X"',
    ),
    Case(
        "tensile-data",
        "a placeholder with no data",
        lambda t: b.rocblas(t, *GFX103X).remove(f"{LIBRARY}/*"),
    ),
    Case(
        "tensile-data",
        "rocBLAS one folder up",
        lambda t: b.rocblas(t, *ARCHS).move("bin/rocblas/", "rocblas/"),
    ),
    Case(
        "tensile-kernel",
        "by kernelName",
        solution(name="gemm0_WGM8", kernelName="gemm0"),
        deep=True,
    ),
    Case("tensile-kernel", "a quick scan", solution(name="gemm7")),
    Case(
        "library-data",
        "images by family",
        adding(AOTRITON, images("gfx11xx"), images("gfx1170")),
        rules=ALL_ARCHS,
    ),
    Case("library-data", "no images, and no promise", adding(AOTRITON)),
    Case(
        "library-data",
        "an engine that uses its host's folder",
        adding(
            {
                "w/hipdnn_backend.dll": pe(),
                "w/MIOpen.dll": user(),
                "w/hipdnn_plugins/engines/e.dll": user("MIOpen.dll"),
            }
        ),
    ),
    Case(
        "library-data",
        "transform kernels",
        adding({BLAS: NAMES_EXTRAS, f"{LIBRARY}/hipblasltTransform.hsaco": plain(*ARCHS)}),
    ),
    Case("library-data", "extop code", extops("gfx1150", "gfx1151")),
    Case("toolchain-incomplete", "whole", toolchain(), rules=ALL_ARCHS),
    Case(
        "toolchain-incomplete",
        "not meant to compile",
        toolchain("*/oclc_*", "*/b.h", "lib/clang/*"),
        rules=ALL_ARCHS,
    ),
    Case("import-library", "MinGW's too", mingw),
]
