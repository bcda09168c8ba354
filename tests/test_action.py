"""The GitHub action: its script, and the workflows of docs/ci.md that use it."""

import contextlib
import html
import io
import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path
from unittest import mock

import pytest

import sdkverify
from sdkverify.cli import run
from sdkverify.report import github
from sdkverify.results import Archive
from tests.support.judges import JudgeRefused, judge
from tests.support.tree import APP, ROOT, SDK, SHARD, Tree, rules

ACTION = (ROOT / "action.yml").read_text(encoding="utf-8")
SCRIPT = ROOT / ".github/action.py"
PAGE = (ROOT / "docs/ci.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^```yaml\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def in_this_process(environment):
    """Runs the script and its commands with no new Python, whose start takes most of a test."""
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch("subprocess.call", lambda words: run(words[words.index("sdkverify") + 1 :])),
        contextlib.redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as end,
    ):
        runpy.run_path(str(SCRIPT), run_name="__main__")
    return end.value.code, err.getvalue()


def step(launcher=None, **inputs):
    """Runs the script as a runner would; gives the exit code, stderr and the step summary."""
    environment = {f"INPUT_{name.upper()}": str(value) for name, value in inputs.items()}
    assert all(f"{name}: ${{{{ inputs." in ACTION for name in environment)
    for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"):
        Path(name).write_text("")
        environment[name] = name
    environment |= {"PYTHON": sys.executable, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    environment |= {"GITHUB_ACTION_PATH": str(ROOT), "RUNNER_OS": platform.system()}
    if launcher:
        done = subprocess.run(
            launcher, env=os.environ | environment, capture_output=True, text=True
        )
        code, err = done.returncode, done.stderr
    else:
        code, err = in_this_process(environment)
    return code, err, Path("GITHUB_STEP_SUMMARY").read_text()


def headings(summary):
    return re.findall("^### sdkverify (.*)", summary, re.MULTILINE)


def test_pack_is_compared_with_the_baseline(sdk):
    old = Tree.sdk().remove("bin/LTO.dll").tar()
    sdk.directory("my prefix #1")
    code, err, summary = step(
        [sys.executable, "-P", SCRIPT],
        command='pack "my prefix #1"\n--out out',
        baseline=old,
        diff_options="--max-growth 0",
    )
    assert (code, err, headings(summary)) == (1, "", ["pack passed", "diff failed"])
    assert "Gained: bin/LTO.dll" in summary
    assert "download" in summary  # so it was the archive, and not the folder
    assert Path("GITHUB_OUTPUT").read_text().startswith(f"path=out{os.sep}rocm-")


def test_failed_checks_fail_the_step_and_still_get_their_diff(sdk):
    sdk.remove("bin/amdhip64_7.dll").directory("build-1")
    code, err, summary = step(command="verify build-*", baseline="build-1")
    assert (code, err, headings(summary)) == (1, "", ["verify failed", "diff passed"])


@pytest.mark.parametrize("where", ["--out trimmed", "--out=trimmed", "--in-place"])
def test_trim_is_gated_by_its_result(sdk, where):
    sdk.directory("prefix")
    code, _, summary = step(
        command=f"trim --rules hip-ep {where} pre*", baseline=sdk.tar(), diff_options="--strict"
    )
    assert headings(summary) == ["trim passed", "diff failed"]
    assert "bin/LTO.dll" in summary.partition("### sdkverify diff")[2]
    assert code == 1


def test_deploy_is_gated_by_its_result():
    code, _, summary = step(
        command=f"deploy --from '{SDK}' '{APP}' --out app",
        baseline=APP,
        diff_options="--max-growth 0",
    )
    assert headings(summary) == ["deploy passed", "diff failed"]
    assert code == 1


def test_dry_run_has_no_result_to_gate():
    code, err, _ = step(command=f"trim '{SDK}' --rules hip-ep", baseline=SDK)
    assert "no result to diff" in err
    assert code == 2


def test_refused_trim_gets_no_diff():
    refused = rules('[[drop]]\npaths = ["amdhip64_7.dll"]')
    code, _, summary = step(command=f"trim '{SDK}' --rules '{refused}' --out new", baseline=SDK)
    assert headings(summary) == ["trim failed"]
    assert code == 1


def test_option_may_come_before_the_source(sdk):
    sdk.directory("build-1")
    code, _, summary = step(command="verify --external build* --deep build-*", baseline=SDK)
    assert headings(summary) == ["verify passed with 1 warning", "diff passed"]
    assert "build*" in html.unescape(summary)  # the option's pattern was not expanded
    assert code == 0


@pytest.mark.parametrize("command", ["verify --rules", "trim --nope x", "nope"])
def test_mistaken_command_gets_its_own_message(command):
    code, err, _ = step(command=command, baseline=SDK)
    assert "Error: " in err
    assert "Traceback" not in err
    assert code == 2


def test_absent_baseline_is_no_silent_pass(sdk):
    code, err, _ = step(command=f"inspect '{sdk.tar()}'", baseline="last/*.json")
    assert (code, "*.json" in err) == (2, True)


@pytest.mark.judge
def test_the_step_as_written_gives_no_input_to_the_shell(sdk):
    judge("bash")
    name = "$(touch ran); `touch ran`"
    sdk.directory(name)
    script = re.findall(r"run: \|\n(.*)", ACTION)[-1]
    code, err, summary = step(["bash", "-ec", script], command=f"verify '{name}'")
    assert (code, err, headings(summary)) == (0, "", ["verify passed"])
    assert not Path("ran").exists()


@pytest.mark.judge
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has LD_LIBRARY_PATH")
@pytest.mark.parametrize(("before", "after"), [("", ""), ("/job/lib", ":/job/lib")])
def test_each_step_shows_python_its_own_libraries(before, after):
    python = Path("tools dir/bin/python").absolute()
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"')
    python.chmod(0o755)
    environment = {"PYTHON": str(python), "RUNNER_OS": "Linux", "LD_LIBRARY_PATH": before}
    environment["GITHUB_ACTION_PATH"] = str(ROOT)
    scripts = re.findall(r"run: \|\n(.*)", ACTION)
    printed = [judge("bash")("-ec", script, env=environment) for script in scripts]
    assert printed == [f"{python.parents[1]}/lib{after}\n"] * 2


def outputs():
    """Reads the step's outputs as a runner does."""
    text = Path("GITHUB_OUTPUT").read_text()
    pairs = re.findall(r"^(\w+)(?:=(.*)|<<END\n((?s:.*?))\nEND)$", text, re.MULTILINE)
    return {name: line or lines for name, line, lines in pairs}


@pytest.mark.parametrize(
    ("options", "version"), [("--split device", "7.16.0"), ("--no-sidecars", "")]
)
def test_outputs_name_the_version_and_every_file(options, version):
    assert step(command=f"pack '{SDK}' {options}")[:2] == (0, "")
    assert outputs().get("version", "") == version
    assert set(map(Path, outputs()["files"].split("\n"))) == set(Path("dist").iterdir())
    assert all(f"steps.run.outputs.{name} " in ACTION for name in outputs())


def test_files_keep_their_dates_in_a_checkout():
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    if shutil.which("git"):
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, "commit", "-qm", "a", "--allow-empty", "--no-gpg-sign"], check=True)
    step(command=f"pack '{SDK}'")
    with tarfile.open(outputs()["path"]) as archive:
        date = archive.getmember("rocm/bin/hipcc.exe").mtime
    assert date == int((SDK / "bin/hipcc.exe").stat().st_mtime)


def test_no_expression_is_put_into_a_script():
    scripts = re.findall(r"^ {6}run:.*\n(?: {8}.*\n)*", ACTION, re.MULTILINE)
    assert len(scripts) == 2
    assert "${{" not in "".join(scripts)


def test_words_and_several_archives(monkeypatch):
    script = runpy.run_path(str(SCRIPT))
    monkeypatch.setenv("INPUT_COMMAND", r'pack C:\a\b --name "x {archs}.zip"')
    assert script["words"]("command") == ["pack", r"C:\a\b", "--name", "x {archs}.zip"]
    monkeypatch.setenv("INPUT_COMMAND", 'pack "a')
    with pytest.raises(script["SdkVerifyError"], match="'command' has a quote"):
        script["words"]("command")

    Path("out").write_text(github.outputs([Archive(n, n, 1, "0") for n in ("a.zip", "b.zip")]))
    monkeypatch.setenv("GITHUB_OUTPUT", "out")
    assert script["archives_written"]() == ["a.zip", "b.zip"]
    with pytest.raises(script["SdkVerifyError"], match="not 2; set 'compare'"):
        script["only"](script["archives_written"](), "compare")


def pull_request(build, last=None):
    """Runs the action's step of the manual's first workflow; gives its exit code and comment."""
    Path("rules.toml").write_text('extends = "hip-ep"')
    if last:
        sdkverify.pack(last, rules="rules.toml", out="released")
        Path("last").mkdir()
        shutil.copy(*Path("released").glob("*.manifest.json"), "last")
    build.directory("prefix")
    command, options = re.findall(r"(?:command|diff-options): (.*)", EXAMPLES[0])
    code, err, _ = step(command=command, baseline="last" if last else "", diff_options=options)
    assert err == ""
    comment = Path("comment.md").read_text(encoding="utf-8")
    assert comment.startswith("<!-- sdkverify:")
    return code, html.unescape(comment)


@pytest.mark.parametrize(("last", "heading"), [(SDK, "diff passed"), (None, "pack passed")])
def test_workflow_passes_a_harmless_pull_request(sdk, last, heading):
    sdk.put("bin/dropped-by-the-rules.exe", sdk["bin/opt.exe"] * 9)
    code, comment = pull_request(sdk.add("include/hip/hip_runtime.h", "/* more */"), last)
    assert (code, headings(comment)) == (0, [heading])
    assert "-dist-windows-" in outputs()["name"]
    assert set(map(Path, outputs()["files"].split("\n"))) == set(Path("dist").iterdir())


def test_workflow_refuses_a_zlib_fallback(sdk):
    shard = Tree.unpack(ROOT / "testdata/zlib-sdk.tar.gz")[f"{SHARD}.co"]
    code, comment = pull_request(sdk.put(f"{SHARD}.co", shard), SDK)
    assert (code, headings(comment)) == (1, ["pack failed"])
    assert "bundle-compression" in comment
    assert not list(Path().glob("dist/*"))


def test_workflow_fails_a_loss(sdk):
    code, comment = pull_request(sdk.remove("include/hipblaslt/*"), SDK)
    assert (code, headings(comment)) == (1, ["diff failed"])
    assert "capability-lost" in comment
    assert "include/hipblaslt" in comment


def test_workflow_fails_growth(sdk):
    code, comment = pull_request(sdk.put("include/hip/big.h", "x" * 10_000), SDK)
    assert (code, headings(comment)) == (1, ["diff failed"])
    assert "size-budget" in comment


@pytest.mark.judge
@pytest.mark.parametrize(
    ("listing", "calls"),
    [
        ("echo v1", ["release list", "release download", "pr comment"]),
        ("true", ["release list", "pr comment"]),
        ("false", ["release list"]),  # a failure must not pass for "there is no release"
    ],
)
def test_workflows_own_scripts_call_gh(listing, calls):
    judge("bash")
    gh = f'gh() {{ echo "$1 $2" >>calls; [ "$2" != list ] || {listing}; }}\n'
    scripts = re.findall(r"run: \|\n((?: {10}.*\n)+)", EXAMPLES[0])
    done = subprocess.run(["bash", "-ec", gh + "".join(scripts)])
    assert Path("calls").read_text().splitlines() == calls
    assert done.returncode == (listing == "false")


def test_example_of_several_archives_fails_when_one_is_lost():
    example = " ".join(EXAMPLES[1].replace(">-", "").split())
    pairs = re.findall(r"(\S+): (.*?)(?= \S+: |$)", example.partition("with: ")[2])
    inputs = {name.replace("-", "_"): text for name, text in pairs}
    shutil.copytree(APP, "build/app")
    Tree.sdk().tar().rename("rocm.tar.gz")
    assert step(command=inputs["command"] + " --out last")[0] == 0
    assert step(**inputs)[0] == 0
    shutil.rmtree("dist")
    code, _, summary = step(**inputs | {"command": inputs["command"] + " --archs gfx115X-all"})
    assert (code, headings(summary)[1]) == (1, "diff failed")
    assert "app-windows-gfx1170.tar.gz" in summary


@pytest.mark.judge
def test_action_and_its_examples_pass_actionlint():
    actionlint = judge("actionlint")
    Path(".git").mkdir()
    (folder := Path(".github/workflows")).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", ".")
    sdk, one_step, wheels = (re.sub(r"OWNER/sdkverify@\S+", "./", text) for text in EXAMPLES)
    workflows = [sdk, wheels]

    # actionlint reads an action's inputs and outputs, but not its steps: those become a job.
    inputs = ACTION[ACTION.index("inputs:") : ACTION.index("outputs:")]
    job = "jobs:\n  job:\n    runs-on: ubuntu-latest\n    steps:\n"
    head = f"on:\n  workflow_dispatch:\n{textwrap.indent(inputs, '    ')}{job}"
    workflows.append(head + textwrap.indent(one_step, "    "))
    workflows.append(head + ACTION.partition("  steps:\n")[2])
    for number, text in enumerate(workflows):
        (folder / f"{number}.yml").write_text(text)
    assert actionlint() == ""

    (folder / "0.yml").write_text(workflows[0].replace("diff-options:", "options:"))
    with pytest.raises(JudgeRefused, match='input "options" is not defined'):
        actionlint()
