"""Inputs that once crashed or stalled a parser, each with the answer that it must get."""

from pathlib import Path

import pytest

import sdkverify
from sdkverify.errors import FormatError
from sdkverify.formats import tensile
from sdkverify.formats.cmake import read_cmake
from sdkverify.formats.plain_text import read_script
from tests.fuzz.targets import TARGETS
from tests.support.tree import Tree

FINDS = Tree.read(Path(__file__).parent / "finds")


def test_zip_member_that_claims_to_be_empty():
    Path("a.zip").write_bytes(FINDS["archive-zip-member-that-claims-to-be-empty"])
    with pytest.raises(sdkverify.SdkVerifyError, match="cannot read this archive"):
        sdkverify.verify("a.zip")


def test_cmake_value_that_doubles():
    facts, absolute = read_cmake(FINDS["cmake-value-that-doubles"].decode())
    assert (facts.paths, absolute) == ((), ())


def test_tensile_node_with_two_subtrees():
    data = FINDS["tensile-node-with-two-subtrees"]
    first, _ = tensile.read_index(data, False).shards
    with pytest.raises(FormatError, match="both kept and dropped"):
        tensile.rewrite_index(data, False, first.__eq__)


def test_line_of_defaults():
    assert read_script(FINDS["text-line-of-defaults"].decode()) == ()


@pytest.mark.parametrize("target", TARGETS)
def test_every_fuzz_target_takes_every_find(target):
    """The targets hold their own assertions, and would rot if only a fuzzer ran them."""
    for data in FINDS.values():
        TARGETS[target](data)
