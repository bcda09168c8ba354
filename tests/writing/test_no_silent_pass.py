"""What `pack` passes, `verify` and pip pass too; and no argument is silently ignored."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.formats.record import write_record
from sdkverify.model import File
from sdkverify.report import render
from tests.support import build
from tests.support.tree import APP, LIBRARY, SDK, Tree, fresh, part, rules, summary

INFO = "p-1.dist-info"


def wheel(files):
    """Return a wheel with these files in its package, and a true RECORD."""
    tree = Tree({f"p/{path}": content for path, content in files.items()})
    tree.put(f"{INFO}/WHEEL", "Wheel-Version: 1.0\n").put(f"{INFO}/METADATA", "Name: p\n")
    listed = [File(p, len(data), hashlib.sha256(data).hexdigest()) for p, data in tree.items()]
    tree.put(f"{INFO}/RECORD", write_record(f"{INFO}/RECORD", listed))
    return tree.zip("").rename("p-1-py3-none-any.whl")


def test_a_wheel_that_lost_its_metadata_is_refused(app):
    with pytest.raises(SdkVerifyError, match="METADATA, which pip needs"):
        sdkverify.pack(wheel(app), rules=rules('[[drop]]\npaths = ["METADATA"]'), archive="wheel")


@pytest.mark.parametrize("name", ["p.zip", "p.tar.gz"])
def test_a_changed_wheel_has_a_true_record_in_any_format(app, name):
    result = sdkverify.pack(wheel(app), from_=SDK, shrink=True, flat=True, name=name)
    sdkverify.trim(result.archive.path, out="unpacked")
    assert sdkverify.verify(Tree.read("unpacked").zip("")).ok


def test_a_flat_zip_of_a_wheel_needs_its_record(app):
    no_record = rules('[[drop]]\npaths = ["RECORD"]')
    result = sdkverify.pack(wheel(app), from_=SDK, rules=no_record, flat=True, name="p.zip")
    assert summary(result) == {("checksum-mismatch", f"{INFO}/RECORD")}


def test_a_second_deploy_cannot_add_gemm_types(app):
    options = {"from_": SDK, "in_place": True}
    assert sdkverify.deploy(app.directory("app"), gemm="f16", **options).ok
    assert sdkverify.deploy("app", gemm="f16", **options).added == ()
    with pytest.raises(SdkVerifyError, match="has nothing for bf16"):
        sdkverify.deploy("app", gemm="f16,bf16", **options)


def test_a_second_deploy_cannot_add_an_arch_to_a_shared_mapping(app, sdk):
    mapping = f"{LIBRARY}/TensileLiteLibrary_lazy_Mapping.dat"
    shards = [path.rpartition("/")[2][:-3] for path in sdk if path.endswith(".co")]
    build.flat_tensile(sdk).put(mapping, build.pack(dict(enumerate(shards))))
    options = {"from_": sdk.tar(), "in_place": True}
    assert sdkverify.deploy(app.directory("app"), archs="gfx1151", **options).ok
    with pytest.raises(SdkVerifyError, match=r"Mapping\.dat has nothing for gfx1170"):
        sdkverify.deploy("app", archs="gfx1151,gfx1170", **options)


def test_a_linux_application_is_not_deployed_from_a_windows_sdk():
    with pytest.raises(SdkVerifyError, match="pass an SDK for Linux"):
        sdkverify.deploy(Tree({"program": part("program")}).tar(), from_=SDK)


def test_every_rules_option_counts(sdk, cli):
    source = sdk.remove("include/amd_comgr/*").tar()
    assert cli("verify", source, "--rules", "app")[0] == 0
    assert cli("verify", source, "--rules", "hip-ep", "--rules", "app")[0] == 1


def test_a_diff_of_two_folders_whose_archives_stay_unopened_is_no_pass(sdk):
    no_release = {"a.zip": sdk.zip().read_bytes(), "build.py": b""}
    old, new = (Tree(no_release).directory() for _ in range(2))
    assert summary(sdkverify.diff(old, new), "warning") == {("nothing-examined", ".")}
    assert not sdkverify.diff(old, new, fail_on_new=True).ok
    assert sdkverify.diff(old / "a.zip", new / "a.zip", strict=True, fail_on_new=True).ok


def test_a_drop_that_matches_nothing_is_only_a_note_when_repacking(sdk):
    file = rules('[[drop]]\npaths = ["*.pdb"]')
    first = sdkverify.pack(sdk.put("a.pdb", "").tar(), rules=file, strict=True)
    again = sdkverify.pack(first.archive.path, rules=file, strict=True, out="again")
    assert summary(again, "note") == {("rule-unused", "*.pdb")}
    assert summary(sdkverify.pack(SDK, rules=file), "warning") == {("rule-unused", "*.pdb")}


def test_a_split_says_which_archive_each_row_is_of(sdk):
    result = sdkverify.pack(APP, from_=sdk.tar(), shrink=True, split="family", name="{archs}.zip")
    assert [(each.name, each.archs[0]) for each in result.archives] == [
        ("gfx115x.zip", "gfx1150"),
        ("gfx1170.zip", "gfx1170"),
    ]
    rewritten = [row.archives for row in result.rewritten if row.path == "backend.dll"]
    assert rewritten == [("gfx115x.zip",), ("gfx1170.zip",)]
    added = {row.path: row.archives for row in result.added}
    assert added["amdhip64_7.dll"] == ()
    assert added["hipblaslt/library/gfx1170/TensileLibrary_lazy_gfx1170.dat"] == ("gfx1170.zip",)


def test_a_finding_of_one_archive_names_it(sdk):
    broken = sdk.remove(f"{LIBRARY}/gfx1170/Kernels*", "share/*").tar()
    result = sdkverify.pack(broken, split="family", name="{archs}.zip")
    archives = {finding.check: finding.archives for finding in result.findings}
    assert archives == {"tensile-index": ("gfx1170.zip",), "license-missing": ()}
    assert "Only in: gfx1170.zip" in render(result)


def test_pack_explains_a_file_by_the_archive_that_keeps_it():
    master = "TensileLibrary_lazy_gfx1170.dat"
    why = sdkverify.pack(SDK, split="family", why=master).why
    assert (why.path, why.kept) == (f"{LIBRARY}/gfx1170/{master}", True)
    assert sdkverify.pack(SDK, archs="gfx1151", shrink=True, why=master).why.kept is False
    with pytest.raises(SdkVerifyError, match="no such file"):
        sdkverify.pack(SDK, why="nothing.dll", out="never")


SMALL_SDK = Tree.sdk().remove("*gfx115[023]*", "lib/cmake/llvm/*")
RULES = [
    'package.archs = ["gfx1151"]',
    "package.flat = true",
    "trim.shrink = true",
    'trim.gemm = ["f16"]',
    "trim.follow_dependencies = true",
    'drop = [{ paths = ["include/**", "*.lib"] }, { paths = ["hiprtc*", ".hipVersion"] }]',
    'keep = [{ within = "bin/*.exe", only = ["clang.exe", "lld.exe"] }]',
    'keep_tensile = [{ library = "hipblaslt", stems = "*Alik*", archs = ["gfx1170"] }]',
    'dlls.external = ["amdhip64*"]',
    'require.files = ["/*.dll"]',
    'bundles.compression = "zstd"',
    'waive = [{ check = "dll-missing", reason = "users have it" }]',
]


@st.composite
def sources(draw):
    tree = Tree(draw(st.sampled_from([SMALL_SDK, Tree.read(APP)])))
    for path in draw(st.sets(st.sampled_from(sorted(tree)), max_size=1)):
        del tree[path]
    folder = draw(st.sampled_from(["", "", "", "bin/", "sub/"]))
    return Tree({folder + path: content for path, content in tree.items()})


@settings(max_examples=2 * settings().max_examples)
@given(
    sources(),
    st.sets(st.sampled_from(RULES), max_size=3),
    st.fixed_dictionaries(
        {"archive": st.sampled_from(["tar.gz", "tar.zst", "zip"]), "strict": st.booleans()},
        optional={"from_": st.just(SDK), "flat": st.just(True), "shrink": st.just(True)},
    ),
)
def test_whatever_pack_passes_verify_passes_and_the_source_stays(tree, lines, options):
    folder, file = tree.directory(), rules("\n".join(sorted(lines))) if lines else None
    result = sdkverify.pack(folder, rules=file, name="a", out=fresh(), **options)
    assert Tree.read(folder) == tree
    if result.ok:
        again = sdkverify.verify(result.archive.path, rules=file, strict=options["strict"])
        assert again.ok, render(again)
