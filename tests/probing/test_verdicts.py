"""Which answers are right, and what excuses a wrong one, with a runner that only pretends."""

import hashlib
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail, statuses
from tests.support import build
from tests.support.build import ccob, code, pe, plain, user
from tests.support.tree import Tree, rules, summary

# Runs the fake runner, and adds to each of its answers the archs that comgr knows.
KNOWS_GFX1151 = """
import json, runpy, sys
dumps = json.dumps
json.dumps = lambda answer: dumps({**answer, "archs": ["gfx1151"]})
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""


@pytest.fixture
def run(fake, monkeypatch):
    """Verifies files with a comgr that knows only gfx1151, and always returns that arch's code."""
    monkeypatch.setenv("FAKE_DIGEST", hashlib.sha256(code("gfx1151")).hexdigest())
    script = Path("knows_gfx1151.py").absolute()
    script.write_text(KNOWS_GFX1151)
    runner = fake.replace(" -S ", f' -S "{script}" ', 1)

    def verify(files, command=sdkverify.verify, **options):
        tree = Tree({"amd_comgr.dll": build.comgr(build.READS_V3, build.ZSTD), **files})
        return command(tree.directory(), run=True, runner=runner, **options)

    return verify


def test_an_arch_that_comgr_does_not_know_is_skipped(run):
    result = run({"a.co": ccob(plain("gfx1100"))})
    assert statuses(result, "unbundle") == {("a.co", "gfx1100"): "skipped"}
    assert "does not know gfx1100" in detail(result, "unbundle", "a.co")


def test_an_arch_that_comgr_does_not_know_fails_if_it_is_promised(run):
    result = run({"a.co": ccob(plain("gfx1100"))}, archs="gfx1100")
    assert statuses(result, "unbundle") == {("a.co", "gfx1100"): "failed"}
    assert "does not know gfx1100" in detail(result, "unbundle", "a.co")


def test_a_damaged_bundle_fails_though_comgr_does_not_know_its_arch(run):
    result = run({"a.co": ccob(plain("gfx1100"), digest=b"not this")})
    assert ("unreadable-file", "error") in [(f.check, f.severity) for f in result.findings]
    assert detail(result, "unbundle", "a.co") == "it is unreadable"


def test_the_probe_finds_a_damaged_bundle_that_no_check_has_read(run):
    files = {"a.co": ccob(plain("gfx1100"), digest=b"not this")}
    result = run(files, sdkverify.pack, out="dist", name="a", verify=False)
    assert statuses(result, "unbundle") == {("a.co", "gfx1100"): "failed"}
    assert detail(result, "unbundle", "a.co").startswith("the bundle is damaged")


def test_a_finding_excuses_only_the_failure_of_its_own_arch(run):
    mislabelled = plain("gfx1100", "gfx1151").replace(b"amdhsa--gfx1100", b"amdpal--gfx1100", 1)
    result = run({"refuse.co": mislabelled}, archs="gfx1100 gfx1151")
    assert statuses(result, "unbundle") == {
        ("refuse.co", "gfx1100"): "skipped",
        ("refuse.co", "gfx1151"): "failed",
    }
    assert summary(result) == {("bundle-entry", "refuse.co"), ("run-failed", "refuse.co")}


def test_the_code_of_another_entry_is_a_wrong_answer(run):
    result = run({"a.co": plain("gfx1100", "gfx1151")}, archs="gfx1100 gfx1151")
    assert statuses(result, "unbundle") == {
        ("a.co", "gfx1100"): "failed",
        ("a.co", "gfx1151"): "passed",
    }


def test_a_warning_excuses_no_failure(run):
    older = user(linker=29, version=build.version_resource(14, 29))
    result = run({"crash.dll": user("msvcp140.dll", linker=44), "msvcp140.dll": older})
    assert {check for check, _ in summary(result)} == {"vc-runtime", "run-failed"}


def test_a_waived_warning_excuses_no_failure(run):
    older = user(linker=29, version=build.version_resource(14, 29))
    files = {"crash.dll": user("msvcp140.dll", linker=44), "msvcp140.dll": older}
    result = run(files, rules=rules('[[waive]]\ncheck = "vc-runtime"\nreason = "r"'))
    assert statuses(result, "load")["crash.dll"] == "failed"


def test_a_waived_error_excuses_its_failure(run):
    files = {"crash.dll": pe(imports={"z.dll": ["absent"]}), "z.dll": user()}
    result = run(files, rules=rules('[[waive]]\ncheck = "dll-symbol"\nreason = "r"'))
    assert statuses(result, "load")["crash.dll"] == "skipped"


def test_a_finding_excuses_only_the_failure_of_its_own_file(run):
    broken = pe(imports={"z.dll": ["absent"]})
    result = run({"crash1.dll": broken, "crash2.dll": user(), "z.dll": user()})
    assert statuses(result, "load")["crash1.dll"] == "skipped"
    assert statuses(result, "load")["crash2.dll"] == "failed"


def test_a_finding_about_several_files_excuses_each(run):
    mislabelled = plain("gfx1151").replace(b"amdhsa--gfx1151", b"amdpal--gfx1151", 1)
    result = run({"refuse1.co": mislabelled, "refuse2.co": mislabelled})
    assert {each.detail for each in result.runs if each.probe == "unbundle"} == {
        "bundle-entry names its fault"
    }


def test_a_runtime_that_ships_must_not_come_from_system32(run):
    result = run({"stray.dll": user("amdhip64_7.dll"), "amdhip64_7.dll": build.runtime()})
    assert statuses(result, "load")["stray.dll"] == "failed"


@pytest.mark.parametrize(("external", "expected"), [("amdhip64*", "passed"), ("z.dll", "failed")])
def test_a_rocm_dll_that_nothing_imports_may_come_from_outside_if_external(run, external, expected):
    result = run({"stray.dll": user()}, external=external)
    assert statuses(result, "load")["stray.dll"] == expected
