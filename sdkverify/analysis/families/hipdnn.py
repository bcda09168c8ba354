"""hipDNN's plugins: engines and heuristics in hipdnn_plugins/ beside its backend."""

import re
from collections.abc import Iterator

from sdkverify.analysis.families.family import ArchFile, Family, is_named_as_library, paths_of
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.rocm.archs import arch_in, archs_like

_ARCH_CONTENT = re.compile(r"(?:^|/)hipdnn_plugins/(?:[^/]+/)*?arch_content/", re.IGNORECASE)
# The application may name another folder, so this is no proof of a fault.
_NO_ENGINE = IfMissing("loads its engine plugins from there", "warning", "hipDNN can run no graph")


class Hipdnn(Family):
    """Finds the plugins of each hipDNN backend, and what they keep for each arch."""

    def arch_files(self) -> Iterator[ArchFile]:
        for file in self.tree.files:
            found = _ARCH_CONTENT.search(file.path)
            if found and (archs := _archs(file.path[found.end() :])):
                yield ArchFile(file, archs, "hipdnn")

    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("hipdnn_backend"):
            folder = names.join(dll.folder, "hipdnn_plugins/engines")
            files = self.files_below(folder).values()
            engines = paths_of(files) if any(map(is_named_as_library, files)) else ()
            need = file_need(dll.path, "data", folder, engines, _NO_ENGINE)
            yield need._replace(loads_plainly=True)
            folder = names.join(dll.folder, "hipdnn_plugins/heuristics")
            if heuristics := paths_of(self.files_below(folder).values()):
                yield file_need(dll.path, "data", folder, heuristics)._replace(loads_plainly=True)


def _archs(path: str) -> tuple[str, ...]:
    """Return the archs of a path in arch_content/: its first folder's that has any, or its own."""
    *folders, name = path.split("/")
    for folder in folders:
        if archs := archs_like(folder):
            return archs
    arch = arch_in(name)
    return (arch,) if arch else ()
