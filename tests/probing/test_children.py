"""Crashes, hangs and what is skipped, with a runner that only pretends."""

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import sdkverify
from sdkverify.base.parallel import cores
from tests.probing.outcomes import detail, eventually, failures, is_alive, statuses
from tests.support import build
from tests.support.build import ccob, code, pe, plain
from tests.support.tree import ROOT, Tree, rules, summary

ONE = plain("gfx1151")


@pytest.fixture
def run(fake, monkeypatch):
    monkeypatch.setenv("FAKE_DIGEST", hashlib.sha256(code("gfx1151")).hexdigest())

    def verify(files, **options):
        return sdkverify.verify(Tree(files).directory(), run=True, runner=fake, **options)

    return verify


def all_are_gone():
    return eventually(lambda: not any(is_alive(int(pid)) for pid in os.listdir("pids")))


def with_comgr(files):
    return {"amd_comgr.dll": build.comgr(build.READS_V3, build.ZSTD), **files}


def test_bundles_share_children_and_a_crash_costs_one_probe(run):
    files = {f"{number}.co": ccob(ONE) for number in range(60)}
    result = run(with_comgr({**files, "1-crash.co": ONE}))
    found = statuses(result, "unbundle")
    assert found.pop(("1-crash.co", "gfx1151")) == "failed"
    assert list(found.values()) == ["passed"] * 60
    (finding,) = failures(result)
    assert (finding.path, finding.archs) == ("1-crash.co", ("gfx1151",))
    assert "exit code 3; it printed: LLVM ERROR: out of luck" in finding.message
    assert len(os.listdir("pids")) <= cores() + 4
    assert all_are_gone()


def test_other_code_than_the_file_holds_fails(run):
    result = run(with_comgr({"a.co": plain("gfx1100")}))
    assert "other code for gfx1100" in detail(result, "unbundle", "a.co")


def test_a_hang_is_stopped(run, monkeypatch):
    monkeypatch.setenv("SDKVERIFY_RUN_TIMEOUT", "1")
    result = run({"hang.dll": pe()})
    assert "no answer in 1 s" in failures(result)[0].message
    assert all_are_gone()


@pytest.mark.skipif(os.name == "nt", reason="a test cannot press Ctrl-C there")
def test_ctrl_c_leaves_nothing_behind(fake):
    folder = Tree({"hang.dll": pe()}).directory()
    command = [sys.executable, "-m", "sdkverify", "verify", folder, "--run", "--runner", fake]
    Path("temp").mkdir()
    with subprocess.Popen(
        command,
        env={**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": os.path.abspath("temp")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert eventually(Path("hanging").exists)
        process.send_signal(signal.SIGINT)
        assert b"interrupted" in process.communicate(timeout=30)[1]
    assert (process.returncode, os.listdir("temp")) == (2, [])
    assert all_are_gone()


def test_only_the_dll_at_fault_fails(run):
    files = {"refuse.dll": pe(["f"]), "user.dll": pe(imports={"refuse.dll": ["f"]}), "x.dll": pe()}
    result = run(files)
    expected = {"refuse.dll": "failed", "user.dll": "skipped", "x.dll": "passed"}
    assert statuses(result, "load") == expected
    assert detail(result, "load", "user.dll") == "refuse.dll fails to load"
    waiver = '[[waive]]\ncheck = "run-failed"\npath = "refuse.dll"\nreason = "needs a dongle"'
    assert summary(run(files, rules=rules(waiver)), "waived") == {("run-failed", "refuse.dll")}


def test_dlls_that_import_each_other_do_not_excuse_each_other(run):
    one, other = pe(["f"], {"refuse-b.dll": ["f"]}), pe(["f"], {"refuse-a.dll": ["f"]})
    result = run({"refuse-a.dll": one, "refuse-b.dll": other})
    assert failures(result)[0].paths == ("refuse-a.dll", "refuse-b.dll")


def test_a_drivers_copy_fails_unless_it_is_external(run):
    (finding,) = failures(run({"stray.dll": pe()}))
    assert "amdhip64_7.dll was loaded from outside the tree" in finding.message
    assert "user32" not in finding.message
    assert run({"stray.dll": pe()}, external="amdhip64*").ok


def test_what_a_static_check_names_is_skipped(run):
    result = run(
        {
            "good.dll": pe(["f"]),
            "refuse-symbol.dll": pe(imports={"good.dll": ["g"]}),
            "refuse-missing.dll": pe(["f"], {"absent.dll": ["f"]}),
            "refuse-above.dll": pe(imports={"refuse-missing.dll": ["f"]}),
            "refuse-external.dll": pe(imports={"theirs.dll": ["f"]}),
            "refuse-cut.dll": pe()[:200],
            "refuse-x86.dll": pe(machine="x86"),
            "refuse-other.pyd": pe(imports={"python312.dll": ["f"]}),
            "same.pyd": pe(imports={"python311.dll": ["f"]}),
        },
        external="theirs.dll",
    )
    ran = {name: status for name, status in statuses(result, "load").items() if status != "skipped"}
    assert ran == {"good.dll": "passed", "same.pyd": "passed"}
    assert "dll-symbol" in detail(result, "load", "refuse-symbol.dll")
    assert "absent.dll" in detail(result, "load", "refuse-above.dll")
    assert not failures(result)


def test_it_is_no_pass_if_no_probe_ran(run):
    result = run({"a.co": ONE})
    assert summary(result) == {("nothing-examined", ".")}
    assert "no comgr ships" in result.findings[0].message
    assert run({"a.co": ONE, "a.dll": pe()}).ok


def test_nothing_runs_without_the_flag(fake, monkeypatch):
    monkeypatch.setenv("SDKVERIFY_RUNNER", fake)
    result = sdkverify.verify(Tree({"refuse.dll": pe()}).directory())
    assert (result.ok, result.runs, os.listdir("pids")) == (True, (), [])
