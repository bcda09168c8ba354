"""What a diff says first, what it saved, and how it gates."""

import dataclasses

import pytest
from msgspec.structs import replace

import sdkverify
from sdkverify.base.parallel import no_progress
from sdkverify.diffing.pairing import pair_files
from sdkverify.diffing.savings import debug_growth
from sdkverify.report import render
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from tests.support import build
from tests.support.build import ccob, plain
from tests.support.tree import ARCHS, Tree, rules, summary


def diff(new, **options):
    return sdkverify.diff(Tree.sdk().tar(), new.tar(), **options)


def app(*bundles):
    return Tree({"app.dll": build.pe(["f"], sections=build.fat(*bundles))}).tar()


def test_versions_come_first_and_then_losses_by_weight(sdk):
    build.renumbered(sdk, "16", "15").remove("*Type_BB*gfx115*", "*gfx1170*", "bin/LTO.dll")
    imports = {"msvcp140.dll": ["f"]}
    sections = build.fat(plain(*ARCHS))
    result = diff(
        sdk.put("bin/hipblaslt.dll", build.pe(["hipblasLtCreate"], imports, (), sections))
    )
    assert (result.versions.old.hip, result.versions.new.hip) == ("7.16.0", "7.15.0")
    assert result.lost[:3] == (
        "hipblaslt's Tensile data for gfx1170",
        "hipblaslt's bf16 GEMM kernels for gfx115x",
        "LTO.dll",
    )
    needed, version, exports = result.findings[-3:]
    assert (needed.path, version.path, exports.path) == ("msvcp140.dll", ".", "bin/hipblaslt.dll")
    assert "redistributable" in needed.fix
    assert "restore" not in needed.fix + version.fix
    assert render(result).startswith("HIP 7.16.0 to 7.15.0; download ")
    assert "no longer has bf16 GEMM kernels for gfx115x\n" in render(result)
    assert result.saved.keys() >= {"archs", "gemm"}


def test_fewer_shards_of_a_type_are_no_lost_type(sdk):
    result = diff(sdk.remove("*Type_BB*Alik*"))
    assert not [text for text in result.lost if "GEMM" in text]
    assert result.saved == {}


def test_lost_exports_share_a_finding_unless_imported():
    def tree(*exports):
        user = build.pe([], {"a.dll": ["used"]})
        return Tree({"a.dll": build.pe(exports), "b.dll": build.pe(exports), "u.exe": user}).tar()

    old = tree("kept", "used", "debug")
    (folded,) = sdkverify.diff(old, tree("kept", "used")).findings
    assert (folded.message, folded.paths) == ("no longer exports debug", ("a.dll", "b.dll"))
    imported, folded = sdkverify.diff(old, tree("kept")).findings
    assert (imported.message, imported.needed_by) == ("no longer exports used", ("u.exe",))


def test_rules_waive_a_loss_arch_by_arch(cli):
    old, new = app(plain("gfx1100", "gfx1151", "gfx1201")), app(plain("gfx1151"))
    waiver = '[[waive]]\ncheck = "capability-lost"\nreason = "meant"\n'
    result = sdkverify.diff(old, new, rules=rules(f'{waiver}archs = ["gfx1100"]'))
    assert [(f.severity, f.message.split()[-1]) for f in result.findings] == [
        ("warning", "gfx1201"),
        ("waived", "gfx1100"),
    ]
    assert "GPUs such as: Radeon RX 9070 XT\n" in render(result)
    assert cli("diff", old, new, "--strict")[0] == 1
    assert cli("diff", old, new, "--strict", "--rules", rules(waiver))[0] == 0


def test_fail_on_new(sdk, cli):
    old = sdk.put("bin/a.dll", build.pe([], {"old.dll": ["f"]})).tar()
    assert sdkverify.diff(old, old, fail_on_new=True).findings == ()
    new = sdk.put("bin/b.dll", build.pe([], {"new.dll": ["f"]})).tar()
    assert summary(sdkverify.diff(old, new, fail_on_new=True), "error") == {
        ("dll-missing", "new.dll")
    }
    assert cli("diff", old, new)[0] == 0
    code, out, _ = cli("diff", old, new, "--fail-on-new")
    assert (code, out.splitlines()[1]) == (1, "Fails: dll-missing")
    external = rules('[dlls]\nexternal = ["new.dll"]')
    assert sdkverify.diff(old, new, fail_on_new=True, rules=external).ok


def test_a_new_error_is_told_once(sdk):
    result = diff(sdk.put("bin/clang.exe", ""), fail_on_new=True)
    assert [finding.check for finding in result.findings] == ["unreadable-file"]


def test_an_old_error_is_not_new_under_a_new_suffix(sdk):
    old = sdk.put("bin/x0716.dll", "damaged").tar()
    assert not sdkverify.verify(old).ok
    assert sdkverify.diff(old, sdk.move("x0716", "x0717").tar(), fail_on_new=True).ok


def test_an_old_error_is_new_for_another_arch():
    promise = rules('[package]\narchs = ["gfx1150", "gfx1151", "gfx1152"]')
    two, one = app(plain("gfx1150", "gfx1151")), app(plain("gfx1150"))
    assert not sdkverify.diff(two, one, rules=promise, fail_on_new=True).ok
    assert sdkverify.diff(one, two, rules=promise, fail_on_new=True).ok


def test_savings_inside_a_binary():
    whole, small = plain("gfx1150", "gfx1151"), ccob(plain("gfx1151"))
    result = sdkverify.diff(app(whole), app(small))
    assert result.saved["entries"] == pytest.approx(len(whole) / 2, abs=1)
    assert sum(result.saved.values()) == len(whole) - len(small)
    assert "by compressing GPU code" in render(result)
    assert sdkverify.diff(app(whole), app(plain("gfx1151"))).saved.keys() == {"entries"}
    assert "Weaker compression" in render(sdkverify.diff(app(ccob(whole)), app(whole)))


def test_versioned_wheel_folders_are_paired():
    def wheel(name, version):
        return Tree({f"{name}-{version}.dist-info/METADATA": version.encode(), "a": b""}).zip("")

    (paired,) = sdkverify.diff(wheel("p", "1.9"), wheel("p", "1.10")).files
    assert (paired.status, paired.old_path) == ("renamed", "p-1.9.dist-info/METADATA")
    assert len(sdkverify.diff(wheel("p", "1.9"), wheel("q", "1.10")).files) == 2


def test_debug_information_is_named_when_it_is_what_grew(sdk):
    sdk.put("bin/hipblaslt.pdb", bytes(50_000))
    assert "Debug information grew by 50.0 kB" in render(diff(sdk))
    assert "Debug information" not in render(diff(sdk.put("share/data", bytes(500_000))))


def test_debug_sections_count_only_as_far_as_the_file_grew():
    old = scan(Tree({"a.dll": build.pe()}).tar(), reader=Reader(digests=True), progress=no_progress)

    def growth(by):
        (file,) = old.files
        file = replace(file, size=file.size + by, module=replace(file.module, debug_bytes=900))
        return debug_growth(pair_files(old, dataclasses.replace(old, files=(file,))))

    assert [growth(by) for by in (5000, 300, 0, -300)] == [900, 300, 0, 0]
