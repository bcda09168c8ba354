"""Linux symbols with no version: each that is certain to be undefined, and its look-alike."""

from pathlib import Path

import pytest

import sdkverify
from sdkverify.scan.manifest import read_manifest
from tests.support.elf import elf
from tests.support.tree import Tree

BLAS, HIP, TORCH = "librocblas.so.4", "libamdhip64.so.7", "libtorch_cpu.so"
GLIBC = {"libc.so.6": ["puts@GLIBC_2.2.5"]}
ADD, SUB = "_ZN2at4_ops3add4callEv", "_ZN2at4_ops3sub4callEv"
STUB = "_Z21__device_stub__kernelv"


def undefined(needs, *shipped, program=False, **options):
    """Return the path and the message of each dll-symbol of a module with these needs."""
    exports = {
        BLAS: ["rocblas_sgemm", "__hip_cuid_1", "__gnu_f2h_ieee"],
        TORCH: [ADD],
        "libown.so": ["own_old"],
    }
    tree = Tree({name: elf(exports[name], soname=name) for name in shipped})
    tree["user"] = elf(needs=needs, runpath="$ORIGIN", program=program)
    findings = sdkverify.verify(tree.tar(), **options).findings
    return [(f.path, f.message) for f in findings if f.check == "dll-symbol"]


def test_an_older_rocblas_is_named():
    message = "user needs rocblas_newer, which this library does not export"
    needs = {BLAS: ["rocblas_sgemm", "rocblas_newer"], HIP: ["hipMalloc"]}
    assert undefined(needs, BLAS) == [(BLAS, message)]
    assert undefined(needs) == []
    assert undefined(needs | {"libunknown.so": []}, BLAS) == []


def test_a_module_that_calls_hip_and_links_no_runtime():
    message = "needs hipSetDevice, which none of its libraries defines"
    assert undefined({"libc.so.6": ["hipSetDevice"]}) == [("user", message)]
    assert len(undefined({"libc.so.6": ["__hipRegisterFunction"]})) == 1
    assert undefined({"libhipblas.so.3": ["hipSetDevice"]}) == []
    assert undefined({TORCH: ["hipSetDevice"]}) == []


@pytest.mark.parametrize("symbol", ["PyErr_Occurred", "cos", "lua_call", "hippo_run", "own_new"])
def test_a_plugins_host_may_define_a_symbol(symbol):
    assert undefined({"libown.so": [symbol], **GLIBC}, "libown.so") == []


@pytest.mark.parametrize("symbol", ["gnu_dev_major", "__gnu_h2f_ieee"])
def test_a_library_does_not_own_what_its_toolchain_added(symbol):
    assert undefined({BLAS: [symbol]}, BLAS) == []


def test_a_program_has_no_host():
    needs = {"libown.so": ["own_old", "own_new"], **GLIBC}
    message = "needs own_new, which none of its libraries defines"
    assert undefined(needs, "libown.so", program=True) == [("user", message)]
    assert undefined(needs | {"libX11.so.6": []}, "libown.so", program=True) == []


@pytest.mark.parametrize(("symbol", "paths"), [(ADD, []), (SUB, [TORCH])])
def test_an_extension_for_another_torch(symbol, paths):
    torch = Tree({TORCH: elf([ADD], soname=TORCH)}).tar()
    needs = {TORCH: [symbol], "libatomic.so.1": []}
    assert [path for path, _ in undefined(needs, with_=torch)] == paths


def test_a_kernel_that_was_never_compiled():
    assert [path for path, _ in undefined({HIP: [STUB]})] == ["user"]
    both = Tree({"a.so": elf(needs={HIP: [STUB]}), "b.so": elf([STUB])})
    assert "dll-symbol" not in {f.check for f in sdkverify.verify(both.tar()).findings}


def lost(old, new):
    return sdkverify.diff(Tree(old).tar(), Tree(new).tar()).lost


def test_a_weak_export_is_lost_only_if_something_imports_it():
    def library(*exports, **options):
        return {"liba.so": elf(["f", *exports], soname="liba.so", **options)}

    user = {"b.so": elf(needs={"liba.so": ["g"]}, runpath="$ORIGIN")}
    assert lost(library("g"), library()) == ("1 export",)
    assert lost(library("g", weak=["g"]), library()) == ()
    assert lost(library("g", weak=["g"]) | user, library() | user) == ("liba.so's g",)


@pytest.mark.parametrize(
    ("name", "is_lost"), [("libz3.so.4", True), ("libz3-1a2b3c4d.so.4", False)]
)
def test_a_vendored_library_may_go_once_nothing_needs_it(name, is_lost):
    old = {"a.so": elf(needs={name: []}, runpath="$ORIGIN"), name: elf(["f"], soname=name)}
    assert lost(old, {"a.so": elf()}) == ((name,) if is_lost else ())
    assert lost(old, {"a.so": old["a.so"]}) != ()


def test_a_manifest_lists_each_export_once():
    tree = Tree({"a.so": elf(["first@V1", "second"]), "b.so": elf(["third"], weak=["third"])})
    archive = sdkverify.pack(tree.tar(), name="a.tar.gz").archives[0].path
    manifest = archive.removesuffix(".tar.gz") + ".manifest.json"
    text = Path(manifest).read_text()
    assert [text.count(f'"{name}"') for name in ("first", "second", "third")] == [1, 1, 1]
    exports = [module.exports for _, module in read_manifest(manifest).modules]
    assert exports == [("first", "second"), ("third",)]


@pytest.mark.parametrize(("glibc", "loss"), [("2.25", ()), ("2.34", ("machines with GLIBC_2.28",))])
def test_glibc_may_rise_up_to_the_tag(glibc, loss):
    def wheel(version):
        tag = {"a-1.dist-info/WHEEL": b"Tag: py3-none-manylinux_2_28_x86_64\n"}
        return {"a.so": elf(needs={"libc.so.6": [f"puts@GLIBC_{version}"]}), **tag}

    assert lost(wheel("2.17"), wheel(glibc)) == loss
