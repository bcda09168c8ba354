"""Several wheels as one release."""

import base64
import hashlib
import sys
from pathlib import Path

import pytest

import sdkverify
from sdkverify.analysis.wheels import WheelSet
from sdkverify.scan import scan
from tests.releases.support import found
from tests.support.build import ccob, pe, plain
from tests.support.elf import elf
from tests.support.judges import judge
from tests.support.tree import SDK, Tree, rules, summary

CORE = {"sdk/base.dll": pe(exports=["f"])}
USER = {"sdk/user.dll": pe(imports={"base.dll": ["f"]})}
LINUX = "py3-none-manylinux_2_28_x86_64"


def wheel(project, *requires, version="7.16", files=(), tag="py3-none-win_amd64"):
    """Write a wheel into the folder `wheels`."""
    info = f"{project}-{version}.dist-info"
    metadata = [f"Name: {project}", f"Version: {version}", "Description-Content-Type: text/plain"]
    metadata += (f"Requires-Dist: {each}" for each in requires)
    tree = Tree(files or {f"{project}/{project}.dll": pe()})
    tree.put(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *metadata, "", "Text.\n"]))
    tree.put(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
    record = ""
    for path, data in tree.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(data)}\n"
    tree.put(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    Path("wheels").mkdir(exist_ok=True)
    return tree.zip(root="").rename(f"wheels/{project}-{version}-{tag}.whl")


def companions(of):
    trees = {path.name: scan(path) for path in sorted(Path("wheels").iterdir())}
    return sorted(name.rpartition("-py3")[0] for name in WheelSet(trees).companions_of(of.name))


def pack(*wheels, **options):
    return sdkverify.pack(wheels, **{"archive": "wheel", "sidecars": False} | options)


def test_wheels_that_require_each_other_are_companions():
    wheels = wheel("core", files=CORE), wheel("libraries", "Core==7.16", files=USER)
    assert pack(*wheels, strict=True).ok
    assert sorted(path.name for path in Path("dist").iterdir()) == [each.name for each in wheels]
    assert found("dist") == set()


def test_others_are_not_and_then_none_is_published():
    result = pack(wheel("core", files=CORE), wheel("libraries", files=USER))
    assert {check for check, _ in summary(result, "error")} == {"dll-missing"}
    assert list(Path("dist").glob("*")) == []
    assert {check for check, _ in found("wheels")} == {"dll-missing"}


def test_a_companions_fault_is_reported_of_it_alone():
    core = wheel("core", files={"core/a.dll": pe()[:300]})
    wheel("libraries", "core")
    findings = sdkverify.verify("wheels").findings
    assert [f.archives for f in findings if f.check == "unreadable-file"] == [(core.name,)]


def test_pack_too_leaves_a_companions_files_to_it():
    # `other` is judged with its user, but without the extra that meets the user's need.
    user = wheel("user", "other", 'core; extra == "gpu"', files=USER)
    wheels = user, wheel("other"), wheel("core", files=CORE)
    assert found("wheels") == set()
    assert pack(*wheels, strict=True).ok


def test_a_trim_may_not_take_what_another_wheel_needs():
    core = wheel("core", files={**CORE, "sdk/more.dll": pe()})
    policy = rules('drop = [{ paths = ["sdk/base.dll"] }]')
    result = pack(core, wheel("libraries", "core", files=USER), rules=policy)
    assert ("dll-missing", "base.dll") in summary(result, "error")


PYTHON = {"tool/__init__.py": b"pass\n"}


@pytest.mark.parametrize(
    ("tag", "more", "passes"),
    [
        ("py3-none-any", {}, True),
        ("py3-none-win_amd64", {}, False),
        ("py3-none-any", {"tool/sdk.tar": b"x"}, False),
        ("py3-none-any", {"tool/a.dll": pe()}, False),
    ],
)
def test_a_wheel_of_only_python_may_ship_beside_others(tag, more, passes):
    kernels = {"core/kernels.co": ccob(plain("gfx1100"))}
    wheels = wheel("core", files=kernels), wheel("tool", files=PYTHON | more, tag=tag)
    options = {"archs": "gfx1100", "strict": True}
    assert sdkverify.verify("wheels", **options).ok == passes
    assert pack(*wheels, **options).ok == passes


def test_an_empty_zip_is_no_such_wheel():
    wheel("core")
    Tree().zip(root="").rename("wheels/tool-1-py3-none-any.whl")
    assert not sdkverify.verify("wheels").ok


@pytest.mark.skipif(sys.platform != "linux", reason="it runs ELF")
def test_run_passes_over_it():
    core = wheel("core", files={"core/liba.so": elf()}, tag=LINUX)
    wheels = core, wheel("tool", files=PYTHON, tag="py3-none-any")
    alone = sdkverify.verify(core, run=True).runs
    assert sdkverify.verify("wheels", run=True).runs == alone
    assert pack(*wheels, run=True).runs == alone


def test_from_is_refused_where_two_wheels_could_take_its_files():
    wheels = wheel("core", files=CORE), wheel("libraries", "core", files=USER)
    with pytest.raises(sdkverify.SdkVerifyError, match="pack the required wheel alone"):
        pack(*wheels, from_=SDK)
    tool = wheel("tool", "core", files=PYTHON, tag="py3-none-any")
    assert pack(wheels[0], tool, wheel("unrelated"), from_=SDK).ok


@pytest.mark.parametrize(("name", "passes"), [("PKG-INFO", True), ("README", False)])
def test_so_may_an_sdist(name, passes):
    wheel("core")
    Tree({**PYTHON, name: b"Name: core\n"}).tar().rename("wheels/core-7.16.tar.gz")
    assert sdkverify.verify("wheels", strict=True).ok == passes


def test_a_release_of_only_python_was_not_examined():
    for project in ("one", "two"):
        wheel(project, files=PYTHON, tag="py3-none-any")
    assert summary(sdkverify.verify("wheels"), "error") == {("nothing-examined", ".")}


def test_no_sidecars_removes_the_stale_ones():
    core = wheel("core")
    pack(core, sidecars=True)
    pack(core, level=1)
    assert [path.name for path in Path("dist").iterdir()] == [core.name]


def test_only_wheels_are_packed_several_at_once():
    with pytest.raises(sdkverify.SdkVerifyError, match="--archive wheel"):
        pack(wheel("a"), wheel("b"), archive="zip")


@pytest.mark.judge
def test_twine_accepts_the_folder():
    pack(wheel("core", files=CORE), wheel("libraries", "core==7.16", files=USER))
    assert judge("twine")("check", "--strict", *Path("dist").iterdir()).count("PASSED") == 2


def test_an_older_device_wheel_among_newer_wheels():
    device = wheel("device", version="7.15")
    sdk = wheel("sdk", 'device==7.16; extra == "gfx1151"')
    assert found("wheels") == {("version-mismatch", device.name)}
    assert summary(pack(sdk, device)) == {("version-mismatch", device.name)}
    assert list(Path("dist").glob("*")) == []


def test_an_older_device_wheel_that_pins_the_others():
    wheel("device", "core==7.15", version="7.15")
    core = wheel("core")
    assert found("wheels") == {("version-mismatch", core.name)}


@pytest.mark.parametrize(
    ("requires", "tags", "version", "passes"),
    [
        (["core>=7"], {}, "7.17a1", True),
        (["absent==1", "not a requirement"], {}, "7.15", True),
        (["sdk==1"], {}, "7.15", True),
        (["core==7.16"], {"core": LINUX}, "7.15", True),
        (["core==7.16"], {"core": "py3-none-any", "sdk": LINUX}, "7.15", False),
        (["core==7.16"], {"core": "cp311-cp311-any", "sdk": "cp312-cp312-any"}, "7.15", True),
        (["core==7.16"], {"core": "cp311-abi3-any", "sdk": "cp312-cp312-any"}, "7.15", False),
        (['core==7.16; sys_platform == "linux"'], {}, "7.15", True),
        (['core==7.16; platform_system == "Windows"'], {}, "7.15", False),
        (['core==7.16; os_name == "nt"'], {"core": LINUX, "sdk": LINUX}, "7.15", True),
        (['core==7.16; os_name == "posix"'], {"sdk": "py3-none-any"}, "7.15", False),
        (['core==7.16; python_version < "3"'], {}, "7.15", False),
    ],
)
def test_which_pins_count(requires, tags, version, passes):
    wheel("sdk", *requires, tag=tags.get("sdk", "py3-none-win_amd64"))
    wheel("core", version=version, tag=tags.get("core", "py3-none-win_amd64"))
    assert ("version-mismatch" not in {check for check, _ in found("wheels")}) == passes


def test_of_two_builds_the_one_that_fits_counts():
    sdk = wheel("sdk", "core==7.16")
    wheel("core", version="7.15")
    wheel("core")
    assert found("wheels") == set()
    assert companions(sdk) == ["core-7.16"]


def test_a_device_wheel_goes_with_its_user_but_not_with_the_other_devices():
    sdk = wheel("sdk", "libraries", 'one; extra == "one"', 'two; extra == "two"')
    one, _ = wheel("one"), wheel("two")
    wheel("libraries", "core")
    wheel("core")
    assert companions(one) == ["core-7.16", "libraries-7.16", "sdk-7.16"]
    assert companions(sdk) == ["core-7.16", "libraries-7.16", "one-7.16", "two-7.16"]


def test_one_user_of_each_project_and_of_this_system_is_a_companion():
    core = wheel("core")
    wheel("sdk", "core", version="1")
    wheel("sdk", "core", version="2")
    wheel("other", "core", tag=LINUX)
    assert companions(core) == ["sdk-1"]


def test_a_name_that_pip_refuses_has_no_companions():
    wheel("core")
    assert companions(wheel("sdk", "core").rename("wheels/sdk.whl")) == []
