"""Bundles and raw code objects, stored again."""

import contextlib
import os
import random
import struct
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdkverify import SdkVerifyError, rewrites
from sdkverify.base.parallel import no_progress
from sdkverify.formats import bundle_writer
from sdkverify.rewrites.code import StoreCode
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Store
from tests.support import build
from tests.support.modules import hip_module
from tests.support.rewriting import entries, rewritten, wrapped_entries
from tests.support.tree import Tree, part

ZSTD, GFX1151 = StoreCode((), True), StoreCode(("gfx1151",), True)
DROP_ONLY = StoreCode(("gfx1151",), False)
THREE = build.plain("gfx942", "gfx1100", "gfx1151")
HOST, DEVICE = "host-x86_64-unknown-linux-gnu-", "hipv4-amdgcn-amd-amdhsa--"
FORMS = [None, *((method, version) for method in ("zlib", "zstd") for version in (1, 2, 3))]


def stored_as(form, content):
    return build.ccob(content, *form) if form else content


def form_of(bundle):
    return (bundle.compression, bundle.ccob_version) if bundle.ccob_version else None


def raw(flags, abi=b"\x40\3"):
    code = part("raw.co")
    return code[:7] + abi + code[9:48] + struct.pack("<I", flags) + code[52:]


@pytest.mark.parametrize("form", FORMS)
def test_dropping_alone_keeps_the_form(form):
    result = rewritten(DROP_ONLY, stored_as(form, THREE))
    assert entries(result.content) == {HOST: b"", f"{DEVICE}gfx1151": build.code("gfx1151")}
    assert form_of(result.after.bundles[0]) == form
    assert result.after.bundles[0].size == len(result.content)
    assert list(result.saved) == ["entries"]


def test_a_plain_bundle_is_laid_out_as_clang_would():
    assert rewritten(DROP_ONLY, THREE).content == build.plain("gfx1151")


def test_savings_are_split_by_step():
    assert list(rewritten(ZSTD, THREE).saved) == ["compression"]
    saved = rewritten(GFX1151, THREE).saved
    assert saved["entries"] == len(THREE) - len(build.plain("gfx1151"))
    assert saved["compression"] > 0


def test_padding_goes_only_when_there_is_other_work():
    padded = build.ccob(THREE) + bytes(100)
    assert rewritten(ZSTD, padded).content == padded
    result = rewritten(GFX1151, padded)
    assert result.after.bundles[0].size == len(result.content)


def test_bundles_in_a_row_stay_aligned():
    result = rewritten(GFX1151, build.fat(THREE, THREE)[".hip_fat"])
    assert [bundle.offset for bundle in result.after.bundles] == [0, 4096]


def test_unaligned_entries_that_share_code_still_do():
    code, ids = build.code("gfx11-generic"), [b"hip-a--gfx11-generic", b"hipv4-a--gfx11-generic"]

    def bundle(*others):
        start = 32 + sum(24 + len(name) for name in [*ids, *others])
        rows = [struct.pack("<3Q", start, len(code), len(name)) + name for name in ids]
        rows += [struct.pack("<3Q", start + len(code), 1, len(name)) + name for name in others]
        head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(rows))
        return head + b"".join(rows) + code + b"x" * len(others)

    assert rewritten(DROP_ONLY, bundle(b"hipv4-a--gfx1200")).content == bundle()


@pytest.mark.parametrize(
    "content", [build.plain("gfx942"), build.code("gfx942"), build.plain("gfx942", gfx1151=b"")]
)
def test_the_last_code_is_left_alone(content):
    result = rewritten(GFX1151, content)
    assert result.content == content
    assert result.skipped == GFX1151.skipped(result.before)
    assert result.skipped == ("it would have no code left for gfx1151",)
    assert not GFX1151.changes(result.before)


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        (0x4A, "gfx1151"),
        (0x01000054, "gfx11-generic"),
        (0x53F, "gfx90a"),
        (0x63F, "gfx90a:xnack-"),
        (0xF3F, "gfx90a:sramecc+:xnack+"),
        (0x94C, "gfx942:sramecc-"),
    ],
)
def test_raw_code_gets_the_id_that_its_flags_say(flags, target):
    assert entries(rewritten(ZSTD, raw(flags)).content) == {HOST: b"", DEVICE + target: raw(flags)}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (raw(0xEE), "processor is unknown"),
        (raw(0x13F, abi=b"\x40\1"), "version 4 or later"),
        (raw(0x4A, abi=b"\x41\3"), "not an HSA code object"),
    ],
    ids=["processor", "v3", "PAL"],
)
def test_what_is_left_alone(content, reason):
    result = rewritten(ZSTD, content, "file")
    assert result.content == content
    assert reason in "".join(result.skipped)
    assert rewritten(StoreCode((), False), content, "file").skipped == ()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [({"digest": b"12345678"}, "the hash"), ({"size": len(THREE) + 1}, "header says")],
)
def test_damage_does_not_get_a_new_hash(damage, cause):
    with pytest.raises(SdkVerifyError, match=f"cannot rewrite k.co: .*{cause}"):
        rewritten(ZSTD, build.ccob(THREE, "zlib", **damage))


@pytest.mark.parametrize("content", [THREE, hip_module(THREE)], ids=["file", "module"])
def test_a_faulty_writer_is_caught(monkeypatch, content):
    make = bundle_writer.bundle_of
    monkeypatch.setattr(bundle_writer, "bundle_of", lambda *given: make(*given)[:-1] + b"\xff")
    with pytest.raises(SdkVerifyError, match="would not have the digest"):
        rewritten(GFX1151, content)


def shrunk_after_saving(content):
    """Shrinks a file that was scanned as THREE, and has since been saved with this content."""
    path = Tree({"k.co": THREE}).directory() / "k.co"
    os.utime(path, (1e9, 1e9))
    with contextlib.closing(Store()) as store:
        (file,) = scan(path.parent, Reader(digests=True), store=store).files
        path.write_bytes(content)
        (result,) = rewrites.apply_rewrites([(file, [GFX1151])], store, Reader(), no_progress)
    return result


def test_a_file_that_changed_after_the_scan_is_refused():
    with pytest.raises(SdkVerifyError, match=r"k\.co changed after it was checked"):
        shrunk_after_saving(THREE[:4095] + b"!" + THREE[4096:])
    with pytest.raises(SdkVerifyError, match=r"k\.co.* changed after it was checked"):
        shrunk_after_saving(build.plain("gfx1151", "gfx1100", "gfx942"))


def test_a_file_that_only_has_a_new_date_is_rewritten():
    (bundle,) = shrunk_after_saving(THREE).file.bundles
    assert [entry.arch for entry in bundle.entries] == ["gfx1151"]


def test_a_payload_that_holds_the_magic_is_made_again(monkeypatch):
    content = b"".join(b"%d," % random.Random(n % 900).getrandbits(20) for n in range(9000))
    _, first = bundle_writer.compress(content, "zstd", 2)
    # No known input gives "CCOB", so a stretch of the usual output stands in for it.
    monkeypatch.setattr(bundle_writer, "CCOB_MAGIC", first)
    assert bundle_writer.compress(content, "zstd", 2)[1] != first


def test_the_bytes_do_not_depend_on_the_cores(monkeypatch):
    module, results = hip_module(*(build.plain(f"gfx115{n % 4}") for n in range(20))), set()
    for count in (1, 7):
        monkeypatch.setattr(rewrites, "cores", lambda count=count: count)
        results.add(rewritten(ZSTD, module).content)
    assert len(results) == 1


@pytest.mark.parametrize(("memory", "most"), [(1, 1), (1 << 30, 3)])
def test_bundles_wait_for_memory(monkeypatch, memory, most):
    waiting, counts = [], []

    class Pool:
        """Runs a job when its result is asked for."""

        def submit(self, job):
            waiting.append(job)
            counts.append(len(waiting))
            return SimpleNamespace(result=lambda: waiting.pop(0)(), cancel=lambda: True)

    module = hip_module(THREE, THREE, THREE)
    facts = rewritten(ZSTD, module).before
    monkeypatch.setattr("sdkverify.rewrites.bundles._MEMORY", memory)
    with contextlib.closing(Store()) as store:
        ZSTD.apply(facts, module, store.spool, Pool())
    assert max(counts) == most


# Each entry's arch, and the wanted archs that it serves.
WANTED = ["gfx942", "gfx1100", "gfx1151", "gfx1201"]
SERVES = {arch: {arch} for arch in WANTED}
SERVES |= {"gfx11-generic": {"gfx1100", "gfx1151"}, "amdgcnspirv": set(WANTED), "gfx1030": set()}


@st.composite
def bundles(draw):
    archs = draw(st.lists(st.sampled_from(list(SERVES)), min_size=1, unique=True))
    code = {}
    for arch in archs:
        start = b"\3\2\x23\7" if arch == "amdgcnspirv" else build.code(arch)
        code[arch] = start + draw(st.binary(max_size=40)) * draw(st.integers(0, 300))
    return code, draw(st.sampled_from(FORMS))


@given(st.lists(bundles(), min_size=1, max_size=4), st.sets(st.sampled_from(WANTED)), st.booleans())
def test_any_bundles_keep_exactly_the_wanted_code(drawn, archs, zstd):
    rewrite = StoreCode(tuple(sorted(archs)), zstd)
    stored = [stored_as(form, build.plain(**code)) for code, form in drawn]
    expected, forms = [], []
    for code, form in drawn:
        kept = {arch: code[arch] for arch in code if not archs or SERVES[arch] & archs}
        expected.append(
            {HOST: b""} | {DEVICE + arch: data for arch, data in (kept or code).items()}
        )
        is_converted = zstd and kept and (not form or form[0] == "zlib")
        forms.append(("zstd", 2) if is_converted else form)

    # The padding leaves room for a last bundle that is a few bytes larger in zstd than in zlib.
    module = rewritten(rewrite, hip_module(*stored[:-1], stored[-1] + bytes(4096)))
    assert wrapped_entries(module.content) == expected
    assert list(map(form_of, module.after.bundles)) == forms
    file = rewritten(rewrite, stored[0])
    assert entries(file.content) == expected[0]
    for result in (module, file):
        assert rewrite.changes(result.before) == bool(result.saved)
        assert not rewrite.changes(result.after)
        assert rewritten(rewrite, result.content).content == result.content
