import json
import os
import zlib

import pytest

import sdkverify
from sdkverify.checks import CHECKS
from sdkverify.report import render
from tests.checks import applications, damage, faults, libraries, look_alikes
from tests.support.tree import rules, summary

FAULTS = [*faults.FAULTS, *applications.FAULTS, *libraries.FAULTS, *damage.FAULTS]
LOOK_ALIKES = [
    *look_alikes.LOOK_ALIKES,
    *applications.LOOK_ALIKES,
    *libraries.LOOK_ALIKES,
    *damage.LOOK_ALIKES,
]
TESTED_ELSEWHERE = {
    "runpath",
    "exec-stack",
    "platform-floor",
    "exec-bit",
    "dll-too-large",
    "release-incomplete",  # tests/releases
    *("archive-layout", "unsafe-member", "overlay-conflict"),  # test_tree.py
    *("checksum-mismatch", "license-missing", "dll-unsigned"),  # test_publishing.py
    *("tensile-rewritten", "shrink-skipped", "split-identical", "need-dropped"),  # tests/writing
    *("secret-file", "version-control", "wheel-license", "deploy-stale"),  # test_fidelity.py
    *("capability-lost", "run-failed"),  # tests/diffing, tests/probing
}


def verify_everywhere(case, sdk):
    """Verify a case as a tarball, and as a directory or a zip, which must agree."""
    case.change(sdk)
    options = {"rules": case.rules and rules(case.rules), "deep": case.deep}
    one_in = 4 if os.name == "nt" else 2  # Wine is slow with folders
    form = sdk.zip if zlib.crc32(case.name.encode()) % one_in else sdk.directory
    first, other = (sdkverify.verify(source, **options) for source in (sdk.tar(), form()))
    assert (other.findings, other.examined) == (first.findings, first.examined)
    assert len(json.loads(render(first, "json"))["findings"]) == len(first.findings)
    return first


def name(case):
    return f"{case.check}: {case.name}"


@pytest.mark.parametrize("case", FAULTS, ids=name)
def test_fault_is_caught(case, sdk):
    result = verify_everywhere(case, sdk)
    found = [f for f in result.findings if (f.check, f.path) == (case.check, case.path)]
    assert [f.severity for f in found] == [case.severity], result.findings
    assert result.ok == (case.severity != "error")
    assert {check for check, _ in summary(result)} <= {case.check, "stray-file", *case.also.split()}
    assert "\0" not in found[0].message
    assert case.severity == "note" or (found[0].fix and found[0].symptom)


@pytest.mark.parametrize("case", LOOK_ALIKES, ids=name)
def test_look_alike_passes(case, sdk):
    assert summary(verify_everywhere(case, sdk)) == set()


def test_every_check_fires_and_has_a_look_alike():
    assert {case.check for case in FAULTS} == CHECKS.keys() - TESTED_ELSEWHERE
    assert {case.check for case in LOOK_ALIKES} == CHECKS.keys() - TESTED_ELSEWHERE
