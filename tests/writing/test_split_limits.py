"""Which archives a split must not make, and what each may rely on."""

import pytest

import sdkverify
from tests.support.build import user
from tests.support.tree import Tree, summary


@pytest.mark.parametrize(
    ("dll", "expected"),
    [("amdhip64_7.dll", ["gfx11-generic.tar.gz"]), ("hipblaslt.dll", ["gfx115x.tar.gz"])],
)
def test_generic_code_gets_no_archive_where_tensile_data_limits_it(sdk, dll, expected):
    app = Tree({"p.dll": user(dll, archs=["gfx11-generic"])})
    result = sdkverify.pack(app.tar(), from_=sdk.tar(), split="family", name="{archs}")
    assert [archive.name for archive in result.archives] == expected


def test_the_dev_archive_may_rely_on_a_companion(sdk):
    companion = Tree({"bin/hiprtc0716.dll": sdk.pop("bin/hiprtc0716.dll"), "README": b""})
    result = sdkverify.pack(sdk.tar(), split="runtime", with_=companion.tar())
    assert summary(result, "error") == set()
    assert len(result.archives) == 2


def test_the_dev_archive_fails_without_that_companion(sdk):
    result = sdkverify.pack(sdk.remove("bin/hiprtc0716.dll").tar(), split="runtime")
    assert ("import-library", "lib/hiprtc.lib") in summary(result, "error")
