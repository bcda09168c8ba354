"""What a plan is checked against, and which names its report may not take."""

from pathlib import Path

import pytest

import sdkverify
from tests.support.build import code, plain, user
from tests.support.tree import Tree, rules, summary


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ({"version": "7.2.0"}, set()),
        ({"version_file": "VERSION"}, {("dll-suffix", "mine0716.dll")}),
    ],
    ids=["version", "version-file"],
)
def test_only_a_version_file_states_hips_version(label, expected):
    Path("VERSION").write_text(
        "#HIP_VERSION_MAJOR\n7\n#HIP_VERSION_MINOR\n2\n#HIP_VERSION_PATCH\n0\n"
    )
    source, suffixed = Tree({"mine0716.dll": user()}).zip(), rules('dlls.suffixed = ["mine"]')
    result = sdkverify.pack(source, rules=suffixed, name="a.zip", **label)
    assert {found for found in summary(result) if found[0] == "dll-suffix"} == expected


@pytest.mark.parametrize("split", [None, "runtime"])
def test_pack_reports_a_waiver_that_covers_nothing(sdk, split):
    waiver = rules('[[waive]]\ncheck = "dll-missing"\nreason = "none is missing"')
    result = sdkverify.pack(sdk.zip(), rules=waiver, split=split)
    assert summary(result) == {("rule-unused", ".")}


@pytest.mark.parametrize("name", ["a.zip.sha256", "a.zip.manifest.json"])
def test_a_report_is_never_named_as_a_sidecar(cli, name):
    status, _, error = cli("pack", Tree({"a.exe": user()}).zip(), "--output", name)
    assert status == 2
    assert "is named as an archive or its sidecar" in error


def test_an_error_from_before_a_trim_keeps_its_fix_and_its_symptom():
    def advice(result):
        return [(f.fix, f.symptom) for f in result.findings if f.check == "arch-mismatch"]

    source = Tree({"a.co": plain(gfx1151=code("gfx1100"))}).zip()
    (expected,) = advice(sdkverify.verify(source))
    assert advice(sdkverify.trim(source, archs="gfx1151")) == [expected]
