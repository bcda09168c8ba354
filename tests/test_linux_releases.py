"""Families, presets, `inspect`, `dlls`, `diff` and `init` on Linux releases."""

import functools
import io
import tarfile

import pytest

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.cli.commands import cli
from sdkverify.policy.rules import Rules
from sdkverify.report import render
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.scan.manifest import encode_manifest
from tests.support.build import ccob, pe, plain
from tests.support.elf import elf
from tests.support.tree import LINUX_APP, LINUX_SDK, Tree, fresh, member, rules, summary

DATA = "lib/hipblaslt/library"


def release(files, links=None, mode=0o755):
    """Return a tarball of files, and of symlinks given with their targets."""
    path = fresh(".tar")
    with tarfile.open(path, "w") as tar:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            info = member(f"r/{name}")
            info.size, info.mode = len(data), mode
            tar.addfile(info, io.BytesIO(data))
        for name, target in (links or {}).items():
            tar.addfile(member(f"r/{name}", tarfile.SYMTYPE, target))
    return path


@functools.cache
def _sample():
    with tarfile.open(LINUX_SDK) as tar:
        infos = {info.name.partition("/")[2]: info for info in tar}
        files = {name: tar.extractfile(i).read() for name, i in infos.items() if i.isfile()}
    return files, {name: info.linkname for name, info in infos.items() if info.issym()}


def sdk():
    """Return the sample SDK's files and links."""
    files, links = _sample()
    return Tree(files), dict(links)


def bitcode():
    names = ("ocml", "ockl", "opencl", "oclc_wavefrontsize64_on", "oclc_wavefrontsize64_off")
    return {f"amdgcn/bitcode/{name}.bc": Tree.sdk()["amdgcn/bitcode/ocml.bc"] for name in names}


def faults(source, **options):
    return summary(sdkverify.verify(source, **options))


def data_of(source):
    graph = Analysis(scan(source), Rules()).graph
    return {target for need in graph.by("data") for target in need.targets}


def losses(old, new):
    return [finding.message for finding in sdkverify.diff(old, new).findings]


def test_data_folder_in_another_case_is_not_found():
    files, links = sdk()
    moved = release(files.move(DATA, "lib/Hipblaslt/Library"), links)
    assert ("tensile-data", DATA) in faults(moved)


def test_master_in_another_case_is_not_found():
    files, links = sdk()
    files.move("TensileLibrary_lazy_gfx1151", "tensilelibrary_lazy_gfx1151")
    master = f"{DATA}/gfx1151/TensileLibrary_lazy_gfx1151.dat"
    assert ("tensile-index", master) in faults(release(files, links))


def test_data_folder_is_found_through_a_link():
    files, links = sdk()
    linked = release(files.move(DATA, "share/gemm"), links | {DATA: "../../share/gemm"})
    assert faults(linked, archs="gfx1150,gfx1151,gfx1201") == set()


@pytest.mark.parametrize(
    ("program", "links"), [("clang", {}), ("clang-19", {}), ("llvm", {"bin/clang++": "llvm"})]
)
@pytest.mark.parametrize("has_headers", [True, False])
def test_clang_needs_its_headers(program, links, has_headers):
    files = bitcode()
    files |= {f"bin/{program}": elf(program=True), "share/clang/stddef.h": "//"}
    if has_headers:
        links = links | {"lib/clang/19/include": "../../../share/clang"}
    expected = set() if has_headers else {("toolchain-incomplete", "lib/clang")}
    assert faults(release(files, links)) == expected


@pytest.mark.parametrize(
    ("included", "severities"),
    [('"math.h"', []), ('"hip_runtime.h"', []), ("<hip/hip_runtime.h>", ["error"])],
)
def test_what_an_unused_header_lacks(included, severities):
    files = bitcode()
    files |= {"bin/tool": elf(program=True), "include/hip/detail/old.h": f"#include {included}"}
    assert [f.severity for f in sdkverify.verify(release(files)).findings] == severities


def test_what_a_header_lacks_that_a_public_one_includes():
    files = bitcode() | {"bin/tool": elf(program=True)}
    files["include/hip/hip_fp8.h"] = "#include <hip/detail/old.h>"
    files["include/hip/detail/old.h"] = '#include "gone.h"'
    (finding,) = sdkverify.verify(release(files)).findings
    assert (finding.severity, finding.path) == ("warning", "include/hip/detail/gone.h")


@pytest.mark.parametrize(
    ("library", "data", "is_read"),
    [
        ("libMIOpen.so.1.0", "lib/libMIOpenCKGroupedConv_gfx1151.so", True),
        ("libMIOpen.so.1.0", "share/miopen/db/gfx1151_20.db", True),
        ("libMIOpen.so.1.0", "share/MIOpen/db/gfx1151_20.db", False),
        ("librocfft.so.0.1", "lib/rocfft/1.0.31/rocfft_rtc_helper", True),
        ("librocfft.so.0.1", "lib/rocfft_kernel_cache.db", True),
        ("librocfft.so.0.1", "lib/RocFFT_kernel_cache.db", False),
        ("libhipdnn_backend.so", "lib/hipdnn_plugins/engines/libmiopen_plugin.so", True),
        ("libhipdnn_backend.so", "lib/hipdnn_plugins/Engines/libmiopen_plugin.so", False),
        ("libmigraphx.so.2.0", "lib/migraphx/lib/libmigraphx_gpu.so.2.0", True),
    ],
)
def test_library_finds_its_files(library, data, is_read):
    source = release({f"lib/{library}": elf(), data: "data" if data.endswith(".db") else elf()})
    assert data_of(source) == ({data} if is_read else set())


def test_a_sibling_that_the_loader_cannot_find():
    files = {"lib/libmigraphx.so.2.0": elf(), "lib/libmigraphx_ref.so.2.0": elf()}
    for folder, faults in (("lib", 0), ("bin", 1)):
        result = sdkverify.verify(release(files | {f"{folder}/libmigraphx_gpu.so.2.0": elf()}))
        assert [check for check, _ in summary(result)].count("library-data") == faults


def test_absent_sibling_is_named_without_a_version():
    solver = {"lib/librocsolver.so.0.3.60303": elf(["rocsolver_create_rfinfo"])}
    app = {"lib/a.so": elf(needs={"libc.so.6": ["rocsolver_create_rfinfo"]})}
    result = sdkverify.verify(release(solver | app))
    assert ("library-data", "lib/librocsparse.so") in summary(result, "warning")


@pytest.mark.parametrize(("library", "doubts"), [({"a.so": elf()}, 0), ({"a.dll": pe()}, 1)])
def test_compressed_gfx906_is_doubted_only_on_windows(library, doubts):
    result = sdkverify.verify(release({"k.co": ccob(plain("gfx906"))} | library))
    assert sum("gfx906 probably" in finding.message for finding in result.findings) == doubts


@pytest.mark.parametrize(("minor", "mismatches"), [(16, 0), (15, 1)])
def test_runtime_is_of_the_release_in_its_name(minor, mismatches):
    files = {"lib/libamdhip64.so.7.16.0": elf(), "share/hip/version": f"7.{minor}.0"}
    assert [check for check, _ in faults(release(files))] == ["version-mismatch"] * mismatches


def test_rules_for_signatures_and_suffixes_leave_linux_alone():
    policy = rules('[dlls]\nsigned = ["lib/*", "*.dll"]\nsuffixed = ["hiprtc"]')
    assert faults(LINUX_SDK, rules=policy) == set()


CONFIG = """if(WIN32)
  set_and_check(HIPCC "${CMAKE_CURRENT_LIST_DIR}/../../../bin/hipcc.bat")
  set(ROOT "C:/build/hip")
else()
  include("${CMAKE_CURRENT_LIST_DIR}/amd.cmake")
endif()"""
INCLUDED = 'if(UNIX)\nset_and_check(HIPCC "${CMAKE_CURRENT_LIST_DIR}/../../../bin/hipcc")\nendif()'


@pytest.mark.parametrize(
    ("program", "expected"), [("hipcc", set()), ("other", {("cmake-target", "bin/hipcc")})]
)
def test_cmake_takes_its_linux_branches(program, expected):
    files = {"lib/cmake/hip/hip-config.cmake": CONFIG, "lib/cmake/hip/amd.cmake": INCLUDED}
    assert faults(release(files | {f"bin/{program}": elf(program=True)})) == expected


@pytest.mark.parametrize(
    ("folder", "prefix", "is_fault"),
    [
        ("usr/lib/x86_64-linux-gnu", "/opt/rocm/hip", False),
        ("usr/lib/x86_64-linux-gnu", "/home/me/hip", True),
        ("lib", "/opt/rocm/hip", True),
    ],
)
def test_opt_rocm_is_no_fault_in_a_tree_for_the_root(folder, prefix, is_fault):
    source = release({f"{folder}/liba.so": elf(), f"{folder}/a.pc": f"prefix={prefix}"})
    assert (("absolute-path", f"{folder}/a.pc") in faults(source)) == is_fault


@pytest.mark.parametrize("path", ["run", "lib/liba.so", "lib/liba.so.1"])
def test_app_preset_takes_any_binary(path):
    assert faults(release({path: elf(program=path == "run")}), rules="app") == set()


def test_runtime_preset_drops_only_what_builds_need():
    dropped = sdkverify.trim(LINUX_SDK, rules="runtime").dropped
    assert {file.path.split("/")[0] for file in dropped} == {"include", "share"}


def test_therock_preset_asks_for_linux_names():
    assert {path for _, path in faults(LINUX_SDK, rules="therock") if "cmake" not in path} == {
        "lib/llvm/bin/clang",
        "lib/llvm/bin/lld",
        "lib/llvm/bin/clang-offload-bundler",
        "lib/llvm/amdgcn/bitcode/**",
        "lib/llvm/lib/clang/**",
    }


def test_therock_preset_needs_hiprtc_on_linux_too():
    found = faults(release({"lib/liba.so": elf()}), rules="therock")
    assert {path for check, path in found if check == "required-export"} == {"lib/libhiprtc.so*"}


def plugin(rocm=7, glibc="2.28", glibcxx="3.4.21"):
    needs = {
        f"libamdhip64.so.{rocm}": [],
        f"libhipblas.so.{rocm - 4}": [],
        "libc.so.6": [f"open@GLIBC_{glibc}"],
        "libstdc++.so.6": [f"_Znwm@GLIBCXX_{glibcxx}"],
    }
    return release({"lib/libplugin.so": elf(needs=needs)})


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_inspect_says_what_the_machine_needs(form):
    report = render(sdkverify.inspect(plugin()), form).replace("\\", "")
    assert "Linux with HIP 7, glibc 2.28 or newer, a libstdc++ that has GLIBCXX_3.4.21" in report


@pytest.mark.parametrize(
    "row",
    ["2 system libraries import Linux", "libhipblas.so.3 import the user's machine (HIP 7)"],
)
def test_libs_says_who_supplies_each(row):
    assert row in " ".join(render(sdkverify.libs(plugin()), "text").split())


def test_libs_is_a_command():
    assert cli.main(["libs", str(LINUX_APP)], standalone_mode=False) == 0


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"glibc": "2.34"}, ["now needs GLIBC_2.34, and needed GLIBC_2.28"]),
        ({"glibc": "2.4"}, []),
        ({"glibcxx": "3.4.30"}, ["now needs GLIBCXX_3.4.30, and needed GLIBCXX_3.4.21"]),
        ({"rocm": 6}, ["now needs HIP 6 from the user's machine, and needed HIP 7"]),
    ],
)
def test_diff_of_what_the_machine_needs(change, expected):
    assert losses(plugin(), plugin(**change)) == expected


def foo(version, link=True, exports=("f@FOO_1", "g@FOO_2"), folder="lib"):
    soname = f"libfoo.so.{version[0]}"
    files = {f"{folder}/libfoo.so.{version}": elf(exports, soname=soname)}
    return release(files, {f"{folder}/{soname}": f"libfoo.so.{version}"} if link else {})


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"version": "1.3"}, []),
        ({"version": "1.3", "folder": "lib64"}, []),
        ({"version": "2.0"}, ["its SONAME changed from libfoo.so.1 to libfoo.so.2"]),
        ({"version": "1.2", "link": False}, ["no longer ships under its SONAME, libfoo.so.1"]),
        (
            {"version": "1.3", "exports": ("f@FOO_1", "g@FOO_1")},
            ["no longer defines the symbol version FOO_2"],
        ),
    ],
)
def test_diff_of_a_library(new, expected):
    assert losses(foo("1.2"), foo(**new)) == expected


def vendored(digest, version):
    name = f"libfoo-{digest}.so.{version}"
    return release({f"a.libs/{name}": elf(soname=name)})


def test_another_auditwheel_hash_is_no_loss():
    assert losses(vendored("0123abcd", "1.2"), vendored("4567cdef", "1.3")) == []


def test_the_major_that_went_is_the_one_lost():
    one, two = elf(soname="libfoo.so.1"), elf(soname="libfoo.so.2")
    old = release({"lib/libfoo.so.1.0": one, "lib/libfoo.so.2.0": two})
    assert losses(old, release({"lib/libfoo.so.2.1": two})) == ["no longer ships libfoo.so.1.0"]


def test_link_to_a_program_is_a_program():
    files = {"bin/clang": elf(program=True)}
    old = release(files, {"bin/clang++": "clang"})
    assert losses(old, release(files)) == ["no longer ships the program clang++"]


def test_program_that_became_a_link_is_not_lost():
    new = release({"bin/llvm": elf(program=True)}, {"bin/clang": "llvm"})
    assert losses(release({"bin/clang": elf(program=True)}), new) == []


def test_another_link_is_a_change():
    files = {"lib/liba.so.1": elf()}
    new = release(files, {"lib/liba.so": "liba.so.1"})
    assert not sdkverify.diff(release(files), new, fail_on_change=True).ok


def manifest_of(source):
    path = fresh(".manifest.json")
    path.write_bytes(
        encode_manifest(scan(source, reader=Reader(digests=True)), "r.tar", 1, "0" * 64)
    )
    return path


def test_manifest_equals_its_archive():
    assert sdkverify.diff(manifest_of(LINUX_SDK), LINUX_SDK, fail_on_change=True).findings == ()


def test_lost_execute_bit_is_new_against_a_manifest():
    files = {"bin/app": elf(program=True)}
    (loss,) = losses(manifest_of(release(files)), release(files, mode=0o644))
    assert loss.startswith("now fails exec-bit")


def versioned(minor, digest, without=None):
    files = {
        f"bin/clang-{minor + 17}": elf(program=True),
        f"lib/libLLVM-{minor + 17}.so": elf(),
        f"lib/libfoo.so.1.{minor}": elf(soname="libfoo.so.1", exec_stack=True),
        f"lib/libfoo.so.2.{minor}": elf(soname="libfoo.so.2"),
        f"lib/libbar-{digest}.so.3.{minor}": elf(needs={"libother.so.4": []}),
    }
    return release({path: data for path, data in files.items() if path != without})


def test_draft_fits_the_next_version():
    draft = rules(sdkverify.init(versioned(2, "0123abcd")).rules)
    assert faults(versioned(3, "4567cdef"), rules=draft) == set()


@pytest.mark.parametrize("lost", ["bin/clang-20", "lib/libLLVM-20.so", "lib/libfoo.so.2.3"])
def test_draft_guards_each_binary(lost):
    draft = rules(sdkverify.init(versioned(2, "0123abcd")).rules)
    found = faults(versioned(3, "4567cdef", without=lost), rules=draft)
    assert [check for check, _ in found] == ["required-file"]
