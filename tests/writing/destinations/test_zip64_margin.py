"""A member that is under zip's size limit may be over it once it is deflated."""

import random
import zipfile

import pytest

import sdkverify
from sdkverify.writing.destinations import zip_records
from tests.support.build import pe
from tests.support.tree import Tree

LIMIT = 9000  # stands for 4 GiB
ZIP64_FIELD = b"\1\0"


@pytest.mark.parametrize(("size", "is_over"), [(LIMIT - 1, True), (LIMIT // 2, False)])
def test_a_member_that_deflates_past_the_limit_has_zip64_sizes(monkeypatch, size, is_over):
    monkeypatch.setattr(zip_records, "ZIP64_BYTES", LIMIT)
    tree = Tree({"a.bin": random.Random(1).randbytes(size), "z.exe": pe()})
    result = sdkverify.pack(tree.tar(), name="a.zip", flat=True)
    with zipfile.ZipFile(result.archive.path) as archive:
        member = archive.getinfo("a.bin")
    assert (member.compress_size >= LIMIT) == is_over
    assert member.extra.startswith(ZIP64_FIELD) == is_over
