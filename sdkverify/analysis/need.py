"""One edge of the graph."""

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
        "toolchain",
        "cmake",
    ]
)

DLL_HOWS: tuple[How, ...] = ("import", "delay", "loaded")
# A DLL's needs for files that go wherever it goes.
DATA_HOWS: tuple[How, ...] = ("tensile-data", "kpack", "data")


class IfMissing(NamedTuple):
    """What to report if a need is not met. `message` follows the name of the file in need."""

    message: str
    severity: Severity = "error"
    symptom: str = ""
    archs: tuple[str, ...] = ()


class Need(NamedTuple):
    """`source` needs `name`, and `targets` are the files that meet the need.

    `elsewhere` holds what would meet it if it were in the right place. `symbols` are what an
    import takes from its DLL. `beside` is the module in whose folder Windows looks first for a
    DLL, or the index that a shard's code goes with. `on_path` says that only `dlls.search` found a
    DLL. `found_in` is the folder that holds the targets in place of the folder `name`.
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

    @property
    def binds_at_once(self) -> bool:
        """Whether the DLL loads with its importer: an import, or a forwarded export in use."""
        return self.how == "import" or (self.how == "loaded" and bool(self.symbols))


def file_need(
    source: str, how: How, name: str, targets: tuple[str, ...], if_missing: IfMissing | None = None
) -> Need:
    """A need that only files of the tree can meet."""
    return Need(
        source, how, name, "shipped" if targets else "missing", targets, if_missing=if_missing
    )
