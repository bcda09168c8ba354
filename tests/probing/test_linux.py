"""ld.so itself, on tiny libraries that gcc makes."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail, eventually, failures, is_alive, statuses
from tests.support.judges import judge
from tests.support.tree import rules

pytestmark = [pytest.mark.judge, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]

TREE = Path("my trée 火")
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("dlfcn", "stdio", "stdlib", "unistd"))


def library(path, start="", *options, source=""):
    """Make a library that runs the C statements `start` as it is loaded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = f"{HEADERS}{source}\n__attribute__((constructor)) static void start(void) {{ {start} }}"
    flags = ["-w", "-shared", "-fPIC", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path]
    judge("gcc")("-xc", "-", "-xnone", *flags, *options, input=text)
    return path


def verify(**options):
    return sdkverify.verify(TREE, run=True, **options)


def test_a_library_that_cannot_start_is_caught():
    good = library(TREE / "lib/libgood.so.1")
    library(TREE / "plugins/libuser.so", "", good, "-Wl,-rpath,$ORIGIN/../lib")
    library(TREE / "lib/libcrashes.so", "*(volatile int *)0 = 1;")
    library(TREE / "lib/libexits.so", "exit(0);")
    library(TREE / "lib/libunbound.so", "nowhere();", source="void nowhere(void);")
    (TREE / "lib/libscript.so").write_text("INPUT(libgood.so.1)")
    result = verify()
    assert statuses(result, "load") == {
        **dict.fromkeys(["libgood.so.1", "libuser.so"], "passed"),
        **dict.fromkeys(["libcrashes.so", "libexits.so", "libunbound.so"], "failed"),
    }
    assert detail(result, "load", "libcrashes.so") == "it crashed (Segmentation fault)"
    assert detail(result, "load", "libunbound.so") == "lib/libunbound.so: undefined symbol: nowhere"


def test_what_only_its_own_program_can_load_is_skipped():
    library(TREE / "libcore.so", source="void core(void) {}")
    library(TREE / "libplugin.so", "core();", source="void core(void);")
    library(TREE / "extension.so", "PyOther();", source="void PyOther(void);")
    library(TREE / "libasan.so.8", "abort();")
    library(TREE / "libutil.so.1", "abort();")
    found = statuses(verify(), "load")
    assert found.pop("libcore.so") == "passed"
    assert list(found.values()) == ["skipped"] * 4


def test_a_library_that_this_machine_lacks_is_a_skip():
    library(TREE / "libuser.so", "", library(Path("elsewhere/libnuma.so.99")))
    assert detail(verify(), "load", "") == "it needs libnuma.so.99, which this machine lacks"


def test_a_version_that_this_machine_lacks_is_a_skip():
    Path("versions").write_text("GCC_99 { f; };")
    script = "-Wl,--version-script,versions"
    newer = library(Path("elsewhere/libgcc_s.so.1"), "", script, source="void f(void) {}")
    library(TREE / "libuser.so", "f();", newer, source="void f(void);")
    assert detail(verify(), "load", "") == "it needs a newer libgcc_s.so.1 than this machine has"


def test_the_hosts_variables_do_not_reach_a_library(monkeypatch):
    lent = library(Path("host/liblent.so").absolute())
    names = ["LD_PRELOAD", "ROCM_PATH", "HIP_PATH", "AMD_COMGR_CACHE_DIR"]
    seen = " || ".join(f'getenv("{name}")' for name in names)
    library(TREE / "libpicky.so", f'if ({seen} || dlopen("liblent.so", RTLD_NOW)) abort();')
    for name in names:
        monkeypatch.setenv(name, str(lent))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(lent.parent))
    assert statuses(verify(), "load") == {"libpicky.so": "passed"}


def test_dlls_search_is_the_library_path():
    library(TREE / "lib/liblate.so")
    library(TREE / "libuser.so", 'if (!dlopen("liblate.so", RTLD_NOW)) abort();')
    assert statuses(verify(), "load")["libuser.so"] == "failed"
    assert verify(rules=rules('dlls.search = ["lib"]')).ok


def test_a_library_gets_the_run_path_that_it_inherits():
    middle = library(TREE / "lib/libmiddle.so", "", library(TREE / "deep/libdeep.so"))
    rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib:$ORIGIN/deep"
    library(TREE / "libtop.so", "", middle, rpath)
    assert set(statuses(verify(), "load").values()) == {"passed"}


def test_a_rocm_library_from_outside_fails_unless_it_is_external():
    theirs = library(Path("machine/libamdhip64.so.7").absolute())
    library(TREE / "libtakes.so", f'dlopen("{theirs}", RTLD_NOW);')
    (finding,) = failures(verify())
    assert "libamdhip64.so.7 was loaded from outside the tree" in finding.message
    assert verify(external="libamdhip64*").ok


def test_the_machines_rocm_may_bring_what_the_tree_does_not_ship():
    hsa = library(Path("machine/libhsa-runtime64.so.1").absolute())
    rpath = f"-Wl,-rpath,{hsa.parent}"
    library(
        TREE / "libuser.so", "", library(hsa.with_name("libamdhip64.so.7"), "", hsa, rpath), rpath
    )
    assert statuses(verify(), "load") == {"libuser.so": "passed"}
    shutil.copy(hsa, TREE)
    assert statuses(verify(), "load")["libuser.so"] == "failed"


def test_pythons_run_path_lends_nothing():
    """Conda's Python has a DT_RPATH, which every library in its process inherits."""
    shared = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    if ".so" not in shared.name or not shared.exists():
        pytest.skip("this Python has no shared library")
    library(TREE / "libuser.so", "", library(Path("conda/lib/libnuma.so.99")))
    library(TREE / "libplain.so", "", "-l:libgcc_s.so.1")
    library(Path("conda/lib/libgcc_s.so.1"), "abort();")
    standard = Path(sysconfig.get_path("stdlib"))
    Path("conda/lib", standard.name).symlink_to(standard)
    source = "int Py_BytesMain(int, char **); int main(int n, char **v) { Py_BytesMain(n, v); }"
    rpath = f"-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib:{shared.parent}"
    judge("gcc")("-xc", "-", "-xnone", shared, rpath, "-o", "conda/python", input=source)
    found = statuses(verify(runner="conda/python"), "load")
    assert found == {"libuser.so": "skipped", "libplain.so": "passed"}


def test_a_python_that_needs_the_hosts_library_path_still_starts(monkeypatch):
    """In a container, that is how setup-python's builds find libpython."""
    shared = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    if ".so" not in shared.name or not shared.exists():
        pytest.skip("this Python has no shared library")
    own, other = library(Path("cache/lib/libown.so")), library(Path("cache/lib/libother.so"))
    library(TREE / "libplain.so")
    library(TREE / "libpicky.so", f'if (dlopen("{other.name}", RTLD_NOW)) abort();')
    standard = Path(sysconfig.get_path("stdlib"))
    Path("cache/lib", standard.name).symlink_to(standard)
    source = "int Py_BytesMain(int, char **); int main(int n, char **v) { Py_BytesMain(n, v); }"
    flags = f"-Wl,--no-as-needed,-rpath,{shared.parent}"
    judge("gcc")("-xc", "-", "-xnone", flags, shared, own, "-o", "cache/python", input=source)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(own.parent.absolute()))
    found = statuses(verify(runner="cache/python"), "load")
    assert found == {"libpicky.so": "passed", "libplain.so": "passed"}


@pytest.mark.parametrize(
    ("end", "verdict"), [("for (;;) pause();", "no answer in 3 s"), ("abort();", "Aborted")]
)
def test_no_descendant_survives_a_hang_or_a_crash(monkeypatch, end, verdict):
    monkeypatch.setenv("SDKVERIFY_RUN_TIMEOUT", "3")
    log = Path("pid").absolute()
    daemon = "int pid = fork(); if (!pid) { setsid(); sleep(100); _exit(0); }"
    note = f'FILE *log = fopen("{log}", "w"); fprintf(log, "%d", pid); fclose(log);'
    library(TREE / "libdaemon.so", f"{daemon} {note} usleep(100000); {end}")
    assert verdict in failures(verify())[0].message
    assert eventually(lambda: not is_alive(int(log.read_text())))


@pytest.mark.parametrize("name", ["liblzma.so.5", "libbz2.so.1.0", "libcrypto.so.3"])
def test_a_library_of_the_runners_python_does_not_stand_in_for_the_trees(name):
    own = library(TREE / "lib" / name, source="void f(void) {}")
    library(TREE / "libuser.so", "f();", own, "-Wl,-rpath,$ORIGIN/lib", source="void f(void);")
    assert statuses(verify(), "load") == {name: "passed", "libuser.so": "passed"}


def user_of_another_libffi(*options):
    """A library that gets the tree's libffi from its program's run path. ctypes needs its own."""
    ffi = library(TREE / "lib/libffi.so.8", "", *options, source="void other(void) {}")
    library(TREE / "lib/libouter.so", "other();", ffi, source="void other(void);")
    return verify(rules=rules('dlls.search = ["lib"]'))


def test_the_runner_keeps_its_own_libffi():
    assert statuses(user_of_another_libffi(), "load")["libouter.so"] == "passed"


def test_a_version_that_the_runners_libffi_lacks_is_no_failure():
    Path("versions").write_text("LIBFFI_99 { other; };")
    assert not failures(user_of_another_libffi("-Wl,--version-script,versions"))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("hiprtcCompileProgram", "libamdhip64.so.6 does not export hiprtcCreateProgram"),
        ("hipMalloc", "no hiprtc ships"),
    ],
)
def test_hiprtc_may_be_inside_the_runtime(function, expected):
    library(TREE / "lib/libamdhip64.so.6", source=f"void {function}(void) {{}}")
    assert [run.detail for run in verify().runs if run.probe == "compile"] == [expected]
