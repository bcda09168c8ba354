"""Finds what clang needs to compile HIP: the device libraries, its own headers, and HIP's.

Only a tree with some oclc_*.bc is meant to compile, so no other is judged.
"""

import re
from collections.abc import Iterator

from sdkverify.analysis.families.family import Family, paths_of
from sdkverify.analysis.need import IfMissing, Need, file_need
from sdkverify.base import names
from sdkverify.base.walk import reachable
from sdkverify.model import File
from sdkverify.rocm.archs import is_concrete
from sdkverify.rocm.libraries import HIP

_ALWAYS = ("ocml", "ockl", "opencl", "oclc_wavefrontsize64_on", "oclc_wavefrontsize64_off")
_MATHS = "ocml.bc"
_SWITCH = re.compile(r"(oclc_\w+)_(?:on|off)\.bc")  # these vary by release, but come in pairs
_CONTROL = re.compile(r"oclc_\w+\.bc$", re.IGNORECASE)
CLANG = re.compile(r"(amd)?clang(\+\+)?(-\d+)?(\.exe)?")
# clang's own headers, but for those of processors on which ROCm does not run.
_OWN_HEADER = re.compile(
    r"/include/(?!altivec|andes|arm|hexagon|htm|hvx|larch|la?sx|msa|ppc_|riscv|s390|sifive|ve[cl]"
    r"|wasm|zos_)"
)
_NO_LIBRARY = '"cannot find ROCm device library"'
_NO_HEADER = '"file not found" when they compile'
_ENTRY_POINTS = ("hip_runtime.h", "hip_runtime_api.h")
# What HIP's headers include in quotes, but is another platform's or the compiler's.
_NOT_HIPS = re.compile(
    r".*(nvidia|nvcc|spirv|cuda|cooperative_groups/|rocm-core).*|(std|c)\w*\.h|\w+"
    r"|math\.h|hc\.hpp"
)


class Toolchain(Family):
    """Finds the device libraries and headers that the tree's clang reads."""

    def needs(self) -> Iterator[Need]:
        controls = [file for file in self.tree.files if _CONTROL.search(file.path)]
        programs = ((names.name_of(p), f) for p, f in self.tree.by_any_path.items() if f.module)
        compilers = [file for name, file in programs if CLANG.fullmatch(self.fold(name))]
        compilers = list({file.folder: file for file in compilers}.values())
        if not controls:  # nothing to report, but a diff can then see that they have gone
            yield from (file_need(clang.path, "toolchain", _MATHS, ()) for clang in compilers[:1])
            return
        if compilers and (maths := paths_of(self.tree.named(_MATHS))):
            yield file_need(compilers[0].path, "toolchain", _MATHS, maths[:1])
        for folder in sorted({file.folder for file in controls}):
            yield from self._device_libraries(folder, compilers[0].path if compilers else folder)
        # A compiler in bin/ may only start the one under lib/llvm, so one with headers is enough.
        resources = [self._resources(clang) for clang in compilers]
        if any(need.targets for need in resources):
            yield from (need for need in resources if need.targets)
        elif resources:
            yield resources[-1]
        if compilers and self.dlls(HIP) and not self.tree.named(_ENTRY_POINTS[0]):
            if_missing = IfMissing("compiles HIP code, which includes it", "warning", _NO_HEADER)
            path = names.join(self.dlls(HIP)[0].folder, "../include/hip", _ENTRY_POINTS[0])
            yield file_need(compilers[0].path, "toolchain", path, (), if_missing)
        yield from self._headers()

    def _device_libraries(self, folder: str, source: str) -> Iterator[Need]:
        """Yield a need for each bitcode file that a folder of device libraries must have."""
        present = (_SWITCH.fullmatch(self.fold(file.name)) for file in self.tree.below(folder))
        pairs = [f"{found[1]}_{state}" for found in present if found for state in ("on", "off")]
        wanted: dict[str, tuple[str, ...]] = dict.fromkeys([*_ALWAYS, *pairs], ())
        for arch in filter(is_concrete, self.rules.package.archs):
            wanted[f"oclc_isa_version_{arch.removeprefix('gfx')}"] = (arch,)
        for stem, archs in wanted.items():
            path = names.join(folder, f"{stem}.bc")
            found = paths_of(filter(None, [self.tree.find(path)]))
            if_missing = IfMissing("needs this device library", "error", _NO_LIBRARY, archs)
            yield file_need(source, "toolchain", path, found, if_missing)

    def _resources(self, clang: File) -> Need:
        """Return a compiler's need for its own headers."""
        folder = names.join(clang.folder, "../lib/clang")
        below = self.files_below(folder).items()
        headers = [file for path, file in below if _OWN_HEADER.search(self.fold(f"/{path}"))]
        if_missing = IfMissing("reads its own headers from <N>/include there", "error", _NO_HEADER)
        return file_need(clang.path, "toolchain", folder, paths_of(headers), if_missing)

    def _headers(self) -> Iterator[Need]:
        """Yield what HIP's headers include.

        A header that every HIP program includes is an error to lack, and any other a warning.
        What is lacked only by an inner header that nothing includes is no fault: AMD ships such.
        """
        headers = [file for file in self.tree.files if file.includes]
        needs = {file.path: list(self._includes(file)) for file in headers}

        def included_by(path: str) -> list[str]:
            return [target for need in needs.get(path, ()) for target in need.targets]

        entries = [f.path for f in headers if self.fold(f.name) in _ENTRY_POINTS]
        public = [f.path for f in headers if self.fold(f"/{f.folder}").endswith("/include/hip")]
        core, used = set(reachable(entries, included_by)), set(reachable(public, included_by))
        entry_paths = tuple(f"hip/{name}" for name in _ENTRY_POINTS)
        for path, included in needs.items():
            for need in included:
                is_core = path in core or need.name.endswith(entry_paths)
                if_missing = IfMissing("includes it", "error" if is_core else "warning", _NO_HEADER)
                if is_core or path in used:
                    yield need._replace(if_missing=if_missing)

    def _includes(self, header: File) -> Iterator[Need]:
        """Yield a need for each of HIP's headers that this one includes."""
        root = header.path[: f"/{header.path.lower()}".rindex("/include/hip/") + len("include")]
        for name in header.includes:
            beside, below_root = names.join(header.folder, name), names.join(root, name)
            found = paths_of(filter(None, map(self.tree.find, (beside, below_root))))[:1]
            if found or not _NOT_HIPS.fullmatch(name):
                expected = below_root if name.startswith("hip/") else beside
                yield file_need(header.path, "toolchain", expected, found)
