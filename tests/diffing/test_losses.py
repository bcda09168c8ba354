"""What an SDK's users would feel as lost, each kind beside a change that they would not feel."""

import json
from pathlib import Path

import pytest

import sdkverify
from sdkverify.scan.manifest import products_of
from tests.checks.libraries import toolchain
from tests.checks.test_linux import tarball
from tests.support import build
from tests.support.elf import elf
from tests.support.tree import LIBRARY, MASTER, Tree, rules, summary, symlink

APP = {"app.dll": build.pe(["f"])}


def losses(old, new, **options):
    return [finding.message for finding in sdkverify.diff(old, new, **options).findings]


def lost_from_sdk(new):
    return losses(Tree.sdk().tar(), new.tar())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("", "win/", "now has the leading folder win/"),
        ("win/", "", "no longer has the leading folder win/"),
        ("a-1.0/", "b-1.0/", "the leading folder changed from a-1.0/ to b-1.0/"),
        ("a/", "a-1.0/", "the leading folder changed from a/ to a-1.0/"),
        ("gfx1150/", "gfx1151/", "the leading folder changed from gfx1150/ to gfx1151/"),
    ],
)
def test_another_leading_folder_is_a_loss(old, new, message):
    assert losses(Tree(APP).zip(old), Tree(APP).zip(new)) == [message]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("app-1.0/", "app-1.1/"),
        ("app-v1.0-win/", "App-v2-win/"),
        ("rocm7.1.0rc2/", "rocm7.1.0/"),
        ("llama-b6100/", "llama-b6222/"),
        ("app-1.0-3-g1a2b3c4/", "app-1.1/"),
    ],
)
def test_another_version_in_the_leading_folder_is_no_loss(old, new):
    assert losses(Tree(APP).zip(old), Tree(APP).zip(new)) == []


def test_a_file_beside_the_leading_folder_moves_nothing():
    beside = Tree({"app/app.dll": APP["app.dll"], "README": b"x"})
    assert losses(Tree(APP).zip("app/"), beside.zip("")) == []


def test_a_directory_has_no_leading_folder_to_lose():
    assert losses(Tree(APP).zip("app/"), Tree(APP).directory()) == []


def test_a_manifest_tells_of_the_leading_folder_only_if_it_records_it(sdk):
    manifest = Path(products_of(sdkverify.pack(sdk.tar()).archive.path)[2])
    new = sdk.tar("kit/")
    assert losses(manifest, new) == ["the leading folder changed from rocm/ to kit/"]
    older = json.loads(manifest.read_bytes())
    del older["root"]
    manifest.write_text(json.dumps(older))
    assert losses(manifest, new) == []


@pytest.mark.parametrize(
    ("gone", "message"),
    [
        (["bin/opt.exe"], "the program opt.exe"),
        (["bin/opt.exe", "bin/hipcc.exe"], "the programs hipcc.exe, opt.exe"),
        (["lib/LTO.lib", "lib/hiprtc.lib"], "the import libraries LTO.lib, hiprtc.lib"),
        (["include/hipblaslt/*"], "the header folder include/hipblaslt"),
        (["lib/cmake/hiprtc/*"], "the CMake package hiprtc"),
        (["lib/cmake/hiprtc/hiprtc-config.cmake"], "the CMake package hiprtc"),
    ],
)
def test_each_kind_of_lost_part_is_one_finding(sdk, gone, message):
    assert lost_from_sdk(sdk.remove(*gone)) == [f"no longer ships {message}"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("bin/opt.exe", "tools/OPT.exe"),
        ("lib/LTO.lib", "lib/x64/libLTO.dll.a"),
        ("include/hipblaslt/", "include/roc/hipblaslt/"),
        ("include/hipblaslt/hipblaslt.h", "include/hipblaslt/other.h"),
        ("lib/cmake/hiprtc/", "share/hiprtc/cmake/"),
    ],
)
def test_a_part_that_moved_and_changed_is_no_loss(sdk, old, new):
    for path in [path for path in sdk if path.startswith(old)]:
        sdk.add(path, "\n\n" if "lib/LTO" not in path else "")
    assert lost_from_sdk(sdk.move(old, new)) == []


def test_an_import_library_with_a_namesake_is_no_loss(sdk):
    old = sdk.put("lib/x64/libLTO.dll.a", sdk["lib/LTO.lib"]).tar()
    assert losses(old, sdk.remove("lib/LTO.lib").tar()) == []


def test_unchanged_headers_in_a_folder_of_another_name_are_no_loss(sdk):
    assert lost_from_sdk(sdk.move("include/hipblaslt/", "include/blaslt/")) == []


def test_a_program_with_another_version_in_its_name_is_no_loss(sdk):
    old = sdk.move("opt.exe", "opt-22.exe").tar()
    assert losses(old, sdk.move("opt-22", "opt-23").tar()) == []


def test_a_library_or_text_that_is_marked_executable_is_no_program(sdk):
    old = sdk.put("share/notes", "x").directory()
    for path in ("share/notes", "bin/LTO.dll"):
        (old / path).chmod(0o755)
    new = sdk.remove("share/notes", "bin/LTO.dll").tar()
    assert losses(old, new) == ["no longer ships LTO.dll"]


def test_a_nested_layout_is_no_loss_either_way(sdk):
    flat, library = sdk.tar(), sdk["lib/amd_comgr.lib"]
    nested = build.nested(sdk).put("lib/amd_comgr.lib", library).tar()
    assert losses(flat, nested) == []
    assert losses(nested, flat) == []


def with_shards(master=None, **counts):
    """Return an SDK with so many shards of each type for gfx1151."""
    stems = [
        f"TensileLibrary_Type_{kind}_{number}_gfx1151"
        for kind, count in counts.items()
        for number in range(count)
    ]
    tree = Tree.sdk().remove(f"{LIBRARY}/gfx1151/TensileLibrary_*", "*gfx1151_Mapping.dat")
    for stem in stems:
        tree.put(f"{LIBRARY}/gfx1151/{stem}.dat", build.shard_index())
        tree.put(f"{LIBRARY}/gfx1151/{stem}.co", build.ccob(build.plain("gfx1151")))
    return tree.put(MASTER, master or build.master(*stems)).tar()


FEWER = "lost most of its Tensile shards for gfx1151"
NO_BF16 = "no longer has bf16 GEMM kernels for gfx1151"


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"HH": 2, "BB": 3}, [FEWER]),
        ({"HH": 3, "BB": 3}, []),
        ({"HH": 4}, [NO_BF16]),
        ({"HH": 1}, [NO_BF16, FEWER]),
    ],
)
def test_most_shards_are_a_loss_unless_a_lost_type_explains_them(counts, expected):
    assert losses(with_shards(HH=4, BB=8), with_shards(**counts)) == expected


def test_a_master_with_its_own_solutions_needs_no_shards():
    assert FEWER not in losses(with_shards(HH=4), with_shards(build.shard_index(), HH=1))


@pytest.mark.parametrize(
    ("version", "is_loss"), [("7.2", False), ("7.10", False), ("7.1", True), ("8.2", True)]
)
def test_only_an_older_hip_or_another_major_is_a_loss(version, is_loss):
    def release(number):
        major, minor = number.split(".")
        text = f"HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH=0\n"
        return Tree(APP).put("bin/.hipVersion", text).tar()

    expected = [f"the HIP version changed from 7.2.0 to {version}.0"] if is_loss else []
    assert losses(release("7.2"), release(version)) == expected


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda tree: tree.add("share/a", "more"), "share/a"),
        (lambda tree: tree.remove("share/a"), "share/a"),
        (lambda tree: tree.put("share/b", ""), "share/b"),
        (lambda tree: tree.move("share/a", "share/A"), "share/A"),
    ],
)
def test_fail_on_change_checks_a_tree_against_its_manifest(sdk, cli, change, path):
    manifest = products_of(sdkverify.pack(sdk.put("share/a", "x").tar()).archive.path)[2]
    assert cli("diff", manifest, sdk.directory(), "--fail-on-change")[0] == 0
    changed = change(sdk).directory()
    assert sdkverify.diff(manifest, changed).ok
    result = sdkverify.diff(manifest, changed, fail_on_change=True)
    assert summary(result, "error") == {("file-content", path)}


def test_fail_on_change_sees_a_new_broken_link(sdk):
    old, new = sdk.directory(), sdk.directory()
    symlink(new / "link", "nowhere")
    assert summary(sdkverify.diff(old, new, fail_on_change=True)) == {("file-content", "link")}


def test_an_untrimmed_tree_is_compared_as_it_would_ship(sdk):
    whole, packed = sdk.tar(), sdkverify.pack(sdk.tar(), rules="hip-ep").archive.path
    assert sdkverify.diff(packed, whole).files
    assert sdkverify.diff(packed, whole, rules="hip-ep").files == ()
    assert sdkverify.diff(packed, packed, rules=rules('[[drop]]\npaths = ["*.h"]')).files == ()


def test_the_rules_narrow_both_of_two_untrimmed_trees(sdk):
    new = Tree.sdk().remove("bin/opt.exe", "bin/hipcc.exe").tar()
    drop = rules('[[drop]]\npaths = ["bin/{opt,clang-tidy}.exe"]')
    assert losses(sdk.tar(), new, rules=drop) == ["no longer ships the program hipcc.exe"]


@pytest.mark.parametrize("old_side", ["manifest", "archive", "archive alone", "folder"])
@pytest.mark.parametrize("is_trimmed", [True, False])
def test_a_new_rule_does_not_hide_what_the_old_release_shipped(sdk, old_side, is_trimmed):
    less = rules('extends = "hip-ep"\n[[drop]]\npaths = ["bin/lld-link.exe"]')
    new = sdk.put("bin/lld-link.exe", build.pe()).directory()
    packed = sdkverify.pack(new, rules="hip-ep", sidecars=old_side != "archive alone").archive.path
    old = {"manifest": products_of(packed)[2], "folder": Tree.unpack(packed).directory()}
    if is_trimmed:
        new = sdkverify.trim(new, rules=less, out="trimmed").written
    found = losses(old.get(old_side, packed), new, rules=less)
    assert found == ["no longer ships the program lld-link.exe"]


@pytest.mark.parametrize(
    ("path", "content", "is_lost"),
    [
        ("bin/hipify-perl", "#!/usr/bin/env perl\n", True),
        ("bin/hipvars.bat", "@echo off\n", True),
        ("run.sh", "exec bin/app\n", True),
        ("bin/notes.txt", "text\n", False),
        ("lib/python/helper.py", "#!/usr/bin/env python\n", False),
    ],
)
def test_a_script_is_lost_where_programs_lie(path, content, is_lost):
    expected = [f"no longer ships the program {path.rpartition('/')[2]}"] if is_lost else []
    assert losses(Tree(APP).put(path, content).tar(), Tree(APP).tar()) == expected


def test_the_link_that_a_linker_needs_is_lost():
    def release(version, *links):
        real = f"libfoo.so.{version}"
        files = {f"lib/{real}": elf(soname="libfoo.so.1")}
        return tarball(files, {f"lib/{link}": real for link in ("libfoo.so.1", *links)})

    assert losses(release("1.2", "libfoo.so"), release("1.3", "libfoo.so")) == []
    found = losses(release("1.2", "libfoo.so"), release("1.3"))
    assert found == ["no longer ships the link libfoo.so"]


@pytest.mark.parametrize(
    ("old", "new", "is_changed", "is_lost"),
    [(0o755, 0o644, True, True), (0o644, 0o600, True, True), (0o600, 0o644, True, False),
     (0o664, 0o644, False, False)],
)  # fmt: skip
def test_a_mode_is_compared(old, new, is_changed, is_lost):
    files = {"lib/libfoo.so": elf()}
    result = sdkverify.diff(tarball(files, mode=old), tarball(files, mode=new))
    assert [change.status for change in result.files] == ["changed"] * is_changed
    assert summary(result) == ({("capability-lost", "lib/libfoo.so")} if is_lost else set())


def test_a_file_that_another_still_needs_is_lost(sdk):
    toolchain()(sdk)
    found = sdkverify.diff(sdk.tar(), sdk.remove("amdgcn/bitcode/*").tar()).findings
    assert [(f.path, f.needed_by) for f in found] == [("amdgcn/bitcode", ("bin/clang.exe",))]


def test_the_device_libraries_are_lost_also_with_a_new_clang(sdk):
    toolchain()(sdk)
    old, new = sdk.tar(), sdk.put("bin/clang.exe", build.pe(strings=["newer"]))
    assert losses(old, new.tar()) == []
    found = losses(old, new.remove("amdgcn/bitcode/*").tar())
    assert found == ["no longer ships ocml.bc, which clang.exe needs"]


@pytest.mark.parametrize(("now", "is_new"), [(["rare", "vital"], True), (["rare", "f"], False)])
def test_a_second_absent_symbol_is_a_new_error(now, is_new):
    def release(symbols):
        return Tree(APP).put("user.dll", build.pe(imports={"app.dll": symbols})).tar()

    result = sdkverify.diff(release(["rare"]), release(now), fail_on_new=True)
    assert summary(result) == ({("dll-symbol", "app.dll")} if is_new else set())


def test_a_waiver_of_a_loss_is_unused_once_the_loss_is_old(sdk):
    waivers = rules(
        '[[waive]]\ncheck = "capability-lost"\nreason = "x"\n'
        '[[waive]]\ncheck = "dll-missing"\nreason = "for verify"\n'
    )
    old, new = sdk.tar(), sdk.remove("bin/opt.exe").tar()
    assert summary(sdkverify.diff(old, new, rules=waivers)) == set()
    assert losses(new, new, rules=waivers) == ["the waiver for capability-lost matches no finding"]


@pytest.mark.parametrize(("size", "ok"), [(100_000, False), (100, True)])
def test_growth_in_a_new_archive_counts_in_the_sum(sdk, size, ok):
    sdkverify.pack(sdk.tar(), name="a.tar.gz", out="old")
    sdkverify.pack(sdk.tar(), name="a.tar.gz", out="new")
    Tree({"data": bytes(size)}).tar().rename("new/b.tar.gz")
    result = sdkverify.diff("old", "new", max_growth="5%")
    assert result.ok == ok
    assert [f.message[:25] for f in result.findings] == ["in sum, the unpacked size"] * (not ok)


def test_rules_that_leave_the_archs_to_a_flag_drop_no_arch(sdk):
    old, new = sdk.tar(), sdk.remove("*gfx1170*").tar()
    found = losses(old, new, rules=rules("[trim]\ndrop_other_archs = true"))
    assert found == ["no longer has Tensile data for gfx1170"]


def test_an_archive_that_pack_wrote_has_shipped_even_without_its_manifest(sdk):
    packed = sdkverify.pack(sdk.tar(), sidecars=False).archive.path
    found = losses(packed, sdk.directory(), rules=rules('drop = [{ paths = ["opt.exe"] }]'))
    assert found == ["no longer ships the program opt.exe"]


def test_a_script_in_an_archive_may_not_lose_its_execute_permission():
    files = {"lib/libfoo.so": elf(), "bin/run": b"#!/bin/sh\n"}
    (finding,) = sdkverify.diff(tarball(files), tarball(files, mode=0o644)).findings
    assert finding.paths == ("bin/run", "lib/libfoo.so")
