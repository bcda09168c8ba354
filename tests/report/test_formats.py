import json
import re
import subprocess
import sys
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

import sdkverify
from sdkverify.report import github, render
from sdkverify.report.treemap import Box, squarify
from sdkverify.results import Added, DeployResult, Finding, Rewritten, Run, VerifyResult
from tests.support import build
from tests.support.tree import ROOT, Tree, rules

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "a|b`c[d](e)*f*",
    "x\n::error title=forged::yes",
    "::set-output name=x::y",
    "y" * 92 + " ::stop-commands::t",
    "##[error]forged",
    "\x1b[31m\r\u202e]]>\x08",
    "@someone 日本語" + "日" * 70,
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A result of every command, on a tree with long and hostile names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("results"))
        good, bad = Tree.sdk(), build.zlib_twin(Tree.sdk()).remove("*HH_HH*gfx1151.dat")
        bad.put(
            "bin/hipblaslt.dll",
            build.hipblaslt(sections=build.fat(build.plain(*list(build.PROCESSORS.values())[:30]))),
        )
        for name in HOSTILE:
            name = name.replace("/", "")
            bad.put(f"{name}/{name}.co", build.code("gfx942") + bytes(90_000))
            bad.put(f"{name}.dll", build.pe([], {"gone.dll": ["f"]})).put(f"bin/{name}.exe", name)
        good, bad = good.tar(), bad.tar()
        waiver = rules('extends = "hip-ep"\n[[waive]]\ncheck = "dll-missing"\nreason = "<b>|"')
        return [
            sdkverify.verify(bad, rules=waiver, deep=True),
            sdkverify.bundles(bad, require="zstd"),
            sdkverify.dlls(bad),
            sdkverify.inspect(bad),
            sdkverify.trim(bad, rules="runtime"),
            sdkverify.trim(good, rules="hip-ep", why="bin/amdhip64_7.dll"),
            sdkverify.pack(good),
            sdkverify.pack(bad),
            sdkverify.diff(good, bad, max_growth="1%"),
            DeployResult(
                added=tuple(Added(name, name, 1, tuple(HOSTILE)) for name in HOSTILE),
                added_bytes=9,
                archs=(),
                rewritten=tuple(Rewritten(f"{name}/{name}", 2, 1) for name in HOSTILE),
                saved={},
                written=None,
                why=None,
            ),
            VerifyResult(runs=tuple(Run("load", n, "gfx1151", "skipped", n) for n in HOSTILE)),
            sdkverify.explain(),
            sdkverify.explain("dll-missing"),
            sdkverify.init(bad),
        ]


def test_published_schema_validates_every_command(results):
    schema = json.loads((ROOT / "docs/schema.json").read_bytes())
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)
    printed = [json.loads(render(result, "json")) for result in results]
    assert {each["command"] for each in printed} >= set(sdkverify.__all__) - {
        "SdkVerifyError",
        "libs",
    }
    for each in printed:
        validator.validate(each)
        assert not validator.is_valid({key: each[key] for key in each if key != "ok"})


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_fits_100_columns_unless_one_name_is_longer(results, encoding):
    for result in results[:-1]:
        text = render(result, list_all=True, encoding=encoding)
        text.encode(encoding)
        long = [line.lstrip(" :") for line in text.split("\n") if len(line) > 100]
        assert [line for line in long if " " in line] == []
        assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", text)


def test_long_names_stay_whole(sdk):
    text = render(sdkverify.bundles(sdk.tar()), list_all=True)
    shards = [path.rpartition("/")[2] for path in sdk if path.endswith(".co")]
    assert len(shards) == 20
    assert [name for name in shards if name not in text] == []


def test_unknown_format(results):
    for result in (results[0], results[-1]):
        with pytest.raises(ValueError, match=r"'nonsense'.*text, json, markdown") as caught:
            render(result, "nonsense")
        assert isinstance(caught.value, sdkverify.SdkVerifyError)


def test_colours_follow_the_kind_of_cell_and_not_its_text(sdk):
    result = sdkverify.inspect(sdk.put("code/a", "x" * 999).put("MISSING/a", "y" * 999).tar())
    html = render(result, "html")
    assert '<td class="l">code</td>' in html
    assert '<td class="l">MISSING</td>' in html
    assert '<td class="l full">code+data</td>' in html
    assert "mMISSING" not in render(result, colour=True)


def test_colour_changes_nothing_else(results, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")  # the caller has decided
    painted = render(results[2], colour=True)
    assert "mMISSING\x1b[0m" in painted
    assert re.sub("\x1b.*?m", "", painted) == render(results[2])


def test_schema_and_page_from_a_zip_without_docstrings():
    with zipfile.ZipFile("package.zip", "w") as archive:
        for path in (ROOT / "sdkverify").rglob("*"):
            if path.suffix in (".py", ".css") and path != ROOT / "sdkverify/__init__.py":
                archive.write(path, path.relative_to(ROOT))
        archive.writestr("sdkverify/__init__.py", "")  # only the reports are tried here
    script = """
import sys
sys.path.insert(0, "package.zip")
from sdkverify import report, results
print(report.__file__, list(report.json_schema()["$defs"]))
print(report.render(results.VerifyResult(), "html"))
"""
    out = subprocess.check_output([sys.executable, "-OO", "-c", script], text=True)
    assert all(text in out for text in ("package.zip", "'VerifyResult'", ".treemap {"))


@pytest.mark.parametrize("format", ["text", "json", "markdown", "html", "junit"])
def test_no_name_forms_a_workflow_command(results, format):
    for result in results:
        text = render(result, format, list_all=True)
        assert "##[" not in text
        assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]
        assert format == "text" or text.isascii()


def test_no_name_becomes_html(results):
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("script", "img", "a", "link")
            assert {key for key, _ in attributes} <= {
                *("class", "style", "title", "lang", "charset", "name", "content", "http-equiv"),
                "colspan",
            }

    for result in results[:-1]:
        for format in ("html", "markdown"):
            Tags().feed(render(result, format, list_all=True))
    assert "&lt;script&gt;" in render(results[3], "html")


def test_no_name_breaks_markdown(results):
    for result in results[:-1]:
        text = render(result, "markdown", list_all=True)
        assert not re.search(r"\]\(|@someone|\*f\*", text)
        for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
            assert len({row.count("|") for row in table.splitlines()}) == 1


def test_markdown_is_a_short_comment_with_a_marker(results):
    text = render(results[8], "markdown")
    assert text.startswith("<!-- sdkverify:diff -->\n### sdkverify diff failed\n")
    assert len([line for line in text.partition("<details>")[0].splitlines() if line]) <= 24


def test_markdown_fits_a_comment():
    findings = [
        Finding("dll-missing", "error", f"{n}<" * 99, (), (), "m" * 999, "f") for n in range(999)
    ]
    text = render(sdkverify.results.VerifyResult(ok=False, findings=tuple(findings)), "markdown")
    assert 1000 < len(text) <= 65_536


def test_junit(results, sdk):
    suite = ElementTree.fromstring(render(results[0], "junit"))[0]
    errors = [finding for finding in results[0].findings if finding.severity == "error"]
    assert int(suite.get("failures")) == len(suite.findall("*/failure")) == len(errors)
    assert (suite.get("skipped"), int(suite.get("tests"))) == ("1", len(suite))
    for strict in (False, True):
        result = sdkverify.verify(sdk.tar(), rules="hip-ep", strict=strict)
        assert ElementTree.fromstring(render(result, "junit")).get("failures") == str(4 * strict)


def test_annotations_are_escaped_and_at_most_ten_a_level():
    findings = [Finding(f"c{n}", "error", "5%\n::x", (), (), "m", "f") for n in range(12)]
    lines = list(github.annotations(findings))
    assert lines[0] == "::error title=c0::5%25\\n::x: m%0AFix: f"
    assert len(lines) == 10
    assert lines[-1].startswith("::error title=c9%2C c10%2C c11::")


def test_github_files(sdk, cli, monkeypatch):
    for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"):
        Path(name).write_text("earlier=1\n")
        monkeypatch.setenv(name, name)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    archive = json.loads(cli("pack", sdk.tar(), "--version", "1.0", "--format", "json")[1])[
        "archive"
    ]
    outputs = dict(line.split("=") for line in Path("GITHUB_OUTPUT").read_text().splitlines())
    keys = ("path", "name", "sha256", "size")
    assert outputs == {"earlier": "1", **{key: str(archive[key]) for key in keys}}
    assert Path("GITHUB_STEP_SUMMARY").read_text().startswith("earlier=1\n<!-- sdkverify:pack -->")

    Path("GITHUB_STEP_SUMMARY").write_bytes(bytes(github.SUMMARY_LIMIT - 9))
    out = cli("verify", sdk.remove("bin/amdhip64_7.dll").tar())[1]
    assert out.startswith("::error title=dll-missing::amdhip64_7.dll: hipblaslt.dll imports it")
    assert Path("GITHUB_STEP_SUMMARY").stat().st_size < github.SUMMARY_LIMIT


def test_treemap_areas_are_in_proportion_and_inside():
    sizes = [10**9, 500, 400, 3, 1]
    boxes = list(squarify(sizes, Box(0, 0, 200, 100)))
    assert [b.width * b.height for b in boxes] == pytest.approx(
        [s * 20_000 / sum(sizes) for s in sizes]
    )
    assert all(b.x + b.width < 200.001 and b.y + b.height < 100.001 for b in boxes)
