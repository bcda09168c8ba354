"""A tree in memory that tests change and then write as a directory or an archive."""

import fnmatch
import functools
import io
import itertools
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from sdkverify.base.disk import long_path

ROOT = Path(__file__).resolve().parents[2]
SDK, APP, PARTS = ROOT / "testdata/sdk", ROOT / "testdata/app", ROOT / "testdata/parts"
LINUX_SDK, LINUX_APP = ROOT / "testdata/linux-sdk.tar.gz", ROOT / "testdata/linux-app.tar.gz"

ARCHS = ["gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1170"]
LIBRARY = "bin/hipblaslt/library"
STEM = "TensileLibrary_HH_HH_HA_Bias_SAV_UA_Type_HH_HPA_Contraction_l_Ailk_Bljk_Cijk_Dijk"
SHARD = f"{LIBRARY}/gfx1151/{STEM}_gfx1151"
MASTER = f"{LIBRARY}/gfx1151/TensileLibrary_lazy_gfx1151.dat"
MAPPING = f"{LIBRARY}/gfx1151/TensileLiteLibrary_lazy_gfx1151_Mapping.dat"
COMGR = "bin/amd_comgr0716.dll"
ARCHIVE_NAME = "rocm-dist-windows-gfx115x-gfx1170-7.16.0-trimmed.tar.gz"

_serial = itertools.count()


def part(name):
    return (PARTS / name).read_bytes()


def fresh(suffix=""):
    """An unused path in the test's own folder."""
    return Path(f"t{next(_serial):05}{suffix}").absolute()


def rules(text):
    path = fresh(".toml")
    path.write_text(text, encoding="utf-8")
    return path


def symlink(link, target):
    try:
        os.symlink(target, link, target_is_directory=(Path(link).parent / target).is_dir())
    except OSError:
        pytest.skip("this system does not let us make symlinks")
    if not os.path.islink(link):
        pytest.skip("this system does not make real symlinks")


def member(name, kind=tarfile.REGTYPE, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def summary(result, *severities):
    """A result's errors and warnings, or other severities, as a set of (check, path)."""
    wanted = severities or ("error", "warning")
    return {(f.check, f.path) for f in result.findings if f.severity in wanted}


@functools.cache
def _sdk():
    return Tree.read(SDK)


class Tree(dict):
    """Paths and their bytes. A path that ends in / is an empty folder."""

    @classmethod
    def sdk(cls):
        return cls(_sdk())

    @classmethod
    def read(cls, folder):
        root = Path(long_path(folder))
        files = sorted(path for path in root.rglob("*") if path.is_file())
        return cls({path.relative_to(root).as_posix(): path.read_bytes() for path in files})

    @classmethod
    def unpack(cls, archive):
        with tarfile.open(archive) as tar:
            files = [info for info in tar if not info.isdir()]
            return cls({i.name.partition("/")[2]: tar.extractfile(i).read() for i in files})

    @classmethod
    def unzip(cls, archive):
        with zipfile.ZipFile(archive) as found:
            return cls({name: found.read(name) for name in found.namelist() if name[-1] != "/"})

    def put(self, path, content):
        self[path] = content.encode() if isinstance(content, str) else content
        return self

    def add(self, path, text):
        return self.put(path, self[path] + text.encode())

    def cut(self, path, length):
        return self.put(path, self[path][:length])

    def patch(self, path, old, new):
        assert old.encode() in self[path]
        return self.put(path, self[path].replace(old.encode(), new.encode()))

    def remove(self, *patterns):
        for pattern in patterns:
            matches = [path for path in self if fnmatch.fnmatchcase(path, pattern)]
            assert matches, pattern
            for path in matches:
                del self[path]
        return self

    def move(self, old, new):
        """Replace a part of every path that has it."""
        matches = [path for path in self if old in path]
        assert matches, old
        for path in matches:
            self[path.replace(old, new)] = self.pop(path)
        return self

    def directory(self, folder=None):
        folder = Path(folder or fresh())
        root = Path(long_path(folder))
        root.mkdir(parents=True, exist_ok=True)
        for parent in {path.rpartition("/")[0] for path in self}:
            (root / parent).mkdir(parents=True, exist_ok=True)
        for path, content in self.items():
            if not path.endswith("/"):
                (root / path).write_bytes(content)
        return folder

    def tar(self, root="rocm/", extra=(), mode="w:gz"):
        path = fresh(".tar.gz")
        quick = {"compresslevel": 1} if mode == "w:gz" else {}
        with tarfile.open(path, mode, **quick) as tar:
            for name, content in self.items():
                info = member(
                    root + name, tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
                )
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
            for info in extra:
                tar.addfile(info)
        return path

    def zip(self, root="rocm/"):
        path = fresh(".zip")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in self.items():
                archive.writestr(root + name, content)
        return path
