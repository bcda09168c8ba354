"""Works out a tree's ROCm and HIP versions."""

from collections import defaultdict

from sdkverify.model import File, Inventory
from sdkverify.results import Versions
from sdkverify.rocm.layout import VERSION_FILES
from sdkverify.rocm.libraries import (
    HIP,
    MajorMinor,
    is_dll_of,
    is_runtime,
    major_in,
    major_minor,
    release_in,
)


def version_files(inventory: Inventory) -> dict[tuple[str, str], list[File]]:
    """Return the version files by product and prefix, the outermost prefix first."""
    stated = [file for file in inventory.files if file.version]
    groups = defaultdict(list)
    for product, pattern in VERSION_FILES:
        for file in stated:
            if found := pattern.fullmatch(file.path):
                groups[product, found[1]].append(file)
    return dict(sorted(groups.items(), key=lambda item: (item[0][1].count("/"), item[0])))


def stated_versions(inventory: Inventory) -> Versions:
    """Return the versions of the outermost prefix whose files state any."""
    groups = version_files(inventory)
    prefix = next((prefix for _, prefix in groups), "")
    stated = {key[0]: files[0].version for key, files in groups.items() if key[1] == prefix}
    return Versions(rocm=stated.get("rocm"), hip=stated.get("hip"))


def release_links(inventory: Inventory) -> dict[str, File]:
    """Return the links that state the release of a runtime whose own name does not.

    `deploy` adds one, since it copies libamdhip64.so.6.4.43484 as libamdhip64.so.6.
    """
    paths = (link.path for link in inventory.links if is_runtime(link.path))
    found = {path: inventory.find(path) for path in paths if release_in(path)}
    return {path: file for path, file in found.items() if file and not release_in(file.path)}


def release_of(file: File, inventory: Inventory) -> MajorMinor | None:
    """Return the HIP release of amdhip64 or hiprtc, by its version resource or else its name."""
    if not file.module or not is_runtime(file.path):
        return None
    links = (path for path, target in release_links(inventory).items() if target.path == file.path)
    named = filter(None, map(release_in, (file.path, *links)))
    return major_minor(file.module.version) or max(named, default=None)


def detect_versions(inventory: Inventory) -> Versions:
    """Return a tree's ROCm and HIP versions.

    With no file to state it, HIP's version is that of the newest runtime, else of hiprtc.
    """
    stated = stated_versions(inventory)
    found = [
        (is_dll_of(file.path, HIP), bool(module.version), release)
        for file, module in inventory.modules
        if (release := release_of(file, inventory))
    ]
    if stated.hip or not found:
        return stated
    major, minor = max(found)[2]
    return Versions(stated.rocm, f"{major}.{minor}")


def runtimes_in(inventory: Inventory) -> list[File]:
    """Return every amdhip64 that ships."""
    return [file for file, _ in inventory.modules if is_dll_of(file.path, HIP)]


def runtime_releases(inventory: Inventory, hip_version: str | None) -> dict[str, MajorMinor]:
    """Return the release of each amdhip64 for which it is known.

    The sources, in order, are the runtime itself, the nearest version file, and the tree's HIP
    version. The last counts only if its major version fits this runtime and no runtime of known
    release. If the files of a trimmed tree state an older version than `hip_version`, the older one
    is used, since that is what a later `verify` will see.
    """
    runtimes = runtimes_in(inventory)
    own = {f.path: release_of(f, inventory) or _stated_around(f, inventory) for f in runtimes}
    releases = {path: release for path, release in own.items() if release}
    taken = {release[0] for release in releases.values()}
    of_tree = list(filter(None, map(major_minor, (hip_version, detect_versions(inventory).hip))))
    for path in own.keys() - releases.keys():
        fitting = [each for each in of_tree if each[0] == major_in(path) and each[0] not in taken]
        if fitting:
            releases[path] = min(fitting)
    return releases


def _stated_around(runtime: File, inventory: Inventory) -> MajorMinor | None:
    """Return the release in the nearest HIP version file that can be this runtime's.

    A file is passed over if its major version is newer than the one in the runtime's name, or is
    that of another runtime in the tree.
    """
    major = major_in(runtime.path) or 0
    others = {major_in(file.path) for file in runtimes_in(inventory)} - {major}
    fold = inventory.platform.fold
    for (product, prefix), files in reversed(version_files(inventory).items()):
        if product == "hip" and fold(runtime.path).startswith(fold(prefix)):
            release = major_minor(files[0].version)
            if release and release[0] <= major and release[0] not in others:
                return release
    return None
