"""Linux releases, from files that no compiler made, so that any host can run these tests."""

import io
import os
import struct
import sys
import tarfile
import zipfile

import pytest

import sdkverify
from sdkverify.analysis import Analysis
from sdkverify.policy.rules import Rules
from sdkverify.scan import scan
from tests.support.build import pe
from tests.support.checking import run_checks
from tests.support.elf import elf
from tests.support.tree import Tree, fresh, member, rules, summary

HIP, HSA = "libamdhip64.so.7", "libhsa-runtime64.so.1"
PROGRAM = elf(program=True)


def needing(*libraries, **options):
    return elf(needs=dict.fromkeys(libraries, ()), **options)


def opener(*libraries, **options):
    """Return a program that calls dlopen."""
    needs = {**dict.fromkeys(libraries, ()), "libc.so.6": ["dlopen@GLIBC_2.34"]}
    return elf(needs=needs, program=True, **options)


def tarball(files, links=None, mode=0o755):
    path = fresh(".tar")
    with tarfile.open(path, "w") as tar:
        for name, content in files.items():
            info = member(f"app/{name}")
            info.size, info.mode = len(content), mode
            tar.addfile(info, io.BytesIO(content))
        for name, target in (links or {}).items():
            tar.addfile(member(f"app/{name}", tarfile.SYMTYPE, target))
    return path


def wheel(files, tags="manylinux_2_28_x86_64", requires="", named=None):
    """Return a wheel. The tags in its file's name are those of its WHEEL, unless it is `named`."""
    tree = Tree(files).put("p-1.dist-info/METADATA", f"Name: p\nVersion: 1\n{requires}\n")
    tree.put("p-1.dist-info/WHEEL", "".join(f"Tag: py3-none-{tag}\n" for tag in tags.split(".")))
    folder = Tree().directory()
    return tree.zip(root="").rename(folder / f"p-1-py3-none-{named or tags}.whl")


def verify(source, text="", **options):
    source = tarball(source) if isinstance(source, dict) else source
    return sdkverify.verify(source, rules=rules(text), **options)


def found(check, source, text="", **options):
    """Return the severity and the path of each finding of the checks that start with `check`."""
    findings = verify(source, text, **options).findings
    return {(each.severity, each.path) for each in findings if each.check.startswith(check)}


def need_of(name, source, text="", **options):
    """Return the one need of a library's name, as `dlls` lists it."""
    source = tarball(source) if isinstance(source, dict) else source
    modules = sdkverify.dlls(source, rules=rules(text), **options).modules
    (need,) = {need for module in modules for need in module.needs if need.name == name}
    return need


@pytest.mark.parametrize(("wanted", "fires"), [("f@V1", False), ("f@V2", True)])
def test_a_symbol_whose_version_is_hidden_has_that_version_alone(wanted, fires):
    """A library keeps an old `f@V1` for old programs by setting the top bit of its index."""
    library = elf(["f@V1", "g@V2"])
    indexes = struct.pack("<3H", 0, 2, 3)
    assert library.count(indexes) == 1
    tree = {
        "app": elf(needs={"liba.so": [wanted]}, program=True, runpath="$ORIGIN"),
        "liba.so": library.replace(indexes, struct.pack("<3H", 0, 0x8002, 3)),
    }
    assert found("dll", tree) == ({("error", "liba.so")} if fires else set())


class TestLibraryThatDoesNotShip:
    @pytest.mark.parametrize(
        ("name", "kind"),
        [
            ("libc.so.6", "system"),
            ("libstdc++.so.6", "system"),
            ("ld-linux-x86-64.so.2", "system"),
            ("/usr/lib64/libz.so.1", "system"),
            ("libgomp.so.1", "machine"),
            ("libnuma.so.1", "machine"),
            ("libdrm_amdgpu.so.1", "machine"),
            ("libelf.so.1", "machine"),
            ("liblzma.so.5", "machine"),
            (HIP, "machine"),
            ("librocblas.so.5", "machine"),
            (f"/opt/rocm/lib/{HIP}", "machine"),
        ],
    )
    def test_comes_from_the_machine(self, name, kind):
        tree = {"a.so": needing(name)}
        assert need_of(name, tree).kind == kind
        assert found("dll", tree) == set()

    @pytest.mark.parametrize(
        "name",
        ["libmine.so", "libstdc++.so.5", "libC.so.6", "libgomp-a34b3233.so.1", f"/build/{HIP}"],
    )
    def test_any_other_is_missing(self, name):
        assert found("dll-missing", {"a.so": needing(name)}) == {("error", name)}

    def test_external_excuses_it(self):
        assert found("dll", {"a.so": needing("libmine.so")}, external=["libmine.so"]) == set()

    def test_inspect_lists_all_but_the_systems(self):
        source = tarball({"a.so": needing("libc.so.6", "libgomp.so.1", HIP)})
        assert sdkverify.inspect(source).needs_from_machine == (HIP, "libgomp.so.1")

    def test_rocms_is_missing_once_the_runtime_ships(self):
        assert found("dll-missing", {HIP: needing(HSA)}) == {("error", HSA)}

    def test_rocms_that_ships_out_of_reach_is_not_the_machines(self):
        tree = {"a.so": needing("librocblas.so.5"), "lib/librocblas.so.5": elf()}
        assert found("dll-unreachable", tree) == {("warning", "lib/librocblas.so.5")}

    @pytest.mark.parametrize("name", ["libc10.so", HIP])
    def test_comes_with_torch_in_an_extension(self, name):
        assert need_of(name, {"a.so": needing("libtorch_cpu.so", name)}).kind == "torch"

    def test_torch_does_not_come_with_a_program(self):
        assert need_of("libc10.so", {"app": needing("libc10.so", program=True)}).kind == "missing"

    @pytest.mark.parametrize(
        ("requires", "severity"),
        [
            ("", "error"),
            ("Requires-Dist: other", "warning"),
            ("Requires-Dist: other; extra == 'test'", "error"),
        ],
    )
    def test_a_required_wheel_may_supply_it(self, requires, severity):
        source = wheel({"p/a.so": needing("libmine.so")}, requires=requires)
        assert found("dll-missing", source) == {(severity, "libmine.so")}

    def test_no_required_wheel_excuses_part_of_a_shipped_runtime(self):
        source = wheel({f"p/{HIP}": needing(HSA)}, requires="Requires-Dist: other")
        assert found("dll-missing", source) == {("error", HSA)}


class TestSearch:
    @pytest.mark.parametrize(("program", "severity"), [(True, "error"), (False, "warning")])
    def test_own_folder_is_not_searched(self, program, severity):
        tree = {"lib/user": needing("liba.so", program=program), "lib/liba.so": elf()}
        assert found("dll-unreachable", tree) == {(severity, "lib/liba.so")}
        assert found("dll", tree, "dlls.search = ['lib']") == set()

    @pytest.mark.parametrize(
        ("entry", "kind"),
        [
            ("$ORIGIN/../lib", "shipped"),
            ("${ORIGIN}/../lib/", "shipped"),
            ("$ORIGIN/../Lib", "missing"),
            ("$ORIGIN/absent/../../lib", "missing"),
            ("$ORIGIN/../../lib", "missing"),
            ("lib", "missing"),
            ("/lib", "missing"),
        ],
    )
    def test_entry(self, entry, kind):
        tree = {"bin/user.so": needing("liba.so", runpath=entry), "lib/liba.so": elf()}
        assert need_of("liba.so", tree).kind == kind

    @pytest.mark.parametrize(("tag", "kind"), [("rpath", "shipped"), ("runpath", "missing")])
    def test_only_an_rpath_is_inherited(self, tag, kind):
        app = needing("liba.so", program=True, **{tag: "$ORIGIN"})
        tree = {"app": app, "liba.so": needing("libb.so"), "libb.so": elf()}
        assert need_of("libb.so", tree).kind == kind

    @pytest.mark.parametrize(("tag", "winner"), [("rpath", "own"), ("runpath", "path")])
    def test_library_path_lies_between_rpath_and_runpath(self, tag, winner):
        user = needing("liba.so", **{tag: "$ORIGIN/own"})
        tree = {"user.so": user, "own/liba.so": elf(), "path/liba.so": elf()}
        assert need_of("liba.so", tree, "dlls.search = ['path']").resolved == f"{winner}/liba.so"

    def test_origin_is_the_folder_of_the_link(self):
        files = {
            "app": needing("liba.so", program=True, runpath="$ORIGIN/lib"),
            "real/liba.so.1": needing("libb.so", runpath="$ORIGIN"),
            "real/libb.so": elf(),
            "lib/libb.so": elf(),
        }
        source = tarball(files, {"lib/liba.so": "../real/liba.so.1"})
        assert need_of("libb.so", source).resolved == "lib/libb.so"

    @pytest.mark.parametrize(
        ("entry", "host", "kind"),
        [
            ("PyInit_ext", {"needs": {"libc.so.6": ["dlopen@GLIBC_2.34"]}}, "missing"),
            ("PyInit_other", {"needs": {"libc.so.6": ["dlopen@GLIBC_2.34"]}}, "shipped"),
            ("PyInit_ext", {"exports": ["Py_Initialize"]}, "shipped"),
            ("PyInit_ext", {"needs": {"libpython3.12.so.1.0": []}}, "shipped"),
        ],
    )
    def test_only_python_lends_to_an_extension(self, entry, host, kind):
        tree = {
            "app": elf(program=True, rpath="$ORIGIN", **host),
            "liba.so": elf(),
            "p/ext.abi3.so": needing("liba.so", exports=[entry]),
        }
        assert need_of("liba.so", tree).kind == kind

    @pytest.mark.parametrize(
        ("calls", "runpaths", "entry", "fires"),
        [
            ("dlopen", [None], "f", True),
            ("dlopen", ["$ORIGIN/lib"], "f", False),
            ("dlopen", [None, "$ORIGIN/lib"], "f", False),
            ("dlopen", [None], "PyInit_p", False),
            ("puts", [None], "f", False),
        ],
    )
    def test_host_forces_the_machines_library_on_a_plugin(self, calls, runpaths, entry, fires):
        cxx = "libstdc++.so.6"
        needs = {cxx: [], "libc.so.6": [f"{calls}@GLIBC_2.34"]}
        tree = {f"app{n}": elf([], needs, runpath=r, program=True) for n, r in enumerate(runpaths)}
        tree |= {"lib/p.so": needing(cxx, runpath="$ORIGIN", exports=[entry]), f"lib/{cxx}": elf()}
        assert found("dll-shadowed", tree) == ({("warning", f"lib/{cxx}")} if fires else set())

    @pytest.mark.parametrize(("is_linked", "kind"), [(True, "shipped"), (False, "missing")])
    def test_plugin_reuses_only_what_a_program_loads_at_its_start(self, is_linked, kind):
        """HIP opens comgr when it first needs it, which may be after the plugin is opened."""
        comgr = "libamd_comgr.so.3"
        linked = [HIP, comgr] if is_linked else [HIP]
        tree = {
            "app": opener(*linked, runpath="$ORIGIN"),
            HIP: elf(soname=HIP, runpath="$ORIGIN", strings=[comgr]),
            comgr: elf(soname=comgr),
            "plugins/p.so": needing(comgr),
        }
        modules = sdkverify.dlls(tarball(tree)).modules
        kinds = {
            (each.path, need.kind) for each in modules for need in each.needs if need.name == comgr
        }
        assert kinds - {("app", "shipped")} == {(HIP, "shipped"), ("plugins/p.so", kind)}

    def test_plugin_reuses_what_a_program_loaded_under_its_soname(self):
        tree = {
            "app": opener("liba.so", runpath="$ORIGIN"),
            "liba.so": elf(soname="liba.so.1"),
            "plugins/p.so": needing("liba.so.1"),
        }
        assert need_of("liba.so.1", tree).resolved == "liba.so"

    @pytest.mark.parametrize(
        ("folder", "kind"), [("usr/lib/x86_64-linux-gnu", "shipped"), ("usr/other", "missing")]
    )
    def test_tree_that_is_installed_over_the_root(self, folder, kind):
        tree = {"usr/bin/app": needing("liba.so", program=True), f"{folder}/liba.so": elf()}
        assert need_of("liba.so", tree).kind == kind

    @pytest.mark.parametrize(
        ("user", "entry", "library", "kind"),
        [
            ("p-1.data/platlib/p", "$ORIGIN/../p.libs", "p.libs", "shipped"),
            ("p-1.data/platlib/p", "$ORIGIN", "p", "shipped"),
            ("p-1.data/platlib/p", "$ORIGIN", "p-1.data/platlib/p", "shipped"),
            ("p", "$ORIGIN/../p.libs", "p-1.data/purelib/p.libs", "shipped"),
            ("p-1.data/platlib/p", "$ORIGIN/../../../p.libs", "p.libs", "missing"),
            ("p", "$ORIGIN/../p-1.data/platlib/p.libs", "p-1.data/platlib/p.libs", "missing"),
        ],
    )
    def test_wheel_is_judged_as_pip_installs_it(self, user, entry, library, kind):
        files = {f"{user}/a.so": needing("libb.so", runpath=entry), f"{library}/libb.so": elf()}
        assert need_of("libb.so", wheel(files)).kind == kind

    def test_damaged_library_is_reported_once(self):
        tree = {"user.so": needing("liba.so", runpath="$ORIGIN"), "liba.so": elf()[:100]}
        assert found("dll", tree) == set()
        assert found("unreadable-file", tree) == {("error", "liba.so")}


class TestAgainstTheUsersRocm:
    @staticmethod
    def rocm(version="hip_7.1", **options):
        return tarball({f"lib/{HIP}": elf([f"hipInit@{version}"], soname=HIP, **options)})

    @staticmethod
    def extension(name=HIP, **options):
        return wheel({"p/a.so": elf(needs={name: ["hipInit@hip_7.1"]}, **options)})

    def test_wheel_finds_it_with_no_run_path(self):
        assert need_of(HIP, self.extension(), with_=[self.rocm()]).resolved == f"lib/{HIP}"

    def test_run_path_to_it_is_no_fault(self):
        source = self.extension(runpath="/opt/rocm/lib")
        assert found(("dll", "runpath"), source, with_=[self.rocm()]) == set()

    def test_older_one_lacks_a_version(self):
        faults = found("dll-symbol", self.extension(), with_=[self.rocm("hip_7.0")])
        assert faults == {("error", f"lib/{HIP}")}

    def test_another_major_is_missing(self):
        faults = found("dll-missing", self.extension("libamdhip64.so.6"), with_=[self.rocm()])
        assert faults == {("error", "libamdhip64.so.6")}

    def test_own_findings_come_first(self):
        result = verify(self.extension(runpath="/build"), with_=[self.rocm(exec_stack=True)])
        checks = [each.check for each in result.findings if each.check in ("runpath", "exec-stack")]
        assert checks == ["runpath", "exec-stack"]

    def test_it_sets_no_floor_for_the_wheel(self):
        rocm = self.rocm(needs={"libc.so.6": ["f@GLIBC_2.38"]})
        assert found("platform-floor", self.extension(), with_=[rocm]) == set()


class TestPlatform:
    @pytest.mark.parametrize(
        ("libraries", "text", "platform"),
        [
            (2, "", "linux"),
            (1, "", "windows"),
            (1, "package.platform = 'linux'", "linux"),
            (2, "package.platform = 'windows'", "windows"),
        ],
    )
    def test_is_that_of_most_modules_or_the_stated_one(self, libraries, text, platform):
        tree = {"a.dll": pe(), **{f"{number}.so": elf() for number in range(libraries)}}
        assert verify(tree, text).platform == platform

    @pytest.mark.parametrize("platform", ["linux", "windows"])
    def test_each_module_has_its_own_systems_loader(self, platform):
        tree = {
            "app.exe": pe(imports={"A.DLL": ["f"]}),
            "a.dll": pe(["f"]),
            "app": needing("libA.so", "libb.so", "libd.so", program=True, runpath="$ORIGIN/lib"),
            "lib/liba.so": elf(),
            "lib/libb.so": elf(),
            "libd.so": elf(),
        }
        faults = found("dll", tree, f"package.platform = '{platform}'")
        assert faults == {("error", "libA.so"), ("error", "libd.so")}

    @pytest.mark.parametrize(("platform", "fires"), [("linux", False), ("windows", True)])
    def test_windows_names_matter_only_there(self, platform, fires):
        tree = {"a.so": elf(), "aux.txt": b"text"}
        assert bool(found("windows-path", tree, f"package.platform = '{platform}'")) == fires


def asking_for(version):
    libraries = {"GLIBC": "libc.so.6", "GCC": "libgcc_s.so.1", "ZLIB": "libz.so.1"}
    library = libraries.get(version.partition("_")[0], "libstdc++.so.6")
    return {"p/a.so": elf(needs={library: [f"f@{version}"]}, runpath="$ORIGIN")}


class TestPlatformFloor:
    @pytest.mark.parametrize(
        ("tags", "allowed", "too_new", "severity"),
        [
            ("manylinux_2_28_x86_64", "GLIBC_2.28", "GLIBC_2.29", "error"),
            ("manylinux_2_28_x86_64", "GLIBC_2.3.4", "GLIBC_2.100", "error"),
            ("manylinux2014_x86_64", "GLIBC_2.17", "GLIBC_2.18", "error"),
            ("manylinux_2_35_x86_64.manylinux_2_31_x86_64", "GLIBC_2.31", "GLIBC_2.32", "error"),
            ("manylinux_2_35_x86_64", "GLIBC_PRIVATE", "GLIBC_ABI_DT_RELR", "error"),
            ("manylinux_2_28_x86_64", "GLIBCXX_3.4.24", "GLIBCXX_3.4.25", "warning"),
            ("manylinux_2_34_x86_64", "GLIBCXX_3.4.29", "GLIBCXX_3.4.30", "warning"),
            ("manylinux_2_34_x86_64", "CXXABI_1.3.13", "CXXABI_1.3.15", "warning"),
            ("manylinux2014_x86_64", "CXXABI_TM_1", "CXXABI_FLOAT128", "warning"),
            ("manylinux_2_34_x86_64", "GCC_7.0.0", "GCC_12.0.0", "warning"),
            ("manylinux2014_x86_64", "ZLIB_1.2.5.2", "ZLIB_1.2.9", "warning"),
            ("manylinux_2_39_x86_64", "GLIBC_ABI_DT_RELR", "GLIBC_ABI_GNU2_TLS", "error"),
            ("manylinux_2_39_x86_64", "GLIBC_2.39", "GLIBC_ABI_DT_X86_64_PLT", "error"),
        ],
    )
    def test_tag(self, tags, allowed, too_new, severity):
        assert found("platform-floor", wheel(asking_for(allowed), tags)) == set()
        assert found("platform-floor", wheel(asking_for(too_new), tags)) == {(severity, "p/a.so")}

    def test_version_is_called_what_ld_so_calls_it(self):
        findings = verify(wheel(asking_for("GLIBC_ABI_GNU2_TLS"))).findings
        (finding,) = (each for each in findings if each.check == "platform-floor")
        assert finding.message.startswith("needs GLIBC_ABI_GNU2_TLS, but the wheel's tag allows")

    @pytest.mark.parametrize("tags", ["linux_x86_64", "manylinux_2_99_x86_64"])
    def test_tag_that_says_nothing_of_libstdcxx(self, tags):
        assert found("platform-floor", wheel(asking_for("GLIBCXX_3.4.99"), tags)) == set()

    @pytest.mark.parametrize("lower", ["tags", "named"])
    def test_lower_of_the_name_and_the_metadata_counts(self, lower):
        tags = {"tags": "linux_x86_64", "named": "linux_x86_64", lower: "manylinux2014_x86_64"}
        assert found("platform-floor", wheel(asking_for("GLIBC_2.28"), **tags))

    @pytest.mark.parametrize(
        ("text", "fires"),
        [("", False), ("package.glibc = '2.34'", False), ("package.glibc = '2.33'", True)],
    )
    def test_stated_glibc(self, text, fires):
        assert bool(found("platform-floor", asking_for("GLIBC_2.34"), text)) == fires

    def test_stated_glibc_does_not_excuse_a_tag(self):
        assert found("platform-floor", wheel(asking_for("GLIBC_2.34")), "package.glibc = '2.34'")

    @pytest.mark.parametrize(("folder", "fires"), [("p", False), ("elsewhere", True)])
    def test_library_that_ships_and_is_found_sets_none(self, folder, fires):
        shipped = {f"{folder}/libstdc++.so.6": elf(["f@GLIBCXX_3.4.30"])}
        assert bool(found("platform-floor", wheel(asking_for("GLIBCXX_3.4.30") | shipped))) == fires

    def test_inspect_gives_the_highest(self):
        needs = {"libc.so.6": ["f@GLIBC_2.9", "g@GLIBC_2.14"], "libstdc++.so.6": ["h@GLIBCXX_3.4"]}
        floor = sdkverify.inspect(tarball({"a.so": elf(needs=needs)})).floor
        assert (floor.glibc, floor.glibcxx) == ("2.14", "3.4")


class TestRunpath:
    @pytest.mark.parametrize("tag", ["rpath", "runpath"])
    @pytest.mark.parametrize(
        ("fault", "twin", "words"),
        [
            ("$ORIGIN:", "$ORIGIN", "current folder"),
            (":", "", "current folder"),
            ("../lib", "${ORIGIN}/../lib", "current folder"),
            ("$ORIGINAL", "$ORIGIN.libs", "current folder"),
            ("/home/me/build", "/usr/local/lib", "builder's /home/me/build"),
            ("/opt/rh/root/usr/lib", "/opt/rocm-7.1.0/lib", "builder's /opt/rh"),
            ("/library", "/lib64", "builder's /library"),
        ],
    )
    def test_entry(self, tag, fault, twin, words):
        findings = verify({"bad.so": elf(**{tag: fault}), "good.so": elf(**{tag: twin})}).findings
        (finding,) = (each for each in findings if each.check == "runpath")
        assert finding.path == "bad.so"
        assert finding.severity == "warning"
        assert words in finding.message

    @pytest.mark.parametrize(
        ("interpreter", "fires"),
        [
            ("/nix/store/abc-glibc/lib/ld-linux-x86-64.so.2", True),
            ("ld-linux-x86-64.so.2", True),
            ("/lib/ld-musl-x86_64.so.1", False),
            ("/usr/lib64/ld-linux-x86-64.so.2", False),
        ],
    )
    def test_builders_loader(self, interpreter, fires):
        tree = {"app": elf(program=True, interpreter=interpreter)}
        assert found("runpath", tree) == ({("warning", "app")} if fires else set())

    def test_rpath_beside_a_runpath_does_not_count(self):
        assert found("runpath", {"a.so": elf(rpath="/build", runpath="$ORIGIN")}) == set()

    @pytest.mark.parametrize(
        ("options", "text", "fires"),
        [
            ({"runpath": "/opt/rocm/lib:$ORIGIN/hip:$ORIGIN/blas"}, "", True),
            ({"runpath": "$ORIGIN/hip:/opt/rocm/lib:$ORIGIN/blas"}, "", True),
            ({"runpath": "$ORIGIN/hip:$ORIGIN/blas:/opt/rocm/lib"}, "", False),
            ({"runpath": "/opt/rocm/lib"}, "dlls.search = ['hip', 'blas']", False),
            ({"rpath": "/opt/rocm/lib"}, "dlls.search = ['hip', 'blas']", True),
        ],
    )
    def test_machines_rocm_before_the_shipped_one(self, options, text, fires):
        user = needing(HIP, "librocblas.so.5", **options)
        tree = {"a.so": user, f"hip/{HIP}": elf(), "blas/librocblas.so.5": elf()}
        assert bool(found("runpath", tree, text)) == fires

    def test_machines_rocm_before_a_library_of_ones_own(self):
        user = needing(HIP, "libmine.so", runpath="/opt/rocm/lib:$ORIGIN")
        assert found("runpath", {"a.so": user, "libmine.so": elf()}) == set()


class TestExecStack:
    def test_fires_only_for_a_library_that_asks(self):
        tree = {
            "bad.so": elf(exec_stack=True),
            "good.so": elf(),
            "app": elf(program=True, exec_stack=True),
        }
        assert found("exec-stack", tree) == {("error", "bad.so")}

    def test_library_that_does_not_say_gets_one(self):
        gnu_stack = (0x6474E551).to_bytes(4, "little")
        assert found("exec-stack", {"a.so": elf().replace(gnu_stack, bytes(4))})


def zipped(files, mode, system=3):
    with zipfile.ZipFile(path := fresh(".zip"), "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(f"app/{name}")
            info.create_system, info.external_attr = system, (0o100000 | mode) << 16
            archive.writestr(info, content)
    return path


def folder(files, mode):
    if os.name != "posix":
        pytest.skip("Windows has no modes")
    root = Tree(files).directory()
    for name in files:
        (root / name).chmod(mode)
    return root


class TestExecBit:
    @pytest.mark.parametrize("make", [tarball, zipped, folder])
    def test_fires_only_for_a_program_without_it(self, make):
        files = {"run": PROGRAM, "liba.so": elf()}
        assert found("exec-bit", make(files, mode=0o644)) == {("error", "run")}
        assert found("exec-bit", make(files, mode=0o755)) == set()

    def test_a_windows_tree_is_not_judged(self):
        files = {"run": PROGRAM, "a.dll": pe(), "b.dll": pe()}
        assert found("exec-bit", tarball(files, mode=0o644)) == set()

    def test_zip_made_on_windows_has_no_modes(self):
        assert found("exec-bit", zipped({"run": PROGRAM}, 0o644, system=0)) == set()

    @pytest.mark.skipif(os.name != "nt", reason="it needs Windows")
    def test_folder_on_windows_has_no_modes(self):
        assert found("exec-bit", Tree({"run": PROGRAM}).directory()) == set()


def test_sound_wheel_that_takes_rocm_from_the_machine_has_no_finding():
    needs = {HIP: ["hipInit@hip_4.2"], "libhiprtc.so.7": (), "libc.so.6": ["f@GLIBC_2.17"]}
    source = Tree.unzip(wheel({"p/a.so": elf(needs=needs, runpath="/opt/rocm/lib")})).directory()
    assert summary(sdkverify.verify(source, strict=True)) == set()


def chain(count):
    def library(number):
        needs = {f"lib{number + 1}.so": ["f@V1"], "libc.so.6": ()}
        return elf(["g@V1"], needs, rpath="$ORIGIN")

    return {f"lib{number}.so": library(number) for number in range(count)}


def fan(count):
    libraries = {f"lib{number}.so": needing(f"libgone{number}.so") for number in range(count)}
    return {"app": needing(*libraries, program=True, rpath="$ORIGIN"), **libraries}


def programs_and_plugins(count):
    tree = {f"lib{number}.so": elf() for number in range(count // 3)}
    for name in list(tree):
        tree[f"run-{name}"] = needing(name, program=True, rpath="$ORIGIN")
        tree[f"plugin-{name}"] = needing(name)
    return tree


@pytest.mark.parametrize("shape", [chain, fan, programs_and_plugins])
def test_work_grows_in_step_with_the_number_of_libraries(shape):
    def lines_run(count):
        analysis, lines = Analysis(scan(tarball(shape(count))), Rules()), 0

        def trace(frame, event, argument):
            nonlocal lines
            lines += 1
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            run_checks(analysis)
        finally:
            sys.settrace(earlier)
        return lines

    lines_run(3)  # fills the caches
    assert lines_run(300) < 5.5 * lines_run(60)


@pytest.mark.parametrize(
    ("own", "others", "fails"),
    [
        ("f@V1", "h", False),
        ("f", "h", False),
        ("f@V2", "h", True),
        ("f@V2", "f@V1", False),
        ("h@V2", "f@V2", True),
    ],
)
def test_a_symbol_must_have_the_version_that_is_asked_for(own, others, fails):
    tree = {
        "app": elf(needs={"liba.so": ["f@V1"], "libb.so": []}, runpath="$ORIGIN", program=True),
        "liba.so": elf(exports=["g@V1", own]),
        "libb.so": elf(exports=[others]),
    }
    assert found("dll-symbol", tree) == ({("error", "liba.so")} if fails else set())


@pytest.mark.parametrize(
    "name", ["libz3.so.4", "libpfm.so.4", "libcurl.so.4", "libcurl-gnutls.so.4"]
)
def test_what_a_distributions_llvm_links_comes_from_the_machine(name):
    assert found("dll", {"app": needing(name, program=True)}) <= {("note", name)}


def test_a_companions_packaging_does_not_fail_the_source():
    source = tarball({"a.so": needing(HIP)})
    files = {f"lib/{HIP}": elf(soname=HIP), "bin/tool": PROGRAM}
    sdk = tarball(files, {"lib/omp.h": "absent.h"}, mode=0o644)
    result = sdkverify.verify(source, with_=[sdk])
    assert summary(result) == set()
    assert summary(result, "note") >= {("unsafe-member", "lib/omp.h"), ("exec-bit", "bin/tool")}
    assert sdkverify.pack(source, name="a", with_=[sdk], out=fresh()).ok


def test_the_sources_own_packaging_fails_it_beside_a_companion():
    source, sdk = (tarball({name: PROGRAM}, {"x": "absent"}, mode=0o644) for name in "ab")
    assert found("unsafe-member", source, with_=[sdk]) == {("error", "x")}
    assert {severity for severity, _ in found("exec-bit", source, with_=[sdk])} == {"error"}


def test_a_companions_broken_link_to_a_needed_library_fails_the_source():
    sdk = tarball({"bin/tool": PROGRAM}, {f"lib/{HIP}": "absent"})
    assert found("unsafe-member", {"a.so": needing(HIP)}, with_=[sdk]) == {("error", f"lib/{HIP}")}


@pytest.mark.parametrize(
    ("more", "severity"),
    [
        ({}, "note"),
        ({"bin/clang-19": PROGRAM, "lib/libicu.so": elf()}, "note"),
        ({"bin/app": PROGRAM}, "error"),
        ({"bin/clang-19": PROGRAM, "lib/librocrand.so.1": elf()}, "error"),
        ({"bin/clang-19": PROGRAM, "lib/libmine.so": needing(HIP)}, "error"),
    ],
    ids=["runtime", "compiler", "application", "library of ROCm", "user of the runtime"],
)
def test_only_a_runtime_and_a_compiler_need_no_device_code(more, severity):
    runtime = {f"lib/{HIP}": needing("libnuma.so.1", runpath="$ORIGIN"), "lib/libnuma.so.1": elf()}
    assert found("arch-missing", runtime | more, archs=["gfx1100"]) == {(severity, ".")}


def test_a_compiler_without_the_runtime_serves_no_arch():
    assert found("arch-missing", {"bin/clang": PROGRAM}, archs=["gfx1100"]) == {("error", ".")}


@pytest.mark.parametrize(("folder", "entry"), [("lib", "$ORIGIN"), ("Lib", "$ORIGIN/../Lib")])
def test_the_run_path_in_a_fix_heeds_letter_case(folder, entry):
    files = {"lib/app": needing("libmine.so.1", program=True), f"{folder}/libmine.so.1": elf()}
    (finding,) = (each for each in verify(files).findings if each.check == "dll-unreachable")
    assert finding.fix.startswith(f"add {entry} to the run path of app;")


def test_programs_share_the_needs_of_a_library_that_they_all_load():
    program = needing("libmine.so.1", program=True, runpath="$ORIGIN")
    files = {"a": program, "b": program, "libmine.so.1": needing("libc.so.6")}
    first, second = Analysis(scan(tarball(files)), Rules()).graph.processes
    assert (first.needs[-1].source, first.needs[-1].name) == ("libmine.so.1", "libc.so.6")
    assert first.needs[-1] is second.needs[-1]


@pytest.mark.parametrize(
    ("more", "lends"),
    [({}, False), ({"libc.so.6": ["dlopen@GLIBC_2.34"]}, True), ({"libQt6Core.so.6": []}, True)],
)
def test_only_a_program_that_can_open_a_plugin_lends_to_it(more, lends):
    tree = {
        "bin/tool": elf(needs={"libf.so": [], **more}, program=True, rpath="$ORIGIN/../lib"),
        "bin/host": opener(),
        "lib/libf.so": elf(),
        "plugins/p.so": needing("libf.so"),
    }
    expected = set() if lends else {("warning", "lib/libf.so")}
    assert found("dll-", tree, '[dlls]\nexternal = ["libQt*"]') == expected


@pytest.mark.parametrize(
    ("library", "way", "is_found"),
    [
        ("p", "/../../p", False),
        ("p-1.data/data/lib", "/../data/lib", False),
        ("p", "/../lib/python3.12/site-packages/p", True),
        ("p-1.data/data/lib", "/../lib", True),
        ("p-1.data/scripts", "", True),
    ],
)
def test_run_path_of_a_wheels_script_starts_in_bin(library, way, is_found):
    script = needing("libf.so", program=True, runpath=f"$ORIGIN{way}")
    source = wheel({"p-1.data/scripts/m": script, f"{library}/libf.so": elf()})
    assert found("dll-", source) == (set() if is_found else {("error", f"{library}/libf.so")})


@pytest.mark.parametrize(("zeros", "expected"), [(4096, {("error", "liba.so")}), (64, set())])
def test_code_that_starts_with_a_page_of_zeros_is_damage(zeros, expected):
    library = elf(sections={".text": bytes(zeros) + b"\xc3" * 4096})
    assert found("unreadable-file", {"liba.so": library}) == expected
