"""Finds an application's own kernel files and plugins, of which it picks one by the GPU's name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family
from sdkverify.model import File, Inventory
from sdkverify.policy.rules import Rules
from sdkverify.rocm.archs import TARGET, arch_in, is_named

_TARGET = re.compile(TARGET, re.IGNORECASE)


class OwnKernels(Family):
    """Finds the files of device code that no library's family has `claimed`."""

    def __init__(self, tree: Inventory, rules: Rules, claimed: Collection[str]) -> None:
        super().__init__(tree, rules)
        self._files = [file for file in tree.files if file.bundles and file.path not in claimed]

    def arch_files(self) -> Iterator[ArchFile]:
        """Yield the files that the application picks by arch, and their import libraries.

        Such a file has an arch in its name, holds code only for that arch, and is imported by
        nothing.
        """
        imports = {wanted.name for _, module in self.tree.modules for wanted in module.imports}
        imported = {file.path for name in imports for file in self.tree.named(name)}
        arch_of = {}
        for file in self._files:
            arch = arch_in(file.name) or ""
            is_all_for_it = is_named(arch) and _archs_in(file) == {arch}
            if is_all_for_it and not file.error and file.path not in imported:
                arch_of[file.path] = arch
                yield ArchFile(file, (arch,))
        for file in self.tree.files:
            if len(file.import_library) == 1:
                dlls = self.tree.named(file.import_library[0].name)
                if dlls and all(dll.path in arch_of for dll in dlls):
                    yield ArchFile(file, (arch_of[dlls[0].path],))

    @cached_property
    def groups(self) -> dict[str, list[File]]:
        """Return the files that are loaded by name, grouped by their path with `*` for the arch."""
        groups = defaultdict(list)
        for file in self._files:
            if file.is_code_object or arch_in(file.name):
                groups[self.fold(_TARGET.sub("*", file.path))].append(file)
        return {_TARGET.sub("*", files[0].path): files for files in groups.values()}

    def sets(self) -> dict[str, list[File]]:
        """Return the groups of several files. A lone file may only speed up one GPU."""
        return {pattern: files for pattern, files in self.groups.items() if len(files) > 1}


def _archs_in(file: File) -> set[str]:
    return {entry.arch for bundle in file.bundles for entry in bundle.entries}
