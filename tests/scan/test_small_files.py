"""What a scan says of GNU's import libraries, and of the download size of a small module."""

import pytest
from zlib_ng import zlib_ng

import sdkverify
from sdkverify.scan.facts import Reader
from tests.support.build import pe
from tests.support.tree import Tree, summary


@pytest.mark.parametrize(
    ("symbols", "is_noted"),
    [(b"liba_dll_iname\0_head_liba_dll\0f\0__imp_f\0", True), (b"f\0__imp_f\0", False)],
)
def test_gnu_import_library_is_noted_and_a_static_one_is_not(symbols, is_noted):
    table = bytes(4) + symbols
    archive = b"!<arch>\n" + f"{'/':48}{len(table):<10}`\n".encode() + table
    result = sdkverify.verify(Tree({"a.dll": pe(["f"]), "liba.dll.a": archive}).directory())
    assert (("nothing-examined", "liba.dll.a") in summary(result, "note")) == is_noted


def test_small_module_is_estimated_from_all_its_bytes():
    module = pe([f"f{number}" for number in range(200)], sections={".pad": bytes(40_000)})
    estimate = Reader(estimates=True).read("a.dll", module).estimate
    assert estimate.whole == pytest.approx(len(zlib_ng.compress(module)), rel=0.1)
