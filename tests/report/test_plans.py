"""The reports of deploy, trim and pack, of probes, and of several sources."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from msgspec.structs import replace

from sdkverify import SdkVerifyError
from sdkverify.cli.output import emit
from sdkverify.report import FORMATS, json_schema, render
from sdkverify.results import (
    Added,
    Archive,
    DeployResult,
    Finding,
    PackResult,
    Rewritten,
    RuledFile,
    Run,
    TrimResult,
    VerifyResult,
    Why,
)

FAMILY = ["gfx1150", "gfx1151", "gfx1152", "gfx1153"]
DATA = "hipblaslt/library/gfx1151"
ADDED = (
    Added("amdhip64_7.dll", "bin/amdhip64_7.dll", 22_000_000, ("app.exe", "hipblaslt.dll")),
    Added("amd_comgr.dll", "bin/amd_comgr.dll", 120_000_000, ("amdhip64_7.dll",)),
    Added("tool.exe", "bin/tool.exe", 1000, ()),
    *(Added(f"{DATA}/{n}.co", "", 10_000, ("hipblaslt.dll", f"{DATA}/0.co")) for n in range(300)),
)
SHRUNK = {
    "rewritten": tuple(Rewritten(f"bin/{n}.dll", 1_000_000 + n, 100_000) for n in range(20)),
    "saved": {"compression": 8_000_000, "gemm": 0, "entries": 10_000_000},
}
DEPLOY = DeployResult(
    added=ADDED, added_bytes=145_001_000, archs=tuple(FAMILY), written=None, why=None, **SHRUNK
)
TRIM = TrimResult(
    dropped=(), dropped_bytes=0, kept_bytes=5, followed=(), largest=(), written="o", why=None
)
ZIPS = tuple(Archive(f"dist/{n}", n, 2_000_000, "0f") for n in ("a-gfx110x.zip", "a-gfx115x.zip"))
RUNS = (
    Run("load", "a.dll", None, "passed", ""),
    Run("load", "b.dll", None, "skipped", "it needs an external DLL"),
    *(Run("compile", "hiprtc.dll", arch, "passed", "") for arch in FAMILY),
    Run("compile", "hiprtc.dll", "gfx1170", "failed", "it crashed"),
)
PACK = PackResult(
    archive=ZIPS[0],
    archives=ZIPS,
    verified=True,
    dropped_bytes=0,
    kept_bytes=9_000_000,
    added=ADDED,
    added_bytes=145_001_000,
    runs=RUNS,
    **SHRUNK,
)


def finding(severity):
    return Finding("dll-missing", severity, "x.dll", (), (), "it is gone", "ship it")


SOURCES = [
    VerifyResult(source="a.whl", findings=(finding("warning"),)),
    VerifyResult(source="b.whl", ok=False, findings=(finding("error"),)),
]


def rows(result):
    """The lines of the text report, each as its cells."""
    return [re.split(" {2,}", line.strip()) for line in render(result).splitlines()]


def test_deploy_says_what_comes_why_and_how_large():
    assert rows(DEPLOY)[3:7] == [
        ["amd_comgr.dll", "120.0 MB", "amdhip64_7.dll"],
        ["amdhip64_7.dll", "22.0 MB", "app.exe, hipblaslt.dll"],
        [f"{DATA}/ (300 files)", "3.0 MB", "hipblaslt.dll"],
        ["tool.exe", "1.0 kB", "--add"],
    ]


@pytest.mark.parametrize(
    ("change", "line"),
    [
        ({}, "Would add 145.0 MB in 303 files, for gfx115x; pass --out or --in-place to do it"),
        ({"written": "o", "archs": ()}, "Added 145.0 MB in 303 files; the application is in o"),
        ({"ok": False}, "Refused: the application would not work. Nothing was written."),
        ({"added": (), "rewritten": ()}, "Nothing to add."),
        ({"why": Why("c", True, "needed", ("b",), (("a", "b", "c"),))}, "Needed by a > b > c"),
        ({"why": Why("c", False, "not needed", (), ())}, "c is left out: not needed"),
    ],
)
def test_deploy_outcome(change, line):
    assert [line] in rows(replace(DEPLOY, **change))


@pytest.mark.parametrize("result", [DEPLOY, replace(TRIM, **SHRUNK), PACK])
def test_what_was_saved_and_by_which_step(result):
    shown = rows(result)
    start = shown.index(["Saved 18.0 MB" + (", over all archives" if result is PACK else "")])
    assert shown[start + 3 : start + 6] == [
        ["dropping other archs' code from bundles", "10.0 MB"],
        ["compressing GPU code", "8.0 MB"],
        [""],
    ]
    assert ["19.dll", "1.0 MB", "100.0 kB", "-900.0 kB (-90.0%)"] in shown
    assert ["(8 more files)", "8.0 MB", "800.0 kB", "-7.2 MB (-90.0%)"] in shown


def test_a_plain_trim_says_its_saving_once():
    assert "Saved" not in render(replace(TRIM, saved={"rules": 9}))
    both = replace(TRIM, **SHRUNK, dropped=(RuledFile("a.pdb", 1, "drop *.pdb"),))
    assert "and rewrote 20 files; 5 B is in o" in render(both)


def test_pack_names_every_archive():
    assert rows(PACK)[-5:-2] == [
        ["Wrote dist/a-gfx110x.zip (2.0 MB)"],
        ["Wrote dist/a-gfx115x.zip (2.0 MB)"],
        ["Packed 9.0 MB into 2 archives, 4.0 MB in all; added 145.0 MB"],
    ]


@pytest.mark.parametrize("result", [VerifyResult(runs=RUNS), PACK, replace(PACK, archive=None)])
def test_probes_by_arch(result):
    shown = rows(result)
    assert shown[1] == ["probe", "any GPU", "gfx115x", "gfx1170"]
    assert shown[3:7] == [
        ["load", "1 passed, 1 skipped", "-", "-"],
        ["compile", "-", "1 passed", "1 failed"],
        [""],
        ["Skipped load: it needs an external DLL (b.dll)"],
    ]


def test_a_family_does_not_hide_a_member_that_failed():
    runs = (*RUNS[2:5], replace(RUNS[5], status="failed"))
    assert rows(VerifyResult(runs=runs))[1] == ["probe", *FAMILY]


def test_many_archs_go_into_further_tables():
    archs = [f"gfx{number}" for number in range(2000, 2030)]
    text = render(VerifyResult(runs=tuple(Run("compile", "a", a, "passed", "") for a in archs)))
    assert re.findall(r"gfx\d+", text) == archs
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        (VerifyResult(findings=(finding("note"), finding("waived"))), "passed"),
        (SOURCES[0], "passed with 1 warning"),
        (SOURCES[1], "failed"),
        (SOURCES, "failed for 1 of 2 sources"),
        ([SOURCES[0], SOURCES[0]], "passed with 2 warnings"),
        (replace(PACK, verified=False), "done, but not verified"),
    ],
)
def test_headline(result, verdict):
    assert render(result, "markdown").splitlines()[1].split(" ", 3)[3] == verdict
    assert f">{verdict}</span></h1>" in render(result, "html")


def test_several_sources_make_one_document():
    printed = json.loads(render(SOURCES, "json"))
    assert [each["source"] for each in printed] == ["a.whl", "b.whl"]
    for document in (printed, json.loads(render(PACK, "json"))):
        jsonschema.validate(document, json_schema())
    suites = ElementTree.fromstring(render(SOURCES, "junit"))
    assert [each.get("failures") for each in (suites, *suites)] == ["1", "0", "1"]
    assert render(SOURCES, "html").count("<html") == render(SOURCES, "markdown").count("<!--") == 1
    for format in FORMATS:
        assert re.search(r"(?s)a\.whl.*b\.whl", render(SOURCES, format))
    assert render(SOURCES).endswith("== verify failed for 1 of 2 sources\n")
    with pytest.raises(SdkVerifyError, match="empty"):
        render([])


def test_very_many_sources_still_fit_a_comment():
    text = render(SOURCES * 900, "markdown")
    assert "failed for 900 of 1800 sources" in text
    assert len(text) <= 65_536


def test_emit_takes_several(capsys, monkeypatch):
    emit(SOURCES[0], "json", None, False)
    assert json.loads(capsys.readouterr().out)["source"] == "a.whl"
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    emit(SOURCES, "text", None, False)
    assert capsys.readouterr().out.startswith("::error title=dll-missing::b.whl: x.dll: it is gone")


def test_outputs_grow_only_for_several_archives(monkeypatch):
    def outputs(result):
        monkeypatch.setenv("GITHUB_OUTPUT", name := f"out{len(result.archives)}")
        emit(result, "text", None, False)
        return Path(name).read_text().splitlines()

    first = ["path=dist/a-gfx110x.zip", "name=a-gfx110x.zip", "sha256=0f", "size=2000000"]
    assert outputs(replace(PACK, archives=ZIPS[:1])) == first
    *lines, last = outputs(PACK)
    assert lines == [*first, "paths<<END", "dist/a-gfx110x.zip", "dist/a-gfx115x.zip", "END"]
    assert [Archive(**each) for each in json.loads(last.removeprefix("archives="))] == list(ZIPS)
