"""No file that sdkverify did not write is replaced or left out, and its own are known again."""

import hashlib
import json
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.base import disk
from sdkverify.writing.publication import is_packed
from tests.support import build
from tests.support.tree import ROOT, SDK, Tree, fresh, rules, summary, symlink

FORMATS = ["tar.gz", "tar.zst", "zip"]
STORED = sorted(path for path in ROOT.glob("tests/stored/*/*") if "-" in path.name)


def during(wanted, action):
    """Return a progress callback that acts once, when a stage begins."""
    pending = [action]

    def progress(stage, done, total):
        if stage == wanted and pending:
            pending.pop()()

    return progress


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_what_earlier_releases_wrote_is_ours(stored):
    assert is_packed(str(stored))


@pytest.mark.parametrize("out", ["app", "dist"])
@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("game.zip", "game.zip"),
        ("game.tar.gz", "game.tar.gz"),
        ("game.tar.zst", "game.tar.zst"),
        ("game.tar.gz", "game.manifest.json"),
        ("game.zip", "game.zip.sha256"),
    ],
)
def test_a_users_file_is_never_replaced(app, out, name, theirs):
    app.directory("app")
    made = app.zip() if theirs.endswith(".zip") else app.tar()
    content = made.read_bytes() if theirs == name else b'{"levels": 3}'
    before = Tree.read(Tree({theirs: content}).directory(out))
    with pytest.raises(SdkVerifyError, match="sdkverify did not write"):
        sdkverify.pack("app", out=out, name=name, verify=False)
    assert Tree.read(out) == before


@pytest.mark.parametrize("option", ["--from", "--with"])
def test_pack_never_replaces_its_own_input(app, cli, option):
    """The input is an archive of ours, which is otherwise replaced."""
    sdkverify.pack(SDK, name="sdk.zip")
    before = Tree.read("dist")
    command = ["pack", app.directory(), option, "dist/sdk.zip", "--name"]
    code, _, err = cli(*command, "sdk.zip")
    assert (code, "it would replace an input of this command" in err) == (2, True)
    assert Tree.read("dist") == before
    assert cli(*command, "app.zip")[0] == 0


def test_a_file_that_appears_while_packing_is_never_replaced(sdk):
    appear = during("Packing", lambda: Path("dist/a.zip").write_text("mine"))
    with pytest.raises(SdkVerifyError, match="sdkverify did not write"):
        sdkverify.pack(sdk.tar(), name="a.zip", progress=appear)
    assert Tree.read("dist") == {"a.zip": b"mine"}


@pytest.mark.parametrize("kind", FORMATS)
def test_our_archive_is_replaced_and_left_out_even_without_its_sidecars(sdk, kind):
    options = {"out": "sdk/dist", "name": f"a.{kind}"}
    first = sdkverify.pack(sdk.directory("sdk"), **options).archive
    for name in set(os.listdir("sdk/dist")) - {first.name}:
        os.remove(f"sdk/dist/{name}")
    second = sdkverify.pack("sdk", **options)
    assert second.archive.sha256 == first.sha256
    assert summary(second, "note") == {("nothing-examined", f"dist/a.{kind}")}


@pytest.mark.parametrize("name", ["levels.zip", "rocm-dist-windows-gfx1151-7.0.zip"])
def test_a_users_archive_with_look_alike_sidecars_is_packed(sdk, name):
    mine = {name: sdk.zip().read_bytes(), f"{name}.manifest.json": b"{}", f"{name}.sha256": b"x"}
    result = sdkverify.pack(Tree(sdk | mine).directory("sdk"), out="sdk", name="a.tar.gz")
    assert Tree.unpack(result.archive.path) == sdk | mine


def test_two_packs_of_one_name_take_turns(sdk, monkeypatch):
    """The second starts between the first's archive and its checksum."""
    source, replace = Tree(sdk).put("other", "").tar(), disk.replace
    second = threading.Thread(target=sdkverify.pack, args=[source], kwargs={"name": "a.zip"})

    def overtaken(old, new):
        if new.endswith(".sha256") and not second.ident:
            second.start()
            second.join(1)
        replace(old, new)

    monkeypatch.setattr(disk, "replace", overtaken)
    sdkverify.pack(sdk.tar(), name="a.zip")
    second.join()
    digest = hashlib.sha256(Path("dist/a.zip").read_bytes()).hexdigest()
    assert Path("dist/a.zip.sha256").read_text() == f"{digest}  a.zip\n"


@pytest.mark.parametrize("place", [["--out", "out"], ["--in-place"]])
def test_a_report_never_takes_the_path_of_a_deployed_file(app, cli, place):
    folder = "out" if "--out" in place else "app"
    command = ["deploy", app.directory("app"), "--from", SDK, *place, "--output"]
    assert cli(*command, f"{folder}/AMDHIP64_7.dll")[0] == 2
    assert Tree.read(".") == {f"app/{path}": content for path, content in app.items()}
    assert cli(*command, f"{folder}/report.txt")[0] == 0


def test_a_report_never_replaces_the_version_file(cli):
    version = "HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=16\nHIP_VERSION_PATCH=0\n"
    Path("VERSION").write_text(version)
    command = ["pack", SDK, "--version-file", "VERSION", "--output"]
    code, _, err = cli(*command, "VERSION")
    assert (code, "it would replace an input of this command" in err) == (2, True)
    assert (Path("VERSION").read_text(), Path("dist").exists()) == (version, False)
    assert cli(*command, "report")[0] == 0


def test_a_report_that_cannot_be_written_publishes_nothing(cli):
    Path("file").touch()
    assert cli("pack", SDK, "--output", "file/report.txt")[0] == 2
    assert not Path("dist").exists()


@pytest.mark.parametrize("format", ["text", "json", "markdown", "html"])
@pytest.mark.parametrize(
    "command",
    [["explain"], ["explain", "dll-missing"], ["inspect", SDK], ["diff", SDK, SDK], ["trim", SDK]],
    ids=lambda command: command[0],
)
def test_a_report_replaces_only_a_report(cli, command, format):
    Path("notes").write_text("mine")
    Path("report").touch()
    assert cli(*command, "--format", format, "--output", "notes")[0] == 2
    assert cli(*command, "--format", format, "--output", "report")[0] == 0
    assert cli(*command, "--format", format, "--output", "report")[0] == 0


@pytest.mark.parametrize("meanwhile", ["rebuilt", "deleted"])
@pytest.mark.parametrize("options", [{"shrink": True}, {"gemm": "f16"}], ids=["shrink", "gemm"])
def test_in_place_never_undoes_a_change_made_meanwhile(sdk, options, meanwhile):
    folder = build.zlib_twin(sdk).directory()
    path = sdkverify.trim(folder, **options).rewritten[-1].path
    if meanwhile == "rebuilt":
        sdk[path] = sdk[path][:-1] + b"!"
    else:
        del sdk[path]

    def progress(stage, done, total):
        if stage == "Rewriting" and done == total:
            (folder / path).unlink()
            sdk.directory(folder)

    with pytest.raises(SdkVerifyError, match="changed after it was read"):
        sdkverify.trim(folder, in_place=True, progress=progress, **options)
    assert Tree.read(folder) == sdk


def test_in_place_keeps_a_folder_that_gained_a_file(sdk):
    folder = sdk.put("docs/a.html", "").directory()
    appear = during("Rewriting", lambda: (folder / "docs/new.txt").touch())
    only_html = rules('[[drop]]\npaths = ["*.html"]')
    with pytest.raises(SdkVerifyError, match=r"docs/new\.txt appeared"):
        sdkverify.trim(folder, rules=only_html, gemm="f16", in_place=True, progress=appear)
    assert Tree.read(folder) == sdk.put("docs/new.txt", "")


def test_ctrl_c_in_place_leaves_no_temporary_folder(sdk, monkeypatch):
    folder, unlink, pending = sdk.directory(), os.unlink, [KeyboardInterrupt]

    def interrupted(path):
        if disk.TEMP_SUFFIX in path and pending:
            raise pending.pop()
        unlink(path)

    monkeypatch.setattr(os, "unlink", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sdkverify.trim(folder, rules="runtime", in_place=True)
    assert not list(folder.rglob(f"*{disk.TEMP_SUFFIX}"))


def test_a_manifest_is_ours_only_in_our_form():
    manifest = next(path for path in STORED if path.name.endswith(".manifest.json"))
    theirs = fresh(".manifest.json")
    theirs.write_text(json.dumps({"schema": 1, "archive": "a.zip"}))
    assert not is_packed(str(theirs))
    assert is_packed(str(shutil.copy(manifest, theirs)))


@pytest.mark.parametrize(
    ("text", "is_replaced"),
    [
        ("My thesis\nWe examined 12 samples in all.\n", False),
        ('{"command": "make", "args": []}', False),
        ("absolute-path: ask the team\n", False),
        ("To waive it, add to the rules file:\nwhatever you like\n", False),
        ("<!doctype html><title>sdkverify notes: mine</title>", False),
        ("no findings; examined 1 PE file, 0 bundles, 0 Tensile indexes\nMy remark\n", False),
        ("no findings; examined 1 PE file, 0 bundles, 0 Tensile indexes\r\n", True),
        ("1 error; examined 1,200 ELF files, 1 bundle, 1 Tensile\n  index, 2 kernels\n", True),
        ("no findings; examined 6 archives, 2 modules, 0 bundles, 0 Tensile indexes\n", True),
        ("examined 2 PE files, 1 ELF file, 0 bundles, 0 Tensile indexes\n", True),
    ],
)
def test_a_report_is_known_by_its_whole_start_or_end(cli, text, is_replaced):
    Path("file").write_bytes(text.encode())
    cli("explain", "--output", "file")
    assert (Path("file").read_bytes() != text.encode()) == is_replaced


def test_a_saved_preset_is_replaced_only_if_unedited(cli):
    command, file = ["explain", "runtime", "--output", "rules.toml"], Path("rules.toml")
    assert [cli(*command)[0], cli(*command)[0]] == [0, 0]
    file.write_bytes(edited := file.read_bytes() + b"# mine\n")
    assert (cli(*command)[0], file.read_bytes()) == (2, edited)


@pytest.mark.parametrize("format", ["text", "json", "junit"])
def test_a_report_of_several_sources_is_replaced(cli, format):
    command = ["verify", SDK, SDK, "--format", format, "--output", "report"]
    assert [cli(*command)[0], cli(*command)[0]] == [0, 0]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [("\n", "\n", 0), ("\n", "\r\n", 0), ("[require]", "# mine\n[require]", 2), ("Use", "Try", 2)],
)
def test_a_draft_is_replaced_only_if_unedited(cli, old, new, code):
    cli("init", SDK, "--output", "r.toml")
    Path("r.toml").write_bytes(Path("r.toml").read_bytes().replace(old.encode(), new.encode()))
    assert cli("init", SDK, "--output", "r.toml")[0] == code


@pytest.mark.parametrize("link", ["a.co", "z.co"])
def test_in_place_a_link_to_a_rewritten_file_stays_a_link(link):
    before = build.plain("gfx1100", "gfx1151")
    folder = Tree({"m.co": before}).directory()
    symlink(folder / link, "m.co")
    sdkverify.trim(folder, in_place=True, shrink=True, assume_zstd=True)
    assert (folder / link).is_symlink()
    assert (folder / link).read_bytes() != before


def test_in_place_refuses_to_rewrite_a_link_and_not_its_target():
    folder = Tree({"m.txt": build.plain("gfx1100", "gfx1151")}).directory()
    symlink(folder / "a.co", "m.txt")
    with pytest.raises(SdkVerifyError, match="could break a link"):
        sdkverify.trim(folder, in_place=True, shrink=True, assume_zstd=True)


def with_inputs_inside(dropped):
    """Write a source that holds its own rules and companions, and return trim's arguments."""
    companion = Tree({"z.dll": build.user()})
    files = {"a.exe": build.user(), "z.zip": companion.zip().read_bytes(), "more/b.txt": b""}
    tree = Tree(files).put("app", "").put("base.toml", "")
    tree.put("r.toml", f'extends = "base.toml"\n[[drop]]\npaths = ["{dropped}"]').directory("src")
    os.chdir("src")
    return {"rules": ["app", "r.toml"], "with_": ["z.zip", "more"], "in_place": True}


@pytest.mark.parametrize("dropped", ["r.toml", "base.toml", "z.zip", "more/b.txt"])
def test_in_place_never_removes_an_input(dropped):
    options = with_inputs_inside(dropped)
    before = Tree.read(".")
    with pytest.raises(SdkVerifyError, match="an input of this command"):
        sdkverify.trim(".", **options)
    assert Tree.read(".") == before


def test_in_place_removes_a_file_beside_its_inputs_that_is_named_as_a_preset():
    sdkverify.trim(".", **with_inputs_inside("app"))
    assert set(Tree.read(".")) == {"a.exe", "z.zip", "r.toml", "base.toml", "more/b.txt"}


def test_earlier_files_that_cannot_be_put_back_are_kept_and_named(app, monkeypatch):
    sdkverify.pack(app.tar(), name="a.zip", verify=False)
    before, replace, broken = Tree.read("dist"), disk.replace, []

    def failing(old, new):
        if broken or new.endswith(".sha256"):
            broken.append(new)
            raise PermissionError(13, "locked")
        replace(old, new)

    monkeypatch.setattr(disk, "replace", failing)
    with pytest.raises(SdkVerifyError, match="cannot put back") as error:
        sdkverify.pack(app.put("other", "").tar(), name="a.zip", verify=False)
    kept = re.findall(r"the earlier (\S+) is kept as ([^;]+)", str(error.value))
    assert {name: Path("dist", saved).read_bytes() for name, saved in kept} == before


LOOK_ALIKES = ["mine.sdkverify-tmp", "a.0123456789ab.sdkverify-tmp", ".0123456789ab.sdkverify-tmp2"]


@pytest.mark.parametrize("name", [*LOOK_ALIKES, disk.temporary_name("")], ids=[*"abc", "ours"])
def test_deploy_in_place_removes_only_our_leftovers(app, name):
    folder = app.put(f"docs/{name}/thesis.txt", "mine").directory()
    sdkverify.deploy(folder, from_=SDK, in_place=True)
    assert (folder / "docs" / name).exists() == (name in LOOK_ALIKES)


def test_an_out_folder_with_a_look_alike_of_a_leftover_is_refused():
    Tree({"mine.sdkverify-tmp/thesis.txt": b"mine"}).directory("out")
    with pytest.raises(SdkVerifyError, match="holds something else"):
        sdkverify.trim(SDK, out="out")
