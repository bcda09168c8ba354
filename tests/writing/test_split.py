"""Names, formats and splits."""

import os

import pytest

import sdkverify
from tests.support import build
from tests.support.tree import ARCHS, Tree, part, rules, summary


def names(result):
    return [archive.name for archive in result.archives]


def test_one_line_for_an_app(app, sdk, cli):
    flags = "--shrink --split family --flat --name app-{archs}.zip"
    assert cli("pack", app.directory(), "--from", sdk.tar(), *flags.split())[0] == 0
    assert len(os.listdir("dist")) == 6
    for tag, archs in (("gfx115x", ARCHS[:4]), ("gfx1170", ARCHS[4:])):
        archive = f"dist/app-{tag}.zip"
        assert "app.exe" in Tree.unzip(archive)
        assert sdkverify.verify(archive, archs=tag, deep=True, strict=True).ok
        assert [list(row) for row in sdkverify.inspect(archive).matrix.values()] == [archs, archs]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"archive": "tar.zst"}, "rocm-dist-windows-gfx115x-gfx1170-7.16.0.tar.zst"),
        ({"name": "{what}_{version}-{variant}.ZIP"}, "rocm_7.16.0.ZIP"),
        ({"name": "sdk-1.0", "archive": "zip"}, "sdk-1.0.zip"),
        ({"name": "{variant}-sdk", "variant": "lite"}, "lite-sdk.tar.gz"),
    ],
)
def test_name(sdk, options, name):
    result = sdkverify.pack(sdk.tar(), **options)
    assert names(result) == [name]
    assert sdkverify.diff(sdk.tar(), result.archive.path).files == ()


def test_a_flag_wins_over_the_rules_format(sdk):
    source, file = sdk.tar(), rules('[package]\nname = "a.zip"\narchive = "zip"\nflat = true')
    assert names(sdkverify.pack(source, rules=file, name="b.tar.zst")) == ["b.tar.zst"]
    assert names(sdkverify.pack(source, rules=file, archive="tar.gz")) == ["a.tar.gz"]
    assert sdkverify.verify("dist/a.tar.gz", rules=file, strict=True).ok


def test_a_part_that_the_name_does_not_use_need_not_be_known():
    assert names(sdkverify.pack(Tree({"a.exe": build.pe()}).tar(), name="a.zip")) == ["a.zip"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--name {arch}.zip", "has {arch}; the placeholders"),
        ("--name a/b.zip", "not a file name"),
        ("--name {variant}.zip", "comes out as .zip"),
        ("--split=", "is a variable unset"),
        ("--name a.7z", "no format that pack writes"),
        ("--name a.zip --archive tar.zst", "that of a zip"),
        ("--name a.zip --split family", "both be named a.zip"),
        ("--name {archs}.zip --split runtime", "both be named"),
        ("--split arch --arch-tag all", "both be named"),
        ("--split family,arch", "not both"),
        ("--split gpu", "cannot split by 'gpu'"),
        ("--archive wheel", "is not a wheel"),
        ("--level 10", "not 1 to 9"),
        ("--out dist/a.zip", "--out dist --name a.zip"),
        ("--output dist/a.tar.gz", "is for the report"),
        ("--gemm fp17", "not a GEMM type"),
        ("--add a.dll", "pass --from"),
    ],
)
def test_mistakes_are_named(sdk, cli, flags, cause):
    code, _, err = cli("pack", sdk.tar(), *flags.split())
    assert (code, cause in err, os.path.exists("dist")) == (2, True, False), err


def test_linux_tree_is_not_named_for_windows():
    source = Tree({"lib/a.so": part("libfat.so")}).tar()  # which links no runtime
    assert "-dist-linux-" in sdkverify.pack(source, version="1.0", verify=False).archive.name


def test_split_by_arch_keeps_embedded_code_without_shrink(sdk):
    result = sdkverify.pack(sdk.tar(), split="arch", archs="gfx1151 gfx1170", name="{archs}")
    assert (names(result), result.archive) == (
        ["gfx1151.tar.gz", "gfx1170.tar.gz"],
        result.archives[0],
    )
    for archive, others in zip(result.archives, ("*gfx11[57][023]*", "*gfx115*"), strict=True):
        assert Tree.unpack(archive.path) == Tree(sdk).remove(others)


def test_runtime_and_dev_are_the_whole(sdk):
    whole = Tree.unpack(sdkverify.pack(sdk.tar(), rules="hip-ep").archive.path)
    result = sdkverify.pack(sdk.tar(), rules="hip-ep", split="runtime", strict=True)
    assert [name.rpartition("-")[2] for name in names(result)] == ["runtime.tar.gz", "dev.tar.gz"]
    runtime, dev = (Tree.unpack(archive.path) for archive in result.archives)
    assert (runtime | dev, runtime.keys() & dev.keys()) == (whole, set())
    assert sdkverify.verify(result.archive.path, rules="runtime", strict=True).ok


@pytest.mark.parametrize(("external", "holder"), [([], "runtime"), (["b.dll"], "dev")])
def test_the_runtime_part_takes_a_needed_library_unless_users_supply_it(external, holder):
    tree = Tree({"bin/a.dll": build.user("b.dll"), "deps/b.dll": build.user(), "include/a.h": b"/"})
    file = rules(f'[dlls]\nsearch = ["deps"]\nexternal = {external}')
    result = sdkverify.pack(tree.tar(), rules=file, split="runtime", name="{variant}.tar.gz")
    holders = {path: each.variant for each in result.archives for path in Tree.unpack(each.path)}
    assert holders == {"bin/a.dll": "runtime", "deps/b.dll": holder, "include/a.h": "dev"}


def test_archives_with_the_same_files_get_a_note(sdk):
    result = sdkverify.pack(sdk.tar(), split="family,runtime", name="{archs}-{variant}.zip")
    assert len(result.archives) == 4
    assert summary(result, "note") == {("split-identical", "gfx1170-dev.zip")}


def test_all_are_published_or_none(sdk):
    assert not sdkverify.pack(sdk.tar(), split="family", rules=rules('budget.archive = "25 kB"')).ok
    result = sdkverify.pack(sdk.remove("*HH*gfx1170.co").tar(), split="family")
    assert (result.ok, result.archives, os.path.exists("dist")) == (False, (), False)


def test_a_waiver_that_one_archive_uses_is_not_unused(sdk):
    file = rules('[[waive]]\ncheck = "tensile-index"\nreason = "r"')
    assert sdkverify.pack(
        sdk.remove("*HH*gfx1170.co").tar(), split="family", rules=file, strict=True
    ).ok


def test_a_waived_layout_is_no_unused_waiver(sdk):
    sdk.directory("above/rocm")
    file = rules('[[waive]]\ncheck = "archive-layout"\nreason = "r"')
    assert sdkverify.pack("above", rules=file, strict=True).ok


def test_companions_are_not_counted_as_packed(sdk, cli):
    companion = Tree({"share/a": b"", "bin/b": b""}).tar()
    assert f"Packed {len(sdk)} files" in cli("pack", sdk.tar(), "--with", companion)[1]


def test_earlier_archives_of_any_name_are_not_packed(app, sdk):
    folder, options = app.directory(), {"from_": sdk.tar(), "name": "a.zip", "out": "x"}
    first, second = (sdkverify.pack(folder, **options | {"out": folder / "dist"}) for _ in range(2))
    assert first.archive == second.archive


def test_generic_code_gets_an_archive_of_its_own(sdk):
    app = Tree({"p.dll": build.user("amdhip64_7.dll", archs=["gfx11-generic", "gfx1201"])})
    result = sdkverify.pack(app.tar(), from_=sdk.tar(), split="family", shrink=True, name="{archs}")
    assert names(result) == ["gfx11-generic.tar.gz", "gfx1201.tar.gz"]
    assert sdkverify.verify(result.archive.path, archs="gfx110x gfx115x", strict=True).ok
