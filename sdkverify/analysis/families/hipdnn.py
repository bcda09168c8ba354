"""hipDNN's engines: plugins in hipdnn_plugins/engines/ beside its backend."""

from collections.abc import Iterator

from sdkverify.analysis.families.family import Family, paths_of
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names

# The application may name another folder, so this is no proof of a fault.
_NO_ENGINE = IfMissing("loads its engine plugins from there", "warning", "hipDNN can run no graph")


class Hipdnn(Family):
    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("hipdnn_backend"):
            folder = names.join(dll.folder, "hipdnn_plugins/engines")
            files = self.tree.below(folder)
            has_plugin = any(file.name.lower().endswith(".dll") for file in files)
            engines = paths_of(files) if has_plugin else ()
            yield file_need(dll.path, "data", folder, engines, _NO_ENGINE)._replace(
                loads_plainly=True
            )
