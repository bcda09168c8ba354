"""Faults of applications and wheels, and their look-alikes. Each case replaces the test SDK."""

import zstandard

from tests.checks.cases import Case, instead, note, warning
from tests.support import build as b
from tests.support.build import hip_runtime, pe, user, version_resource

HIP7, HIP6 = "amdhip64_7.dll", "amdhip64_6.dll"
APP = {
    **hip_runtime(),
    "app.exe": user("backend.dll"),
    "backend.dll": user(HIP7, archs=["gfx1151"]),
}
BOTH = hip_runtime() | hip_runtime(major=6)
ONE_ARCH = 'package.archs = "gfx1151"'
ADDS_FOLDERS = b"import os\nos.add_dll_directory(here)\n"
HIP_7_1 = b.runtime("amd_comgr_", version=version_resource(product="amdhip64 7.1 AMD-APP"))


def vc_app(linker, bundled, *names):
    version = version_resource(14, bundled)
    return APP | {
        "backend.dll": user(HIP7, "MSVCP140.dll", linker=linker),
        "msvcp140.dll": user("vcruntime140.dll", "vcruntime140_1.dll", version=version, linker=99),
        **{name: pe(["f"], version=version) for name in names},
    }


def launcher(python):
    return {"Scripts/tool.exe": pe() + b"#!" + python + b"\r\nPK\3\4" + bytes(40)}


def wrapped(arch):
    return {"a.exe": pe(), "lib/kernel_gfx1151.fatbin.zst": zstandard.compress(b.plain(arch))}


def versioned_code(release, code_version):
    code = b.code("gfx1100")
    bundle = b.plain(gfx1100=code[:8] + bytes([code_version - 2]) + code[9:])
    backend = pe([], {HIP6: ["hipMalloc"]}, sections=b.fat(bundle))
    return hip_runtime(major=6, release=release) | {"backend.dll": backend}


FAULTS = [
    warning(
        "dll-shadowed",
        "runtime on PATH",
        instead(hip_runtime("bin/"), {"a.exe": user(HIP7)}),
        f"bin/{HIP7}",
    ),
    warning(
        "dll-shadowed",
        "through a DLL beside it",
        instead(hip_runtime("bin/"), {"a.exe": user("b.dll"), "bin/b.dll": user(HIP7)}),
        f"bin/{HIP7}",
    ),
    warning(
        "dll-shadowed",
        "a plugin of an exe",
        instead(hip_runtime("bin/"), {"a.exe": pe(), "b.dll": user(HIP7)}),
        f"bin/{HIP7}",
    ),
    warning(
        "dll-shadowed",
        "nested layout",
        instead(hip_runtime("bin/"), {"lib/llvm/bin/t.exe": user(HIP7)}),
        f"bin/{HIP7}",
    ),
    warning(
        "dll-shadowed",
        "off the path",
        instead(hip_runtime("rocm/"), {"a.exe": user(HIP7)}),
        f"rocm/{HIP7}",
        also="dll-unreachable",
    ),
    warning(
        "dll-unreachable",
        "beside its importer, not its exe",
        instead(
            {
                "a.exe": user("b.dll"),
                "tools/x.exe": user("c.dll"),
                "bin/b.dll": user(),
                "c.dll": user(),
            }
        ),
        "c.dll",
    ),
    warning(
        "dll-unreachable",
        "a package that adds no folder",
        instead({"p/__init__.py": b"", "p/a.pyd": user("b.dll"), "p/dlls/b.dll": user()}),
        "p/dlls/b.dll",
    ),
    Case(
        "runtime-mixed",
        "through a helper",
        instead(BOTH, {"a.exe": user(HIP7, "h.dll"), "h.dll": user(HIP6)}),
        "a.exe",
    ),
    Case(
        "runtime-mixed",
        "external runtimes, in a wheel",
        instead({"p/a.pyd": user(HIP7, "h.dll"), "p/h.dll": user(HIP6)}),
        "p/a.pyd",
        'dlls.external = "amdhip64*"',
    ),
    warning(
        "runtime-mixed",
        "a plugin and its host",
        instead(BOTH, {"a.exe": user(HIP7), "plugins/p.dll": user(HIP6)}),
        "plugins/p.dll",
    ),
    warning(
        "vc-runtime", "partial", instead(vc_app(44, 44, "vcruntime140.dll")), "vcruntime140_1.dll"
    ),
    warning(
        "vc-runtime",
        "older",
        instead(vc_app(44, 29, "vcruntime140.dll", "vcruntime140_1.dll")),
        "msvcp140.dll",
    ),
    Case(
        "dll-missing",
        "hiprtc's own comgr",
        instead({"hiprtc0701.dll": pe(["f"]), "amd_comgr_3.dll": b.comgr()}),
        "amd_comgr0701.dll",
    ),
    Case(
        "dll-missing",
        "a runtime with a lib prefix",
        instead({f"lib{HIP7}": b.runtime("amd_comgr0716.dll"), "amd_comgr.dll": b.comgr()}),
        "amd_comgr0716.dll",
    ),
    note(
        "dll-missing",
        "the driver's comgr",
        instead({HIP7: HIP_7_1, "amd_comgr0701.dll": b.comgr()}),
        "amd_comgr_3.dll",
    ),
    warning("dll-missing", "only the driver's comgr", instead({HIP7: HIP_7_1}), "amd_comgr_3.dll"),
    Case(
        "version-mismatch",
        "hiprtc of another release",
        instead(hip_runtime(release="7.14"), {"hiprtc0702.dll": pe()}),
        "hiprtc0702.dll",
    ),
    Case(
        "version-mismatch",
        "a version file and the runtime",
        instead(hip_runtime("bin/", release="7.14"), {"bin/.hipVersion": b"7.1.0"}),
        "bin/.hipVersion",
    ),
    Case("bundle-runtime", "code too new", instead(versioned_code("6.2", 6)), HIP6),
    Case("arch-missing", "a CPU-only build", instead({"p/cpu.dll": pe()}), ".", ONE_ARCH),
    note("arch-missing", "only the runtime", instead(hip_runtime()), ".", ONE_ARCH),
    warning(
        "absolute-path",
        "pip launcher",
        instead(launcher(b'"D:\\my build\\python.exe"')),
        "Scripts/tool.exe",
    ),
    Case(
        "arch-mismatch",
        "code in a .zst",
        instead(wrapped("gfx1100")),
        "lib/kernel_gfx1151.fatbin.zst",
    ),
    warning(
        "dll-unreachable",
        "Python ignores PATH",
        instead({"p/__init__.py": b"", "p/a.pyd": user("b.dll"), "bin/b.dll": user()}),
        "bin/b.dll",
    ),
    warning(
        "runtime-mixed",
        "beside an uninstaller",
        instead(BOTH, {"a.exe": user(HIP7), "u.exe": pe(), "plugins/p.dll": user(HIP6)}),
        "plugins/p.dll",
    ),
]

LOOK_ALIKES = [
    Case(
        "dll-unreachable",
        "ROCm's own wheels",
        instead(hip_runtime("_rocm_sdk_core/bin/"), {"torch/_C.pyd": user(HIP7)}),
    ),
    Case(
        "dll-unreachable",
        "a wheel's .data",
        instead(hip_runtime("p-1.data/platlib/p/"), {"p/a.pyd": user(HIP7)}),
    ),
    Case(
        "dll-unreachable",
        "another module adds the folder",
        instead(
            {
                "p/__init__.py": b"",
                "p/_load.py": ADDS_FOLDERS,
                "p/sub/a.pyd": user("b.dll"),
                "p/lib/b.dll": user(),
            }
        ),
    ),
    Case(
        "dll-shadowed",
        "beside the exe",
        instead({f"bin/{p}": c for p, c in APP.items()}, {"s.exe": pe()}),
    ),
    Case(
        "dll-shadowed",
        "a plugin uses the exe's folder",
        instead(APP, {"plugins/p.dll": user(HIP7)}),
    ),
    Case(
        "dll-shadowed",
        "declared external",
        instead(hip_runtime("spare/"), {"a.exe": user(HIP7)}),
        rules=f'dlls.external = "{HIP7}"',
    ),
    Case(
        "runtime-mixed",
        "backends apart",
        instead(
            hip_runtime("v6/", 6),
            hip_runtime("v7/"),
            {"a.exe": pe(), "v6/b.dll": user(HIP6), "v7/b.dll": user(HIP7)},
        ),
    ),
    Case(
        "vc-runtime",
        "whole and current",
        instead(vc_app(51, 51, "vcruntime140.dll", "vcruntime140_1.dll")),
    ),
    Case(
        "vc-runtime",
        "lld-link states no version",
        instead(vc_app(0, 29, "vcruntime140.dll", "vcruntime140_1.dll")),
    ),
    Case(
        "vc-runtime",
        "Python brings the rest",
        instead({"p/a.pyd": user("msvcp140.dll"), "p/msvcp140.dll": user("vcruntime140.dll")}),
    ),
    Case(
        "dll-unreachable",
        "torch",
        instead(
            {"torch/_C.pyd": user("t.dll"), "torch/lib/t.dll": user("python312.dll"), "a.txt": b""}
        ),
    ),
    Case(
        "dll-unreachable",
        "delvewheel",
        instead(hip_runtime("p.libs/"), {"p/sub/a.pyd": user(HIP7)}),
    ),
    Case(
        "dll-unreachable",
        "a package that adds its folder",
        instead({"p/__init__.py": ADDS_FOLDERS, "p/a.pyd": user("b.dll"), "p/dlls/b.dll": user()}),
    ),
    Case(
        "dll-unreachable",
        "a private assembly",
        instead(
            {"a.exe": user("b.dll"), "a.shared/b.dll": user(), "a.shared/a.shared.manifest": b""}
        ),
    ),
    Case(
        "dll-missing",
        "uncommon system DLLs",
        instead({"a.exe": user("quartz.dll", "MFPlay.dll", "winbio.dll")}),
    ),
    Case(
        "dll-symbol",
        "copies that Windows ignores",
        instead(
            {
                "a.exe": user("ole32.dll", "api-ms-win-crt-heap-l1-1-0.dll"),
                "ole32.dll": pe(["g"], {"gone.dll": ["f"]}),
                "api-ms-win-crt-heap-l1-1-0.dll": pe(),
            }
        ),
    ),
    Case(
        "dll-symbol",
        "System32 comes before PATH",
        instead({"a.exe": user("dbghelp.dll"), "bin/dbghelp.dll": pe(["g"])}),
    ),
    Case(
        "dll-missing",
        "the stock comgr ships",
        instead({HIP7: HIP_7_1, "amd_comgr_3.dll": b.comgr()}),
    ),
    Case(
        "version-mismatch",
        "one release",
        instead(hip_runtime(release="7.2"), {"hiprtc0702.dll": pe()}),
    ),
    Case("bundle-runtime", "code of version 5", instead(versioned_code("6.2", 5))),
    Case("bundle-runtime", "code of version 6 on HIP 6.3", instead(versioned_code("6.3", 6))),
    Case(
        "arch-missing",
        "compiles with hiprtc",
        instead(hip_runtime(), {"hiprtc0702.dll": pe(["f"]), "a.exe": user("hiprtc0702.dll")}),
        rules=ONE_ARCH,
    ),
    Case("arch-missing", "code in a .zst", instead(wrapped("gfx1151")), rules=ONE_ARCH, deep=True),
    Case(
        "absolute-path", "portable launcher", instead(launcher(b"<launcher_dir>\\..\\python.exe"))
    ),
    Case(
        "stray-file",
        "notices",
        instead(hip_runtime("bin/"), {"THIRD_PARTY_NOTICES.txt": b"", "licenses/hip/MIT": b""}),
        rules='extends = "runtime"',
    ),
]
