"""What differs between the systems that a release can be for, apart from their loaders."""

from collections.abc import Callable
from typing import Literal, NamedTuple

PlatformName = Literal["windows", "linux"]


class Platform(NamedTuple):
    """One operating system.

    fold: spells a file's name as the system compares it.
    keeps_links: whether a symlink is part of a release, or only stands for a copy of its target.
    library, module: what reports call a shared library, and any program or library.
    not_found, no_symbol, wrong_machine: what users see when the loader fails for that reason.
    """

    name: PlatformName
    title: str
    fold: Callable[[str], str]
    keeps_links: bool
    library: str
    module: str
    not_found: str
    no_symbol: str
    wrong_machine: str


WINDOWS = Platform(
    "windows",
    "Windows",
    fold=str.lower,
    keeps_links=False,
    library="DLL",
    module="PE file",
    not_found="exit 0xC0000135, or a silent CPU fallback",
    no_symbol='exit 0xC0000139, "entry point not found"',
    wrong_machine='exit 0xC000007B, "not a valid Win32 application"',
)
LINUX = Platform(
    "linux",
    "Linux",
    fold=str,
    keeps_links=True,
    library="library",
    module="ELF file",
    not_found='"cannot open shared object file", or a silent CPU fallback',
    no_symbol='"version not found" at start, or "undefined symbol"',
    wrong_machine='"cannot open shared object file", though the file is there',
)
PLATFORMS: dict[PlatformName, Platform] = {each.name: each for each in (WINDOWS, LINUX)}
