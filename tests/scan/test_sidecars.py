"""What the checksum and the manifest beside an archive tell the scan."""

import hashlib
from pathlib import Path

import pytest

import sdkverify
from sdkverify.scan import scan
from sdkverify.scan.manifest import products_of
from tests.support.tree import Tree

APP = Tree({"data/a.txt": b"a", "data/b.txt": b"b"})


def severities(line, suffix=".sha256"):
    """Return those of the findings for an app.zip whose checksum file has this line."""
    archive = APP.zip().replace("app.zip")
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    Path(f"app.zip{suffix}").write_text(line.format(right=digest, wrong="0" * 64))
    findings = sdkverify.verify(archive).findings
    return [finding.severity for finding in findings if finding.check == "checksum-mismatch"]


@pytest.mark.parametrize("suffix", [".sha256", ".sha256sum"])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("{right}  app-rc1.zip\n", ["warning"]),
        ("{right} *old app.zip\n", ["warning"]),
        ("SHA256 (app-rc1.zip) = {right}\n", ["warning"]),
        ("{wrong}  app-rc1.zip\n", ["error"]),
        ("{wrong}\n", ["error"]),
        ("{right} \n", []),
        ("{right}  -\n", []),
        ("{right}  dist/app.zip\n", []),
        ("{right} *D:\\a\\App.ZIP\n", []),
        ("SHA256 (app.zip) = {right}\n", []),
        ("{wrong}  other.zip\n{right}  app.zip\n", []),
        ("SHA256   {right}   D:\\a\\long\\pa...\n", []),
    ],
)
def test_checksum_file(line, expected, suffix):
    assert severities(line, suffix) == expected


def packed(tree, name, flat):
    return Path(sdkverify.pack(tree.directory(), name=name, flat=flat, verify=False).archive.path)


def manifest_of(archive):
    return archive.with_name(products_of(archive.name)[2])


def test_flat_sdk_has_a_layout_fault_only_without_its_manifest(sdk):
    archive = packed(sdk, "a.tar.gz", flat=True)
    assert scan(archive).layout_fault is None
    manifest_of(archive).unlink()
    assert scan(archive).layout_fault == "it has no leading directory"


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_archive_has_the_paths_that_were_packed(name, flat):
    assert [file.path for file in scan(packed(APP, name, flat)).files] == list(APP)


def test_flat_archive_keeps_its_paths_inside_an_artifact():
    artifact = Tree.read(packed(APP, "a.zip", flat=True).parent).zip("")
    inventory = scan(artifact)
    assert [file.path for file in inventory.files] == list(APP)
    assert inventory.was_packed


def test_manifest_of_other_files_excuses_no_layout(sdk):
    archive = packed(sdk, "a.tar.gz", flat=True)
    sdk.put("extra.txt", "x").tar("").replace(archive)
    assert scan(archive).layout_fault == "it has no leading directory"


def test_manifest_must_have_the_archives_digest():
    archive = packed(APP, "a.zip", flat=True)
    assert scan(archive).was_packed
    APP.zip("").replace(archive)
    assert not scan(archive).was_packed


def test_manifest_must_have_the_archives_name():
    archive = packed(APP, "a.zip", flat=True)
    renamed = archive.rename("b.zip")
    manifest_of(archive).rename(manifest_of(renamed))
    assert not scan(renamed).was_packed
