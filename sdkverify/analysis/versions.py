"""Which ROCm and HIP version a tree is."""

from collections import defaultdict

from sdkverify.model import File, Inventory
from sdkverify.results import Versions
from sdkverify.rocm.layout import VERSION_FILES
from sdkverify.rocm.libraries import (
    HIP,
    Release,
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


def release_of(file: File) -> Release | None:
    """Return the HIP release of amdhip64 or hiprtc, by its version resource or else its suffix."""
    if not file.module or not is_runtime(file.path):
        return None
    return major_minor(file.module.version) or release_in(file.path)


def detect_versions(inventory: Inventory) -> Versions:
    """Return a tree's ROCm and HIP versions.

    With no file to state it, HIP's version is that of the newest runtime, else of hiprtc.
    """
    stated = stated_versions(inventory)
    found = [
        (is_dll_of(file.path, HIP), bool(module.version), release)
        for file, module in inventory.modules
        if (release := release_of(file))
    ]
    if stated.hip or not found:
        return stated
    major, minor = max(found)[2]
    return Versions(stated.rocm, f"{major}.{minor}")


def runtimes_in(inventory: Inventory) -> list[File]:
    """Return every amdhip64 that ships."""
    return [file for file, _ in inventory.modules if is_dll_of(file.path, HIP)]


def runtime_releases(inventory: Inventory, stated: str | None = None) -> dict[str, Release]:
    """The release of each amdhip64 for which it is known: its own, or else the tree's."""
    runtimes = runtimes_in(inventory)
    of_tree = major_minor(stated or detect_versions(inventory).hip)
    is_alone = len({major_in(file.path) for file in runtimes}) == 1
    releases = {}
    for file in runtimes:
        fits = of_tree and (is_alone or of_tree[0] == major_in(file.path))
        if release := release_of(file) or (of_tree if fits else None):
            releases[file.path] = release
    return releases
