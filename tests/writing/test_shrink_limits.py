"""--shrink writes nothing that the shipped runtime is too old to read."""

import pytest

import sdkverify
from tests.support.build import hip_runtime, plain
from tests.support.tree import Tree, fresh


@pytest.mark.parametrize("assume_zstd", [False, True])
@pytest.mark.parametrize(("release", "compression"), [("6.1", "none"), ("6.2", "zstd")])
def test_zstd_is_written_only_from_hip_6_2_on(release, compression, assume_zstd):
    tree, out = Tree({**hip_runtime(major=6, release=release), "k.co": plain("gfx1100")}), fresh()
    result = sdkverify.trim(tree.tar(), shrink=True, assume_zstd=assume_zstd, out=out)
    assert result.ok, result.findings
    assert [bundle.compression for bundle in sdkverify.bundles(out).bundles] == [compression]
