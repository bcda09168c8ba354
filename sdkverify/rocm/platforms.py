"""What differs between the systems that a release can be for, apart from their loaders."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

PlatformName = Literal["windows", "linux"]


class Platform(NamedTuple):
    """One operating system. There are two, so ask `x.platform is LINUX` where no field answers.

    fold: spells a file's name as the system compares it.
    library_folder: where an SDK keeps its shared libraries.
    library, libraries, module: what reports call shared libraries, and any program or library.
    not_found, no_symbol, wrong_machine: what users see when the loader fails for that reason.
    """

    name: PlatformName
    title: str
    fold: Callable[[str], str]
    library_folder: str
    library: str
    libraries: str
    module: str
    not_found: str
    no_symbol: str
    wrong_machine: str

    @property
    def heeds_case(self) -> bool:
        """Whether two names that differ only in letter case are two files."""
        return self.fold("A") != self.fold("a")


WINDOWS = Platform(
    "windows",
    "Windows",
    fold=str.lower,
    library_folder="bin",
    library="DLL",
    libraries="DLLs",
    module="PE file",
    not_found="exit 0xC0000135, or a silent CPU fallback",
    no_symbol='exit 0xC0000139, "entry point not found"',
    wrong_machine='exit 0xC000007B, "not a valid Win32 application"',
)
LINUX = Platform(
    "linux",
    "Linux",
    fold=str,
    library_folder="lib",
    library="library",
    libraries="libraries",
    module="ELF file",
    not_found='"cannot open shared object file", or a silent CPU fallback',
    no_symbol='"version not found" at start, or "undefined symbol"',
    wrong_machine='"cannot open shared object file", though the file is there',
)
PLATFORMS: dict[PlatformName, Platform] = {each.name: each for each in (WINDOWS, LINUX)}


def meant_for(platform: Platform, patterns: Sequence[str]) -> list[str]:
    """Return the patterns less those that spell another system's binaries, unless all do."""

    def system_of(pattern: str) -> Platform:
        if pattern.lower().endswith((".dll", ".exe", ".pyd")):
            return WINDOWS
        is_linux = re.search(r"\.so\b[^/]*$", pattern) or f"{pattern}.exe" in patterns
        return LINUX if is_linux else platform

    return [pattern for pattern in patterns if system_of(pattern) == platform] or list(patterns)
