"""What libraries and applications keep for each arch: each fault, and its sound twin."""

import io
import json
import zipfile

import pytest
import zstandard

import sdkverify
from tests.support import build
from tests.support.build import hip_runtime, pe, plain, user
from tests.support.tree import LIBRARY, Tree, fresh, rules, summary

HIP = "amdhip64_7.dll"
LICENCE = {"LICENSE.txt": b"MIT"}
TRANSFORM = f"{LIBRARY}/hipblasltTransform.hsaco"
IMAGES = "lib/aotriton.images/amd-gfx115x"
SIGNATURE, ATTENTION = f"{IMAGES}/__signature__", f"{IMAGES}/flash/attn_fwd.zip"
ROCBLAS = "bin/rocblas/library"


def faults(tree, *severities, **options):
    return summary(sdkverify.verify(Tree(LICENCE | tree).zip(), **options), *severities)


def trimmed(tree, **options):
    out = fresh()
    result = sdkverify.trim(Tree(tree).zip(), out=out, shrink=True, **options)
    assert result.ok, result.findings
    return Tree.read(out).keys()


def deployed(app, sdk, **options):
    out = fresh()
    result = sdkverify.deploy(Tree(app).zip(), from_=Tree(sdk).zip(), out=out, **options)
    assert summary(result) == set()
    return Tree.read(out).keys()


def host(*archs):
    return Tree({"app.exe": user(HIP, archs=archs), **hip_runtime()})


def rocblas(*archs):
    return build.rocblas(Tree(hip_runtime("bin/")), *archs)


@pytest.fixture
def two_blases(sdk):
    """An SDK whose rocBLAS serves gfx1032, and whose hipBLASLt does not."""
    build.rocblas(sdk, "gfx1032", "gfx1151").put(TRANSFORM, plain("gfx1151"))
    return sdk.put("bin/rocblas.dll", pe(["rocblas_sgemm"], {"hipblaslt.dll": ["hipblasLtMatmul"]}))


MIXED_APP = {"app.exe": user("rocblas.dll", archs=["gfx1032", "gfx1151"])}


@pytest.mark.parametrize("archs", [None, "gfx1032,gfx1151", "gfx1032"])
def test_rdna2_deploys_with_rdna3(two_blases, archs):
    assert "rocblas.dll" in deployed(MIXED_APP, two_blases, archs=archs)


def test_rdna2_with_rdna3_splits(two_blases):
    options = {"from_": two_blases.zip(), "split": "family", "shrink": True, "name": "{archs}.zip"}
    assert summary(sdkverify.pack(Tree(MIXED_APP).zip(), **options)) == set()


def test_a_transform_file_without_an_arch_of_hipblaslt_is_a_warning(two_blases):
    tree = two_blases.put(TRANSFORM, plain("gfx1150"))
    assert ("arch-missing", TRANSFORM) in faults(tree, "warning", archs="gfx1151")


def aotriton(images="0.13", minor=13):
    kernel = io.BytesIO()
    with zipfile.ZipFile(kernel, "w") as archive:
        archive.writestr("kernel", b"AKS2")
    tree = Tree({ATTENTION: kernel.getvalue()})
    tree.put(SIGNATURE, json.dumps({"TRITON_VERSION": f"3.7.0+git12.aotriton{images}"}))
    if minor:
        config = f"#define AOTRITON_VERSION_MAJOR 0\r\n#define AOTRITON_VERSION_MINOR {minor}\r\n"
        tree.put("include/aotriton/config.h", config).put("lib/aotriton_v2.dll", pe())
    return tree


@pytest.mark.parametrize("minor", [13, None])
def test_zipped_images_serve_their_family(minor):
    assert faults(aotriton(minor=minor), "error", "warning", "note", archs="gfx1151") == set()


def test_images_serve_no_other_family():
    assert faults(aotriton(minor=None), "error", archs="gfx1201") == {("arch-missing", ".")}


def test_a_signature_alone_serves_nothing():
    tree = aotriton(minor=None).remove(ATTENTION)
    assert faults(tree, archs="gfx1151") == {("arch-missing", ".")}


@pytest.mark.parametrize("spell", [str, str.upper, "torch/{}".format])
def test_images_of_another_release(spell):
    tree = {spell(path): content for path, content in aotriton("0.12").items()}
    assert faults(tree, "error") == {("version-mismatch", spell(SIGNATURE))}


def test_another_packages_images_are_not_held_to_this_header():
    other = {f"other/{path}": content for path, content in aotriton("0.12", None).items()}
    assert faults(aotriton() | other) == set()


def test_families_of_two_releases_without_a_header():
    tree = aotriton(minor=None) | aotriton("0.12", None).move("gfx115x", "gfx120x")
    assert faults(tree) == {("version-mismatch", SIGNATURE.replace("gfx115x", "gfx120x"))}


@pytest.mark.parametrize("path", [SIGNATURE, ATTENTION])
def test_aotriton_files_that_were_cut_short(path):
    assert faults(aotriton().cut(path, 30)) == {("unreadable-file", path)}


def test_an_aotriton_with_a_suffix_needs_images():
    tree = host("gfx1151").put("libaotriton123_v2.dll", pe())
    assert faults(tree, archs="gfx1151") == {("library-data", "aotriton.images")}


def kernels(pattern, *archs):
    wrap = zstandard.compress if pattern.endswith(".zst") else bytes
    return {pattern.replace("*", arch): wrap(plain(arch)) for arch in archs}


@pytest.mark.parametrize("pattern", ["lib/kernel_*.fatbin.zst", "K/*/Main.HSACO"])
def test_a_set_of_kernel_files_lost_an_arch(pattern):
    tree = kernels(pattern, "gfx1101", "gfx1102") | kernels("rt_*.hipfb", "gfx1100", "gfx1101")
    assert faults(tree, archs="gfx1100,gfx1101") >= {("arch-missing", pattern)}


@pytest.mark.parametrize(
    "archs", [["gfx1100", "gfx1101"], ["gfx11-generic", "gfx1101"], ["gfx1101"]]
)
def test_a_whole_set_or_a_lone_file_passes(archs):
    tree = host("gfx1100", "gfx1101") | kernels("k_*.co", *archs)
    assert faults(tree, archs="gfx1100,gfx1101") == set()


def generic_on_7_1(name):
    code = plain("gfx11-generic") if name.endswith(".co") else user(HIP, archs=["gfx11-generic"])
    return {"app.exe": user(HIP), name: code, **hip_runtime(release="7.1")}


@pytest.mark.parametrize("name", ["k.dll", "k.co", "k_gfx11-generic.dll"])
def test_generic_code_serves_only_the_gpus_that_the_runtime_maps_to_it(name):
    assert faults(generic_on_7_1(name), archs="gfx1152") == {("arch-missing", name)}
    assert faults(generic_on_7_1(name), archs="gfx1151") == set()


def test_a_file_for_the_gpu_makes_up_for_the_generic_one():
    tree = generic_on_7_1("k_gfx11-generic.co") | kernels("k_*.co", "gfx1152")
    assert faults(tree, archs="gfx1152") == set()


def test_a_split_still_sees_the_set_that_it_drops():
    tree = Tree(host("gfx1100", "gfx1101") | kernels("k_*.co", "gfx1101", "gfx1102"))
    result = sdkverify.pack(tree.zip(), archs="gfx1100,gfx1101", split="arch", name="{archs}.zip")
    (finding,) = (each for each in result.findings if each.check == "arch-missing")
    assert (finding.path, finding.archives) == ("k_*.co", ("gfx1100.zip",))


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("Custom_GFX1201.DLL", user(HIP, archs=["gfx1201"])),
        ("lib/kernel_gfx1201.fatbin.zst", zstandard.compress(plain("gfx1201"))),
        ("k_gfx12-generic.co", plain("gfx12-generic")),
        ("hipdnn_plugins/engines/arch_content/provider/gfx1201/a/b.json", b"{}"),
        ("hipdnn_plugins/engines/arch_content/b_gfx1201.json", b"{}"),
        ("rocfft/rocfft_kernel_cache_gfx1201.db", b"SQLite"),
    ],
    ids=range(6),
)
def test_shrink_drops_another_archs_file(path, content):
    assert path not in trimmed(host("gfx1151").put(path, content), archs="gfx1151")


@pytest.mark.parametrize(
    "files",
    [
        {"k_gfx1201.dll": user(archs=["gfx1201"]), "b.exe": user("K_GFX1201.dll")},
        {"k_gfx1201.dll": user(archs=["gfx1201", "gfx1151"])},
        {"k_gfx1201.dll": user()},
        {"k_gfx11-generic.dll": user(archs=["gfx11-generic"])},
        {"k.co": plain("gfx1201")},
        {"hipdnn_plugins/engines/arch_content/provider/gfx1151/gfx1201.json": b"{}"},
        {"hipdnn_plugins/engines/arch_content/provider/index.json": b"{}"},
        {"arch_content/gfx1201/b.json": b"{}"},
    ],
)
def test_shrink_keeps_what_may_be_of_use(files):
    assert trimmed(host("gfx1151") | files, archs="gfx1151") >= files.keys()


def test_tensile_data_that_nothing_reads():
    copy = {f"old/{p}": c for p, c in rocblas("gfx1030").items() if p.startswith(ROCBLAS)}
    tree = rocblas("gfx1151") | copy
    assert faults(tree) == {("stray-file", f"old/{ROCBLAS}")}
    assert faults(tree, "error", archs="gfx1151") == set()


def test_each_rocblas_reads_its_own_data():
    second = {f"old/{path}": content for path, content in rocblas("gfx1151").items()}
    assert faults(rocblas("gfx1151") | second) == set()


def test_data_for_a_library_that_users_supply_is_not_stray():
    assert faults(rocblas("gfx1151").remove("bin/rocblas.dll")) == set()


MIGRAPHX = {f"bin/migraphx{name}.dll": user() for name in ("", "_gpu", "_ref")}


def test_migraphx_without_a_target():
    tree = Tree(MIGRAPHX).remove("*_gpu.dll")
    assert faults(tree, "warning") == {("library-data", "bin/migraphx_gpu.dll")}


def test_migraphx_with_a_target_beside_the_program():
    tree = Tree(MIGRAPHX).move("bin/migraphx_gpu", "MIGraphX_GPU").put("a.exe", pe())
    assert faults(tree) == set()


def test_migraphx_with_a_target_that_users_supply():
    found = faults(Tree(MIGRAPHX).remove("*_gpu.dll"), external="migraphx_gpu.dll")
    assert ("library-data", "bin/migraphx_gpu.dll") not in found


def test_deploy_brings_migraphx_targets_and_what_they_import():
    more = {"bin/migraphx_gpu.dll": user("dev.dll"), "bin/dev.dll": user()}
    sdk = MIGRAPHX | more | {"bin/migraphx-hiprtc-driver.exe": pe()}
    added = deployed({"a.dll": user("migraphx.dll")}, sdk) - {"a.dll"}
    assert added == {path.removeprefix("bin/") for path in sdk}


@pytest.mark.parametrize(
    ("dll", "there", "here"),
    [
        ("rocfft", "bin/rocfft_kernel_cache_{}.db", "rocfft_kernel_cache_{}.db"),
        ("rocfft", "bin/RocFFT/rocfft_kernel_cache_{}.DB", "RocFFT/rocfft_kernel_cache_{}.DB"),
        ("MIOpen", "share/miopen/db/{}20.db.txt", "{}20.db.txt"),
        ("MIOpen", "bin/{}.kdb", "{}.kdb"),
    ],
)
def test_deploy_brings_the_data_of_the_applications_arch(dll, there, here):
    sdk = {there.format(arch): b"data" for arch in ("gfx1151", "gfx1201")}
    app = {"a.exe": user(f"{dll}.dll", archs=["gfx1151"])}
    added = deployed(app, sdk | {f"bin/{dll}.dll": user()})
    assert added == {"a.exe", f"{dll}.dll", here.format("gfx1151")}


def test_deploy_brings_hipdnn_heuristics():
    plugins = {f"hipdnn_plugins/{kind}/p.dll": user() for kind in ("engines", "heuristics")}
    sdk = plugins | {"hipdnn_backend.dll": user()}
    assert deployed({"a.exe": user("hipdnn_backend.dll")}, sdk) >= plugins.keys()


def test_miopen_does_not_read_share_on_windows():
    tree = {"bin/MIOpen.dll": user(), "share/miopen/db/gfx1151.kdb": b"data"}
    assert faults(tree, "note") == {("library-data", "bin")}
    assert faults(tree | {"bin/gfx1151.kdb": b"data"}, "note") == set()


@pytest.mark.parametrize("solver", ["rocsolver.dll", "hipsolver.dll"])
@pytest.mark.parametrize(("function", "sparse"), [("f", []), ("hipsolverSpX", ["rocsparse.dll"])])
def test_rocsparse_comes_for_the_sparse_solvers(solver, function, sparse):
    app = Tree({"a.exe": pe(imports={solver: [function]}), **LICENCE})
    sdk = Tree({solver: pe([function]), "rocsparse.dll": user()})
    result = sdkverify.deploy(app.zip(), from_=sdk.zip())
    assert {file.path for file in result.added} == {solver, *sparse}
    assert faults(app | {solver: sdk[solver]}) == {("library-data", name) for name in sparse}


def test_an_imported_rocsparse_is_only_a_missing_dll():
    found = faults({"rocsolver.dll": user("rocsparse.dll")}, "error", "note")
    assert found == {("dll-missing", "rocsparse.dll")}


@pytest.mark.parametrize(
    ("name", "machine", "ending"),
    [
        ("libhipblas.dll", "x64", "no --from has it, only bin/libhipblas.dll"),
        ("hipblas.dll", "x86", "no --from has it, only bin/hipblas.dll for x86"),
        ("hipblaslt.dll", "x64", "no --from has it"),
    ],
)
def test_a_refusal_names_the_near_miss(name, machine, ending):
    app, sdk = Tree({"a.exe": user("hipblas.dll")}), Tree({f"bin/{name}": user(machine=machine)})
    (finding,) = sdkverify.deploy(app.zip(), from_=sdk.zip()).findings
    assert finding.message.endswith(ending)


def requiring(*types):
    return rules(f"require.gemm = {list(types)}")


@pytest.mark.parametrize("archs", [None, "gfx1151"])
@pytest.mark.parametrize("kind", ["bf16", "f64"], ids=["no shard", "a shard without solutions"])
def test_a_required_type_is_missing(kind, archs):
    found = faults(rocblas("gfx1151"), "error", rules=requiring(kind), archs=archs)
    assert found == {("arch-missing", ROCBLAS)}


def test_own_and_fallback_shards_meet_a_requirement():
    assert faults(rocblas("gfx1151"), rules=requiring("half", "FP32"), archs="gfx1151") == set()


def test_only_promised_archs_must_have_the_types():
    tree = rocblas("gfx1151", "gfx1030")
    tree.put(f"{ROCBLAS}/TensileLibrary_Type_HH_gfx1030.dat", build.shard_index(0))
    assert faults(tree, "error", rules=requiring("f16"), archs="gfx1151") == set()


def test_a_required_type_with_no_tensile_data():
    assert faults(host("gfx1151"), rules=requiring("f16")) == {("arch-missing", ".")}


def test_a_master_that_is_not_lazy_may_have_any_type():
    tree = rocblas("gfx1151").put(f"{ROCBLAS}/TensileLibrary_lazy_gfx1151.dat", build.shard_index())
    assert ("arch-missing", ROCBLAS) in faults(tree, "note", rules=requiring("bf16"))


def test_a_trim_may_not_cut_a_required_type():
    result = sdkverify.trim(rocblas("gfx1151").zip(), rules=requiring("f16"), gemm="f32")
    assert summary(result, "error") == {("arch-missing", ROCBLAS)}


def test_a_later_file_replaces_the_required_types():
    assert faults(rocblas("gfx1151"), rules=[requiring("bf16"), requiring("f16")]) == set()


@pytest.mark.parametrize(("images", "is_sound"), [("0.13", True), ("0.12", False)])
def test_deployed_images_are_held_to_the_sdks_header(images, is_sound):
    app = Tree({"app.exe": user("aotriton_v2.dll")})
    result = sdkverify.deploy(
        app.tar(), from_=aotriton(images).put("lib/aotriton_v2.dll", user()).tar()
    )
    signature = SIGNATURE.removeprefix("lib/")
    assert signature in {file.path for file in result.added}
    assert summary(result, "error") == (set() if is_sound else {("version-mismatch", signature)})
