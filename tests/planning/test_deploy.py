"""Single decisions of a deploy: what it takes, where that goes, and which damage it survives."""

import pytest

import sdkverify
from tests.support import build, modules
from tests.support.build import pe, user
from tests.support.tree import LIBRARY, MASTER, Tree, rules, summary

EXE = user("amdhip64_7.dll")


def added(app, sdk, **options):
    result = sdkverify.deploy(Tree(app).zip(), from_=Tree(sdk).zip(), **options)
    return {file.path for file in result.added}


def copied_by_hand(sdk):
    """Return an application that has the SDK's hipBLASLt, with the data of one arch."""
    wanted = ("bin/hipblaslt.dll", f"{LIBRARY}/gfx1151/")
    files = {path: content for path, content in sdk.items() if path.startswith(wanted)}
    return Tree({"bin/a.exe": user("hipblaslt.dll"), "README": b"", **files})


def test_suffixes_are_judged_by_the_version_of_the_sdk(sdk):
    sdk.move("amd_comgr0716", "amd_comgr0715").patch("bin/amdhip64_7.dll", "r0716", "r0715")
    suffixed = rules('dlls.suffixed = ["amd_comgr"]')
    result = sdkverify.pack(Tree({"a.exe": EXE}).zip(), from_=sdk.zip(), rules=suffixed)
    assert summary(result) == {("dll-suffix", "amd_comgr0715.dll")}


@pytest.mark.parametrize(("tail", "is_completed"), [("", True), ("another build", False)])
def test_only_the_sdks_own_build_of_a_dll_gets_the_rest_of_its_data(sdk, tail, is_completed):
    app = copied_by_hand(sdk).add("bin/hipblaslt.dll", tail)
    assert (MASTER.replace("gfx1151", "gfx1170") in added(app, sdk)) == is_completed


@pytest.mark.parametrize(
    ("path", "content", "place"),
    [("lib/z.dll", pe(), "bin/z.dll"), ("share/z.txt", b"", "share/z.txt")],
    ids=["dll", "data"],
)
def test_of_what_is_added_from_outside_bin_only_a_dll_moves(sdk, path, content, place):
    assert place in added({"bin/a.exe": EXE, "README": b""}, sdk.put(path, content), add=path)


@pytest.mark.parametrize(("external", "is_taken"), [("e.dll", False), ("other.dll", True)])
def test_an_external_plugin_does_not_come_with_its_library(external, is_taken):
    engine = "hipdnn_plugins/engines/e.dll"
    sdk = {"hipdnn_backend.dll": user(), engine: user()}
    app = {"a.exe": user("hipdnn_backend.dll")}
    assert (engine in added(app, sdk, external=external)) == is_taken


def test_a_damaged_master_of_the_sdk_does_no_harm_if_the_application_has_its_own(sdk):
    app = copied_by_hand(sdk)
    assert sdkverify.deploy(app.zip(), from_=sdk.cut(MASTER, 9).zip(), archs="gfx1151").ok


def test_a_damaged_master_of_the_application_is_named(sdk):
    app = copied_by_hand(sdk).cut(MASTER, 9).remove("*_BB_*.co")
    result = sdkverify.deploy(app.zip(), from_=sdk.zip(), archs="gfx1151")
    assert summary(result, "error") == {("unreadable-file", MASTER)}


def test_in_place_the_rules_drop_only_what_would_be_added(sdk):
    folder = Tree({"a.exe": EXE, "own.md": b""}).directory()
    options = {"add": "*.md", "rules": rules('[[drop]]\npaths = ["**/*.md"]')}
    assert sdkverify.deploy(folder, from_=sdk.zip(), in_place=True, **options).ok
    assert [path for path in Tree.read(folder) if path.endswith(".md")] == ["own.md"]


def test_a_dll_that_cannot_reach_its_packs_keeps_its_other_warnings():
    marker = {"kernel_name": "rand", "kpack_search_paths": ["../.kpack/rand_@GFXARCH@.kpack"]}
    split = pe(["f"], {"msvcp140.dll": ["f"]}, sections={".kpackrf": build.pack(marker)}, linker=44)
    older = user(linker=29, version=build.version_resource(14, 29))
    sdk = Tree(
        {"bin/rand.dll": split, ".kpack/rand_gfx1151.kpack": modules.kpack("gfx1151", "rand")}
    )
    folder = Tree({"rand.dll": split, "msvcp140.dll": older}).directory()
    result = sdkverify.deploy(folder, from_=sdk.zip(), in_place=True)
    severities = {finding.check: finding.severity for finding in result.findings}
    assert severities["kpack-missing"] == "error"
    assert severities["vc-runtime"] == "warning"


def test_no_sdk_is_suggested_for_a_member_that_leaves_the_tree(sdk):
    source = Tree({"a.exe": EXE, "../outside.txt": b""}).zip("")
    result = sdkverify.deploy(source, from_=sdk.zip())
    (finding,) = (each for each in result.findings if each.check == "unsafe-member")
    assert "--from" not in finding.fix
