"""Faults that only an archive, a link or a companion can have."""

import os
import stat
import tarfile
import zipfile

import pytest

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Budget, Rules, Size
from tests.support import build
from tests.support.checking import run_checks
from tests.support.tree import ARCHS, MASTER, Tree, member, rules, summary, symlink


@pytest.mark.parametrize("root", ["", "./rocm/", "build/rocm/"])
def test_wrong_leading_directory(sdk, root):
    archive = sdk.tar(root)
    assert summary(sdkverify.verify(archive)) == {("archive-layout", archive.name)}


@pytest.mark.parametrize("root", ["./", "rocm/", "rocm-7.16/"])
def test_one_leading_component_is_stripped(sdk, root):
    result = sdkverify.verify(sdk.tar(root), rules="hip-ep")
    assert result.ok
    assert ("stray-file", "bin/LTO.dll") in summary(result)


def test_file_beside_the_leading_directory(sdk):
    (finding,) = sdkverify.verify(sdk.tar(extra=[member("._rocm")])).findings
    assert (finding.check, "._rocm" in finding.message) == ("archive-layout", True)


def test_zips_and_tarballs_that_are_no_sdk_have_no_layout(sdk):
    assert sdkverify.verify(sdk.zip("")).findings == ()
    assert sdkverify.verify(Tree({"a.dll": build.pe(), "docs/a": b""}).tar("")).findings == ()


def test_tarball_of_only_bin_keeps_that_name_and_is_a_warning(sdk):
    only_bin = sdk.remove("lib/*", "include/*", "share/*", "amdgcn/*").tar("")
    result = sdkverify.dlls(only_bin)
    assert all(module.path.startswith("bin/") for module in result.modules)
    assert [(f.check, f.severity) for f in sdkverify.verify(only_bin).findings] == [
        ("archive-layout", "warning"),
        ("license-missing", "note"),
    ]


UNSAFE = {
    "dotdot": member("rocm/../evil"),
    "backslash dotdot": member("rocm\\..\\..\\evil"),
    "absolute": member("/tmp/evil"),
    "drive": member("C:/evil"),
    "drive-relative": member("C:evil"),
    "UNC": member("\\\\host\\share\\evil"),
    "duplicate": member("rocm/include/hip/hip_runtime.h"),
    "duplicate, spelt otherwise": member("rocm/include//hip/./hip_runtime.h"),
    "device": member("rocm/evil", tarfile.CHRTYPE),
    "pipe": member("rocm/evil", tarfile.FIFOTYPE),
    "symlink up": member("rocm/bin/evil", tarfile.SYMTYPE, "../../outside"),
    "symlink absolute": member("rocm/evil", tarfile.SYMTYPE, "/etc/hostname"),
    "symlink dangling": member("rocm/evil", tarfile.SYMTYPE, "nothing"),
    "symlink to itself": member("rocm/evil", tarfile.SYMTYPE, "evil"),
    "symlink to its parent": member("rocm/share/doc/evil", tarfile.SYMTYPE, ".."),
    "hard link outside": member("rocm/evil", tarfile.LNKTYPE, "../outside"),
    "below a file": member("rocm/bin/clang.exe/evil"),
    "not Unicode": member("rocm/evil\udcff"),
}


@pytest.mark.parametrize("info", UNSAFE.values(), ids=UNSAFE)
def test_unsafe_member_is_a_finding_and_is_never_written(sdk, info, tmp_path):
    archive = sdk.tar(extra=[info])
    assert {check for check, _ in summary(sdkverify.verify(archive))} == {"unsafe-member"}
    assert sdkverify.pack(archive, verify=False).archive is None
    result = sdkverify.trim(archive, rules=rules(""), out=tmp_path / "a/b/out")
    assert "unsafe-member" in {finding.check for finding in result.findings}
    assert not result.ok
    assert not (tmp_path / "a").exists()
    assert not list(tmp_path.rglob("*evil*"))


def test_rules_do_not_hide_a_member_outside_the_tree(sdk):
    result = sdkverify.pack(sdk.tar(extra=[member("../evil.exe")]), rules="runtime")
    assert summary(result) == {("unsafe-member", "../evil.exe")}


def test_names_with_dots_and_hard_links_are_safe(sdk):
    link = member("rocm/bin/twin.exe", tarfile.LNKTYPE, "rocm/bin/clang.exe")
    result = sdkverify.verify(sdk.put("share/..a/b..", "").move("b..", "b..c").tar(extra=[link]))
    assert result.findings == ()
    assert result.examined.modules == 17


def test_unsafe_members_of_a_zip(sdk):
    archive = sdk.zip()
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("../evil", "x")
        for name, kind in (("rocm/link", stat.S_IFLNK), ("rocm/pipe", stat.S_IFIFO)):
            info = zipfile.ZipInfo(name)
            info.external_attr = kind << 16
            file.writestr(info, "../outside")
    found = summary(sdkverify.verify(archive))
    assert found == {("unsafe-member", path) for path in ("../evil", "link", "pipe")}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes in folders")
def test_pipe_in_a_directory_is_not_opened(sdk):
    folder = sdk.directory()
    os.mkfifo(folder / "bin/pipe.dll")
    assert summary(sdkverify.verify(folder)) == {("unsafe-member", "bin/pipe.dll")}


@pytest.mark.parametrize(
    "path",
    [
        "bin/CLANG.exe",
        "BIN",
        "include/Hip/a",
        "include/aux.h",
        "nul/a",
        "COM1",
        "a/b:c",
        "a?",
        "a.",
        "a /b",
    ],
)
def test_name_that_windows_cannot_hold(sdk, path):
    found = sdkverify.verify(sdk.put(path, sdk["bin/clang.exe"]).tar()).findings
    assert [(finding.check, path.startswith(finding.paths)) for finding in found] == [
        ("windows-path", True)
    ]


def test_a_tree_without_pe_files_may_have_such_names():
    tree = Tree().put("lib/k.co", build.plain("gfx942")).put("aux.h", "").put("AUX.h", "")
    assert sdkverify.verify(tree.tar()).findings == ()


def test_symlink_is_a_fault_in_a_directory_and_an_archive_alike(sdk):
    archive = sdk.tar(extra=[member("rocm/bin/cc.exe", tarfile.SYMTYPE, "clang.exe")])
    assert summary(sdkverify.verify(archive)) == {("windows-path", "bin/cc.exe")}
    folder = sdk.directory()
    symlink(folder / "bin/cc.exe", "clang.exe")
    assert sdkverify.verify(folder).findings == sdkverify.verify(archive).findings


def test_a_link_is_judged_by_its_own_name(sdk):
    link = member("rocm/bin/empty.dll", tarfile.LNKTYPE, "rocm/empty.txt")
    result = sdkverify.verify(sdk.put("empty.txt", "").tar(extra=[link]))
    assert summary(result) == {("unreadable-file", "bin/empty.dll")}


def test_companion_supplies_what_is_missing(sdk):
    build.with_kpacks(sdk, *ARCHS)
    packs = Tree({path: sdk.pop(path) for path in list(sdk) if path.startswith(".kpack")})
    packs[MASTER] = sdk[MASTER]
    assert not sdkverify.verify(sdk.tar()).ok
    assert sdkverify.verify(sdk.tar(), with_=[packs.tar("./")]).findings == ()


def test_companion_with_other_bytes_conflicts(sdk):
    companion = Tree({MASTER.upper().replace("BIN", "bin"): build.master("other")}).tar()
    result = sdkverify.verify(sdk.directory(), with_=companion)
    assert summary(result) == {("overlay-conflict", MASTER)}


@pytest.mark.parametrize(
    ("size", "budget", "severities"),
    [(2**31 - 1, None, []), (2**31, None, ["warning"]), (2**31, 2**32, []), (9, 8, ["error"])],
)
def test_archive_size(size, budget, severities):
    inventory = Inventory((File("a", 1),), download_size=size)
    sdk = Analysis(inventory, Rules(("r.toml",), budget=Budget(budget and Size(budget), None, 99)))
    assert [finding.severity for finding in run_checks(sdk)] == severities


def test_two_leading_directories_but_not_a_dot_root_with_a_subfolder(sdk):
    tree = (
        Tree({f"rocm/{path}": data for path, data in sdk.items()})
        .put("docs/a", "")
        .put("README", "")
    )
    assert [finding.check for finding in sdkverify.verify(tree.tar("")).findings] == [
        "archive-layout"
    ]
    assert sdkverify.verify(tree.tar("./")).findings == ()
