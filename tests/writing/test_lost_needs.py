"""A trim takes nothing that a kept file got from the tree, whatever users may have installed."""

import pytest

import sdkverify
from tests.checks.libraries import toolchain
from tests.checks.test_linux import HIP, needing, tarball
from tests.support import build
from tests.support.elf import elf
from tests.support.tree import Tree, rules, summary
from tests.writing.test_plan import FOLLOW, drop

XML = "libxml2.so.2"


def linux_app(library, folder="lib", links=()):
    """Return a program that finds a library, by its SONAME's link, through `folder`."""
    files = {
        "bin/app": needing(library, program=True, runpath=f"$ORIGIN/../{folder}"),
        f"lib/{library}.1": elf(soname=library),
    }
    return tarball(files, {f"lib/{library}": f"{library}.1", **dict(links)})


def trim(source, text):
    return sdkverify.trim(source, rules=rules(text))


@pytest.mark.parametrize("library", [HIP, XML, "libstdc++.so.6"])
@pytest.mark.parametrize("ending", ["", ".1"], ids=["the link", "the file"])
def test_a_library_that_machines_have_may_go_only_if_the_rules_say_so(library, ending):
    app, dropping = linux_app(library), drop(library + ending)
    (error,) = [f for f in trim(app, dropping).findings if f.severity == "error"]
    assert error.needed_by == ("bin/app",)
    assert error.message.endswith(f" 'drop {library}{ending}' drops it")
    assert f"add {library} to dlls.external" in error.fix

    followed = trim(app, FOLLOW + dropping)
    assert (followed.ok, followed.dropped) == (True, ())
    assert trim(app, f'dlls.external = ["{library}"]\n{dropping}').ok
    assert trim(app, f'{dropping}[[waive]]\ncheck = "{error.check}"\nreason = "x"').ok


def test_a_link_in_a_run_path_is_needed():
    app = linux_app(XML, "lib64", {"lib64": "lib"})
    assert ("need-dropped", "lib64") in summary(trim(app, drop("lib64")), "error")
    assert trim(linux_app(XML, "lib", {"lib64": "lib"}), drop("lib64")).ok


def test_a_program_may_not_fall_back_to_another_copy():
    app = needing("liba.so", program=True, runpath="$ORIGIN/a:$ORIGIN/b")
    tree = tarball({"app": app, "a/liba.so": elf(["new"]), "b/liba.so": elf(["old"])})
    assert summary(trim(tree, drop("a/*"))) == {("need-dropped", "a/liba.so")}
    assert summary(trim(tree, drop("b/*"))) == set()


def test_a_program_may_go_with_its_private_library():
    files = {
        "a/app": needing("liba.so", program=True, rpath="$ORIGIN:$ORIGIN/.."),
        "b/app": needing("liba.so", program=True, rpath="$ORIGIN/.."),
        "liba.so": needing("libz.so.1"),
        "a/libz.so.1": elf(),
    }
    assert summary(trim(tarball(files), drop("a/*"))) == set()


@pytest.mark.parametrize("verify", [True, False])
def test_pack_keeps_the_vc_runtime_or_refuses(verify):
    files = {
        "a.exe": build.pe(imports={"vcruntime140.dll": ["f"]}),
        "vcruntime140.dll": build.pe("f"),
    }
    options = {"name": "a.zip", "verify": verify}
    result = sdkverify.pack(Tree(files).tar(), rules=rules(drop("vcr*")), **options)
    assert summary(result) == {("need-dropped", "vcruntime140.dll")}

    result = sdkverify.pack(Tree(files).tar(), rules=rules(FOLLOW + drop("vcr*")), **options)
    assert Tree.unzip(result.archive.path).keys() == {f"rocm/{name}" for name in files}
    assert [f.message for f in result.findings] == [
        "stays against 'drop vcr*', since a kept file needs it"
    ]


def test_a_refusal_names_the_rule_and_does_not_ask_to_ship_what_is_there(sdk):
    sdk.put("bin/rocroller.dll", build.pe(["f"]))
    sdk.put("bin/hipblaslt.dll", build.hipblaslt({"rocroller.dll": ["f"]}))
    (error,) = [f for f in sdkverify.pack(sdk.tar(), rules="hip-ep").findings if f.fix]
    assert (error.check, error.path) == ("dll-missing", "rocroller.dll")
    assert error.message.endswith("imports it; 'keep bin/*.dll' drops it")
    assert error.fix.startswith("keep it in the rules, or set trim.follow_dependencies")


def test_the_device_libraries_go_only_with_the_compiler(sdk):
    toolchain()(sdk)
    assert summary(trim(sdk.tar(), drop("oclc_*")), "error") == {("need-dropped", "amdgcn/bitcode")}
    assert trim(sdk.tar(), drop("amdgcn/**", "clang*.exe")).ok


@pytest.mark.parametrize(("header", "ok"), [("__clang_hip_math.h", False), ("arm_neon.h", True)])
def test_clang_keeps_its_headers_but_for_other_processors(sdk, header, ok):
    toolchain()(sdk)
    sdk.put(f"lib/clang/22/include/{header}", "#pragma once\n")
    assert trim(sdk.tar(), drop(header)).ok == ok


@pytest.mark.parametrize(
    ("pattern", "promise", "ok"),
    [
        ("gfx1150*.db", "", True),
        ("gfx1150*.db", 'package.archs = ["gfx1151"]\n', True),
        ("gfx1151*.db", 'package.archs = ["gfx1151"]\n', False),
        ("gfx1151_a.db", "", False),
        ("*.db", "", False),
    ],
)
def test_optional_data_goes_only_with_a_whole_arch(sdk, pattern, promise, ok):
    sdk.put("bin/MIOpen.dll", build.pe(["f"]))
    sdk.update(dict.fromkeys(["bin/gfx1150_a.db", "bin/gfx1151_a.db", "bin/gfx1151_b.db"], b"x"))
    assert trim(sdk.tar(), promise + drop(pattern)).ok == ok


@pytest.mark.parametrize(
    ("requirement", "check"),
    [
        ('files = ["bin/absent.dll"]', "required-file"),
        ('exports = { "bin/hipblaslt.dll" = ["absent"] }', "required-export"),
        ('gemm = ["c64"]', "arch-missing"),
    ],
)
def test_a_trim_is_refused_if_its_source_never_met_the_requirements(sdk, requirement, check):
    folder = sdk.directory()
    text = f"[require]\n{requirement}\n{drop('opt.exe')}"
    result = sdkverify.trim(folder, rules=rules(text), in_place=True)
    assert {found for found, _ in summary(result, "error")} == {check}
    assert Tree.read(folder) == sdk


CASED = {"bin/app": elf(program=True), "bin/build": b"x", "share/BUILD": b"x"}


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        (drop("BUILD"), ["share/BUILD"]),
        ('keep = [{ within = "BUILD", only = [] }]', ["share/BUILD"]),
        ('keep = [{ within = "**", only = ["APP", "Build"] }]', []),
    ],
)
def test_on_linux_only_a_pattern_that_keeps_ignores_case(text, dropped):
    assert [file.path for file in trim(tarball(CASED), text).dropped] == dropped


def test_a_pattern_in_another_case_matches_only_on_windows():
    text = 'require.files = ["BIN/BUILD"]\n' + drop("SHARE/*")
    found = summary(trim(tarball(CASED), text))
    assert found == {("required-file", "BIN/BUILD"), ("rule-unused", "SHARE/*")}
    result = trim(Tree(CASED).put("bin/app", build.pe()).tar(), text)
    assert (summary(result), [file.path for file in result.dropped]) == (set(), ["share/BUILD"])


def test_an_empty_list_clears_what_an_earlier_file_had(sdk):
    earlier = rules('require.files = ["absent"]\n' + drop("opt.exe"))
    result = sdkverify.trim(sdk.tar(), rules=[earlier, rules("drop = []\nrequire.files = []")])
    assert (result.ok, result.dropped) == (True, ())


def test_the_app_preset_drops_debug_symbols_and_keeps_a_protein(app):
    app.put("app.pdb", b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0").put("run.exp", "spawn app\n")
    app.put("data/water.pdb", "HETATM    1  O   HOH A   1".ljust(80) + "\nEND\n")
    for source in (app.tar(), app.directory()):
        assert [file.path for file in sdkverify.trim(source, rules="app").dropped] == ["app.pdb"]


def test_a_credential_stops_a_copy_and_a_draft_but_no_trim_in_place(sdk):
    folder = sdk.put(".env", "TOKEN=1").directory()
    assert summary(sdkverify.trim(folder, rules="hip-ep", out="out")) == {("secret-file", ".env")}
    assert sdkverify.trim(folder, rules="hip-ep", in_place=True).ok
    with pytest.raises(sdkverify.SdkVerifyError, match=r"cannot draft rules: \.env"):
        sdkverify.init(folder)


@pytest.mark.parametrize(("library", "ok"), [(XML, False), ("libc.so.6", True)])
def test_a_library_that_only_a_start_script_leads_to_is_needed(library, ok):
    files = {"bin/app": needing(library, program=True), f"lib/{library}.1": elf(soname=library)}
    app = tarball(files, {f"lib/{library}": f"{library}.1"})
    assert trim(app, drop("lib/*")).ok == ok
    assert bool(trim(app, FOLLOW + drop("lib/*")).dropped) == ok


@pytest.mark.parametrize("pattern", ["bin/**", "models", "bin/models/**"])
def test_a_kept_link_to_a_folder_keeps_its_files(pattern):
    files = {"bin/app": elf(program=True), "data/v1/m.bin": b"1", "data/v0/m.bin": b"0"}
    text = f'keep = [{{ within = "**", only = ["app", "{pattern}"] }}]'
    result = trim(tarball(files, {"bin/models": "../data/v1"}), text)
    assert ([file.path for file in result.dropped], result.findings) == (["data/v0/m.bin"], ())
