"""What deploy takes, where it puts it, and that it loses nothing."""

import contextlib
import itertools
import os

import pytest

import sdkverify
from sdkverify import SdkVerifyError
from sdkverify.analysis import Analysis
from sdkverify.base import disk
from sdkverify.formats import tensile
from sdkverify.policy.rules import Rules
from sdkverify.scan import scan
from tests.support import build, modules
from tests.support.build import hip_runtime, pe, user
from tests.support.tree import ARCHS, LIBRARY, Tree, fresh, rules, summary

HIP = "amdhip64_7.dll"
RUNTIME = {HIP, "amd_comgr0716.dll", "licenses/hip/LICENSE.md"}
MARKER = "../.kpack/rand_@GFXARCH@.kpack"


def deployed(app, *sdks, **options):
    """The files that were added. The result must verify, and keep the app's own."""
    app, out = Tree(app), fresh()
    result = sdkverify.deploy(app.tar(), from_=[Tree(s).tar() for s in sdks], out=out, **options)
    assert result.ok, result.findings
    tree = Tree.read(out)
    same = {key: options[key] for key in ("external", "archs") if key in options}
    assert summary(sdkverify.verify(out, **same)) == set()
    assert {path: tree[path] for path in app} == app
    added = Tree({path: content for path, content in tree.items() if path not in app})
    assert {file.path: file.size for file in result.added} == {p: len(c) for p, c in added.items()}
    return added


def test_the_closure_and_nothing_else(app, sdk):
    for component in ("amd_comgr", "hipblaslt", "llvm"):
        sdk.put(f"share/doc/{component}/LICENSE.txt", component)
    sdk.put("share/doc/hipblaslt/README.md", "").put("bin/LTO.dll", "damaged, and not taken")
    data = {path.removeprefix("bin/") for path in sdk if path.startswith(LIBRARY)}
    licences = {"licenses/amd_comgr/LICENSE.txt", "licenses/hipblaslt/LICENSE.txt"}
    assert deployed(app, sdk).keys() == RUNTIME | {"hipblaslt.dll"} | data | licences


def test_the_plan_says_what_comes_and_why(app, sdk, cli):
    folder, source = app.directory(), sdk.tar()
    code, out, _ = cli("deploy", folder, "--from", source)
    assert (code, "Would add" in out, Tree.read(folder)) == (0, True, app)
    result = sdkverify.deploy(folder, from_=source, why="bin/amd_comgr0716.dll")
    (hip,) = (file for file in result.added if file.path == HIP)
    assert (hip.source, hip.needed_by) == (f"bin/{HIP}", ("backend.dll", "hipblaslt.dll"))
    assert ("app.exe", "backend.dll", HIP, "amd_comgr0716.dll") in result.why.chains
    assert not sdkverify.deploy(folder, from_=source, why="clang.exe").why.kept


@pytest.mark.parametrize(
    ("own", "options", "expected"),
    [
        (["gfx1151"], {}, ["gfx1151"]),
        (["gfx11-generic"], {}, ARCHS[:4]),
        ([], {}, ARCHS),
        (ARCHS, {"archs": "gfx1170"}, ["gfx1170"]),
    ],
)
def test_data_is_for_the_apps_archs(sdk, own, options, expected):
    added = deployed({"a.exe": user("hipblaslt.dll", archs=own)}, sdk, **options)
    assert sorted({path.split("/")[2] for path in added if "library/" in path}) == expected


@pytest.mark.parametrize(
    ("app", "homes"),
    [
        ({"bin/a.exe": user("b.dll"), "bin/b.dll": user(HIP)}, ["bin/"]),
        ({"a.exe": user("b.dll"), "bin/b.dll": user(HIP)}, [""]),
        ({"a.exe": user("b.dll"), "b.dll": user(HIP), "bin/c.exe": user(HIP)}, ["", "bin/"]),
        ({"a.exe": pe(), "plugins/p.dll": user(HIP)}, ["plugins/"]),
        ({"a.exe": user("b.dll"), "b.dll": user(HIP), "plugins/p.dll": user(HIP)}, [""]),
    ],
)
def test_dlls_go_where_windows_looks_first(sdk, app, homes):
    dlls = {path for path in deployed(app | {"README": b""}, sdk) if path.endswith(".dll")}
    assert dlls == {home + name for home in homes for name in (HIP, "amd_comgr0716.dll")}


def test_the_first_sdk_wins_and_the_apps_own_file_is_kept(sdk):
    first, own = {"x/amd_comgr0716.dll": build.comgr(["first"])}, build.runtime("amd_comgr0716.dll")
    added = deployed({"a.exe": user(HIP), HIP: own}, first | {"README": b""}, sdk)
    assert added == {"amd_comgr0716.dll": first["x/amd_comgr0716.dll"]}


def test_add_and_external(sdk):
    sdk.put("bin/vcruntime140.dll", pe(["f"])).put("bin/data/a.bin", "")
    app = {"bin/a.exe": user(HIP, "vcruntime140.dll"), "README": b""}
    assert "bin/vcruntime140.dll" not in deployed(app, sdk)
    added = deployed(
        app, sdk, add=["vcruntime*", "hiprtc0*.dll", "bin/data/*"], external="amd_comgr*"
    )
    assert {path for path in added if path.startswith("bin/")} == {
        f"bin/{name}" for name in (HIP, "vcruntime140.dll", "hiprtc0716.dll", "data/a.bin")
    }
    with pytest.raises(SdkVerifyError, match=r"--add gone\.dll .* matches no file"):
        deployed(app, sdk, add="gone.dll")


def test_every_family_comes_along(sdk):
    sdk.update(
        {f"bin/{n}.dll": user(HIP) for n in ("aotriton_v2", "hipdnn_backend", "MIOpen", "rocfft")}
    )
    wanted = {
        "bin/aotriton.images/amd-gfx115x/a.aks2": b"AKS2",
        "bin/hipdnn_plugins/engines/e.dll": user("MIOpen.dll"),
        "bin/MIOpenCKGroupedConv_gfx1151.dll": pe(),
        "bin/gfx115120.db": b"",
        "bin/rocfft_rtc_helper.exe": pe(),
    }
    others = {
        path.replace("gfx115x", "gfx120x").replace("gfx1151", "gfx1201"): c
        for path, c in wanted.items()
    }
    app = {
        "bin/a.exe": user("aotriton_v2.dll", "hipdnn_backend.dll", "rocfft.dll", archs=["gfx1151"]),
        "README": b"",
    }
    added = deployed(app, sdk | wanted | others)
    assert added.keys() & (wanted | others).keys() == wanted.keys()
    assert [path for path in added if path.endswith("MIOpen.dll")] == ["bin/MIOpen.dll"]


def test_data_goes_where_every_release_of_its_library_looks(sdk):
    build.rocblas(sdk, "gfx1151").move("bin/rocblas/", "rocblas/")
    added = deployed({"a.exe": user("rocblas.dll")}, sdk)
    assert "rocblas/library/TensileLibrary_lazy_gfx1151.dat" in added


def test_a_dll_that_was_copied_by_hand_gets_its_data(app, sdk):
    added = deployed(app | {"hipblaslt.dll": sdk["bin/hipblaslt.dll"]}, sdk, archs="gfx1151")
    assert "hipblaslt/library/gfx1151/Kernels.so-000-gfx1151.hsaco" in added


def split_sdk(sign=lambda module: module):
    packs = {f".kpack/rand_{a}.kpack": modules.kpack(a, "rand") for a in ("gfx1151", "gfx1201")}
    dll = sign(modules.split_module("rand", MARKER))
    return Tree(hip_runtime("bin/", kpack=True) | packs | {"bin/rocrand.dll": dll})


def test_a_marker_is_repointed_only_where_it_would_leave_the_tree():
    sdk, options = split_sdk(), {"archs": "gfx1151", "add": "rocrand.dll"}
    nested = deployed({"bin/a.exe": user(HIP, archs=["gfx1151"]), "README": b""}, sdk, **options)
    assert nested["bin/rocrand.dll"] == sdk["bin/rocrand.dll"]
    flat = deployed({"a.exe": user(HIP, archs=["gfx1151"])}, sdk, **options)
    assert MARKER.encode() not in flat["rocrand.dll"]
    for added in (nested, flat):
        assert [path for path in added if ".kpack" in path] == [".kpack/rand_gfx1151.kpack"]


def test_a_signed_dll_is_never_repointed():
    app, sdk = Tree({"a.exe": user(HIP)}).tar(), split_sdk(modules.signed).tar()
    result = sdkverify.deploy(app, from_=sdk, add="rocrand.dll", out="out")
    (finding,) = (f for f in result.findings if f.severity == "error")
    assert (finding.check, "bin/" in finding.fix, os.path.exists("out")) == (
        "kpack-missing",
        True,
        False,
    )


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda sdk: sdk.remove("bin/amd_comgr*"), "dll-missing"),
        (lambda sdk: sdk.remove("*HH*gfx1151.co"), "tensile-index"),
        (
            lambda sdk: sdk.put(
                f"{LIBRARY}/gfx1151/x.co", build.ccob(build.plain("gfx1151"), digest=b"12345678")
            ),
            "unreadable-file",
        ),
    ],
)
def test_what_no_sdk_meets_is_refused(app, sdk, change, check):
    folder, source = app.directory(), change(sdk).tar()
    result = sdkverify.deploy(folder, from_=source, in_place=True)
    assert {found for found, _ in summary(result)} == {check}
    assert (result.ok, Tree.read(folder)) == (False, app)
    assert not sdkverify.pack(folder, from_=source).ok


ADDS = b"import os; os.add_dll_directory(os.environ['HIP_PATH'] + '/bin')"


@pytest.mark.parametrize(
    ("app", "homes"),
    [
        ({"p/__init__.py": ADDS, "p/m.pyd": user(HIP), "p/bin/a.exe": user(HIP)}, {"p/", "p/bin/"}),
        ({"bin/a.exe": user(HIP), "python/m.pyd": user(HIP)}, {"bin/", "python/"}),
        ({"a.exe": user(HIP), "bin/b.exe": pe(), "bin/x/p.dll": user(HIP)}, {"", "bin/x/"}),
        ({"a.exe": user(HIP), "bin/x/p.dll": user(HIP), "lib/m.pyd": user(HIP)}, {""}),
    ],
    ids=["a package that adds folders", "PATH", "a nearer exe", "the nearest exe"],
)
def test_another_modules_copy_serves_only_where_that_is_sure(app, homes, sdk):
    added = deployed({**app, "README": b"text"}, sdk)
    dlls = {home + name for home in homes for name in (HIP, "amd_comgr0716.dll")}
    assert {path for path in added if path.endswith(".dll")} == dlls


@pytest.mark.parametrize(("is_wheel", "expected"), [(True, "missing"), (False, "shipped")])
def test_no_exe_of_a_wheel_hosts_its_extension(is_wheel, expected):
    files = Tree({"p/a.exe": pe(), "p/b.dll": pe(["f"]), "p/x/m.pyd": pe(imports={"b.dll": ["f"]})})
    files.put(f"p-1.dist-info/{'WHEEL' if is_wheel else 'notes'}", "Tag: py3-none-win_amd64\n")
    graph = Analysis(scan(files.directory()), Rules()).graph
    assert [need.kind for need in graph.of("p/x/m.pyd")] == [expected]


def test_a_second_deploy_in_place_serves_a_new_exe(sdk):
    folder, source = Tree({"bin/a.exe": user(HIP)}).directory(), sdk.tar()
    sdkverify.deploy(folder, from_=source, in_place=True)
    Tree({"tools/b.exe": user(HIP)}).directory(folder)
    second, third = (sdkverify.deploy(folder, from_=source, in_place=True) for _ in range(2))
    assert {file.path for file in second.added} == {f"tools/{HIP}", "tools/amd_comgr0716.dll"}
    assert third.added == ()


def test_an_exe_that_the_rules_drop_gets_nothing(sdk):
    app = Tree({"a.exe": user(HIP), "tests/t.exe": user("hipblaslt.dll")}).tar()
    result = sdkverify.deploy(app, from_=sdk.tar(), rules=rules('[[drop]]\npaths = ["t.exe"]'))
    assert (result.ok, {file.path for file in result.added}) == (True, RUNTIME)


def test_only_the_shards_of_the_asked_archs_are_parsed(sdk, monkeypatch):
    app, parsed = Tree({"a.exe": user("hipblaslt.dll")}).directory(), set()
    for path in list(sdk):
        if "Contraction" in path and path.endswith(".dat"):
            sdk[path] = path.encode()
    read_index = tensile.read_index
    monkeypatch.setattr(tensile, "read_index", lambda b, *a: parsed.add(b[:]) or read_index(b, *a))
    result = sdkverify.deploy(app, from_=sdk.directory(), archs="gfx1151")
    own = {path for path in sdk if "Contraction" in path and path.endswith("gfx1151.dat")}
    assert {data.decode() for data in parsed if data.startswith(b"bin/")} == own
    assert (result.ok, {check for check, _ in summary(result)}) == (False, {"unreadable-file"})


def test_in_place_changes_no_file_of_the_app(app, sdk):
    folder = app.put("app.pdb", "").directory()
    result = sdkverify.deploy(
        folder, from_=sdk.tar(), in_place=True, shrink=True, archs="gfx1151", rules="app"
    )
    tree = Tree.read(folder)
    assert {path: tree[path] for path in app} == app
    assert [file.path for file in result.rewritten] == ["hipblaslt.dll"]
    assert ("shrink-skipped", "backend.dll") in summary(result, "note")


def test_a_rerun_finishes_an_in_place_deploy_killed_at_any_step(app, sdk, monkeypatch):
    options = {"from_": sdk.remove("*Alik*gfx1150*").zip(), "archs": "gfx1151", "gemm": "f16"}
    sdkverify.deploy(app.tar(), out="expected", **options)
    insist = disk._retry_while_locked
    for last in itertools.count():
        steps, folder = itertools.count(), app.directory()

        def dying(action, victim, steps=steps, last=last):
            if next(steps) >= last:  # no clean-up runs either
                raise KeyboardInterrupt
            insist(action, victim)

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(disk, "_retry_while_locked", dying)
            sdkverify.deploy(folder, in_place=True, **options)
        is_done = "hipblaslt.dll" in os.listdir(folder) and HIP in os.listdir(folder)
        assert sdkverify.deploy(folder, in_place=True, **options).ok
        assert Tree.read(folder) == Tree.read("expected")
        if is_done:
            break
    assert last > 8


def test_pack_from_is_deploy_then_pack(app, sdk):
    source, file = sdk.tar(), rules('deploy.add = "hiprtc0*.dll"')
    sdkverify.deploy(app.tar(), from_=source, rules=file, out="staged")
    direct = sdkverify.pack(app.tar(), from_=source, rules=file)
    assert direct.archive.name == "rocm-dist-windows-gfx115x-gfx1170-7.16.0.tar.gz"
    assert direct.archive.sha256 == sdkverify.pack("staged", out=fresh()).archive.sha256


def test_a_wheel_keeps_its_name_and_gets_a_true_record(app, sdk):
    files = {f"p/{path}": content for path, content in app.items()}
    files |= {"p-1.dist-info/WHEEL": b"", "p-1.dist-info/METADATA": b""}
    Tree(files).zip("").rename("p-1-py3-none-any.whl")
    waiver = rules('[[waive]]\ncheck = "checksum-mismatch"\nreason = "it has no RECORD yet"')
    result = sdkverify.pack("p-1-py3-none-any.whl", from_=sdk.tar(), archive="wheel", rules=waiver)
    assert result.archive.name == "p-1-py3-none-any.whl"
    assert "p-1.dist-info/licenses/hip/LICENSE.md" in Tree.unzip(result.archive.path)
    assert sdkverify.verify(result.archive.path, strict=True).ok


def test_the_apps_spelling_of_a_folder_is_kept_and_its_file_is_never_a_folder(sdk):
    app = {"a.exe": user(HIP)}
    assert "Licenses/hip/LICENSE.md" in deployed(app | {"Licenses/MINE.txt": b""}, sdk)
    with pytest.raises(SdkVerifyError, match="file licenses is in the way"):
        sdkverify.pack(Tree(app | {"licenses": b""}).tar(), from_=sdk.tar(), name="a.zip")


def test_each_dll_gets_the_licence_of_its_own_sdk():
    core = hip_runtime("bin/") | {"LICENSE.txt": b"core"}
    libraries = {"bin/rocrand.dll": user(HIP), "LICENSE.txt": b"rand"}
    added = deployed({"a.exe": user("rocrand.dll")}, core, libraries)
    texts = {path.split("/")[1]: text for path, text in added.items() if "LICENSE" in path}
    assert texts == {"hip": b"core", "amd_comgr": b"core", "rocrand": b"rand"}


def test_shards_that_the_apps_master_does_not_name_stay_out(app, sdk):
    sdkverify.deploy(app.tar(), from_=sdk.tar(), gemm="f16", out="f16")
    assert sdkverify.deploy("f16", from_=sdk.tar()).added == ()


@pytest.mark.parametrize("package", ["p/", "p-1.data/platlib/"])
def test_a_wheels_packs_stay_in_its_package(package):
    app = Tree({f"{package}a.pyd": user(HIP), "p-1.dist-info/WHEEL": b""})
    added = deployed(app, split_sdk(), add="rocrand.dll")
    assert f"{package}.kpack/rand_gfx1151.kpack" in added


def test_no_verify_does_not_excuse_an_unmet_need(app, sdk):
    assert not sdkverify.pack(
        app.tar(), from_=sdk.remove("bin/hipblaslt.dll").tar(), verify=False
    ).ok
