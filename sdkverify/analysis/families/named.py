"""Turns the names among a module's strings into needs.

A string is evidence, not proof. So such a need is never missing, and its library does not count as
loaded. `deploy` takes the file, and a trim that drops it gets a warning.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.families.taught import Taught
from sdkverify.analysis.loaders import Search
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names
from sdkverify.model import File, Inventory, Module
from sdkverify.policy.rules import Rules
from sdkverify.rocm import libraries, linux, windows
from sdkverify.rocm.archs import known_archs_in_path


class Named(Family):
    """Finds what each module's strings lead to. A rule wins over a string, and so do the families
    that have `claimed` files."""

    def __init__(
        self, tree: Inventory, rules: Rules, taught: Taught, claimed: Collection[str]
    ) -> None:
        super().__init__(tree, rules)
        self._taught, self._claimed = taught, claimed

    def libraries_of(self, file: File, module: Module, search: Search) -> Iterator[Need]:
        """Yield the need for each library that a module names, as the loader would look for it."""
        for name in module.named_libraries:
            if _may_be_opened(name, file, module) and not self._taught.excuses(file, name):
                yield search.find(file, "named", name)._replace(anchor=file.path)

    @cached_property
    def _folders(self) -> list[tuple[File, str, dict[str, File]]]:
        """Each folder that a module names, with the module and the files that are left to it."""
        found = []
        for file, module in self.tree.modules:
            for folder in named_folders(self.tree, file, module):
                taken = {file.path, *self._taught.covered(file)}
                below = self.files_below(folder).items()
                left = {
                    p: f for p, f in below if f.path not in taken and f.path not in self._claimed
                }
                found.append((file, folder, left))
        return found

    def needs(self) -> Iterator[Need]:
        for file, folder, files in self._folders:
            if files:
                links = self.links_among({names.join(folder, p): f for p, f in files.items()})
                need = file_need(file.path, "named-data", folder, paths_of(files.values()))
                yield need._replace(links=links)
        for file, module in self.tree.modules:  # a stub names the program that it stands for
            for path in module.named_paths if file.is_exe else ():
                path = names.join(file.folder, path)
                if (program := self.tree.find(path)) and program.is_exe and program is not file:
                    yield file_need(file.path, "named-data", path, (program.path,))

    def arch_files(self) -> Iterator[ArchFile]:
        for module, _, files in self._folders:
            for path, file in files.items():
                if archs := known_archs_in_path(path):
                    library = "" if file.bundles else libraries.library_of(module.path)
                    yield ArchFile(file, archs, library)


def named_folders(tree: Inventory, file: File, module: Module) -> list[str]:
    """Return the folders that a module's paths lead to, from its own folder or else from the one
    above. One that holds the module itself is where it is installed, and no data of its own."""
    found = []
    library = libraries.library_of(module.soname or file.path)
    for path in (path for path in module.named_paths if library in path.lower()):
        places = (names.join(file.folder, up, path) for up in ("", ".."))
        folder = next((each for each in places if each and tree.has_folder(each)), None)
        if folder and not tree.platform.fold(file.path).startswith(
            tree.platform.fold(f"{folder}/")
        ):
            found.append(folder)
    return list(dict.fromkeys(found))


def _may_be_opened(name: str, file: File, module: Module) -> bool:
    """Say whether a library's name among a module's strings may be there to be opened.

    The system's own need not ship. A compiler has names for its linker's command line. A DLL has
    its own name from before it got a suffix. And comgr has a family of its own.
    """
    if windows.is_system(name) or linux.is_system(name) or linux.links_to_system(name):
        return False
    if name.endswith(".so"):
        return not any(map(linux.links_to_system, module.named_libraries))
    if libraries.is_comgr(name) and libraries.opens_comgr(file.path):
        return False
    return libraries.library_of(name) != libraries.library_of(file.path)
