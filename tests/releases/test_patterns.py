"""`dist/*` on the command line, as a POSIX shell expands it and as Windows passes it on."""

import json
from pathlib import Path

import pytest

from tests.releases.support import packed, remove
from tests.support.tree import APP, SDK, Tree


@pytest.fixture
def parts():
    parts = packed(split="device", out="dist")
    Tree({"NOTES.md": b"", "host.sig": b""}).directory("dist")
    return parts


@pytest.mark.parametrize("is_expanded", [True, False])
def test_sidecars_are_not_sources(cli, parts, is_expanded):
    arguments = sorted(Path("dist").iterdir()) if is_expanded else ["dist/*"]
    code, out, err = cli("verify", *arguments, "--strict", "--format", "json")
    assert (code, err) == (0, "")
    assert [Path(result["source"]) for result in json.loads(out)] == sorted(parts)


def test_the_manifest_of_a_lost_archive_is_not_passed_over(cli, parts):
    parts[2].unlink()
    code, _, err = cli("verify", "dist/*")
    assert code == 2
    assert "gfx1201-7.16.0-device.manifest.json" in err


def test_a_misspelt_name_is_not_passed_over(cli, parts):
    assert cli("verify", parts[0], "dist/absent.txt")[0] == 2


def test_with_expands(cli, sdk):
    comgr = Tree({path: sdk.pop(path) for path in list(sdk) if "comgr" in path})
    Tree({"comgr.zip": comgr.zip().read_bytes(), "NOTES.md": b""}).directory("more")
    source = sdk.zip()
    assert cli("verify", source)[0] == 1
    assert cli("verify", source, "--with", "more/*")[0] == 0


def test_from_expands(cli, sdk):
    sdk.directory("sdk-7.16")
    assert cli("deploy", APP, "--from", "sdk-*", "--out", "out")[0] == 0
    assert Path("out/amdhip64_7.dll").is_file()


def test_a_command_of_one_source_expands_a_pattern_that_matches_one(cli, parts):
    assert cli("diff", "dist/*host*.json", "dist/*host*", "--fail-on-change")[0] == 0
    assert cli("trim", "dist/*host*.gz")[0] == 0
    code, _, err = cli("diff", "dist", "dist/*")
    assert code == 2
    assert all(text in err for text in ("dist/* matches", parts[0].name, "name one source"))


def findings_of(cli, *arguments):
    results = json.loads(cli("verify", *arguments, "--format", "json")[1])
    results = results if isinstance(results, list) else [results]
    return {(each["check"], each["path"]) for result in results for each in result["findings"]}


@pytest.mark.parametrize("pattern", ["dist/*", "dist/*.gz"])
@pytest.mark.parametrize("split", ["device", "family"])
def test_all_parts_share_the_promise(cli, split, pattern):
    packed(SDK, split=split, out="dist")
    assert findings_of(cli, pattern, "--archs", "gfx1151,gfx1170") == set()
    assert findings_of(cli, pattern, "--archs", "gfx115x,gfx1170,gfx1100") == {
        ("arch-missing", ".")
    }


def test_no_part_may_be_absent_if_every_file_is_named(cli, parts):
    remove(parts[2])
    Path("dist/.gitignore").touch()
    assert findings_of(cli, "dist/*") == {("release-incomplete", parts[2].name)}
    assert findings_of(cli, *parts[:2]) == findings_of(cli, "dist/*host*") == set()


def test_no_archive_of_the_named_checksums_may_be_absent(cli):
    (archive,) = packed(out="dist")
    line = Path(f"{archive}.sha256").read_text()
    Path("dist/SHA256SUMS").write_text(f"{line}{'0' * 64}  gone.zip\n")
    assert findings_of(cli, "dist/*") == {("release-incomplete", "gone.zip")}
    assert findings_of(cli, archive) == set()
