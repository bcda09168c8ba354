"""What the `build` probe asks of clang, with a runner that only pretends."""

import json
from pathlib import Path

import pytest

import sdkverify
from tests.probing.outcomes import detail, failures, statuses
from tests.support.build import pe
from tests.support.elf import elf
from tests.support.tree import Tree

PARTS = {"include/hip/hip_runtime.h": b"//", "lib/amdgcn/bitcode/ocml.bc": b"BC\xc0\xde"}


@pytest.fixture
def run(fake):
    return lambda tree, **options: sdkverify.verify(
        Tree(tree).directory(), run=True, runner=fake, **options
    )


def asked(*keys, arch="gfx1100"):
    request = json.loads(Path(f"build-{arch}.json").read_text())
    return [request[key] for key in keys]


def test_each_promised_arch_is_built_by_one_clang_of_a_folder(run):
    tree = {**PARTS, "bin/clang.exe": pe(), "bin/clang++.exe": pe(), "bin/clang-tidy.exe": pe()}
    assert statuses(run(tree, archs="gfx1151 gfx1201"), "build") == {
        ("clang.exe", "gfx1151"): "passed",
        ("clang.exe", "gfx1201"): "passed",
    }


def test_clang_is_asked_for_each_promised_arch(run):
    run({**PARTS, "bin/clang.exe": pe()}, archs="gfx1151 gfx1201")
    requests = [json.loads(path.read_text()) for path in Path().glob("build-*.json")]
    assert sorted(request["arch"] for request in requests) == ["gfx1151", "gfx1201"]


def test_with_no_promise_an_arch_that_has_its_device_library_is_built(run):
    tree = {**PARTS, "bin/clang.exe": pe(), "lib/amdgcn/bitcode/oclc_isa_version_942.bc": b"BC"}
    assert statuses(run(tree), "build") == {("clang.exe", "gfx942"): "passed"}


def test_a_nested_layout_has_its_headers_above_its_compiler(run):
    tree = Tree({"bin/clang.exe": pe(), "include/hip/hip_runtime.h": b"//"})
    tree |= {"lib/llvm/amdgcn/bitcode/ocml.bc": b"BC", "other/bitcode/ocml.bc": b"BC"}
    run(tree.move("bin/", "lib/llvm/bin/"))
    assert asked("root", "bitcode") == ["", "lib/llvm/amdgcn/bitcode"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["bin/clang-19"], [False, [6, 3]]),
        (["bin/clang-19", "bin/clang-offload-bundler-19"], [True, [6, 3]]),
        (["bin/clang"], [True, None]),
        (["lib/llvm/bin/clang-19"], [True, None]),
    ],
)
def test_only_a_compiler_packaged_alone_may_lack_bundler_and_version(
    run, monkeypatch, files, expected
):
    monkeypatch.setenv("FAKE_PLATFORM", "linux")
    programs = dict.fromkeys(files, elf(program=True))
    run({**PARTS, **programs, "lib/libamdhip64.so.6.3.1": elf(soname="libamdhip64.so.6")})
    assert asked("bundles", "version") == expected


@pytest.mark.parametrize(
    ("tree", "reason"),
    [
        ({**PARTS, "bin/a.dll": pe()}, "no clang ships"),
        ({"bin/clang.exe": pe()}, "no part of HIP ships with it"),
        ({**PARTS, "bin/clang.exe": pe(imports={"gone.dll": ["f"]})}, "gone.dll, which is missing"),
    ],
)
def test_what_would_prove_nothing_is_skipped(run, tree, reason):
    assert reason in detail(run(tree), "build", "")


def test_a_failure_is_a_finding_with_clangs_error(run, monkeypatch):
    monkeypatch.setenv("FAKE_BUILD", '{"failed": "error: no luck"}')
    (finding,) = failures(run({**PARTS, "bin/clang.exe": pe()}))
    assert finding.message == "cannot build a HIP kernel for gfx1100: error: no luck"


def test_a_missing_device_library_excuses_only_its_own_arch(run, monkeypatch):
    monkeypatch.setenv("FAKE_BUILD", '{"failed": "error: no luck"}')
    stems = ["ockl", "opencl", "oclc_wavefrontsize64_on", "oclc_wavefrontsize64_off"]
    bitcode = (f"lib/amdgcn/bitcode/{stem}.bc" for stem in (*stems, "oclc_isa_version_1150"))
    tree = {**PARTS, **dict.fromkeys(bitcode, b"BC"), "bin/clang.exe": pe()}
    tree["lib/clang/22/include/stddef.h"] = b"//"
    assert statuses(run(tree, archs="gfx1150 gfx1151"), "build") == {
        ("clang.exe", "gfx1150"): "failed",
        ("clang.exe", "gfx1151"): "skipped",
    }
