"""Rules files, globs and arch lists."""

import codecs
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.base.globs import Glob, Globs, escape
from sdkverify.checks import CHECKS
from sdkverify.policy.file import load_rules, presets
from sdkverify.rocm.archs import arch_in, arch_tag, parse_archs
from tests.support.tree import ARCHS, ROOT, fresh, rules, summary

SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell's >": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 without BOM": lambda text: text.encode("utf-16-le"),
    "a Latin-1 byte in a comment": lambda text: text.encode().replace(b"# ", b"# \xe9"),
}


def load(text):
    return load_rules(rules(text), CHECKS)


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("bin/*.dll", ["bin/a.dll", "BIN/A.DLL", "bin/.dll"], ["bin/x/a.dll", "x/bin/a.dll"]),
        ("*.pdb", ["a.pdb", "x/.y/a.pdb"], ["a.pdb/x"]),
        ("lib/**", ["lib/a", "lib/.x/y"], ["lib", "libx/a"]),
        ("lib/**.h", ["lib/a.h", "lib/x/y/a.h"], ["a.h"]),
        ("**/a", ["a", "x/y/a"], ["xa"]),
        ("{**/a,b/**}", ["a", "b/c/d"], ["c/b/d"]),
        ("bin\\hiprtc[0-9]?.dll", ["bin/hiprtc07.dll"], ["bin/hiprtc-7.dll"]),
        ("clang{,++}.exe", ["clang.exe", "x/clang++.exe"], ["clang+.exe"]),
        ("./a", ["a"], ["x/a"]),
        ("share/doc/", ["share/doc/a/b"], ["share/docs/a"]),
        (escape("a[1]*{x}"), ["a[1]*{x}"], ["a1{x}"]),
    ],
)
def test_globs(pattern, matching, others):
    assert list(filter(Glob(pattern).matches, matching + others)) == matching


def test_arch_lists():
    assert parse_archs("GFX115X-all;gfx1170") == parse_archs(["gfx1170 gfx115x"]) == tuple(ARCHS)
    assert parse_archs("gfx94X-dcgpu, gfx90a:xnack-,gfx1400") == ("gfx1400", "gfx90a", "gfx942")
    with pytest.raises(ValueError, match="did you mean 'gfx1151'"):
        parse_archs("gxf1151")


@pytest.mark.parametrize(
    ("text", "arch"),
    [
        ("hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a"),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx10-3-generic", "gfx10-3-generic"),
        ("hipv4-spirv64-amd-amdhsa--amdgcnspirv", "amdgcnspirv"),
        ("X_fallback_gfx906-xnack-.hsaco", "gfx906"),
        ("gfx1250v0", "gfx1250"),
        ("blas_gfx115X.kpack", None),
    ],
)
def test_arch_in_a_name(text, arch):
    assert arch_in(text) == arch


def test_arch_tag_shortens_only_whole_families_of_two_or_more():
    assert (
        arch_tag(parse_archs("gfx1170 gfx115x gfx942 gfx120x")) == "gfx115x-gfx1170-gfx120x-gfx942"
    )
    assert arch_tag(["gfx1151", "gfx1150"]) == "gfx1150-gfx1151"


def test_extends_adds_to_lists_and_replaces_scalars_and_archs():
    parent = rules('extends = "hip-ep"\ndlls.external = "a.dll"')
    child = load(
        f"""extends = '.\\{parent.name}'
        package = {{ archs = ["gfx942"], variant = "x" }}
        dlls.external = ["b.dll"]
        cmake.packages = ["hiprtc"]
        require.exports = {{ "bin/hiprtc[0-9]*.dll" = ["f"] }}
        [[drop]]
        paths = ["doc/**"]"""
    )
    assert (child.package.archs, child.package.variant) == (("gfx942",), "x")
    assert child.dlls.external == ("a.dll", "b.dll")
    assert child.cmake.packages == ("hip", "hipblaslt", "hiprtc")
    assert list(child.require.exports.values()) == [("hiprtcCompileProgram", "f")]
    assert (len(child.drop), len(child.keep), child.bundles.max_per_arch) == (2, 3, 20)


@pytest.mark.parametrize("name", presets())
def test_any_preset_can_be_extended(name):
    assert load(f'extends = "{name}"').require == load_rules(name, CHECKS).require
    assert load_rules(name.upper(), CHECKS) == load_rules(name, CHECKS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[bundle]", "unknown key 'bundle'; did you mean 'bundles'"),
        ('[[keep]]\nwithin = "a"\nonyl = []', "unknown key 'keep.onyl'; did you mean 'keep.only'"),
        ('[[waive]]\ncheck = "dll-mising"\nreason = "r"', "did you mean 'dll-missing'"),
        ('[[waive]]\ncheck = "dll-missing"', "reason"),
        ('[[waive]]\ncheck = "dll-missing"\nreason = " "', "needs a reason"),
        ('budget.archive = "2 parsecs"', "not a size.*budget.archive"),
        ("budget.archive = -1", "not a size"),
        ('bundles.compression = "lz4"', "bundles.compression"),
        ('package.archs = ["gfx11-all"]', "not an arch or a family"),
        ('[[content]]\npath = "a"\nsha256 = "abc"', "64 hexadecimal"),
        ('[keep]\nwithin = "a"\nonly = []', "Expected `array`"),
        ('require.files = [""]', "cannot be empty"),
        ('require.files = ["bin\\clang.exe"]', "line 1.*backslash.*single quotes"),
        ('require.files = ["lib\\bitcode\\new"]', "require.files.*backslash.*single quotes"),
        ("[package", "not valid TOML"),
    ],
)
def test_bad_rules_name_the_file_and_the_cause(text, cause):
    with pytest.raises(SdkVerifyError, match=rf"t\d+\.toml: .*{cause}"):
        load(text)


def test_missing_and_circular_parents():
    with pytest.raises(SdkVerifyError, match=r"hip-pe: no such rules file.*hip-ep, rocm, runtime"):
        load('extends = "hip-pe"')
    path = fresh(".toml")
    path.write_text(f'extends = "{path.name}"')
    with pytest.raises(SdkVerifyError, match="extends itself"):
        load_rules(path, CHECKS)


@pytest.mark.parametrize("encode", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them(sdk, encode, tmp_path):
    folder = tmp_path / "Büro 日本 (x86)"
    tree = sdk.directory(folder / "rocm sdk")

    def resaved(name, text):
        (folder / name).write_bytes(encode(text))
        return folder / name

    text = (ROOT / "rules/hip-ep.toml").read_text() + '[[drop]]\npaths = ["é*"]\noptional = true'
    clean = load(text)
    assert replace(load_rules(resaved("r.toml", text), CHECKS), extends=clean.extends) == clean
    version = resaved("VERSION", "#HIP_VERSION_MAJOR\n7\n#HIP_VERSION_MINOR\n16\n#PATCH\n3\n")
    packed = sdkverify.pack(tree, rules=folder / "r.toml", version_file=version, out=folder)
    assert packed.archive.name == "rocm-dist-windows-gfx115x-gfx1170-7.16.3-trimmed.tar.gz"
    (manifest,) = folder.glob("*.json")
    difference = sdkverify.diff(resaved("m.json", manifest.read_text()), packed.archive.path)
    assert (difference.files, difference.findings) == ((), ())


@pytest.mark.parametrize("preset", ["app", "hip-ep", "runtime"])
def test_trimmed_tree_is_packed_again_without_a_warning(sdk, preset):
    first = sdkverify.pack(sdk.put("bin/a.pdb", "x").tar(), rules=preset).archive
    again = sdkverify.pack(first.path, rules=preset, out="again")
    assert summary(again) == set()


def test_hip_ep_needs_hip_headers(sdk):
    result = sdkverify.verify(sdk.remove("include/hip/*").tar(), rules="hip-ep")
    assert ("required-file", "include/hip/hip_runtime.h") in summary(result)


def test_a_later_file_replaces_a_meta_key_that_is_named_as_a_list():
    first, second = fresh(".toml"), fresh(".toml")
    first.write_text("[package.meta]\nsigned = 'no'\nby = 'me'")
    second.write_text("[package.meta]\nsigned = 'yes'")
    assert load_rules([first, second], CHECKS).package.meta == {"signed": "yes", "by": "me"}


def test_a_stray_byte_in_a_value_names_its_key():
    (file := fresh(".toml")).write_bytes("# é\n[[drop]]\npaths = ['#é.txt']".encode("cp1252"))
    with pytest.raises(SdkVerifyError, match=r"drop\.paths has a byte that is not UTF-8"):
        load_rules(file, CHECKS)


PIECES = ["a", "B", ".", "/", "*", "**", "?", "[ab]", "{a,b/a}", "{,b}", "\\", "./", "é"]


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join), max_size=4),
    st.lists(st.text("aAbÉ", min_size=1, max_size=2), min_size=1, max_size=3).map("/".join),
)
def test_a_list_of_patterns_matches_as_each_does_alone(patterns, path):
    globs = Globs(map(Glob, patterns))
    assert list(globs.matching(path)) == [glob for glob in globs if glob.matches(path)]


def test_each_file_is_laid_over_the_one_before():
    first = rules('package.what = "a"\npackage.variant = "v"\ndlls.external = "a.dll"')
    second = rules('package.what = "b"\ndlls.external = "b.dll"')
    both = load_rules([first, second], CHECKS)
    assert (both.package.what, both.package.variant) == ("b", "v")
    assert list(both.dlls.external) == ["a.dll", "b.dll"]
    extended = load(f'extends = ["{first.name}", "{second.name}"]')
    assert replace(extended, extends=both.extends) == both


def test_preset_reached_twice_counts_once():
    twice = load_rules([rules('extends = "hip-ep"'), "hip-ep"], CHECKS)
    assert replace(twice, extends=("hip-ep",)) == load_rules("hip-ep", CHECKS)


def test_cycle_through_a_list_is_refused():
    Path("a.toml").write_text('extends = ["app", "b.toml"]')
    Path("b.toml").write_text('extends = ["app", "a.toml"]')
    with pytest.raises(SdkVerifyError, match=r"a\.toml: it extends itself"):
        load_rules("a.toml", CHECKS)


def test_extends_tells_whether_rules_were_given():
    empty = rules("")
    assert load_rules([empty, "app"], CHECKS).extends == (str(empty), "app")
    assert load_rules([], CHECKS).extends == ()
