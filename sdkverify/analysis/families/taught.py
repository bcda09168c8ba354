"""Turns the [[needs]] of the rules, and those of rules/rocm.toml, into needs."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.loaders import search_folders
from sdkverify.analysis.loaders.run_path_folders import RunPaths
from sdkverify.analysis.loaders.windows import path_folders
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.base.globs import Glob, Globs
from sdkverify.model import File, Inventory
from sdkverify.policy.file import rocm_needs
from sdkverify.policy.rules import Needs, Rules
from sdkverify.rocm.archs import (
    archs_in_path,
    is_concrete,
    known_archs_in_path,
    runs_on,
    serves_any,
)
from sdkverify.rocm.libraries import (
    is_library_name,
    is_rocm_library,
    split_suffix,
    without_so_version,
    without_vendor_hash,
)
from sdkverify.rocm.platforms import LINUX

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
            suffix = split_suffix(file.path)[1]
            plain = re.sub(rf"{suffix}(?=\.dll$)", "", file.path, flags=re.IGNORECASE)
            as_named, as_plain = patterns.matched_by(own), patterns.matched_by([plain])
            for row in self._all_rows:
                if as_named.intersection(row.by):
                    self._rows.append((row, file))
                elif as_plain.intersection(row.by):
                    self._rows.append((_with_suffix(row, suffix), file))
        used = {row.by for row, _ in self._rows}
        # These are the user's rows that are about no module of the tree.
        self.unused = [row for row in rules.needs if row.by not in used]

    def rows_in_force(self, importers: Inventory) -> list[tuple[Needs, File]]:
        """Return each row with each of its modules, less the rows whose `when` nothing imports."""
        return [(row, file) for row, file in self._rows if _is_called_for(row, file, importers)]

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
        glob, heed_case = _glob(rest), self.tree.platform.heeds_case
        below = {} if names.is_outside(start) else self.files_below(start)
        return {
            names.join(start, path): file
            for path, file in below.items()
            if glob.matches(path, heed_case) and (_ARCH not in rest or archs_in_path(path))
        }

    def _is_searched(self, folder: str) -> bool:
        """Say whether the loader may look for a library in a folder."""
        modules = self.tree.modules
        if self.tree.platform is LINUX:
            run_paths = RunPaths(self.tree)
            searched = [*search_folders(self.rules.dlls), *run_paths.multiarch_folders]
            for file, module in modules:
                searched += run_paths.folders_of(module.run_path, file.folder)
        else:
            searched = [*path_folders(self.rules.dlls), *(f.folder for f, _ in modules if f.is_exe)]
        return self.place(folder) in map(self.place, searched)

    def _other_folder(self, pattern: str) -> str | None:
        """Return the folder that has a library, and at best one that the loader searches."""
        modules = (path for path, file in self.tree.by_any_path.items() if file.module)
        folders = sorted(set(map(names.folder_of, filter(Glob(pattern).matches, modules))))
        return max(folders, key=self._is_searched, default=None)

    def _comes_otherwise(self, file: File, pattern: str, name: str) -> bool:
        """Say whether users supply a library, or an import loads it anyway.

        ld.so also knows a loaded library by its SONAME, and torch ships each under another name.
        """
        module, glob = file.module, Glob(pattern)
        if not module or not is_library_name(name):
            return False
        asked = (names.name_of(name), *filter(glob.matches, module.named_libraries))
        loaded = [without_vendor_hash(each.name) for each in module.imports]
        imported = {each.name for _, other in self.tree.modules for each in other.imports}
        renamed = ((f, m) for f, m in self.tree.modules if f.name != m.soname)
        loaded += (m.soname for f, m in renamed if m.soname and f.name in imported)
        return any(map(self.rules.dlls.external.matches, asked)) or any(map(glob.matches, loaded))

    def _needs_for(self, row: Needs, module: File, pattern: str) -> Iterator[Need]:
        """Yield the need for what one pattern matches, and for what it should match and does not.

        A library may lie in another folder, since the loader searches for it.
        """
        name, found_in = _name_of(module.folder, pattern), None
        found = self._matches(module.folder, pattern)
        is_bare_library = is_library_name(name) and not _split(pattern)[0] and _ARCH not in pattern
        if not found and is_bare_library and (found_in := self._other_folder(pattern)) is not None:
            found = self._matches(found_in, pattern)
        archs = {path: _archs(pattern, names.relative(path, module.folder)) for path in found}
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
        is_astray = found_in is not None and not self._is_searched(found_in)
        if row.missing == "ignore" or not (is_missing or is_astray):
            return
        if not self._comes_otherwise(module, pattern, name):
            message = "opens such files from there" if is_astray else "opens it at run time"
            if_missing = IfMissing(
                message, row.missing, row.symptom, absent if _ARCH in pattern else ()
            )
            need = file_need(module.path, "data", name, (), if_missing)
            yield need._replace(elsewhere=(found_in or ".",) if is_astray else ())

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
                    archs = _archs(pattern, names.relative(path, module.folder))
                    yield from _arch_file(row, file, archs)
        named = [(path, f) for path, f in self.tree.by_any_path.items() if "gfx" in path.lower()]
        for row in self._all_rows if named else ():
            for pattern in (each for each in row.files if _ARCH in each):
                tail = names.join(row.misplaced_in, pattern).replace("../", "")
                if not tail.startswith((_ARCH, "*")):
                    yield from _anywhere(row, tail, named)


def _with_suffix(row: Needs, suffix: str) -> Needs:
    """Return a row for a build whose DLLs may have a suffix, as migraphx_7.dll has."""
    files = (re.sub(r"(?=\.dll$)", f"{{{suffix},}}", pattern) for pattern in row.files)
    return replace(row, files=Globs(map(Glob, files)))


def _is_called_for(row: Needs, module: File, importers: Inventory) -> bool:
    """Say whether a row has no `when`, or something imports such a function.

    ROCm's libraries do not count among themselves, since each wraps all functions of the next.
    """
    if not row.when:
        return True
    is_rocms = is_rocm_library(module.path)
    users = (m for file, m in importers.modules if not (is_rocms and is_rocm_library(file.path)))
    symbols = {symbol for user in users for symbol in user.imported_symbols}
    return bool(row.when.matched_by(symbols, heed_case=True))


def _anywhere(row: Needs, pattern: str, files: list[tuple[str, File]]) -> Iterator[ArchFile]:
    """Yield the files whose paths end as a pattern says, with the archs in that ending."""
    word = max(re.findall(r"\w+", re.sub(r"\{.*?\}", " ", pattern.lower())), key=len, default="")
    for path, file in files:
        if word in path.lower():  # which spares most trees the making of the glob
            glob, parts = _glob(pattern), path.split("/")
            endings = ("/".join(parts[depth:]) for depth in range(len(parts)))
            ending = next(filter(glob.matches, endings), "")
            yield from _arch_file(row, file, archs_in_path(ending))


def _glob(pattern: str) -> Glob:
    """Return the glob for a pattern's paths. A folder's name stands for all that it holds."""
    below = "" if pattern.endswith("*") else "{,/**}"
    return Glob(f"/{pattern.replace(_ARCH, 'gfx*')}{below}")


def _archs(pattern: str, path: str) -> tuple[str, ...]:
    """Return the archs that a path is for. An unknown one counts only in the place of {arch}."""
    return archs_in_path(path) if _ARCH in pattern else known_archs_in_path(path)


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


def _arch_file(row: Needs, file: File, archs: tuple[str, ...]) -> Iterator[ArchFile]:
    """Yield a file as its library's data for some archs, if there are any."""
    if archs:
        words = re.findall(r"[a-z\d]+", names.name_of(row.by[0]).lower().removeprefix("lib"))
        library = words[0] if words and not file.bundles else ""  # else it counts as device code
        yield ArchFile(file, archs, library, is_code=row.kernels and file.size > 0)
