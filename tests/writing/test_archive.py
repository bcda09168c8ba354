"""The archive's name, layout and bytes."""

import gzip
import hashlib
import json
import os
import random
import tarfile
import zlib
from pathlib import Path

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.writing.destinations.compressors import gzip_stream
from tests.support import build
from tests.support.tree import ARCHIVE_NAME, Tree, fresh, member, part, rules, summary, symlink

BIG = random.Random(1).randbytes(1 << 12) * 256


def members(result):
    with tarfile.open(result.archive.path) as tar:
        return {info.name: info for info in tar}


def test_main_job(sdk, cli):
    source = sdk.directory()
    code, out, err = cli("pack", source, "--rules", "hip-ep")
    assert (code, err) == (0, "")
    assert ARCHIVE_NAME in out
    archive = Path("dist", ARCHIVE_NAME)
    assert Tree.read(source) == sdk
    sdk.remove("*LTO*", "bin/opt.exe", "bin/clang-tidy.exe", "lib/cmake/llvm/*")
    assert Tree.unpack(archive) == sdk
    assert sdkverify.verify(archive, rules="hip-ep", strict=True, deep=True).ok

    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert Path(f"{archive}.sha256").read_bytes() == f"{digest}  {ARCHIVE_NAME}\n".encode()
    manifest = json.loads(Path(str(archive).replace(".tar.gz", ".manifest.json")).read_bytes())
    assert (manifest["schema"], manifest["archive"]["size"]) == (1, archive.stat().st_size)
    digests = {path: hashlib.sha256(content).hexdigest() for path, content in sdk.items()}
    assert {file["path"]: file["sha256"] for file in manifest["files"]} == digests
    assert len(os.listdir("dist")) == 3


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("", "rocm-dist-windows-gfx115x-gfx1170-7.16.0"),
        (
            "--rules hip-ep --what hip --variant lite --archs gfx1151",
            "hip-dist-windows-gfx1151-7.16.0-lite",
        ),
        (
            "--rules hip-ep --variant= --arch-tag gfx11-all --version 7.16.1rc1",
            "rocm-dist-windows-gfx11-all-7.16.1rc1",
        ),
        ("--rules runtime", "rocm-dist-windows-gfx115x-gfx1170-7.16.0-runtime"),
    ],
)
def test_name(sdk, cli, flags, name):
    code, out, _ = cli("pack", sdk.tar(), *flags.split(), "--format", "json")
    assert (code, json.loads(out)["archive"]["name"]) == (0, f"{name}.tar.gz")


def test_version_sources_in_order(sdk):
    sdk.put(
        "include/rocm-core/rocm_version.h",
        "#define ROCM_VERSION_MAJOR 10\n#define ROCM_VERSION_MINOR 2\n#define ROCM_VERSION_PATCH 1",
    )
    sdk.put(".info/version", "10.2.2\n").patch("bin/.hipVersion", "PATCH=0", "PATCH=4")
    for version, file in [
        ("10.2.1", "*/rocm_version.h"),
        ("10.2.2", ".info/version"),
        ("7.16.0", "*/hip_version.h"),
        ("7.16.4", "bin/.hipVersion"),
    ]:
        assert sdkverify.pack(sdk.tar(), rules="hip-ep").archive.name.endswith(
            f"-{version}-trimmed.tar.gz"
        )
        sdk.remove(file)
    assert sdkverify.pack(sdk.tar()).archive.name.endswith("-7.16.tar.gz")  # hiprtc's suffix
    sdk.remove("*hiprtc*")
    with pytest.raises(SdkVerifyError, match="states no version"):
        sdkverify.pack(sdk.tar())
    sdk.put("bin/amdhip64_7.dll", build.hip_runtime(release="7.14")["amdhip64_7.dll"])
    sdk.move("comgr0716", "comgr0702").remove("lib/amd_comgr.lib")
    assert sdkverify.pack(sdk.tar()).archive.name.endswith("-7.14.tar.gz")


def test_version_that_the_tree_contradicts_is_a_warning(sdk):
    result = sdkverify.pack(sdk.tar(), version="7.14.0")
    assert (result.ok, summary(result, "warning")) == (True, {("version-mismatch", ".")})
    assert not sdkverify.pack(sdk.tar(), version="7.14.0", strict=True).ok


@pytest.mark.parametrize(
    "options",
    [{"what": "../x"}, {"what": "bin"}, {"variant": "a b"}, {"version": ""}, {"archs": ""}],
)
def test_bad_name_parts(sdk, options):
    with pytest.raises(SdkVerifyError):
        sdkverify.pack(sdk.tar(), **options)
    assert not os.path.exists("dist")


def test_failed_check_writes_nothing(sdk):
    result = sdkverify.pack(build.zlib_twin(sdk).tar(), rules="hip-ep", out="a/b")
    assert (result.ok, result.archive, os.path.exists("a")) == (False, None, False)
    assert sdkverify.pack(sdk.tar(), rules="hip-ep", verify=False).ok


def test_archive_budget_is_judged_before_the_archive_gets_its_name(sdk):
    text = 'budget.archive = "1 kB"\n'
    result = sdkverify.pack(sdk.tar(), rules=rules(text))
    assert [finding.check for finding in result.findings] == ["size-budget"]
    assert not os.path.exists("dist")
    waived = rules(text + '[[waive]]\ncheck = "size-budget"\nreason = "r"')
    assert sdkverify.pack(sdk.tar(), rules=waived, strict=True).ok


def test_entries(sdk, monkeypatch):
    sdk.put("bin/run", "#!/bin/sh\n").put("bin/tool", part("program")).put(
        "lib/fat.so", part("libfat.so")
    )
    source = sdk.put("share/empty/", "").directory()
    (source / "lib/fat.so").chmod(0o777)
    found = members(sdkverify.pack(source, rules=rules('package.root = "sdk"')))
    names = [name + "/" * info.isdir() for name, info in found.items()]
    assert names == sorted(names)
    assert {name.partition("/")[0] for name in found} == {"sdk"}
    assert {(i.uid, i.gid, i.uname) for i in found.values()} == {(0, 0, "")}
    assert found["sdk/bin/run"].mtime == int((source / "bin/run").stat().st_mtime)
    programs = {name for name, i in found.items() if i.isfile() and i.mode == 0o755}
    assert {name for name in programs if not name.endswith(".exe")} == {
        "sdk/bin/run",
        "sdk/bin/tool",
    }
    assert (found["sdk/lib/fat.so"].mode, found["sdk/bin/lld.exe"].mode) == (0o644, 0o755)
    assert found["sdk/share/empty"].isdir()
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    assert {i.mtime for i in members(sdkverify.pack(source)).values()} == {1700000000}


def test_twins_are_stored_once(sdk):
    long = "share/" + "x" * 89
    large = (sdk["bin/clang.exe"] + BIG)[: len(BIG)]
    sdk.update(dict.fromkeys(["share/a", "share/b", long], large))
    sdk.update(dict.fromkeys(["share/c", "share/d"], large[:-1]))
    result = sdkverify.pack(sdk.tar())
    links = {name: info.linkname for name, info in members(result).items() if info.islnk()}
    assert links == {"rocm/share/b": "rocm/share/a"}
    assert Tree.unpack(result.archive.path) == sdk
    again = sdkverify.pack(result.archive.path, out=fresh())
    assert again.archive.sha256 == result.archive.sha256
    for options in ({"links": False}, {"rules": rules("package.links = false")}):
        assert not any(i.islnk() for i in members(sdkverify.pack(sdk.tar(), **options)).values())


def test_twins_of_another_mode_are_not_linked(sdk):
    """A hard link shares its mode, so the program would lose or lend its execute bit."""
    program = sdk["bin/clang.exe"] + BIG
    found = members(sdkverify.pack(sdk.put("bin/a.dll", program).put("bin/a.exe", program).tar()))
    modes = [
        (found[f"rocm/bin/a.{end}"].mode, found[f"rocm/bin/a.{end}"].isreg())
        for end in ("dll", "exe")
    ]
    assert modes == [(0o644, True), (0o755, True)]


def test_hard_link_survives_the_drop_of_its_target(sdk):
    link = member("./bin/clang-linker-wrapper.exe", tarfile.LNKTYPE, "./bin/opt.exe")
    result = sdkverify.pack(sdk.tar("./", [link]), rules="hip-ep")
    assert Tree.unpack(result.archive.path)["bin/clang-linker-wrapper.exe"] == sdk["bin/opt.exe"]


def test_symlinks_inside_become_copies_and_others_are_errors(sdk):
    source = sdk.directory()
    symlink(source / "bin/cc.exe", source / "bin/clang.exe")
    symlink(source / "docs", "share/doc")
    packed = Tree.unpack(sdkverify.pack(source, strict=True).archive.path)
    copies = {"bin/cc.exe": "bin/clang.exe", "docs/hip/LICENSE.md": "share/doc/hip/LICENSE.md"}
    assert packed == sdk | {link: sdk[target] for link, target in copies.items()}
    symlink(source / "bin/outside", "../..")
    assert summary(sdkverify.pack(source)) == {("unsafe-member", "bin/outside")}


def test_same_bytes_from_any_source(sdk, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    folder = sdk.directory()
    os.utime(folder / "bin/clang.exe", (1, 1))
    sources = (folder, Tree(reversed(sdk.items())).tar("./"), sdk.zip(""))
    assert len({sdkverify.pack(source).archive.sha256 for source in sources}) == 1


def test_same_bytes_on_any_system(monkeypatch):
    """The tar stream is pinned. CI compares the compressed bytes between Linux and Windows."""
    tree = Tree({"bin/é.txt": b"a\r\n", "bin/B": BIG, "bin/a": BIG, "x" * 120 + "/y": b"#!sh"})
    source = tree.remove("bin/a").directory()
    os.link(source / "bin/B", source / "bin/a")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "946684800")
    result = sdkverify.pack(source, version="1.0", arch_tag="none", verify=False)
    pinned = "fc5503d6f1450f147190ed57c44bf3514b45053048116c5256dc332913069527"
    tar = gzip.decompress(Path(result.archive.path).read_bytes())
    assert hashlib.sha256(tar).hexdigest() == pinned


@pytest.mark.parametrize("size", [0, 1 << 20, (3 << 20) + 5])
def test_one_gzip_member_whatever_the_threads(size):
    data = (BIG * 4)[:size]
    one, many = (b"".join(gzip_stream([data[:77], data[77:]], 6, threads)) for threads in (1, 5))
    assert one == many
    stream = zlib.decompressobj(31)
    assert (stream.decompress(one), stream.eof, stream.unused_data) == (data, True, b"")


@pytest.mark.parametrize("out", ["dist", "a/b", ".", "share"])
def test_out_inside_the_source_is_not_packed(sdk, out):
    source = sdk.directory()
    first, second = (sdkverify.pack(source, out=source / out).archive for _ in range(2))
    assert first == second
    assert Tree.unpack(second.path) == sdk


def test_earlier_output_is_left_out_but_nothing_else_is(sdk):
    source = sdk.put("share/app-dist-windows-x.manifest.json", "{}").directory()
    (source / "empty").mkdir()
    for out in (source / "empty", source / "amdgcn", source / "amdgcn", "elsewhere"):
        assert Tree.unpack(sdkverify.pack(source, out=out).archive.path) == sdk


def test_source_archive_is_never_replaced(sdk, cli):
    archive = Path(sdkverify.pack(sdk.tar()).archive.path)
    before = archive.read_bytes()
    for command in (["pack", archive, "--level", "1"], ["verify", archive, "--output", archive]):
        code, _, err = cli(*command)
        assert (code, "would replace" in err, archive.read_bytes()) == (2, True, before)


def test_folder_above_the_prefix_is_refused(sdk):
    sdk.directory("above/rocm")
    Tree({"README": b"", "logs/a.log": b""}).directory("above")
    assert [finding.check for finding in sdkverify.pack("above").findings] == ["archive-layout"]


def test_no_verify_says_so_and_still_strands_nothing(sdk, cli):
    assert "not verified" in cli("pack", sdk.tar(), "--no-verify")[1]
    stranding = rules('[[drop]]\npaths = ["amdhip64_7.dll"]')
    assert not sdkverify.pack(sdk.tar(), rules=stranding, verify=False).ok


def test_link_to_an_empty_folder_is_packed_as_one(sdk):
    link = member("rocm/lib/link", tarfile.SYMTYPE, "../share/empty")
    found = members(sdkverify.pack(sdk.put("share/empty/", "").tar(extra=[link])))
    assert found["rocm/lib/link"].isdir()
