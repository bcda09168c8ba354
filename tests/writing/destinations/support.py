"""Writes a tree through a destination, with no command around it."""

import contextlib
import random

from sdkverify.base.parallel import no_progress
from sdkverify.scan import scan
from sdkverify.scan.facts import Reader
from sdkverify.scan.store import Store
from sdkverify.writing.destinations import FORMATS
from sdkverify.writing.guard import Guard
from sdkverify.writing.publication import Publication
from tests.support.tree import Tree, fresh

BIG = random.Random(1).randbytes(1 << 12) * 600  # three blocks of deflate
DIST_INFO = "demo-1.0.dist-info"


def sample():
    """Twins, an empty file and folder, a program and an awkward name. It is also a wheel."""
    return Tree(
        {
            "demo/a.bin": BIG,
            "demo/b.bin": BIG,
            "demo/empty": b"",
            "demo/none/": b"",
            "demo/tool.exe": b"tool",
            "zé 日/a,b.txt": b"text\r\n",
            f"{DIST_INFO}/METADATA": b"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
            f"{DIST_INFO}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
    )


def files_of(tree):
    return {path: content for path, content in tree.items() if not path.endswith("/")}


@contextlib.contextmanager
def scanned(tree):
    with contextlib.closing(Store()) as store:
        yield scan(tree.tar(mode="w"), reader=Reader(digests=True), store=store), store


def publishing(out):
    return contextlib.closing(Publication(out, Guard()))


def written(tree, kind, root="top", level=None, name=None):
    destination = FORMATS[kind](root, level)
    with scanned(tree) as (inventory, store), publishing(fresh()) as publication:
        inventory = destination.prepare(inventory, store)
        name = name or f"a{destination.extensions[0]}"
        archive = publication.stage(name, destination, inventory, store, no_progress)
        publication.describe(archive, inventory)
        publication.publish()
    return archive
