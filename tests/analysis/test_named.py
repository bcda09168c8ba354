"""What a binary opens by name: found by its strings, or taught by a [[needs]] rule."""

import os
import subprocess
import zipfile

import pytest

import sdkverify
from sdkverify.base.buffers import CHUNK
from sdkverify.formats.strings import named_in
from tests.support.build import hip_runtime, pe, user
from tests.support.elf import elf
from tests.support.tree import Tree, fresh, member, rules, summary

HIP = "libamdhip64.so.7"
KERNELS = '[[needs]]\nby = "conv.dll"\nfiles = ["kernels/{arch}/**"]\n'


def named(data, library="conv", is_elf=True):
    return named_in(data, [range(len(data))], library, is_elf)


def link(path, target):
    return member(f"rocm/{path}", b"2", target)


def added(app, sdk, **options):
    out = fresh()
    sdk = Tree(sdk).tar() if isinstance(sdk, dict) else sdk
    result = sdkverify.deploy(Tree(app).tar(), from_=sdk, out=out, **options)
    assert result.ok, result.findings
    return Tree.read(out).keys() - app.keys()


def so(name, **options):
    return elf(["f"], soname=name, runpath="$ORIGIN", **options)


def program(library, *functions):
    return {"bin/app": elf(needs={library: functions or ["f"]}, program=True)}


@pytest.mark.parametrize(
    ("data", "libraries", "paths"),
    [
        (b"libx.so.1\0liby.so\0", ("libx.so.1", "liby.so"), ()),
        (b"cannot open libx.so.1\0lib%s.so\0libx.so.1 is old\0libx.source\0", (), ()),
        (b"/conv/1.0/library\0../share/conv/db/\0", (), ("../share/conv/db", "conv/1.0/library")),
        (b"/src/conv/main.cpp\0/other/library\0conv\0", (), ()),
        (b"libx.so.1", (), ()),
    ],
)
def test_only_whole_strings_are_names(data, libraries, paths):
    assert named(data) == (libraries, paths)


def test_dll_names_may_be_wide_or_in_capitals():
    data = b"A.DLL\0\0\0" + "wide.dll\0".encode("utf-16-le") + b"conv\\db\0"
    assert named(data, is_elf=False) == (("A.DLL", "wide.dll"), ("conv/db",))


@pytest.mark.parametrize("offset", range(-12, 2))
def test_a_name_across_two_windows_is_found_whole(offset):
    assert named(bytes(CHUNK + offset) + b"liblong.so.1\0") == (("liblong.so.1",), ())


@pytest.mark.judge
@pytest.mark.skipif(os.name == "nt", reason="it needs gcc")
def test_what_gcc_passes_to_dlopen(tmp_path):
    code = '#include <dlfcn.h>\nvoid *f(void) { return dlopen("libplug.so.2", RTLD_NOW); }'
    for name in ("libhost.so", "libplug.so.2"):
        command = ["gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(command, input=code, text=True, check=True)
    rows = sdkverify.dlls(tmp_path).modules
    assert [(row.path, need.name) for row in rows for need in row.needs if need.how == "named"] == [
        ("libhost.so", "libplug.so.2")
    ]


CONV = {
    "bin/conv.dll": user(strings=["helper.dll", "kernel32.dll", "absent.dll", "conv\\data"]),
    "bin/helper.dll": user("deeper.dll"),
    "bin/deeper.dll": user(),
    "bin/kernel32.dll": user(),
    "bin/conv/data/common.bin": b"x",
    "bin/conv/data/gfx1100.bin": b"x",
    "bin/conv/data/gfx1201.bin": b"y",
}


def test_deploy_takes_what_strings_name():
    app = {"a.exe": user("conv.dll", archs=["gfx1100"])}
    data = {"conv.dll", "conv/data/common.bin", "conv/data/gfx1100.bin"}
    assert added(app, CONV, archs="gfx1100") == data | {"helper.dll", "deeper.dll"}
    assert added(app, CONV, archs="gfx1100", external="helper.dll") == data


def test_a_string_is_no_proof():
    assert (
        summary(sdkverify.verify(Tree(CONV).remove("bin/helper.dll", "bin/conv/*").zip())) == set()
    )


def test_a_trim_warns_of_a_named_file_or_follows_it():
    drop = '[[drop]]\npaths = ["helper.dll"]\n'
    result = sdkverify.trim(Tree(CONV).zip(), rules=rules(drop))
    assert (result.ok, summary(result)) == (True, {("need-dropped", "bin/helper.dll")})
    following = rules(f"{drop}[trim]\nfollow_dependencies = true")
    assert sdkverify.trim(Tree(CONV).zip(), rules=following).dropped == ()


def test_a_compilers_names_for_its_linker_are_not_opened():
    sdk = {
        "lib/libcc.so.1": so("libcc.so.1", strings=["libstdc++.so", "libz3.so"]),
        "lib/libz3.so": so("libz3.so"),
    }
    assert added(program("libcc.so.1"), sdk) == {"lib/libcc.so.1"}


def test_a_stub_keeps_its_program():
    stub = elf(needs={"libc.so.6": ["execv"]}, strings=["../llvm/bin/clang"], program=True)
    tree = Tree({"bin/amdclang": stub, "llvm/bin/clang": elf(program=True)})
    result = sdkverify.trim(tree.tar(), rules=rules('[[drop]]\npaths = ["llvm/**"]'))
    assert ("need-dropped", "llvm/bin/clang") in summary(result, "warning")


@pytest.mark.parametrize("missing", ["error", "warning", "note"])
def test_a_rule_says_how_grave_a_missing_file_is(missing):
    taught = rules(f'{KERNELS}missing = "{missing}"')
    tree = Tree({"conv.dll": user(), "kernels/gfx1100/a.bin": b"x"}).zip()

    def faults(archs):
        findings = sdkverify.verify(tree, rules=taught, archs=archs).findings
        return [(f.severity, f.path, f.archs) for f in findings if f.check == "library-data"]

    assert faults("gfx1100") == []
    assert faults("gfx1100,gfx1201") == [(missing, "kernels", ("gfx1201",))]


@pytest.mark.parametrize(
    ("row", "key"),
    [
        ('files = ["x"]', "by"),
        ('by = "a.dll"\nfiles = []', "needs.files"),
        ('by = "a.dll"\nfiles = ["/opt/x"]', "needs.files"),
        ('by = "a.dll"\nfiles = ["{gpu}/x"]', "needs.files"),
        ('by = "a.dll"\nfiles = ["x"]\nmissing = "fatal"', "missing"),
        ('by = "a.dll"\nfiles = ["x"]\nwhn = ["f"]', "whn"),
    ],
)
def test_a_bad_row_names_its_key(row, key):
    with pytest.raises(sdkverify.SdkVerifyError, match=key):
        sdkverify.verify(Tree(CONV).zip(), rules=rules(f"[[needs]]\n{row}"))


@pytest.mark.parametrize(("function", "taken"), [("hipblasSgemm", False), ("hipblasSgetrf", True)])
def test_rocsolver_comes_only_for_lapack(function, taken):
    sdk = {
        "lib/libhipblas.so.2": elf(
            [function], soname="libhipblas.so.2", runpath="$ORIGIN", strings=["librocsolver.so.0"]
        ),
        "lib/librocsolver.so.0": so("librocsolver.so.0"),
    }
    files = added(program("libhipblas.so.2", function), sdk)
    assert files == {"lib/libhipblas.so.2", *(["lib/librocsolver.so.0"] if taken else [])}


@pytest.mark.skipif(os.name == "nt", reason="needs symlinks")
def test_migraphx_gets_its_target_under_the_links_name():
    names = ("libmigraphx.so.2", "libmigraphx_gpu.so.2.1", "libmigraphx_ref.so.2")
    sdk = Tree({f"lib/{name}": so(name) for name in names})
    links = [link("lib/libmigraphx_gpu.so.2", "libmigraphx_gpu.so.2.1")]
    assert "lib/libmigraphx_gpu.so.2" in added(program(names[0]), sdk.tar(extra=links))


def test_rocms_openmp_is_deployed():
    sdk = {"lib/llvm/lib/libomp.so": so("libomp.so")}
    assert added(program("libomp.so"), sdk) == {"lib/libomp.so"}


@pytest.mark.parametrize(("comgr", "ok"), [("amd_comgr0702.dll", True), ("amd_comgr.dll", False)])
def test_the_opencl_runtime_needs_its_comgr(comgr, ok):
    opencl = pe(["clIcdGetPlatformIDsKHR"], strings=[comgr, "amd_comgr_do_action"])
    result = sdkverify.verify(Tree({"amdocl64.dll": opencl, **hip_runtime()}).zip())
    assert summary(result, "error") == (set() if ok else {("dll-missing", comgr)})


@pytest.mark.parametrize("comgr", ["libamd_comgr.so.3", "libamd_comgr-1a2b3c4d.so.3"])
def test_a_renamed_comgr_is_not_the_one_that_is_opened(comgr):
    strings = ["libamd_comgr.so.3"]
    tree = Tree({f"lib/{HIP}": so(HIP, needs={comgr: ["f"]}, strings=strings)})
    result = sdkverify.verify(tree.put(f"lib/{comgr}", so(comgr)).tar())
    assert summary(result, "error") == {("dll-missing", s) for s in strings if s != comgr}


TWO_NAMES = Tree(
    {
        "lib/libccl.so.1": so("libccl.so.1", needs={"libx.so.7": ["f"]}, strings=["libx.so"]),
        "lib/libx.so.7": so("libx.so.7"),
    }
)


def test_a_zip_leaves_out_a_second_name():
    result = sdkverify.pack(TWO_NAMES.tar(extra=[link("lib/libx.so", "libx.so.7")]), name="a.zip")
    assert ("need-dropped", "lib/libx.so") in summary(result, "warning")
    with zipfile.ZipFile(result.archives[0].path) as archive:
        libraries = {name.rpartition("/")[2] for name in archive.namelist() if ".so" in name}
    assert libraries == {"libccl.so.1", "libx.so.7"}


def test_a_copy_under_a_second_name_loads_twice():
    copied = Tree(TWO_NAMES | {"lib/libx.so": TWO_NAMES["lib/libx.so.7"]}).zip()
    assert ("runtime-mixed", "lib/libx.so") in summary(sdkverify.verify(copied), "warning")
    linked = TWO_NAMES.tar(extra=[link("lib/libx.so", "libx.so.7")])
    assert summary(sdkverify.verify(linked)) == set()


def row(files, more=""):
    return rules(f"[[needs]]\nby = 'conv.dll'\nfiles = '{files}'\n{more}")


APP = {"a.exe": user("conv.dll", archs=["gfx1100"])}


@pytest.mark.parametrize("files", ["k", "k/", "./k/**", "k/{arch}", r"K\{arch}\*"])
def test_a_folder_as_people_write_it(files):
    sdk = {"bin/conv.dll": user(), "bin/k/gfx1100/a": b"x", "bin/k/gfx1201/a": b"x", "bin/k2": b"x"}
    assert added(APP, sdk, rules=row(files), archs="gfx1100") == {"conv.dll", "k/gfx1100/a"}


@pytest.mark.parametrize("options", [{"strings": ["conv/db"]}, {}])
def test_only_other_archs_files_stay_behind(options):
    ours = {f"conv/db/{n}" for n in ("gfx256.pak", "gfx1100_gfx1201.bin", "gfx110X-all/a")}
    paths = (*ours, "conv/db/gfx1201.bin", "conv/db/gfx120X-all/a")
    sdk = {"bin/conv.dll": user(**options), **{f"bin/{path}": b"x" for path in paths}}
    taught = {} if options else {"rules": row("conv/db/")}
    assert added(APP, sdk, archs="gfx1100", **taught) == {"conv.dll", *ours}


def test_a_row_fits_a_build_with_a_suffix():
    names = {f"migraphx{target}_7.dll" for target in ("", "_gpu", "_ref")}
    sdk = {f"bin/{name}": user() for name in (*names, "migraphx_gpu_6.dll")}
    assert added({"a.exe": user("migraphx_7.dll")}, sdk) == names


def test_a_rocm_library_may_call_for_the_row_of_another():
    sdk = {"MIOpen.dll": pe(["f"], {"conv.dll": ["tune"]}), "conv.dll": pe(["tune"]), "t.db": b"x"}
    assert added({"a.exe": user("MIOpen.dll")}, sdk, rules=row("t.db", "when = 'tune'")) == {*sdk}


@pytest.mark.parametrize(("folder", "errors"), [("bin", set()), ("old", {"plugins/h.dll"})])
def test_a_library_counts_only_where_the_loader_looks(folder, errors):
    tree = Tree({"bin/a.exe": user(), "plugins/conv.dll": user(), f"{folder}/h.dll": user()})
    result = sdkverify.verify(tree.zip(), rules=row("h.dll"))
    assert summary(result) == {("library-data", path) for path in errors}


@pytest.mark.parametrize(("more", "checks"), [("", ["rule-unused"]), ("optional = true", [])])
def test_a_row_about_no_module_is_unused(more, checks):
    result = sdkverify.verify(Tree({"cnov.dll": user()}).zip(), rules=row("t.db", more))
    assert [check for check, _ in summary(result)] == checks


@pytest.mark.parametrize(
    ("options", "external", "warns"),
    [
        ({"strings": ["librocsolver.so.0"]}, [], True),
        ({"strings": ["librocsolver.so.0"]}, ["librocsolver.so.0"], False),
        ({"needs": {"librocsolver.so.0": ["f"]}}, [], False),
        ({"needs": {"librocsolver-1a2b3c4d.so.0": ["f"]}}, [], False),
    ],
)
def test_an_imported_or_external_library_is_no_missing_data(options, external, warns):
    tree = Tree(program("libhipblas.so.2", "hipblasSgetrf"))
    tree.put("lib/libhipblas.so.2", so("libhipblas.so.2", **options))
    result = sdkverify.verify(tree.tar(), external=external)
    assert (("library-data", "lib/librocsolver.so") in summary(result)) == warns


@pytest.mark.parametrize(("imports", "warns"), [({"librocsolver.so": ["f"]}, False), ({}, True)])
def test_a_loaded_library_is_found_by_its_soname(imports, warns):
    needs = {"libhipblas.so": ["hipblasSgetrf"], **imports}
    tree = Tree({"libtorch_hip.so": so("libtorch_hip.so", needs=needs)})
    tree |= {"libhipblas.so": so("libhipblas.so.2"), "librocsolver.so": so("librocsolver.so.0")}
    assert (("library-data", "librocsolver.so") in summary(sdkverify.verify(tree.tar()))) == warns
