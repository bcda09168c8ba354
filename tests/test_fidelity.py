"""What comes out is what went in, and what must never ship stays out."""

import json
import os
import random
import stat
import tarfile
import time
import zipfile
from pathlib import Path

import pytest

import sdkverify
from sdkverify.base.buffers import CHUNK
from sdkverify.report import render
from tests.support.elf import elf
from tests.support.judges import judge
from tests.support.tree import APP, SDK, Tree, member, rules, summary

posix = pytest.mark.skipif(os.name != "posix", reason="it needs modes and symlinks")

PROGRAM = elf(program=True)
DATE = 1_600_000_001
BODY = "MC4CAQAwBQYDK2VwBCIEIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
KEY = f"-----BEGIN PRIVATE KEY-----\n{BODY}\n-----END PRIVATE KEY-----\n"
CERTIFICATE = KEY.replace("PRIVATE KEY", "CERTIFICATE")


def linux_app(**more):
    root = Tree({"bin/app": PROGRAM, "share/a": b"a", **more}).directory()
    (root / "bin/app").chmod(0o755)
    return root


def dated(root, date):
    for path in Path(root).rglob("*"):
        os.utime(path, (date, date))
    return root


def members(result):
    with tarfile.open(result.archive.path) as tar:
        return {info.name.partition("/")[2]: info for info in tar}


def random_tree(seed, links):
    chance, root = random.Random(seed), linux_app()
    folders, files = [root, root / "share"], [root / "share/a"]
    for number in range(30):
        path = chance.choice(folders) / f"{chance.choice(['a', 'B c', 'é', '.d', '-e'])}{number}"
        kind = chance.choice(["file", "file", "folder", *(["symlink", "link"] if links else [])])
        if kind == "folder":
            path.mkdir()
            path.chmod(chance.choice([0o755, 0o700, 0o2775, 0o1777]))
            folders.append(path)
        elif kind == "symlink":
            path.symlink_to(os.path.relpath(chance.choice(files + folders), path.parent))
        elif kind == "link" and str(path).isascii():
            os.link(chance.choice([file for file in files if str(file).isascii()]), path)
        else:
            path.write_bytes(chance.choice([b"", b"equal", chance.randbytes(700)]))
            mode = chance.choice([0o644, 0o600, 0o444, 0o664, 0o750, 0o4755])
            path.chmod(mode if path.stat().st_size else mode & 0o666)  # no program is empty
            files.append(path)
    for path in sorted(root.rglob("*")):
        os.utime(path, (0, chance.randrange(1, 2**31)), follow_symlinks=False)
    return root


def listing(root):
    found, first = {}, {}
    for path in sorted(Path(root).rglob("*")):
        name, status = path.relative_to(root).as_posix(), path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        linked_to = first.setdefault(status.st_ino, name)
        found[name] = content, stat.filemode(status.st_mode), status.st_mtime, linked_to
    return found


@posix
@pytest.mark.parametrize("seed", range(8))
def test_a_random_tree_comes_out_as_it_went_in(seed):
    source = random_tree(seed, links=True)
    archive = sdkverify.pack(source, name="a.tar.gz").archive
    judge("tar")("-xpf", archive.path)
    assert listing("rocm") == listing(source)
    assert summary(sdkverify.verify(archive.path)) == set()
    assert sdkverify.pack(archive.path, name="b.tar.gz").archive.sha256 == archive.sha256
    for out, tree in (("of folder", source), ("of archive", archive.path)):
        assert sdkverify.trim(tree, out=out, rules=rules("")).ok
        assert listing(out) == listing(source)


@posix
@pytest.mark.parametrize("seed", range(2))
def test_a_zip_has_the_same_modes_and_dates_in_any_time_zone(seed):
    source = random_tree(seed, links=False)
    archive = sdkverify.pack(source, name="a.zip").archive
    judge("bsdtar")("-xpf", archive.path, env={"TZ": "JST-9", "LC_ALL": "C.UTF-8"})
    assert listing("rocm") == listing(source)
    assert sdkverify.trim(archive.path, out="out", rules=rules("")).ok
    assert listing("out") == listing(source)
    assert sdkverify.pack(source, name="a.zip").archive == archive  # it knows its own


@posix
def test_a_program_gets_x_for_its_readers_and_the_manifest_says_so():
    source = linux_app()
    (source / "bin/app").chmod(0o640)
    (source / "share/a").chmod(0o600)
    found = members(sdkverify.pack(source, name="a.tar.gz"))
    listed = json.loads(Path("dist/a.manifest.json").read_bytes())["files"]
    assert [found[path].mode for path in ("bin/app", "share/a")] == [0o750, 0o600]
    assert [file["mode"] for file in listed] == [0o750, 0o600]


def test_a_windows_release_has_plain_modes(app):
    source = app.directory()
    (source / "backend.dll").chmod(0o700)
    assert members(sdkverify.pack(source, from_=SDK))["backend.dll"].mode == 0o644
    assert '"mode"' not in next(Path("dist").glob("*.json")).read_text()


def test_deployed_and_rewritten_files_keep_their_dates(app, sdk):
    source, supply = dated(app.directory(), DATE), dated(sdk.directory(), DATE + 10)
    options = {"from_": supply, "shrink": True, "archs": "gfx1151"}
    packed = sdkverify.pack(source, **options)
    assert {"backend.dll", "hipblaslt.dll"} <= {row.path for row in packed.rewritten}
    assert sdkverify.deploy(source, out="out", **options).ok
    assert sdkverify.deploy(source, in_place=True, **options).ok
    for path, date in (
        ("backend.dll", DATE),
        ("hipblaslt.dll", DATE + 10),
        ("licenses", DATE + 10),
    ):
        assert members(packed)[path].mtime == date
        assert Path("out", path).stat().st_mtime == (source / path).stat().st_mtime == date


def test_packing_into_the_source_twice_gives_the_same_bytes():
    source = dated(linux_app(), time.time() - 100)
    first, second = (sdkverify.pack(source, out=source / "share/x", name="a.zip") for _ in "12")
    assert first.archive == second.archive


def test_only_equal_binaries_become_hard_links():
    data, library = bytes([1]) * 2**20, elf(sections={".bulk": bytes(2**20)})
    source = dated(linux_app(a=data, b=data, c=library, d=library), DATE)
    os.utime(source / "d", (DATE + 5, DATE + 5))
    found = members(sdkverify.pack(source, name="a.tar.gz"))
    assert [name for name, info in found.items() if info.islnk()] == ["d"]
    assert found["c"].mtime == found["d"].mtime == DATE + 5


@posix
def test_a_link_to_its_own_folder_stays_or_is_refused():
    source = linux_app()
    (source / "bin/X11").symlink_to(".")
    (source / "usr").symlink_to(".")
    packed = sdkverify.pack(source, name="a.tar.gz", flat=True)
    assert sdkverify.verify(packed.archive.path).findings == ()
    assert summary(sdkverify.pack(source, name="a.zip")) == {("unsafe-member", ".")}


def test_a_backslash_in_a_linux_name_never_becomes_a_folder():
    source = Tree({"bin/app": PROGRAM, "a\\x2db": b"x"}).tar()
    assert summary(sdkverify.pack(source, name="a.zip")) == {("unsafe-member", "rocm/a\\x2db")}


VERSIONED = {".git/config": b"x", "sub/.git": b"gitdir: ..", "sub/a": b"a", "b/.SVN/c": b"x"}


@pytest.mark.parametrize(("form", "severity"), [("directory", "note"), ("tar", "warning")])
def test_version_control_is_left_out(app, form, severity):
    source = getattr(Tree(app | VERSIONED | {".gitignore": b"x"}), form)()
    packed = sdkverify.pack(source, from_=SDK, archs="gfx1151", strict=True)
    assert Tree.unpack(packed.archive.path).keys() & {*VERSIONED, ".gitignore"} == {
        "sub/a",
        ".gitignore",
    }
    assert members(packed)["b"].isdir()
    for result, expected in ((packed, "note"), (sdkverify.verify(source), severity)):
        (found,) = (each for each in result.findings if each.check == "version-control")
        assert (found.severity, found.paths) == (expected, (".git", "b/.SVN", "sub/.git"))


def test_a_trim_in_place_never_touches_version_control():
    source = linux_app(**VERSIONED)
    only = rules('[[keep]]\nwithin = "**"\nonly = ["app"]')
    assert sdkverify.trim(source, rules=only, in_place=True).ok
    assert Tree.read(source).keys() == {"bin/app", *VERSIONED} - {"sub/a"}


def test_a_link_into_version_control_is_refused(app):
    link = member("rocm/settings", tarfile.SYMTYPE, ".git/config")
    source = Tree(app | VERSIONED).tar(extra=[link])
    assert ("unsafe-member", "settings") in summary(sdkverify.pack(source, from_=SDK))


SECRETS = {
    **dict.fromkeys([".env", "a/.ENV.local", ".pypirc", "_netrc", "a.PFX", "latest/a.p12"], "T=1"),
    "key": KEY,
    "both.crt": CERTIFICATE + KEY.replace("\n", "\r\n"),
    "old.pem": KEY.replace("-\n", "-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES,00\n\n", 1),
    "account.json": json.dumps({"private_key": KEY}),
    "wide.txt": KEY.encode("utf-16"),
    "long.log": "a line\n" * (CHUNK // 7 * 2 - 5) + KEY,  # it lies across two windows
    "rsa.key": bytes.fromhex("308204a30201000282010100") + bytes(99),
    "ec.der": bytes.fromhex("30770201010420") + bytes(99),
    "pkcs8": bytes.fromhex("302e020100300506032b657004220420") + bytes(32),
    "locked.p8": bytes.fromhex("3082052d305706092a864886f70d01050d") + bytes(99),
    "codesign": bytes.fromhex("1ef1b5b00000000001000000") + bytes(99),
    "a.snk": b"\x07\x02\0\0\0\x24\0\0RSA2" + bytes(99),
    "home/.aws/credentials": "[default]",
    "a.ppk": "PuTTY-User-Key-File-3: ssh-ed25519\r\nEncryption: none\r\n",
}
NO_SECRETS = {
    **dict.fromkeys([".env.example", ".env.local.sample", ".envoy", "b/.env/pyvenv.cfg"], "T="),
    "empty/.env": "",
    "other.log": "a line\n" * (CHUNK // 7) + CERTIFICATE,
    "certificate.der": bytes.fromhex("30820309308201f1a003020102") + bytes(99),
    "request.der": bytes.fromhex("308202513082013902010030") + bytes(99),
    "public.key": bytes.fromhex("30820122300d06092a864886f70d0101010500") + bytes(99),
    "rsa-public.der": bytes.fromhex("3082010a0282010100") + bytes(99),
    "public.snk": b"\x06\x02\0\0\0\x24\0\0RSA1" + bytes(99),
    "docs/credentials": "How to log in",
    "cacert.pem": CERTIFICATE,
    "parse.py": 'START = "-----BEGIN PRIVATE KEY-----"\nEND = "-----END PRIVATE KEY-----"\n',
    "README": "Paste it:\n" + KEY.replace(BODY, "MC4C..."),
    "libtls.so": elf(strings=[KEY]),
}


@pytest.mark.parametrize("form", ["directory", "tar", "zip"])
def test_credentials_are_errors_and_their_look_alikes_are_not(form):
    tree = Tree({"libapp.so": elf()})
    for path, content in (SECRETS | NO_SECRETS | {"pkg/Tests/key": KEY}).items():
        tree.put(path, content)
    source = getattr(tree, form)()
    for result in (sdkverify.verify(source), sdkverify.pack(source, name="a.zip", verify=False)):
        errors = [found for found in result.findings if found.severity == "error"]
        assert {found.check for found in errors} == {"secret-file"}
        assert {path for found in errors for path in found.paths or [found.path]} == set(SECRETS)
        assert ("secret-file", "pkg/Tests/key") in summary(result, "note")
        assert BODY not in render(result, "json")
    assert not Path("dist").exists()


def test_the_copy_of_a_dropped_secret_is_a_secret(app):
    source = app.put(".env", "T=1").tar(extra=[member("rocm/settings", tarfile.SYMTYPE, ".env")])
    result = sdkverify.pack(source, from_=SDK, rules=rules('[[drop]]\npaths = [".env"]'))
    assert summary(result, "error") == {("secret-file", "settings")}


@pytest.mark.parametrize("place", ["licenses/doc/AUTHORS.md", "AUTHORS.md"])
def test_a_wheel_keeps_its_license_file(place):
    name, info = "pkg-1.0-py3-none-linux_x86_64.whl", "pkg-1.0.dist-info"
    with zipfile.ZipFile(name, "w") as wheel:
        wheel.writestr("pkg/libpkg.so", elf())
        wheel.writestr(f"{info}/WHEEL", "Tag: py3-none-linux_x86_64\n")
        wheel.writestr(f"{info}/METADATA", "Name: pkg\nLicense-File: doc/AUTHORS.md\n")
        wheel.writestr(f"{info}/{place}", "Us")
    whole = Tree.unzip(name).directory()
    assert summary(sdkverify.verify(whole)) == set()
    lost = {("wheel-license", f"{info}/licenses/doc/AUTHORS.md")}
    drop = rules('[[drop]]\npaths = ["*.md"]')
    assert summary(sdkverify.trim(whole, rules=drop)) == lost
    assert summary(sdkverify.verify(Tree.unzip(name).remove("*.md").directory())) == lost


@pytest.mark.parametrize("shrink", [False, True])
def test_a_second_deploy_says_what_is_stale(sdk, shrink):
    source = Tree.read(APP).directory()
    options = {"in_place": True, "archs": "gfx1151", "shrink": shrink}
    for _ in range(2):
        assert summary(sdkverify.deploy(source, from_=SDK, **options)) == set()
    runtime = sdk["bin/amdhip64_7.dll"]
    rebuilt = sdk.put("bin/amdhip64_7.dll", runtime[:3] + b"\x55" + runtime[4:]).zip()
    again = sdkverify.deploy(source, from_=rebuilt, **options)
    assert summary(again, "warning") == {("deploy-stale", "amdhip64_7.dll")}
