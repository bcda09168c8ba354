"""Real Linux releases have the findings that are true of them, and auditwheel agrees on glibc."""

import functools
import importlib.util
import json
import re
import sys
from pathlib import Path

import pytest

import sdkverify
from sdkverify.rocm import linux
from tests.support import real
from tests.support.judges import judge, unavailable
from tests.support.tree import Tree, summary

pytestmark = [
    pytest.mark.judge,
    pytest.mark.skipif(sys.platform != "linux", reason="auditwheel runs only on Linux"),
]

FINDINGS = {
    "cyllama": set(),
    "ftllm": {("platform-floor", "error"), ("platform-floor", "warning")},
    "cupy": {("platform-floor", "warning"), ("runpath", "warning")},
    "openmm": {("dll-missing", "error"), ("dll-unreachable", "warning")},  # another wheel's
    "onnxruntime": {("exec-stack", "error"), ("platform-floor", "warning"), ("runpath", "warning")},
}


def auditwheel_floor(wheel):
    """Return the highest GLIBC and GLIBCXX among the versions that auditwheel lists."""
    report = judge("auditwheel")("show", wheel)

    def highest(family):
        versions = re.findall(rf"'{family}_([\d.]+)'", report)
        return max(versions, key=linux.parse_version, default=None)

    return highest("GLIBC"), highest("GLIBCXX")


@pytest.mark.parametrize("name", FINDINGS)
def test_findings_of_a_public_wheel(name):
    findings = (
        each for each in sdkverify.verify(real.wheel(name)).findings if each.severity != "note"
    )
    assert {(each.check, each.severity) for each in findings} == FINDINGS[name]


@pytest.mark.parametrize("name", ["ftllm", "onnxruntime"])
def test_floor_of_a_public_wheel_is_auditwheels(name):
    floor = sdkverify.inspect(real.wheel(name)).floor
    assert (floor.glibc, floor.glibcxx) == auditwheel_floor(real.wheel(name))


SOURCES = {
    "old": "#include <stdio.h>\nvoid *use = (void *)puts;",
    "2.25": "#include <sys/random.h>\nvoid *use = (void *)getrandom;",
    "2.34": "#include <dlfcn.h>\nvoid *use = (void *)dlopen;",
    "c++": "#include <filesystem>\nauto use() { return std::filesystem::current_path(); }",
}


def compiled_wheel(library, glibc):
    tag = f"py3-none-manylinux_{glibc[0]}_{glibc[1]}_x86_64"
    tree = Tree({"p/a.so": library}).put("p-1.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
    tree.put("p-1.dist-info/RECORD", "".join(f"{path},,\n" for path in tree))
    return tree.zip(root="").rename(f"p-1-{tag}.whl")


@pytest.mark.parametrize("source", SOURCES)
def test_tag_is_untrue_exactly_below_the_one_that_auditwheel_gives(source):
    judge("g++")("-std=c++17", "-shared", "-fPIC", "-xc++", "-", "-oa.so", input=SOURCES[source])
    library = Path("a.so").read_bytes()
    report = " ".join(judge("auditwheel")("show", compiled_wheel(library, (2, 5))).split())
    given = linux.glibc_of_tags(re.findall(r'following platform tag: "(\w+)"', report))
    for glibc in (2, 5), (2, 17), (2, 24), (2, 28), (2, 31), (2, 34), (2, 35):
        findings = sdkverify.verify(compiled_wheel(library, glibc)).findings
        assert any(each.check == "platform-floor" for each in findings) == (glibc < given), glibc


def manylinux_policies():
    package = importlib.util.find_spec("auditwheel") or unavailable("auditwheel is not installed")
    text = (Path(package.origin).parent / "policy/manylinux-policy.json").read_bytes()
    return [policy for policy in json.loads(text) if policy["name"] != "linux"]


@pytest.mark.parametrize("family", linux.VERSION_FAMILIES)
def test_versions_of_each_tag_are_auditwheels(family):
    policies = manylinux_policies()
    allowed = {
        linux.glibc_of_tags([f"{policy['name']}_x86_64"]): {
            f"{family}_{version}" for version in policy["symbol_versions"]["x86_64"][family]
        }
        for policy in policies
    }
    known = set().union(*allowed.values())
    for glibc, theirs in allowed.items():
        limit = linux.highest_allowed(glibc, family)
        assert limit or not theirs or glibc > (2, 41)
        if limit:
            assert {name for name in known if linux.highest([name], family) <= limit} == theirs


def test_system_libraries_are_auditwheels():
    allowed = {name for policy in manylinux_policies() for name in policy["lib_whitelist"]}
    assert [name for name in allowed if not linux.is_system(name)] == []


@functools.cache
def rocm_findings():
    return summary(sdkverify.verify(real.linux_rocm()))


def test_condas_hip_has_no_fault_in_loading():
    """Its packages are pinned but not their dependencies, whose other faults come and go."""
    checks = ("dll-", "runpath", "exec-stack", "runtime-", "unreadable-file", "bundle-")
    assert {each for each in rocm_findings() if each[0].startswith(checks)} == set()


def test_condas_hip_lacks_its_cmake_config():
    assert ("cmake-target", "lib/cmake/hip") in rocm_findings()
    assert not (real.linux_rocm() / "lib/cmake/hip/hip-config.cmake").exists()


def test_condas_hip_resolves_as_ldd_does():
    root = real.linux_rocm().resolve()
    runtime = (root / "lib/libamdhip64.so.6").resolve()
    listed = re.findall(r"(\S+) => (/\S+)", judge("ldd")(runtime, env={}))
    resolved = {name: Path(path).resolve() for name, path in listed}
    shipped = {name: path for name, path in resolved.items() if path.is_relative_to(root)}
    files = {runtime, *shipped.values()}
    rows = (row for row in sdkverify.dlls(root).modules if root / row.path in files)
    needs = (need for row in rows for need in row.needs if need.resolved and need.how == "import")
    assert {need.name: root / need.resolved for need in needs} == shipped


def test_public_wheel_finds_condas_hip_but_no_hipblas_there():
    result = sdkverify.verify(real.wheel("ftllm"), with_=[real.linux_rocm()])
    assert ("dll-missing", "libhipblas.so.2") in summary(result)
    assert ("dll-missing", "libamdhip64.so.6") not in summary(result)
