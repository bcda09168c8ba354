"""The `unbundle` probe asks comgr what HIP would ask."""

import runpy
import sys
import types
from pathlib import Path

import pytest

import sdkverify.probing
from sdkverify.probing.unbundle import _lookups
from sdkverify.rocm.runtimes import device_features
from sdkverify.scan import scan
from tests.support.build import code, plain
from tests.support.tree import Tree


@pytest.mark.parametrize(
    ("entry", "arch", "target"),
    [
        ("gfx906", "gfx906", "gfx906:sramecc-:xnack-"),
        ("gfx906:xnack+", "gfx906", "gfx906:sramecc-:xnack+"),
        ("gfx1010", "gfx1010", "gfx1010:xnack-"),
        ("gfx10-1-generic", "gfx1012", "gfx10-1-generic:xnack-"),
        ("gfx9-generic", "gfx906", "gfx9-generic:xnack-"),
        ("gfx1100:xnack-", "gfx1100", "gfx1100"),
    ],
)
def test_the_features_are_the_devices(entry, arch, target):
    (file,) = scan(Tree({"k.co": plain(**{entry: code(entry.split(":")[0])})}).directory()).files
    assert [lookup.target for lookup in _lookups(file, file.bundles[0], arch)] == [target]


@pytest.mark.parametrize(
    ("on_windows", "features"), [(True, ["xnack-"]), (False, ["sramecc+", "xnack-"])]
)
def test_a_gpu_with_no_windows_driver_gets_one_feature_there(on_windows, features):
    assert device_features("gfx942", [], on_windows) == features


@pytest.mark.parametrize(("version", "action"), [(2, 0x12), (3, 0xF)])
def test_the_action_is_that_of_comgrs_version(version, action, monkeypatch):
    def status(function, major, minor):
        major._obj.value = version

    others = types.SimpleNamespace(build=None, system=None, Failed=Exception)
    for name in ("compiler", "host", "outcomes"):
        monkeypatch.setitem(sys.modules, name, others)
    child = runpy.run_path(str(Path(sdkverify.probing.__file__).parent / "child/questions.pyw"))
    assert child["unbundle_action"](types.SimpleNamespace(status=status)) == action
