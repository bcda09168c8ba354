"""MIOpen's per-arch DLLs and databases. Both are large, and it works without them."""

import re
from collections.abc import Iterator
from functools import cached_property

from sdkverify.analysis.families.family import ArchFile, Family
from sdkverify.analysis.need import Need, file_need
from sdkverify.base import names
from sdkverify.rocm.archs import arch_at_start, arch_in, serves_any

_DATABASES = "share/miopen/db"
_PLUGIN = re.compile(r"(lib)?MIOpenCK\w*_gfx.*\.dll", re.IGNORECASE)
_DATABASE = re.compile(r"gfx.*(\.k?db|db\.txt|\.model)", re.IGNORECASE)


class Miopen(Family):
    @cached_property
    def _data(self) -> list[ArchFile]:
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
        wanted = self.rules.package.archs
        useful = [d.file for d in self._data if not wanted or serves_any(d.archs, wanted)]
        for dll in self.dlls("miopen"):
            for folder in (dll.folder, names.join(dll.folder, "..", _DATABASES)):
                if held := tuple(f.path for f in useful if f.folder.lower() == folder.lower()):
                    yield file_need(dll.path, "data", folder, held)
