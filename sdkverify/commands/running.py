"""--run, for a tree that may not be a folder on disk."""

import contextlib
import os
from collections.abc import Iterable

from sdkverify.analysis import Analysis
from sdkverify.base import disk
from sdkverify.base.parallel import Progress
from sdkverify.probing import Runner, run_probes
from sdkverify.results import Finding
from sdkverify.scan import Store
from sdkverify.writing.destinations import Folder


def probe(
    sdk: Analysis,
    where: Store | str,
    runner: Runner,
    findings: Iterable[Finding],
    progress: Progress,
) -> None:
    """Give `sdk` its `runs`. Its files are in a folder, or are unpacked from a store."""
    with contextlib.ExitStack() as stack:
        if isinstance(where, Store):
            folder = os.path.join(stack.enter_context(disk.temporary_folder()), "tree")
            # What could not be read has no digest to copy it by, and is a finding already.
            tree = sdk.inventory.with_files(file for file in sdk.files if file.sha256)
            Folder(folder).write(tree, where, progress)
            where = folder
        sdk.runs = run_probes(sdk, where, runner, progress, findings)
