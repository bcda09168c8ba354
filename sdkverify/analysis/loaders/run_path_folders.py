"""Says which of a tree's folders the entries of a Linux run path name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property

from sdkverify.model import Inventory
from sdkverify.rocm import linux
from sdkverify.rocm.layout import in_site_packages, wheel_metadata

ORIGIN = re.compile(r"\$ORIGIN(?!\w)|\$\{ORIGIN\}")
WHEEL_SCRIPTS = re.compile(r"([^/]+-[^/]+\.data)/scripts(?=/|$)")
_SITE_PACKAGES = re.compile(r"lib(?:64)?/python[^/]+/site-packages(?:/|$)")


class RunPaths:
    """Turns the entries of run paths into folders of one tree."""

    def __init__(self, tree: Inventory) -> None:
        self._tree = tree
        self._folders_of = cache(self._look_up)  # each process asks again for each of its modules
        # pip moves a wheel's .data/platlib and .data/purelib up, and merges them with the rest.
        self._moved_to = defaultdict[str, list[str]](list)
        for folder in sorted(tree.folders):
            if _once_installed(folder) != folder:
                self._moved_to[_once_installed(folder)].append(folder)

    @cached_property
    def multiarch_folders(self) -> list[str]:
        """The folders that will be the system's, such as usr/lib/x86_64-linux-gnu.

        A tree with one is installed over / or over /usr, unless it is a wheel or an AppDir that no
        script starts. Meson also gives that name to the lib/ of an application that can lie
        anywhere, and whose modules then find it from $ORIGIN.
        """
        folders = sorted(filter(linux.is_multiarch_folder, self._tree.folders))
        if not folders or wheel_metadata(self._tree.paths) or "AppRun" in self._tree.aliases:
            return []
        if self._tree.has_folder("usr") or self._tree.root == "usr":
            return folders
        for file, module in self._tree.modules:
            if not any(file.path.startswith(f"{folder}/") for folder in folders):
                entries = filter(ORIGIN.match, module.run_path)
                if not set(folders).isdisjoint(self.folders_of(entries, file.folder)):
                    return []
        return folders

    def folders_of(self, entries: Iterable[str], origin: str) -> tuple[str, ...]:
        """Return the folders that some entries name, for a module found in the folder `origin`."""
        return tuple(folder for entry in entries for folder in self._folders_of(entry, origin))

    def _look_up(self, entry: str, origin: str) -> list[str]:
        """Return the folders that one entry names."""
        if entry.startswith("/usr/") and self.multiarch_folders:
            with_and_without_usr = entry.removeprefix("/"), entry.removeprefix("/usr/")
            return list(filter(self._tree.has_folder, with_and_without_usr))
        start = ORIGIN.match(entry)
        if not start:
            return []
        origin, rest = _once_installed(origin), entry[start.end() :]
        if not origin and rest and not rest.startswith("/"):  # a sibling of the tree's root
            return []
        folder = self._follow(_as_in_wheel(origin, rest))
        if folder is None or _once_installed(folder) != folder:  # it is gone once pip has moved it
            return []
        return [folder, *self._moved_to.get(folder, ())]

    def _follow(self, path: str) -> str | None:
        """Return where a path leads. As in the kernel, `..` leads only out of a folder."""
        parts = path.split("/")
        for count, part in enumerate(parts):
            if part == "..":
                folder = self._tree.resolve("/".join(parts[:count]))
                if folder is None or not (
                    self._tree.has_folder(folder) or folder in self._moved_to
                ):
                    return None
        return self._tree.resolve(path)


def _as_in_wheel(origin: str, rest: str) -> str:
    """Join $ORIGIN and what follows it. For a wheel's script, the way starts in pip's bin/."""
    scripts = WHEEL_SCRIPTS.match(origin)
    if not scripts:
        return origin + rest
    path = posixpath.normpath(f"bin{origin[scripts.end() :]}{rest}")
    if packages := _SITE_PACKAGES.match(path):
        return path[packages.end() :]
    if path.startswith(".."):  # out of the environment, and so out of the tree
        return ".."
    return scripts[0] + path[3:] if f"{path}/".startswith("bin/") else f"{scripts[1]}/data/{path}"


def _once_installed(folder: str) -> str:
    """Return where pip puts a wheel's folder. Any other folder stays where it is."""
    return in_site_packages(f"{folder}/").removesuffix("/")
