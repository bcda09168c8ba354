"""`inspect` of a release, and the pins that TheRock's manifest gives it."""

import hashlib
import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import sdkverify
from tests.support.tree import ARCHS, LINUX_SDK, SDK, Tree, rules, summary

PINS_FILE = "share/therock/therock_manifest.json"
PINS_TEXT = json.dumps(
    {
        "the_rock_commit": "a" * 40,
        "github_run_id": "1",
        "submodules": [
            {"submodule_name": "llvm-project", "pin_sha": "b" * 40, "patches": []},
            {"submodule_name": "half", "pin_sha": None, "patches": []},
        ],
    }
)
PINS = {"the_rock_commit": "a" * 40, "llvm-project": "b" * 40}


@pytest.fixture
def parts():
    """The host archive and the two device archives of the sample, in dist."""
    return sdkverify.pack(SDK, split="device", meta=["llvm=abc"], level=1).archives


def remove_archives():
    for path in Path("dist").glob("*.tar.gz*"):
        path.unlink()


def test_the_parts_add_up_to_the_whole(parts):
    whole, release = sdkverify.inspect(SDK), sdkverify.inspect("dist")
    for fact in ("size", "examined", "versions", "matrix", "gemm", "gpus", "groups", "findings"):
        assert getattr(release, fact) == getattr(whole, fact), fact
    assert set(release.archives) == set(parts)
    assert [set(info.parts) for info in release.releases] == [{part.name for part in parts}]
    assert release.meta == {"llvm": "abc"}


def test_manifests_alone_say_the_same(parts):
    with_archives = sdkverify.inspect("dist")
    remove_archives()
    alone = sdkverify.inspect("dist")
    unsampled = {"groups": (), "advice": ()}  # a manifest has no downloads
    assert replace(alone, **unsampled) == replace(with_archives, **unsampled)
    assert [(g.path, g.size) for g in alone.groups] == [
        (g.path, g.size) for g in with_archives.groups
    ]


def test_one_parts_archs_are_no_advice_for_another(parts):
    assert "archs" not in {each.kind for each in sdkverify.inspect("dist").advice}
    assert "archs" not in {each.kind for each in sdkverify.inspect(parts[1].path).advice}


def test_markdown_opens_with_the_table_for_release_notes(parts, cli):
    out = cli("inspect", "dist", "--format=markdown")[1]
    table = out.split("\n\n")[1]
    assert table.startswith("| archive | GPUs | size | SHA-256 |")
    for part in parts:
        assert hashlib.sha256(Path(part.path).read_bytes()).hexdigest() in table
        assert out.count(part.name) == 1


def test_one_part_is_inspected_over_its_host(parts, cli):
    host, device, _ = parts
    result = sdkverify.inspect(device.path)
    assert result.unpacked_with == (host.name,)
    assert result.size == sum(
        map(len, (Tree.unpack(host.path) | Tree.unpack(device.path)).values())
    )
    out = cli("inspect", device.path)[1]
    assert "Release rocm 7.16.0 (device) for Windows, packed in 3 parts by sdkverify" in out
    assert "llvm    abc" in out
    remove_archives()
    manifest = device.path.replace(".tar.gz", ".manifest.json")
    assert sdkverify.inspect(manifest).size == result.size


def test_an_absent_part_is_a_note(parts):
    Path(parts[0].path).unlink()
    result = sdkverify.inspect(parts[1].path)
    assert ("release-incomplete", "note") in {(f.check, f.severity) for f in result.findings}


def test_two_platforms_are_one_result(cli):
    sdkverify.pack(SDK, meta=["llvm=a"], name="a.zip", verify=False)
    sdkverify.pack(LINUX_SDK, meta=["llvm=b"], name="b.tar.gz")
    result = sdkverify.inspect("dist")
    assert [info.platform for info in result.releases] == ["windows", "linux"]
    assert result.meta == {"llvm": "a / b"}
    assert result.floor == sdkverify.inspect(LINUX_SDK).floor
    out = cli("inspect", "dist")[1]
    assert "For Linux with" in out
    assert out.count("not verified") == 1


def test_a_further_archive_adds_one_line(cli, sdk):
    data, lengths = Path(sdk.cut("bin/LTO.dll", 100).zip()).read_bytes(), []
    for number in (2, 5):
        folder = Tree({f"{n}.zip": data for n in range(number)}).directory()
        lengths.append(cli("inspect", folder)[1].partition("Largest")[0].count("\n"))
    result = sdkverify.inspect(folder)
    assert lengths[1] - lengths[0] == 3
    assert [(f.check, f.archives) for f in result.findings] == [("unreadable-file", ())]
    assert list(result.gpus) == ARCHS


def test_init_asks_for_one_archive(cli):
    folder = Tree({"a.zip": Path(Tree({"a": b""}).zip()).read_bytes()}).directory()
    assert "name one of the archives" in cli("init", folder)[2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_pins_are_read(encoding):
    tree = Tree({PINS_FILE: PINS_TEXT.encode(encoding)})
    assert sdkverify.inspect(tree.zip()).meta == PINS


def test_a_file_of_that_name_elsewhere_has_no_pins():
    assert not sdkverify.inspect(Tree({"therock_manifest.json": PINS_TEXT.encode()}).zip()).meta


@pytest.mark.parametrize(
    "text", ["", PINS_TEXT[:-9], "[]", '{"submodules": [1]}', '{"the_rock_commit": "\\ud800"}']
)
def test_broken_pins_are_only_a_note(app, text):
    result = sdkverify.inspect(app.put(PINS_FILE, text).zip())
    assert result.meta == {}
    assert [(f.check, "pins" in f.message) for f in result.findings] == [("nothing-examined", True)]


def test_broken_pins_fail_no_release(sdk):
    assert not summary(sdkverify.verify(sdk.put(PINS_FILE, "{").zip()), "error", "warning")


@pytest.mark.parametrize("form", [Tree.directory, Tree.tar])
def test_pins_count_when_the_rules_drop_their_file(sdk, form):
    source, dropping = form(sdk.put(PINS_FILE, PINS_TEXT)), '[[drop]]\npaths = ["share/therock/**"]'
    archive = sdkverify.pack(source, rules=rules(dropping), split="device").archive
    assert PINS_FILE not in Tree.unpack(archive.path)
    assert sdkverify.inspect(archive.path).meta == PINS


def test_a_deployed_application_has_the_pins_of_its_sdk(sdk, app):
    archive = sdkverify.pack(app.tar(), from_=sdk.put(PINS_FILE, PINS_TEXT).tar()).archive
    assert sdkverify.inspect(archive.path).meta == PINS
