"""Linux layouts in which a library or its data lies elsewhere than usual."""

import tarfile

import pytest

import sdkverify
from sdkverify.scan import scan
from tests.support import build
from tests.support.elf import elf
from tests.support.tree import Tree, member, summary
from tests.writing.test_deploy_linux import (
    COMGR,
    CXX,
    HIP,
    HSA,
    deployed,
    module,
    program,
    rocm,
    wheel_of,
)

MULTIARCH = "lib/x86_64-linux-gnu"
BLAS, DEBIANS, USUAL = "librocblas.so.4", "rocblas/4.4.1/library", "rocblas/library"
ROCBLAS = elf(["rocblas_sgemm"], soname=BLAS, strings=[f"/{DEBIANS}"])
USER = {"bin/app": program(BLAS, runpath="$ORIGIN/../lib")}


def faults(source):
    return {
        (check, path) for check, path in summary(sdkverify.verify(source)) if check != "exec-bit"
    }


def data(folder, *archs):
    """rocBLAS's Tensile files, in another folder."""
    files = build.rocblas(Tree(), *archs).remove("*.dll", "*.txt")
    return {f"{folder}/{path.rpartition('/')[2]}": content for path, content in files.items()}


@pytest.mark.parametrize(
    ("prefix", "runpath", "expected"),
    [
        ("", f"$ORIGIN/../{MULTIARCH}", {("dll-unreachable", f"{MULTIARCH}/libb.so")}),
        ("", None, set()),
        ("usr/", f"$ORIGIN/../{MULTIARCH}", set()),
    ],
    ids=["relocatable", "over /usr", "over /"],
)
def test_a_multiarch_folder_is_the_systems_unless_origin_leads_there(prefix, runpath, expected):
    files = {
        "bin/app": program("liba.so", runpath=runpath),
        f"{MULTIARCH}/liba.so": module("libb.so"),
        f"{MULTIARCH}/libb.so": module(),
    }
    tree = Tree({prefix + path: file for path, file in files.items()})
    assert faults(tree.directory()) == faults(tree.tar("" if prefix else "app/")) == expected


@pytest.mark.parametrize("prefix", ["", "usr/"])
def test_what_is_added_to_a_multiarch_folder_is_found_by_run_paths(prefix):
    home = prefix + MULTIARCH
    app = {
        f"{prefix}bin/app": program("liba.so", runpath=f"$ORIGIN/../{MULTIARCH}"),
        f"{home}/liba.so": module(HIP, runpath="$ORIGIN"),
        "README": b"text",
    }
    _, edits = deployed(app, rocm({HSA: {}}, runpath=None))
    assert edits == {f"{home}/{HIP}": "$ORIGIN"}


def test_a_program_with_no_run_path_gets_one_to_its_multiarch_folder():
    app = {"bin/app": program("liba.so"), f"{MULTIARCH}/liba.so": module(HIP, runpath="$ORIGIN")}
    assert deployed(app)[1] == {"bin/app": f"$ORIGIN/../{MULTIARCH}"}


def test_no_folder_of_a_wheel_or_an_appdir_is_the_systems():
    files = {"usr/bin/app": program("liba.so"), f"usr/{MULTIARCH}/liba.so": module()}
    unreachable = {("dll-unreachable", f"usr/{MULTIARCH}/liba.so")}
    start = member("rocm/AppRun", tarfile.SYMTYPE, "usr/bin/app")
    assert faults(wheel_of(files)) == faults(Tree(files).tar(extra=[start])) == unreachable


OPENER = {"libc.so.6": ["dlopen@GLIBC_2.34"]}


def test_a_plugin_does_not_rely_on_a_program_that_may_not_be_its_host():
    app = {"bin/tool": program(HIP), "lib/plugins/p.so": module(HIP)}
    sdk = rocm({HSA: {"needs": OPENER}})
    assert deployed(app, sdk)[1] == {"bin/tool": "$ORIGIN/../lib", "lib/plugins/p.so": "$ORIGIN/.."}


def test_a_plugin_may_rely_on_the_rpath_that_its_host_was_linked_with():
    host = elf(needs=OPENER, program=True, rpath="$ORIGIN/../lib")
    app = {"bin/host": host, "lib/plugins/p.so": module(HIP)}
    assert deployed(app)[1] == {}


def test_no_entry_leads_out_of_the_tree_before_one_that_serves():
    link = member("rocm/p.so", tarfile.SYMTYPE, "lib/plugins/p.so")
    app = Tree({"lib/plugins/p.so": module(HIP), f"lib/{HIP}": module(soname=HIP)})
    result = sdkverify.pack(app.tar(extra=[link]), from_=rocm(), name="a.tar.gz", verify=False)
    assert scan(result.archive.path).module("p.so").run_path == ("$ORIGIN/lib", "$ORIGIN/..")


def test_a_libstdcxx_that_another_program_loads_serves_the_sdk_too():
    app = {
        "bin/app": program(CXX, HIP),
        "bin/tool": program(CXX, runpath="$ORIGIN/../lib:$ORIGIN/../own"),
        f"own/{CXX}": module(soname=CXX),
    }
    added, edits = deployed(app)
    assert f"lib/{CXX}" not in added
    assert edits == {"bin/app": "$ORIGIN/../own:$ORIGIN/../lib"}


def test_each_library_of_a_wheel_loads_by_itself():
    wheel = wheel_of({"pkg/tool": program("liba.so", HIP), "pkg/liba.so": module(HIP)})
    archive = sdkverify.pack(wheel, from_=rocm(), archive="wheel", strict=True).archive
    assert scan(archive.path).module("pkg/liba.so").run_path == ("$ORIGIN/../my_pkg.libs",)


def test_a_plugin_loads_through_a_link_in_another_folder():
    link = member("rocm/lib/plugins/p.so", tarfile.SYMTYPE, "../p.so")
    app = Tree({"lib/p.so": module(HIP, runpath="$ORIGIN"), "README": b"x"}).tar(extra=[link])
    archive = sdkverify.pack(app, from_=rocm(), name="a.tar.gz", strict=True).archive
    assert scan(archive.path).module("lib/p.so").run_path == ("$ORIGIN", "$ORIGIN/..")


def test_in_place_an_added_library_must_be_found_by_a_plugin_too():
    folder = Tree({"lib/p.so": module(HIP), "README": b"x"}).directory()
    result = sdkverify.deploy(folder, from_=rocm(), in_place=True)
    assert summary(result, "error") == {("dll-unreachable", f"lib/{HIP}")}


@pytest.mark.parametrize(("runpath", "is_added"), [(None, True), ("$ORIGIN/../other", False)])
def test_only_a_libstdcxx_that_is_loaded_keeps_the_sdks_out(runpath, is_added):
    app = {"bin/app": program(CXX, HIP, runpath=runpath), f"other/{CXX}": module(soname=CXX)}
    added, _ = deployed(app)
    assert any(path.endswith(CXX) for path in added) == is_added


@pytest.mark.parametrize(
    ("needs", "new"), [(["libmpi.so.40"], ("$ORIGIN", "/opt/mpi/lib")), ([], ("$ORIGIN",))]
)
def test_the_way_to_an_external_library_stays(needs, new):
    app = Tree(
        {"app": program(HIP, *needs, runpath="/home/me/lib:/opt/mpi/lib:/opt/rocm/lib")}
    ).tar()
    assert sdkverify.deploy(app, from_=rocm(), external="libmpi*", out="out").ok
    assert scan("out").module("app").run_path == new


@pytest.mark.parametrize(("needs", "new"), [(OPENER, "$ORIGIN/../lib/plugins"), ({}, "$ORIGIN")])
def test_the_way_to_a_programs_own_plugins_stays(needs, new):
    host = elf(needs=needs, program=True, runpath="/home/me/app/lib/plugins")
    app = {"bin/host": host, "lib/plugins/p.so": module(HIP, runpath="$ORIGIN")}
    assert deployed(app)[1] == {"bin/host": new}


def test_the_added_libraries_are_no_plugins_to_a_second_deploy():
    tool = elf(needs={**OPENER, "libmpi.so.40": []}, program=True, runpath="/opt/mpi/lib")
    app = Tree({"bin/app": program(HIP), "bin/tool": tool, "README": b"x"})
    options = {"from_": rocm(), "external": "libmpi*"}
    assert sdkverify.deploy(app.tar(), out="out", **options).ok
    assert sdkverify.deploy("out", **options).rewritten == ()


def test_the_files_of_add_keep_their_places_beside_a_second_sdk():
    files = {"libextra.so.1": module(), "llvm/bin/tool": program(), "llvm/lib/libx.so": module()}
    sdks = [rocm({"include/a.h": b"int a;"}), Tree(files).tar()]
    added, _ = deployed({"bin/app": program(HIP)}, sdks, add=["include/**", "llvm/**"])
    assert {"include/a.h", "llvm/bin/tool", "llvm/lib/libx.so"} <= added


def test_the_libraries_of_two_sdks_share_one_folder():
    hsa = elf(soname=HSA, needs={"libextra.so.1": []})
    sysroot = Tree({f"usr/{MULTIARCH}/libextra.so.1": elf(soname="libextra.so.1")}).tar()
    prefix = Tree({f"lib/{HSA}": hsa}).tar()
    added, edits = deployed({"bin/app": program(HSA)}, [prefix, sysroot])
    assert added == {f"lib/{HSA}", "lib/libextra.so.1"}
    assert edits == {"bin/app": "$ORIGIN/../lib"}


def test_a_second_deploy_in_place_adds_no_second_runtime():
    sdk = rocm({COMGR: {"strings": ["libamdhip64.so"]}})
    folder = Tree({"bin/app": program(HIP, runpath="$ORIGIN/../lib")}).directory()
    first, second = (sdkverify.deploy(folder, from_=sdk, in_place=True) for _ in range(2))
    assert [file.path for file in first.added if "amdhip" in file.path] == [f"lib/{HIP}"]
    assert (second.ok, second.added) == (True, ())


def test_a_copied_rocblas_gets_its_data_where_it_reads_it():
    sdk = Tree({f"lib/{BLAS}": ROCBLAS} | data(f"lib/{DEBIANS}", "gfx1030", "gfx1100"))
    app = USER | {f"lib/{BLAS}": ROCBLAS} | data(f"lib/{DEBIANS}", "gfx1030")
    assert deployed(app, sdk.tar(), archs="gfx1030")[0] == set()
    assert deployed(app, sdk.tar(), archs="gfx1030,gfx1100")[0] == sdk.keys() - app.keys()


@pytest.mark.parametrize(
    ("folder", "expected"),
    [(DEBIANS, {("tensile-data", f"lib/{USUAL}")}), ("rocblas/4.4.1", set())],
)
def test_an_empty_folder_that_rocblas_names_hides_its_data(folder, expected):
    files = USER | {f"lib/{BLAS}": ROCBLAS, f"lib/{folder}/": b""}
    assert faults(Tree(files | data(f"lib/{USUAL}", "gfx1030")).tar()) == expected


@pytest.mark.parametrize(
    ("folder", "expected"), [("store", {("tensile-data", f"lib/{USUAL}")}), ("lib", set())]
)
def test_rocblas_looks_beside_the_link_that_loads_it(folder, expected):
    files = USER | {f"store/{BLAS}.4": ROCBLAS} | data(f"{folder}/{USUAL}", "gfx1030")
    link = member(f"rocm/lib/{BLAS}", tarfile.SYMTYPE, f"../store/{BLAS}.4")
    assert faults(Tree(files).tar(extra=[link])) == expected
