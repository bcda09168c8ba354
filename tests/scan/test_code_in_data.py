"""GPU code among a module's data counts for its archs, and is never rewritten."""

import struct

import pytest

import sdkverify
from sdkverify.base import limits
from sdkverify.base.buffers import CHUNK
from sdkverify.scan import scan
from tests.support.build import ccob, code, fat, labelled, pe, plain
from tests.support.elf import elf
from tests.support.tree import Tree, fresh

RAW, PLAIN = code("gfx942"), plain("gfx90a", "gfx1100")


def windows(data, registered=(), name="app"):
    sections = {".rdata2": data, **(fat(plain(*registered)) if registered else {})}
    return Tree({f"{name}.dll": pe(["f"], sections=sections)})


def linux(data, registered=(), name="app"):
    sections = {".rodata.gpu": data, **({".hip_fatbin": plain(*registered)} if registered else {})}
    return Tree({f"lib{name}.so": elf(["f"], sections=sections)})


on_both = pytest.mark.parametrize("module", [windows, linux])


def found_in(source):
    (file,) = scan(source).files
    assert file.error is None
    return [(b.container, b.size, *(entry.arch for entry in b.entries)) for b in file.code_in_data]


def findings(result, check):
    return [(f.severity, f.message) for f in result.findings if f.check == check]


@on_both
@pytest.mark.parametrize("form", [Tree.directory, Tree.tar])
def test_each_container_is_found_once(module, form):
    packed = ccob(plain("gfx1201"))
    tree = module(b"text\0" + RAW + b"x" + PLAIN + packed + RAW)
    assert found_in(form(tree)) == [
        ("elf", len(RAW), "gfx942"),
        ("bundle", len(PLAIN), "gfx90a", "gfx1100"),
        ("ccob", len(packed), "gfx1201"),
        ("elf", len(RAW), "gfx942"),
    ]


@pytest.mark.parametrize("offset", [CHUNK - 5000, CHUNK - 10, CHUNK, CHUNK + 10])
def test_code_between_two_windows_is_found_once(offset):
    tree = linux(bytes(offset) + PLAIN)
    assert found_in(tree.directory()) == [("bundle", len(PLAIN), "gfx90a", "gfx1100")]


@pytest.mark.parametrize(("name", "build"), [("a.dll", pe), ("liba.so", elf)])
def test_writable_data_is_searched_for_code_but_not_for_names(name, build):
    tree = Tree({name: build(["f"], sections={".data": b"\0b.dll\0libb.so\0" + RAW})}).directory()
    assert found_in(tree) == [("elf", len(RAW), "gfx942")]
    assert {"b.dll", "libb.so"}.isdisjoint(scan(tree).files[0].module.named_libraries)
    assert found_in(Tree({name: build(sections={".data": RAW[:64]})}).directory()) == []


LOOK_ALIKES = {
    "strings": b"__CLANG_OFFLOAD_BUNDLE__\0CCOB\0\x7fELF\0",
    "magic before zeros": b"__CLANG_OFFLOAD_BUNDLE__" + bytes(64) + b"CCOB\2\0\1\0" + bytes(64),
    "a header to fill in": RAW[:64],
    "a table alone": PLAIN[:4096],
    "a bundle for no GPU": plain(other=b"text"),
    "a graphics shader": RAW[:7] + b"\x41" + RAW[8:],
    "an object file": RAW[:16] + struct.pack("<H", 1) + RAW[18:],
    "a host library": elf(["f"]),
}


@on_both
@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_look_alike_is_neither_code_nor_damage(module, kind):
    assert found_in(module(LOOK_ALIKES[kind]).directory()) == []


@on_both
@pytest.mark.parametrize("name", ["amdhip64", "hsa-runtime64", "amd_comgr", "amdocl64"])
def test_built_in_code_of_a_runtime_does_not_count(module, name):
    assert found_in(module(RAW, name=name).directory()) == []


@on_both
def test_it_serves_its_archs_and_no_others(module):
    tree = module(RAW + PLAIN).directory()
    result = sdkverify.verify(tree, archs=["gfx942", "gfx1100"], deep=True)
    assert findings(result, "arch-missing") == []
    assert (result.examined.bundles, result.kernels) == (2, 9)
    assert findings(sdkverify.verify(tree, archs=["gfx1201"]), "arch-missing") == [
        ("error", "nothing in the tree has device code for gfx1201")
    ]
    assert [row.container for row in sdkverify.bundles(tree).bundles] == ["elf", "bundle"]


@on_both
def test_it_lacks_an_arch_that_the_registered_code_has(module):
    tree = module(RAW, registered=["gfx942", "gfx1100"]).directory()
    assert findings(sdkverify.verify(tree, archs=["gfx942", "gfx1100"]), "arch-missing") == [
        ("warning", "its data has GPU code for gfx942, not gfx1100")
    ]


@on_both
def test_it_does_not_make_up_for_the_registered_code(module):
    tree = module(RAW, registered=["gfx1100"]).directory()
    assert findings(sdkverify.verify(tree, archs=["gfx942"]), "arch-missing") == [
        ("error", "has no device code for gfx942; holds only gfx1100")
    ]


def test_modules_in_a_folder_for_each_arch():
    archs = ["gfx942", "gfx1100"]
    tree = Tree({f"{arch}/libapp.so": linux(code(arch))["libapp.so"] for arch in archs})
    assert findings(sdkverify.verify(tree.directory(), archs=archs), "arch-missing") == []


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("hipv4-amdgcn-amd-amdhsa--gfx942", []),
        ("openmp-amdgcn-amd-amdhsa--gfx942", []),
        ("hipv4-amdgcn-amd-amdhsa--", [("bundle-entry", "warning")]),
        ("hipv4-amdgcn-amd-amdhsa--gfx90a", [("arch-mismatch", "error")]),
    ],
)
def test_the_labels_of_its_entries_are_judged(label, expected):
    result = sdkverify.verify(linux(labelled(label, RAW)).directory())
    assert [(f.check, f.severity) for f in result.findings] == expected


def test_damaged_content_is_reported():
    result = sdkverify.verify(linux(ccob(PLAIN, digest=b"12345678")).directory())
    (error,) = (f for f in result.findings if f.severity == "error")
    assert "does not match the hash" in error.message


def test_number_of_code_objects_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "BUNDLES_PER_FILE", 2)
    (file,) = scan(linux(RAW * 3).directory()).files
    assert file.error == "it has more bundles or code objects than the limit for one file"


def test_diff_sees_a_lost_arch():
    old, new = linux(RAW + code("gfx1100")).directory(), linux(RAW).directory()
    assert any("gfx1100" in finding.message for finding in sdkverify.diff(old, new).findings)


@on_both
def test_shrink_leaves_it_alone_and_says_so(module):
    tree, out = module(PLAIN), fresh()
    result = sdkverify.trim(tree.tar(), archs=["gfx90a"], shrink=True, assume_zstd=True, out=out)
    assert findings(result, "shrink-skipped") == [
        ("note", "the GPU code in its data is left alone, since the file itself reads it")
    ]
    assert Tree.read(out) == tree
