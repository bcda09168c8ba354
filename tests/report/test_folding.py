import json

import pytest
from msgspec.structs import replace

import sdkverify
from sdkverify.report import render
from sdkverify.results import Finding, VerifyResult
from tests.support.tree import ROOT

ONE = Finding("some-check", "error", "lib/a", (), (), "1 kB for gfx1100", "mend it", "a crash")


def text(*findings, format="text"):
    return render(VerifyResult(findings=findings), format)


@pytest.fixture(scope="module")
def surplus():
    return sdkverify.verify(ROOT / "testdata/sdk", archs="gfx1151")


def test_four_surplus_archs_fit_in_fifteen_lines(surplus):
    assert len(render(surplus).splitlines()) <= 15


@pytest.mark.parametrize("format", ["text", "markdown"])
@pytest.mark.parametrize("said", ["(4 findings)", "gfx1170", "(11 files)", "--format json"])
def test_a_fold_counts_and_names_what_it_holds(surplus, format, said):
    assert said in render(surplus, format)


def test_json_keeps_findings_apart(surplus):
    assert len(json.loads(render(surplus, "json"))["findings"]) == 4


def test_junit_keeps_findings_apart(surplus):
    assert render(surplus, "junit").count('classname="arch-surplus"') == 4


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"path": "lib/b"}, "       b\n"),
        ({"path": "lib/b", "message": "2.5 MB for gfx90a, gfx942"}, "b: 2.5 MB for gfx90a, gfx942"),
        ({"archives": ("b.zip",)}, "only in b.zip"),
        ({"needed_by": ("app.exe",)}, "Needed by: app.exe"),
    ],
)
def test_one_cause_is_told_once_with_what_differs(change, said):
    report = text(ONE, replace(ONE, **change))
    assert report.count("Fix:") == 1
    assert said in report


@pytest.mark.parametrize("field", ["check", "severity", "message", "fix", "symptom"])
def test_other_causes_stay_apart(field):
    assert text(ONE, replace(ONE, **{field: "warning"})).count("Fix:") == 2


def test_a_long_fold_counts_the_rest():
    many = [replace(ONE, path=f"lib/{number}") for number in range(25)]
    assert "and 15 more; --format json lists them all" in text(*many)


def test_markdown_counts_the_findings_that_it_has_no_room_for():
    many = [replace(ONE, path=path, fix=str(number)) for number in range(203) for path in "ab"]
    assert "and 6 more; --format json" in text(*many, format="markdown")
