"""Checksums, licences and signatures."""

import base64
import hashlib
from pathlib import Path

import pytest

import sdkverify
from tests.support import real
from tests.support.build import hip_runtime, pe
from tests.support.tree import Tree, rules, summary

RECORD = "p-1.dist-info/RECORD"


def recorded(**more):
    tree = Tree({"p/a.dll": pe(), "p/v.py": b"7.15", "p-1.dist-info/WHEEL": b"", **more})
    lines = [f"{RECORD},,"]
    for path, data in tree.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        lines.append(f'"{path}",sha256={digest},{len(data)}')
    return tree.put(RECORD, "\r\n".join(lines))


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda tree: tree.put("p/v.py", "7.16"), "p/v.py"),
        (lambda tree: tree.remove("p/v.py"), "p/v.py"),
        (lambda tree: tree.put("p/new.py", ""), "p/new.py"),
    ],
)
def test_record_that_disagrees(change, path):
    wheel = change(recorded()).zip("")
    assert summary(sdkverify.verify(wheel)) == {("checksum-mismatch", path)}
    assert not sdkverify.pack(wheel, version="1", arch_tag="x").ok


def test_record_that_agrees_or_is_an_installations():
    assert sdkverify.verify(recorded(**{"p/a,é.txt": b""}).zip("")).findings == ()
    installed = recorded().put("p-1.dist-info/INSTALLER", "pip").remove("p/v.py")
    assert sdkverify.verify(installed.zip("")).findings == ()


@pytest.mark.parametrize(
    "form",
    [
        lambda digest, name: f"{digest}  {name}\n".encode(),
        lambda digest, name: f"{'0' * 64} *other.zip\r\n{digest} *{name}\r\n".encode("utf-8-sig"),
        lambda digest, name: f"Algorithm Hash\r\nSHA256    {digest.upper()}\r\n".encode("utf-16"),
    ],
)
def test_checksum_beside_an_archive(sdk, form):
    archive = sdk.zip()
    for content, found in (
        (archive.read_bytes(), set()),
        (b"old", {("checksum-mismatch", archive.name)}),
    ):
        digest = hashlib.sha256(content).hexdigest()
        Path(f"{archive}.sha256").write_bytes(form(digest, archive.name))
        assert summary(sdkverify.verify(archive)) == found


def test_manifest_beside_an_archive(sdk):
    archive = Path(sdkverify.pack(sdk.tar()).archive.path)
    assert sdkverify.verify(archive, strict=True).ok
    Path(f"{archive}.sha256").unlink()
    archive.write_bytes(sdk.tar().read_bytes())
    (finding,) = sdkverify.verify(archive).findings
    assert (finding.check, "manifest.json says" in finding.message) == ("checksum-mismatch", True)


@pytest.mark.parametrize(
    ("path", "noted"),
    [
        ("README.md", True),
        ("license.dll", True),
        ("docs/ThirdPartyNotices.txt", False),
        ("licenses/a/MIT", False),
    ],
)
def test_licence(path, noted):
    result = sdkverify.verify(Tree(hip_runtime()).put(path, pe()).zip())
    assert summary(result, "note") == ({("license-missing", ".")} if noted else set())


def test_unsigned_dll(sdk):
    result = sdkverify.verify(
        sdk.tar(), rules=rules('dlls.signed = ["bin/amdhip64*", "nothing.dll"]')
    )
    assert summary(result) == {
        ("dll-unsigned", "bin/amdhip64_7.dll"),
        ("rule-unused", "nothing.dll"),
    }


@pytest.mark.judge
def test_amds_signature_holds_until_a_byte_changes():
    signed = real.file("7.14", "rocm_kpack.dll").read_bytes()
    tree = Tree({"bin/a.dll": signed, "bin/b.dll": signed[:5000] + b"\xcc\xcd" + signed[5002:]})
    (finding,) = sdkverify.dlls(tree.tar(), rules=rules('dlls.signed = "bin/*"')).findings
    assert (finding.path, finding.message) == ("bin/b.dll", "has changed since it was signed")


@pytest.mark.parametrize("sidecar", ["app.zip.sha256", "SHA256SUMS"])
def test_checksum_beside_a_wrapped_archive(sdk, sidecar):
    inner = sdk.zip().read_bytes()
    for content, ok in ((inner, True), (b"old", False)):
        lines = f"{'0' * 64}  debug-app.zip\n{hashlib.sha256(content).hexdigest()}  app.zip\n"
        artifact = Tree({"app.zip": inner}).put(sidecar, lines)
        assert [sdkverify.verify(each).ok for each in (artifact.zip(""), artifact.tar())] == [
            ok,
            ok,
        ]


def test_record_with_another_algorithm_is_said_to_be_unchecked():
    result = sdkverify.verify(recorded().patch(RECORD, "sha256=", "sha512=").zip(""))
    assert (result.ok, summary(result, "note")) == (True, {("checksum-mismatch", RECORD)})
