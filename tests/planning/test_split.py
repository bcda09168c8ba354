"""Which archives a split makes when no archs are promised, and when it makes none."""

import pytest

import sdkverify
from tests.support.build import hip_runtime, user
from tests.support.tree import Tree

HIP = "amdhip64_7.dll"


def split(files, **options):
    result = sdkverify.pack(Tree(files).zip(), split="arch", name="{archs}", **options)
    return [archive.archs for archive in result.archives]


def test_a_generic_target_that_serves_further_gpus_gets_an_archive():
    files = hip_runtime() | {"a.exe": user(HIP, archs=["gfx1151", "gfx12-generic"])}
    assert split(files) == [("gfx1151",), ("gfx12-generic",)]


def test_a_generic_target_that_only_the_sdk_has_gets_none():
    sdk = Tree(hip_runtime() | {"z.dll": user(HIP, archs=["gfx1151", "gfx12-generic"])})
    app = {"a.exe": user(HIP, "z.dll", archs=["gfx1151"])}
    assert split(app, from_=sdk.zip()) == [("gfx1151",)]


@pytest.mark.parametrize(("path", "empty"), [("bin/z.dll", "dev"), ("lib/z.dll", "runtime")])
def test_the_part_that_would_be_empty_is_named(path, empty):
    source = Tree({path: user(), "LICENSE": b""}).zip()
    with pytest.raises(sdkverify.SdkVerifyError, match=f"the {empty} archive of .* would be empty"):
        sdkverify.pack(source, split="runtime", version="1.0")
