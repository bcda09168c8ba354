"""What a release offered, every later one offers too; and what it stored, they open."""

import json
from pathlib import Path

import pytest

import sdkverify
from tests.support.interface import interface
from tests.support.tree import APP, ARCHIVE_NAME, LINUX_SDK, ROOT, SDK, summary

STORED = ROOT / "tests/stored"  # never remade: users have such files
RELEASES = sorted(STORED.glob("*/interface.json"))
MANIFESTS = sorted(STORED.rglob("*.manifest.json"))


def breaks(old, new, where=""):
    """Each way in which a program written against `old` would fail with `new`."""
    if not isinstance(old, dict):
        # A default may become None where that means "as before, for what was possible before".
        relaxed = old == "required" or new == "None" or (where.endswith(".required") and not new)
        grown = where.endswith(".enum") and set(old) <= set(new)
        grown = grown or (where.endswith(".repeats") and new)
        if old != new and not relaxed and not grown:
            yield f"{where} was {old!r}, and is {new!r}"
        return
    for key in old.keys() - new.keys():
        yield f"{where}.{key} is gone"
    for key in old.keys() & new.keys():
        yield from breaks(old[key], new[key], f"{where}.{key}")
    for key in new.keys() - old.keys():
        added = new[key] if isinstance(new[key], dict) else {}
        if added.get("default") == "required" or added.get("required") is True:
            yield f"{where}.{key} is new, and required"


@pytest.mark.parametrize("stored", RELEASES, ids=lambda path: path.parent.name)
def test_released_interface_holds(stored):
    released = json.loads(stored.read_text())
    for fields in released["classes"].values():
        for field in fields.values():
            field.pop("place", None)  # recorded before 0.4
    assert list(breaks(released, interface())) == []


def test_a_break_is_noticed():
    old, new = interface(), interface()
    del new["flags"]["pack"]["--no-links"]
    new["functions"]["pack"]["out"]["default"] = "'build'"
    new["classes"]["Archive"]["extra"] = {"default": "required"}
    assert len(list(breaks(old, new))) == 3


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_manifest_still_describes_its_archive(manifest):
    name = manifest.name.removesuffix(".manifest.json")
    (archive,) = filter(Path.exists, map(manifest.with_name, [name, f"{name}.tar.gz"]))
    result = sdkverify.diff(manifest, archive)
    assert (result.files, result.findings, result.gained) == ((), (), ())
    assert result.examined.files == len(json.loads(manifest.read_bytes())["files"])
    assert sdkverify.inspect(manifest).matrix == sdkverify.inspect(archive).matrix


def test_the_rules_of_0_1_still_apply():
    result = sdkverify.verify(STORED / "0.1" / ARCHIVE_NAME, rules=STORED / "0.1/rules.toml")
    # That archive does have these faults: its gfx1170 entries name no processor, and its runtime
    # has no kpack support.
    assert {check for check, _ in summary(result, "error")} == {"bundle-entry", "bundle-runtime"}


def test_the_rules_of_0_2_still_apply():
    result = sdkverify.pack(APP, from_=[SDK], rules=STORED / "0.2/rules.toml")
    assert [archive.name for archive in result.archives] == ["app-gfx115x.zip", "app-gfx1170.zip"]
    assert all(result.saved[step] for step in ("gemm", "entries", "compression"))
    assert "hiprtc0716.dll" in {file.path for file in result.added}
    assert summary(result, "waived") == {("dll-unsigned", "app.exe")}


def test_the_rules_of_0_3_still_make_the_stored_release():
    stored = STORED / "0.3/release"
    result = sdkverify.pack(LINUX_SDK, rules=STORED / "0.3/rules.toml")
    assert {archive.name for archive in result.archives} == {p.name for p in stored.glob("*.gz")}


def test_the_release_of_0_3_is_still_one_release():
    stored = STORED / "0.3/release"
    result = sdkverify.verify(stored, rules=STORED / "0.3/rules.toml", deep=True, strict=True)
    assert (result.findings, result.platform, len(result.archives)) == ((), "linux", 4)
    assert sdkverify.inspect(stored).meta == {"llvm": "2904a87d"}


def test_the_rules_of_0_4_still_make_the_stored_release():
    stored, policy = STORED / "0.4/release", STORED / "0.4/rules.toml"
    result = sdkverify.pack(LINUX_SDK, rules=policy)
    assert {archive.name for archive in result.archives} == {p.name for p in stored.glob("*.gz")}
    verified = sdkverify.verify(stored, rules=policy, deep=True, strict=True)
    assert summary(verified, "waived") == {("library-data", "lib/tuning.db")}


@pytest.mark.parametrize("checksum", sorted(STORED.rglob("*.sha256")), ids=lambda path: path.stem)
def test_a_stored_archive_still_passes_with_its_checksum(checksum):
    assert summary(sdkverify.verify(checksum.with_suffix(""), deep=True)) == set()
