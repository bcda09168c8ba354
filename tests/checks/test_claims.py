"""An arch or a GEMM type is claimed only where it is served, and a wheel where PyPI takes it."""

import dataclasses
import zlib

import pytest
from msgspec.structs import replace

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.policy.rules import Rules
from sdkverify.rocm.archs import archs_in_path
from sdkverify.rocm.gemm import type_of_function
from sdkverify.scan import scan
from tests.checks.test_linux import HIP, wheel
from tests.support import build as b
from tests.support.checking import run_checks
from tests.support.elf import elf
from tests.support.tree import MASTER, Tree, fresh, rules

ROCBLAS = "bin/rocblas/library"
SPIRV = {"amdgcnspirv": b"\x03\x02\x23\x07" * 20}


def said(check, result):
    return [(each.severity, each.message) for each in result.findings if each.check == check]


def severities(check, source, **options):
    source = Tree(source).directory() if isinstance(source, dict) else source
    return [severity for severity, _ in said(check, sdkverify.verify(source, **options))]


def application(bundle, release="7.14"):
    module = b.pe(["f"], {f"amdhip64_{release[0]}.dll": ["hipMalloc"]}, sections=b.fat(bundle))
    return {**b.hip_runtime("", int(release[0]), release), "app.dll": module}


def with_rocblas(*archs):
    return b.rocblas(Tree(b.hip_runtime("bin/", 7, "7.14")), *archs)


class TestOwnCompiler:
    def importing(self, function):
        return {"p/a.so": elf(needs={HIP: [f"{function}@hip_4.2"]})}

    @pytest.mark.parametrize(
        ("function", "severity"), [("hipModuleLoadData", "note"), ("hipModuleLoad", "error")]
    )
    def test_code_from_memory_may_be_its_own(self, function, severity):
        source = wheel(self.importing(function))
        assert severities("arch-missing", source, archs="gfx942") == [severity]

    def test_bitcode_shows_one(self):
        source = wheel({"p/a.so": elf(), "p/ocml.bc": Tree.sdk()["amdgcn/bitcode/ocml.bc"]})
        assert severities("arch-missing", source, archs="gfx942") == ["note"]

    def test_application_without_its_kernels_still_fails(self):
        source = self.importing("hipModuleLoadData")
        assert severities("arch-missing", source, archs="gfx942") == ["error"]

    @pytest.mark.parametrize(("arch", "expected"), [("gfx1100", []), ("gfx942", ["error"])])
    def test_kernel_files_count_even_if_a_trim_drops_them(self, arch, expected):
        kernels = {f"p/k_{each}.co": b.code(each) for each in ("gfx1100", "gfx1151")}
        source = wheel(self.importing("hipModuleLoadData") | kernels)
        assert severities("arch-missing", source, archs=arch) == expected
        found = said("arch-missing", sdkverify.pack(source, archs=arch, shrink=True, out=fresh()))
        assert [severity for severity, _ in found if severity != "note"] == expected


def test_aotritons_gfx11xx_has_no_gfx117x():
    held = archs_in_path("aotriton.images/amd-gfx11xx/flash/a.aks2")
    assert held == tuple(f"gfx11{family}{n}" for family in "05" for n in range(4))


@pytest.mark.parametrize(
    ("bundle", "release", "expected"),
    [
        (b.plain("gfx11-generic"), "6.3", ["error"]),
        (b.plain("gfx11-generic"), "6.4", []),
        (b.plain(**SPIRV), "6.3", ["error"]),
        (b.plain(**SPIRV), "6.4", []),
        (b.plain("gfx1151", **SPIRV), "6.3", ["warning"]),
    ],
    ids=["generic", "new generic", "spirv", "new spirv", "unneeded spirv"],
)
def test_plain_fallbacks_need_hip_6_4(bundle, release, expected):
    assert severities("bundle-runtime", application(bundle, release), archs="gfx1151") == expected


@pytest.mark.parametrize(
    ("held", "release", "arch", "expected"),
    [
        ("gfx12-5-generic", "7.14", "gfx1250", ["warning"]),
        ("gfx12-5-generic", "7.17", "gfx1250", []),
        ("gfx9-generic", "7.14", "gfx906", ["warning"]),
        ("gfx9-generic", "7.14", "gfx900", []),
        ("gfx1250-strict", "7.17", "gfx1250", ["error"]),
        ("gfx1250", "7.17", "gfx1250-strict", ["error"]),
        ("gfx1250-strict", "7.17", "gfx1250-strict", []),
    ],
)
def test_code_serves_only_the_gpus_that_load_it(held, release, arch, expected):
    assert severities("arch-missing", application(b.plain(held), release), archs=arch) == expected


@pytest.mark.parametrize(("modes", "expected"), [("+", ["warning"]), ("-", []), ("+-", [])])
def test_bundle_needs_the_usual_xnack_mode(modes, expected):
    bundle = b.plain(**{f"gfx90a:xnack{mode}": b.code("gfx90a") for mode in modes})
    assert severities("arch-missing", application(bundle), archs="gfx90a") == expected


def test_strict_tensile_data_is_a_set_of_its_own():
    source, out = with_rocblas("gfx1250", "gfx1250-strict").directory(), fresh()
    result = sdkverify.verify(source, archs="gfx1250,gfx1250-strict", strict=True)
    assert result.ok, result.findings
    assert sdkverify.trim(source, archs="gfx1250-strict", shrink=True, out=out).ok
    masters = [path.name for path in (out / ROCBLAS).glob("*lazy*")]
    assert masters == ["TensileLibrary_lazy_gfx1250-strict.dat"]


@pytest.mark.parametrize(
    ("kernels", "fallback", "expected"),
    [
        ("+-", "+-", []),
        ("-", "-", []),
        ("+", "+-", ["error"]),
        ("+-", "-", ["warning"]),
        ("+", "+", ["warning"]),
    ],
)
def test_tensile_code_comes_in_each_xnack_mode(kernels, fallback, expected):
    tree = with_rocblas("gfx90a").remove("*.hsaco")
    for stem, modes in {
        "Kernels.so-000-": kernels,
        "TensileLibrary_Type_SS_fallback_": fallback,
    }.items():
        for mode in modes:
            tree.put(f"{ROCBLAS}/{stem}gfx90a-xnack{mode}.hsaco", b.code("gfx90a"))
    assert severities("tensile-index", tree) == expected


def test_index_ships_in_one_form():
    tree = Tree.sdk()
    whole = tree[MASTER]
    tree.put(f"{MASTER}.zlib", zlib.compress(whole))
    assert severities("tensile-index", tree) == ["warning"]
    assert severities("tensile-index", tree.put(MASTER, b.master("other"))) == ["error"]
    assert severities("tensile-index", tree.remove(MASTER)) == []


class TestImportedTypes:
    def tree(self, name="app.dll"):
        return with_rocblas("gfx1151").put(f"bin/{name}", b.user("rocblas.dll")).directory()

    def test_trim_is_refused(self):
        message = "imports rocblas_sgemm, but rocblas has no f32 kernels for gfx1151"
        result = sdkverify.trim(self.tree(), gemm="f16")
        assert not result.ok
        assert said("arch-missing", result) == [("error", message)]

    def test_deploy_is_refused(self):
        app = Tree({"app.dll": b.user("rocblas.dll", archs=["gfx1151"])}).directory()
        sdk = with_rocblas("gfx1151").directory()
        assert not sdkverify.deploy(app, from_=[sdk], gemm="f16", out=fresh()).ok
        assert sdkverify.deploy(app, from_=[sdk], gemm="f32", out=fresh()).ok

    def test_a_cut_that_was_made_earlier_fails_too(self):
        sdkverify.trim(with_rocblas("gfx1151").directory(), gemm="f16", out="cut")
        app = Tree({"app.dll": b.user("rocblas.dll", archs=["gfx1151"])})
        assert severities("arch-missing", Tree.read("cut") | {"bin/app.dll": app["app.dll"]}) == [
            "error"
        ]
        assert severities("arch-missing", "cut") == []

    @pytest.mark.parametrize(
        ("function", "kind"),
        [
            ("rocblas_strsm", "f32"),
            ("hipblasZher2kBatched", "c64"),
            ("rocsolver_dgetrf_batched", "f64"),
            ("hipsolverDnCpotrf", "c32"),
            ("rocblas_sgemmt", None),
            ("rocblas_sgemv", None),
            ("rocblas_strsv", None),
            ("rocblas_trsm_ex", None),
            ("hipsolverDnCreate", None),
            ("rocsolver_destroy_rfinfo", None),
        ],
    )
    def test_what_is_built_on_a_gemm_needs_its_type(self, function, kind):
        assert type_of_function(function) == kind

    def test_another_rocblas_of_the_tree_may_be_cut(self):
        sdkverify.trim(with_rocblas("gfx1151").directory(), gemm="f16", out="cut")
        other = {f"other/{path}": content for path, content in Tree.read("cut").items()}
        assert severities("arch-missing", Tree.read(self.tree()) | other) == []

    def test_data_with_other_names_is_not_judged(self):
        tree = Tree.read(self.tree()).remove("*_SS_*")
        master = f"{ROCBLAS}/TensileLibrary_lazy_gfx1151.dat"
        assert severities(
            "arch-missing", tree.put(master, b.master("TensileLibrary_Type_HH_gfx1151"))
        ) == ["error"]
        assert (
            severities(
                "arch-missing", tree.put(master, b.master("TensileLibrary_HH_Type_HH_gfx1151"))
            )
            == []
        )

    def test_other_types_may_go(self):
        assert sdkverify.trim(self.tree(), gemm="f32").ok

    def test_rocms_wrappers_do_not_count(self):
        assert sdkverify.trim(self.tree("hipblas.dll"), gemm="f16").ok

    def test_it_can_be_waived(self):
        waiver = rules("[[waive]]\ncheck = 'arch-missing'\npath = 'bin/app.dll'\nreason = 'unused'")
        assert sdkverify.trim(self.tree(), gemm="f16", rules=waiver).ok


@pytest.mark.parametrize(
    ("name", "size", "unpacked", "expected"),
    [
        ("p.whl", 100 << 20, 0, []),
        ("p.whl", (100 << 20) + 1, 0, ["note"]),
        ("p.zip", 101 << 20, 6000 << 20, []),
        ("p.whl", 2 << 20, 100 << 20, []),
        ("p.whl", 2 << 20, (100 << 20) + 1, ["warning"]),
        ("p.whl", 1000, 64 << 20, []),
    ],
)
def test_pypis_limits(name, size, unpacked, expected):
    tree = scan(Tree({"a": b"a"}).zip())
    files = (replace(tree.files[0], size=unpacked),)
    tree = dataclasses.replace(tree, name=name, download_size=size, files=files)
    findings = run_checks(Analysis(tree, Rules()))
    assert [each.severity for each in findings if each.check == "size-budget"] == expected
