import contextlib
import json
import shutil

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from tests.releases.support import BLAS
from tests.support import build
from tests.support.tree import COMGR, SHARD, Tree, fresh, rules, summary

LOST, NOT_COMPARED = "capability-lost", "nothing-examined"


def packed(tree, version, split="device", **options):
    out = fresh()
    sdkverify.pack(tree.directory(), out=out, version=version, split=split, **options)
    return out


def manifests(folder):
    out = fresh()
    shutil.copytree(folder, out, ignore=lambda _, names: [n for n in names if ".json" not in n])
    return out


def folder_of(archives):
    out = fresh()
    for name, tree in archives.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree.zip(), out / name)
    return out


def one_dll(filler=b""):
    return Tree({"bin/LTO.dll": Tree.sdk()["bin/LTO.dll"], "notes.txt": filler})


def pairs(result):
    return [(archive.old_name, archive.name, archive.status) for archive in result.archives]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("old")):
        return packed(Tree.sdk(), "1.0", meta=["llvm=abc", "os=same"])


@pytest.fixture(scope="module")
def regressed(tmp_path_factory):
    twin = build.zlib_twin(Tree.sdk())
    tree = Tree.sdk()
    tree.update({path: twin[path] for path in twin if "gfx1151" in path and path.endswith(".co")})
    with contextlib.chdir(tmp_path_factory.mktemp("new")):
        return packed(tree, "1.1", meta=["llvm=def", "os=same"])


def test_the_first_screen_names_the_pin_and_the_family_that_regressed(old, regressed, cli):
    screen = cli("diff", manifests(old), manifests(regressed))[1].splitlines()[:24]
    assert screen[0] == "Changed llvm: abc to def"
    (line,) = (line for line in screen if "went from zstd to zlib" in line)
    assert "gfx115" in line


def test_manifests_give_what_archives_give(old, regressed):
    mixed, whole = sdkverify.diff(manifests(old), regressed), sdkverify.diff(old, regressed)
    assert (mixed.archives, mixed.files, mixed.findings) == (whole.archives, whole.files, ())


def test_each_archive_has_its_old_and_its_new_sizes():
    trees = {"old": one_dll(bytes(range(256)) * 20), "new": one_dll()}
    folders = [folder_of({"a.zip": tree, "b.zip": one_dll(b"same")}) for tree in trees.values()]
    (row,) = (row for row in sdkverify.diff(*folders).archives if row.name == "a.zip")
    downloads = [(folder / "a.zip").stat().st_size for folder in folders]
    assert downloads[0] > downloads[1]
    assert [row.download.old, row.download.new] == downloads
    unpacked = [sum(map(len, tree.values())) for tree in trees.values()]
    assert [row.unpacked.old, row.unpacked.new] == unpacked


def test_a_release_equals_its_manifests_under_every_gate(old):
    gates = {"fail_on_change": True, "fail_on_new": True, "max_growth": 0, "strict": True}
    assert sdkverify.diff(manifests(old), old, **gates).findings == ()


@pytest.mark.parametrize("name", ["text", "markdown", "html", "json", "junit"])
def test_every_format_names_the_archive_that_fails(old, regressed, cli, name):
    status, out, _ = cli("diff", old, regressed, "--fail-on-change", "--format", name)
    (changed,) = (a.name for a in sdkverify.diff(old, regressed).archives if a.compression)
    assert (status, changed in out) == (1, True)


def test_an_annotation_names_the_archive_that_fails(old, regressed, cli, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    lines = "".join(cli("diff", old, regressed, "--fail-on-change")[1:]).splitlines()
    (annotation,) = (line for line in lines if line.startswith("::error"))
    assert "Only in: " in annotation


def test_two_single_manifests_open_with_the_pin(old, regressed, cli):
    sides = (next(folder.glob("*host*.json")) for folder in (old, regressed))
    result = json.loads(cli("diff", *sides, "--format", "json")[1])
    assert result["meta"] == [{"key": "llvm", "old": "abc", "new": "def", "archives": []}]


def test_a_part_without_its_others_loses_nothing(old):
    manifest = next(manifests(old).glob("*gfx115*.json"))
    assert sdkverify.diff(old, manifest, fail_on_new=True).findings == ()


def with_component(*paths, **options):
    text = f'[[component]]\nname = "extra"\npaths = {json.dumps(["notes.txt", *paths])}'
    tree = Tree.sdk().put("notes.txt", b"x")
    return packed(tree, "1.0", "component", rules=rules(text), verify=False, **options)


def test_a_file_that_moved_to_another_part_is_no_loss():
    result = sdkverify.diff(with_component(), with_component("bin/LTO.dll", "lib/LTO.lib"))
    assert {file.status for file in result.files} == {"added", "removed"}
    assert (result.lost, result.gained) == ((), ())


def test_a_library_that_moved_away_from_its_users_is_lost():
    new = with_component("bin/amd_comgr0716.dll", external="amd_comgr*")
    assert "amd_comgr0716.dll" in sdkverify.diff(with_component(), new).lost


def test_a_gone_archive_is_lost_and_a_new_one_is_shown():
    was = folder_of({"a-1.0.zip": one_dll(), "b-1.0.zip": one_dll()})
    now = folder_of({"a-1.1.zip": one_dll(), "c-1.1.zip": one_dll()})
    result = sdkverify.diff(was, now)
    assert summary(result) == {(LOST, "b-1.0.zip")}
    assert result.gained == ("c-1.1.zip",)
    changes = summary(sdkverify.diff(was, now, fail_on_change=True), "error")
    assert changes == {("file-content", "b-1.0.zip"), ("file-content", "c-1.1.zip")}
    waiver = rules(f'[[waive]]\ncheck = "{LOST}"\npath = "b-*"\nreason = "retired"')
    assert sdkverify.diff(was, now, rules=waiver, strict=True).ok


def test_names_that_list_other_archs_are_paired(old, cli):
    new = packed(Tree.sdk(), "1.1", archs="gfx1151")
    result = sdkverify.diff(old, new)
    assert [a.variant for a in result.archives if a.unpacked.old and a.unpacked.new] == [
        "device",
        "host",
    ]
    assert any("gfx1150" in finding.archs for finding in result.findings)
    assert "Renamed: " in cli("diff", old, new)[1]


def test_fail_on_new_judges_a_new_archive():
    was = folder_of({"a.zip": one_dll()})
    now = folder_of({"a.zip": one_dll(), "b.zip": one_dll().cut("bin/LTO.dll", 200)})
    assert sdkverify.diff(was, now).ok
    assert {f.archives for f in sdkverify.diff(was, now, fail_on_new=True).findings} == {("b.zip",)}


@pytest.mark.parametrize(
    "names", [["a-1.0.zip", "a-1.1.zip"], ["a-1.1.zip", "a-1.2.zip"], ["b.zip"]]
)
def test_an_archive_that_cannot_be_paired_fails(names):
    was, now = folder_of({"a-1.0.zip": one_dll()}), folder_of(dict.fromkeys(names, one_dll()))
    assert {check for check, _ in summary(sdkverify.diff(was, now), "error")} == {NOT_COMPARED}


def test_subfolders_tell_archives_of_one_name_apart():
    was, now = (folder_of({f"{f}/a-{v}.zip": one_dll() for f in "xy"}) for v in ("1.0", "1.1"))
    expected = [(f"{f}/a-1.0.zip", f"{f}/a-1.1.zip", "same") for f in "xy"]
    assert pairs(sdkverify.diff(was, now)) == expected


def test_twenty_archives_share_one_finding_and_one_row(cli):
    was = folder_of({f"a{n}-1.0.zip": one_dll().put("n", b"n" * 99 * n) for n in range(20)})
    now = folder_of(
        {f"a{n}-1.1.zip": one_dll(b"x" * 50).put("n", b"n" * 99 * n) for n in range(20)}
    )
    result = sdkverify.diff(was, now, max_growth=40)
    assert [(f.check, f.archives) for f in result.findings] == [("size-budget", ())]
    assert [(file.path, file.archives) for file in result.files] == [("notes.txt", ())]
    assert len(cli("diff", was, now, "--max-growth", "40")[1].splitlines()) < 50


def test_rules_leave_out_files_in_each_archive():
    was, now = folder_of({"a.zip": one_dll()}), folder_of({"a.zip": one_dll(b"x")})
    dropping = rules('[[drop]]\npaths = ["notes.txt"]')
    assert sdkverify.diff(was, now, rules=dropping, fail_on_change=True).ok


def test_what_cannot_be_compared_with_a_release_is_refused(old, sdk):
    with pytest.raises(SdkVerifyError, match="is a release and"):
        sdkverify.diff(old, sdk.directory())
    with pytest.raises(SdkVerifyError, match="cannot tell which archive"):
        sdkverify.diff(sdk.zip(), old)


def test_an_unreadable_manifest_is_refused(old):
    broken = manifests(old)
    next(broken.iterdir()).write_text("{")
    with pytest.raises(SdkVerifyError, match="not a readable manifest"):
        sdkverify.diff(broken, old)


def test_a_new_archive_may_have_an_old_error_in_another_folder():
    tree = one_dll().put("bin/cut.dll", build.pe()[:200])
    was = folder_of({"a.zip": tree})
    now = folder_of({"a.zip": tree, "b.zip": Tree(tree).move("bin/", "tools/")})
    assert summary(sdkverify.diff(was, now, fail_on_new=True)) == set()


@pytest.mark.parametrize("is_folder", [True, False])
def test_the_manifest_of_a_part_is_judged_with_those_beside_it(old, is_folder):
    new = packed(Tree.sdk().remove(COMGR), "1.1", verify=False)
    was, now = (next(manifests(side).glob("*gfx115x-1*.json")) for side in (old, new))
    result = sdkverify.diff(was, now.parent if is_folder else now, fail_on_new=True)
    assert ("dll-missing", "amd_comgr0716.dll") in summary(result, "error")


def test_a_host_may_gain_a_library_whose_data_is_in_the_device_parts():
    was = packed(Tree.sdk().remove("bin/hipblaslt.dll"), "1.0", verify=False)
    was_host, host = (next(side.glob("*host*.gz")) for side in (was, packed(Tree.sdk(), "1.1")))
    assert summary(sdkverify.diff(was_host, host)) == {(LOST, "vcruntime140.dll")}  # newly needed


@pytest.mark.parametrize(
    ("split", "part"), [("device", "gfx115x-1"), ("runtime", "dev"), ("component", "blas")]
)
def test_the_parts_beside_a_new_part_are_not_new(split, part):
    new = packed(Tree.sdk().remove(COMGR), "1.0", split, rules=rules(BLAS), verify=False)
    was = shutil.copy(next(new.glob(f"*{part}*.json")), Tree().directory())
    assert summary(sdkverify.diff(was, next(new.glob(f"*{part}*.gz")), fail_on_new=True)) == set()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("split", ["runtime", "component"])
def test_releases_that_are_split_in_different_ways_are_compared_whole(split, step):
    def compared(tree):
        splits = [split, "device,component,runtime"][::step]
        was = packed(Tree.sdk(), "1.0", splits[0], rules=rules(BLAS))
        now = packed(tree, "1.1", splits[1], rules=rules(BLAS), verify=False)
        return sdkverify.diff(was, now, fail_on_new=True)

    sound = compared(Tree.sdk())
    assert summary(sound, "error") == set()
    assert [text for text in (*sound.lost, *sound.gained) if ".tar.gz" not in text] == []
    broken = compared(Tree.sdk().remove(f"{SHARD}.co").remove("bin/opt.exe"))
    assert [f.check for f in broken.findings if f.severity == "error"] == ["tensile-index"]
    assert "the program opt.exe" in broken.lost


@pytest.mark.parametrize("sidecars", [True, False])
def test_a_host_needs_no_gpu_data_though_the_old_archive_was_whole(old, sidecars):
    whole = next(packed(Tree.sdk(), "0.9", None, sidecars=sidecars).glob("*.gz"))
    result = sdkverify.diff(whole, next(old.glob("*host*.gz")), fail_on_new=True)
    assert {check for check, _ in summary(result)} == {LOST}


def test_a_shard_that_the_base_lost_is_reported_once():
    was = packed(Tree.sdk(), "1.0", "runtime")
    now = packed(Tree.sdk().remove(f"{SHARD}.co"), "1.1", "runtime", verify=False)
    findings = sdkverify.diff(was, now, fail_on_new=True).findings
    assert [finding.check for finding in findings] == ["tensile-index"]
