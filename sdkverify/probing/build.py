"""Plans the `build` probe: the shipped clang must compile a kernel from the tree's own files."""

import functools
import posixpath
import re
from collections.abc import Iterable, Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.families.toolchain import CLANG
from sdkverify.base.names import folder_of, join, name_of
from sdkverify.model import Inventory
from sdkverify.probing.child_process import Answer
from sdkverify.probing.jobs import ProbeJob, skipped
from sdkverify.probing.libraries import Libraries
from sdkverify.probing.load import promised_archs
from sdkverify.results import Run
from sdkverify.rocm.archs import COMMON_ARCH
from sdkverify.rocm.libraries import major_minor

_BUNDLER = "clang-offload-bundler"
_HEADER = "include/hip/hip_runtime.h"
_ISA_LIBRARY = re.compile(r"oclc_isa_version_(\w+)\.bc")


def build_jobs(analysis: Analysis, libraries: Libraries) -> Iterator[ProbeJob | Run]:
    """Yield a job, or a skipped run, for each clang and each arch that it should compile for."""
    tree = analysis.inventory
    headers = (file.path for file in tree.named(name_of(_HEADER)))
    roots = [path[: -len(_HEADER)] for path in headers if path.lower().endswith(_HEADER)]
    bitcode = [file.folder for file in tree.named("ocml.bc")]
    has_bundler = any(file.name.startswith(_BUNDLER) for file in tree.files)
    compilers = _compilers(tree)
    if not compilers:
        yield skipped("build", ".", None, "no clang ships")
    for path in compilers:
        clang, above = libraries.get(path), join(folder_of(path), "..")
        obstacle = clang.obstacle
        if not (roots or bitcode or tree.ships_runtime):
            obstacle = "no part of HIP ships with it"
        is_alone = _is_packaged_alone(path)
        bundles = has_bundler or not is_alone
        request = {
            "question": "build",
            "root": _nearest(path, roots, above),
            "bitcode": _nearest(path, bitcode, above),
            "bundles": bundles,
            "version": major_minor(analysis.hip_version) if is_alone else None,
        }
        judge = functools.partial(_built, bundles)
        for arch in promised_archs(analysis) or [_any_arch(tree)]:
            if obstacle:
                yield skipped("build", path, arch, obstacle)
            else:
                yield ProbeJob(
                    "build", path, arch, clang, {**request, "arch": arch}, judge, clang.files
                )


def _compilers(tree: Inventory) -> list[str]:
    """Return one clang of each folder, the one with the plainest name."""
    found = [
        file
        for file in tree.files
        if (file.module or file.error) and CLANG.fullmatch(tree.platform.fold(file.name))
    ]
    found.sort(key=lambda file: (len(file.name), file.name), reverse=True)
    return sorted({file.folder: file.path for file in found}.values())


def _nearest(clang: str, folders: Iterable[str], default: str) -> str:
    """Return the folder whose path has most in common with a compiler's."""
    return min(
        folders,
        key=lambda folder: (-len(posixpath.commonpath([clang, folder])), len(folder)),
        default=default,
    )


def _is_packaged_alone(clang: str) -> bool:
    """Say whether a compiler is one such as conda's bin/clang-19, rather than one of AMD's.

    Its bundler is in another package, and so is the file from which it reads HIP's version.
    """
    return clang[-1].isdigit() and not f"/{folder_of(clang)}".endswith("/llvm/bin")


def _any_arch(tree: Inventory) -> str:
    """Return an arch to compile for where none is promised: one that has its device library."""
    matches = (_ISA_LIBRARY.fullmatch(file.name) for file in tree.files)
    archs = [f"gfx{match[1]}" for match in matches if match]
    return COMMON_ARCH if COMMON_ARCH in archs or not archs else min(archs)


def _built(bundles: bool, answer: Answer) -> str:
    """Return the detail of a pass."""
    if bundles:
        return f"built an object file of {answer.size:,} bytes"
    return f"built a code object of {answer.size:,} bytes; no {_BUNDLER} ships to embed it"
