import struct
import zlib

import pytest
import zstandard

from sdkverify.base import limits
from sdkverify.errors import FormatError
from sdkverify.formats import elf
from sdkverify.formats.bundle import read_bundles, read_deeply
from tests.support.build import ccob, code, plain
from tests.support.tree import part

THREE = ["gfx90a", "gfx11-generic", "gfx1201"]
ONE = plain("gfx1151")


@pytest.mark.parametrize(
    ("name", "container", "version", "compression", "archs", "kernels"),
    [
        ("plain.co", "bundle", None, "none", THREE, 2),
        ("v3.co", "ccob", 3, "zstd", THREE, 2),
        ("v2.co", "ccob", 2, "zstd", ["gfx942", "gfx1151"], 3),
        ("v3-zlib.co", "ccob", 3, "zlib", THREE, 2),
        ("v1-zlib.co", "ccob", 1, "zlib", THREE, 2),
        ("raw.co", "elf", None, "none", ["gfx942"], 3),
    ],
)
def test_output_of_the_real_tools(name, container, version, compression, archs, kernels):
    data = part(name)
    (bundle,) = read_bundles(data)
    assert (bundle.container, bundle.ccob_version, bundle.compression) == (
        container,
        version,
        compression,
    )
    assert bundle.size == len(data)
    assert [entry.arch for entry in bundle.entries] == archs
    assert {entry.kernels for entry in read_deeply(data, bundle).entries} == {kernels}
    for length in (len(data) - 1, len(data) // 2, 30, 5):
        with pytest.raises(FormatError):
            read_bundles(data[:length])


@pytest.mark.parametrize("data", [code("gfx1151"), ccob(ONE)], ids=["raw", "compressed"])
def test_kernels_of_a_code_object_that_is_not_held_whole(data, monkeypatch):
    def entry_within(limit):
        monkeypatch.setattr(limits, "KERNEL_COUNT_BYTES", limit)
        return read_deeply(data, *read_bundles(data)).entries[0]

    size = len(code("gfx1151"))
    whole = entry_within(size)
    assert whole.kernels == 3
    assert entry_within(size - 100) == whole  # in the middle of the section table
    assert entry_within(size - 2000) == whole
    assert entry_within(100).kernels is None  # before the symbols


def test_bundles_in_a_host_library():
    data = part("libfat.so")
    section = elf.sections(data, elf.read_header(data))[".hip_fatbin"]
    bundles = read_bundles(data, section)
    assert [(b.container, len(b.entries)) for b in bundles] == [("bundle", 3), ("ccob", 1)]
    assert not elf.is_program(data)
    assert elf.is_program(part("program"))


def test_header_decides_when_the_bundler_left_the_processor_out():
    (bundle,) = read_bundles(part("no-processor.co"))
    assert [(e.id, e.arch) for e in bundle.entries] == [("hipv4-amdgcn-amd-amdhsa--", "gfx1170")]


def test_many_in_a_row_with_and_without_padding():
    pieces = [ccob(ONE, version=1), ccob(ONE, "zlib", 1), ONE + bytes(9000), ccob(ONE, version=2)]
    bundles = read_bundles(b"".join(pieces))
    assert [bundle.offset for bundle in bundles] == [sum(map(len, pieces[:n])) for n in range(4)]


@pytest.mark.parametrize("before", [True, False])
def test_magic_inside_compressed_data_is_not_a_bundle(before):
    skippable = struct.pack("<II", 0x184D2A50, 8) + b"CCOB\3\0\1\0"
    frames = [skippable, zstandard.compress(ONE)]
    data = ccob(ONE, payload=b"".join(frames if before else frames[::-1])) * 2
    assert [read_deeply(data, b).entries[0].kernels for b in read_bundles(data)] == [3, 3]


def test_frame_with_the_long_window():
    parameters = zstandard.ZstdCompressionParameters(window_log=27, write_content_size=False)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    (bundle,) = read_bundles(ccob(ONE, payload=stream.compress(ONE) + stream.flush()))
    assert bundle.entries[0].arch == "gfx1151"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"CCOB\4\0\1\0" + bytes(40), "unknown version 4"),
        (b"CCOB\3\0\2\0" + bytes(40), "method 2"),
        (ccob(ONE, size=100), "more than|header says"),
        (ccob(ONE, size=1 << 40), "over the limit"),
        (ccob(b"x" * 99), "not an offload bundle"),
        (ccob(ONE, "zstd", payload=zlib.compress(ONE)), "not a zstd frame"),
        (b"CCOB\3\0\1\0" + bytes(24), "cut short"),
        (ONE[:24] + struct.pack("<Q", 1 << 60), "limit"),
        (ONE[:48] + struct.pack("<Q", 1 << 60), "limit"),
        (plain(gfx1151=code("gfx1151")[:-1]), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(data, cause):
    with pytest.raises(FormatError, match=cause):
        read_bundles(data)


def test_the_machine_code_of_a_plain_bundle_is_not_read():
    class Counting(bytes):
        taken = 0

        def __getitem__(self, span):
            self.taken += len(piece := super().__getitem__(span))
            return piece

    data = Counting(plain(gfx1151=code("gfx1151") + bytes(1 << 20), gfx1100=code("gfx1100")))
    (bundle,) = read_bundles(bytes(data))
    assert read_deeply(data, bundle, kernels=False) == bundle
    assert data.taken < 4096
    assert [entry.kernels for entry in read_deeply(data, bundle).entries] == [3, 3]


def test_deep_read_stops_at_the_claimed_size():
    data = ccob(ONE, payload=zstandard.compress(ONE + bytes(50 << 20)), size=1 << 20)
    with pytest.raises(FormatError, match="more than the 1,048,576"):
        read_deeply(data, *read_bundles(data))
