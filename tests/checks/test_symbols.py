"""Linux symbols with no version: each that is certain to be undefined, and its look-alike."""

import pytest

import sdkverify
from tests.support.elf import elf
from tests.support.tree import Tree

BLAS, HIP, TORCH = "librocblas.so.4", "libamdhip64.so.7", "libtorch_cpu.so"
GLIBC = {"libc.so.6": ["puts@GLIBC_2.2.5"]}
ADD, SUB = "_ZN2at4_ops3add4callEv", "_ZN2at4_ops3sub4callEv"
STUB = "_Z21__device_stub__kernelv"


def undefined(needs, *shipped, program=False, **options):
    """Return the path and the message of each dll-symbol of a module with these needs."""
    exports = {BLAS: ["rocblas_sgemm", "__hip_cuid_1"], TORCH: [ADD], "libown.so": ["own_old"]}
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
    assert undefined({"libhipblas.so.3": ["hipSetDevice"]}) == []
    assert undefined({TORCH: ["hipSetDevice"]}) == []


@pytest.mark.parametrize("symbol", ["PyErr_Occurred", "cos", "lua_call", "hippo_run", "own_new"])
def test_a_plugins_host_may_define_a_symbol(symbol):
    assert undefined({"libown.so": [symbol], **GLIBC}, "libown.so") == []


def test_a_program_has_no_host():
    needs = {"libown.so": ["own_old", "own_new"], **GLIBC}
    message = "needs own_new, which none of its libraries defines"
    assert undefined(needs, "libown.so", program=True) == [("user", message)]
    assert undefined(needs | {"libX11.so.6": []}, "libown.so", program=True) == []


@pytest.mark.parametrize(("symbol", "paths"), [(ADD, []), (SUB, [TORCH])])
def test_an_extension_for_another_torch(symbol, paths):
    torch = Tree({TORCH: elf([ADD], soname=TORCH)}).tar()
    assert [path for path, _ in undefined({TORCH: [symbol]}, with_=torch)] == paths


def test_a_kernel_that_was_never_compiled():
    assert [path for path, _ in undefined({HIP: [STUB]})] == ["user"]
    both = Tree({"a.so": elf(needs={HIP: [STUB]}), "b.so": elf([STUB])})
    assert "dll-symbol" not in {f.check for f in sdkverify.verify(both.tar()).findings}
