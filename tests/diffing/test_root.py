"""The leading folder of an archive, as the scan and the manifest record it."""

import pytest

import sdkverify
from sdkverify.scan import scan
from sdkverify.scan.manifest import products_of, read_manifest
from tests.support.tree import rules


@pytest.mark.parametrize("root", ["", "rocm-7.1"])
def test_the_scan_records_the_leading_folder(sdk, root):
    assert scan(sdk.zip(root and f"{root}/")).root == root


def test_a_directory_has_no_leading_folder_to_record(sdk):
    assert scan(sdk.directory()).root is None


@pytest.mark.parametrize("archive", ["tar.gz", "zip"])
@pytest.mark.parametrize(("setting", "root"), [('root = "kit"', "kit"), ("flat = true", "")])
def test_a_manifest_records_the_leading_folder_of_its_archive(sdk, archive, setting, root):
    layout = rules(f"[package]\n{setting}")
    path = sdkverify.pack(sdk.tar("source/"), rules=layout, archive=archive).archive.path
    assert scan(path).root == root
    assert read_manifest(products_of(path)[2]).root == root
