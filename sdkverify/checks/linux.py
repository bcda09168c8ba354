"""Checks of what only Linux modules can get wrong."""

from collections.abc import Iterator

from sdkverify.analysis import Analysis
from sdkverify.analysis.floor import promised_glibc, system_versions
from sdkverify.analysis.run_paths import run_path_faults
from sdkverify.base import names
from sdkverify.base.text import format_version
from sdkverify.checks.registry import COMMON, Problem, check
from sdkverify.rocm import linux
from sdkverify.rocm.platforms import LINUX


@check(
    "platform-floor",
    """A module needs a newer glibc or libstdc++ than the release promises to run on.

    The promise is the lowest of a wheel's manylinux tags, or `package.glibc`. A newer libstdc++,
    libgcc or zlib than the distributions of that glibc have is a warning, since users can install
    one. A library that ships, and is found, sets no floor.

    Users see: "version `GLIBC_2.34' not found" on a system that the release claims to support

    Fix: build in an image with the promised glibc, or promise the one that it needs
    """,
    also_in=["dlls"],
)
def platform_floor(analysis: Analysis) -> Iterator[Problem]:
    promise = promised_glibc(analysis)
    if not promise:
        return
    glibc, source = promise
    needed = system_versions(analysis)
    distinct = sorted({name for versions in needed.values() for name in versions})
    for family in linux.VERSION_FAMILIES:
        limit = linux.highest_allowed(glibc, family)
        numbers = {name: linux.highest([name], family) or () for name in distinct}
        if limit and (too_new := [name for name in distinct if numbers[name] > limit]):
            most = max(too_new, key=numbers.__getitem__)
            above = [path for path, versions in needed.items() if set(versions) & set(too_new)]
            yield Problem(
                COMMON,
                f"needs {most}, but {source} allows only {family}_{format_version(limit)}",
                severity="error" if family == "GLIBC" else "warning",
                paths=above,
                causes=[most],
                symptom=f'"version `{most}\' not found" on the oldest promised systems',
            )


@check(
    "runpath",
    """A run path has an entry that does not belong in a release (a warning).

    That is a folder of the builder's; an empty or relative entry, which counts from the user's
    current folder; or `/opt/rocm` ahead of the ROCm that ships. `/opt/rocm*` is fine where ROCm
    comes from the machine, and so are the system's own library folders. It also fires for a
    program whose ld.so is in a folder of the builder's, as after a build with Nix or Homebrew.

    Users see: another library is loaded than the one you tested, or one that someone planted

    Fix: set the run path from $ORIGIN, with CMAKE_INSTALL_RPATH, patchelf or sdkverify deploy
    """,
    also_in=["dlls"],
)
def runpath(analysis: Analysis) -> Iterator[Problem]:
    for file, fault in run_path_faults(analysis):
        yield Problem(COMMON, fault, severity="warning", paths=[file.path])
    for file, module in analysis.inventory.modules:
        loader = module.interpreter
        if module.is_program and loader and not linux.is_system_folder(names.folder_of(loader)):
            message = f"starts only where the builder's {loader} is there"
            fix = "link it against the system's ld.so, or name that with patchelf --set-interpreter"
            symptom = '"No such file or directory" for a program that is there'
            yield Problem(COMMON, message, fix, "warning", [file.path], symptom=symptom)


@check(
    "exec-stack",
    """A library asks for an executable stack, or does not say that it needs none.

    Users see: "cannot enable executable stack" from dlopen, with glibc 2.41 and later

    Fix: link it with -Wl,-z,noexecstack; the usual cause is an assembly file
    """,
    also_in=["dlls", "diff"],
)
def exec_stack(analysis: Analysis) -> Iterator[Problem]:
    modules = analysis.inventory.modules
    paths = [file.path for file, module in modules if module.exec_stack and not module.is_program]
    yield Problem(COMMON, "asks for an executable stack", paths=paths)


@check(
    "exec-bit",
    """A program of a Linux tree has no execute permission.

    Only a source that records modes is judged: a tarball, a zip made on Unix, or a folder on a
    system that has them. `pack`, `trim --out` and `deploy --out` give every program the permission.

    Users see: "Permission denied"

    Fix: run chmod +x on it; a zip made on Windows, or a CI artifact, loses the modes
    """,
    also_in=["diff"],
)
def exec_bit(analysis: Analysis) -> Iterator[Problem]:
    if analysis.tree.platform is LINUX:
        paths = [file.path for file in analysis.files if file.lacks_exec_bit]
        yield Problem(COMMON, "is a program without execute permission", paths=paths)
