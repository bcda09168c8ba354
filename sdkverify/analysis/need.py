"""Defines a need: one edge of the graph, from a file to what it loads or reads."""

from typing import Literal, NamedTuple

from sdkverify.model import LoadedHow
from sdkverify.results import NeedKind, Severity

How = (
    LoadedHow
    | Literal[
        "import-library",
        "tensile-data",
        "tensile-master",
        "tensile-shard",
        "tensile-code",
        "tensile-kernels",
        "tensile-mapping",
        "kpack",
        "data",
        "named",
        "named-data",
        "toolchain",
        "cmake",
    ]
)

DLL_HOWS: tuple[How, ...] = ("import", "delay", "loaded")
# A DLL's needs for files that go wherever it goes.
DATA_HOWS: tuple[How, ...] = ("tensile-data", "kpack", "data", "named-data")
# The needs that only a string shows: for a library, and for other files.
NAMED_HOWS: tuple[How, ...] = ("named", "named-data")


class IfMissing(NamedTuple):
    """What to report if a need is not met. `message` follows the name of the file in need."""

    message: str
    severity: Severity = "error"
    symptom: str = ""
    archs: tuple[str, ...] = ()
    fix: str = ""


class Need(NamedTuple):
    """`source` needs `name`, and `targets` are the files that meet the need.

    elsewhere: the files that would meet it if they were in the right place.
    limit: why the loader does not look there, if it is not for the usual reason.
    symbols: what an import takes from its library.
    anchor: the module beside which a missing library belongs, or the index of a shard's code.
    on_path: whether only `dlls.search` found the library.
    found_as: the path by which ld.so found the library, which may lead through links.
    found_in: the folder that holds the targets in place of the folder `name`.
    links: the paths by which the targets are opened, if any of them leads through a link.
    loads_plainly: whether the plugins among the targets are loaded with no flags, so that their
        own folder is not searched.
    """

    source: str
    how: How
    name: str
    kind: NeedKind
    targets: tuple[str, ...] = ()
    elsewhere: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    anchor: str = ""
    on_path: bool = False
    found_in: str | None = None
    if_missing: IfMissing | None = None
    limit: str = ""
    found_as: str = ""
    links: tuple[str, ...] = ()
    loads_plainly: bool = False

    @property
    def binds_at_once(self) -> bool:
        """Whether the DLL loads with its importer: an import, or a forwarded export in use."""
        return self.how == "import" or (self.how == "loaded" and bool(self.symbols))


def file_need(
    source: str, how: How, name: str, targets: tuple[str, ...], if_missing: IfMissing | None = None
) -> Need:
    """Return a need that only files of the tree can meet."""
    return Need(
        source, how, name, "shipped" if targets else "missing", targets, if_missing=if_missing
    )
