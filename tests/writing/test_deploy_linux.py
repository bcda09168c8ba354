"""What deploy takes for a Linux application, where it puts it, and which run paths it sets."""

import contextlib
import errno
import itertools
import os
import struct
import tarfile

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.analysis import Analysis
from sdkverify.base import disk
from sdkverify.policy.rules import Rules
from sdkverify.scan import scan
from tests.support import build
from tests.support.elf import elf
from tests.support.tree import APP, LINUX_APP, LINUX_SDK, SDK, Tree, fresh, member, rules, summary

HIP, COMGR, HSA = "libamdhip64.so.7", "libamd_comgr.so.3", "libhsa-runtime64.so.1"
CXX, NUMA, RAND = "libstdc++.so.6", "rocm_sysdeps/lib/librocm_sysdeps_numa.so.1", "librocrand.so.1"
RUNTIME = {HIP, COMGR, HSA, CXX, NUMA}
LICENCE = "licenses/hip/LICENSE.md"
WHEEL_NAME = "my_pkg-1.0-py3-none-linux_x86_64.whl"
WHEEL = {
    "my_pkg-1.0.dist-info/WHEEL": b"Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n",
    "my_pkg-1.0.dist-info/METADATA": b"Metadata-Version: 2.1\nName: my-pkg\nVersion: 1.0\n",
}


def module(*needs, **options):
    return elf(needs={name: [] for name in needs}, **options)


def program(*needs, **options):
    return module(*needs, program=True, **options)


def rocm(more=(), runpath="$ORIGIN:$ORIGIN/rocm_sysdeps/lib", lib="lib"):
    """An SDK in which each library is a link to a file with a longer version."""
    numa = NUMA.rpartition("/")[2]
    contents = {
        HIP: {"needs": {HSA: [], CXX: [], "libc.so.6": []}, "strings": [COMGR]},
        HSA: {"needs": {numa: []}},
        "libhiprtc.so.7": {"strings": [COMGR]},
        **{name: {} for name in (COMGR, CXX, NUMA, "libc.so.6", "libssl.so.3")},
        **dict(more),
    }
    tree, links = Tree({"share/doc/hip/LICENSE.md": b"MIT"}), []
    for path, content in contents.items():
        name = path.rpartition("/")[2]
        if isinstance(content, bytes):
            tree[path] = content
        else:
            tree[f"{lib}/{path}.0"] = elf(soname=name, **{"runpath": runpath, **content})
            links.append(member(f"rocm/{lib}/{path}", tarfile.SYMTYPE, f"{name}.0"))
    links.append(member(f"rocm/{lib}/libamdhip64.so", tarfile.SYMTYPE, HIP))
    return tree.tar(extra=links)


def deployed(app, sdk=None, **options):
    """The paths that were added, and each new run path. The result verifies, and is finished."""
    sdk, out = sdk or rocm(), fresh()
    result = sdkverify.deploy(Tree(app).tar(), from_=sdk, out=out, strict=True, **options)
    assert result.ok, result.findings
    external = options.get("external", ())
    assert not summary(sdkverify.verify(out, external=external)) - _lost_modes(app)
    again = sdkverify.deploy(out, from_=sdk, **options)
    assert not again.added
    assert not again.rewritten
    tree = scan(out)
    edits = {file.path: ":".join(tree.module(file.path).run_path) for file in result.rewritten}
    return {file.path for file in result.added}, edits


def _lost_modes(app):
    return {("exec-bit", path) for path in app} if os.name == "nt" else set()


def wheel_of(files):
    files = Tree(WHEEL | files)
    rows = "".join(f"{path},,\n" for path in files)
    record = "my_pkg-1.0.dist-info/RECORD"
    return files.put(record, f"{rows}{record},,\n").zip("").rename(WHEEL_NAME)


def under(folder, paths=RUNTIME):
    return {f"{folder}/{path}".lstrip("/") for path in paths}


def test_the_samples_need_no_edit():
    result = sdkverify.deploy(LINUX_APP, from_=LINUX_SDK, out="out", archs="gfx1151", strict=True)
    added = {file.path for file in result.added}
    assert {path for path in added if "/library/gfx1151/" not in path} == {
        LICENCE,
        *under("lib", [HIP, COMGR, HSA, "libhipblaslt.so.1"]),
    }
    assert "lib/hipblaslt/library/gfx1151/TensileLibrary_lazy_gfx1151.dat" in added
    assert not result.rewritten
    assert sdkverify.verify("out", archs="gfx1151", strict=True).ok


@pytest.mark.parametrize(
    ("path", "runpath", "home", "new"),
    [
        ("bin/app", "$ORIGIN/../private", "private", None),
        ("bin/app", "${ORIGIN}", "bin", None),
        ("bin/app", "$ORIGIN/../lib:/opt/rocm/lib", "lib", None),
        ("bin/app", None, "lib", "$ORIGIN/../lib"),
        ("usr/bin/app", None, "usr/lib", "$ORIGIN/../lib"),
        ("app", None, "", "$ORIGIN"),
        ("tools/app", None, "tools", "$ORIGIN"),
        ("bin/app", "$ORIGIN/../..", "lib", "$ORIGIN/../..:$ORIGIN/../lib"),
        ("bin/app", "/home/me/build/rocm/lib", "lib", "$ORIGIN/../lib"),
        ("bin/app", "/opt/rocm/lib:$ORIGIN/../x", "x", "$ORIGIN/../x"),
        ("bin/app", "$ORIGIN/../x:", "x", "$ORIGIN/../x"),
        ("bin/app", "/usr/lib64:/b", "lib", "$ORIGIN/../lib:/usr/lib64"),
    ],
)
def test_where_a_programs_libraries_go(path, runpath, home, new):
    added, edits = deployed({path: program(HIP, runpath=runpath), "README": b"x"})
    assert added == {LICENCE, *under(home)}
    assert edits == ({path: new} if new else {})


@pytest.mark.parametrize(
    ("options", "is_runpath"), [({"runpath": "/b"}, True), ({"rpath": "/b"}, False), ({}, False)]
)
def test_the_kind_of_run_path_is_kept(options, is_runpath):
    sdkverify.deploy(Tree({"app": program(HIP, **options)}).tar(), from_=rocm(), out="out")
    assert (scan("out").module("app").runpath is not None) == is_runpath


def test_a_programs_rpath_serves_its_libraries():
    app = {"bin/app": program("liba.so", rpath="$ORIGIN/../lib"), "lib/liba.so": module(HIP)}
    assert deployed(app)[1] == {}


def test_a_programs_runpath_does_not():
    app = {"bin/app": program("liba.so", runpath="$ORIGIN/../lib"), "lib/liba.so": module(HIP)}
    assert deployed(app)[1] == {"lib/liba.so": "$ORIGIN"}


def test_own_libraries_are_found_once_the_builders_folder_is_gone():
    app = {"bin/app": program("liba.so", HIP, runpath="/b"), "own/liba.so": module()}
    assert deployed(app)[1] == {"bin/app": "$ORIGIN/../own:$ORIGIN/../lib"}


def test_two_programs_share_one_copy():
    added, edits = deployed({"bin/a": program(HIP), "libexec/x/b": program(HIP)})
    assert added == {LICENCE, *under("lib")}
    assert edits == {"bin/a": "$ORIGIN/../lib", "libexec/x/b": "$ORIGIN/../../lib"}


def test_only_a_program_that_loads_the_sdk_must_find_its_libstdcxx():
    app = {
        "bin/a": program("liba.so", CXX, runpath="$ORIGIN"),
        "bin/liba.so": module(HIP, runpath="$ORIGIN/../lib"),
        "bin/other": program(CXX),
    }
    assert deployed(app)[1] == {"bin/a": "$ORIGIN:$ORIGIN/../lib"}


HOST = elf(needs={CXX: [], "libc.so.6": ["dlopen@GLIBC_2.34"]}, program=True)


@pytest.mark.parametrize(("entry", "edits"), [("f", {"bin/a": "$ORIGIN/../lib"}), ("PyInit_p", {})])
def test_so_must_the_host_of_a_plugin_that_does(entry, edits):
    plugin = module(HIP, runpath="$ORIGIN", exports=[entry])
    assert deployed({"bin/a": HOST, "bin/other": program(CXX), "lib/p.so": plugin})[1] == edits


def test_in_place_such_a_host_is_reported():
    app = Tree({"bin/a": HOST, "lib/p.so": module(HIP, runpath="$ORIGIN")}).directory()
    result = sdkverify.deploy(app, from_=rocm(), in_place=True)
    assert ("dll-shadowed", f"lib/{CXX}") in summary(result, "warning")


def test_an_extension_does_not_rely_on_a_helper_program():
    app = {"bin/helper": program(HIP), "python/ext.so": module(HIP, exports=["PyInit_ext"])}
    assert deployed(app)[1] == dict.fromkeys(app, "$ORIGIN/../lib")


def test_what_only_the_application_needs_of_the_machine_stays_there():
    assert deployed({"app": program(HIP, "libssl.so.3")})[0] == {LICENCE, *RUNTIME}


def test_a_library_that_ships_is_kept():
    added, edits = deployed({"bin/app": program(HIP), f"own/{HSA}": module(soname=HSA)})
    assert added == {LICENCE, *under("lib", [HIP, COMGR, CXX])}
    assert edits[f"lib/{HIP}"].endswith(":$ORIGIN/../own")


def test_a_library_that_the_rules_drop_does_not_count():
    app = {"bin/app": program(HIP), f"old/{HIP}": module(soname=HIP)}
    assert deployed(app, rules=rules('drop = [{ paths = ["old/**"] }]'))[0] == {
        LICENCE,
        *under("lib"),
    }


def test_an_external_library_stays_out_and_keeps_its_way():
    app = {"app": program(HIP, RAND, runpath="/opt/rocm/lib")}
    added, edits = deployed(app, rocm({RAND: {}}), external=RAND)
    assert added == {LICENCE, *RUNTIME}
    assert edits == {"app": "$ORIGIN:/opt/rocm/lib"}


def test_torchs_runtime_stays_out():
    app = {"ext.so": module("libtorch.so", HIP, RAND)}
    assert deployed(app, rocm({RAND: {"needs": {HIP: []}}}))[0] == {RAND}


def test_a_second_name_is_a_link():
    app = Tree({"a": program(HIP), "b": program("libamdhip64.so")})
    result = sdkverify.pack(app.tar(), from_=rocm(), name="a.tar.gz")
    with tarfile.open(result.archive.path) as tar:
        links = {info.name.rpartition("/")[2]: info.linkname for info in tar if info.issym()}
    assert links == {"libamdhip64.so": HIP, f"{HIP}.0": HIP}


@pytest.mark.parametrize("glob", ["libhiprtc*", "libhiprtc.so.7", "lib/libhiprtc.so.7.0"])
def test_add_takes_a_library_under_its_soname(glob):
    added, _ = deployed({"bin/app": program()}, add=glob)
    assert added == {LICENCE, "lib/libhiprtc.so.7", f"lib/{COMGR}"}


def test_an_application_of_scripts_takes_the_sdks_system():
    added, _ = deployed({"run.py": b"pass"}, add="libhiprtc*")
    assert added == {LICENCE, "lib/libhiprtc.so.7", f"lib/{COMGR}"}


def test_debians_libraries_get_run_paths():
    notice = {"usr/share/doc/libhsa-runtime64-1/copyright": b"NCSA"}
    sdk = rocm({HSA: {}, **notice}, runpath=None, lib="usr/lib/x86_64-linux-gnu")
    added, edits = deployed({"bin/app": program(HIP, runpath="$ORIGIN/../lib")}, sdk)
    assert "licenses/libhsa-runtime64-1/copyright" in added
    assert edits == {f"lib/{HIP}": "$ORIGIN"}


@pytest.mark.parametrize(
    ("path", "runpath", "home", "new"),
    [
        ("pkg/ext.so", None, "my_pkg.libs", "$ORIGIN/../my_pkg.libs"),
        ("pkg/ext.so", "$ORIGIN/lib", "pkg/lib", None),
        ("ext.so", "$ORIGIN", "my_pkg.libs", "$ORIGIN:$ORIGIN/my_pkg.libs"),
        (
            "pkg/ext.so",
            "$ORIGIN/../b/lib",
            "my_pkg.libs",
            "$ORIGIN/../b/lib:$ORIGIN/../my_pkg.libs",
        ),
        ("my_pkg-1.0.data/platlib/pkg/ext.so", None, "my_pkg.libs", "$ORIGIN/../my_pkg.libs"),
    ],
)
def test_where_a_wheels_libraries_go(path, runpath, home, new):
    wheel = wheel_of({path: module(HIP, runpath=runpath)})
    result = sdkverify.pack(wheel, from_=rocm(), archive="wheel", strict=True)
    assert result.ok, result.findings
    assert {file.path for file in result.added} == {f"my_pkg-1.0.dist-info/{LICENCE}", *under(home)}
    assert ":".join(scan(result.archive.path).module(path).run_path) == (new or runpath)
    assert sdkverify.verify(result.archive.path, strict=True).ok


def test_a_wheels_script_cannot_be_led_to_the_libraries():
    wheel = wheel_of({"my_pkg-1.0.data/scripts/app": program(HIP)})
    result = sdkverify.pack(wheel, from_=rocm(), archive="wheel")
    assert ("dll-unreachable", f"my_pkg.libs/{HIP}") in summary(result, "error")


@pytest.mark.parametrize(("path", "edited"), [("bin/app", set()), ("app", {RAND})])
def test_kpacks_come_and_stay_in_the_tree(path, edited):
    marker = {"kernel_name": "rand", "kpack_search_paths": ["../.kpack/rand_@GFXARCH@.kpack"]}
    sections = {
        ".hipFatBinSegment": struct.pack("<4sIQI4x", b"HIPK", 1, 0, 0),
        ".rocm_kpack_ref": build.pack(marker),
    }
    pack = ".kpack/rand_gfx1151.kpack"
    sdk = rocm({RAND: {"sections": sections}, pack: build.kpack("gfx1151", "rand#0")})
    added, edits = deployed({path: program(RAND)}, sdk)
    assert pack in added
    assert edits.keys() == {path, *edited}


def test_in_place_sets_no_run_path():
    app = Tree({"bin/app": program(HIP)})
    folder = app.directory()
    result = sdkverify.deploy(folder, from_=rocm(), in_place=True)
    (finding,) = (each for each in result.findings if each.check == "dll-unreachable")
    assert finding.fix.startswith("deploy with --out")
    assert "add $ORIGIN/../lib to the run path of app" in finding.fix
    assert Tree.read(folder) == app


def test_a_rerun_finishes_an_in_place_deploy_killed_at_any_step(monkeypatch):
    app = Tree({"bin/app": program(HIP, runpath="$ORIGIN/../lib")})
    sdk = rocm({HSA: {"runpath": None}, HIP: {"needs": {HSA: [], CXX: []}, "runpath": None}})
    sdkverify.deploy(app.tar(), from_=sdk, out="expected")
    expected, insist = Tree.read("expected"), disk._retry_while_locked
    expected.pop(f"lib/{HIP}.0", None)  # --in-place adds no link
    for last in range(30):
        steps, folder = itertools.count(), app.directory()
        os.chmod(folder / "bin/app", 0o755)

        def dying(action, victim, steps=steps, last=last):
            if next(steps) >= last:  # no clean-up runs either
                raise KeyboardInterrupt
            insist(action, victim)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(disk, "_retry_while_locked", dying)
            sdkverify.deploy(folder, from_=sdk, in_place=True)
        left = Tree.read(folder)
        assert all(left[path] == expected[path] for path in left.keys() & expected.keys())
        assert sdkverify.deploy(folder, from_=sdk, in_place=True).ok
        assert Tree.read(folder) == expected
        if left.keys() >= expected.keys():
            break
    assert 3 < last < 29


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_full_disk_at_any_step_publishes_nothing(monkeypatch, call):
    app, sdk, real = Tree({"bin/app": program(HIP)}), rocm(), getattr(os, call)
    folder = app.directory()
    for last in range(30):
        steps, out = itertools.count(), fresh()

        def failing(*arguments, steps=steps, last=last):
            if next(steps) == last:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with monkeypatch.context() as patch, contextlib.suppress(SdkVerifyError):
            patch.setattr(os, call, failing)
            assert sdkverify.pack(folder, from_=sdk, out=out, name="a.tar.gz").ok
            break
        assert not list(out.glob("*.tar.gz"))
        assert Tree.read(folder) == app
    assert 0 < last < 29


def test_why():
    why = sdkverify.deploy(LINUX_APP, from_=LINUX_SDK, why=HSA).why
    assert why.rule == f"taken from the SDK's lib/{HSA}.18.0"
    assert ("bin/app", "lib/libbackend.so", f"lib/{HIP}", f"lib/{HSA}") in why.chains
    assert not sdkverify.deploy(LINUX_APP, from_=LINUX_SDK, why="libhiprtc.so").why.kept


def test_the_report_names_an_edited_file(cli):
    _, out, _ = cli("deploy", Tree({"bin/app": program(HIP)}).tar(), "--from", rocm())
    assert "with edits to bin/app" in out


def test_a_rocm_library_that_no_sdk_has_is_missing():
    result = sdkverify.deploy(Tree({"app": program(HIP, RAND)}).tar(), from_=rocm())
    assert summary(result) == {("dll-missing", RAND)}


@pytest.mark.parametrize(
    ("app", "sdk", "system"), [(LINUX_APP, SDK, "Linux"), (APP, LINUX_SDK, "Windows")]
)
def test_an_sdk_for_the_other_system_is_refused(app, sdk, system):
    with pytest.raises(SdkVerifyError, match=f"pass an SDK for {system}"):
        sdkverify.deploy(app, from_=sdk)


@pytest.mark.skipif(os.name == "nt", reason="needs symlinks")
def test_the_runtime_keeps_its_release():
    sdkverify.deploy(Tree({"bin/app": program(HIP)}).tar(), from_=rocm(), out="out")
    assert sdkverify.inspect("out").versions.hip == "7.0"


@pytest.mark.skipif(os.name == "nt", reason="needs symlinks")
def test_the_link_of_an_older_release_is_no_loss():
    for out in ("old", "new"):
        sdkverify.deploy(Tree({"bin/app": program(HIP)}).tar(), from_=rocm(), out=out)
    os.rename(f"new/lib/{HIP}.0", f"new/lib/{HIP}.1")
    assert not sdkverify.diff("old", "new").findings


@pytest.mark.skipif(os.name == "nt", reason="needs symlinks")
def test_a_zip_holds_the_runtime_once():
    sdkverify.deploy(Tree({"bin/app": program(HIP)}).tar(), from_=rocm(), out="out")
    files = Tree.unzip(sdkverify.pack("out", name="a.zip", strict=True).archive.path)
    assert [path.rpartition("/")[2] for path in files if "amdhip" in path] == [HIP]


@pytest.mark.parametrize(("version", "oldest"), [("hip_6.2", (6, 2)), ("hip_4.2", (6, 0))])
def test_a_runtime_with_no_release_in_its_name_is_as_new_as_its_symbols(version, oldest):
    tree = scan(Tree({"lib/libamdhip64.so.6": elf([f"hipMalloc@{version}"])}).tar())
    (runtime,) = Analysis(tree, Rules()).runtimes.of(tree.files[0])
    assert runtime.releases.oldest == oldest


@pytest.mark.parametrize(
    ("library", "package", "is_its_own"),
    [
        ("libz.so.1", "zlib1g", True),
        ("libz.so.1", "libz3-4", False),
        ("libz3.so.4", "libz3-4", True),
        ("libelf.so.1", "libelf1t64", True),
        ("libdrm_amdgpu.so.1", "libdrm-amdgpu1", True),
        ("libdrm_amdgpu.so.1", "libdrm2", False),
        ("libssh.so.4", "libssh2", False),
        ("libamd_comgr.so.2", "libamd-comgr2", True),
    ],
)
def test_each_library_has_its_own_licence_or_is_named(library, package, is_its_own):
    sdk = rocm({library: {}, f"share/doc/{package}/copyright": b"terms"})
    result = sdkverify.deploy(Tree({"app": program()}).tar(), from_=sdk, add=library)
    added = {file.path for file in result.added} - {library}
    assert added == ({f"licenses/{package}/copyright"} if is_its_own else set())
    assert summary(result, "note") == (set() if is_its_own else {("license-missing", library)})


def test_a_packages_licence_may_be_behind_a_link():
    files = {f"lib/{CXX}": module(soname=CXX), "share/doc/gcc-16-base/copyright": b"GPL"}
    link = member("rocm/share/doc/libstdc++6", tarfile.SYMTYPE, "gcc-16-base")
    added, _ = deployed({"app": program()}, Tree(files).tar(extra=[link]), add=CXX)
    assert added == {CXX, "licenses/libstdc++6/copyright"}
