"""Packs small releases, and tampers with them."""

import json
import shutil
from pathlib import Path

import sdkverify
from sdkverify.scan.manifest import products_of
from tests.support.tree import LINUX_SDK, fresh, summary

BLAS = '[[component]]\nname = "blas"\npaths = ["*blas*", "**/*blas*/**"]\n'


def packed(source=LINUX_SDK, **options):
    """Pack into a new folder, and return the paths of the archives, the base first."""
    result = sdkverify.pack(source, **{"out": fresh(), "level": 1} | options)
    assert result.ok, summary(result)
    return [Path(archive.path) for archive in result.archives]


def found(source, **options):
    return summary(sdkverify.verify(source, **options))


def files_of(archive):
    """Return an archive, its checksum and its manifest."""
    return [archive.with_name(name) for name in products_of(archive.name)]


def remove(archive):
    for path in files_of(archive):
        path.unlink()


def copy(archive, folder):
    folder.mkdir(exist_ok=True)
    for path in files_of(archive):
        shutil.copy(path, folder)
    return folder / archive.name


def manifest_of(archive):
    return json.loads(files_of(archive)[2].read_bytes())


def edit_manifest(archive, table, **values):
    manifest = manifest_of(archive)
    manifest[table] = manifest.get(table, {}) | values
    files_of(archive)[2].write_text(json.dumps(manifest), encoding="utf-8")
