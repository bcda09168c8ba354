"""Does --run for a command: unpacks each install, asks its code, and checks the answers."""

import contextlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sdkverify.base import disk
from sdkverify.base.buffers import Buffer
from sdkverify.base.parallel import Progress
from sdkverify.checks.review import Review
from sdkverify.errors import SdkVerifyError
from sdkverify.model import Inventory
from sdkverify.results import Run
from sdkverify.scan.store import Store

if TYPE_CHECKING:  # its imports would slow every start
    from sdkverify.probing import Runners

Contents = dict[str | None, str | Buffer]  # where the bytes of each digest are


def find_runner(run: bool, runner: str | None) -> "Runners | None":
    """Return the Pythons that --run may use. Ask before the scan, so a wrong one costs no time."""
    if not run:
        if runner is not None:
            raise SdkVerifyError("--runner is for --run, which was not given")
        return None
    from sdkverify import probing

    return probing.Runners(runner)


def contents_of(tree: Inventory, store: Store) -> Contents:
    """Return where a tree's files are, by their digests."""
    return {f.sha256: store.places[f.path] for f in tree.files if f.path in store.places}


def probe(
    review: Review, where: Contents | str, runners: "Runners", progress: Progress
) -> tuple[Run, ...]:
    """Run the probes on each install that is complete and has binaries, and check the answers.

    `where` is the folder that holds the files. Or it says where their bytes are, and then each
    install is unpacked into a temporary folder.
    """
    from sdkverify.probing import run_probes

    runs: list[Run] = []
    for install in review.release.main_installs:
        if install.standing in ("incomplete", "python"):
            continue
        analysis, errors = install.analysis, review.errors_of(install)
        runner = runners.of(analysis.tree.platform)
        with contextlib.ExitStack() as stack:
            folder = where
            if not isinstance(folder, str):
                contents, folder = folder, stack.enter_context(disk.temporary_folder())
                folder = _unpack(analysis.inventory, contents, folder, progress)
            answers = run_probes(analysis, folder, runner, progress, errors)
        review.check("runs", answers, install)
        runs += answers
    return tuple(dict.fromkeys(runs))


def _unpack(
    tree: Inventory, contents: Mapping[str | None, str | Buffer], parent: str, progress: Progress
) -> str:
    """Write a tree into a new folder, and return that."""
    from sdkverify.writing.destinations.folder import Folder

    # What could not be read has no digest to copy it by, and is a finding already.
    tree = tree.with_files(file for file in tree.files if file.sha256)
    store, folder = Store(), os.path.join(parent, "tree")
    store.places.update((file.path, contents[file.sha256]) for file in tree.files)
    Folder(folder).write(tree, store, progress)
    return folder
