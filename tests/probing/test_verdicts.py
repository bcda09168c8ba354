"""Which answers are right, and what excuses a wrong one, with a runner that only pretends."""

import hashlib
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail, statuses
from tests.support import build
from tests.support.build import ccob, code, plain
from tests.support.tree import Tree, summary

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

    def verify(files, **options):
        tree = Tree({"amd_comgr.dll": build.comgr(build.READS_V3, build.ZSTD), **files})
        return sdkverify.verify(tree.directory(), run=True, runner=runner, **options)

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
    assert statuses(result, "unbundle") == {("a.co", "gfx1100"): "failed"}
    assert "damaged" in detail(result, "unbundle", "a.co")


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
