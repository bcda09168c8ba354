"""What a finding says, and how waivers and --strict change it."""

import pytest

import sdkverify
from sdkverify.checks.registry import COMMON, Problem, _joined
from tests.support import build
from tests.support.build import hipblaslt, pe, runtime, zlib_twin
from tests.support.tree import SHARD, Tree, rules, summary


def waiver(check, extra=""):
    return f'[[waive]]\ncheck = "{check}"\nreason = "known"\n{extra}\n'


def two_importers(sdk):
    for name in ("a", "b"):
        sdk.put(f"bin/{name}.dll", pe([], {"origami.dll": ["f"]}))
    return sdk.directory()


def test_finding_gives_chain_symptom_and_fix(sdk, cli):
    sdk.put("bin/hipblaslt.dll", hipblaslt({"origami.dll": ["f"]}))
    sdk.put("bin/hipblas.dll", pe(["g"], {"hipblaslt.dll": ["hipblasLtCreate"]}))
    sdk.put("bin/ggml-hip.dll", pe([], {"hipblas.dll": ["g"]}))
    assert cli("verify", sdk.zip()) == (
        1,
        "error  dll-missing  origami.dll\n"
        "       ggml-hip.dll > hipblas.dll > hipblaslt.dll imports it\n"
        "       Users see: exit 0xC0000135, or a silent CPU fallback\n"
        "       Fix: ship it in bin/; if users supply it, pass --external origami.dll"
        " (dlls.external in a\n       rules file)\n\n"
        "1 error; examined 18 PE files, 25 bundles, 5 Tensile indexes\n",
        "",
    )


def test_one_finding_for_one_cause(sdk):
    (finding,) = sdkverify.verify(two_importers(sdk)).findings
    assert finding.needed_by == ("bin/a.dll", "bin/b.dll")
    (finding,) = sdkverify.bundles(zlib_twin(sdk).tar(), require="zstd").findings
    assert (finding.path, len(finding.paths)) == ("bin/hipblaslt/library", 20)


def test_problems_are_joined_only_if_they_differ_in_nothing_but_files():
    problems = [
        Problem(COMMON, "is bad", paths=["lib/a"], archs=["gfx1100"]),
        Problem(COMMON, "is bad", paths=["lib/b"], archs=["gfx1201"]),
        Problem(COMMON, "is bad", paths=["lib/c"], archs=["gfx1100"]),
        Problem(COMMON, "is true of no file"),
        Problem("x.dll", "is needed", needed_by=["a.exe"]),
        Problem("x.dll", "is needed", needed_by=["b.exe"]),
    ]
    assert [(each.path, each.paths, each.needed_by) for each in _joined(problems)] == [
        ("lib", ["lib/a", "lib/c"], []),
        ("lib/b", ["lib/b"], []),
        ("x.dll", [], ["a.exe", "b.exe"]),
    ]


def test_assembled_comgr_name_is_reported_as_unknown(sdk):
    result = sdkverify.dlls(sdk.put("bin/amdhip64_7.dll", runtime()).tar())
    assert summary(result, "note") == {("dll-missing", "amd_comgr*.dll")}
    (need,) = next(m.needs for m in result.modules if m.path == "bin/amdhip64_7.dll")
    assert (need.how, need.kind, need.resolved) == ("loaded", "unknown", "bin/amd_comgr0716.dll")


def test_waived_finding_is_still_reported(sdk):
    file = rules(waiver("dll-missing", 'path = "origami.dll"'))
    result = sdkverify.verify(two_importers(sdk), rules=file, strict=True)
    assert result.ok
    assert [(f.severity, f.fix) for f in result.findings] == [("waived", "Waived: known")]


def test_waiver_takes_only_its_entry_off_a_finding(sdk):
    folder = two_importers(sdk)
    one = waiver("dll-missing", 'path = "bin/a.dll"')
    error, waived = sdkverify.verify(folder, rules=rules(one)).findings
    assert (error.severity, error.needed_by, error.message) == (
        "error",
        ("bin/b.dll",),
        "b.dll imports it",
    )
    assert (waived.severity, waived.needed_by) == ("waived", ("bin/a.dll",))
    assert sdkverify.verify(
        folder, rules=rules(one + one.replace("a.dll", "b.dll")), strict=True
    ).ok


def test_waiver_takes_a_path_off_a_group(sdk):
    file = rules(
        'bundles.compression = "zstd"\n' + waiver("bundle-compression", f'path = "{SHARD}.co"')
    )
    error, waived = (
        f for f in sdkverify.verify(zlib_twin(sdk).tar(), rules=file).findings if f.paths
    )
    assert (len(error.paths), waived.paths) == (19, (f"{SHARD}.co",))


def test_waiver_for_one_arch_leaves_the_others(sdk):
    file = rules(waiver("arch-missing", 'path = "hipblaslt.dll"\narchs = ["gfx942"]'))
    result = sdkverify.verify(sdk.tar(), rules=file, archs="gfx115x gfx1170 gfx942 gfx950")
    by_severity = {f.severity: f.archs for f in result.findings if f.path == "bin/hipblaslt.dll"}
    assert by_severity == {"error": ("gfx950",), "waived": ("gfx942",)}


def test_waiver_for_another_check_covers_nothing(sdk):
    result = sdkverify.verify(two_importers(sdk), rules=rules(waiver("dll-symbol")))
    assert summary(result) == {("dll-missing", "origami.dll"), ("rule-unused", ".")}


def test_strict_fails_on_warnings_but_not_on_notes(sdk):
    assert sdkverify.verify(sdk.tar(), rules="hip-ep").ok
    assert not sdkverify.verify(sdk.tar(), rules="hip-ep", strict=True).ok
    assert sdkverify.verify(sdk.put("bin/amdhip64_7.dll", runtime()).tar(), strict=True).ok


def test_deep_counts_kernels(sdk):
    assert sdkverify.verify(sdk.tar()).kernels is None
    assert sdkverify.verify(sdk.tar(), deep=True).kernels == 5 * (1 + 2 + 3 + 4) + 5 + 5 * (1 + 2)


def test_waived_importer_takes_its_symbols_with_it(sdk):
    for name in "ab":
        sdk.put(f"bin/{name}.dll", pe([], {"amdhip64_7.dll": [f"{name}_function"]}))
    file = rules(waiver("dll-symbol", 'path = "a.dll"'))
    error, _ = sdkverify.verify(sdk.tar(), rules=file).findings
    assert error.message == "b.dll needs b_function, which this DLL does not export"


def test_dll_search_order():
    """The importer's own folder, then the search folders in the order given."""
    tree = Tree({"tools/a.exe": build.pe([], {"b.dll": ["f"]})})
    tree.update({f"{folder}/b.dll": build.pe(["f"]) for folder in ("bin", "lib", "tools")})
    for winner in ("tools/b.dll", "lib/b.dll", "bin/b.dll"):
        result = sdkverify.dlls(tree.tar(), rules=rules('dlls.search = ["lib", "bin"]'))
        (exe,) = (module for module in result.modules if module.path == "tools/a.exe")
        assert [need.resolved for need in exe.needs] == [winner]
        tree.remove(winner)


@pytest.mark.parametrize(("last", "severity"), [("z", "error"), ("z\x01", "note")])
def test_a_symbol_is_judged_only_against_a_whole_export_table(last, severity):
    tree = Tree({"a.exe": build.pe([], {"b.dll": ["g"]}), "b.dll": build.pe(["f", last])})
    found = sdkverify.verify(tree.zip()).findings
    assert [(finding.check, finding.severity) for finding in found] == [("dll-symbol", severity)]
