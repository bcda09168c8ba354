"""The limits that a PE file's own headers put on loading it, and what torch supplies."""

import struct

import pytest

import sdkverify
from sdkverify.report import render
from tests.support import build
from tests.support.tree import Tree, summary

OPTIONAL_HEADER = 88


def with_field(module, at, layout, *values):
    data = bytearray(module)
    struct.pack_into(layout, data, OPTIONAL_HEADER + at, *values)
    return bytes(data)


@pytest.mark.parametrize(("size", "found"), [(2**31, set()), (2**31 + 4096, {"dll-too-large"})])
def test_an_image_may_take_2_gib(size, found):
    result = sdkverify.verify(Tree({"a.dll": with_field(build.pe(), 56, "<I", size)}).zip())
    assert {check for check, _ in summary(result, "error")} == found


@pytest.mark.parametrize(
    ("size", "flags", "found"),
    [(320, 0x800, {("dll-unreachable", "z.dll")}), (320, 0xA00, set()), (64, 0x800, set())],
    ids=["System32 only", "and the exe's folder", "too old to have flags"],
)
def test_dependent_load_flags_are_read(size, flags, found):
    config = struct.pack("<I74xH240x", size, flags)
    program = build.pe(imports={"z.dll": ["f"]}, sections={".config": config})
    program = with_field(program, 112 + 10 * 8, "<II", 0x2000, size)
    assert summary(sdkverify.verify(Tree({"a.exe": program, "z.dll": build.user()}).zip())) == found


def test_reports_say_what_comes_with_torch():
    source = Tree({"ops/e.pyd": build.user("c10.dll", "amdhip64_7.dll")}).zip("")
    assert sdkverify.verify(source, strict=True).ok
    assert "Comes with torch: amdhip64_7.dll, c10.dll" in render(sdkverify.inspect(source))
    assert "comes with torch" in render(sdkverify.dlls(source))
