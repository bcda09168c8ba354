"""The architecture's claims, as far as a test can hold them. import-linter holds the layers."""

import ast
import builtins
import os
import py_compile
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from typing import get_args

import pytest

import sdkverify
from sdkverify.analysis import Analysis, graph
from sdkverify.checks import CHECKS
from sdkverify.commands.inputs import make_rules, with_trim_flags
from sdkverify.planning import make_plans
from sdkverify.planning.plan import copy_of
from sdkverify.planning.sdks import SourceSdks
from sdkverify.policy.rules import ArchiveFormat
from sdkverify.scan import scan
from sdkverify.writing.destinations import FORMATS
from tests.support.build import user
from tests.support.tree import APP, ROOT, SDK, Tree, rules, summary

PACKAGE = ROOT / "sdkverify"


def test_few_modules_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 5


def test_the_wheel_lists_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in PACKAGE.rglob("*.py")}
    assert folders - set(settings["tool"]["setuptools"]["packages"]) == set()


def test_only_the_checks_spell_check_ids():
    kinds_of_need = {"import-library", "tensile-data"}
    for path in PACKAGE.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
        assert path.parent.name == "checks" or not texts & (CHECKS.keys() - kinds_of_need), path


def test_planning_does_no_io(monkeypatch):
    rules = with_trim_flags(make_rules("app", "gfx1151"), True, False, "f16")
    app, supply = scan(APP), scan(SDK)
    make_plans(copy_of(Analysis(app, rules)), SourceSdks([supply], rules))  # loads the tables
    with monkeypatch.context() as patch:
        for module, name in ((builtins, "open"), (os, "open"), (os, "stat"), (os, "scandir")):
            patch.setattr(module, name, None)
        (plan,) = make_plans(copy_of(Analysis(app, rules)), SourceSdks([supply], rules))
    rewrites = (rewrite for item in plan.items.values() for rewrite in item.rewrites)
    assert {type(rewrite).__name__ for rewrite in rewrites} == {"StoreCode", "CutIndex"}


@pytest.mark.parametrize(("preset", "graphs"), [(None, 1), ("hip-ep", 2)])
def test_pack_builds_each_graph_once(monkeypatch, preset, graphs):
    trees, build_graph = [], graph.Graph.__init__

    def counting(self, tree, *others):
        trees.append(len(tree.files))
        build_graph(self, tree, *others)

    monkeypatch.setattr(graph.Graph, "__init__", counting)
    assert sdkverify.pack(SDK, rules=preset).ok
    assert len(trees) == len(set(trees)) == graphs


def test_the_rules_know_every_format():
    assert get_args(ArchiveFormat) == tuple(FORMATS)


def test_a_librarys_data_takes_one_row_and_no_code():
    taught = rules('[[needs]]\nby = "tune.dll"\nfiles = ["tuning/{arch}.bin"]')
    bare = Tree({"bin/tune.dll": user()})
    sdk = Tree(bare | {f"bin/tuning/{arch}.bin": b"x" for arch in ("gfx1100", "gfx1201")})
    app = Tree({"a.exe": user("tune.dll", archs=["gfx1100", "gfx1201"])})
    assert summary(sdkverify.verify(bare.zip(), rules=taught, archs="gfx1100")) >= {
        ("library-data", "bin/tuning")
    }
    assert "tune" in {
        path for _, path in summary(sdkverify.diff(sdk.zip(), bare.zip(), rules=taught))
    }
    packed = sdkverify.pack(
        app.zip(), from_=sdk.zip(), split="arch", name="{archs}", flat=False, rules=taught
    )
    for archive, arch in zip(packed.archives, ("gfx1100", "gfx1201"), strict=True):
        assert Tree.unpack(archive.path).keys() == {"a.exe", "tune.dll", f"tuning/{arch}.bin"}


@pytest.mark.skipif(os.name == "nt", reason="it takes minutes under Wine")
def test_zipped_bytecode_without_docstrings_is_the_same_program(cli):
    with zipfile.ZipFile("program.zip", "w") as archive:
        for path in PACKAGE.rglob("*.*"):
            name = path.relative_to(ROOT).as_posix()
            if path.suffix == ".py":
                archive.write(py_compile.compile(path, "module.pyc", optimize=2), f"{name}c")
            elif path.suffix != ".pyc":
                archive.write(path, name)
        for path in ROOT.glob("rules/*.toml"):
            archive.write(path, f"sdkverify/rules/{path.name}")
    environment = {**os.environ, "PYTHONPATH": str(Path("program.zip").absolute())}
    for arguments in (
        ["explain", "--format=json"],
        ["verify", SDK, "--rules=hip-ep", "--format=html"],
    ):
        command = [sys.executable, "-OO", "-m", "sdkverify", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == cli(*arguments)
