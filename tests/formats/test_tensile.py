import struct
import zlib

import msgspec
import pytest

from sdkverify.base import limits
from sdkverify.errors import FormatError
from sdkverify.formats.tensile import read_index, read_mapping, rewrite_index, rewrite_mapping
from tests.support.build import master, pack, shard_index
from tests.support.tree import MASTER


def test_rewrite_removes_emptied_rows_and_table_keys(sdk):
    new = rewrite_index(sdk[MASTER], False, lambda name: "HH_HH" in name and "Alik" in name)
    (hardware,) = msgspec.msgpack.decode(new)["library"]["rows"]
    ((operation, problem),) = hardware["library"]["map"].items()
    assert (operation, len(problem["rows"])) == ("Contraction_l_Alik_Bljk_Cijk_Dijk", 1)
    assert len(read_index(new, False).shards) == 1


def test_rewrite_keeps_other_bytes_even_where_an_encoder_would_not():
    float32 = msgspec.Raw(b"\xca" + struct.pack(">f", 0.1))
    rows = [{"predicate": float32, "library": {"type": "Placeholder", "value": n}} for n in "ab"]

    def index(rows):
        return pack({"version": float32, "solutions": [], "library": {"rows": rows}})

    assert rewrite_index(index(rows), False, lambda name: name == "b") == index(rows[1:])


def test_rewrite_with_everything_kept_changes_nothing(sdk):
    zipped = zlib.compress(sdk[MASTER], 1)
    assert rewrite_index(zipped, True, lambda name: True) == zipped


def test_node_of_an_unknown_shape_is_not_cut():
    leaves = {name: {"type": "Placeholder", "value": name} for name in "ab"}
    with pytest.raises(FormatError, match="both kept and dropped"):
        rewrite_index(pack({"library": leaves}), False, lambda name: name == "a")


def test_mapping_with_either_kind_of_key():
    old = zlib.compress(pack({0: "a", "10": "b", 20: "a"}))
    assert read_mapping(old, True).shards == ("a", "b")
    assert zlib.decompress(rewrite_mapping(old, True, lambda name: name == "b")) == pack(
        {"10": "b"}
    )


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (shard_index(0), False),
        (shard_index(20), True),
        (pack({"format_version": 2, "solutions_index": [0, 0, 9], "library": {}}), True),
        (pack({"format_version": 2, "solutions_index": [], "library": {}}), False),
    ],
    ids=range(4),
)
def test_has_solutions(data, expected):
    assert read_index(data, False).has_solutions == expected


def test_bytes_after_the_zlib_stream():
    with pytest.raises(FormatError, match="after its zlib stream"):
        read_index(zlib.compress(master("a")) + b"\0", True)


@pytest.mark.parametrize("depth", [100, 100_000])
def test_deep_nesting_is_refused(depth):
    library = msgspec.Raw(b"\x91" * depth + pack({"type": "Placeholder", "value": "a"}))
    with pytest.raises(FormatError):
        read_index(pack({"library": library}), False)


def test_decompression_is_bounded(monkeypatch):
    monkeypatch.setattr(limits, "INDEX_BYTES", 1 << 20)
    with pytest.raises(FormatError, match="over the limit"):
        read_index(zlib.compress(bytes(8 << 20)), True)
