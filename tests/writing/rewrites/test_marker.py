"""A split module's marker, pointed at another folder."""

import hashlib

import msgspec
import pefile
import pytest

from sdkverify import SdkVerifyError
from sdkverify.rewrites.marker import Repoint
from tests.support import amd, build, modules, real
from tests.support.rewriting import rewritten
from tests.support.tree import Tree

ABOVE, BESIDE = "../.kpack/x_@GFXARCH@.kpack", ".kpack/x_@GFXARCH@.kpack"
LONGER = "data/for/the/gpu/x_@GFXARCH@.kpack"
SPLIT = modules.split_module("x", ABOVE)


@pytest.mark.parametrize("paths", [(BESIDE,), (LONGER, BESIDE)])
def test_only_the_paths_change(paths):
    old = modules.with_checksum(modules.split_module("x", ABOVE, later=[b"\1", 0]))
    result = rewritten(Repoint(paths), old)
    assert result.after.marker == msgspec.structs.replace(result.before.marker, search_paths=paths)
    assert result.content == modules.with_checksum(result.content)
    section = pefile.PE(data=result.content).sections[2]
    marker = build.pack({"kernel_name": "x", "kpack_search_paths": paths, "later": [b"\1", 0]})
    assert section.get_data() == marker.ljust(512, b"\0")
    assert section.Misc_VirtualSize >= len(marker)


@pytest.mark.parametrize("damage", [b"\x83\xabkernel", b"\xc1\xabkernel"])
def test_a_damaged_marker_is_left_for_the_checks(damage):
    module = SPLIT.replace(b"\x82\xabkernel", damage)
    assert rewritten(Repoint((BESIDE,)), module).content == module


@pytest.mark.parametrize("field", [b"\0\0\0\0", b"\1\0\0\0"])
def test_no_checksum_or_a_wrong_one_stays(field):
    old = SPLIT[:152] + field + SPLIT[156:]
    assert rewritten(Repoint((BESIDE,)), old).content[152:156] == field


@pytest.mark.parametrize(
    ("module", "path", "cause"),
    [
        (modules.signed(SPLIT), BESIDE, "it is signed"),
        (SPLIT, "x" * 500, "needs 538 bytes, and 512 fit"),
        (build.pe(), BESIDE, "0 sections named .kpackrf"),
    ],
    ids=["signed", "long", "not split"],
)
def test_refusals(module, path, cause):
    with pytest.raises(SdkVerifyError, match=f"cannot rewrite m.dll: .*{cause}"):
        rewritten(Repoint((path,)), module)


@pytest.mark.judge
def test_amds_loader_follows_the_new_paths():
    tree = Tree({"old.dll": SPLIT})
    for name, path in (("beside.dll", BESIDE), ("longer.dll", LONGER)):
        tree.put(name, rewritten(Repoint((path,)), SPLIT).content)
        tree.put(path.replace("@GFXARCH@", "gfx1151"), modules.kpack("gfx1151", "x"))
    folder = tree.directory()
    paths = [folder / name for name in ("old.dll", "beside.dll", "longer.dll")]
    digest = hashlib.sha256(build.code("gfx1151")).hexdigest()
    loader = real.file("7.14", "rocm_kpack.dll")
    assert amd.ask("kpack_code", loader, "gfx1151", *paths) == [None, digest, digest]
