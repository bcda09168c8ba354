"""The manual's examples run as written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import sdkverify
from sdkverify.checks import CHECKS, registry
from sdkverify.policy.file import load_rules
from tests.support.judges import judge
from tests.support.tree import APP, ROOT, SDK, Tree, rules, summary

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMPRESSED = re.compile(
    r"(?:into|about) [\d.]+|(?<=zip|.gz) \([\d.]+ kB\)|(?<=download )-\S+ kB \S+"
)


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def assert_prints(cli, command, expected):
    """`...` stands for any text. A compressed size may differ between versions of zlib-ng."""
    code, out, err = cli(*shlex.split(command))
    assert (code, err) == (int("error" in expected), ""), command
    out, expected = (COMPRESSED.sub("", t.replace("\\", "/")) for t in (out, expected))
    pattern = "(?s:.*)".join(map(re.escape, re.split(r"\.\.\.\n", expected)))
    assert re.fullmatch(pattern, out), f"{command}\n{out}"


@pytest.fixture(autouse=True)
def _in_a_clone(_plain_environment):
    shutil.copytree(SDK, "testdata/sdk")
    shutil.copytree(APP, "testdata/app")
    for archive in ROOT.glob("testdata/*.tar.gz"):
        shutil.copy(archive, "testdata")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_console_examples(page, cli):
    examples = re.split(r"(?m)^\$ sdkverify ", "".join(blocks(page, "console")))[1:]
    assert examples
    for example in examples:
        command, _, expected = example.partition("\n")
        assert_prints(cli, command, expected)


def test_a_first_answer_is_short(cli):
    _, out, _ = cli("verify", "testdata/app")
    assert 0 < len(out.splitlines()) <= 15


def test_the_readmes_commands_work_in_order(cli):
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    fault, *jobs = re.findall(r"(?m)^(?:\$ )?sdkverify ([a-z]+ (?:testdata|dist).*)", text)
    assert cli(*shlex.split(fault))[0] == 1
    assert [cli(*shlex.split(job))[::2] for job in jobs] == [(0, "")] * 6
    assert len(list(Path("dist").glob("*.sha256"))) == 4


def test_rules_examples():
    first, everything, needs, waivers = blocks("docs/rules.md", "toml")
    assert load_rules(rules(needs), CHECKS).needs[0].missing == "error"
    assert sdkverify.pack(SDK, rules=rules(first), strict=True).ok
    assert sdkverify.pack(SDK, rules=rules(everything), strict=True).ok
    assert len(load_rules(rules(waivers), CHECKS).waive) == 2


def test_api_example(capsys):
    exec(*blocks("docs/api.md", "python"), {})
    assert "error arch-missing" in capsys.readouterr().out


def test_adding_a_check(sdk):
    try:
        exec(*blocks("docs/architecture.md", "python"), {})
        assert summary(sdkverify.verify(sdk.put("a.pdb", "").tar())) == {("debug-symbols", "a.pdb")}
        assert sdkverify.explain("debug-symbols").checks[0].fix == "drop *.pdb"
    finally:
        registry.CHECKS.pop("debug-symbols", None)


def test_generated_pages_are_not_stale():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run docs/generate.py"


def test_every_check_and_function_is_documented():
    assert all(c.summary and c.symptom and c.fix for c in sdkverify.explain().checks)
    assert all(getattr(sdkverify, name).__doc__ for name in sdkverify.__all__)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.judge
def test_workflows_pass_actionlint():
    assert judge("actionlint")(*ROOT.glob(".github/workflows/*.yml")) == ""


@pytest.mark.judge
def test_cmake_example():
    cmake, archive = judge("cmake"), sdkverify.pack(SDK, rules="hip-ep").archive
    project = Tree().put("CMakeLists.txt", *blocks("docs/ci.md", "cmake")).directory()
    url = Path(archive.path).absolute().as_uri()
    cmake("-S", project, "-B", "b", f"-DROCM_URL={url}", f"-DROCM_SHA256={archive.sha256}")
    assert Tree.read("b/_deps/rocm-src") == Tree.unpack(archive.path)


def test_links_into_the_glossary_name_its_terms():
    glossary = (ROOT / "docs/glossary.md").read_text(encoding="utf-8")
    terms = {term.lower().replace(" ", "-") for term in re.findall(r"(?m)^## (.*)", glossary)}
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    linked = set(re.findall(r"glossary\.md#([^)]+)", manual))
    assert linked
    assert linked <= terms
