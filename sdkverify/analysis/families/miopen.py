"""MIOpen's per-arch DLLs and databases. Both are large, and it works without them."""

import re
from collections.abc import Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family, paths_of
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.model import File
from sdkverify.rocm.archs import arch_at_start, arch_in, serves_any

_DATABASES = "share/miopen/db"
_PLUGIN = re.compile(r"(lib)?MIOpenCK\w*_gfx.*\.dll", re.IGNORECASE)
_DATABASE = re.compile(r"gfx.*(\.k?db|db\.txt|\.model)", re.IGNORECASE)
_NOT_READ = IfMissing(
    "reads its databases from its own folder on Windows",
    "note",
    "slower convolutions, as MIOpen works without them",
    fix="move them beside the DLL, as sdkverify deploy does",
)


class Miopen(Family):
    """Finds MIOpen's per-arch files, beside its DLL and in share/miopen/db."""

    @cached_property
    def _data(self) -> list[ArchFile]:
        """Return every per-arch DLL and database."""
        found, homes = [], {dll.folder for dll in self.dlls("miopen")}
        for file in (file for file in self.tree.files if "gfx" in file.path.lower()):
            in_share = f"/{file.folder.lower()}".endswith(f"/{_DATABASES}")
            if _PLUGIN.fullmatch(file.name):
                arch, library = arch_in(file.name), ""  # it counts as device code
            elif in_share or (file.folder in homes and _DATABASE.fullmatch(file.name)):
                arch, library = arch_at_start(file.name), "miopen"
            else:
                continue
            if arch:
                found.append(ArchFile(file, (arch,), library))
        return found

    def arch_files(self) -> list[ArchFile]:
        return self._data

    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("miopen"):
            share = names.join(dll.folder, "..", _DATABASES)
            beside, in_share = self._useful_in(dll.folder), self._useful_in(share)
            if beside:
                yield file_need(dll.path, "data", dll.folder, paths_of(beside))
            if in_share and dll.is_host_elf:
                yield file_need(dll.path, "data", share, paths_of(in_share))
            elif in_share:
                yield from self._misplaced(dll, share, in_share)

    def _useful_in(self, folder: str) -> list[File]:
        """Return a folder's DLLs and databases, less those for archs that are not promised."""
        wanted = self.rules.package.archs
        useful = (d.file for d in self._data if not wanted or serves_any(d.archs, wanted))
        return [file for file in useful if file.folder.lower() == folder.lower()]

    def _misplaced(self, dll: File, share: str, databases: list[File]) -> Iterator[Need]:
        """Yield the needs for databases that lie where only Linux's MIOpen reads them.

        The first lets a deploy put them beside the DLL, and the second reports that they are not.
        """
        need = file_need(dll.path, "data", dll.folder, paths_of(databases))
        yield need._replace(found_in=share)
        if not all(self.tree.find(names.join(dll.folder, file.name)) for file in databases):
            need = file_need(dll.path, "data", dll.folder, (), _NOT_READ)
            yield need._replace(elsewhere=(share,))
