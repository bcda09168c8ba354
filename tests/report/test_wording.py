import os
import zipfile

import pytest
from msgspec.structs import replace

import sdkverify
from sdkverify.report import github, render
from sdkverify.report.describe import describe
from sdkverify.report.document import Treemap
from sdkverify.results import (
    Added,
    Archive,
    DllsResult,
    Finding,
    PackResult,
    Rewritten,
    VerifyResult,
)
from tests.support import build
from tests.support.tree import SDK, Tree

NAMES = tuple(f"app-{number}.zip" for number in range(20))
ARCHIVES = tuple(Archive(name, name, 1, "") for name in NAMES)
PACKED = PackResult(
    archive=ARCHIVES[0], archives=ARCHIVES, verified=True, dropped_bytes=0, kept_bytes=1
)
FINDING = Finding("some-check", "error", "a", (), (), "is bad", "mend it")


def wheel(level):
    """Write a wheel that has no binary."""
    with zipfile.ZipFile("a-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED, False, level) as file:
        file.writestr("a/__init__.py", "".join(f"x{n} = {n * n}\n" for n in range(20_000)))
        file.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
        file.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        file.writestr("a-1.dist-info/RECORD", "")
    return file.filename


def test_several_wheels_are_not_all_of_one_platform():
    wheels = tuple(Archive(f"{name}.whl", name, 1, "") for name in "ab")
    assert "examined 0 modules" in render(replace(PACKED, archives=wheels))
    assert "examined 0 PE files" in render(PACKED)


def test_verify_counts_the_archives_of_a_release():
    assert "examined 20 archives, 0 modules" in render(VerifyResult(archives=ARCHIVES))


def test_verify_counts_no_archives_of_a_tree():
    assert "archive" not in render(VerifyResult())


def test_a_finding_names_a_few_of_many_archives():
    result = VerifyResult(findings=(replace(FINDING, archives=NAMES[1:]),))
    assert "app-5.zip and 14 more" in render(result)


def test_added_folders_name_their_archives():
    added = tuple(Added(f"data/{n}", "", 1, (), NAMES[1:]) for n in range(5))
    assert "data/ (5 files) (in app-1.zip and 18 more)" in render(replace(PACKED, added=added))


@pytest.mark.parametrize(("size", "is_listed"), [(9, True), (10, False)])
def test_a_rewrite_is_listed_only_if_the_size_changed(size, is_listed):
    result = replace(PACKED, rewritten=(Rewritten("a.dll", 10, size),))
    assert ("a.dll" in render(result)) == is_listed


def test_an_edited_linux_program_is_named_whatever_its_size():
    result = replace(PACKED, platform="linux", rewritten=(Rewritten("bin/app", 10, 10),))
    assert "edited bin/app" in render(result)


@pytest.mark.parametrize(("old", "new", "word"), [(9, 1, "grew"), (0, 9, "shrank")])
def test_a_wheel_is_compared_with_its_source(old, new, word):
    name = wheel(old)
    result = sdkverify.pack(name, archive="wheel", level=new, verify=False)
    assert result.wheels == (Rewritten(name, os.path.getsize(name), result.archive.size),)
    assert result.grown == (result.wheels if word == "grew" else ())
    assert f"The wheel {word} from" in render(result)


@pytest.mark.parametrize(
    ("size", "said"), [(4000, ["a.whl shrank from 10.0 kB: -6.0 kB (-60.0%)"]), (10_008, [])]
)
def test_a_wheels_change_is_told_unless_it_is_slight(size, said):
    text = render(replace(PACKED, wheels=(Rewritten("a.whl", 10_000, size),)))
    assert [line for line in text.splitlines() if "a.whl" in line] == said


def test_a_wheel_without_binaries_is_not_taken_for_a_wrong_path():
    fixes = {finding.check: finding.fix for finding in sdkverify.verify(wheel(6)).findings}
    assert "--rules app" in fixes["nothing-examined"]


def test_the_advice_for_a_wheel_without_binaries_works():
    findings = sdkverify.verify(wheel(6), rules="app").findings
    assert "nothing-examined" not in {finding.check for finding in findings}


def test_a_folder_without_binaries_is_taken_for_a_wrong_path():
    assert "point sdkverify" in sdkverify.verify(Tree().put("a.txt", "a").tar()).findings[0].fix


@pytest.mark.parametrize(
    ("path", "text", "advice"),
    [
        ("lib/cmake/a/a.cmake", 'set(A "C:/build/a")', "_IMPORT_PREFIX"),
        ("lib/pkgconfig/a.pc", "prefix=C:/build/a", "pcfiledir"),
        ("bin/a.py", "#!C:/build/python.exe\n", "the script"),
        ("bin/a.sh", "#!/home/builder/bin/bash\n", "the script"),
    ],
)
def test_absolute_path_advises_by_the_kind_of_file(sdk, path, text, advice):
    findings = sdkverify.verify(sdk.put(path, text).tar()).findings
    assert advice in next(f.fix for f in findings if f.check == "absolute-path")


def test_why_names_the_flag_that_drops_a_file():
    path = sdkverify.trim(SDK, gemm="f16").dropped[0].path
    assert "--gemm (trim.gemm)" in render(sdkverify.trim(SDK, gemm="f16", why=path))


@pytest.mark.parametrize("padding", range(3))
def test_a_long_annotation_is_cut_between_escapes(padding):
    (line,) = github.annotations([replace(FINDING, message="x" * padding + "%" * 5000)])
    assert len(line) < 4096
    assert line.endswith("%25... (the log has more)")


def test_an_annotation_of_several_findings_names_their_archives():
    (line,) = github.annotations([FINDING, replace(FINDING, archives=NAMES[:1])])
    assert line.endswith("a: is bad%0Aa: is bad (only in app-0.zip)")


@pytest.mark.parametrize(("platform", "name"), [("linux", "libs"), ("windows", "dlls")])
def test_the_heading_of_libs_fits_the_platform_and_its_marker_stays(platform, name):
    text = render(DllsResult(platform=platform, modules=()), "markdown")
    assert text.startswith(f"<!-- sdkverify:dlls -->\n### sdkverify {name} passed")


def test_a_finding_about_an_archive_does_not_name_it_twice():
    finding = replace(FINDING, path="a.zip", archives=("a.zip",))
    assert render(VerifyResult(findings=(finding,))).count("a.zip") == 1


@pytest.mark.parametrize(("written", "said"), [(None, "Would rewrite 1"), ("out", "Rewrote 1")])
def test_a_trim_that_only_rewrites_speaks_of_no_drop(written, said):
    rewritten = (Rewritten("a.dll", 2, 1),)
    assert said in render(
        replace(sdkverify.trim(SDK, rules="app"), dropped=(), rewritten=rewritten, written=written)
    )


def test_markdown_names_the_subject_of_each_summary_line():
    result = VerifyResult(source="a.zip", findings=(FINDING, replace(FINDING, path="b")))
    text = render([result, VerifyResult(source="b.zip")], "markdown")
    assert "- **error** `some-check` a, b (2 findings): is bad ...\n" in text
    assert "\nb.zip: no findings; examined" in text


def test_a_wrong_compression_is_marked_under_a_heading(sdk):
    text = render(sdkverify.bundles(build.zlib_twin(sdk).tar(), require="zstd"))
    head, _, *rows = text.split("\n\n")[0].splitlines()
    assert {row.find("NOT ZSTD") for row in rows} - {-1} == {head.index("verdict")}


def test_inspect_sorts_versions_by_their_numbers():
    for version in ("10.1.0", "7.1.0"):
        sdkverify.pack(SDK, version=version)
    result = sdkverify.inspect("dist")
    assert [release.version for release in result.releases] == ["7.1.0", "10.1.0"]
    assert ["-7.1.0" in archive.name for archive in result.archives] == [True, False]


@pytest.mark.parametrize(("data", "is_lfs"), [("version https://git-lfs", True), ("MZ", False)])
def test_only_a_pointer_is_told_to_pull(sdk, data, is_lfs):
    text = render(sdkverify.verify(sdk.put("bin/a.dll", data).tar()))
    assert ("unreadable-file" in text, "git lfs pull" in text) == (True, is_lfs)


@pytest.mark.parametrize(
    ("ok", "severity", "said"),
    [
        (True, "warning", []),
        (False, "warning", ["Fails: other, some-check (--strict)"]),
        (False, "error", ["Fails: some-check"]),
    ],
)
def test_a_diff_says_what_fails_it(ok, severity, said):
    other = replace(FINDING, check="other", severity="warning")
    findings = other, replace(FINDING, severity=severity)
    text = render(replace(sdkverify.diff(SDK, SDK), ok=ok, findings=findings))
    assert [line for line in text.splitlines() if line.startswith("Fails")] == said


def test_the_treemap_of_a_diff_is_sized_by_change(sdk):
    old = sdk.put("bin/large", bytes(90_000)).put("bin/gone", bytes(100)).tar()
    new = sdk.put("bin/large", bytes(90_300)).remove("bin/gone").tar()
    (treemap,) = (b for b in describe(sdkverify.diff(old, new)).blocks if isinstance(b, Treemap))
    (folder,) = treemap.tiles
    assert folder[:4] == ("bin", 400, "+200 B", 0.5)
    assert [part[:4] for part in folder.parts if part.size] == [
        ("large", 300, "+300 B", 1),
        ("gone", 100, "-100 B", -1),
    ]
