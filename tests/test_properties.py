"""Seeded properties. SDKVERIFY_EXAMPLES sets the number of examples."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sdkverify
from sdkverify.report import render
from tests.support import build
from tests.support.tree import PARTS, Tree, fresh, rules

SMALL = build.with_kpacks(build.rocblas(Tree.sdk(), "gfx1151"), "gfx1151").remove("*gfx115[023]*")
SMALL.update({f"parts/{path}": data for path, data in Tree.read(PARTS).items()})

# Names that every file system holds, and that cannot collide with a folder or in case.
folders = st.lists(st.text("abé日 _+", min_size=1, max_size=40).map("d{}d".format), max_size=3)
paths = st.builds(
    lambda above, name: "/".join([*above, f"f{name}f"]), folders, st.text("ab.é #-", max_size=60)
)
contents = st.one_of(
    st.binary(max_size=1100),
    st.sampled_from([bytes(512), b"twin" * (1 << 18), b"x" * ((1 << 20) + 1)]),
)


@st.composite
def damaged(draw, data):
    data = bytearray(data)
    at = draw(st.one_of(st.integers(0, min(len(data), 600)), st.integers(0, len(data))))
    if draw(st.booleans()):
        return bytes(data[:at])
    noise = draw(st.binary(min_size=1, max_size=8))
    data[at : at + len(noise)] = noise
    return bytes(data)


@st.composite
def broken_sdks(draw):
    tree = Tree(SMALL)
    for path in draw(st.sets(st.sampled_from(sorted(tree)), max_size=12)):
        if draw(st.booleans()):
            del tree[path]
        else:
            tree[path] = draw(damaged(tree[path]))
    return tree


@given(st.dictionaries(paths, contents, min_size=1, max_size=6), st.integers(1, 9), st.booleans())
def test_pack_then_unpack_is_the_identity(files, level, links):
    options = {"version": "1.0", "arch_tag": "x", "verify": False, "level": level, "links": links}
    result = sdkverify.pack(Tree(files).directory(), out=fresh(), **options)
    assert Tree.unpack(result.archive.path) == files


@given(broken_sdks(), st.sampled_from([None, "hip-ep", "runtime"]), st.booleans())
def test_directory_and_archive_give_the_same_findings_and_no_exception(tree, preset, deep):
    sources = (tree.directory(), tree.tar(), tree.zip())
    first, *others = (sdkverify.verify(source, rules=preset, deep=deep) for source in sources)
    assert all(other.findings == first.findings for other in others)
    assert render(first)


@given(st.data())
def test_a_cut_binary_is_always_a_finding(data):
    path = data.draw(
        st.sampled_from([p for p in SMALL if p.endswith((".dll", ".co", ".dat", ".kpack"))])
    )
    content = SMALL[path][: data.draw(st.integers(0, len(SMALL[path]) - 1))]
    result = sdkverify.verify(Tree({path: content}).zip())
    assert "unreadable-file" in {finding.check for finding in result.findings}


@given(st.data(), st.sampled_from(["tar", "zip"]))
def test_a_damaged_archive_is_refused_or_holds_the_same_files(data, kind):
    tree = Tree.read(PARTS)
    good = getattr(tree, kind)()
    (bad := fresh(f".{kind}")).write_bytes(data.draw(damaged(good.read_bytes())))
    try:
        files = sdkverify.diff(good, bad).files
    except sdkverify.SdkVerifyError as error:
        assert str(error).startswith(str(bad))  # noqa: PT017 - either outcome is right
    else:
        assert files == ()
        assert bad.stat().st_size == good.stat().st_size


@given(st.data(), st.sampled_from(["tar", "zip"]))
def test_a_changed_byte_of_a_stored_file_is_always_refused(data, kind):
    noise = random.Random(0).randbytes(5000)  # deflate leaves it as it is
    archive = getattr(Tree({"bin/noise": noise}), kind)()
    content = bytearray(archive.read_bytes())
    content[data.draw(st.integers(400, 4000))] ^= data.draw(st.integers(1, 255))
    archive.write_bytes(content)
    with pytest.raises(sdkverify.SdkVerifyError, match="cannot read this archive"):
        sdkverify.verify(archive)


@given(
    st.sets(
        st.sampled_from(["*.exe", "bin/*.dll", "lib/**", "*.co", "*.dat", ".kpack/**", "*gfx1170*"])
    ),
    st.sampled_from(["*", "*HH*", "*{Alik,fallback}*"]),
    st.booleans(),
    st.booleans(),
)
def test_a_trim_is_idempotent_or_refused_untouched(drops, stems, follow, other_archs):
    text = f"""package.archs = ["gfx1151"]
        trim = {{ follow_dependencies = {follow}, drop_other_archs = {other_archs} }}
        drop = [{{ paths = {sorted(drops)} }}]
        keep_tensile = [
            {{ library = "hipblaslt", stems = "{stems}" }},
            {{ library = "rocblas", stems = "{stems}" }},
        ]"""
    file, folder = rules(text.replace("True", "true").replace("False", "false")), SMALL.directory()
    first = sdkverify.trim(folder, rules=file, in_place=True)
    once = Tree.read(folder)
    second = sdkverify.trim(folder, rules=file, in_place=True)
    assert (second.ok, Tree.read(folder)) == (first.ok, once)
    assert second.dropped == () if first.ok else once == SMALL
