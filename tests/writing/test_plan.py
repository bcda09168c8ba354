import msgspec
import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.formats.tensile import read_index
from tests.support import build
from tests.support.tree import ARCHS, COMGR, MAPPING, MASTER, SHARD, Tree, fresh, rules, summary

FOLLOW = "trim.follow_dependencies = true\n"
HH = '[[keep_tensile]]\nlibrary = "hipblaslt"\narchs = ["gfx1151"]\nstems = ["*_HH_HH_*"]\n'


def drop(*patterns):
    return f"[[drop]]\npaths = {list(patterns)}\n"


def trimmed(tree, text):
    """The result and the tree that it wrote, which must verify."""
    result = sdkverify.trim(tree.tar(), rules=rules(text), out=(out := fresh()))
    assert result.ok, result.findings
    assert sdkverify.verify(out, rules=rules(text)).ok
    kept = Tree.read(out)
    assert result.kept_bytes == sum(map(len, kept.values()))
    assert tree.keys() - kept.keys() == {file.path for file in result.dropped}
    return result, kept


def test_plan_shows_rules_dead_patterns_and_survivors(sdk, cli):
    folder = sdk.directory()
    code, out, _ = cli("trim", folder, "--rules", rules('extends = "hip-ep"\n' + drop("gone/**")))
    assert code == 0
    for text in ("keep bin/*.exe", "rule-unused  gone/**", "Largest survivors", "Would drop"):
        assert text in out
    assert Tree.read(folder) == sdk


def test_any_keep_keeps_and_drop_wins(sdk):
    extra = '[[keep]]\nwithin = "bin/*"\nonly = ["*"]\n' + drop("opt.exe")
    result, kept = trimmed(sdk, 'extends = "hip-ep"\n' + extra)
    assert "bin/clang-tidy.exe" in kept
    assert {file.path: file.rule for file in result.dropped}["bin/opt.exe"] == "drop opt.exe"


STRANDED = {
    "import": ("bin/amdhip64_7.dll", "dll-missing"),
    "loaded by name": (COMGR, "dll-missing"),
    "import library": ("bin/hiprtc0716.dll", "import-library"),
    "shard": (f"{SHARD}.dat", "tensile-index"),
    "code": (f"{SHARD}.co", "tensile-index"),
    "master": (MASTER, "tensile-index"),
    "all data": ("bin/hipblaslt/**", "tensile-data"),
    "kpack": (".kpack/**", "kpack-missing"),
    "listed package's file": ("lib/amdhip64.lib", "cmake-target"),
    "listed package's folder": ("include/**", "cmake-target"),
    "listed package": ("lib/cmake/hip/**", "cmake-target"),
}


@pytest.mark.parametrize(("pattern", "check"), STRANDED.values(), ids=STRANDED)
def test_stranding_is_refused_or_followed(sdk, pattern, check):
    folder = build.with_kpacks(sdk, *ARCHS).directory()
    text = 'cmake.packages = ["hip"]\n' + drop(pattern)
    for target in ({"out": "out"}, {"in_place": True}):
        result = sdkverify.trim(folder, rules=rules(text), **target)
        assert (result.ok, result.written) == (False, None)
        assert check in {check for check, _ in summary(result, "error")}
    assert Tree.read(folder) == sdk
    assert not (folder.parent / "out").exists()

    result, kept = trimmed(sdk, FOLLOW + text)
    assert kept == sdk
    assert result.followed


def test_follow_keeps_a_whole_new_chain_and_nothing_else(sdk):
    sdk.put("bin/hipblaslt.dll", build.hipblaslt({"paper.dll": ["f"]}))
    sdk.put("bin/paper.dll", build.pe(["f"], {"fold.dll": ["g"]})).put(
        "bin/fold.dll", build.pe(["g"])
    )
    result, kept = trimmed(sdk, 'extends = "hip-ep"\n' + FOLLOW)
    assert [file.path for file in result.followed] == ["bin/fold.dll", "bin/paper.dll"]
    assert "bin/LTO.dll" not in kept

    why = sdkverify.trim(sdk.tar(), rules="hip-ep", why="BIN\\fold.dll").why
    assert (why.kept, why.rule, why.needed_by) == (False, "keep bin/*.dll", ())
    why = sdkverify.trim(
        sdk.tar(), rules=rules('extends = "hip-ep"\n' + FOLLOW), why="fold.dll"
    ).why
    assert why.kept
    assert "follow_dependencies" in why.rule
    assert ("bin/hipblaslt.dll", "bin/paper.dll", "bin/fold.dll") in why.chains
    assert "lib/hipblaslt.lib" in why.needed_by


def test_why_a_dropped_file_is_missed(sdk, cli):
    code, out, _ = cli("trim", sdk.tar(), "--rules", rules(drop(COMGR)), "--why", COMGR)
    assert code == 1
    assert f"{COMGR} is dropped: drop {COMGR}" in out
    assert f"Needed by bin/hipblaslt.dll > bin/amdhip64_7.dll > {COMGR}" in out
    assert cli("trim", sdk.tar(), "--rules", "hip-ep", "--why", "nope")[0] == 2


def test_unlisted_package_and_external_dll_may_be_stranded(sdk):
    result, _ = trimmed(sdk, 'dlls.external = ["amd_comgr*"]\n' + FOLLOW + drop("LTO.lib", COMGR))
    assert len(result.dropped) == 2
    assert summary(result) == {("cmake-target", "lib/LTO.lib")}


def test_errors_that_the_tree_had_do_not_stop_a_trim_but_hide_no_new_ones(sdk):
    archive = sdk.remove(f"{SHARD}.co").tar()
    result = sdkverify.trim(archive, rules="hip-ep")
    assert result.ok
    assert summary(result, "note") == {("tensile-index", f"{SHARD}.co")}
    assert not sdkverify.trim(archive, rules=rules(drop("*BB_BB*gfx1151.co"))).ok


@pytest.mark.parametrize("layout", [lambda tree: tree, build.flat_tensile, build.zipped_indexes])
def test_keep_set_rewrites_master_and_mapping(sdk, layout):
    result, kept = trimmed(layout(sdk), HH)
    assert len(result.dropped) == 4
    assert all("_BB_BB_" in file.path and "gfx1151" in file.path for file in result.dropped)
    (note,) = result.findings
    assert note.check == "tensile-rewritten"
    assert {path for path in kept if kept[path] != sdk[path]} == set(note.paths)
    master = next(path for path in note.paths if "Mapping" not in path)
    shards = read_index(kept[master], master.endswith(".zlib")).shards
    assert [("_HH_HH_" in shard) for shard in shards] == [True, True]


def test_rewritten_mapping_keeps_its_indexes(sdk):
    _, kept = trimmed(sdk, HH.replace("HH", "BB"))
    assert list(msgspec.msgpack.decode(kept[MAPPING])) == [2, 3]


@pytest.mark.parametrize(
    ("archs", "expected"), [("gfx1151", set()), (None, {("rule-unused", ".")})]
)
def test_a_waiver_that_verify_needs_is_not_unused(sdk, archs, expected):
    waiver = rules('[[waive]]\ncheck = "arch-surplus"\nreason = "they all ship"')
    assert summary(sdkverify.trim(sdk.tar(), rules=waiver, archs=archs)) == expected


def test_keep_set_that_keeps_everything_changes_nothing(sdk):
    result, kept = trimmed(sdk, HH.replace("*_HH_HH_*", "*"))
    assert (kept, result.findings) == (sdk, ())


def test_keep_set_that_keeps_nothing_is_refused(sdk):
    result = sdkverify.trim(sdk.tar(), rules=rules(HH.replace("HH_HH", "typo")))
    assert summary(result) == {
        ("tensile-index", MASTER),
        ("rule-unused", "*_typo_*"),
    }


def test_shared_fallback_stays_while_a_kept_arch_uses_it(sdk):
    build.rocblas(sdk, *ARCHS)
    shared = "bin/rocblas/library/TensileLibrary_Type_SS_fallback.dat"
    one_arch = HH.replace("hipblaslt", "rocblas").replace("_HH_HH_", "_HH")
    _, kept = trimmed(sdk, one_arch)
    assert shared in kept
    assert not [path for path in kept if "fallback_gfx1151" in path]
    _, kept = trimmed(sdk, one_arch.replace('archs = ["gfx1151"]', ""))
    assert not [path for path in kept if "fallback" in path]


def test_drop_other_archs(sdk):
    build.with_kpacks(build.rocblas(sdk, *ARCHS), *ARCHS)
    text = 'package.archs = ["gfx1151"]\ntrim.drop_other_archs = true\n' + FOLLOW
    _, kept = trimmed(sdk, text)
    assert kept == {p: data for p, data in sdk.items() if "gfx" not in p or "gfx1151" in p}
    with pytest.raises(SdkVerifyError, match=r"needs package\.archs"):
        sdkverify.trim(sdk.tar(), rules=rules("trim.drop_other_archs = true"))


@pytest.mark.parametrize("layout", [lambda tree: tree, build.nested])
def test_runtime_preset(sdk, layout):
    result, kept = trimmed(build.with_kpacks(layout(sdk), *ARCHS), 'extends = "runtime"')
    assert result.findings == ()
    assert {path.rpartition(".")[2] for path in kept} == {
        "dll",
        "co",
        "dat",
        "hsaco",
        "kpack",
        "hipVersion",
        "md",
    }
    assert "bin/LTO.dll" not in kept


def test_fallback_index_and_code_stay_together_under_a_stem_with_an_arch(sdk):
    text = '[[keep_tensile]]\nlibrary = "rocblas"\nstems = ["*_SS_*_gfx1151"]'
    result, kept = trimmed(build.rocblas(sdk, "gfx1151"), text)
    assert summary(result) == set()
    assert len([path for path in kept if "fallback" in path]) == 2


def test_drop_other_archs_keeps_a_generic_master_whole(sdk):
    build.rocblas(sdk, "gfx1151", "gfx11-generic")
    _, kept = trimmed(sdk, 'package.archs = "gfx1151"\ntrim.drop_other_archs = true')
    assert {p: c for p, c in kept.items() if "generic" in p} == {
        p: c for p, c in sdk.items() if "generic" in p
    }


def test_a_new_fault_of_an_old_kind_is_new(sdk):
    """hiprtc.lib was for the wrong machine; after the trim its DLL would be gone."""
    sdk.put(
        "bin/hiprtc0716.dll",
        build.pe(["hiprtcCreateProgram"], machine="arm64", strings=[COMGR[4:]]),
    )
    assert sdkverify.trim(sdk.tar(), rules=rules(drop("opt.exe"))).ok
    result = sdkverify.trim(sdk.tar(), rules=rules(drop("hiprtc0716.dll")))
    assert summary(result, "error") == {("import-library", "lib/hiprtc.lib")}


def test_a_librarys_other_files_are_followed_explained_and_dropped_by_arch(sdk):
    images = [f"bin/aotriton.images/amd-{family}/a.aks2" for family in ("gfx115x", "gfx120x")]
    sdk.update({"bin/aotriton_v2.dll": build.pe(), **dict.fromkeys(images, b"AKS2")})
    assert trimmed(sdk, FOLLOW + drop("*.aks2"))[1] == sdk
    assert sdkverify.trim(sdk.tar(), why=images[0]).why.needed_by == ("bin/aotriton_v2.dll",)
    _, kept = trimmed(sdk, 'package.archs = "gfx1151"\ntrim.drop_other_archs = true')
    assert [path for path in images if path in kept] == images[:1]


def test_hip_ep_takes_its_newer_builds(sdk):
    sdk.put("bin/hipblaslt.dll", build.hipblaslt({"origami.dll": ["f"]})).put(
        "bin/origami.dll", build.pe(["f"])
    )
    sdk.move("bin/hipblaslt.dll", "bin/libhipblaslt.dll").remove(
        "lib/hipblaslt.lib", "lib/cmake/hipblaslt/*targets*"
    )
    sdk.put("lib/cmake/hipblaslt/hipblaslt-config.cmake", "# nothing")
    assert {"bin/libhipblaslt.dll", "bin/origami.dll"} <= trimmed(sdk, 'extends = "hip-ep"')[
        1
    ].keys()


def test_a_budget_that_the_source_broke_does_not_stop_a_trim(sdk):
    file = rules('budget.unpacked = "1 kB"\n[[drop]]\npaths = ["bin/opt.exe"]')
    result = sdkverify.trim(sdk.tar(), rules=file)
    assert (summary(result), summary(result, "note")) == (set(), {("size-budget", ".")})
