"""One edge of the graph."""

from typing import Literal, NamedTuple

from sdkverify.model import LoadedHow
from sdkverify.results import NeedKind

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
        "cmake",
    ]
)

DLL_HOWS: tuple[How, ...] = ("import", "delay", "loaded")


class Need(NamedTuple):
    """`source` needs `name`, and `targets` are the files that meet the need.

    `elsewhere` holds files that would meet it if they were in the right place. `symbols` are
    what an import takes from its DLL.
    """

    source: str
    how: How
    name: str
    kind: NeedKind
    targets: tuple[str, ...] = ()
    elsewhere: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()


def file_need(source: str, how: How, name: str, targets: tuple[str, ...]) -> Need:
    """A need that only files of the tree can meet."""
    return Need(source, how, name, "shipped" if targets else "missing", targets)
