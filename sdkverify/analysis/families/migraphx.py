"""MIGraphX's targets, which it loads by name, and its optional hiprtc driver program."""

from collections.abc import Iterator

from sdkverify.analysis.families.family import Family, paths_of, sibling_name
from sdkverify.analysis.loaders import search_folders
from sdkverify.analysis.loaders.windows import path_folders
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.model import File
from sdkverify.rocm.platforms import LINUX

# An application may use only one of them, so an absent one is no proof of a fault.
_TARGETS = {
    "migraphx_gpu": "MIGraphX cannot compile a model for the GPU",
    "migraphx_ref": "MIGraphX cannot run a model on its reference target",
}


class Migraphx(Family):
    """Finds the targets of each MIGraphX. Nothing imports them."""

    def needs(self) -> Iterator[Need]:
        for dll in self.dlls("migraphx"):
            for target in _TARGETS:
                yield from self._target(dll, target)
            for driver in self.builds_in(dll.folder, "migraphx-hiprtc-driver"):
                yield file_need(dll.path, "data", driver.path, (driver.path,))

    def _folders(self, dll: File) -> list[str]:
        """Return the folders in which a target may lie. Only Windows looks beside a program."""
        if dll.platform is LINUX:
            private = names.join(dll.folder, "migraphx/lib")
            return [dll.folder, private, *search_folders(self.rules.dlls)]
        programs = sorted({file.folder for file, _ in self.tree.modules if file.is_exe})
        return [dll.folder, *programs, *path_folders(self.rules.dlls)]

    def _target(self, dll: File, target: str) -> Iterator[Need]:
        """Yield the need for a target, unless users supply it."""
        for folder in self._folders(dll):
            if builds := self.builds_in(folder, target):
                need = file_need(dll.path, "data", dll.folder, paths_of(builds))
                yield need._replace(found_in=folder)
                return
        name = sibling_name(dll, target)
        if not self.rules.dlls.external.matches(name):
            if_missing = IfMissing("loads this target by name", "warning", _TARGETS[target])
            yield file_need(dll.path, "data", names.join(dll.folder, name), (), if_missing)
