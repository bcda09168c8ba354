"""Linux layouts in which a library or its data lies elsewhere than usual."""

import tarfile

import pytest

import sdkverify
from tests.support import build
from tests.support.elf import elf
from tests.support.tree import Tree, member, summary
from tests.writing.test_deploy_linux import COMGR, HIP, HSA, deployed, module, program, rocm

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
