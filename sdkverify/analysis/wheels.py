"""Works out which wheels of a release require each other, as pip would see it."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from sdkverify.base.names import name_of
from sdkverify.model import File, Inventory
from sdkverify.rocm.layout import wheel_metadata
from sdkverify.rocm.libraries import is_rocm_library, loads_code_from_memory

if TYPE_CHECKING:  # its imports would slow every start
    from packaging.requirements import Requirement
    from packaging.tags import Tag
    from packaging.version import Version

# What each system answers to the markers of a requirement.
_WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"}
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
_OPERATORS = {"and", "or", "not", "in"}


class ReleasedWheel(NamedTuple):
    """A wheel of the release: its path there, and what its name and its metadata say."""

    path: str
    project: str
    version: "Version"
    tags: frozenset["Tag"]
    requires: Mapping[str, "Requirement"]


class UnmetPin(NamedTuple):
    """A wheel's requirement that the release's own build of that project does not meet."""

    wheel: ReleasedWheel
    requirement: "Requirement"
    offered: ReleasedWheel


class WheelSet:
    """The wheels among some trees. One whose name pip would refuse is left out."""

    def __init__(self, trees: Mapping[str, Inventory]) -> None:
        wheels = (_read(path, tree) for path, tree in trees.items() if path.endswith(".whl"))
        self._wheels = {wheel.path: wheel for wheel in wheels if wheel}

    def companions_of(self, path: str) -> list[str]:
        """Return the wheels that pip installs with this one.

        Those are the wheels that require it, and all that it or they require in turn.
        """
        if path not in self._wheels:
            return []
        own = self._wheels[path]
        found = [own]
        for other in self._wheels.values():
            is_first_of_its_project = other.project not in [each.project for each in found]
            if own.project in other.requires and _fit(own, other) and is_first_of_its_project:
                found.append(other)
        users = found[1:]
        for wheel in found:
            for project, requirement in wheel.requires.items():
                # A user's extras are its other device wheels, which nobody installs with this one.
                is_wanted = wheel not in users or "extra" not in str(requirement.marker)
                if is_wanted and project not in [each.project for each in found]:
                    found += self._builds(project, wheel, own)[:1]
        return [wheel.path for wheel in found[1:]]

    def unmet_pins(self) -> Iterator[UnmetPin]:
        """Yield each requirement of which the release has a build, but none that meets it."""
        for wheel in self._wheels.values():
            for project, requirement in wheel.requires.items():
                best = self._builds(project, wheel, wheel)[:1] if project != wheel.project else []
                if best and not _meets(best[0], requirement):
                    yield UnmetPin(wheel, requirement, best[0])

    def _builds(
        self, project: str, user: ReleasedWheel, beside: ReleasedWheel
    ) -> list[ReleasedWheel]:
        """Return the wheels of a project that fit the system and the Python of `beside`.

        Those whose version `user` accepts come first.
        """
        builds = (w for w in self._wheels.values() if w.project == project and _fit(w, beside))
        return sorted(builds, key=lambda wheel: not _meets(wheel, user.requires[project]))


def own_metadata(tree: Inventory) -> list[File]:
    """Return a wheel's METADATA, but not that of a package which it or an application embeds."""
    is_wheel = tree.name.lower().endswith(".whl") or wheel_metadata(f.path for f in tree.files)
    files = tree.named("METADATA") if is_wheel else []
    return [file for file in files if re.fullmatch(r"[^/]+\.dist-info", file.folder)]


def has_own_compiler(tree: Inventory) -> bool:
    """Say whether a wheel seems to make its kernels at run time, without hiprtc.

    Such a wheel ships the bitcode that a compiler links, or hands HIP code from memory.
    """
    own = (module for file, module in tree.modules if not is_rocm_library(file.path))
    return bool(own_metadata(tree)) and (
        bool(tree.named("ocml.bc"))
        or any(loads_code_from_memory(module.imported_symbols) for module in own)
    )


def is_only_python(tree: Inventory) -> bool:
    """Say whether an archive is an sdist or a wheel for any system, and has no binaries.

    An sdist may hold other archives, as test data. In a wheel those are where binaries hide.
    """
    if any(file.module or file.bundles for file in tree.files):
        return False
    if tree.name.endswith("-none-any.whl"):
        return bool(own_metadata(tree)) and not any(file.is_archive for file in tree.files)
    return tree.kind == "tar" and tree.find("PKG-INFO") is not None


def _meets(wheel: ReleasedWheel, requirement: "Requirement") -> bool:
    return requirement.specifier.contains(wheel.version, prereleases=True)


def _fit(one: ReleasedWheel, other: ReleasedWheel) -> bool:
    """Say whether two wheels can be installed on the same system and in the same Python."""

    def agree(a: "Tag", b: "Tag") -> bool:
        systems = {"linux" in tag.platform for tag in (a, b) if tag.platform != "any"}
        abis = {a.abi, b.abi} - {"none", "abi3"}
        return len(systems) <= 1 and len(abis) <= 1

    return any(agree(a, b) for a in one.tags for b in other.tags)


def _applies(requirement: "Requirement", tags: frozenset["Tag"]) -> bool:
    """Say whether a requirement can hold on a wheel's system.

    Only a marker that asks for nothing but the system is evaluated, as the host would answer
    any other question.
    """
    marker = requirement.marker
    asked = set(re.findall(r"\w+", re.sub(r'"[^"]*"', "", str(marker)))) - _OPERATORS
    if not marker or not asked <= _WINDOWS.keys():
        return True
    try:
        return any(marker.evaluate(system) for tag in tags for system in _systems_of(tag))
    except ValueError:  # a comparison that has no meaning
        return True


def _systems_of(tag: "Tag") -> list[dict[str, str]]:
    if tag.platform.startswith("win"):
        return [_WINDOWS]
    return [_LINUX] if "linux" in tag.platform else [_WINDOWS, _LINUX]


def _read(path: str, tree: Inventory) -> ReleasedWheel | None:
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name, parse_wheel_filename

    try:
        project, version, _, tags = parse_wheel_filename(name_of(path))
    except ValueError:
        return None
    requires = {}
    for text in (text for file in own_metadata(tree) for text in file.requires):
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        if _applies(requirement, tags):
            requires[str(canonicalize_name(requirement.name))] = requirement
    return ReleasedWheel(path, project, version, tags, requires)
