"""MIOpen's per-arch plugins and databases. Both are large, and it works without them."""

import re
from collections.abc import Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.model import File
from sdkverify.rocm.archs import arch_at_start, arch_in, serves_any
from sdkverify.rocm.platforms import LINUX

_DATABASES = "share/miopen/db"
_PLUGIN = re.compile(r"(lib)?MIOpenCK\w*_gfx.*\.(dll|so(\.\d+)*)", re.IGNORECASE)
_DATABASE = re.compile(r"gfx.*(\.k?db|db\.txt|\.model)", re.IGNORECASE)
_NOT_READ = IfMissing(
    "reads its databases from its own folder on Windows",
    "note",
    "slower convolutions, as MIOpen works without them",
    fix="move them beside the DLL, as sdkverify deploy does",
)


class Miopen(Family):
    """Finds MIOpen's per-arch files, beside its library and in share/miopen/db."""

    @cached_property
    def _data(self) -> list[tuple[str, ArchFile]]:
        """Return every per-arch plugin and database, with each folder in which it is found."""
        found, homes = [], {dll.folder for dll in self.dlls("miopen")}
        for path, file in (each for each in self.paths() if "gfx" in each[0].lower()):
            folder, name = names.folder_of(path), names.name_of(path)
            in_share = f"/{self.fold(folder)}".endswith(f"/{_DATABASES}")
            if _PLUGIN.fullmatch(name):
                arch, library = arch_in(name), ""  # it counts as device code
            elif in_share or (folder in homes and _DATABASE.fullmatch(name)):
                arch, library = arch_at_start(name), "miopen"
            else:
                continue
            if arch:
                found.append((self.place(folder), ArchFile(file, (arch,), library)))
        return found

    def arch_files(self) -> list[ArchFile]:
        return [data for _, data in self._data]

    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("miopen"):
            share = names.join(dll.folder, "..", _DATABASES)
            beside, in_share = self._useful_in(dll.folder), self._useful_in(share)
            if beside:
                yield file_need(dll.path, "data", dll.folder, paths_of(beside))
            if in_share and dll.platform is LINUX:
                yield file_need(dll.path, "data", share, paths_of(in_share))
            elif in_share:
                yield from self._misplaced(dll, share, in_share)

    def _useful_in(self, folder: str) -> list[File]:
        """Return a folder's plugins and databases, less those for archs that are not promised."""
        wanted = self.rules.package.archs
        held = (data for place, data in self._data if place == self.place(folder))
        return [data.file for data in held if not wanted or serves_any(data.archs, wanted)]

    def _misplaced(self, dll: File, share: str, databases: list[File]) -> Iterator[Need]:
        """Yield the needs for databases that lie where only Linux's MIOpen reads them.

        The first lets a deploy put them beside the DLL, and the second reports that they are not.
        """
        need = file_need(dll.path, "data", dll.folder, paths_of(databases))
        yield need._replace(found_in=share)
        if not all(self.tree.find(names.join(dll.folder, file.name)) for file in databases):
            need = file_need(dll.path, "data", dll.folder, (), _NOT_READ)
            yield need._replace(elsewhere=(share,))
