import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sdkverify
from sdkverify.base import disk
from tests.support import build
from tests.support.tree import ARCHIVE_NAME, ARCHS, PARTS, ROOT, SDK, Tree


def process(*arguments, environment=(), **options):
    variables = {**os.environ, "PYTHONPATH": str(ROOT), **dict(environment)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [sys.executable, "-m", "sdkverify", *map(str, arguments)]
    return subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, **options)


def test_version():
    done = process("--version")
    assert (done.returncode, done.stdout.split()) == (
        0,
        [b"sdkverify", sdkverify.__version__.encode()],
    )


@pytest.mark.parametrize(
    "line",
    [
        *(
            "frob",
            "verify --frob",
            "verify missing",
            "verify --rules missing",
            "verify --archs 1151",
        ),
        *("deploy .", "pack . --level 0", "diff .", "explain dll-mising", "inspect --format junit"),
        *("pack . --version 1 --version-file V", "pack . --version-file missing", "init ."),
        "explain --output .",
    ],
)
def test_cannot_run_exits_2(cli, line):
    code, out, err = cli(*line.split())
    assert (code, out) == (2, "")
    assert "rror" in err


def test_a_bug_is_no_traceback(cli, monkeypatch):
    monkeypatch.delenv("SDKVERIFY_DEBUG")
    monkeypatch.setattr("sdkverify.commands.verify.Review", None)
    code, _, err = cli("verify", SDK)
    assert (code, err.count("\n")) == (2, 1)


def test_source_defaults_to_here_and_an_empty_folder_fails(cli, sdk):
    assert cli("verify")[0] == 1
    sdk.directory(".")
    assert cli("verify") == (
        0,
        "no findings; examined 16 PE files, 27 bundles, 5 Tensile indexes\n",
        "",
    )


def test_bundles(cli, sdk):
    code, out, _ = cli("bundles", SDK, "--require", "zstd", "--format", "json")
    result = json.loads(out)
    assert (code, list(result["archs"]), result["exempt"]) == (0, ARCHS, 5)
    stored = sum(len(data) for path, data in sdk.items() if path.endswith("gfx1170.co"))
    assert (result["archs"]["gfx1170"]["co_files"], result["archs"]["gfx1170"]["co_bytes"]) == (
        4,
        stored,
    )
    code, out, _ = cli("bundles", build.zlib_twin(sdk).tar(), "--require", "zstd")
    assert (code, len(re.findall(r"^gfx.*NOT ZSTD$", out, re.MULTILINE))) == (1, 5)
    assert cli("bundles", SDK, "--max-per-arch", "3")[0] == 1
    assert cli("bundles", SDK, "--archs", "gfx942")[0] == 1
    assert "nothing-examined" in cli("bundles", PARTS / "x86.dll", "--require", "zstd")[1]


def test_multi_arch_file_is_shared_pro_rata():
    archs = sdkverify.bundles(PARTS / "v3.co").archs
    assert sum(sizes.co_bytes for sizes in archs.values()) == (PARTS / "v3.co").stat().st_size
    assert archs["gfx90a"].co_bytes > archs["gfx1201"].co_bytes


def test_dlls():
    modules = {module.path: module for module in sdkverify.dlls(SDK).modules}
    assert [modules[f"bin/{n}.dll"].suffix for n in ("hiprtc0716", "amdhip64_7", "LTO")] == [
        "0716",
        "_7",
        None,
    ]
    needs = modules["bin/hipblaslt.dll"].needs + modules["bin/hiprtc0716.dll"].needs
    assert {(need.name, need.how, need.kind, need.resolved) for need in needs} == {
        ("KERNEL32.dll", "import", "system", None),
        ("VCRUNTIME140.dll", "import", "machine", None),
        ("amdhip64_7.dll", "import", "shipped", "bin/amdhip64_7.dll"),
        ("amd_comgr0716.dll", "loaded", "shipped", "bin/amd_comgr0716.dll"),
    }


def test_inspect_never_fails_on_findings(sdk):
    result = sdkverify.inspect(sdk.remove("bin/amdhip64_7.dll", "*gfx1170*").put("a.dll", "").tar())
    assert (result.ok, result.versions.hip, result.versions.rocm) == (True, "7.16.0", None)
    assert result.needs_from_machine == ("amdhip64_7.dll", "vcruntime140.dll")
    cells = result.matrix["hipblaslt"]
    assert {arch: (bool(c.code), bool(c.data)) for arch, c in cells.items()} == {
        a: (True, a != "gfx1170") for a in ARCHS
    }
    assert sum(group.size for group in result.groups) == result.size == sum(map(len, sdk.values()))


def test_quoted_glob_is_not_expanded(sdk):
    folder = sdk.put("bin/a.dll", build.pe([], {"torch_cpu.dll": ["f"]})).directory()
    Path("torch_other.dll").touch()
    assert process("verify", folder, "--external", "torch_*.dll").returncode == 0


def test_names_that_cp1252_cannot_hold(sdk):
    folder = sdk.put("bin/é日本.dll", "").directory()
    done = process("verify", folder, environment={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"bin/\xe9\\u65e5\\u672c.dll" in done.stdout
    done = process("verify", folder, "--format", "json")
    assert json.loads(done.stdout.decode("ascii"))["findings"][0]["path"] == "bin/é日本.dll"


def test_native_paths_over_260_characters(sdk, tmp_path, cli):
    deep = os.path.join(tmp_path, *["a folder with a long name " + "x" * 60] * 3)
    source, out = os.path.join(deep, "in"), os.path.join(deep, "out")
    sdk.directory(source)
    try:
        assert cli("pack", source + os.sep, "--rules", "hip-ep", "--out", out)[0] == 0
        archive = os.path.join(out, ARCHIVE_NAME)
        assert cli("trim", archive, "--rules", "hip-ep", "--out", out + "2")[0] == 0
        assert cli("trim", source, "--rules", "hip-ep", "--in-place")[0] == 0
        assert Tree.read(source) == Tree.read(out + "2") == Tree.unpack(disk.long_path(archive))
    finally:
        disk.remove(disk.long_path(deep))


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_and_progress_only_on_a_terminal(no_color):
    pty = pytest.importorskip(
        "pty", reason="this system has no pseudo-terminals", exc_type=ImportError
    )
    ours, theirs = pty.openpty()
    environment = {"NO_COLOR": no_color, "TERM": "xterm"}
    source = Tree({"bin/a.dll": build.pe(), "bin/.hipVersion": b"7.1"}).directory()
    process(
        "pack",
        source,
        "--version=1.0",
        "--arch-tag=x",
        environment=environment,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert re.search(r"Packing.*100%", shown)
    assert ("33mwarning" in shown) == (not no_color)


def test_reader_that_stops_early_does_not_change_the_verdict():
    read, write = os.pipe()
    os.close(read)
    done = process("verify", SDK, stdout=write)
    os.close(write)
    assert (done.returncode, done.stderr) == (0, b"")


def test_several_sources(sdk, cli):
    good, bad = sdk.zip(), Tree(sdk).remove("bin/amd_comgr*").zip()
    code, out, _ = cli("verify", good.parent / "*.zip", "--format", "json")
    assert (code, [result["ok"] for result in json.loads(out)]) == (1, [True, False])
    code, out, err = cli("inspect", "gone.zip", bad, "--format", "json")
    assert (code, len(json.loads(out)), "gone.zip" in err) == (2, 1, True)


@pytest.mark.parametrize("format", ["text", "json", "markdown", "html", "junit"])
def test_a_report_replaces_an_earlier_one_and_no_file_of_the_source(sdk, cli, format):
    folder = Tree({"a.exe": sdk["bin/lld.exe"]}).directory()
    for name, code in (("report", 0), ("report", 0), ("a.exe", 2)):
        assert cli("verify", folder, "--format", format, "--output", folder / name)[0] == code
    assert (folder / "a.exe").read_bytes() == sdk["bin/lld.exe"]


def test_a_command_with_nothing_to_judge_fails(sdk, cli):
    assert cli("dlls", Tree().directory())[0] == 1
    split = build.with_kpacks(sdk).remove("bin/hipblaslt/*").tar()
    assert cli("bundles", split, "--archs", "gfx942")[0] == 1
