"""Damage and leniencies that must not pass, each beside its sound twin."""

import json
from xml.etree import ElementTree

import pytest

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.checks.files import unreadable_file
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules
from tests.checks.test_linux import needing, tarball, wheel
from tests.support import build
from tests.support.checking import run_checks
from tests.support.elf import elf
from tests.support.tree import Tree, fresh, rules, summary

PROGRAM = elf(program=True)
REQUIRES = b"Name: q\nRequires-Dist: idna\n"


def found(source, **options):
    return summary(sdkverify.verify(source, **options))


@pytest.mark.parametrize("path", ["bin/tool", "usr/sbin/python3.12", "bin/start.sh"])
@pytest.mark.parametrize(
    "content",
    [b"", bytes(5000), PROGRAM[:3], PROGRAM[:40], PROGRAM[:400], PROGRAM[:400].ljust(2000, b"\0")],
    ids=["empty", "zeros", "3 bytes", "40 bytes", "400 bytes", "ends in zeros"],
)
def test_a_lost_program(path, content):
    if path.endswith(".sh") and len(content) == 3:
        content = b""  # a script has no magic to be cut
    assert found(tarball({"bin/app": PROGRAM, path: content})) == {("unreadable-file", path)}


def test_a_link_in_bin_makes_a_program():
    source = tarball({"bin/app": PROGRAM, "lib/tool": b""}, {"bin/tool": "../lib/tool"}, 0o644)
    assert ("unreadable-file", "lib/tool") in found(source)


@pytest.mark.parametrize(("mode", "paths"), [(0o755, ["AppRun"]), (0o644, []), (None, [])])
def test_a_mode_makes_a_program(mode, paths):
    analysis = Analysis(Inventory((File("AppRun", 0, mode=mode),)), Rules())
    assert [f.path for f in run_checks(analysis) if f.check == unreadable_file.id] == paths


def test_markers_and_blank_data_are_no_programs(app):
    names = ["bin/.keep", "bin/__init__.py", "bin/PORTABLE", "bin/log.txt", "p/py.typed"]
    files = {"bin/app": PROGRAM, "bin/weights.bin": bytes(99), **dict.fromkeys(names, b"")}
    assert found(tarball(files, mode=0o777)) == set()
    assert found(Tree({"a.exe": build.pe(), "bin/portable": b""}).directory()) == set()


@pytest.mark.parametrize(
    ("required", "paths"),
    [
        ('"inc/a.h"', ["inc/a.h"]),
        ('"inc/a*"', ["inc/a.h"]),
        ('"inc/**"', []),
        ('["inc/a.h", "inc/b.h"]', []),
        ('"p/__init__.py"', []),
    ],
)
def test_an_empty_file_meets_no_requirement(required, paths):
    tree = Tree({"a.exe": build.pe(), "inc/a.h": b"", "inc/b.h": b"int b;", "p/__init__.py": b""})
    result = sdkverify.verify(tree.directory(), rules=rules(f"[require]\nfiles = [{required}]"))
    expected = [(path, "is required, and is empty") for path in paths]
    assert [(finding.path, finding.message) for finding in result.findings] == expected


@pytest.mark.parametrize("command", [sdkverify.verify, sdkverify.bundles])
def test_a_bundle_is_read_to_its_end(command):
    content = build.plain("gfx1151")
    sound, bad = build.ccob(content), build.ccob(content, digest=b"12345678")
    assert summary(command(Tree({"k.co": sound}).directory())) == set()
    assert summary(command(Tree({"k.co": bad}).directory())) == {("unreadable-file", "k.co")}


@pytest.mark.parametrize("folder", ["", "lib/site-packages/"])
def test_an_embedded_package_excuses_no_library(folder):
    files = {
        f"{folder}q-1.dist-info/{name}": REQUIRES for name in ("METADATA", "WHEEL", "INSTALLER")
    }
    source = tarball({"bin/app": needing("libmine.so", program=True), **files})
    assert summary(sdkverify.verify(source), "error") == {("dll-missing", "libmine.so")}


def test_nor_does_a_vendored_package_or_a_companion():
    module, error = {"p/a.so": needing("libmine.so")}, {("dll-missing", "libmine.so")}
    vendoring = wheel({**module, "p/_vendor/q-1.dist-info/METADATA": REQUIRES})
    assert error <= summary(sdkverify.verify(vendoring), "error")
    companion = wheel({"q/b.so": elf()}, requires="Requires-Dist: idna")
    assert error <= summary(sdkverify.verify(tarball(module), with_=companion), "error")


@pytest.mark.parametrize(
    ("later", "path", "user"),
    [
        ({"b.dll": build.user("libmine.dll")}, "libmine.dll", "b.dll"),
        ({"a.dll": build.user("libmine.dll", "new.dll")}, "new.dll", "a.dll"),
    ],
)
def test_a_drafted_waiver_covers_one_module_and_one_library(later, path, user):
    tree = Tree({"a.dll": build.user("libmine.dll"), "far/libmine.dll": build.user()})
    draft = rules(sdkverify.init(tree.directory()).rules)
    assert sdkverify.verify(tree.directory(), rules=draft, strict=True).ok
    findings = sdkverify.verify(Tree(tree | later).directory(), rules=draft).findings
    left = [f for f in findings if f.severity in ("error", "warning")]
    assert [(f.path.removeprefix("far/"), f.needed_by) for f in left] == [(path, (user,))]


def test_a_drafted_waiver_does_not_cover_a_library_of_a_like_name():
    def libraries(exec_stack):
        first = elf(soname="libm3.so.1", exec_stack=True)
        second = elf(soname="libm3.so.2", exec_stack=exec_stack)
        return tarball({"lib/libm3.so.1.0": first, "lib/libm3.so.2.0": second})

    draft = rules(sdkverify.init(libraries(False)).rules)
    assert found(libraries(False), rules=draft) == set()
    findings = sdkverify.verify(libraries(True), rules=draft).findings
    left = [(f.check, f.paths) for f in findings if f.severity != "waived"]
    assert left == [("exec-stack", ("lib/libm3.so.2.0",))]


@pytest.mark.parametrize(
    ("archs", "warns"),
    [(["gfx1150"], True), (["gfx1150", "gfx1151"], False), (["gfx11-generic"], False), ([], False)],
)
def test_a_library_for_none_of_its_importers_gpus(archs, warns):
    tree = Tree({"a.exe": build.user("b.dll", archs=["gfx1151", "gfx1201"])})
    tree.put("b.dll", build.user("c.dll")).put("c.dll", build.user(archs=archs))
    findings = sdkverify.verify(tree.directory()).findings
    rows = [
        (f.severity, f.path, f.needed_by, f.archs) for f in findings if f.check == "arch-missing"
    ]
    assert rows == [("warning", "c.dll", ("a.exe",), ("gfx1151", "gfx1201"))] * warns


def test_every_report_fails_if_one_of_several_sources_is_cut(sdk, cli, monkeypatch):
    good, cut, step = sdk.zip(), fresh(".zip"), fresh(".md")
    cut.write_bytes(good.read_bytes()[:2000])
    assert cli("verify", good, good)[1].endswith("== verify passed\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(step))
    formats = ("text", "markdown", "html", "json", "junit")
    runs = {kind: cli("verify", good, cut, "--format", kind) for kind in formats}
    assert {code for code, _, _ in runs.values()} == {2}
    for text in (*(runs[kind][1] for kind in formats[:3]), step.read_text()):
        assert "failed for 1 of 2 sources" in text
    results = json.loads(runs["json"][1])
    assert [(r["source"], r["ok"]) for r in results] == [(str(good), True), (str(cut), False)]
    assert [suite.get("failures") for suite in ElementTree.fromstring(runs["junit"][1])] == [
        "0",
        "1",
    ]
