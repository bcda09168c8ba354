"""What deploy must not edit, must not leave out, and must not take."""

import pytest

import sdkverify
from tests.support import modules
from tests.support.build import code, fat, hip_runtime, pe, plain, user
from tests.support.tree import ARCHS, Tree, fresh, summary

# Its marker leads out of an application that has it at the top.
SPLIT_DLL = modules.split_module("rand", "../.kpack/rand_@GFXARCH@.kpack")
SPLIT_SDK = {
    **hip_runtime("bin/", kpack=True),
    "bin/rand.dll": SPLIT_DLL,
    ".kpack/rand_gfx1151.kpack": modules.kpack("gfx1151", "rand"),
}
EXE = user("amdhip64_7.dll", archs=["gfx1151"])


def test_in_place_never_edits_the_applications_own_dll():
    folder = Tree({"a.exe": EXE, "rand.dll": SPLIT_DLL}).directory()
    result = sdkverify.deploy(folder, from_=Tree(SPLIT_SDK).tar(), in_place=True)
    assert Tree.read(folder)["rand.dll"] == SPLIT_DLL
    assert {check for check, _ in summary(result, "error")} == {"kpack-missing"}


def test_a_copy_of_the_applications_own_dll_is_repointed():
    folder = Tree({"a.exe": EXE, "rand.dll": SPLIT_DLL}).directory()
    result = sdkverify.deploy(folder, from_=Tree(SPLIT_SDK).tar(), out=(out := fresh()))
    assert result.ok, result.findings
    assert summary(sdkverify.verify(out)) == set()


def test_in_place_repoints_a_dll_that_it_adds():
    folder = Tree({"a.exe": EXE}).directory()
    result = sdkverify.deploy(folder, from_=Tree(SPLIT_SDK).tar(), add="rand.dll", in_place=True)
    assert result.ok, result.findings
    assert Tree.read(folder)["rand.dll"] != SPLIT_DLL


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({"gfx1151": code("gfx1151")}, ["gfx1151"]),
        ({"gfx1151": code("gfx1151"), "amdgcnspirv": b"\x03\x02\x23\x07" + bytes(60)}, ARCHS),
    ],
    ids=["named", "named-and-spirv"],
)
def test_spirv_gets_the_data_of_every_arch(sdk, entries, expected):
    exe = pe(imports={"hipblaslt.dll": ["hipblasLtMatmul"]}, sections=fat(plain(**entries)))
    result = sdkverify.deploy(Tree({"a.exe": exe}).tar(), from_=sdk.tar())
    data = [file.path for file in result.added if "library/" in file.path]
    assert sorted({path.split("/")[2] for path in data}) == expected


@pytest.mark.parametrize("machine", ["x64", "x86"])
def test_the_dll_of_the_importers_machine_is_taken(machine):
    dlls = {f"{each}/z.dll": pe(["f"], machine=each) for each in ("x64", "x86")}
    app = Tree({"a.exe": user("z.dll", machine=machine)})
    result = sdkverify.deploy(app.tar(), from_=Tree(dlls).tar())
    assert [file.source for file in result.added] == [f"{machine}/z.dll"]


def test_a_dll_of_another_machine_is_not_taken():
    sdk = Tree({"bin/z.dll": pe(["f"], machine="x86"), "README": b""})
    result = sdkverify.deploy(Tree({"a.exe": user("z.dll")}).tar(), from_=sdk.tar())
    assert result.added == ()
    assert {check for check, _ in summary(result, "error")} == {"dll-missing"}
