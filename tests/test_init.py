"""`init`: the source passes its drafted rules, and a new fault does not."""

import tomllib

import pytest

import sdkverify
from tests.checks.test_cases import FAULTS
from tests.support import build
from tests.support.tree import COMGR, LIBRARY, SHARD, Tree, member, rules, summary

ONE_FAULT_OF_EACH_CHECK = {
    case.check: case
    for case in FAULTS
    if case.severity != "note" and not case.rules and case.check != "nothing-examined"
}


def draft(source):
    return rules(sdkverify.init(source).rules)


def tables(tree):
    return tomllib.loads(sdkverify.init(tree.tar()).rules)


def test_drafted_rules_survive_a_version_bump_and_catch_losses(sdk):
    drafted = rules(sdkverify.init(sdk.directory()).rules)
    assert sdkverify.verify(sdk.tar(), rules=drafted, strict=True).ok
    build.renumbered(sdk, "16", "17").move("clang/22", "clang/23")
    assert sdkverify.verify(sdk.tar(), rules=drafted, strict=True).ok
    sdk.remove("*gfx1153*", "*builtins*")
    assert summary(sdkverify.verify(sdk.tar(), rules=drafted)) == {
        ("arch-missing", "bin/hipblaslt/library/gfx1153"),
        ("required-file", "bin/hiprtc-builtins[0-9]*.dll"),
    }


def test_drafted_rules_accept_what_the_good_release_already_lacked(sdk):
    build.rocblas(sdk, "gfx1151", "gfx942").remove("lib/LTO.lib")
    sdk.put('bin/é [x] {"y}.dll'.replace('"', "'"), build.pe([], {"torch_cpu.dll": ["f"]}))
    drafted = rules(sdkverify.init(sdk.tar()).rules)
    assert summary(sdkverify.verify(sdk.tar(), rules=drafted)) == set()
    assert not sdkverify.verify(sdk.remove("bin/rocblas/*gfx1151*").tar(), rules=drafted).ok


def test_drafted_rules_require_each_of_files_that_differ_only_in_a_number(sdk):
    sdk.remove("bin/hipcc*")  # so that hip-ep, which drops these DLLs, does not fit
    extra = {f"bin/{name}.dll": build.pe() for name in ("msvcp140_1", "msvcp140_2", "ggml-gfx1151")}
    extra["bin/k/gemm_gfx1151.co"] = build.ccob(build.plain("gfx1151"))
    sdk.update(extra | {f"bin/{n}.dll": build.pe() for n in ("ggml-gfx1150", "hiprtc0716_x")})
    drafted = rules(sdkverify.init(sdk.tar()).rules)
    assert sdkverify.verify(sdk.tar(), rules=drafted, strict=True).ok
    for path in extra:
        assert not sdkverify.verify(Tree(sdk).remove(path).tar(), rules=drafted).ok


@pytest.mark.parametrize("check", ONE_FAULT_OF_EACH_CHECK)
def test_faulty_source_passes_its_rules(sdk, check):
    ONE_FAULT_OF_EACH_CHECK[check].change(sdk)
    source = sdk.zip()
    assert summary(sdkverify.verify(source, rules=draft(source))) == set()


@pytest.mark.parametrize("name", ["/abs.txt", "../up.txt", "a\\b:c", "t\t.", "{a}[b]*", "\udcff?"])
def test_fault_in_an_odd_name_is_waived(sdk, name):
    source = sdk.tar(root="", extra=[member(name)])
    assert summary(sdkverify.verify(source, rules=draft(source))) == set()


def test_sound_source_gets_no_waiver(sdk):
    result = sdkverify.init(sdk.tar())
    assert result.findings == ()
    assert "waive" not in result.rules


def test_waived_faults_are_in_the_file_and_the_result(sdk, cli, monkeypatch):
    source = sdk.remove(f"{SHARD}.dat").tar()
    result = sdkverify.init(source)
    assert result.ok
    assert summary(result, "waived") == summary(sdkverify.verify(source))
    assert "# The source has 1 fault." in result.rules
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert cli("init", source)[1] == result.rules


def test_waivers_of_a_group_do_not_hide_a_new_member(sdk):
    drafted = draft(sdk.put("bin/a.dll", "x").put("bin/b.dll", "x").tar())
    result = sdkverify.verify(sdk.put("bin/c.dll", "x").tar(), rules=drafted)
    assert [f.paths for f in result.findings if f.severity == "error"] == [("bin/c.dll",)]


def test_waiver_at_the_root_does_not_hide_a_namesake(sdk):
    drafted = draft(sdk.put("a.dll", "x").tar())
    assert not sdkverify.verify(sdk.put("bin/a.dll", "x").tar(), rules=drafted).ok


def test_waiver_of_one_arch_does_not_hide_another():
    app = Tree({"a.exe": build.user(archs=["gfx1100", "gfx1151", "gfx1201"])})
    drafted = draft(app.put("b.dll", build.user(archs=["gfx1100", "gfx1151"])).tar())
    result = sdkverify.verify(app.put("b.dll", build.user(archs=["gfx1100"])).tar(), rules=drafted)
    assert [f.archs for f in result.findings if f.severity == "error"] == [("gfx1151",)]


@pytest.mark.parametrize("preset", ["app", "hip-ep"])
def test_nothing_is_required_that_a_preset_drops(sdk, preset):
    source = sdk.put("CMakeFiles/probe.dll", build.pe()).tar()
    both = rules(f'extends = ["{draft(source).name}", "{preset}"]')
    assert summary(sdkverify.pack(source, rules=both)) == set()


@pytest.mark.parametrize("lost", ["bin/clang.exe", "include/hip/*"])
def test_compiler_and_headers_are_required(sdk, lost):
    drafted = draft(sdk.tar())
    result = sdkverify.verify(sdk.remove(lost).tar(), rules=drafted)
    assert "required-file" in {check for check, _ in summary(result)}


@pytest.mark.parametrize(
    "path",
    ["bin/amdhip64_6.dll", "bin/amdhip64.dll", "bin/amdhip64-1f.dll", "lib/amdhip64_7.dll"],
)
def test_runtime_that_ships_is_not_external(sdk, path):
    assert "external" not in tables(sdk.move("bin/amdhip64_7.dll", path)).get("dlls", {})


def test_missing_part_of_a_shipped_runtime_is_waived(sdk):
    drafted = tables(sdk.remove(COMGR))
    assert "external" not in drafted["dlls"]
    assert "dll-missing" in {waiver["check"] for waiver in drafted["waive"]}


def test_runtime_that_does_not_ship_is_external():
    drafted = tables(Tree({"a.exe": build.user("amdhip64_7.dll")}))
    assert drafted["dlls"]["external"] == ["amdhip64_[0-9]*.dll"]


def test_source_with_only_data_gets_rules_that_set_something(sdk):
    source = Tree({path: sdk[path] for path in sdk if path.startswith(LIBRARY)}).tar()
    assert "[require]" in sdkverify.init(source).rules
