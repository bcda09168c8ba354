"""Turns the [[needs]] of the rules, and those of rules/rocm.toml, into needs."""

import re
from collections.abc import Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.base.globs import Glob, Globs
from sdkverify.model import File, Inventory
from sdkverify.policy.file import rocm_needs
from sdkverify.policy.rules import Needs, Rules
from sdkverify.rocm.archs import archs_in_path, is_concrete, runs_on, serves_any
from sdkverify.rocm.libraries import is_library_name, is_rocm_library, without_so_version

_ARCH = "{arch}"
_PLAIN_FOLDERS = re.compile(r"(?:[^*?\[{/]*/)*")
_FIRST_CHOICE = re.compile(r"\{([^,{}]*),[^{}]*\}")


class Taught(Family):
    """Finds the files of each row for the modules that it is about.

    A row with `when` is in force only if a module of `importers` calls such a function.
    """

    def __init__(self, tree: Inventory, rules: Rules, importers: Inventory) -> None:
        super().__init__(tree, rules)
        self._importers, self._all_rows = importers, (*rocm_needs(), *rules.needs)
        self._rows: list[tuple[Needs, File]] = []
        patterns = Globs(pattern for row in self._all_rows for pattern in row.by)
        for file, module in tree.modules:
            by_soname = names.join(file.folder, module.soname or file.name)
            own = {file.path, by_soname, without_so_version(file.path)}
            if matching := {pattern for path in own for pattern in patterns.matching(path)}:
                self._rows += ((row, file) for row in self._all_rows if matching & set(row.by))

    def rows_in_force(self, importers: Inventory) -> list[tuple[Needs, File]]:
        """Return each row with each of its modules, less the rows whose `when` nothing imports.

        ROCm's own libraries do not count, since each wraps all functions of the next.
        """
        if not any(row.when for row, _ in self._rows):
            return self._rows
        users = (module for file, module in importers.modules if not is_rocm_library(file.path))
        symbols = {symbol for module in users for symbol in module.imported_symbols}
        conditions = {row.when for row, _ in self._rows}
        met = {when for when in conditions if not when or when.matched_by(symbols, heed_case=True)}
        return [(row, file) for row, file in self._rows if row.when in met]

    @cached_property
    def in_force(self) -> list[tuple[Needs, File]]:
        return self.rows_in_force(self._importers)

    def excuses(self, module: File, library: str) -> bool:
        """Say whether a module does without a library that it names, since only rows that are not
        in force cover it."""
        own = (row for row, file in self._rows if file is module)
        covering = [row for row in own if row.files.matches(library)]
        return bool(covering) and not any((row, module) in self.in_force for row in covering)

    def covered(self, module: File) -> set[str]:
        """Return the files that any row of a module matches, be it in force or not."""
        patterns = (each for row, file in self._rows if file is module for each in row.files)
        return {f.path for each in patterns for f in self._matches(module.folder, each).values()}

    def needs(self) -> Iterator[Need]:
        for row, module in self.in_force:
            for pattern in row.files:
                yield from self._needs_for(row, module, pattern)
                if row.misplaced_in:
                    yield from self._misplaced(row, module, pattern)

    def _matches(self, folder: str, pattern: str) -> dict[str, File]:
        """Return the files that a pattern matches from a folder, by the paths that lead to them."""
        plain, rest = _split(pattern)
        start = names.join(folder, plain)
        glob, heed_case = Glob(f"/{rest.replace(_ARCH, 'gfx*')}"), self.tree.platform.heeds_case
        below = {} if names.is_outside(start) else self.files_below(start)
        return {
            names.join(start, path): file
            for path, file in below.items()
            if glob.matches(path, heed_case) and (_ARCH not in rest or archs_in_path(path))
        }

    def _needs_for(self, row: Needs, module: File, pattern: str) -> Iterator[Need]:
        """Yield the need for what one pattern matches, and for what it should match and does not.

        A library may lie in any folder, since the loader searches for it.
        """
        name, found_in = _name_of(module.folder, pattern), None
        found = self._matches(module.folder, pattern)
        if not found and "/" not in pattern and is_library_name(name) and _ARCH not in pattern:
            paths = (path for path, file in self.paths() if file.module)
            elsewhere = map(names.folder_of, filter(Glob(pattern).matches, paths))
            if (found_in := min(elsewhere, default=None)) is not None:
                found = self._matches(found_in, pattern)
        archs = {path: archs_in_path(names.relative(path, module.folder)) for path in found}
        promised = self.rules.package.archs
        useful = {
            path: file
            for path, file in found.items()
            if not (archs[path] and promised) or serves_any(archs[path], promised)
        }
        if useful:
            need = file_need(module.path, "data", name, paths_of(useful.values()))
            yield need._replace(
                name=name if found_in is None else module.folder,
                found_in=found_in,
                links=self.links_among(useful),
                loads_plainly=row.plain_load,
            )

        held = {arch for path, file in found.items() if file.size for arch in archs[path]}
        absent = tuple(a for a in promised if is_concrete(a) and not runs_on(held, a))
        is_missing = bool(absent) if _ARCH in pattern else not found
        file_name = names.name_of(name)
        is_imported = module.module and any(i.name == file_name for i in module.module.imports)
        is_excused = is_imported or self.rules.dlls.external.matches(file_name)
        if is_missing and row.missing != "ignore" and not is_excused:
            if_missing = IfMissing(
                "opens it at run time", row.missing, row.symptom, absent if _ARCH in pattern else ()
            )
            yield file_need(module.path, "data", name, (), if_missing)

    def _misplaced(self, row: Needs, module: File, pattern: str) -> Iterator[Need]:
        """Yield the needs for files that lie in `misplaced_in`, where the module does not look.

        The first lets a deploy put them beside the module, and the second notes that they are not.
        """
        folder = names.join(module.folder, row.misplaced_in)
        if found := self._matches(folder, pattern):
            need = file_need(module.path, "data", module.folder, paths_of(found.values()))
            yield need._replace(found_in=folder)
        homes = (names.join(module.folder, names.relative(path, folder)) for path in found)
        if not all(map(self.tree.find, homes)):
            fix = "move them beside it, as sdkverify deploy does"
            if_missing = IfMissing("reads such files from there", "note", row.symptom, fix=fix)
            need = file_need(module.path, "data", module.folder, (), if_missing)
            yield need._replace(elsewhere=(folder,))

    def arch_files(self) -> Iterator[ArchFile]:
        """Yield the matched files whose paths name archs.

        A device part has such files without their module. So a pattern with {arch} also matches in
        any folder, if it has a name of its own to go by.
        """
        for row, module in self._rows:
            for pattern in row.files:
                for path, file in self._matches(module.folder, pattern).items():
                    yield from _arch_file(row, file, names.relative(path, module.folder))
        named = [(path, file) for path, file in self.paths() if "gfx" in path.lower()]
        for row in self._all_rows if named else ():
            for pattern in (each for each in row.files if _ARCH in each):
                tail = names.join(row.misplaced_in, pattern).replace("../", "")
                if not tail.startswith((_ARCH, "*")):
                    yield from _anywhere(row, tail, named)


def _anywhere(row: Needs, pattern: str, files: list[tuple[str, File]]) -> Iterator[ArchFile]:
    """Yield the files whose paths end as a pattern says, with the archs in that ending."""
    word = max(re.findall(r"\w+", re.sub(r"\{.*?\}", " ", pattern.lower())), key=len, default="")
    for path, file in files:
        if word in path.lower():  # which spares most trees the making of the glob
            glob, parts = Glob(f"/{pattern.replace(_ARCH, 'gfx*')}"), path.split("/")
            endings = ("/".join(parts[depth:]) for depth in range(len(parts)))
            yield from _arch_file(row, file, next(filter(glob.matches, endings), ""))


def _split(pattern: str) -> tuple[str, str]:
    """Return the folders with which a pattern starts and that have no wildcard, and its rest."""
    pattern = pattern.replace("\\", "/")
    pattern += "**" if pattern.endswith("/") else ""
    plain = _PLAIN_FOLDERS.findall(pattern)[0]
    return plain, pattern.removeprefix(plain)


def _name_of(folder: str, pattern: str) -> str:
    """Return what a finding calls a pattern's files: their folder, or else the first name that the
    pattern offers."""
    plain, rest = _split(pattern)
    name = _FIRST_CHOICE.sub(r"\1", rest).removesuffix(".[0-9]").rstrip("*")
    is_one_file = not re.search(r"[*?\[{/]", name)
    return names.join(folder, plain, name if is_one_file or not plain else "")


def _arch_file(row: Needs, file: File, path: str) -> Iterator[ArchFile]:
    """Yield a file as its library's data for the archs in `path`, if that names any."""
    if archs := archs_in_path(path):
        words = re.findall(r"[a-z\d]+", names.name_of(row.by[0]).lower().removeprefix("lib"))
        library = words[0] if words and not file.bundles else ""  # else it counts as device code
        yield ArchFile(file, archs, library, is_code=row.kernels and file.size > 0)
